"""One row's CDF as a piecewise quintic, from which quantiles, peaks and scores follow cheaply.

A table holds, at increasing redshifts, the CDF and its first three derivatives. Any three successive
rows of it define a Hermite quintic between two nodes, in a variable t that runs from 0 to 1.
"""

# Within a formula, arrays and numbers are stand-ins with methods of their own.
# mypy: disable-error-code="attr-defined"

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agnz.core import simd
from agnz.core.arrays import Floats, Ints
from agnz.core.simd import WIDTH, Lanes, Variable, count_blocks, formula, load, rows_of, span, store, where

Z, CDF, DENSITY, SLOPE, CURVATURE = _FIELDS = range(5)
# What is asked of a point that is sought, and then what is found there.
_TARGET, _LO, _HI, _T, _FOUND_Z, _FOUND_CDF, _FOUND_DENSITY, _SUMMIT = _POINT_FIELDS = range(8)
# The outline has two entries a node: its own, then the turning point before the next node or its own again.
# So the density is monotonic from one entry to the next.
_HEIGHT, _TURN = range(2)
_NEWTON_STEPS = 5
_GAUSS_LEGENDRE = ((0.5 - math.sqrt(0.15), 5 / 18), (0.5, 8 / 18), (0.5 + math.sqrt(0.15), 5 / 18))


class Table(NamedTuple):
    """The values at the nodes, and room to work."""

    values: Floats
    outline: Floats
    nodes: Ints  # that before each point sought
    points: Floats
    ends: Floats  # the values either side of `WIDTH` points
    runs: Ints

    @classmethod
    def of(cls, most_nodes: int, levels: int = 0) -> Table:
        room = max(most_nodes, levels) + 2 * WIDTH
        return cls(
            np.zeros((len(_FIELDS), room)),
            np.empty((2, 2 * room), np.float32),
            np.empty(4 * room, np.int32),
            np.empty((len(_POINT_FIELDS), 4 * room)),
            np.zeros((2 * len(_FIELDS), WIDTH)),
            np.empty(2 * room, np.int32),
        )


def _quintic(left: Sequence[Lanes], right: Sequence[Lanes], field: int) -> list[Lanes]:
    """The coefficients, lowest first, of `field` between two nodes."""
    h = right[Z] - left[Z]
    start, slope, bend = left[field], h * left[field + 1], 0.5 * h * h * left[field + 2]
    rise = right[field] - start - slope - bend
    steeper = h * right[field + 1] - slope - 2.0 * bend
    sharper = 0.5 * h * h * right[field + 2] - bend
    cubic = 10.0 * rise - 4.0 * steeper + sharper
    quartic = 7.0 * steeper - 15.0 * rise - 2.0 * sharper
    return [start, slope, bend, cubic, quartic, 6.0 * rise - 3.0 * steeper + sharper]


def _value(coefficients: Sequence[Lanes], t: Lanes) -> Lanes:
    *lower, result = coefficients
    for coefficient in reversed(lower):
        result = t * result + coefficient
    return result


def _derivative(coefficients: Sequence[Lanes]) -> list[Lanes]:
    return [coefficient * power for power, coefficient in enumerate(coefficients) if power]


def _intervals(table: Table, first: Any) -> list[list[Lanes]]:
    """The values at both ends of `WIDTH` successive intervals."""
    return [[load(row, first + k) for row in rows_of(table.values, _FIELDS)] for k in (0, 1)]


