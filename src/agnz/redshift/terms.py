"""One row's Gaussians, laid out for vector arithmetic, and the sums over them.

Everything here is in u, the variable in which the components are Gaussian. A component whose mean lies
below the range adds -P(above u) to the CDF instead of P(below u): the constant cancels, and a row with
nearly all its mass outside the range keeps its precision.
"""

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.lanes import WIDTH, Lanes, largest, load, maximum, splat, sqrt, store, total, where
from agnz.redshift.normal import PEAK, bell_and_tail

WEIGHT, MEAN, PRECISION, PLATEAU, REACH, STRIDE = range(6)
"""The rows of `terms`: 1 / sigma is the precision, and the plateau is what a term adds far above its mean."""


@kernel
def new_terms(most: int) -> Floats:
    return np.empty((6, (most // WIDTH + 1) * WIDTH))


@kernel
def widest_row(offsets: Ints, start: int, stop: int) -> int:
    most = 0
    for row in range(start, stop):
        most = max(most, offsets[row + 1] - offsets[row])
    return most


@inline
def load_at(terms: Floats, field: int, start: int) -> Lanes:
    return load(terms, field * terms.shape[1] + start)


@inline
def store_at(terms: Floats, field: int, start: int, values: Lanes) -> None:
    store(terms, field * terms.shape[1] + start, values)


@inline
def unpack(components: Floats, first: int, count: int, scale: float, u_min: float, terms: Floats) -> float:
    """Lay out `count` stored (weight, mean, variance), weights times `scale`. Returns the top precision."""
    last_block = count - count % WIDTH
    store_at(terms, WEIGHT, last_block, splat(0.0))
    store_at(terms, MEAN, last_block, splat(u_min))
    store_at(terms, PRECISION, last_block, splat(1.0))
    for k in range(count):
        terms[WEIGHT, k] = components[first + k, 0]
        terms[MEAN, k] = components[first + k, 1]
        terms[PRECISION, k] = components[first + k, 2]
    sharpest = splat(0.0)
    for k in range(0, count, WIDTH):
        weight, precision = scale * load_at(terms, WEIGHT, k), 1.0 / sqrt(load_at(terms, PRECISION, k))
        store_at(terms, WEIGHT, k, weight)
        store_at(terms, PRECISION, k, precision)
        store_at(terms, PLATEAU, k, where(load_at(terms, MEAN, k) < u_min, 0.0, weight))
        sharpest = maximum(sharpest, precision)
    return largest(sharpest)


@inline
def cumulative(t: Lanes, tail: Lanes, plateau: Lanes) -> Lanes:
    """A term's share of the CDF at `t` sigmas from its mean, given its weight beyond that point."""
    return where(t < 0.0, tail, plateau - tail)


@inline
def sums_at(terms: Floats, count: int, u: float) -> tuple[float, float, float]:
    """The CDF (plus the row's constant) and its first two derivatives at one point."""
    below = density = slope = splat(0.0)
    for k in range(0, count, WIDTH):
        precision = load_at(terms, PRECISION, k)
        t = (u - load_at(terms, MEAN, k)) * precision
        bell, tail = bell_and_tail(t, load_at(terms, WEIGHT, k))
        below += cumulative(t, tail, load_at(terms, PLATEAU, k))
        height = bell * precision
        density += height
        slope -= height * t * precision
    return total(below), PEAK * total(density), PEAK * total(slope)


@inline
def select_near(terms: Floats, count: int, lo: float, hi: float, near: Ints) -> tuple[np.int64, float]:
    """List the terms whose reach, in u, touches [lo, hi]. Returns how many, and the others' plateaus."""
    n_near, passed = np.uint64(0), splat(0.0)
    for k in range(np.uint64(count)):
        near[n_near] = k
        is_below = terms[MEAN, k] + terms[REACH, k] < lo
        n_near += np.uint64(not is_below) & np.uint64(terms[MEAN, k] - terms[REACH, k] <= hi)
    for k in range(0, count, WIDTH):
        passed += where(
            load_at(terms, MEAN, k) + load_at(terms, REACH, k) < lo, load_at(terms, PLATEAU, k), 0.0
        )
    return np.int64(n_near), total(passed)
