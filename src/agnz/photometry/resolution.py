"""Deciding, once for a catalogue, which columns hold the bands that a model wants."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import pyarrow as pa

from agnz.core.columns import empty_table
from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS, SPECTRAL_INDEX, Band, can_classify
from agnz.photometry.calibration import declared_reading, lacks_unit, needs_unit, settle, with_flags
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.columns import ENOUGH_ROWS, Place, Sample
from agnz.photometry.context import find_context, position_columns
from agnz.photometry.decoding import Rules
from agnz.photometry.dust import Dust, find_dust, is_dust_column
from agnz.photometry.notes import check_enough, check_options_matter, write_notes
from agnz.photometry.options import ReadOptions, Request
from agnz.photometry.radio import RADIO, find_radio
from agnz.photometry.recognition import Reading, Recognition
from agnz.photometry.surveys import SURVEYS
from agnz.photometry.units import UNIT_WORDS

MOST_BANDS = 64
_PLANS: dict[tuple[object, ...], tuple[ColumnMap, dict[tuple[str, bool], bool]]] = {}
_MOST_PLANS = 64


def resolve(
    table: pa.Table, request: Request, options: ReadOptions | None = None, *, strict: bool = True
) -> ColumnMap:
    """Work out a catalogue's columns, or say what must be added.

    Parameters
    ----------
    table
        The catalogue, or a sample of it. The order of its rows does not matter.
    request
        The bands that are wanted.
    options
        What the file does not say for itself.
    strict
        Whether an option that has no effect is an error. One in a mapping file never is.
    """
    given = options or ReadOptions()
    merged = given.with_mapping_file()
    # A plan that drew no sample holds for every table with these columns. Its notes name options.
    settings = repr((given, merged, strict, len(table) < ENOUGH_ROWS, option("ebv")))
    key = table.schema.serialize().to_pybytes(), request, settings
    plan, answers = _PLANS.get(key, (None, {}))
    if plan and all(
        Sample(table).holds_magnitudes(*question) == answer for question, answer in answers.items()
    ):
        return plan
    if sum(not band.curve for band in request.bands) > MOST_BANDS:
        raise AgnzError(f"{len(request.bands)} bands were asked for; the limit is {MOST_BANDS}")
    merged.check_keys(request.names)
    sample = Sample(table)
    recalled = _recall(request, sample)
    options = merged.laid_over(recalled) if recalled else merged
    known = Recognition(sample, options.optical)
    plan = _plan(request, known, options)
    notes = write_notes(plan, known, options)
    check_enough(plan, sample, notes)
    if strict:
        check_options_matter(plan, known, given)
    if recalled:
        said = " ".join(option(name, value) for name, value in recalled.items())
        notes.insert(0, f"Read as the model's training table was: {said}.")
        plan = replace(plan, readings=tuple(_open_to_evidence(one, merged) for one in plan.readings))
    plan = replace(plan, notes=tuple(notes))
    if not sample.rows_were_read:
        if len(_PLANS) >= _MOST_PLANS:
            _PLANS.clear()
        _PLANS[key] = plan, sample.answers
    return plan


def recognise_bands(schema: pa.Schema) -> dict[str, Reading]:
    """The reading that is preferred for each band, from names and units alone. It never raises."""
    known, found = Recognition(Sample(empty_table(schema))), dict[str, Reading]()
    for reading in sorted(known.readings, key=lambda one: (one.unit is None, one.error is None)):
        if reading.band not in found:
            with suppress(AgnzError):
                found[reading.band] = settle(BANDS[reading.band], reading, known, ReadOptions())
    return found


def photometry_columns(schema: pa.Schema) -> list[str]:
    """Every column that is recognised as a value, error, flag, shape, motion or dust; no radio flux is."""
    sample, options = Sample(empty_table(schema)), ReadOptions()
    known = Recognition(sample)
    found = {name for reading in known.readings for name in with_flags(reading, sample, options).columns}
    if found:
        context = find_context(Request(()), known, options, has_north=True)
        found.update(
            replace(context, positions=None, galactic=()).columns, filter(is_dust_column, sample.names)
        )
    return [name for name in sample.names if name in found]


def _plan(request: Request, known: Recognition, options: ReadOptions) -> ColumnMap:
    sample, has_dust = known.sample, any(map(is_dust_column, known.sample.names))
    if options.assumed_error is not None:
        stated = (
            b if b.is_feature else replace(b, assumed_error=options.assumed_error) for b in request.bands
        )
        request = replace(request, bands=tuple(stated))
    bands = request.by_name
    of_radio = [band.name for band in request.bands if band.is_known and not can_classify(band)]
    aperture, lacks_dust = options.aperture or request.aperture, options.ebv is None
    if lacks_dust and has_dust and not options.dereddened:
        lacks_dust = not _dust(known, options, known.readings, is_sensitive=False)
    found, psf_bands = [], []
    for band in request.bands:
        if band.name not in of_radio and not options.leaves_out(band.name, band.survey):
            candidates = _candidates(band, known, options, aperture, lacks_dust=lacks_dust)
            if not candidates and request.allows_for_psf and not options.aperture:
                candidates = _candidates(band, known, options, "psf", lacks_dust=lacks_dust)
                psf_bands += [band.name] if candidates else []
            found += candidates
    needed = [one for one in found if not (one.fills_gaps or bands[one.band].is_feature)]
    if unitless := [one for one in needed if lacks_unit(one, sample, options)]:
        raise AgnzError(needs_unit([one for one in unitless if one.survey == unitless[0].survey]))
    readings = []
    for reading in found:
        try:
            readings.append(settle(bands[reading.band], reading, known, options))
        except AgnzError:
            if not reading.fills_gaps:
                raise
    _check_distinct(readings)
    readings = [part for reading in readings for part in _by_hemisphere(reading, request, options)]
    radio = find_radio(bands, known, options) if of_radio else None
    if radio:
        readings += [
            one for one in (*radio.readings, radio.index) if isinstance(one, Reading) and one.band in bands
        ]
    readings.sort(key=lambda reading: request.names.index(reading.band))

    dust = None
    reddened = [bands[one.band] for one in readings if not one.dereddened or one.error_is_reddened]
    if request.deredden and any(band.dust for band in reddened):
        is_sensitive = any(band.is_dust_sensitive for band in reddened)
        dust = _dust(known, options, [*known.readings, *readings], is_sensitive=is_sensitive)
    return ColumnMap(
        request,
        tuple(readings),
        radio,
        dust,
        ebv_error=next(map(Place, sample.scalars(["ebv_error"])), None) if dust else None,
        context=find_context(request, known, options, has_north=any(one.rows == "north" for one in readings)),
        rules=Rules(options.missing_values, options.nondetect_val, request.point_sources),
        psf_bands=tuple(psf_bands),
        settings={"options": options.to_remember(), "had_dust": has_dust},
    )


def _dust(
    known: Recognition, options: ReadOptions, readings: list[Reading], *, is_sensitive: bool
) -> Dust | None:
    surveys, positions = {reading.survey for reading in readings}, position_columns(known, options)
    return find_dust(known.sample, options, surveys, known.affixes, positions, is_sensitive=is_sensitive)


def _candidates(
    band: Band, known: Recognition, options: ReadOptions, aperture: str, *, lacks_dust: bool
) -> list[Reading]:
    """The reading to use, then any that fill the rows which it lacks."""
    if declared := declared_reading(band, known, options, known.readings):
        return [declared]
    if not band.survey:
        return []
    if re.search("model|kron", (band.column or "").lower()):
        aperture = "model"  # as in the training file
    usable = [one for one in known.readings if one.band == band.name and not options.leaves_out(one.survey)]
    # A point source's model magnitude is its PSF magnitude, but a galaxy's PSF magnitude misses light.
    usable = [one for one in usable if (aperture, one.aperture) != ("model", "psf")]
    usable.sort(
        key=lambda one: (
            lacks_unit(one, known.sample, options),
            one.aperture == "model" and aperture != "model",
            one.error is None,
            one.dereddened != lacks_dust,
        )
    )
    chosen = usable[:1]
    for other in usable[1:]:
        if other.origin == "archive" and all(other.survey != one.survey for one in chosen):
            chosen.append(replace(other, fills_gaps=True))
        elif aperture == "auto" and [one.aperture for one in chosen] == ["psf"] and other.aperture != "psf":
            chosen.append(replace(other, fills_gaps=True, rows="resolved"))
    return chosen


def _check_distinct(readings: list[Reading]) -> None:
    for first, second in combinations(readings, 2):
        if first.value == second.value:
            raise AgnzError(
                f"{first.value} would be read as both {first.band} and {second.band}; give each band its "
                f"own column, or leave one out with {option('columns', {second.band: 'none'})}"
            )


def _by_hemisphere(reading: Reading, request: Request, options: ReadOptions) -> list[Reading]:
    """Share a survey's column between its two sets of filters, where the model has both."""
    twin = SURVEYS[reading.survey].north.get(reading.band) if reading.survey else None
    if twin is None or twin not in request.by_name or options.leaves_out(twin):
        return [reading]
    return [replace(reading, rows="south"), replace(reading, band=twin, rows="north")]


