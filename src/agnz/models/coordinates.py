"""The space that a trained mixture lives in: ln(z + offset), then an asinh AB magnitude for each band.

Asinh magnitudes stay finite for the zero and negative fluxes of forced photometry. Plain features are
taken as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.mixture import Observations
from agnz.photometry import Band, Photometry
from agnz.photometry.units import LN_FLUX_PER_MAG, ZERO_POINT, flux_of_magnitude, magnitude_of_flux

REDSHIFT = 0
# Noise of more than this many softenings is far from Gaussian in magnitudes, unless the band is detected.
_SHALLOW, _DETECTION, _DEEPEST = 6.0, 2.0, 3.0
_LARGEST = 1e30
_I_WAVELENGTH = 7480.0
# A magnitude with a larger variance is too rough to stand for a row's brightness, if it has a better one.
_ROUGH = 0.1


@dataclass(frozen=True)
class Coordinates:
    """`softenings` holds the b of each band's asinh magnitude, in nanomaggies."""

    bands: tuple[Band, ...]
    softenings: tuple[float, ...]
    z_offset: float

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    def dim(self, band: str) -> int:
        return 1 + self.names.index(band)

    def only(self, names: Sequence[str]) -> Coordinates:
        places = [self.names.index(name) for name in names]
        bands, softenings = ([values[place] for place in places] for values in (self.bands, self.softenings))
        return Coordinates(tuple(bands), tuple(softenings), self.z_offset)  # type: ignore[arg-type]

    def from_z(self, z: Floats) -> Floats:
        return np.log(z + self.z_offset)

    def from_ab(self, band: str, magnitude: Floats) -> Floats:
        return magnitude_of_flux(flux_of_magnitude(magnitude)[0], self.softenings[self.dim(band) - 1])

    def to_z(self, coordinate: Floats) -> Floats:
        return np.exp(np.minimum(coordinate, 50.0)) - self.z_offset

    def observe(self, photometry: Photometry, z: Floats | None = None) -> Observations:
        """The rows, with exact redshifts where `z` is given and not NaN."""
        shape = len(photometry), 1 + len(self.bands)
        values, noise, is_limit = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape, bool)
        if z is not None:
            values[:, REDSHIFT] = self.from_z(z)
        held = photometry.only(self.names)
        flux, error = held.flux.clip(-_LARGEST, _LARGEST), held.error.clip(max=_LARGEST)
        softening, is_feature = self._columns
        is_shallow = (
            (error > _SHALLOW * softening) & (flux < _DETECTION * error) & ~(held.is_limit | is_feature)
        )
        # No source has a negative flux: the magnitude is linear below zero, and stops where noise would.
        bounded = np.where(
            is_shallow, np.maximum(flux, 0) + _DETECTION * error, np.maximum(flux, -_DEEPEST * error)
        )
        anchor = np.maximum(bounded, 0)
        root = np.sqrt(anchor**2 + 4 * softening**2)
        slope = 1 / (LN_FLUX_PER_MAG * root)
        magnitudes = ZERO_POINT - np.log((anchor + root) / 2) / LN_FLUX_PER_MAG + (anchor - bounded) * slope
        np.copyto(magnitudes, flux, where=is_feature)
        np.copyto(slope, 1.0, where=is_feature)
        values[:, 1:], noise[:, 1:] = magnitudes.T, (np.fmax(error * slope, 0.0) ** 2).T
        is_limit[:, 1:] = (held.is_limit | is_shallow).T
        return Observations(values, self._with_unknown_dust(noise, photometry), is_limit)

    @cached_property
    def _columns(self) -> tuple[Floats, Bools]:
        """Each band's softening, and whether it is a plain feature, shaped (bands, 1)."""
        return np.reshape(self.softenings, (-1, 1)), np.array(
            [band.is_feature for band in self.bands], bool
        ).reshape(-1, 1)

    def _with_unknown_dust(self, noise: Floats, photometry: Photometry) -> Floats:
        """An error in E(B-V) moves all bands together, so the variances become covariances."""
        error = photometry.context.get("ebv_error", np.zeros(1))
        if not (error > 0).any() or not any(band.is_dust_sensitive for band in self.bands):
            return noise
        dust = np.array([0.0, *(band.dust for band in self.bands)])
        shared = np.fmax(error, 0.0)[:, None] ** 2 * np.outer(dust, dust).ravel()
        shared[:, :: len(dust) + 1] += noise
        return np.asarray(shared.reshape(len(noise), len(dust), len(dust)))

    @cached_property
    def by_nearness_to_i(self) -> list[int]:
        """The dimensions that tell a source's brightness, from the one that best stands for SDSS i."""
        lights = [band for band in self.bands if not band.is_feature and band.survey != "radio"]
        # At a dropout's wavelengths, a bluer band says little of its brightness.
        offsets = [np.log((band.wavelength or 1.0) / _I_WAVELENGTH) for band in lights]
        order = np.argsort([max(offset, -2 * offset) for offset in offsets], kind="stable")
        return [self.dim(lights[place].name) for place in order]

    def brightness(self, rows: Observations) -> tuple[Ints, Floats]:
        """The dimension and magnitude of each row's well-measured band nearest to SDSS i; or 0 and NaN."""
        dims, magnitudes = np.zeros(len(rows), np.intp), np.full(len(rows), np.nan)
        left, noise = np.arange(len(rows)), variances(rows)
        for roughest in (_ROUGH, np.inf):
            for dim in self.by_nearness_to_i:
                if not len(left):
                    break
                is_good = (noise[left, dim] < roughest) & ~rows.rows.is_limit[left, dim]
                is_taken = np.isfinite(rows.values[left, dim]) & (is_good | (roughest == np.inf))
                taken, left = left[is_taken], left[~is_taken]
                dims[taken], magnitudes[taken] = dim, rows.values[taken, dim]
        return dims, magnitudes

    def photometry_at(self, points: Floats) -> Photometry:
        """The noise-free photometry of (n, dims) points."""
        flux = [
            values if band.is_feature else flux_of_magnitude(values, softening)[0]
            for band, softening, values in zip(self.bands, self.softenings, points.T[1:], strict=True)
        ]
        return Photometry.of(self.names, np.array(flux))


