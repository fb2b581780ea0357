"""Whether a row is like the ones that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.mixture import Observations


def misfit(rows: Observations, chi2: Floats) -> Floats:
    """chi2 as a normal deviate (Wilson & Hilferty 1931), to compare rows with unlike numbers of bands."""
    freedom = np.maximum(np.isfinite(rows.values).sum(axis=1), 1)
    ninth = 2 / (9 * freedom)
    return np.asarray((np.cbrt(chi2 / freedom) - 1 + ninth) / np.sqrt(ninth))


@dataclass(frozen=True, eq=False)
class Coverage:
    """What the training rows cover. Each array has an entry for each dimension of the mixture.

    Attributes:
        low, high: the range of the detections.
        is_sufficient: a row needs one of these, at least as a limit, to get an answer.
        is_anchor: every training row had one of these detected, if any is set.
        worst_misfit: a `misfit` that few training rows exceed.
    """

    low: Floats
    high: Floats
    is_sufficient: Bools
    is_anchor: Bools
    worst_misfit: float

    def has_data(self, rows: Observations) -> Bools:
        return np.asarray(np.isfinite(rows.values[:, self.is_sufficient]).any(axis=1))

    def flags(self, rows: Observations, chi2: Floats) -> Ints:
        is_detected = np.isfinite(rows.values) & ~rows.rows.is_limit
        margin = 2 * np.sqrt(rows.noise)
        is_beyond = (is_detected & (rows.values + margin < self.low)) | (rows.values - margin > self.high)
        is_adrift = self.is_anchor.any() & ~is_detected[:, self.is_anchor].any(axis=1)
        raised = {
            Quality.EXTRAPOLATED: is_beyond.any(axis=1) | is_adrift,
            Quality.POOR_FIT: misfit(rows, chi2) > self.worst_misfit,
            Quality.LIMITS_ONLY: ~is_detected[:, self.is_sufficient].any(axis=1),
        }
        return np.asarray(sum(is_raised * np.int32(flag) for flag, is_raised in raised.items()))
