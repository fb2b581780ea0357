"""A trained mixture under another N(z)."""

from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.mixture import Mixture, tilt
from agnz.models.census import Census
from agnz.models.coordinates import REDSHIFT, Coordinates
from agnz.models.priors import RedshiftPrior

_Z_POINTS = 600
# A redshift is never made more than this many times likelier: that would rest on a Gaussian's far wing.
_LARGEST_GAIN = 1e3


class Reweighted(NamedTuple):
    """`source` is the old index of each component."""

    mixture: Mixture
    source: Ints


def supported_range(prior: RedshiftPrior, z_range: tuple[float, float]) -> tuple[float, float]:
    support = np.flatnonzero(prior.density.any(axis=0))
    low, high = prior.z[max(support[0] - 1, 0)], prior.z[min(support[-1] + 1, len(prior.z) - 1)]
    if max(low, z_range[0]) >= min(high, z_range[1]):
        raise AgnzError(f"the redshift prior is zero over the model's range, {z_range[0]} to {z_range[1]}")
    return max(float(low), z_range[0]), min(float(high), z_range[1])


def under_redshift_prior(
    mixture: Mixture,
    coordinates: Coordinates,
    prior: RedshiftPrior,
    *,
    z_range: tuple[float, float],
    is_moved: Bools,
    labels: Ints,
    kinds: Ints,
    census: Census | None,
    fractions: Floats | None,
) -> Reweighted:
    """The moved components times the prior over their own N(z). Each of the `kinds` keeps a component.

    With `fractions`, the classes in `labels` are weighted so that those and the N(z) both hold.
    """
    moved = np.flatnonzero(is_moved)
    start, stop = coordinates.from_z(np.array(z_range))
    grid = np.linspace(start, stop, _Z_POINTS)
    z = np.clip(coordinates.to_z(grid), *z_range)
    target = np.array([prior.at(z, magnitude) for magnitude in prior.magnitudes]) * np.exp(grid)
    dims, gains = [REDSHIFT], np.zeros(len(moved))
    if prior.band is None:
        on_sky = (census.sky_mixture if census else mixture).marginal(dims)[moved]
        if fractions is not None:
            gains = np.log(_class_gains(on_sky, labels[moved], fractions, grid, target[0]))[labels[moved]]
            gains -= np.logaddexp.reduce(on_sky.normalised().log_weights + gains)
        slices = [on_sky.reweighted(gains)]
    else:
        dims.append(coordinates.dim(prior.band))
        slices = [mixture.marginal(dims)[moved].given([1], [magnitude]) for magnitude in prior.magnitudes]
        if census:
            ratios = census.log_ratios(dims[1], prior.magnitudes)[:, census.group[moved]]
            slices = [part.reweighted(row) for part, row in zip(slices, ratios, strict=True)]
    gain = np.minimum(target / [_densities(part.normalised(), grid).sum(0) for part in slices], _LARGEST_GAIN)

    def factor(points: Floats) -> Floats:
        step = np.rint((points[..., 0] - grid[0]) / (grid[1] - grid[0])).astype(int)
        row = np.rint(np.interp(points[..., -1], prior.magnitudes, np.arange(len(gain)))).astype(int)
        return gain[row, np.clip(step, 0, _Z_POINTS - 1)] * ((step >= 0) & (step < _Z_POINTS))

    tilted, origin = tilt(mixture[moved].reweighted(gains), dims, factor)
    # A class that the prior rules out keeps one faint component, and so its column.
    firsts = moved[np.unique(kinds[moved], return_index=True)[1]]
    lost, still = firsts[~np.isin(kinds[firsts], kinds[moved[origin]])], np.flatnonzero(~is_moved)
    whole = Mixture.concatenate([tilted, mixture[lost].reweighted(-200.0), mixture[still]])
    return Reweighted(whole, np.concatenate([moved[origin], lost, still]))


def _densities(mixture: Mixture, grid: Floats) -> Floats:
    """(K, len(grid)): each component's weighted density in the redshift coordinate."""
    variances = mixture.covariances[:, :1, 0]
    exponent = mixture.log_weights[:, None] - 0.5 * (grid - mixture.means[:, :1]) ** 2 / variances
    return np.exp(exponent) / np.sqrt(2 * np.pi * variances) + 1e-300


def _class_gains(
    mixture: Mixture, labels: np.ndarray, fractions: Floats, grid: Floats, target: Floats
) -> Floats:
    """Factors for the classes under which N(z) and the fractions both hold, by proportional fitting."""
    joint = np.eye(len(fractions))[labels].T @ _densities(mixture, grid) + 1e-100
    gains = np.ones(len(fractions))
    for _ in range(100):
        reached = gains * (joint @ (target / (gains @ joint)))
        gains *= np.maximum(fractions, 1e-100) / reached
        gains[~np.isin(np.arange(len(gains)), labels)] = 1e-100
        gains = np.maximum(gains / gains.max(), 1e-100)
    return gains
