"""Predictions against known redshifts and classes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from agnz.analysis.groups import MOST_GROUPS, By, Groups, choose_grouping, needs_edges
from agnz.analysis.inputs import PredictedRows, Run, Watch
from agnz.analysis.results import Summary, TextTable, number, percent
from agnz.analysis.scores import ClassScores, ClassTally, Pit, RedshiftTally, score_redshifts
from agnz.analysis.statistics import (
    UNKNOWN,
    Estimate,
    Mean,
)
from agnz.analysis.truth import Known, Truth
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy, make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import Inference, Model
from agnz.photometry import ReadKeywords
from agnz.pipeline import open_rows
from agnz.redshift import RedshiftPDF

_LABELS = {
    "scatter": "Scatter",
    "bias": "Bias",
    "outlier_rate": "Outliers",
    "within_0p1": "Within 0.1",
    "within_0p3": "Within 0.3",
    "coverage_68": "In 68% interval",
    "coverage_95": "In 95% interval",
    "coverage_997": "In 99.7% interval",
    "pit_ks": "PIT KS distance",
    "crps": "CRPS",
    "log_score": "Log score",
    "ruled_out": "Ruled out by p(z)",
    "accuracy": "Class accuracy",
    "log_loss": "Class log loss",
    "accuracy_given_z": "Class accuracy, given a known redshift",
}
_SHARES = ("outlier", "within", "coverage", "ruled", "accuracy")
_BY_GROUP = ("scatter", "bias", "outlier_rate", "coverage_68", "crps", "accuracy")


@dataclass(frozen=True)
class Evaluation(Summary):
    """One model's scores. `evaluation["scatter"]` looks in `redshift` and `classification`."""

    model: str
    n_rows: int
    n_unanswered: int
    n_redshifts: int
    n_labels: int
    redshift: dict[str, Estimate]
    pit: Pit | None
    classification: dict[str, Estimate]
    classes: dict[str, ClassScores]
    confusion: dict[str, dict[str, int]]
    groups: dict[str, dict[str, Evaluation]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.redshift | self.classification

    def __getitem__(self, metric: str) -> Estimate:
        return self.metrics[metric]

    def tables(self) -> list[TextTable]:
        return Comparison({self.model: self}, self.notes).tables()


@dataclass(frozen=True)
class Comparison(Summary):
    """Several models' evaluations on one catalogue, by name."""

    models: dict[str, Evaluation]
    notes: list[str]

    def __getitem__(self, model: str) -> Evaluation:
        return self.models[model]

    def tables(self) -> list[TextTable]:
        tables = [self._overview()]
        for name, result in self.models.items():
            prefix = f"{name}: " if len(self.models) > 1 else ""
            tables += [table._replace(title=prefix + table.title) for table in _details(result) if table.rows]
        return tables

    def _overview(self) -> TextTable:
        results = self.models.values()
        counts = {
            "Rows": "n_rows",
            "No answer": "n_unanswered",
            "Redshifts tested": "n_redshifts",
            "Classes tested": "n_labels",
        }
        rows = [[label, *(f"{getattr(each, name):,}" for each in results)] for label, name in counts.items()]
        for name, label in _LABELS.items():
            if any(name in each.metrics for each in results):
                rows.append([label, *(_cell(each, name) for each in results)])
        return TextTable("Evaluation, with bootstrap errors", ["", *self.models], rows)


def _cell(result: Evaluation, metric: str) -> str:
    value, error = result.metrics.get(metric, UNKNOWN)
    return percent(value, error) if metric.startswith(_SHARES) else number(value, 4, error)


def _details(result: Evaluation) -> list[TextTable]:
    predicted = list(next(iter(result.confusion.values()), ()))
    confusion = [
        [label, *(f"{count:,}" for count in row.values())] for label, row in result.confusion.items()
    ]
    scores = [
        [
            name,
            f"{each.members:,}",
            percent(each.completeness.value),
            percent(each.purity.value),
            number(each.auc.value, 4, each.auc.error),
            number(each.brier.value, 4),
        ]
        for name, each in result.classes.items()
    ]
    tables = [
        TextTable("True class (rows) against most probable class", ["", *predicted], confusion),
        TextTable("Each class", ["", "Members", "Completeness", "Purity", "ROC area", "Brier"], scores),
    ]
    shown = [metric for metric in _BY_GROUP if metric in result.metrics]
    for name, groups in result.groups.items():
        rows = [
            [label, f"{each.n_rows:,}", *(_cell(each, metric) for metric in shown)]
            for label, each in groups.items()
        ]
        tables.append(TextTable(f"By {name}", ["", "Rows", *(_LABELS[metric] for metric in shown)], rows))
    return tables


class _Scored(NamedTuple):
    """`rows` are photometric. `best_given_z` is the most probable class of a row of known redshift, or -1."""

    rows: PredictedRows
    known: Known
    redshift_rows: Bools
    redshift_scores: dict[str, np.ndarray]
    best_given_z: Ints
    groups: dict[str, Groups]


class _Scores:
    """The running figures of one set of rows."""

    def __init__(self, model: Model | Run) -> None:
        self._name = model.name
        self._redshifts, self._classes = RedshiftTally(), ClassTally(model.classes)
        self._accuracy_given_z = Mean()
        self._rows = self._unanswered = 0

    def add(self, scored: _Scored, members: Bools) -> None:
        rows, known = scored.rows, scored.known
        self._rows += int(members.sum())
        self._unanswered += int((members & ~rows.answered).sum())
        kept = slice(None) if members.all() else members[scored.redshift_rows]
        self._redshifts.add({name: values[kept] for name, values in scored.redshift_scores.items()})
        labelled = members & rows.answered & known.has_label()
        if (photometric := labelled & ~rows.is_known).any():
            self._classes.add(rows.probabilities, rows.best_class, known, photometric)
        if (given := labelled & (scored.best_given_z >= 0)).any():
            given &= known.allowed.any(axis=1)[known.label_index]
            self._accuracy_given_z.add(known.allowed[known.label_index[given], scored.best_given_z[given]])

    def result(self) -> Evaluation:
        redshift, pit = self._redshifts.result()
        given = (
            {"accuracy_given_z": self._accuracy_given_z.estimate()} if self._accuracy_given_z.count else {}
        )
        return Evaluation(
            model=self._name,
            n_rows=self._rows,
            n_unanswered=self._unanswered,
            n_redshifts=self._redshifts.count,
            n_labels=self._classes.count,
            redshift=redshift,
            pit=pit,
            classification=self._classes.overall() | given,
            classes=self._classes.by_class(),
            confusion=self._classes.confusion(),
        )


class Evaluator:
    """Builds an `Evaluation` from the rows of a run."""

    def __init__(self, run: Run, truth: Truth, by: By = ()) -> None:
        wanted = by if isinstance(by, Mapping) else dict.fromkeys([by] if isinstance(by, str) else by)
        self._run, self._truth, self._all = run, truth, _Scores(run)
        self._groupings = {
            name: choose_grouping(run, truth, name, None if edges is None else list(edges))
            for name, edges in wanted.items()
        }
        self._groups: dict[str, dict[tuple[Any, str], _Scores]] = {
            name: defaultdict(lambda: _Scores(run)) for name in wanted
        }
        if run.has_known_z and run.find_model() and run.column_map:
            run.read_columns(run.column_map)

    def measure(self, rows: PredictedRows) -> _Scored:
        best_given_z = np.where(rows.is_known & (rows.best_class < len(rows.classes)), rows.best_class, -1)
        run, known = self._run, self._truth.read(rows)
        if rows.is_known.any() and run.model and run.column_map:
            found = run.model.infer(run.column_map.extract(rows.table))
            rows = _with_classes(rows.table, found.class_probabilities, rows.pdf, run)
        groups = {name: split(rows, known) for name, split in self._groupings.items()}
        return _Scored(rows, known, *score_redshifts(rows, known.z), best_given_z, groups)

    def add(self, scored: _Scored) -> None:
        self._all.add(scored, np.ones(len(scored.rows), dtype=bool))
        for name, groups in self._groups.items():
            for key, members in scored.groups[name].items():
                if members.any():
                    groups[key].add(scored, members)
            if len(groups) > MOST_GROUPS:
                raise needs_edges(name)

    def result(self) -> Evaluation:
        result, run = self._all.result(), self._run
        for name, groups in self._groups.items():
            result.groups[name] = {key[1]: groups[key].result() for key in sorted(groups)}
        if result.n_redshifts and result.pit is None:
            result.notes.append(
                f"PIT, CRPS and the log score need p(z): add {option('pdf')} or {option('model')}."
            )
        if others := sum(sum(row.values()) for row in result.confusion.values()) - result.n_labels:
            classes = ", ".join(run.classes)
            result.notes.append(f"{others:,} labels are none of {classes}; the class scores leave them out.")
        if run.has_known_z:
            omission = "" if run.model else f" Add {option('model')} to score those rows' classes without it."
            result.notes.append(f"No score uses a row's known redshift, unless it says so.{omission}")
        return result


def _with_classes(
    table: pa.Table, probabilities: Floats, pdf: RedshiftPDF | None, model: Model | Run
) -> PredictedRows:
    """Rows with these class probabilities, and no known redshift."""
    columns = {name: table[name] for name in table.schema.names}
    columns |= {
        f"p_{name}": from_numpy(values) for name, values in zip(model.classes, probabilities.T, strict=True)
    }
    return PredictedRows(
        pa.table(columns), pdf, model.classes, model.redshift_classes, np.full(len(table), np.nan)
    )


def score_inferences(model: Model, parts: Iterable[tuple[Inference, Floats, Sequence[str]]]) -> Evaluation:
    """Pool answers, each with its rows' redshifts (NaN if unknown) and labels (empty if unknown)."""
    scores = _Scores(model)
    for inference, z, labels in parts:
        flags = make_table({"quality_flags": (inference.flags, None, "")})
        rows = _with_classes(flags, inference.class_probabilities, inference.pdf, model)
        texts, index = np.unique(np.asarray(labels, dtype=str), return_inverse=True)
        known = Known.of(z, texts.tolist(), index, model)
        scored = _Scored(rows, known, *score_redshifts(rows, known.z), np.full(len(z), -1), {})
        scores.add(scored, np.ones(len(z), dtype=bool))
    return scores.result()


def evaluate(
    data: Any,
    model: Model | PathLike | None = None,
    *,
    z_column: str | None = None,
    class_column: str | None = None,
    by: By = (),
    known_z: str | None = None,
    pdf: PathLike | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> Evaluation:
    """Score predictions against the true redshifts and classes in the same rows.

    Redshifts that are NaN, masked or not positive are left out, as are empty labels and rows with no answer.

    Parameters
    ----------
    data
        A table or files to run `model` on, a `Prediction`, or a result that `agnz predict` saved.
    model
        A model, a built-in name or a model file.
    z_column, class_column
        The columns of the truth; by default ``z_spec`` and ``spec_class`` or the like.
        ``"none"`` ignores one.
    by
        Groups to score apart, by name or with their edges: ``{"w1": [14, 15], "class": None}``.
    known_z
        A column of known redshifts. It adds the score ``accuracy_given_z``; the others stay photometric.
    pdf
        The p(z) file of a saved result.
    watch
        For a progress display: called with the run, it gives a context manager whose value is called with
        each count of rows done.
    **reading
        How to read the photometry; see `agnz.photometry.ReadOptions`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> result = agnz.evaluate(agnz.simulate("radio", 500), "radio", by="class")
    >>> result["scatter"].value < 0.2, "qso" in result.groups["class"]
    (True, True)
    """
    run = Run(data, model, pdf=pdf, known_z=known_z, watch=watch, **reading)
    truth = Truth(run, z_column, class_column)
    if not truth:
        raise AgnzError(
            "found no known redshifts or classes (z_spec, spec_class); name their columns with "
            f"{option('z_column')} and {option('class_column')}"
        )
    if truth.z_column and not run.has_pdf:
        run.recompute_pdf()
    evaluator = Evaluator(run, truth, by)
    run.feed(evaluator)
    result = evaluator.result()
    if not result.metrics and not result.confusion:
        columns = " or ".join(filter(None, [truth.z_column if run.z_range else None, truth.class_column]))
        raise AgnzError(
            f"nothing to evaluate: {run.name} answers {result.n_rows - result.n_unanswered:,} of "
            f"{result.n_rows:,} rows, and none of those has a usable {columns or 'class'}"
        )
    return result


def compare(
    data: Any,
    models: Sequence[Model | PathLike] | Mapping[str, Model | PathLike],
    *,
    z_column: str | None = None,
    class_column: str | None = None,
    by: By = (),
    known_z: str | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> Comparison:
    """Evaluate several models on one catalogue.

    Parameters
    ----------
    data
        A table or files of photometry, with true redshifts or classes.
    models
        Models, built-in names or model files. The keys of a mapping name them.
    z_column, class_column, by, known_z, watch, **reading
        As for `agnz.evaluate`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> list(agnz.compare(agnz.simulate("radio", 500), ["radio", "glowacki2017"]).models)
    ['radio', 'glowacki2017']
    """
    named = models.items() if isinstance(models, Mapping) else [(None, model) for model in models]
    data = open_rows(data)  # Standard input can be opened only once.
    evaluations: dict[str, Evaluation] = {}
    for name, model in named:
        result = evaluate(
            data,
            model,
            z_column=z_column,
            class_column=class_column,
            by=by,
            known_z=known_z,
            watch=watch,
            **reading,
        )
        name = name or result.model
        evaluations[f"{name} ({len(evaluations) + 1})" if name in evaluations else name] = result
    notes = [f"{name}: {note}" for name, result in evaluations.items() for note in result.notes]
    if len({result.n_unanswered for result in evaluations.values()}) > 1:
        notes.append("The models answer different rows, so their figures are not for quite the same sample.")
    return Comparison(evaluations, notes)
