"""Writing a FITS binary table whose length, text widths and blank cells are not known in advance."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO

import numpy as np
import pyarrow as pa

from agnz.catalogue import plain
from agnz.catalogue.editing import regroup
from agnz.catalogue.fits.cards import table_headers
from agnz.catalogue.fits.header import BLOCK
from agnz.catalogue.fits.needs import Needs
from agnz.catalogue.fits.reader import CACHE_BYTES
from agnz.catalogue.fits.storage import Storage
from agnz.catalogue.part import Meta, Sink
from agnz.core.columns import whole
from agnz.core.errors import AgnzError

_PIECE_BYTES = 8 << 20
Layout = tuple[Storage, ...]


@dataclass
class _Run:
    """Consecutive rows that were written in one layout."""

    layout: Layout
    offset: int
    rows: int = 0


class FitsSink(Sink):
    """Rows go out as they come. If later ones need more room, the earlier ones are widened at the end."""

    def __init__(self, file: IO[bytes], meta: Meta) -> None:
        self._file, self._meta = file, meta
        self._runs: list[_Run] = []
        self._needs: list[Needs] = []
        self._schema: pa.Schema = None

    def write(self, table: pa.Table) -> None:
        # Checking each column's type again would be a good part of the cost of a small chunk.
        if not (self._runs and table.schema.equals(self._schema)):
            table = plain.simplified(table)
        if not self._runs:
            if table.num_columns > 999:
                raise AgnzError(
                    f"FITS holds 999 columns, not {table.num_columns:,}; write Parquet, or keep fewer"
                )
            self._schema = table.schema
            self._needs = [Needs(field) for field in table.schema]
        step = max(_PIECE_BYTES * len(table) // max(table.nbytes, 1), 1) if len(table) > 8192 else 8192
        for piece in regroup([table], step) if len(table) else [table]:
            arrays = [whole(column) for column in piece.columns]
            layout = tuple(needs.update(array) for needs, array in zip(self._needs, arrays, strict=True))
            if not self._runs:
                self._file.write(table_headers(self._schema, layout, 0, self._meta))
            if not self._runs or layout != self._runs[-1].layout:
                self._runs.append(_Run(layout, self._file.tell()))
            self._write_rows(layout, arrays)
            self._runs[-1].rows += len(piece)

    def _write_rows(self, layout: Layout, arrays: list[pa.Array]) -> None:
        row = _row_type(layout)
        sources = [storage.encode(array) for storage, array in zip(layout, arrays, strict=True)]
        total = len(arrays[0])
        records = np.empty(min(max(CACHE_BYTES // row.itemsize, 16), total), row)
        targets = [records[name] for name in row.names or ()]
        for first in range(0, total, len(records) or 1):
            rows = min(len(records), total - first)
            for target, source in zip(targets, sources, strict=True):
                target[:rows] = source[first : first + rows]
            self._file.write(records[:rows].view(np.uint8).data)

    def finish(self) -> None:
        layout, total = self._runs[-1].layout, sum(run.rows for run in self._runs)
        headers = table_headers(self._schema, layout, total, self._meta)
        end = position = len(headers) + total * _row_type(layout).itemsize
        # Rows only move later in the file, so working backwards never overwrites one that is still needed.
        for run in reversed(self._runs):
            position -= run.rows * _row_type(layout).itemsize
            if position != run.offset or not _reads_the_same(run.layout, layout):
                self._move(run, layout, position)
        self._file.seek(0)
        self._file.write(headers)
        self._file.seek(end)
        self._file.write(bytes(-end % BLOCK))

    def _move(self, run: _Run, layout: Layout, position: int) -> None:
        old, new = _row_type(run.layout), _row_type(layout)
        step = max(CACHE_BYTES // new.itemsize, 1)
        spans = _unchanged_spans(run.layout, layout)
        changed = [
            (str(place), *pair)
            for place, pair in enumerate(zip(run.layout, layout, strict=True))
            if pair[0] != pair[1]
        ]
        for first in reversed(range(0, run.rows, step)):
            rows = min(step, run.rows - first)
            self._file.seek(run.offset + first * old.itemsize)
            before, after = np.frombuffer(self._file.read(rows * old.itemsize), old), np.empty(rows, new)
            for source, target, size in spans:
                after.getfield(f"V{size}", target)[:] = before.getfield(f"V{size}", source)
            for name, was, now in changed:
                after[name] = (
                    before[name] if now.code == "A" else now.encode(_as_ragged(was.decode(before[name])))
                )
            self._file.seek(position + first * new.itemsize)
            self._file.write(after.view(np.uint8).data)


def _as_ragged(array: pa.Array) -> pa.Array:
    """So that vectors are padded to a new length."""
    return array.cast(pa.list_(array.type.value_type)) if pa.types.is_fixed_size_list(array.type) else array


@lru_cache(8)
def _row_type(layout: Layout) -> np.dtype:
    return np.dtype([(str(place), storage.dtype) for place, storage in enumerate(layout)])


def _reads_the_same(old: Layout, new: Layout) -> bool:
    """A TNULL that was added later is a value that the earlier rows never used."""
    return all(
        now == was or (was.null is None and replace(now, null=None) == was)
        for was, now in zip(old, new, strict=True)
    )


def _unchanged_spans(old: Layout, new: Layout) -> list[list[int]]:
    """[old offset, new offset, bytes] of each stretch of a row that can be copied as it is."""
    spans = [[0, 0, 0]]
    for was, now in zip(old, new, strict=True):
        source, target, size = spans[-1]
        if was == now:
            spans[-1][2] += was.dtype.itemsize
        else:
            spans.append([source + size + was.dtype.itemsize, target + size + now.dtype.itemsize, 0])
    return [span for span in spans if span[2]]
