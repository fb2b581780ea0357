"""The parameters of a Gaussian mixture, and what follows from them alone."""

from collections.abc import Sequence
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
