import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from agnz.core.errors import AgnzError
from agnz.core.threads import set_threads
from agnz.redshift import MixturePDF, RedshiftPDF
from tests.redshift.reference import KINDS, SEVEN, Reference, random_mixtures

LINEAR = {"z_min": 0.0, "z_max": 5.0, "log_offset": None}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    reference = random_mixtures(request.param)
    return reference, reference.pdf()


def test_density_and_cdf_match_scipy(case):
    reference, pdf = case
    for row in range(len(pdf)):
        z = reference.grid(row)[::37]
        density = reference.density(row, z)
        assert_allclose(pdf[row].density(z)[0], density, rtol=1e-5, atol=1e-4)
        assert_allclose(pdf[row].cdf(z)[0], reference.cdf(row, z), atol=2e-6)
        assert_allclose(pdf.mass_in_range[row], reference.mass(row, 5.5) / reference.weights[row].sum(), 1e-5)


def test_few_points_and_many_give_the_same(case):
    _, pdf = case
    z = np.random.default_rng(0).uniform(0, 6, (len(pdf), 40))
    assert_allclose(pdf.cdf_at(z)[:, 3], pdf.cdf_at(z[:, 3]), atol=1e-10)
    assert_allclose(pdf.density_at(z)[:, 3], pdf.density_at(z[:, 3]), rtol=1e-9)
    assert_allclose(pdf.cdf(z[0])[0], pdf.cdf_at(z)[0], atol=1e-10)


def test_a_grid_keeps_the_relative_accuracy_of_far_tails(case):
    _, pdf = case
    z = np.linspace(0, 5.5, 200)
    one_by_one = np.column_stack([pdf.density(point) for point in z])
    assert_allclose(pdf.density(z), one_by_one, rtol=1e-8, atol=1e-250)


def test_rough_bins_follow_the_exact_ones(case):
    _, pdf = case
    edges = [-np.inf, *np.linspace(-0.1, 6, 600), np.inf]
    rough, exact = pdf.bin_probabilities(edges, exact=False), pdf.bin_probabilities(edges)
    assert_allclose(rough.cumsum(axis=1), exact.cumsum(axis=1), rtol=0, atol=2e-4)
    assert_allclose(rough.sum(axis=1), 1, atol=1e-12)


def test_the_normal_curve_is_good_to_nine_digits_in_its_tails():
    pdf = MixturePDF.from_dense([[1.0]], 0.0, 1.0, z_min=-50, z_max=50, log_offset=None)
    t = np.linspace(-36, 0, 300)
    assert_allclose([pdf.cdf(point)[0] for point in t], stats.norm.cdf(t), rtol=1e-9)
    assert_allclose(pdf.density(t)[0], stats.norm.pdf(t), rtol=1e-9)


def test_quantiles_invert_the_cdf(case):
    reference, pdf = case
    levels = np.array([*SEVEN, 0.3, 1e-7, 1 - 1e-7])
    quantiles = pdf.quantile(levels)
    assert_allclose(pdf.cdf_at(quantiles), np.broadcast_to(levels, quantiles.shape), rtol=0, atol=1e-7)
    for row in range(len(pdf)):
        assert_allclose(reference.cdf(row, quantiles[row]), levels, rtol=0, atol=2e-6)


def test_peaks_match_a_brute_force_grid(case):
    reference, pdf = case
    peaks = pdf.peaks(max_peaks=10)
    for row in range(len(pdf)):
        top, runs = reference.peaks(row)
        assert peaks.count[row] == len(runs)
        assert reference.density(row, peaks.z_peak[row]) > 0.999 * top
        assert_allclose(peaks.z[row, : len(runs)], runs[:, 0], atol=2e-3)
        assert_allclose(peaks.probability[row, : len(runs)], runs[:, 1], atol=1e-3)
        assert_allclose(peaks.fwhm[row, : len(runs)], runs[:, 2], rtol=0.02, atol=2e-4)
        assert np.isnan(peaks.z[row, len(runs) :]).all()
    assert_array_equal(pdf.peaks(max_peaks=2).probability, peaks.probability[:, :2])


def test_crps_matches_a_brute_force_integral(case):
    reference, pdf = case
    truths = np.linspace(-0.5, 6.5, len(pdf))
    assert_allclose(pdf.crps(truths), [reference.crps(row, z) for row, z in enumerate(truths)], atol=1e-4)


