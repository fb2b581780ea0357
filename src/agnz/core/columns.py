"""Arrow tables: their columns by name, and as NumPy arrays.

The conversions work on buffers, because `pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas
wherever it is installed, which adds a third of a second to every run.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agnz.core.arrays import Bools
from agnz.core.errors import AgnzError, option

type Column = pa.Array | pa.ChunkedArray

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))"
_ARROW_TYPES = {np.dtype(code): pa.from_numpy_dtype(np.dtype(code)) for code in "bBhHiIqQfd"}


def find_column(columns: pa.Schema | Sequence[str], *names: str) -> str | None:
    """The column that the first possible name means: itself, or else itself in another letter case."""
    present = columns.names if isinstance(columns, pa.Schema) else columns
    for name in names:
        if name in present:
            return name
        folded = name.casefold()
        found = [column for column in present if column.casefold() == folded]
        if len(found) > 1:
            raise AgnzError(f"{name!r} could be any of the columns {', '.join(found)}; give the exact name")
        if found:
            return found[0]
    return None


def require_column(columns: pa.Schema | Sequence[str], name: str, *, asked_by: str | None = None) -> str:
    """`name` as the table spells it, or an error with the nearest names and the keyword `asked_by`."""
    present = columns.names if isinstance(columns, pa.Schema) else list(columns)
    if (found := find_column(present, name)) is not None:
        return found
    spellings = {column.casefold(): column for column in present}
    if similar := get_close_matches(name.casefold(), spellings):
        hint = f"did you mean {' or '.join(spellings[column] for column in similar)}?"
    else:
        rest = f" and {len(present) - 12:,} more" if len(present) > 12 else ""
        hint = f"the table has {', '.join(present[:12]) or 'no columns'}{rest}"
    raise AgnzError(f"there is no column {name!r}{f' for {option(asked_by)}' if asked_by else ''}; {hint}")


def unit_of(field: pa.Field) -> str | None:
    """The unit as the file spells it, or None."""
    return (field.metadata or {}).get(b"unit", b"").decode() or None


def description_of(field: pa.Field) -> str | None:
    return (field.metadata or {}).get(b"description", b"").decode() or None


def ucd_of(field: pa.Field) -> str | None:
    """The IVOA content descriptor, such as `pos.eq.ra;meta.main`, or None."""
    return (field.metadata or {}).get(b"ucd", b"").decode() or None


@lru_cache(1024)
def make_field(
    name: str,
    kind: pa.DataType,
    unit: str | None = None,
    description: str | None = None,
    ucd: str | None = None,
) -> pa.Field:
    notes = {key: text for key, text in (("unit", unit), ("description", description), ("ucd", ucd)) if text}
    return pa.field(name, kind, metadata=notes or None)


def make_table(columns: Mapping[str, tuple[Any, str | None, str | None]]) -> pa.Table:
    """A table from {name: (NumPy or Arrow array, unit, description)}. Masks become nulls; NaN stays."""
    arrays, fields = [], []
    for name, (data, unit, description) in columns.items():
        arrays.append(data if isinstance(data, pa.Array | pa.ChunkedArray) else from_numpy(data))
        fields.append(make_field(name, arrays[-1].type, unit, description))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind)


def cell_layout(kind: pa.DataType) -> tuple[pa.DataType, list[int | None]]:
    """The type of a cell's elements, and its dimensions, with None for a ragged one."""
    if not is_vector(kind):
        return kind, []
    element, shape = cell_layout(kind.value_type)
    return element, [getattr(kind, "list_size", None), *shape]


def whole(column: Column) -> pa.Array:
    """One contiguous array, with any dictionary encoding undone."""
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks == 1:
            column = column.chunk(0)
        else:
            column = pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def null_mask(column: Column) -> Bools:
    """(n,), true where the cell is null."""
    array = whole(column)
    return values(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def values(column: Column) -> NDArray[Any]:
    """(n,) numbers or booleans in their own type, possibly a read-only view. Null cells hold anything."""
    array = whole(column)
    if isinstance(array, pa.BooleanArray):
        return values(array.cast(pa.uint8())).view(bool)
    dtype = numpy_type(array.type)
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


@cache
def numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    """The NumPy type of an Arrow integer, float or boolean."""
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.byte_width}")


