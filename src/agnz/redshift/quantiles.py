"""p(z) in its compact form: the same quantiles of every row.

Between them the CDF is a rational quadratic spline (Gregory and Delbourgo 1982), which rises for any
positive slopes and inverts in closed form. Across the gap between two peaks it keeps the probability close
to them, where a polynomial would spread it out.
"""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.jit import inline, kernel
from agnz.core.threads import map_ranges
from agnz.redshift.base import ROWS_PER_TASK, Description, Questions, RedshiftPDF, for_kernel
from agnz.redshift.table import CDF, DENSITY, Table, Z, crps, find_peaks

_TAIL = np.array([2e-5, 6e-5, 1.8e-4, 5e-4, 0.00135, 0.0028, 0.005, 0.008, 0.012, 0.018])
LEVELS = np.concatenate([_TAIL, np.arange(2, 79) / 80, 1 - _TAIL[::-1]])
"""Steps of 1/80, and finer ones in the tails: 97 levels, or 388 bytes a row."""

CDF_ERROR_BOUND = 0.013
"""The widest step plus the error of the quantiles, since both CDFs rise through the same points."""


class QuantilePDF(RedshiftPDF):
    """A smooth, rising CDF through `quantiles` (n, m; float32) at `levels` (m,), from z_min to z_max.

    A row with any quantile that is not finite has no p(z).
    """

    def __init__(
        self, quantiles: ArrayLike, *, z_min: float, z_max: float, levels: ArrayLike = LEVELS
    ) -> None:
        super().__init__(z_min, z_max)
        self.levels: Floats = for_kernel(levels)
        steps = np.diff(self.levels.ravel(), prepend=0.0, append=1.0)
        if self.levels.ndim != 1 or self.levels.size == 0 or not np.all(steps > 0):
            raise AgnzError("the levels of the quantiles must increase, and lie strictly between 0 and 1")
        stored = for_kernel(quantiles, np.float32)
        if stored.ndim != 2 or stored.shape[1] != len(self.levels):
            raise AgnzError(f"expected quantiles of shape (rows, {len(self.levels)}), not {stored.shape}")
        if not (is_finite := np.isfinite(stored)).all():
            stored = np.where(is_finite.all(axis=1, keepdims=True), stored, np.float32(np.nan))
        if np.any(stored[:, 1:] < stored[:, :-1]):
            raise AgnzError("each row's quantiles must be in increasing order")
        self.quantiles: Floats = stored

    @classmethod
    def from_pdf(cls, pdf: RedshiftPDF) -> Self:
        """The compact form of any batch. Its CDF is within `CDF_ERROR_BOUND` of the original's."""
        quantiles = pdf.quantile(LEVELS, exact=False).astype(np.float32)
        return cls(np.maximum.accumulate(quantiles, axis=1), z_min=pdf.z_min, z_max=pdf.z_max)

    @classmethod
    def from_grid(cls, z: ArrayLike, density: ArrayLike) -> Self:
        """From unnormalised densities (n, m), linear between the redshifts `z` (m,), within the same bound.

        A row that is all zero, or holds a NaN, has no p(z). Negative values count as zero.
        """
        z, density = for_kernel(z), np.maximum(for_kernel(density), 0.0)
        if z.ndim != 1 or len(z) < 2 or not np.all(np.diff(z) > 0):
            raise AgnzError("the grid of a p(z) must be two or more redshifts in increasing order")
        if density.shape[1:] != z.shape:
            raise AgnzError(f"expected densities of shape (rows, {len(z)}), not {density.shape}")
        quantiles = np.full((len(density), len(LEVELS)), np.nan, np.float32)
        _quantiles_of_grid(z, density, LEVELS, quantiles)
        return cls(quantiles, z_min=z[0], z_max=z[-1])

    def __len__(self) -> int:
        return len(self.quantiles)

    @property
    def is_valid(self) -> Bools:
        return ~np.isnan(self.quantiles[:, 0])

    def _holding(self, quantiles: Floats) -> Self:
        batch = copy(self)
        batch.quantiles = quantiles
        return batch

    def _form(self) -> tuple[Any, ...]:
        return *super()._form(), self.levels.tobytes()

    def _take(self, rows: Ints) -> Self:
        return self._holding(self.quantiles[rows])

    def _join(self, batches: Sequence[Self]) -> Self:
        return self._holding(np.concatenate([batch.quantiles for batch in batches]))

    def _over_rows(self, work: Any, *arguments: Any) -> None:
        stored, n_knots = for_kernel(self.quantiles, np.float32), len(self.levels) + 2

        def on_range(start: int, stop: int) -> None:
            table = Table.of(n_knots)
            table.values[CDF, 1:n_knots] = [*self.levels, 1.0]
            work(start, stop, stored, table, self.z_min, self.z_max, *arguments)

        map_ranges(on_range, len(self), ROWS_PER_TASK)

    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        out = np.zeros((len(self), z.shape[1]))
        self._over_rows(_evaluate_rows, z, cumulative, out)
        return out

    def _describe(self, questions: Questions) -> Description:
        out = questions.unanswered(len(self))
        self._over_rows(_describe_rows, questions.levels, questions.truths, out)
        return out._replace(bins=self.bin_probabilities(questions.edges)) if len(questions.edges) else out


