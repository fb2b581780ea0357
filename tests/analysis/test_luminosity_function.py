import json
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.cosmology import FlatLambdaCDM
from scipy.optimize import brentq

import agnz
from agnz.analysis import luminosity_function
from agnz.catalogue import as_arrow, write_table
from agnz.cli.app import main
from agnz.core.columns import floats

COSMOLOGY = FlatLambdaCDM(70, 0.3)
Z_BINS, EDGES = np.array([0.02, 0.3, 0.6, 1.0, 2.0]), np.arange(21, 28.1, 0.5)
SURVEY = {"area": 50.0, "flux_limit": 1.0, "z_bins": Z_BINS, "luminosity_bins": EDGES, "cosmology": COSMOLOGY}
SKY = 129_600 / np.pi


def log_power(mjy, z, index=-0.7):
    metres = COSMOLOGY.luminosity_distance(z).to_value("m")
    return np.log10(4 * np.pi * metres**2 * mjy * 1e-29 / (1 + z) ** (1 + index))


def one_over_vmax(mjy, z, limit, area=50.0, index=-0.7, scaling=1.0):
    """Schmidt's estimator, a source at a time. `scaling` turns a flux into that at 1.4 GHz."""
    phi, counts = np.zeros((2, len(Z_BINS) - 1, len(EDGES) - 1))
    for flux, own, slope, factor in np.broadcast(mjy, z, index, scaling):
        power = log_power(flux * factor, own, slope)
        row, column = np.digitize(own, Z_BINS) - 1, np.digitize(power, EDGES) - 1
        if flux < limit or not (0 <= row < phi.shape[0] and 0 <= column < phi.shape[1]):
            continue
        low, high = Z_BINS[row : row + 2]
        if log_power(limit * factor, high, slope) > power:
            high = brentq(
                lambda far, *given: log_power(given[0], far, given[1]) - given[2],
                own / 2,
                high,
                (limit * factor, slope, power),
                1e-6,
            )
        phi[row, column] += SKY / area / np.diff(COSMOLOGY.comoving_volume([low, high]).value).item() / 0.5
        counts[row, column] += 1
    return phi, counts


@cache
def population(rows=3000, seed=0):
    """Sources drawn from a known function, their area, and its mean in each bin that is all seen."""
    shells, power = np.linspace(0.01, 3, 599), np.arange(20.005, 28, 0.01)[:, None]
    z, volumes = (shells[1:] + shells[:-1]) / 2, np.diff(COSMOLOGY.comoving_volume(shells).value)
    phi = (
        1e-5 * (1 + z) / (10 ** (0.5 * (power - 24.5)) + 10 ** (1.3 * (power - 24.5))) / (1 + (z / 1.5) ** 6)
    )
    flux, counts = 10 ** (power - log_power(1.0, z)), phi * volumes * 0.01
    chances = (counts * (flux > 0.8)).ravel()
    cells = np.random.default_rng(seed).choice(len(chances), rows, p=chances / chances.sum())
    z, power = (each.ravel() for each in np.broadcast_arrays(z, power))
    table = agnz.simulate(
        "radio", rows, z=z[cells], flux=flux.ravel()[cells], surveys="wise,radio", seed=seed
    )
    total, unseen = (
        np.histogram2d(z, power, [Z_BINS, EDGES], weights=w.ravel())[0] for w in (counts, flux < 1)
    )
    truth = total / np.diff(COSMOLOGY.comoving_volume(Z_BINS).value)[:, None] / 0.5
    return (
        table,
        SKY * rows / chances.sum(),
        np.where((unseen == 0) & (total * rows / chances.sum() > 30), truth, np.nan),
    )


@cache
def few():
    table = population()[0][:150].copy()
    table["half"], table["slope"] = 0.5, np.linspace(-1.3, 0.3, len(table))
    return table


