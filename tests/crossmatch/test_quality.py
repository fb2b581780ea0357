"""Estimates against the truth, in simulated backgrounds."""

import numpy as np
import pytest
from pyarrow.parquet import read_table

from agnz.crossmatch import MatchFlag, match, simulate
from agnz.photometry import SURVEYS

SUMSS_ERRORS = (1.5, 1.7)


@pytest.mark.parametrize("error", [None, SUMSS_ERRORS])
@pytest.mark.parametrize("survey", ["stripe82_vla", "g4jy"])
def test_real_hosts_reliability_is_known_and_likelihood_beats_every_radius(shared, survey, error):
    # One background leaves 2 points of counting noise among g4jy's matches, so five are averaged.
    mistakes = []
    for seed in range(5):
        field = simulate.survey_field(
            shared / "data" / "radio" / f"{survey}.parquet", seed, extra_error=error
        )
        result = match(field.radio, field.reference)
        reliability, completeness = field.true_quality(simulate.chosen_ids(result))
        assert completeness > field.best_fixed_radius(reliability)
        curve = result.curves["all"]
        by_radius = [
            curve.reliability[curve.radius.searchsorted(radius)] - field.quality_within(radius)[0]
            for radius in (2.5, 7.0, curve.suggested_radius)
        ]
        mistakes.append([result.quality["all"].reliability - reliability, *by_radius])
    assert np.abs(np.mean(mistakes, axis=0)).max() < 0.03


@pytest.fixture(scope="module")
def blurred():
    field = simulate.simulated_field(8000, error=3.0, hosted=0.6)
    return field, match(field.radio, field.reference, min_probability=0)


def test_probabilities_are_calibrated(blurred):
    field, result = blurred
    chosen, probability = simulate.chosen_ids(result), np.asarray(result.table["match_probability"])
    for low, high in (0.0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1.0):
        rows = (chosen >= 0) & (probability > low) & (probability <= high)
        assert rows.sum() > 300
        assert np.mean(chosen[rows] == field.host[rows]) == pytest.approx(probability[rows].mean(), abs=0.04)


@pytest.mark.parametrize("radius", [2.5, 7.0, 15.0])
def test_curves_follow_the_truth_where_the_simple_excess_does_not(blurred, radius):
    field, result = blurred
    curve, truth = result.curves["all"], field.quality_within(radius)
    at = curve.radius.searchsorted(radius)
    np.testing.assert_allclose([curve.reliability[at], curve.completeness[at]], truth, atol=0.025)
    assert curve.excess_reliability[at] < curve.reliability[at]


def test_the_suggested_radius_is_near_the_best(blurred):
    field, result = blurred
    nearest, distance = field.nearest()
    gain = np.where(nearest == field.host, 1, -1)
    best = np.cumsum(gain[np.argsort(distance)]).max()
    assert gain[distance <= result.suggested_radius].sum() > 0.98 * best


def test_unrelated_catalogues_give_almost_no_matches():
    field = simulate.simulated_field(2000, hosted=0.0)
    assert match(field.radio, field.reference).quality["all"].n_matched < 10
    assert match(field.radio, field.reference, radius=10).quality["all"].reliability < 0.1


def test_understated_errors_are_corrected_by_the_fit():
    field = simulate.simulated_field(2000, error=1.5)
    result = match(field.radio, field.reference, position_error=0.05)
    assert field.true_quality(simulate.chosen_ids(result))[1] > 0.95
    assert np.sum((result.table["match_flags"] & MatchFlag.INFRARED_FAINT > 0) & (field.host >= 0)) <= 2


def test_a_crowded_part_of_the_sky_gets_its_own_density():
    parts = [
        simulate.simulated_field(1500, 1, error=2.0),
        simulate.simulated_field(1500, 2, error=2.0, density=0.006, radius=70),
    ]
    keep = [parts[0].radio["dec"] > 1, parts[1].radio["dec"] < -1]
    radio = {
        k: np.concatenate([p.radio[k][rows] for p, rows in zip(parts, keep, strict=True)])
        for k in parts[0].radio
    }
    reference = {name: np.concatenate([p.reference[name] for p in parts]) for name in parts[0].reference}
    result = match(radio, reference)
    chosen, host = simulate.chosen_ids(result), np.append(parts[0].host[keep[0]], parts[1].host[keep[1]])
    for side in radio["dec"] > 0, radio["dec"] < 0:
        rows = side & (chosen >= 0)
        estimate = result.table["match_probability"][rows].mean()
        assert estimate == pytest.approx(np.mean(chosen[rows] == host[rows]), abs=0.03)


def test_sources_beyond_the_reference_do_not_bias_the_rest():
    field = simulate.simulated_field(4000, error=2.0)
    north = {name: column[field.reference["dec"] > 30] for name, column in field.reference.items()}
    result = match(field.radio, north)
    flags, outside = result.table["match_flags"], field.radio["dec"] < 29.9
    assert not np.any(flags[outside] & MatchFlag.INFRARED_FAINT)
    assert np.mean(flags[outside] & MatchFlag.NO_COVERAGE > 0) > 0.99
    truth = field.true_quality(simulate.chosen_ids(result))[0]
    assert result.quality["all"].reliability == pytest.approx(truth, abs=0.03)


