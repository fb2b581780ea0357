"""Each step against a library's or a plain implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from agnz.models import glowacki
from agnz.models.glowacki.classifiers import ColourDensity, DiscriminantClassifier
from agnz.models.glowacki.estimators import W1, W2, Z_MAX, NeighbourEstimator
from agnz.models.glowacki.largess import CENTRES

Z = np.linspace(0, 5, 60)
SHARES = np.array([[0.2, 0.3, 0.5]])


def cut_normal_cdf(means, sigmas):
    """(len(Z), *means.shape)"""
    z = Z.reshape(-1, *[1] * means.ndim)
    return stats.truncnorm.cdf(z, -means / sigmas, (Z_MAX - means) / sigmas, means, sigmas)


def test_the_spline_is_scipys_kde():
    rng = np.random.default_rng(0)
    colours = rng.multivariate_normal([2.5, 0.5], [[0.4, 0.1], [0.1, 0.06]], 200).T
    kde = stats.gaussian_kde(colours)
    points = np.hstack([colours, rng.uniform(-3, 8, (2, 2000))])
    expected = kde(points) / kde(np.mgrid[-1:6:100j, -1:3:100j].reshape(2, -1)).max()
    density = ColourDensity.fit(colours)
    assert_allclose(density(points), expected, atol=1e-5)
    assert_allclose(np.cov(density.draw(100_000, rng)), np.cov(colours) + kde.covariance, rtol=0.03)


def test_the_discriminant_is_scikit_learns_on_the_papers_five_features(simulated):
    magnitudes = simulated.magnitudes[:, :3]
    features = np.hstack([magnitudes, -np.diff(magnitudes)])
    expected = LinearDiscriminantAnalysis().fit(features, simulated.class_index).predict_proba(features)
    assert_allclose(DiscriminantClassifier.fit(simulated).classify(magnitudes)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("magnitude", "error"), [(14.31, 0.03), (16.2, 0.9), (8.0, 0.02), (17.99, 0.3)])
def test_binned_redshifts_are_the_full_sum_over_bins(magnitude, error):
    estimator = glowacki.load("glowacki2017").estimator
    weights = stats.norm.pdf(CENTRES, magnitude, min(error, 0.5))
    expected = cut_normal_cdf(estimator.means[W2], estimator.sigmas[W2]) @ SHARES[0] @ weights / weights.sum()
    pdf = estimator.pdf(W2, SHARES, np.array([magnitude]), np.array([error]))
    assert_allclose(pdf.cdf(Z)[0], expected, atol=2e-5)
    assert_allclose(pdf.class_share("qso"), 0.5, atol=1e-5)


@pytest.mark.parametrize("magnitude", [8.5, 13.77, 15.2, 17.9])
def test_neighbours_are_those_of_a_full_search(simulated, magnitude):
    nearest = np.array(
        [
            subset.z[np.argsort(np.abs(subset.magnitudes[:, 0] - magnitude))[:10]]
            for subset in simulated.by_class()
        ]
    )
    pdf = NeighbourEstimator.fit(simulated).pdf(W1, SHARES, np.array([magnitude]), np.array([0.1]))
    assert_allclose(
        pdf.cdf(Z)[0], cut_normal_cdf(nearest.mean(axis=1), nearest.std(axis=1)) @ SHARES[0], atol=1e-6
    )


@pytest.mark.parametrize("band", ["w1", "w2"])
@pytest.mark.parametrize("name", [*glowacki.TABLE_2, *glowacki.TABLE_4])
def test_relations_invert_within_their_ranges(name, band):
    relation = (glowacki.TABLE_2 | glowacki.TABLE_4)[name][band]
    z = np.array([0.15, 0.3, 0.5])
    assert_allclose(relation.redshift(relation.magnitude(z)), z)
    assert np.isnan(
        [*relation.magnitude([0, -1, 4.1, np.nan]), *relation.redshift([10.9, 16.6, np.nan])]
    ).all()


def test_inverses_match_the_printed_ones():
    assert_allclose(
        np.log10([glowacki.TABLE_2["lerg"]["w1"].redshift(14), glowacki.TABLE_2["qso"]["w2"].redshift(14)]),
        [1.34 - 0.74 * (46.13 - 2.72 * 14) ** 0.5, -4.43 + 1.79 * (-9.66 + 1.12 * 14) ** 0.5],
        atol=0.015,
    )