def test_known_redshifts_give_plain_one_over_vmax():
    found = agnz.lf(few(), "radio", known_z="z_spec", **SURVEY)
    phi, counts = one_over_vmax(few()["radio_flux_mjy"], few()["z_spec"], 1.0)
    np.testing.assert_allclose([found.phi[0] * 1e6, found.sources[0]], [phi * 1e6, counts], rtol=5e-3)
    np.testing.assert_allclose(found.phi[1:].sum(axis=0), found.phi[0], rtol=1e-4)
    np.testing.assert_allclose(found.error[0][counts == 1], phi[counts == 1], rtol=5e-3)
    assert found.too_faint == (few()["radio_flux_mjy"] < 1).sum() == len(few()) - found.census.used
    # A bin is whole if its faintest source would be seen at its near edge.
    np.testing.assert_array_equal(found.is_complete, EDGES[:-1] > log_power(1.0, Z_BINS[:-1, None]))


def test_the_limit_is_at_the_catalogues_frequency_with_each_rows_index():
    table = few()
    found = agnz.lf(table, "radio", known_z="z_spec", frequency=144, spectral_index="slope", **SURVEY)
    phi, _ = one_over_vmax(
        table["radio_flux_mjy"],
        table["z_spec"],
        1.0,
        index=table["slope"],
        scaling=(1400 / 144) ** table["slope"],
    )
    np.testing.assert_allclose(found.phi[0], phi, rtol=0.02)


def test_a_simulated_function_is_recovered_within_its_errors():
    table, area, truth = population()
    found, judged = agnz.lf(table, "radio", **SURVEY | {"area": area}), np.isfinite(truth)
    pulls = ((found.phi[0] - truth) / found.error[0])[judged]
    assert len(pulls) >= 7 and abs(pulls).max() < 2.5
    assert np.median((found.error[0] / truth)[judged]) < 0.25 and found.correction > 0.8

    # The stack of p(z), which is what plain draws give, keeps the model's prior.
    draws = agnz.load("radio").predict(table).pdf.sample(1, 0)[:, 0]
    stacked = agnz.lf(
        as_arrow(table).append_column("draw", [draws]), "radio", known_z="draw", **SURVEY | {"area": area}
    )
    corrected, plain = (np.std(np.log10(each.phi[0] / truth)[judged]) for each in (found, stacked))
    assert corrected < plain


def test_a_second_pass_gives_the_same_function(monkeypatch):
    table = population()[0]
    whole = agnz.lf(table, "radio", **SURVEY)
    monkeypatch.setattr(luminosity_function, "_FITTED_ROWS", 1200)
    streamed, filled = agnz.lf(table, "radio", **SURVEY), whole.sources[0] > 30
    assert streamed.census == whole.census
    assert (abs(streamed.phi[0] - whole.phi[0]) < streamed.error[0])[filled].all()
    assert streamed.sources[0].sum() == pytest.approx(whole.sources[0].sum(), rel=0.03)


def test_a_sample_of_one_class_is_found_to_be_so():
    found = agnz.lf(agnz.simulate("radio", 1500, of_class="lerg", surveys="wise,radio"), "radio", **SURVEY)
    totals = dict(zip(found.classes, found.sources.sum(axis=(1, 2)), strict=True))
    assert totals["lerg"] > 0.93 * totals["all"]


def test_classes_can_be_chosen():
    whole, agn = (agnz.lf(few(), "radio", of_class=classes, **SURVEY) for classes in (None, "lerg,herg"))
    assert agn.classes == ("lerg+herg", "lerg", "herg")
    np.testing.assert_allclose(
        agn.phi[0], whole.phi[[whole.classes.index(c) for c in agn.classes[1:]]].sum(axis=0)
    )


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"completeness": 0.5}, 2),
        ({"completeness_column": "half"}, 2),
        ({"completeness": {"flux_mjy": [0.5, 1e5], "completeness": [0.25, 0.25]}}, 4),
        ({"weight": "half"}, 0.5),
        ({"area": 25}, 2),
    ],
)
def test_weights_scale_the_function(options, factor):
    plain, found = (agnz.lf(few(), "radio", **SURVEY | each) for each in ({}, options))
    filled = plain.sources > 0.5
    np.testing.assert_allclose(found.phi[filled], factor * plain.phi[filled], rtol=0.01)


