"""One self-contained HTML page for a run, from one pass over its rows."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from io import BytesIO
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure

import agnz
from agnz.analysis import (
    Evaluator,
    PredictedRows,
    RedshiftCounter,
    Reservoir,
    Run,
    TextTable,
    Truth,
    Watch,
    Weighting,
    number,
    percent,
)
from agnz.core.arrays import Floats
from agnz.core.errors import option
from agnz.core.files import PathLike, atomic_path, check_writable
from agnz.core.flags import MEANINGS
from agnz.models import Model
from agnz.photometry import ReadKeywords
from agnz.plots import performance, sample
from agnz.plots.results import figure_of
from agnz.plots.source_list import SourceList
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
        classes, pairs = [block.probabilities[block.answered].sum(axis=0), best], np.empty((0, 2))
        if self._truth.z_column and self._run.z_range:
            pairs = np.column_stack([self._truth.read(block).z, block.z_median])
        return flags, classes, pairs[np.isfinite(pairs).all(axis=1)]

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
            TextTable("Rows with an answer", ["Class", "Expected", "Share", "Most probable"], classes),
            TextTable("Quality flags", ["Flag", "Rows", "Share", "Meaning"], flags),
        ]

    def redshift_figures(self) -> Iterator[Figure]:
        for pairs in self.pairs.columns():
            figure, (ax,) = panels(size=(4.8, 4.6))
            sample.photoz(*pairs.T, ax=ax)
            yield figure


def _png(figure: Figure) -> str:
    for ax in figure.axes:
        ax.minorticks_off()  # Laying them out takes longer than all the rest.
    figure.savefig(picture := BytesIO(), format="png", dpi=130)
    return b64encode(picture.getvalue()).decode()


def _page(**contents: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["png"] = _png
    environment.filters["sha256"] = lambda text: b64encode(sha256(text.encode()).digest()).decode()
    folder = files(__package__) / "templates"
    style, script = ((folder / name).read_text("utf-8") for name in ("report.css", "report.js"))
    return environment.get_template("report.html").render(style=style, script=script, **contents)


def report(
    data: Any,
    output: PathLike,
    model: Model | PathLike | None = None,
    *,
    title: str | None = None,
    of_class: str | Sequence[str] | None = None,
    z_range: Sequence[float | None] | None = None,
    min_probability: float | None = None,
    count: int = 20_000,
    pure: bool = False,
    id_column: str | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    known_z: str | None = None,
    pdf: PathLike | None = None,
    overwrite: bool = False,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> None:
    """Write one HTML page that needs no other file: totals over every row, and a list of the best.

    A row with no answer is counted, and listed last with its flags.

    Parameters
    ----------
    data, model, z_column, class_column, pdf, watch, **reading
        As for `agnz.evaluate`.
    output, overwrite
        The page, and whether it may replace a file.
    title : str, optional
    of_class, z_range, min_probability
        Rank and select the sources as `agnz.select` does. Without them, a saved selection keeps its
        ranking, a quasar model ranks by P(qso), and any other by the relative error in redshift.
    count : int
        How many sources the page holds.
    pure, known_z
        As for `agnz.nz`.
    id_column : str, optional
        The sources' names; by default ``name``, ``id`` or the like.
    """
    run = Run(data, model, pdf=pdf, known_z=known_z, watch=watch, **reading)
    run.protect_inputs(output)
    check_writable(output, overwrite=overwrite)
    if pure:
        run.require_pdf(option("pure", True))
    elif not run.has_pdf:
        run.recompute_pdf()
    truth = Truth(run, z_column, class_column)
    sources = SourceList(
        run,
        truth,
        of_class=of_class,
        z_range=z_range,
        min_probability=min_probability,
        count=count,
        id_column=id_column,
    )
    overview, weighting = _Overview(run, truth), Weighting(run, pure=pure)
    counter = RedshiftCounter(run, weighting) if run.has_pdf else None
    evaluator = Evaluator(run, truth) if truth else None
    run.feed(*(tally for tally in (overview, sources, counter, evaluator) if tally is not None))

    evaluation = evaluator and evaluator.result()
    page = _page(
        title=title or f"agnz report: {run.name}",
        run=run,
        version=run.meta.get("agnz_version", agnz.__version__),
        # Only the files' names: a report is passed on, and directories tell of the machine.
        file_names=[path.name for path in run.stream.rows.paths],
        overview=overview,
        distribution=counter.result() if counter and counter.has_rows else None,
        advice=weighting.advice(),
        evaluation=evaluation if evaluation and (evaluation.n_redshifts or evaluation.confusion) else None,
        has_curves=evaluation and performance.can_draw(evaluation),
        sources=sources,
        figure_of=figure_of,
        option=option,
    )
    with atomic_path(output, overwrite=overwrite) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
