"""Running scores of class probabilities and of p(z)."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from agnz.analysis.inputs import PredictedRows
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
from agnz.analysis.truth import Known
from agnz.core.arrays import Bools, Floats, Ints
from agnz.models.prediction import INTERVALS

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


class ClassTally:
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


def score_redshifts(rows: PredictedRows, z: Floats) -> tuple[Bools, dict[str, np.ndarray]]:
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


class RedshiftTally:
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
