import astropy.units as u
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.cosmology import WMAP9, FlatwCDM, LambdaCDM, Planck18
from speclite.filters import load_filter

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from agnz.models.luminosity import Continuum, Distances, Luminosities, cosmology_of, k_correction
from agnz.models.quasar_spectrum import QuasarSpectrum, typical_quasar
from agnz.photometry import BANDS, SDSS, Photometry, ReadOptions, Request, filter_curve, resolve
from agnz.redshift import MixturePDF

WISE = {"w1mpro": [14.5] * 3, "w1sigmpro": [0.03] * 3, "w2mpro": [14.3] * 3, "w2sigmpro": [0.05] * 3}


def log_power(mjy, z, index=-0.7, cosmology=Planck18):
    power = (
        4 * np.pi * cosmology.luminosity_distance(z) ** 2 * mjy * u.mJy / (1 + np.asarray(z)) ** (1 + index)
    )
    return np.log10(power.to_value(u.W / u.Hz))


def inside(found, name, truth):
    low, high = floats(found[f"{name}_lo68"]), floats(found[f"{name}_hi68"])
    return np.mean((low < truth) & (truth < high), where=np.isfinite(low + truth))


@pytest.mark.parametrize(
    ("given", "cosmology"),
    [
        (None, Planck18),
        ("wmap9", WMAP9),
        ("H0=70, Om0=0.3, Ode0=0.5", LambdaCDM(70, 0.3, 0.5)),
        (FlatwCDM(60, 0.4, -0.8), FlatwCDM(60, 0.4, -0.8)),
    ],
)
def test_radio_power_at_a_known_redshift_is_the_textbook_one(given, cosmology):
    z, flux = np.array([0.004, 0.5, 6.2]), np.array([900.0, 3.0, 0.2])
    table = {**WISE, "radio_flux_mjy": flux, "spec": z}
    found = agnz.load("radio").predict(table, luminosity=True, known_z="spec", cosmology=given)
    np.testing.assert_allclose(found.table["log_l_radio"], log_power(flux, z, cosmology=cosmology), atol=1e-3)


def test_the_frequency_and_each_rows_spectral_index_are_used():
    z, index = np.array([0.5, 1.0, 2.0]), np.array([-1.2, 0.0, np.nan])
    table = {**WISE, "radio_flux_mjy": [50.0] * 3, "spec": z, "slope": index}
    found = (
        agnz.load("radio")
        .predict(table, luminosity=True, known_z="spec", frequency=150, spectral_index="slope")
        .table
    )
    index = np.nan_to_num(index, nan=-0.7)
    np.testing.assert_allclose(
        found["log_l_radio"], log_power(50 * (1400 / 150) ** index, z, index), atol=1e-3
    )
    # An assumed index has to bridge only the gap from the emitted 450 MHz.
    half_widths = (found["log_l_radio_hi68"] - found["log_l_radio_lo68"]) / 2
    assert half_widths[2] == pytest.approx(0.35 * np.log10(1400 / 450), rel=0.15)
    assert half_widths[1] < half_widths[2] / 2


def test_the_interval_follows_a_second_peak():
    pdf = MixturePDF.from_dense(
        [[0.88, 0.12], [0.7, 0.3]], [0.5, 2.0], [0.01**2] * 2, z_min=0, z_max=7, log_offset=None
    )
    photometry = Photometry.of(("radio",), np.full((1, 2), 1e3), np.full((1, 2), 200.0))
    plan = Luminosities.plan([BANDS["radio"]], ("source",), None)
    found = {name: column[0] for name, column in plan.columns(photometry, pdf, np.ones((2, 1))).items()}
    rng = np.random.default_rng(0)
    z = pdf.sample(20_000, rng).clip(1e-3)
    grid = np.linspace(0.3, 2.2, 200)
    draws = np.interp(z, grid, log_power(3.631, grid)) + np.log10(1 + z) * rng.normal(0, 0.35, z.shape)
    draws += rng.normal(0, 0.2 / np.log(10), z.shape)
    np.testing.assert_allclose(found["log_l_radio_lo68"], np.quantile(draws, 0.1587, axis=1), atol=0.015)
    np.testing.assert_allclose(found["log_l_radio_hi68"], np.quantile(draws, 0.8413, axis=1), atol=0.05)


def test_rows_without_a_flux_or_a_redshift_get_nan():
    table = {**WISE, "radio_flux_mjy": [np.nan, 5.0, 5.0]}
    table |= {name: [values[0], values[1], np.nan] for name, values in WISE.items()}
    found = agnz.load("radio").predict(table, luminosity=True).arrow
    assert np.isfinite([floats(found[f"log_l_radio{end}"]) for end in ("", "_lo68", "_hi68")]).T.tolist() == [
        [False] * 3,
        [True] * 3,
        [False] * 3,
    ]
    assert len(agnz.load("radio").predict(as_arrow(table)[:0], luminosity=True)) == 0


def test_a_model_that_reads_no_radio_flux_still_gives_radio_power():
    found = (
        agnz.load("glowacki2017")
        .predict(
            {**WISE, "w3mpro": [11.0] * 3, "w3sigmpro": [0.1] * 3, "radio_flux_mjy": [5.0] * 3},
            luminosity=True,
        )
        .table
    )
    np.testing.assert_allclose(found["log_l_radio"], log_power(5.0, np.array(found["z_median"])), atol=5e-3)


