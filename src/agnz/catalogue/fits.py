"""FITS tables, streamed. Astropy parses and formats the headers; the rows are NumPy records."""

import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits
from numpy.typing import NDArray

from agnz.catalogue import convert, formats
from agnz.catalogue.cells import declared_cells
from agnz.catalogue.formats import Meta, TableFile, Write
from agnz.core import columns
from agnz.core.errors import AgnzError
from agnz.core.threads import ordered_map

_BLOCK = 2880
# Columns are moved in and out of this many bytes of rows at a time, so that the rows stay in the cache.
_CACHE_BYTES = 1 << 20
_TYPES = {"B": "u1", "I": "i2", "J": "i4", "K": "i8", "E": "f4", "D": "f8"}
# FITS stores these types as their opposite in sign, shifted by TZERO.
_SHIFTED = {("B", -128): "i1", ("I", 2**15): "u2", ("J", 2**31): "u4", ("K", 2**63): "u8"}
_NOTES = {"TUNIT": b"unit", "TCOMM": b"description", "TUCD": b"ucd"}
_YAML_BEGIN, _YAML_END = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--", "--END-ASTROPY-SERIALIZED-COLUMNS--"


@dataclass(frozen=True)
class Storage:
    """How a column is stored. `size` is the bytes of a text cell, or the number of bits."""

    code: str
    shape: tuple[int, ...] = ()
    size: int = 0
    null: int | str | None = None
    zero: float = 0
    scale: float = 1
    is_ascii: bool = False

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(
            (f"S{self.size}" if self.code == "A" else ">" + _TYPES.get(self.code, "u1"), self.shape)
        )

    def decode(self, raw: NDArray[Any]) -> pa.Array:
        """TNULL is compared with the stored cells, before any scaling."""
        if raw.dtype.kind == "S":
            cells = columns.from_numpy(raw.ravel())
            if not columns.text_bytes(cells)[0].all():  # what follows a NUL is undefined
                cells = pc.replace_substring_regex(cells, r"(?s)\x00.*", "")
            if not self.is_ascii:
                return columns.as_vectors(pc.ascii_rtrim(cells, " "), raw.shape)
            kind = {"A": pa.string(), "I": pa.int64()}.get(self.code, pa.float64())
            cells = declared_cells(cells, kind, [str(self.null or "").strip()])
            if self.code == "A":
                return cells
            raw, mask = columns.to_numpy(cells)
        elif self.code == "L":
            raw, mask = raw.view("u1") == ord("T"), raw == 0
        elif self.code == "X":
            bits = np.unpackbits(raw[:, None] if raw.ndim == 1 else raw, axis=1, count=self.size).view(bool)
            raw, mask = bits[:, 0] if self.size == 1 else bits, None
        elif raw.dtype.kind == "c":
            raw, mask = np.stack([raw.real, raw.imag], axis=-1), None
        else:
            mask = raw == self.null if type(self.null) is int and raw.dtype.kind != "f" else None
        if self.scale == 1 and (self.code, self.zero) in _SHIFTED and not self.is_ascii:
            raw = _flip_sign(raw).view(_SHIFTED[self.code, int(self.zero)])
        elif (self.scale, self.zero) != (1, 0):
            with np.errstate(all="ignore"):
                raw = raw.astype(np.float64) * self.scale + self.zero
        return columns.from_numpy(raw, mask=mask)

    def encode(self, column: columns.Column) -> NDArray[Any]:
        """Values, (n, *shape), ready to be assigned to stored cells."""
        if self.code == "A":
            return columns.fixed_width_text(column, self.size)
        if self.code in "ED" and not (self.shape or column.null_count):
            return columns.values(column)
        data, mask = columns.to_numpy(column, self.shape)
        if self.code == "L":
            return np.where(mask, 0, np.where(data, ord("T"), ord("F")))
        if self.zero:
            data = _flip_sign(data).view(_TYPES[self.code])
        if self.null is not None:
            if (data[~mask] == self.null).any():
                raise AgnzError("a column of integers leaves FITS no value to mark its blanks; write Parquet")
            data = np.where(mask, self.null, data.astype(_TYPES[self.code]))
        return data


