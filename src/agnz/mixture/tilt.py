"""A mixture times a function of a few of its dimensions, as a mixture again: a change of prior."""

from collections.abc import Callable, Sequence

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.mixture.gaussians import Mixture

_REACH = 4.5
_POINTS_PER_AXIS = {1: 121, 2: 31}
_PIECES = 6
# The share of a component's probability that one Gaussian may misplace before it is cut into pieces.
_MISFIT = 0.04
_NEGLIGIBLE = 1e-9


def tilt(mixture: Mixture, dims: Sequence[int], factor: Callable[[Floats], Floats]) -> tuple[Mixture, Ints]:
    """`mixture` times `factor(x[..., dims])`, and the component that each new one came from.

    Each component's marginal over `dims` (one or two) is refitted on a grid, by one Gaussian or, where
    that misfits, by several along the first of `dims`. The other dimensions follow them exactly.
    """
    axis = np.linspace(-_REACH, _REACH, _POINTS_PER_AXIS[len(dims)])
    grid = np.stack(np.meshgrid(*[axis] * len(dims), indexing="ij"), axis=-1).reshape(-1, len(dims))
    normal = np.exp(-0.5 * (grid**2).sum(1))
    marginal = mixture.marginal(dims)
    roots = np.linalg.cholesky(marginal.covariances)
    mass = normal / normal.sum() * factor(marginal.means[:, None] + grid @ roots.swapaxes(1, 2))
    gain = mass.sum(1)
    alive = np.flatnonzero(gain * mixture.weights > _NEGLIGIBLE * (gain @ mixture.weights))
    mass = mass[alive] / gain[alive, None]
    floor = 0.1 * (axis[1] - axis[0]) ** 2

    whole = _fit(mass[:, None], grid, floor)
    fitted = _densities(whole, grid)
    is_cut = 0.5 * abs(fitted / fitted.sum(1, keepdims=True) - mass).sum(1) > _MISFIT
    pieces = _fit_pieces(mass[is_cut], grid, floor)
    shapes = Mixture.concatenate([whole[~is_cut], pieces])
    origin = np.concatenate([alive[~is_cut], alive[is_cut].repeat(_PIECES)])

    # How every dimension moves with each whitened axis of the marginal.
    slopes = np.linalg.solve(roots[origin], mixture.covariances[origin][:, list(dims)]).swapaxes(1, 2)
    tilted = Mixture(
        mixture.log_weights[origin] + np.log(gain[origin]) + shapes.log_weights,
        mixture.means[origin] + np.einsum("kij,kj->ki", slopes, shapes.means),
        mixture.covariances[origin]
        + slopes @ (shapes.covariances - np.eye(len(dims))) @ slopes.swapaxes(1, 2),
    )
    order = np.argsort(origin, kind="stable")
    return tilted[order], origin[order]


def _fit(mass: Floats, grid: Floats, floor: float) -> Mixture:
    """A Gaussian for each piece of each component, from `mass` (components, pieces, points)."""
    mass = mass.reshape(-1, len(grid)) + 1e-200
    weights = mass.sum(1)
    means = mass @ grid / weights[:, None]
    products = (grid[:, :, None] * grid[:, None, :]).reshape(len(grid), -1)
    spread = (mass @ products / weights[:, None]).reshape(-1, *2 * grid.shape[1:])
    spread += floor * np.eye(grid.shape[1]) - means[:, :, None] * means[:, None, :]
    return Mixture.from_weights(weights, means, spread)


def _densities(gaussians: Mixture, grid: Floats) -> Floats:
    roots = np.linalg.cholesky(gaussians.covariances)
    whitened = (grid - gaussians.means[:, None]) @ np.linalg.inv(roots).swapaxes(1, 2)
    log_scale = gaussians.log_weights - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
    return np.exp(log_scale[:, None] - 0.5 * (whitened**2).sum(2)) + 1e-200


def _fit_pieces(mass: Floats, grid: Floats, floor: float) -> Mixture:
    """EM on the grid, from slices of equal probability."""
    middle = mass.cumsum(1) - mass / 2
    shares: Floats = 1.0 * (
        np.minimum(middle * _PIECES, _PIECES - 1).astype(int)[:, None] == np.arange(_PIECES)[:, None]
    )
    for _ in range(12):
        pieces = _fit(mass[:, None] * shares, grid, floor)
        shares = _densities(pieces, grid).reshape(len(mass), _PIECES, len(grid))
        shares /= shares.sum(1, keepdims=True)
    return pieces
