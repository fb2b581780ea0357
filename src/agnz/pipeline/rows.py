"""Files and tables in memory, behind one interface."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from agnz.catalogue import Source, as_arrow, open_catalogue
from agnz.core.threads import ordered_map

# Each thread holds a chunk's p(z), so by default only as many work as fit well within 1 GB.
map_chunks = partial(ordered_map, at_most=6)


class TableRows:
    """A table in memory, with the part of `agnz.catalogue.Source` that streaming uses."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.n_rows: int | None = len(table)
        self.paths: list[Path] = []
        self.notes: list[str] = []
        self.meta: dict[str, Any] = {}

    def schema_of(self, columns: Iterable[str] | None) -> pa.Schema:
        return next(self.chunks(1, columns)).schema

    def head(self, n: int) -> pa.Table:
        return self.table[:n]

    def chunks(
        self, rows: int, columns: Iterable[str] | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[pa.Table]:
        table = (self.table if columns is None else self.table.select(list(columns)))[start:stop]
        return (table[first : first + rows] for first in range(0, max(len(table), 1), rows))


Rows = Source | TableRows


def open_rows(source: Any, *, absolute: bool = False) -> Rows:
    """From a path, a list of paths, an open catalogue, or any table.

    `absolute` is for a cluster, whose workers have working directories of their own.
    """
    if isinstance(source, Rows):
        return source
    places = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(place, str | os.PathLike) for place in places):
        if absolute and places != ["-"]:
            places = [Path(place).expanduser().absolute() for place in places]
        return open_catalogue(places)
    return TableRows(as_arrow(source))
