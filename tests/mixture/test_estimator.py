import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import agnz
from agnz import AgnzError, ExtremeDeconvolution
from agnz.mixture import Mixture
from tests.mixture.problems import noisy_rows, random_mixture

TRUTH = Mixture.from_weights(
    [0.3, 0.7], [[-2.0, 0.0, 1.0], [2.0, 1.0, -1.0]], [0.2 * np.eye(3) + 0.1, np.diag([0.3, 0.2, 0.4])]
)


def starting_at(mixture, **options):
    start = {f"{name}_init": getattr(mixture, name) for name in ("weights", "means", "covariances")}
    return ExtremeDeconvolution(len(mixture), **start, **{"reg_covar": 0, "tol": 0} | options)


def assert_recovers_truth(fit, atol=0.06):
    order = np.argsort(fit.means_[:, 0])
    np.testing.assert_allclose(fit.weights_[order], TRUTH.weights, atol=0.02)
    np.testing.assert_allclose(fit.means_[order], TRUTH.means, atol=atol)
    np.testing.assert_allclose(fit.covariances_[order], TRUTH.covariances, atol=atol)


@pytest.mark.parametrize("options", [{}, {"batch_size": 1000, "max_iter": 20}, {"validation_fraction": 0.2}])
def test_recovers_a_mixture_that_an_ordinary_fit_makes_too_wide(options):
    values, noise = noisy_rows(np.random.default_rng(0), TRUTH, 12000, missing=0.2, noise=0.6)
    assert_recovers_truth(ExtremeDeconvolution(2, random_state=0, **options).fit(values, noise))
    ordinary = GaussianMixture(2, random_state=0).fit(values[np.isfinite(values).all(1)])
    assert ordinary.covariances_.trace(axis1=1, axis2=2).min() > 1.8 * 0.9


def test_recovers_a_mixture_from_projections():
    rng = np.random.default_rng(1)
    projection = rng.normal(size=(8000, 2, 3))
    values = np.einsum("nij,nj->ni", projection, TRUTH.sample(8000, rng)[0]) + 0.2 * rng.normal(
        size=(8000, 2)
    )
    fit = ExtremeDeconvolution(2, random_state=0).fit(values, np.full((8000, 2), 0.04), projection=projection)
    assert_recovers_truth(fit)


def test_recovers_a_mixture_from_limits():
    rng = np.random.default_rng(2)
    values = TRUTH.sample(12000, rng)[0] + 0.2 * rng.normal(size=(12000, 3))
    depth = np.array([np.inf, 1.0, 1.0]) + 0.4 * rng.normal(size=values.shape)
    fit = ExtremeDeconvolution(2, random_state=0)
    assert_recovers_truth(
        fit.fit(np.minimum(values, depth), np.full(values.shape, 0.04), is_limit=values > depth)
    )


@pytest.mark.parametrize("options", [{"reg_covar": 0}, {}, {"fix_means": [True, False, False, True]}])
def test_plain_em_never_lowers_its_objective(options):
    rng = np.random.default_rng(3)
    values, noise = noisy_rows(rng, random_mixture(rng, 3, 4), 600, missing=0.2)
    noise[:, 0, :] = noise[:, :, 0] = 0
    fit = ExtremeDeconvolution(4, tol=0, max_iter=80, random_state=0, **options).fit(
        values, noise, rng.random(600)
    )
    assert fit.n_iter_ == 80 and not fit.converged_
    assert np.diff(fit.history_).min() > -1e-12
    assert fit.history_[-1] > fit.history_[0] + 0.01


@pytest.mark.filterwarnings("ignore:::astroML", "ignore::DeprecationWarning")
def test_one_step_equals_astroml():
    from astroML.density_estimation import XDGMM

    rng = np.random.default_rng(4)
    start = random_mixture(rng, 3, 4, spread=1.0)
    values, noise = noisy_rows(rng, random_mixture(rng, 3, 4, spread=1.0), 300)
    peer = XDGMM(3)
    peer.alpha, peer.mu, peer.V = start.weights, start.means.copy(), start.covariances.copy()
    peer._EMstep(values, noise)
    fit = starting_at(start, max_iter=1).fit(values, noise)
    for ours, theirs in [(fit.weights_, peer.alpha), (fit.means_, peer.mu), (fit.covariances_, peer.V)]:
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_the_same_seed_gives_the_same_model_on_any_number_of_threads():
    values, noise = noisy_rows(np.random.default_rng(5), TRUTH, 3000, missing=0.1)
    estimator = ExtremeDeconvolution(5, max_iter=5, n_init=2, batch_size=1000, random_state=1)
    first = clone(estimator).fit(values, noise)
    agnz.set_threads(1)
    try:
        np.testing.assert_array_equal(clone(estimator).fit(values, noise).covariances_, first.covariances_)
    finally:
        agnz.set_threads(None)
    assert not np.allclose(estimator.set_params(random_state=2).fit(values, noise).means_, first.means_)


