"""A catalogue in one file or many, read whole or in chunks."""

import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from agnz.catalogue.discovery import find_files
from agnz.catalogue.editing import empty_table, regroup, row_range
from agnz.catalogue.formats import READABLE, input_format
from agnz.catalogue.part import Meta, Part
from agnz.catalogue.sample import merge_samples, sample_rows
from agnz.catalogue.unify import common_schema, conform
from agnz.core.columns import find_column
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.threads import ordered_map


class Source:
    """The rows of `paths`, in order. Made by `open_catalogue`; it can be pickled."""

    def __init__(self, paths: Sequence[Path], *, hdu: int | str | None, format: str | None) -> None:
        self.paths = list(paths)
        self._parts = []
        for path in self.paths:
            with _reading(path):
                self._parts.append(_open_part(path, hdu, format or input_format(path)))
            self._let_go(self._parts[-1])
            if odd := set(self._parts[-1].names) ^ set(self.names):
                raise AgnzError(
                    f"{path} and {self.paths[0]} differ in the columns {', '.join(sorted(odd)[:8])}; "
                    "run them separately"
                )
        self._schemas: dict[tuple[str, ...], pa.Schema] = {}

    @property
    def names(self) -> list[str]:
        return self._parts[0].names

    @property
    def meta(self) -> Meta:
        """What an agnz writer recorded in the first file; empty for any other file."""
        return self._parts[0].meta

    @property
    def notes(self) -> list[str]:
        """Liberties taken in the rows read so far, to show to the user."""
        return [f"{path}: {note}" for path, part in self._files() for note in part.notes]

    @property
    def n_rows(self) -> int | None:
        """None for text files, until `schema` or `schema_of` has been through them."""
        counts = [part.n_rows for part in self._parts if part.n_rows is not None]
        return sum(counts) if len(counts) == len(self._parts) else None

    @property
    def schema(self) -> pa.Schema:
        return self.schema_of(None)

    def schema_of(self, columns: Iterable[str] | None) -> pa.Schema:
        """The schema of `chunks(columns)`. A text file is read through, once, to settle its types."""
        names = tuple(self.names if columns is None else dict.fromkeys(map(self._spelling, columns)))
        if names not in self._schemas:
            schemas = []
            for path, part in self._files():
                with _reading(path):
                    schemas.append(part.schema(names or self.names[:1]))
                self._let_go(part)
            self._schemas[names] = common_schema(schemas, self.paths) if names else pa.schema([])
        return self._schemas[names]

    def head(self, n: int) -> pa.Table:
        """The first rows, quickly. A text file's types are judged on its start, and may widen later."""
        tables: list[pa.Table] = []
        for path, part in self._files():
            with _reading(path):
                tables.append(part.head(n - sum(map(len, tables))))
            if sum(map(len, tables)) >= n:
                break
        schema = common_schema([table.schema for table in tables], self.paths)
        return pa.concat_tables([conform(table, schema) for table in tables])

    def sample(self) -> pa.Table:
        return merge_samples(ordered_map(sample_rows, self.chunks(1 << 16)))

    def chunks(
        self, rows: int, columns: Iterable[str] | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[pa.Table]:
        """Rows [start, stop) in tables of exactly `rows`, but for the last; one empty table if none."""
        if rows < 1:
            raise AgnzError(f"a chunk must have at least one row, not {rows}")
        schema = self.schema_of(columns)
        # With no columns wanted, one is still read, for the number of rows.
        tables = self._tables(schema or self.schema_of(self.names[:1]), start)
        chunks = regroup(row_range(tables, 0, None if stop is None else stop - start), rows)
        if not schema:
            chunks = (chunk.select([]) for chunk in chunks)
        first = next(chunks, None)
        yield empty_table(schema) if first is None else first
        del first
        yield from chunks

    def read(self, columns: Iterable[str] | None = None) -> pa.Table:
        """Every row, in memory."""
        if len(self._parts) == 1:
            self._parts[0].hold_everything()
        return next(self.chunks(sys.maxsize, columns))

    def _tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        for path, part in self._files():
            if part.n_rows is not None and start >= part.n_rows:
                start -= part.n_rows
                continue
            with _reading(path):
                for table in part.tables(schema, start):
                    yield conform(table, schema)
            self._let_go(part)
            start = 0

    def _files(self) -> Iterator[tuple[Path, Part]]:
        return zip(self.paths, self._parts, strict=True)

    def _let_go(self, part: Part) -> None:
        if len(self.paths) > 1:
            part.release()

    def _spelling(self, name: str) -> str:
        if name in self.names:
            return name
        found = find_column(pa.schema([(column, pa.null()) for column in self.names]), name)
        if found is None:
            listed = ", ".join(self.names[:30]) + (", ..." if len(self.names) > 30 else "")
            raise AgnzError(f"{self.paths[0]} has no column {name!r}; it has {listed}")
        return found


def open_catalogue(
    path: PathLike | Iterable[PathLike], *, hdu: int | str | None = None, format: str | None = None
) -> Source:
    """Open a file, a list of files, a wildcard, a directory, or `-` for standard input.

    `hdu` picks a table, by number or name, in a FITS, VOTable or HDF5 file; so does `file.fits[2]`.
    The format is recognised from the content unless `format` names it.
    """
    places = [path] if isinstance(path, str | os.PathLike) else list(path)
    format = format and format.lower()
    if format and format not in READABLE:
        raise AgnzError(f"unknown format {format!r}; the formats are {', '.join(READABLE)}")
    if len(places) == 1:
        place = os.fspath(places[0])
        if place == "-":
            return _spooled(sys.stdin.buffer, "standard-input", hdu, format)
        if Path(place).is_fifo():
            with Path(place).open("rb") as pipe:
                return _spooled(pipe, "pipe", hdu, format)
        picked = re.fullmatch(r"(.+)\[([^][]+)\]", place)
        if picked and hdu is None and Path(picked[1]).is_file() and not Path(place).exists():
            places, hdu = [picked[1]], picked[2]
    if isinstance(hdu, str) and hdu.isdecimal():
        hdu = int(hdu)
    return Source(find_files(places, format), hdu=hdu, format=format)


def _spooled(stream: IO[bytes], name: str, hdu: int | str | None, format: str | None) -> Source:
    """A stream can be read only once, so it is kept in a temporary file while its Source lives."""
    folder = tempfile.mkdtemp(prefix="agnz-")
    try:
        with Path(folder, name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        source = Source([Path(folder, name)], hdu=hdu, format=format)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(source, shutil.rmtree, folder, ignore_errors=True)
    return source


def _open_part(path: Path, hdu: int | str | None, format: str) -> Part:
    if format == "fits":
        from agnz.catalogue.fits.reader import open_fits

        return open_fits(path, hdu)
    if format == "hdf5":
        from agnz.catalogue.hdf5 import open_hdf5

        return open_hdf5(path, hdu)
    if format == "parquet":
        from agnz.catalogue.parquet import ParquetPart

        return ParquetPart(path)
    if format in ("csv", "tsv", "text", "ecsv"):
        from agnz.catalogue.text import ecsv, layout, reader

        if found := ecsv.find_layout(path) if format == "ecsv" else layout.find_layout(path):
            return reader.TextPart(path, found)
    from agnz.catalogue.whole_files import open_whole

    return open_whole(path, hdu, format)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a parser raises."""
    try:
        yield
    except AgnzError as error:
        if str(path) in str(error):
            raise
        raise AgnzError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise AgnzError(
            f"{path} is not UTF-8 text (near {near!r}); save it with the UTF-8 encoding"
        ) from None
    except (ValueError, EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        reason = " ".join(str(error).split())[:300]
        raise AgnzError(f"cannot read {path}, which may be damaged or incomplete: {reason}") from error
