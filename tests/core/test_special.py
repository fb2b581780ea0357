import numpy as np
import pytest
from scipy import stats

from agnz.core import lanes, special
from agnz.core.jit import kernel


@kernel
def tabulate(x):
    out = np.empty((5, x.size))
    for start in range(0, x.size, lanes.WIDTH):
        value = lanes.load(x, start)
        cdf, density = special.normal_cdf_and_density(value)
        lanes.store(out, start, special.exp(value))
        lanes.store(out, x.size + start, special.log(lanes.absolute(value)))
        lanes.store(out, 2 * x.size + start, cdf)
        lanes.store(out, 3 * x.size + start, density)
        lanes.store(out, 4 * x.size + start, lanes.splat(lanes.total(value) + lanes.largest(value)))
    return out


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1.0, 35.0, 690.0])
def test_vector_functions_match_scipy(scale):
    x = scale * np.random.default_rng(0).uniform(-1, 1, 200 * lanes.WIDTH)
    exp, log, cdf, density, folded = tabulate(x)
    np.testing.assert_allclose(exp, np.exp(x), rtol=2e-14)
    np.testing.assert_allclose(log, np.log(abs(x)), rtol=1e-14)
    np.testing.assert_allclose(cdf, stats.norm.cdf(x), rtol=1e-12, atol=1e-300)
    np.testing.assert_allclose(density, stats.norm.pdf(x), rtol=1e-12, atol=1e-300)
    blocks = x.reshape(-1, lanes.WIDTH)
    np.testing.assert_allclose(folded[:: lanes.WIDTH], blocks.sum(1) + blocks.max(1), atol=1e-14 * scale)


def test_infinities_and_nan():
    exp, _, cdf, density, _ = tabulate(np.resize([-np.inf, np.inf, np.nan], lanes.WIDTH))
    assert exp[0] == 0
    np.testing.assert_array_equal(cdf[:3], [0, 1, np.nan])
    np.testing.assert_array_equal(density[:3], [0, 0, np.nan])
