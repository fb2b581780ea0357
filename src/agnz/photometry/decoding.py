"""A band's catalogue numbers to fluxes: which are measured, which are limits, and which are missing."""

from functools import partial
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.photometry.bands import Band, typical_error
from agnz.photometry.columns import Numbers, Place
from agnz.photometry.recognition import Reading
from agnz.photometry.surveys import SURVEYS, FlagColumn, Survey
from agnz.photometry.units import BRIGHTEST, FAINTEST, LN_FLUX_PER_MAG, flux_of_magnitude, is_magnitude_filler

SMALLEST_ERROR, LARGEST_FLUX = 1e-12, 1e14  # nanomaggies
UNDETECTED = 99.0
LIMIT_SIGMAS = 2.0
_NINES = np.array([float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 6) for part in range(2, 7)])
_NO_SURVEY = Survey(name="", title="", words={})
_LIMIT_MARKS = {"<", ">", "TRUE", "T", "1"}


class Decoded(NamedTuple):
    """(n,) each: AB nanomaggies, NaN where missing, and the `Quality` bits that this band raises."""

    flux: Floats
    error: Floats
    is_limit: Bools
    flags: Ints


class Rules(NamedTuple):
    """What the user and the model add to a survey's own conventions."""

    missing_values: tuple[float, ...] = ()
    nondetect_val: float | None = None
    point_sources: bool = False


def decode(band: Band, reading: Reading, numbers: Numbers, rules: Rules) -> Decoded:
    """One band, before dereddening."""
    survey = SURVEYS.get(reading.survey or "", _NO_SURVEY)
    value = without(numbers[reading.value], rules.missing_values)
    with np.errstate(all="ignore"):
        spread = _spread(reading, value, numbers, rules)
        if reading.unit == "mag":
            flux, error, is_limit, is_bad = _from_magnitudes(band, reading, survey, value, spread, rules)
        elif reading.unit == "feature":
            is_bad = (np.abs(value) > 1e100) | (spread > 1e100) | _is_faulty(spread)
            flux, error = without(value, _FLUX_FILLERS), np.where(spread >= 0, spread, np.nan)
            is_limit = np.zeros(len(value), bool)
        else:
            flux, error, is_limit, is_bad = _from_fluxes(band, reading, survey, value, spread)
        is_missing = np.isnan(flux) | is_bad
        if reading.is_ivar:
            is_missing |= spread <= 0

        is_artefact = is_saturated = None
        for flag, column in reading.flags:
            if flag.meaning == "bits":
                bits = np.nan_to_num(numbers[Place(column)], posinf=0).clip(0, 2**62).astype(np.int64)
                south = {north: south for south, north in survey.north.items()}.get(band.name, band.name)
                artefacts, saturation = flag.bits[south]
                is_artefact = bits & (artefacts | flag.point_source_bits * rules.point_sources) != 0
                is_saturated = bits & saturation != 0
                continue
            letters = _flag_letters(numbers, column, flag, survey.bands.index(band.name))
            if flag.meaning == "artefact":
                is_artefact = (letters >= ord("A")) | (False if is_artefact is None else is_artefact)
            else:
                # A magnitude with a good error of its own is not the one that U or X speaks of.
                is_theirs = ~((spread > 0) & (spread < 0.5))
                is_measured = ((letters >= ord("A")) & (letters <= ord("F"))) | (letters == ord("Z"))
                is_limit = (is_limit & ~is_measured) | ((letters == ord("U")) & is_theirs)
                is_missing |= (letters == ord("X")) & is_theirs
        if reading.limit and numbers.holds_text(reading.limit):
            is_limit |= numbers.translate(reading.limit, _LIMIT_MARKS.__contains__) == 1
        elif reading.limit:
            is_limit |= numbers[Place(reading.limit)] == 1

        if is_limit.any():
            is_missing |= is_limit & (flux <= 0)
            is_limit &= ~is_missing
            error = np.where(is_limit, flux * (1 / LIMIT_SIGMAS), error)
        is_assumed = np.isnan(error) & ~is_missing
        if is_assumed.any():
            error = np.where(is_assumed, typical_error(band, flux), error)
        if is_missing.any():
            flux, error = np.where(is_missing, np.nan, flux), np.where(is_missing, np.nan, error)

    flags = np.zeros(len(value), np.int32)
    raise_flag(flags, Quality.BAD_VALUE, is_bad)
    if not (band.is_feature or survey.is_auxiliary):
        raise_flag(flags, Quality.ASSUMED_ERRORS, is_assumed)
    if is_artefact is not None:
        raise_flag(flags, Quality.CONTAMINATED, is_artefact & ~is_missing)
    if is_saturated is not None:
        raise_flag(flags, Quality.SATURATED, is_saturated & ~is_missing)
    # In the optical a galaxy is spread over so many pixels that it can be far brighter than this.
    if band.saturation is not None and (rules.point_sources or not band.is_dust_sensitive):
        brightest = flux_of_magnitude(np.float64(band.saturation + band.ab_offset))[0]  # type: ignore[arg-type]
        raise_flag(flags, Quality.SATURATED, (flux > brightest) & ~is_limit)
    return Decoded(flux, error, is_limit, flags)


