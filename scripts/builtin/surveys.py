"""The real training tables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from agnz.core.columns import floats, from_numpy
from agnz.photometry import Photometry, ReadOptions, Request
from agnz.training import Recipe
from agnz.training.rows import FOLDS, TrainingRows, read_rows, sky_fold
from benchmarks.harness import SHARED
from scripts.builtin.spitzer import spitzer_rows

# Given a table's name and its columns, with `fold` among them: which rows to leave out of training.
Exclude = Callable[[str, pa.Table], np.ndarray]


def read_table(name: str) -> pa.Table:
    """A table with its folds. Those of the one table with no positions are random."""
    (path,) = SHARED.glob(f"data/*/{name}.parquet")
    table = pq.read_table(path)
    if "ra" in table.column_names:
        return table.append_column("fold", from_numpy(sky_fold(floats(table["ra"]))))
    return table.append_column("fold", from_numpy(np.random.default_rng(0).integers(FOLDS, size=len(table))))


def in_fold(fold: int) -> Exclude:
    return lambda _, table: floats(table["fold"]) == fold


def training_rows(
    name: str, request: Request, exclude: Exclude | None = None, weight: float = 1.0
) -> TrainingRows:
    table = read_table(name)
    if name == "stripe82_spitzer":
        rows = spitzer_rows(table, request.names)
    else:
        rows = read_rows(table, request, Recipe(), ReadOptions(), np.random.default_rng(0))
        rows = replace(rows, fold=floats(table["fold"]).astype(int))
    rows = replace(rows, weight=weight * rows.weight)
    return rows if exclude is None else rows[~(np.zeros(len(table), bool) | exclude(name, table))]


def hidden(photometry: Photometry, is_hidden: np.ndarray) -> Photometry:
    """Without the measurements that `is_hidden` (bands, rows) marks."""
    flux, error = (np.where(is_hidden, np.nan, values) for values in (photometry.flux, photometry.error))
    return replace(photometry, flux=flux, error=error, is_limit=photometry.is_limit & ~is_hidden)
