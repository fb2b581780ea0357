"""Reading FITS tables a window at a time."""

import io
import json
import mmap
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import limits
from agnz.catalogue.astropy_tables import with_astropy_header
from agnz.catalogue.editing import distinct_names, notes_on_repeats
from agnz.catalogue.fits.header import META_KEYWORD, Extension, astropy_lines, column_storage, find_table
from agnz.catalogue.fits.storage import Storage
from agnz.catalogue.formats import is_compressed, open_bytes
from agnz.catalogue.part import READING_THREADS, Part, TypedPart, parse_meta
from agnz.catalogue.whole_files import WholePart, read_content
from agnz.core.columns import make_field
from agnz.core.threads import ordered_map

_WINDOW_BYTES = 16 << 20
# Columns are gathered from this many bytes of rows at a time, so that the rows stay in the cache.
CACHE_BYTES = 1 << 20


def open_fits(path: Path, hdu: int | str | None) -> Part:
    with warnings.catch_warnings(action="ignore"):  # about cards that agnz does not use
        table, notes = find_table(path, hdu)
        limits.check_width(path, columns=table.count("TFIELDS"), row_bytes=table.count("NAXIS1"))
        numbers = range(1, table.count("TFIELDS") + 1)
        if not numbers:
            raise ValueError("its table has no columns")
        storages = [] if table.text("XTENSION") == "TABLE" else [column_storage(table, n) for n in numbers]
        part: Part
        if storages and all(storages):
            part = FitsPart(path, table, [storage for storage in storages if storage])
        else:
            part = WholePart(partial(_read_with_astropy, path, table.number))
    part.notes = [*part.notes, *notes]
    return part


def _read_with_astropy(path: Path, number: int) -> Any:
    from astropy.table import Table

    return Table.read(io.BytesIO(read_content(path)), format="fits", hdu=number, mask_invalid=False)


class FitsPart(TypedPart):
    def __init__(self, path: Path, table: Extension, storages: list[Storage]) -> None:
        self._path, self._offset, self._length = path, table.offset, table.count("NAXIS2")
        # Text that a header cannot hold is kept exactly in agnz's own record.
        record = parse_meta(table.text(META_KEYWORD))
        exact = json.loads(table.text("AGNZTEXT") or "{}")

        def text(keyword: str) -> str:
            stated = table.text(keyword)
            return str(exact.get(stated, stated))

        given = [text(f"TTYPE{number + 1}") for number in range(len(storages))]
        names, self.notes = distinct_names(given), notes_on_repeats(given)
        self._storage = dict(zip(names, storages, strict=True))
        self._row = np.dtype([(name, storage.dtype) for name, storage in self._storage.items()])
        if self._row.itemsize != table.count("NAXIS1"):
            raise ValueError(
                f"its columns take {self._row.itemsize} bytes a row, but NAXIS1 is {table.get('NAXIS1')}"
            )
        types = {storage: storage.decode(np.zeros(0, storage.dtype)).type for storage in set(storages)}
        schema = pa.schema(
            make_field(
                name, types[storage], text(f"TUNIT{number}"), text(f"TCOMM{number}"), text(f"TUCD{number}")
            )
            for number, (name, storage) in enumerate(self._storage.items(), 1)
        )
        if META_KEYWORD not in table.header and (lines := astropy_lines(table.header)):
            schema = with_astropy_header(schema, lines)
        super().__init__(schema, self._length, record)

    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        decode = partial(self._decode, self.schema(schema.names))
        windows = self._windows(start)
        if (self._length - start) * self._row.itemsize <= _WINDOW_BYTES:
            return map(decode, windows)
        return ordered_map(decode, windows, at_most=READING_THREADS)

    def _windows(self, start: int) -> Iterator[np.ndarray]:
        """Each window is mapped alone and unmapped when done with, so resident memory stays small."""
        width = self._row.itemsize
        step = max(_WINDOW_BYTES // width, 1)
        compressed = is_compressed(self._path)
        with open_bytes(self._path) as file:
            file.seek(self._offset + start * width)
            for first in range(start, self._length, step):
                rows, offset = min(step, self._length - first), self._offset + first * width
                if compressed:
                    yield np.frombuffer(file.read(rows * width), self._row, rows)
                else:
                    lead = offset % mmap.ALLOCATIONGRANULARITY
                    window = mmap.mmap(
                        file.fileno(), lead + rows * width, access=mmap.ACCESS_READ, offset=offset - lead
                    )
                    yield np.frombuffer(window, self._row, rows, lead)

    def _decode(self, schema: pa.Schema, records: np.ndarray) -> pa.Table:
        stored = [records[name] for name in schema.names]
        gathered = [np.empty(column.shape, column.dtype.newbyteorder("=")) for column in stored]
        step = max(CACHE_BYTES // self._row.itemsize, 1024)
        for first in range(0, len(records), step):
            rows = slice(first, first + step)
            for target, column in zip(gathered, stored, strict=True):
                target[rows] = column[rows]
        arrays = [self._storage[name].decode(raw) for name, raw in zip(schema.names, gathered, strict=True)]
        return pa.Table.from_arrays(arrays, schema=schema)
