"""Deciding, once for a catalogue, which columns hold the bands that a model wants."""

import re
from dataclasses import replace
from itertools import combinations

import pyarrow as pa

from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS, OPTICAL_SURVEYS, WISE, Band
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.declared import check_keys, declared_reading, is_left_out, with_declared_error
from agnz.photometry.dust import Dust, find_dust
from agnz.photometry.evidence import check_vega, settle
from agnz.photometry.letters import Family, letter_families
from agnz.photometry.marks import FlagColumns, find_flag_columns
from agnz.photometry.places import Sample
from agnz.photometry.recognition import Reading, recognise
from agnz.photometry.request import ReadOptions, Request

SAMPLE_ROWS = 2000
MOST_BANDS = 64
# Source finders' totals, and SUMSS's: at a frequency that the name does not give.
_OTHER_RADIO_FLUXES = ("flux_int", "int_flux", "total_flux", "st", "ftot")


def resolve(sample: pa.Table, request: Request, options: ReadOptions | None = None) -> ColumnMap:
    """Work out a catalogue's columns from its first `SAMPLE_ROWS` rows, or say what must be added."""
    if len(request.bands) > MOST_BANDS:
        raise AgnzError(f"{len(request.bands)} bands were asked for; the limit is {MOST_BANDS}")
    head, options = Sample(sample.slice(0, SAMPLE_ROWS)), (options or ReadOptions()).with_mapping_file()
    check_keys(options, request.bands)
    if options.assumed_error is not None:
        stated = (
            b if b.is_feature else replace(b, assumed_error=options.assumed_error) for b in request.bands
        )
        request = replace(request, bands=tuple(stated))
    known, unplaced = survey_readings(head, options)
    aperture = options.aperture or request.aperture

    readings = []
    for band in request.bands:
        if not is_left_out(band, options):
            reading = declared_reading(band, head, options, known) or _best(band, known, aperture)
            if reading is not None:
                reading = settle(band, with_declared_error(reading, head, options), head, options)
                readings.append(replace(reading, dereddened=reading.dereddened or options.dereddened))
    _check_distinct(readings)
    check_vega(readings, head)
    notes = _left_out(request, readings, known, unplaced, options, head)
    _check_enough(request, readings, notes, head)

    bands = dict(zip(request.names, request.bands, strict=True))
    reddened = [
        bands[r.band] for r in readings if request.deredden and bands[r.band].dust and not r.dereddened
    ]
    is_sensitive = any(band.is_dust_sensitive for band in reddened)
    dust = find_dust(head, options, is_sensitive=is_sensitive) if reddened else None
    flag_columns = _flag_columns(head, request, readings, known, options)
    notes += _error_notes(readings, options) + _dust_notes(readings, reddened, dust)
    if request.point_sources:
        notes.append(
            f"Extended sources are flagged from {', '.join(flag_columns.shape_columns)}."
            if flag_columns.shape_columns
            else "The model is for point sources only, and nothing in the file tells which are extended."
        )
    return ColumnMap(request, tuple(readings), dust, flag_columns, tuple(notes))


def survey_readings(sample: Sample, options: ReadOptions) -> tuple[list[Reading], list[Family]]:
    """The readings whose survey is known, and the families of letters whose survey is not."""
    known, unplaced = recognise(sample), []
    for family in letter_families(sample, {reading.value.column for reading in known}):
        survey = options.optical or ("sdss" if family.is_sdss else None)
        if survey in OPTICAL_SURVEYS:
            known += family.as_survey(survey)
        else:
            unplaced.append(family)
    return known, unplaced


def _best(band: Band, known: list[Reading], aperture: str) -> Reading | None:
    if not band.is_known:
        return None
    if band.column and re.search("model|kron", band.column.lower()):
        aperture = "model"  # as in the training file
    # A point source's model magnitude is its PSF magnitude, but a galaxy's PSF magnitude misses light.
    fitting = [r for r in known if r.band == band.name and (aperture, r.aperture) != ("model", "psf")]
    return min(
        fitting,
        key=lambda r: (
            r.unit is None,
            r.aperture not in (aperture, None),
            r.error is None and r.band != "radio",
        ),
        default=None,
    )


