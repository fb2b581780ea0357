"""Predictions against known redshifts and classes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from agnz.analysis.inputs import (
    Known,
    PredictedRows,
    Run,
    Truth,
    Watch,
    band_meant,
    bands_read,
    increasing,
    magnitude_reader,
    reference_band,
)
from agnz.analysis.results import Summary, TextTable, number, percent, range_label
from agnz.analysis.statistics import (
    LOGIT,
    RELATIVE,
    UNIFORM,
    UNKNOWN,
    Distribution,
    Estimate,
    Mean,
    Sorted,
    area_under_roc,
    ks_from_uniform,
    ks_p_value,
    median,
    share,
)
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy, make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models import Inference, Model
from agnz.models.labels import distinct_texts
from agnz.models.prediction import INTERVALS
from agnz.photometry import ReadKeywords
from agnz.pipeline import open_rows
from agnz.redshift import RedshiftPDF

RELIABILITY_BINS = 10
_ROC_POINTS = 200
_LOWEST_PROBABILITY = 1e-15
_MOST_LABELS = 50
# Leaving rows out by their label skews the observed shares, so few such rows are tolerated.
_UNDECIDED_TOLERATED = 0.01


@dataclass(frozen=True)
class Roc:
    """The shares of members and of other rows with a probability of at least each threshold."""

    threshold: Floats
    true_positive_rate: Floats
    false_positive_rate: Floats


@dataclass(frozen=True)
class Reliability:
    """In each tenth of probability: the rows, their mean probability, and the share that are members."""

    count: Floats
    predicted: Floats
    observed: Floats


@dataclass(frozen=True)
class ClassScores:
    """One class against the rest. The label of an `undecided` row, such as GALAXY, may or may not be it."""

    members: int
    undecided: int
    completeness: Estimate
    purity: Estimate
    auc: Estimate
    brier: Estimate
    roc: Roc | None
    reliability: Reliability | None


class _OneClass:
    def __init__(self) -> None:
        self._members, self._others = Distribution(LOGIT), Distribution(LOGIT)
        self._brier = Mean()
        self._binned = np.zeros((3, RELIABILITY_BINS))
        self._undecided = self._chosen = self._found = 0

    def add(self, probability: Floats, chosen: Bools, member: Bools, undecided: Bools) -> None:
        self._undecided += int(undecided.sum())
        if undecided.any():
            probability, chosen, member = probability[~undecided], chosen[~undecided], member[~undecided]
        self._chosen += int(chosen.sum())
        self._found += int((chosen & member).sum())
        self._members.add(probability[member])
        self._others.add(probability[~member])
        self._brier.add((probability - member) ** 2)
        tenth = np.minimum((probability * RELIABILITY_BINS).astype(np.intp), RELIABILITY_BINS - 1)
        self._binned += [np.bincount(tenth, by, RELIABILITY_BINS) for by in (None, probability, member)]

    def result(self) -> ClassScores:
        members, others = self._members.sorted(), self._others.sorted()
        fair = self._undecided <= _UNDECIDED_TOLERATED * self._brier.count
        count, predicted, observed = self._binned
        filled = np.where(count > 0, count, np.nan)
        return ClassScores(
            members=self._members.count,
            undecided=self._undecided,
            completeness=share(self._found, self._members.count),
            purity=share(self._found, self._chosen) if fair else UNKNOWN,
            auc=area_under_roc(members, others),
            brier=self._brier.estimate() if fair else UNKNOWN,
            roc=_roc(members, others) if members.total and others.total else None,
            reliability=Reliability(count, predicted / filled, observed / filled) if fair else None,
        )


def _roc(members: Sorted, others: Sorted) -> Roc:
    threshold = np.append(np.inf, np.union1d(members.values, others.values)[::-1])
    found, false = (
        1 - part.weight_below(threshold, inclusive=False) / part.total for part in (members, others)
    )
    kept = np.unique(np.ceil((found + false) * _ROC_POINTS / 2), return_index=True)[1]
    kept = np.union1d(kept, [len(threshold) - 1])
    return Roc(threshold[kept], found[kept], false[kept])


class _ClassTally:
    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = {name: _OneClass() for name in classes}
        self._confusion: dict[str, Ints] = {}
        self._accuracy, self._log_loss = Mean(), Mean()

    @property
    def count(self) -> int:
        return self._accuracy.count

    def add(self, probabilities: Floats, best: Ints, known: Known, rows: Bools) -> None:
        """Score `rows`, which have a label and an answer. Unknown labels enter only the confusion matrix."""
        probabilities, index = probabilities[rows], known.label_index[rows]
        best, width = best[rows], len(self._classes) + 1
        counts = np.bincount(index * width + best, minlength=len(known.labels) * width).reshape(-1, width)
        for position in np.flatnonzero(counts.any(axis=1)):
            label = known.labels[position]
            if label not in self._confusion and not known.allowed[position].any():
                label = label if len(self._confusion) < _MOST_LABELS else "other labels"
            self._confusion[label] = self._confusion.get(label, 0) + counts[position]

        choices = known.allowed.sum(axis=1)[index]
        if not (scored := choices > 0).all():
            probabilities, index = probabilities[scored], index[scored]
            best, choices = best[scored], choices[scored]
        allowed = known.allowed[index]
        self._accuracy.add(np.pad(known.allowed, ((0, 0), (0, 1)))[index, best])
        right = np.einsum("nc,nc->n", probabilities, allowed)
        self._log_loss.add(-np.log(np.maximum(right, _LOWEST_PROBABILITY)))
        for column, tally in enumerate(self._classes.values()):
            possible = allowed[:, column]
            tally.add(
                probabilities[:, column], best == column, possible & (choices == 1), possible & (choices > 1)
            )

    def overall(self) -> dict[str, Estimate]:
        return (
            {"accuracy": self._accuracy.estimate(), "log_loss": self._log_loss.estimate()}
            if self.count
            else {}
        )

    def by_class(self) -> dict[str, ClassScores]:
        return {name: tally.result() for name, tally in self._classes.items()} if self.count else {}

    def confusion(self) -> dict[str, dict[str, int]]:
        """Rows by true label, then by most probable class."""
        labels = [name for name in self._classes if name in self._confusion]
        labels += sorted(self._confusion.keys() - self._classes.keys())
        columns = [*self._classes, *["unclassified"] * any(counts[-1] for counts in self._confusion.values())]
        return {label: dict(zip(columns, self._confusion[label].tolist(), strict=False)) for label in labels}


OUTLIER = 0.15
# A single impossible row would otherwise make the mean log score infinite.
LOWEST_DENSITY = 1e-6
PIT_BINS = 100


@dataclass(frozen=True)
class Pit:
    """p(z)'s CDF at the true redshifts, which is uniform if p(z) is calibrated: counts in equal bins."""

    counts: Floats
    ks_distance: float
    properties_in_json = ("ks_p_value",)

    @property
    def ks_p_value(self) -> float:
        """Computed on request, since it needs `scipy.stats`, whose import doubles a small run's time."""
        return ks_p_value(self.ks_distance, float(self.counts.sum()))


