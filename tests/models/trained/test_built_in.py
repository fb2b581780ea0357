"""How the shipped models behave. Their held-out accuracy is in their cards."""

import numpy as np
import pytest
from scipy import special, stats

import agnz
from agnz import Quality
from agnz.models.simulate import observed
from agnz.models.trained import BUILT_IN_FOLDER
from agnz.photometry import SDSS, SURVEYS, filter_curve


def wise(w1, w2, errors=(0.05, 0.1), **more):
    w1, w2 = np.broadcast_arrays(np.atleast_1d(w1), w2)
    return {
        "w1mpro": w1,
        "w2mpro": w2,
        "w1sigmpro": errors[0] + 0 * w1,
        "w2sigmpro": errors[1] + 0 * w1,
        **more,
    }


@pytest.mark.parametrize("name", ["radio", "quasar", "general"])
def test_answers_are_calibrated_on_the_models_own_draws(name):
    fractions = {"qso": 1} if name == "quasar" else None
    found = agnz.evaluate(agnz.simulate(name, 4000, class_fractions=fractions), name)
    assert found["coverage_68"].value == pytest.approx(0.683, abs=0.03)
    assert found["coverage_95"].value == pytest.approx(0.954, abs=0.015)


def test_two_upper_limits_agree_with_numerical_integration():
    model = agnz.load("radio")
    drawn = observed(
        model.draw(600, np.random.default_rng(0)).photometry, model.request.bands, np.random.default_rng(1)
    )
    drawn.flux[4:] = np.nan
    photometry = drawn[drawn.is_limit[2:4].all(axis=0)][:60]
    rows, mixture = model.coordinates.observe(photometry), model.mixture.marginal([1, 2, 3, 4])
    nodes, widths = np.polynomial.legendre.leggauss(64)
    for values, noise, found in zip(
        rows.values[:, 1:5], rows.noise[:, 1:5], model.infer(photometry).class_probabilities, strict=True
    ):
        given = type(mixture)(mixture.log_weights, mixture.means, mixture.covariances + np.diag(noise)).given(
            [0, 1], values[:2]
        )
        sigma = np.sqrt(np.diagonal(given.covariances, axis1=1, axis2=2))
        rho, (low3, low4) = given.covariances[:, 0, 1] / sigma.prod(1), ((values[2:] - given.means) / sigma).T
        span = (np.maximum(low3, 0) + 8 - np.maximum(low3, -8)) / 2
        x = np.maximum(low3, -8) + span * (nodes[:, None] + 1)
        beyond = span * (widths @ (stats.norm.pdf(x) * special.ndtr((rho * x - low4) / np.sqrt(1 - rho**2))))
        exact = np.bincount(model.labels, given.weights * beyond)
        np.testing.assert_allclose(found, exact / exact.sum(), atol=0.01)


def test_faint_galaxies_get_a_flagged_tail_that_follows_their_magnitude():
    w1 = np.array([14.0, 15.0, 16.0, 17.0, 18.0])
    result = agnz.load("radio").predict(wise(w1, w1 - 0.1, radio_flux_mjy=np.full(5, 30.0)))
    assert (np.diff(result.table["z_median"]) > 0).all()
    beyond = result.pdf.probability(1.2, 7.0)
    assert beyond[1] < 0.02 and beyond[3] > 0.2 and beyond[4] > 0.6
    assert list(result.table["quality_flags"] & Quality.HIGH_Z_TAIL > 0) == [False, False, False, True, True]


def test_radio_flags():
    model = agnz.load("radio")
    limits = wise([17.8, 15.0], [16.6, 14.8])
    limits["w1sigmpro"][0] = limits["w2sigmpro"][0] = np.nan
    table = model.predict(limits).table
    assert list(table["quality_flags"] & ~Quality.HIGH_Z_TAIL) == [
        Quality.EXTRAPOLATED | Quality.LIMITS_ONLY,
        0,
    ]
    assert table["z_median"][0] > 1
    assert model.predict(wise(15.0, 11.0)).table["quality_flags"][0] & Quality.POOR_FIT
    assert model.predict(wise(5.0, 5.0)).table["quality_flags"][0] & Quality.EXTRAPOLATED


def test_a_radio_flux_alone_gets_no_redshift():
    table = agnz.load("radio").predict(wise([np.nan, 15], [np.nan, 14.8], radio_flux_mjy=[10.0, 10.0])).table
    assert list(table["quality_flags"]) == [Quality.NO_DATA, 0]
    assert list(np.isnan(np.ma.filled(table["z_median"], np.nan))) == [True, False]


def test_a_huge_error_is_as_good_as_a_missing_band():
    rows = {
        "flux_w1": [30.0] * 3,
        "flux_ivar_w1": [1.0] * 3,
        "flux_w2": [5.0, -4e5, 0],
        "flux_ivar_w2": [1e-12, 1e-12, 0],
    }
    medians = agnz.load("radio").predict(rows).table["z_median"]
    np.testing.assert_allclose(medians, medians[2], rtol=1e-3)


