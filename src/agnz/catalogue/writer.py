"""Writing a catalogue, chunk by chunk, to a file that appears whole or not at all."""

import gzip
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from agnz.catalogue.convert import as_arrow
from agnz.catalogue.formats import output_format
from agnz.catalogue.part import Meta, Sink
from agnz.catalogue.unify import conform
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path


class Writer:
    """Made by `open_writer`. The first chunk, which may have no rows, sets the columns."""

    def __init__(self, file: IO[bytes], format: str, meta: Meta) -> None:
        self._file, self._format, self._meta = file, format, meta
        self._sink: Sink | None = None
        self._schema: pa.Schema = None
        self.n_rows = 0

    def write(self, chunk: pa.Table) -> None:
        if self._sink is None:
            self._schema = chunk.schema.remove_metadata()
            self._sink = _open_sink(self._file, self._format, self._schema, self._meta)
        if chunk.schema.names != self._schema.names:
            raise AgnzError("every chunk must have the columns of the first")
        self._sink.write(conform(chunk, self._schema))
        self.n_rows += len(chunk)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._sink is None:
            if error is None:
                raise AgnzError("nothing was written; for an empty file, write a table with no rows")
            return
        try:
            if error is None:
                self._sink.finish()
        finally:
            self._sink.abandon()


@contextmanager
def open_writer(
    path: PathLike, *, overwrite: bool = False, meta: Meta | None = None, format: str | None = None
) -> Iterator[Writer]:
    """Write to `path`, or to standard output for `-`. The name's ending sets the format; `.gz` compresses.

    `meta` must convert to JSON. It is stored in every format but CSV and TSV, and read back as `Source.meta`.
    """
    format = output_format(path, format)
    meta = json.loads(json.dumps(meta or {}))
    with ExitStack() as stack:
        if path == "-":
            sys.stdout.flush()
            target: Any = sys.stdout.buffer
        else:
            draft = stack.enter_context(atomic_path(path, overwrite=overwrite))
            target = stack.enter_context(draft.open("w+b"))
        compressed = str(path).lower().endswith(".gz")
        if compressed:
            target = stack.enter_context(gzip.GzipFile("", "wb", 1, target, mtime=0))
        # These formats go back to their headers, which a stream cannot do.
        spool = format in ("fits", "hdf5", "parquet") and (compressed or path == "-")
        folder = None if path == "-" else Path(path).parent
        file = stack.enter_context(tempfile.TemporaryFile(dir=folder)) if spool else target
        with Writer(file, format, meta) as writer:
            yield writer
        if spool:
            file.seek(0)
            shutil.copyfileobj(file, target)
        target.flush()


def write_table(
    table: Any,
    path: PathLike,
    *,
    overwrite: bool = False,
    meta: Meta | None = None,
    format: str | None = None,
) -> None:
    """Write anything that `as_arrow` takes. The options are those of `open_writer`."""
    with open_writer(path, overwrite=overwrite, meta=meta, format=format) as writer:
        writer.write(as_arrow(table))


def _open_sink(file: IO[bytes], format: str, schema: pa.Schema, meta: Meta) -> Sink:
    if format == "fits":
        from agnz.catalogue.fits.writer import FitsSink

        return FitsSink(file, meta)
    if format == "parquet":
        from agnz.catalogue.parquet import ParquetSink

        return ParquetSink(file, schema, meta)
    if format in ("csv", "tsv"):
        from agnz.catalogue.text.writer import TextSink

        return TextSink(file, schema, "," if format == "csv" else "\t")
    if format == "ecsv":
        from agnz.catalogue.text.ecsv import EcsvSink

        return EcsvSink(file, schema, meta)
    if format == "votable":
        from agnz.catalogue.votable import VotableSink

        return VotableSink(file, schema, meta)
    from agnz.catalogue.whole_files import WholeSink

    return WholeSink(file, format, meta)
