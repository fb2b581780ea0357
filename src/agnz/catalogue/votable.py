"""VOTable. Astropy reads the header and any unusual rows; Arrow splits and joins plain ones."""

import html
import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import formats
from agnz.catalogue.cells import declared_cells
from agnz.catalogue.convert import to_arrow
from agnz.catalogue.formats import META_KEY, Meta, TableFile, Write, check_size, choose_table, parse_meta
from agnz.catalogue.text_output import in_pieces, joined_lines
from agnz.core.columns import (
    cell_layout,
    description_of,
    from_numpy,
    is_text,
    is_vector,
    matches,
    text_scalar,
    ucd_of,
    unit_of,
    values,
    vector_cells,
    whole,
)
from agnz.core.errors import AgnzError
from agnz.core.threads import ordered_map

_PLAIN_CELL = r"(/>|>[^<]*</TD>)\s*(</TR>\s*(<TR>\s*)?)?"
_ROW_END = re.compile(rb"</TR>")
# VOTable has no unsigned integer but the byte, so the others take the next size up, or text.
_DATATYPES = {"bool": "boolean", "uint8": "unsignedByte", "float": "float", "double": "double"}
_DATATYPES |= {
    "int8": "short",
    "int16": "short",
    "uint16": "int",
    "int32": "int",
    "uint32": "long",
    "int64": "long",
}
_BLANK_IN_VECTOR = {"boolean": "?", "long": str(-(2**63))}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"


def open_votable(path: Path, format: str, hdu: int | str | None) -> TableFile:
    content = formats.whole_content(path)
    # Astropy follows a stream's link anywhere, and allocates whatever `nrows` and `arraysize` claim.
    if re.search(rb"<(?:\w+:)?STREAM\b[^>]*\bhref", content):
        raise AgnzError("it only links to its rows; save the table with its data included")
    sizes, n_columns = re.findall(rb"""arraysize\s*=\s*["']([^"']*)""", content), content.count(b"<FIELD ")
    row_bytes = sum(4 * math.prod(map(int, re.findall(rb"\d+", size))) for size in sizes) + 8 * n_columns
    rows = max(sum(map(int, re.findall(rb"""nrows\s*=\s*["'](\d+)""", content))), content.count(b"<TR"))
    check_size(columns=n_columns, row_bytes=row_bytes, whole_bytes=rows * row_bytes)
    # Astropy takes 2 µs over each cell, so it gets only the header if Arrow can split the rows.
    start, end = content.find(b"<TABLEDATA>") + len(b"<TABLEDATA>"), content.rfind(b"</TABLEDATA>")
    if len(b"<TABLEDATA>") <= start < end and content.count(b"<TABLEDATA") == 1 and b"<STREAM" not in content:
        with suppress(pa.ArrowInvalid):
            return _read_votable(path, hdu, content[:start] + content[end:], memoryview(content)[start:end])
    return _read_votable(path, hdu, content, None)


def _read_votable(path: Path, hdu: int | str | None, content: bytes, rows: memoryview | None) -> TableFile:
    from astropy.io import votable

    document = votable.parse(io.BytesIO(content), verify="ignore")
    for info in document.iter_info():
        if (info.name, info.value) == ("QUERY_STATUS", "ERROR"):
            raise AgnzError(f"it holds an archive's error message: {info.content}")
    tables = [(number, one.name or one.ID or "", one) for number, one in enumerate(document.iter_tables(), 1)]
    chosen, _ = choose_table(path, tables, hdu, first_will_do=False)
    table = chosen.to_table(use_names_over_ids=True)
    for column in table.itercols():
        column.description = " ".join((column.description or "").split())
    keywords = {param.name: param.value for param in chosen.params if isinstance(param.value, str | float)}
    held = to_arrow(table)
    if rows is not None:
        has_vectors = any(
            field.arraysize and field.datatype not in ("char", "unicodeChar") for field in chosen.fields
        )
        if has_vectors or len(tables) > 1:
            raise pa.ArrowInvalid("the rows hold vectors, or may be another table's")
        held = _split_rows(rows, held.schema, [str(field.values.null) for field in chosen.fields])
    return TableFile(
        held.schema, len(held), held=held, meta=parse_meta(keywords.get(META_KEY)), keywords=keywords
    )