def floats(column: Column) -> NDArray[np.float64]:
    """A new float64 array: (n,), or (n, k) for vectors. Null is NaN, as is text that is no number."""
    array = whole(column)
    if not isinstance(array, pa.FloatingPointArray | pa.IntegerArray):
        if is_vector(array.type):
            cells, width = vector_cells(array)
            flat = floats(cells)
            return flat.reshape(len(array), width, *flat.shape[1:])
        if is_text(array.type):
            array = pc.utf8_trim_whitespace(array.cast(pa.string()))
            array = pc.if_else(matches(array, NUMBER), array, pa.nulls(len(array), pa.string()))
        try:
            array = array.cast(pa.float64())
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise AgnzError(f"a column of type {array.type} cannot be read as numbers") from None
    with np.errstate(invalid="ignore"):  # signalling NaNs
        result = values(array).astype(np.float64)
    if array.null_count:
        result[null_mask(array)] = np.nan
    return result


def matches(text: Column, pattern: str) -> Column:
    """Whether each whole cell matches a regular expression; null for null."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def vector_cells(array: pa.Array, width: int | None = None) -> tuple[pa.Array, int]:
    """The n * width cells of a list column and that width. Short and null lists are filled with nulls."""
    if (
        pa.types.is_fixed_size_list(array.type)
        and width in (None, array.type.list_size)
        and not array.null_count
    ):
        return array.flatten(), array.type.list_size
    lengths = np.where(null_mask(array), 0, values(pc.list_value_length(array)))
    if width is None:
        width = getattr(array.type, "list_size", int(lengths.max(initial=0)))
    indices = (np.cumsum(lengths) - lengths)[:, None] + np.arange(width)
    absent = np.arange(width) >= lengths[:, None]
    return array.flatten().take(from_numpy(indices.ravel(), mask=absent.ravel())), width


def from_numpy(data: Any, *, mask: Bools | None = None) -> pa.Array:
    """An Arrow array, sharing memory where it can. (n, k) gives vectors; masked cells give nulls."""
    if type(data) is np.ndarray and mask is None and data.ndim == 1 and data.dtype in _ARROW_TYPES:
        cells = pa.py_buffer(np.require(data, requirements=["C", "A"]))
        return pa.Array.from_buffers(_ARROW_TYPES[data.dtype], len(data), [None, cells])
    if mask is None and hasattr(data, "mask"):
        mask = np.broadcast_to(data.mask, data.shape)
    array = np.asarray(data)
    mask = mask if mask is not None and mask.any() else None
    if array.ndim > 1:
        return as_vectors(from_numpy(array.ravel(), mask=None if mask is None else mask.ravel()), array.shape)
    if array.dtype.kind not in "biufSU":
        return pa.array(array.tolist() if array.dtype.kind == "T" else array, mask=mask)
    valid = None if mask is None else pa.py_buffer(np.packbits(~mask, bitorder="little"))
    if array.dtype.kind in "SU":
        return pa.Array.from_buffers(pa.string(), len(array), [valid, *_text_buffers(array)])
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    cells = np.packbits(array, bitorder="little") if array.dtype.kind == "b" else array
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [valid, pa.py_buffer(cells)])


def as_vectors(cells: pa.Array, shape: Sequence[int]) -> pa.Array:
    """Flat cells as a column of this shape, (n, ...)."""
    for depth in reversed(range(1, len(shape))):
        kind, length = pa.list_(cells.type, shape[depth]), math.prod(shape[:depth])
        cells = pa.Array.from_buffers(kind, length, [None], children=[cells])
    return cells


def to_numpy(column: Column, shape: Sequence[int] = ()) -> tuple[NDArray[Any], Bools]:
    """Cells, possibly a read-only view, and the mask of nulls, which hold NaN or 0. Text is UTF-8 bytes.

    Vectors are padded with nulls, to `shape` or else to the longest.
    """
    array = whole(column)
    if is_vector(array.type):
        cells, width = vector_cells(array, *shape[:1])
        data, mask = to_numpy(cells, shape[1:])
        return data.reshape(len(array), width, *data.shape[1:]), mask.reshape(
            len(array), width, *mask.shape[1:]
        )
    mask = null_mask(array)
    if not is_number(array.type):
        return fixed_width_text(array) if is_text(array.type) else array.to_numpy(zero_copy_only=False), mask
    data = values(array)
    if array.null_count:
        data = np.where(mask, data.dtype.type(np.nan if data.dtype.kind == "f" else 0), data)
    return data, mask


def as_json(array: pa.Array) -> pa.Array:
    """Each cell as text."""
    texts = [
        cell.decode(errors="backslashreplace")
        if isinstance(cell, bytes)
        else json.dumps(cell, default=str, ensure_ascii=False, separators=(",", ":"))
        for cell in array.to_pylist()
    ]
    return from_numpy(texts, mask=null_mask(array)) if texts else pa.nulls(0, pa.string())


def _text_buffers(array: NDArray[Any]) -> list[pa.Buffer]:
    """Offsets and UTF-8 bytes of fixed-width text."""
    unicode = array.dtype.kind == "U"
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    codes: NDArray[Any] = array[:, None].view(np.uint32 if unicode else np.uint8)
    if codes.max(initial=0) < 128:
        lengths = np.strings.str_len(array)
        if (lengths < codes.shape[1]).any():
            codes = codes[np.arange(codes.shape[1]) < lengths[:, None]]
        content = codes.astype(np.uint8, copy=False).tobytes()
    else:
        cells = array.tolist() if unicode else [cell.decode(errors="backslashreplace") for cell in array]
        encoded = [cell.encode(errors="backslashreplace") for cell in cells]
        lengths, content = np.array([len(cell) for cell in encoded]), b"".join(encoded)
    if len(content) >= 2**31:
        raise AgnzError("a text column holds over 2 GB; pass the table in parts, or as a file")
    offsets = np.zeros(len(array) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return [pa.py_buffer(offsets), pa.py_buffer(content)]


def text_bytes(column: Column) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The UTF-8 bytes of a text column, and the n + 1 offsets of its cells in them."""
    array = whole(column).cast(pa.string())
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int32)
    _, offsets, content = array.buffers()
    return np.frombuffer(content or b"", np.uint8), np.frombuffer(
        offsets, np.int32, len(array) + 1, 4 * array.offset
    )


