"""Predictions chunk by chunk, whether computed from photometry or read from a saved result."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from agnz.catalogue import Source, open_catalogue
from agnz.core.columns import floats
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import (
    CHUNK_ROWS,
    RESULT_FORMAT,
    Model,
    Prediction,
    PredictKeywords,
    Predictor,
    kept_columns,
    load,
    result_column_names,
)
from agnz.photometry import ColumnMap
from agnz.pipeline.pdf_files import PdfFile, map_chunks
from agnz.pipeline.resume import require_finished


def open_rows(source: Any, *, absolute: bool = False) -> Source:
    """`open_catalogue`. `absolute` is for a cluster, whose workers have working directories of their own."""
    places = source if isinstance(source, list | tuple) else [source]
    if absolute and all(isinstance(place, str | os.PathLike) and place != "-" for place in places):
        source = [Path(place).expanduser().absolute() for place in places]
    return open_catalogue(source)


class PredictionStream(ABC):
    """Iterating gives a `Prediction` for every `CHUNK_ROWS` rows; at least one, even with no rows.

    Attributes
    ----------
    head
        A sample of the input's rows, the same in any order, with all its columns.
    columns
        The input columns that are read.
    model, column_map
        None for a saved result, or a `Prediction` that did not keep its photometry.
    has_pdf
        Whether the predictions carry p(z).
    """

    model: Model | None = None
    column_map: ColumnMap | None = None
    columns: list[str]
    has_pdf: bool

    def __init__(self, rows: Source) -> None:
        require_finished(rows.paths)
        self.rows, self.n_rows, self.head = rows, rows.n_rows, rows.sample()

    @property
    @abstractmethod
    def meta(self) -> dict[str, Any]:
        """As `Prediction.meta`. Empty for a saved CSV file that comes without its p(z) file."""

    @abstractmethod
    def map[Result](self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        """`work(prediction)` for each chunk, computed on all threads and yielded in order."""

    def __iter__(self) -> Iterator[Prediction]:
        return self.map(lambda prediction: prediction)


class ModelStream(PredictionStream):
    """A model, run on photometry."""

    def __init__(
        self, rows: Source, model: Model, *, summaries: bool = True, **options: Unpack[PredictKeywords]
    ) -> None:
        super().__init__(rows)
        self.predictor = Predictor.plan(model, self.head, summaries=summaries, **options)
        self.model, self.column_map = self.predictor.model, self.predictor.column_map
        self.columns, self.has_pdf = self.predictor.columns, model.z_range is not None
        self.predictor.check_files(rows)

    @cached_property
    def meta(self) -> dict[str, Any]:
        return self.predictor.provenance()

    def map[Result](self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        return map_chunks(
            lambda chunk: work(self.predictor(chunk)), self.rows.chunks(CHUNK_ROWS, self.columns)
        )


class SavedStream(PredictionStream):
    """The table that `agnz predict` wrote, and perhaps its p(z) file."""

    def __init__(self, rows: Source, pdf: PathLike | None, keep: Sequence[str] | None) -> None:
        super().__init__(rows)
        names = self.head.schema.names
        if not {"best_class", "quality_flags"} <= set(names):
            raise AgnzError(
                f"the input is not a result of `agnz predict`; for photometry, add {option('model')}"
            )
        self._pdf_file = None if pdf is None else PdfFile(pdf)
        self.has_pdf = pdf is not None
        if self.meta.get("result_format", 0) > RESULT_FORMAT:
            raise AgnzError(f"the result was written by agnz {self.meta['agnz_version']}; upgrade to read it")
        results = result_column_names(self.head, self.meta.get("classes"))
        chosen = {*kept_columns(self.head.schema, keep), *results}
        self.columns = [name for name in names if name in chosen]
        if self._pdf_file and self._pdf_file.n_rows != self.n_rows:
            raise AgnzError(
                f"{pdf} holds {self._pdf_file.n_rows:,} rows and the result {self.n_rows:,}; "
                "give the two files that one run wrote"
            )

    @property
    def meta(self) -> dict[str, Any]:
        return self.rows.meta or (self._pdf_file.meta if self._pdf_file else {})

    def map[Result](self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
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
        super().__init__(open_catalogue(prediction.arrow))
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

    def map[Result](self, work: Callable[[Prediction], Result]) -> Iterator[Result]:
        return map_chunks(work, self._prediction.chunks(CHUNK_ROWS))


def open_predictions(
    source: Any,
    *,
    model: Model | PathLike | None = None,
    pdf: PathLike | None = None,
    summaries: bool = True,
    **options: Unpack[PredictKeywords],
) -> PredictionStream:
    """Stream the predictions for files, a table, an open catalogue or a `Prediction`.

    Parameters
    ----------
    source
        Photometry if there is a `model`; otherwise a saved result or a `Prediction`.
    model
        A model, its file, or a built-in name.
    pdf
        A saved result's p(z) file.
    summaries
        False leaves out the columns worked out from p(z), which saves time.
    **options
        Those of `Model.predict`. For a saved result there is only `keep`: the input's columns that are
        wanted, all by default.

    Examples
    --------
    >>> stream = open_predictions("examples/radio_sources.csv", model="radio")
    >>> expected = sum(stream.map(lambda chunk: np.nansum(chunk.pdf.probability(0.4, 1.0))))
    """
    if model is not None:
        if pdf is not None or isinstance(source, Prediction):
            raise AgnzError(
                f"give photometry with {option('model')}, or a result with {option('pdf')}, not both"
            )
        return ModelStream(open_rows(source), load(model), summaries=summaries, **options)
    if given := [
        name for name, value in options.items() if name != "keep" and value is not None and value is not False
    ]:
        raise AgnzError(f"{option(given[0])} applies to photometry, and so needs {option('model')}")
    if not isinstance(source, Prediction):
        return SavedStream(open_rows(source), pdf, options.get("keep"))
    if pdf is not None:
        raise AgnzError("a Prediction holds its own p(z), so it takes no p(z) file")
    return HeldStream(source)
