"""The linear algebra under both prediction and fitting: one component against a block of rows.

Each lane is a row. Measurements are absorbed one at a time, which is an LDL' factorisation of
(component covariance + noise). Absorbing measurement j takes `gain[j]` times its covariances off the
other residuals, and `precision[j]` times their outer product off the other covariances:

    detection   precision = 1 / variance, gain = residual / variance
    missing     both 0, which marginalises it exactly
    limit       those that match the moments of the truncated normal (Mendell & Elston 1974)

Limits come after the detections, so a single limit is exact. Dimensions to predict come last, and are
not absorbed.
"""

import math
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.lanes import (
    WIDTH,
    Lanes,
    absolute,
    get,
    mantissa,
    maximum,
    minimum,
    opaque,
    put,
    scratch,
    splat,
    sqrt,
    where,
)
from agnz.core.special import LOG_2, binary_exponent, exp, log, mills_ratio, normal_density
from agnz.mixture.observations import Rows

TWO_PI = 2.0 * math.pi
# Below this share of its prior variance, a conditional variance is rounding error.
_VARIANCE_FLOOR = 1e-15
_TINY, _HUGE = 1e-150, 1e300


class Block(NamedTuple):
    """Workspace. A slot is a dimension, as a detection, a limit or a target; matrices are lower triangles."""

    row: Ints  # by lane
    dim: Ints
    is_active: Floats
    value: Floats
    noise: Floats
    projection: Floats
    projected: Floats
    prior_value: Floats
    prior_noise: Floats
    factor: Floats  # L D at first; each row becomes L's when its slot's turn comes
    precision: Floats
    gain: Floats


class Slots(NamedTuple):
    """Where the detections end, then the limits, then the targets."""

    detections: int
    measured: int
    all: int


@inline
def triangle(i: int) -> int:
    """Where row i starts in a packed lower triangle."""
    return (i * (i + 1)) >> 1


@kernel
def new_block(slots: int, dims: int) -> Block:
    pairs = triangle(slots)
    return Block(
        np.zeros(WIDTH, np.uint64),
        np.zeros(slots, np.uint32),
        scratch(slots),
        scratch(slots),
        scratch(pairs),
        scratch(slots * dims),
        scratch(dims),
        scratch(slots),
        scratch(pairs),
        scratch(pairs),
        scratch(slots),
        scratch(slots),
    )


@inline
def row_of(rows: Rows, index: int, lane: int) -> int:
    """The row in a lane of block `index`. A short block repeats its last row."""
    return rows.order[min(rows.starts[index] + lane, rows.starts[index + 1] - 1)]


@inline
def _gather_values(block: Block, rows: Rows, slot: int, limits: bool) -> int:
    """Fill a slot for each dimension that some row has as a detection, or as a limit."""
    for dim in range(rows.values.shape[1]):
        is_used = False
        for lane in range(WIDTH):
            value, at = rows.values[block.row[lane], dim], np.uint64(slot * WIDTH + lane)
            is_active = (value == value) & (rows.is_limit[block.row[lane], dim] == limits)
            block.value[at], block.is_active[at] = value if is_active else 0.0, is_active
            is_used |= is_active
        block.dim[slot] = dim
        slot += is_used
    return slot


@inline
def _gather_noise(block: Block, rows: Rows, slots: Slots) -> None:
    dims = rows.values.shape[1]
    is_diagonal = rows.noise.shape[1] == dims
    for i in range(slots.measured):
        for j in range(i if is_diagonal else 0, i + 1):
            column = np.uint64(block.dim[j] + (0 if is_diagonal else block.dim[i] * dims))
            for lane in range(WIDTH):
                block.noise[np.uint64((triangle(i) + j) * WIDTH + lane)] = rows.noise[block.row[lane], column]
    for i in range(slots.all):
        for j in range(i + 1):
            is_given = i < slots.measured and (i == j or not is_diagonal)
            is_active = get(block.is_active, i) * get(block.is_active, j) * (1.0 if is_given else 0.0) > 0.0
            put(block.noise, triangle(i) + j, where(is_active, get(block.noise, triangle(i) + j), 0.0))


@inline
def gather(block: Block, rows: Rows, projection: Floats | None, index: int, targets: Ints) -> Slots:
    """Load the rows of block `index` into lanes."""
    for lane in range(WIDTH):
        block.row[lane] = row_of(rows, index, lane)
    detections = _gather_values(block, rows, 0, np.bool_(False))
    measured = _gather_values(block, rows, detections, np.bool_(True))
    slots = Slots(detections, measured, measured + len(targets))
    for i in range(measured, slots.all):
        block.dim[i] = targets[i - measured]
        put(block.value, i, splat(0.0))
    _gather_noise(block, rows, slots)
    if projection is not None:
        width = projection.shape[2]
        for lane, row in enumerate(block.row):
            for i in range(slots.all):
                for c in range(width):
                    if i < measured:
                        entry = projection[row, block.dim[i], c] if block.is_active[i * WIDTH + lane] else 0.0
                    else:
                        entry = c == block.dim[i]
                    block.projection[(i * width + c) * WIDTH + lane] = entry
    return slots


@inline
def _project(block: Block, slots: Slots, means: Floats, covariances: Floats, k: int) -> None:
    """Each row's residual and total covariance, where each sees the component through its own matrix."""
    width = means.shape[1]
    for i in range(slots.all):
        residual = get(block.value, i)
        for c in range(width):
            residual -= get(block.projection, i * width + c) * means[k, c]
            product = splat(0.0)
            for b in range(width):
                product += get(block.projection, i * width + b) * covariances[k, b, c]
            put(block.projected, c, product)
        put(block.prior_value, i, residual)
        for j in range(i + 1):
            entry = get(block.noise, triangle(i) + j)
            for c in range(width):
                entry += get(block.projected, c) * get(block.projection, j * width + c)
            put(block.prior_noise, triangle(i) + j, entry)


