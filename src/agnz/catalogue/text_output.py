"""Writing CSV, ECSV and IPAC with Arrow's kernels. Astropy formats each cell in Python."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from agnz.catalogue.cells import decides_meaning, escape_formulas, unit_columns
from agnz.catalogue.convert import astropy_entry
from agnz.catalogue.formats import DESCRIPTIONS_KEY, META_KEY, Meta, Write
from agnz.core import columns
from agnz.core.columns import text_scalar
from agnz.core.errors import AgnzError
from agnz.core.threads import ordered_map


def in_pieces(file: IO[bytes], format_rows: Callable[[pa.Table], Any]) -> Write:
    """On all threads, since turning floats into digits is most of the work."""
    return lambda table: file.writelines(ordered_map(format_rows, columns.regroup([table], 4096)))


def _as_text(column: columns.Column) -> pa.Array:
    array = columns.whole(column)
    if array.type == pa.bool_():
        return pc.if_else(array, text_scalar("True"), text_scalar("False"))
    return columns.as_json(array) if columns.is_vector(array.type) else array.cast(pa.string())


def joined_lines(start: str, cells: Sequence[pa.Array], between: str, end: str) -> memoryview:
    rows = pc.binary_join_element_wise(*cells, text_scalar(between), null_handling="replace")
    lines = pc.binary_join_element_wise(text_scalar(start), rows, text_scalar(end), text_scalar(""))
    content, offsets = columns.text_bytes(lines)
    return content[: offsets[-1]].data


def _flattened(table: pa.Table) -> pa.Table:
    """A fixed vector `v` becomes `v_0`, `v_1`, and so on."""
    if not any(map(pa.types.is_fixed_size_list, table.schema.types)):
        return table
    taken, fields, arrays = {name.casefold() for name in table.schema.names}, [], []
    for field, column in zip(table.schema, table.columns, strict=True):
        if not pa.types.is_fixed_size_list(field.type):
            fields.append(field)
            arrays.append(column)
            continue
        cells, width = columns.vector_cells(columns.whole(column))
        for index in range(width):
            fields.append(
                field.with_name(columns.unused_name(f"{field.name}_{index}", taken)).with_type(cells.type)
            )
            arrays.append(cells.take(columns.from_numpy(np.arange(index, len(cells), width))))
    return _flattened(pa.Table.from_arrays(arrays, schema=pa.schema(fields)))


@contextmanager
def write_csv(file: IO[bytes], schema: pa.Schema, meta: Meta, format: str) -> Iterator[Write]:
    """CSV and TSV have one header line and no comments, so that any program reads them by default."""
    delimiter, names, units = "\t" if format == "tsv" else ",", schema.names, {}
    if format == "ecsv":
        entries = [f"- {astropy_entry(field)}" for field in schema]
        record = json.dumps({META_KEY: json.dumps(meta)})
        lines = ["%ECSV 1.0", "---", "delimiter: ','", "datatype:", *entries, f"meta: {record}"]
        file.write("".join(f"# {line}\n" for line in lines).encode())
    else:
        flat = _flattened(columns.empty_table(schema)).schema
        units = unit_columns(flat)
        names = escape_formulas(columns.from_numpy([*flat.names, *units])).to_pylist()
    header, quoting = io.StringIO(), csv.QUOTE_ALL if names[0].startswith("#") else csv.QUOTE_MINIMAL
    csv.writer(header, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(names)  # type: ignore[arg-type]
    file.write(header.getvalue().encode())

    def format_rows(table: pa.Table) -> pa.Buffer:
        arrays = (table if format == "ecsv" else _flattened(table)).columns
        arrays += [pa.repeat(text_scalar(unit), len(table)) for unit in units.values()]
        for n, array in enumerate(arrays):
            if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
                arrays[n] = _as_text(array) if format == "ecsv" else escape_formulas(_as_text(array))
        if len(arrays) == 1 and arrays[0].null_count:  # a blank line would be no row
            arrays = [_as_text(arrays[0]).fill_null(text_scalar(""))]
        text, options = (
            pa.BufferOutputStream(),
            pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter),
        )
        pyarrow.csv.write_csv(pa.Table.from_arrays(arrays, names), text, options)
        return text.getvalue()

    yield in_pieces(file, format_rows)


def write_ipac(file: IO[bytes], meta: Meta, tables: Callable[[], Iterator[pa.Table]]) -> None:
    """One pass measures the columns, and another writes them."""

    def as_text(table: pa.Table) -> list[pa.Array]:
        return [_as_text(column).fill_null(text_scalar("null")) for column in _flattened(table).columns]

    def measure(table: pa.Table) -> tuple[int, list[int]]:
        texts = as_text(table)
        for field, text in zip(schema, texts, strict=True):
            if columns.is_text(field.type) and pc.match_substring_regex(text, r"[\r\n]").true_count:
                raise AgnzError(f"IPAC cannot hold the line breaks in column {field.name}; write FITS or CSV")
        return len(table), [pc.max(pc.utf8_length(text)).as_py() or 0 for text in texts]

    def padded(table: pa.Table) -> memoryview:
        return joined_lines(" ", list(map(pc.utf8_lpad, as_text(table), widths, strict=True)), " ", " \n")

    schema, head = _flattened(next(tables())).schema, []
    for field in schema:
        is_whole = pa.types.is_integer(field.type) and field.type != pa.uint64()
        kind = "long" if is_whole else "double" if pa.types.is_floating(field.type) else "char"
        head.append([field.name, kind, columns.unit_of(field) or "", "null"])
        if re.search(r"[|\t\r\n]", "".join(head[-1])):
            raise AgnzError(f"IPAC cannot hold the name or unit of column {field.name!r}; write FITS or CSV")
    n_rows, widths = 0, [max(map(len, cells)) for cells in head]
    for rows, found in ordered_map(measure, tables()):
        n_rows, widths = n_rows + rows, list(map(max, widths, found, strict=False))
    described = {field.name: columns.description_of(field) or "" for field in schema}
    described = {name: text for name, text in described.items() if decides_meaning(name, "description", text)}
    records = {META_KEY: meta} | ({DESCRIPTIONS_KEY: described} if described else {})
    lines = [f"\\{key}='{json.dumps(record).replace("'", r'\u0027')}'" for key, record in records.items()]
    lines.append(f"\\RowsRetrieved={n_rows}")
    lines += [
        f"|{'|'.join(map(str.rjust, cells, widths, strict=False))}|" for cells in zip(*head, strict=True)
    ]
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.writelines(ordered_map(padded, filter(len, tables())))
