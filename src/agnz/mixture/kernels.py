"""The linear algebra under both prediction and fitting: one row against `WIDTH` components at once.

Each lane is a component, so a row's gaps cost nothing and its answer cannot depend on another row.
Measurements are absorbed one at a time, which is an LDL' factorisation of (covariance + noise). Each
leaves a precision and a residual, with which it corrects the measurements that follow:

    detection   1 / variance, and the value less its predicted mean
    limit       those that match the moments of the truncated normal (Mendell & Elston 1974)

Limits come after the detections, so a single limit is exact. Dimensions to predict come last, and are not
absorbed. The kernels run in either precision. They estimate the rounding error of each log likelihood, so
that a row for which single precision falls short can be done again in double.
"""

# Within a formula, arrays and numbers are stand-ins with methods of their own.
# mypy: disable-error-code="attr-defined"

import math
from typing import Any, NamedTuple

import numpy as np

from agnz.core import simd
from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.simd import WIDTH, Lanes, Slots, Variable, each_size, formula, get, put, span, where
from agnz.mixture.observations import Rows

_LOG_2_PI = math.log(2.0 * math.pi)
_BLOCKS_IN_CACHE = 8
_UNROLLED = 14  # Measurements beyond this many take slower loops, which are quicker to compile.
# What `Workspace.fits` holds of each block. The log weight becomes a weight once it is normalised.
_WEIGHT, _CHI2, _ROUNDING, _FRACTION, _TWOS, _FLOOR = range(_FIT_SIZE := 6)


class _Precision(NamedTuple):
    epsilon: float  # Below this share of its prior value, a conditional variance is rounding error.
    tiny: float
    huge: float


_PRECISIONS = {32: _Precision(1e-7, 1e-30, 1e30), 64: _Precision(1e-15, 1e-150, 1e300)}


class Blocks(NamedTuple):
    """A mixture's components in blocks of `WIDTH`. Each block is of one subset and one population."""

    cells: Floats  # (cells, blocks, WIDTH): see `row_start`; the means are negated
    log_weights: Floats  # (blocks, WIDTH); -inf in a spare lane
    centre: Floats  # taken off the means and the values, to spare digits
    starts: Ints  # (subsets, populations + 1): the first block of each population, then the end
    # Magnitudes vary together, which costs single precision digits that colours keep. So a row takes the
    # last of the `anchors` that it has detected, times `slopes`, off its other values.
    anchors: Ints  # the first stands for none
    slopes: Floats  # (anchors, dims)
    copies: Ints  # where the cells that are sheared to match each anchor begin


