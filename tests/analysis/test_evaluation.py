import json

import numpy as np
import pytest
from scipy import stats
from sklearn import calibration, metrics

import agnz
from agnz import AgnzError, Quality
from agnz.analysis import compare, evaluate, score_inferences, statistics
from tests.analysis.samples import CLASSES, column, gaussian_prediction, radio_sources, scored_sample, w1_of


@pytest.fixture(scope="module")
def case():
    sample = scored_sample(9000, overconfidence=1.4)
    return evaluate(sample[0]), *sample[1:]


def test_point_scores_match_their_definitions(case):
    result, means, _, z, _, _ = case
    offset = (means - z) / (1 + z)
    assert result["scatter"].value == pytest.approx(1.4826 * np.median(np.abs(offset)), abs=1e-5)
    assert result["bias"].value == pytest.approx(np.median(offset), abs=1e-5)
    assert result["outlier_rate"].value == pytest.approx(np.mean(np.abs(offset) > 0.15), abs=2e-4)
    assert result["within_0p1"].value == pytest.approx(np.mean(np.abs(means - z) < 0.1), abs=2e-4)
    assert result["within_0p3"].value == pytest.approx(np.mean(np.abs(means - z) < 0.3), abs=2e-4)


def test_probabilistic_scores_match_scipy(case):
    result, means, widths, z, _, _ = case
    deviation = (z - means) / widths
    for name, sigmas in (("68", 1), ("95", 2), ("997", 3)):
        assert result[f"coverage_{name}"].value == pytest.approx(
            np.mean(np.abs(deviation) < sigmas), abs=2e-4
        )
    expected = stats.kstest(stats.norm.cdf(deviation), "uniform")
    assert result["pit_ks"].value == pytest.approx(expected.statistic, abs=1e-5)
    assert np.log(result.pit.ks_p_value) == pytest.approx(np.log(expected.pvalue), rel=1e-3)
    crps = widths * (
        deviation * (2 * stats.norm.cdf(deviation) - 1) + 2 * stats.norm.pdf(deviation) - np.pi**-0.5
    )
    assert result["crps"].value == pytest.approx(crps.mean(), rel=1e-3)
    log_density = np.maximum(stats.norm.logpdf(z, means, widths), np.log(1e-6))
    assert result["log_score"].value == pytest.approx(log_density.mean(), abs=2e-3)


def test_class_scores_match_scikit_learn(case):
    result, _, _, _, probabilities, labels = case
    best = np.array(CLASSES)[probabilities.argmax(axis=1)]
    confusion = [list(row.values()) for row in result.confusion.values()]
    assert confusion == metrics.confusion_matrix(labels, best, labels=CLASSES).tolist()
    assert result["accuracy"].value == pytest.approx(metrics.accuracy_score(labels, best))
    index = [CLASSES.index(label) for label in labels]
    assert result["log_loss"].value == pytest.approx(metrics.log_loss(index, probabilities))
    for name, probability in zip(CLASSES, probabilities.T, strict=True):
        scores, member = result.classes[name], labels == name
        assert scores.auc.value == pytest.approx(metrics.roc_auc_score(member, probability))
        assert scores.brier.value == pytest.approx(metrics.brier_score_loss(member, probability))
        assert scores.purity.value == pytest.approx(metrics.precision_score(member, best == name))
        assert scores.completeness.value == pytest.approx(metrics.recall_score(member, best == name))
        observed, predicted = calibration.calibration_curve(
            member, probability, n_bins=10, strategy="uniform"
        )
        np.testing.assert_allclose(
            [scores.reliability.observed, scores.reliability.predicted], [observed, predicted]
        )
        false, found, thresholds = metrics.roc_curve(member, probability, drop_intermediate=False)
        on_curve = np.isin(thresholds, scores.roc.threshold)
        np.testing.assert_allclose(scores.roc.true_positive_rate, found[on_curve], atol=1e-12)
        np.testing.assert_allclose(scores.roc.false_positive_rate, false[on_curve], atol=1e-12)


