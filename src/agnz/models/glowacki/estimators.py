"""From a magnitude to a redshift: by bins (section 2.3 of the paper), neighbours (3.5.2) or quadratics."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.glowacki.largess import CENTRES, CLASSES, N_BINS, Largess, bin_of
from agnz.models.prediction import Column
from agnz.redshift import MixturePDF

Z_MAX = 5.254
"""Where the authors' grid ends: just past the most distant LARGESS quasar."""

W1, W2 = 0, 1


class Estimator(ABC):
    """p(z) from one band, `W1` or `W2`, with the classes weighted by their (n, 3) probabilities."""

    z_min: ClassVar[float] = 0.0
    log_offset: ClassVar[float | None] = None

    @abstractmethod
    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        """A row whose probabilities are NaN has no p(z). Magnitudes and errors are (n,) and finite."""

    def flags(self, probabilities: Floats, w1: Floats) -> Ints:
        return np.zeros(len(w1), np.int32)

    def columns(self, magnitudes: Floats) -> dict[str, Column]:
        """Further results, from (n, 3) magnitudes that are NaN in rows with no answer."""
        return {}

    def _share_in_range(self, means: Floats, sigmas: Floats) -> Floats:
        """Each normal is cut and renormalised by itself, so that its class keeps its probability."""
        from scipy.special import ndtr

        lo, hi = (self.z_min, Z_MAX) if self.log_offset is None else np.log([self.z_min, Z_MAX])
        return ndtr((hi - means) / sigmas) - ndtr((lo - means) / sigmas)

    def _mixture(self, starts: Ints, weights: Floats, means: Floats, variances: Floats) -> MixturePDF:
        """From (m, 3) arrays, a column for each class, of which row i owns `starts[i] : starts[i + 1]`."""
        return MixturePDF.from_ragged(
            len(CLASSES) * starts,
            weights,
            means,
            variances,
            z_min=self.z_min,
            z_max=Z_MAX,
            log_offset=self.log_offset,
            labels=np.tile(np.arange(len(CLASSES), dtype=np.uint8), len(weights)),
            class_names=CLASSES,
        )

    def _one_for_each_class(self, probabilities: Floats, means: Floats, sigmas: Floats) -> MixturePDF:
        """From (n, 3) normals. A class whose mean is NaN is left out."""
        weights = np.where(np.isnan(means), 0.0, probabilities / self._share_in_range(means, sigmas))
        return self._mixture(np.arange(len(means) + 1), weights, means, sigmas**2)


_LINE_START, _LINE_END = 13.0, 15.5
# The middles of the ranges from which the authors draw the mean of a bright bin with under two sources.
_BRIGHT_MEANS = {"lerg": 0.0115, "herg": 0.035, "qso": 0.06}
_LEAST_SIGMA = 1e-3
_ERROR_LIMITS = (1e-3, 0.5)
_REACH_IN_ERRORS = 5.0