def fixed_width_text(column: Column, width: int | None = None) -> NDArray[np.bytes_]:
    """(n,) UTF-8 byte strings of `width` bytes (default: the longest cell's). Null is empty."""
    array = whole(column)
    if array.null_count:
        array = array.cast(pa.string()).fill_null(text_scalar(""))
    width = width or int(np.diff(text_bytes(array)[1]).max(initial=1))
    content, offsets = text_bytes(pc.ascii_rpad(array.cast(pa.string()), width, "\0"))
    return content[offsets[0] : offsets[-1]].view(f"S{width}")


def text_scalar(text: str) -> pa.Scalar:
    """A constant for `pyarrow.compute`."""
    return from_numpy([text])[0]


def append_columns(table: pa.Table, new: pa.Table) -> pa.Table:
    """`table`, then `new`. On a clash, in any letter case, the column of `table` gains `_input`."""
    added = {name.casefold() for name in new.schema.names}
    present = {name.casefold() for name in table.schema.names}
    fields, taken = list(table.schema), added | present
    for number, field in enumerate(fields) if added & present else ():
        if field.name.casefold() in added:
            fields[number] = field.with_name(unused_name(f"{field.name}_input", taken))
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
    for number, name in enumerate(names, 1):
        seen[name] += 1
        if not name or counts[name] > 1:
            name = unused_name(f"{name}_{seen[name]}" if name else f"col{number}", taken)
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


def skip_rows(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    for table in tables:
        if rows < len(table):
            yield table.slice(rows)
        rows = max(rows - len(table), 0)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table under that schema. A cast that would change a value is refused."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    arrays = []
    for field in schema:
        column = table[field.name]
        try:
            if pa.types.is_dictionary(column.type) and is_text(field.type):
                # Arrow cannot decode the string views in which polars keeps its categories.
                column = column.cast(pa.dictionary(column.type.index_type, field.type))
            arrays.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException:
            raise AgnzError(
                f"column {field.name} holds {column.type}, which cannot become {field.type} without a change"
            ) from None
    return pa.Table.from_arrays(arrays, schema=schema)
