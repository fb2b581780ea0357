"""The population behind a flux-limited sample, fitted to p(z) with the model's own prior divided out.

A row's p(z) assumes the redshifts and classes that the model's training sources have at its brightness, q.
A population with the luminosity function Phi has Phi dV there instead, so each p(z) must be multiplied by the
gain w = Phi dV / q. Given its brightness, the likelihood of a row is (p . w) / (q . w) (after Hogg, Myers &
Bovy 2010). ln Phi is a first guess plus a Gaussian process in luminosity and redshift, with one more for each
class.

That is exact if the model's photometry at each redshift is the sample's. Where it is not, the fit sharpens
N(z) to make up the difference, and does more harm than good. Such a sample leaves a misfit that no smooth Phi
removes, and the gain is applied only as far as that misfit is small.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.analysis.stacking import correlation
from agnz.analysis.statistics import posterior_peak
from agnz.core.arrays import Floats, Ints

# Amplitude in ln Phi, then correlation lengths in dex of luminosity and in ln(1 + z).
_SHARED, _EACH_CLASS = (2.5, 3.0, 1.0), (1.0, 5.0, 2.0)
# The scatter of ln(a class's share of the sample) about the model's.
_CLASS_SHARE = 2.0
# No redshift gains more than this: that would rest on the far wings of the model's Gaussians.
_LARGEST_GAIN = 100.0
# Half of ln w is applied where the chi2 that the fit leaves is this share of the chi2 that it removes.
_TOLERATED_MISFIT = 0.15
# The misfit is judged in runs of this many redshift cells. Less information for each row than this is noise.
_MISFIT_CELLS, _RIDGE = 4, 3e-4
_DRAWS, _TINY = 64, 1e-9


class Grid(NamedTuple):
    """What the fit knows at each step of brightness, in each cell of redshift.

    Attributes:
        z: (cells,).
        log_luminosity, guess, completeness: (steps, cells). `guess` is in proportion to a rough Phi dV.
        prior: (steps, classes, cells), the model's q; each step sums to 1.
    """

    z: Floats
    log_luminosity: Floats
    guess: Floats
    completeness: Floats
    prior: Floats


@dataclass(frozen=True)
class Population:
    """A fitted population. Its arrays end in the axes (steps, classes, cells).

    Attributes:
        gain: the factor that corrects a row's probabilities.
        support: the share of the fitted ln w that is in `gain`, from 0 to 1.
        stacks: the sum of the rows' probabilities with none of ln w applied, and with all of it.
        draws: that sum under each of many draws of `gain` from its posterior.
    """

    gain: Floats
    support: float
    stacks: Floats
    draws: Floats


def fit_population(
    grid: Grid, photometric: Floats, probabilities: Floats, steps: Ints, weights: Floats
) -> Population:
    """From the rows' (rows, classes, cells) probabilities, and the step of brightness that each is in.

    `probabilities` take known redshifts into account. The misfit is judged on the `photometric` ones, since
    known redshifts would hide it. A row whose probabilities are all zero is ignored.
    """
    likelihood = _Likelihood(grid, photometric, steps, weights)
    best, precision = likelihood.peak()
    log_gain = likelihood.log_gain(best)
    misfit = max(likelihood.misfit(log_gain), 0) / max(2 * likelihood.value(log_gain), _TINY)
    support = 1 / (1 + (misfit / _TOLERATED_MISFIT) ** 2)
    if probabilities is not photometric:
        likelihood = _Likelihood(grid, probabilities, steps, weights)
        best, precision = likelihood.peak()
        log_gain = likelihood.log_gain(best)

    deviates = np.random.default_rng(0).standard_normal((len(best), _DRAWS))
    draws = best + np.linalg.solve(np.linalg.cholesky(precision).T, deviates).T
    stacks = likelihood.stacks([0 * log_gain, log_gain, *(support * likelihood.log_gain(x) for x in draws)])
    stacks = stacks.reshape(-1, *grid.prior.shape)
    return Population(_exp(support * log_gain).reshape(grid.prior.shape), support, stacks[:2], stacks[2:])


def _exp(log_gain: Floats) -> Floats:
    return np.exp(np.maximum(log_gain - log_gain.max(axis=-1, keepdims=True), -50)).astype(np.float32)


def _modes(x: Floats, length: float) -> Floats:
    """The leading modes of a Matern 3/2 process of unit variance, on a new last axis."""
    points = np.linspace(x.min(), x.max() + _TINY, 40)
    variances, modes = np.linalg.eigh(correlation(points, length))
    kept = variances > 0.003 * variances[-1]
    return np.stack([np.interp(x, points, mode) for mode in (modes * np.sqrt(abs(variances)))[:, kept].T], -1)


def _process(grid: Grid, amplitude: float, dex: float, stretch: float) -> Floats:
    """(steps, cells, modes). Luminosities that a negligible volume holds share the faintest one's modes."""
    faintest = grid.log_luminosity[:, np.searchsorted(grid.z[:-1], 0.02)].min()
    modes = _modes(np.maximum(grid.log_luminosity, faintest), dex)[..., None]
    modes = modes * _modes(np.log1p(grid.z), stretch)[:, None]
    return amplitude * modes.reshape(*grid.guess.shape, -1)