def raise_flag(flags: Ints, flag: Quality, rows: Bools) -> None:
    if rows.any():
        flags |= rows * np.int32(flag)


def best_of(first: Decoded, second: Decoded) -> tuple[Decoded, Bools]:
    """Each row's first measurement, or else its first limit; and the rows that come from `second`."""
    has_second = ~np.isnan(second.flux)
    is_second = has_second & (np.isnan(first.flux) | (first.is_limit & ~second.is_limit))
    return Decoded(*(np.where(is_second, *pair) for pair in zip(second, first, strict=True))), is_second


def without(values: Floats, fillers: tuple[float, ...]) -> Floats:
    """NaN in place of these numbers, which the file may hold in single precision."""
    for filler in fillers:
        if (is_filler := _equals(values, filler)).any():
            values = np.where(is_filler, np.nan, values)
    return values


def _equals(values: Floats, number: float) -> Bools:
    if np.isnan(number):
        return np.isnan(values)
    return np.asarray((values == number) | (values == float(np.float32(number))))


def _spread(reading: Reading, value: Floats, numbers: Numbers, rules: Rules) -> Floats:
    """The error in the column's own unit, with the catalogue's marks for a null left as they are."""
    if reading.error is None:
        return np.full(len(value), np.nan)
    given = without(numbers[reading.error], rules.missing_values)
    if reading.error_kind == "snr":
        if reading.unit != "mag":
            return np.where(np.abs(given) > 0, np.abs(value / given), np.nan)
        is_measured = given >= LIMIT_SIGMAS if reading.null_error_is_limit else given > 0
        return np.where(is_measured, 1 / (LN_FLUX_PER_MAG * given), np.nan)
    if reading.is_ivar:
        return np.where((given > 0) & (given < np.inf), 1 / np.sqrt(given), given)
    return given


def _is_faulty(spread: Floats) -> Bools:
    """Catalogues write a null error as 0, -1 or a large negative number; other negatives are faults."""
    return np.asarray(np.isinf(spread) | ((spread < 0) & (spread > -9) & (spread != -1)))


