"""What every batch of p(z) offers, whatever its stored form."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError

ROWS_PER_TASK = 4096
LISTED_PEAKS = 4


@dataclass(frozen=True)
class Peaks:
    """The runs of redshift over which the density exceeds the uniform one, 1 / (z_max - z_min).

    `z`, `probability` and `fwhm` are (n, max_peaks), the most probable run first, padded with NaN. A width
    spans the outermost points of its run at half the run's maximum. A row with no p(z) has no peaks.
    """

    count: Ints
    z_peak: Floats
    """The highest point of the whole density, which need not lie in the most probable run."""
    z: Floats
    probability: Floats
    fwhm: Floats


TABLE_ONLY, SINGLE, DOUBLE = range(3)
"""Whether quantiles and bins are read from a row's table, or refined in single or double precision."""


class Description(NamedTuple):
    """The answers to `Questions`. `peaks` holds count, z_peak, then z, probability and FWHM of each."""

    quantiles: Floats
    bins: Floats
    scores: Floats
    peaks: Floats


class Questions(NamedTuple):
    """What one pass over each row answers. `levels` and `truths` are (n, m), or (1, m) for all rows alike."""

    levels: Floats = np.empty((1, 0))
    edges: Floats = np.empty(0)
    truths: Floats = np.empty((1, 0))
    max_peaks: int = 0
    refinement: int = TABLE_ONLY

    def unanswered(self, n_rows: int) -> Description:
        peak_columns = 2 + 3 * self.max_peaks if self.max_peaks else 0
        widths = (self.levels.shape[1], max(len(self.edges) - 1, 0), self.truths.shape[1], peak_columns)
        return Description(*(np.full((n_rows, width), np.nan) for width in widths))


def _checked_edges(edges: ArrayLike) -> Floats:
    found = for_kernel(edges)
    if found.ndim != 1 or found.size < 2 or not np.all(found[1:] >= found[:-1]):
        raise AgnzError("bin edges must be two or more redshifts in increasing order")
    return found


def _checked_levels(levels: Floats) -> Floats:
    if np.any((levels < 0) | (levels > 1)):
        raise AgnzError("quantile levels are fractions from 0 to 1, such as 0.16 and 0.84")
    return levels


def for_kernel(values: ArrayLike, dtype: type = np.float64) -> Any:
    """The one array layout that the kernels are compiled for; masked cells become NaN."""
    if type(values) is np.ndarray and values.dtype == dtype and values.flags.carray:
        return values
    if hasattr(values, "mask") and hasattr(values, "filled"):
        values = values.astype(dtype).filled(np.nan)  # type: ignore[union-attr]
    return np.require(values, dtype, ["C", "W", "A", "E"])


