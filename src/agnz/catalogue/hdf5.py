"""HDF5: a compound dataset, as Astropy writes, or a group with a dataset for each column, as RAIL does."""

import io
import json
import math
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import convert
from agnz.catalogue.formats import (
    META_KEY,
    PIECE_BYTES,
    Meta,
    TableFile,
    check_size,
    choose_table,
    parse_meta,
    piece_rows,
)
from agnz.core import columns
from agnz.core.errors import AgnzError, require

_YAML = ".__table_column_meta__"


def open_hdf5(path: Path, format: str, hdu: int | str | None) -> TableFile:
    with require("h5py", "hdf5").File(path, "r") as file:
        nodes = [file]
        file.visititems(lambda _, node: nodes.append(node))
        if any("pandas_type" in node.attrs for node in nodes):
            raise AgnzError(f"{path} is in pandas' own HDF5 layout; save it with to_parquet")
        tables = [(number, node.name[1:], node) for number, node in enumerate(filter(_datasets, nodes), 1)]
        node, _ = choose_table(path, tables, hdu, first_will_do=False)
        datasets = _datasets(node)
        if len(lengths := {len(dataset) for dataset in datasets.values()}) > 1:
            raise AgnzError(f"the datasets of {node.name} differ in length, so they are not a table")
        n_rows = lengths.pop()
        row_bytes = sum(one.dtype.itemsize * math.prod(one.shape[1:]) for one in set(datasets.values()))
        check_size(columns=len(datasets), row_bytes=row_bytes)
        # Deflate shrinks data 1,032-fold at most; rows beyond that were declared and never written.
        if n_rows * row_bytes > max(1032 * path.stat().st_size, PIECE_BYTES):
            raise AgnzError(f"{path} claims {n_rows:,} rows, far more than it holds")
        fields = []
        names = list(datasets)
        for name, array in zip(names, _piece(datasets, names, slice(1)).columns, strict=True):
            stated = [datasets[name].attrs.get(key) for key in ("unit", "units", "description")]
            texts = [text.decode() if isinstance(text, bytes) else str(text or "") for text in stated]
            fields.append(columns.make_field(name, array.type, texts[0] or texts[1], texts[2]))
        schema, meta = pa.schema(fields), None
        if node.name + _YAML in file:
            document = convert.parse_astropy_header([line.decode() for line in file[node.name + _YAML]])
            schema, meta = convert.with_astropy_header(schema, document), document["meta"].get(META_KEY)
        read = partial(_read, path, node.name, n_rows, piece_rows(row_bytes))
        return TableFile(schema, n_rows, read, meta=parse_meta(meta))


def _datasets(node: Any) -> dict[str, Any]:
    """The dataset that holds each column; nothing if this node is no table."""
    if not hasattr(node, "items"):
        return dict.fromkeys(node.dtype.names or (), node) if getattr(node, "ndim", 0) == 1 else {}
    arrays = {name: one for name, one in node.items() if getattr(one, "ndim", 0) and not one.dtype.names}
    return {name: one for name, one in arrays.items() if not name.endswith(_YAML)}


def _read(path: Path, node: str, n_rows: int, step: int, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
    with require("h5py", "hdf5").File(path, "r") as file:
        datasets = _datasets(file[node])
        for first in range(start, n_rows, step):
            yield _piece(datasets, schema.names, slice(first, first + step))


def _piece(datasets: dict[str, Any], names: list[str], rows: slice) -> pa.Table:
    dataset = datasets[names[0]]
    stored = dataset[rows] if dataset.dtype.names else None
    arrays = []
    for name in names:
        data = datasets[name][rows] if stored is None else stored[name]
        if require("h5py", "hdf5").check_string_dtype(data.dtype):
            data = data.astype(bytes)
        arrays.append(convert.to_column(data))
    return pa.Table.from_arrays(arrays, names)


def write_hdf5(file: IO[bytes], meta: Meta, tables: Callable[[], Iterator[pa.Table]]) -> None:
    """Astropy's layout. It writes one row as a pattern, with the widest cells and every mask."""
    from astropy.table import MaskedColumn

    h5py, n_rows, masked = require("h5py", "hdf5"), 0, set()
    cells: dict[str, np.ndarray] = {}
    for table in tables():
        n_rows += len(table)
        for name, column in zip(table.schema.names, table.columns, strict=True):
            data, mask = columns.to_numpy(column)
            widest = cells.get(name, np.zeros((1,) * data.ndim, data.dtype))
            if mask.any() or (name in cells and widest.shape[1:] != data.shape[1:]):
                masked.add(name)
            shape = (1, *map(max, widest.shape[1:], data.shape[1:], strict=False))
            cells[name] = np.zeros(shape, np.promote_types(widest.dtype, data.dtype))
    pattern = convert.to_astropy(table[:0])
    pattern = type(pattern)(
        [MaskedColumn(pattern[name].copy(data=cells[name]), mask=name in masked) for name in cells],
        meta={META_KEY: json.dumps(meta)},
    )
    with h5py.File(io.BytesIO(), "w") as example, warnings.catch_warnings(action="ignore"):
        pattern.write(example, format="hdf5", path="data", serialize_meta=True)
        row, yaml = example["data"].dtype, example["data" + _YAML][:]

    def write() -> None:
        with h5py.File(file, "w") as output:
            output["data" + _YAML], start = yaml, 0
            dataset = output.create_dataset("data", n_rows, row)
            for table in filter(len, tables()):
                records = np.zeros(len(table), row)
                for name, column in zip(cells, table.columns, strict=True):
                    records[name], mask = columns.to_numpy(column, row[name].shape)
                    if name in masked:
                        records[f"{name}.mask"] = mask
                dataset[start : start + len(table)] = records
                start += len(table)

    # On a thread of its own, since h5py swallows a Ctrl-C that lands in one of its callbacks.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(write).result()
