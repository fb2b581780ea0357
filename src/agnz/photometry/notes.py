"""What a run tells the user of the columns that it left out, and of errors and dust."""

import re

from agnz.core.errors import AgnzError
from agnz.photometry.bands import OPTICAL_SURVEYS, WISE, Band
from agnz.photometry.declared import is_left_out
from agnz.photometry.dust import Dust
from agnz.photometry.letters import Family
from agnz.photometry.places import Sample
from agnz.photometry.recognition import Reading
from agnz.photometry.request import ReadOptions, Request

# Source finders' totals, SUMSS's, and users' own: at a frequency that the name does not give.
_OTHER_RADIO_FLUXES = (
    "flux_int",
    "int_flux",
    "total_flux",
    "st",
    "ftot",
    "radio",
    "flux",
    "flux_mjy",
    "flux_jy",
)


def left_out_notes(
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


def error_notes(readings: list[Reading], options: ReadOptions) -> list[str]:
    bare = [r.band for r in readings if r.error is None and r.band != "radio" and r.unit != "feature"]
    errors = "typical errors" if options.assumed_error is None else f"errors of {options.assumed_error:g} mag"
    return [f"No error column for {', '.join(bare)}: using {errors}, and flagging the rows."] if bare else []


def dust_notes(readings: list[Reading], reddened: list[Band], dust: Dust | None) -> list[str]:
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
