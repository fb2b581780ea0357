import numpy as np
import pytest
from scipy import stats

import agnz
from agnz import AgnzError, Quality
from agnz.analysis import hierarchical, nz, redshift_counts
from agnz.analysis.stacking import ModelError
from agnz.analysis.statistics import Reservoir
from agnz.crossmatch import MatchFlag
from tests.analysis.samples import column, gaussian_prediction, radio_sources, scored_sample, w1_of


def test_stack_and_medians_match_scipy():
    prediction, means, widths, *_ = scored_sample(9000)
    edges = np.array([2.0, 2.8, 3.1, 5.0])
    result, binned = (
        nz(prediction, bins=edges),
        np.diff(stats.norm.cdf(edges, means[:, None], widths[:, None])),
    )
    np.testing.assert_allclose(result.stacked, binned.mean(axis=0), atol=1e-6)
    counting = stats.binom.std(9000, binned.mean(axis=0)) / 9000
    np.testing.assert_allclose(result.stacked_error, np.hypot(counting, result.model_error), rtol=1e-4)
    np.testing.assert_allclose(result.medians, np.histogram(means, edges)[0] / 9000, atol=2e-4)
    assert result.hierarchical is None


def test_the_quick_way_of_large_samples_gives_the_same_estimates(monkeypatch):
    exact = nz(radio_sources(), "radio")
    monkeypatch.setattr(redshift_counts, "EXACT_ROWS", 0)
    quick = nz(radio_sources(), "radio")
    np.testing.assert_allclose(quick.stacked, exact.stacked, atol=1e-4)
    np.testing.assert_allclose(quick.hierarchical.mean, exact.hierarchical.mean, atol=2e-3)


def test_ks_matches_scipy():
    prediction, means, widths, z, *_ = scored_sample(500)
    reference = z[:150] + 0.1
    result = nz(prediction, reference=[*reference, 0, np.nan], reference_z_max=3.7, bins=160)
    expected = stats.ks_2samp(means[means < 3.7], reference[reference < 3.7], method="asymp")
    assert result.ks["medians"][:2] == pytest.approx((expected.statistic, expected.pvalue))

    def stacked(points):
        return stats.norm.cdf(np.reshape(points, (-1, 1)), means, widths).mean(axis=1)

    expected = stats.kstest(reference[reference < 3.7], lambda points: stacked(points) / stacked(3.7))
    assert result.ks["stacked"].distance == pytest.approx(expected.statistic, abs=1e-3)


@pytest.fixture
def matched():
    """Two good rows, then an unmatched, an unanswered, an extrapolated and an infrared-faint one."""
    return gaussian_prediction(
        [0.2, 0.7, np.nan, np.nan, 2.0, 3.0],
        0.01,
        probabilities=np.eye(4)[[0, 1, 0, 0, 2, 1]],
        flags=[0, 0, Quality.NO_DATA, Quality.NO_DATA, Quality.EXTRAPOLATED, Quality.EXTRAPOLATED],
        match_flags=[0, 0, 1, 0, 0, int(MatchFlag.UNMATCHED | MatchFlag.INFRARED_FAINT)],
        match_probability=[1.0, 0.5, 0.0, 1.0, 1.0, 0.0],
        radio_flux_mjy=[10, 50, 60, np.nan, 20, 5],
    )


def counts(result, flux_cut=None, best_class="all"):
    return next(each for each in result.ranges if (each.flux_cut, each.best_class) == (flux_cut, best_class))


def test_rows_left_out_are_counted_and_bound_the_fractions(matched):
    result = nz(matched)
    assert vars(result.census) == {
        "rows": 6,
        "unmatched": 2,
        "unanswered": 1,
        "extrapolated": 1,
        "no_weight": 0,
        "used": 2,
    }
    everything, bright = counts(result), counts(result, 50.0)
    np.testing.assert_allclose(everything.fraction, [0.5, 0.5, 0], atol=1e-6)
    np.testing.assert_allclose(
        [everything.lowest, everything.highest], np.array([[1, 1, 0], [5, 5, 4]]) / 6, atol=1e-6
    )
    np.testing.assert_allclose([*bright.expected, bright.left_out], [0, 1, 0, 1], atol=1e-6)
    np.testing.assert_allclose(counts(result, best_class="lerg").expected, [1, 0, 0], atol=1e-6)
    assert result.expected_by_class == {"lerg": 1, "herg": 1, "qso": 0, "sf": 0}


