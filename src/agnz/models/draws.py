"""Noise-free points drawn from a trained mixture, under its counts or at given values."""

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.mixture import Mixture, Observations, condition
from agnz.models.census import Census

_ROWS_AT_ONCE = 4096


def draw_counted(census: Census, is_allowed: np.ndarray, n: int, rng: np.random.Generator) -> Floats:
    """Sources of the allowed components, with the magnitudes that they have on the sky."""
    groups = [census.cells(int(group)) for group in np.unique(census.group[is_allowed])]
    totals = np.array([cells.numbers.sum() for cells in groups])
    chosen, points = rng.choice(len(groups), n, p=totals / totals.sum()), np.empty((n, census.mixture.dims))
    for place, cells in enumerate(groups):
        rows = np.flatnonzero(chosen == place)
        picks = rng.choice(cells.numbers.size, len(rows), p=cells.numbers.ravel() / totals[place])
        cell, component = np.divmod(picks, len(cells.components))
        magnitudes = rng.uniform(cells.edges[cell], cells.edges[cell + 1])[:, None]
        points[rows] = _draw_at(census.mixture[cells.components], component, [cells.dim], magnitudes, rng)
    return points


def draw_given(
    mixture: Mixture,
    dims: list[int],
    values: Floats,
    log_factors: Floats,
    group: Ints,
    rng: np.random.Generator,
) -> tuple[Floats, Ints]:
    """A point and its component for each row of `values` in `dims`, under (n, groups) `log_factors`."""
    marginal, components = mixture.marginal(dims), np.empty(len(values), np.intp)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        factors = np.exp(log_factors[rows] - log_factors[rows].max(axis=1, keepdims=True))
        weights = (
            condition(marginal, Observations(values[rows], 0 * values[rows])).weights * factors[:, group]
        )
        below = weights.cumsum(axis=1)
        components[rows] = (below < rng.random((len(below), 1)) * below[:, -1:]).sum(axis=1)
    return _draw_at(mixture, components, dims, values, rng), components


def _draw_at(
    mixture: Mixture, components: Ints, dims: list[int], values: Floats, rng: np.random.Generator
) -> Floats:
    """A free draw, moved along its component's regression until `dims` have the `values`."""
    points = mixture.sample_from(components, rng)
    slopes = np.linalg.solve(mixture.marginal(dims).covariances, mixture.covariances[:, dims])
    for place, shift in enumerate((values - points[:, dims]).T):
        points += slopes[components, place] * shift[:, None]
    return points
