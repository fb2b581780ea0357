"""Random mixtures and rows for the tests."""

import numpy as np

from agnz.mixture import Mixture


def random_covariances(rng, count, dims, condition=10.0):
    axes = np.linalg.qr(rng.normal(size=(count, dims, dims)))[0]
    return (axes * np.geomspace(1, 1 / condition, dims)) @ axes.swapaxes(1, 2)


def random_mixture(rng, components, dims, condition=10.0, spread=2.0):
    weights = rng.dirichlet(np.full(components, 5.0))
    means = spread * rng.normal(size=(components, dims))
    return Mixture.from_weights(weights, means, random_covariances(rng, components, dims, condition))


def noisy_rows(rng, mixture, n, *, missing=0.0, noise=0.3):
    """Values with NaN gaps, and full noise covariances."""
    covariances = noise * rng.uniform(0.3, 1.7, (n, 1, 1)) * random_covariances(rng, n, mixture.dims, 3.0)
    scatter = np.einsum("nij,nj->ni", np.linalg.cholesky(covariances), rng.normal(size=(n, mixture.dims)))
    values = mixture.sample(n, rng)[0] + scatter
    values[rng.random(values.shape) < missing] = np.nan
    return values, covariances
