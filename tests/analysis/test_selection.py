import numpy as np
import pytest
from scipy import integrate, stats

import agnz
from agnz import AgnzError, Quality
from agnz.analysis import COLOUR_NAME, absorption, line_position, probability_behind, redshift_path, select
from tests.analysis.samples import (
    CLASSES,
    column,
    gaussian_prediction,
    point_sources,
    radio_sources,
    scored_sample,
)


def test_a_redshift_range_selects_by_its_probability():
    prediction, means, widths, z, *_ = scored_sample(2000)
    result, expected = (
        select(prediction, z_range=(3.8, None), min_probability=0.1),
        stats.norm.sf(3.8, means, widths),
    )
    np.testing.assert_array_equal(result.table["z_spec"], z[expected > 0.1])
    np.testing.assert_allclose(result.table["p_selected"], expected[expected > 0.1], atol=1e-5)
    assert result.expected == pytest.approx(expected[expected > 0.1].sum(), rel=1e-5)


def test_a_density_keeps_the_best_rows_in_order():
    prediction, _, _, z, probabilities, _ = scored_sample(40_000)
    result = select(prediction, of_class="QSO", density=2.5, area=40)
    best = np.sort(np.argsort(-probabilities[:, 2])[:100])
    np.testing.assert_array_equal(result.table["z_spec"], z[best])
    assert result.threshold == probabilities[best, 2].min()


def test_class_and_range_are_joint():
    prediction = agnz.load("radio").predict(radio_sources())
    parts = [
        select(
            prediction, of_class=name, z_range=(0.4, 1), min_probability=0, include="poor_fit,extrapolated"
        ).expected
        for name in ("lerg", "herg", "qso", "sf")
    ]
    in_range = prediction.pdf.probability(0.4, 1) * (1 - prediction.arrow["p_star"].to_numpy())
    assert sum(parts) == pytest.approx(np.nansum(in_range), rel=2e-3)


def test_extended_and_unanswered_rows_are_left_out():
    options = {
        "classes": ("qso", "star"),
        "assumes": "qso",
        "flags": [0, Quality.EXTENDED, 0],
        "row": [0, 1, 2],
    }
    prediction = gaussian_prediction([1, 1, np.nan], 0.1, **options)
    result = select(prediction, min_probability=0.2)
    assert (list(result.table["row"]), result.left_out) == (
        [0],
        {"unanswered": 1, "extended": 1, "too_faint": 0, "poor_fit": 0, "extrapolated": 0},
    )
    assert len(select(prediction, min_probability=0.2, keep_extended=True)) == 2
    assert len(select(prediction, min_probability=0.9).table) == 0


def test_several_classes_add_up():
    prediction, _, _, _, probabilities, labels = scored_sample(500)
    for of_class, chosen in (("LERG, herg", [0, 1]), (["lerg", "qso"], [0, 2]), ("galaxy", [0, 1, 3])):
        result, total = select(prediction, of_class=of_class), probabilities[:, chosen].sum(axis=1)
        np.testing.assert_allclose(result.table["p_selected"], total[total > 0.5])
        (curve,) = result.curves.values()
        is_right = np.isin(labels, np.take(CLASSES, chosen))
        assert curve.purity[curve.index(0.5)] == pytest.approx(is_right[total > 0.5].mean())


def test_several_classes_are_joint_with_a_range():
    prediction, options = (
        agnz.load("radio").predict(radio_sources()),
        {"z_range": (0.4, 1), "min_probability": 0},
    )
    both, *each = (select(prediction, of_class=name, **options) for name in ("lerg,herg", "lerg", "herg"))
    assert both.expected == pytest.approx(sum(one.expected for one in each))


def test_rows_that_the_model_cannot_judge_are_left_out_unless_asked():
    flags = [0, Quality.POOR_FIT, Quality.EXTRAPOLATED, Quality.POOR_FIT | Quality.EXTRAPOLATED]
    prediction = gaussian_prediction([1] * 4, 0.1, flags=flags, row=[0, 1, 2, 3])
    result = select(prediction, of_class="galaxy")
    assert (len(result), result.left_out["poor_fit"], result.left_out["extrapolated"]) == (1, 2, 1)
    included = select(prediction, of_class="galaxy", include="extrapolated")
    assert list(included.table["row"]) == [0, 2]
    assert "may be far too high" in str(included)


def test_a_model_of_one_class_claims_no_purity():
    result = select(gaussian_prediction([1, 2], 0.1, classes=("qso",), assumes="qso"), z_range=(1.5, None))
    assert len(result) == 1
    assert result.to_dict()["expected"] is None
    assert "Expected" not in str(result)


