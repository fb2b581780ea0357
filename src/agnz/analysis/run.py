"""The predictions that an analysis works on, from a model and photometry or from a saved result."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from agnz.analysis.block import Block
from agnz.analysis.unrecorded import facts_from_columns, recover_meta
from agnz.catalogue import find_column
from agnz.core.arrays import Floats
from agnz.core.columns import is_vector
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.models.base import Model
from agnz.models.prediction import Prediction
from agnz.models.registry import BUILT_IN, load
from agnz.photometry import ColumnMap, ReadOptions, resolve
from agnz.pipeline import open_predictions
from agnz.pipeline.files import check_distinct
from agnz.pipeline.rows import open_rows

Result = TypeVar("Result")
#: Entered while the rows are read; what it yields is told of each count of rows done.
Watch = Callable[["Run"], AbstractContextManager[Callable[[int], None]]]


class Tally(Protocol):
    """`measure` runs on any thread; `add` gets its results in the order of the rows."""

    def measure(self, block: Block) -> Any: ...

    def add(self, measured: Any) -> None: ...


def increasing(numbers: Sequence[float], what: str, *, least: int = 1, most: int = 200) -> Floats:
    try:
        values = np.ravel(numbers).astype(float)
    except TypeError, ValueError:
        raise AgnzError(f"{what} must be numbers, not {numbers!r}") from None
    if not least <= len(values) <= most:
        wanted = least if least == most else f"{least} to {most}"
        raise AgnzError(f"{what} takes {wanted} numbers, not {len(values)}")
    if not (np.isfinite(values).all() and (np.diff(values) > 1e-5).all()):
        raise AgnzError(f"{what} must be finite and increasing, not {','.join(f'{x:g}' for x in values)}")
    return values


class Run:
    """Analyses first say which columns they need, and only those are then read.

    With `whole_rows`, blocks have every column of the input and of `agnz predict`. Other options are `pdf`,
    a saved result's p(z) file, and the fields of `ReadOptions`.
    """

    def __init__(
        self,
        data: Any,
        model: Any = None,
        *,
        whole_rows: bool = False,
        watch: Watch | None = None,
        **options: Any,
    ) -> None:
        self._data = data if isinstance(data, Prediction) else open_rows(data)
        self._options = {"model": None if model is None else load(model), **options}
        self._whole_rows, self._watch = whole_rows, watch
        self._wanted: dict[str, None] = {}
        self._recomputing: tuple[Model, ColumnMap] | None = None
        self.stream = open_predictions(self._data, keep=(), **self._options)
        self.meta, self.head, self.has_pdf = self.stream.meta, self.stream.head, self.stream.has_pdf
        self.model, self.column_map = self.stream.model, self.stream.column_map
        if "classes" not in self.meta and not self.has_pdf:
            self.meta = recover_meta(self.head)
        facts = self.meta if "classes" in self.meta else facts_from_columns(self.head.schema.names)
        self.name: str = facts["model"]
        self.classes: tuple[str, ...] = tuple(facts["classes"])
        self.z_range: tuple[float, float] | None = facts["z_range"] and tuple(facts["z_range"])
        self.redshift_class: str | None = facts["redshift_class"]
        self.default_z_edges: Sequence[float] = facts["z_edges"]
        self.reading: dict[str, Any] = self.meta.get("read_options", {})
        if self.model is None and (
            lost := [c for c in self.classes if f"p_{c}" not in self.head.schema.names]
        ):
            raise AgnzError(
                f"the result has lost its column p_{lost[0]}; to work from photometry, add --model"
            )

    def column(self, given: str | None, *usual: str) -> str | None:
        """The column `given`, which must exist, or else the first of the `usual` ones that does."""
        return (
            self.required_column(given)
            if given is not None
            else self._want(find_column(self.head.schema, *usual))
        )

    def required_column(self, given: str) -> str:
        if name := self._want(find_column(self.head.schema, given)):
            return name
        names = self.head.schema.names
        similar = get_close_matches(given, names, 5, 0.4) or names[:10]
        raise AgnzError(f"there is no column {given!r}; the input has {', '.join(similar)}, ...")

    def _want(self, name: str | None) -> str | None:
        if name is not None:
            if is_vector(self.type_of(name)):
                raise AgnzError(f"the column {name} holds several values in each row; one is needed")
            self._wanted[name] = None
        return name

    def type_of(self, column: str) -> pa.DataType:
        return self.head.schema.field(column).type

    def read_columns(self, column_map: ColumnMap) -> None:
        self._wanted |= dict.fromkeys(column_map.columns)

    def prior(self, edges: Floats) -> Floats | None:
        """The share of each bin in the N(z) that p(z) assumes; None if the model does not state it."""
        if not (saved := self.meta.get("redshift_prior")):
            return None
        if self.model:
            return self.model.redshift_prior(edges)
        from scipy.interpolate import PchipInterpolator

        cumulative = PchipInterpolator(saved["edges"], np.append(0, np.cumsum(saved["probabilities"])))
        return np.diff(cumulative(edges))

    def require_pdf(self, purpose: str, *, by_class: bool = False) -> tuple[float, float]:
        """The range of p(z). `by_class` asks for the full form, which p(z) files do not hold."""
        if self.z_range is None:
            raise AgnzError(f"{purpose} needs p(z), which {self.name} does not give; use another model")
        is_enough = self.has_pdf and not (by_class and self._options.get("pdf"))
        if not is_enough and not self.recompute_pdf():
            remedy = (
                "run it on the photometry with --model, not --pdf"
                if by_class
                else "add the --pdf FILE that was saved with this result, or --model to work from photometry"
            )
            raise AgnzError(f"{purpose} needs the full p(z){' for each class' * by_class}: {remedy}")
        return self.z_range

    def find_model(self) -> bool:
        """Set `model` and `column_map` for a result that holds its photometry and has a built-in model."""
        if self.model is None and self.name in BUILT_IN:
            try:
                model = load(self.name)
                column_map = resolve(self.head, model.request, ReadOptions(**self.reading))
            except AgnzError:
                return False
            found = json.loads(json.dumps([model.identity(), column_map.columns], default=str))
            if found == [self.meta["model_identity"], self.meta["column_map"]["columns"]]:
                self.model, self.column_map = model, column_map
        return self.model is not None

    def recompute_pdf(self) -> bool:
        """Get a saved result's p(z) from its photometry, where `find_model` allows."""
        if self.z_range and self.find_model() and self.model and self.column_map:
            self._recomputing, self.has_pdf = (self.model, self.column_map), True
            self.read_columns(self.column_map)
        return self._recomputing is not None

    def protect_inputs(self, *outputs: PathLike | None) -> None:
        check_distinct([*self.stream.rows.paths, self._options.get("pdf")], outputs)

    def map(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """`work` on each block, on all threads, in order. Blocks have a fixed size; there is at least one."""
        keep = None if self._whole_rows else list(self._wanted)
        self.stream = open_predictions(self._data, keep=keep, summaries=self._whole_rows, **self._options)
        with self._watch(self) if self._watch else nullcontext(lambda rows: None) as advance:
            for rows, result in self.stream.map(
                lambda prediction: (len(prediction), work(self._block(prediction)))
            ):
                yield result
                advance(rows)

    def feed(self, *tallies: Tally) -> None:
        # The tallies' matrix products must not start threads of their own.
        with threadpool_limits(1, "blas"):
            for measured in self.map(lambda block: [tally.measure(block) for tally in tallies]):
                for tally, part in zip(tallies, measured, strict=True):
                    tally.add(part)

    def _block(self, prediction: Prediction) -> Block:
        if self._recomputing is None:
            return Block(prediction.arrow, prediction.pdf, self.classes)
        model, column_map = self._recomputing
        inference = model.infer(column_map.extract(prediction.arrow))
        block = Block(prediction.arrow, inference.pdf, self.classes)
        if not np.allclose(inference.class_probabilities, block.probabilities, atol=1e-3, equal_nan=True):
            raise AgnzError("the result no longer follows from its photometry; add --pdf FILE, or --model")
        return block
