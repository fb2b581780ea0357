"""Writing VOTable as the rows come. Astropy needs them all first, and formats each cell in Python."""

import json
import re
from typing import IO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import plain
from agnz.catalogue.editing import empty_table, regroup
from agnz.catalogue.part import META_KEY, Meta, Sink
from agnz.core import columns
from agnz.core.columns import description_of, text_scalar, ucd_of, unit_of

# VOTable has no unsigned integer but the byte, so the others take the next size up, or text.
_DATATYPES = {
    "bool": "boolean",
    "uint8": "unsignedByte",
    "int8": "short",
    "int16": "short",
    "uint16": "int",
    "int32": "int",
    "uint32": "long",
    "int64": "long",
    "float": "float",
    "double": "double",
}
_BLANK_IN_VECTOR = {"boolean": "?", "float": "NaN", "double": "NaN", "long": str(-(2**63))}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


class VotableSink(Sink):
    def __init__(self, file: IO[bytes], schema: pa.Schema, meta: Meta) -> None:
        self._file = file
        record = quoteattr(re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(meta)))
        lines = [
            '<?xml version="1.0" encoding="utf-8"?>',
            '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3"><RESOURCE><TABLE>',
            f'<PARAM name="{META_KEY}" datatype="char" arraysize="*" value={record}/>',
            *(
                _field(field, number)
                for number, field in enumerate(plain.simplified(empty_table(schema)).schema, 1)
            ),
            "<DATA><TABLEDATA>\n",
        ]
        file.write(re.sub(_NOT_XML, "\ufffd", "\n".join(lines)).encode())

    def write(self, table: pa.Table) -> None:
        start, between, end, nothing = map(text_scalar, ("<TR><TD>", "</TD><TD>", "</TD></TR>\n", ""))
        for piece in regroup([plain.simplified(table)], 8192):
            cells = [_cells(columns.whole(column)) for column in piece.columns]
            rows = pc.binary_join_element_wise(*cells, between, null_handling="replace")
            content, offsets = columns.text_bytes(pc.binary_join_element_wise(start, rows, end, nothing))
            self._file.write(content[: offsets[-1]].data)

    def finish(self) -> None:
        self._file.write(b"</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>\n")


def _datatype(kind: pa.DataType) -> str | None:
    """None for text. Integers in vectors are long, which leaves a value to mark blanks."""
    element = plain.element_type(kind)
    datatype = _DATATYPES.get(str(element))
    return "long" if datatype and element != kind and pa.types.is_integer(element) else datatype


def _field(field: pa.Field, number: int) -> str:
    datatype = _datatype(field.type)
    sizes = [str(size or "*") for size in reversed(plain.shape_of(field.type))] if datatype else ["*"]
    attributes = {
        "name": field.name,
        "ID": None if re.fullmatch(r"[A-Za-z_][\w.-]*", field.name, re.ASCII) else f"_column{number}",
        "datatype": datatype or "unicodeChar",
        "arraysize": "x".join(sizes),
        "unit": unit_of(field),
        "ucd": ucd_of(field),
    }
    inside = f"<DESCRIPTION>{escape(text)}</DESCRIPTION>" if (text := description_of(field)) else ""
    if sizes and datatype == "long":
        inside += f'<VALUES null="{_BLANK_IN_VECTOR[datatype]}"/>'
    listed = " ".join(f"{key}={quoteattr(text)}" for key, text in attributes.items() if text)
    return f"<FIELD {listed}>{inside}</FIELD>"


def _cells(array: pa.Array, blank: str | None = None) -> pa.Array:
    if columns.is_vector(array.type):
        blank = blank or _BLANK_IN_VECTOR.get(_datatype(array.type) or "", "NaN")
        if pa.types.is_fixed_size_list(array.type):
            cells, width = columns.vector_cells(array)
            offsets = columns.from_numpy(np.arange(len(array) + 1, dtype=np.int32) * width)
        else:
            cells, offsets = array.values, array.offsets.cast(pa.int32())
        return pc.binary_join(pa.ListArray.from_arrays(offsets, _cells(cells, blank)), text_scalar(" "))
    text = array.cast(pa.string())
    if array.type == pa.string():
        for mark, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")):
            text = pc.replace_substring(text, mark, entity)
        text = pc.replace_substring_regex(text, _NOT_XML, "\ufffd")
    elif pa.types.is_floating(array.type) and not np.isfinite(columns.values(array)).all():
        text = pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "+Inf")
        text = pc.replace_substring(text, "-+", "-")
    return text.fill_null(text_scalar(blank)) if blank else text
