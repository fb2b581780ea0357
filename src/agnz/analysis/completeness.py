"""Completeness against target density and purity, for a probability cut and for the WISE colour cut."""

from dataclasses import dataclass

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.brightness import magnitude_reader
from agnz.analysis.criteria import Criteria
from agnz.analysis.run import Run
from agnz.analysis.truth import Truth
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError

# Stern et al. (2012), in Vega magnitudes.
COLOUR_CUT, W2_LIMIT = 0.8, 15.0
COLOUR_NAME = "W1-W2, W2 < 15"
_PROBABILITIES = np.concatenate([[0.0, 0.001, 0.003], np.arange(1, 100) / 100, [0.997, 0.999]])
_COLOURS = np.arange(-10, 41) / 20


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


class CompletenessCounter:
    """Counts, above each threshold: all rows, targets, rows of the right kind, and rows of known truth."""

    def __init__(
        self, run: Run, truth: Truth, criteria: Criteria, target_z: tuple[float, float] | None
    ) -> None:
        self._truth, self._criteria, self._target_z = truth, criteria, target_z
        self._class = run.classes.index(criteria.of_class) if criteria.of_class else None
        self._thresholds = {str(criteria): _PROBABILITIES}
        self._wise = None
        if criteria.of_class == "qso":
            try:
                self._wise = magnitude_reader(run, "w1"), magnitude_reader(run, "w2")
                self._thresholds[COLOUR_NAME] = _COLOURS
            except AgnzError:
                pass  # A catalogue without WISE has only the one curve.
        self._counts = {
            name: np.zeros((4, len(at) + 1), dtype=np.int64) for name, at in self._thresholds.items()
        }

    def measure(self, block: Block, probability: Floats) -> list[Ints]:
        scores = [probability]
        if self._wise:
            w1, w2 = (magnitudes(block) for magnitudes in self._wise)
            scores.append(np.where(w2 < W2_LIMIT, w1 - w2, np.nan))
        kinds, counts = self._kinds(block), []
        for score, thresholds in zip(scores, self._thresholds.values(), strict=True):
            passed = np.where(np.isnan(score), 0, np.searchsorted(thresholds, score))
            counts.append(
                np.array([np.bincount(passed[rows], minlength=len(thresholds) + 1) for rows in kinds])
            )
        return counts

    def add(self, counts: list[Ints]) -> None:
        for total, more in zip(self._counts.values(), counts, strict=True):
            total += more

    def result(self, area: float | None) -> dict[str, Curve]:
        curves = {}
        for name, counts in self._counts.items():
            selected, found, right, known = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
            if targets := int(counts[1].sum()):
                purity = right / np.where(known > 0, known, np.nan)
                density = selected / (area or np.nan)
                curves[name] = Curve(
                    targets, self._thresholds[name], selected, density, found / targets, purity
                )
        return curves

    def _kinds(self, block: Block) -> list[Bools]:
        known, everything = self._truth.read(block), np.ones(len(block), dtype=bool)
        right, wrong = everything, known.is_star()
        if self._class is not None:
            possible = known.allowed[known.label_index, self._class]
            right = possible & (known.allowed.sum(axis=1) == 1)[known.label_index]
            wrong = known.has_label() & ~possible
        if bounds := self._criteria.z_range:
            right = right & _within(known.z, bounds)
            wrong = wrong | (np.isfinite(known.z) & ~_within(known.z, bounds))
        target = right & _within(known.z, self._target_z) if self._target_z else right
        return [everything, target, right, right | wrong]


def _within(z: Floats, bounds: tuple[float, float]) -> Bools:
    return (z >= bounds[0]) & (z < bounds[1])
