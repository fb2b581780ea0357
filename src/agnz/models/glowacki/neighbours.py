"""Redshifts from the ten sources of each class that are nearest in magnitude (section 3.5.2 of the paper)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agnz.core.arrays import Floats
from agnz.models.glowacki.estimators import W1, W2, Estimator
from agnz.models.glowacki.largess import Largess
from agnz.redshift import MixturePDF

NEIGHBOURS = 10
_LEAST_SIGMA = 1e-3


@dataclass(frozen=True)
class NeighbourEstimator(Estimator):
    """In one dimension the nearest ten are a run of the sorted sources, so every answer is tabulated.

    The arrays are (band, class, run). `ends` is the faintest magnitude that a run serves; classes with
    fewer runs are padded after an infinite one.
    """

    ends: Floats
    means: Floats
    sigmas: Floats

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        subsets = sample.by_class()
        ends, means, sigmas = np.full((3, 2, len(subsets), max(map(len, subsets))), np.inf)
        for band in (W1, W2):
            for index, subset in enumerate(subsets):
                ordered = subset[np.argsort(subset.magnitudes[:, band], kind="stable")]
                magnitudes, runs = ordered.magnitudes[:, band], sliding_window_view(ordered.z, NEIGHBOURS)
                ends[band, index, : len(runs) - 1] = (magnitudes[:-NEIGHBOURS] + magnitudes[NEIGHBOURS:]) / 2
                means[band, index, : len(runs)] = runs.mean(axis=1)
                sigmas[band, index, : len(runs)] = np.maximum(runs.std(axis=1), _LEAST_SIGMA)
        return cls(ends, means, sigmas)

    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        # Catalogues round magnitudes, so ties are common; the nudge settles them whatever the rounding.
        runs = np.column_stack([np.searchsorted(ends, magnitudes - 1e-5) for ends in self.ends[band]])
        classes = np.arange(runs.shape[1])
        return self._one_for_each_class(
            probabilities, self.means[band, classes, runs], self.sigmas[band, classes, runs]
        )
