"""Columns that the user named, by option or in a band's declaration."""

import re
from dataclasses import replace
from itertools import product

from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS, WISE, Band
from agnz.photometry.conventions import CONVENTIONS, ERROR_NAMES
from agnz.photometry.export import exported_column
from agnz.photometry.marks import FLAG_COLUMNS
from agnz.photometry.places import Place, Sample, simplify
from agnz.photometry.recognition import Reading, companion_names, with_companions
from agnz.photometry.request import ReadOptions
from agnz.photometry.units import UNIT_WORDS

OTHER_KEYS = ("ebv", "extinction", "ra", "dec", *FLAG_COLUMNS)
ERROR_ENDINGS = ("_err", "_error", "err", "_ivar")


def check_keys(options: ReadOptions, bands: tuple[Band, ...]) -> None:
    """A mistyped key must not pass in silence. Known bands that this model does not use may stay."""
    names = {*BANDS, *(band.name.lower() for band in bands)}
    allowed = {*OTHER_KEYS, *(name + ending for name in names for ending in ("", *ERROR_ENDINGS))}
    if unknown := sorted(options.columns.keys() - allowed):
        raise AgnzError(
            f"--column {unknown[0]}=... names no band; use one of {', '.join(band.name for band in bands)}, "
            f"alone or with _err or _ivar, or one of {', '.join(OTHER_KEYS)}"
        )


def is_left_out(band: Band, options: ReadOptions) -> bool:
    return options.columns.get(band.name.lower(), "").lower() == "none"


def declared_reading(
    band: Band, sample: Sample, options: ReadOptions, known: list[Reading]
) -> Reading | None:
    """The reading that `--column` or the band itself asks for, if either does."""
    text, word = options.columns.get(band.name.lower()), None
    if text is None:
        if band.column and sample.first([band.column, band.column.split("[")[0]]):
            text, word = band.column, band.unit
        elif band.survey:
            return None
        elif sample.namesakes(exported_column(band)):
            text, word = exported_column(band), None if band.is_feature else "nmgy-ab"
        elif band.column is None and sample.namesakes(band.name):
            text, word = band.name, band.unit
        else:
            return None
    elif text not in sample.names and ":" in text:
        text, word = text.rsplit(":", 1)
        if word.lower() not in UNIT_WORDS:
            raise AgnzError(f"--column {band.name}: the unit is {word!r}, not one of {', '.join(UNIT_WORDS)}")
    place = sample.locate(text)
    reading = next((found for found in known if found.value == place), None)
    if reading is not None:
        reading = replace(reading, band=band.name, rivals=())
    else:
        name = simplify(place.column)
        unit, system = unit_in_name(place.column) or _usual_unit(band, name)
        reading = Reading(band.name, place, unit, system, "user", is_loose=True, dereddened="dered" in name)
        reading = with_companions(reading, sample, [f"{name}e"] if band.name in WISE else [])
        # Beside the survey's own magnitudes, its errors belong to those.
        if reading.error is None and not any(found.band == band.name for found in known):
            reading = _with_orphaned_error(reading, sample)
    if word is not None:
        unit, system = UNIT_WORDS[word.lower()]
        system = system or (reading.system if unit == reading.unit else None)
        is_stated = text != band.column  # a file's own unit outranks that of the training file
        reading = replace(
            reading, unit=unit, system=system, origin="user", is_loose=False, is_stated=is_stated
        )
    if band.error_column and text == band.column and sample.namesakes(band.error_column):
        is_ivar = "ivar" in band.error_column.lower()
        reading = replace(reading, error=sample.locate(band.error_column), is_ivar=is_ivar)
    return reading


def with_declared_error(reading: Reading, sample: Sample, options: ReadOptions) -> Reading:
    for ending in ERROR_ENDINGS:
        if (text := options.columns.get(reading.band.lower() + ending)) is not None:
            if text.lower() == "none":
                return replace(reading, error=None, is_ivar=False)
            return replace(reading, error=sample.locate(text), is_ivar=ending == "_ivar")
    return reading


def unit_in_name(column: str) -> tuple[str, str | None] | None:
    """(unit, system) where a column's name ends in one, as in f_w1_mjy or W1magAB."""
    name = column.lower()
    found = re.search(r"([mun]?jy)\W*$", name)
    if found is None and "flux" not in name:
        found = re.search(r"(?:[\W\d_]|mag)(ab|vega)(?:[\W_]*mag)?\W*$", name)
    return UNIT_WORDS[found[1]] if found else None


def _with_orphaned_error(reading: Reading, sample: Sample) -> Reading:
    """Where only the magnitude was renamed, its error still has the survey's name."""
    for convention in CONVENTIONS:
        words = [word for word, band in convention.bands.items() if band == reading.band]
        for word, pattern in product(words, convention.patterns.split()):
            usual = pattern.replace("{}", word)
            if convention.unit == reading.unit == "mag" and "{}" in pattern and not sample.namesakes(usual):
                special = convention.errors.replace("{}", word).split()
                if error := sample.first([*companion_names(usual, ERROR_NAMES), *special]):
                    return replace(reading, error=Place(error))
    return reading


def _usual_unit(band: Band, name: str) -> tuple[str | None, str | None]:
    """What a band's own survey publishes; but a flux could be in anything."""
    if band.unit:
        return UNIT_WORDS[band.unit.lower()]
    if band.name == "radio" or "flux" in name or "maggies" in name:
        return None, None
    return "mag", "vega" if band.ab_offset else None