class Workspace(NamedTuple):
    """For one row at a time. A slot is one of its detections, limits or targets, in that order."""

    dims: Ints  # by slot
    cells: Ints  # for each entry of the slots' matrix, the place of its cell in the first block
    given: Floats  # the row's own part of each entry: its noise, or its value
    live: Ints  # the blocks in use
    factor: Floats  # for each block, L, with the precisions on its diagonal, and the residuals
    inverse: Floats
    spare: Floats
    fits: Floats

    @classmethod
    def of(cls, blocks: Blocks, slots: int, *, for_sums: bool = False) -> Workspace:
        entries, count = row_start(slots + 1), blocks.cells.shape[1]
        factors = entries * (count if for_sums else _BLOCKS_IN_CACHE)
        dims, cells, live = (np.empty(size, np.int64) for size in (2 * slots, entries, count))
        sizes = (entries // WIDTH + 1, factors, entries * count * for_sums, 2 * slots + 4, _FIT_SIZE * count)
        given, *lanes = (simd.aligned((size * WIDTH,), blocks.cells.dtype, zeroed=False) for size in sizes)
        return cls(dims, cells, given, live, *lanes)


@formula
def row_start(i: Any) -> int:
    """Where row i of a packed Gaussian begins: i covariances, then the variance, then the mean."""
    return (i * (i + 3)) >> 1


@formula
def _cell(i: Any, j: Any) -> int:
    return row_start(simd.maximum(i, j)) + simd.minimum(i, j)


@formula
def _gather(space: Workspace, blocks: Blocks, rows: Rows, row: int, targets: Ints) -> tuple[int, int]:
    """Lay out a row. Returns the number of its detections, and of those and its limits."""
    dims, width, stride = rows.values.shape[1], rows.noise.shape[1], blocks.cells.shape[1]
    values, noise, is_limit = (
        rows.values.beyond(row * dims),
        rows.noise.beyond(row * width),
        rows.is_limit.beyond(row * dims),
    )
    count, at, ends = Variable(row, 0), Variable(row, 0), []

    def is_given(dim: Any) -> bool:
        return simd.first(values[dim]) <= simd.first(values[dim])

    for is_detection in (1, 0):
        for dim in span(0, dims):
            space.dims[count.value] = dim
            count.value += where(is_given(dim), (is_limit[dim] + is_detection) & 1, 0)
        ends.append(count.value)
    detections, measured = ends
    for target in span(0, targets.shape[0]):
        space.dims[measured + target] = targets[target]
    choice = Variable(row, 0)
    for k in span(1, blocks.anchors.shape[0]):
        choice.value = where(is_given(blocks.anchors[k]) & (is_limit[blocks.anchors[k]] < 1), k, choice.value)
    is_full, is_sheared, anchor = width > dims, choice.value > 0, blocks.anchors[choice.value]
    slopes, first_cell = blocks.slopes.beyond(choice.value * dims), blocks.copies[choice.value]

    def noise_of(i: Any, j: Any) -> Lanes:
        return where(is_full | ((i <= j) & (i >= j)), noise[where(is_full, i * dims, 0) + j], 0.0)

    anchor_value, anchor_noise = values[anchor] - blocks.centre[anchor], noise_of(anchor, anchor)
    for slot in span(0, measured + targets.shape[0]):
        dim, is_measured = space.dims[slot], slot < measured
        own = where(is_measured, dim, 0)
        slope, crossed = slopes[own], noise_of(own, anchor)
        for before in span(0, simd.minimum(slot, measured) + 1):
            other = where(before < measured, space.dims[before], dim)
            known = where(is_measured, other, 0)
            shear = slope * noise_of(known, anchor) + slopes[known] * (crossed - slope * anchor_noise)
            space.cells[at.value] = (first_cell + _cell(dim, other)) * stride
            space.given[at.value] = where(
                is_measured, noise_of(own, known) - where(is_sheared, shear, 0.0), 0.0
            )
            at.value += 1
        space.cells[at.value] = space.cells[at.value - 1] + stride
        value = values[own] - where(is_sheared, slope * anchor_value, 0.0)
        space.given[at.value] = where(is_measured, value, 0.0) - blocks.centre[dim]
        at.value += 1
    return detections, measured


# The steps are separate loops over the blocks, so that the processor can overlap their long chains.


@formula
def _eliminate(space: Workspace, cells: Floats, slot: int, at: int, first: int, last: int, size: int) -> None:
    """Row `slot` of each live block's factor, from the entries that begin `at`. It ends with the variance
    and the residual."""
    precision = _PRECISIONS[cells.bits]
    for j in each_size(slot, _UNROLLED):
        is_unrolled = isinstance(j, int)
        entries: Any = {} if is_unrolled else Slots(space.spare)
        # What all blocks share is read once, which the compiler cannot know to be safe.
        places, given = space.cells.beyond(at), space.given.beyond(at)
        if is_unrolled:
            places, given = ([shared[q] for q in range(j + 2)] for shared in (places, given))
        for place in span(first, last):
            table, factor = Slots(cells, space.live[place]), Slots(space.factor, (place - first) * size)
            for q in span(0, j + 2):
                entries[q] = table[places[q]] + given[q]
            floor = entries[j] * precision.epsilon + precision.tiny
            put(space.fits, place * _FIT_SIZE + _FLOOR, floor)
            for p in span(0, j):
                entry = entries[p]
                unit = factor[row_start(j) + p] = entry * factor[row_start(p) + p]
                for q in span(p + 1, j):
                    entries[q] -= entry * factor[row_start(q) + p]
                entries[j] -= entry * unit
                entries[j + 1] -= unit * factor[row_start(p) + p + 1]
            factor[row_start(j) + j] = simd.maximum(entries[j], floor)
            factor[row_start(j) + j + 1] = entries[j + 1]


def _add_rounding(fit: Slots, precision: Lanes, gain: Lanes, value: Lanes) -> None:
    last_digit = simd.absolute(value) * _PRECISIONS[value.bits].epsilon
    fit[_ROUNDING] = (
        fit[_ROUNDING] + simd.absolute(gain) * last_digit + fit[_FLOOR] * (gain * gain + precision)
    )


@formula
def _detect(space: Workspace, slot: int, first: int, last: int, size: int) -> None:
    """Absorb a detection: add its density to each fit."""
    at = row_start(slot) + slot
    value = space.given[at + 1]
    for place in span(first, last):
        own, fit = Slots(space.factor, (place - first) * size + at), Slots(space.fits, place * _FIT_SIZE)
        residual, precision = own[1], 1.0 / own[0]
        own[0], gain = precision, precision * residual
        fit[_CHI2] += gain * residual
        _add_rounding(fit, precision, gain, value)
        # The determinant as a fraction and a power of two: one logarithm, and no overflow.
        fit[_FRACTION], twos = simd.split_exponent(fit[_FRACTION] * precision)
        fit[_TWOS] += twos


@formula
def _truncate(space: Workspace, slot: int, first: int, last: int, size: int) -> None:
    """Absorb a limit: add the probability of exceeding it to each fit."""
    at = row_start(slot) + slot
    for place in span(first, last):
        own = Slots(space.factor, (place - first) * size + at)
        fit, scale = Slots(space.fits, place * _FIT_SIZE), 1.0 / simd.sqrt(own[0])
        distance = own[1] * scale
        square, is_tail = distance * distance, distance > 0.0
        ratio, density = simd.mills_ratio(simd.absolute(distance)), simd.exp(-0.5 * (square + _LOG_2_PI))
        above = where(is_tail, simd.maximum(ratio, _PRECISIONS[ratio.bits].tiny), 1.0 - density * ratio)
        hazard = where(is_tail, 1.0, density) / above
        # Far in the tail the difference is lost to rounding, and its asymptotic series is used.
        small = ratio * ratio
        series = above * (1.0 - small * (1.0 - small * (4.0 - 27.0 * small)))
        excess = where(distance > _PRECISIONS[ratio.bits].epsilon ** -0.12, series, hazard - distance)
        own[0], own[1] = (scale * scale) * (hazard * excess), 1.0 / (scale * excess)
        fit[_WEIGHT] += simd.log(where(is_tail, simd.NORMAL_PEAK * above, above))
        fit[_CHI2] += where(is_tail, square, 0.0)
        _add_rounding(fit, own[0], own[0] * own[1], space.given[at + 1])


def _bounded(x: Lanes) -> Lanes:
    return where(x < _PRECISIONS[x.bits].huge, x, _PRECISIONS[x.bits].huge)


@formula
def _score(fits: Floats, detections: int, first: int, last: int) -> None:
    """Complete each block's log weight."""
    constant = simd.full(fits, detections) * _LOG_2_PI
    for place in span(first, last):
        fit = Slots(fits, place * _FIT_SIZE)
        rest = fit[_WEIGHT] + 0.5 * (fit[_TWOS] * simd.LOG_2 - _bounded(fit[_CHI2]) - constant)
        fit[_WEIGHT] = rest + 0.5 * simd.log_of_fraction(fit[_FRACTION])


@formula
def _begin(space: Workspace, log_weights: Floats, first: int, last: int) -> None:
    for place in span(first, last):
        fit = Slots(space.fits, place * _FIT_SIZE)
        fit[_WEIGHT], fit[_FRACTION] = get(log_weights, space.live[place]), 1.0
        fit[_CHI2] = fit[_ROUNDING] = fit[_TWOS] = 0.0


@formula
def _normalise(fits: Floats, first: int, last: int) -> tuple[float, float, float, float]:
    """Make the log weights into weights. Returns the largest log, the sum, and the mean chi2 and rounding."""
    precision = _PRECISIONS[fits.bits]
    highest = Variable(fits, -10.0 * precision.huge)
    for place in span(first, last):
        highest.value = simd.maximum(highest.value, get(fits, place * _FIT_SIZE + _WEIGHT))
    peak = simd.largest(highest.value)
    whole, chi2, rounding = (Variable(fits, start) for start in (precision.tiny, 0.0, 0.0))
    for place in span(first, last):
        fit = Slots(fits, place * _FIT_SIZE)
        below = fit[_WEIGHT] - peak
        weight = fit[_WEIGHT] = simd.exp(below)
        whole.value += weight
        chi2.value += weight * _bounded(fit[_CHI2])
        # A component that rounding may have cost the lead counts in full.
        error = _bounded(fit[_ROUNDING])
        rounding.value += where(below + error <= 0.0, weight, 1.0) * error
    return peak, simd.total(whole.value), simd.total(chi2.value), simd.total(rounding.value)


@inline
def _add_projected(source: Floats, matrix: Floats, block: int, result: Floats, spare: Floats) -> None:
    """Add the packed Gaussian of `matrix @ x` to a block of `result`, where `source` holds that of x."""
    stride, inner = source.shape[1], matrix.shape[1]
    for i in range(len(matrix)):
        at = (_cell(i, i) + 1) * stride + block
        for a in range(inner):
            put(result, at, get(result, at) + matrix[i, a] * get(source, (_cell(a, a) + 1) * stride + block))
            product = simd.full(source, 0.0)
            for b in range(inner):
                product += matrix[i, b] * get(source, _cell(a, b) * stride + block)
            put(spare, a, product)
        for j in range(i + 1):
            at = _cell(i, j) * stride + block
            for a in range(inner):
                put(result, at, get(result, at) + matrix[j, a] * get(spare, a))


@inline
def _clear(cells: Floats, block: int) -> None:
    for cell in range(len(cells)):
        put(cells, cell * cells.shape[1] + block, simd.full(cells, 0.0))


class Conditionals(NamedTuple):
    """What `condition_rows` fills in. The first few blocks of a row are listed, component by component.

    `by_population` holds the largest ln(factor x weight x likelihood), and is given with the ln factors
    there. Then come three sums weighted relative to that largest: of 1, chi2 and the rounding error.
    """

    by_population: Floats  # (4, populations, n)
    weights: Floats  # (n, listed lanes), relative to the row's largest
    moments: Floats  # (2, targets, n, listed lanes): the mean and the variance


@formula
def _write_target(
    space: Workspace, moments: Floats, target: int, row: int, first: int, last: int, size: int
) -> None:
    targets, n, width = moments.shape[1:]
    means, variances = (Slots(moments.beyond(((targets * k + target) * n + row) * width)) for k in (0, 1))
    for place in span(first, last):
        own = Slots(space.factor, (place - first + 1) * size - 2)
        means[place], variances[place] = -own[1], own[0]
        for k in (0, 1):
            simd.prefetch(moments, ((targets * k + target) * n + row + 1) * width + place * WIDTH)


@formula
def _write_weights(fits: Floats, weights: Floats, row: int, first: int, last: int, log_scale: float) -> None:
    own, scale = Slots(weights.beyond(row * weights.shape[1])), simd.exp(simd.full(fits, log_scale))
    for place in span(first, last):
        own[place] = get(fits, place * _FIT_SIZE + _WEIGHT) * scale
        simd.prefetch(weights, (row + 1) * weights.shape[1] + place * WIDTH)


@kernel
def condition_rows(
    rows: Rows,
    projection: Floats | None,
    blocks: Blocks,
    seen: Floats,
    targets: Ints,
    space: Workspace,
    out: Conditionals,
    start: int,
    stop: int,
) -> None:
    """`seen` is the blocks' cells or, with a `projection`, room for those that one row measures."""
    listed, populations, found = out.weights.shape[1] // WIDTH, blocks.starts.shape[1] - 1, out.by_population
    for row in range(start, stop):
        subset = rows.subset[row]
        base = blocks.starts[subset, 0]
        count = blocks.starts[subset, populations] - base
        for place in range(count):
            space.live[place] = base + place
            if projection is not None:
                _clear(seen, base + place)
                _add_projected(blocks.cells, projection[row], base + place, seen, space.spare)
        detections, measured = _gather(space, blocks, rows, row, targets)
        size = row_start(measured + 1)
        for first in range(0, count, _BLOCKS_IN_CACHE):
            last = simd.lesser(first + _BLOCKS_IN_CACHE, count)
            _begin(space, blocks.log_weights, first, last)
            for slot in range(measured + len(targets)):
                j, end = simd.lesser(slot, measured), last if slot < measured else simd.lesser(last, listed)
                _eliminate(space, seen, j, row_start(j) + (slot - j) * (j + 2), first, end, size)
                if slot >= measured:
                    _write_target(space, out.moments, slot - j, row, first, end, size)
                elif slot >= detections:
                    _truncate(space, slot, first, last, size)
                else:
                    _detect(space, slot, first, last, size)
            _score(space.fits, detections, first, last)
        top = -1e305
        for p in range(populations):
            first, last = blocks.starts[subset, p] - base, blocks.starts[subset, p + 1] - base
            peak, found[1, p, row], found[2, p, row], found[3, p, row] = _normalise(space.fits, first, last)
            found[0, p, row] += peak
            if first < listed and found[0, p, row] > top:
                top = found[0, p, row]
        for p in range(populations):
            first, last = blocks.starts[subset, p] - base, blocks.starts[subset, p + 1] - base
            _write_weights(
                space.fits, out.weights, row, first, simd.lesser(last, listed), found[0, p, row] - top
            )


@formula
def _add_gradients(
    space: Workspace, sums: Floats, slot: int, measured: int, count: int, chosen: Ints, size: int
) -> None:
    """Extend g = T^-1 r and M = T^-1 back to `slot`, and add its share of g and g g' - M to the sums.

    `space.inverse` holds them packed, with the last slot first.
    """
    own = row_start(slot) + slot
    for n in each_size(measured - 1 - slot, _UNROLLED):
        column: Any = {} if isinstance(n, int) else Slots(space.spare)
        product: Any = {} if isinstance(n, int) else Slots(space.spare, measured + 2)
        for entry in span(0, count):
            place = chosen[entry]
            factor, inverse = Slots(space.factor, place * size), Slots(space.inverse, entry * size)
            total, share = Slots(sums, space.live[place]), get(space.fits, place * _FIT_SIZE + _WEIGHT)
            product[n], product[n + 1] = factor[own], factor[own] * factor[own + 1]
            for a in span(0, n):
                column[a] = factor[row_start(measured - 1 - a) + slot]
                product[a] = -column[a] * inverse[row_start(a) + a]
                product[n + 1] -= column[a] * inverse[row_start(a) + a + 1]
                for b in span(0, a):
                    pair = inverse[row_start(a) + b]
                    product[a] -= pair * column[b]
                    product[b] -= pair * column[a]
            pull = inverse[row_start(n) + n + 1] = product[n + 1]
            for a in span(0, n):
                inverse[row_start(n) + a] = product[a]
                product[n] -= column[a] * product[a]
                at = space.cells[row_start(measured - 1 - a) + slot]
                total[at] += share * (pull * inverse[row_start(a) + a + 1] - product[a])
            inverse[row_start(n) + n] = product[n]
            total[space.cells[own]] += share * (pull * pull - product[n])
            total[space.cells[own + 1]] += share * pull


@kernel
def sum_rows(
    rows: Rows,
    projection: Floats | None,
    blocks: Blocks,
    seen: Floats,
    picks: Ints,
    weights: Floats,
    log_factors: Floats,
    negligible: float,
    most_rounding: float,
    space: Workspace,
    chosen: Ints,
    seen_sums: Floats,
    sums: Floats,
    log_density: Floats,
) -> None:
    """Add the rows `picks` to `sums`, which is packed as the cells are, with the counts in a last cell.

    A row whose rounding error is over `most_rounding` is left out, and its `log_density` is left alone.
    """
    counts_at = (len(sums) - 1) * sums.shape[1]
    for row in picks:
        count = 0
        for p in range(log_factors.shape[1]):
            for block in range(blocks.starts[rows.subset[row], p], blocks.starts[rows.subset[row], p + 1]):
                space.live[count] = block
                _begin(space, blocks.log_weights, count, count + 1)
                put(
                    space.fits,
                    count * _FIT_SIZE + _WEIGHT,
                    get(space.fits, count * _FIT_SIZE + _WEIGHT) + log_factors[row, p],
                )
                count += 1 if log_factors[row, p] > -math.inf else 0
                if projection is not None:
                    _clear(seen, block)
                    _add_projected(blocks.cells, projection[row], block, seen, space.spare)
        detections, measured = _gather(space, blocks, rows, row, picks[:0])
        size = row_start(measured + 1)
        for slot in range(measured):
            _eliminate(space, seen, slot, row_start(slot), 0, count, size)
            if slot >= detections:
                _truncate(space, slot, 0, count, size)
            else:
                _detect(space, slot, 0, count, size)
        _score(space.fits, detections, 0, count)
        peak, whole, _, rounding = _normalise(space.fits, 0, count)
        if rounding > most_rounding * whole:
            continue
        log_density[row] = np.float64(peak) + math.log(whole)
        n_chosen = 0
        for place in range(count):
            at, block = place * _FIT_SIZE + _WEIGHT, space.live[place]
            share = get(space.fits, at) * (1.0 / whole)
            is_chosen = simd.any_of(share > negligible)
            chosen[n_chosen], n_chosen = place, n_chosen + is_chosen
            # Shares that would underflow in the sums are slow on some processors.
            share = where(share > 1e-9 * negligible, share * (weights[row] * is_chosen), 0.0)
            put(space.fits, at, share)
            put(sums, counts_at + block, get(sums, counts_at + block) + share)
        for slot in range(measured - 1, -1, -1):
            _add_gradients(space, seen_sums, slot, measured, n_chosen, chosen, size)
        if projection is not None:
            for place in chosen[:n_chosen]:
                _add_projected(seen_sums, projection[row].T, space.live[place], sums, space.spare)
                _clear(seen_sums, space.live[place])
