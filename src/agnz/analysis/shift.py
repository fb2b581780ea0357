"""Fitting the factor w(z) by which a population's N(z) differs from a model's.

The likelihood of a row is (p . w) / (r . w), where p holds its bin probabilities and r those that the model
gives from what is conditioned on (after Hogg, Myers & Bovy 2010). ln w is a Gaussian process in ln(1 + z),
whose amplitude is averaged over by its evidence.
"""

from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats

_AMPLITUDES, _LENGTH = (0.1, 0.3, 1.0, 3.0), 0.9
# Directions that hold less than this information for each row are noise.
_RIDGE = 1e-3


class Likelihood(NamedTuple):
    """p and r are (rows, bins), and positive."""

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

    def explained(self, shift: Floats) -> float:
        """The chi2 for each row that `shift` removes."""
        return 2 * self.value(shift) / float(self.weights.sum())

    def unexplained(self, shift: Floats) -> float:
        """The chi2 for each row that setting every bin free would remove besides, less that of noise."""
        shares = self.weights / self.weights.sum()
        slope, information = self._replace(weights=shares).slope_and_information(shift)
        inverse = np.linalg.inv(information + _RIDGE * np.eye(len(shift)))
        return float(slope @ inverse @ slope - np.trace(inverse @ information) * np.square(shares).sum())


class _Peak(NamedTuple):
    """The Gaussian approximation to the posterior of ln w: `shift + spread @ N(0, 1)`."""

    shift: Floats
    spread: Floats
    log_evidence: float


def draw_shifts(likelihood: Likelihood, edges: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Posterior draws of ln w, (count, bins)."""
    peaks: list[_Peak] = []
    for amplitude in _AMPLITUDES:
        start = peaks[-1].shift if peaks else np.zeros(len(edges) - 1)
        peaks.append(_find_peak(likelihood, amplitude * correlation_root(edges, _LENGTH), start))
    evidence = np.array([peak.log_evidence for peak in peaks])
    evidence = np.exp(evidence - evidence.max())
    return np.concatenate(
        [
            peak.shift + rng.standard_normal((share, len(peak.shift))) @ peak.spread.T
            for peak, share in zip(peaks, rng.multinomial(count, evidence / evidence.sum()), strict=True)
        ]
    )


def correlation_root(edges: Floats, length: float) -> Floats:
    """The Cholesky factor of a Matern 3/2 correlation, with a little freedom for each bin alone."""
    centres = (np.log1p(edges[1:]) + np.log1p(edges[:-1])) / 2
    distance = np.sqrt(3) * np.abs(centres[:, None] - centres) / length
    return np.linalg.cholesky((1 + distance) * np.exp(-distance) + 1e-3 * np.eye(len(centres)))


def _find_peak(likelihood: Likelihood, root: Floats, start: Floats) -> _Peak:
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
