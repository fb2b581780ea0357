"""The report's sortable list: every source, or a fair sample of a large run."""

import numpy as np

from agnz.analysis import ID_COLUMNS, PredictedRows, Reservoir, Run, Truth, source_names
from agnz.core.arrays import Floats, Ints
from agnz.core.flags import Quality
from agnz.plots.html_report.html import Html, element, notes, table_body

LISTED_ROWS = 1000
_SKETCH_BINS, _SKETCH_HEIGHT = 110, 28


class SourceList:
    def __init__(self, run: Run, truth: Truth, id_column: str | None) -> None:
        self._run, self._truth, self._rows = run, truth, Reservoir(LISTED_ROWS)
        self._id = run.column(id_column, *ID_COLUMNS)
        lowest, highest = np.log1p(run.z_range if run.z_range and run.has_pdf else (0, 1))
        self._edges = np.expm1(np.linspace(lowest, highest, _SKETCH_BINS + 1))
        self._numbers = [f"p_{name}" for name in run.classes]
        self._numbers += ["z_median", "z_lo68", "z_hi68"] if run.z_range else []
        self._numbers += [truth.z_column] if truth.z_column else []

    def measure(self, block: PredictedRows) -> PredictedRows:
        return block

    def add(self, block: PredictedRows) -> None:
        self._rows.offer(len(block), lambda rows: self._columns(block, rows))

    def _columns(self, block: PredictedRows, rows: Ints) -> list[np.ndarray]:
        names = source_names(block.table[self._id], rows) if self._id else [""] * len(rows)
        numbers = [*block.probabilities[rows].T]
        sketch = np.full((len(rows), _SKETCH_BINS), np.nan)
        if block.pdf is not None:
            numbers += [*block.pdf[rows].quantile([0.5, 0.158655, 0.841345]).T]
            sketch = block.pdf[rows].bin_probabilities(self._edges) / np.diff(self._edges)
        elif self._run.z_range:
            numbers += [block.floats(name)[rows] for name in ("z_median", "z_lo68", "z_hi68")]
        if self._truth.z_column:
            numbers.append(block.floats(self._truth.z_column)[rows])
        codes = np.column_stack([self._rows.seen + rows, block.best_class[rows], block.flags[rows]])
        return [np.array(names, dtype=object), codes, np.column_stack(numbers), sketch]

    def _sketch(self, density: Floats, z_true: float) -> str:
        if not np.isfinite(density).all():
            return ""
        heights = np.rint(density / density.max() * (_SKETCH_HEIGHT - 2)).astype(int)
        changes = np.flatnonzero(np.diff(heights, prepend=0, append=0))
        steps = "".join(f"H{at}V{_SKETCH_HEIGHT - np.append(heights, 0)[at]}" for at in changes)
        paths = [element("path", d=f"M0 {_SKETCH_HEIGHT}{steps}Z")]
        if z_true > 0:
            place = np.interp(z_true, self._edges, np.arange(len(self._edges)))
            paths.append(element("path", d=f"M{place:.1f} 0V{_SKETCH_HEIGHT}"))
        return element(
            "svg", *paths, viewBox=f"0 0 {_SKETCH_BINS} {_SKETCH_HEIGHT}", preserveAspectRatio="none"
        )

    def html(self) -> Html:
        has_sketch, classes = self._run.has_pdf, [*self._run.classes, ""]
        headers = [("Row", "number"), *([(self._id, "text")] if self._id else []), ("Class", "text")]
        headers += [*((name, "number") for name in self._numbers), ("Flags", "text")]
        head = [element("th", element("button", name), class_=kind) for name, kind in headers]
        rows = []
        for name, (row, best, flags), numbers, density in zip(*self._rows.columns(), strict=True):
            rows.append([str(row), *([name] if self._id else []), classes[best]])
            rows[-1] += [f"{value:.3f}" if np.isfinite(value) else "" for value in numbers]
            rows[-1].append(" ".join(str(flag.name) for flag in Quality if flags & flag))
            if has_sketch:
                rows[-1].append(self._sketch(density, numbers[-1] if self._truth.z_column else np.nan))
        shown = "All" if len(rows) == self._rows.seen else f"A random {len(rows):,} of the"
        text = f"{shown} {self._rows.seen:,} rows, which count from 0. Click a heading to sort."
        if has_sketch:
            head.append(element("th", "p(z)"))
            text += f" Each p(z) runs from {self._edges[0]:g} to {self._edges[-1]:g}, evenly in ln(1 + z)."
            text += " The red line is the known redshift." if self._truth.z_column else ""
        listing = element("table", element("thead", element("tr", *head)), table_body(rows), id="sources")
        return Html(notes([text]) + element("div", listing, class_="scroll"))