def _flip_sign(data: NDArray[Any]) -> NDArray[Any]:
    unsigned = data.astype(f"u{data.itemsize}")
    return unsigned ^ unsigned.dtype.type(1 << (8 * data.itemsize - 1))


def open_fits(path: Path, format: str, hdu: int | str | None) -> TableFile:
    (header, offset), notes = formats.choose_table(path, list(_tables_in(path, hdu)), hdu)
    formats.check_size(columns=header["TFIELDS"], row_bytes=header["NAXIS1"])
    numbers, exact = range(1, header["TFIELDS"] + 1), json.loads(header.get("AGNZTEXT") or "{}")
    if not numbers:
        raise ValueError("its table has no columns")

    def text(keyword: str) -> str:
        stated = str(header.get(keyword) or "").strip()
        return str(exact.get(stated, stated))

    given = [text(f"TTYPE{number}") for number in numbers]
    names, is_ascii = columns.distinct_names(given), header["XTENSION"] == "TABLE"
    # Astropy is given the formats alone, since it refuses repeated names and misreads TNULL.
    described = []
    for n in numbers:
        start = header.get(f"TBCOL{n}") if is_ascii else None
        describe = partial(fits.Column, f"c{n}", text(f"TFORM{n}"), start=start, ascii=is_ascii)
        try:
            described.append(describe(dim=text(f"TDIM{n}") or None))
        except fits.VerifyError:  # a TDIM that does not fit is ignored
            described.append(describe())
    packed = fits.ColDefs(described, ascii=is_ascii).dtype.newbyteorder(">")
    if packed.itemsize > header["NAXIS1"] or not packed.itemsize:
        raise ValueError(f"its columns claim {packed.itemsize} bytes a row, but NAXIS1 is {header['NAXIS1']}")
    kinds, offsets = zip(*packed.fields.values(), strict=True)
    row = np.dtype({"names": names, "formats": kinds, "offsets": offsets, "itemsize": header["NAXIS1"]})
    storages, ragged = {}, set()
    for n, name, form in zip(numbers, names, (column.format for column in described), strict=True):
        code, size = getattr(form, "p_format", None) or form.format, getattr(form, "repeat", 0)
        null, zero, scale = header.get(f"TNULL{n}"), header.get(f"TZERO{n}", 0), header.get(f"TSCAL{n}", 1)
        storages[name] = Storage(code, (), size, null, zero, scale, is_ascii)
        ragged |= {name} if form.format in "PQ" else set()
    heap = offset + header.get("THEAP", header["NAXIS1"] * header["NAXIS2"])
    table = _StoredTable(path, offset, header["NAXIS2"], row, storages, ragged, heap, header.get("PCOUNT", 0))
    types = table.decode(names, b"", np.zeros(0, row)).schema.types
    schema = pa.schema(
        columns.make_field(name, kind, *(text(f"{key}{number}") for key in _NOTES))
        for number, name, kind in zip(numbers, names, types, strict=True)
    )
    comments, keywords = list(header.get("COMMENT", ())), {}
    if "AGNZMETA" not in header and {_YAML_BEGIN, _YAML_END} <= set(comments):
        pieces = comments[comments.index(_YAML_BEGIN) + 1 : comments.index(_YAML_END)]
        yaml = "".join(piece[:70] if len(piece) == 71 else piece + "\n" for piece in pieces)
        schema = convert.with_astropy_header(schema, convert.parse_astropy_header(yaml.split("\n")))
    for card in header.cards:
        with suppress(fits.VerifyError):
            if not re.fullmatch(r"T[A-Z]+\d+|COMMENT|HISTORY|", card.keyword):
                keywords[card.keyword] = card.value
    meta, notes = formats.parse_meta(text("AGNZMETA")), notes + columns.notes_on_repeats(given)
    return TableFile(schema, table.n_rows, table.read, None, meta, keywords, comments, notes)


