"""Classes from WISE colours: by kernel densities (section 2.2 of the paper), or by LDA (section 3.5.1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.glowacki.largess import CENTRES, CLASSES, N_BINS, Largess, bin_of

_CELLS_PER_SIGMA = 5
_MARGIN = 6 * _CELLS_PER_SIGMA
_LEAST_TOTAL = 1e-3
_PEAK_GRID = np.mgrid[-1:6:100j, -1:3:100j].reshape(2, -1)


def colours_of(magnitudes: Floats) -> Floats:
    """(2, n): W2 - W3 and W1 - W2, from (n, 3 or more) magnitudes."""
    return np.stack([magnitudes[:, 1] - magnitudes[:, 2], magnitudes[:, 0] - magnitudes[:, 1]])


@dataclass(frozen=True)
class ColourDensity:
    """A Gaussian KDE with Scott's bandwidth, divided by its peak, as a cubic spline.

    The spline's grid is sheared so that the kernel is round on it, which makes the sum over sources one
    matrix product. A colour pair is `origin + axes @ cell`, with `axes` lower triangular.
    """

    origin: Floats
    axes: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, colours: Floats) -> Self:
        from scipy.ndimage import spline_filter

        covariance = np.cov(colours)
        if not np.linalg.det(covariance) > 1e-12:
            raise AgnzError("the training colours of a class lie on a line, so they have no density")
        axes = np.linalg.cholesky(covariance) * colours.shape[1] ** (-1 / 6) / _CELLS_PER_SIGMA
        cells = np.linalg.solve(axes, colours)
        corner = cells.min(axis=1) - _MARGIN
        along, across = (
            np.exp(-0.5 * ((np.arange(line.max() + _MARGIN)[:, None] - line) / _CELLS_PER_SIGMA) ** 2)
            for line in cells - corner[:, None]
        )
        counts = cls(axes @ corner, axes, spline_filter(along @ across.T))
        peak = counts(_PEAK_GRID).max()
        if not peak > 0.5:
            raise AgnzError("the training colours of a class are not WISE colours in Vega magnitudes")
        scaled = counts.coefficients / peak
        return cls(counts.origin, axes, np.where(scaled > 1e-11, scaled, 0).astype(np.float32))

    def __call__(self, colours: Floats) -> Floats:
        """At (2, ...) finite colours."""
        from scipy.ndimage import map_coordinates

        along = (colours[0] - self.origin[0]) / self.axes[0, 0]
        across = (colours[1] - self.origin[1] - self.axes[1, 0] * along) / self.axes[1, 1]
        return map_coordinates(self.coefficients, [along, across], np.float64, prefilter=False)

    @property
    def volume(self) -> float:
        return float(self.coefficients.sum(dtype=np.float64) * np.linalg.det(self.axes))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        weights = self.coefficients.ravel().astype(np.float64)
        cells = np.unravel_index(
            rng.choice(weights.size, n, p=weights / weights.sum()), self.coefficients.shape
        )
        # A cubic B-spline is the density of a sum of four uniform numbers.
        return self.origin[:, None] + self.axes @ (cells + rng.uniform(-0.5, 0.5, (4, 2, n)).sum(axis=0))


@dataclass(frozen=True)
class KernelClassifier:
    """A density for each class, and the number of training sources in each W1 bin."""

    lerg: ColourDensity
    herg: ColourDensity
    qso: ColourDensity
    w1_counts: Ints

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        lerg, herg, qso = (ColourDensity.fit(colours_of(subset.magnitudes)) for subset in sample.by_class())
        return cls(lerg, herg, qso, np.bincount(bin_of(sample.magnitudes[:, 0]), minlength=N_BINS))

    @property
    def densities(self) -> tuple[ColourDensity, ...]:
        return self.lerg, self.herg, self.qso

    def classify(self, magnitudes: Floats) -> tuple[Floats, Ints]:
        """(n, 3) probabilities and (n,) flags, from (n, 3) finite magnitudes."""
        colours = colours_of(magnitudes)
        lerg, herg, qso = (density(colours) for density in self.densities)
        total = lerg + herg + qso
        is_odd = total < _LEAST_TOTAL
        shares = np.column_stack([lerg, herg, qso]) / np.maximum(total, _LEAST_TOTAL)[:, None]
        shares[is_odd] = 1 / len(CLASSES)
        return shares, is_odd * int(Quality.UNCLASSIFIED)

    def population(self) -> Floats:
        """(3, bins), unnormalised: the mix of class and W1 for which `classify` is Bayes' rule.

        Dividing by the peaks weights each class by its spread in colour, and W1 says nothing of the class.
        """
        return np.outer([density.volume for density in self.densities], self.w1_counts)

    def draw(self, class_index: Ints, w1: Floats, rng: np.random.Generator) -> Floats:
        """(n, 3) magnitudes of sources with these classes and W1."""
        colours = np.empty((2, len(w1)))
        for index, density in enumerate(self.densities):
            members = class_index == index
            colours[:, members] = density.draw(int(members.sum()), rng)
        return np.column_stack([w1, w1 - colours[1], w1 - colours[1] - colours[0]])


_FARTHEST_SIGMAS = 8.0


@dataclass(frozen=True)
class DiscriminantClassifier:
    """A Gaussian in W1, W2 and W3 for each class, all with the covariance `factor @ factor.T`.

    The paper also lists two colours, which are linear in these magnitudes and so change nothing.
    """

    fractions: Floats
    means: Floats
    factor: Floats

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        subsets = sample.by_class()
        means = np.array([subset.magnitudes[:, :3].mean(axis=0) for subset in subsets])
        residuals = sample.magnitudes[:, :3] - means[sample.class_index]
        fractions = np.array([len(subset) for subset in subsets]) / len(sample)
        return cls(fractions, means, np.linalg.cholesky(residuals.T @ residuals / len(sample)))

    def classify(self, magnitudes: Floats) -> tuple[Floats, Ints]:
        """(n, 3) probabilities and (n,) flags, from (n, 3) finite magnitudes."""
        residuals = magnitudes.T[:, None, :] - self.means.T[:, :, None]
        # No matrix product: its rounding would depend on the number of rows.
        squares = sum(
            (row[0] * residuals[0] + row[1] * residuals[1] + row[2] * residuals[2]) ** 2
            for row in np.linalg.inv(self.factor)
        )
        nearest = np.min(squares, axis=0)
        odds = self.fractions[:, None] * np.exp(-0.5 * (squares - nearest))
        return (odds / (odds[0] + odds[1] + odds[2])).T, (nearest > _FARTHEST_SIGMAS**2) * int(
            Quality.POOR_FIT
        )

    def population(self) -> Floats:
        """(3, bins), unnormalised: the mix of class and W1 for which `classify` is Bayes' rule."""
        return self.fractions[:, None] * np.exp(
            -0.5 * ((CENTRES - self.means[:, :1]) / self.factor[0, 0]) ** 2
        )

    def draw(self, class_index: Ints, w1: Floats, rng: np.random.Generator) -> Floats:
        """(n, 3) magnitudes of sources with these classes and W1."""
        means, normals = self.means[class_index], rng.standard_normal((len(w1), 3))
        normals[:, 0] = (w1 - means[:, 0]) / self.factor[0, 0]
        return means + normals @ self.factor.T
