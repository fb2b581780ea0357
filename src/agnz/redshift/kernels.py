"""Loops over the rows of a `MixturePDF`: storing them, summing their terms, and tabulating them.

Everything here is in u, the variable in which the components are Gaussian. A component whose mean lies
below the range adds -P(above u) to the CDF instead of P(below u): the constant cancels, and a row with
nearly all its mass outside the range keeps its precision. Rows with no components are left as they are.
"""

# Within a formula, arrays and numbers are stand-ins with methods of their own.
# mypy: disable-error-code="attr-defined"

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agnz.core import simd
from agnz.core.arrays import Floats, Ints
from agnz.core.jit import kernel
from agnz.core.simd import (
    WIDTH,
    Lanes,
    Mask,
    Slots,
    Variable,
    count_blocks,
    formula,
    maximum,
    minimum,
    rows_of,
    span,
    where,
)
from agnz.redshift.base import DOUBLE, TABLE_ONLY, Description
from agnz.redshift.table import (
    CDF,
    CURVATURE,
    DENSITY,
    SLOPE,
    Table,
    Z,
    crps,
    find_peaks,
    find_quantiles,
    quantile_found,
    read_bins,
)

FAINT = 1e-6
"""Components under this share of the probability in range may be merged."""
LEAST_MASS = 1e-30
"""A row with less of its probability in range has no p(z): single precision cannot hold its weights."""
_LEAST_WEIGHT = 1e-37
_TIER_EDGES = (1e-4, 1e-12)
TIERS = len(_TIER_EDGES) + 1
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-16, 1e12
# With less of a row in range, its sums may be small differences of large numbers.
_LEAST_MASS_FOR_SINGLES = 0.25
_READ_AHEAD = 512

# A row's terms lie in blocks of these slots. The precision is 1 / sigma. A plateau is what a term adds, far
# beyond its mean, to the probability below or above a point. Outside low to high, a term counts as flat.
_WEIGHT, _MEAN, _PRECISION, _PLATEAU, _PLATEAU_ABOVE, _LOW, _HIGH, _LOG_HEIGHT = range(_SLOTS := 8)


class Components(NamedTuple):
    """Row i owns the entries from `offsets[i]` to `offsets[i + 1]` of the other arrays."""

    offsets: Ints
    weights: Floats
    means: Floats
    variances: Floats
    labels: np.ndarray


class Range(NamedTuple):
    """u = ln(z + offset), or z itself if the offset is NaN."""

    u_min: float
    u_max: float
    z_min: float
    z_max: float
    offset: float