def _recall(request: Request, sample: Sample) -> dict[str, Any]:
    """A training table's options, as far as this table has the columns that they are about."""
    names = set(sample.names)

    def shared(record: Mapping[str, Any]) -> set[str]:
        return {band for band, column in record["columns"].items() if column in names}

    def is_there(text: object) -> bool:
        return str(text).lower() in ("none", "sfd") or bool(
            sample.first([str(text), re.split(r"[:\[]", str(text))[0]])
        )

    record = max(request.remembered, key=lambda one: len(shared(one)), default=None)
    if record is None or not (bands := shared(record)):
        return {}
    saved, surveys = record["options"], {BANDS[band].survey for band in bands if band in BANDS}
    is_like = 2 * len(bands) > len(record["columns"])
    holds = {
        "wise_system": any(survey and SURVEYS[survey].system_option for survey in surveys),
        "frequency": RADIO in bands,
        SPECTRAL_INDEX: RADIO in bands
        and (not isinstance(index := saved.get(SPECTRAL_INDEX), str) or is_there(index)),
        "ebv": is_like and is_there(saved.get("ebv")),
        # A dust column that the training table lacked shows that this one has yet to be corrected.
        "dereddened": is_like and (record.get("had_dust") or not any(map(is_dust_column, names))),
    }
    recalled = {
        name: value for name, value in saved.items() if name != "columns" and holds.get(name, is_like)
    }
    columns = {
        key: text
        for key, text in saved.get("columns", {}).items()
        if (key in surveys if key in SURVEYS and text.lower() in UNIT_WORDS else is_there(text))
    }
    return recalled | ({"columns": columns} if columns else {})


def _open_to_evidence(reading: Reading, options: ReadOptions) -> Reading:
    """A unit or system that only the model remembers is still to be judged."""
    survey = BANDS[reading.band].survey if reading.band in BANDS else None
    is_given = options.system_of(survey) or options.columns.keys() & {
        reading.band.lower(),
        reading.survey,
        survey,
    }
    return (
        reading
        if is_given or not reading.is_insisted
        else replace(reading, is_insisted=False, is_stated=False)
    )
