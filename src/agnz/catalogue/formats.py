"""Which format a file is in: by its content when reading, by its name when writing."""

import bz2
import gzip
import lzma
import re
from pathlib import Path
from typing import IO, Any

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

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
}
READABLE = (*SUFFIXES, "cds", "sextractor")
WRITABLE = ("fits", "parquet", "csv", "tsv", "ecsv", "votable", "hdf5", "ipac")

_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d(1AY|\x17rE)": bz2, rb"\xfd7zXZ": lzma}
_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "parquet": rb"PAR1[\x00-\x1f]",
    "hdf5": rb"\x89HDF",
    "ecsv": rb"# %ECSV",
    "votable": rb"\s*<(?s:.*?)VOTABLE",
    "mrt": rb"(?s:.*?)(?m:^)Byte-by-byte Description",
    "ipac": rb"(?:\\.*\n|[ \r]*\n)*(?:\|.*\|[ \r]*\n)"
    rb"(?:\|\s*(?i:char|int|long|double|float|real|date|[cildfr])\s*\|| )",
    "sextractor": rb"# +1 \w+.*\n# +\d+ \w+",
}
_NOT_TABLES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a zip archive; save or unpack the table as CSV",
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page or XML, not a table; a download may have failed",
    rb'\s*(?:\{\s*"|\[\s*[\[{])': "JSON; save the table as CSV or Parquet",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it with the UTF-8 encoding",
    rb"[^\x00]*\x00": "neither UTF-8 text nor FITS, Parquet or HDF5",
}
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def _decompressor(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(8)
    return next((module for magic, module in _DECOMPRESSORS.items() if re.match(magic, start)), None)


def is_compressed(path: Path) -> bool:
    return _decompressor(path) is not None


def open_bytes(path: Path) -> IO[bytes]:
    """The file's content, decompressed as it is read."""
    module = _decompressor(path)
    return module.open(path) if module else path.open("rb")


def input_format(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(1 << 18).removeprefix(BYTE_ORDER_MARK)
    if not start.strip():
        raise AgnzError(f"{path} is empty")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return name
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, start):
            raise AgnzError(f"{path} is {what}")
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
