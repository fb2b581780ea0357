"""Expectation-maximisation from a given start: plain, or on mini-batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.mixture.gaussians import Mixture
from agnz.mixture.observations import Observations
from agnz.mixture.posterior import condition
from agnz.mixture.posterior import expectation, posterior_moments

# No variance falls below this share of the data's, so exact or repeated rows cannot make one singular.
_VARIANCE_FLOOR = 1e-12
_EMPTY = 1e-12


class Sample(NamedTuple):
    """Rows with their weights."""

    observations: Observations
    weights: Floats

    def take(self, rows: np.ndarray) -> Sample:
        return Sample(self.observations[rows], self.weights[rows])

    def mean_log_density(self, mixture: Mixture) -> float:
        log_density = condition(mixture, self.observations, components=False).log_density
        return float(np.average(log_density, weights=self.weights))


@dataclass(frozen=True)
class Settings:
    """How to run EM.

    scale: (D,) the data's spread in each dimension.
    prior_covariance, prior_rows: each covariance is fitted as if `prior_rows` more rows had this
        (D, D) or (K, D, D) covariance. With one row, this is the w of Bovy, Hogg & Roweis (2011).
    fix_*: one flag, or one for each component.
    patience: the passes without a gain of `tol`, on held-out rows or mini-batches, before stopping.
    """

    scale: Floats
    max_iter: int = 100
    tol: float = 1e-5
    batch_size: int | None = None
    prior_covariance: Floats | float = 0.0
    prior_rows: float = 0.0
    fix_weights: Bools | bool = False
    fix_means: Bools | bool = False
    fix_covariances: Bools | bool = False
    patience: int = 10
    negligible: float = 1e-14


class Fit(NamedTuple):
    """`history` is the objective for each unit of weight, as each pass over the rows began."""

    mixture: Mixture
    history: list[float]
    converged: bool


class _Moments(NamedTuple):
    """The expected number, mean and covariance of each component's noise-free points."""

    number: Floats
    mean: Floats
    spread: Floats

    def blend(self, new: _Moments, step: float) -> _Moments:
        number = (1 - step) * self.number + step * new.number
        share = step * new.number / np.maximum(number, 1e-200)
        shift = new.mean - self.mean
        between = np.sqrt(1 - share.clip(max=1))[:, None] * shift
        spread = between[:, :, None] * between[:, None, :]
        spread += new.spread
        spread -= self.spread
        spread *= share[:, None, None]
        spread += self.spread
        return _Moments(number, self.mean + share[:, None] * shift, spread)


def run_em(
    start: Mixture,
    sample: Sample,
    settings: Settings,
    rng: np.random.Generator,
    *,
    held_out: Sample | None = None,
    on_pass: Callable[[], object] | None = None,
) -> Fit:
    """Iterate until the objective stalls; with `held_out`, return the mixture that suits those rows best."""
    is_plain = settings.batch_size is None or settings.batch_size >= len(sample.weights)
    passes = (
        _plain_passes(start, sample, settings) if is_plain else _batch_passes(start, sample, settings, rng)
    )
    patience = 1 if is_plain and held_out is None else settings.patience
    history: list[float] = []
    best, best_score, stalled = start, -np.inf, 0
    for _, (mixture, objective) in zip(range(settings.max_iter), passes, strict=False):
        history.append(objective)
        score = objective if held_out is None else held_out.mean_log_density(mixture)
        stalled = stalled + 1 if settings.tol > 0 and score < best_score + settings.tol else 0
        if held_out is None or score > best_score:
            best = mixture
        best_score = max(score, best_score)
        if on_pass is not None:
            on_pass()
        if stalled >= patience:
            break
    return Fit(best, history, stalled >= patience)


def _plain_passes(mixture: Mixture, sample: Sample, settings: Settings) -> Iterator[tuple[Mixture, float]]:
    total = sample.weights.sum()
    while True:
        moments, objective = _expect(mixture, sample, settings, total)
        objective += log_prior(mixture, settings) / total
        mixture = _maximise(mixture, moments, settings)
        yield mixture, objective


def _batch_passes(
    mixture: Mixture, sample: Sample, settings: Settings, rng: np.random.Generator
) -> Iterator[tuple[Mixture, float]]:
    """Stepwise EM (Cappe & Moulines 2009): long steps at first, then short ones to average the noise."""
    n, total = len(sample.weights), sample.weights.sum()
    batches = -(-n // (settings.batch_size or n))
    running = _Moments(mixture.weights * total, mixture.means, mixture.covariances)
    for done in range(settings.max_iter):
        remaining = 1 - done / settings.max_iter
        step = max(0.6 * min(1.0, 2 * remaining) ** 2, 0.5 / batches)
        objectives, prior = [], log_prior(mixture, settings) / total
        for rows in np.array_split(rng.permutation(n), batches):
            batch = sample.take(np.sort(rows))
            if batch.weights.any():
                moments, objective = _expect(mixture, batch, settings, total)
                running = running.blend(moments, step)
                mixture = _maximise(mixture, running, settings)
                objectives.append(objective)
        yield mixture, float(np.mean(objectives) + prior)


def _expect(mixture: Mixture, sample: Sample, settings: Settings, total: float) -> tuple[_Moments, float]:
    """The moments, scaled to rows of `total` weight, and the mean log likelihood."""
    sums = expectation(mixture, sample.observations, sample.weights, negligible=settings.negligible)
    weight = sample.weights.sum()
    moments = _Moments(sums.counts * (total / weight), *posterior_moments(mixture, sums))
    if not np.isfinite(moments.spread).all():
        raise AgnzError("the fit overflowed; rescale the features, or look for absurd values or errors")
    return moments, float(sums.log_likelihood[0] / weight)


def log_prior(mixture: Mixture, settings: Settings) -> float:
    """What the prior on the covariances adds to the objective."""
    if not settings.prior_rows:
        return 0.0
    trace = (np.linalg.inv(mixture.covariances) * settings.prior_covariance).sum()
    return float(-0.5 * settings.prior_rows * (np.linalg.slogdet(mixture.covariances)[1].sum() + trace))


def _maximise(old: Mixture, moments: _Moments, settings: Settings) -> Mixture:
    number = moments.number
    is_empty = number < _EMPTY
    means = np.where((is_empty | settings.fix_means)[:, None], old.means, moments.mean)

    scatter = number[:, None, None] * moments.spread
    if (offset := moments.mean - means).any():
        scatter += number[:, None, None] * offset[:, :, None] * offset[:, None, :]
    scatter += settings.prior_rows * settings.prior_covariance
    scatter /= np.maximum(number + settings.prior_rows, _EMPTY)[:, None, None]
    covariances, is_fixed = floored(scatter, settings.scale), is_empty | settings.fix_covariances
    covariances[is_fixed] = old.covariances[is_fixed]

    weights = old.weights
    is_free = ~np.broadcast_to(settings.fix_weights, len(old))
    shares = np.maximum(number[is_free], 1e-200)
    weights[is_free] = shares / shares.sum() * weights[is_free].sum()
    return Mixture.from_weights(weights, means, covariances)


def floored(covariances: Floats, scale: Floats) -> Floats:
    """The nearest covariances with no variance under the floor, in any direction."""
    units = np.outer(scale, scale)
    try:
        np.linalg.cholesky(covariances - np.diag(_VARIANCE_FLOOR * scale**2))
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariances / units)
        rebuilt = (axes * np.maximum(variances, _VARIANCE_FLOOR)[:, None, :]) @ axes.swapaxes(1, 2)
        return 0.5 * (rebuilt + rebuilt.swapaxes(1, 2)) * units
    return covariances
