import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from agnz.core import simd
from agnz.core.jit import kernel
from agnz.core.simd import WIDTH, formula


@kernel
def tabulate(x, out):
    for start in range(0, x.size, WIDTH):
        value = simd.load(x, start)
        simd.store(out[0], start, simd.exp(value))
        simd.store(out[1], start, simd.log(simd.absolute(value)))
        simd.store(out[2], start, simd.mills_ratio(simd.absolute(value)))
        simd.store(out[3], start, simd.full(x, simd.total(value) + simd.largest(value)))
    return out


@pytest.mark.parametrize(("dtype", "tolerance", "far"), [(np.float64, 2e-14, 690), (np.float32, 3e-7, 84)])
def test_vector_functions_match_scipy(dtype, tolerance, far):
    for scale in (1e-20, 1e-3, 1.0, 35.0, far):
        given = (scale * np.random.default_rng(0).uniform(-1, 1, 200 * WIDTH)).astype(dtype)
        exp, log, mills, folded = tabulate(given, np.empty((4, len(given)), dtype))
        x = given.astype(float)
        assert_allclose(exp, np.exp(x), rtol=tolerance)
        assert_allclose(log, np.log(abs(x)), rtol=tolerance)
        expected = special.erfcx(abs(x) / np.sqrt(2)) * np.sqrt(np.pi / 2)
        assert_allclose(mills, expected, rtol=1e-12 if dtype == np.float64 else 1e-6)
        blocks = x.reshape(-1, WIDTH)
        assert_allclose(folded[::WIDTH], blocks.sum(1) + blocks.max(1), atol=5 * tolerance * scale)


def test_the_exponential_underflows_to_zero():
    assert_array_equal(tabulate(np.resize([-np.inf, -701.0], WIDTH), np.empty((4, WIDTH)))[0], 0)


@formula
def keep_positive(x, size, values, places) -> int:
    count, again = simd.Variable(size, 0), simd.Variable(size, 0)
    for block in simd.span(0, simd.count_blocks(size)):
        lanes = simd.load_until(x, block * WIDTH, size)
        simd.append_lanes(count, lanes > 0.0, [(values, lanes)])
        simd.append_places(again, lanes > 0.0, places, block * WIDTH)
    return count.value


@kernel
def positives(x, size, values, places):
    return keep_positive(x, size, values, places)


@pytest.mark.parametrize("size", [0, 1, 16, 999])
def test_chosen_lanes_are_appended_in_order(size):
    x = np.random.default_rng(size).normal(size=1100).astype(np.float32)
    values, places = np.empty(size + WIDTH, np.float32), np.empty(size + WIDTH, np.int32)
    count = positives(x, size, values, places)
    assert_array_equal(places[:count], np.flatnonzero(x[:size] > 0))
    assert_array_equal(values[:count], x[places[:count]])
