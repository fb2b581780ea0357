import numpy as np
import pytest
from scipy import stats

from agnz.mixture import Mixture, Observations, condition
from agnz.mixture.em import Sample, Settings, run_em
from agnz.mixture.refine import Refinement, Stratum, refine
from agnz.mixture.statistics import expectation
from agnz.mixture.tilt import tilt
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
    sample = Sample(Observations(values[:3000], np.zeros((3000, 3))), np.ones(3000))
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
