"""How well p(z) and its median match known redshifts."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.distribution import RELATIVE, UNIFORM, Distribution, Sorted
from agnz.analysis.statistics import Estimate, Mean, ks_from_uniform, ks_p_value, median
from agnz.core.arrays import Bools, Floats
from agnz.models.prediction import INTERVALS

OUTLIER = 0.15
# A single impossible row would otherwise make the mean log score infinite.
LOWEST_DENSITY = 1e-6
PIT_BINS = 100


@dataclass(frozen=True)
class Pit:
    """p(z)'s CDF at the true redshifts, which is uniform if p(z) is calibrated: counts in equal bins."""

    counts: Floats
    ks_p_value: float


def score_redshifts(block: Block, z: Floats) -> tuple[Bools, dict[str, np.ndarray]]:
    """The rows that have both a redshift and an answer, and each score of those rows."""
    rows = np.isfinite(z) & block.answered
    pdf = block.pdf if block.pdf is None or rows.all() else block.pdf[np.flatnonzero(rows)]
    z = z[rows]
    z_median = block.z_median[rows] if pdf is None or block.has("z_median") else pdf.quantile([0.5])[:, 0]
    miss = z_median - z
    scores: dict[str, np.ndarray] = {
        "offset": miss / (1 + z),
        "outlier_rate": np.abs(miss) > OUTLIER * (1 + z),
        "within_0p1": np.abs(miss) < 0.1,
        "within_0p3": np.abs(miss) < 0.3,
    }
    if pdf is None:
        for name in INTERVALS:
            if block.has(f"z_lo{name}") and block.has(f"z_hi{name}"):
                lower, upper = (block.floats(f"z_{end}{name}")[rows] for end in ("lo", "hi"))
                scores[f"coverage_{name}"] = (lower <= z) & (z <= upper)
        return rows, scores
    scores["pit"] = pdf.cdf_at(z)
    for name, level in INTERVALS.items():
        scores[f"coverage_{name}"] = np.abs(scores["pit"] - 0.5) <= level / 2
    density = pdf.density_at(z)
    scores["crps"] = pdf.crps(z)
    scores["log_score"] = np.log(np.maximum(density, LOWEST_DENSITY))
    scores["ruled_out"] = density < LOWEST_DENSITY
    return rows, scores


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
        return metrics, Pit(counts, ks_p_value(metrics["pit_ks"].value, pit.total))