def _fit_class(name: str, magnitudes: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of redshift in each bin."""
    bins = bin_of(magnitudes)
    counts = np.bincount(bins, minlength=N_BINS)
    means = np.bincount(bins, z, N_BINS) / np.maximum(counts, 1)
    sigmas = np.sqrt(np.bincount(bins, (z - means[bins]) ** 2, N_BINS) / np.maximum(counts, 1))

    is_bright, is_faint = CENTRES <= _LINE_START, CENTRES > _LINE_END
    fitted = ~is_bright & ~is_faint & (counts > 0)
    if fitted.sum() < 2:
        raise AgnzError(f"too few training {name.upper()}s lie between 13 and 15.5 mag; give more rows")
    is_sparse = sigmas < 1e-9
    on_line = is_sparse | (is_faint & (name != "qso"))
    means, sigmas = (
        np.where(on_line, np.polyval(np.polyfit(CENTRES[fitted], values[fitted], 1), CENTRES), values)
        for values in (means, sigmas)
    )
    stand_in = is_sparse & (is_bright | (means < _BRIGHT_MEANS[name]))
    means[stand_in] = sigmas[stand_in] = _BRIGHT_MEANS[name]
    return means, np.maximum(np.minimum(sigmas, means), _LEAST_SIGMA)


@dataclass(frozen=True)
class BinnedEstimator(Estimator):
    """`means` and `sigmas` of redshift are (band, bin, class)."""

    means: Floats
    sigmas: Floats

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        subsets = dict(zip(CLASSES, sample.by_class(), strict=True))
        tables = [
            [_fit_class(name, subset.magnitudes[:, band], subset.z) for name, subset in subsets.items()]
            for band in (W1, W2)
        ]
        return cls(*np.ascontiguousarray(np.transpose(tables, (2, 0, 3, 1))))

    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        """Equations 1 and 2, with each row's weights over the bins normalised."""
        errors = np.clip(errors, *_ERROR_LIMITS)
        first = bin_of(magnitudes - _REACH_IN_ERRORS * errors)
        sizes = bin_of(magnitudes + _REACH_IN_ERRORS * errors) - first + 1
        starts = np.concatenate([[0], np.cumsum(sizes)])
        bins = np.arange(starts[-1]) + np.repeat(first - starts[:-1], sizes)

        squares = ((CENTRES[bins] - np.repeat(magnitudes, sizes)) / np.repeat(errors, sizes)) ** 2
        nearest = ((CENTRES[bin_of(magnitudes)] - magnitudes) / errors) ** 2
        means, sigmas = self.means[band], self.sigmas[band]
        weights = np.repeat(probabilities, sizes, axis=0)
        weights *= np.exp(-0.5 * (squares - np.repeat(nearest, sizes)))[:, None]
        weights /= self._share_in_range(means, sigmas).take(bins, 0)
        return self._mixture(starts, weights, means.take(bins, 0), (sigmas**2).take(bins, 0))

    def flags(self, probabilities: Floats, w1: Floats) -> Ints:
        is_galaxy = probabilities[:, CLASSES.index("qso")] < 0.5
        return (is_galaxy & (w1 > _LINE_END)) * int(Quality.HIGH_Z_TAIL)


NEIGHBOURS = 10


@dataclass(frozen=True)
class NeighbourEstimator(Estimator):
    """In one dimension the nearest ten are a run of the sorted sources, so every answer is tabulated.

    The arrays are (band, class, run). `ends` is the faintest magnitude that a run serves; classes with
    fewer runs are padded after an infinite one.
    """

    ends: Floats
    means: Floats
    sigmas: Floats

    @classmethod
    def fit(cls, sample: Largess) -> Self:
        subsets = sample.by_class()
        ends, means, sigmas = np.full((3, 2, len(subsets), max(map(len, subsets))), np.inf)
        for band in (W1, W2):
            for index, subset in enumerate(subsets):
                ordered = subset[np.argsort(subset.magnitudes[:, band], kind="stable")]
                magnitudes, runs = ordered.magnitudes[:, band], sliding_window_view(ordered.z, NEIGHBOURS)
                ends[band, index, : len(runs) - 1] = (magnitudes[:-NEIGHBOURS] + magnitudes[NEIGHBOURS:]) / 2
                means[band, index, : len(runs)] = runs.mean(axis=1)
                sigmas[band, index, : len(runs)] = np.maximum(runs.std(axis=1), _LEAST_SIGMA)
        return cls(ends, means, sigmas)

    def pdf(self, band: int, probabilities: Floats, magnitudes: Floats, errors: Floats) -> MixturePDF:
        # Catalogues round magnitudes, so ties are common; the nudge settles them whatever the rounding.
        runs = np.column_stack([np.searchsorted(ends, magnitudes - 1e-5) for ends in self.ends[band]])
        classes = np.arange(runs.shape[1])
        return self._one_for_each_class(
            probabilities, self.means[band, classes, runs], self.sigmas[band, classes, runs]
        )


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
