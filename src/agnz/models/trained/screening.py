"""Whether a row is like the ones that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.mixture import Observations

# The normal deviate of the chi2 that one ordinary row in a thousand exceeds.
_POOR_FIT_SIGMAS = 3.09


@dataclass(frozen=True, eq=False)
class Coverage:
    """What the training rows cover. Each array has an entry for each dimension of the mixture.

    Attributes:
        low, high: the range of the detections.
        is_sufficient: a row needs one of these, at least as a limit, to get an answer.
        is_anchor: every training row had one of these detected, if any is set.
    """

    low: Floats
    high: Floats
    is_sufficient: Bools
    is_anchor: Bools

    def has_data(self, rows: Observations) -> Bools:
        return np.asarray(np.isfinite(rows.values[:, self.is_sufficient]).any(axis=1))

    def flags(self, rows: Observations, chi2: Floats) -> Ints:
        is_measured = np.isfinite(rows.values)
        is_detected = is_measured & ~rows.rows.is_limit
        margin = 2 * np.sqrt(rows.noise)
        is_beyond = (is_detected & (rows.values + margin < self.low)) | (rows.values - margin > self.high)
        is_adrift = self.is_anchor.any() & ~is_detected[:, self.is_anchor].any(axis=1)
        # Wilson and Hilferty's approximation to the chi2 quantile.
        ninth = 2 / (9 * (freedom := np.maximum(is_measured.sum(axis=1), 1)))
        raised = {
            Quality.EXTRAPOLATED: is_beyond.any(axis=1) | is_adrift,
            Quality.POOR_FIT: chi2 > freedom * (1 - ninth + _POOR_FIT_SIGMAS * np.sqrt(ninth)) ** 3,
            Quality.LIMITS_ONLY: ~is_detected[:, self.is_sufficient].any(axis=1),
        }
        return np.asarray(sum(is_raised * np.int32(flag) for flag, is_raised in raised.items()))
