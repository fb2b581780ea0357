"""Which format a file is in, how large it may be, and what the reader of any format returns."""

import bz2
import gzip
import json
import lzma
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

type Meta = dict[str, Any]
type Write = Callable[[pa.Table], None]

META_KEY = "agnz"
# The keyword that holds descriptions in IPAC, which has no place for them.
DESCRIPTIONS_KEY = "agnz_descriptions"
MOST_COLUMNS = 10_000
MOST_ROW_BYTES = 4 << 20
MOST_WHOLE_FILE_BYTES = 2 << 30
PIECE_BYTES = 16 << 20
# Text that has been parsed is kept, up to this size, and not parsed again.
KEPT_BYTES = 256 << 20
# Each thread holds a piece, so memory would otherwise grow with the cores.
READING_THREADS = 6

SUFFIXES = {
    "fits": (".fits", ".fit", ".fts"),
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "ecsv": (".ecsv",),
    "votable": (".vot", ".xml", ".votable"),
    "hdf5": (".hdf5", ".h5", ".hdf"),
    "ipac": (".tbl", ".ipac"),
    "mrt": (".mrt",),
    "text": (".txt", ".dat", ".cat", ".ascii"),
    "excel": (".xlsx", ".xls", ".ods"),
    "latex": (".tex",),
}
READABLE = (*SUFFIXES, "cds", "sextractor")
WRITABLE = ("fits", "parquet", "csv", "tsv", "ecsv", "votable", "hdf5", "ipac")

_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d(1AY|\x17rE)": bz2, rb"\xfd7zXZ": lzma}
# How each kind of file begins. Those that are not READABLE are worded for the refusal.
_SIGNATURES = {
    "empty": rb"\s*\Z",
    "fits": rb"SIMPLE  =",
    "parquet": rb"PAR1[\x00-\x1f]",
    "hdf5": rb"\x89HDF",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "ecsv": rb"# %ECSV",
    "votable": rb"\s*<(?s:.*?)VOTABLE",
    "a VOTable with text above it, as a browser saves one; delete the lines before the first <": (
        rb"(?s:.*?)(?m:^)\W{0,9}<VOTABLE"
    ),
    "mrt": rb"(?s:.*?)(?m:^)Byte-by-byte Description",
    "latex": rb"(?s:.*?)\\begin\{(?:tabular|longtable|deluxetable|supertabular)",
    "ipac": rb"(?:\\.*\n|[ \r]*\n)*(?:\|.*\|[ \r]*\n)"
    rb"(?:\|[\s-]*(?i:char|int|long|double|float|real|date|[cildfr])[\s-]*\|| )",
    "sextractor": rb"# +1 \w+.*\n# +\d+ \w+",
    "a web page or XML, not a table; a download may have failed": rb"\s*<(?i:!doctype|html|\?xml)",
    "JSON; save the table as CSV or Parquet": rb'\s*(?:\{\s*"|\[\s*[\[{])',
    "UTF-16 text; save it with the UTF-8 encoding": rb"\xff\xfe|\xfe\xff",
    "neither UTF-8 text nor FITS, Parquet or HDF5": rb".*\x00",
}


@dataclass
class TableFile:
    """One file of a catalogue. It holds no open handle, so it can be pickled."""

    schema: pa.Schema
    n_rows: int
    # Gives a schema's columns from a row onwards, in pieces. None for a format that is read whole.
    read: Callable[[pa.Schema, int], Iterable[pa.Table]] | None = None
    held: pa.Table | None = None
    meta: Meta = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)
    comments: Sequence[str] = ()
    notes: Sequence[str] = ()
    # The columns whose one value is in a folder's name.
    constants: dict[str, pa.Scalar] = field(default_factory=dict)


