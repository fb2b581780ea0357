"""Parquet, read and written a few megabytes at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from agnz.catalogue import limits
from agnz.catalogue.astropy_tables import astropy_header, with_astropy_header
from agnz.catalogue.editing import row_range
from agnz.catalogue.part import META_KEY, Meta, Sink, TypedPart, parse_meta
from agnz.core.columns import is_text
from agnz.core.threads import thread_count

_ASTROPY_KEY = b"table_meta_yaml"
_BATCH_BYTES = 16 << 20
_GROUP_BYTES = 32 << 20


class ParquetPart(TypedPart):
    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
        limits.check_width(path, columns=len(schema), row_bytes=sum(map(_cell_bytes, schema.types)))
        if len(set(schema.names)) < len(schema):
            raise ValueError("two of its columns have the same name")
        stored = schema.metadata or {}
        if _ASTROPY_KEY in stored and META_KEY.encode() not in stored:
            schema = with_astropy_header(schema, stored[_ASTROPY_KEY].decode().split("\n"))
        # pandas stores an unnamed index that is not a plain range as a column.
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        super().__init__(pa.schema(fields), n_rows, parse_meta(stored.get(META_KEY.encode())))

    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        rows = min(max(_BATCH_BYTES // sum(map(_cell_bytes, schema.types)), 1), 1 << 17)
        # A buffered stream holds a page of each column, where the default holds a whole row group.
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 16) as file:
            for group in range(file.num_row_groups):
                size = file.metadata.row_group(group).num_rows
                if start < size:
                    batches = file.iter_batches(rows, [group], schema.names, use_threads=thread_count() > 1)
                    yield from row_range((pa.Table.from_batches([batch]) for batch in batches), start)
                start = max(start - size, 0)


def _cell_bytes(kind: pa.DataType) -> int:
    """Roughly, to size a batch."""
    if pa.types.is_fixed_size_list(kind):
        return max(kind.list_size, 1) * _cell_bytes(kind.value_type)
    return 8 if pa.types.is_primitive(kind) else 64


class ParquetSink(Sink):
    def __init__(self, file: IO[bytes], schema: pa.Schema, meta: Meta) -> None:
        stored = {META_KEY: json.dumps(meta), _ASTROPY_KEY: astropy_header(schema, {})}
        floats = [pa.types.is_floating(kind) for kind in schema.types]
        self._writer = pq.ParquetWriter(
            file,
            schema.with_metadata(stored),
            # Measurements hardly repeat or compress, and trying takes most of the time.
            use_dictionary=[field.name for field in schema if is_text(field.type)],
            compression={
                name: "none" if is_float else "snappy"
                for name, is_float in zip(schema.names, floats, strict=True)
            },
        )
        self._group_rows = max(_GROUP_BYTES // max(sum(map(_cell_bytes, schema.types)), 1), 1)
        self._held: list[pa.Table] = []
        self._held_rows = 0

    def write(self, table: pa.Table) -> None:
        self._held.append(table)
        self._held_rows += len(table)
        if self._held_rows >= self._group_rows:
            self._flush(self._held_rows - self._held_rows % self._group_rows)

    def _flush(self, rows: int) -> None:
        held = pa.concat_tables(self._held)
        self._writer.write_table(held.slice(0, rows), row_group_size=self._group_rows)
        self._held, self._held_rows = [held.slice(rows)], len(held) - rows

    def finish(self) -> None:
        if self._held_rows:
            self._flush(self._held_rows)
        self._writer.close()

    def abandon(self) -> None:
        # Otherwise its destructor writes a footer to the closed file.
        with suppress(OSError, pa.ArrowException):
            self._writer.close()
        self._writer.is_open = False