def test_match_weights_and_included_rows(matched):
    weighted = counts(nz(matched, weight="MATCH_PROBABILITY"))
    np.testing.assert_allclose([*weighted.expected, weighted.left_out], [1, 0.5, 0, 4.5], atol=1e-6)
    included = nz(matched, weight="match_probability", include=["unmatched", "extrapolated"])
    np.testing.assert_allclose(
        [*counts(included).expected, counts(included).left_out], [1, 0.5, 2, 2.5], atol=1e-6
    )
    assert (included.census.unmatched, included.census.used) == (1, 4)


def test_unmatched_rows_are_included_although_their_limits_are_an_extrapolation(matched):
    result = nz(matched, include="unmatched")
    assert (result.census.used, result.census.unmatched, result.census.extrapolated) == (3, 1, 1)
    with pytest.raises(AgnzError, match="adds no rows"):
        nz(matched[:5], include="unmatched")


def test_a_star_adds_nothing_to_a_radio_sample():
    probabilities = np.array([[0.5, 0.5, 0.0], [0.05, 0.05, 0.9]])
    prediction = gaussian_prediction(
        [0.7, 0.2], 0.01, classes=("lerg", "qso", "star"), probabilities=probabilities
    )
    np.testing.assert_allclose(counts(nz(prediction)).expected, [0.1, 1, 0], atol=1e-6)
    np.testing.assert_allclose(counts(nz(prediction, pure=True)).expected, [1, 1, 0], atol=1e-6)
    rows = agnz.absorption(prediction, line=0.1).table
    np.testing.assert_allclose([rows["p_behind"], rows["p_in_front"]], [[1, 0.1], [0, 0.9]], atol=1e-6)


def test_flux_cuts_are_at_1400_mhz_unless_a_column_is_named():
    table = radio_sources()
    flux = column(table, "radio_flux_mjy")
    low = table.drop_columns([name for name in table.column_names if name.startswith("radio")])
    low = low.append_column("S", [flux * (144 / 1400) ** -0.7])
    options = {"columns": {"radio": "S:mJy"}, "frequency": 144, "include": "extrapolated", "flux_cuts": [20]}
    for flux_column, passing in ((None, flux >= 20), ("S:mJy", column(low, "S") >= 20)):
        bright = counts(nz(low, "glowacki2017", flux_column=flux_column, **options), 20.0)
        assert bright.sources + bright.left_out == pytest.approx(passing.sum())
    with pytest.raises(AgnzError, match="frequency= has no effect"):
        agnz.absorption(low, "glowacki2017", frequency=144)


def test_quasar_models_weigh_rows_by_their_class():
    options = {
        "classes": ("qso", "star"),
        "assumes": "qso",
        "probabilities": np.array([[0.9, 0.1], [0.1, 0.9]]),
    }
    prediction = gaussian_prediction([0.7, 2.0], 0.01, **options)
    np.testing.assert_allclose(counts(nz(prediction)).fraction, [0, 0.9, 0.1], atol=1e-6)
    np.testing.assert_allclose(counts(nz(prediction, pure=True)).fraction, [0, 0.5, 0.5], atol=1e-6)


def distance(shares, z, edges):
    return np.abs(np.cumsum(shares - np.histogram(z, edges)[0] / len(z))).max()


def test_hierarchical_corrects_a_shift_that_stacking_does_not():
    table = radio_sources(6000)
    z = column(table, "z_spec")
    # With the seed of the sources, the same numbers would pick their classes and thin them.
    kept = np.random.default_rng(1).random(len(z)) < np.minimum(z / 1.2, 1) ** 2
    result = nz(table.filter(kept), "radio", include="extrapolated")
    fitted, stacked = (
        distance(shares, z[kept], result.edges) for shares in (result.hierarchical.mean, result.stacked)
    )
    assert fitted < 0.6 * stacked


def test_hierarchical_does_not_take_a_magnitude_cut_for_a_shift():
    table = radio_sources(6000)
    faint = table.filter(w1_of(table) > 15)
    result, z = nz(faint, "radio", include="extrapolated"), column(faint, "z_spec")
    assert distance(result.hierarchical.mean, z, result.edges) < 0.25 * distance(
        result.prior, z, result.edges
    )


