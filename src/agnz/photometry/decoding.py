"""A band's catalogue numbers to fluxes: which are measured, which are limits, and which are missing."""

from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.flags import Quality
from agnz.photometry.bands import Band, noise_and_floor
from agnz.photometry.columns import Numbers, Place
from agnz.photometry.recognition import Reading
from agnz.photometry.surveys import SURVEYS, Survey
from agnz.photometry.units import LN_FLUX_PER_MAG, ZERO_POINT

_NO_SURVEY = Survey(name="", title="", words={})
_NO_FLOATS, _NO_BOOLS, _NO_MARKS = np.empty(0), np.empty(0, bool), np.empty(0, np.uint8)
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


def decode(
    band: Band,
    reading: Reading,
    numbers: Numbers,
    rules: Rules,
    *,
    applies: Bools | None = None,
    ebv: Floats | None = None,
    lacks_dust: Bools | None = None,
) -> Decoded:
    """One band, in the rows where it `applies`, with the dust of `ebv` taken out."""
    # Matching reads names alone, and need not wait for Numba.
    from agnz.photometry.decoding_kernel import decode_cells

    values = without(numbers[reading.value], rules.missing_values)
    errors = without(numbers[reading.error], rules.missing_values) if reading.error else _NO_FLOATS
    pogsons = brightening = _NO_FLOATS
    if reading.unit == "mag":
        with np.errstate(all="ignore"):
            pogsons = np.exp(LN_FLUX_PER_MAG * (ZERO_POINT - values))
    if ebv is not None and band.dust and (not reading.dereddened or reading.error_is_reddened):
        brightening = np.exp(LN_FLUX_PER_MAG * band.dust * ebv)
    marks = _marks(band, reading, numbers, rules) if reading.flags or reading.limit else _NO_MARKS
    out, is_limit, flags = (
        np.empty((2, len(values))),
        np.empty(len(values), bool),
        np.empty(len(values), np.int32),
    )
    if reading.valid:
        applies = (numbers[Place(reading.valid)] != 0) & (True if applies is None else applies)
    applies, lacks_dust = (_NO_BOOLS if rows is None else rows for rows in (applies, lacks_dust))
    rule = _rule(band, reading, rules)
    decode_cells(rule, values, errors, pogsons, marks, applies, brightening, lacks_dust, out, is_limit, flags)
    return Decoded(out[0], out[1], is_limit, flags)


@lru_cache(maxsize=512)
def _rule(band: Band, reading: Reading, rules: Rules) -> NDArray[np.void]:
    from agnz.photometry.decoding_kernel import RULE

    def flux_at(magnitude: float | None) -> float:
        return np.nan if magnitude is None else 10 ** (0.4 * (ZERO_POINT - magnitude - band.ab_offset))

    survey = SURVEYS.get(reading.survey or "", _NO_SURVEY)
    to_ab = 10 ** (-0.4 * band.ab_offset) if reading.system == "vega" else 1.0
    has_usual_depth = band.noise and (survey.assumes_depth or rules.nondetect_val is not None)
    # In the optical a galaxy is spread over so many pixels that it can be far brighter than a star.
    can_saturate = rules.point_sources or not band.is_dust_sensitive
    settings = {
        "is_magnitude": reading.unit == "mag",
        "is_feature": reading.unit == "feature",
        "is_ivar": reading.is_ivar,
        "is_snr": reading.error_kind == "snr",
        "lists_limits": bool(survey.brightest_limits),
        "null_error_is_limit": reading.null_error_is_limit,
        "negative_error_is_limit": survey.negative_error_is_limit,
        "is_auxiliary": survey.is_auxiliary,
        "assumes_depth": survey.assumes_depth,
        "has_nondetect_val": rules.nondetect_val is not None,
        "is_reddened": not reading.dereddened,
        "is_dust_sensitive": band.is_dust_sensitive,
        "scale": reading.scale * to_ab,
        "error_scale": reading.error_scale * to_ab,
        "softening": band.softening if reading.system == "asinh" else 0.0,
        "nondetect_val": rules.nondetect_val or 0.0,
        "usual_depth": band.noise if has_usual_depth else np.nan,
        "brightest_limit": flux_at(survey.brightest_limits.get(band.name)),
        "saturation": flux_at(band.saturation if can_saturate else None),
        **dict(zip(("noise", "floor"), noise_and_floor(band), strict=True)),
    }
    return np.array([tuple(settings[name] for name in RULE.names or ())], RULE)


def _marks(band: Band, reading: Reading, numbers: Numbers, rules: Rules) -> NDArray[np.uint8]:
    """What the catalogue's flags say of each cell of one band."""
    from agnz.photometry import decoding_kernel as bit

    survey, marks = SURVEYS.get(reading.survey or "", _NO_SURVEY), np.zeros(len(numbers.table), np.uint8)
    # U is a limit and X no measurement; Z is a flux with no error. Any letter names an artefact.
    meanings = {
        "quality": dict.fromkeys("ABCDEFZ", bit.SAID_MEASURED) | {"U": bit.SAID_LIMIT, "X": bit.SAID_MISSING},
        "artefact": dict.fromkeys(ascii_uppercase, bit.ARTEFACT),
    }
    for flag, column in reading.flags:
        if flag.meaning == "bits":
            cells = numbers[Place(column)]
            bits = np.where((cells > 0) & (cells < 2**62), cells, 0).astype(np.int64)
            southern = next((south for south, north in survey.north.items() if north == band.name), band.name)
            artefacts, saturation = flag.bits[southern]
            artefacts |= flag.point_source_bits if rules.point_sources else 0
            marks |= (bits & artefacts != 0) * np.uint8(bit.ARTEFACT)
            marks |= (bits & saturation != 0) * np.uint8(bit.SATURATED)
        elif numbers.holds_text(column):  # read as a number, "0000" is clean
            position, (words, codes) = survey.bands.index(band.name), numbers.words(column)
            is_flag = [
                len(word) in flag.lengths and word not in ("NULL", "NONE", "NAN", "NA") for word in words
            ]
            said = [meanings[flag.meaning].get(word[position : position + 1], 0) for word in words]
            marks |= (np.array(said, np.uint8) * np.array(is_flag, bool))[codes]
    if reading.limit and numbers.holds_text(reading.limit):
        marks |= (numbers.translate(reading.limit, _LIMIT_MARKS.__contains__) == 1) * np.uint8(
            bit.MARKED_LIMIT
        )
    elif reading.limit:
        marks |= (numbers[Place(reading.limit)] == 1) * np.uint8(bit.MARKED_LIMIT)
    return marks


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
        values = np.where((values == filler) | (values == float(np.float32(filler))), np.nan, values)
    return values
