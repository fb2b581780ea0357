"""What a column's numbers mean: their unit, system, errors and flags. It stops where nothing settles that."""

import re
from dataclasses import replace

import numpy as np

from agnz.catalogue.cells import DEREDDENED
from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS, Band, can_classify
from agnz.photometry.columns import ENOUGH_ROWS, Sample, listing, simplify
from agnz.photometry.measurements import exported_column
from agnz.photometry.options import ERROR_ENDINGS, ReadOptions
from agnz.photometry.recognition import Reading, Recognition
from agnz.photometry.surveys import SURVEYS
from agnz.photometry.units import (
    FLUX_UNITS,
    UNIT_CHOICES,
    UNIT_WORDS,
    is_blank_unit,
    parse_unit,
    real_magnitudes,
    unit_in_name,
)

# Where the band of a filter that the user gave is looked for.
_NEW_BAND_NAMES = (
    *("{}", "{}_mag", "mag_{}", "{}_ab", "{}_vega"),
    *(f"{{}}_{kind}{unit}" for unit in ("jy", "mjy", "ujy", "njy") for kind in ("", "flux_")),
    *("{}_flux", "flux_{}"),
)


def declared_reading(
    band: Band, known: Recognition, options: ReadOptions, readings: list[Reading]
) -> Reading | None:
    """The reading that the user or the band itself asks for, if either does."""
    sample = known.sample
    text, word = _declared_column(band, sample, options)
    if text is None:
        return None
    place = sample.locate(text)
    reading = next((one for one in readings if one.value == place), None)
    if reading is None or BANDS[reading.band].survey != band.survey:
        name = simplify(place.column)
        usual = (reading.unit, reading.system) if reading else _usual_unit(band, name)
        unit, system = unit_in_name(place.column) or usual
        reading = Reading(band.name, place, unit, system, band.survey, dereddened="dered" in name)
        errors = [f"{name}e"] if len(name) > 1 else []
        # Beside the survey's own magnitudes, its errors belong to those.
        if unit == "mag" and not any(one.band == band.name for one in readings):
            errors += known.orphaned_errors(band.name)
        reading = known.with_companions(reading, errors)
    reading = replace(reading, band=band.name, origin="user", duplicates=(), is_assumed=False)
    if word is not None:
        # A file's own unit outranks that of the training file.
        reading = _with_unit(reading, word, is_given=band.name.lower() in options.columns)
    if band.error_column and text == band.column and sample.namesakes(band.error_column):
        kind = "ivar" if "ivar" in band.error_column.lower() else "error"
        reading = replace(reading, error=sample.locate(band.error_column), error_kind=kind)
    return reading


def _declared_column(band: Band, sample: Sample, options: ReadOptions) -> tuple[str | None, str | None]:
    """A band's column and the word for its unit, as far as they were declared."""
    if (text := options.columns.get(band.name.lower())) is not None:
        if text in sample.names or ":" not in text:
            return text, None
        text, word = text.rsplit(":", 1)
        if word.lower() not in UNIT_WORDS:
            raise AgnzError(f"the unit of {band.name} is {word!r}, not one of {', '.join(UNIT_WORDS)}")
        return text, word
    if band.column and sample.first([band.column, band.column.split("[")[0]]):
        return band.column, band.unit
    if band.survey:
        return None, None
    exported, unit = exported_column(band)
    if sample.namesakes(exported):
        return exported, unit and "nmgy-ab"
    names = _NEW_BAND_NAMES if band.curve else () if band.column else ("{}",)
    return sample.first(name.replace("{}", band.name) for name in names), band.unit


def _usual_unit(band: Band, name: str) -> tuple[str | None, str | None]:
    """What a band's own survey publishes; but a flux could be in anything."""
    if band.unit:
        return UNIT_WORDS[band.unit.lower()]
    if not can_classify(band) or re.search("flux|maggies", name):
        return None, None
    return "mag", SURVEYS[band.survey].system if band.survey else "ab"


def _with_unit(reading: Reading, word: str, *, is_given: bool) -> Reading:
    unit, system = UNIT_WORDS[word.lower()]
    system = system or (reading.system if unit == reading.unit else None)
    return replace(
        reading, unit=unit, system=system, is_stated=is_given, is_insisted=is_given, is_assumed=False
    )


def _unit_of_survey(reading: Reading, options: ReadOptions) -> str | None:
    """The unit that the user gave to all the bands of this reading's survey."""
    keys = [reading.survey]
    # A reading that only fills gaps is another catalogue's, which has its own conventions.
    if reading.band in BANDS and not reading.fills_gaps:
        keys.append(BANDS[reading.band].survey)
    return next(
        (options.columns[key] for key in keys if key and key in options.columns and key not in BANDS), None
    )


def lacks_unit(reading: Reading, sample: Sample, options: ReadOptions) -> bool:
    is_given = reading.unit or _unit_of_survey(reading, options)
    return not is_given and is_blank_unit(sample.unit(reading.value.column))


