"""A fair sample of a stream of rows, of bounded size."""

from collections.abc import Callable

import numpy as np

from agnz.core.arrays import Ints


def priorities(row_numbers: Ints) -> np.ndarray:
    """A fixed pseudo-random order of the rows (SplitMix64's mixing), the same in every run."""
    mixed = (row_numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


class Reservoir:
    """Holds the `size` rows that come first in that order, so the sample does not depend on the blocks."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._parts: list[list[np.ndarray]] = []
        self._cutoff = np.uint64(2**64 - 1)
        self.seen = 0

    def offer(self, count: int, columns_of: Callable[[Ints], list[np.ndarray]]) -> None:
        """Offer the next `count` rows. `columns_of` is asked for those, counted from 0, that may stay."""
        rows = np.flatnonzero(priorities(np.arange(self.seen, self.seen + count)) <= self._cutoff)
        if len(rows):
            self._parts.append([self.seen + rows, *columns_of(rows)])
        self.seen += count
        self._held += len(rows)
        if self._held > 1.5 * self._size:
            self._thin()

    def columns(self) -> list[np.ndarray]:
        """The sample, in the order offered; an empty list if nothing was."""
        self._thin()
        return self._parts[0][1:] if self._parts else []

    def _thin(self) -> None:
        if self._held > self._size:
            order = priorities(np.concatenate([part[0] for part in self._parts]))
            self._cutoff, self._held = np.partition(order, self._size - 1)[self._size - 1], self._size
            for part in self._parts:
                kept = priorities(part[0]) <= self._cutoff
                part[:] = [column[kept] for column in part]
        if len(self._parts) > 1:
            self._parts = [[np.concatenate(pieces) for pieces in zip(*self._parts, strict=True)]]
