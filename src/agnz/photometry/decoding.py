"""A band's catalogue numbers to fluxes: which are measured, which are limits, and which are missing."""

from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.photometry.bands import WISE, Band, typical_error
from agnz.photometry.recognition import Reading
from agnz.photometry.units import LN_FLUX_PER_MAG, flux_of_magnitude

BRIGHTEST, FAINTEST = -9.0, 40.0  # magnitudes
SMALLEST_ERROR, LARGEST_FLUX = 1e-12, 1e14  # nanomaggies
UNDETECTED = 99.0
LIMIT_SIGMAS = 2.0


class Marks(NamedTuple):
    """What a column of flags says of one band in each row."""

    limit: Bools
    measured: Bools
    missing: Bools


class Decoded(NamedTuple):
    flux: Floats
    error: Floats
    is_limit: Bools
    is_assumed: Bools
    is_bad: Bools


def real_magnitudes(values: Floats) -> Floats:
    """The finite values that are no filler."""
    return values[np.isfinite(values) & ~_is_magnitude_filler(values) & (values != 0) & (values != -1)]


def decode(band: Band, reading: Reading, value: Floats, error: Floats | None, marks: Marks | None) -> Decoded:
    """AB nanomaggies before dereddening. `error` is None for a file with no such column."""
    with np.errstate(all="ignore"):
        spread = np.full(len(value), np.nan) if error is None else error
        if reading.is_ivar:
            spread = np.where(spread > 0, 1 / np.sqrt(spread), spread)
        has_error = spread > 0
        # Catalogues write a null error as 0, -1 or a large negative number; other negatives are faults.
        is_bad = np.isinf(value) | ((spread < 0) & (spread != -1) & (spread > -9))
        if error is not None:
            is_bad |= np.isinf(error)
        convert = {"mag": _from_magnitudes, "feature": _from_feature}.get(str(reading.unit), _from_fluxes)
        flux, flux_error, is_limit, is_impossible = convert(band, reading, value, spread, has_error)
        is_bad |= is_impossible
        is_missing = np.isnan(flux) | is_bad
        if reading.is_ivar:
            is_missing |= spread <= 0
        if marks is not None:
            is_limit = (is_limit & ~marks.measured) | marks.limit
            is_missing |= marks.missing
        is_missing |= is_limit & (flux <= 0)
        is_limit &= ~is_missing
        is_assumed = np.isnan(flux_error) & ~is_limit & ~is_missing
        if is_assumed.any():
            flux_error = np.where(is_assumed, typical_error(band, flux), flux_error)
        if is_limit.any():
            flux_error = np.where(is_limit, flux / LIMIT_SIGMAS, flux_error)
        if is_missing.any():
            flux, flux_error = np.where(is_missing, np.nan, flux), np.where(is_missing, np.nan, flux_error)
    # A radio flux seldom comes with an error and needs none: the classes are a hundred times wider.
    return Decoded(
        flux, flux_error, is_limit, is_assumed & (band.name != "radio" and not band.is_feature), is_bad
    )


def _is_magnitude_filler(value: Floats) -> Bools:
    return ((value <= BRIGHTEST) & (value > -1.1e9)) | ((value >= 90) & (value < 1e4))


def _from_magnitudes(
    band: Band, reading: Reading, value: Floats, error: Floats, has_error: Bools
) -> tuple[Floats, Floats, Bools, Bools]:
    is_wise = band.name in WISE
    in_range = (value > BRIGHTEST) & (value < FAINTEST)
    is_impossible = ~in_range & ~np.isnan(value) & ~_is_magnitude_filler(value)
    # An error of 99 or 999 is a null in WISE, where that marks a limit; elsewhere it marks a failure.
    is_vague = error >= (9 if is_wise else 90)
    has_error = has_error & ~is_vague
    usable = in_range & (has_error | ((value != 0) & (value != -1)))
    if not is_wise:
        usable &= ~is_vague
    is_limit = ~has_error if is_wise and reading.error is not None else np.zeros(len(value), bool)
    magnitude = np.where(usable, value, np.nan)
    if reading.system == "vega":
        magnitude += band.ab_offset
    flux, slope = flux_of_magnitude(magnitude, band.softening if reading.system == "asinh" else 0.0)
    flux_error = np.where(has_error, np.maximum(slope * error, SMALLEST_ERROR), np.nan)

    undetected = value == UNDETECTED
    if undetected.any():
        # The error column then holds the 1-sigma depth. Without it only RAIL's survey has a depth to assume.
        depth = flux_of_magnitude(np.where((error > 15) & (error < 35), error, np.nan))[0]
        if reading.origin == "RAIL":
            depth = np.where(np.isnan(depth), band.noise, depth)
        if reading.system == "vega":
            depth *= np.exp(-LN_FLUX_PER_MAG * band.ab_offset)
        flux = np.where(undetected, LIMIT_SIGMAS * depth, flux)
        is_limit |= undetected
    return flux, flux_error, is_limit, is_impossible


def _is_flux_filler(value: Floats) -> Bools:
    return (value == -99) | (value == -999) | (value == -9999) | (value == -99999)


def _from_fluxes(
    band: Band, reading: Reading, value: Floats, error: Floats, has_error: Bools
) -> tuple[Floats, Floats, Bools, Bools]:
    to_ab = np.exp(-LN_FLUX_PER_MAG * band.ab_offset) if reading.system == "vega" else 1.0
    flux = value * (reading.scale * to_ab)
    flux_error = np.where(has_error, error * (reading.error_scale * to_ab), np.nan)
    is_filler = value <= 0
    if band.name != "radio" and is_filler.any():
        # Noise makes real fluxes negative, in W3 and W4 far below -90, but not by ten times their error.
        is_filler = _is_flux_filler(value) | ((value < -90) & ~(flux > -10 * flux_error))
        is_filler |= ~has_error & ((value == 0) | (value == -1))
    is_impossible = ~is_filler & ((np.abs(flux) > LARGEST_FLUX) | (flux_error < SMALLEST_ERROR))
    flux[is_filler | (flux_error > LARGEST_FLUX)] = np.nan
    return flux, flux_error, np.zeros(len(value), bool), is_impossible


def _from_feature(
    band: Band, reading: Reading, value: Floats, error: Floats, has_error: Bools
) -> tuple[Floats, Floats, Bools, Bools]:
    is_impossible = (np.abs(value) > 1e100) | (error > 1e100)
    value = np.where(_is_flux_filler(value), np.nan, value)
    return value, np.where(error >= 0, error, np.nan), np.zeros(len(value), bool), is_impossible