def _score_redshifts(rows: PredictedRows, z: Floats) -> tuple[Bools, dict[str, np.ndarray]]:
    """The rows that have both a redshift and an answer, and each score of those rows."""
    tested = np.isfinite(z) & rows.answered
    if not (tested.any() and (rows.pdf is not None or rows.has("z_median"))):
        return np.zeros(len(rows), dtype=bool), {}
    pdf = rows.pdf if rows.pdf is None or tested.all() else rows.pdf[np.flatnonzero(tested)]
    z = z[tested]
    z_median = (
        rows.z_median[tested] if pdf is None or rows.has("z_median") else pdf.quantile(0.5, exact=False)
    )
    miss = z_median - z
    scores: dict[str, np.ndarray] = {
        "offset": miss / (1 + z),
        "outlier_rate": np.abs(miss) > OUTLIER * (1 + z),
        "within_0p1": np.abs(miss) < 0.1,
        "within_0p3": np.abs(miss) < 0.3,
    }
    if pdf is None:
        for name in INTERVALS:
            if rows.has(f"z_lo{name}") and rows.has(f"z_hi{name}"):
                lower, upper = (rows.floats(f"z_{end}{name}")[tested] for end in ("lo", "hi"))
                scores[f"coverage_{name}"] = (lower <= z) & (z <= upper)
        return tested, scores
    scores["pit"] = pdf.cdf_at(z)
    for name, level in INTERVALS.items():
        scores[f"coverage_{name}"] = np.abs(scores["pit"] - 0.5) <= level / 2
    density = pdf.density_at(z)
    scores["crps"] = pdf.crps(z)
    scores["log_score"] = np.log(np.maximum(density, LOWEST_DENSITY))
    scores["ruled_out"] = density < LOWEST_DENSITY
    return tested, scores


class _RedshiftTally:
    def __init__(self) -> None:
        self._distributions = {"offset": Distribution(RELATIVE), "pit": Distribution(UNIFORM)}
        self._means: dict[str, Mean] = defaultdict(Mean)

    @property
    def count(self) -> int:
        return self._distributions["offset"].count

    def add(self, scores: dict[str, np.ndarray]) -> None:
        for name, values in scores.items():
            (self._distributions.get(name) or self._means[name]).add(values)

    def result(self) -> tuple[dict[str, Estimate], Pit | None]:
        if not self.count:
            return {}, None
        offsets, pit = (self._distributions[name].sorted() for name in ("offset", "pit"))
        metrics = {
            "scatter": median(Sorted.of(np.abs(offsets.values), offsets.weights)).times(1.4826),
            "bias": median(offsets),
            **{name: mean.estimate() for name, mean in self._means.items()},
        }
        if not pit.total:
            return metrics, None
        metrics["pit_ks"] = ks_from_uniform(pit)
        counts = pit._replace(values=np.clip(pit.values, 0, 1)).histogram(np.linspace(0, 1, PIT_BINS + 1))
        return metrics, Pit(counts, metrics["pit_ks"].value)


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


