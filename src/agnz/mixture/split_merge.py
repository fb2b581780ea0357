"""Escape from a local maximum by merging two components and splitting a third (Ueda et al. 2000)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from agnz.mixture.em import Fit, Sample, Settings, log_prior, run_em
from agnz.mixture.gaussians import Mixture
from agnz.mixture.posterior import condition
from agnz.mixture.start import thinned

_PARTIAL_PASSES = 20


def objective(mixture: Mixture, sample: Sample, settings: Settings) -> float:
    return sample.mean_log_density(mixture) + log_prior(mixture, settings) / float(sample.weights.sum())


def split_and_merge(
    fit: Fit,
    sample: Sample,
    settings: Settings,
    rng: np.random.Generator,
    *,
    tries: int,
    held_out: Sample | None,
) -> Fit:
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


def _ranked_moves(mixture: Mixture, sample: Sample) -> Iterator[tuple[int, int, int]]:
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
