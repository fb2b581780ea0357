"""What one cell and its error mean: a measurement, a limit, a filler or a fault. Compiled, for speed."""

import math

import numpy as np
from numpy.typing import NDArray

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.core.jit import inline, kernel
from agnz.photometry.units import BRIGHTEST, FAINTEST, LN_FLUX_PER_MAG, ZERO_POINT

SMALLEST_ERROR, LARGEST_FLUX = 1e-12, 1e14  # nanomaggies
UNDETECTED = 99.0
LIMIT_SIGMAS = 2.0
_BAD, _ASSUMED, _NO_DUST = int(Quality.BAD_VALUE), int(Quality.ASSUMED_ERRORS), int(Quality.NO_DUST)
_CONTAMINATED, _SATURATED = int(Quality.CONTAMINATED), int(Quality.SATURATED)

# What a catalogue's other columns say of a cell, as bits. The first three are `ph_qual`'s.
SAID_LIMIT, SAID_MEASURED, SAID_MISSING, MARKED_LIMIT, ARTEFACT, SATURATED = (1 << bit for bit in range(6))

# How to read one band's column. Fluxes are in AB nanomaggies, and NaN switches a rule off.
RULE = np.dtype(
    [
        *((name, bool) for name in ("is_magnitude", "is_feature", "is_ivar", "is_snr")),
        *((name, bool) for name in ("lists_limits", "null_error_is_limit", "negative_error_is_limit")),
        *((name, bool) for name in ("is_auxiliary", "assumes_depth", "has_nondetect_val", "is_reddened")),
        ("is_dust_sensitive", bool),
        *((name, float) for name in ("scale", "error_scale", "softening", "nondetect_val", "usual_depth")),
        *((name, float) for name in ("brightest_limit", "saturation", "noise", "floor")),
    ],
    align=True,
)


@inline
def _is_faulty(spread: float) -> bool:
    """Catalogues write a null error as 0, -1 or a large negative number; other negatives are faults."""
    return math.isinf(spread) or (-9 < spread < 0 and spread != -1)


@inline
def _is_flux_filler(value: float) -> bool:
    return value == -99 or value == -999 or value == -9999 or value == -99999


@inline
def _is_all_nines(value: float) -> bool:
    """Such as 9.99999 or 999.99."""
    power = 10.0
    while power < value and power < 1e6:
        power *= 10
    return 1e-8 * power < power - value < 0.0101


@inline
def _spread(rule: np.record, value: float, given: float) -> float:
    """The error in the column's own unit, with the catalogue's marks for a null left as they are."""
    if rule.is_ivar:
        return 1 / math.sqrt(given) if 0 < given < math.inf else given
    if not rule.is_snr:
        return given
    if not rule.is_magnitude:
        return abs(value / given) if abs(given) > 0 else math.nan
    is_measured = given >= LIMIT_SIGMAS if rule.null_error_is_limit else given > 0
    return 1 / (LN_FLUX_PER_MAG * given) if is_measured else math.nan


@inline
def _from_magnitude(
    rule: np.record, value: float, spread: float, pogson: float
) -> tuple[float, float, bool, bool]:
    """(flux, error, is a limit, is a fault). `pogson` is the flux that an ordinary magnitude would mean."""
    # For a non-detection the error column holds the 1-sigma depth, if anything.
    has_depth = 15 < spread < 35
    is_undetected = value == UNDETECTED
    if rule.assumes_depth:
        is_undetected |= value == math.inf or (math.isnan(value) and has_depth)
    if rule.has_nondetect_val:
        is_nan = math.isnan(value) and math.isnan(rule.nondetect_val)
        is_undetected |= is_nan or np.float32(value) == np.float32(rule.nondetect_val)
    if is_undetected:
        depth = (
            rule.scale * math.exp(LN_FLUX_PER_MAG * (ZERO_POINT - spread)) if has_depth else rule.usual_depth
        )
        return LIMIT_SIGMAS * depth, math.nan, True, False
    if not BRIGHTEST < value < FAINTEST:
        is_filler = math.isnan(value) or -1.1e9 < value <= BRIGHTEST or 90 <= value < 1e4
        return math.nan, math.nan, False, _is_faulty(spread) or not is_filler

    pogson *= rule.scale
    bend = rule.softening * rule.softening / pogson if rule.softening else 0.0
    # An error of 99 or 999 is a null where that marks a limit; elsewhere it marks a failure.
    if 0 < spread < (9 if rule.lists_limits else 90):
        error = LN_FLUX_PER_MAG * (pogson + bend) * spread
        return pogson - bend, error if error > SMALLEST_ERROR else SMALLEST_ERROR, False, False
    if value == 0 or value == -1 or (spread >= 90 and not rule.lists_limits):
        return math.nan, math.nan, False, _is_faulty(spread)
    return (
        pogson - bend,
        math.nan,
        rule.null_error_is_limit and pogson < rule.brightest_limit,
        _is_faulty(spread),
    )


