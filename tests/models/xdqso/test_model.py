import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import CubicSpline

import agnz
from agnz import AgnzError, Quality
from agnz.catalogue import as_arrow, to_astropy
from agnz.mixture import Mixture
from agnz.models.xdqso import XDQSO, Fit, NumberCounts, load, read_redshift_priors
from agnz.models.xdqso.densities import N_BINS, relative_fluxes
from agnz.models.xdqso.published import read_mixtures
from agnz.photometry import Photometry, resolve, to_table, typical_error

COLOURS = {"u": 0.4, "g": 0.2, "r": 0.1, "i": 0.0, "z": -0.1}


def point_sources(i):
    table = {f"psfMag_{band}": np.add(i, colour) for band, colour in COLOURS.items()}
    return (
        table | {f"psfMagErr_{band}": np.full(len(i), 0.04) for band in COLOURS} | {"ebv": np.zeros(len(i))}
    )


@pytest.fixture
def rows(shared):
    return Table.read(shared / "golden/xdqso/input.fits")


def test_rows_without_an_answer(xdqsoz):
    table = point_sources([17.7499, 17.75, 22.4499, 22.45, np.nan, 19.0])
    for band in "ugrz":
        table[f"psfMag_{band}"][-1] = np.nan
    result = xdqsoz.predict(table).table
    out, none = Quality.OUT_OF_RANGE, Quality.NO_DATA
    assert (result["quality_flags"] & (out | none)).tolist() == [out, 0, 0, out, none, none]
    for name in ("p_qso", "z_median"):
        assert np.isfinite(np.ma.filled(result[name], np.nan)).tolist() == [
            False,
            True,
            True,
            False,
            False,
            False,
        ]


def test_an_outlier_gets_a_finite_answer_and_a_flag(xdqsoz):
    table = point_sources([19.0, 19.0])
    table["psfMag_u"][1], table["psfMagErr_u"][1] = 14.5, 0.001
    result = xdqsoz.predict(table).table
    assert result["quality_flags"].tolist() == [0, Quality.POOR_FIT]
    assert_allclose(result["p_qso"] + result["p_star"], 1, rtol=1e-6)


def test_the_surveys_are_chosen_row_by_row(xdqsoz, rows):
    mixed = rows.copy()
    mixed["NUV_IVAR"][::2] = mixed["FUV_IVAR"][::2] = 0
    for band in ("W1", "W2"):
        mixed[f"{band}_NANOMAGGIES_IVAR"][::3] = 0
    result, place = xdqsoz.predict(mixed).table, np.arange(len(rows))
    has_all = (place % 2 != 0) & (place % 3 != 0)
    assert_array_equal(result["wise_used"], place % 3 != 0)
    assert_array_equal(result["galex_used"], (place % 2 != 0) & ~has_all)
    assert_array_equal(result["quality_flags"] & Quality.BANDS_DROPPED != 0, has_all)
    assert set(result["n_bands"]) == {9, 11}
    for start in range(6):
        assert_array_equal(xdqsoz.predict(mixed[start::6]).table["z_median"], result["z_median"][start::6])


def test_suspect_high_redshifts(xdqsoz, rows):
    result = xdqsoz.predict(rows["PSFFLUX", "PSFFLUX_IVAR"], dereddened=True).table
    g = -2.5 / np.log(10) * (np.arcsinh(rows["PSFFLUX"][:, 1] / 0.18) + np.log(0.9e-10))
    expected = (result["z_peak"] > 4.5) & (g > 21.5)
    assert expected.any()
    column_map = resolve(bare := as_arrow(rows["PSFFLUX", "PSFFLUX_IVAR"]), xdqsoz.request)
    assert_array_equal(xdqsoz.infer(column_map.extract(bare)).peak_flags(None) != 0, expected)
    assert_array_equal(result["quality_flags"] & Quality.SUSPECT_HIGH_Z != 0, expected)


def test_the_covariance_of_the_ratios_is_that_of_simulated_noise():
    flux, error = np.array([[30.0], [50.0], [20.0]]), np.array([[1.0], [0.5], [0.1]])
    noisy = np.random.default_rng(0).normal(flux, error, (3, 200_000))
    found = relative_fluxes(Photometry.of(("g", "i", "z"), flux, error), ("g", "i", "z"))
    assert_allclose(found.covariances[0], np.cov(noisy[[0, 2]] / noisy[1]), rtol=0.03)


def test_counts_follow_a_natural_spline_through_four_points():
    grid, density = np.linspace(14, 24, 201), np.random.default_rng(1).uniform(5, 9, 201)
    for i in (17.76, 19.0, 22.449):
        near = slice(first := int((i - 14) / 0.05) - 1, first + 4)
        expected = CubicSpline(grid[near], density[near], bc_type="natural")(i).item()
        assert NumberCounts(grid, density)(np.array([i]))[0] == pytest.approx(expected)


