"""A model fitted to one catalogue's layout: any of its rows in, their prediction out."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import append_columns, find_column
from agnz.core.errors import AgnzError
from agnz.core.threads import map_ranges
from agnz.models.base import Model
from agnz.models.prediction import Prediction, checked_edges, result_columns
from agnz.photometry import ColumnMap, ReadOptions, resolve

RESULT_FORMAT = 1
CHUNK_ROWS = 8192
_PRIOR_STEP = 0.02


@dataclass(frozen=True)
class Predictor:
    """Every decision is taken in `plan`, so a row's result is the same in any chunk, thread or process."""

    model: Model
    column_map: ColumnMap
    z_edges: tuple[float, ...]
    keep: tuple[str, ...]
    reading: dict[str, Any]
    summaries: bool = True

    @classmethod
    def plan(
        cls,
        model: Model,
        sample: pa.Table,
        *,
        z_edges: Sequence[float] | None = None,
        keep: Sequence[str] | None = None,
        summaries: bool = True,
        **reading: Any,
    ) -> Predictor:
        """From a catalogue's first rows. The options are those of `Model.predict`."""
        known = [field.name for field in dataclasses.fields(ReadOptions)]
        if unknown := reading.keys() - known:
            raise AgnzError(f"there is no option {min(unknown)}; those for reading are {', '.join(known)}")
        edges, kept = checked_edges(model, z_edges), kept_columns(sample.schema, keep)
        _keep_freed_memory()
        column_map = resolve(sample, model.request, ReadOptions(**reading))
        return cls(model, column_map, edges, kept, reading, summaries)

    @property
    def columns(self) -> list[str]:
        """The input columns that a call needs."""
        return list(dict.fromkeys([*self.keep, *self.column_map.columns]))

    def __call__(self, rows: pa.Table) -> Prediction:
        pieces = map_ranges(lambda start, stop: self._predict(rows[start:stop]), len(rows), CHUNK_ROWS)
        return Prediction.concatenate(pieces)

    def _predict(self, rows: pa.Table) -> Prediction:
        photometry = self.column_map.extract(rows)
        inference = self.model.infer(photometry)
        flags = inference.flags | photometry.flags
        results = result_columns(self.model, inference, flags, self.z_edges, summaries=self.summaries)
        table = append_columns(rows.select(self.keep), results)
        return Prediction(table, inference.pdf, self, inference.other_pdfs)

    def provenance(self) -> dict[str, Any]:
        """All that the results depend on besides the rows, and all that an analysis needs of the model."""
        model = self.model
        record = {
            "agnz_version": agnz.__version__,
            "result_format": RESULT_FORMAT,
            "model": model.name,
            "model_identity": model.identity(),
            "classes": model.classes,
            "z_range": model.z_range,
            "redshift_class": model.redshift_class,
            "z_edges": self.z_edges,
            "read_options": self.reading,
            "column_map": self.column_map.to_dict(),
            "redshift_prior": _binned_prior(model),
        }
        return json.loads(json.dumps(record, default=str))


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses a chunk's arrays instead of mapping fresh pages."""
    np.empty(31 << 20, np.uint8)


def kept_columns(schema: pa.Schema, keep: Sequence[str] | None) -> tuple[str, ...]:
    """The names in `keep` as the table spells them; all its columns for None."""
    if keep is None:
        return tuple(schema.names)
    found = []
    for name in [keep] if isinstance(keep, str) else keep:
        found.append(find_column(schema, name))
        if found[-1] is None:
            similar = get_close_matches(name, schema.names, 5, 0.4) or schema.names[:10]
            raise AgnzError(f"there is no column {name!r} to keep; the input has {', '.join(similar)}, ...")
    return tuple(dict.fromkeys(filter(None, found)))


def _binned_prior(model: Model) -> dict[str, list[float]] | None:
    if model.z_range is None:
        return None
    low, high = model.z_range
    edges = np.linspace(low, high, int(np.clip(round((high - low) / _PRIOR_STEP), 50, 500)) + 1).round(6)
    try:
        probabilities = model.redshift_prior(edges)
    except AgnzError:
        return None
    return {"edges": edges.tolist(), "probabilities": [float(f"{share:.5g}") for share in probabilities]}