def _tables_in(path: Path, hdu: int | str | None) -> Iterator[tuple[int, str, tuple[fits.Header, int]]]:
    """The number, name, header and offset of each table. SExtractor's first is no catalogue."""
    with formats.open_bytes(path) as file:
        is_compressed, found = not isinstance(file, io.BufferedReader), 0
        # Deflate shrinks data 1,032-fold at most.
        room = path.stat().st_size * (1032 if is_compressed else 1)
        for number in count():
            start = file.tell()
            if file.read(8) not in (b"SIMPLE  ", b"XTENSION"):
                return
            file.seek(start)
            header = fits.Header.fromfile(file)
            offset, size, name = file.tell(), header.data_size, str(header.get("EXTNAME", ""))
            if not 0 <= size <= room - offset or header.get("NAXIS2", 0) < 0:
                raise ValueError(f"its header claims {size:,} bytes of data, which the file does not hold")
            is_table = header.get("XTENSION") in ("BINTABLE", "TABLE", "A3DTABLE") and not header.get(
                "ZIMAGE"
            )
            if is_table and (hdu is not None or name != "LDAC_IMHEAD"):
                yield number, name, (header, offset)
                found += 1
            # Looking further would decompress the whole file.
            if hdu is None and found == (1 if is_compressed else 2):
                return
            file.seek(offset + header.data_size_padded)


