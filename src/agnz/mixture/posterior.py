"""Likelihoods and conditional distributions of noisy rows: the kernel under every mixture model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.jit import kernel
from agnz.core.lanes import WIDTH, get, put, scratch, splat
from agnz.core.threads import map_ranges
from agnz.mixture.block import absorb, gather, new_block, normalise
from agnz.mixture.gaussians import Mixture
from agnz.mixture.observations import Observations, Rows

BLOCKS_PER_TASK = 128


class Posterior(NamedTuple):
    """What a mixture says of n rows. `width` counts the components, or the columns of `members`."""

    log_density: Floats  # (n,): ln of the sum over components of weight x likelihood
    chi2: Floats  # (n,): the squared Mahalanobis distance, averaged over `weights`
    weights: Floats  # (n, width): each component's share, summing to 1
    mean: Floats  # (targets, n, width): each target's noise-free value under each component
    variance: Floats  # (targets, n, width)


def condition(
    mixture: Mixture, observations: Observations, *, targets: Sequence[int] = (), components: bool = True
) -> Posterior:
    """Condition each component on each row, on all cores.

    `targets` are the dimensions to predict; give them as NaN in the rows. With `components=False` only
    `log_density` and `chi2` are filled, and memory does not grow with the number of components.
    """
    members, rows = observations.members_of(mixture), observations.rows
    if not all(0 <= target < mixture.dims for target in targets):
        raise AgnzError(f"the targets {list(targets)} are not all among the {mixture.dims} dimensions")
    n, width = len(observations), members.shape[1] if components else 0
    moments = np.empty((2, len(targets), n, width))
    out = Posterior(np.empty(n), np.empty(n), np.empty((n, width)), moments[0], moments[1])
    arguments = (
        mixture.log_weights,
        mixture.means,
        mixture.covariances,
        members,
        np.array(targets, np.int64),
    )
    map_ranges(
        lambda first, last: _condition_blocks(rows, observations.projection, *arguments, out, first, last),
        len(rows.starts) - 1,
        BLOCKS_PER_TASK,
    )
    return out


@kernel
def _condition_blocks(
    rows: Rows,
    projection: Floats | None,
    log_weights: Floats,
    means: Floats,
    covariances: Floats,
    members: Ints,
    targets: Ints,
    out: Posterior,
    first: int,
    last: int,
) -> None:
    width, n_targets = members.shape[1], len(targets)
    block = new_block(2 * rows.values.shape[1] + n_targets, means.shape[1])
    weights, misfits, totals = scratch(width), scratch(width), scratch(2)
    mean, variance = scratch(width * n_targets), scratch(width * n_targets)
    for index in range(first, last):
        slots = gather(block, rows, projection, index, targets)
        start = rows.starts[index]
        subset = rows.subset[rows.order[start]]
        for at in range(width):
            k = members[subset, at]
            log_likelihood, chi2 = absorb(block, slots, projection, means, covariances, max(k, 0))
            put(weights, at, log_likelihood + (log_weights[k] if k >= 0 else -np.inf))
            put(misfits, at, chi2)
            for t in range(n_targets):
                put(mean, t * width + at, get(block.gain, slots.measured + t))
                put(variance, t * width + at, get(block.precision, slots.measured + t))
        put(totals, 0, normalise(weights, width))
        chi2 = splat(0.0)
        for at in range(width):
            chi2 += get(weights, at) * get(misfits, at)
        put(totals, 1, chi2)

        # Unsigned indices spare Numba's test for negative ones.
        kept = np.uint64(out.weights.shape[1])
        for lane in range(rows.starts[index + 1] - start):
            row = np.uint64(rows.order[start + lane])
            out.log_density[row], out.chi2[row] = totals[lane], totals[WIDTH + lane]
            for column in range(kept):
                out.weights[row, column] = weights[np.uint64(np.int64(column) * WIDTH + lane)]
            for t in range(n_targets):
                for column in range(kept):
                    source = np.uint64((t * width + np.int64(column)) * WIDTH + lane)
                    out.mean[t, row, column] = mean[source]
                    out.variance[t, row, column] = variance[source]