@pytest.mark.filterwarnings("ignore:::qp")
def test_scores_match_qp():
    qp = pytest.importorskip("qp")
    from qp.metrics.pit import PIT
    from qp.metrics.point_estimate_metric_classes import PointBias

    prediction, means, widths, z, _, _ = scored_sample(300, overconfidence=1.3)
    result = evaluate(prediction)
    ensemble = qp.Ensemble(qp.stats.norm, data={"loc": means[:, None], "scale": widths[:, None]})
    pit = PIT(ensemble, z).pit_samps
    assert result["pit_ks"].value == pytest.approx(stats.kstest(pit, "uniform").statistic, abs=1e-5)
    np.testing.assert_array_equal(result.pit.counts, np.histogram(pit, 100, (0, 1))[0])
    assert result["bias"].value == pytest.approx(PointBias().evaluate(ensemble.median().ravel(), z), abs=1e-5)


def test_errors_match_a_real_bootstrap():
    prediction, means, widths, z, probabilities, labels = scored_sample(800, overconfidence=1.6)
    result, offset, pit = evaluate(prediction), (means - z) / (1 + z), stats.norm.cdf(z, means, widths)

    def figures(rows):
        member, ranks = labels[rows] == "qso", stats.rankdata(probabilities[rows, 2])
        auc = (ranks[member].mean() - (member.sum() + 1) / 2) / (~member).sum()
        ks = stats.ks_1samp(pit[rows], lambda value: value, method="asymp").statistic
        return [
            1.4826 * np.median(np.abs(offset[rows])),
            np.median(offset[rows]),
            np.mean(np.abs(offset[rows]) > 0.15),
            ks,
            auc,
        ]

    expected = np.std(
        [figures(rows) for rows in np.random.default_rng(0).integers(800, size=(400, 800))], axis=0
    )
    ours = [
        *(result[name].error for name in ("scatter", "bias", "outlier_rate", "pit_ks")),
        result.classes["qso"].auc.error,
    ]
    np.testing.assert_allclose(ours, expected, rtol=0.2)


def test_large_samples_keep_their_order_statistics(case, monkeypatch):
    monkeypatch.setattr(statistics, "EXACT_ROWS", 1000)
    exact, binned = case[0], evaluate(scored_sample(9000, overconfidence=1.4)[0])
    assert binned["scatter"].value != exact["scatter"].value
    for name in ("scatter", "bias", "pit_ks"):
        assert binned[name].value == pytest.approx(exact[name].value, rel=5e-4)
    assert binned.classes["qso"].auc.value == pytest.approx(exact.classes["qso"].auc.value, abs=1e-5)


def test_stars_fillers_and_unanswered_rows_are_left_out():
    z = [1.0, 0.0, -99, 99, np.nan, 1.0, 0.0003]
    labels = ["QSO", "", None, " ", "qso", "qso", "Star"]
    result = evaluate(gaussian_prediction([1.1, 1, 1, 1, 1, np.nan, 1], 0.1, z_spec=z, spec_class=labels))
    assert (result.n_rows, result.n_unanswered, result.n_redshifts, result.n_labels) == (7, 1, 1, 2)
    assert result["bias"].value == pytest.approx(0.05, abs=1e-4)
    assert set(result.confusion) == {"qso", "star"}


def test_narrowed_labels_count_for_what_they_settle():
    probabilities = np.array(
        [[0.7, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.7], [0.1, 0.1, 0.7, 0.1], [0.0, 0.1, 0.9, 0.0]]
    )
    labels = ["GALAXY", "Galaxy ", "galaxy", "QSO"]
    result = evaluate(gaussian_prediction([1] * 4, 0.1, probabilities=probabilities, Spec_Class=labels))
    assert result["accuracy"].value == 0.75
    assert result["log_loss"].value == pytest.approx(-np.log([0.9, 0.9, 0.3, 0.9]).mean())
    assert result.classes["qso"].purity.value == 0.5
    assert result.classes["lerg"].undecided == 3
    assert result.classes["lerg"].reliability is None


