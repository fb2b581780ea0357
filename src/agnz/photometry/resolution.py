"""Deciding, once for a catalogue, which columns hold the bands that a model wants."""

import re
from dataclasses import replace
from itertools import combinations

import pyarrow as pa

from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS, OPTICAL_SURVEYS, WISE, Band
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.declared import check_keys, declared_reading, is_left_out, with_declared_error
from agnz.photometry.dust import find_dust
from agnz.photometry.evidence import settle
from agnz.photometry.letters import Family, letter_families
from agnz.photometry.marks import FlagColumns, find_flag_columns
from agnz.photometry.notes import dust_notes, error_notes, left_out_notes
from agnz.photometry.places import Sample
from agnz.photometry.plausibility import check_vega, check_wise_errors
from agnz.photometry.recognition import Reading, recognise
from agnz.photometry.request import ReadOptions, Request

SAMPLE_ROWS = 2000
MOST_BANDS = 64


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
    notes = left_out_notes(request, readings, known, unplaced, options, head)
    _check_enough(request, readings, notes, head)

    bands = dict(zip(request.names, request.bands, strict=True))
    reddened = [
        bands[r.band] for r in readings if request.deredden and bands[r.band].dust and not r.dereddened
    ]
    is_sensitive = any(band.is_dust_sensitive for band in reddened)
    dust = find_dust(head, options, is_sensitive=is_sensitive) if reddened else None
    flag_columns = _flag_columns(head, request, readings, known, options)
    others = {place.column for found in known + readings for place in (found.value, found.error) if place}
    for reading in readings:
        if reading.band in WISE and reading.unit == "mag" and f"{reading.band}_err" not in options.columns:
            check_wise_errors(reading, head, others, has_quality=flag_columns.ph_qual is not None)
    notes += error_notes(readings, options) + dust_notes(readings, reddened, dust)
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