def test_doubtful_matches_count_in_part_and_are_reported():
    table = few().copy()
    table["match_probability"] = 0.8
    found = agnz.lf(table, "radio", weight="match_probability", **SURVEY)
    assert f"{0.2 * found.census.used:.0f} sources above the limit (20.0%)" in " ".join(found.notes)


def test_a_completeness_curve_undoes_losses_near_the_limit():
    table = population()[0]
    curve = {"flux_mjy": [0.9, 3.0, 10.0], "completeness": [0.3, 0.7, 1.0]}
    chance = np.interp(np.log(table["radio_flux_mjy"]), np.log(curve["flux_mjy"]), curve["completeness"])
    thinned = table[np.random.default_rng(1).random(len(table)) < chance]
    whole = agnz.lf(table, "radio", known_z="z_spec", **SURVEY)
    found, filled = (
        agnz.lf(thinned, "radio", known_z="z_spec", completeness=curve, **SURVEY),
        whole.sources[0] > 60,
    )
    assert (abs(found.phi[0] - whole.phi[0]) < 2.5 * found.error[0])[filled].all()


def test_quasar_candidates_and_their_selection_function_give_back_the_population():
    model = agnz.load("quasar")
    quasars = agnz.simulate(model, 4000, of_class="qso", z=(0.8, 3.4), magnitude=(17.7, 20.7), surveys="sdss")
    cuts = {"brighter_than": {"i": 20.5}, "min_probability": 0.8}
    candidates = agnz.select(quasars, model, of_class="qso", **cuts).table[quasars.colnames]
    grid = agnz.completeness(
        model,
        surveys="sdss",
        z_bins=np.arange(1, 3.3, 0.2),
        magnitude_bins=[18, 19, 20, 21],
        sources=200,
        **cuts,
    )
    survey = {
        "area": 100,
        "magnitude_limit": {"i": 20.5},
        "z_bins": [1, 2.2, 3.2],
        "luminosity_bins": [-27, -26, -25, -24],
        "pure": True,
    }
    truth = agnz.lf(quasars, model, known_z="z_spec", **survey)
    found, bare = (agnz.lf(candidates, model, completeness=each, **survey) for each in (grid, 1))
    filled = truth.sources > 100
    assert filled.sum() >= 3 and (abs(found.phi - truth.phi) < 2 * found.error)[filled].all()
    assert bare.phi[0, 1].sum() < 0.75 * truth.phi[0, 1].sum()
    with pytest.raises(agnz.AgnzError, match="does not reach"):
        agnz.lf(candidates, model, completeness=grid, **survey | {"z_bins": [1, 4]})
    with pytest.raises(agnz.AgnzError, match="against i"):
        agnz.lf(candidates, model, completeness=grid, **survey | {"magnitude_limit": {"g": 21}})


def test_a_published_model_is_stacked_and_says_so():
    found = agnz.lf(few(), "glowacki2017", **SURVEY)
    assert found.correction == 0 and "not undone" in " ".join(found.notes) and found.sources[0].sum() > 80