def test_a_model_from_mixtures_in_memory_with_an_upper_limit():
    quasar = Mixture.from_weights([1.0], [[0.5, 2.0]], [[[0.04, 0.05], [0.05, 0.25]]])
    star = Mixture.from_weights([1.0], [[0.5]], [[[0.09]]])
    counts = {
        name: NumberCounts(np.linspace(14, 24, 11), np.full(11, n)) for name, n in [("qso", 1), ("star", 3)]
    }
    fit = Fit(("i", "nuv"), {"qso": [quasar] * N_BINS, "star": [star] * N_BINS})
    model = XDQSO("toy", "", [fit], counts, source={})
    photometry = Photometry.of(
        fit.bands, np.array([[10.0, 10.0], [12.0, 12.0]]), np.array([[0, 0], [2.0, 2.0]])
    )
    photometry.is_limit[1, 1] = True

    found = model.infer(photometry)
    ratio = {"qso": stats.norm(2, np.hypot(0.5, 0.2)), "star": stats.norm(0.5, np.hypot(0.3, 0.2))}
    like = {name: np.array([one.pdf(1.2), one.cdf(1.2)]) for name, one in ratio.items()}
    assert_allclose(
        found.class_probabilities[:, 0], like["qso"] / (like["qso"] + 3 * like["star"]), rtol=1e-6
    )
    assert found.pdf.quantile([0.5])[0, 0] == pytest.approx(np.exp(0.5 + 0.05 / 0.29 * (1.2 - 2)), rel=1e-4)


def test_draws_are_calibrated_and_follow_the_prior(xdqsoz):
    rng = np.random.default_rng(2)
    drawn = xdqsoz.draw(3000, rng, class_fractions={"qso": 1})
    flux, bands = drawn.photometry.flux, drawn.photometry.bands
    error = np.array(
        [typical_error(band, row) * (band != "i") + 1e-6 for band, row in zip(bands, flux, strict=True)]
    )
    pdf = xdqsoz.predict(
        to_table(Photometry.of(bands, flux + error * rng.standard_normal(flux.shape), error))
    ).pdf
    assert stats.kstest(pdf.cdf_at(drawn.z), "uniform").pvalue > 0.01
    edges = np.array([0, 0.3, 1, 2, 3, 5.5])
    assert_allclose(xdqsoz.redshift_prior(edges), np.histogram(drawn.z, edges)[0] / 3000, atol=0.03)
    assert 0.9 < np.mean(xdqsoz.draw(1000, rng).class_index == xdqsoz.classes.index("star")) < 0.99


def test_the_locus_follows_real_quasars(xdqsoz, shared):
    quasars = to_astropy(as_arrow(shared / "data/quasars/dr5q.parquet"))
    locus = xdqsoz.locus([0.6, 1.0, 1.5, 2.0, 3.2], i=19.0, surveys=["wise"])
    assert_allclose(locus["i"], 19.0)
    assert (np.abs(locus["w1"] - locus["w2"] - 1.1) < 0.35).all()
    for mean in locus:
        near = quasars[np.abs(quasars["z_spec"] - mean["z_qso"]) < 0.03]
        colour = np.ma.median(near["psfMag_g"] - near["psfMag_r"] - (3.793 - 2.751) * near["ebv"])
        assert mean["g"] - mean["r"] == pytest.approx(colour, abs=0.07)
    with pytest.raises(AgnzError, match="locus is defined for"):
        xdqsoz.locus([7.0])


def test_files_are_read_as_astropy_reads_them(folder):
    path = folder / "xdqsoz_relflux_fits_wise.fits"
    last, stored = read_mixtures(path, 7)[46], fits.getdata(path, 47, memmap=False)[0]
    assert_array_equal(last.covariances, stored["XCOVAR"])
    assert_array_equal(last.means, stored["XMEAN"])
    z, priors = read_redshift_priors(folder)
    assert (z[0], z[-1], priors.shape) == (pytest.approx(0.3), pytest.approx(5.5), (47, 521))


def test_it_pickles(xdqso, rows):
    again = pickle.loads(pickle.dumps(xdqso))
    assert_array_equal(again.predict(rows[:5]).table["p_qso"], xdqso.predict(rows[:5]).table["p_qso"])


def test_without_the_files_it_says_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.delenv("XDQSODATA", raising=False)
    monkeypatch.setenv("AGNZ_CACHE", str(tmp_path))
    with pytest.raises(AgnzError, match=r"agnz fetch xdqso.*XDQSODATA"):
        agnz.load("xdqsoz")


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyUserWarning")
def test_damaged_files(folder, tmp_path):
    for path in [*folder.glob("*.prt"), folder / "xdqso_relflux_fits_star.fits"]:
        (tmp_path / path.name).symlink_to(path)
    content, rng = (folder / "xdqsoz_relflux_fits.fits").read_bytes(), np.random.default_rng(3)
    cuts = [content[:size] for size in (0, 100, 2880, 4000, 5760, len(content) - 2880)]
    for damaged in [*cuts, b"<html>", content[:5760] + rng.bytes(len(content) - 5760)]:
        (tmp_path / "xdqsoz_relflux_fits.fits").write_bytes(damaged)
        with pytest.raises(AgnzError, match=r"xdqsoz_relflux_fits\.fits is missing, damaged"):
            load("xdqsoz", directory=tmp_path).predict(point_sources([19.0]))
