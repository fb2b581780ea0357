"""One row's CDF as a piecewise quintic, from which quantiles, peaks and scores follow cheaply.

A table holds, at increasing redshifts, the CDF and its first three derivatives. Any three successive
rows of it define a Hermite quintic between two nodes, in a variable that runs from 0 to 1.
"""

import math

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.jit import inline

Z, CDF, DENSITY, SLOPE, CURVATURE = range(5)
TABLE_ROWS = 5

Quintic = tuple[float, float, float, float, float, float]
_GAUSS_OFFSET = 0.5 * math.sqrt(0.6)


@inline
def piece(table: Floats, row: int, node: int) -> Quintic:
    """The coefficients, lowest first, of `row` between `node` and the next."""
    h = table[Z, node + 1] - table[Z, node]
    start, slope, bend = table[row, node], h * table[row + 1, node], 0.5 * h * h * table[row + 2, node]
    rise = table[row, node + 1] - start - slope - bend
    steeper = h * table[row + 1, node + 1] - slope - 2.0 * bend
    sharper = 0.5 * h * h * table[row + 2, node + 1] - bend
    cubic = 10.0 * rise - 4.0 * steeper + sharper
    quartic = 7.0 * steeper - 15.0 * rise - 2.0 * sharper
    return start, slope, bend, cubic, quartic, 6.0 * rise - 3.0 * steeper + sharper


@inline
def value(c: Quintic, t: float) -> float:
    square = t * t
    return (c[0] + c[1] * t) + square * ((c[2] + c[3] * t) + square * (c[4] + c[5] * t))


@inline
def derivative(c: Quintic) -> Quintic:
    return c[1], 2.0 * c[2], 3.0 * c[3], 4.0 * c[4], 5.0 * c[5], 0.0


@inline
def redshift(table: Floats, node: int, t: float) -> float:
    return table[Z, node] + t * (table[Z, node + 1] - table[Z, node])


@inline
def solve(c: Quintic, target: float, lo: float, hi: float) -> float:
    """Where the quintic crosses `target` between two points on either side: Newton, kept in the bracket."""
    at_lo, at_hi = value(c, lo) - target, value(c, hi) - target
    if not at_lo * at_hi < 0.0:
        return lo if abs(at_lo) <= abs(at_hi) else hi
    slope = derivative(c)
    t = lo + (hi - lo) * at_lo / (at_lo - at_hi)
    for _ in range(20):
        miss = value(c, t) - target
        step = miss / value(slope, t)
        if abs(step) < 1e-3:
            return min(max(t - step, lo), hi)
        lo, hi = (t, hi) if (miss < 0.0) == (at_lo < 0.0) else (lo, t)
        t = t - step if lo < t - step < hi else 0.5 * (lo + hi)
    return t


@inline
def invert(table: Floats, n_nodes: int, level: float, node: int) -> tuple[float, int]:
    """The quantile and its node. The search starts at `node`, so increasing levels take one sweep."""
    if table[CDF, node] > level:
        node = 0
    while node < n_nodes - 2 and table[CDF, node + 1] < level:
        node += 1
    return redshift(table, node, solve(piece(table, CDF, node), level, 0.0, 1.0)), node


@inline
def read_cdf(table: Floats, n_nodes: int, z: Floats, out: Floats) -> None:
    """The CDF at increasing redshifts, kept from falling or passing 1 where a quintic overshoots."""
    j, below = np.uint64(0), 0.0
    for node in range(n_nodes - 1):
        c, lo, hi = piece(table, CDF, node), table[Z, node], table[Z, node + 1]
        scale = 1.0 / max(hi - lo, 1e-300)
        while j < np.uint64(len(z)) and z[j] <= hi:
            below = max(below, value(c, (z[j] - lo) * scale))
            out[j] = min(below, 1.0)
            j += np.uint64(1)


@inline
def _mean_square(c: Quintic, offset: float, lo: float, hi: float) -> float:
    """The integral of (c - offset) squared, by three-point Gauss-Legendre."""
    middle, reach = 0.5 * (lo + hi), _GAUSS_OFFSET * (hi - lo)
    outer = (value(c, middle - reach) - offset) ** 2 + (value(c, middle + reach) - offset) ** 2
    return (hi - lo) * (5.0 * outer + 8.0 * (value(c, middle) - offset) ** 2) * (1.0 / 18.0)


@inline
def crps(table: Floats, n_nodes: int, truth: float) -> float:
    """The integral of (CDF - step at the truth) squared."""
    if math.isnan(truth):
        return np.nan
    score = max(table[Z, 0] - truth, 0.0) + max(truth - table[Z, n_nodes - 1], 0.0)
    for node in range(n_nodes - 1):
        c = piece(table, CDF, node)
        lo, hi = table[Z, node], table[Z, node + 1]
        if lo < truth < hi:
            split = (truth - lo) / (hi - lo)
            score += (hi - lo) * (_mean_square(c, 0.0, 0.0, split) + _mean_square(c, 1.0, split, 1.0))
        else:
            score += (hi - lo) * _mean_square(c, 1.0 if truth <= lo else 0.0, 0.0, 1.0)
    return score
