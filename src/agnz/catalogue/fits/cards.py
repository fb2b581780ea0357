"""The headers of a FITS table that agnz writes."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from astropy.io import fits

from agnz.catalogue.astropy_tables import astropy_header
from agnz.catalogue.editing import unused_name
from agnz.catalogue.fits.header import ASTROPY_BEGIN, ASTROPY_END, BLOCK, META_KEYWORD
from agnz.catalogue.fits.storage import Storage
from agnz.catalogue.part import Meta
from agnz.core.columns import description_of, make_field, ucd_of, unit_of

_CARD = 80
_LONGEST_NAME = 60


def table_headers(schema: pa.Schema, layout: Sequence[Storage], n_rows: int, meta: Meta) -> bytes:
    """The primary header and the table's. Their length does not depend on `layout` or `n_rows`."""
    cards: dict[str, Any] = {
        "XTENSION": "BINTABLE",
        "BITPIX": 8,
        "NAXIS": 2,
        "NAXIS1": sum(storage.dtype.itemsize for storage in layout),
        "NAXIS2": n_rows,
        "PCOUNT": 0,
        "GCOUNT": 1,
        "TFIELDS": len(layout),
        "LONGSTRN": "OGIP 1.0",
    }
    exact: dict[str, str] = {}
    described, taken = (
        [],
        {name.casefold() for name in schema.names if name == _printable(name)[:_LONGEST_NAME]},
    )
    spare = 0
    for number, (field, storage) in enumerate(zip(schema, layout, strict=True), 1):
        name = _printable(field.name)[:_LONGEST_NAME]
        if name != field.name:
            name = unused_name(name, taken)
        texts = {"TUNIT": unit_of(field), "TCOMM": description_of(field), "TUCD": ucd_of(field)}
        stated = {key: _printable(text) for key, text in texts.items() if text}
        exact |= {stated[key]: text for key, text in texts.items() if text} | {name: field.name}
        column = {
            "TTYPE": name,
            "TFORM": storage.tform,
            **stated,
            "TNULL": storage.null,
            "TZERO": storage.zero or None,
        }
        if len(storage.shape) > 1 or storage.shape == (1,):
            column["TDIM"] = f"({','.join(map(str, reversed(storage.shape)))})"
        cards |= {f"{key}{number}": value for key, value in column.items() if value is not None}
        # Room for the cards that later rows may call for, so that the rows need not move.
        spare += (storage.null is None) + (not storage.zero) if storage.code in "BIJK" else 0
        spare += len(storage.shape) == 1 and "TDIM" not in column
        if description_of(field):
            described.append(make_field(name, field.type, None, description_of(field)))
    cards[META_KEYWORD] = _json(meta)
    if altered := {stated: text for stated, text in exact.items() if stated != text}:
        cards["AGNZTEXT"] = _json(altered)
    images = [_image(keyword, value) for keyword, value in cards.items()]
    if described:
        images += _comments(astropy_header(described, {}))
    primary = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 0, "EXTEND": True}
    return _header([_image(*card) for card in primary.items()]) + _header([*images, " " * _CARD * spare])


def _printable(text: str) -> str:
    """Headers hold only printable ASCII, without trailing spaces; Astropy misreads a quote before a slash."""
    return re.sub(r"[^ -~]|'(?= */)", lambda found: f"\\u{ord(found[0]):04x}", text).strip()


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace("'", "\\u0027").replace("\x7f", "\\u007f")


def _image(keyword: str, value: Any) -> str:
    return str(fits.Card(keyword, value).image)


def _comments(yaml: str) -> list[str]:
    """Astropy looks for descriptions here and not in TCOMM, where other programs do."""
    pieces = [yaml[start : start + 70] for start in range(0, len(yaml), 70)]
    lines = [ASTROPY_BEGIN, *(piece + "\\" for piece in pieces[:-1]), pieces[-1], ASTROPY_END]
    return [f"COMMENT {line}".ljust(_CARD) for line in lines]


def _header(images: list[str]) -> bytes:
    text = "".join(images) + "END".ljust(_CARD)
    return (text + " " * (-len(text) % BLOCK)).encode("ascii")