class _Likelihood:
    """Classes and cells are one axis here. The parameters have the prior N(0, 1)."""

    def __init__(self, grid: Grid, probabilities: Floats, steps: Ints, weights: Floats) -> None:
        count, classes, cells = grid.prior.shape
        rows = probabilities.reshape(len(steps), -1)
        # No row counts for more than one, whatever the number of sources that it stands for.
        weights = weights / weights.max() * rows.any(axis=1)
        self._rows = [(rows[steps == step], weights[steps == step]) for step in range(count)]
        self._prior = ((grid.prior + _TINY) * (grid.completeness[:, None] + _TINY)).reshape(count, -1)
        self._prior = (self._prior / self._prior.sum(axis=1, keepdims=True)).astype(np.float32)
        self._runs = np.flatnonzero(np.arange(classes * cells) % cells % _MISFIT_CELLS == 0)

        guess = grid.guess / grid.guess.sum(axis=1, keepdims=True) + _TINY**2
        self._start = np.tile(-np.log(grid.prior.sum(axis=1) / guess + 1 / _LARGEST_GAIN), classes)
        modes = [np.tile(_process(grid, *_SHARED), (classes, 1))]
        if classes > 1:
            own = np.dstack([_process(grid, *_EACH_CLASS), np.full((count, cells), _CLASS_SHARE)])
            modes.append(np.array([np.kron(np.eye(classes), each) for each in own]))
        self._modes = np.dstack(modes).astype(np.float32)

    def log_gain(self, parameters: Floats) -> Floats:
        return np.asarray(self._start + self._modes @ parameters.astype(np.float32))

    def _gain(self, log_gain: Floats) -> Floats:
        gain = _exp(log_gain)
        return np.asarray(gain / (gain * self._prior).sum(axis=1, keepdims=True))

    def value(self, log_gain: Floats) -> float:
        """ln of the likelihood, over that of the model's own prior."""
        pairs = zip(self._rows, self._gain(log_gain), strict=True)
        return float(sum(weights @ np.log(rows @ gain + _TINY) for (rows, weights), gain in pairs))

    def _slope_and_information(self, log_gain: Floats, modes: Floats) -> tuple[Floats, Floats]:
        slope, information = np.zeros(modes.shape[-1]), np.zeros((modes.shape[-1],) * 2)
        for (rows, weights), gain, prior, own in zip(
            self._rows, self._gain(log_gain), self._prior, modes, strict=True
        ):
            if len(rows):
                weighted = gain[:, None] * own
                # A row that the population cannot hold says nothing of it.
                totals = (rows @ gain)[:, None]
                scores = ((rows @ weighted - totals * (prior @ weighted)) / (totals + _TINY)).astype(
                    np.float64
                )
                slope += weights @ scores
                information += (scores.T * weights) @ scores
        return slope, information

    def peak(self) -> tuple[Floats, Floats]:
        """The likeliest parameters, and their precision."""
        position, _, precision = posterior_peak(
            lambda point: self.value(self.log_gain(point)),
            lambda point: self._slope_and_information(self.log_gain(point), self._modes),
            np.zeros(self._modes.shape[-1]),
        )
        return position, precision

    def misfit(self, log_gain: Floats) -> float:
        """The chi2 that setting each class free in each run of cells would remove, less that of noise."""
        runs = np.add.reduceat(np.eye(log_gain.shape[1], dtype=np.float32), self._runs, axis=1)
        slope, information = self._slope_and_information(
            log_gain, np.broadcast_to(runs, (len(log_gain), *runs.shape))
        )
        weights = np.concatenate([weights for _, weights in self._rows])
        inverse = np.linalg.inv(information + _RIDGE * weights.sum() * np.eye(len(slope)))
        # Noise alone removes one for each free direction, give or take the root of twice their number.
        freedom = np.trace(inverse @ information)
        noise = (freedom + np.sqrt(2 * freedom)) * (weights @ weights) / weights.sum()
        return float(slope @ inverse @ slope - noise)

    def stacks(self, log_gains: list[Floats]) -> Floats:
        """(gains, steps, classes and cells): the sum of the rows' corrected probabilities."""
        gains = _exp(np.array(log_gains))
        for step, (rows, weights) in enumerate(self._rows):
            gains[:, step] *= (weights / (gains[:, step] @ rows.T + 1e-30)) @ rows
        return gains
