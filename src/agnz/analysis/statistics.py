"""Statistics of a stream of rows, in bounded memory, each with its bootstrap standard error.

The bootstrap of a mean, a median or a ROC area has a closed form, which is what endless resampling would
give. The KS distance is resampled with a fixed seed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints

EXACT_ROWS = 100_000
CELLS = 1 << 16


class Scale(NamedTuple):
    """An increasing map from values to [0, 1], whose equal steps are the cells of a large sample."""

    to_unit: Callable[[Floats], Floats]
    from_unit: Callable[[Floats], Floats]


def _logit_to_unit(probability: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return (np.log(probability) - np.log1p(-probability)) / 74 + 0.5


UNIFORM = Scale(lambda value: value, lambda unit: unit)
# Cells 0.04% wide, for either sign, from 1e-4 to 20.
RELATIVE = Scale(
    lambda value: np.arcsinh(value / 1e-4) / 26 + 0.5, lambda unit: 1e-4 * np.sinh(26 * unit - 13)
)
# Confident classifiers crowd their probabilities against 0 and 1.
LOGIT = Scale(_logit_to_unit, lambda unit: 1 / (1 + np.exp(37 - 74 * unit)))


class Sorted(NamedTuple):
    """Distinct values in increasing order, with the weight of each."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> Sorted:
        distinct, position = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(position, weights, len(distinct)).astype(float))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def weight_below(self, points: Floats, *, inclusive: bool) -> Floats:
        cumulative = np.concatenate([[0.0], np.cumsum(self.weights)])
        return cumulative[np.searchsorted(self.values, points, "right" if inclusive else "left")]

    def below(self, limit: float) -> Sorted:
        kept = self.values < limit
        return Sorted(self.values[kept], self.weights[kept])

    def histogram(self, edges: Floats) -> Floats:
        return np.histogram(self.values, edges, weights=self.weights)[0]


class Distribution:
    """Keeps every value up to `EXACT_ROWS` of them, and past that their counts in 65,536 cells."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._pending: list[tuple[Floats, Floats]] = []
        self._cells: Floats | None = None
        self.count = 0

    def add(self, values: Floats, weights: Floats | None = None) -> None:
        """Take in finite `values`, each of weight 1 unless `weights` says otherwise."""
        if not len(values):
            return
        self.count += len(values)
        self._pending.append((values, np.broadcast_to(1.0, len(values)) if weights is None else weights))
        if self.count <= EXACT_ROWS:
            return
        if self._cells is None:
            self._cells = np.zeros(CELLS)
        for held, held_weights in self._pending:
            cell = np.clip(self._scale.to_unit(held) * CELLS, 0, CELLS - 1).astype(np.intp)
            np.add.at(self._cells, cell, np.ascontiguousarray(held_weights))
        self._pending.clear()

    def sorted(self) -> Sorted:
        if self._cells is not None:
            filled = np.flatnonzero(self._cells)
            return Sorted.of(self._scale.from_unit((filled + 0.5) / CELLS), self._cells[filled])
        if not self._pending:
            return Sorted(np.empty(0), np.empty(0))
        values, weights = zip(*self._pending, strict=True)
        return Sorted.of(np.concatenate(values), np.concatenate(weights))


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
    # Runs of about equal weight, few enough to resample quickly.
    before = (np.cumsum(sample.weights) - sample.weights) / sample.total
    starts = np.unique(np.floor(before * _RESAMPLED_CELLS), return_index=True)[1]
    shares = np.add.reduceat(sample.weights, starts) / sample.total
    counts = np.random.default_rng(0).multinomial(round(sample.total), shares, RESAMPLES)
    ends = np.append(starts[1:], len(sample.values)) - 1
    after = counts.cumsum(axis=1) / sample.total
    gaps = np.maximum(after - sample.values[ends], sample.values[starts] - after + counts / sample.total)
    return Estimate(ks_distance(sample, sample.values), float(gaps.max(axis=1).std()))


def area_under_roc(members: Sorted, others: Sorted) -> Estimate:
    """The chance that a member outscores another row, ties counting half, with DeLong's (1988) error."""
    if not members.total or not others.total:
        return UNKNOWN
    variance = 0.0
    for ours, theirs in ((others, members), (members, others)):
        below, through = (theirs.weight_below(ours.values, inclusive=ties) for ties in (False, True))
        beaten = (below + through) / (2 * theirs.total)
        area = float(np.average(beaten, weights=ours.weights))
        variance += float(np.average((beaten - area) ** 2, weights=ours.weights)) / ours.total
    return Estimate(area, variance**0.5)


def _uniform(row_numbers: Ints) -> Floats:
    """A fixed pseudo-random number from 0 to 1 for each row, by SplitMix64's mixing."""
    mixed = (row_numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed ^ (mixed >> np.uint64(31))) / 2.0**64


class Reservoir:
    """Holds the `size` rows of least random number over weight, so the sample does not depend on the blocks.

    This is priority sampling: a kept row stands for a weight of at least `1 / cutoff`.
    """

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._parts: list[list[np.ndarray]] = []
        self.cutoff = np.inf
        self.seen = 0

    def offer(
        self, count: int, columns_of: Callable[[Ints], list[np.ndarray]], weights: Floats | float = 1.0
    ) -> None:
        """Offer the next `count` rows. `columns_of` is asked for those, counted from 0, that may stay."""
        with np.errstate(over="ignore"):
            keys = _uniform(np.arange(self.seen, self.seen + count)) / weights
        rows = np.flatnonzero(keys < self.cutoff)
        if len(rows):
            self._parts.append([keys[rows], *columns_of(rows)])
        self.seen += count
        self._held += len(rows)
        if self._held > 1.5 * self._size:
            self._thin()

    def columns(self) -> list[np.ndarray]:
        """The sample, in the order offered; an empty list if nothing was."""
        self._thin()
        return self._parts[0][1:] if self._parts else []

    def _thin(self) -> None:
        if not self._parts:
            return
        columns = [np.concatenate(pieces) for pieces in zip(*self._parts, strict=True)]
        if self._held > self._size:
            self.cutoff, self._held = float(np.partition(columns[0], self._size)[self._size]), self._size
            columns = [column[columns[0] < self.cutoff] for column in columns]
        self._parts = [columns]


def posterior_peak(
    log_likelihood: Callable[[Floats], float],
    slope_and_information: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    *,
    step_size: Callable[[Floats], float] = lambda step: 1.0,
) -> tuple[Floats, float, Floats]:
    """The position, ln height and precision of a posterior whose prior is N(0, 1), by Fisher scoring.

    A step is cut to a `step_size` of 1, and then halved until it climbs.
    """
    position, height = start, log_likelihood(start) - float(start @ start) / 2
    for _ in range(50):
        slope, information = slope_and_information(position)
        gradient, precision = slope - position, information + np.eye(len(start))
        step = np.linalg.solve(precision, gradient)
        if gradient @ step < 1e-2:
            break
        step /= max(1.0, step_size(step))
        for _ in range(30):
            point = position + step
            if (reached := log_likelihood(point) - float(point @ point) / 2) > height:
                break
            step /= 2
        else:
            break
        position, height = point, reached
    return position, height, precision
