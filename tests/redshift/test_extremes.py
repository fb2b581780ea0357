"""Whatever the components, a row has either no p(z) or a proper one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agnz.redshift import MixturePDF, QuantilePDF
from tests.redshift.reference import SEVEN


@pytest.mark.parametrize("log_offset", [None, 0.01])
@pytest.mark.parametrize("size", [1, 3, 16, 70])
def test_wild_components_give_proper_answers(size, log_offset):
    rng, shape = np.random.default_rng(size), (1500, size)
    weights = np.exp(rng.normal(0, 1, shape) * 10 ** rng.uniform(-1, 2, (1500, 1)))
    means = rng.standard_cauchy(shape) ** 3
    variances = np.where(rng.random(shape) < 0.02, 0, 10 ** rng.uniform(-14, 14, shape))
    pdf = MixturePDF.from_dense(weights, means, variances, z_min=0, z_max=6, log_offset=log_offset)
    valid = pdf.is_valid
    assert valid.mean() > 0.5
    assert_array_equal(pdf.mass_in_range[~valid], 0)

    pdf = pdf[valid]
    assert_allclose(pdf.cdf_at(pdf.quantile(SEVEN)), np.tile(SEVEN, (len(pdf), 1)), rtol=0, atol=1e-5)
    for batch in (pdf, QuantilePDF.from_pdf(pdf)):
        quantiles, peaks = batch.summary(SEVEN)
        assert np.all(np.diff(quantiles, prepend=0, append=6) >= 0)
        assert np.all((peaks.z_peak >= 0) & (peaks.z_peak <= 6))
        assert np.all(np.nansum(peaks.probability, axis=1) < 1.001)
        assert np.all(peaks.fwhm[peaks.count > 0, 0] >= 0)
        assert np.all((batch.crps(1.0) >= 0) & (batch.crps(1.0) < 5.001))
        bins, rough = (batch.bin_probabilities(np.linspace(0, 6, 30), exact=exact) for exact in (True, False))
        assert_allclose(bins.sum(axis=1), 1, atol=1e-5)
        assert_allclose(rough.cumsum(axis=1), bins.cumsum(axis=1), rtol=0, atol=2e-4)
