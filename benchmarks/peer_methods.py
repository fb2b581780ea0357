"""Three published kinds of p(z) estimator, each tuned on a quarter of its training rows.

All three model u = ln(1 + z), scaled to [0, 1], which suits a sample of both galaxies and quasars better
than z. A trainer takes features and u, and gives a function from features and a number of points to p(u) on
that grid.
"""

import itertools
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from joblib import parallel_config
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from agnz.core.threads import thread_count

Estimator = Callable[[np.ndarray, int], np.ndarray]
GRID_POINTS = 301


def cdf_of(density: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """A row with no probability anywhere counts as uniform."""
    cdf = cumulative_trapezoid(np.nan_to_num(density) + 1e-30, grid, initial=0)
    return cdf / cdf[:, -1:]


def crps(cdf: np.ndarray, grid: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The integral of (F - step)^2 = F^2 - (2F - 1) step, with the step placed exactly."""
    below = cumulative_trapezoid(2 * cdf - 1, grid, initial=0)
    above = below[:, -1] - [np.interp(value, grid, row) for value, row in zip(truth, below, strict=True)]
    return np.trapezoid(cdf**2, grid) - above


def _on_threads(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with parallel_config("threading"):
            return function(*arguments)

    return call


def _split(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.random.default_rng(0).permutation(n_rows)
    return order[n_rows // 4 :], order[: n_rows // 4]


def _loss(density: np.ndarray, u: np.ndarray) -> float:
    grid = np.linspace(0, 1, density.shape[1])
    return float(crps(cdf_of(density, grid), grid, u).mean())


# One cosine to a thread: faster than the default of a pool of processes, each with threads of its own.
@_on_threads
def flexzboost(features: np.ndarray, u: np.ndarray) -> Estimator:
    """50 cosines. The trees, the bump threshold and the sharpening are tuned; then all rows are fitted."""
    from flexcode import FlexCodeModel
    from flexcode.regression_models import XGBoost

    fit, held = _split(len(u))
    models = []
    for depth, rate in ((4, 0.1), (8, 0.05)):
        trees = {"max_depth": depth, "learning_rate": rate, "objective": "reg:squarederror", "silent": 0}
        model = FlexCodeModel(XGBoost, 50, z_min=0, z_max=1, regression_params=trees | {"n_jobs": 1})
        model.fit(features[fit], u[fit])
        bumps, powers = np.linspace(0, 0.2, 6), np.linspace(0.8, 1.6, 5)
        model.tune(features[held], u[held], bumps, powers, n_grid=GRID_POINTS)
        models.append(model)
    best = min(models, key=lambda model: _loss(model.predict(features[held], GRID_POINTS)[0], u[held]))
    best.fit(features, u)
    return _on_threads(lambda new, points: best.predict(new, points)[0])


def normalising_flow(features: np.ndarray, u: np.ndarray) -> Estimator:
    """pzflow's default flow for u given the features, stopped when the held rows' loss stops falling."""
    import pandas
    from pzflow import Flow

    names = [f"x{place}" for place in range(features.shape[1])]
    frame = pandas.DataFrame(features, columns=names).assign(u=u)
    fit, held = _split(len(u))
    flow = Flow(["u"], conditional_columns=names)
    with redirect_stdout(sys.stderr):  # it announces that it has stopped
        flow.train(frame.iloc[fit], val_set=frame.iloc[held], epochs=200, batch_size=256, patience=20)

    def estimate(new: np.ndarray, points: int) -> np.ndarray:
        rows = pandas.DataFrame(new, columns=names)
        return np.asarray(flow.posterior(rows, "u", np.linspace(0, 1, points), batch_size=250))

    return estimate


def neighbours(features: np.ndarray, u: np.ndarray) -> Estimator:
    """A kernel density of the neighbours' redshifts. Their number, the kernel and the features are tuned."""

    def train(rows: np.ndarray, n_features: int, count: int, width: float) -> Estimator:
        scaler = StandardScaler().fit(features[rows, :n_features])
        tree = NearestNeighbors(n_neighbors=count, n_jobs=thread_count())
        tree.fit(scaler.transform(features[rows, :n_features]))

        def estimate(new: np.ndarray, points: int) -> np.ndarray:
            near = tree.kneighbors(scaler.transform(new[:, :n_features]), return_distance=False)
            cells = np.rint(u[rows][near] * (points - 1)).astype(int) + points * np.arange(len(new))[:, None]
            counts = np.bincount(cells.ravel(), minlength=len(new) * points).astype(np.float32)
            return gaussian_filter1d(counts.reshape(-1, points), width * (points - 1))

        return estimate

    fit, held = _split(len(u))
    # The second half of the features are the errors.
    choices = itertools.product((features.shape[1] // 2, features.shape[1]), (15, 30, 60), (0.004, 0.01))
    best = min(choices, key=lambda choice: _loss(train(fit, *choice)(features[held], GRID_POINTS), u[held]))
    return train(np.arange(len(u)), *best)


TRAINERS = {"FlexZBoost": flexzboost, "pzflow": normalising_flow, "nearest neighbours": neighbours}
