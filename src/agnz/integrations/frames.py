"""Predictions for the pandas partitions of a Dask DataFrame or an LSDB catalogue."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from agnz.catalogue import append_columns, as_arrow
from agnz.core.columns import is_vector, make_table
from agnz.core.files import PathLike
from agnz.core.threads import ordered_map
from agnz.models.base import Model
from agnz.models.predictor import CHUNK_ROWS, Predictor, kept_columns
from agnz.models.registry import load
from agnz.photometry import SAMPLE_ROWS
from agnz.pipeline.pdf_files import PdfLayout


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
    import pandas as pd

    return as_arrow(pd.DataFrame({name: frame[sources[name]].array for name in names}, copy=False))


@dataclass(frozen=True)
class FramePredictor:
    """A partition in; the same rows and index out, with the results after the kept columns."""

    predictor: Predictor
    sources: dict[str, str]
    keep: tuple[str, ...]
    compact: PdfLayout | None

    @classmethod
    def plan(
        cls,
        empty: Any,
        heads: Iterable[Any],
        model: Model | PathLike,
        *,
        keep: Sequence[str] | None = None,
        pdf: bool = False,
        suffixes: Sequence[str] = (),
        **options: Any,
    ) -> FramePredictor:
        """From the partitions' layout, and lazily computed frames that hold the first rows, in order."""
        import pandas as pd

        # Nested columns, such as light curves, are carried along but hold nothing to read.
        flat = [name for name, kind in empty.dtypes.items() if not str(kind).startswith("nested")]
        sources = _without_suffixes(flat, [suffixes] if isinstance(suffixes, str) else suffixes)
        kept = tuple(empty.columns) if keep is None else kept_columns(_named(empty.columns).schema, keep)
        chosen, frames = load(model), []
        for head in heads:
            frames += [head] if len(head) else []
            if sum(map(len, frames)) >= SAMPLE_ROWS:
                break
        sample = _to_arrow(pd.concat(frames or [empty]), sources, sources)
        compact = PdfLayout.choose(".parquet", chosen.z_range, None) if pdf else None
        return cls(Predictor.plan(chosen, sample, keep=(), **options), sources, kept, compact)

    def __call__(self, frame: Any) -> Any:
        import pandas as pd

        results = on_one_thread(self._results, _to_arrow(frame, self.sources, self.predictor.columns))
        vectors = {
            field.type: pd.ArrowDtype(pa.list_(pa.float32()))
            for field in results.schema
            if is_vector(field.type)
        }
        added = results.to_pandas(types_mapper=vectors.get).set_axis(frame.index)
        names = append_columns(_named(self.keep), results[:0]).schema.names
        kept = frame[list(self.keep)].set_axis(names[: len(self.keep)], axis=1)
        return kept.assign(**{name: column.array for name, column in added.items()})

    def _results(self, rows: pa.Table) -> pa.Table:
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
