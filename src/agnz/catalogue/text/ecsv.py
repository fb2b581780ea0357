"""ECSV: CSV under a YAML header that gives types, units and descriptions."""

import json
from typing import IO, Any

import pyarrow as pa

from agnz.catalogue import plain
from agnz.catalogue.editing import empty_table
from agnz.catalogue.part import META_KEY, Meta
from agnz.catalogue.text.writer import RowSink, header_line
from agnz.core.columns import description_of, is_vector, numpy_type, unit_of, whole


class EcsvSink(RowSink):
    def __init__(self, file: IO[bytes], schema: pa.Schema, meta: Meta) -> None:
        super().__init__(file, ",", _vectors_as_json)
        entries = [f"- {json.dumps(_entry(field))}" for field in plain.simplified(empty_table(schema)).schema]
        record = json.dumps({META_KEY: json.dumps(meta)})
        lines = ["%ECSV 1.0", "---", "delimiter: ','", "datatype:", *entries, f"meta: {record}"]
        file.write("".join(f"# {line}\n" for line in lines).encode() + header_line(schema.names, ","))


def _entry(field: pa.Field) -> dict[str, Any]:
    kind, shape = field.type, []
    while is_vector(kind):
        shape.append(getattr(kind, "list_size", None))
        kind = kind.value_type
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