def test_the_quasar_catalogue_and_its_curves():
    table = point_sources()
    predicted = agnz.load("quasar").predict(table).arrow
    result = select(
        table, "quasar", quasar_catalogue=True, brighter_than={"g": 21.5}, area=2.0, target_z=(1, None)
    )
    photometry = agnz.photometry.resolve(table, agnz.load("quasar").request).extract(table)
    chosen = (column(predicted, "p_qso") > 0.2) & (photometry.magnitude("g")[0] < 21.5)
    chosen &= column(predicted, "quality_flags").astype(int) & (Quality.POOR_FIT | Quality.EXTRAPOLATED) == 0
    found = result.table
    np.testing.assert_array_equal(found["simulated_id"], np.flatnonzero(chosen))
    np.testing.assert_allclose(
        found["pqsolowz"] + found["pqsomidz"] + found["pqsohiz"], found["pqso"], atol=1e-6
    )
    np.testing.assert_allclose(found["peakz"], found["z_peak"], atol=1e-6)
    assert found["otherz"].shape == (chosen.sum(), 6)

    quasars = np.array(table["spec_class"].to_pylist()) == "QSO"
    targets = quasars & (column(table, "z_spec") >= 1)
    w1, w2 = (photometry.magnitude(band, "vega")[0] for band in ("w1", "w2"))
    for name, threshold, rows in (("P(qso)", 0.2, chosen), (COLOUR_NAME, 0.8, (w1 - w2 > 0.8) & (w2 < 15))):
        curve = result.curves[name]
        at = curve.index(threshold)
        assert curve.density[at] == rows.sum() / 2
        assert curve.completeness[at] == pytest.approx(rows[targets].mean())
        assert not rows.any() or curve.purity[at] == pytest.approx(quasars[rows].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what to select"),
        ({"of_class": "blazar"}, "its classes are"),
        ({"z_range": (2, 1)}, "lower redshift"),
        ({"z_range": (2,)}, "two redshifts"),
        ({"of_class": "qso", "density": 3}, "area="),
        ({"of_class": "qso", "min_probability": 20}, "fraction"),
        ({"of_class": "qso", "z_range": (1, 2)}, "not split by class"),
        ({"of_class": "qso", "target_z": (1, 2)}, "z_column="),
        ({"of_class": "qso", "include": "unmatched"}, "poor_fit"),
        ({"of_class": "galaxy,qso", "count": 5}, "cannot rank"),
        ({"quasar_catalogue": True}, "xdqsoz"),
    ],
)
def test_bad_selections_name_the_remedy(options, message):
    with pytest.raises(AgnzError, match=message):
        select(gaussian_prediction([1.0], 0.1), **options)


def test_line_probabilities_match_scipy():
    pdf = gaussian_prediction([0.7, 0.9, 0.9, 0.9], 0.1).pdf
    position, stretch = line_position(pdf, [0.75, 0.75, np.nan, -99], velocity=3000), 1 + 3000 / 299_792.458
    np.testing.assert_allclose(
        position.behind[:2], stats.norm.sf(1.75 * stretch - 1, [0.7, 0.9], 0.1), atol=1e-5
    )
    np.testing.assert_allclose(sum(position)[:2], 1)
    assert np.isnan(np.array(position)[:, 2:]).all()
    assert probability_behind(pdf, 0.7, velocity=0)[0] == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize(("mean", "width"), [(0.2, 0.02), (0.7, 0.02), (0.9, 0.15), (3.0, 0.3)])
def test_redshift_path_is_the_expected_length_in_front_of_the_source(mean, width):
    def length(z):
        return np.clip((1 + z) / (1 + 3000 / 299_792.458) - 1.4, 0, 0.6) * stats.norm.pdf(z, mean, width)

    expected = integrate.quad(length, mean - 6 * width, mean + 6 * width)[0]
    assert redshift_path(gaussian_prediction([mean], width).pdf)[0] == pytest.approx(expected, abs=2e-4)


def test_a_sample_totals_its_paths_and_keeps_every_row():
    prediction = gaussian_prediction([3.0, 0.7, np.nan], 0.03, z_line=[0.5, 0.9, 0.5])
    result = absorption(
        prediction, line="z_line", band_mhz=(1420.405751768 / 1.4, 1420.405751768 / 2), velocity=0
    )
    assert result.z_range == pytest.approx((0.4, 1.0))
    assert (result.path, result.path_left_out, result.in_band, result.lines_behind) == pytest.approx(
        (0.9, 0.6, 1, 1), abs=1e-3
    )
    np.testing.assert_allclose(column(result.arrow, "p_in_front"), [0, 1, np.nan], atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"line": -1.0},
        {"velocity": -5},
        {"band_mhz": (1500, 1600)},
        {"z_range": (1, None)},
        {"line": "absent"},
    ],
)
def test_bad_absorption_calls_are_refused(options):
    with pytest.raises(AgnzError):
        absorption(gaussian_prediction([1.0], 0.1), **options)


def test_a_legacy_surveys_cut_reads_northern_and_southern_rows():
    rng, rows = np.random.default_rng(0), 300
    table = {
        "release": np.tile([9010, 9011], rows // 2),
        "ebv": np.zeros(rows),
        "z_spec": rng.uniform(1, 2, rows),
    }
    for letter in "grz":
        table |= {f"flux_{letter}": rng.lognormal(2, 0.3, rows), f"flux_ivar_{letter}": np.full(rows, 100.0)}
    bands = ["decam_g", "decam_r", "decam_z", "bass_g", "bass_r", "mzls_z"]
    training = {f"{band}_ab_nmgy": table[f"flux_{band[-1]}"] for band in bands} | {"z_spec": table["z_spec"]}
    model = agnz.train(training, bands=bands, components=1)
    too_faint = np.sum(22.5 - 2.5 * np.log10(table["flux_r"]) >= 20.3)
    for band in ("r", "decam_r", "bass_r"):
        result = select(table, model, z_range=(1, 2), brighter_than={band: 20.3})
        assert (result.left_out["unanswered"], result.left_out["too_faint"]) == (0, too_faint)
