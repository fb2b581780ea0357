"""The bands that a table has, to train on or to export."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS, Band
from agnz.photometry.columns import Place, Sample, listing, simplify
from agnz.photometry.measurements import COLUMN_ENDING
from agnz.photometry.options import ReadOptions
from agnz.photometry.radio import index_reading, radio_readings
from agnz.photometry.recognition import Reading, Recognition
from agnz.photometry.units import UNIT_WORDS, is_blank_unit, parse_unit, real_magnitudes, unit_in_name


def choose_bands(
    table: pa.Table, names: Sequence[str] | None = None, options: ReadOptions | None = None
) -> tuple[Band, ...]:
    """The bands that `names` mean in this table; with None, every band that is recognised.

    A name may be a band's (`w1`, `ps1_g`), its last letter where the table has one such band, or a
    column's. A column that agnz does not know declares a new band, or a plain feature.
    """
    head, options = Sample(table), (options or ReadOptions()).with_mapping_file()
    recognition = Recognition(head, options.optical)
    fluxes = [one for one in radio_readings(recognition) if one.frequency or options.frequency]
    known, unplaced = [*recognition.readings, *fluxes], recognition.families
    if isinstance(index := index_reading(recognition, options), Reading):
        known.append(index)
    left_out = {key for key, text in options.columns.items() if text.lower() == "none"}
    held = {one.band for one in known if one.survey not in left_out} | options.columns.keys()
    present = [name for name, band in BANDS.items() if name in held and not left_out & {name, band.survey}]
    if names is not None:
        bands = [_named(name.strip(), head, known, present, options) for name in names]
    else:
        bands = [BANDS[name] for name in present] + list(options.filter_bands())
        is_needed = not options.optical and not any(band.name[-2:] in ("r", "_r") for band in bands)
        for family in [family for family in unplaced if len(family.readings) > 1 and is_needed][:1]:
            letters = {letter: found for letter, found in family.readings.items() if letter not in present}
            bands += [_declare(letter, found.value, head) for letter, found in letters.items()]
        taken = {reading.value.column for reading in known}
        for column in head.names:
            if column.lower().endswith(COLUMN_ENDING) and column not in taken:
                bands.append(_declare(column[: -len(COLUMN_ENDING)], Place(column), head))
    if not bands:
        raise AgnzError(
            f"no band is recognised among {listing(head.names)}; name the columns with {option('bands')}"
        )
    chosen = [band.name for band in bands]
    if repeated := [name for name in chosen if chosen.count(name) > 1]:
        raise AgnzError(f"{option('bands')} names {repeated[0]} more than once")
    return tuple(bands)


def _named(name: str, sample: Sample, known: list[Reading], present: list[str], options: ReadOptions) -> Band:
    lower = name.lower()
    if lower in present:
        return BANDS[lower]
    if lower in map(str.lower, options.filters or ()):
        return next(band for band in options.filter_bands() if band.name.lower() == lower)
    if lower in options.columns:
        text, _, word = options.columns[lower].partition(":")
        band = _declare(lower, sample.locate(text), sample)
        return replace(band, unit=word, is_feature=False) if word else band
    if (short := [band for band in present if band.endswith(f"_{lower}")]) and len(short) > 1:
        raise AgnzError(f"{name} could be {' or '.join(short)}; write one of those")
    if short:
        return BANDS[short[0]]
    patterns = ("{}_mag", "mag_{}", "{}" + COLUMN_ENDING, "{}_flux", "flux_{}")
    column = sample.first(pattern.format(name) for pattern in patterns)
    # A bare z beside mag_z is the redshift.
    if column is None or (sample.namesakes(name) and lower != "z"):
        column = name
    place = sample.locate(column)
    if reading := next((reading for reading in known if reading.value == place), None):
        return replace(BANDS[reading.band], column=str(place))
    band = _declare(name, place, sample)
    if band.is_feature and lower == "z":
        raise AgnzError(f"the column {place} holds redshifts and not z magnitudes; name the band's column")
    return band


def _declare(name: str, place: Place, sample: Sample) -> Band:
    """A magnitude or a flux, if the unit, the name or the values say so; else a plain feature."""
    simple, file_unit = simplify(place.column), sample.unit(place.column)
    unit = None
    if not is_blank_unit(file_unit):
        parsed = parse_unit(str(file_unit))
        unit = parsed and (parsed[0] if parsed[0].lower() in UNIT_WORDS else "Jy")
    elif stated := unit_in_name(place.column):
        unit = stated[0]
    elif "flux" in simple or "nmgy" in simple or "maggies" in simple:
        # A new band is compared only with itself, so its zero point does not matter.
        unit = "nmgy"
    elif "mag" in simple:
        unit = "mag"
    values = sample[place]
    if np.isinf(values).any() and not np.isfinite(values).any():
        raise AgnzError(f"the column {place} holds no numbers, so it cannot be a band")
    magnitudes = real_magnitudes(values)
    if len(magnitudes) and unit in (None, "mag"):
        low, middle, high = np.percentile(magnitudes, [5, 50, 95])
        if unit is None and is_blank_unit(file_unit) and low > 8 and high < 35 and middle > 12:
            unit = "mag"
        elif unit == "mag" and middle < 4:  # a colour, or an absolute magnitude
            unit = None
    return Band(name, column=str(place), unit=unit, is_feature=unit is None)