def _from_magnitudes(
    band: Band, reading: Reading, survey: Survey, value: Floats, spread: Floats, rules: Rules
) -> tuple[Floats, Floats, Bools, Bools]:
    in_range = (value > BRIGHTEST) & (value < FAINTEST)
    # An error of 99 or 999 is a null where that marks a limit; elsewhere it marks a failure.
    has_error = (spread > 0) & (spread < (9 if survey.brightest_limits else 90))
    to_ab = band.ab_offset if reading.system == "vega" else 0.0
    softening = band.softening if reading.system == "asinh" else 0.0
    flux, slope = flux_of_magnitude(value + to_ab, softening)
    error = np.maximum(slope * spread, SMALLEST_ERROR)
    is_limit, is_bad = np.zeros((2, len(value)), bool)
    if (in_range & has_error).all() and rules.nondetect_val is None:
        return flux, error, is_limit, is_bad

    is_bad = _is_faulty(spread) | (~in_range & ~np.isnan(value) & ~is_magnitude_filler(value))
    is_usable = in_range & (has_error | ((value != 0) & (value != -1)))
    if not survey.brightest_limits:
        is_usable &= ~(spread >= 90)
    flux[~is_usable] = np.nan
    error = np.where(has_error, error, np.nan)
    if reading.null_error_is_limit:
        is_limit = ~has_error & (value + to_ab > survey.brightest_limits[band.name] + band.ab_offset)

    # For a non-detection the error column holds the 1-sigma depth, if anything.
    has_depth = (spread > 15) & (spread < 35)
    is_undetected = value == UNDETECTED
    if survey.assumes_depth:
        is_undetected |= (value == np.inf) | (np.isnan(value) & has_depth)
    if rules.nondetect_val is not None:
        is_undetected |= _equals(value, rules.nondetect_val)
    if is_undetected.any():
        is_assumed = survey.assumes_depth or rules.nondetect_val is not None
        usual = band.noise if is_assumed and band.noise else np.nan
        depth = np.where(has_depth, flux_of_magnitude(spread + to_ab)[0], usual)
        flux = np.where(is_undetected, LIMIT_SIGMAS * depth, flux)
        is_limit, is_bad = is_limit | is_undetected, is_bad & ~is_undetected
    return flux, error, is_limit, is_bad


_FLUX_FILLERS = (-99.0, -999.0, -9999.0, -99999.0)


def _from_fluxes(
    band: Band, reading: Reading, survey: Survey, value: Floats, spread: Floats
) -> tuple[Floats, Floats, Bools, Bools]:
    to_ab = np.exp(-LN_FLUX_PER_MAG * band.ab_offset) if reading.system == "vega" else 1.0
    has_error = spread > 0
    flux = value * (reading.scale * to_ab)
    error = np.where(has_error, spread * (reading.error_scale * to_ab), np.nan)
    is_limit = np.zeros(len(value), bool)
    if survey.negative_error_is_limit:
        is_limit = (spread < 0) & (spread > -9990) & (spread != -99) & (spread != -999)
    is_filler = value <= 0
    if not survey.is_auxiliary and is_filler.any():
        # Noise makes real fluxes negative, in W3 and W4 far below -90, but not by ten times their error.
        is_filler = np.isin(value, _FLUX_FILLERS) | ((value < -90) & ~(flux > -10 * error))
        is_filler |= ~has_error & ((value == 0) | (value == -1))
    if len(rows := np.flatnonzero((value == spread) & has_error)):  # such as 9.99999 +/- 9.99999
        is_filler[rows] |= np.isclose(value[rows, None], _NINES, rtol=1e-7).any(axis=1)
    is_bad = np.isinf(value) | (_is_faulty(spread) & ~is_limit)
    is_bad |= ~is_filler & ((np.abs(flux) > LARGEST_FLUX) | (error < SMALLEST_ERROR))
    flux[is_filler | (error > LARGEST_FLUX)] = np.nan
    return flux, error, is_limit, is_bad


def _flag_letters(numbers: Numbers, column: str, flag: FlagColumn, position: int) -> Floats:
    """The code of one band's character in each cell; 0 for none. Read as a number, "0000" is clean."""
    if not numbers.holds_text(column):
        return np.zeros(len(numbers.table))
    return numbers.translate(column, partial(_letter, flag.lengths, position))


def _letter(lengths: tuple[int, ...], position: int, word: str) -> int:
    is_flag = len(word) in lengths and position < len(word) and word not in ("NULL", "NONE", "NAN", "NA")
    return ord(word[position]) if is_flag else 0
