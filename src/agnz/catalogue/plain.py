"""Arrow's many types, reduced to the few that an older format can hold."""

import json

import numpy as np
import pyarrow as pa

from agnz.catalogue.editing import unused_name
from agnz.core.columns import from_numpy, is_text, is_vector, null_mask, vector_cells, whole


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def element_type(kind: pa.DataType) -> pa.DataType:
    return element_type(kind.value_type) if is_vector(kind) else kind


def shape_of(kind: pa.DataType) -> list[int | None]:
    """The dimensions of one cell, with None for a ragged one."""
    return [getattr(kind, "list_size", None), *shape_of(kind.value_type)] if is_vector(kind) else []


def is_array_of_numbers(kind: pa.DataType) -> bool:
    """Vectors, or matrices, whose inner dimensions are fixed."""
    if not is_vector(kind):
        return False
    inner = kind.value_type
    return is_number(inner) or (pa.types.is_fixed_size_list(inner) and is_array_of_numbers(inner))


def simplified(table: pa.Table) -> pa.Table:
    """Only numbers, arrays of numbers and text. Dates and decimals become text, and structures JSON."""
    for place, field in enumerate(table.schema):
        if field.type == pa.float16() or not (
            is_number(field.type) or field.type == pa.string() or is_array_of_numbers(field.type)
        ):
            column = _simple(whole(table.column(place)))
            table = table.set_column(place, field.with_type(column.type), column)
    return table


def _simple(array: pa.Array) -> pa.Array:
    if array.type in (pa.null(), pa.float16()):
        return array.cast(pa.float32())
    if is_number(array.type):
        return array
    if is_text(array.type) or pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        return array.cast(pa.string())
    return as_json(array)


def as_json(array: pa.Array) -> pa.Array:
    texts = [
        cell.decode(errors="backslashreplace")
        if isinstance(cell, bytes)
        else json.dumps(cell, default=str, ensure_ascii=False, separators=(",", ":"))
        for cell in array.to_pylist()
    ]
    return from_numpy(texts, mask=null_mask(array)) if texts else pa.nulls(0, pa.string())


def flattened(table: pa.Table) -> pa.Table:
    """Only numbers and text. A fixed vector `v` becomes `v_0`, `v_1`, ...; a ragged one becomes JSON."""
    table = simplified(table)
    if not any(is_vector(kind) for kind in table.schema.types):
        return table
    taken = {name.casefold() for name in table.schema.names}
    fields, arrays = [], []

    def add(field: pa.Field, array: pa.Array) -> None:
        if pa.types.is_fixed_size_list(array.type):
            cells, width = vector_cells(array)
            for index in range(width):
                rows = from_numpy(np.arange(index, len(cells), width))
                add(field.with_name(unused_name(f"{field.name}_{index}", taken)), cells.take(rows))
        else:
            arrays.append(as_json(array) if is_vector(array.type) else array)
            fields.append(field.with_type(arrays[-1].type))

    for field, column in zip(table.schema, table.columns, strict=True):
        add(field, whole(column))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def rectangular(table: pa.Table) -> pa.Table:
    """Ragged vectors padded with nulls to their longest length."""
    for place, field in enumerate(table.schema):
        if is_vector(field.type) and not pa.types.is_fixed_size_list(field.type):
            cells, width = vector_cells(whole(table.column(place)))
            column = (
                pa.FixedSizeListArray.from_arrays(cells, width) if width else pa.nulls(len(table), cells.type)
            )
            table = table.set_column(place, field.with_type(column.type), column)
    return table