def test_one_gaussian_has_its_textbook_summaries():
    pdf = MixturePDF.from_dense([[3.0]], 2.0, 0.01, **LINEAR)
    quantiles, peaks = pdf.summary(SEVEN)
    assert_allclose(quantiles[0], stats.norm.ppf(SEVEN, 2.0, 0.1), atol=1e-7)
    assert_allclose([peaks.z_peak[0], peaks.fwhm[0, 0]], [2.0, 0.23548], atol=3e-4)
    assert_allclose(pdf.crps(2.0), 0.1 * (np.sqrt(2) - 1) / np.sqrt(np.pi), rtol=1e-3)
    assert_allclose(pdf.probability(1.9, 2.1), 0.682689, atol=1e-6)
    assert_array_equal(pdf.quantile([0, 1]), [[0, 5]])


def test_the_peak_is_that_of_the_density_in_z():
    pdf = MixturePDF.from_dense([[1.0]], np.log(2.0), 0.25, z_min=0.3, z_max=5.5, log_offset=0.0)
    assert_allclose(pdf.peaks().z_peak, 2.0 * np.exp(-0.25), atol=2e-3)


def test_the_highest_peak_need_not_be_the_most_probable():
    peaks = MixturePDF.from_dense([[0.1, 0.9]], [1.0, 3.0], [1e-6, 0.04], **LINEAR).peaks()
    assert_allclose([peaks.z_peak[0], *peaks.z[0, :2]], [1, 3, 1], atol=1e-3)


def test_a_median_in_an_empty_gap_stays_in_the_gap():
    pdf = MixturePDF.from_dense([[1, 1]], [1.0, 4.0], 1e-8, **LINEAR)
    assert_allclose(pdf.cdf_at(pdf.quantile(0.5)), 0.5, atol=1e-7)


@pytest.mark.parametrize("faint", [1e-8, 1e-14, 1e-30])
def test_faint_components_still_set_the_density_at_outliers(faint):
    weights, means, sigmas = np.array([[1, faint, faint], [1.0, 3.9, 4.1], [0.01, 0.2, 0.2]])[:, None]
    reference = Reference(weights, means, sigmas, **LINEAR)
    pdf = reference.pdf()
    assert len(pdf.components.weights) == 2
    assert_allclose(np.log(pdf.density(4.2)), np.log(reference.density(0, np.array(4.2))), atol=0.1)


def test_faint_components_are_kept_if_they_hold_all_that_is_in_range():
    pdf = MixturePDF.from_dense([[1, 1e-12, 1e-12]], [50.0, 1.0, 3.0], 0.01, **LINEAR)
    assert pdf.peaks().count[0] == 2
    assert_allclose(pdf.mass_in_range, 2e-12, rtol=1e-6)


def test_draws_follow_the_distribution():
    reference = random_mixtures("quasar", 3)
    draws = reference.pdf().sample(3000, seed=1)
    assert min(stats.kstest(reference.cdf(row, draws[row]), "uniform").pvalue for row in range(3)) > 0.005
    assert_array_equal(draws, reference.pdf().sample(3000, seed=1))


def test_the_classes_add_up_to_the_whole():
    reference = random_mixtures("linear")
    labels = np.arange(20) % 2
    pdf, z = reference.pdf(labels=labels, class_names=("herg", "qso")), np.linspace(0, 5.5, 50)
    parts = [pdf.class_share(name)[:, None] * pdf.for_class(name).density(z) for name in ("herg", "QSO")]
    assert_allclose(sum(parts), pdf.density(z), rtol=1e-5, atol=1e-6)
    reference.weights *= labels
    assert_allclose(pdf.for_class("qso").cdf(z), reference.pdf().cdf(z), atol=1e-4)


