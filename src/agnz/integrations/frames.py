"""Predictions for the pandas partitions of a Dask DataFrame or an LSDB catalogue."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.extensions import make_array_nonempty

from agnz.catalogue import append_columns, as_arrow, sample_rows
from agnz.core.columns import is_vector, make_table
from agnz.core.files import PathLike
from agnz.core.threads import ordered_map
from agnz.models import CHUNK_ROWS, Model, PredictKeywords, Predictor, kept_columns, load
from agnz.pipeline.pdf_files import PdfStorage

# Sampling computes a partition once more, so a larger catalogue is judged on this many, evenly spread.
_SAMPLED_PARTITIONS = 64


class ListDtype(pd.ArrowDtype):
    """Arrow lists that Parquet files record as objects: pandas cannot read back its own name for them."""

    def __str__(self) -> str:
        return "object"

    def construct_array_type(self) -> type[ListArray]:
        return ListArray


class ListArray(pd.arrays.ArrowExtensionArray):
    @property
    def dtype(self) -> ListDtype:
        return ListDtype(self.__arrow_array__().type)


@make_array_nonempty.register(ListDtype)
def _example_lists(dtype: ListDtype) -> ListArray:
    return ListArray(pa.array([[], []], dtype.pyarrow_dtype))


def on_one_thread(work: Callable[[Any], Any], item: Any) -> Any:
    """`work(item)`, which starts no threads for itself: Dask already runs a task on every core."""
    [result] = ordered_map(work, [item])
    return result


def _without_suffixes(names: Sequence[str], suffixes: Sequence[str]) -> dict[str, str]:
    """{bare name: column}. Columns that would clash keep their suffixes."""
    bare = [next((name[: -len(s)] for s in suffixes if s and name.endswith(s)), name) for name in names]
    counts = Counter(bare)
    return {short if counts[short] == 1 else name: name for short, name in zip(bare, names, strict=True)}


def _to_arrow(frame: Any, sources: dict[str, str], names: Iterable[str]) -> pa.Table:
    return as_arrow(pd.DataFrame({name: frame[sources[name]].array for name in names}, copy=False))


def _sample_of(frame: Any, sources: dict[str, str]) -> Any:
    return sample_rows(_to_arrow(frame, sources, sources)).to_pandas()


@dataclass(frozen=True)
class FramePredictor:
    """A partition in; the same rows and index out, with the results after the kept columns."""

    predictor: Predictor
    sources: dict[str, str]
    keep: tuple[str, ...]
    compact: PdfStorage | None
    list_dtype: type

    @classmethod
    def plan(
        cls,
        empty: Any,
        partitions: Sequence[Any],
        model: Model | PathLike,
        *,
        pdf: bool,
        suffixes: Sequence[str],
        list_dtype: type = ListDtype,
        **options: Unpack[PredictKeywords],
    ) -> FramePredictor:
        """From an empty frame with the partitions' columns, and the partitions as delayed objects."""
        # Nested columns, such as light curves, are carried along but hold nothing to read.
        flat = [name for name, kind in empty.dtypes.items() if not str(kind).startswith("nested")]
        sources = _without_suffixes(flat, [suffixes] if isinstance(suffixes, str) else suffixes)
        keep, options["keep"] = options.get("keep"), ()
        kept = tuple(empty.columns) if keep is None else kept_columns(_named(empty.columns).schema, keep)
        chosen = load(model)
        compact = PdfStorage.choose(".parquet", chosen.z_range, None) if pdf else None
        numbers = np.unique(np.linspace(0, len(partitions) - 1, _SAMPLED_PARTITIONS).round().astype(int))
        tasks = [dask.delayed(_sample_of)(partitions[number], sources) for number in numbers if partitions]
        samples = [sample for sample in dask.compute(*tasks) if len(sample)]
        sample = as_arrow(pd.concat(samples)) if samples else _to_arrow(empty, sources, sources)
        return cls(Predictor.plan(chosen, sample, **options), sources, kept, compact, list_dtype)

    def __call__(self, frame: Any) -> Any:
        results = on_one_thread(self._results, _to_arrow(frame, self.sources, self.predictor.columns))
        vectors = {
            field.type: self.list_dtype(pa.list_(pa.float32()))
            for field in results.schema
            if is_vector(field.type)
        }
        added = results.to_pandas(types_mapper=vectors.get).set_axis(frame.index)
        names = append_columns(_named(self.keep), results[:0]).schema.names
        kept = frame[list(self.keep)].set_axis(names[: len(self.keep)], axis=1)
        return kept.assign(**{name: column.array for name, column in added.items()})

    def _results(self, rows: pa.Table) -> pa.Table:
        self.predictor.check(sample_rows(rows))
        pieces = []
        for start in range(0, max(len(rows), 1), CHUNK_ROWS):
            prediction = self.predictor(rows[start : start + CHUNK_ROWS])
            table = prediction.arrow
            if self.compact:
                table = table.append_column("z_quantiles", self.compact.encode(prediction)["z_quantiles"])
            pieces.append(table)
        return pa.concat_tables(pieces)


def _named(names: Iterable[str]) -> pa.Table:
    """An empty table with these columns, for the rules about names."""
    return make_table({str(name): (pa.nulls(0), None, None) for name in names})
