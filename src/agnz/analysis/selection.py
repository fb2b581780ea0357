"""Candidate lists, by probability, number or density on the sky; and their completeness on known targets."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from agnz.analysis.brightness import magnitude_reader
from agnz.analysis.inputs import (
    PredictedRows,
    RowSink,
    Run,
    Watch,
    chosen_classes,
    count_once,
    included_kinds,
    increasing,
    redshift_range,
)
from agnz.analysis.results import Summary, TabularResult, TextTable, number, percent, range_label
from agnz.analysis.truth import Truth
from agnz.catalogue import append_columns
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import floats, from_numpy, make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models import Model
from agnz.models.labels import classes_meant
from agnz.photometry import ReadKeywords

# Stern et al. (2012), in Vega magnitudes.
COLOUR_CUT, W2_LIMIT = 0.8, 15.0
COLOUR_NAME = "W1-W2, W2 < 15"
_PROBABILITIES = np.concatenate([[0.0, 0.001, 0.003], np.arange(1, 100) / 100, [0.997, 0.999]])
_COLOURS = np.arange(-10, 41) / 20
_SHOWN_THRESHOLDS = (0.1, 0.2, 0.5, 0.8, 0.9, 0.99)
# The catalogue of DiPompeo et al. (2015, section 3.3).
_CATALOGUE_THRESHOLD, _OTHER_PEAKS = 0.2, 6
_CATALOGUE_RANGES = {"lowz": "z < 2.2", "midz": "2.2 < z < 3.5", "hiz": "z > 3.5"}
# The rows whose probabilities cannot be taken at their word.
_DOUBTS = {"poor_fit": Quality.POOR_FIT, "extrapolated": Quality.EXTRAPOLATED}


class Criteria:
    """What makes a row a candidate: a probability, and the cuts that rule rows out. See `select`."""

    def __init__(
        self,
        run: Run,
        *,
        of_class: str | Sequence[str] | None = None,
        z_range: Sequence[float | None] | None = None,
        brighter_than: Mapping[str, float] | None = None,
        keep_extended: bool = False,
        include: str | Sequence[str] = (),
    ) -> None:
        self.z_range = redshift_range(z_range, "z_range")
        if of_class is None:
            finds_quasars = {"qso", "star"} <= set(run.classes) and "lerg" not in run.classes
            of_class = run.redshift_class or ("qso" if finds_quasars and not self.z_range else None)
        if of_class is None and self.z_range is None:
            raise AgnzError(
                f"say what to select: {option('of_class')} ({', '.join(run.classes)}), {option('z_range')}, "
                "or both"
            )
        self.classes = () if of_class is None else chosen_classes(run, of_class)
        if self.z_range:
            if run.z_range and not set(self.classes) <= set(run.redshift_classes):
                raise AgnzError(f"{run.name} gives redshifts only for {', '.join(run.redshift_classes)}")
            run.require_pdf("a redshift range", by_class=self.classes not in ((), run.redshift_classes))
        self._wants_resolved = bool(classes_meant("galaxy", self.classes).any())
        self._keep_extended = keep_extended
        self._included = included_kinds(include, list(_DOUBTS))
        self._limits = [
            (magnitude_reader(run, band.strip().lower()), increasing([limit], option("brighter_than"))[0])
            for band, limit in (brighter_than or {}).items()
        ]

    def __str__(self) -> str:
        classes = " or ".join(self.classes)
        if self.z_range and len(self.classes) > 1:
            classes = f"({classes})"
        return f"P({' and '.join(filter(None, [classes, self.z_range and range_label('z', *self.z_range)]))})"

    def probability(self, rows: PredictedRows) -> Floats:
        """(n,), NaN for a row with no answer."""
        probability = rows.p_class(self.classes) if self.classes else rows.p_redshift
        if self.z_range:
            below = rows.cdf(self.z_range, self.classes or None)
            probability = probability * np.maximum(below[:, 1] - below[:, 0], 0)
        return np.where(rows.answered | self._is_settled(rows), probability, np.nan)

    def ruled_out(self, rows: PredictedRows) -> dict[str, Bools]:
        """The rows that each cut removes, in order. A row with no magnitude fails a cut on it."""
        too_faint, is_open = np.zeros(len(rows), dtype=bool), ~self._is_settled(rows)
        for magnitudes, limit in self._limits:
            too_faint |= ~(magnitudes(rows) < limit)
        return {
            "unanswered": is_open & ~rows.answered,
            "extended": rows.flagged(Quality.EXTENDED) & (not (self._keep_extended or self._wants_resolved)),
            "too_faint": too_faint,
            **{
                name: is_open & rows.flagged(flag)
                for name, flag in _DOUBTS.items()
                if name not in self._included
            },
        }

    def _is_settled(self, rows: PredictedRows) -> Bools:
        """A known redshift decides a choice by redshift alone, whatever the photometry."""
        return rows.is_known & (not self.classes)


@dataclass(frozen=True)
class Curve:
    """What keeping the rows above each threshold gives.

    Completeness is the share of the known `targets` kept. Purity is the share of the right kind among the
    kept rows whose truth is known. `density`, per square degree, is NaN without an area.
    """

    targets: int
    threshold: Floats
    selected: Ints
    density: Floats
    completeness: Floats
    purity: Floats

    def index(self, threshold: float) -> int:
        return int(np.abs(self.threshold - threshold).argmin())


class _CurveCounter:
    """Counts, above each threshold: all rows, targets, rows of the right kind, and rows of known truth."""

    def __init__(
        self, run: Run, truth: Truth, criteria: Criteria, target_z: tuple[float, float] | None
    ) -> None:
        self._truth, self._criteria, self._target_z = truth, criteria, target_z
        self._is_chosen = np.isin(run.classes, criteria.classes)
        self._thresholds = {str(criteria): _PROBABILITIES}
        self._wise = None
        if criteria.classes == ("qso",):
            try:
                self._wise = magnitude_reader(run, "w1"), magnitude_reader(run, "w2")
                self._thresholds[COLOUR_NAME] = _COLOURS
            except AgnzError:
                pass  # A catalogue without WISE has only the one curve.
        self._counts = [np.zeros((4, len(at) + 1), dtype=np.int64) for at in self._thresholds.values()]

    def measure(self, rows: PredictedRows, probability: Floats) -> list[Ints]:
        scores = [probability]
        if self._wise:
            w1, w2 = (magnitudes(rows) for magnitudes in self._wise)
            scores.append(np.where(w2 < W2_LIMIT, w1 - w2, np.nan))
        kinds, counts = self._kinds(rows), []
        for score, thresholds in zip(scores, self._thresholds.values(), strict=True):
            passed = np.where(np.isnan(score), 0, np.searchsorted(thresholds, score))
            counts.append(np.array([np.bincount(passed[own], None, len(thresholds) + 1) for own in kinds]))
        return counts

    def add(self, counts: list[Ints]) -> None:
        self._counts = list(map(np.add, self._counts, counts, strict=True))

    def result(self, area: float | None) -> dict[str, Curve]:
        curves = {}
        for (name, thresholds), counts in zip(self._thresholds.items(), self._counts, strict=True):
            selected, found, right, known = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
            if targets := int(counts[1].sum()):
                density, purity = selected / (area or np.nan), right / np.where(known > 0, known, np.nan)
                curves[name] = Curve(targets, thresholds, selected, density, found / targets, purity)
        return curves

    def _kinds(self, rows: PredictedRows) -> list[Bools]:
        known, everything = self._truth.read(rows), np.ones(len(rows), dtype=bool)
        right, wrong = everything, known.is_star()
        if self._criteria.classes:
            possible = known.allowed[:, self._is_chosen].any(axis=1)[known.label_index]
            right = possible & ~known.allowed[:, ~self._is_chosen].any(axis=1)[known.label_index]
            wrong = known.has_label() & ~possible
        if bounds := self._criteria.z_range:
            right = right & _within(known.z, bounds)
            wrong = wrong | (np.isfinite(known.z) & ~_within(known.z, bounds))
        target = right & _within(known.z, self._target_z) if self._target_z else right
        return [everything, target, right, right | wrong]


def _within(z: Floats, bounds: tuple[float, float]) -> Bools:
    return (z >= bounds[0]) & (z < bounds[1])


@dataclass(frozen=True)
class Selection(Summary, TabularResult):
    """The candidates, in the input's order.

    `threshold` is the cut; for a list of fixed length, the lowest probability on it. `expected` is the sum
    of the candidates' probabilities, and NaN if the model knows of no other kind of source.
    """

    criterion: str
    threshold: float
    n_rows: int
    left_out: dict[str, int]
    n_selected: int
    expected: float
    area: float | None
    curves: dict[str, Curve]
    notes: list[str]

    def __len__(self) -> int:
        return self.n_selected

    def tables(self) -> list[TextTable]:
        rows = [["Read", f"{self.n_rows:,}"]]
        rows += [[f"Left out: {name.replace('_', ' ')}", f"{n:,}"] for name, n in self.left_out.items()]
        rows.append(["Selected", f"{self.n_selected:,}"])
        if not math.isnan(self.expected):
            rows.append(["Expected to be right", number(self.expected, 1)])
        if self.area:
            rows.append(["Per square degree", number(self.n_selected / self.area, 2)])
        title = f"Candidates with {self.criterion} above {self.threshold:.4g}"
        counts = TextTable(title + ", if no other class exists" * math.isnan(self.expected), ["", ""], rows)
        return [counts, self._curve_table()] if self.curves else [counts]

    def _curve_table(self) -> TextTable:
        rows = []
        for name, curve in self.curves.items():
            cuts = {f"{name} > {threshold:g}": threshold for threshold in _SHOWN_THRESHOLDS}
            if name == COLOUR_NAME:
                cuts = {f"W1-W2 > {COLOUR_CUT}, W2 < 15": COLOUR_CUT}
            for cut, threshold in cuts.items():
                at = curve.index(threshold)
                density = [number(curve.density[at], 2)] if self.area else []
                shares = map(percent, (curve.completeness[at], curve.purity[at]))
                rows.append([cut, f"{curve.selected[at]:,}", *density, *shares])
        headers = ["Cut", "Selected", *(["Per sq. deg."] if self.area else []), "Completeness", "Purity"]
        return TextTable(f"Against the {curve.targets:,} known targets", headers, rows)


class _Shortlist:
    """Passes rows on at once or, for a list of fixed length, holds the best until the end."""

    def __init__(self, sink: RowSink, count: int | None) -> None:
        self._sink, self._count = sink, count
        self._held: list[pa.Table] = []
        #: No later row at or below this can make the list.
        self.bar = -1.0
        self.selected, self.expected, self.lowest, self.doubtful = 0, 0.0, np.nan, 0

    def add(self, rows: pa.Table) -> None:
        if self._count is None:
            self._write(rows)
            return
        if len(rows) or not self._held:
            self._held.append(rows)
        if sum(map(len, self._held)) > 2 * self._count + 10_000:
            self._thin()

    def finish(self) -> None:
        if self._held:
            self._thin()
            self._write(self._held[0])

    def _thin(self) -> None:
        rows = pa.concat_tables(self._held)
        probability = floats(rows["p_selected"])
        best = np.argsort(-probability, kind="stable")[: self._count]
        if len(best) and len(best) == self._count:
            self.bar = probability[best[-1]]
        self._held = [rows.take(from_numpy(np.sort(best)))]

    def _write(self, rows: pa.Table) -> None:
        probability = floats(rows["p_selected"])
        flags = np.nan_to_num(floats(rows["quality_flags"])).astype(np.int64)
        self.selected += len(rows)
        self.doubtful += int(np.count_nonzero(flags & sum(_DOUBTS.values())))
        self.expected += float(probability.sum())
        self.lowest = np.fmin.reduce(probability, initial=self.lowest)
        self._sink.write(rows)


def _catalogue_columns(rows: PredictedRows, chosen: Ints) -> dict[str, tuple[Any, None, str]]:
    quasar = rows.floats("p_qso")[chosen]
    columns: dict[str, tuple[Any, str]] = {
        "pqso": (quasar, "Probability of being a quasar"),
        "pstar": (rows.floats("p_star")[chosen], "Probability of being a star"),
    }
    shares = np.diff(rows.cdf([-np.inf, 2.2, 3.5, np.inf])[chosen]).T
    for (name, words), share in zip(_CATALOGUE_RANGES.items(), shares, strict=True):
        columns[f"pqso{name}"] = (quasar * share, f"Probability of being a quasar at {words}")
    peaks = rows.require_pdf()[chosen].peaks(max_peaks=1 + _OTHER_PEAKS)
    columns["npeaks"] = (peaks.count, "Runs of redshift in which p(z) exceeds a uniform density")
    columns["peakz"] = (peaks.z_peak, "Redshift at which p(z) is highest")
    columns["peakprob"] = (peaks.probability[:, 0], "Probability in the likeliest peak")
    columns["peakfwhm"] = (peaks.fwhm[:, 0], "Full width at half maximum of the likeliest peak")
    for name, values in (("z", peaks.z), ("prob", peaks.probability), ("fwhm", peaks.fwhm)):
        columns[f"other{name}"] = (values[:, 1:], f"As peak{name}, for six other peaks; NaN past the last")
    return {name: (values, None, text) for name, (values, text) in columns.items()}


def _list_length(count: int | None, density: float | None, area: float | None) -> int | None:
    for keyword, value in (("count", count), ("density", density), ("area", area)):
        if value is not None and not 0 < value < np.inf:
            raise AgnzError(f"{option(keyword)} must be above 0, not {value}")
    if density is None:
        return None if count is None else int(count)
    if count is not None:
        raise AgnzError(f"give {option('count')} or {option('density')}, not both")
    if area is None:
        raise AgnzError(f"{option('density')} needs {option('area')}, the catalogue's square degrees")
    return round(density * area)


def select(
    data: Any,
    model: Model | PathLike | None = None,
    *,
    of_class: str | Sequence[str] | None = None,
    z_range: Sequence[float | None] | None = None,
    min_probability: float | None = None,
    count: int | None = None,
    density: float | None = None,
    area: float | None = None,
    brighter_than: Mapping[str, float] | None = None,
    keep_extended: bool = False,
    include: str | Sequence[str] = (),
    quasar_catalogue: bool = False,
    target_z: Sequence[float | None] | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    rows: bool = True,
    known_z: str | None = None,
    pdf: PathLike | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> Selection:
    """List the rows likely to be of some classes, in a range of redshift, or both.

    Rows with no answer are never selected. Those that fit badly or lie beyond the training data are
    counted and left out.

    Parameters
    ----------
    data, model
        As for `agnz.evaluate`.
    of_class
        One class or several, such as ``["lerg", "herg"]`` or ``"galaxy"``; ``"qso"`` for a quasar model.
    z_range
        The lowest and highest redshift; None leaves an end open.
    min_probability
        Keep the rows above this; 0.5 by default.
    count, density, area
        Keep the `count` most probable rows instead, or `density` for each square degree of `area`.
    brighter_than
        Dereddened magnitude limits by band, Vega for WISE and otherwise AB. A missing magnitude fails.
    keep_extended
        Keep the rows flagged EXTENDED.
    include
        ``"poor_fit"``, ``"extrapolated"`` or both, to keep the rows with those flags.
    quasar_catalogue
        Cut at P(quasar) > 0.2, and add the columns of DiPompeo et al. (2015).
    target_z, z_column, class_column
        The redshifts of the known targets that completeness is measured on, and the columns of the truth.
    output, overwrite
        A file for the candidates, and whether it may replace one.
    rows
        Without `output`, whether to keep the candidates in memory, as the result's `table`.
    known_z
        As for `agnz.nz`.
    pdf, watch, **reading
        As for `agnz.evaluate`.

    Returns
    -------
    Selection
        Its rows have every column of `agnz predict`, and the probability as ``p_selected``.

    Examples
    --------
    >>> chosen = agnz.select(agnz.simulate("radio", 500), "radio", of_class="lerg,herg", count=20)
    >>> len(chosen.table)
    20
    """
    length = _list_length(count, density, area)
    if min_probability is not None and not 0 <= min_probability < 1:
        raise AgnzError(f"{option('min_probability')} is a fraction from 0 to below 1, not {min_probability}")
    default = _CATALOGUE_THRESHOLD if quasar_catalogue else 0.5 if length is None else 0.0
    threshold = default if min_probability is None else min_probability
    whole_rows = rows or output is not None
    run = Run(data, model, pdf=pdf, known_z=known_z, whole_rows=whole_rows, watch=watch, **reading)
    if quasar_catalogue:
        if run.redshift_class != "qso" or "star" not in run.classes:
            raise AgnzError(f"the quasar catalogue needs a model such as quasar or xdqsoz, not {run.name}")
        run.require_pdf("the quasar catalogue")
    criteria = Criteria(
        run,
        of_class=of_class,
        z_range=z_range,
        brighter_than=brighter_than,
        keep_extended=keep_extended,
        include=include,
    )
    knows_no_other = criteria.classes == run.classes
    if knows_no_other and not criteria.z_range and length is not None:
        raise AgnzError(
            f"{run.name} gives every row {criteria} = 1, so it cannot rank them; add {option('z_range')}, or "
            "use a model that has other classes too"
        )
    truth = Truth(run, z_column, class_column)
    if target_z is not None and not truth.z_column:
        raise AgnzError(f"{option('target_z')} needs the targets' redshifts; add {option('z_column')}")
    counter = _CurveCounter(run, truth, criteria, redshift_range(target_z, "target_z")) if truth else None

    def measure(chunk: PredictedRows) -> tuple[int, dict[str, int], pa.Table, Any]:
        remaining, left_out = count_once(criteria.ruled_out(chunk))
        probability = np.where(remaining, criteria.probability(chunk), np.nan)
        chosen = np.flatnonzero(probability > max(threshold, shortlist.bar))
        added = {"p_selected": (probability[chosen], None, str(criteria))}
        added |= _catalogue_columns(chunk, chosen) if quasar_catalogue else {}
        table = append_columns(chunk.table.take(from_numpy(chosen)), make_table(added))
        return len(chunk), left_out, table, counter and counter.measure(chunk, probability)

    n_rows, left_out = 0, Counter[str]()
    with run.writing(output, overwrite=overwrite) as sink:
        shortlist = _Shortlist(sink, length)
        for size, removed, table, counts in run.map(measure):
            n_rows += size
            left_out.update(removed)
            shortlist.add(table)
            if counter:
                counter.add(counts)
        shortlist.finish()

    notes, curves = list(run.notes), counter.result(area) if counter else {}
    if length is not None and shortlist.selected < length:
        notes.append(f"Only {shortlist.selected:,} rows qualify, of the {length:,} asked for.")
    if doubted := [name for name in _DOUBTS if left_out[name]]:
        notes.append(f"To consider the rows that the model cannot judge, add {option('include', doubted)}.")
    if shortlist.doubtful:
        notes.append(
            f"{shortlist.doubtful:,} candidates fit badly or lie beyond the training data, so their "
            "probabilities may be far too high."
        )
    if knows_no_other:
        notes.append(
            f"{run.name} takes every source to be {' or '.join(run.classes)}, so it cannot say how many "
            "candidates are something else."
        )
    if curves and run.has_known_z:
        notes.append("Known redshifts helped to choose these rows, so the table overstates the photometry.")
    return Selection(
        criterion=str(criteria),
        threshold=threshold if length is None else float(shortlist.lowest),
        n_rows=n_rows,
        left_out=dict(left_out),
        n_selected=shortlist.selected,
        expected=np.nan if knows_no_other else shortlist.expected,
        area=area,
        curves=curves,
        notes=notes,
        arrow=sink.table(),
    )
