"""The E step of extreme deconvolution (Bovy, Hogg & Roweis 2011), and the M step that follows.

With T = R V R' + S for a row and a component, the row's posterior has mean m + V g and covariance
V - V M V, where g = R' T^-1 (w - R m) and M = R' T^-1 R. The kernel sums only g and g g' - M; the
products with V are taken once for each component, not once for each row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.lanes import WIDTH, Lanes, any_of, get, put, scratch, splat, total
from agnz.core.threads import map_ranges
from agnz.mixture.block import Block, Slots, absorb, gather, new_block, normalise, row_of, triangle
from agnz.mixture.gaussians import Mixture
from agnz.mixture.observations import Observations, Rows

_MAX_TASKS, _MIN_BLOCKS_PER_TASK = 64, 16


class Statistics(NamedTuple):
    """Weighted sums over rows. `pull` and `curvature` / 2 are the log likelihood's gradients in m and V."""

    log_likelihood: Floats  # (1,)
    counts: Floats  # (K,): the responsibilities q
    pull: Floats  # (K, D): q g
    curvature: Floats  # (K, D, D): q (g g' - M)

    @classmethod
    def total(cls, parts: Sequence[Statistics]) -> Statistics:
        return cls(*(sum(field[1:], field[0]) for field in zip(*parts, strict=True)))


def expectation(
    mixture: Mixture, observations: Observations, weights: Floats, *, negligible: float = 1e-14
) -> Statistics:
    """Sum the statistics on all cores, skipping responsibilities below `negligible`."""
    members, rows = observations.members_of(mixture), observations.rows
    k, d = mixture.means.shape
    arguments = (weights, mixture.log_weights, mixture.means, mixture.covariances, members, negligible)

    def sum_blocks(first: int, last: int) -> Statistics:
        sums = Statistics(np.zeros(1), np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d)))
        _sum_blocks(rows, observations.projection, *arguments, sums, first, last)
        return sums

    blocks = len(rows.starts) - 1
    parts = map_ranges(sum_blocks, blocks, max(_MIN_BLOCKS_PER_TASK, -(-blocks // _MAX_TASKS)))
    log_likelihood, count, pull, half = Statistics.total(parts)
    return Statistics(log_likelihood, count, pull, half + half.swapaxes(1, 2))


def posterior_moments(mixture: Mixture, sums: Statistics) -> tuple[Floats, Floats]:
    """The mean (K, D) and covariance (K, D, D) of the noise-free points that each component explains."""
    covariances = mixture.covariances
    count = np.maximum(sums.counts, 1e-200)
    shift = np.einsum("kij,kj->ki", covariances, sums.pull / count[:, None])
    spread = covariances + covariances @ (sums.curvature / count[:, None, None]) @ covariances
    spread -= shift[:, :, None] * shift[:, None, :]
    return mixture.means + shift, 0.5 * (spread + spread.swapaxes(1, 2))


@inline
def _invert_factor(block: Block, size: int, inverse: Floats) -> None:
    """The inverse of the unit lower triangle L."""
    for j in range(size):
        put(inverse, triangle(j) + j, splat(1.0))
        for i in range(j):
            entry = splat(0.0)
            for p in range(i, j):
                entry -= get(block.factor, triangle(j) + p) * get(inverse, triangle(p) + i)
            put(inverse, triangle(j) + i, entry)


@inline
def _gradients(
    block: Block, size: int, inverse: Floats, scaled: Floats, pull: Floats, curvature: Floats
) -> None:
    """g and g g' - M by slot, with the diagonal halved: the caller adds the transpose."""
    for a in range(size):
        entry = splat(0.0)
        for j in range(a, size):
            element = get(inverse, triangle(j) + a)
            entry += get(block.gain, j) * element
            put(scaled, j, get(block.precision, j) * element)
        put(pull, a, entry)
        for b in range(a + 1):
            pair = entry * get(pull, b)
            for j in range(a, size):
                pair -= get(scaled, j) * get(inverse, triangle(j) + b)
            put(curvature, triangle(a) + b, pair * (0.5 if a == b else 1.0))


@inline
def _add(
    sums: Statistics,
    k: int,
    share: Lanes,
    block: Block,
    slots: Slots,
    projection: Floats | None,
    pull: Floats,
    curvature: Floats,
) -> None:
    sums.counts[k] += total(share)
    for a in range(slots.measured):
        if projection is None:
            sums.pull[k, block.dim[a]] += total(share * get(pull, a))
            for b in range(a + 1):
                sums.curvature[k, block.dim[a], block.dim[b]] += total(
                    share * get(curvature, triangle(a) + b)
                )
        if projection is not None:
            width = projection.shape[2]
            for c in range(width):
                sums.pull[k, c] += total(share * get(pull, a) * get(block.projection, a * width + c))
                right = splat(0.0)
                for b in range(a + 1):
                    right += share * get(curvature, triangle(a) + b) * get(block.projection, b * width + c)
                for e in range(width):
                    sums.curvature[k, e, c] += total(get(block.projection, a * width + e) * right)


@kernel
def _sum_blocks(
    rows: Rows,
    projection: Floats | None,
    weights: Floats,
    log_weights: Floats,
    means: Floats,
    covariances: Floats,
    members: Ints,
    negligible: float,
    sums: Statistics,
    first: int,
    last: int,
) -> None:
    size = 2 * rows.values.shape[1]
    block = new_block(size, means.shape[1])
    shares, row_weights, no_targets = scratch(members.shape[1]), scratch(1), np.empty(0, np.int64)
    inverse, curvature = scratch(triangle(size)), scratch(triangle(size))
    scaled, pull = scratch(size), scratch(size)
    for index in range(first, last):
        slots = gather(block, rows, projection, index, no_targets)
        for lane in range(WIDTH):
            is_row = rows.starts[index] + lane < rows.starts[index + 1]
            row_weights[lane] = weights[row_of(rows, index, lane)] if is_row else 0.0
        subset = rows.subset[row_of(rows, index, 0)]
        width = 0
        while width < members.shape[1] and members[subset, width] >= 0:
            k = members[subset, width]
            put(shares, width, absorb(block, slots, projection, means, covariances, k)[0] + log_weights[k])
            width += 1
        sums.log_likelihood[0] += total(normalise(shares, width) * get(row_weights, 0))
        for at in range(width):
            if any_of(get(shares, at) > negligible):
                # Factorising again is cheaper than keeping every component's factor out of the cache.
                k = members[subset, at]
                absorb(block, slots, projection, means, covariances, k)
                _invert_factor(block, slots.measured, inverse)
                _gradients(block, slots.measured, inverse, scaled, pull, curvature)
                _add(
                    sums, k, get(shares, at) * get(row_weights, 0), block, slots, projection, pull, curvature
                )
