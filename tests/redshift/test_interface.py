"""What both stored forms must do alike."""

import numpy as np
import pytest
from astropy.table import MaskedColumn
from numpy.testing import assert_allclose, assert_array_equal

from agnz.core.errors import AgnzError
from agnz.redshift import QuantilePDF, RedshiftPDF
from tests.redshift.reference import random_mixtures


@pytest.fixture(scope="module", params=["mixture", "compact"])
def pdf(request):
    mixture = random_mixtures("quasar", 5).pdf()
    return mixture if request.param == "mixture" else QuantilePDF.from_pdf(mixture)


@pytest.mark.parametrize("n", [0, 1, 5])
def test_shapes(pdf, n):
    batch = pdf[:n]
    assert batch.quantile(0.5).shape == batch.cdf(1).shape == batch.probability(0, 1).shape == (n,)
    assert batch.density_at(np.ones(n)).shape == batch.crps(np.ones(n)).shape == (n,)
    assert batch.quantile([0.1, 0.9]).shape == batch.density([1, 2]).shape == batch.sample(2).shape == (n, 2)
    assert batch.peaks().fwhm.shape == batch.bin_probabilities(range(5)).shape == (n, 4)
    assert len(QuantilePDF.from_pdf(batch)) == n


def test_nothing_lies_outside_the_range(pdf):
    assert_array_equal(pdf.cdf([-np.inf, -1, 0.3, 5.5, np.inf]), [[0, 0, 0, 1, 1]] * 5)
    assert_array_equal(pdf.density([-1, 0.29, 5.51]), 0)
    assert_allclose(pdf.bin_probabilities([-np.inf, 1, 2, np.inf]).sum(axis=1), 1, atol=1e-14)
    assert_allclose(pdf.probability(2), 1 - pdf.cdf(2))
    assert_array_equal(pdf.probability(2, None), pdf.probability(2))
    assert_array_equal(pdf.probability(None, 2), pdf.cdf(2))
    assert_allclose(pdf.probability(hi=pdf.quantile(0.3)), 0.3, atol=1e-7)


def test_nan_and_masked_arguments_give_nan(pdf):
    given = MaskedColumn([0.5, np.nan, 0.5, 0.5, 0.5], mask=[0, 0, 1, 0, 0])
    for method in (pdf.cdf_at, pdf.density_at, pdf.quantile_at, pdf.crps, pdf.probability):
        assert_array_equal(np.isnan(method(given)), [0, 1, 1, 0, 0])
    assert_array_equal(np.isnan(pdf.cdf(np.tile(given, 4))[0]), np.isnan(np.tile(given.filled(np.nan), 4)))


def test_rows_can_be_picked_and_joined(pdf):
    medians = pdf.quantile(0.5)
    for rows in (slice(None, None, -2), [3, 3, 0], medians > np.median(medians), -1, []):
        assert_array_equal(pdf[rows].quantile(0.5), np.atleast_1d(medians[rows]))
    assert_array_equal(RedshiftPDF.concatenate([pdf[:2], pdf[:0], pdf[2:]]).quantile(0.5), medians)
    assert len(list(pdf)) == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pdf: pdf.quantile([16, 84]), "fractions"),
        (lambda pdf: pdf.probability(2, 1), "lower bound"),
        (lambda pdf: pdf.cdf_at([1, 2]), "each of 5 rows"),
        (lambda pdf: pdf.bin_probabilities([2, 1]), "increasing"),
        (lambda pdf: pdf.peaks(max_peaks=0), "at least 1"),
        (lambda pdf: pdf.sample(-1), "negative"),
    ],
)
def test_bad_calls_are_refused(pdf, call, message):
    with pytest.raises(AgnzError, match=message):
        call(pdf)
