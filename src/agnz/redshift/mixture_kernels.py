"""Loops over the rows of a `MixturePDF`. Rows with no components are left as they are."""

import math

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.lanes import WIDTH, largest, load, maximum, minimum, negate, splat, sqrt, store
from agnz.core.special import log
from agnz.redshift.normal import PEAK, bell_and_tail
from agnz.redshift.peaks import OUTLINE_ROWS, answer_survey
from agnz.redshift.scan import most_nodes, tabulate
from agnz.redshift.table import TABLE_ROWS, invert, read_cdf
from agnz.redshift.terms import (
    MEAN,
    PLATEAU,
    PRECISION,
    REACH,
    STRIDE,
    WEIGHT,
    cumulative,
    load_at,
    new_terms,
    select_near,
    store_at,
    sums_at,
    unpack,
    widest_row,
)

_FEW_POINTS = 10
_LOG_ROUNDING, _LOG_DWARFED = math.log(1e-13), math.log(1e-10)
# The density needs neither reach nor stride, and borrows their rows.
_LOG_HEIGHT, _LOG_MOST = REACH, STRIDE


@inline
def _cdf_on_block(terms: Floats, count: int, block: Floats, near: Ints, floor: float) -> None:
    u = load(block, 0)
    n_near, passed = select_near(terms, count, -largest(negate(u)), largest(u), near)
    below = splat(passed - floor)
    for entry in range(n_near):
        k = near[entry]
        t = (u - terms[MEAN, k]) * terms[PRECISION, k]
        below += cumulative(t, bell_and_tail(t, terms[WEIGHT, k])[1], terms[PLATEAU, k])
    store(block, 0, minimum(maximum(below, 0.0), 1.0))


@inline
def _density_on_block(terms: Floats, count: int, block: Floats, near: Ints) -> None:
    """A term is left out only where another dwarfs it, so the far tails keep their relative accuracy."""
    u = load(block, 0)
    lo, hi, assured = -largest(negate(u)), largest(u), splat(-math.inf)
    for k in range(0, count, WIDTH):
        mean, precision = load_at(terms, MEAN, k), load_at(terms, PRECISION, k)
        nearest = maximum(maximum(lo - mean, mean - hi), 0.0) * precision
        farthest = maximum(hi - mean, mean - lo) * precision
        store_at(terms, _LOG_MOST, k, load_at(terms, _LOG_HEIGHT, k) - 0.5 * nearest * nearest)
        assured = maximum(assured, load_at(terms, _LOG_HEIGHT, k) - 0.5 * farthest * farthest)
    least, n_near = largest(assured) + _LOG_DWARFED, np.uint64(0)
    for k in range(count):
        near[n_near] = k
        n_near += np.uint64(terms[_LOG_MOST, k] >= least)
    density = splat(0.0)
    for entry in range(n_near):
        k = near[entry]
        t = (u - terms[MEAN, k]) * terms[PRECISION, k]
        density += bell_and_tail(t, terms[WEIGHT, k] * terms[PRECISION, k])[0]
    store(block, 0, PEAK * density)


@kernel
def evaluate(
    start: int,
    stop: int,
    offsets: Ints,
    components: Floats,
    norms: Floats,
    limits: Floats,
    points: Floats,
    is_cdf: bool,
    out: Floats,
) -> None:
    """The CDF, or the density in u, at finite `points`: one row of them for all, or one for each."""
    terms = new_terms(widest_row(offsets, start, stop))
    near, block, n_points = np.empty(terms.shape[1], np.uint32), np.empty(WIDTH), points.shape[1]
    for row in range(start, stop):
        count, mine = offsets[row + 1] - offsets[row], min(row, len(points) - 1)
        if count == 0:
            continue
        unpack(components, offsets[row], count, 1.0 / norms[row, 0], limits[0], terms)
        if n_points <= _FEW_POINTS:
            for j in range(n_points):
                if is_cdf and not limits[0] < points[mine, j] < limits[1]:
                    out[row, j] = points[mine, j] > limits[0]
                    continue
                below, density, _ = sums_at(terms, count, points[mine, j])
                out[row, j] = min(max(below - norms[row, 1], 0.0), 1.0) if is_cdf else density
            continue
        for k in range(0, count, WIDTH):
            weight, precision = maximum(load_at(terms, WEIGHT, k), 1e-300), load_at(terms, PRECISION, k)
            if is_cdf:
                store_at(terms, REACH, k, sqrt(2.0 * maximum(log(weight) - _LOG_ROUNDING, 0.0)) / precision)
            else:
                store_at(terms, _LOG_HEIGHT, k, log(weight * precision))
        for first in range(0, n_points, WIDTH):
            for j in range(WIDTH):
                block[j] = points[mine, min(first + j, n_points - 1)]
            if is_cdf:
                _cdf_on_block(terms, count, block, near, norms[row, 1])
            else:
                _density_on_block(terms, count, block, near)
            for j in range(min(WIDTH, n_points - first)):
                out[row, first + j] = block[j]


