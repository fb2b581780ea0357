"""A fair sample of a stream of rows, of bounded size."""

from collections.abc import Callable

import numpy as np

from agnz.core.arrays import Floats, Ints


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
