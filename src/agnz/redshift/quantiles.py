"""p(z) in its compact form: the same quantiles of every row."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.threads import map_ranges
from agnz.redshift import spline
from agnz.redshift.base import ROWS_PER_TASK, RedshiftPDF, Survey, for_kernel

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
        quantiles = pdf._survey(LEVELS[None], Survey.of(len(pdf)), exact=False).astype(np.float32)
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
        spline.quantiles_of_grid(z, density, LEVELS, quantiles)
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
        given = (for_kernel(self.quantiles, np.float32), for_kernel(self.levels), self.z_min, self.z_max)
        map_ranges(lambda start, stop: work(start, stop, *given, *arguments), len(self), ROWS_PER_TASK)

    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        out = np.zeros((len(self), z.shape[1]))
        self._over_rows(spline.evaluate, z, cumulative, out)
        return out

    def _survey(self, levels: Floats, survey: Survey, *, exact: bool = True) -> Floats:
        quantiles = np.full((len(self), levels.shape[1]), np.nan)
        self._over_rows(spline.survey, levels, quantiles, *survey)
        return quantiles