@inline
def _prior_entry(
    block: Block, projection: Floats | None, covariances: Floats, k: int, i: int, j: int
) -> Lanes:
    if projection is not None:
        return get(block.prior_noise, triangle(i) + j)
    return get(block.noise, triangle(i) + j) + covariances[np.uint32(k), block.dim[j], block.dim[i]]


@inline
def _fill_column(
    block: Block, size: int, projection: Floats | None, covariances: Floats, k: int, j: int
) -> None:
    """Column j of the factor. Entries go in threes, which share the loads of row j and the loop."""
    last_three = size - (size - j - 1) % 3
    for i in range(j + 1, last_three, 3):
        a = _prior_entry(block, projection, covariances, k, i, j)
        b = _prior_entry(block, projection, covariances, k, i + 1, j)
        c = _prior_entry(block, projection, covariances, k, i + 2, j)
        p = 0
        while opaque(p) < j:
            unit = get(block.factor, triangle(j) + p)
            a -= get(block.factor, triangle(i) + p) * unit
            b -= get(block.factor, triangle(i + 1) + p) * unit
            c -= get(block.factor, triangle(i + 2) + p) * unit
            p += 1
        put(block.factor, triangle(i) + j, a)
        put(block.factor, triangle(i + 1) + j, b)
        put(block.factor, triangle(i + 2) + j, c)
    for i in range(last_three, size):
        a = _prior_entry(block, projection, covariances, k, i, j)
        p = 0
        while opaque(p) < j:
            a -= get(block.factor, triangle(i) + p) * get(block.factor, triangle(j) + p)
            p += 1
        put(block.factor, triangle(i) + j, a)


@inline
def _absorb_limit(residual: Lanes, variance: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Precision, gain, chi2 and spread, where P(above the limit) = exp(-chi2 / 2) / sqrt(spread)."""
    scale = 1.0 / sqrt(variance)
    distance = residual * scale
    ratio, density = mills_ratio(absolute(distance)), normal_density(distance)
    is_tail = distance > 0.0
    inverse = 1.0 / where(is_tail, maximum(ratio, 1e-100), 1.0 - density * ratio)
    hazard = where(is_tail, inverse, density * inverse)
    shrinkage = minimum(maximum(hazard * (hazard - distance), 0.0), 1.0)
    chi2 = where(is_tail, distance * distance, 0.0)
    return shrinkage * scale * scale, hazard * scale, chi2, inverse * inverse * where(is_tail, TWO_PI, 1.0)


@inline
def absorb(
    block: Block, slots: Slots, projection: Floats | None, means: Floats, covariances: Floats, k: int
) -> tuple[Lanes, Lanes]:
    """The log likelihood and chi2 of the rows under component k.

    A target's conditional mean is left in its `gain`, and its variance in its `precision`.
    """
    if projection is not None:
        _project(block, slots, means, covariances, k)
    chi2, fraction, twos = splat(0.0), splat(1.0), splat(0.0)
    for j in range(slots.all):
        absorbed = min(j, slots.measured)
        if projection is not None:
            residual = get(block.prior_value, j)
        else:
            residual = get(block.value, j) - means[np.uint32(k), block.dim[j]]
        variance = _prior_entry(block, projection, covariances, k, j, j)
        floor = variance * _VARIANCE_FLOOR + _TINY
        p = 0
        while opaque(p) < absorbed:
            entry = get(block.factor, triangle(j) + p)
            unit = entry * get(block.precision, p)
            put(block.factor, triangle(j) + p, unit)
            variance -= entry * unit
            residual -= entry * get(block.gain, p)
            p += 1
        variance = maximum(variance, floor)
        if j >= slots.measured:
            put(block.gain, j, 0.0 - residual)
            put(block.precision, j, variance)
            continue
        if j < slots.detections:
            precision = 1.0 / variance
            gain = residual * precision
            misfit, spread = residual * gain, variance * TWO_PI
        else:
            precision, gain, misfit, spread = _absorb_limit(residual, variance)
        is_active = get(block.is_active, j) > 0.0
        put(block.precision, j, where(is_active, precision, 0.0))
        put(block.gain, j, where(is_active, gain, 0.0))
        chi2 += where(is_active, misfit, 0.0)
        # The determinant as a fraction and a power of two: one logarithm, and no overflow.
        fraction *= where(is_active, spread, 1.0)
        twos += binary_exponent(fraction)
        fraction = mantissa(fraction)
        _fill_column(block, slots.all, projection, covariances, k, j)
    chi2 = where(chi2 < _HUGE, chi2, _HUGE)
    return -0.5 * (chi2 + log(fraction) + twos * LOG_2), chi2


@inline
def normalise(log_joint: Floats, count: int) -> Lanes:
    """Turn `count` log weights into weights that sum to 1, in place; returns the log of their sum."""
    peak = splat(-_HUGE * 10.0)
    for at in range(count):
        peak = maximum(peak, get(log_joint, at))
    total = splat(1e-300)
    for at in range(count):
        weight = exp(get(log_joint, at) - peak)
        put(log_joint, at, weight)
        total += weight
    scale = 1.0 / total
    for at in range(count):
        put(log_joint, at, get(log_joint, at) * scale)
    return peak + log(total)
