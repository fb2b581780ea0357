"""The parameters of a Gaussian mixture, and what follows from them alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError

MAX_COMPONENTS = 4096


@dataclass(frozen=True, eq=False)
class Mixture:
    """K Gaussians in D dimensions: `log_weights` (K,), `means` (K, D), `covariances` (K, D, D).

    The weights need not sum to 1, and a log weight of -inf switches a component off.
    """

    log_weights: Floats
    means: Floats
    covariances: Floats

    def __post_init__(self) -> None:
        for name in ("log_weights", "means", "covariances"):
            object.__setattr__(self, name, np.require(getattr(self, name), np.float64, ["C", "W"]))
        shapes = self.log_weights.shape, self.means.shape, self.covariances.shape
        if self.means.ndim != 2 or shapes != ((len(self),), self.means.shape, (*self.means.shape, self.dims)):
            raise AgnzError(f"a mixture needs shapes (K,), (K, D) and (K, D, D), not {shapes}")

    @classmethod
    def from_weights(cls, weights: Floats, means: Floats, covariances: Floats) -> Mixture:
        with np.errstate(divide="ignore"):
            return cls(np.log(np.asarray(weights, np.float64)), means, covariances)

    @classmethod
    def concatenate(cls, parts: Sequence[Mixture]) -> Mixture:
        """All the components of `parts`, with their weights unchanged."""
        return cls(
            np.concatenate([part.log_weights for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.covariances for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, components: Any) -> Mixture:
        return Mixture(self.log_weights[components], self.means[components], self.covariances[components])

    @property
    def dims(self) -> int:
        return int(self.means.shape[1])

    @property
    def weights(self) -> Floats:
        return np.exp(self.log_weights)

    def is_positive_definite(self) -> bool:
        try:
            return bool(np.isfinite(np.linalg.cholesky(self.covariances)).all())
        except np.linalg.LinAlgError:
            return False

    def reweighted(self, log_factors: Floats | float) -> Mixture:
        return Mixture(self.log_weights + log_factors, self.means, self.covariances)

    def normalised(self) -> Mixture:
        return self.reweighted(-np.logaddexp.reduce(self.log_weights))

    def marginal(self, dims: Sequence[int] | Ints) -> Mixture:
        """The mixture over `dims` alone, in that order."""
        keep = np.asarray(dims, np.intp)
        return Mixture(self.log_weights, self.means[:, keep], self.covariances[:, keep[:, None], keep])

    def transformed(self, matrix: Floats, offset: Floats | float = 0.0) -> Mixture:
        """The distribution of `matrix @ x + offset`."""
        return Mixture(self.log_weights, self.means @ matrix.T + offset, matrix @ self.covariances @ matrix.T)

    def given(self, dims: Sequence[int], values: Floats | Sequence[float]) -> Mixture:
        """The normalised mixture over the other dimensions, once `dims` are known exactly."""
        known = np.asarray(dims, np.intp)
        rest = np.setdiff1d(np.arange(self.dims), known)
        fixed, free = self.marginal(known), self.marginal(rest)
        cross = self.covariances[:, rest[:, None], known]
        precision = np.linalg.inv(fixed.covariances)
        residual = np.asarray(values, np.float64) - fixed.means
        pull = np.einsum("kij,kj->ki", precision, residual)
        log_density = -0.5 * ((pull * residual).sum(1) + np.linalg.slogdet(fixed.covariances)[1])
        return Mixture(
            self.log_weights + log_density,
            free.means + np.einsum("kij,kj->ki", cross, pull),
            free.covariances - cross @ precision @ cross.swapaxes(1, 2),
        ).normalised()

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Noise-free draws (n, D), and the component of each."""
        components = rng.choice(len(self), size=n, p=self.normalised().weights)
        return self.sample_from(components, rng), components

    def sample_from(self, components: Ints, rng: np.random.Generator) -> Floats:
        """One noise-free draw from each of the listed components."""
        # Eigenvectors, since a Cholesky factor fails on a nearly singular component.
        variances, axes = np.linalg.eigh(self.covariances)
        roots = axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]
        draws = rng.standard_normal((len(components), self.dims))
        ends = np.cumsum(np.bincount(components, minlength=len(self)))
        for k, rows in enumerate(np.split(np.argsort(components, kind="stable"), ends[:-1])):
            draws[rows] = self.means[k] + draws[rows] @ roots[k].T
        return draws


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


def _joined(weights: Floats, means: Floats, covariances: Floats, i: int, j: Ints) -> tuple[Floats, ...]:
    """The weight, mean and covariance of component i together with each of the components j."""
    total, offset = weights[i] + weights[j], means[j] - means[i]
    share = (weights[j] / total)[:, None, None]
    spread = (1 - share) * (covariances[i] + share * offset[:, :, None] * offset[:, None, :])
    return total, means[i] + share[:, 0] * offset, spread + share * covariances[j]


def distil(mixture: Mixture, size: int, blur: Floats) -> Mixture:
    """Join the pair of components that loses least (Runnalls 2007), until `size` are left.

    The average of several fits holds many near copies, so it can be halved at almost no cost. The total
    weight, mean and covariance stay the same. Differences count only beyond the variances `blur` (D,), such
    as typical squared errors, and not at all where that is infinite.
    """
    weights, means, covariances = mixture.weights + 1e-300, mixture.means.copy(), mixture.covariances.copy()
    dims = np.flatnonzero(np.isfinite(blur))
    seen = means[:, dims], covariances[:, dims[:, None], dims] + np.diag(blur[dims])
    entropy, alive = weights * np.linalg.slogdet(seen[1])[1], np.arange(len(mixture))
    loss = np.full((len(mixture), len(mixture)), np.inf)

    def compare(i: int, others: Ints) -> None:
        total, _, spread = _joined(weights, *seen, i, others)
        loss[i, others] = total * np.linalg.slogdet(spread)[1] - entropy[i] - entropy[others]

    for k in range(len(mixture)):
        compare(k, alive[:k])
    while len(alive) > max(size, 1):
        i, j = divmod(int(loss.argmin()), len(loss))
        entropy[i] += entropy[j] + loss[i, j]
        for centres, spreads in (seen, (means, covariances)):
            _, (centres[i],), (spreads[i],) = _joined(weights, centres, spreads, i, np.array([j]))
        weights[i] += weights[j]
        alive, loss[[i, j]], loss[:, [i, j]] = alive[alive != j], np.inf, np.inf
        compare(i, alive[alive != i])
    return Mixture.from_weights(weights, means, covariances)[alive]