def variances(rows: Observations) -> Floats:
    return rows.noise if rows.noise.ndim == 2 else np.diagonal(rows.noise, axis1=1, axis2=2)


def misfit(rows: Observations, chi2: Floats) -> Floats:
    """chi2 as a normal deviate (Wilson & Hilferty 1931), to compare rows with unlike numbers of bands."""
    freedom = np.maximum(rows.counts, 1)
    ninth = 2 / (9 * freedom)
    return np.asarray((np.cbrt(chi2 / freedom) - 1 + ninth) / np.sqrt(ninth))


@dataclass(frozen=True, eq=False)
class Coverage:
    """What the training rows cover. Each array has an entry for each dimension of the mixture.

    Attributes:
        low, high: the range of the detections.
        is_sufficient: a row needs one of these, at least as a limit, to get an answer.
        is_anchor: every training row had one of these detected, so a row with only limits there is new.
        worst_misfit: a `misfit` that few training rows exceed.
    """

    low: Floats
    high: Floats
    is_sufficient: Bools
    is_anchor: Bools
    worst_misfit: float

    def only(self, dims: Sequence[int]) -> Coverage:
        kept = list(dims)
        return Coverage(
            self.low[kept], self.high[kept], self.is_sufficient[kept], self.is_anchor[kept], self.worst_misfit
        )

    def has_data(self, rows: Observations) -> Bools:
        return np.asarray(rows.is_given[self.is_sufficient].any(axis=0))

    def flags(self, rows: Observations, chi2: Floats) -> Ints:
        is_limit = rows.rows.is_limit.T.copy()
        is_detected = rows.is_given & ~is_limit
        is_beyond = is_limit[self.is_anchor].any(axis=0) & ~is_detected[self.is_anchor].any(axis=0)
        # Few values lie outside the range, and only those need their errors.
        outside = np.flatnonzero((rows.values < self.low) | (rows.values > self.high))
        row, dim = np.divmod(outside, len(self.low))
        values, margin = rows.values[row, dim], 2 * np.sqrt(variances(rows)[row, dim])
        is_bright = is_detected[dim, row] & (values + margin < self.low[dim])
        is_beyond[row[is_bright | (values - margin > self.high[dim])]] = True
        raised = {
            Quality.EXTRAPOLATED: is_beyond,
            Quality.POOR_FIT: misfit(rows, chi2) > self.worst_misfit,
            Quality.LIMITS_ONLY: ~is_detected[self.is_sufficient].any(axis=0),
        }
        return np.asarray(sum(is_raised * np.int32(flag) for flag, is_raised in raised.items()))
