"""The N(z) of a population, inferred from p(z) that were computed under another N(z).

The population's N(z) is the model's prior times a factor exp(s), so a row's likelihood is
(p . exp(s)) / (prior . exp(s)), where p holds its bin probabilities (Hogg, Myers & Bovy 2010). s is a
Gaussian process in ln(1 + z), whose amplitude and length are averaged over by their evidence.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats

_AMPLITUDES = (0.2, 0.5, 1.2, 3.0, 7.0)
_LENGTHS = (0.1, 0.3, 0.9)
_EXACT_ROWS = 500
_CHAINS, _WARM_UP, _KEPT, _LEAPS = 100, 10, 20, 5
# No row may be impossible everywhere, nor any bin impossible in advance.
_FLOOR = 1e-9


class _Likelihood(NamedTuple):
    """ln L of the bin fractions f: the sum of weight ln(ratio . f) over some rows, plus a quadratic in f."""

    ratios: Floats
    weights: Floats
    centre: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def exact(cls, ratios: Floats, weights: Floats) -> "_Likelihood":
        bins = ratios.shape[1]
        return cls(ratios, weights, np.zeros(bins), np.zeros(bins), np.zeros((bins, bins)))

    def value(self, fractions: Floats) -> Floats:
        step = fractions - self.centre
        quadratic = ((self.slope - step @ self.curvature / 2) * step).sum(axis=-1)
        return np.log(fractions @ self.ratios.T) @ self.weights + quadratic

    def gradient(self, fractions: Floats) -> Floats:
        rows = (self.weights / (fractions @ self.ratios.T)) @ self.ratios
        return rows + self.slope - (fractions - self.centre) @ self.curvature

    def information(self, fractions: Floats) -> Floats:
        scaled = self.ratios * (np.sqrt(self.weights) / (self.ratios @ fractions))[:, None]
        return scaled.T @ scaled + self.curvature

    def condensed(self, fractions: Floats, spread: Floats) -> "_Likelihood":
        """The same near `fractions`, with all but the rows that vary most under `spread` made quadratic."""
        if len(self.weights) <= _EXACT_ROWS:
            return self
        variation = np.square(self.ratios @ spread).sum(axis=1) / (self.ratios @ fractions) ** 2
        rows = np.argsort(variation * self.weights, kind="stable")[-_EXACT_ROWS:]
        few = self.exact(self.ratios[rows], self.weights[rows])
        return few._replace(
            centre=fractions,
            slope=self.gradient(fractions) - few.gradient(fractions),
            curvature=self.information(fractions) - few.information(fractions),
        )


class _Peak(NamedTuple):
    """The posterior's peak and its Gaussian approximation, in units where the prior of s is N(0, 1)."""

    position: Floats
    root: Floats
    log_evidence: float