def _split_rows(rows: memoryview, schema: pa.Schema, blanks: list[str]) -> pa.Table:
    """Rows of plain <TD> cells. Anything else, such as a comment, raises ArrowInvalid."""

    def split(piece: memoryview) -> pa.Table:
        offsets = pa.py_buffer(np.array([0, len(piece)], np.int32))
        text = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(piece)]).cast(pa.string())
        cells = pc.split_pattern(text, "<TD").flatten()[1:]
        is_regular = len(cells) == len(schema) * piece.tobytes().count(b"<TR")
        if not is_regular or matches(cells, _PLAIN_CELL).false_count:
            raise pa.ArrowInvalid("the rows are not plain")
        cells = pc.ascii_ltrim(
            pc.list_flatten(pc.list_slice(pc.split_pattern(cells, "<", max_splits=1), 0, 1)), "/"
        )
        arrays = []
        for number, field in enumerate(schema):
            column = pc.utf8_slice_codeunits(
                cells.take(from_numpy(np.arange(number, len(cells), len(schema)))), 1
            )
            if not is_text(field.type):
                column = declared_cells(column, field.type, ["NaN", "?", blanks[number]])
            elif pc.match_substring(column := pc.utf8_trim_whitespace(column), "&").true_count:
                column = from_numpy([*map(html.unescape, column.to_pylist())])
            arrays.append(column)
        return pa.Table.from_arrays(arrays, schema=schema)

    ends = [0]
    while found := _ROW_END.search(rows, ends[-1] + (4 << 20)):
        ends.append(found.end())
    return pa.concat_tables(ordered_map(split, (rows[a:b] for a, b in pairwise([*ends, len(rows)]))))


@contextmanager
def write_votable(file: IO[bytes], schema: pa.Schema, meta: Meta) -> Iterator[Write]:
    record = quoteattr(re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(meta)))
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3"><RESOURCE><TABLE>',
        f'<PARAM name="{META_KEY}" datatype="char" arraysize="*" value={record}/>',
        *(_field(field, number) for number, field in enumerate(schema, 1)),
        "<DATA><TABLEDATA>\n",
    ]
    file.write(re.sub(_NOT_XML, "\ufffd", "\n".join(lines)).encode())
    to_rows = partial(joined_lines, "<TR><TD>", between="</TD><TD>", end="</TD></TR>\n")
    yield in_pieces(file, lambda table: to_rows([_cells(whole(one)) for one in table.columns]))
    file.write(b"</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>\n")


def _datatype(kind: pa.DataType) -> str | None:
    """None for text. Integers in vectors are long, which leaves a value to mark blanks."""
    element, shape = cell_layout(kind)
    datatype = _DATATYPES.get(str(element))
    return "long" if datatype and shape and pa.types.is_integer(element) else datatype


def _field(field: pa.Field, number: int) -> str:
    datatype = _datatype(field.type)
    sizes = [str(size or "*") for size in reversed(cell_layout(field.type)[1])] if datatype else ["*"]
    attributes = {
        "name": field.name,
        "ID": None if re.fullmatch(r"[A-Za-z_][\w.-]*", field.name, re.ASCII) else f"_column{number}",
        "datatype": datatype or "unicodeChar",
        "arraysize": "x".join(sizes),
        "unit": unit_of(field),
        "ucd": ucd_of(field),
    }
    inside = f"<DESCRIPTION>{escape(text)}</DESCRIPTION>" if (text := description_of(field)) else ""
    inside += f'<VALUES null="{_BLANK_IN_VECTOR["long"]}"/>' if sizes and datatype == "long" else ""
    listed = " ".join(f"{key}={quoteattr(text)}" for key, text in attributes.items() if text)
    return f"<FIELD {listed}>{inside}</FIELD>"


def _cells(array: pa.Array, blank: str | None = None) -> pa.Array:
    if is_vector(array.type):
        blank = blank or _BLANK_IN_VECTOR.get(_datatype(array.type) or "", "NaN")
        if pa.types.is_fixed_size_list(array.type):
            array = pa.FixedSizeListArray.from_arrays(*vector_cells(array))
        lists = array.cast(pa.list_(array.type.value_type))
        return pc.binary_join(
            pa.ListArray.from_arrays(lists.offsets, _cells(lists.values, blank)), text_scalar(" ")
        )
    text, replacements = array.cast(pa.string()), {}
    if array.type == pa.string():
        replacements = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;", _NOT_XML: "\ufffd"}
    elif pa.types.is_floating(array.type) and not np.isfinite(values(array)).all():
        replacements = {"nan": "NaN", "^inf": "+Inf", "-inf": "-Inf"}
    for pattern, replacement in replacements.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text.fill_null(text_scalar(blank)) if blank else text
