"""Predictions against known redshifts and classes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.class_scores import ClassTally
from agnz.analysis.evaluation_results import Comparison, Evaluation
from agnz.analysis.groups import MOST_GROUPS, Groups, choose_grouping, too_many_groups
from agnz.analysis.redshift_scores import RedshiftTally, score_redshifts
from agnz.analysis.run import Run
from agnz.analysis.truth import Known, Truth
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.pipeline.rows import open_rows

By = str | Sequence[str] | Mapping[str, Sequence[float] | None]


class _Scored(NamedTuple):
    known: Known
    answered: Bools
    probabilities: Floats
    best_class: Ints
    redshift_rows: Bools
    redshift_scores: dict[str, np.ndarray]
    groups: dict[str, Groups]


class _Sample:
    """The running figures of one set of rows."""

    def __init__(self, run: Run) -> None:
        self._name = run.name
        self._redshifts, self._classes = RedshiftTally(), ClassTally(run.classes)
        self._rows = self._unanswered = 0

    def add(self, scored: _Scored, rows: Bools) -> None:
        self._rows += int(rows.sum())
        self._unanswered += int((rows & ~scored.answered).sum())
        kept = slice(None) if rows.all() else rows[scored.redshift_rows]
        self._redshifts.add({name: values[kept] for name, values in scored.redshift_scores.items()})
        labelled = rows & scored.answered & scored.known.has_label()
        if labelled.any():
            self._classes.add(scored.probabilities, scored.best_class, scored.known, labelled)

    def result(self) -> Evaluation:
        redshift, pit = self._redshifts.result()
        return Evaluation(
            model=self._name,
            n_rows=self._rows,
            n_unanswered=self._unanswered,
            n_redshifts=self._redshifts.count,
            n_labels=self._classes.count,
            redshift=redshift,
            pit=pit,
            classification=self._classes.overall(),
            classes=self._classes.by_class(),
            confusion=self._classes.confusion(),
        )


class Evaluator:
    """Builds an `Evaluation` from the blocks of a run."""

    def __init__(self, run: Run, truth: Truth, by: By = ()) -> None:
        wanted = by if isinstance(by, Mapping) else dict.fromkeys([by] if isinstance(by, str) else by)
        self._run, self._truth, self._all = run, truth, _Sample(run)
        self._groupings = {
            name: choose_grouping(run, name, None if edges is None else list(edges))
            for name, edges in wanted.items()
        }
        self._groups: dict[str, dict[tuple[Any, str], _Sample]] = {name: {} for name in wanted}

    def measure(self, block: Block) -> _Scored:
        known = self._truth.read(block)
        testable = self._run.z_range and np.isfinite(known.z).any()
        rows, scores = score_redshifts(block, known.z) if testable else (np.zeros(len(block), dtype=bool), {})
        groups = {name: split(block, known) for name, split in self._groupings.items()}
        return _Scored(known, block.answered, block.probabilities, block.best_class, rows, scores, groups)

    def add(self, scored: _Scored) -> None:
        self._all.add(scored, np.ones_like(scored.answered))
        for name, samples in self._groups.items():
            for key, rows in scored.groups[name].items():
                if rows.any():
                    if key not in samples:
                        samples[key] = _Sample(self._run)
                    samples[key].add(scored, rows)
            if len(samples) > MOST_GROUPS:
                raise too_many_groups(name)

    def result(self) -> Evaluation:
        result = self._all.result()
        for name, samples in self._groups.items():
            result.groups[name] = {key[1]: samples[key].result() for key in sorted(samples)}
        if result.n_redshifts and result.pit is None:
            result.notes.append("PIT, CRPS and the log score need p(z): add --pdf FILE or --model.")
        if strangers := sum(sum(row.values()) for row in result.confusion.values()) - result.n_labels:
            classes = ", ".join(self._run.classes)
            result.notes.append(
                f"{strangers:,} labels are none of {classes}; the class scores leave them out."
            )
        return result


def evaluate(
    data: Any,
    model: Any = None,
    *,
    z_column: str | None = None,
    class_column: str | None = None,
    by: By = (),
    **options: Any,
) -> Evaluation:
    """Score predictions against the known redshifts and classes in the same rows.

    `data` is a table or files to run `model` on, a `Prediction`, or a saved result with `pdf=` its p(z)
    file. Redshifts that are missing or not positive are left out, as are empty labels and rows with no
    answer. `by` names groupings, or maps them to edges: `{"w1": [14, 15], "class": None}`. Other options
    are the fields of `agnz.photometry.ReadOptions`.
    """
    run = Run(data, model, **options)
    truth = Truth(run, z_column, class_column)
    if not truth:
        raise AgnzError(
            "found no known redshifts or classes (z_spec, spec_class); name their columns with --z-column "
            "and --class-column"
        )
    if truth.z_column and not run.has_pdf:
        run.recompute_pdf()
    evaluator = Evaluator(run, truth, by)
    run.feed(evaluator)
    result = evaluator.result()
    if not result.n_redshifts and not result.confusion:
        columns = " or ".join(filter(None, [truth.z_column if run.z_range else None, truth.class_column]))
        raise AgnzError(
            f"nothing to evaluate: {run.name} answers {result.n_rows - result.n_unanswered:,} of "
            f"{result.n_rows:,} rows, and none of those has a usable {columns or 'class'}"
        )
    return result


def compare(data: Any, models: Sequence[Any] | Mapping[str, Any], **options: Any) -> Comparison:
    """`evaluate` each model on the same catalogue. The keys of a mapping name the models."""
    named = models.items() if isinstance(models, Mapping) else [(None, model) for model in models]
    data = open_rows(data)  # Standard input can be opened only once.
    evaluations: dict[str, Evaluation] = {}
    for name, model in named:
        result = evaluate(data, model, **options)
        name = name or result.model
        evaluations[f"{name} ({len(evaluations) + 1})" if name in evaluations else name] = result
    notes = [f"{name}: {note}" for name, result in evaluations.items() for note in result.notes]
    if len({result.n_unanswered for result in evaluations.values()}) > 1:
        notes.append("The models answer different rows, so their figures are not for quite the same sample.")
    return Comparison(evaluations, notes)