def infer_fractions(probabilities: Floats, prior: Floats, edges: Floats, weights: Floats) -> Floats:
    """Posterior draws, (2000, bins), of the population's share in each bin.

    `probabilities` is (rows, bins), computed under `prior`. Only the ratios of `weights` matter.
    """
    prior = np.maximum(prior, _FLOOR) / np.maximum(prior, _FLOOR).sum()
    log_prior = np.log(prior)
    # Scaled to the effective sample size, so that uneven weights widen the errors.
    weights = weights * (weights.sum() / np.square(weights).sum())
    ratios = probabilities / prior
    ratios += _FLOOR
    likelihood = _Likelihood.exact(ratios, weights)

    loose = _prior_root(edges, amplitude=3.0, length=0.3)
    start = np.zeros(len(prior))
    if (thinning := len(weights) // 5000) > 1:
        pilot = _Likelihood.exact(ratios[::thinning].copy(), weights[::thinning])
        start = _find_peak(pilot, log_prior, loose, start).position
    peak = _find_peak(likelihood, log_prior, loose, start)
    shift = loose @ peak.position
    fractions = _softmax(log_prior + shift)
    likelihood = likelihood.condensed(fractions, _jacobian(fractions) @ loose @ peak.root)

    roots = np.array([_prior_root(edges, *choice) for choice in product(_AMPLITUDES, _LENGTHS)])
    peaks = [_find_peak(likelihood, log_prior, root, np.linalg.solve(root, shift)) for root in roots]
    evidence = _softmax(np.array([peak.log_evidence for peak in peaks]))
    chosen = np.searchsorted(np.cumsum(evidence), (np.arange(_CHAINS) + 0.5) / _CHAINS)
    return _sample(likelihood, log_prior, roots[chosen], [peaks[index] for index in chosen])


def _prior_root(edges: Floats, amplitude: float, length: float) -> Floats:
    """The Cholesky factor of a Matern 3/2 covariance, with a little freedom for each bin alone."""
    centres = (np.log1p(edges[1:]) + np.log1p(edges[:-1])) / 2
    distance = np.sqrt(3) * np.abs(centres[:, None] - centres) / length
    return amplitude * np.linalg.cholesky((1 + distance) * np.exp(-distance) + 1e-3 * np.eye(len(centres)))


def _softmax(logs: Floats) -> Floats:
    scaled = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return scaled / scaled.sum(axis=-1, keepdims=True)


def _jacobian(fractions: Floats) -> Floats:
    return np.diag(fractions) - np.outer(fractions, fractions)


def _pull(likelihood: _Likelihood, fractions: Floats) -> Floats:
    """The gradient of ln L with respect to s."""
    gradient = likelihood.gradient(fractions)
    return fractions * (gradient - (gradient * fractions).sum(axis=-1, keepdims=True))


def _find_peak(likelihood: _Likelihood, log_prior: Floats, root: Floats, position: Floats) -> _Peak:
    """Newton's method with step halving, on a curvature that is kept positive."""

    def height_at(point: Floats) -> float:
        return float(likelihood.value(_softmax(log_prior + root @ point)) - point @ point / 2)

    height = height_at(position)
    for _ in range(100):
        fractions = _softmax(log_prior + root @ position)
        pull, jacobian = _pull(likelihood, fractions), _jacobian(fractions)
        centred = np.eye(len(fractions)) - fractions
        curvature = jacobian @ likelihood.information(fractions) @ jacobian
        curvature += centred.T @ (np.maximum(-pull, 0)[:, None] * centred)
        precision = root.T @ curvature @ root + np.eye(len(position))
        gradient = root.T @ pull - position
        step = np.linalg.solve(precision, gradient)
        if gradient @ step < 1e-3:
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
    return _Peak(position, np.linalg.inv(factor).T, height - np.log(np.diag(factor)).sum())


def _sample(likelihood: _Likelihood, log_prior: Floats, roots: Floats, peaks: list[_Peak]) -> Floats:
    """Hamiltonian Monte Carlo, a chain for each peak, in units where its Gaussian is N(0, 1)."""
    rng = np.random.default_rng(0)
    centres, spreads = np.array([peak.position for peak in peaks]), np.array([peak.root for peak in peaks])

    def unpack(state: Floats) -> tuple[Floats, Floats]:
        position = centres + np.einsum("cij,cj->ci", spreads, state)
        return position, _softmax(log_prior + np.einsum("cij,cj->ci", roots, position))

    def force(state: Floats) -> Floats:
        position, fractions = unpack(state)
        gradient = np.einsum("cij,ci->cj", roots, _pull(likelihood, fractions)) - position
        return np.einsum("cij,ci->cj", spreads, gradient)

    def energy(state: Floats, momentum: Floats) -> Floats:
        position, fractions = unpack(state)
        return (position**2 + momentum**2).sum(axis=1) / 2 - likelihood.value(fractions)

    state, pace, draws = np.zeros_like(centres), np.full((_CHAINS, 1), 0.25), []
    for sweep in range(_WARM_UP + _KEPT):
        momentum = rng.standard_normal(state.shape)
        before, proposal = energy(state, momentum), state
        step = pace * rng.uniform(0.6, 1.2, pace.shape)
        for _ in range(_LEAPS):
            proposal = proposal + step * momentum / 2
            momentum = momentum + step * force(proposal)
            proposal = proposal + step * momentum / 2
        accepted = (rng.exponential(size=_CHAINS) > energy(proposal, momentum) - before)[:, None]
        state = np.where(accepted, proposal, state)
        if sweep < _WARM_UP:
            pace = pace * np.where(accepted, 1.08, 0.65)
        else:
            draws.append(unpack(state)[1])
    return np.concatenate(draws)
