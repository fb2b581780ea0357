"""The rows that an analysis works on: their predictions, known redshifts, brightness and weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from agnz.catalogue import open_writer
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import find_column, floats, from_numpy, is_vector, require_column
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models import BUILT_IN, Model, Prediction, Predictor, load, result_column_names
from agnz.models.labels import (
    classes_meant,
    distinct_texts,
    is_redshift,
    known_redshift_column,
    unused_redshift_column,
)
from agnz.photometry import (
    ColumnMap,
    ReadKeywords,
)
from agnz.pipeline import check_distinct, open_predictions, open_rows
from agnz.redshift import MixturePDF, RedshiftPDF

ID_COLUMNS = (
    "name", "id", "source_name", "source_id", "objid", "designation", "component_name", "iau_name",
    "sdss_name", "objname", "object_name", "object_id", "objectid", "targetid", "ls_id", "coadd_object_id",
)  # fmt: skip
_LONGEST_NAME = 80

#: Entered while the rows are read; what it yields is told of each count of rows done.
type Watch = Callable[[Run], AbstractContextManager[Callable[[int], None]]]


class PredictedRows:
    """Some thousands of rows. `table` holds the results, and the input's columns that were asked for.

    `pdf` and `z_median` are photometric. `cdf` and `z_best` take `known_z`, NaN where unknown, into account.
    """

    def __init__(
        self,
        table: pa.Table,
        pdf: RedshiftPDF | None,
        classes: tuple[str, ...],
        redshift_classes: tuple[str, ...],
        known_z: Floats,
    ) -> None:
        self.table, self.pdf, self._names = table, pdf, set(table.schema.names)
        self.classes, self.redshift_classes = classes, redshift_classes
        self.known_z, self.is_known = known_z, np.isfinite(known_z)
        self.probabilities: Floats = np.array([self.floats(f"p_{name}") for name in classes]).T
        self.flags: Ints = np.nan_to_num(self.floats("quality_flags")).astype(np.int64)
        self.answered: Bools = np.isfinite(self.probabilities.sum(axis=1))
        if pdf is not None:
            self.answered &= pdf.is_valid
        elif self.has("z_median"):
            self.answered &= np.isfinite(self.z_median)

    def __len__(self) -> int:
        return len(self.table)

    def has(self, column: str) -> bool:
        return column in self._names

    def floats(self, column: str) -> Floats:
        return floats(self.table[column])

    def flagged(self, flag: Quality) -> Bools:
        return self.flags & int(flag) > 0

    def require_pdf(self) -> RedshiftPDF:
        assert self.pdf is not None, "Run.require_pdf comes first"
        return self.pdf

    @cached_property
    def z_median(self) -> Floats:
        return (
            self.floats("z_median") if self.has("z_median") else self.require_pdf().quantile(0.5, exact=False)
        )

    @cached_property
    def z_best(self) -> Floats:
        return np.where(self.is_known, self.known_z, self.z_median)

    @cached_property
    def best_class(self) -> Ints:
        """The index of the most probable class; one past the last where there is none."""
        undecided = ~self.answered | self.flagged(Quality.UNCLASSIFIED)
        return np.where(undecided, len(self.classes), self.probabilities.argmax(axis=1))

    def p_class(self, classes: Sequence[str]) -> Floats:
        """The probability of being one of `classes`."""
        return np.minimum(self.probabilities[:, np.isin(self.classes, classes)].sum(axis=1), 1.0)

    @cached_property
    def p_redshift(self) -> Floats:
        """The probability of being a source that p(z) describes, and so not a star."""
        if self.redshift_classes == self.classes:
            chance = np.where(self.answered, 1.0, np.nan)
        else:
            chance = self.p_class(self.redshift_classes)
        # A redshift rules out a star, but does not make a source the one class that p(z) may assume.
        return np.where(self.is_known, 1.0, chance) if len(self.redshift_classes) > 1 else chance

    def cdf(self, z: ArrayLike, classes: Sequence[str] | None = None) -> Floats:
        """(n, len(z)): the probability of lying below each redshift, if the source is one of `classes`."""
        grid, pdf = np.ravel(z), self.require_pdf()
        if classes is None or set(self.redshift_classes) <= set(classes):
            below = pdf.cdf(grid)
        elif isinstance(pdf, MixturePDF) and set(classes) <= set(pdf.class_names):
            # A class with no probability has no p(z).
            below = np.nan_to_num(pdf.for_class(*classes).cdf(grid))
        else:
            raise AgnzError("this p(z) is not split by class; choose by class or by redshift alone")
        below[self.is_known] = self.known_z[self.is_known, None] < grid
        return below


class Tally(Protocol):
    """`measure` runs on any thread; `add` gets its results in the order of the rows."""

    def measure(self, rows: PredictedRows, /) -> Any: ...

    def add(self, measured: Any, /) -> None: ...


class Run:
    """One pass over predictions, from a model and photometry or from a saved result.

    Analyses first say which columns they need, and only those are then read. With `whole_rows`, the rows
    have every column of the input and of `agnz predict`. The other parameters are those of `agnz.evaluate`.
    """

    def __init__(
        self,
        data: Any,
        model: Model | PathLike | None = None,
        *,
        pdf: PathLike | None = None,
        known_z: str | None = None,
        whole_rows: bool = False,
        watch: Watch | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> None:
        self._data = data if isinstance(data, Prediction) else open_rows(data)
        self._whole_rows, self._watch, self._pdf_file = whole_rows, watch, pdf
        self._wanted: dict[str, None] = {}
        self._carried: list[str] | None = None
        self._recomputing = False
        options: dict[str, Any] = {**reading, "pdf": pdf}
        for_cuts: dict[str, Any] = {}
        if model is not None:
            options |= {"model": load(model), "known_z": known_z}
            if "radio" not in options["model"].request.names:
                for_cuts = _take_radio_options(options)
        self._idle_options = list(for_cuts)
        self._open(**options)
        facts = self.meta if "classes" in self.meta else _facts_from_columns(self.head)
        self.name: str = facts["model"]
        self.classes: tuple[str, ...] = tuple(facts["classes"])
        self.z_range: tuple[float, float] | None = facts["z_range"] and tuple(facts["z_range"])
        self.redshift_class: str | None = facts["redshift_class"]
        self.redshift_classes = tuple(facts.get("redshift_classes") or ()) or tuple(
            name for name in self.classes if name == (self.redshift_class or name) and name != "star"
        )
        self.default_z_edges: Sequence[float] = facts["z_edges"]
        self.reading: dict[str, Any] = self.meta.get("read_options", {}) | for_cuts
        self.notes: list[str] = []
        self.known_z_column = None
        if known_z is not None:
            self.known_z_column = self.required_column(known_redshift_column(self.head, known_z))
        if model is None:
            self._take_up_result()
        self.has_known_z = bool(self.known_z_column) or "z_source" in self._wanted
        photometry = self.meta.get("column_map", {}).get("columns", ())
        if (
            not self.has_known_z
            and self.z_range
            and (unused := unused_redshift_column(self.head, photometry))
        ):
            self.notes.append(
                f"The redshifts in {unused} were not used in place of p(z); for that, add "
                f"{option('known_z', unused)}."
            )

    def _open(self, **options: Any) -> None:
        self._options = options
        self.stream = open_predictions(self._data, keep=(), **options)
        self.meta, self.head, self.has_pdf = self.stream.meta, self.stream.head, self.stream.has_pdf
        self.model, self.column_map = self.stream.model, self.stream.column_map

    def _take_up_result(self) -> None:
        """Ask for a finished prediction's own columns, or predict again where redshifts are newly known."""
        names = self.head.schema.names
        if lost := [name for name in self.classes if f"p_{name}" not in names]:
            raise AgnzError(
                f"the result has lost its column p_{lost[0]}; to work from photometry, add {option('model')}"
            )
        results = result_column_names(self.head, self.classes)
        if self.known_z_column and self.find_model():
            replaced = [name for name in results if not name.startswith(("log_l_", "abs_mag_"))]
            self._carried = [name for name in names if name not in replaced or name == self.known_z_column]
            if isinstance(self._data, Prediction):
                self._data = open_rows(self._data.arrow)
            edges = self.default_z_edges
            self._open(model=self.model, known_z=self.known_z_column, z_edges=edges, **self.reading)
            return
        self._wanted |= dict.fromkeys(results)
        if self.known_z_column and self.known_z_column != self.meta.get("known_z"):
            self.notes.append(
                "The class probabilities are those that were saved. For classes given the known redshifts, "
                f"run on the photometry with {option('model')}."
            )

    def column(self, given: str | None, *usual: str, asked_by: str | None = None) -> str | None:
        """The column `given`, which must exist, or else the first of the `usual` ones that does."""
        name = given if given is not None else find_column(self.head.schema, *usual)
        return None if name is None else self.required_column(name, asked_by)

    def required_column(self, given: str, asked_by: str | None = None) -> str:
        name = require_column(self.head.schema, given, asked_by=asked_by)
        if is_vector(self.type_of(name)):
            raise AgnzError(f"the column {name} holds several values in each row; one is needed")
        self._wanted[name] = None
        return name

    def type_of(self, column: str) -> pa.DataType:
        return self.head.schema.field(column).type

    def read_columns(self, column_map: ColumnMap) -> None:
        self._wanted |= dict.fromkeys(column_map.columns)
        if "radio" in column_map.bands:
            self._idle_options.clear()

    def require_pdf(self, purpose: str, *, by_class: bool = False) -> tuple[float, float]:
        """The range of p(z). `by_class` asks for the full form, which p(z) files do not hold."""
        if self.z_range is None:
            raise AgnzError(f"{purpose} needs p(z), which {self.name} does not give; use another model")
        is_enough = self.has_pdf and not (by_class and self._options.get("pdf"))
        if is_enough or self.recompute_pdf():
            return self.z_range
        model, pdf = option("model"), option("pdf")
        if by_class:
            raise AgnzError(f"{purpose} needs the p(z) for each class: run on the photometry with {model}")
        raise AgnzError(
            f"{purpose} needs the full p(z): add {model} to work from the photometry, or {pdf} with the "
            "file that was saved with this result"
        )

    def find_model(self) -> bool:
        """Set `model` and `column_map` for a result that holds its photometry and names a built-in model."""
        if self.model is None and self.name in BUILT_IN:
            saved = self.meta["column_map"]
            if not set(saved["columns"]) <= set(self.head.schema.names):
                return False
            # A column of known redshifts called z is no band.
            known = {self.meta.get("known_z"), self.known_z_column} & set(self.head.schema.names)
            photometry = self.head.drop_columns(list(known))
            try:
                again = Predictor.plan(load(self.name), photometry, **self.reading)
            except AgnzError:
                return False
            record = again.provenance()
            is_same_model = record["model_identity"] == self.meta["model_identity"]
            if is_same_model and record["column_map"]["bands"].keys() == saved["bands"].keys():
                self.model, self.column_map = again.model, again.column_map
        return self.model is not None

    def recompute_pdf(self) -> bool:
        """Get a saved result's p(z) from its photometry, where `find_model` allows."""
        if self.z_range and self.find_model() and self.column_map:
            self._recomputing = self.has_pdf = True
            self.read_columns(self.column_map)
        return self._recomputing

    def protect_inputs(self, *outputs: PathLike | None) -> None:
        check_distinct([*self.stream.rows.paths, self._pdf_file], outputs)

    @contextmanager
    def writing(self, output: PathLike | None, *, overwrite: bool) -> Iterator[RowSink]:
        """Rows go to `output`, which appears only on success. With none, whole rows are kept in memory."""
        if output is None:
            kept: list[pa.Table] = []
            yield RowSink(kept.append if self._whole_rows else lambda table: None, kept)
            return
        self.protect_inputs(output)
        with open_writer(output, overwrite=overwrite, meta=self.meta) as writer:
            yield RowSink(writer.write)

    def map[Result](self, work: Callable[[PredictedRows], Result]) -> Iterator[Result]:
        """`work` on each chunk, on all threads, in order. Chunks have a fixed size; there is at least one."""
        if self._idle_options:
            raise AgnzError(f"{option(self._idle_options[0])} has no effect, since no radio flux is read")
        keep = self._carried if self._whole_rows else list(self._wanted)
        self.stream = open_predictions(self._data, keep=keep, summaries=self._whole_rows, **self._options)
        watching = self._watch(self) if self._watch else nullcontext(lambda count: None)
        # Matrix products in `work` must not start threads of their own.
        with watching as advance, threadpool_limits(1, "blas"):
            for count, result in self.stream.map(lambda chunk: (len(chunk), work(self._rows(chunk)))):
                yield result
                advance(count)

    def feed(self, *tallies: Tally) -> None:
        for measured in self.map(lambda rows: [tally.measure(rows) for tally in tallies]):
            for tally, part in zip(tallies, measured, strict=True):
                tally.add(part)

    def _rows(self, chunk: Prediction) -> PredictedRows:
        table, known_z = chunk.arrow, np.full(len(chunk), np.nan)
        if self.known_z_column:
            given = floats(table[self.known_z_column])
            known_z = np.where(is_redshift(given), given, np.nan)
        elif self.has_known_z:
            known_z = chunk.known_z
        if not (self._recomputing and self.model and self.column_map):
            return PredictedRows(table, chunk.pdf, self.classes, self.redshift_classes, known_z)
        again = self.model.infer(self.column_map.extract(table))
        rows = PredictedRows(table, again.pdf, self.classes, self.redshift_classes, known_z)
        agrees = np.isclose(again.class_probabilities, rows.probabilities, atol=1e-3, equal_nan=True)
        if not agrees[~rows.is_known].all():
            raise AgnzError(
                f"the result no longer follows from its photometry; add {option('pdf')} or {option('model')}"
            )
        return rows


