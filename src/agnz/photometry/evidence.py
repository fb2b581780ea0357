"""Settling what a column's numbers mean from units and options, or stopping where nothing does."""

import re
from dataclasses import replace

import numpy as np

from agnz.core.errors import AgnzError
from agnz.photometry.bands import WISE, Band
from agnz.photometry.places import Sample
from agnz.photometry.plausibility import check_magnitudes
from agnz.photometry.recognition import Reading
from agnz.photometry.request import ReadOptions
from agnz.photometry.units import FLUX_UNITS, is_blank_unit, parse_unit

_DEREDDENED = (
    r"de-?reddened|(extinction|dust|reddening)[ -]corrected|corrected for (galactic )?(ext|dust|red)"
)


def settle(band: Band, reading: Reading, sample: Sample, options: ReadOptions) -> Reading:
    """The reading with its unit, system and scales decided."""
    column = reading.value.column
    choose = f"--column {band.name}={reading.value}"
    if reading.rivals:
        raise AgnzError(
            f"{', '.join((column, *reading.rivals))} could each be {band.name}; choose with {choose}"
        )
    if (
        sample.is_text(column)
        and np.isinf(sample[reading.value]).sum() > np.isfinite(sample[reading.value]).sum()
    ):
        example = sample.column(column)[int(np.isinf(sample[reading.value]).argmax())]
        raise AgnzError(f"{column} holds text such as '{example}' where numbers are needed; see --column")
    if band.is_feature:
        return replace(reading, unit="feature", system=None)
    reading = _with_description(band, _with_file_units(reading, sample, choose), sample.description(column))
    if reading.unit is None:
        raise AgnzError(
            f"{column} has no unit; add {choose}:UNIT, with UNIT one of Jy, mJy, uJy, nJy, W/m2/Hz, nmgy-ab, "
            f"nmgy-vega, or ab or vega for magnitudes; or {band.name}=none to leave it out"
        )
    if reading.unit not in ("mag", "nmgy"):
        return replace(reading, system="ab")
    if band.name in WISE and options.wise_system and not (reading.is_stated and reading.origin == "user"):
        reading = replace(reading, system=options.wise_system, is_stated=True)
    if reading.system is None:
        if band.ab_offset:
            remedy = (
                "--wise-system vega or --wise-system ab" if band.name in WISE else f"{choose}:vega or :ab"
            )
            raise AgnzError(f"nothing says whether {column} is on the Vega or the AB system; add {remedy}")
        reading = replace(reading, system="asinh" if band.softening and reading.unit == "mag" else "ab")
    if reading.unit == "mag" and reading.is_loose:
        check_magnitudes(band, reading, sample, choose)
    return reading


def _with_file_units(reading: Reading, sample: Sample, choose: str) -> Reading:
    """A unit in the file outranks one that the name suggests, but not one that the user gave."""
    scale = FLUX_UNITS.get(reading.unit or "", 1.0)
    text = sample.unit(reading.value.column)
    if is_blank_unit(text) or (reading.origin == "user" and reading.is_stated):
        reading = replace(reading, scale=scale, error_scale=scale)
    elif (parsed := parse_unit(str(text))) is None:
        raise AgnzError(
            f"{reading.value} is in {text}, neither a magnitude nor a flux density; add {choose}:UNIT"
        )
    else:
        unit, system, scale = parsed
        # SDSS's asinh magnitudes are AB magnitudes too, so that unit does not overrule them.
        if unit == "mag" and reading.system == "asinh":
            system = None
        customary = reading.system if unit == reading.unit else None
        stated = reading.is_stated or system is not None
        reading = replace(
            reading, unit=unit, system=system or customary, scale=scale, error_scale=scale, is_stated=stated
        )
    error_text = sample.unit(reading.error.column) if reading.error and not reading.is_ivar else None
    if is_blank_unit(error_text) or error_text == text:
        return reading
    parsed = parse_unit(str(error_text))
    if parsed is None or (parsed[0] == "mag") != (reading.unit == "mag"):
        raise AgnzError(
            f"{reading.error} is in {error_text}, so it cannot be the error of {reading.value}; "
            f"name another with --column {reading.band}_err=COLUMN, or none"
        )
    return replace(reading, error_scale=parsed[2])


def _with_description(band: Band, reading: Reading, description: str) -> Reading:
    """What a column's description plainly says of its system and of dust."""
    text = description.lower()
    if re.search(_DEREDDENED, text) and not re.search(r"\b(not?|non|un\w+|without|before)\b", text):
        reading = replace(reading, dereddened=True)
    says_ab, says_vega = bool(re.search(r"\bAB\b", description)), "vega" in text
    if band.ab_offset and not reading.is_stated and says_ab != says_vega:
        return replace(reading, system="ab" if says_ab else "vega", is_stated=True)
    return reading
