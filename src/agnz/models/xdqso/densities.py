"""A class of XDQSO (Bovy et al. 2011): its fluxes over the i flux in each bin of i, and its counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.jit import kernel
from agnz.mixture import Mixture
from agnz.photometry import BANDS, WISE, Photometry
from agnz.photometry.units import LN_FLUX_PER_MAG, flux_of_magnitude

REFERENCE = "i"
# A bin serves the 0.1 mag about its centre, and is fitted to the 0.2 mag about it.
N_BINS, I_MIN, I_MAX, I_STEP = 47, 17.75, 22.45, 0.1
BIN_CENTRES = I_MIN + I_STEP * (np.arange(N_BINS) + 0.5)


class RelativeFluxes(NamedTuple):
    """(n, d) ratios, NaN where missing; their (n, d, d) covariances; and which are upper limits."""

    values: Floats
    covariances: Floats
    is_limit: Bools


def i_magnitude(photometry: Photometry) -> Floats:
    """(n,) asinh i; NaN where it is missing or only a limit."""
    magnitude = photometry.magnitude(REFERENCE, "asinh")[0]
    return np.where(photometry.is_limit[photometry.index(REFERENCE)], np.nan, magnitude)


def bin_of(i: Floats) -> Ints:
    """The bin that serves each magnitude; -1 outside [I_MIN, I_MAX) and for NaN."""
    # A catalogue's 17.75 comes back from its flux with rounding error, and must stay in its bin.
    place = np.floor((i - I_MIN) / I_STEP + 1e-9)
    return np.where((place >= 0) & (place < N_BINS), place, -1).astype(np.int64)


def _native_scales(bands: Sequence[str]) -> Floats:
    """The published fits keep WISE fluxes on the Vega system, and all others on AB."""
    return np.exp([LN_FLUX_PER_MAG * BANDS[name].ab_offset * (name in WISE) for name in bands])


def relative_fluxes(photometry: Photometry, bands: Sequence[str], *, leading: int = 0) -> RelativeFluxes:
    """The `bands` other than i, over i, with the first-order covariance of those ratios.

    `leading` dimensions are put first, missing and without noise: room for ln z.
    """
    others = [name for name in bands if name != REFERENCE]
    places, reference = [photometry.index(name) for name in others], photometry.index(REFERENCE)
    scales = _native_scales(others)[:, None] / photometry.flux[reference]
    size = leading + len(others)
    values, is_limit = np.full((len(photometry), size), np.nan), np.zeros((len(photometry), size), bool)
    values[:, leading:], is_limit[:, leading:] = (
        (photometry.flux[places] * scales).T,
        photometry.is_limit[places].T,
    )
    covariances = np.zeros((len(photometry), size, size))
    errors = np.ascontiguousarray(photometry.error[places] * scales)
    _fill_covariances(values, errors, photometry.error[reference] / photometry.flux[reference], covariances)
    return RelativeFluxes(values, covariances, is_limit)


@kernel
def _fill_covariances(values: Floats, errors: Floats, shared: Floats, covariances: Floats) -> None:
    """Among the last ratios, which have `errors` (bands, n) of their own and a relative one in common."""
    size = values.shape[1]
    leading = size - len(errors)
    for row in range(len(values)):
        for i in range(np.uint64(leading), np.uint64(size)):
            for j in range(np.uint64(leading), np.uint64(size)):
                covariances[row, i, j] = (values[row, i] * shared[row]) * (values[row, j] * shared[row])
            covariances[row, i, i] += errors[np.int64(i) - leading, row] ** 2


def absolute_fluxes(ratios: Floats, i: Floats, bands: Sequence[str]) -> Floats:
    """The inverse: (len(bands), n) AB nanomaggies from (n, len(bands) - 1) ratios and asinh i."""
    with_reference = np.insert(ratios, list(bands).index(REFERENCE), 1.0, axis=1)
    reference = flux_of_magnitude(i, BANDS[REFERENCE].softening)[0]
    return with_reference.T * reference / _native_scales(bands)[:, None]


Z_MIN, Z_MAX = 0.3, 5.5
SURVEYS = {
    "galex": ("nuv", "fuv"),
    "ukidss": ("ukidss_y", "ukidss_j", "ukidss_h", "ukidss_k"),
    "wise": ("w1", "w2"),
}


@dataclass(frozen=True, eq=False)
class NumberCounts:
    """Sources per square degree and magnitude, on an even grid of i."""

    i: Floats
    density: Floats

    def __call__(self, i: Floats) -> Floats:
        """The natural cubic spline through the four nearest points, as the original interpolates."""
        position = (i - self.i[0]) / (self.i[1] - self.i[0])
        left = np.clip(position.astype(np.intp), 1, len(self.i) - 3)
        t = position - left
        before, low, high, after = (self.density[left + step] for step in (-1, 0, 1, 2))
        bend_low, bend_high = before - 2 * low + high, low - 2 * high + after
        curve = (2 - t) * (4 * bend_low - bend_high) + (1 + t) * (4 * bend_high - bend_low)
        return np.maximum(low + t * (high - low) - t * (1 - t) * curve / 15, 1e-300)


class Fit:
    """Mixtures over the relative fluxes of `bands` (which include i): for each class, one for each bin.

    A class with redshifts has ln z as an extra, first dimension.
    """

    def __init__(self, bands: Sequence[str], mixtures: Mapping[str, Sequence[Mixture]]) -> None:
        self.bands, self.mixtures = tuple(bands), mixtures

    def has_redshift(self, name: str) -> bool:
        return self.mixtures[name][0].dims == len(self.bands)

    @cached_property
    def stacked(self) -> dict[str, tuple[Mixture, Ints]]:
        """Each class's bins as one mixture over (ln z, negated ratios), and each bin's components in it.

        Negated, because the kernel's limits are lower limits. A class without redshifts gets a dummy ln z.
        """
        stacks = {}
        for name, bins in self.mixtures.items():
            if len(bins) != N_BINS or {part.dims for part in bins} - {len(self.bands), len(self.bands) - 1}:
                raise AgnzError(
                    f"class {name} needs {N_BINS} mixtures over the ratios of {', '.join(self.bands)}"
                )
            mirror = np.diag([1.0] + [-1.0] * (len(self.bands) - 1))
            mixture = Mixture.concatenate(bins).transformed(mirror[:, 0 if self.has_redshift(name) else 1 :])
            sizes = np.array([len(part) for part in bins])
            slots = np.arange(sizes.max())
            stacks[name] = (
                mixture,
                np.where(slots < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + slots, -1),
            )
        return stacks

    def draw(self, name: str, i: Floats, rng: np.random.Generator) -> tuple[Photometry, Floats]:
        """Noise-free sources of a class at asinh magnitudes `i`, and their redshifts (NaN if it has none).

        Beyond the bins, the nearest bin's colours are used.
        """
        bins = bin_of(np.clip(i, 17.8, 22.4))
        ratios, z = np.empty((len(i), len(self.bands) - 1)), np.full(len(i), np.nan)
        for place in np.unique(bins):
            rows = np.flatnonzero(bins == place)
            for _ in range(1000):
                values = self.mixtures[name][place].sample(len(rows), rng)[0]
                ratios[rows] = values[:, -ratios.shape[1] :]
                if self.has_redshift(name):
                    z[rows] = np.exp(values[:, 0])
                if not len(rows := rows[(z[rows] < Z_MIN) | (z[rows] > Z_MAX)]):
                    break
            else:
                raise AgnzError(f"class {name} has next to no sources at {Z_MIN} < z < {Z_MAX}")
        return Photometry.of(self.bands, absolute_fluxes(ratios, i, self.bands)), z
