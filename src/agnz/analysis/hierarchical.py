"""The N(z) of a population, inferred from p(z) that were computed under another N(z).

The population is taken to be the model's, times a factor w(z) and any function of brightness. The second
drops out of the likelihood of a row's colours given its brightness, (p . w) / (r . w), where p holds the
row's bin probabilities and r those from its brightness alone (after Hogg, Myers & Bovy 2010). So a flux
limit is not mistaken for a shift in redshift. ln w is a Gaussian process in ln(1 + z), whose amplitude and
length are averaged over by their evidence. N(z) is the mean of the p(z) that w has reweighted.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats

DRAWS = 1000
#: No model is exact, so no sample counts for more than this many rows when w is fitted.
TRUSTED_ROWS = 1000
#: A selection by colour mimics a shift in redshift, so this share of the correction is an error too.
CORRECTION_ERROR = 0.4
#: The amplitudes and lengths of ln w. The second set is for when r is only the overall prior.
FREE = tuple(product((0.1, 0.3, 1.0, 3.0), (0.3, 0.9)))
CAUTIOUS = ((0.2, 0.9),)
# No row may be impossible everywhere.
_FLOOR = 1e-9


class _Likelihood(NamedTuple):
    posterior: Floats
    baseline: Floats
    weights: Floats

    def value(self, shift: Floats) -> float:
        factor = np.exp(shift - shift.max())
        return float(self.weights @ np.log((self.posterior @ factor) / (self.baseline @ factor)))

    def slope_and_information(self, shift: Floats) -> tuple[Floats, Floats]:
        factor = np.exp(shift - shift.max())
        scores = self.posterior / (self.posterior @ factor)[:, None]
        scores -= self.baseline / (self.baseline @ factor)[:, None]
        weighted = scores * self.weights[:, None]
        return weighted.sum(axis=0) * factor, (weighted.T @ scores) * np.outer(factor, factor)


class _Peak(NamedTuple):
    """The Gaussian approximation to the posterior of ln w: `shift + spread @ N(0, 1)`."""

    shift: Floats
    spread: Floats
    log_evidence: float


def infer_fractions(
    probabilities: Floats,
    baseline: Floats,
    weights: Floats,
    edges: Floats,
    stacked: Floats,
    prior: Floats,
    count: float,
    scales: Sequence[tuple[float, float]] = FREE,
) -> Floats:
    """Posterior draws, (DRAWS, bins), of the population's share in each bin.

    `probabilities` and `baseline`, p and r above, are (rows, bins), for a fair sample of the rows whose mean
    p(z) is `stacked` and whose effective number is `count`. Only the ratios of `weights` matter.
    """
    rng, weights = np.random.default_rng(0), weights / weights.sum()
    probabilities = probabilities + _FLOOR
    worth = 1 / (np.square(weights).sum() + 1 / TRUSTED_ROWS)
    likelihood = _Likelihood(probabilities, baseline + _FLOOR, worth * weights)
    peaks: list[_Peak] = []
    for amplitude, length in scales:
        start = peaks[-1].shift if peaks else np.zeros(len(stacked))
        peaks.append(_find_peak(likelihood, _prior_root(edges, amplitude, length), start))
    evidence = np.array([peak.log_evidence for peak in peaks])
    evidence = np.exp(evidence - evidence.max())
    shifts = np.concatenate(
        [
            peak.shift + rng.standard_normal((share, len(stacked))) @ peak.spread.T
            for peak, share in zip(peaks, rng.multinomial(DRAWS, evidence / evidence.sum()), strict=True)
        ]
    )
    shifts *= 1 + CORRECTION_ERROR * rng.standard_normal((DRAWS, 1))
    factors = np.exp(shifts - shifts.max(axis=1, keepdims=True))
    reweighted = np.concatenate(
        [part * ((weights / (part @ probabilities.T)) @ probabilities) for part in np.split(factors, 20)]
    )
    # The sample gives the correction, and all the rows give what is corrected.
    reweighted *= (stacked + _FLOOR) / (weights @ probabilities)
    # The rows are only a sample of their population, which the prior describes with the weight of one row.
    draws = (
        rng.gamma(count * reweighted / reweighted.sum(axis=1, keepdims=True) + np.maximum(prior, 0)) + 1e-300
    )
    return draws / draws.sum(axis=1, keepdims=True)


def _prior_root(edges: Floats, amplitude: float, length: float) -> Floats:
    """The Cholesky factor of a Matern 3/2 covariance, with a little freedom for each bin alone."""
    centres = (np.log1p(edges[1:]) + np.log1p(edges[:-1])) / 2
    distance = np.sqrt(3) * np.abs(centres[:, None] - centres) / length
    return amplitude * np.linalg.cholesky((1 + distance) * np.exp(-distance) + 1e-3 * np.eye(len(centres)))


def _find_peak(likelihood: _Likelihood, root: Floats, start: Floats) -> _Peak:
    """Fisher scoring with step halving, in units where the prior is N(0, 1)."""

    def height_at(point: Floats) -> float:
        return likelihood.value(root @ point) - float(point @ point) / 2

    position = np.linalg.solve(root, start)
    height = height_at(position)
    for _ in range(50):
        slope, information = likelihood.slope_and_information(root @ position)
        gradient, precision = root.T @ slope - position, root.T @ information @ root + np.eye(len(root))
        step = np.linalg.solve(precision, gradient)
        if gradient @ step < 1e-2:
            break
        step /= max(1.0, np.abs(root @ step).max() / 3)
        for _ in range(30):
            if (reached := height_at(position + step)) > height:
                break
            step /= 2
        else:
            break
        position, height = position + step, reached
    factor = np.linalg.cholesky(precision)
    return _Peak(root @ position, root @ np.linalg.inv(factor).T, height - np.log(np.diag(factor)).sum())
