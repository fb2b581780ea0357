import numpy as np
import pytest
from scipy import stats

from agnz.mixture import Mixture, Observations, condition
from agnz.mixture.em import Settings, WeightedRows, run_em
from agnz.mixture.gaussians import tilt
from agnz.mixture.posterior import Statistics, expectation
from agnz.mixture.refine import Refinement, Stratum, refine
from tests.mixture.problems import noisy_rows, random_mixture


def test_the_statistics_are_the_likelihoods_gradients():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 2, 3, spread=0.5)
    rows = Observations(*noisy_rows(rng, mixture, 50, missing=0.2))
    sums = expectation(mixture, rows, np.ones(50))
    in_means, in_covariances = 1e-6 * rng.normal(size=(2, 3)), 1e-6 * random_mixture(rng, 2, 3).covariances
    moved = Mixture(mixture.log_weights, mixture.means + in_means, mixture.covariances + in_covariances)
    gain = (condition(moved, rows).log_density - condition(mixture, rows).log_density).sum()
    assert gain == pytest.approx(
        (sums.pull * in_means).sum() + (sums.curvature * in_covariances).sum() / 2, rel=1e-3
    )


def test_refinement_moves_components_to_where_they_predict():
    """EM spends both components on two clumps in the last dimension, which says nothing of the first."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=6000)
    values = np.column_stack(
        [abs(x) + 0.1 * rng.normal(size=6000), x, rng.choice([-3, 3], 6000) + rng.normal(size=6000)]
    )
    sample = WeightedRows(Observations(values[:3000], np.zeros((3000, 3))), np.ones(3000))
    start = Mixture(np.zeros(2), [[1, -0.3, -3], [1, 0.3, 3]], [np.eye(3)] * 2).normalised()
    joint = run_em(start, sample, Settings(np.ones(3)), rng).mixture
    plan = Refinement([0], lambda _, n: np.zeros((n, 3), bool), steps=1500, focus=0.99, batch_size=300)
    refined = refine(joint, [Stratum(sample)], plan, rng, lambda: None)

    def error(mixture):
        found = condition(
            mixture, Observations(values[3000:] * [np.nan, 1, 1], np.zeros((3000, 3))), targets=[0]
        )
        return np.std((found.weights * found.mean[0]).sum(1) - values[3000:, 0])

    assert error(joint) > 0.55
    assert error(refined) < 0.2


def test_a_gaussian_tilt_is_the_known_posterior():
    mixture = random_mixture(np.random.default_rng(2), 3, 3, spread=0.3)
    tilted, origin = tilt(mixture, [1], lambda x: stats.norm.pdf(x[..., 0], 0.2, 0.7))
    exact = condition(
        mixture, Observations([[np.nan, 0.2, np.nan]], np.full((1, 3), 0.49)), targets=[0, 1, 2]
    )
    assert list(origin) == [0, 1, 2]
    np.testing.assert_allclose(tilted.normalised().weights, exact.weights[0], atol=1e-4)
    np.testing.assert_allclose(tilted.means.T, exact.mean[:, 0], atol=1e-3)
    np.testing.assert_allclose(
        np.diagonal(tilted.covariances, axis1=1, axis2=2).T, exact.variance[:, 0], atol=2e-3
    )


def gappy_problem(dims, conditioning=100.0, noise=0.01):
    rng = np.random.default_rng(dims)
    mixture = random_mixture(rng, 40, dims, conditioning, spread=0.3)
    values, noise = noisy_rows(rng, mixture, 300, missing=0.2, noise=noise)
    return mixture, Observations(values, noise, rng.random(values.shape) < 0.1), rng.uniform(0.5, 2, 300)


@pytest.mark.parametrize("dims", [3, 12, 24])
def test_the_statistics_match_numpy(dims):
    mixture, rows, weights = gappy_problem(dims)
    rows = Observations(rows.values[:20], rows.noise[:20])
    shares = condition(mixture, rows).weights * weights[:20, None]
    pull, curvature = np.zeros_like(mixture.means), np.zeros_like(mixture.covariances)
    for values, noise, share in zip(rows.values, rows.noise, shares, strict=True):
        pick = np.eye(dims)[~np.isnan(values)]
        inverse = pick.T @ np.linalg.inv(pick @ (mixture.covariances + noise) @ pick.T) @ pick
        gradient = np.matvec(inverse, np.nan_to_num(values) - mixture.means)
        pull += share[:, None] * gradient
        curvature += share[:, None, None] * (gradient[:, :, None] * gradient[:, None, :] - inverse)
    sums = expectation(mixture, rows, weights[:20])
    for found, expected in zip(sums[1:], [shares.sum(0), pull, curvature], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9 * abs(expected).max())


@pytest.mark.parametrize(
    ("dims", "conditioning", "noise"), [(3, 100, 0.01), (24, 100, 0.01), (8, 1e12, 1e-10)]
)
def test_single_precision_gives_the_same_step(dims, conditioning, noise):
    """The last problem is beyond single precision, and must be handed on to double."""
    mixture, rows, weights = gappy_problem(dims, conditioning, noise)
    single, double = (expectation(mixture, rows, weights, negligible=cut) for cut in (1e-6, 1e-14))
    assert single.log_likelihood == pytest.approx(double.log_likelihood, rel=1e-4)
    np.testing.assert_allclose(single.counts, double.counts, atol=5e-3)
    roots = np.linalg.cholesky(mixture.covariances)
    error = roots.mT @ (single.curvature - double.curvature) @ roots / (1 + double.counts[:, None, None])
    assert abs(error).max() < 0.01


def test_a_rows_own_priors_act_as_weights():
    mixture, rows, weights = gappy_problem(5)
    population, choices = np.arange(40) % 3, np.array([[0.0, 2.0, -1.0], [1.0, -np.inf, 0.5]])
    kind = np.arange(300) % 2
    together = expectation(mixture, rows, weights, population=population, log_factors=choices[kind])
    apart = [
        expectation(mixture.reweighted(factors[population]), rows[kind == k], weights[kind == k])
        for k, factors in enumerate(choices)
    ]
    for found, expected in zip(together, Statistics.total(apart), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)