@kernel
def interpolate_cdf(
    start: int,
    stop: int,
    offsets: Ints,
    components: Floats,
    norms: Floats,
    limits: Floats,
    z: Floats,
    out: Floats,
) -> None:
    """The CDF at increasing redshifts within the range, read from each row's table."""
    most = widest_row(offsets, start, stop)
    terms, table = new_terms(most), np.empty((TABLE_ROWS, most_nodes(most) + WIDTH))
    near = np.empty(terms.shape[1], np.uint32)
    for row in range(start, stop):
        count = offsets[row + 1] - offsets[row]
        if count:
            unpack(components, offsets[row], count, 1.0 / norms[row, 0], limits[0], terms)
            read_cdf(table, tabulate(terms, count, limits, near, table), z, out[row])


@inline
def _refine(terms: Floats, count: int, target: float, z: float, sharpest: float, limits: Floats) -> float:
    """Halley's method on the exact CDF, kept in a bracket. From the table's guess one step is the rule."""
    lo, hi, offset = limits[0], limits[1], limits[4]
    u = z if math.isnan(offset) else math.log(z + offset)
    for _ in range(100):
        below, density, slope = sums_at(terms, count, u)
        miss = below - target
        if abs(miss) < 1e-15:
            break
        lo, hi = (u, hi) if miss < 0.0 else (lo, u)
        newton = miss / density
        closer = u - newton / (1.0 - min(max(0.5 * newton * slope / density, -0.5), 0.5))
        is_inside = lo <= closer <= hi
        u = closer if is_inside else 0.5 * (lo + hi)
        # What a step leaves of the miss goes as the square of its length in sigmas.
        sigmas = abs(newton) * sharpest
        if is_inside and sigmas < 1.0 and abs(miss) * sigmas * sigmas < 1e-7:
            break
    return u if math.isnan(offset) else math.exp(u) - offset


@kernel
def survey(
    start: int,
    stop: int,
    offsets: Ints,
    components: Floats,
    norms: Floats,
    limits: Floats,
    levels: Floats,
    exact: bool,
    quantiles: Floats,
    truths: Floats,
    scores: Floats,
    peaks: Floats,
) -> None:
    """Tabulate each row once, for its quantiles and the three arrays of a `Survey`."""
    most = widest_row(offsets, start, stop)
    terms, room = new_terms(most), most_nodes(most) + WIDTH
    near = np.empty(terms.shape[1], np.uint32)
    table, outline = np.empty((TABLE_ROWS, room)), np.empty((OUTLINE_ROWS, 2 * room))
    for row in range(start, stop):
        count, mine = offsets[row + 1] - offsets[row], min(row, len(levels) - 1)
        if count == 0:
            continue
        sharpest = unpack(components, offsets[row], count, 1.0 / norms[row, 0], limits[0], terms)
        n_nodes = tabulate(terms, count, limits, near, table)
        answer_survey(table, n_nodes, outline, row, truths, scores, peaks)
        node = np.int64(0)
        for j in range(levels.shape[1]):
            level = levels[mine, j]
            if 0.0 < level < 1.0:
                z, node = invert(table, n_nodes, level, node)
                if exact:
                    z = _refine(terms, count, level + norms[row, 1], z, sharpest, limits)
                quantiles[row, j] = min(max(z, limits[2]), limits[3])
            elif not math.isnan(level):
                quantiles[row, j] = limits[2 + int(level)]