MOST_GROUPS = 50
_REDSHIFT_EDGES = (0.2, 0.4, 0.7, 1.0, 1.5, 2.2, 3.5)
_MAGNITUDE_EDGES = tuple(range(10, 27))

type By = str | Sequence[str] | Mapping[str, Sequence[float] | None]
# The rows of each group, under a key of its place in the order and its label.
type _Groups = dict[tuple[Any, str], Bools]
type _Grouping = Callable[[PredictedRows, Known], _Groups]


def _choose_grouping(run: Run, truth: Truth, by: str, edges: Sequence[float] | None) -> _Grouping:
    """`by` is magnitude, a band, the true redshift or class, z_median, best_class, flag, or a column."""
    key = by.strip().lower()
    if key in ("class", "flag", "flags", "best_class") and edges is not None:
        raise AgnzError(f"the groups of {by} take no edges")
    if (key == "class" and not truth.class_column) or (key == "redshift" and not truth.z_column):
        remedy = option("class_column" if key == "class" else "z_column")
        raise AgnzError(f"{option('by', by)} needs the true {key}; name its column with {remedy}")
    if key == "class":
        return lambda rows, known: _by_text(known.labels, known.label_index, by)
    if key == "best_class":
        return lambda rows, known: _by_text([*run.classes, ""], rows.best_class, by)
    if key in ("flag", "flags"):
        return _by_flag
    if key == "redshift":
        return _by_range("z", lambda rows, known: known.z, edges or _REDSHIFT_EDGES)
    if key == "z_median" and run.z_range:
        return _by_range(key, lambda rows, known: rows.z_median, edges or _REDSHIFT_EDGES)
    if key == "magnitude" or band_meant(run, key) in bands_read(run):
        band = reference_band(run) if key == "magnitude" else key
        magnitudes = magnitude_reader(run, band)
        return _by_range(band, lambda rows, known: magnitudes(rows), edges or _MAGNITUDE_EDGES)
    name = key if key == "n_bands" else run.required_column(by, "by")
    if edges is not None:
        return _by_range(name, lambda rows, known: rows.floats(name), edges)
    if key != "n_bands" and pa.types.is_floating(run.type_of(name)):
        raise _needs_edges(name)
    return lambda rows, known: _by_text(*distinct_texts(rows.table[name]), by)


def _needs_edges(by: str) -> AgnzError:
    example = option("by", {by: [1, 10, 100]})
    return AgnzError(
        f"{by} may have over {MOST_GROUPS} values; give the edges of its groups, as in {example}"
    )


def _by_text(texts: list[str], index: np.ndarray, by: str) -> _Groups:
    if len(set(texts)) > MOST_GROUPS:
        raise _needs_edges(by)
    groups: _Groups = {}
    for position, text in enumerate(texts):
        key = ((not text, len(text) if text.isdigit() else 0), text or "none")
        groups[key] = groups.get(key, np.False_) | (index == position)
    return groups


def _by_flag(rows: PredictedRows, known: Known) -> _Groups:
    flagged = {(int(flag), str(flag.name)): rows.flagged(flag) for flag in Quality}
    return {(0, "clean"): rows.flags == 0, **flagged}


def _by_range(
    name: str, values_of: Callable[[PredictedRows, Known], Floats], edges: Sequence[float]
) -> _Grouping:
    inner = increasing(edges, f"the edges of {name}", most=MOST_GROUPS - 2)
    labels = [*(range_label(name, *ends) for ends in pairwise([-np.inf, *inner, np.inf])), f"no {name}"]

    def split(rows: PredictedRows, known: Known) -> _Groups:
        values = values_of(rows, known)
        index = np.where(np.isfinite(values), np.searchsorted(inner, values, "right"), len(labels) - 1)
        return {(int(at), labels[at]): index == at for at in np.flatnonzero(np.bincount(index))}

    return split


class _Scored(NamedTuple):
    """`rows` are photometric. `best_given_z` is the most probable class of a row of known redshift, or -1."""

    rows: PredictedRows
    known: Known
    redshift_rows: Bools
    redshift_scores: dict[str, np.ndarray]
    best_given_z: Ints
    groups: dict[str, _Groups]


class _Scores:
    """The running figures of one set of rows."""

    def __init__(self, model: Model | Run) -> None:
        self._name = model.name
        self._redshifts, self._classes = _RedshiftTally(), _ClassTally(model.classes)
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
            name: _choose_grouping(run, truth, name, None if edges is None else list(edges))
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
        return _Scored(rows, known, *_score_redshifts(rows, known.z), best_given_z, groups)

    def add(self, scored: _Scored) -> None:
        self._all.add(scored, np.ones(len(scored.rows), dtype=bool))
        for name, groups in self._groups.items():
            for key, members in scored.groups[name].items():
                if members.any():
                    groups[key].add(scored, members)
            if len(groups) > MOST_GROUPS:
                raise _needs_edges(name)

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
        scored = _Scored(rows, known, *_score_redshifts(rows, known.z), np.full(len(z), -1), {})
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