@inline
def _set_knots(stored: Floats, row: int, z_min: float, z_max: float, table: Floats) -> None:
    """Fill the Z and DENSITY rows of a table whose CDF row holds 0, the levels and 1."""
    last = stored.shape[1] + 1
    # Rounding can make neighbouring quantiles equal, or push one out of range.
    gap = 1e-12 * max(abs(z_min), abs(z_max))
    table[Z, 0], table[Z, last] = z_min, z_max
    for knot in range(1, last):
        table[Z, knot] = min(
            max(stored[row, knot - 1], table[Z, knot - 1] + gap), z_max - (last - knot) * gap
        )
    for knot in range(1, last):
        left, right = table[Z, knot] - table[Z, knot - 1], table[Z, knot + 1] - table[Z, knot]
        before, after = table[CDF, knot] - table[CDF, knot - 1], table[CDF, knot + 1] - table[CDF, knot]
        table[DENSITY, knot] = (before * right * right + after * left * left) / (
            left * right * (left + right)
        )
    table[DENSITY, 0] = _secant(table, 0) ** 2 / table[DENSITY, 1]
    table[DENSITY, last] = _secant(table, last - 1) ** 2 / table[DENSITY, last - 1]


@inline
def _secant(table: Floats, knot: int) -> float:
    return (table[CDF, knot + 1] - table[CDF, knot]) / (table[Z, knot + 1] - table[Z, knot])


@inline
def _find(table: Floats, n_knots: int, row: int, wanted: float, knot: int) -> int:
    """The interval that holds `wanted`, starting from the last one used."""
    if table[row, knot] > wanted:
        knot = 0
    while knot < n_knots - 2 and table[row, knot + 1] < wanted:
        knot += 1
    return knot


@inline
def _at(table: Floats, knot: int, z: float, is_cdf: bool) -> float:
    t = (z - table[Z, knot]) / (table[Z, knot + 1] - table[Z, knot])
    secant, left, right = _secant(table, knot), table[DENSITY, knot], table[DENSITY, knot + 1]
    rising, falling = t * (secant * t + left * (1.0 - t)), (1.0 - t) * (secant * (1.0 - t) + right * t)
    if is_cdf:
        return table[CDF, knot] + (table[CDF, knot + 1] - table[CDF, knot]) * rising / (rising + falling)
    blend = right * t * t + 2.0 * secant * t * (1.0 - t) + left * (1.0 - t) ** 2
    return blend * (secant / (rising + falling)) ** 2