@dataclass(frozen=True)
class _StoredTable:
    path: Path
    offset: int
    n_rows: int
    row: np.dtype[Any]
    storages: dict[str, Storage]
    # The columns of varying length, whose cells lie in the heap.
    ragged: set[str]
    heap_offset: int
    heap_bytes: int

    def read(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        heap = b""
        if self.ragged & set(schema.names):
            formats.check_size(whole_bytes=self.heap_bytes)
            with formats.open_bytes(self.path) as file:
                file.seek(self.heap_offset)
                heap = file.read(self.heap_bytes)
        decode = partial(self.decode, schema.names, heap)
        return ordered_map(decode, self._windows(start), at_most=formats.READING_THREADS)

    def _windows(self, start: int) -> Iterator[NDArray[Any]]:
        """Each window is mapped alone and unmapped when done with, so resident memory stays small."""
        width = self.row.itemsize
        with formats.open_bytes(self.path) as file:
            for first in range(start, self.n_rows, step := formats.piece_rows(width)):
                rows, offset = min(step, self.n_rows - first), self.offset + first * width
                if isinstance(file, io.BufferedReader):
                    yield np.asarray(np.memmap(file, self.row, "r", offset, rows))
                else:
                    file.seek(offset)
                    yield np.frombuffer(file.read(rows * width), self.row, rows)

    def decode(self, names: list[str], heap: bytes, records: NDArray[Any]) -> pa.Table:
        stored = [records[name] for name in names]
        # Arrow's allocator reuses its pages, where NumPy's would fault new ones in for every window.
        gathered = [
            np.ndarray(one.shape, one.dtype.newbyteorder("="), pa.allocate_buffer(one.nbytes))
            for one in stored
        ]
        for first in range(0, len(records), step := max(_CACHE_BYTES // self.row.itemsize, 1024)):
            for target, column in zip(gathered, stored, strict=True):
                target[first : first + step] = column[first : first + step]
        arrays = [
            _from_heap(self.storages[name], raw, heap)
            if name in self.ragged
            else self.storages[name].decode(raw)
            for name, raw in zip(names, gathered, strict=True)
        ]
        return pa.Table.from_arrays(arrays, names)


def _from_heap(storage: Storage, descriptors: NDArray[Any], heap: bytes) -> pa.Array:
    kind = np.dtype(">" + _TYPES.get(storage.code, "u1"))
    formats.check_size(whole_bytes=int(descriptors[:, 0].sum()) * kind.itemsize)
    cells = [heap[offset : offset + length * kind.itemsize] for length, offset in descriptors.tolist()]
    if storage.code == "A":
        return storage.decode(np.array(cells, "S"))
    ends = columns.from_numpy(np.append(0, descriptors[:, 0].cumsum()).astype(np.int32))
    return pa.ListArray.from_arrays(ends, storage.decode(np.frombuffer(b"".join(cells), kind)))


type Row = tuple[Storage, ...]


@contextmanager
def write_fits(file: IO[bytes], schema: pa.Schema, meta: Meta, name: str | None = None) -> Iterator[Write]:
    """Write a file of one table or, with a `name`, only that extension.

    Rows go out as they come. If later ones need more room, the earlier ones are widened at the end.
    """
    if len(schema) > 999:
        raise AgnzError(f"FITS holds 999 columns, not {len(schema):,}; write Parquet, or keep fewer")
    if name is None:
        file.write(fits.PrimaryHDU().header.tostring().encode())
    start, row = file.tell(), tuple(map(_first_storage, schema.types))
    # The layout, offset and number of each run of rows.
    runs: list[tuple[Row, int, int]] = []

    def write(table: pa.Table) -> None:
        nonlocal row
        arrays = list(map(columns.whole, table.columns))
        row = tuple(map(_widened, row, arrays, strict=True))
        if not runs:
            file.write(_header(schema, row, 0, meta, name))
        if not runs or row != runs[-1][0]:
            runs.append((row, file.tell(), 0))
        _write_rows(file, row, arrays)
        runs[-1] = (row, runs[-1][1], runs[-1][2] + len(table))

    yield write
    n_rows, width = sum(run[2] for run in runs), _record(row).itemsize
    header = _header(schema, row, n_rows, meta, name)
    end = position = start + len(header) + n_rows * width
    # Rows only move later in the file, so working backwards never overwrites one that is still needed.
    for was, offset, rows in reversed(runs):
        position, record = position - rows * width, _record(was)
        step = max(4 * _CACHE_BYTES // width, 1)
        for first in reversed(range(0, rows, step)) if (was, offset) != (row, position) else ():
            file.seek(offset + first * record.itemsize)
            stored = np.frombuffer(file.read(min(step, rows - first) * record.itemsize), record)
            file.seek(position + first * width)
            if was == row:
                file.write(stored.view(np.uint8).data)
            else:
                _write_rows(file, row, [storage.decode(stored[f"f{n}"]) for n, storage in enumerate(was)])
    file.seek(start)
    file.write(header)
    file.seek(end)
    file.write(bytes(-end % _BLOCK))


def _first_storage(kind: pa.DataType) -> Storage:
    element, shape = columns.cell_layout(kind)
    if columns.is_text(element):
        return Storage("A", size=1)
    codes = {name: (code, 0) for code, name in _TYPES.items()} | {name: key for key, name in _SHIFTED.items()}
    # Astropy reads FITS's signed bytes as floats.
    code, zero = (codes | {"b1": ("L", 0), "i1": ("I", 0)})[columns.numpy_type(element).str[1:]]
    return Storage(code, tuple(size or 0 for size in shape), zero=zero)


def _widened(storage: Storage, column: pa.Array) -> Storage:
    """The storage that holds these cells too. Integers with blanks take the next size, to spare a TNULL."""
    if storage.code == "A":
        return Storage("A", size=int(np.diff(columns.text_bytes(column)[1]).max(initial=storage.size)))
    has_blanks = column.null_count > 0
    if storage.shape:
        mask = columns.to_numpy(column)[1]
        shape = tuple(max(sizes) for sizes in zip(storage.shape, mask.shape[1:], strict=True))
        is_padded = shape != mask.shape[1:] or (all(storage.shape) and shape != storage.shape)
        has_blanks, storage = mask.any() or (is_padded and len(mask)), replace(storage, shape=shape)
    if not has_blanks or storage.null is not None or storage.code not in "BIJK":
        return storage
    if storage.code == "K":
        return replace(storage, null=2**63 - 1)
    code = "BIJK"["BIJK".index(storage.code) + 1]
    return Storage(code, storage.shape, null=int(np.iinfo(_TYPES[code]).min))


def _record(row: Row) -> np.dtype[Any]:
    return np.dtype([(f"f{number}", storage.dtype) for number, storage in enumerate(row)])


def _write_rows(file: IO[bytes], row: Row, arrays: list[columns.Column]) -> None:
    sources = [storage.encode(array) for storage, array in zip(row, arrays, strict=True)]
    record, total = _record(row), len(arrays[0])
    records = np.empty(max(_CACHE_BYTES // max(record.itemsize, 1), 16), record)
    targets = [records[name] for name in record.names or ()]
    for first in range(0, total, len(records)):
        rows = min(len(records), total - first)
        for target, source in zip(targets, sources, strict=True):
            target[:rows] = source[first : first + rows]
        file.write(records[:rows].view(np.uint8).data)


def _header(schema: pa.Schema, row: Row, n_rows: int, meta: Meta, name: str | None) -> bytes:
    """Text that a header cannot hold is escaped there, and kept exactly in AGNZTEXT."""
    header = fits.BinTableHDU(name=name).header
    header.update(NAXIS1=_record(row).itemsize, NAXIS2=n_rows, TFIELDS=len(row), LONGSTRN="OGIP 1.0")
    cards, exact, described = dict[str, Any](), dict[str, str](), []
    taken = {name.casefold() for name in schema.names if name == _printable(name)[:60]}
    for number, (field, storage) in enumerate(zip(schema, row, strict=True), 1):
        notes = {key: (field.metadata or {}).get(note, b"").decode() for key, note in _NOTES.items()}
        stated = {key: _printable(text) for key, text in notes.items() if text}
        label = _printable(field.name)[:60]
        label = label if label == field.name else columns.unused_name(label, taken)
        exact |= {stated[key]: notes[key] for key in stated} | {label: field.name}
        repeat = storage.size or (math.prod(storage.shape) if storage.shape else "")
        column: dict[str, Any] = {
            "TTYPE": label,
            "TFORM": f"{repeat}{storage.code}",
            **stated,
            "TNULL": storage.null,
        }
        column["TZERO"] = storage.zero or None
        if len(storage.shape) > 1 or storage.shape == (1,):
            column["TDIM"] = f"({','.join(map(str, reversed(storage.shape)))})"
        cards |= {f"{key}{number}": value for key, value in column.items() if value is not None}
        if notes["TCOMM"]:
            described.append(columns.make_field(label, field.type, None, notes["TCOMM"]))
    for key, record in ("AGNZMETA", meta), ("AGNZTEXT", {a: b for a, b in exact.items() if a != b}):
        if record:
            cards[key] = json.dumps(record, separators=(",", ":")).replace("'", r"\u0027")
    comments = []
    if described:  # Astropy looks for descriptions here and not in TCOMM, where other programs do
        *pieces, last = re.findall(".{1,70}", convert.astropy_header(described))
        comments = [_YAML_BEGIN, *(piece + "\\" for piece in pieces), last, _YAML_END]
    added = [fits.Card(*card) for card in [*cards.items(), *(("COMMENT", line) for line in comments)]]
    return str(fits.Header([*header.cards, *added]).tostring()).encode("ascii")


def _printable(text: str) -> str:
    """Headers hold only printable ASCII, without trailing spaces; Astropy misreads a quote before a slash."""
    return re.sub(r"[^ -~]|'(?= */)", lambda found: f"\\u{ord(found[0]):04x}", text).strip()