def open_bytes(path: Path) -> IO[bytes]:
    """The file's content, decompressed as it is read."""
    with path.open("rb") as file:
        start = file.read(8)
    module = next((module for magic, module in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    return module.open(path) if module else path.open("rb")


def whole_content(path: Path) -> bytes:
    """The decompressed file. It is measured first, so that refusing it takes no memory."""
    with open_bytes(path) as file:
        file.seek(MOST_WHOLE_FILE_BYTES)
        check_size(whole_bytes=MOST_WHOLE_FILE_BYTES + len(file.read(1)))
        file.seek(0)
        return file.read()


def input_format(path: Path) -> str:
    """The format of a file, going by its content."""
    with open_bytes(path) as file:
        start = file.read(1 << 18).removeprefix(b"\xef\xbb\xbf")
    if kind := next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), None):
        if kind not in READABLE:
            raise AgnzError(f"{path} is {kind}")
        return kind
    readme = path.with_name("ReadMe")
    described = rb"Byte-by-byte Description of file:.*\b" + re.escape(path.name.removesuffix(".gz").encode())
    return "cds" if readme.is_file() and re.search(described, readme.read_bytes()) else "text"


def named_format(path: PathLike) -> str | None:
    """The format that a file's name implies, ignoring a compression suffix."""
    suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", str(path).lower())).suffix
    return next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format to write, or an error. Call it before a long computation. `-` means CSV."""
    name = format.lower() if format else "csv" if path == "-" else named_format(path)
    if name not in WRITABLE or str(path).lower().endswith((".bz2", ".xz")):
        endings = ", ".join(SUFFIXES[name][0] for name in WRITABLE)
        raise AgnzError(f"cannot write {format or path}: the formats are {endings}")
    if name in ("parquet", "hdf5") and str(path).lower().endswith(".gz"):
        raise AgnzError(f"cannot write {path}: no program reads gzipped {name}; drop the .gz")
    return name


def check_size(*, columns: int = 0, row_bytes: int = 0, whole_bytes: int = 0) -> None:
    """Refuse what a file holds or claims, before memory is set aside for it."""
    if columns > MOST_COLUMNS:
        raise AgnzError(f"it has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    if row_bytes > MOST_ROW_BYTES:
        raise AgnzError(f"it has or claims a row longer than the limit of {MOST_ROW_BYTES >> 20} MB")
    if whole_bytes > MOST_WHOLE_FILE_BYTES:
        raise AgnzError(
            f"it holds or claims over {MOST_WHOLE_FILE_BYTES >> 30} GB, the limit for a format read whole; "
            "convert it to Parquet, CSV or FITS, which are read in chunks"
        )


def piece_rows(row_bytes: int) -> int:
    """How many rows to read at once: a power of two, so that chunks seldom straddle two pieces."""
    return 1 << min(max(PIECE_BYTES // max(row_bytes, 1), 1).bit_length() - 1, 17)


def choose_table[Table](
    path: Path, tables: Sequence[tuple[int, str, Table]], hdu: int | str | None, *, first_will_do: bool = True
) -> tuple[Table, list[str]]:
    """From (number, name, table): the one that `hdu` means. Or the first, with a note if there are more."""
    if not tables:
        raise AgnzError(f"{path} holds no table")
    listed = ", ".join(f"{number} ({name or 'unnamed'})" for number, name, _ in tables[:20])
    if hdu is None and len(tables) > 1 and not first_will_do:
        raise AgnzError(f"{path} holds the tables {listed}; choose one, as in '{path.name}[1]'")
    for number, name, table in tables:
        if hdu in (None, number) or str(hdu).strip("/").casefold() == name.casefold():
            note = f"read table {number} of {listed}; for another, write '{path.name}[{tables[-1][0]}]'"
            return table, [note] if hdu is None and len(tables) > 1 else []
    raise AgnzError(f"{path} has no table {hdu}; its tables are {listed}")


def parse_meta(stored: object) -> Meta:
    """The record that an agnz writer left in a file, or nothing. Astropy may have made it a dict."""
    meta = json.loads(stored) if stored and isinstance(stored, str | bytes) else stored
    return dict(meta) if isinstance(meta, dict) else {}
