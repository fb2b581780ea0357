"""Tables in memory: any that Python users hold to Arrow, and Arrow to Astropy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue.formats import META_KEY, parse_meta
from agnz.core import columns
from agnz.core.columns import description_of, make_field, ucd_of, unit_of
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from astropy.table import Table


def to_arrow(table: Any) -> pa.Table:
    """The original is never modified. A SkyCoord `c` becomes `c.ra` and `c.dec`."""
    if isinstance(table, pa.Table):
        return table
    if hasattr(table, "colnames"):
        is_row = hasattr(table, "table") and hasattr(table, "index")
        return _from_columns((table.table[[table.index]] if is_row else table).columns.items())
    if hasattr(table, "iloc") and table.ndim == 2:
        levels = [name for name in table.index.names if name is not None and name not in table.columns]
        pairs = [*((name, table.index.get_level_values(name)) for name in levels), *table.items()]
        return pa.Table.from_arrays([to_column(data) for _, data in pairs], [str(name) for name, _ in pairs])
    if isinstance(table, Mapping) or hasattr(table, "iloc"):
        return _from_columns(table.items())
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _from_columns((name, table[name]) for name in table.dtype.names)
    if hasattr(table, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(table).read_all()
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return _from_columns((name, [row.get(name) for row in table]) for name in names)
    raise AgnzError(
        "expected a table with named columns (Astropy, pandas, polars, pyarrow, a dict of arrays) or a path, "
        f"not {type(table).__name__}"
    )


def _from_columns(pairs: Iterable[tuple[Any, Any]]) -> pa.Table:
    fields, arrays = [], []
    for name, column in pairs:
        pieces = {str(name): column}
        if hasattr(column, "icrs"):
            pieces = {f"{name}.ra": column.icrs.ra.to("deg"), f"{name}.dec": column.icrs.dec.to("deg")}
        elif isinstance(column, list | tuple) and column and all(hasattr(cell, "unit") for cell in column):
            pieces = {str(name): type(column[0])(column)}
        info = getattr(column, "info", None)
        description, meta = getattr(info, "description", None), getattr(info, "meta", None) or {}
        for label, data in pieces.items():
            arrays.append(to_column(data))
            unit = str(getattr(data, "unit", None) or "")
            fields.append(make_field(label, arrays[-1].type, unit, description, meta.get("ucd")))
    if len(lengths := {len(array): field.name for field, array in zip(fields, arrays, strict=True)}) > 1:
        listed = ", ".join(f"{name} has {length}" for length, name in lengths.items())
        raise AgnzError(f"columns differ in length: {listed}")
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def to_column(data: Any) -> columns.Column:
    """Any sequence of cells, or one cell. Objects of mixed types become text, and a Time its values."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return data
    if hasattr(data, "jd1"):
        data = data.value
    if isinstance(data, np.ndarray | float | str):
        data = np.atleast_1d(data)
        if data.dtype.kind not in "OVc":
            return columns.from_numpy(data)
        if not len(data):
            return pa.nulls(0, pa.string())
        data = data.tolist()
    elif isinstance(data, bytes) or not hasattr(data, "__len__"):
        data = [data]
    elif not isinstance(data, list | tuple | range):
        try:
            return pa.array(data, from_pandas=True)
        except pa.ArrowException, TypeError, OverflowError:
            data = [None if gap else cell for cell, gap in zip(data, data.isna(), strict=True)]
    cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in data]
    for kind in (None, pa.uint64()):
        try:
            return pa.array(cells, kind)
        except pa.ArrowException, OverflowError:
            continue
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def to_astropy(table: pa.Table) -> Table:
    """A copy of an Arrow table, in which nulls are masked and NaN stays NaN."""
    from astropy import units
    from astropy.table import Column, MaskedColumn, Table

    result = []
    for field, column in zip(table.schema, table.columns, strict=True):
        data, mask = columns.to_numpy(column)
        if data.dtype.kind == "S":
            data = data.astype(str) if data.tobytes().isascii() else np.strings.decode(data)
        details = {
            "copy": not data.flags.owndata or not mask.flags.owndata,
            "name": field.name,
            "unit": unit_of(field) and units.Unit(unit_of(field), parse_strict="silent"),
            "description": description_of(field),
            "meta": {"ucd": ucd_of(field)} if ucd_of(field) else None,
        }
        result.append(MaskedColumn(data, mask=mask, **details) if mask.any() else Column(data, **details))
    meta = parse_meta((table.schema.metadata or {}).get(META_KEY.encode()))
    return Table(result, meta={META_KEY: meta} if meta else {}, copy=False)


def astropy_entry(field: pa.Field) -> str:
    """A column's entry in Astropy's YAML header, as JSON."""
    element, shape = columns.cell_layout(field.type)
    datatype = columns.numpy_type(element).name if columns.is_number(element) else "string"
    subtype = "json" if None in shape[:-1] else datatype + json.dumps(shape, separators=(",", ":"))
    entry = {"name": field.name, "unit": unit_of(field), "description": description_of(field)}
    entry |= {"datatype": "string", "subtype": subtype} if shape else {"datatype": datatype}
    return json.dumps({key: text for key, text in entry.items() if text})


def astropy_header(fields: Iterable[pa.Field]) -> str:
    """One line of YAML from which Astropy restores units and descriptions."""
    return f'{{"datatype": [{", ".join(map(astropy_entry, fields))}], "meta": {{}}}}'


def parse_astropy_header(lines: Sequence[str]) -> dict[str, Any]:
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        document = get_header_from_yaml(lines)
        entries = [{key: str(value) for key, value in entry.items()} for entry in document["datatype"]]
        return {"meta": {}, **document, "datatype": {entry["name"]: entry for entry in entries}}
    except (YamlParseError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("the YAML that describes its columns is not valid") from error


def with_astropy_header(schema: pa.Schema, document: dict[str, Any]) -> pa.Schema:
    """The schema, with the units and descriptions that Astropy stored beside it."""
    fields = []
    for field in schema:
        entry = document["datatype"].get(field.name, {})
        stored = make_field(field.name, field.type, entry.get("unit"), entry.get("description"))
        fields.append(field.with_metadata((stored.metadata or {}) | (field.metadata or {})))
    return pa.schema(fields)