def test_quasar_needs_no_particular_band_and_is_smooth_in_magnitude():
    model, i = agnz.load("quasar"), np.arange(15.0, 22.5, 0.01)
    colours = dict(zip(SDSS, [0.45, 0.25, 0.15, 0.0, 0.0], strict=True))
    rows = {f"psfMag_{b}": i + c for b, c in colours.items()} | {f"psfMagErr_{b}": 0.04 + 0 * i for b in SDSS}
    result = model.predict(rows, dereddened=True)
    assert abs(np.diff([result.table["p_qso"], result.pdf.probability(0, 1)], 2)).max() < 0.002
    assert list(model.predict(wise(14.5, [13.3, 14.5])).table["best_class"]) == ["qso", "star"]


def test_the_models_are_small_and_credit_their_data():
    paths = list(BUILT_IN_FOLDER.glob("*.agnz"))
    assert len(paths) == 3 and sum(path.stat().st_size for path in paths) < 20e6
    for path in paths:
        provenance = agnz.load(path.stem).provenance
        assert provenance["credit"] and provenance["citations"]


def test_a_faint_host_is_not_taken_for_a_star():
    w1 = np.array([16.0, 16.5, 17.0, 17.5])
    table = agnz.load("radio").predict(wise(w1, w1 - 0.15, (0.1, 0.25), radio_flux_mjy=np.full(4, 3.0))).table
    assert table["p_star"].max() < 0.05


def test_a_powerful_radio_source_is_not_star_forming():
    ngc_3862 = wise([10.32] * 2, 10.26, (0.023, 0.02), w3mpro=[8.84] * 2, w3sigmpro=[0.03] * 2)
    table = agnz.load("radio").predict(ngc_3862 | {"radio_flux_mjy": [5690.0, 50.0]}).table
    assert table["p_sf"][0] < 0.01 and table["best_class"][0] in ("lerg", "herg")


def test_a_flat_spectrum_makes_a_bright_radio_source_a_quasar():
    rows = wise([14.5] * 2, 13.6, radio_flux_mjy=[1500.0] * 2, spectral_index=[0.1, -1.0])
    flat, steep = agnz.load("radio").predict(rows).table["p_qso"]
    assert flat > 0.9 and steep < flat - 0.1


def point_source(rows, colours=(0.2, 0.1, 0.05, 0.0, 0.0), **more):
    magnitudes = {
        f"psfMag_{band}": [19.0 + colour] * rows for band, colour in zip(SDSS, colours, strict=True)
    }
    return magnitudes | {f"psfMagErr_{band}": [0.03] * rows for band in SDSS} | more


@pytest.mark.parametrize("name", ["quasar", "general"])
def test_a_parallax_rules_out_a_quasar_and_its_absence_says_nothing(name):
    rows = point_source(3, parallax=[55.0, np.nan, 0.1], parallax_error=[0.3, np.nan, 0.3])
    near, unknown, still = agnz.load(name).predict(rows, dereddened=True).table["p_qso"]
    (without,) = agnz.load(name).predict(point_source(1), dereddened=True).table["p_qso"]
    assert near < 0.001 and still > unknown > 0.8
    assert unknown == pytest.approx(without, abs=1e-5)


def test_stars_are_commoner_towards_the_galactic_plane():
    rows = point_source(2, (1.2, 0.25, 0.1, 0.0, 0.0), ra=[192.9, 290.0], dec=[27.1, -5.0])
    table = agnz.load("quasar").predict(rows, dereddened=True).table
    pole, plane = table["p_star"] / table["p_qso"]
    assert plane > 5 * pole


def test_shape_tells_a_galaxy_from_a_star():
    rows = {"flux_g": [4.0] * 2, "flux_r": [9.0] * 2, "flux_z": [15.0] * 2, "type": ["PSF", "EXP"]}
    rows |= {f"flux_ivar_{band}": [100.0] * 2 for band in "grz"}
    assert list(agnz.load("general").predict(rows, dereddened=True).table["best_class"]) == ["star", "galaxy"]


def test_a_filter_given_by_its_curve_answers_as_the_known_one_does(tmp_path):
    bands, filters = SURVEYS["hsc"].bands, {}
    known = agnz.simulate("quasar", 1500, class_fractions={"qso": 1}, bands=[*bands, "w1", "w2"])
    infrared = known[[column for column in known.colnames if not column.startswith("hsc")]]
    renamed = infrared.copy()
    for band in bands:
        name, flux = band.replace("hsc", "mine"), np.maximum(known[f"{band}_ab_nmgy"].data, 1e-3)
        renamed[name] = 22.5 - 2.5 * np.log10(flux)
        renamed[f"{name}_err"] = 1.086 * known[f"{band}_ab_nmgy_err"].data / flux
        filters[name] = tmp_path / name
        np.savetxt(filters[name], np.transpose(filter_curve(band)))
    best, worst = (agnz.evaluate(table, "quasar")["crps"].value for table in (known, infrared))
    found = agnz.evaluate(renamed, "quasar", filters=filters)
    assert found["crps"].value < best + 0.3 * (worst - best)
    assert found["coverage_95"].value > 0.93
