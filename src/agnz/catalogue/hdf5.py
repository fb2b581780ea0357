"""HDF5: a compound dataset, as Astropy writes, or a group with a dataset for each column, as RAIL does."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from agnz.catalogue import limits
from agnz.catalogue.astropy_tables import to_column
from agnz.catalogue.part import Part, TypedPart
from agnz.catalogue.whole_files import WholePart, choose_table
from agnz.core.columns import make_field
from agnz.core.errors import AgnzError, require

_PIECE_BYTES = 16 << 20


def open_hdf5(path: Path, hdu: int | str | None) -> Part:
    h5py = require("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        tables: dict[str, Any] = {}

        def visit(name: str, node: Any) -> None:
            if "pandas_type" in node.attrs:
                raise AgnzError(f"{path} is in pandas' own HDF5 layout; save it with to_parquet")
            if _columns(node) if isinstance(node, h5py.Group) else node.dtype.names and node.ndim == 1:
                tables[name] = node

        visit("", file)
        file.visititems(visit)
        node = choose_table(path, tables, hdu)
        if isinstance(node, h5py.Group):
            return GroupPart(path, node)
        limits.check_fits_in_memory(path, node.size * node.dtype.itemsize)
        return WholePart(partial(_read_compound, path, node.name))


def _columns(group: Any) -> dict[str, Any]:
    return {
        name: node
        for name, node in group.items()
        if getattr(node, "ndim", 0) and not node.dtype.names and not name.endswith("__table_column_meta__")
    }


def _read_compound(path: Path, name: str) -> Any:
    from astropy.table import Table

    return Table.read(path, format="hdf5", path=name)


class GroupPart(TypedPart):
    def __init__(self, path: Path, group: Any) -> None:
        self._path, self._group = path, group.name
        columns = _columns(group)
        lengths = {node.shape[0] for node in columns.values()}
        if len(lengths) > 1:
            raise AgnzError(f"{path}: the datasets of {group.name} differ in length, so they are not a table")
        row_bytes = sum(node.dtype.itemsize * math.prod(node.shape[1:]) for node in columns.values())
        limits.check_width(path, columns=len(columns), row_bytes=row_bytes)
        self._rows, self._length = max(_PIECE_BYTES // max(row_bytes, 1), 1), lengths.pop()
        # Deflate shrinks data 1,032-fold at most; rows beyond that were declared and never written.
        if self._length * row_bytes > max(1032 * path.stat().st_size, _PIECE_BYTES):
            raise AgnzError(f"{path} claims {self._length:,} rows, far more than it holds")
        fields = [
            make_field(
                name,
                _piece(node, 0, 1).type,
                _attribute(node, "unit", "units"),
                _attribute(node, "description"),
            )
            for name, node in columns.items()
        ]
        super().__init__(pa.schema(fields), self._length, {})

    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        with require("h5py", "hdf5").File(self._path, "r") as file:
            nodes = [file[self._group][name] for name in schema.names]
            for first in range(start, self._length, self._rows):
                yield pa.Table.from_arrays([_piece(node, first, self._rows) for node in nodes], schema.names)


def _piece(node: Any, start: int, rows: int) -> pa.Array:
    data = node[start : start + rows]
    is_text = require("h5py", "hdf5").check_string_dtype(node.dtype)
    return to_column(data.astype(bytes) if is_text else data)


def _attribute(node: Any, *names: str) -> str | None:
    value = next((node.attrs[name] for name in names if name in node.attrs), None)
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else None
