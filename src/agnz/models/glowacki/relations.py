"""Quadratic relations between magnitude and log redshift (Tables 2 and 4 of the paper)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.base import Column
from agnz.models.glowacki.estimators import W1, W2, Estimator
from agnz.models.glowacki.largess import CLASSES, Largess
from agnz.redshift import MixturePDF

_MOST_LEFT_OUT = 0.05


@dataclass(frozen=True)
class Relation:
    """Vega magnitude = a (log10 z)^2 + b log10 z + c, for 0 < z <= z_max; inverted on `magnitude_range`."""

    coefficients: tuple[float, ...]
    z_max: float
    magnitude_range: tuple[float, float]

    def magnitude(self, z: ArrayLike) -> Floats:
        """NaN outside the fitted redshifts."""
        z = np.asarray(z, np.float64)
        return np.polyval(self.coefficients, np.log10(np.where((z > 0) & (z <= self.z_max), z, np.nan)))

    def redshift(self, magnitude: ArrayLike) -> Floats:
        """On the branch where fainter is farther. NaN outside the range, and past the parabola's turn."""
        (a, b, c), (brightest, faintest) = self.coefficients, self.magnitude_range
        given = np.asarray(magnitude, np.float64)
        excess = np.where((given >= brightest) & (given <= faintest), given - c, np.nan)
        discriminant = b * b + 4 * a * excess
        return 10 ** ((np.sqrt(np.where(discriminant >= 0, discriminant, np.nan)) - b) / (2 * a))


def _both_bands(
    w1: tuple[float, ...], w2: tuple[float, ...], z_max: float, magnitudes: tuple[float, float]
) -> dict[str, Relation]:
    return {"w1": Relation(w1, z_max, magnitudes), "w2": Relation(w2, z_max, magnitudes)}


TABLE_2 = {
    "lerg": _both_bands((-0.68, 1.82, 15.74), (-0.17, 2.56, 15.74), 0.8, (11.0, 15.5)),
    "herg": _both_bands((-1.74, 0.32, 15.56), (-1.08, 1.26, 15.24), 0.8, (12.0, 15.5)),
    "qso": _both_bands((-0.15, 2.41, 15.19), (0.28, 2.48, 14.12), 4.0, (12.0, 16.5)),
}
"""The printed fits to each class of LARGESS."""

TABLE_4 = {
    # The paper prints 16.80 for W1, a magnitude fainter than the galaxies that it was fitted to.
    "galaxies": _both_bands((-0.60, 1.94, 15.80), (-0.27, 2.37, 15.66), 1.6, (11.0, 15.5)),
    "all": _both_bands((-0.90, 1.40, 15.57), (-1.37, 0.51, 14.95), 4.0, (11.0, 16.5)),
}
"""The printed fits to LARGESS and CENSORS together: without the quasars, and with them."""

_BANDS = {W1: "w1", W2: "w2"}
_SOURCES = {
    "galaxies": "radio galaxies",
    "all": "all radio AGN",
    **{name: f"{name.upper()}s" for name in CLASSES},
}


def fit_relation(z: Floats, magnitudes: Floats, like: Relation) -> Relation:
    """The least-squares relation through these sources, with the ranges of a printed one."""
    return Relation(tuple(np.polyfit(np.log10(z), magnitudes, 2).tolist()), like.z_max, like.magnitude_range)


@dataclass(frozen=True)
class QuadraticEstimator(Estimator):
    """Table 2 refitted: `coefficients` (band, class, 3), and the rms `scatter` (band, class) of ln z."""

    coefficients: Floats
    scatter: Floats

    z_min: ClassVar[float] = 0.001
    log_offset: ClassVar[float | None] = 0.0

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        coefficients, scatter = np.empty((2, len(CLASSES), 3)), np.empty((2, len(CLASSES)))
        for index, (name, subset) in enumerate(zip(CLASSES, sample.by_class(), strict=True)):
            for band, band_name in _BANDS.items():
                relation = fit_relation(subset.z, subset.magnitudes[:, band], TABLE_2[name][band_name])
                misses = np.log(subset.z / relation.redshift(subset.magnitudes[:, band]))
                if np.isfinite(misses).sum() < 4:
                    raise AgnzError(f"too few training {name.upper()}s lie in the relation's range")
                coefficients[band, index] = relation.coefficients
                scatter[band, index] = np.sqrt(np.nanmean(misses**2))
        return cls(coefficients, scatter)

    def relations(self, band: int) -> dict[str, Relation]:
        """The fitted relation of each class."""
        printed = (TABLE_2[name][_BANDS[band]] for name in CLASSES)
        return {
            name: Relation(tuple(fitted), like.z_max, like.magnitude_range)
            for name, fitted, like in zip(CLASSES, self.coefficients[band].tolist(), printed, strict=True)
        }

    def _redshifts(self, band: int, magnitudes: Floats) -> Floats:
        return np.column_stack([relation.redshift(magnitudes) for relation in self.relations(band).values()])

    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        """Classes out of their relation's range are left out; if they hold most of a row, so is the row."""
        z = self._redshifts(band, magnitudes)
        z[np.sum(probabilities, axis=1, where=np.isnan(z)) > 0.5] = np.nan
        return self._one_for_each_class(
            probabilities, np.log(z), np.broadcast_to(self.scatter[band], z.shape)
        )

    def flags(self, probabilities: Floats, w1: Floats) -> Ints:
        left_out = np.sum(probabilities, axis=1, where=np.isnan(self._redshifts(W1, w1)))
        return (left_out > _MOST_LEFT_OUT) * int(Quality.EXTRAPOLATED)

    def columns(self, magnitudes: Floats) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for band, suffix in ((W1, ""), (W2, "_w2")):
            pooled = {name: pair[_BANDS[band]] for name, pair in TABLE_4.items()}
            for name, relation in (self.relations(band) | pooled).items():
                description = f"Redshift on the {_BANDS[band].upper()} relation of {_SOURCES[name]}"
                columns[f"z_fit_{name}{suffix}"] = (relation.redshift(magnitudes[:, band]), None, description)
        return columns
