"""Against the original program's output, and the figures that the paper prints."""

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

import agnz
from agnz.models import glowacki
from agnz.models.glowacki.classifiers import KernelClassifier
from agnz.models.glowacki.largess import CLASSES
from agnz.models.glowacki.model import arrays_of


@pytest.fixture(scope="module")
def golden(shared):
    return Table.read(shared / "golden/glowacki2017/results.csv")


@pytest.fixture(scope="module")
def ours(shared):
    return agnz.load("glowacki2017").predict(shared / "golden/glowacki2017/input.csv").table


def percentages(golden):
    return np.column_stack([golden[f"Chance_{name.upper()}"] for name in CLASSES])


def test_classes_match_to_the_printed_digit_with_the_filler_rows_in(largess, golden):
    magnitudes = np.column_stack([golden["W1"], golden["W2"], golden["W3"]])
    probabilities, _ = KernelClassifier.fit(largess).classify(magnitudes)
    # The original rounds to 0.01, so an exact match differs by up to 0.005.
    assert_allclose(100 * probabilities, percentages(golden), rtol=0, atol=0.0051)


def test_the_shipped_classes_differ_only_by_those_rows(ours, golden):
    found = 100 * np.column_stack([ours[f"p_{name}"] for name in CLASSES])
    assert_allclose(found, percentages(golden), rtol=0, atol=5.5)


@pytest.mark.parametrize(("band", "suffix"), [("W1", ""), ("W2", "_w2")])
def test_redshifts_agree_with_the_original(ours, golden, band, suffix):
    median = golden[f"median_{band}_Total"]
    assert np.mean(np.abs(ours[f"z_median{suffix}"] - median) < 0.03 * (1 + median)) >= 0.94
    between = golden[f"prob_between_zrange{suffix.upper()}"]
    assert np.mean(np.abs(100 * ours[f"p_z_0p4_1{suffix}"] - between) < 3) >= 0.95


def test_no_interval_runs_to_the_edge_as_the_originals_do(ours, golden):
    assert sum(interval.endswith(("5.254", "0.975")) for interval in golden["int_W1_Total_2sig"]) > 10
    assert ours["z_hi95"].max() < 5


@pytest.mark.parametrize("name", ["glowacki2017", "glowacki2017-lda", "glowacki2017-quadratic"])
def test_what_ships_is_what_largess_gives(largess, name):
    shipped, fresh = glowacki.load(name), glowacki.fit(name, largess)
    for part in ("classifier", "estimator"):
        stored = arrays_of(getattr(shipped, part))
        for key, array in arrays_of(getattr(fresh, part)).items():
            assert_allclose(stored[key], array, rtol=1e-6, atol=1e-10)


def test_a_flux_cut_changes_the_class_step_alone(largess, largess_file):
    whole = agnz.load("glowacki2017")
    bright = agnz.load("glowacki2017", flux_cut=50, largess=largess_file)
    assert (len(largess), np.sum(largess.flux_mjy > 50)) == (7927, 670)
    assert bright.classifier.w1_counts.sum() == np.sum((largess.flux_mjy > 50) & largess.has_w3)
    assert_allclose(bright.estimator.means, whole.estimator.means)
    assert bright.identity() != whole.identity()


def test_table_2_follows_from_largess():
    estimator = glowacki.load("glowacki2017-quadratic").estimator
    for band, band_name in enumerate(("w1", "w2")):
        for name, relation in estimator.relations(band).items():
            assert_allclose(relation.coefficients, glowacki.TABLE_2[name][band_name].coefficients, atol=0.005)


def test_table_4_passes_through_the_galaxies(largess):
    galaxies = largess[largess.class_index != CLASSES.index("qso")]
    residuals = galaxies.magnitudes[:, 0] - glowacki.TABLE_4["galaxies"]["w1"].magnitude(galaxies.z)
    assert abs(np.median(residuals)) < 0.1


def test_correlations_and_principal_components(largess):
    assert_allclose(list(glowacki.correlations(largess).values()), [0.56, 0.36, -0.01, 0.04], atol=0.005)
    eigenvalues, loadings = glowacki.principal_components(largess)
    assert_allclose(eigenvalues[:3], [2.91, 1.37, 0.51], atol=0.005)
    table_3 = [
        [-0.26, -0.51, -0.54, -0.45, -0.42],
        [-0.64, -0.36, -0.13, 0.47, 0.48],
        [-0.70, 0.35, 0.44, -0.12, -0.43],
    ]
    assert_allclose(loadings[:3], table_3, atol=0.005)


def test_a_copy_in_another_format_gives_the_same_sample(shared, largess):
    copy = glowacki.read_largess(shared / "data/radio/largess.parquet")
    assert_allclose(np.sort(copy.z), np.sort(largess.z))
    assert copy.has_w3.sum() == largess.has_w3.sum() == len(largess) - 5
