"""Predictions chunk by chunk, whether computed from photometry or read from a saved result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from agnz.core.columns import floats
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.models.base import Model
from agnz.models.prediction import Prediction
from agnz.models.predictor import CHUNK_ROWS, RESULT_FORMAT, Predictor, kept_columns
from agnz.models.registry import load
from agnz.photometry import SAMPLE_ROWS, ColumnMap
from agnz.pipeline.manifest import require_finished
from agnz.pipeline.pdf_files import PdfFile
from agnz.pipeline.rows import Rows, TableRows, map_chunks, open_rows

Result = TypeVar("Result")


class PredictionStream(ABC):
    """Iterating gives a `Prediction` for every `CHUNK_ROWS` rows; at least one, even with no rows.

    Attributes:
        head: the input's first rows, with all its columns.
        columns: the input columns that are read.
        model, column_map: None for a saved result, or a `Prediction` that did not keep its photometry.
        has_pdf: whether the predictions carry p(z).
    """

    model: Model | None = None
    column_map: ColumnMap | None = None
    columns: list[str]
    has_pdf: bool

    def __init__(self, rows: Rows) -> None:
        require_finished(rows.paths)
        self.rows = rows
        self.head = rows.head(SAMPLE_ROWS)

    @property
    def n_rows(self) -> int:
        """Asking makes one quick pass through a text file, which iterating would make anyway."""
        self.rows.schema_of(self.columns)
        assert self.rows.n_rows is not None
        return self.rows.n_rows

    @property
    @abstractmethod
    def meta(self) -> dict[str, Any]:
        """As `Prediction.meta`. Empty for a saved CSV file that comes without its p(z) file."""

    @abstractmethod
    def map(self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        """`work(prediction)` for each chunk, computed on all threads and yielded in order."""

    def __iter__(self) -> Iterator[Prediction]:
        return self.map(lambda prediction: prediction)


class ModelStream(PredictionStream):
    """A model, run on photometry."""

    def __init__(self, rows: Rows, model: Model, **options: Any) -> None:
        super().__init__(rows)
        self.predictor = Predictor.plan(model, self.head, **options)
        self.model, self.column_map = model, self.predictor.column_map
        self.columns, self.has_pdf = self.predictor.columns, model.z_range is not None

    @cached_property
    def meta(self) -> dict[str, Any]:
        return self.predictor.provenance()

    def map(self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        return map_chunks(
            lambda chunk: work(self.predictor(chunk)), self.rows.chunks(CHUNK_ROWS, self.columns)
        )


class SavedStream(PredictionStream):
    """The table that `agnz predict` wrote, and perhaps its p(z) file."""

    def __init__(self, rows: Rows, pdf: PathLike | None, keep: Sequence[str] | None) -> None:
        super().__init__(rows)
        names = self.head.schema.names
        if not {"best_class", "quality_flags"} <= set(names):
            raise AgnzError(
                "the input is not a result of `agnz predict`; to work from photometry, add --model"
            )
        self._pdf_file = None if pdf is None else PdfFile(pdf)
        self.has_pdf = pdf is not None
        if self.meta.get("result_format", 0) > RESULT_FORMAT:
            raise AgnzError(f"the result was written by agnz {self.meta['agnz_version']}; upgrade to read it")
        # The results run from the first class probability to the flags.
        first = names.index("best_class")
        classes = self.meta.get("classes")
        while (
            first and names[first - 1].startswith("p_") and (not classes or names[first - 1][2:] in classes)
        ):
            first -= 1
        chosen = {*kept_columns(self.head.schema, keep), *names[first : names.index("quality_flags") + 1]}
        self.columns = [name for name in names if name in chosen]
        if self._pdf_file and self._pdf_file.n_rows != self.n_rows:
            raise AgnzError(
                f"{pdf} holds {self._pdf_file.n_rows:,} rows and the result {self.n_rows:,}; "
                "give the two files that one run wrote"
            )

    @property
    def meta(self) -> dict[str, Any]:
        return self.rows.meta or (self._pdf_file.meta if self._pdf_file else {})

    def map(self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        tables, file = self.rows.chunks(CHUNK_ROWS, self.columns), self._pdf_file
        if file is None:
            return map_chunks(lambda table: work(Prediction(table, None, self.meta)), tables)

        def join(pair: tuple[pa.Table, pa.Table]) -> Result:
            table, stored = pair
            if "z_median" in table.schema.names and "z_median" in stored.schema.names:
                medians = floats(table["z_median"]), floats(stored["z_median"])
                if not np.allclose(*medians, rtol=1e-3, atol=1e-3, equal_nan=True):
                    raise AgnzError(
                        f"the rows of {file.path} are not those of the result, which was sorted, edited or "
                        "written by another run; give the two files as they were written"
                    )
            return work(Prediction(table, file.decode(stored), self.meta))

        return map_chunks(join, zip(tables, file.chunks(CHUNK_ROWS), strict=True))


class HeldStream(PredictionStream):
    """A `Prediction` in memory."""

    def __init__(self, prediction: Prediction) -> None:
        super().__init__(TableRows(prediction.arrow))
        self._prediction = prediction
        self.columns, self.has_pdf = self.head.schema.names, prediction.pdf is not None
        origin = prediction.origin
        if isinstance(origin, Predictor) and set(origin.column_map.columns) <= set(origin.keep) & set(
            self.columns
        ):
            self.model, self.column_map = origin.model, origin.column_map

    @property
    def meta(self) -> dict[str, Any]:
        return self._prediction.meta

    def map(self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        return map_chunks(work, self._prediction.chunks(CHUNK_ROWS))


def open_predictions(
    source: Any,
    *,
    model: Model | PathLike | None = None,
    pdf: PathLike | None = None,
    keep: Sequence[str] | None = None,
    summaries: bool = True,
    **options: Any,
) -> PredictionStream:
    """Stream the predictions for files, a table, an open catalogue or a `Prediction`.

    With `model`, the source is photometry and `options` are those of `Model.predict`; `summaries=False`
    leaves out the columns worked out from p(z). Without, it is a saved result, and `pdf` its p(z) file.
    `keep` names the input's columns that are wanted: all by default.
    """
    if model is not None:
        if pdf is not None or isinstance(source, Prediction):
            raise AgnzError("give either photometry with --model, or a result with its --pdf, not both")
        return ModelStream(open_rows(source), load(model), keep=keep, summaries=summaries, **options)
    if given := [name for name, value in options.items() if value is not None]:
        raise AgnzError(f"the option {given[0]} applies to photometry, and so needs --model")
    if not isinstance(source, Prediction):
        return SavedStream(open_rows(source), pdf, keep)
    if pdf is not None:
        raise AgnzError("a Prediction holds its own p(z), so it takes no p(z) file")
    return HeldStream(source)