def _root(miss: Sequence[Lanes], lo: Lanes, hi: Lanes, steps: Any) -> Lanes:
    """Where a polynomial is 0, by Newton's method kept in the bracket; or else the end nearer to that."""
    slope, at_lo, at_hi = _derivative(miss), _value(miss, lo), _value(miss, hi)
    side = where(at_lo < at_hi, simd.full(lo, 1.0), -1.0)
    share = at_lo / (at_lo - at_hi)
    t = Variable(lo, lo + (hi - lo) * where(share > 0.0, simd.minimum(share, 1.0), 0.0))
    low, high = Variable(lo, lo), Variable(lo, hi)
    for _ in span(0, steps):
        error = _value(miss, t.value)
        is_short = error * side < 0.0
        low.value, high.value = where(is_short, t.value, low.value), where(is_short, high.value, t.value)
        closer = t.value - error / _value(slope, t.value)
        is_inside = (closer >= low.value - 1e-5) & (closer <= high.value + 1e-5)
        t.value = where(is_inside, closer, 0.5 * (low.value + high.value))
    return simd.minimum(simd.maximum(t.value, lo), hi)


def _locate(table: Table, count: Any, field: int, *, turning: bool = False) -> None:
    """Find the points sought: where `field` meets its target, or turns."""
    values, ends = rows_of(table.values, _FIELDS), rows_of(table.ends, range(2 * len(_FIELDS)))
    for block in span(0, count_blocks(count)):
        for lane in span(0, simd.minimum(count - block * WIDTH, WIDTH)):
            node = table.nodes[block * WIDTH + lane]
            for k, end in enumerate(ends):
                end[lane] = values[k // 2][node + k % 2]
        left, right = ([load(end, 0) for end in ends[k::2]] for k in (0, 1))
        point = [row.beyond(block * WIDTH) for row in rows_of(table.points, _POINT_FIELDS)]
        target, lo, hi = (load(point[k], 0) for k in (_TARGET, _LO, _HI))
        curve = _quintic(left, right, field)
        miss = _derivative(curve) if turning else [curve[0] - target, *curve[1:]]
        if turning or field == CDF:
            lo, hi = simd.full(lo, 0.0), simd.full(lo, 1.0)
        *miss, lo, hi = (simd.full(table.outline, part) for part in (*miss, lo, hi))
        t = simd.full(target, _root(miss, lo, hi, count.matching(_NEWTON_STEPS)))
        store(point[_FOUND_Z], 0, left[Z] + t * (right[Z] - left[Z]))
        if turning:
            store(point[_T], 0, t)
            store(point[_FOUND_DENSITY], 0, _value(curve, t))
        elif field == DENSITY:
            store(point[_FOUND_CDF], 0, _value(_quintic(left, right, CDF), t))
        else:
            store(point[_FOUND_DENSITY], 0, _value(_derivative(curve), t) / (right[Z] - left[Z]))


@formula
def find_quantiles(table: Table, n_nodes: int, levels: Floats, row: int) -> None:
    """For `quantile_found`, at a row of levels between 0 and 1."""
    count = levels.shape[1]
    cdf, targets, own = (
        *rows_of(table.values, [CDF]),
        *rows_of(table.points, [_TARGET]),
        levels.beyond(row * count),
    )
    for j in span(0, count):
        below = Variable(cdf, 0.0)
        for block in span(0, count_blocks(n_nodes)):
            is_node = simd.lane_numbers(cdf) < n_nodes - block * WIDTH
            below.value = where(is_node & (load(cdf, block * WIDTH) < own[j]), below.value + 1.0, below.value)
        targets[j] = own[j]
        table.nodes[j] = simd.minimum(
            simd.maximum(simd.full(cdf, simd.total(below.value)) - 1.0, 0.0), n_nodes - 2
        )
    _locate(table, count, CDF)


@formula
def quantile_found(table: Table, j: int) -> tuple[float, float]:
    """The redshift, and the density there."""
    z, density = (simd.first(row[j]) for row in rows_of(table.points, [_FOUND_Z, _FOUND_DENSITY]))
    return z, density


@formula
def read_bins(table: Table, n_nodes: int, edges: Floats, bins: Floats, row: int) -> None:
    """The probability between increasing redshifts, with the CDF kept from falling or passing 1."""
    values, count, out = rows_of(table.values, _FIELDS), edges.shape[0], bins.beyond(row * bins.shape[1])
    done, below = Variable(count, 0), Variable(edges, 0.0)
    for node in span(0, n_nodes - 1):
        left, right = ([field[node + k] for field in values] for k in (0, 1))
        curve, scale = _quintic(left, right, CDF), 1.0 / simd.maximum(right[Z] - left[Z], 1e-300)

        def is_within(end: Lanes = right[Z]) -> Any:
            return (done.value < count) & (
                simd.first(edges[simd.minimum(done.value, count - 1)]) <= simd.first(end)
            )

        for _ in simd.repeat_while(is_within, count.builder):
            before = below.value
            below.value = simd.minimum(
                simd.maximum(before, _value(curve, (edges[done.value] - left[Z]) * scale)), 1.0
            )
            out[simd.maximum(done.value - 1, 0)] = below.value - before
            done.value += 1


@formula
def crps(truth: float, table: Table, n_nodes: int) -> float:
    """The integral of (CDF - step at the truth) squared."""
    z, score = table.values, Variable(table.values, 0.0)
    for block in span(0, count_blocks(n_nodes - 1)):
        left, right = _intervals(table, block * WIDTH)
        curve, h = _quintic(left, right, CDF), right[Z] - left[Z]
        split, mean = simd.minimum(simd.maximum((-left[Z] + truth) / h, 0.0), 1.0), 0.0
        for place, weight in _GAUSS_LEGENDRE:
            short, over = _value(curve, split * place), _value(curve, split + (1.0 - split) * place) - 1.0
            mean += weight * (split * short * short + (1.0 - split) * over * over)
        score.value += where((simd.lane_numbers(z) < n_nodes - 1 - block * WIDTH) & (h > 0.0), h * mean, 0.0)
    outside = simd.maximum(z[0] - truth, 0.0) + simd.maximum(-z[n_nodes - 1] + truth, 0.0)
    return simd.first(outside + simd.total(score.value))


def _trace_outline(threshold: Lanes, table: Table, n_nodes: int) -> int:
    """Returns the number of runs above `threshold`, and lists the steps at which each begins and ends."""
    heights, turns = rows_of(table.outline, [_HEIGHT, _TURN])
    count = Variable(n_nodes, 0)
    for block in span(0, count_blocks(n_nodes)):
        left, right = _intervals(table, block * WIDTH)
        remaining = -simd.lane_numbers(left[Z]) + (n_nodes - block * WIDTH)
        for k, half in enumerate(
            simd.doubled(simd.full(heights, where(remaining > 0.0, left[DENSITY], -1.0)))
        ):
            store(heights, (2 * block + k) * WIDTH, half)
            store(turns, (2 * block + k) * WIDTH, simd.full(turns, 0.0))
        is_high = 2.0 * simd.maximum(left[DENSITY], right[DENSITY]) > threshold
        is_turning = (remaining > 1.0) & is_high & (left[SLOPE] * right[SLOPE] < 0.0)
        simd.append_places(count, is_turning, table.nodes, block * WIDTH)
    _locate(table, count.value, DENSITY, turning=True)
    found_t, found_density = rows_of(table.points, [_T, _FOUND_DENSITY])
    for j in span(0, count.value):
        heights[2 * table.nodes[j] + 1], turns[2 * table.nodes[j] + 1] = found_density[j], found_t[j]

    # The step from entry e to the next is listed as e + 1, so that 0 stands for the start of the range.
    table.runs[0], heights[2 * n_nodes] = 0, -1.0
    count.value = where(simd.any_of(heights[0] >= threshold), n_nodes.matching(1), 0)
    for block in span(0, count_blocks(2 * n_nodes)):
        before, after = (load(heights, block * WIDTH + k) for k in (0, 1))
        is_crossing = (simd.maximum(before, after) >= threshold) & (simd.minimum(before, after) < threshold)
        is_entry = simd.lane_numbers(heights) < 2 * n_nodes - block * WIDTH
        simd.append_places(count, is_crossing & is_entry, table.runs, block * WIDTH + 1)
    return count.value >> 1


def _entries(table: Table, start: Any, stop: Any) -> Any:
    """The heights of the outline in a range of entries, a block at a time, with their numbers."""
    for block in span(0, count_blocks(stop - start)):
        entries = simd.lane_numbers(table.outline) + (start + block * WIDTH)
        yield where(entries < stop, load(table.outline, start + block * WIDTH), -1.0), entries


def _outermost(table: Table, start: Any, stop: Any, height: Lanes) -> list[Any]:
    """The first and last entries in a range that reach `height`."""
    first, last = Variable(height, stop - 1), Variable(height, start)
    for heights, entries in _entries(table, start, stop):
        first.value = where(heights >= height, simd.minimum(first.value, entries), first.value)
        last.value = where(heights >= height, entries, last.value)
    return [start.matching(simd.smallest(first.value)), start.matching(simd.largest(last.value))]


def _summit(table: Table, start: Any, stop: Any) -> tuple[Lanes, Lanes]:
    """The height and the redshift of the highest entry in a range."""
    highest = Variable(table.outline, -1.0)
    for heights, _ in _entries(table, start, stop):
        highest.value = simd.maximum(highest.value, heights)
    height = simd.full(table.outline, simd.largest(highest.value))
    entry, z = _outermost(table, start, stop, height)[0], table.values
    turn = rows_of(table.outline, [_TURN])[0][entry]
    return height, where(
        turn > 0.0, z[entry >> 1] + (z[(entry >> 1) + 1] - z[entry >> 1]) * turn, z[entry >> 1]
    )


def _measure_runs(threshold: Lanes, table: Table, n_nodes: int, count: int) -> float:
    """Find where each run begins, ends and passes half its height. Returns the highest point's redshift."""
    targets, los, his, summits = rows_of(table.points, [_TARGET, _LO, _HI, _SUMMIT])
    turns = rows_of(table.outline, [_TURN])[0]
    for run in span(0, count):
        start, stop = table.runs[2 * run], table.runs[2 * run + 1]
        height, summits[run] = _summit(table, start, stop)
        half = simd.maximum(0.5 * height, threshold)
        first, last = _outermost(table, start, stop, half)
        for k, step in enumerate([start, stop, first, last + 1]):
            # At either end of the range the bracket closes on that end.
            j, entry = 4 * run + k, simd.minimum(simd.maximum(step - 1, 0), 2 * n_nodes - 3)
            table.nodes[j], targets[j] = entry >> 1, half if k > 1 else threshold
            los[j] = where(step > 2 * n_nodes - 2, 1.0, turns[entry])
            his[j] = where(step < 1, 0.0, where((entry & 1) > 0, 1.0, turns[entry + 1]))
    _locate(table, 4 * count, DENSITY)
    return simd.first(_summit(table, count.matching(0), 2 * n_nodes)[1])


@formula
def find_peaks(table: Table, n_nodes: int, max_peaks: int, found: Floats, row: int) -> None:
    """Fill in a row of `Description.peaks`."""
    threshold, out = 1.0 / (table.values[n_nodes - 1] - table.values[0]), found.beyond(row * found.shape[1])
    count = _trace_outline(threshold, table, n_nodes)
    out[0], out[1] = count, _measure_runs(threshold, table, n_nodes, count)
    summits, z, cdf = rows_of(table.points, [_SUMMIT, _FOUND_Z, _FOUND_CDF])
    for rank in span(0, simd.minimum(count, max_peaks)):
        best, most = Variable(count, 0), Variable(cdf, -math.inf)
        for run in span(0, count):
            probability = cdf[4 * run + 1] - cdf[4 * run]
            best.value = where(simd.first(probability) > simd.first(most.value), run, best.value)
            most.value = simd.maximum(most.value, probability)
        peak, at = out.beyond(2 + 3 * rank), 4 * best.value
        peak[0], peak[1], peak[2] = (
            summits[best.value],
            simd.clip(most.value, 0.0, 1.0),
            z[at + 3] - z[at + 2],
        )
        cdf[at] = math.inf
