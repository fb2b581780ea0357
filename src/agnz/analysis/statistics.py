"""Statistics of a sample, each with its bootstrap standard error.

The bootstrap of a mean or a median has a closed form, which is what endless resampling would give. The
others are resampled with a fixed seed.
"""

from typing import NamedTuple

import numpy as np

from agnz.analysis.distribution import Sorted
from agnz.core.arrays import Floats, Ints

RESAMPLES = 200
_RESAMPLED_CELLS = 500


class Estimate(NamedTuple):
    """A figure and its bootstrap standard error. Both are NaN where no row bears on it."""

    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.error * factor)


UNKNOWN = Estimate(float("nan"), float("nan"))


class Mean:
    """A running mean. The mean of booleans is a share."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = self._sum_of_squares = 0.0

    def add(self, values: np.ndarray) -> None:
        self.count += len(values)
        if values.dtype == bool:
            total = squares = float(np.count_nonzero(values))
        else:
            total, squares = float(values.sum()), float(np.square(values).sum())
        self._sum += total
        self._sum_of_squares += squares

    def estimate(self) -> Estimate:
        if not self.count:
            return UNKNOWN
        mean = self._sum / self.count
        variance = max(self._sum_of_squares / self.count - mean**2, 0.0)
        return Estimate(mean, (variance / self.count) ** 0.5)


def share(hits: float, total: float) -> Estimate:
    if not total:
        return UNKNOWN
    fraction = float(hits / total)
    return Estimate(fraction, float(fraction * (1 - fraction) / total) ** 0.5)


def median(sample: Sorted) -> Estimate:
    """The median of unweighted rows, with the error of Maritz & Jarrett (1978)."""
    from scipy.special import betainc

    if not (count := sample.total):
        return UNKNOWN
    cumulative = np.cumsum(sample.weights)
    middle = np.searchsorted(cumulative, [np.ceil(count / 2), np.floor(count / 2) + 1])
    value = sample.values[middle].mean()
    # The chance that a resample's median is each of the values.
    chance = np.diff(betainc((count + 1) / 2, (count + 1) / 2, cumulative / count), prepend=0.0)
    offset = sample.values - (chance * sample.values).sum()
    return Estimate(float(value), float((chance * offset**2).sum() ** 0.5))


def ks_distance(sample: Sorted, expected: Floats) -> float:
    """The largest gap between a sample's CDF and a continuous one, given at the sample's values."""
    after = np.cumsum(sample.weights) / sample.total
    return float(max((after - expected).max(), (expected - after + sample.weights / sample.total).max()))


def ks_two_samples(first: Sorted, second: Sorted) -> float:
    points = np.union1d(first.values, second.values)
    one, other = (part.weight_below(points, inclusive=True) / part.total for part in (first, second))
    return float(np.abs(one - other).max())


def ks_p_value(distance: float, count: float) -> float:
    from scipy.stats import kstwo

    return float(kstwo.sf(distance, max(round(count), 1)))


def ks_from_uniform(sample: Sorted) -> Estimate:
    if not sample.total:
        return UNKNOWN
    starts = _coarse_cells(sample.weights)
    counts = _resample(np.add.reduceat(sample.weights, starts), np.random.default_rng(0))
    ends = np.append(starts[1:], len(sample.values)) - 1
    after = counts.cumsum(axis=1) / sample.total
    gaps = np.maximum(after - sample.values[ends], sample.values[starts] - after + counts / sample.total)
    return Estimate(ks_distance(sample, sample.values), float(gaps.max(axis=1).std()))


def area_under_roc(members: Sorted, others: Sorted) -> Estimate:
    """The chance that a member outscores another row, ties counting half."""
    if not members.total or not others.total:
        return UNKNOWN
    scores = np.union1d(members.values, others.values)
    ours, theirs = (
        np.diff(part.weight_below(scores, inclusive=True), prepend=0.0) for part in (members, others)
    )
    starts = _coarse_cells(ours / members.total + theirs / others.total)
    rng = np.random.default_rng(0)
    resampled = (_resample(np.add.reduceat(counts, starts), rng) for counts in (ours, theirs))
    return Estimate(float(_area(ours, theirs)), float(_area(*resampled).std()))


def _area(members: np.ndarray, others: np.ndarray) -> Floats:
    beaten = others.cumsum(axis=-1) - others / 2
    return (members * beaten).sum(axis=-1) / members.sum(axis=-1) / others.sum(axis=-1)


def _coarse_cells(weights: Floats) -> Ints:
    """Where runs of about equal weight start: few enough to resample quickly."""
    before = (np.cumsum(weights) - weights) / weights.sum()
    return np.unique(np.floor(before * _RESAMPLED_CELLS), return_index=True)[1]


def _resample(counts: Floats, rng: np.random.Generator) -> Ints:
    return rng.multinomial(round(counts.sum()), counts / counts.sum(), RESAMPLES)
