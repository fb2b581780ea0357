"""Expectation-maximisation: where it starts, its passes, and its escape from local maxima."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.mixture.gaussians import Mixture
from agnz.mixture.observations import Observations
from agnz.mixture.posterior import condition, expectation, posterior_moments

# No variance falls below this share of the data's, so exact or repeated rows cannot make one singular.
_VARIANCE_FLOOR = 1e-12
_EMPTY = 1e-12


class WeightedRows(NamedTuple):
    """Rows with their weights."""

    observations: Observations
    weights: Floats

    def take(self, rows: np.ndarray) -> WeightedRows:
        return WeightedRows(self.observations[rows], self.weights[rows])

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


class EMResult(NamedTuple):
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
    sample: WeightedRows,
    settings: Settings,
    rng: np.random.Generator,
    *,
    held_out: WeightedRows | None = None,
    on_pass: Callable[[], object] | None = None,
) -> EMResult:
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
    return EMResult(best, history, stalled >= patience)


def _plain_passes(
    mixture: Mixture, sample: WeightedRows, settings: Settings
) -> Iterator[tuple[Mixture, float]]:
    total = float(sample.weights.sum())
    while True:
        moments, objective = _expect(mixture, sample, settings, total)
        objective += log_prior(mixture, settings) / total
        mixture = _maximise(mixture, moments, settings)
        yield mixture, objective


def _batch_passes(
    mixture: Mixture, sample: WeightedRows, settings: Settings, rng: np.random.Generator
) -> Iterator[tuple[Mixture, float]]:
    """Stepwise EM (Cappe & Moulines 2009): long steps at first, then short ones to average the noise."""
    n, total = len(sample.weights), float(sample.weights.sum())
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


def _expect(
    mixture: Mixture, sample: WeightedRows, settings: Settings, total: float
) -> tuple[_Moments, float]:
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


_MAX_ROWS = 20_000
_LLOYD_STEPS = 8


def thinned(sample: WeightedRows, rng: np.random.Generator, size: int = _MAX_ROWS) -> WeightedRows:
    """At most `size` random rows, in their order."""
    rows = np.flatnonzero(sample.weights)
    return sample.take(rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False)))


def rough_gaussian(sample: WeightedRows) -> Mixture:
    """A diagonal Gaussian of about the data's place and size, which very noisy values do not sway."""
    rows = sample.observations
    noise = rows.noise if rows.noise.ndim == 2 else np.diagonal(rows.noise, axis1=1, axis2=2)
    if rows.projection is not None:
        is_seen = ~np.isnan(rows.values)
        matrix, values = rows.projection[is_seen], rows.values[is_seen]
        centre = np.linalg.lstsq(matrix, values)[0]
        variance = np.mean((values - matrix @ centre) ** 2) / np.mean((matrix**2).sum(1))
        return Mixture(np.zeros(1), centre[None], (variance or 1.0) * np.eye(rows.dims)[None])
    mean, variances = np.zeros(rows.dims), np.ones(rows.dims)
    for dim in range(rows.dims):
        if (is_seen := ~np.isnan(rows.values[:, dim])).any():
            values, errors = rows.values[is_seen, dim], noise[is_seen, dim]
            values = values[
                errors <= 100 * np.quantile(errors, 0.25) + np.median(abs(values - np.median(values))) ** 2
            ]
            mean[dim] = values.mean()
            variances[dim] = values.var() if np.ptp(values) else 1.0
    return Mixture(np.zeros(1), mean[None], np.diag(variances)[None])


def spread_of(gaussian: Mixture) -> Floats:
    return np.sqrt(np.diagonal(gaussian.covariances[0]))


def one_gaussian(sample: WeightedRows, rng: np.random.Generator) -> Mixture:
    """The single Gaussian that fits the rows, whatever their subsets."""
    sample = thinned(sample, rng, 2000)
    sample = WeightedRows(
        replace(sample.observations, subset=None, members=None), sample.weights / sample.weights.mean()
    )
    rough = rough_gaussian(sample)
    settings = Settings(
        spread_of(rough), max_iter=40, tol=1e-4, prior_covariance=rough.covariances, prior_rows=0.1
    )
    return run_em(rough, sample, settings, rng).mixture


