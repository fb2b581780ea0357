"""The errors of a stack, against what really changing the p(z) does to it."""

import numpy as np
import pytest
from scipy import stats

import agnz
from agnz.analysis.stacking import ModelError, Stack, bin_centres, correlation, standard_errors
from tests.analysis.samples import gaussian_prediction

EDGES = np.linspace(0, 3, 61)
MEANS = np.random.default_rng(0).normal(1.3, 0.3, (300, 1))
BINS = np.repeat(np.eye(4), 15, axis=0)


def binned(edges=EDGES):
    return np.diff(stats.norm.cdf(edges, MEANS, 0.2))


def stated(error):
    stack = Stack.of(np.ones(len(MEANS)), binned() @ BINS, binned())
    return standard_errors(stack.model_covariance(EDGES, BINS, error))


def random_functions(x, size):
    return np.random.default_rng(1).multivariate_normal(0 * x, size**2 * correlation(x, 0.5), 600)


def test_a_lean_matches_reweighted_rows():
    leaning = binned() * np.exp(random_functions(bin_centres(EDGES), 0.1))[:, None]
    stacks = (leaning / leaning.sum(axis=2, keepdims=True)).mean(axis=1) @ BINS
    np.testing.assert_allclose(stated(ModelError(0.1, 0, 0)), stacks.std(axis=0), rtol=0.1)


def test_a_shift_matches_moved_rows():
    edges = EDGES[::15]
    moved = np.expm1(np.log1p(edges) + random_functions(np.log1p(edges), 0.005))
    stacks = np.array([binned(each).mean(axis=0) for each in moved])
    np.testing.assert_allclose(stated(ModelError(0, 0, 0.005)), stacks.std(axis=0), rtol=0.1)


def test_a_path_has_the_scatter_of_its_sightlines(monkeypatch):
    monkeypatch.setattr(ModelError, "of", lambda meta: (ModelError(0, 0, 0), []))
    means = np.linspace(0.5, 1.1, 50)
    result = agnz.absorption(gaussian_prediction(means, 0.1), velocity=0)
    z = np.random.default_rng(0).normal(means, 0.1, (4000, 50))
    assert result.path_error == pytest.approx(np.clip(z - 0.4, 0, 0.6).sum(axis=1).std(), rel=0.05)
    assert result.in_band_error == pytest.approx(((z > 0.4) & (z < 1)).sum(axis=1).std(), rel=0.05)


def test_more_rows_do_not_shrink_the_error_of_the_model():
    few, many = (agnz.absorption(gaussian_prediction(np.tile([0.5, 0.9], n), 0.2)) for n in (400, 6000))
    assert many.path_error / many.path == pytest.approx(few.path_error / few.path, rel=0.1)


def test_an_unmeasured_model_gets_the_largest_error_and_says_so():
    error, notes = ModelError.of({"model": "mine", "training_rows": 400})
    assert (error.training_noise, len(notes)) == (0.05, 1)
    for name in ("radio", "quasar"):
        measured, notes = ModelError.of({"model": name})
        assert np.all(np.array(error) >= measured)
        assert not notes
