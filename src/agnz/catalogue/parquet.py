"""Parquet, read and written a few megabytes at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from agnz.catalogue.convert import astropy_header, parse_astropy_header, with_astropy_header
from agnz.catalogue.formats import (
    META_KEY,
    PIECE_BYTES,
    Meta,
    TableFile,
    Write,
    check_size,
    parse_meta,
    piece_rows,
)
from agnz.core.columns import cell_layout, is_text, skip_rows
from agnz.core.threads import thread_count

_ASTROPY_KEY = b"table_meta_yaml"


def open_parquet(path: Path, format: str, hdu: int | str | None) -> TableFile:
    with pq.ParquetFile(path) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
    check_size(columns=len(schema), row_bytes=_row_bytes(schema))
    if len(set(schema.names)) < len(schema):
        raise ValueError("two of its columns have the same name")
    stored = schema.metadata or {}
    if _ASTROPY_KEY in stored and META_KEY.encode() not in stored:
        schema = with_astropy_header(schema, parse_astropy_header(stored[_ASTROPY_KEY].decode().split("\n")))
    # pandas stores an unnamed index that is not a plain range as a column.
    schema = pa.schema(field for field in schema if not field.name.startswith("__index_level_"))
    return TableFile(schema, n_rows, partial(_read, path), meta=parse_meta(stored.get(META_KEY.encode())))


def _read(path: Path, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
    rows = piece_rows(_row_bytes(schema))
    # A buffered stream holds a page of each column, where the default holds a whole row group.
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if start < size:
                batches = file.iter_batches(rows, [group], schema.names, use_threads=thread_count() > 1)
                yield from skip_rows((pa.Table.from_batches([batch]) for batch in batches), start)
            start = max(start - size, 0)


def _row_bytes(schema: pa.Schema) -> int:
    """Roughly, to size a batch."""
    return sum(
        (8 if pa.types.is_primitive(element) else 64) * math.prod(size or 8 for size in shape)
        for element, shape in map(cell_layout, schema.types)
    )


@contextmanager
def write_parquet(file: IO[bytes], schema: pa.Schema, meta: Meta) -> Iterator[Write]:
    writer = pq.ParquetWriter(
        file,
        schema.with_metadata({META_KEY: json.dumps(meta), _ASTROPY_KEY: astropy_header(schema)}),
        # Measurements hardly repeat or compress, and trying takes most of the time.
        use_dictionary=[field.name for field in schema if is_text(field.type)],
        compression={
            field.name: "none" if pa.types.is_floating(field.type) else "snappy" for field in schema
        },
    )
    group_rows, held = max(2 * PIECE_BYTES // max(_row_bytes(schema), 1), 1), list[pa.Table]()

    def write(table: pa.Table) -> None:
        held.append(table)
        if (count := sum(map(len, held))) >= group_rows:
            joined, full = pa.concat_tables(held), count - count % group_rows
            writer.write_table(joined[:full], row_group_size=group_rows)
            held[:] = [joined[full:]]

    try:
        yield write
        if any(held):
            writer.write_table(pa.concat_tables(held))
        writer.close()
    finally:
        # After a failure its destructor would write a footer to the closed file.
        with suppress(OSError, pa.ArrowException):
            writer.close()
        writer.is_open = False
