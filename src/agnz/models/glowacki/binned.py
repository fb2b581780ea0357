"""Redshifts from a normal distribution for each class and magnitude bin (section 2.3 of the paper)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.glowacki.bins import CENTRES, N_BINS, bin_of
from agnz.models.glowacki.estimators import W1, W2, Estimator
from agnz.models.glowacki.largess import CLASSES, Largess
from agnz.redshift import MixturePDF

_LINE_START, _LINE_END = 13.0, 15.5
# The middles of the ranges from which the authors draw the mean of a bright bin with under two sources.
_BRIGHT_MEANS = {"lerg": 0.0115, "herg": 0.035, "qso": 0.06}
_LEAST_SIGMA = 1e-3
_ERROR_LIMITS = (1e-3, 0.5)
_REACH_IN_ERRORS = 5.0


def _fit_class(name: str, magnitudes: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of redshift in each bin."""
    bins = bin_of(magnitudes)
    counts = np.bincount(bins, minlength=N_BINS)
    means = np.bincount(bins, z, N_BINS) / np.maximum(counts, 1)
    sigmas = np.sqrt(np.bincount(bins, (z - means[bins]) ** 2, N_BINS) / np.maximum(counts, 1))

    is_bright, is_faint = CENTRES <= _LINE_START, CENTRES > _LINE_END
    fitted = ~is_bright & ~is_faint & (counts > 0)
    if fitted.sum() < 2:
        raise AgnzError(f"too few training {name.upper()}s lie between 13 and 15.5 mag; give more rows")
    is_sparse = sigmas < 1e-9
    on_line = is_sparse | (is_faint & (name != "qso"))
    means, sigmas = (
        np.where(on_line, np.polyval(np.polyfit(CENTRES[fitted], values[fitted], 1), CENTRES), values)
        for values in (means, sigmas)
    )
    stand_in = is_sparse & (is_bright | (means < _BRIGHT_MEANS[name]))
    means[stand_in] = sigmas[stand_in] = _BRIGHT_MEANS[name]
    return means, np.maximum(np.minimum(sigmas, means), _LEAST_SIGMA)


@dataclass(frozen=True)
class BinnedEstimator(Estimator):
    """`means` and `sigmas` of redshift are (band, bin, class)."""

    means: Floats
    sigmas: Floats

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        subsets = dict(zip(CLASSES, sample.by_class(), strict=True))
        tables = [
            [_fit_class(name, subset.magnitudes[:, band], subset.z) for name, subset in subsets.items()]
            for band in (W1, W2)
        ]
        return cls(*np.ascontiguousarray(np.transpose(tables, (2, 0, 3, 1))))

    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        """Equations 1 and 2, with each row's weights over the bins normalised."""
        errors = np.clip(errors, *_ERROR_LIMITS)
        first = bin_of(magnitudes - _REACH_IN_ERRORS * errors)
        sizes = bin_of(magnitudes + _REACH_IN_ERRORS * errors) - first + 1
        starts = np.concatenate([[0], np.cumsum(sizes)])
        bins = np.arange(starts[-1]) + np.repeat(first - starts[:-1], sizes)

        squares = ((CENTRES[bins] - np.repeat(magnitudes, sizes)) / np.repeat(errors, sizes)) ** 2
        nearest = ((CENTRES[bin_of(magnitudes)] - magnitudes) / errors) ** 2
        means, sigmas = self.means[band], self.sigmas[band]
        weights = np.repeat(probabilities, sizes, axis=0)
        weights *= np.exp(-0.5 * (squares - np.repeat(nearest, sizes)))[:, None]
        weights /= self._share_in_range(means, sigmas).take(bins, 0)
        return self._mixture(starts, weights, means.take(bins, 0), (sigmas**2).take(bins, 0))

    def flags(self, probabilities: Floats, w1: Floats) -> Ints:
        is_galaxy = probabilities[:, CLASSES.index("qso")] < 0.5
        return (is_galaxy & (w1 > _LINE_END)) * int(Quality.HIGH_Z_TAIL)
