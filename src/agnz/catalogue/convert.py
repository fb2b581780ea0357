"""Any table that Python users hold, as an Arrow table. The original is never modified."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue.astropy_tables import from_astropy, to_column, unit_text
from agnz.catalogue.editing import distinct_names
from agnz.catalogue.source import Source, open_catalogue
from agnz.catalogue.unify import common_schema, conform
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError


def as_arrow(table: Any) -> pa.Table:
    """From Astropy, pandas, polars or pyarrow, a dict of columns, a structured array, or a path.

    A dict of scalars is one row. A named pandas index becomes a column. Memory is shared where possible.
    """
    if isinstance(table, Source):
        return table.read()
    if isinstance(table, str | os.PathLike):
        return open_catalogue(table).read()
    result = _convert(table)
    result = result.rename_columns(distinct_names(result.schema.names)) if result.num_columns else result
    return conform(result, common_schema([result.schema], []))


def _convert(table: Any) -> pa.Table:
    if isinstance(table, pa.Table):
        return table
    if hasattr(table, "colnames"):
        is_row = hasattr(table, "table") and hasattr(table, "index")
        return from_astropy(table.table[[table.index]] if is_row else table)
    if hasattr(table, "iloc"):
        return _from_pandas(table) if table.ndim == 2 else _from_mapping(table.to_dict())
    if isinstance(table, Mapping):
        return _from_mapping(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _from_mapping({name: table[name] for name in table.dtype.names})
    if hasattr(table, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(table).read_all()
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return _from_mapping({name: [row.get(name) for row in table] for name in names})
    if (
        isinstance(table, list | tuple)
        and table
        and all(isinstance(path, str | os.PathLike) for path in table)
    ):
        return open_catalogue(table).read()
    raise AgnzError(
        "expected a table with named columns (Astropy, pandas, polars, pyarrow, a dict of arrays) or a path, "
        f"not {type(table).__name__}"
    )


def _from_pandas(frame: Any) -> pa.Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    pairs = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    return pa.Table.from_arrays([to_column(data) for _, data in pairs], [str(name) for name, _ in pairs])


def _from_mapping(mapping: Mapping[Any, Any]) -> pa.Table:
    columns = {}
    for name, data in mapping.items():
        if isinstance(data, list | tuple) and data and all(hasattr(cell, "unit") for cell in data):
            data = type(data[0])(data)
        unit, description = unit_text(data), getattr(data, "description", None)
        if isinstance(data, np.ndarray):
            data = np.atleast_1d(data)
        elif isinstance(data, str | bytes) or not hasattr(data, "__len__"):
            data = [data]
        columns[str(name)] = (to_column(list(data) if isinstance(data, range) else data), unit, description)
    lengths = {len(array): name for name, (array, _, _) in columns.items()}
    if len(lengths) > 1:
        raise AgnzError(
            "columns differ in length: " + ", ".join(f"{name} has {n}" for n, name in lengths.items())
        )
    return make_table(columns)