def _left_out(
    request: Request,
    readings: list[Reading],
    known: list[Reading],
    unplaced: list[Family],
    options: ReadOptions,
    sample: Sample,
) -> list[str]:
    """Notes on the photometry that is not used. Stops where it might be wanted and only the user can tell."""
    used, found = {reading.value.column for reading in readings}, {reading.band for reading in readings}
    lacking = {band.name for band in request.bands if not is_left_out(band, options)} - found
    wanted = [name for name, bands in OPTICAL_SURVEYS.items() if lacking & set(bands.values())]
    untouched = [name for name in wanted if not found & set(OPTICAL_SURVEYS[name].values())]
    notes = []
    for family in unplaced if wanted else ():
        if any(reading.value.column in used for reading in family.readings.values()):
            continue
        possible = [survey for survey in untouched if survey in family.surveys]
        if possible and len(family.readings) > 1 and options.optical is None:
            raise AgnzError(
                f"nothing says which survey {family.columns} are from, and surveys' filters differ; "
                f"add --optical {possible[0]} if they are its, or --optical none to leave them out"
            )
        if untouched:
            notes.append(
                f"Left out {family.columns}: not known to be {untouched[0].upper()} bands (see --optical)."
            )

    def columns(chosen: list[Reading]) -> str:
        return ", ".join(dict.fromkeys(reading.value.column for reading in chosen))

    optical = {name for bands in OPTICAL_SURVEYS.values() for name in bands.values()}
    if foreign := [r for r in known if r.band in optical - set(request.names) and r.value.column not in used]:
        notes.append(f"Left out {columns(foreign)}: not among the model's bands.")
    if psf := [reading for reading in known if reading.band in lacking and reading.aperture == "psf"]:
        notes.append(
            f"Left out {columns(psf)}: PSF magnitudes miss a galaxy's light (--aperture psf uses them)."
        )
    for name in sorted(lacking & set(WISE)):
        if similar := [
            column for column in sample.names if re.search(rf"(?i)(?<![a-z\d]){name}(?!\d)", column)
        ]:
            notes.append(f"Found no {name}; if it is {' or '.join(similar[:2])}, add --column {name}=COLUMN.")
    if "radio" in lacking and (other := sample.first(_OTHER_RADIO_FLUXES)):
        notes.append(f"Left out {other}: if it is at 1.4 GHz, add --column radio={other}:mJy (or :Jy).")
    if guessed := [reading for reading in readings if reading.origin == "letter" and not options.optical]:
        notes.append(
            f"Took {columns(guessed)} for SDSS: there is a u, and no sign of another survey (see --optical)."
        )
    return notes


def _check_distinct(readings: list[Reading]) -> None:
    for first, second in combinations(readings, 2):
        if first.value == second.value:
            raise AgnzError(
                f"{first.value} would be read as both {first.band} and {second.band}; give each band its own "
                f"column with --column, or leave one out with --column {second.band}=none"
            )


def _check_enough(request: Request, readings: list[Reading], notes: list[str], sample: Sample) -> None:
    found, hint = {reading.band for reading in readings}, ""
    if found - {"radio"} or (found and request.names == ("radio",)):
        absent = [name for name in request.required if name not in found]
        if not absent:
            return
        problem = f"the model needs {', '.join(absent)}, and the table has only {', '.join(sorted(found))}."
    else:
        absent = [name for name in request.names if name != "radio"] or ["radio"]
        problem = f"found none of the bands {', '.join(absent)} among the columns {sample.listing()}."
        hint = ". If the table has only positions, get its WISE photometry with `agnz match`"
    remedy = f"Name the columns with --column {'w1' if 'w1' in absent else absent[0]}=COLUMN{hint}"
    raise AgnzError(" ".join([problem, *notes, remedy]))


def _flag_columns(
    sample: Sample, request: Request, readings: list[Reading], known: list[Reading], options: ReadOptions
) -> FlagColumns:
    has_wise = any(reading.band in WISE for reading in readings)
    wanted = ["ph_qual", "cc_flags"] * has_wise + ["type", *["ext_flg"] * has_wise] * request.point_sources
    apertures = None
    for name in ("r", "i", "g", "ps1_i") if request.point_sources else ():
        usable = [r for r in known if r.band == name and not r.dereddened and not r.rivals]
        psf, model = (next((r for r in usable if r.aperture == kind), None) for kind in ("psf", "model"))
        if psf and model:
            apertures = settle(BANDS[name], psf, sample, options), settle(BANDS[name], model, sample, options)
            break
    return FlagColumns(**find_flag_columns(sample, options, wanted), apertures=apertures)


def _error_notes(readings: list[Reading], options: ReadOptions) -> list[str]:
    bare = [r.band for r in readings if r.error is None and r.band != "radio" and r.unit != "feature"]
    errors = "typical errors" if options.assumed_error is None else f"errors of {options.assumed_error:g} mag"
    return [f"No error column for {', '.join(bare)}: using {errors}, and flagging the rows."] if bare else []


def _dust_notes(readings: list[Reading], reddened: list[Band], dust: Dust | None) -> list[str]:
    notes = []
    if done := [reading.band for reading in readings if reading.dereddened]:
        notes.append(f"Already corrected for Galactic dust: {', '.join(done)}.")
    if dust is not None:
        notes.append(f"Corrected for Galactic dust with {dust}.")
    elif sensitive := [band.name for band in reddened if band.is_dust_sensitive]:
        notes.append(
            f"No dust column, so {', '.join(sensitive)} are NOT corrected for Galactic dust and the rows are "
            "flagged. Add --ebv (a column, a number or sfd), or --dereddened if they are corrected already."
        )
    return notes
