"""Classes from linear discriminant analysis (section 3.5.1 of the paper)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.flags import Quality
from agnz.models.glowacki.bins import CENTRES
from agnz.models.glowacki.largess import Largess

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
