"""The report's contents, from one pass over the rows."""

from typing import Any

import numpy as np

import agnz
from agnz.analysis import (
    Evaluator,
    PredictedRows,
    RedshiftCounter,
    Reservoir,
    Run,
    TextTable,
    Truth,
    Weighting,
    number,
    percent,
)
from agnz.core.arrays import Floats
from agnz.core.files import PathLike, atomic_path, check_writable
from agnz.core.flags import MEANINGS
from agnz.plots import redshifts
from agnz.plots.html_report.html import Html, element, image, notes, page, side_by_side, table
from agnz.plots.html_report.source_list import SourceList
from agnz.plots.performance import can_draw, evaluation_figure
from agnz.plots.style import panels

_PLOTTED_ROWS = 50_000


class _Overview:
    """Counts of flags and classes over every row, and a sample of true and estimated redshifts."""

    def __init__(self, run: Run, truth: Truth) -> None:
        self._run, self._truth, self.pairs = run, truth, Reservoir(_PLOTTED_ROWS)
        self._flags, self._classes = np.zeros(2 + len(MEANINGS), dtype=int), np.zeros((2, len(run.classes)))

    def measure(self, block: PredictedRows) -> tuple[list[Any], list[Any], Floats]:
        flags = [len(block), (block.flags == 0).sum(), *(block.flagged(flag).sum() for flag in MEANINGS)]
        best = np.bincount(block.best_class, minlength=len(self._run.classes) + 1)[:-1]
        pairs = np.empty((0, 2))
        if self._truth.z_column and self._run.z_range:
            pairs = np.column_stack([self._truth.read(block).z, block.z_median])
        return (
            flags,
            [block.probabilities[block.answered].sum(axis=0), best],
            pairs[np.isfinite(pairs).all(axis=1)],
        )

    def add(self, measured: tuple[list[Any], list[Any], Floats]) -> None:
        flags, classes, pairs = measured
        self._flags += flags
        self._classes += classes
        self.pairs.offer(len(pairs), lambda rows: [pairs[rows]])

    def tables(self) -> list[TextTable]:
        total, *counts = self._flags.tolist()
        meanings = [("none", "A clean row"), *((str(flag.name), text) for flag, text in MEANINGS.items())]
        flags = [
            [name, f"{count:,}", percent(count / total), text]
            for (name, text), count in zip(meanings, counts, strict=True)
            if count
        ]
        answered = self._classes[0].sum() or np.nan
        classes = [
            [name, number(expected, 1), percent(expected / answered), number(best, 0)]
            for name, expected, best in zip(self._run.classes, *self._classes, strict=True)
        ]
        return [
            TextTable("Quality flags", ["Flag", "Rows", "Share", "Meaning"], flags),
            TextTable(
                "Classes of the rows with an answer", ["Class", "Expected", "Share", "Most probable"], classes
            ),
        ]


def _section(title: str, *parts: str) -> Html:
    return element("section", element("h2", title), *parts)


def _what_was_read(run: Run) -> Html:
    # Only the files' names: a report is passed on, and directories tell of the machine.
    names = [path.name for path in run.stream.rows.paths]
    source = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    version = run.meta.get("agnz_version", agnz.__version__)
    facts = [["Input", source or "a table in memory"], ["Rows", f"{run.stream.n_rows:,}"]]
    facts += [["Model", run.name], ["agnz", version]]
    reading = run.meta.get("column_map", {})
    bands = [
        [band, found["column"], found.get("error") or found.get("ivar") or "-", found["system"]]
        for band, found in reading.get("bands", {}).items()
    ]
    tables = [
        TextTable("Run", ["", ""], facts),
        TextTable("Photometry", ["Band", "Column", "Error", "System"], bands),
    ]
    return _section(
        "What was read",
        side_by_side(*(table(each) for each in tables if each.rows)),
        notes(reading.get("notes", ())),
    )


def _redshift_distribution(counter: RedshiftCounter) -> Html:
    if not counter.has_rows:
        return _section(
            "Redshift distribution", notes(["Every row is unmatched, unanswered or extrapolated."])
        )
    result = counter.result()
    figure, (ax,) = panels()
    redshifts.nz(result, ax=ax)
    return _section(
        "Redshift distribution",
        side_by_side(image(figure, "The estimates of N(z)"), table(result.census.table())),
        side_by_side(table(result.range_table())),
        notes(result.notes),
    )


def _evaluation(evaluator: Evaluator, pairs: Reservoir) -> str:
    result = evaluator.result()
    if not result.n_redshifts and not result.confusion:
        return ""
    overview, *details = map(table, result.tables())
    pictures = []
    for sample in pairs.columns():
        figure, (ax,) = panels(size=(4.8, 4.6))
        redshifts.photoz(*sample.T, ax=ax)
        pictures.append(image(figure, "Median against known redshift"))
    curves = [image(evaluation_figure(result), "Calibration and classification")] if can_draw(result) else []
    caution = "Rows that the model was trained on make these figures look better than they are."
    parts = side_by_side(overview, *pictures), side_by_side(*details), side_by_side(*curves)
    return _section("Evaluation", *parts, notes([*result.notes, caution]))


def report(
    data: Any,
    output: PathLike,
    model: Any = None,
    *,
    title: str | None = None,
    id_column: str | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Write one HTML page that needs no other file. `data` and `options` are as for `agnz.evaluate`."""
    run = Run(data, model, **options)
    run.protect_inputs(output)
    check_writable(output, overwrite=overwrite)
    if not run.has_pdf:
        run.recompute_pdf()
    truth = Truth(run, z_column, class_column)
    overview, sources = _Overview(run, truth), SourceList(run, truth, id_column)
    counter = RedshiftCounter(run, Weighting(run)) if run.has_pdf else None
    evaluator = Evaluator(run, truth) if truth else None
    run.feed(*(tally for tally in (overview, sources, counter, evaluator) if tally is not None))

    body: list[str] = [
        _what_was_read(run),
        _section("Flags and classes", side_by_side(*map(table, overview.tables()))),
    ]
    if counter:
        body.append(_redshift_distribution(counter))
    elif run.z_range:
        body.append(
            _section("Redshift distribution", notes(["This needs p(z): add --pdf FILE, or --model."]))
        )
    if evaluator:
        body.append(_evaluation(evaluator, overview.pairs))
    body.append(_section("Sources", sources.html()))
    with atomic_path(output, overwrite=overwrite) as draft:
        draft.write_text(page(title or f"agnz report: {run.name}", *body), encoding="utf-8", errors="replace")