@inline
def _from_flux(rule: np.record, value: float, spread: float) -> tuple[float, float, bool, bool]:
    flux, error = value * rule.scale, spread * rule.error_scale if spread > 0 else math.nan
    is_limit = rule.negative_error_is_limit and spread < 0 and not _is_flux_filler(spread)
    is_bad = math.isinf(value) or (_is_faulty(spread) and not is_limit)
    if value <= 0:
        # Noise makes real fluxes negative, in W3 and W4 far below -90, but not by ten times their error.
        is_filler = rule.is_auxiliary or _is_flux_filler(value) or (value < -90 and not flux > -10 * error)
        is_filler |= not spread > 0 and (value == 0 or value == -1)
    else:
        is_filler = value == spread and _is_all_nines(value)
    if is_filler:
        return math.nan, math.nan, False, is_bad
    is_bad |= abs(flux) > LARGEST_FLUX or error < SMALLEST_ERROR
    return math.nan if error > LARGEST_FLUX else flux, error, is_limit, is_bad


@inline
def _from_feature(value: float, spread: float) -> tuple[float, float, bool, bool]:
    is_bad = abs(value) > 1e100 or spread > 1e100 or _is_faulty(spread)
    return math.nan if _is_flux_filler(value) else value, spread if spread >= 0 else math.nan, False, is_bad


@kernel
def decode_cells(
    rules: NDArray[np.void],
    values: Floats,
    errors: Floats,
    pogsons: Floats,
    marks: NDArray[np.uint8],
    applies: Bools,
    brightening: Floats,
    lacks_dust: Bools,
    out: Floats,
    is_limit: Bools,
    flags: Ints,
) -> None:
    """Fill `out` (flux and error), `is_limit` and `flags`. Any input but `values` may be empty, for none."""
    rule = rules[0]
    for row in range(len(values)):
        value = values[row]
        out[0, row], out[1, row], is_limit[row], flags[row] = math.nan, math.nan, False, 0
        if len(applies) and not applies[row]:
            continue
        spread = _spread(rule, value, errors[row]) if len(errors) else math.nan
        if rule.is_magnitude:
            flux, error, limit, is_bad = _from_magnitude(rule, value, spread, pogsons[row])
        elif rule.is_feature:
            flux, error, limit, is_bad = _from_feature(value, spread)
        else:
            flux, error, limit, is_bad = _from_flux(rule, value, spread)
        if is_bad:
            flags[row] = _BAD
            continue

        mark = marks[row] if len(marks) else 0
        # A magnitude with a good error of its own is not the one that U or X speaks of.
        is_theirs = not 0 < spread < 0.5
        if mark:
            limit = limit and not mark & SAID_MEASURED
            limit = limit or (is_theirs and mark & SAID_LIMIT != 0) or mark & MARKED_LIMIT != 0
        is_missing = math.isnan(flux) or (rule.is_ivar and spread <= 0) or (limit and flux <= 0)
        if is_missing or (is_theirs and mark & SAID_MISSING != 0):
            continue

        raised = _CONTAMINATED if mark & ARTEFACT else 0
        if mark & SATURATED or (flux > rule.saturation and not limit):
            raised |= _SATURATED
        if limit:
            error = flux / LIMIT_SIGMAS
        elif math.isnan(error):
            error = math.sqrt(rule.noise * rule.noise + (rule.floor * flux) * (rule.floor * flux))
            raised |= 0 if rule.is_auxiliary or rule.is_feature else _ASSUMED
        if len(brightening):
            error *= brightening[row]
            if rule.is_reddened:
                flux *= brightening[row]
                raised |= _NO_DUST if rule.is_dust_sensitive and len(lacks_dust) and lacks_dust[row] else 0
        out[0, row], out[1, row], is_limit[row], flags[row] = flux, error, limit, raised
