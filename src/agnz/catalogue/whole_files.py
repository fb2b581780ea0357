"""The formats that Astropy reads or writes in one piece."""

import io
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import limits, plain
from agnz.catalogue.astropy_tables import from_astropy, to_astropy
from agnz.catalogue.formats import open_bytes
from agnz.catalogue.part import META_KEY, Meta, Sink, TypedPart, parse_meta
from agnz.core.errors import AgnzError, require

Reader = Callable[[], Any]


class WholePart(TypedPart):
    """A file that `read` turns into an Astropy table."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._table: pa.Table | None
        self._table, meta = self._load()
        super().__init__(self._table.schema, len(self._table), meta)

    def _load(self) -> tuple[pa.Table, Meta]:
        with _quietly():
            try:
                table = self._read()
            except AgnzError, UnicodeDecodeError, MemoryError:
                raise
            except Exception as error:  # Astropy's parsers raise many kinds on a damaged file
                raise ValueError(str(error) or type(error).__name__) from error
            return from_astropy(table), parse_meta(table.meta.get(META_KEY))

    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        if self._table is None:
            self._table, _ = self._load()
        yield self._table.select(schema.names).slice(start)

    def release(self) -> None:
        self._table = None


@contextmanager
def _quietly() -> Iterator[None]:
    """Astropy warns of every departure from a standard, such as `nanomaggies`, which does no harm here."""
    with warnings.catch_warnings(action="ignore"):
        yield


def open_whole(path: Path, hdu: int | str | None, format: str) -> WholePart:
    return WholePart(
        partial(_read_votable, path, hdu) if format == "votable" else partial(_read_text, path, format)
    )


def read_content(path: Path) -> bytes:
    """The decompressed file. It is measured first, so that refusing it takes no memory."""
    limits.check_fits_in_memory(path, path.stat().st_size)
    with open_bytes(path) as file:
        file.seek(limits.WHOLE_FILE_BYTES)
        if file.read(1):
            limits.check_fits_in_memory(path, file.tell())
        file.seek(0)
        return file.read()


def _read_text(path: Path, format: str) -> Any:
    from astropy.io import ascii

    lines = re.split(r"\r\n|\n|\r", read_content(path).decode("utf-8-sig").rstrip("\r\n"))
    if format == "cds":
        reader = ascii.get_reader(reader_cls=ascii.Cds, readme=str(path.with_name("ReadMe")))
        reader.data.table_name = path.name.removesuffix(".gz")
        return reader.read(lines)
    table = ascii.read(lines, format=format, guess=False)
    if format == "ipac":
        table.meta[META_KEY] = table.meta.get("keywords", {}).get(META_KEY, {}).get("value")
    return table


def _read_votable(path: Path, hdu: int | str | None) -> Any:
    from astropy.io import votable

    content = read_content(path)
    _check_claims(path, content)
    document = votable.parse(io.BytesIO(content), verify="ignore")
    tables = list(document.iter_tables())
    for info in document.iter_info():
        if info.name == "QUERY_STATUS" and info.value == "ERROR":
            raise AgnzError(f"{path} holds an archive's error message: {info.content}")
    chosen = choose_table(
        path, {table.name or table.ID or str(place): table for place, table in enumerate(tables)}, hdu
    )
    table = chosen.to_table(use_names_over_ids=True)
    for column in table.itercols():
        column.description = " ".join((column.description or "").split())
    table.meta[META_KEY] = next((param.value for param in chosen.params if param.name == META_KEY), None)
    return table


def _check_claims(path: Path, content: bytes) -> None:
    """Astropy allocates whatever `nrows` and `arraysize` claim, and follows a stream's link anywhere."""
    if re.search(rb"<(?:\w+:)?STREAM\b[^>]*\bhref", content):
        raise AgnzError(f"{path} only links to its rows; save the table with its data included")
    sizes = re.findall(rb"""\barraysize\s*=\s*["']([^"']*)""", content)
    row_bytes = sum(4 * math.prod(map(int, re.findall(rb"\d+", size))) for size in sizes)
    limits.check_width(path, columns=content.count(b"<FIELD "), row_bytes=row_bytes)
    claimed = sum(map(int, re.findall(rb"""\bnrows\s*=\s*["'](\d+)""", content)))
    rows = max(claimed, content.count(b"<TR"))
    limits.check_fits_in_memory(path, rows * (row_bytes + 8 * content.count(b"<FIELD ")))


def choose_table(path: Path, tables: dict[str, Any], hdu: int | str | None) -> Any:
    """The only table, or the one that `hdu` names or numbers from 1."""
    if not tables:
        raise AgnzError(f"{path} holds no table")
    if hdu is None and len(tables) == 1:
        return next(iter(tables.values()))
    for number, (name, table) in enumerate(tables.items(), 1):
        if hdu == number or str(hdu).strip("/").casefold() == name.casefold():
            return table
    listed = ", ".join(f"{number} ({name})" for number, name in enumerate(tables, 1))
    raise AgnzError(f"{path} holds the tables {listed}; choose one, as in '{path.name}[1]'")


class WholeSink(Sink):
    """Gathers the rows, and has Astropy write them as HDF5 or IPAC."""

    def __init__(self, file: IO[bytes], format: str, meta: Meta) -> None:
        self._file, self._format, self._meta = file, format, json.dumps(meta)
        self._tables: list[pa.Table] = []
        self._bytes = 0
        if format == "hdf5":
            require("h5py", "hdf5")

    def write(self, table: pa.Table) -> None:
        self._tables.append(plain.flattened(table) if self._format == "ipac" else plain.simplified(table))
        self._bytes += table.nbytes
        if self._bytes > limits.WHOLE_FILE_BYTES:
            raise AgnzError(f"this is too large to write as {self._format}; write Parquet, FITS or CSV")

    def finish(self) -> None:
        write = self._hdf5 if self._format == "hdf5" else self._ipac
        with _quietly():
            write(to_astropy(plain.rectangular(pa.concat_tables(self._tables))))

    def _hdf5(self, table: Any) -> None:
        table.meta[META_KEY] = self._meta
        table.convert_unicode_to_bytestring()
        # HDF5 does not survive a failed write, so the disk is kept out of its reach.
        content = io.BytesIO()
        with require("h5py", "hdf5").File(content, "w") as file:
            table.write(file, format="hdf5", path="data", serialize_meta=True)
        self._file.write(content.getbuffer())

    def _ipac(self, table: Any) -> None:
        from astropy.io.ascii.ipac import IpacFormatError

        for column in list(table.itercols()):
            if column.dtype.kind == "U" and re.search("[\r\n]", "".join(np.asarray(column))):
                raise AgnzError(
                    f"IPAC tables cannot hold the line breaks in column {column.name}; write FITS or CSV"
                )
            if column.dtype == np.uint64:  # beyond IPAC's widest integer
                table[column.name] = column.astype(str)
        escaped = self._meta.replace("'", "\\u0027")
        text = io.StringIO()
        try:
            table.write(text, format="ascii.ipac")
        except IpacFormatError as error:
            raise AgnzError(f"IPAC tables cannot hold these columns ({error}); write FITS or CSV") from None
        self._file.write(f"\\{META_KEY}='{escaped}'\n{text.getvalue()}".encode())