def test_the_command_takes_a_saved_result_and_saves_a_table_and_a_figure(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(few(), "in.fits")
    agnz.predict_file("in.fits", "result.fits", "radio")
    agnz.predict_file("in.fits", "slim.fits", "radio", keep=["z_spec"])
    line = "--area 50 --flux-limit 1 -o lf.csv --figure lf.png --json"
    assert main(["lf", "result.fits", *line.split()]) == 0
    found, printed = agnz.lf(few(), "radio", area=50, flux_limit=1), json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(printed["phi"], found.phi, rtol=1e-6)
    np.testing.assert_allclose(floats(as_arrow("lf.csv")["phi"]), found.table["phi"], rtol=1e-6)
    assert (tmp_path / "lf.png").stat().st_size > 5000 and "log_l_radio</th>" in found._repr_html_()
    assert main(["lf", "slim.fits", *line.split(), "--overwrite"]) == 1
    assert "--model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area": 0}, "square degrees"),
        ({"flux_limit": None}, "one limit"),
        ({"magnitude_limit": {"i": 20}}, "one limit"),
        ({"flux_limit": -1}, "positive fluxes"),
        ({"flux_limit": 1e7}, "as bright as"),
        ({"flux_limit": None, "magnitude_limit": {"w1": 16}}, "ultraviolet to K"),
        ({"quantity": "abs_mag_1450"}, "log_l_radio"),
        ({"z_bins": [0, 30]}, "must lie from"),
        ({"luminosity_bins": [-28, -27]}, "no source falls"),
        ({"luminosity_bins": 100}, "one width"),
        ({"completeness": 90}, "fraction"),
        ({"completeness_column": "slope"}, "fractions"),
        ({"completeness": {"flux_mjy": [5.0, 9.0], "completeness": [0.5, 1.0]}}, "does not reach"),
        ({"of_class": "comet"}, "no class"),
    ],
)
def test_bad_calls_are_refused(options, message):
    with pytest.raises(agnz.AgnzError, match=message):
        agnz.lf(few(), "radio", **SURVEY | options)


@pytest.mark.parametrize(("survey", "limit"), [("stripe82_vla", 0.5), ("atlas", 0.1)])
def test_real_surveys_give_their_spectroscopic_function(shared, survey, limit):
    table = pq.read_table(shared / "data" / "radio" / f"{survey}.parquet")
    found, known = (
        agnz.lf(table, "radio", known_z=z, **SURVEY | {"flux_limit": limit}) for z in (None, "z_spec")
    )
    filled = known.sources[0] > 29.9
    offsets = np.log10(found.phi[0][filled] / known.phi[0][filled])
    assert len(offsets) >= 6 and np.sqrt(np.mean(offsets**2)) < 0.1
    assert (abs(found.phi[0] - known.phi[0]) < 2.5 * found.error[0])[filled].all()


def test_a_legacy_limit_covers_the_northern_rows_too(shared):
    table = pq.read_table(shared / "data" / "surveys" / "desi_legacy.parquet")
    table = table.filter(np.array(table["spec_class"].to_pylist()) == "QSO")
    assert (floats(table["release"]) == 9011).sum() > 50
    found = agnz.lf(table, "quasar", area=1, magnitude_limit={"r": 24.5}, pure=True)
    assert found.too_faint < 10


def test_the_errors_allow_for_other_class_fractions():
    model = agnz.load("quasar")
    rows = agnz.simulate(model, 3000, magnitude=(20, 21), bands="g,r,i", class_fractions={"qso": 0.2})
    survey = {"area": 1, "magnitude_limit": {"i": 21}, "z_bins": [0.5, 3], "luminosity_bins": [-28, -20]}
    odds = model.class_fractions * [2, 1, 1]
    doubled = model.with_priors(class_fractions=dict(zip(model.classes, odds / odds.sum(), strict=True)))
    found, other = (agnz.lf(rows, each, **survey) for each in (model, doubled))
    assert abs(other.phi - found.phi).item() == pytest.approx(found.error.item(), rel=0.4)
    assert "in doubt" in " ".join(found.notes)


def test_rows_beyond_the_training_data_count_with_a_warning():
    table = few().copy()
    for name in ("radio_flux_mjy", "radio_flux_mjy_err"):
        table[name] /= 1000
    found = agnz.lf(table, "radio", area=1, flux_limit=0.001, luminosity_bins=[15, 30], z_bins=[0, 5])
    assert "beyond the model's training data" in " ".join(found.notes)
    assert found.sources[0].item() > 80 and (found.error / found.phi)[0].item() > 0.25