@inline
def _quantile(table: Floats, knot: int, level: float) -> float:
    share = (level - table[CDF, knot]) / (table[CDF, knot + 1] - table[CDF, knot])
    secant = _secant(table, knot)
    # The odds t / (1 - t) solve a quadratic; each branch avoids a cancellation.
    tilt = (1.0 - share) * table[DENSITY, knot] - share * table[DENSITY, knot + 1]
    root = abs(tilt) + math.sqrt(tilt * tilt + 4.0 * share * (1.0 - share) * secant * secant)
    if tilt > 0.0:
        t = 2.0 * share * secant / (2.0 * share * secant + root)
    else:
        t = root / (root + 2.0 * (1.0 - share) * secant)
    return (1.0 - t) * table[Z, knot] + t * table[Z, knot + 1]


@kernel
def _evaluate_rows(
    start: int,
    stop: int,
    stored: Floats,
    room: Table,
    z_min: float,
    z_max: float,
    points: Floats,
    is_cdf: bool,
    out: Floats,
) -> None:
    """The CDF or density at `points`: one row of them for all, or one for each."""
    table, n_knots = room.values, stored.shape[1] + 2
    for row in range(start, stop):
        if math.isnan(stored[row, 0]):
            continue
        _set_knots(stored, row, z_min, z_max, table)
        knot, mine = np.int64(0), min(row, len(points) - 1)
        for j in range(points.shape[1]):
            knot = _find(table, n_knots, Z, points[mine, j], knot)
            out[row, j] = _at(table, knot, points[mine, j], is_cdf)


@kernel
def _describe_rows(
    start: int,
    stop: int,
    stored: Floats,
    room: Table,
    z_min: float,
    z_max: float,
    wanted: Floats,
    truths: Floats,
    out: Description,
) -> None:
    """All but the bins."""
    table, n_knots = room.values, stored.shape[1] + 2
    for row in range(start, stop):
        if math.isnan(stored[row, 0]):
            continue
        _set_knots(stored, row, z_min, z_max, table)
        knot, mine = np.int64(0), min(row, len(wanted) - 1)
        for j in range(wanted.shape[1]):
            knot = _find(table, n_knots, CDF, wanted[mine, j], knot)
            out.quantiles[row, j] = _quantile(table, knot, wanted[mine, j])
        if truths.shape[1] or out.peaks.shape[1]:
            # The table's quintics rise only while their slopes stay under twice the secant.
            for k in range(n_knots - 1):
                steepest = 2.0 * _secant(table, k)
                table[DENSITY, k] = min(table[DENSITY, k], steepest)
                table[DENSITY, k + 1] = min(table[DENSITY, k + 1], steepest)
        for j in range(truths.shape[1]):
            out.scores[row, j] = crps(truths[min(row, len(truths) - 1), j], room, n_knots)
        if out.peaks.shape[1]:
            find_peaks(room, n_knots, out.peaks.shape[1] // 3, out.peaks, row)


@kernel
def _quantiles_of_grid(z: Floats, density: Floats, levels: Floats, quantiles: Floats) -> None:
    """Exact quantiles of densities that are linear between the redshifts `z`. Skips rows of no area."""
    below = np.zeros(len(z))
    for row in range(len(density)):
        for k in range(1, len(z)):
            below[k] = below[k - 1] + 0.5 * (density[row, k - 1] + density[row, k]) * (z[k] - z[k - 1])
        if not 0.0 < below[-1] < math.inf:
            continue
        k = 0
        for j in range(len(levels)):
            area = levels[j] * below[-1]
            while below[k + 1] < area:
                k += 1
            rest, left = area - below[k], density[row, k]
            slope = (density[row, k + 1] - left) / (z[k + 1] - z[k])
            quantiles[row, j] = z[k] + 2.0 * rest / (
                left + math.sqrt(max(left * left + 2.0 * slope * rest, 0.0))
            )