def test_weights_count_as_repeats_and_warm_starts_continue():
    rng = np.random.default_rng(6)
    values, noise = noisy_rows(rng, TRUTH, 200)
    repeats = rng.integers(4, size=200)
    weighted = (
        starting_at(TRUTH, max_iter=2, warm_start=True)
        .fit(values, noise, repeats)
        .fit(values, noise, repeats)
    )
    repeated = starting_at(TRUTH, max_iter=4).fit(values.repeat(repeats, 0), noise.repeat(repeats, 0))
    np.testing.assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-12)


@pytest.mark.parametrize("name", ["weights", "means", "covariances"])
def test_fixed_parameters_stay(name):
    rng = np.random.default_rng(7)
    start = random_mixture(rng, 3, 3)
    fit = starting_at(start, max_iter=3, **{f"fix_{name}": [True, False, False]}).fit(
        *noisy_rows(rng, start, 200)
    )
    np.testing.assert_allclose(getattr(fit, f"{name}_")[0], getattr(start, name)[0], rtol=1e-13)
    assert not np.allclose(getattr(fit, f"{name}_")[1], getattr(start, name)[1])
    assert fit.weights_.sum() == pytest.approx(1)


def test_regularisation_follows_the_paper():
    values = np.random.default_rng(8).normal(size=(9, 2))
    fit = ExtremeDeconvolution(reg_covar=0.5, max_iter=2).fit(values)
    np.testing.assert_allclose(fit.covariances_[0], (9 * np.cov(values.T, bias=True) + 0.5 * np.eye(2)) / 10)


def test_split_and_merge_escapes_a_local_maximum():
    rng = np.random.default_rng(9)
    unit = np.tile(np.eye(2), (3, 1, 1))
    values = Mixture(np.zeros(3), [[0, 0], [40, 0], [52, 0]], unit).sample(900, rng)[0]
    stuck = starting_at(Mixture(np.zeros(3), [[-1, 0], [1, 0], [46, 0]], unit), tol=1e-5)
    assert np.sum(stuck.fit(values).means_[:, 0] > 20) == 1
    np.testing.assert_allclose(
        np.sort(stuck.set_params(split_merge=2).fit(values).means_[:, 0]), [0, 40, 52], atol=0.3
    )


def test_scores_and_bic_equal_scikit_learn_without_noise():
    values = TRUTH.sample(500, np.random.default_rng(10))[0]
    peer = GaussianMixture(2, reg_covar=0, tol=1e-12, random_state=0).fit(values)
    fit = starting_at(Mixture.from_weights(peer.weights_, peer.means_, peer.covariances_), tol=1e-9).fit(
        values
    )
    assert fit.converged_
    np.testing.assert_allclose(fit.score_samples(values), peer.score_samples(values), atol=1e-5)
    np.testing.assert_allclose(fit.predict_proba(values), peer.predict_proba(values), atol=1e-5)
    assert fit.bic(values) == pytest.approx(peer.bic(values))


def test_conditional_times_marginal_is_the_joint_and_draws_follow_it():
    fit = starting_at(TRUTH, max_iter=1, fix_weights=True, fix_means=True, fix_covariances=True).fit(
        np.eye(3)
    )
    split = fit.condition([1], [0.4]).score_samples([[-1, 0.2]]) + fit.marginal([1]).score_samples([[0.4]])
    assert split == pytest.approx(fit.score_samples([[-1, 0.4, 0.2]]))
    draws = fit.sample(5000, random_state=0)[0][:, 0]
    assert (
        stats.kstest(draws, lambda x: stats.norm.cdf(x[:, None], [-2, 2], 0.3**0.5) @ [0.3, 0.7]).pvalue
        > 0.01
    )


