"""Extreme deconvolution as a scikit-learn estimator."""

import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.mixture.em import (
    Settings,
    WeightedRows,
    clustered_start,
    objective,
    rough_gaussian,
    run_em,
    split_and_merge,
    spread_of,
    thinned,
)
from agnz.mixture.gaussians import MAX_COMPONENTS, Mixture
from agnz.mixture.observations import Observations
from agnz.mixture.posterior import condition

_LARGEST = 1e100
_ROWS_AT_ONCE = 16_384
_ROW_METADATA = {"Xcov": True, "projection": True, "is_limit": True, "sample_weight": True}


class ExtremeDeconvolution(DensityMixin, BaseEstimator):
    """A Gaussian mixture for the noise-free distribution behind noisy rows (Bovy, Hogg & Roweis 2011).

    Methods take `X` (n, d), where NaN is missing, and `Xcov`: (n, d) variances, (n, d, d) covariances,
    or None for exact rows. A variance of 0 marks an exact value. By keyword they take `projection`
    (n, d, D), where row r measures `projection[r] @ x`, and `is_limit` (n, d), set where the
    measurement is only known to exceed X. Masked cells are missing.

    `fit` and `score` take the noise as their second argument too, where scikit-learn passes `y`. That is
    how it reaches both in `GridSearchCV(...).fit(X, Xcov)`.

    Parameters
    ----------
    max_iter, tol : passes over the rows, and the gain in mean log likelihood that ends them (0: never).
    reg_covar : w of the paper's section 4.1, one value or one for each dimension: a covariance is
        (scatter + w) / (rows + 1). "auto" is a thousandth of the data's variance; 0 turns it off.
    batch_size : rows for each update of mini-batch EM; None is plain EM.
    n_init : restarts, of which the best is kept.
    split_merge : split-and-merge moves that must fail in a row before the search ends.
    validation_fraction, n_iter_no_change : the share of rows to hold out, and the passes without a
        gain on them before stopping.
    weights_init, means_init, covariances_init : (K,), (K, D) and (K, D, D) starting values.
    fix_weights, fix_means, fix_covariances : hold these at their start; one flag, or K.
    warm_start : continue from the last fit.

    Attributes
    ----------
    weights_, means_, covariances_, mixture_ : the fitted mixture.
    converged_, n_iter_, history_ : whether `tol` was met, the passes, and the objective before each.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(0, 5, (10_000, 1))  # a spread of 3, with errors of 4
    >>> fit = agnz.ExtremeDeconvolution(1).fit(X, np.full_like(X, 4**2))
    >>> round(fit.covariances_.item() ** 0.5)
    3
    """

    __metadata_request__fit = _ROW_METADATA
    __metadata_request__score = _ROW_METADATA

    def __init__(
        self,
        n_components: int = 1,
        *,
        max_iter: int = 100,
        tol: float = 1e-5,
        reg_covar: ArrayLike = "auto",
        batch_size: int | None = None,
        n_init: int = 1,
        split_merge: int = 0,
        validation_fraction: float = 0.0,
        n_iter_no_change: int = 10,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
        fix_weights: ArrayLike = False,
        fix_means: ArrayLike = False,
        fix_covariances: ArrayLike = False,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.reg_covar = reg_covar
        self.batch_size = batch_size
        self.n_init = n_init
        self.split_merge = split_merge
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.weights_init = weights_init
        self.means_init = means_init
        self.covariances_init = covariances_init
        self.fix_weights = fix_weights
        self.fix_means = fix_means
        self.fix_covariances = fix_covariances
        self.warm_start = warm_start
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        Xcov: ArrayLike | None = None,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> Self:
        """Fit the mixture. `y` may hold the noise, in place of `Xcov`; class labels there are ignored."""
        if any(given is not None for given in (Xcov, projection, is_limit)):
            _refuse_unrouted_search()
        rng = np.random.default_rng(self.random_state)
        is_warm = self.warm_start and hasattr(self, "mixture_")
        rows = self._rows(X, _noise(y, Xcov), projection, is_limit, reset=not is_warm)
        sample, held_out = WeightedRows(rows, _checked_weights(sample_weight, len(rows))), None
        self._check_parameters(sample)
        if self.validation_fraction:
            is_held = rng.permutation(len(rows)) < max(1, self.validation_fraction * len(rows))
            sample, held_out = sample.take(~is_held), sample.take(is_held)
            self._check_parameters(sample)
        settings = self._settings(spread_of(rough_gaussian(thinned(sample, rng))))

        starts = [self.mixture_] if is_warm else [self._start(sample, rng) for _ in range(self.n_init)]
        fits = [run_em(start, sample, settings, rng, held_out=held_out) for start in starts]
        fit = fits[0]
        if len(fits) > 1:
            fit = max(fits, key=lambda fit: objective(fit.mixture, held_out or sample, settings))
        if self.split_merge:
            fit = split_and_merge(fit, sample, settings, rng, tries=self.split_merge, held_out=held_out)
        self.history_, self.n_iter_, self.converged_ = np.array(fit.history), len(fit.history), fit.converged
        return self._holding(fit.mixture)

    def score_samples(
        self,
        X: ArrayLike,
        Xcov: ArrayLike | None = None,
        *,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> Floats:
        """The log density of each row, under the mixture convolved with that row's noise."""
        rows = self._rows(X, Xcov, projection, is_limit)
        return condition(self.mixture_, rows, components=False).log_density

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        Xcov: ArrayLike | None = None,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> float:
        """The mean of `score_samples`. The arguments are those of `fit`."""
        scores = self.score_samples(X, _noise(y, Xcov), projection=projection, is_limit=is_limit)
        return float(np.average(scores, weights=_checked_weights(sample_weight, len(scores))))

    def predict_proba(
        self,
        X: ArrayLike,
        Xcov: ArrayLike | None = None,
        *,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> Floats:
        """The probability (n, K) that each component gave each row."""
        rows = self._rows(X, Xcov, projection, is_limit)
        return condition(self.mixture_, rows).weights

    def predict(
        self,
        X: ArrayLike,
        Xcov: ArrayLike | None = None,
        *,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> Ints:
        """The most probable component of each row."""
        return np.asarray(
            self.predict_proba(X, Xcov, projection=projection, is_limit=is_limit).argmax(axis=1)
        )

    def bic(
        self,
        X: ArrayLike,
        Xcov: ArrayLike | None = None,
        *,
        projection: ArrayLike | None = None,
        is_limit: ArrayLike | None = None,
    ) -> float:
        """The Bayesian information criterion, counting only the free parameters; lower is better."""
        log_density = self.score_samples(X, Xcov, projection=projection, is_limit=is_limit)
        k, d = self.means_.shape
        weights, means, covariances = (k - flags.sum() for flags in self._fixed(k).values())
        parameters = max(weights - 1, 0) + means * d + covariances * d * (d + 1) / 2
        return float(parameters * np.log(len(log_density)) - 2 * log_density.sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Floats, Ints]:
        """Noise-free draws (n, D), and the component of each."""
        check_is_fitted(self)
        seed = self.random_state if random_state is None else random_state
        return self.mixture_.sample(n_samples, np.random.default_rng(seed))

    def marginal(self, dims: Sequence[int]) -> ExtremeDeconvolution:
        """A fitted estimator over `dims` alone."""
        check_is_fitted(self)
        return self._derived(self.mixture_.marginal(dims))

    def condition(self, dims: Sequence[int], values: Sequence[float]) -> ExtremeDeconvolution:
        """A fitted estimator over the other dimensions, given exact `values` of `dims`.

        For many noisy rows at once, use `agnz.mixture.condition(self.mixture_, ...)`.
        """
        check_is_fitted(self)
        return self._derived(self.mixture_.given(dims, values))

    def _rows(
        self,
        X: ArrayLike,
        noise: ArrayLike | None,
        projection: ArrayLike | None,
        is_limit: ArrayLike | None,
        *,
        reset: bool = False,
    ) -> Observations:
        """A user's arrays, checked, since the kernels trust what they are given."""
        if not reset:
            check_is_fitted(self)
        if any(given is not None for given in (noise, projection, is_limit)):
            _refuse_transformed_rows()
        names = list(getattr(X, "columns", ()))
        for other in (list(getattr(given, "columns", ())) for given in (noise, is_limit)):
            if other != names and set(other) == set(names):
                raise AgnzError(f"X has the columns {names}, but its noise or limits have the order {other}")
        try:
            values = (
                validate_data(
                    self,
                    _as_floats(X) if np.ma.isMaskedArray(X) else X,
                    reset=reset,
                    dtype=np.float64,
                    ensure_all_finite=False,
                )
                if projection is None
                else _as_floats(X)
            )
        except ValueError as error:
            raise AgnzError(str(error)) from None
        rows = Observations(
            values,
            np.zeros(values.shape) if noise is None else _as_floats(noise),
            None if is_limit is None else np.asarray(is_limit),
            projection=None if projection is None else _as_floats(projection),
        )
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            _check(rows[start : start + _ROWS_AT_ONCE], start)
        return rows

    def _holding(self, mixture: Mixture) -> Self:
        self.mixture_: Mixture = mixture
        self.weights_, self.means_, self.covariances_ = mixture.weights, mixture.means, mixture.covariances
        self.n_features_in_ = mixture.dims
        return self

    def _derived(self, mixture: Mixture) -> ExtremeDeconvolution:
        return ExtremeDeconvolution(len(mixture), random_state=self.random_state)._holding(mixture)

    def _check_parameters(self, sample: WeightedRows) -> None:
        for name in ("n_components", "max_iter", "n_init", "n_iter_no_change", "batch_size"):
            value = getattr(self, name)
            if not (name == "batch_size" and value is None) and not (
                isinstance(value, int | np.integer) and value > 0
            ):
                raise AgnzError(f"{name} must be a positive whole number, not {value!r}")
        if self.n_components > MAX_COMPONENTS:
            raise AgnzError(f"n_components is {self.n_components}; the limit is {MAX_COMPONENTS}")
        if not 0 <= self.validation_fraction < 1:
            raise AgnzError(f"validation_fraction must be in [0, 1), not {self.validation_fraction}")
        if (n := np.count_nonzero(sample.weights)) < self.n_components:
            raise AgnzError(
                f"there are more components ({self.n_components}) than rows to fit ({n}); lower n_components"
            )
        if (is_empty := np.isnan(sample.observations.values).all(axis=0)).any():
            raise AgnzError(f"column {is_empty.argmax()} of X is NaN in every row; leave it out")

    def _fixed(self, k: int) -> dict[str, Any]:
        names = ("fix_weights", "fix_means", "fix_covariances")
        if any(np.shape(getattr(self, name)) not in ((), (k,)) for name in names):
            raise AgnzError(f"each of {', '.join(names)} must be one flag, or {k}")
        return {name: np.broadcast_to(getattr(self, name), k).astype(bool) for name in names}

    def _settings(self, scale: Floats) -> Settings:
        is_auto = isinstance(self.reg_covar, str) and self.reg_covar == "auto"
        added = 1e-3 * scale**2 if is_auto else _as_floats(self.reg_covar)
        if added.shape not in ((), scale.shape) or not (added >= 0).all():
            raise AgnzError(
                f'reg_covar must be "auto", a variance or {len(scale)} variances, not {self.reg_covar!r}'
            )
        prior = added * np.eye(len(scale))
        return Settings(
            scale,
            self.max_iter,
            self.tol,
            self.batch_size,
            prior,
            float(prior.any()),
            patience=self.n_iter_no_change,
            **self._fixed(self.n_components),
        )

    def _start(self, sample: WeightedRows, rng: np.random.Generator) -> Mixture:
        k, d = self.n_components, sample.observations.dims
        shapes = {"weights": (k,), "means": (k, d), "covariances": (k, d, d)}
        given = {
            name: _as_floats(value) for name in shapes if (value := getattr(self, f"{name}_init")) is not None
        }
        for name, value in given.items():
            if value.shape != shapes[name] or not np.isfinite(value).all():
                raise AgnzError(
                    f"{name}_init must be finite, with shape {shapes[name]}; its shape is {value.shape}"
                )
        if len(given) < len(shapes):
            found = clustered_start(sample, k, rng)
            given = {name: getattr(found, name) for name in shapes} | given
        start = Mixture.from_weights(**given | {"weights": np.maximum(given["weights"], 0)})
        if not (np.isfinite(start.log_weights).all() and start.is_positive_definite()):
            raise AgnzError("weights_init must be positive, and covariances_init positive definite")
        return start.normalised()


def _noise(y: ArrayLike | None, Xcov: ArrayLike | None) -> ArrayLike | None:
    """Scikit-learn's tools pass class labels as `y`, even to estimators that have no use for them."""
    if y is None or (np.asarray(y).ndim == 1 and np.asarray(y).dtype.kind != "f"):
        return Xcov
    if Xcov is not None:
        raise AgnzError("the noise is given twice: as the second argument, and as Xcov=")
    return y


def _callers() -> Iterator[FrameType]:
    """The frames of scikit-learn that led straight here. It gives an estimator no other way to ask."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sklearn."):
            yield frame
        elif module != __name__:
            return


def _refuse_unrouted_search() -> None:
    """Without metadata routing, a search gives its keywords to `fit` and not to `score`."""
    is_searching = any("model_selection" in frame.f_globals["__name__"] for frame in _callers())
    if is_searching and not get_config()["enable_metadata_routing"]:
        raise AgnzError(
            "this cross-validation would score the rows without their Xcov, projection or is_limit. Pass "
            "the noise as the second argument, as in search.fit(X, Xcov), or first call "
            "sklearn.set_config(enable_metadata_routing=True)"
        )


def _refuse_transformed_rows() -> None:
    """A pipeline's earlier steps change X, and leave its noise as it was."""
    for frame in _callers():
        owner = frame.f_locals.get("self")
        if isinstance(owner, Pipeline) and any(
            step not in (None, "passthrough") for _, step in owner.steps[:-1]
        ):
            raise AgnzError(
                "the pipeline transforms X but not its noise. Leave the earlier steps out, or "
                "transform X and Xcov yourself"
            )


def _as_floats(array: ArrayLike) -> Floats:
    """float64, with NaN for masked cells."""
    if np.ma.isMaskedArray(array):
        return np.ma.filled(np.ma.asarray(array, np.float64), np.nan)
    return np.asarray(array, np.float64)


def _check(rows: Observations, start: int) -> None:
    def refuse(is_bad: Bools, problem: str) -> None:
        if is_bad.any():
            raise AgnzError(f"row {start + np.argwhere(is_bad)[0, 0]} {problem}")

    is_seen = ~np.isnan(rows.values)
    refuse(abs(rows.values) > _LARGEST, "of X is infinite or over 1e100; use NaN for a missing value")
    if rows.projection is not None:
        refuse(is_seen[:, :, None] & ~np.isfinite(rows.projection), "of the projection is not finite")
    is_full = rows.noise.ndim == 3
    noise = np.where(is_seen[:, :, None] & is_seen[:, None, :] if is_full else is_seen, rows.noise, 0.0)
    refuse(~(abs(noise) <= _LARGEST), "of Xcov is NaN, infinite or over 1e100 where X has a value")
    variances = np.diagonal(noise, axis1=1, axis2=2) if is_full else noise
    refuse(variances < 0, "of Xcov has a negative variance")
    if is_full:
        errors = np.sqrt(np.where(variances > 0, variances, 1e-200))
        correlations = noise / errors[:, :, None] / errors[:, None, :]
        refuse(abs(correlations - correlations.swapaxes(1, 2)) > 1e-5, "of Xcov is not symmetric")
        try:
            np.linalg.cholesky(correlations + 1e-5 * np.eye(is_seen.shape[1]))
        except np.linalg.LinAlgError:
            refuse(np.linalg.eigvalsh(correlations) < -1e-6, "of Xcov is not positive semi-definite")


def _checked_weights(weights: ArrayLike | None, n: int) -> Floats:
    """Weights whose positive ones average 1, so that their scale does not alter the regularisation."""
    if weights is None:
        return np.ones(n)
    floats = _as_floats(weights)
    if floats.shape != (n,):
        raise AgnzError(f"sample_weight must have shape {(n,)}, not {floats.shape}")
    if not (np.isfinite(floats).all() and (floats >= 0).all() and floats.any()):
        raise AgnzError("sample_weight must be finite, not negative, and not all zero")
    return floats / floats[floats > 0].mean()
