"""Writing a catalogue, chunk by chunk, to a file that appears whole or not at all."""

import gzip
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

import pyarrow as pa

from agnz.catalogue.formats import Meta, Write, output_format
from agnz.catalogue.source import as_arrow
from agnz.core import columns
from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike, atomic_path


class Writer:
    """Made by `open_writer`. The first chunk, which may have no rows, sets the columns."""

    def __init__(self, start: Callable[[pa.Schema], Write], *, simplify: bool) -> None:
        self._start, self._simplify = start, simplify
        self.schema: pa.Schema | None = None
        self.n_rows = 0

    def write(self, chunk: pa.Table) -> None:
        if self.schema is None:
            self.schema = self._stored = chunk.schema.remove_metadata()
            if self._simplify:
                self._stored = _simplified(columns.empty_table(self.schema)).schema
            self._write = self._start(self._stored)
        if chunk.schema.names != self.schema.names:
            raise AgnzError("every chunk must have the columns of the first")
        table = columns.conform(chunk, self.schema)
        self._write(table if self._stored.equals(self.schema) else _simplified(table))
        self.n_rows += len(chunk)


def _simplified(table: pa.Table) -> pa.Table:
    """Only numbers, arrays of numbers and text. Dates and decimals become text, and structures JSON."""
    for number, field in enumerate(table.schema):
        element, shape = columns.cell_layout(kind := field.type)
        if kind in (pa.null(), pa.float16()):
            column = table[number].cast(pa.float32())
        elif kind == pa.string() or (columns.is_number(element) and None not in shape[1:]):
            continue
        else:
            column = columns.whole(table[number])
            can_cast = (columns.is_text, columns.is_number, pa.types.is_temporal, pa.types.is_decimal)
            column = (
                column.cast(pa.string()) if any(f(column.type) for f in can_cast) else columns.as_json(column)
            )
        table = table.set_column(number, field.with_type(column.type), column)
    return table


@contextmanager
def open_writer(
    path: PathLike, *, overwrite: bool = False, meta: Meta | None = None, format: str | None = None
) -> Iterator[Writer]:
    """Write chunks to a file, in a `with` block. The parameters are those of `write_table`."""
    format, meta = output_format(path, format), json.loads(json.dumps(meta or {}))
    folder = None if path == "-" else Path(path).parent
    with ExitStack() as files:
        if path == "-":
            sys.stdout.flush()
            target: Any = sys.stdout.buffer
        else:
            target = files.enter_context(
                files.enter_context(atomic_path(path, overwrite=overwrite)).open("w+b")
            )
        if is_compressed := str(path).lower().endswith(".gz"):
            target = files.enter_context(gzip.GzipFile("", "wb", 1, target, mtime=0))
        # These formats go back to their headers, which a stream cannot do.
        must_seek = format in ("fits", "hdf5", "parquet") and (is_compressed or path == "-")
        file = files.enter_context(tempfile.TemporaryFile(dir=folder)) if must_seek else target
        with writer_into(file, format, meta, folder) as writer:
            yield writer
        if must_seek:
            file.seek(0)
            shutil.copyfileobj(file, target)
        target.flush()


@contextmanager
def writer_into(file: IO[bytes], format: str, meta: Meta, folder: Path | None) -> Iterator[Writer]:
    """Write to an open file. Any scratch file goes in `folder`."""
    with ExitStack() as stack:
        start = lambda schema: stack.enter_context(_open_sink(file, format, schema, meta, folder))  # noqa: E731
        yield (writer := Writer(start, simplify=format != "parquet"))
        if writer.schema is None:
            raise AgnzError("nothing was written; for an empty file, write a table with no rows")


def write_table(
    table: Any,
    path: PathLike,
    *,
    overwrite: bool = False,
    meta: Meta | None = None,
    format: str | None = None,
) -> None:
    """Write a table. Masked cells become the format's blanks, and NaN stays NaN.

    Parameters
    ----------
    table
        Anything that `as_arrow` takes.
    path
        Its ending sets the format, and ``.gz`` compresses. ``-`` is standard output.
    overwrite
        Whether an existing file may be replaced.
    meta
        A record that converts to JSON, read back as `Source.meta`. CSV and TSV do not store it.
    format
        The format's name, in place of the ending.
    """
    with open_writer(path, overwrite=overwrite, meta=meta, format=format) as writer:
        writer.write(as_arrow(table))


def _open_sink(
    file: IO[bytes], format: str, schema: pa.Schema, meta: Meta, folder: Path | None
) -> AbstractContextManager[Write]:
    if format in ("csv", "tsv", "ecsv"):
        return resolve_name("agnz.catalogue.text_output:write_csv")(file, schema, meta, format)
    module = "text_output" if format == "ipac" else format
    write = resolve_name(f"agnz.catalogue.{module}:write_{format}")
    if format == "hdf5":
        require("h5py", "hdf5")
    if format in ("hdf5", "ipac"):
        return _spooled(lambda tables: write(file, meta, tables), schema, folder)
    return write(file, schema, meta)


@contextmanager
def _spooled(finish: Callable[[Any], None], schema: pa.Schema, folder: Path | None) -> Iterator[Write]:
    """For formats that must know their widest cell first: the rows wait on disk, to be read twice."""

    def tables() -> Iterator[pa.Table]:
        spool.seek(0)
        yield columns.empty_table(schema)
        yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(spool))

    with tempfile.TemporaryFile(dir=folder) as spool:
        with pa.ipc.new_stream(spool, schema) as stream:
            yield lambda table: stream.write_table(table, 8192)
        finish(tables)
