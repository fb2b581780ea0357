"""Where EM begins: one Gaussian fills the gaps in the rows, and k-means divides them."""

from dataclasses import replace

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.mixture.em import Sample, Settings, floored, run_em
from agnz.mixture.gaussians import Mixture
from agnz.mixture.posterior import condition

_MAX_ROWS = 20_000
_LLOYD_STEPS = 8


def thinned(sample: Sample, rng: np.random.Generator, size: int = _MAX_ROWS) -> Sample:
    """At most `size` random rows, in their order."""
    rows = np.flatnonzero(sample.weights)
    return sample.take(rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False)))


def rough_gaussian(sample: Sample) -> Mixture:
    """A diagonal Gaussian of about the data's place and size, which very noisy values do not sway."""
    rows = sample.observations
    noise = rows.noise if rows.noise.ndim == 2 else np.diagonal(rows.noise, axis1=1, axis2=2)
    if rows.projection is not None:
        is_seen = ~np.isnan(rows.values)
        matrix, values = rows.projection[is_seen], rows.values[is_seen]
        mean = np.linalg.lstsq(matrix, values)[0]
        variance = np.mean((values - matrix @ mean) ** 2) / np.mean((matrix**2).sum(1))
        return Mixture(np.zeros(1), mean[None], (variance or 1.0) * np.eye(rows.dims)[None])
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


def one_gaussian(sample: Sample, rng: np.random.Generator) -> Mixture:
    """The single Gaussian that fits the rows, whatever their subsets."""
    sample = thinned(sample, rng)
    sample = Sample(
        replace(sample.observations, subset=None, members=None), sample.weights / sample.weights.mean()
    )
    rough = rough_gaussian(sample)
    settings = Settings(
        spread_of(rough), max_iter=40, tol=1e-4, prior_covariance=rough.covariances, prior_rows=0.1
    )
    return run_em(rough, sample, settings, rng).mixture


def clustered_start(
    sample: Sample, components: int, rng: np.random.Generator, *, emphasis: Floats | float = 0.0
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
