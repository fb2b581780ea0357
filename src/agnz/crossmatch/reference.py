"""The catalogue that is searched for counterparts. It passes by in chunks and is never held whole."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from agnz.catalogue import Source
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy
from agnz.core.threads import ordered_map
from agnz.crossmatch.cones import ConeIndex, Cones, Pairs
from agnz.crossmatch.coordinates import PositionColumns, find_positions
from agnz.crossmatch.options import MatchOptions, Progress
from agnz.crossmatch.wise import ReferencePhotometry

Summary = TypeVar("Summary")

CHUNK_ROWS = 2**16
SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Candidates(Pairs):
    """Pairs with the reference row's magnitude, and whether it passes the signal-to-noise cut."""

    magnitude: Floats
    passes_cut: Bools


def is_path(source: Any) -> bool:
    """Whether this names one or more files, rather than being a table."""
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


class InMemory:
    """A table, read as a file is."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.schema, self.n_rows = table, table.schema, len(table)

    def head(self, n: int) -> pa.Table:
        return self._table.slice(0, n)

    def chunks(self, rows: int, columns: Sequence[str]) -> Iterator[pa.Table]:
        table = self._table.select(columns)
        return (table.slice(start, rows) for start in range(0, max(len(table), 1), rows))


def find_reference_positions(schema: pa.Schema, options: MatchOptions) -> PositionColumns:
    return find_positions(
        schema, options.reference_ra, options.reference_dec, remedy="--reference-ra and --reference-dec"
    )


class LocalReference:
    """A file, many files or a table. `n_rows` is known once it has been searched."""

    def __init__(
        self, source: Source | InMemory, positions: PositionColumns, name: str, progress: Progress
    ) -> None:
        self._source, self._progress = source, progress
        self.schema, self.n_rows, self.positions, self.name = source.schema, source.n_rows, positions, name

    def around(self, cones: Cones) -> LocalReference:
        """A local catalogue that holds every row in the cones, as an archive's `around` gives."""
        return self

    def _chunks(self, description: str, columns: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        start = 0
        with self._progress(description, self.n_rows) as advance:
            for chunk in self._source.chunks(CHUNK_ROWS, list(dict.fromkeys(columns))):
                yield start, chunk
                start += len(chunk)
                advance(len(chunk))
        self.n_rows = start

    def search(
        self, cones: Cones, photometry: ReferencePhotometry, reduce: Callable[[Candidates], Summary]
    ) -> Iterator[Summary]:
        """`reduce` of the candidates in each chunk, in order; it runs on the worker threads."""
        index = ConeIndex(cones)

        def search_chunk(item: tuple[int, pa.Table]) -> Summary:
            start, chunk = item
            pairs = index.find(*self.positions.read(chunk))
            magnitude, passes = (
                photometry.magnitudes(chunk)[pairs.row],
                photometry.passes_cut(chunk)[pairs.row],
            )
            pairs.row[:] += start
            return reduce(Candidates(**vars(pairs), magnitude=magnitude, passes_cut=passes))

        columns = [self.positions.ra, self.positions.dec, *photometry.columns]
        return ordered_map(search_chunk, self._chunks("Searching", columns))

    def take(self, rows: Ints, columns: Sequence[str]) -> pa.Table:
        """The given rows, in their order; a negative one gives a row of nulls."""
        wanted, place = np.unique(np.maximum(rows, -1), return_inverse=True)
        absent = int(len(wanted) > 0 and wanted[0] < 0)
        parts = []
        for start, chunk in self._chunks("Fetching counterparts", columns):
            first, last = np.searchsorted(wanted, [start, start + len(chunk)])
            parts.append(chunk.take(from_numpy(wanted[first:last] - start)))
        return pa.concat_tables(parts).take(from_numpy(place - absent, mask=rows < 0))
