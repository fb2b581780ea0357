"""XDQSO's coordinates (Bovy et al. 2011): fluxes over the i flux, in bins of dereddened asinh i."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.jit import kernel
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
