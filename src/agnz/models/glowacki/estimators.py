"""What the three ways from a magnitude to a redshift share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.models.base import Column
from agnz.models.glowacki.largess import CLASSES
from agnz.redshift import MixturePDF

Z_MAX = 5.254
"""Where the authors' grid ends: just past the most distant LARGESS quasar."""

W1, W2 = 0, 1


class Estimator(ABC):
    """p(z) from one band, `W1` or `W2`, with the classes weighted by their (n, 3) probabilities."""

    z_min: ClassVar[float] = 0.0
    log_offset: ClassVar[float | None] = None

    @abstractmethod
    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        """A row whose probabilities are NaN has no p(z). Magnitudes and errors are (n,) and finite."""

    def flags(self, probabilities: Floats, w1: Floats) -> Ints:
        return np.zeros(len(w1), np.int32)

    def columns(self, magnitudes: Floats) -> dict[str, Column]:
        """Further results, from (n, 3) magnitudes that are NaN in rows with no answer."""
        return {}

    def _share_in_range(self, means: Floats, sigmas: Floats) -> Floats:
        """Each normal is cut and renormalised by itself, so that its class keeps its probability."""
        from scipy.special import ndtr

        lo, hi = (self.z_min, Z_MAX) if self.log_offset is None else np.log([self.z_min, Z_MAX])
        return ndtr((hi - means) / sigmas) - ndtr((lo - means) / sigmas)

    def _mixture(self, starts: Ints, weights: Floats, means: Floats, variances: Floats) -> MixturePDF:
        """From (m, 3) arrays, a column for each class, of which row i owns `starts[i] : starts[i + 1]`."""
        return MixturePDF.from_ragged(
            len(CLASSES) * starts,
            weights,
            means,
            variances,
            z_min=self.z_min,
            z_max=Z_MAX,
            log_offset=self.log_offset,
            labels=np.tile(np.arange(len(CLASSES), dtype=np.uint8), len(weights)),
            class_names=CLASSES,
        )

    def _one_for_each_class(self, probabilities: Floats, means: Floats, sigmas: Floats) -> MixturePDF:
        """From (n, 3) normals. A class whose mean is NaN is left out."""
        weights = np.where(np.isnan(means), 0.0, probabilities / self._share_in_range(means, sigmas))
        return self._mixture(np.arange(len(means) + 1), weights, means, sigmas**2)