class Scratch(NamedTuple):
    """Room for one row at a time."""

    singles: Floats  # its terms
    doubles: Floats
    strong: (
        Floats  # of those that its table is made of: low, high, stride, mean, log height, -precision**2 / 2
    )
    listed: Ints
    nodes: Floats

    @classmethod
    def of(cls, count: int) -> Scratch:
        room = (count // WIDTH + 2) * WIDTH
        return cls(
            simd.aligned((room * _SLOTS,), np.float32),
            simd.aligned((room * _SLOTS,), np.float64),
            simd.aligned((6, room), np.float32),
            np.empty(room, np.int32),
            np.empty(32 * room, np.float32),
        )


def _blocks_of(given: Components, first: int, stop: int) -> Iterator[tuple[int, Lanes, Lanes, Lanes]]:
    """Each block's number, weights, means and variances. Spare lanes hold zeros."""
    for block in span(0, count_blocks(stop - first)):
        for field in given[1:4]:
            simd.prefetch(field, first + block * WIDTH + _READ_AHEAD)
        yield block, *(simd.load_until(field, first + block * WIDTH, stop) for field in given[1:4])


@formula
def _unpack(terms: Floats, stored: Components, first: int, stop: int, limits: Range) -> float:
    """Lay out stored components. Returns the highest precision."""
    sharpest = Variable(terms, 0.0)
    for block, weight, mean, variance in _blocks_of(stored, first, stop):
        term, mean = Slots(terms, block * _SLOTS), simd.full(terms, mean)
        precision = 1.0 / simd.sqrt(simd.full(terms, where(weight > 0.0, variance, _MOST_VARIANCE)))
        term[_WEIGHT], term[_MEAN], term[_PRECISION] = weight, mean, precision
        term[_PLATEAU] = where(mean < limits.u_min, 0.0, weight)
        term[_PLATEAU_ABOVE] = where(mean > limits.u_max, 0.0, weight)
        sharpest.value = maximum(sharpest.value, precision)
    return simd.largest(sharpest.value)


def _term_at(t: Lanes, weight: Lanes, plateau: Lanes) -> tuple[Lanes, Lanes]:
    """A term's share of the CDF, and of the density per sigma, at `t` sigmas from its mean."""
    bell = simd.exp(-0.5 * t * t + math.log(simd.NORMAL_PEAK)) * weight
    tail = bell * simd.mills_ratio(simd.absolute(t))
    return where(t < 0.0, tail, plateau - tail), bell


@formula
def _sums_at(terms: Floats, blocks: int, u: float, above: int) -> tuple[float, float, float]:
    """The probability below u, or `above` it, plus a constant; then the density and its slope."""
    # The point is held in two parts, so that singles can tell apart those within a very narrow component.
    point, side = simd.full(terms, u), 1.0 - 2.0 * simd.full(terms, above)
    rest = simd.full(terms, simd.full(u, u) - point)
    share, density, slope = (Variable(terms, 0.0) for _ in range(3))
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        t = (point - term[_MEAN] + rest) * term[_PRECISION]
        own, bell = _term_at(t * side, term[_WEIGHT], term[above + _PLATEAU])
        height = bell * term[_PRECISION]
        share.value += own
        density.value += height
        slope.value -= height * term[_PRECISION] * t
    return simd.total(share.value), simd.total(density.value), simd.total(slope.value)


@formula
def _norms(terms: Floats, blocks: int, limits: Range) -> tuple[float, float, float]:
    """The mass in range, and the constants of `_sums_at` for the probabilities below and above."""
    inside, floor, ceiling = (Variable(terms, 0.0) for _ in range(3))
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        mean, precision, weight = term[_MEAN], term[_PRECISION], term[_WEIGHT]
        inside.value += minimum(term[_PLATEAU], term[_PLATEAU_ABOVE])
        floor.value += _term_at((-mean + limits.u_min) * precision, weight, term[_PLATEAU])[0]
        ceiling.value += _term_at((mean - limits.u_max) * precision, weight, term[_PLATEAU_ABOVE])[0]
    return (
        simd.total(inside.value - floor.value - ceiling.value),
        simd.total(floor.value),
        simd.total(ceiling.value),
    )


# Storing. A faint component is not dropped, which would leave absurdly small densities at outliers. Those of
# one class and of similar weight are merged into one Gaussian with their total weight, mean and variance.


@formula
def _total_weight(weights: Floats, given: Components, first: int, stop: int) -> float:
    """NaN if a weight is negative, or a value in use is not finite."""
    whole = Variable(weights, 0.0)
    for _, weight, mean, variance in _blocks_of(given, first, stop):
        unused = where(weight < 0.0, math.nan, weight)
        whole.value += where(weight > 0.0, weight + 0.0 * (mean + variance), unused)
    return simd.total(whole.value)


@formula
def _store_row(
    given: Components,
    row: int,
    whole: float,
    cut: float,
    labels_at: int,
    extents: Ints,
    stored: Components,
) -> int:
    """Store the components with over `cut` of the `whole` weight, then the rest merged. Returns the end."""
    first, stop, end = given.offsets[row], given.offsets[row + 1], Variable(row, stored.offsets[row])
    scale, labels = 1.0 / simd.full(given.weights, whole), given.labels.beyond(labels_at)
    magnified = scale / cut

    def append(is_kept: Mask, weight: Lanes, mean: Lanes, variance: Lanes, label: Lanes) -> None:
        variance = minimum(where(variance > _LEAST_VARIANCE, variance, _LEAST_VARIANCE), _MOST_VARIANCE)
        simd.append_lanes(end, is_kept, list(zip(stored[1:], (weight, mean, variance, label), strict=True)))

    for block, weight, mean, variance in _blocks_of(given, first, stop):
        append(weight * magnified > 1.0, weight * scale, mean, variance, simd.load(labels, block * WIDTH))
    for c in span(0, extents.shape[0]):
        label, lo, hi = extents[3 * c], extents[3 * c + 1], minimum(extents[3 * c + 2], stop - first)
        sums = [[Variable(scale, 0.0) for _ in range(TIERS)] for _ in range(3)]
        for block, weight, mean, variance in _blocks_of(given, first + lo, first + hi):
            weight *= magnified
            is_own = simd.absolute(simd.load(labels, lo + block * WIDTH) - label) < 0.5
            for tier, (upper, lower) in enumerate(pairwise([1.0, *_TIER_EDGES, 0.0])):
                is_in = is_own & (weight <= upper) & (weight > lower)
                for moment, power in zip(sums, [1.0, mean, variance + mean * mean], strict=True):
                    moment[tier].value = where(is_in, moment[tier].value + weight * power, moment[tier].value)
        weight, mean, square = (simd.totals([tier.value for tier in moment]) for moment in sums)
        mean, is_tier = mean / weight, simd.lane_numbers(scale) < TIERS
        is_kept = is_tier & (weight * cut > _LEAST_WEIGHT)
        append(is_kept, weight * cut, mean, square / weight - mean * mean, simd.full(scale, label))
    return end.value


@kernel
def compress(
    given: Components,
    extents: Ints,
    is_shared: bool,
    limits: Range,
    space: Scratch,
    stored: Components,
    norms: Floats,
) -> None:
    """Fill `stored`, and each row's `_norms`. If `is_shared`, rows share one set of labels.

    Each of `extents` is a label, and the places in a row between which it is found.
    """
    for row in range(len(norms)):
        first, begin = given.offsets[row], stored.offsets[row]
        whole = _total_weight(given.weights, given, first, given.offsets[row + 1])
        stored.offsets[row + 1], norms[row, 0], cut = begin, np.nan, 0.5 * FAINT
        # How much lies in range is known only afterwards; if it is little, fainter components matter.
        while 0.0 < whole < math.inf:
            end = _store_row(given, row, whole, cut, 0 if is_shared else first, extents, stored)
            _unpack(space.singles, stored, begin, end, limits)
            mass, floor, ceiling = _norms(space.singles, count_blocks(end - begin), limits)
            if not mass > _LEAST_MASS_FOR_SINGLES:
                _unpack(space.doubles, stored, begin, end, limits)
                mass, floor, ceiling = _norms(space.doubles, count_blocks(end - begin), limits)
            faint = FAINT * (mass if mass > LEAST_MASS else LEAST_MASS)
            if cut <= faint:
                stored.offsets[row + 1], norms[row, 0] = (end, mass) if mass > LEAST_MASS else (begin, 0.0)
                norms[row, 1], norms[row, 2] = floor, ceiling
                break
            cut = 0.5 * faint


# The table of one row, on nodes that follow its terms: close under narrow ones, far apart elsewhere. Tens of
# nodes resolve what a regular grid needs thousands for. Beyond its reach a term counts as exactly zero, so a
# long interval beside a narrow one is never bent by it.

_LOG_STRONG, _LOG_OUT_OF_REACH = math.log(0.03), math.log(1e-6)
_FINEST, _COARSEST = 1.1, 2.5  # Node spacings, in sigmas.
_LONGEST_LOG_STEP = 0.4
_NODES_A_STEP = 4


@formula
def _plan(mass: float, negligible: float, space: Scratch, blocks: int, limits: Range) -> tuple[int, float]:
    """List the strong terms: those with weight, or with less if they are tall. Returns how many, and the
    share of the mass in the rest."""
    terms, strong = space.singles, rows_of(space.strong, range(6))
    count, rest, per_mass = (
        Variable(blocks, 0),
        Variable(terms, 0.0),
        simd.full(terms, 1.0 / simd.full(mass, mass)),
    )
    is_log = simd.full(terms, limits.offset) > -math.inf
    log_span, log_negligible = (
        simd.log(simd.full(terms, x)) for x in (limits.z_max - limits.z_min, negligible)
    )
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        mean, weight = term[_MEAN], term[_WEIGHT] * per_mass
        nearest = minimum(maximum(mean, limits.u_min), limits.u_max)
        # Single precision cannot place nodes under anything narrower.
        sigma = maximum(1.0 / term[_PRECISION], 1e-6 * simd.absolute(nearest))
        precision = 1.0 / sigma
        log_weight, log_precision = simd.log(weight), simd.log(precision)
        tallness = log_precision + (log_span + math.log(0.02)) - where(is_log, nearest, 0.0)
        strength = log_weight + maximum(tallness, 0.0)
        reach = sigma * simd.sqrt(2.0 * (strength - _LOG_OUT_OF_REACH))
        # A quintic's error grows as the sixth power of the spacing.
        spacing = minimum(maximum(simd.rough_exp((_LOG_STRONG - strength) * (1.0 / 6.0)), _FINEST), _COARSEST)
        # A far tail that reaches into the range changes faster than a core, and so does any curve in z.
        rate = precision * (1.0 + simd.absolute(mean - nearest) * precision)
        stride = spacing * _NODES_A_STEP / where(is_log, rate + 2.0, rate)
        log_height = log_weight + log_precision + math.log(simd.NORMAL_PEAK)
        fields = mean - reach, mean + reach, stride, mean, log_height, -0.5 * precision * precision
        is_strong = (strength > log_negligible) & (weight > 0.0)
        simd.append_lanes(count, is_strong, list(zip(strong, fields, strict=True)))
        rest.value += where(is_strong, 0.0, weight)
    simd.store(strong[1], count.value, simd.full(terms, -math.inf))
    return count.value, simd.first(simd.full(mass, simd.total(rest.value)))


@formula
def _place_nodes(space: Scratch, blocks: int, limits: Range) -> int:
    """A few at a step, as far apart as every term allows."""
    nodes, (lows, highs, strides) = space.nodes, rows_of(space.strong, range(3))
    u, u_max, count = Variable(nodes, limits.u_min), simd.full(nodes, limits.u_max), Variable(blocks, 0)
    is_log = simd.full(nodes, limits.offset) > -math.inf
    longest = where(is_log, _NODES_A_STEP * maximum((u_max - u.value) / 128, _LONGEST_LOG_STEP), math.inf)

    def is_unfinished() -> bool:
        return (simd.first(u.value) < simd.first(u_max)) & (count.value < nodes.shape[0] - 2 * WIDTH)

    for _ in simd.repeat_while(is_unfinished, blocks.builder):
        end = Variable(nodes, minimum(u.value + longest, u_max))
        for block in span(0, blocks):
            allowed = maximum(u.value + simd.get(strides, block), simd.get(lows, block))
            end.value = minimum(end.value, where(simd.get(highs, block) > u.value, allowed, math.inf))
        following = simd.full(nodes, simd.smallest(end.value))
        simd.store(
            nodes, count.value, u.value + (following - u.value) * (simd.lane_numbers(nodes) / _NODES_A_STEP)
        )
        u.value = following
        count.value += _NODES_A_STEP
    simd.store(nodes, count.value, u_max)
    return count.value + 1


@formula
def _fill_nodes(space: Scratch, blocks: int, n_nodes: int, values: Floats) -> None:
    """u, the density and its first two derivatives."""
    lows, highs, _, means, log_heights, bends = rows_of(space.strong, range(6))
    for node_block in span(0, count_blocks(n_nodes)):
        node, near = node_block * WIDTH, Variable(blocks, 0)
        u, lo, hi = simd.load(space.nodes, node), space.nodes[node], space.nodes[node + (WIDTH - 1)]
        for block in span(0, blocks):
            is_near = (simd.get(highs, block) > lo) & (simd.get(lows, block) < hi)
            simd.append_places(near, is_near, space.listed, block * WIDTH)
        density, slope, square, bend = (Variable(u, 0.0) for _ in range(4))
        for entry in span(0, near.value):
            k = space.listed[entry]
            distance = u - means[k]
            half_slope = distance * bends[k]
            bell = where(
                (u > lows[k]) & (u < highs[k]), simd.rough_exp(distance * half_slope + log_heights[k]), 0.0
            )
            tilted = bell * half_slope
            density.value += bell
            slope.value += tilted
            square.value += tilted * half_slope
            bend.value += bell * bends[k]
        found = u, density.value, 2.0 * slope.value, 4.0 * square.value + 2.0 * bend.value
        for field, lanes in zip(rows_of(values, [Z, DENSITY, SLOPE, CURVATURE]), found, strict=True):
            simd.store(field, node, lanes)


@formula
def _finish_table(values: Floats, n_nodes: int, limits: Range) -> None:
    """Integrate the density's quintics for the CDF, and go from u to z."""
    *fields, cdf = rows_of(values, [Z, DENSITY, SLOPE, CURVATURE, CDF])
    is_log = simd.full(values, limits.offset) > -math.inf
    for block in span(0, count_blocks(n_nodes)):
        here, following = ([simd.load(field, block * WIDTH + k) for field in fields] for k in (0, 1))
        (u, density, slope, curvature), h = here, following[0] - here[0]
        bulge = 0.1 * (slope - following[2]) + h * (1.0 / 120.0) * (curvature + following[3])
        simd.put(cdf, block, maximum(h * (0.5 * (density + following[1]) + h * bulge), 0.0))
        shifted = simd.exp(u)
        per_z = 1.0 / shifted
        in_z = (
            shifted - limits.offset,
            density * per_z,
            (slope - density) * per_z * per_z,
            (curvature - 3.0 * slope + 2.0 * density) * per_z * per_z * per_z,
        )
        for field, converted, plain in zip(fields, in_z, here, strict=True):
            simd.put(field, block, where(is_log, converted, plain))
    fields[0][0], fields[0][n_nodes - 1], below = limits.z_min, limits.z_max, Variable(values, 0.0)
    for node in span(0, n_nodes):
        cdf[node], below.value = below.value, simd.first(below.value) + simd.first(cdf[node])
    scale = 1.0 / cdf[n_nodes - 1]
    for block in span(0, count_blocks(n_nodes)):
        simd.put(cdf, block, simd.get(cdf, block) * scale)


# The weakest term in a table. One that only seeds the quantiles and finds the peaks can do with fewer.
_NEGLIGIBLE, _NEGLIGIBLE_IF_REFINED = 1e-6, 2e-5
# A table's CDF is good to this share of the nearer tail, plus the second figure and the terms left out.
_TABLE_ERROR, _TABLE_FLOOR = 1e-3, 1e-5
# In single precision, a quantile that the table gives to this share of 1 + z is not refined.
_CLOSE_ENOUGH = 4e-4


@kernel
def describe(
    start: int,
    stop: int,
    stored: Components,
    space: Scratch,
    limits: Range,
    norms: Floats,
    table: Table,
    levels: Floats,
    edges: Floats,
    truths: Floats,
    refinement: int,
    out: Description,
) -> None:
    """Tabulate each row once, and answer every question from that. Refined `edges` are in u, others in z."""
    is_log = limits.offset > -math.inf
    for row in range(start, stop):
        first, last, mine = stored.offsets[row], stored.offsets[row + 1], simd.lesser(row, len(levels) - 1)
        if first == last:
            continue
        mass, floor, ceiling, blocks = norms[row, 0], norms[row, 1], norms[row, 2], count_blocks(last - first)
        sharpest = _unpack(space.singles, stored, first, last, limits)
        negligible = _NEGLIGIBLE if refinement == TABLE_ONLY else _NEGLIGIBLE_IF_REFINED
        count, left_out = _plan(mass, negligible, space, blocks, limits)
        n_nodes = _place_nodes(space, count_blocks(count), limits)
        _fill_nodes(space, count_blocks(count), n_nodes, table.values)
        _finish_table(table.values, n_nodes, limits)
        for j in range(truths.shape[1]):
            out.scores[row, j] = crps(truths[simd.lesser(row, len(truths) - 1), j], table, n_nodes)
        if out.peaks.shape[1]:
            find_peaks(table, n_nodes, out.peaks.shape[1] // 3, out.peaks, row)
        find_quantiles(table, n_nodes, levels, mine)

        is_double = refinement == DOUBLE or mass <= _LEAST_MASS_FOR_SINGLES
        if is_double:
            _unpack(space.doubles, stored, first, last, limits)
            mass, floor, ceiling = _norms(space.doubles, blocks, limits)
        for j in range(levels.shape[1]):
            level, (z, density) = levels[mine, j], quantile_found(table, j)
            # Each tail is summed from its own end, which keeps its digits.
            above, tail = (1, 1.0 - level) if level > 0.5 else (0, level)
            error = _TABLE_ERROR * tail + _TABLE_FLOOR + left_out
            if not tail > 0.0:
                z = (limits.z_max if above else limits.z_min) + tail
            elif refinement == DOUBLE or (
                refinement != TABLE_ONLY and not error < _CLOSE_ENOUGH * (1 + z) * density
            ):
                target, lo, hi = tail * mass + (ceiling if above else floor), limits.u_min, limits.u_max
                u = math.log(z + limits.offset) if is_log else z
                # Halley's method, kept in a bracket. From the table's guess one step is the rule.
                for _ in range(100):
                    share, density, slope = (
                        _sums_at(space.doubles, blocks, u, above)
                        if is_double
                        else _sums_at(space.singles, blocks, u, above)
                    )
                    miss = target - share if above else share - target
                    if abs(miss) < 1e-15 * mass:
                        break
                    lo, hi = (u, hi) if miss < 0.0 else (lo, u)
                    newton = miss / density
                    closer = u - newton / (1.0 - simd.clip(0.5 * newton * slope / density, -0.5, 0.5))
                    is_inside = lo <= closer <= hi
                    u = closer if is_inside else 0.5 * (lo + hi)
                    # What a step leaves of the miss goes as the square of its length in sigmas.
                    sigmas = abs(newton) * sharpest
                    if is_inside and sigmas < 1.0 and abs(miss) * sigmas * sigmas < 1e-7 * mass:
                        break
                z = math.exp(u) - limits.offset if is_log else u
            out.quantiles[row, j] = simd.clip(z, limits.z_min, limits.z_max)

        if refinement == TABLE_ONLY:
            if len(edges):
                read_bins(table, n_nodes, edges, out.bins, row)
            continue
        # `signed` is the CDF or, from the edge where that passes 0.99, the CDF less 1.
        previous, above, j = 0.0, 0, 0
        while j < len(edges):
            signed = 0.0 if edges[j] <= limits.u_min else 1.0 - above
            if limits.u_min < edges[j] < limits.u_max:
                share = (
                    _sums_at(space.doubles, blocks, edges[j], above)[0]
                    if is_double
                    else _sums_at(space.singles, blocks, edges[j], above)[0]
                )
                signed = (ceiling - share if above else share - floor) / mass
            if signed > 0.99 and not above:
                previous, above = previous - 1.0, 1
                continue
            if j:
                out.bins[row, j - 1] = simd.clip(signed - previous, 0.0, 1.0)
            previous, j = signed, j + 1


_FEW_POINTS = 10
_LOG_ROUNDING, _LOG_DWARFED = math.log(1e-13), math.log(1e-10)


@formula
def _set_reach(terms: Floats, blocks: int, mass: float) -> None:
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        log_weight = simd.log(maximum(term[_WEIGHT] / mass, 1e-300))
        reach = simd.sqrt(2.0 * maximum(log_weight - _LOG_ROUNDING, 0.0)) / term[_PRECISION]
        term[_LOW], term[_HIGH] = term[_MEAN] - reach, term[_MEAN] + reach
        term[_LOG_HEIGHT] = log_weight + simd.log(term[_PRECISION])


@formula
def _list_near(terms: Floats, blocks: int, lo: float, hi: float, listed: Ints) -> int:
    """List where the terms are whose reach touches the interval."""
    count = Variable(blocks, 0)
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        simd.append_places(count, (term[_HIGH] >= lo) & (term[_LOW] <= hi), listed, block * (_SLOTS * WIDTH))
    return count.value


@formula
def _list_undwarfed(terms: Floats, blocks: int, lo: float, hi: float, listed: Ints) -> int:
    """A term is left out only where another dwarfs it, so the far tails keep their relative accuracy."""
    assured, count = Variable(terms, -math.inf), Variable(blocks, 0)
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        farthest = maximum(-term[_MEAN] + hi, term[_MEAN] - lo) * term[_PRECISION]
        assured.value = maximum(assured.value, term[_LOG_HEIGHT] - 0.5 * farthest * farthest)
    least = simd.largest(assured.value)
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        nearest = maximum(maximum(-term[_MEAN] + lo, term[_MEAN] - hi), 0.0) * term[_PRECISION]
        is_felt = term[_LOG_HEIGHT] - 0.5 * nearest * nearest - _LOG_DWARFED >= least
        simd.append_places(count, is_felt, listed, block * (_SLOTS * WIDTH))
    return count.value


@formula
def _plateaus_passed(terms: Floats, blocks: int, lo: float) -> float:
    passed = Variable(terms, 0.0)
    for block in span(0, blocks):
        term = Slots(terms, block * _SLOTS)
        passed.value += where(term[_HIGH] < lo, term[_PLATEAU], 0.0)
    return simd.total(passed.value)


@formula
def _sum_listed(terms: Floats, listed: Ints, count: int, u: Lanes) -> tuple[Lanes, Lanes]:
    """The listed terms' share of the CDF and of the density. A caller pays only for the one that it uses."""
    below, density = Variable(terms, 0.0), Variable(terms, 0.0)
    for entry in span(0, count):
        weight, mean, precision, plateau = (
            terms[listed[entry] + slot * WIDTH] for slot in (_WEIGHT, _MEAN, _PRECISION, _PLATEAU)
        )
        share, bell = _term_at((u - mean) * precision, weight, plateau)
        below.value += share
        density.value += bell * precision
    return below.value, density.value


@kernel
def evaluate(
    start: int,
    stop: int,
    stored: Components,
    space: Scratch,
    limits: Range,
    block: Floats,
    points: Floats,
    is_cdf: bool,
    out: Floats,
) -> None:
    """The CDF, or the density in u, at finite `points`: one row of them for all, or one for each."""
    terms, n_points = space.doubles, points.shape[1]
    for row in range(start, stop):
        first, last, mine = stored.offsets[row], stored.offsets[row + 1], min(row, len(points) - 1)
        if first == last:
            continue
        blocks = count_blocks(last - first)
        _unpack(terms, stored, first, last, limits)
        mass, floor, _ = _norms(terms, blocks, limits)
        if n_points <= _FEW_POINTS:
            for j in range(n_points):
                if is_cdf and not limits.u_min < points[mine, j] < limits.u_max:
                    out[row, j] = points[mine, j] > limits.u_min
                    continue
                below, density, _ = _sums_at(terms, blocks, points[mine, j], 0)
                out[row, j] = min(max((below - floor) / mass, 0.0), 1.0) if is_cdf else density / mass
            continue
        _set_reach(terms, blocks, mass)
        for at in range(0, n_points, WIDTH):
            for j in range(WIDTH):
                block[j] = points[mine, min(at + j, n_points - 1)]
            u = simd.load(block, 0)
            lo, hi = simd.smallest(u), simd.largest(u)
            if is_cdf:
                near = _list_near(terms, blocks, lo, hi, space.listed)
                shares = _sum_listed(terms, space.listed, near, u)[0] + (
                    _plateaus_passed(terms, blocks, lo) - floor
                )
                simd.store(block, 0, minimum(maximum(shares / mass, 0.0), 1.0))
            else:
                near = _list_undwarfed(terms, blocks, lo, hi, space.listed)
                simd.store(block, 0, _sum_listed(terms, space.listed, near, u)[1] / mass)
            for j in range(min(WIDTH, n_points - at)):
                out[row, at + j] = block[j]