def test_hierarchical_intervals_cover_a_known_population():
    rng, edges = np.random.default_rng(0), np.linspace(0, 3, 16)
    centres = (edges[1:] + edges[:-1]) / 2
    prior, truth = (shares / shares.sum() for shares in (np.exp(-centres), np.exp(-((centres - 1.3) ** 2))))
    inside, errors = [], []
    for _ in range(12):
        seen = rng.choice(centres, 400, p=truth) + 0.4 * rng.standard_normal(400)
        posterior = prior * stats.norm.pdf(seen[:, None], centres, 0.4)
        posterior /= posterior.sum(axis=1, keepdims=True)
        stacked = posterior.mean(axis=0)
        draws = hierarchical.infer_fractions(
            posterior,
            np.tile(prior, (400, 1)),
            np.ones(400),
            edges,
            stacked,
            prior,
            400,
            ModelError(0.1, 0.1, 0),
        )
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        inside.append((lower < truth) & (truth < upper))
        errors.append([np.abs(shares - truth).sum() for shares in (draws.mean(axis=0), stacked)])
        assert np.quantile(draws @ centres, 0.025) > prior @ centres, "too wide to rule out the prior"
    assert np.mean(inside) >= 0.93
    assert np.mean(errors, axis=0)[0] < 0.6 * np.mean(errors, axis=0)[1]


@pytest.mark.parametrize("cut", ["red", "blue", "faint with nearby colours"])
def test_hierarchical_does_not_take_a_colour_cut_for_a_shift(cut):
    table, model = radio_sources(6000), agnz.load("radio")
    colour = w1_of(table) - (22.5 - 3.339 - 2.5 * np.log10(np.maximum(column(table, "w2_ab_nmgy"), 1e-3)))
    alone = model.predict(table, columns=dict.fromkeys(["w2", "w3", "w4"], "none"))
    is_nearer = column(model.predict(table).arrow, "z_median") < 0.93 * column(alone.arrow, "z_median")
    picked = table.filter(
        {"red": colour > 0.8, "blue": colour < 0.3}.get(cut, is_nearer & (w1_of(table) > 15))
    )
    found, z = nz(picked, model, include="extrapolated"), column(picked, "z_spec")
    assert distance(found.hierarchical.mean, z, found.edges) < distance(found.stacked, z, found.edges) + 0.02


def test_a_csv_result_asks_for_its_model(tmp_path):
    prediction = agnz.load("radio").predict(radio_sources())
    prediction.write(tmp_path / "result.csv")
    with pytest.raises(AgnzError, match="add model="):
        nz(tmp_path / "result.csv")
    np.testing.assert_allclose(
        nz(tmp_path / "result.csv", "radio").stacked, nz(prediction).stacked, atol=1e-5
    )


def test_one_source_says_little_of_its_population():
    assert nz(radio_sources()[:1], "radio", include="extrapolated").hierarchical_ranges.error.max() > 0.1


def test_coarse_bins_only_sum_the_fine_ones():
    prediction = agnz.load("radio").predict(radio_sources())
    fine, coarse = nz(prediction), nz(prediction, bins=[0.4, 1.0])
    inside = (fine.edges[:-1] >= 0.4) & (fine.edges[1:] <= 1)
    assert coarse.hierarchical.mean[0] == pytest.approx(fine.hierarchical.mean[inside].sum())
    assert coarse.hierarchical.mean[0] == pytest.approx(fine.hierarchical_ranges.mean[1])


def test_an_empirical_model_gets_no_hierarchical_estimate():
    result = nz(radio_sources(), "glowacki2017")
    assert result.hierarchical is None
    assert "no hierarchical estimate" in result.notes[-1]


def test_reservoir_is_fair_and_independent_of_the_blocks():
    weights = np.where(np.arange(100_000) % 100, 0.01, 1.0)

    def sample(step):
        reservoir = Reservoir(2000)
        for start in range(0, len(weights), step):
            part = weights[start : start + step]
            reservoir.offer(len(part), lambda rows, start=start: [start + rows], part)
        return reservoir.columns()[0], reservoir.cutoff

    rows, cutoff = sample(777)
    np.testing.assert_array_equal(rows, sample(50_000)[0])
    stands_for = np.maximum(weights[rows], 1 / cutoff)
    assert len(rows) == 2000
    assert stands_for.sum() == pytest.approx(weights.sum(), rel=0.05)
    assert np.average(rows, weights=stands_for) == pytest.approx(50_000, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "bins="),
        ({"bins": [1.0]}, "bins="),
        ({"z_edges": [1, 0.4]}, "increasing"),
        ({"flux_cuts": [20]}, "flux_column="),
        ({"include": "everything"}, "include="),
        ({"include": "unmatched"}, "no column match_flags"),
        ({"flux_cuts": [], "flux_column": "w:mJy"}, "no effect"),
        ({"pure": True}, "pure="),
        ({"weight": "w"}, "weight of 0"),
        ({"reference": [0.0]}, "no positive redshift"),
        ({"reference": {"a": [1.0]}}, "reference_column="),
    ],
)
def test_bad_calls_name_the_remedy(options, message):
    with pytest.raises(AgnzError, match=message):
        nz(gaussian_prediction([1.0], 0.1, w=[0.0]), **options)
