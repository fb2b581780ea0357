"""The report's list of sources: the best rows of a run, as data for the page's script."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from agnz.analysis import (
    ID_COLUMNS,
    Criteria,
    PredictedRows,
    Run,
    Truth,
    magnitude_reader,
    reference_band,
    source_names,
)
from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.flags import Quality
from agnz.models.labels import is_redshift
from agnz.photometry.positions import find_positions
from agnz.plots.quantities import label_of

_SKETCH_BINS = 110
_DOUBTFUL = Quality.POOR_FIT | Quality.EXTRAPOLATED | Quality.EXTENDED | Quality.CONTAMINATED
_Z_COLUMNS = {"z_median": 0.5, "z_lo68": 0.158655, "z_hi68": 0.841345}


class SourceList:
    """Keeps the `count` rows of highest score. The parameters are those of `report`."""

    def __init__(
        self,
        run: Run,
        truth: Truth,
        *,
        of_class: str | Sequence[str] | None,
        z_range: Sequence[float | None] | None,
        min_probability: float | None,
        count: int,
        id_column: str | None,
    ) -> None:
        if not count > 0:
            raise AgnzError(f"{option('count')} must be above 0, not {count}")
        if min_probability is not None and not 0 <= min_probability < 1:
            raise AgnzError(f"{option('min_probability')} is from 0 to below 1, not {min_probability}")
        self._run, self._truth, self._count = run, truth, int(count)
        is_asked = any(given is not None for given in (of_class, z_range, min_probability))
        self._saved = None if is_asked else run.column(None, "p_selected")
        is_for_quasars = set(run.classes) > {"qso"} and run.redshift_classes in ((), ("qso",))
        self.criteria = None
        if is_asked or (is_for_quasars and not self._saved):
            self.criteria = Criteria(run, of_class=of_class if is_asked else "qso", z_range=z_range)
        self.threshold = 0.5 if min_probability is None else min_probability
        self.id_column = run.column(id_column, *ID_COLUMNS)
        self._positions = find_positions(run.head.schema)
        for name in self._positions.columns if self._positions else ():
            run.required_column(name)
        self._magnitudes = {}
        with suppress(AgnzError):  # A saved result may have dropped its photometry.
            band = reference_band(run)
            self._magnitudes[label_of(band)] = magnitude_reader(run, band)
        lowest, highest = np.log1p(run.z_range if run.z_range and run.has_pdf else (0, 1))
        self.edges = np.expm1(np.linspace(lowest, highest, _SKETCH_BINS + 1))
        self.seen = self.selected = 0
        self._held: dict[str, np.ndarray] = {}
        self._scores: Floats = np.empty(0)

    @property
    def ranking(self) -> str:
        if self.criteria or self._saved:
            return f"by {self.criteria or self._saved}"
        order = "smallest relative error in z" if self._run.z_range else "surest class"
        return f"{order} first, with doubtful fits after the rest"

    def __len__(self) -> int:
        return len(self._scores)

    def measure(self, block: PredictedRows) -> tuple[PredictedRows, Floats, dict[str, Floats]]:
        """The block, its scores, and the numbers that they rest on."""
        numbers: dict[str, Floats] = {}
        if self._run.z_range and block.has("z_hi68"):
            numbers = {name: block.floats(name) for name in _Z_COLUMNS}
        elif block.pdf is not None:
            numbers = dict(
                zip(_Z_COLUMNS, block.pdf.quantile([*_Z_COLUMNS.values()], exact=False).T, strict=True)
            )
        if self.criteria:
            is_out = np.any(list(self.criteria.ruled_out(block).values()), axis=0)
            chance = self.criteria.probability(block)
            score, numbers["p_selected"] = chance - is_out, np.where(is_out, np.nan, chance)
        elif self._saved:
            score = numbers["p_selected"] = block.floats(self._saved)
        else:
            score = block.probabilities.max(axis=1, initial=0)
            if numbers:
                # The p(z) of a likely star may be narrow, but is beside the point.
                width = (numbers["z_hi68"] - numbers["z_lo68"]) / np.maximum(numbers["z_median"], 1e-6)
                score = block.p_redshift / (1 + width)
            score = score - (block.flags & _DOUBTFUL > 0)
        return block, np.nan_to_num(score, nan=-2.0), numbers

    def add(self, measured: tuple[PredictedRows, Floats, dict[str, Floats]]) -> None:
        block, scores, numbers = measured
        rows = np.flatnonzero(scores > (self._scores[-1] if len(self) == self._count else -np.inf))
        if len(rows) or not self._held:
            every = np.append(self._scores, scores[rows])
            best = np.argsort(-every, kind="stable")[: self._count]
            self._scores = every[best]
            self._held = {
                name: np.concatenate([self._held.get(name, new[:0]), new])[best]
                for name, new in self._columns(block, rows, numbers).items()
            }
        self.seen += len(block)
        self.selected += int(np.sum(scores > self.threshold)) if self.criteria else 0

    def _columns(self, block: PredictedRows, rows: Ints, numbers: dict[str, Floats]) -> dict[str, np.ndarray]:
        columns: dict[str, np.ndarray] = {"Row": self.seen + rows}
        if self.id_column:
            columns["Name"] = np.array(source_names(block.table[self.id_column], rows), dtype=object)
        if self._positions:
            columns["RA"], columns["Dec"] = self._positions.read(block.table.take(rows))
        columns |= {label: read(block)[rows] for label, read in self._magnitudes.items()}
        columns["Class"] = np.array([*block.classes, ""], dtype=object)[block.best_class[rows]]
        numbers = {f"p_{name}": block.floats(f"p_{name}") for name in block.classes} | numbers
        if self._truth.z_column or self._run.has_known_z:
            z = block.floats(self._truth.z_column) if self._truth.z_column else block.known_z
            numbers["Known z"] = np.where(block.is_known, block.known_z, np.where(is_redshift(z), z, np.nan))
        columns |= {name: values[rows] for name, values in numbers.items()}
        columns["Flags"] = block.flags[rows]
        if block.pdf is not None:
            density = np.nan_to_num(block.pdf[rows].bin_probabilities(self.edges, exact=False))
            density /= np.diff(self.edges)
            heights = 25 * density / np.maximum(density.max(axis=1, keepdims=True), 1e-30)
            # A letter for each bin, from a for nothing to z for the peak.
            columns["p(z)"] = (np.rint(heights) + ord("a")).astype(np.uint8).view(f"S{_SKETCH_BINS}")[:, 0]
        return columns

    def data(self) -> dict[str, Any]:
        """For the script: each column's values in order of rank, and the decimals of those that have any."""
        columns, decimals = [], []
        for name, values in self._held.items():
            places = 5 if name in ("RA", "Dec") else 2 if name in self._magnitudes else 3
            decimals.append(places if values.dtype.kind == "f" else None)
            if values.dtype.kind == "f":
                values = np.ma.masked_invalid(values.astype(float).round(places))
            elif values.dtype.kind == "S":
                values = np.strings.rstrip(values, b"a").astype(str)
            columns.append(values.tolist())
        return {
            "names": list(self._held),
            "columns": columns,
            "decimals": decimals,
            "selected": self.selected,
            "flags": {str(flag.name): int(flag) for flag in Quality},
            "sketch": {"bins": _SKETCH_BINS, "range": np.log1p(self.edges[[0, -1]]).tolist()},
        }
