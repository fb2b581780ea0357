"""Finding, adding and regrouping columns and rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa


def append_columns(table: pa.Table, new: pa.Table) -> pa.Table:
    """`table`, then `new`. On a clash, in any letter case, the column of `table` gains `_input`."""
    added = {name.casefold() for name in new.schema.names}
    taken = added | {name.casefold() for name in table.schema.names}
    fields = []
    for field in table.schema:
        if field.name.casefold() in added:
            field = field.with_name(unused_name(f"{field.name}_input", taken))
        fields.append(field)
    schema = pa.schema([*fields, *new.schema], metadata=table.schema.metadata)
    return pa.Table.from_arrays([*table.columns, *new.columns], schema=schema)


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, or `name_2` and so on. It is added to `taken`, which holds case-folded names."""
    candidate, number = name, 1
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate.casefold())
    return candidate


def distinct_names(names: Sequence[str]) -> list[str]:
    """Blanks become `col1` and so on. Two columns `x` become `x_1` and `x_2`: neither is taken for `x`."""
    counts, seen = Counter(names), Counter[str]()
    taken = {name.casefold() for name in names}
    result = []
    for place, name in enumerate(names, 1):
        seen[name] += 1
        if not name or counts[name] > 1:
            name = unused_name(f"{name}_{seen[name]}" if name else f"col{place}", taken)
        result.append(name)
    return result


def notes_on_repeats(names: Sequence[str]) -> list[str]:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    return [f"several columns are named {name}, so they are read as {name}_1, {name}_2" for name in repeated]


def empty_table(schema: pa.Schema) -> pa.Table:
    """Zero rows. Unlike `schema.empty_table()`, this does not import pandas."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def regroup(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in tables of exactly `rows`, but for the last."""
    held: list[pa.Table] = []
    count = 0
    for table in tables:
        while count + len(table) >= rows:
            yield pa.concat_tables([*held, table.slice(0, rows - count)])
            table = table.slice(rows - count)
            held, count = [], 0
        if len(table):
            held.append(table)
            count += len(table)
    if held:
        yield pa.concat_tables(held)


def row_range(tables: Iterable[pa.Table], start: int, stop: int | None = None) -> Iterator[pa.Table]:
    """Rows [start, stop) of a stream of tables, reading no further than it must."""
    position = 0
    for table in tables:
        first = max(start - position, 0)
        position += len(table)
        if stop is not None and position >= stop:
            yield table.slice(first, max(len(table) - (position - stop) - first, 0))
            return
        if first < len(table):
            yield table.slice(first)
