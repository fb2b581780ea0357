import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from agnz.core.errors import AgnzError
from agnz.redshift import MixturePDF, QuantilePDF
from agnz.redshift.quantiles import CDF_ERROR_BOUND
from tests.redshift.reference import KINDS, SEVEN, random_mixtures


@pytest.mark.parametrize("kind", KINDS)
def test_the_cdf_is_within_the_stated_bound(kind):
    pdf = random_mixtures(kind, 200).pdf()
    compact = QuantilePDF.from_pdf(pdf)
    levels = np.linspace(0, 1, 400)
    z = np.hstack([pdf.quantile(levels), compact.quantile(levels)])
    assert np.abs(compact.cdf_at(z) - pdf.cdf_at(z)).max() < CDF_ERROR_BOUND
    assert compact.quantiles.nbytes == 388 * len(pdf)
    assert np.all(compact.density(np.linspace(pdf.z_min, pdf.z_max, 50)) > 0)


def test_a_smooth_distribution_is_kept_far_better():
    pdf = MixturePDF.from_dense([[0.7, 0.3]], [1.0, 1.6], [0.04, 0.04], z_min=0, z_max=5, log_offset=None)
    compact, z = QuantilePDF.from_pdf(pdf), np.linspace(0.4, 2.1, 300)
    assert_allclose(compact.cdf(z), pdf.cdf(z), atol=2e-4)
    assert_allclose(compact.density(z), pdf.density(z), rtol=0.1)
    assert_allclose(compact.quantile(SEVEN), pdf.quantile(SEVEN), atol=2e-3)
    assert_allclose(compact.crps(1.3), pdf.crps(1.3), atol=2e-4)
    for field in ("count", "z_peak", "probability", "fwhm"):
        assert_allclose(getattr(compact.peaks(), field), getattr(pdf.peaks(), field), atol=0.015)


def test_density_cdf_and_quantiles_agree_with_each_other():
    compact = QuantilePDF.from_pdf(random_mixtures("quasar").pdf())
    z, levels = np.linspace(0.3, 5.5, 40_001), np.linspace(0, 1, 333)
    assert_allclose(cumulative_trapezoid(compact.density(z), z, initial=0), compact.cdf(z), atol=2e-4)
    assert_allclose(compact.cdf_at(compact.quantile(levels)), np.tile(levels, (12, 1)), atol=1e-10)


def test_a_grid_gives_the_quantiles_of_its_linear_density():
    compact = QuantilePDF.from_grid([0, 1, 4, 5], [[0, 7, 0, 0], [0, 0, 0, 0], [1, np.nan, 1, 1]])
    assert_allclose(compact.quantiles[0], stats.triang.ppf(compact.levels, 0.25, 0, 4), rtol=1e-6)
    assert_array_equal(compact.is_valid, [True, False, False])


def test_tied_and_missing_quantiles():
    pdf = QuantilePDF([[1, 1, 1], [0, 0, 5], [1, np.nan, 2]], levels=[0.1, 0.5, 0.9], z_min=0, z_max=5)
    assert_allclose(pdf.quantile(0.5), [1, 0, np.nan], atol=1e-9)
    assert_array_equal(np.isfinite(pdf.crps(1) + pdf.cdf(2) + pdf.peaks().z_peak), [True, True, False])


@pytest.mark.parametrize(
    ("quantiles", "levels", "message"),
    [([[2, 1]], [0.2, 0.8], "increasing"), ([[1, 2]], [0.5, 1], "strictly"), ([1, 2], [0.2, 0.8], "shape")],
)
def test_bad_arrays_are_refused(quantiles, levels, message):
    with pytest.raises(AgnzError, match=message):
        QuantilePDF(quantiles, levels=levels, z_min=0, z_max=5)