def mistakes(field, result):
    """Estimated less true reliability: of the likelihood ratio, and of the nearest within 5 and 10 arcsec."""
    curve = result.curves["all"]
    return [
        result.quality["all"].reliability - field.true_quality(simulate.chosen_ids(result))[0],
        *(curve.reliability[curve.radius.searchsorted(r)] - field.quality_within(r)[0] for r in (5, 10)),
    ]


@pytest.fixture(scope="module", params=["scattered", "overlapping", "deep reference"])
def whole_sky(request):
    sky = {"scattered": {}, "overlapping": {"side": 2.0}, "deep reference": {"density": 0.005}}[request.param]
    return simulate.simulated_field(4000, error=2.0, hosted=0.5, **sky)


@pytest.mark.parametrize("radius", [5, 10, 20, 40, 55, 90])
def test_reliability_is_known_in_a_cut_out_of_any_radius(whole_sky, radius):
    field = whole_sky.cut_out(radius)
    result = match(field.radio, field.reference)
    assert np.abs(mistakes(field, result)).max() < 0.03
    assert radius > 55 or result.flag_counts["no_coverage"] < 0.02 * len(result)
    assert radius > 55 or f"about {radius} arcsec" in result.reading["reference"]


def test_a_cut_out_made_for_a_longer_list_is_recognised():
    field = simulate.simulated_field(6000, error=2.0, hosted=0.5, side=4.0, radius=41).cut_out(40)
    field = field._replace(
        radio={name: column[::3] for name, column in field.radio.items()}, host=field.host[::3]
    )
    assert np.abs(mistakes(field, match(field.radio, field.reference))).max() < 0.03


def test_a_cut_out_of_half_the_sources_is_not_diluted_by_the_rest():
    field = simulate.simulated_field(6000, error=2.0, hosted=0.5, radius=11).cut_out(10)
    north = {name: column[field.reference["dec"] > 0] for name, column in field.reference.items()}
    field = field._replace(reference=north)
    assert np.abs(mistakes(field, match(field.radio, north))).max() < 0.03


def test_a_reference_of_nearest_neighbours_is_not_taken_for_an_empty_sky():
    field = simulate.simulated_field(4000, error=2.0, hosted=0.5, radius=11)
    nearest, distance = field.nearest()
    field = field._replace(reference={k: v[nearest[distance < 10]] for k, v in field.reference.items()})
    result = match(field.radio, field.reference, radius=7)
    assert result.quality["all"].reliability == pytest.approx(field.quality_within(7)[0], abs=0.03)
    assert any("chance matches cannot be measured" in note for note in result.notes)


def test_galaxies_clustered_around_hosts_are_not_taken_for_a_cut_out():
    field, rng = simulate.simulated_field(1000, radius=160), np.random.default_rng(1)
    around = simulate.scatter(np.tile(field.radio["ra"], 2), np.tile(field.radio["dec"], 2), 15, 15, rng)
    sky = {
        axis: np.append(field.reference[axis], more) for axis, more in zip(("ra", "dec"), around, strict=True)
    }
    assert match(field.radio, sky).reading["reference"] == "a table"


@pytest.mark.parametrize(("band", "tolerance"), [("w2", 0.35), ("w3", 0.15), ("w4", 0.15)])
def test_allwises_depths_are_where_real_errors_reach_a_signal_to_noise_ratio_of_five(shared, band, tolerance):
    table = read_table(shared / "data" / "radio" / "largess.parquet")
    magnitude, error = (table[band + name].to_numpy() for name in ("mpro", "sigmpro"))
    near = np.abs(error - 0.217) < 0.03
    assert near.sum() > 50
    assert np.median(magnitude[near]) == pytest.approx(SURVEYS["wise"].depths[band], abs=tolerance)


def test_extended_sources_are_searched_farther_and_reported_apart():
    rng, n = np.random.default_rng(5), 3000
    ra, dec, size = rng.uniform(0, 360, n), rng.uniform(-60, 60, n), np.where(np.arange(n) % 3, 0, 120.0)
    sigma = np.hypot(0.5, 0.1 * size)
    radio = dict(
        zip(("ra", "dec"), simulate.scatter(ra, dec, sigma, sigma, rng), strict=True), size_arcsec=size
    )
    field = simulate.among_background(radio, ra, dec, rng.normal(12.5, 0.8, n), rng, radius=130)
    result = match(radio, field.reference, position_error=0.5)
    chosen, separation = simulate.chosen_ids(result), result.table["match_separation"]
    assert np.sum((chosen == field.host) & (separation > 20)) > 100
    for label, rows in ("compact", size == 0), ("extended", size > 0):
        truth = np.mean((chosen == field.host)[rows & (chosen >= 0)])
        assert result.quality[label].reliability == pytest.approx(truth, abs=0.03)
    assert result.quality["extended"].reliability < result.quality["compact"].reliability - 0.03