BASE = np.random.default_rng(11).normal(size=(60, 3))
SOME_HUGE = np.where(np.arange(60)[:, None] % 2, 1e12, 0.01) * np.ones(3)


@pytest.mark.parametrize("reg_covar", ["auto", 0])
@pytest.mark.parametrize(
    ("values", "noise"),
    [
        (np.repeat(BASE[:2], 30, axis=0), None),
        (np.ones((60, 3)), None),
        (BASE * [1, 0, 1] + 7.1, np.full((60, 3), 0.01)),
        (BASE * [1, 0, 1], None),
        (BASE[:, [0, 0, 1]], None),
        (BASE[:5], None),
        (BASE, np.full((60, 3), 1e12)),
        (BASE * SOME_HUGE**0.5, SOME_HUGE),
        (BASE * [1e-20, 1, 1e20], None),
    ],
)
def test_awkward_data_gives_a_valid_model(values, noise, reg_covar):
    fit = ExtremeDeconvolution(5, max_iter=30, reg_covar=reg_covar, random_state=0).fit(values, noise)
    assert fit.weights_.sum() == pytest.approx(1)
    assert np.isfinite(np.linalg.cholesky(fit.covariances_)).all()
    assert np.isfinite(fit.score_samples(values, noise)).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((BASE[:2],), "more components"),
        ((BASE[:0],), "0 sample"),
        ((BASE[:, 0],), "2D array"),
        ((BASE[:, :1], np.ones(60)), "shape"),
        ((BASE, np.ones((60, 2))), "shape"),
        ((BASE * [1, np.inf, 1],), "infinite"),
        ((BASE * [1, np.nan, 1],), "column 1"),
        ((BASE, -np.ones((60, 3))), "negative variance"),
        ((BASE, np.full((60, 3), np.nan)), "Xcov is NaN"),
        ((BASE, np.tile(2 - np.eye(3), (60, 1, 1))), "semi-definite"),
        ((BASE, None, np.zeros(60)), "sample_weight"),
    ],
)
def test_a_bad_call_names_its_cause(arguments, cause):
    with pytest.raises(AgnzError, match=cause):
        ExtremeDeconvolution(3).fit(*arguments)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_the_checks_of_scikit_learn():
    check_estimator(ExtremeDeconvolution())


def test_a_search_scores_with_the_noise_or_refuses():
    rng = np.random.default_rng(12)
    noise = rng.choice([0.02, 2.0], (600, 1), p=[0.3, 0.7]) * np.ones(2)
    values = rng.choice([-1, 1], (600, 1)) + np.sqrt(noise + 0.01) * rng.normal(size=noise.shape)
    search = GridSearchCV(ExtremeDeconvolution(random_state=0), {"n_components": [1, 2]}, cv=3)
    scores = search.fit(values, noise).cv_results_["mean_test_score"]
    assert search.best_params_ == {"n_components": 2}
    with config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(search.fit(values, Xcov=noise).cv_results_["mean_test_score"], scores)
    with pytest.raises(ValueError, match="would score the rows without their Xcov"):
        search.fit(values, Xcov=noise)


def test_a_pipeline_may_not_scale_rows_apart_from_their_noise():
    noise = np.full(BASE.shape, 0.1)
    pipeline = make_pipeline(StandardScaler(), ExtremeDeconvolution())
    for call in (
        lambda: pipeline.fit(BASE, noise),
        lambda: pipeline.fit(BASE, extremedeconvolution__Xcov=noise),
        lambda: pipeline.fit(BASE).predict_proba(BASE, Xcov=noise),
    ):
        with pytest.raises(AgnzError, match="transforms X but not its noise"):
            call()
    assert np.isfinite(
        make_pipeline("passthrough", ExtremeDeconvolution()).fit(BASE, noise).score(BASE, noise)
    )


def test_swapped_columns_are_refused():
    values = pd.DataFrame(BASE, columns=list("abc"))
    fit = ExtremeDeconvolution().fit(values, values**2)
    with pytest.raises(AgnzError, match="same order"):
        fit.score(values[list("bac")])
    with pytest.raises(AgnzError, match="have the order"):
        fit.score(values, values[list("bac")] ** 2)
