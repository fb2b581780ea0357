"""How well class probabilities match known classes, some of them only narrowed down."""

from dataclasses import dataclass

import numpy as np

from agnz.analysis.distribution import LOGIT, Distribution, Sorted
from agnz.analysis.statistics import UNKNOWN, Estimate, Mean, area_under_roc, share
from agnz.analysis.truth import Known
from agnz.core.arrays import Bools, Floats, Ints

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
            probabilities, index, best, choices = (
                each[scored] for each in (probabilities, index, best, choices)
            )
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
