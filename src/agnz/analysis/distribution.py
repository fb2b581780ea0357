"""The distribution of one number over any count of rows, in bounded memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats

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
