"""One schema for files that agree on their columns but not quite on their types."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from agnz.core.columns import is_text, unit_of
from agnz.core.errors import AgnzError


def common_schema(schemas: Sequence[pa.Schema], paths: Sequence[Path]) -> pa.Schema:
    """The first schema, widened to hold them all. A column with no value anywhere is float64."""
    fields = []
    for field in schemas[0]:
        for schema, path in zip(schemas[1:], paths[1:], strict=False):
            other = schema.field(field.name)
            if unit_of(other) != unit_of(field):
                raise AgnzError(
                    f"column {field.name} is in {unit_of(other) or 'no unit'} in {path} but in "
                    f"{unit_of(field) or 'no unit'} in {paths[0]}; run them separately"
                )
            if other.type != field.type:
                field = field.with_type(_wider(field, other, path))
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        kind = {pa.null(): pa.float64(), pa.string_view(): pa.string()}.get(kind, kind)
        fields.append(field.with_type(kind).with_nullable(True))
    return pa.schema(fields)


def _wider(field: pa.Field, other: pa.Field, path: Path) -> pa.DataType:
    if is_text(field.type) or is_text(other.type):
        return pa.string()
    if {field.type, other.type} == {pa.int64(), pa.uint64()}:
        return pa.uint64()
    try:
        return pa.unify_schemas([pa.schema([field]), pa.schema([other])], promote_options="permissive")[
            0
        ].type
    except pa.ArrowException:
        raise AgnzError(
            f"column {field.name} is {other.type} in {path} but {field.type} in earlier files; "
            "run them separately"
        ) from None


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table under that schema. A cast that would change a value is refused."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns = []
    for field in schema:
        column = table[field.name]
        try:
            if pa.types.is_dictionary(column.type) and is_text(field.type):
                # Arrow cannot decode the string views in which polars keeps its categories.
                column = column.cast(pa.dictionary(column.type.index_type, field.type))
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException:
            raise AgnzError(
                f"column {field.name} is {column.type} here but {field.type} elsewhere, "
                "and cannot be converted without changing it"
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)