class RedshiftPDF(ABC):
    """One p(z) for each of n rows, normalised on [z_min, z_max] and zero outside.

    A row with no p(z) gives NaN from every method, as does a NaN argument. Methods that take a grid of m
    values shared by all rows return (n, m), or (n,) for a scalar. Their `_at` forms take one value for each
    row, (n,), or several, (n, m), and return that shape.
    """

    def __init__(self, z_min: float, z_max: float) -> None:
        if not -np.inf < z_min < z_max < np.inf:
            raise AgnzError(f"p(z) needs a finite range with z_min < z_max, not {z_min} to {z_max}")
        self.z_min, self.z_max = float(z_min), float(z_max)

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def is_valid(self) -> Bools:
        """Which rows have a p(z)."""

    @abstractmethod
    def _take(self, rows: Ints) -> Self: ...

    @abstractmethod
    def _join(self, batches: Sequence[Self]) -> Self:
        """The batches, which share this one's `_form`, end to end."""

    @abstractmethod
    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        """CDF or density at (1, m) or (n, m) redshifts within the range."""

    @abstractmethod
    def _describe(self, questions: Questions) -> Description: ...

    def _form(self) -> tuple[Any, ...]:
        return type(self), self.z_min, self.z_max

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} rows on {self.z_min:g} <= z <= {self.z_max:g}>"

    def __getitem__(self, rows: Any) -> Self:
        """A batch of the rows that a slice, mask or indices pick; an integer gives a batch of one."""
        if isinstance(rows, slice):
            return self._take(np.arange(*rows.indices(len(self))))
        if isinstance(rows, int | np.integer):
            return self._take(np.array([range(len(self))[rows]]))
        return self._take(np.arange(len(self))[rows])

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Batches of one form and range, end to end."""
        if len({batch._form() for batch in batches}) != 1:
            raise AgnzError("give one or more batches of p(z) with the same form, range and classes")
        return batches[0] if len(batches) == 1 else batches[0]._join(batches)

    def density(self, z: ArrayLike) -> Floats:
        """The probability per unit redshift on a shared grid."""
        return self._anywhere(*self._shared(z), cumulative=False)

    def density_at(self, z: ArrayLike) -> Floats:
        return self._anywhere(*self._by_row(z), cumulative=False)

    def cdf(self, z: ArrayLike) -> Floats:
        """The probability below each redshift of a shared grid."""
        return self._anywhere(*self._shared(z), cumulative=True)

    def cdf_at(self, z: ArrayLike) -> Floats:
        """At the true redshifts, this is the probability integral transform."""
        return self._anywhere(*self._by_row(z), cumulative=True)

    def probability(self, lo: ArrayLike | None = None, hi: ArrayLike | None = None) -> Floats:
        """(n,): P(lo < z < hi). Each bound is one number, one for each row, or None for no bound."""
        lo, hi = -np.inf if lo is None else lo, np.inf if hi is None else hi
        bounds = np.stack([self._one_each(lo), self._one_each(hi)], axis=1)
        if np.any(bounds[:, 0] > bounds[:, 1]):
            raise AgnzError("the lower bound of a redshift range must not exceed the upper one")
        below = self.cdf_at(bounds)
        return np.maximum(below[:, 1] - below[:, 0], 0.0)

    def bin_probabilities(self, edges: ArrayLike, *, exact: bool = True) -> Floats:
        """(n, len(edges) - 1): the probability between successive edges, which may be infinite.

        With hundreds of edges, `exact=False` is far faster. It is good to about 1e-4, so far tails are empty.
        """
        edges = _checked_edges(edges)
        if not exact:
            return self._describe(Questions(edges=edges.clip(self.z_min, self.z_max))).bins
        masses = np.diff(self.cdf(edges), axis=1)
        return np.maximum(masses, 0.0, out=masses)

    def quantile(self, q: ArrayLike, *, exact: bool = True) -> Floats:
        """The redshifts below which the shares `q` of the probability lie.

        With many levels, `exact=False` is far faster. It is good to about 1e-4 in probability.
        """
        return self._quantiles(*self._shared(q), DOUBLE if exact else TABLE_ONLY)

    def quantile_at(self, q: ArrayLike) -> Floats:
        return self._quantiles(*self._by_row(q), DOUBLE)

    def sample(self, n: int = 1, seed: int | np.random.Generator | None = None) -> Floats:
        """(rows, n): independent draws from each p(z)."""
        if n < 0:
            raise AgnzError(f"the number of draws cannot be negative, but is {n}")
        return self.quantile_at(np.random.default_rng(seed).random((len(self), n)))

    def peaks(self, *, max_peaks: int = LISTED_PEAKS) -> Peaks:
        """Count every peak, and describe the `max_peaks` most probable."""
        return self.summary([], max_peaks=max_peaks)[1]

    def summary(self, q: ArrayLike, *, max_peaks: int = LISTED_PEAKS) -> tuple[Floats, Peaks]:
        """`quantile(q)` and `peaks()`, for little more than the cost of one."""
        return self.describe(q, max_peaks=max_peaks, exact=True)[:2]

    def describe(
        self,
        q: ArrayLike,
        edges: ArrayLike | None = None,
        *,
        max_peaks: int = LISTED_PEAKS,
        exact: bool = False,
    ) -> tuple[Floats, Peaks, Floats]:
        """`quantile(q)`, `peaks()` and `bin_probabilities(edges)` from one pass, as `predict` reports them.

        Unless `exact`, the quantiles are good to 0.001 (1 + z), and the probabilities to 1e-5.
        """
        if max_peaks < 1:
            raise AgnzError(f"max_peaks must be at least 1, not {max_peaks}")
        levels, shape = self._shared(q)
        edges = np.empty(0) if edges is None else _checked_edges(edges).clip(self.z_min, self.z_max)
        questions = Questions(
            _checked_levels(levels), edges, max_peaks=max_peaks, refinement=DOUBLE if exact else SINGLE
        )
        quantiles, bins, _, found = self._describe(questions)
        count = np.fmax(found[:, 0], 0).astype(np.int16)
        peaks = Peaks(count, found[:, 1], found[:, 2::3], found[:, 3::3], found[:, 4::3])
        return quantiles.reshape(shape), peaks, bins

    def crps(self, z: ArrayLike) -> Floats:
        """The continuous ranked probability score against each row's true redshift, in or out of range."""
        truths, shape = self._by_row(z)
        return self._describe(Questions(truths=truths)).scores.reshape(shape)

    def _shared(self, values: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """The values as (1, m), and the shape of the answer."""
        grid = for_kernel(values)
        return grid.reshape(1, grid.size), (len(self), *grid.shape)

    def _one_each(self, values: ArrayLike) -> Floats:
        column, shape = self._by_row(values)
        if len(shape) != 1:
            raise AgnzError(f"expected one value, or one for each of {len(self)} rows, not shape {shape}")
        return column[:, 0]

    def _by_row(self, values: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """The values as (n, m), and the shape of the answer."""
        given = for_kernel(values)
        if given.ndim == 0:
            given = np.full(len(self), given)
        if given.ndim > 2 or len(given) != len(self):
            raise AgnzError(f"expected values for each of {len(self)} rows, not shape {given.shape}")
        return (given.reshape(-1, 1) if given.ndim == 1 else given), given.shape

    def _anywhere(self, z: Floats, shape: tuple[int, ...], *, cumulative: bool) -> Floats:
        values = self._evaluate(np.clip(z, self.z_min, self.z_max), cumulative=cumulative)
        below, above = (z <= self.z_min, z >= self.z_max) if cumulative else (z < self.z_min, z > self.z_max)
        for outside, value in ((below, 0.0), (above, float(cumulative)), (np.isnan(z), np.nan)):
            if len(z) == len(self):
                values[outside] = value
            else:
                values[:, outside[0]] = value
        values[~self.is_valid] = np.nan
        return values.reshape(shape)

    def _quantiles(self, levels: Floats, shape: tuple[int, ...], refinement: int) -> Floats:
        questions = Questions(_checked_levels(levels), refinement=refinement)
        return self._describe(questions).quantiles.reshape(shape)