def test_bad_rows_give_nan_and_spoil_no_others():
    weights, means, variances = np.ones((3, 9, 2))
    weights[1], weights[2, 0], weights[3, 0], weights[4, 0] = 0, np.nan, -0.5, np.inf
    means[5, 0], variances[6, 0], means[7] = np.nan, np.inf, 100
    weights[8, 0], means[8, 0] = 0, np.nan
    pdf = MixturePDF.from_dense(weights, means, variances, **LINEAR)
    bad = np.array([False, *[True] * 7, False])
    assert_array_equal(pdf.is_valid, ~bad)
    for answer in (pdf.quantile(0.5), pdf.cdf(9), pdf.density(-1), pdf.crps(1), pdf.peaks().z_peak):
        assert_array_equal(np.isnan(answer), bad)
    assert_array_equal(np.isnan(pdf.bin_probabilities([0, 1], exact=False)[:, 0]), bad)
    assert_array_equal(pdf.peaks().count, ~bad)
    assert pdf.mass_in_range[7] == 0


def test_a_row_is_bitwise_independent_of_its_neighbours_and_of_threads():
    reference = random_mixtures("offset", 17_000)

    def answers(pdf):
        quantiles, peaks = pdf.summary(SEVEN)
        return np.column_stack([quantiles, peaks.fwhm, pdf.bin_probabilities([0, 0.4, 1, 9])])

    pdf = reference.pdf()
    together = answers(pdf)
    rows = [16_999, 5, 4096]
    for name in ("weights", "means", "sigmas"):
        setattr(reference, name, getattr(reference, name)[rows])
    set_threads(1)
    try:
        assert_array_equal(answers(reference.pdf()), together[rows])
        assert_array_equal(answers(pickle.loads(pickle.dumps(pdf[rows]))), together[rows])
    finally:
        set_threads(None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MixturePDF.from_dense([1.0], 1, 1, **LINEAR), "rows, components"),
        (lambda: MixturePDF.from_dense([[1.0]], 1, 1, z_min=0, z_max=5, log_offset=0), "positive"),
        (lambda: MixturePDF.from_dense([[1.0]], 1, 1, z_min=5, z_max=5, log_offset=None), "z_min < z_max"),
        (lambda: MixturePDF.from_dense([[1.0]], 1, 1, labels=[3], **LINEAR), "indices"),
        (lambda: MixturePDF.from_dense([[1.0]], 1, 1, labels=[0, 0], **LINEAR), "label for each"),
        (lambda: MixturePDF.from_ragged([0, 2], [1], [1], [1], **LINEAR), "common length"),
        (lambda: random_mixtures("single").pdf().for_class("qso"), "no class"),
        (lambda: RedshiftPDF.concatenate([random_mixtures(k).pdf() for k in KINDS[:2]]), "same form"),
    ],
)
def test_bad_construction_is_refused(call, message):
    with pytest.raises(AgnzError, match=message):
        call()


def test_describe_is_within_a_thousandth_and_keeps_the_digits_of_both_tails(case):
    _, pdf = case
    edges = [-np.inf, 0.31, 1.0, 1.0, 5.0, np.inf]
    quantiles, _, bins = pdf.describe(SEVEN, edges)
    assert_allclose(1 + quantiles, 1 + pdf.quantile(SEVEN), rtol=1e-3)
    assert_allclose(bins, pdf.bin_probabilities(edges), atol=1e-5)
    one = MixturePDF.from_dense([[1.0]], 2.5, 0.0625, **LINEAR).describe([], [0, 0.5, 4.5, 5])[2]
    assert_allclose(one[0, ::2], stats.norm.sf(8) - stats.norm.sf(10), rtol=1e-4)


@pytest.mark.parametrize("sigma", [0.02, 0.1, 0.3, 1.0])
def test_the_table_follows_a_lone_component_that_the_range_cuts(sigma):
    means = np.linspace(-3 * sigma, 2.1 + 3 * sigma, 300)[:, None]
    pdf = MixturePDF.from_dense(np.ones((300, 1)), means, sigma**2, z_min=0, z_max=7, log_offset=1.0)
    assert_allclose(pdf.cdf_at(pdf.quantile(SEVEN, exact=False)), np.tile(SEVEN, (300, 1)), rtol=0, atol=2e-4)


def test_several_classes_can_be_taken_together():
    reference, labels = random_mixtures("linear"), np.arange(20) % 3
    pdf = reference.pdf(labels=labels, class_names=("lerg", "herg", "qso"))
    reference.weights *= labels < 2
    assert_allclose(pdf.for_class("lerg", "herg").cdf([1, 3]), reference.pdf().cdf([1, 3]), atol=1e-4)
    assert_allclose(pdf.class_share("lerg", "herg"), 1 - pdf.class_share("qso"), atol=1e-5)
