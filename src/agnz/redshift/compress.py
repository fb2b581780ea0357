"""From a model's conditional components to the few that are worth storing.

A faint component is not dropped, which would leave absurdly small densities at outliers. Those of one
class and of similar weight are merged into one Gaussian with their total weight, mean and variance.
"""

import math

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.core.lanes import WIDTH, load, splat, total, where
from agnz.redshift.terms import new_terms, sums_at, unpack, widest_row

FAINT = 1e-6
"""Components under this share of the probability in range may be merged."""
LEAST_MASS = 1e-30
"""A row with less of its probability in range has no p(z): single precision cannot hold its weights."""
TIERS = 3
_LEAST_WEIGHT = 1e-37
_TIER_EDGES = (1e-4, 1e-12)
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-16, 1e12


@inline
def _write(components: Floats, at: int, weight: float, mean: float, variance: float) -> None:
    components[at, 0], components[at, 1] = weight, mean
    # Multiplying by zero turns an infinity into NaN, which spoils the row.
    components[at, 2] = min(max(variance, _LEAST_VARIANCE), _MOST_VARIANCE) + 0.0 * (variance + mean)


@inline
def _merge_faint(moments: Floats, components: Floats, classes: Ints, end: int) -> int:
    for bucket in range(len(moments)):
        weight = moments[bucket, 0]
        if weight > 0.0:
            mean = moments[bucket, 1] / weight
            _write(components, end, weight, mean, moments[bucket, 2] / weight - mean * mean)
            classes[end] = bucket // TIERS
            end += 1
    return end


@inline
def _total_weight(weights: Floats, first: int, stop: int) -> float:
    """NaN if any is negative."""
    tail, sums = stop - (stop - first) % WIDTH, splat(0.0)
    for k in range(first, tail, WIDTH):
        sums += where(load(weights, k) < 0.0, np.nan, load(weights, k))
    whole = total(sums)
    for k in range(tail, stop):
        whole += np.nan if weights[k] < 0.0 else weights[k]
    return whole


@inline
def _sort_out(
    weights: Floats, first: int, stop: int, cut: float, least: float, kept: Ints, faint: Ints
) -> tuple[np.int64, np.int64]:
    """List the components to keep and those to merge, with no branch to mispredict."""
    n_kept = n_faint = np.uint64(0)
    for k in range(np.uint64(first), np.uint64(stop)):
        kept[n_kept] = faint[n_faint] = k
        is_kept = np.uint64(weights[k] > cut)
        n_kept += is_kept
        n_faint += np.uint64(weights[k] > least) - is_kept
    return np.int64(n_kept), np.int64(n_faint)


@kernel
def compress(
    starts: Ints,
    weights: Floats,
    means: Floats,
    variances: Floats,
    labels: Ints,
    is_shared: bool,
    n_classes: int,
    limits: Floats,
    offsets: Ints,
    components: Floats,
    classes: Ints,
    norms: Floats,
) -> None:
    """Fill the last four arrays. If `is_shared`, every row's labels start at the first."""
    u_min, u_max = limits[0], limits[1]
    terms = new_terms(widest_row(starts, 0, len(norms)))
    moments = np.empty((n_classes * TIERS, 3))
    kept, faint = np.empty(terms.shape[1], np.uint64), np.empty(terms.shape[1], np.uint64)
    offsets[0] = 0
    for row in range(len(norms)):
        first, stop, begin = starts[row], starts[row + 1], offsets[row]
        shift = np.uint64(first if is_shared else 0)
        whole = _total_weight(weights, first, stop)
        offsets[row + 1] = begin
        norms[row, 0] = norms[row, 1] = np.nan
        if not 1e-300 < whole < math.inf:
            continue
        scale, cut = 1.0 / whole, 0.5 * FAINT
        # How much lies in range is known only afterwards; if it is little, fainter components matter.
        while True:
            n_kept, n_faint = _sort_out(weights, first, stop, cut * whole, _LEAST_WEIGHT * whole, kept, faint)
            for entry in range(n_kept):
                k = kept[entry]
                _write(components, begin + entry, weights[k] * scale, means[k], variances[k])
                classes[begin + entry] = labels[k - shift]
            moments[:] = 0.0
            for entry in range(n_faint):
                k = faint[entry]
                weight, mean = weights[k] * scale, means[k]
                tier = np.int64(weight < cut * _TIER_EDGES[0]) + np.int64(weight < cut * _TIER_EDGES[1])
                bucket = np.uint64(labels[k - shift] * TIERS + tier)
                moments[bucket, 0] += weight
                moments[bucket, 1] += weight * mean
                moments[bucket, 2] += weight * (variances[k] + mean * mean)
            end = _merge_faint(moments, components, classes, begin + n_kept)
            unpack(components, begin, end - begin, 1.0, u_min, terms)
            floor = sums_at(terms, end - begin, u_min)[0]
            mass = sums_at(terms, end - begin, u_max)[0] - floor
            if not cut > FAINT * max(mass, LEAST_MASS):
                break
            cut = 0.5 * FAINT * max(mass, LEAST_MASS)
        if mass > LEAST_MASS:
            offsets[row + 1] = end
            norms[row, 0], norms[row, 1] = mass, floor / mass
        elif not math.isnan(mass):
            norms[row, 0] = 0.0
