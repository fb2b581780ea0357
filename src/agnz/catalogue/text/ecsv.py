"""ECSV: CSV under a YAML header that gives types, units and descriptions."""

import json
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from agnz.catalogue import limits, plain
from agnz.catalogue.astropy_tables import parse_astropy_header
from agnz.catalogue.editing import distinct_names, empty_table
from agnz.catalogue.part import META_KEY, Meta, parse_meta
from agnz.catalogue.text.layout import Layout
from agnz.catalogue.text.lines import first_lines
from agnz.catalogue.text.writer import RowSink, header_line
from agnz.core.columns import description_of, is_vector, make_field, numpy_type, unit_of, whole

_TYPES = (
    "string",
    "bool",
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def find_layout(path: Path) -> Layout | None:
    """None for a file with vectors or serialised objects, which is left to Astropy."""
    lines = first_lines(path)
    header = next((line for line in lines if not line.is_comment), None)
    if header is None:
        raise ValueError("it has no line of column names")
    yaml = [
        line.text.lstrip()[2:]
        for line in lines[1:]
        if line.end < header.end and not line.text.startswith("##")
    ]
    entries, document = parse_astropy_header(yaml)
    meta, delimiter = document.get("meta") or {}, document.get("delimiter", " ")
    if "__serialized_columns__" in meta or any(
        "subtype" in entry or entry.get("datatype") not in _TYPES for entry in entries.values()
    ):
        return None
    if delimiter not in (" ", ",") or distinct_names(header.cells(delimiter)) != list(entries):
        raise ValueError("its column names differ from those that its header declares")
    limits.check_width(path, columns=len(entries))
    fields = {
        name: make_field(
            name, pa.type_for_alias(entry["datatype"]), entry.get("unit"), entry.get("description")
        )
        for name, entry in entries.items()
    }
    return Layout(delimiter, fields, header.end, meta=parse_meta(meta.get(META_KEY)))


class EcsvSink(RowSink):
    def __init__(self, file: IO[bytes], schema: pa.Schema, meta: Meta) -> None:
        super().__init__(file, ",", _vectors_as_json)
        entries = [f"- {json.dumps(_entry(field))}" for field in plain.simplified(empty_table(schema)).schema]
        record = json.dumps({META_KEY: json.dumps(meta)})
        lines = ["%ECSV 1.0", "---", "delimiter: ','", "datatype:", *entries, f"meta: {record}"]
        file.write("".join(f"# {line}\n" for line in lines).encode() + header_line(schema.names, ","))


def _entry(field: pa.Field) -> dict[str, Any]:
    kind, shape = plain.element_type(field.type), plain.shape_of(field.type)
    element = numpy_type(kind).name if plain.is_number(kind) else "string"
    entry = {
        "name": field.name,
        "datatype": element,
        "unit": unit_of(field),
        "description": description_of(field),
    }
    if shape:
        subtype = "json" if None in shape[:-1] else element + json.dumps(shape, separators=(",", ":"))
        entry |= {"datatype": "string", "subtype": subtype}
    return {key: text for key, text in entry.items() if text}


def _vectors_as_json(table: pa.Table) -> pa.Table:
    table = plain.simplified(table)
    arrays = [plain.as_json(whole(column)) if is_vector(column.type) else column for column in table.columns]
    return pa.Table.from_arrays(arrays, table.schema.names)
