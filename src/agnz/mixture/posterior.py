"""What a mixture says of noisy rows: their likelihoods, conditional distributions and sufficient statistics.

The statistics are the E step of extreme deconvolution (Bovy, Hogg & Roweis 2011). With T = R V R' + S for
a row and a component, the row's posterior has mean m + V g and covariance V - V M V, where
g = R' T^-1 (w - R m) and M = R' T^-1 R. The kernel sums only g and g g' - M; the products with V are taken
once for each component, not once for each row.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.simd import WIDTH, aligned, count_blocks
from agnz.core.threads import map_ranges, ordered_map
from agnz.mixture import kernels
from agnz.mixture.gaussians import Mixture
from agnz.mixture.kernels import Blocks, Conditionals, Workspace, row_start
from agnz.mixture.observations import Observations

_ROWS_PER_TASK = 2048
# Fitting that ignores responsibilities of this size is done in single precision, but for rows whose log
# likelihood might then be out by more than the second figure.
_SINGLE_NEGLIGIBLE, _MOST_ROUNDING = 1e-6, 0.02
_LOG_RULED_OUT = -100.0
# Several, since a catalogue may have one camera's filters in some rows and another's in the rest.
_ANCHORS = 6


class Posterior(NamedTuple):
    """What a mixture says of n rows. `width` counts the components, or the columns of `members`."""

    log_density: Floats  # (n,): ln of the sum over components of weight x likelihood
    chi2: Floats  # (n,): the squared Mahalanobis distance, averaged over `weights`
    weights: Floats  # (n, width): each component's share, summing to 1
    mean: Floats  # (targets, n, width): each target's noise-free value under each component
    variance: Floats  # (targets, n, width)


class Statistics(NamedTuple):
    """Weighted sums over rows. `pull` and `curvature` / 2 are the log likelihood's gradients in m and V."""

    log_likelihood: Floats  # (1,)
    counts: Floats  # (K,): the responsibilities q
    pull: Floats  # (K, D): q g
    curvature: Floats  # (K, D, D): q (g g' - M)

    @classmethod
    def total(cls, parts: Sequence[Statistics]) -> Statistics:
        return cls(*(sum(field[1:], field[0]) for field in zip(*parts, strict=True)))


@cache
def _packing(dims: int) -> tuple[Ints, Ints, Ints]:
    """The cell of each covariance (D, D) and of each mean (D,), and the flat covariance in each cell."""
    i, j = np.indices((dims, dims))
    of_covariance = row_start(np.maximum(i, j)) + np.minimum(i, j)
    source = np.zeros(row_start(dims), np.intp)
    source[of_covariance] = i * dims + j
    return of_covariance, of_covariance.diagonal() + 1, source