def settle(band: Band, reading: Reading, known: Recognition, options: ReadOptions) -> Reading:
    """The reading with its error, unit, system, scales and flags decided."""
    sample, column = known.sample, reading.value.column
    if reading.duplicates:
        remedy = option("columns", {band.name: column})
        raise AgnzError(
            f"{listing([column, *reading.duplicates])} could each be {band.name}; choose with {remedy}"
        )
    if sample.holds_text(column):
        is_word = np.isinf(sample[reading.value])
        if is_word.sum() > np.isfinite(sample[reading.value]).sum():
            example = sample.cells(column)[int(is_word.argmax())]
            raise AgnzError(
                f"{column} holds text such as '{example}' where numbers are needed; see {option('columns')}"
            )
    error_is_given = False
    for ending, kind in ERROR_ENDINGS.items():
        if (text := options.columns.get(band.name.lower() + ending)) and not reading.fills_gaps:
            error = None if text.lower() == "none" else sample.locate(text)
            reading = replace(reading, error=error, error_kind=kind if error else "error")
            error_is_given = True
    if band.is_feature:
        return replace(reading, unit="feature", system=None)

    if not reading.is_insisted and (word := _unit_of_survey(reading, options)):
        reading = _with_unit(reading, word, is_given=True)
    reading = _with_description(band, _with_file_units(reading, sample), sample.description(column))
    if reading.unit is None:
        raise AgnzError(needs_unit([reading]))
    reading = _with_system(band, reading, options)
    if sample.has_enough_rows and not reading.is_insisted:
        _check_range(band, reading, sample)
    survey = SURVEYS.get(reading.survey or "")
    if survey and band.name in survey.brightest_limits and reading.unit == "mag":
        if reading.error is not None:
            reading = _with_limits(band, reading, sample)
        elif not error_is_given:
            _check_no_errors(reading, known)
    return with_flags(replace(reading, dereddened=reading.dereddened or options.dereddened), sample, options)


def _with_system(band: Band, reading: Reading, options: ReadOptions) -> Reading:
    if reading.unit not in ("mag", "nmgy"):
        return replace(reading, system="ab", is_assumed=False)
    system = options.system_of(band.survey)
    if system and not reading.fills_gaps and not (reading.is_insisted and reading.system):
        return replace(reading, system=system, is_assumed=False, is_insisted=True)
    if reading.system is None and band.ab_offset and not band.curve:
        vega, ab = (option(*insisting([replace(reading, system=one)])) for one in ("vega", "ab"))
        raise AgnzError(
            f"nothing says whether {reading.value} is on the Vega or the AB system; add {vega} or {ab}"
        )
    if reading.system == "vega" and band.survey and not band.ab_offset:
        raise AgnzError(
            f"{reading.value} is on the Vega system, but agnz knows {band.name} only in AB; convert it"
        )
    return replace(
        reading, system=reading.system or ("asinh" if band.softening and reading.unit == "mag" else "ab")
    )


def insisting(readings: list[Reading]) -> tuple[str, object]:
    """The keyword and value with which a user has some columns read in just this way."""
    columns: dict[str | None, str | None] = {}
    for one in readings:
        word = {"mag": one.system, "nmgy": f"nmgy-{one.system}"}.get(str(one.unit), one.unit)
        survey = BANDS[one.band].survey if one.band in BANDS and one.survey else None
        if survey and SURVEYS[survey].system_option and one.unit in ("mag", "nmgy"):
            return str(SURVEYS[survey].system_option), one.system
        is_by_survey = survey and one.origin != "user" and len(readings) > 1
        columns |= {survey: word} if is_by_survey else {one.band: f"{one.value}:{word}"}
    return "columns", columns


def _with_limits(band: Band, reading: Reading, sample: Sample) -> Reading:
    """A null error marks a limit, unless the whole column is null beside magnitudes too bright for that."""
    depth = SURVEYS[str(reading.survey)].depths.get(band.name)
    if depth and reading.error and sample.has_enough_rows and not (sample[reading.error] > 0).any():
        magnitudes = real_magnitudes(sample[reading.value]) - band.ab_offset * (reading.system == "ab")
        if np.sum(magnitudes < depth - 1) > 0.25 * len(magnitudes):
            return replace(reading, error=None, error_kind="error")
    return replace(reading, null_error_is_limit=True)


def _check_no_errors(reading: Reading, known: Recognition) -> None:
    """Stop where limits would be taken for detections, because their errors have an unusual name."""
    taken = {name for one in known.readings for name in one.columns}
    for name in known.sample.names:
        is_like = re.search(rf"(?i)(?=.*(err|sig|unc|(^|_)e_)).*{reading.band}(?!\d)", name)
        if is_like and name not in taken | known.ignored:
            use, ignore = (option("columns", {f"{reading.band}_err": text}) for text in (name, "none"))
            raise AgnzError(
                f"{name} may be the error of {reading.value}; add {use}, or {ignore} for typical errors"
            )


