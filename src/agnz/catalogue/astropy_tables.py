"""Astropy tables to and from Arrow, with masks, units and descriptions."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import plain
from agnz.catalogue.part import META_KEY, Meta, parse_meta
from agnz.core import columns
from agnz.core.columns import description_of, make_field, ucd_of, unit_of

if TYPE_CHECKING:
    from astropy.table import Table


def from_astropy(table: Table) -> pa.Table:
    """A SkyCoord column `c` becomes `c.ra` and `c.dec`, and a Time becomes its values."""
    from astropy.coordinates import SkyCoord

    fields, arrays = [], []
    for name, column in table.columns.items():
        pieces = {name: column}
        if isinstance(column, SkyCoord):
            pieces = {f"{name}.ra": column.icrs.ra.to("deg"), f"{name}.dec": column.icrs.dec.to("deg")}
        for piece_name, piece in pieces.items():
            arrays.append(to_column(piece))
            ucd = (column.info.meta or {}).get("ucd")
            fields.append(
                make_field(piece_name, arrays[-1].type, unit_text(piece), column.info.description, ucd)
            )
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def unit_text(column: Any) -> str | None:
    unit = getattr(column, "unit", None)
    return None if unit is None else str(unit)


def to_column(data: Any) -> pa.Array:
    """Any sequence of cells. Python objects of mixed types become text."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return data
    if hasattr(data, "jd1"):
        data = data.value
    if isinstance(data, np.ndarray) and data.dtype.kind not in "OVc":
        return columns.from_numpy(data)
    if isinstance(data, np.ndarray) and not len(data):
        return pa.nulls(0, pa.string())
    if not isinstance(data, np.ndarray | list | tuple):
        try:
            return pa.array(data, from_pandas=True)
        except pa.ArrowException, TypeError, OverflowError:
            data = [None if gap else cell for cell, gap in zip(data, data.isna(), strict=True)]
    cells = [_python_cell(cell) for cell in (data.tolist() if isinstance(data, np.ndarray) else data)]
    for kind in (None, pa.uint64()):
        try:
            return pa.array(cells, kind)
        except pa.ArrowException, OverflowError:
            continue
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _python_cell(cell: Any) -> Any:
    return None if cell is np.ma.masked else cell.tolist() if isinstance(cell, np.ndarray) else cell


def to_astropy(table: pa.Table) -> Table:
    """A copy, in which nulls are masked and NaN stays NaN."""
    from astropy import units
    from astropy.table import Column, MaskedColumn, Table

    result = []
    for field, column in zip(table.schema, table.columns, strict=True):
        data, mask = _to_numpy(columns.whole(column))
        unit = unit_of(field)
        details = {
            "name": field.name,
            "unit": unit and units.Unit(unit, parse_strict="silent"),
            "description": description_of(field),
            "meta": {"ucd": ucd_of(field)} if ucd_of(field) else None,
            "copy": False,
        }
        result.append(MaskedColumn(data, mask=mask, **details) if mask.any() else Column(data, **details))
    meta = parse_meta((table.schema.metadata or {}).get(META_KEY.encode()))
    return Table(result, meta={META_KEY: meta} if meta else {}, copy=False)


def _to_numpy(array: pa.Array) -> tuple[Any, Any]:
    if pa.types.is_fixed_size_list(array.type):
        cells, width = columns.vector_cells(array)
        data, mask = _to_numpy(cells)
        shape = (len(array), width, *data.shape[1:])
        return data.reshape(shape), mask.reshape(shape)
    mask = columns.null_mask(array).copy()
    if columns.is_text(array.type):
        text = columns.fixed_width_text(array)
        codes = text[:, None].view(np.uint8)
        is_ascii = codes.max(initial=0) < 128
        return codes.astype(np.uint32).view(f"U{text.itemsize}")[:, 0] if is_ascii else np.strings.decode(
            text
        ), mask
    if plain.is_number(array.type):
        data = columns.values(array).copy()
        data[mask] = np.nan if data.dtype.kind == "f" else 0
        return data, mask
    return array.to_numpy(zero_copy_only=False), mask


def astropy_header(fields: Iterable[pa.Field], meta: Meta) -> str:
    """One line of the YAML (as JSON) from which Astropy restores units and descriptions."""
    entries = []
    for field in fields:
        datatype = columns.numpy_type(field.type).name if plain.is_number(field.type) else "string"
        entry = {
            "name": field.name,
            "datatype": datatype,
            "unit": unit_of(field),
            "description": description_of(field),
        }
        entries.append({key: text for key, text in entry.items() if text})
    return json.dumps({"datatype": entries, "meta": meta})


def parse_astropy_header(yaml_lines: list[str]) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Each column's entry by name, and the whole document."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        document = get_header_from_yaml(yaml_lines)
        entries = [{key: str(value) for key, value in entry.items()} for entry in document["datatype"]]
        return {entry["name"]: entry for entry in entries}, document
    except (YamlParseError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("the YAML that describes its columns is not valid") from error


def with_astropy_header(schema: pa.Schema, yaml_lines: list[str]) -> pa.Schema:
    """The schema, with the units and descriptions that Astropy stored beside it."""
    entries, _ = parse_astropy_header(yaml_lines)
    fields = []
    for field in schema:
        entry = entries.get(field.name, {})
        unit, description = (
            unit_of(field) or entry.get("unit"),
            description_of(field) or entry.get("description"),
        )
        fields.append(make_field(field.name, field.type, unit, description, ucd_of(field)))
    return pa.schema(fields)