def in_blocks(
    mixture: Mixture, members: Ints, population: Ints, n_populations: int, dtype: Any
) -> tuple[Blocks, Ints]:
    """The components of each row of `members`, by population; and the one in each lane, or -1."""
    subset, column = np.nonzero(members >= 0)
    keys = subset * n_populations + population[members[subset, column]]
    order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=len(members) * n_populations)
    counts = -(-sizes // WIDTH)
    starts = np.concatenate([[0], counts.cumsum()])
    lanes = np.arange(len(keys)) + (starts[:-1] * WIDTH - sizes.cumsum() + sizes).repeat(sizes)
    components = np.full(starts[-1] * WIDTH, -1)
    components[lanes] = members[subset, column][order]

    _, of_mean, source = _packing(mixture.dims)
    centre = mixture.means.mean(axis=0) if dtype == np.float32 else np.zeros(mixture.dims)
    cells = aligned((len(source), starts[-1], WIDTH), dtype)
    with np.errstate(over="ignore"):  # The kernel then finds that it needs double precision.
        packed = mixture.covariances.take(components[:, None] * mixture.dims**2 + source)
        packed[:, of_mean] = centre - mixture.means[components]
        cells.reshape(len(source), -1)[:] = packed.T
    log_weights = np.where(components < 0, -np.inf, mixture.log_weights[components]).astype(dtype)
    ranges = starts[n_populations * np.arange(len(members))[:, None] + np.arange(n_populations + 1)]
    no_anchor = np.zeros(1, np.int64), np.zeros((1, mixture.dims)), np.zeros(1, np.int64)
    return Blocks(cells, log_weights, centre, ranges, *no_anchor), components


def in_sheared_blocks(mixture: Mixture, population: Ints, n_populations: int, target: int) -> Blocks:
    """Single-precision blocks, anchored on the dimensions that say most of the others, but not `target`."""
    typical = mixture.covariances.mean(axis=0)
    variances = np.diagonal(typical) + 1e-300
    explained = -np.log(np.maximum(1 - typical**2 / variances / variances[:, None], 1e-12)).sum(axis=0)
    best = [dim for dim in np.argsort(explained, kind="stable") if dim != target][-_ANCHORS:]
    anchors, every, copies = np.array([0, *best], np.int64), np.arange(len(mixture))[None], []
    slopes = typical[anchors] / variances[anchors, None]
    slopes[0] = slopes[:, target] = slopes[np.arange(len(anchors)), anchors] = 0.0
    identity = np.eye(mixture.dims)
    for anchor, own in zip(anchors, slopes, strict=True):
        sheared = mixture.transformed(identity - np.outer(own, identity[anchor]))
        copies.append(in_blocks(sheared, every, population, n_populations, np.float32)[0])
    size, *lanes = copies[0].cells.shape
    cells = aligned((len(copies) * size, *lanes), np.float32)
    np.concatenate([copy.cells for copy in copies], out=cells)
    return copies[0]._replace(
        cells=cells, anchors=anchors, slopes=slopes, copies=size * np.arange(len(copies))
    )


def _as_seen(blocks: Blocks, projection: Floats | None) -> tuple[Blocks, Floats]:
    """The blocks, and the cells that a row measures: theirs, or room for their projection."""
    if projection is None:
        return blocks, blocks.cells
    dims = projection.shape[1]
    return blocks._replace(centre=np.zeros(dims), slopes=np.zeros((1, dims))), aligned(
        (row_start(dims), *blocks.cells.shape[1:])
    )


def condition_blocks(
    blocks: Blocks, observations: Observations, log_factors: Floats, targets: Ints, listed: int
) -> Conditionals:
    """Run the kernel on all cores, listing `listed` blocks of each row. `log_factors` is (populations, n)."""
    n, dims = observations.values.shape
    dtype, projection, rows = blocks.cells.dtype, observations.projection, observations.rows
    if projection is not None:
        to_predict = np.broadcast_to(np.eye(observations.dims)[targets], (n, len(targets), observations.dims))
        projection = np.concatenate([np.nan_to_num(projection), to_predict], axis=1)
        targets = dims + np.arange(len(targets))
    # A subset with fewer blocks than are listed leaves the rest as they are.
    lanes = aligned((1 + 2 * len(targets), n, listed * WIDTH), dtype, zeroed=len(blocks.starts) > 1)
    moments = lanes[1:].reshape(2, len(targets), *lanes.shape[1:])
    out = Conditionals(np.empty((4, *log_factors.shape)), lanes[0], moments)
    out.by_population[0] = log_factors

    def work(start: int, stop: int) -> None:
        space = Workspace.of(blocks, max(dims, observations.dims) + len(targets) + 1)
        own, seen = _as_seen(blocks, projection)
        kernels.condition_rows(rows, projection, own, seen, targets, space, out, start, stop)

    map_ranges(work, n, _ROWS_PER_TASK)
    return out


def condition(
    mixture: Mixture, observations: Observations, *, targets: Sequence[int] = (), components: bool = True
) -> Posterior:
    """Condition each component on each row, in double precision and on all cores.

    `targets` are the dimensions to predict; give them as NaN in the rows. With `components=False` only
    `log_density` and `chi2` are filled, and memory does not grow with the number of components.
    """
    members = observations.members_of(mixture)
    if not all(0 <= target < mixture.dims for target in targets):
        raise AgnzError(f"the targets {list(targets)} are not all among the {mixture.dims} dimensions")
    is_used = np.bincount(observations.rows.subset, minlength=len(members)) > 0
    blocks, _ = in_blocks(
        mixture, np.where(is_used[:, None], members, -1), np.zeros(len(mixture), np.int64), 1, np.float64
    )
    width, no_factors = members.shape[1] if components else 0, np.zeros((1, len(observations)))
    found = condition_blocks(
        blocks, observations, no_factors, np.array(targets, np.int64), count_blocks(width)
    )
    peak, whole, chi2, _ = found.by_population[:, 0]
    np.divide(found.weights, whole[:, None], out=found.weights)
    return Posterior(
        peak + np.log(whole), chi2 / whole, found.weights[:, :width], *found.moments[..., :width]
    )


def expectation(
    mixture: Mixture,
    observations: Observations,
    weights: Floats,
    *,
    negligible: float = 1e-14,
    population: Ints | None = None,
    log_factors: Floats | None = None,
) -> Statistics:
    """Sum the statistics on all cores, skipping responsibilities below `negligible`.

    From a `negligible` of 1e-6 upwards, rows are taken in single precision where that is safe. If given,
    `log_factors[row, population[k]]` is added to the log weight of component k. A population whose factor
    is 100 below the row's largest, or -inf, is ruled out and costs nothing.
    """
    members, rows, projection = observations.members_of(mixture), observations.rows, observations.projection
    n, weights = len(observations), np.require(weights, np.float64, ["C", "W"])
    population = np.zeros(len(mixture), np.int64) if population is None else np.asarray(population, np.int64)
    factors = (
        np.zeros((n, population.max() + 1))
        if log_factors is None
        else np.array(log_factors, float, order="C")
    )
    if (weights.shape, len(factors), population.shape) != ((n,), n, (len(mixture),)) or not (
        0 <= population.min() <= population.max() < factors.shape[1]
    ):
        raise AgnzError("expected a weight for each row, and a log factor for each row and population")
    if log_factors is not None:
        factors[factors < factors.max(axis=1, keepdims=True) + _LOG_RULED_OUT] = -np.inf
    projection = None if projection is None else np.nan_to_num(projection)
    log_density = np.full(n, np.nan)

    def summed(picks: Ints, dtype: type, most_rounding: float) -> Floats:
        """(K, cells + 1)."""
        blocks, components = in_blocks(mixture, members, population, factors.shape[1], dtype)

        def work(part: Ints) -> Floats:
            space = Workspace.of(blocks, max(rows.values.shape[1], mixture.dims) + 1, for_sums=True)
            own, seen = _as_seen(blocks, projection)
            sums = aligned((len(blocks.cells) + 1, *seen.shape[1:]), dtype)
            given = (part, weights, factors, negligible, most_rounding)
            room = (space, space.live.copy(), sums if projection is None else aligned(seen.shape))
            kernels.sum_rows(rows, projection, own, seen, *given, *room, sums, log_density)
            return sums.reshape(len(sums), -1)

        parts = np.array_split(picks, max(round(len(picks) / max(len(blocks.cells) * 2, 1024)), 1))
        by_lane = np.zeros((len(blocks.cells) + 1, len(components)))
        for sums in ordered_map(work, parts) if len(parts) > 1 else map(work, parts):
            by_lane += sums
        # A component has a lane in each subset that it belongs to.
        total = np.zeros((len(mixture) + 1, len(by_lane)))
        for first, last in blocks.starts[:, [0, -1]] * WIDTH:
            total[components[first:last]] += by_lane[:, first:last].T
        return total[:-1]

    if negligible >= _SINGLE_NEGLIGIBLE and projection is None:
        total = summed(np.arange(n), np.float32, _MOST_ROUNDING)
        if not np.isfinite(total).all():
            total = summed(np.arange(n), np.float64, np.inf)
        elif len(doubtful := np.flatnonzero(np.isnan(log_density))):
            total += summed(doubtful, np.float64, np.inf)
    else:
        total = summed(np.arange(n), np.float64, np.inf)
    of_covariance, of_mean, _ = _packing(mixture.dims)
    log_likelihood = (weights * log_density).sum(keepdims=True)
    return Statistics(log_likelihood, total[:, -1], total[:, of_mean], total.take(of_covariance, axis=1))


def posterior_moments(mixture: Mixture, sums: Statistics) -> tuple[Floats, Floats]:
    """The mean (K, D) and covariance (K, D, D) of the noise-free points that each component explains."""
    covariances = mixture.covariances
    count = np.maximum(sums.counts, 1e-200)
    shift = np.matvec(covariances, sums.pull / count[:, None])
    spread = covariances @ (sums.curvature / count[:, None, None]) @ covariances
    spread += covariances
    spread -= shift[:, :, None] * shift[:, None, :]
    return mixture.means + shift, 0.5 * (spread + spread.mT)