def clustered_start(
    sample: WeightedRows, components: int, rng: np.random.Generator, *, emphasis: Floats | float = 0.0
) -> Mixture:
    """k-means on whitened rows. `emphasis` (D,) adds weight to dimensions that should be cut finely."""
    sample = thinned(sample, rng)
    overall = one_gaussian(sample, rng)
    rows = replace(sample.observations, subset=None, members=None)
    filled = condition(overall, rows, targets=range(overall.dims))
    points, doubt = filled.mean[:, :, 0].T, filled.variance[:, :, 0].T

    centred = points - overall.means
    whitened = np.linalg.solve(np.linalg.cholesky(overall.covariances[0]), centred.T).T
    labels = _k_means(
        np.hstack([whitened, centred * emphasis / spread_of(overall)]), sample.weights, components, rng
    )

    weights = sample.weights / sample.weights.mean()
    # One imagined row keeps a tiny or empty cluster's covariance sensible.
    imagined = overall.covariances[0] / components ** (2 / overall.dims)
    numbers, means, covariances = [], [], []
    for label in range(components):
        own, share = points[labels == label], weights[labels == label]
        mean = np.average(own, axis=0, weights=share) if len(own) else overall.means[0]
        scatter = (own - mean).T * share @ (own - mean) + 0.1 * np.diag(share @ doubt[labels == label])
        numbers.append(share.sum() + 1)
        means.append(mean)
        covariances.append((scatter + imagined) / numbers[-1])
    start = Mixture(np.log(numbers), np.array(means), floored(np.array(covariances), spread_of(overall)))
    return start.normalised()


def _k_means(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    from scipy.cluster.vq import vq
    from sklearn.cluster import kmeans_plusplus

    seed = int(rng.integers(2**31))
    centres = kmeans_plusplus(points, min(count, len(points)), sample_weight=weights, random_state=seed)[0]
    for _ in range(_LLOYD_STEPS):
        labels = vq(points, centres, check_finite=False)[0]
        totals = np.bincount(labels, weights, len(centres))[:, None]
        sums = np.transpose([np.bincount(labels, weights * column, len(centres)) for column in points.T])
        np.divide(sums, totals, out=centres, where=totals > 0)
    return np.asarray(labels)


_PARTIAL_PASSES = 20


def objective(mixture: Mixture, sample: WeightedRows, settings: Settings) -> float:
    return sample.mean_log_density(mixture) + log_prior(mixture, settings) / float(sample.weights.sum())


def split_and_merge(
    fit: EMResult,
    sample: WeightedRows,
    settings: Settings,
    rng: np.random.Generator,
    *,
    tries: int,
    held_out: WeightedRows | None,
) -> EMResult:
    """Keep moves that raise the objective, until the `tries` most promising ones all fail."""

    def score(mixture: Mixture) -> float:
        return (
            objective(mixture, sample, settings) if held_out is None else held_out.mean_log_density(mixture)
        )

    k = len(fit.mixture)
    is_fixed = np.zeros(k, bool) | settings.fix_weights | settings.fix_means | settings.fix_covariances
    best = score(fit.mixture)
    # More moves than components would only be chasing the slow tail of EM.
    for _ in range(k):
        moves = (
            move
            for move in _ranked_moves(fit.mixture, thinned(sample, rng))
            if not is_fixed[list(move)].any()
        )
        for move in islice(moves, tries):
            rest = ~np.isin(np.arange(k), move)
            partial = replace(
                settings, max_iter=_PARTIAL_PASSES, fix_weights=rest, fix_means=rest, fix_covariances=rest
            )
            settled = run_em(_moved(fit.mixture, *move), sample, partial, rng).mixture
            trial = run_em(settled, sample, settings, rng, held_out=held_out)
            if (trial_score := score(trial.mixture)) > best + 10 * settings.tol:
                fit, best = trial, trial_score
                break
        else:
            break
    return fit


def _ranked_moves(mixture: Mixture, sample: WeightedRows) -> Iterator[tuple[int, int, int]]:
    """Pairs that share the most rows, each with the two components whose rows are the least likely."""
    posterior = condition(mixture, sample.observations)
    shares = posterior.weights * sample.weights[:, None]
    overlap = shares.T @ posterior.weights
    norms = np.sqrt(np.diagonal(overlap)) + 1e-100
    misfit = -posterior.log_density @ shares / (shares.sum(0) + 1e-100)
    first, second = np.triu_indices(len(mixture), 1)
    for pair in np.argsort(-(overlap / norms / norms[:, None])[first, second]):
        merged = int(first[pair]), int(second[pair])
        for split in islice((int(k) for k in np.argsort(-misfit) if k not in merged), 2):
            yield *merged, split


def _moved(mixture: Mixture, keep: int, freed: int, split: int) -> Mixture:
    weights, means, covariances = mixture.weights, mixture.means.copy(), mixture.covariances.copy()
    pair = [keep, freed]
    means[keep] = np.average(means[pair], axis=0, weights=weights[pair])
    covariances[keep] = np.average(covariances[pair], axis=0, weights=weights[pair])
    weights[keep] = weights[pair].sum()

    variances, axes = np.linalg.eigh(covariances[split])
    step = 0.7 * np.sqrt(variances[-1]) * axes[:, -1]
    halves = [freed, split]
    means[halves] = means[split] + [step, -step]
    covariances[halves] = covariances[split] - np.outer(step, step)
    weights[halves] = weights[split] / 2
    return Mixture.from_weights(weights, means, covariances)
