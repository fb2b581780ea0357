import numpy as np
import pytest
from scipy import special, stats

import agnz
from agnz.mixture import Mixture, Observations, condition, distil
from tests.mixture.problems import noisy_rows, random_mixture


def by_scipy(mixture, value, noise, projection=None):
    """Log joint, and the mean and variance of dimension 0, for each component."""
    seen = ~np.isnan(value)
    matrix = (np.eye(mixture.dims) if projection is None else projection)[seen]
    for log_weight, mean, covariance in zip(
        mixture.log_weights, mixture.means, mixture.covariances, strict=True
    ):
        if not seen.any():
            yield log_weight, mean[0], covariance[0, 0]
            continue
        total = matrix @ covariance @ matrix.T + noise[np.ix_(seen, seen)]
        cross = matrix @ covariance[0]
        slope = np.linalg.solve(total, cross)
        yield (
            log_weight + stats.multivariate_normal(matrix @ mean, total).logpdf(value[seen]),
            mean[0] + slope @ (value[seen] - matrix @ mean),
            covariance[0, 0] - slope @ cross,
        )


def assert_matches_scipy(mixture, observations, noise):
    posterior = condition(mixture, observations, targets=[0])
    for row, value in enumerate(observations.values):
        projection = None if observations.projection is None else observations.projection[row]
        log_joint, mean, variance = np.transpose(list(by_scipy(mixture, value, noise[row], projection)))
        assert posterior.log_density[row] == pytest.approx(special.logsumexp(log_joint), abs=1e-8)
        np.testing.assert_allclose(posterior.weights[row], special.softmax(log_joint), atol=1e-9)
        np.testing.assert_allclose(posterior.mean[0, row], mean, atol=1e-8)
        np.testing.assert_allclose(posterior.variance[0, row], variance, atol=1e-10)


@pytest.mark.parametrize("dims", [1, 2, 7, 14])
@pytest.mark.parametrize("conditioning", [10.0, 1e15])
@pytest.mark.parametrize("diagonal", [False, True])
def test_matches_scipy_with_missing_values(dims, conditioning, diagonal):
    rng = np.random.default_rng(dims)
    mixture = random_mixture(rng, 4, dims, conditioning)
    values, noise = noisy_rows(rng, mixture, 37, missing=0.3, noise=0.01)
    if diagonal:
        noise *= np.eye(dims)
    given = np.diagonal(noise, axis1=1, axis2=2).copy() if diagonal else noise.copy()
    given[np.isnan(values)] = np.nan
    assert_matches_scipy(mixture, Observations(values, given), noise)


def test_projections_match_scipy():
    rng = np.random.default_rng(0)
    values, noise = noisy_rows(rng, random_mixture(rng, 1, 3), 40, missing=0.2)
    observations = Observations(values, noise, projection=rng.normal(size=(40, 3, 5)))
    assert_matches_scipy(random_mixture(rng, 3, 5), observations, noise)


def test_a_single_limit_is_exact():
    rng = np.random.default_rng(1)
    mixture = random_mixture(rng, 3, 3, spread=0.7)
    noise = np.diag([0.0, 0.1, 0.2])
    limit = Observations(np.array([[np.nan, 0.4, 0.3]]), noise[None], np.array([[False, True, False]]))
    posterior = condition(mixture, limit, targets=[0])

    nodes, widths = np.polynomial.legendre.leggauss(80)
    terms = np.array([list(by_scipy(mixture, np.array([np.nan, 6.4 + 6 * x, 0.3]), noise)) for x in nodes])
    mass = 6 * widths[:, None] * np.exp(terms[..., 0])
    mean = np.average(terms[..., 1], axis=0, weights=mass)
    variance = np.average(terms[..., 2] + (terms[..., 1] - mean) ** 2, axis=0, weights=mass)
    assert posterior.log_density[0] == pytest.approx(np.log(mass.sum()))
    np.testing.assert_allclose(posterior.mean[0, 0], mean, rtol=1e-7)
    np.testing.assert_allclose(posterior.variance[0, 0], variance, rtol=1e-7)


@pytest.mark.parametrize("value", [1e3, -1e12, 1e140])
@pytest.mark.parametrize("as_limit", [False, True])
def test_an_outlier_gives_a_finite_answer(value, as_limit):
    mixture = random_mixture(np.random.default_rng(2), 5, 3)
    rows = Observations(np.array([[np.nan, value, 0.0]]), np.full((1, 3), 1e-4), np.array([[0, as_limit, 0]]))
    posterior = condition(mixture, rows, targets=[0])
    assert all(np.isfinite(field).all() for field in posterior)
    assert posterior.weights.sum() == pytest.approx(1)


def test_subsets_pick_components():
    rng = np.random.default_rng(3)
    mixture = random_mixture(rng, 5, 3)
    values, noise = noisy_rows(rng, mixture, 50)
    subset = rng.integers(2, size=50)
    both = condition(
        mixture, Observations(values, noise, subset=subset, members=np.array([[0, 1, 4], [3, 2, -1]]))
    )
    for index, components in enumerate([[0, 1, 4], [3, 2]]):
        alone = condition(mixture[components], Observations(values, noise)[subset == index])
        np.testing.assert_array_equal(both.log_density[subset == index], alone.log_density)


def test_a_row_does_not_depend_on_its_neighbours_or_the_threads():
    rng = np.random.default_rng(4)
    mixture = random_mixture(rng, 6, 8)
    values, noise = noisy_rows(rng, mixture, 5000, missing=0.3)
    rows = Observations(values, noise, rng.random(values.shape) < 0.2)
    together = condition(mixture, rows, targets=[0])
    agnz.set_threads(1)
    try:
        for part in (slice(7, 8), slice(100, 3000, 3)):
            apart = condition(mixture, rows[part], targets=[0])
            np.testing.assert_array_equal(apart.weights, together.weights[part])
            np.testing.assert_array_equal(apart.mean, together.mean[:, part])
    finally:
        agnz.set_threads(None)


def test_switched_off_components_and_no_rows():
    mixture = Mixture.from_weights([0.0, 1.0], np.zeros((2, 1)), np.array([[[0.0]], [[1.0]]]))
    posterior = condition(mixture, Observations(np.zeros((1, 1)), np.zeros((1, 1))))
    assert posterior.log_density[0] == pytest.approx(stats.norm.logpdf(0))
    assert condition(mixture, Observations(np.zeros((0, 1)), np.zeros((0, 1)))).weights.shape == (0, 2)


def test_distilling_joins_near_copies_and_keeps_the_moments():
    rng = np.random.default_rng(5)
    member = random_mixture(rng, 6, 3, spread=3.0)
    copies = [
        Mixture(member.log_weights, member.means + 0.01 * rng.normal(size=(6, 3)), member.covariances)
        for _ in range(4)
    ]
    average = Mixture.concatenate(copies).normalised()
    fewer, one = (distil(average, size, np.array([0.0, 0.01, np.inf])) for size in (6, 1))
    rows = Observations(*noisy_rows(rng, average, 200))
    assert len(fewer) == 6
    np.testing.assert_allclose(
        condition(fewer, rows).log_density, condition(average, rows).log_density, atol=0.02
    )
    between = np.cov(average.means.T, aweights=average.weights, ddof=0)
    np.testing.assert_allclose(one.means[0], average.weights @ average.means)
    np.testing.assert_allclose(
        one.covariances[0], between + np.tensordot(average.weights, average.covariances, 1)
    )