def test_synthetic_magnitudes_agree_with_speclite():
    spectrum = QuasarSpectrum([(500.0, 2.0), (50_000.0, -3.0)], [(1909.0, 0.012, 200.0)], 0.0)
    wavelength = np.geomspace(2000, 12_000, 5000)
    rest = wavelength / 3.2
    line = 200 / 1909 * np.exp(-0.5 * (np.log(rest / 1909) / 0.012) ** 2) / (0.012 * np.sqrt(2 * np.pi))
    flux = (3631 * (rest / 2000) * (1 + line) * u.Jy).to(
        u.erg / u.s / u.cm**2 / u.AA, u.spectral_density(wavelength * u.AA)
    )
    for band in "gri":
        expected = load_filter(f"sdss2010-{band}").get_ab_magnitude(flux, wavelength * u.AA)
        found = spectrum.magnitudes(filter_curve(band), np.array([2.2]), absorbed=False)
        assert found.item() == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "names", [SDSS, ("i",), ("decam_g", "decam_r", "decam_z"), ("gaia_g",), ("nuv", "ps1_y", "vista_ks")]
)
def test_any_bands_give_a_typical_quasar_its_magnitude(names):
    z, bands = np.array([0.5, 1.5, 2.8, 4.5]), [BANDS[name] for name in names]
    at_pivot = -26 - typical_quasar().continuum_at(1450.0) + Planck18.distmod(z).value - 2.5 * np.log10(1 + z)
    magnitudes = [at_pivot + typical_quasar().magnitudes(filter_curve(band), z) for band in bands]
    photometry = Photometry.of(names, 10 ** (0.4 * (22.5 - np.array(magnitudes))))
    pdf = MixturePDF.from_dense(np.ones((4, 1)), 1.0, 0.1, z_min=0, z_max=7, log_offset=None)
    found = Luminosities.plan(bands, ("qso",), "qso").columns(photometry, pdf, np.ones((4, 1)), z)
    np.testing.assert_allclose(found["abs_mag_1450"][0], -26, atol=0.02)
    # Richards et al. (2006) find 1.486 for a slope of -0.5.
    np.testing.assert_allclose(found["abs_mag_1450"][0] - found["abs_mag_i_z2"][0], 1.486, atol=0.07)
    from_one = magnitudes[-1] - Distances(Planck18).modulus(z) - k_correction(bands[-1], z, "abs_mag_1450")
    np.testing.assert_allclose(from_one, -26, atol=0.02)


def test_only_possible_quasars_get_an_absolute_magnitude_among_radio_sources():
    found = agnz.load("radio").predict(agnz.simulate("radio", 300), luminosity=True).arrow
    np.testing.assert_array_equal(np.isfinite(floats(found["abs_mag_1450"])), floats(found["p_qso"]) >= 0.01)


@pytest.mark.parametrize("given", ["Planck99", "H0=70", "H0=-1,Om0=0.3", "H0=70,Om0=nan", "H0=70,w=1", 3])
def test_a_bad_cosmology_is_refused(given):
    with pytest.raises(agnz.AgnzError, match="cosmology"):
        cosmology_of(given)


def test_wise_alone_gives_no_luminosity():
    with pytest.raises(agnz.AgnzError, match="needs a radio flux"):
        agnz.load("radio").predict(WISE, luminosity=True)


def test_published_absolute_magnitudes_are_reproduced(shared):
    table = as_arrow(shared / "files" / "sdss_dr16q.fits")
    found = (
        agnz.load("quasar").predict(table, luminosity=True, known_z="Z", cosmology="H0=67.6,Om0=0.31").arrow
    )
    offsets = (floats(found["abs_mag_i_z2"]) - floats(table["M_I"]))[
        (floats(table["M_I"]) < 0) & (floats(table["Z"]) > 0.5)
    ]
    assert len(offsets) > 9 and abs(np.median(offsets)) < 0.12 and np.std(offsets) < 0.12


@pytest.mark.parametrize(("hidden", "used"), [("g", "riz"), ("r", "ugiz"), ("g", "i")])
def test_the_k_correction_predicts_a_hidden_band_of_real_quasars(shared, hidden, used):
    table = pq.read_table(shared / "data" / "quasars" / "dr5q.parquet")
    rest = BANDS[hidden].wavelength / (1 + floats(table["z_spec"]))
    rows = (np.floor(floats(table["ra"]) / 0.2) % 5 == 0) & (rest > 1350) & (rest < 2800)
    table, z = table.filter(rows), floats(table["z_spec"])[rows]
    photometry = resolve(table, Request(tuple(BANDS[name] for name in SDSS)), ReadOptions()).extract(table)
    offset, error = Continuum.fit(photometry, [BANDS[name] for name in used], z[:, None]).offset_at(
        rest[rows, None]
    )
    measured, noise = photometry.magnitude(hidden)
    misses = measured - offset[:, 0] - typical_quasar().magnitudes(filter_curve(hidden), z)
    assert abs(np.nanmedian(misses)) < 0.06
    # A band scatters by 0.06 mag about the continuum.
    assert 0.63 < np.mean(abs(misses) < np.sqrt(error[:, 0] ** 2 + noise**2 + 0.06**2)) < 0.8


@pytest.mark.parametrize(
    ("model", "survey", "column"),
    [
        ("radio", "radio/largess", "log_l_radio"),
        ("radio", "radio/atlas", "log_l_radio"),
        ("quasar", "quasars/dr5q", "abs_mag_1450"),
    ],
)
def test_intervals_cover_real_rows(shared, model, survey, column):
    table = pq.read_table(shared / "data" / f"{survey}.parquet")
    table = table.take(np.arange(0, len(table), len(table) // 700))
    found, known = (
        agnz.load(model).predict(table, luminosity=True, known_z=z).arrow for z in (None, "z_spec")
    )
    central, error = floats(known[column]), floats(known[f"{column}_hi68"]) - floats(known[column])
    truth = central + error * np.random.default_rng(0).standard_normal((10, len(table)))
    assert 0.62 < inside(found, column, truth) < 0.77