def with_flags(reading: Reading, sample: Sample, options: ReadOptions) -> Reading:
    """Add the columns of flags that belong to the reading's own survey."""
    if (survey := SURVEYS.get(reading.survey or "")) is None:
        return reading
    affixes, found = [reading.affix, *(f"{{}}_{alias}" for alias in survey.aliases.split()), "{}"], []
    for flag in survey.flags:
        if (given := options.columns.get(flag.key)) is not None:
            columns = [] if given.lower() == "none" else [sample.locate(given).column]
        else:
            columns = sample.scalars(flag.names.split(), affixes)
        if columns and (flag.meaning != "quality" or reading.unit == "mag"):
            found.append((flag, columns[0]))
    return replace(reading, flags=tuple(found))


def needs_unit(readings: list[Reading]) -> str:
    """The message for one survey's fluxes that have no unit."""
    first, survey = readings[0], readings[0].survey
    each = option("columns", {one.band: f"{one.value}:UNIT" for one in readings})
    if len(readings) == 1 or survey is None:
        leave = option("columns", {first.band: "none"})
        return f"{first.value} has no unit; add {each}, with UNIT {UNIT_CHOICES}; or {leave} to leave it out"
    return (
        f"{listing(one.value for one in readings)} have no unit; add {option('columns', {survey: 'UNIT'})} "
        f"(short for {each}), with UNIT {UNIT_CHOICES}; "
        f"or {option('columns', {survey: 'none'})} to leave them out"
    )


def _with_file_units(reading: Reading, sample: Sample) -> Reading:
    """A unit in the file outranks one that the name suggests, but not one that the user gave."""
    scale = FLUX_UNITS.get(reading.unit or "", 1.0)
    text = sample.unit(reading.value.column)
    if is_blank_unit(text) or reading.is_insisted:
        reading = replace(reading, scale=scale, error_scale=scale)
    elif (parsed := parse_unit(str(text))) is None:
        remedy = option("columns", {reading.band: f"{reading.value}:UNIT"})
        raise AgnzError(f"{reading.value} is in {text}, neither a magnitude nor a flux density; add {remedy}")
    else:
        unit, system, scale = parsed
        # SDSS's asinh magnitudes are AB magnitudes too, so that unit does not overrule them.
        if unit == "mag" and reading.system == "asinh":
            system = None
        customary = reading.system if unit == reading.unit else None
        reading = replace(reading, unit=unit, system=system or customary, scale=scale, error_scale=scale)
        if system is not None:
            reading = replace(reading, is_stated=True, is_assumed=False)
    error_text = (
        sample.unit(reading.error.column) if reading.error and reading.error_kind == "error" else None
    )
    if is_blank_unit(error_text) or error_text == text:
        return reading
    parsed = parse_unit(str(error_text))
    if parsed is None or (parsed[0] == "mag") != (reading.unit == "mag"):
        raise AgnzError(
            f"{reading.error} is in {error_text}, so it cannot be the error of {reading.value}; "
            f"name another with {option('columns', {f'{reading.band}_err': 'COLUMN'})}, or none"
        )
    return replace(reading, error_scale=parsed[2])


def _with_description(band: Band, reading: Reading, description: str) -> Reading:
    """What a column's description plainly says of its system and of dust."""
    text = description.lower()
    if re.search(DEREDDENED, text) and not re.search(r"\b(not?|non|un\w+|without|before)\b", text):
        reading = replace(reading, dereddened=True)
    says_ab, says_vega = bool(re.search(r"\bAB\b", description)), "vega" in text
    if band.ab_offset and not reading.is_stated and says_ab != says_vega:
        return replace(reading, system="ab" if says_ab else "vega", is_stated=True, is_assumed=False)
    return reading


def _check_range(band: Band, reading: Reading, sample: Sample) -> None:
    """Stop at fluxes under a name that usually means magnitudes, and the reverse."""
    takes_limits = reading.survey and SURVEYS[reading.survey].negative_error_is_limit
    is_certain = reading.origin == "archive" and re.search("(?i)mag|mpro", reading.value.column)
    if not (takes_limits or (reading.unit == "mag" and not is_certain)):
        return
    values = sample[reading.value]
    values = values[(values > 0) & (values < 1e8) & (values != 999) & (values != 9999)]
    values = values[(values < 99) | (values >= 100)]
    if reading.unit == "mag":
        brightest = 2.0 if band.ab_offset > 5 else 5.0 if band.ab_offset else 9.0
        is_odd, verdict = (values < brightest) | (values > 40), "no likely magnitude"
    else:
        is_odd, verdict = (values > 7) & (values < 25), f"likelier a magnitude than {reading.unit}"
    if len(values) >= ENOUGH_ROWS and is_odd.mean() > (0.6 if reading.unit == "mag" else 0.95):
        raise AgnzError(
            f"{reading.value} has a median of {np.median(values):.3g}, which is {verdict}; add "
            f"{option('columns', {band.name: f'{reading.value}:UNIT'})}, with UNIT {UNIT_CHOICES}"
        )