def test_a_quasar_model_is_tested_on_quasars_only():
    columns = {"z_spec": [1.0, 0.3, 2.0], "spec_class": ["QSO", "GALAXY", ""]}
    assert (
        evaluate(
            gaussian_prediction([1, 1, 2], 0.1, classes=("qso", "star"), assumes="qso", **columns)
        ).n_redshifts
        == 2
    )


def test_each_group_equals_its_own_evaluation():
    table, model = radio_sources(), agnz.load("radio")
    prediction = model.predict(table)
    result = evaluate(table, model, by={"magnitude": [15], "redshift": [0.5], "class": None, "flag": None})
    groups = {
        ("magnitude", "w1 < 15"): w1_of(table) < 15,
        ("redshift", "z >= 0.5"): column(table, "z_spec") >= 0.5,
        ("class", "qso"): np.array(table["spec_class"].to_pylist()) == "QSO",
        ("flag", "clean"): column(prediction.arrow, "quality_flags") == 0,
    }
    for (by, label), rows in groups.items():
        group, alone = result.groups[by][label], evaluate(prediction[rows])
        assert group.n_rows == rows.sum() > 0
        np.testing.assert_allclose(list(group.metrics.values()), list(alone.metrics.values()), atol=1e-3)


def test_flags_and_text_columns_make_groups():
    flags = [0, Quality.POOR_FIT, Quality.POOR_FIT | Quality.SATURATED]
    prediction = gaussian_prediction([1, 1, 1], 0.1, flags=flags, z_spec=[1, 1, 1], field=["b", None, "b"])
    sizes = {
        by: {k: v.n_rows for k, v in groups.items()}
        for by, groups in evaluate(prediction, by=["flag", "FIELD"]).groups.items()
    }
    assert sizes == {"flag": {"clean": 1, "POOR_FIT": 2, "SATURATED": 1}, "FIELD": {"b": 2, "none": 1}}


def test_none_declines_a_column_of_truth():
    prediction = scored_sample(50)[0]
    assert not evaluate(prediction, class_column="none").confusion
    assert not evaluate(prediction, z_column="None").redshift


def test_pooled_inferences_score_as_their_rows_do():
    model, table = agnz.load("radio"), radio_sources()
    column_map = agnz.photometry.resolve(table, model.request)
    parts = [
        (model.infer(column_map.extract(part)), column(part, "z_spec"), part["spec_class"].to_pylist())
        for part in (table[:150], table[150:])
    ]
    pooled, whole = score_inferences(model, parts), evaluate(table, model)
    np.testing.assert_allclose(list(pooled.metrics.values()), list(whole.metrics.values()), atol=1e-6)


def test_a_notebook_shows_tables_and_keeps_text_as_text():
    page = evaluate(gaussian_prediction([1], 0.1, z_spec=[1], field=["<b>"]), by="field")._repr_html_()
    assert "<td>Scatter</td>" in page
    assert "<td>&lt;b&gt;</td>" in page


def test_models_side_by_side():
    result = compare(radio_sources(), ["radio", "glowacki2017"])
    assert result["radio"].to_dict() == evaluate(radio_sources(), "radio").to_dict()
    assert result.tables()[0].headers == ["", "radio", "glowacki2017"]
    assert list(json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]) == [
        "radio",
        "glowacki2017",
    ]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {}, "z_column="),
        ({"z_spec": [0.0]}, {}, "nothing to evaluate"),
        ({"z_spec": [1.0]}, {"z_column": "zspec"}, "no column 'zspec' for z_column=; did you mean z_spec"),
        ({"z_spec": [1.0], "size": [1.5]}, {"by": "size"}, "give the edges"),
        ({"z_spec": [1.0]}, {"by": {"redshift": [2, 1]}}, "increasing"),
        ({"z_spec": [1.0]}, {"by": "class"}, "class_column="),
        ({"z_spec": [[1.0, 2.0]]}, {}, "several values"),
    ],
)
def test_bad_calls_name_the_remedy(columns, options, message):
    with pytest.raises(AgnzError, match=message):
        evaluate(gaussian_prediction([1.0], 0.1, **columns), **options)
