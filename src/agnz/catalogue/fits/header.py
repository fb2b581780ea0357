"""Finding a table in a FITS file, and what its header says."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from astropy.io import fits

from agnz.catalogue import limits
from agnz.catalogue.fits.storage import DTYPES, Storage
from agnz.catalogue.formats import is_compressed, open_bytes
from agnz.core.errors import AgnzError

BLOCK = 2880
META_KEYWORD = "AGNZMETA"
ASTROPY_BEGIN, ASTROPY_END = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--", "--END-ASTROPY-SERIALIZED-COLUMNS--"
# SExtractor puts a table that is no catalogue first.
_AUXILIARY = ("LDAC_IMHEAD",)


@dataclass(frozen=True)
class Extension:
    """A header, and the place and size of the data after it."""

    number: int
    header: fits.Header
    offset: int
    size: int

    def get(self, keyword: str, default: Any = None) -> Any:
        try:
            value = self.header.get(keyword, default)
        except fits.VerifyError:
            raise ValueError(f"its {keyword} card is not valid") from None
        return default if value is None else value

    def count(self, keyword: str, default: int | None = None) -> int:
        value = self.get(keyword, default)
        if type(value) is not int or value < 0:
            raise ValueError(f"its header has {keyword} = {value!r}")
        return value

    def text(self, keyword: str) -> str:
        return str(self.get(keyword, "")).strip()

    @property
    def is_table(self) -> bool:
        return self.text("XTENSION") in ("BINTABLE", "TABLE", "A3DTABLE") and not self.get("ZIMAGE")


def find_table(path: Path, hdu: int | str | None) -> tuple[Extension, list[str]]:
    """The extension asked for, or the first table; and a note if there are other tables."""
    tables = []
    compressed = is_compressed(path)
    # Deflate shrinks data 1,032-fold at most.
    room = path.stat().st_size * (1032 if compressed else 1)
    with open_bytes(path) as file:
        for extension in _extensions(file, room):
            name = extension.text("EXTNAME")
            if extension.is_table and (hdu is not None or name not in _AUXILIARY):
                tables.append(extension)
                if hdu == extension.number or str(hdu).casefold() == name.casefold():
                    return extension, []
                if hdu is None and (compressed or len(tables) > 1):
                    break  # looking further would decompress the whole file
    listed = ", ".join(f"{table.number} ({table.text('EXTNAME') or 'unnamed'})" for table in tables[:20])
    if not tables:
        raise AgnzError(f"{path} holds no table")
    if hdu is not None:
        raise AgnzError(f"{path} has no table in extension {hdu}; its tables are {listed}")
    note = f"read the first table; for another, give its extension, as in '{path.name}[{tables[-1].number}]'"
    return tables[0], [note] if len(tables) > 1 else []


def _extensions(file: IO[bytes], room: int) -> Iterator[Extension]:
    number = 0
    while (header := _read_header(file)) is not None:
        bare = Extension(number, header, file.tell(), 0)
        if (n_axes := bare.count("NAXIS")) > 999:
            raise ValueError(f"its header has NAXIS = {n_axes}")
        cells = math.prod(bare.count(f"NAXIS{axis + 1}") for axis in range(n_axes)) if n_axes else 0
        bits = bare.get("BITPIX")
        if bits not in (8, 16, 32, 64, -32, -64):
            raise ValueError(f"its header has BITPIX = {bits!r}")
        size = abs(int(bits)) // 8 * (cells + bare.count("PCOUNT", 0))
        if bare.offset + size > room:
            raise ValueError(f"its header claims {size:,} bytes of data, more than the file holds")
        yield Extension(number, header, bare.offset, size)
        file.seek(bare.offset + size + -size % BLOCK)
        number += 1


def _read_header(file: IO[bytes]) -> fits.Header | None:
    blocks = [file.read(BLOCK)]
    if not blocks[0].startswith((b"SIMPLE", b"XTENSION")):
        return None
    while not re.match(rb"(?s:.{80})*?END {77}", blocks[-1]):
        if len(blocks[-1]) < BLOCK or len(blocks) * BLOCK > limits.HEADER_BYTES:
            raise ValueError(f"a header does not end, or is longer than {limits.HEADER_BYTES >> 20} MB")
        blocks.append(file.read(BLOCK))
    try:
        return fits.Header.fromstring(b"".join(blocks))
    except fits.VerifyError as error:
        raise ValueError(str(error)) from None


def column_storage(table: Extension, number: int) -> Storage | None:
    """None for bits, complex numbers and variable-length arrays, which are left to Astropy."""
    form = re.match(r"(\d*)([A-Z])", table.text(f"TFORM{number}").upper())
    if form is None:
        raise ValueError(f"column {number} has no valid TFORM")
    repeat, code = int(form[1] or 1), form[2]
    if repeat > limits.ROW_BYTES:
        raise ValueError(
            f"column {number} claims {repeat:,} values a cell; the limit is {limits.ROW_BYTES:,} bytes a row"
        )
    if repeat == 0 or code not in (*DTYPES, "A"):
        return None
    shape = tuple(int(size) for size in reversed(re.findall(r"\d+", table.text(f"TDIM{number}"))))
    if not shape or math.prod(shape) != repeat:
        shape = (repeat,) if repeat > 1 or code == "A" else ()
    if code == "A":
        return Storage(code, shape[:-1], shape[-1])
    null, zero, scale = (
        table.get(f"TNULL{number}"),
        table.get(f"TZERO{number}", 0),
        table.get(f"TSCAL{number}", 1),
    )
    if not all(isinstance(value, int | float) for value in (zero, scale)):
        raise ValueError(f"the TZERO or TSCAL of column {number} is not a number")
    return Storage(
        code, shape, null=null if code in "BIJK" and type(null) is int else None, zero=zero, scale=scale
    )


def astropy_lines(header: fits.Header) -> list[str]:
    """The YAML that Astropy keeps in COMMENT cards, in pieces of 70 characters joined by backslashes."""
    cards = [str(card) for card in header.get("COMMENT", [])]
    if ASTROPY_BEGIN not in cards or ASTROPY_END not in cards:
        return []
    pieces = cards[cards.index(ASTROPY_BEGIN) + 1 : cards.index(ASTROPY_END)]
    return "".join(piece[:70] if len(piece) == 71 else piece + "\n" for piece in pieces).split("\n")