@dataclass(frozen=True)
class RowSink:
    write: Callable[[pa.Table], Any]
    kept: list[pa.Table] = field(default_factory=list)

    def table(self) -> pa.Table | None:
        return pa.concat_tables(self.kept) if self.kept else None


def _take_radio_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return what a model that reads no radio flux would refuse, but a cut on the flux needs."""
    taken = {key: options.pop(key, None) for key in ("frequency", "spectral_index")}
    columns = options.get("columns") or {}
    if radio := [key for key in columns if key.lower().startswith("radio")]:
        taken["columns"] = columns
        options["columns"] = {key: name for key, name in columns.items() if key not in radio}
    return {key: value for key, value in taken.items() if value is not None}


def _facts_from_columns(head: pa.Table) -> dict[str, Any]:
    """For a result that was saved as text, with no record of its model."""
    names = result_column_names(head)
    classes = [name[2:] for name in names if name.startswith("p_") and "_z_" not in name]
    if not classes:
        raise AgnzError(f"the result has no class probabilities; add {option('model')} to compute them")
    assumed = [name for name in classes if any(column.startswith(f"p_{name}_z_") for column in names)]
    return {
        "model": "result",
        "classes": classes,
        "z_range": (0.0, np.inf) if "z_median" in names else None,
        "redshift_class": next(iter(assumed), None),
        "z_edges": (),
    }


def increasing(numbers: ArrayLike, what: str, *, least: int = 1, most: int = 200) -> Floats:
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


def redshift_range(bounds: Sequence[float | None] | None, keyword: str) -> tuple[float, float] | None:
    """(lower, upper), where None or infinity leaves an end open."""
    if bounds is None:
        return None
    if np.array(bounds, dtype=object).shape != (2,):
        raise AgnzError(f"{option(keyword)} takes two redshifts, such as 2.2,3.5 or 2,inf")
    lower, upper = -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]
    if not lower < upper:
        raise AgnzError(
            f"{option(keyword)} must run from a lower redshift to a higher, not {lower:g} to {upper:g}"
        )
    return float(lower), float(upper)


def listed_names(given: str | Sequence[str]) -> list[str]:
    """Names in lower case, from a list or from between commas."""
    names = (given if isinstance(given, str) else ",".join(given)).lower().split(",")
    return [name.strip() for name in names if name.strip()]


def included_kinds(include: str | Sequence[str], kinds: Sequence[str]) -> set[str]:
    included = {name.replace("-", "_") for name in listed_names(include)}
    if others := included - set(kinds):
        raise AgnzError(f"{option('include')} takes {' and '.join(kinds)}, not {', '.join(sorted(others))}")
    return included


def chosen_classes(run: Run, given: str | Sequence[str]) -> tuple[str, ...]:
    """The model's classes that names such as `lerg,herg` or `galaxy` stand for."""
    chosen = np.zeros(len(run.classes), dtype=bool)
    for name in listed_names(given) or [""]:
        if not (meant := classes_meant(name, run.classes)).any():
            raise AgnzError(f"{run.name} has no class {name!r}; its classes are {', '.join(run.classes)}")
        chosen |= meant
    return tuple(name for name, is_chosen in zip(run.classes, chosen, strict=True) if is_chosen)


def count_once(reasons: dict[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """The rows to which no reason applies, and the count of the others under the first that does."""
    remaining, counts = np.ones_like(next(iter(reasons.values()))), {}
    for name, applies in reasons.items():
        counts[name] = int(np.count_nonzero(remaining & applies))
        remaining &= ~applies
    return remaining, counts


def source_names(column: pa.ChunkedArray, rows: Ints) -> list[str]:
    """Identifiers as text, cut to a length that suits a title or a list."""
    texts, index = distinct_texts(column.take(from_numpy(rows)))
    return [texts[position][:_LONGEST_NAME] for position in index]
