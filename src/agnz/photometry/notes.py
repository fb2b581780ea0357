"""What a run tells the user of the columns that it used and left out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from agnz.core.errors import AgnzError, option
from agnz.photometry.column_map import ColumnMap, can_classify
from agnz.photometry.columns import listing
from agnz.photometry.dust import TYPICAL_EBV, is_dust_column
from agnz.photometry.options import ReadOptions
from agnz.photometry.radio import DEFAULT_INDEX, RADIO, REFERENCE_MHZ, frequency_in_name
from agnz.photometry.recognition import NOT_A_VALUE, Reading, Recognition
from agnz.photometry.surveys import OPTICAL_SURVEYS, OWNERS, SURVEYS

_MOST_NAMED = 60
_PHOTOMETRIC = re.compile(
    r"(?<!i)mag(?!ni[fe])|flux|mpro|nmgy|(?<![a-z\d])(?:[mun]?jy|w[1-4]|[nf]uv|ch[1-4])(?![a-z\d])"
)
_NOT_A_BAND = re.compile(
    rf"{NOT_A_VALUE}|abs|colou?r|size|fwhm|type|ratio|factor|match|^m_[a-z]$|lum|dist|moon|^observed_"
    r"|(?<![a-z\d])(?:w\d|[ugrizyjhk]|[br]p)[-_](?:w\d|[ugrizyjhk]|[br]p)(?![a-z\d])"
)
_RADIO_FLUX = re.compile(
    r"(isl_)?(total|int|peak)_?flux.*|flux(_?(int|peak|m?jy))?|f(tot|peak|int|rad)|s[tp]|radio"
)


def write_notes(
    plan: ColumnMap, known: Recognition, options: ReadOptions, is_left_out: Callable[..., bool]
) -> list[str]:
    """Notes on a plan. Stops where photometry might be wanted, and only the user can tell whose it is."""
    lacking = [
        b.name for b in plan.request.bands if b.name not in plan.bands and not is_left_out(b.name, b.survey)
    ]
    return [
        *_on_unused(plan, known, options, lacking, is_left_out),
        *_on_choices(plan, options),
        *_on_dust(plan),
        *_on_shape(plan),
    ]


def explain_absence(plan: ColumnMap, known: Recognition, notes: list[str]) -> str | None:
    """Why the model cannot run on this table, if it cannot."""
    request, hint = plan.request, ""
    wanted = [band.name for band in request.bands if not band.is_known or can_classify(band)] or request.names
    if set(wanted) & set(plan.bands):
        absent = [name for name in request.required if name not in plan.bands]
        if not absent:
            return None
        problem = (
            f"the model needs {', '.join(absent)}, and the table has only {', '.join(sorted(plan.bands))}."
        )
    else:
        absent = sorted(wanted, key=lambda name: name not in SURVEYS["wise"].bands)
        problem = (
            f"found none of the bands {listing(absent)} among the columns {listing(known.sample.names)}."
        )
        hint = ". If the table has only positions, get its photometry with `agnz match`"
    remedy = f"Name the columns with {option('columns', {absent[0]: 'COLUMN'})}{hint}"
    return " ".join([problem, *(note for note in notes if note.startswith(("Left out", "Found no"))), remedy])


def _columns(readings: Iterable[Reading]) -> str:
    return listing((reading.value.column for reading in readings), _MOST_NAMED)


def _on_unused(
    plan: ColumnMap,
    known: Recognition,
    options: ReadOptions,
    lacking: list[str],
    is_left_out: Callable[..., bool],
) -> Iterator[str]:
    sample, accounted = known.sample, {*plan.columns, *known.ignored}
    used = {reading.value.column for reading in plan.readings}
    has_optical = any(set(survey.bands[:3]) & set(plan.bands) for survey in OPTICAL_SURVEYS.values())
    for family in known.families:
        readings = [one for one in family.readings.values() if one.value.column not in used]
        possible = [name for name in family.surveys if set(SURVEYS[name].bands[:3]) & set(lacking)]
        accounted.update(name for one in readings for name in one.columns)
        if len(readings) < len(family.readings) or options.optical == "none":
            continue
        is_unitless = readings[0].unit is None and not sample.unit(readings[0].value.column)
        if possible and len(readings) > 1 and not (has_optical or options.optical):
            raise AgnzError(
                f"nothing says which survey {_columns(readings)} are from, and surveys' filters differ"
                f"{'; they have no unit either' * is_unitless}; add {option('optical', possible[0])} if they are "
                f"its (or {listing(possible[1:]) or 'another'}), or {option('optical', 'none')} to leave them out"
            )
        yield f"Left out {_columns(readings)}: nothing says which survey's filter that is (see {option('optical')})."

    by_reason = defaultdict(list)
    for reading in known.readings:
        if reading.value.column in used or is_left_out(
            reading.band, reading.survey, OWNERS[reading.band].name
        ):
            continue
        if reading.band not in plan.request.names:
            reason = "not among the model's bands"
        elif reading.band in lacking and reading.aperture == "psf":
            reason = f"PSF magnitudes miss a galaxy's light ({option('aperture', 'psf')} uses them)"
        else:
            reason = "other columns hold the same bands ({} chooses one)"
        by_reason[reason].append(reading)
    for reason, readings in by_reason.items():
        choice = option("columns", {readings[0].band: str(readings[0].value)})
        yield f"Left out {_columns(readings)}: {reason.replace('{}', choice)}."
    accounted.update(name for reading in known.readings for name in reading.columns)

    others, is_matched = [], bool(plan.radio and plan.radio.scaled)
    for name in sample.names:
        text, unit = sample.stem(name).lower(), (sample.unit(name) or "").lower()
        if name in accounted or is_dust_column(name) or _NOT_A_BAND.search(text):
            continue
        mhz, _, is_flux = frequency_in_name(text)
        if _RADIO_FLUX.fullmatch(text) or (mhz and is_flux):
            if RADIO in lacking and not sample.holds_text(name):
                remedy = option("columns", {RADIO: name if unit else f"{name}:UNIT"})
                remedy += "" if mhz else f" and {option('frequency', 'MHZ')}"
                yield f"Left out {name}: if it is the radio flux, add {remedy}."
            elif not is_matched and not is_left_out(RADIO):
                others.append(name)
        elif re.search("mag|jy", unit) or (
            _PHOTOMETRIC.search(text) and (re.search("mag|flux", text) or not sample.holds_text(name))
        ):
            others.append(name)
    for band in lacking:
        pattern = rf"(?i)(?<![a-z\d]){re.escape(band)}(?!\d)"
        if len(band) > 1 and (similar := [name for name in others if re.search(pattern, name)]):
            others = [name for name in others if name not in similar]
            remedy = option("columns", {band: similar[0]})
            yield f"Found no {band}; if it is {' or '.join(similar)}, add {remedy}."
    if others:
        infrared = next((name for name in others if re.match(r"(?i)(.*_)?j_?(mag|ap)", name)), None)
        example = {"twomass_j": infrared} if infrared else {"BAND": "COLUMN"}
        yield (
            f"Left out {listing(others, _MOST_NAMED)}: to use one, add {option('columns', example)}"
            f"{' (or vista_j, ukidss_j)' * bool(infrared)}, with {option('filters', {'BAND': 'CURVE_FILE'})} "
            "for a filter that agnz does not know."
        )


def _on_choices(plan: ColumnMap, options: ReadOptions) -> Iterator[str]:
    readings, bands = plan.readings, dict(zip(plan.request.names, plan.request.bands, strict=True))
    if guessed := [reading for reading in readings if reading.origin == "letter" and not options.optical]:
        yield f"Took {_columns(guessed)} for SDSS: there is a u, and no sign of another survey (see {option('optical')})."
    by_band = defaultdict(list)
    for reading in readings:
        by_band[reading.band].append(reading)
    for band, several in by_band.items():
        if len(several) > 1 and several[1].rows != "resolved":
            yield f"For {band}, each row uses the first that it has of {_columns(several)}."
    if resolved := [reading for reading in readings if reading.rows == "resolved"]:
        yield f"Resolved sources use {_columns(resolved)} (see {option('aperture')})."
    if north := [reading for reading in readings if reading.rows == "north"]:
        source = listing(plan.context.releases) or plan.context.positions
        yield (
            f"Rows of {_columns(north)} are told as DECam's or BASS and MzLS's from {source}."
            if source
            else f"Took {_columns(north)} for DECam's: no release or position shows any row to be in the north."
        )
    if (
        plan.radio
        and not plan.radio.scaled
        and plan.radio.readings
        and plan.radio.readings[0].frequency != REFERENCE_MHZ
    ):
        index = getattr(plan.radio.index, "value", plan.radio.index)
        assumed = (
            f"{DEFAULT_INDEX} where two fluxes give none" if len(plan.radio.readings) > 1 else DEFAULT_INDEX
        )
        yield (
            f"Scaled {plan.radio.readings[0].value} to 1.4 GHz with a spectral index of "
            f"{assumed if index is None else index} (see {option('spectral_index')})."
        )
    if bare := [one.band for one in readings if one.error is None and can_classify(bands[one.band])]:
        errors = (
            "typical errors" if options.assumed_error is None else f"errors of {options.assumed_error:g} mag"
        )
        yield f"No error column for {listing(bare, _MOST_NAMED)}: using {errors}, and flagging the rows."


def _on_dust(plan: ColumnMap) -> Iterator[str]:
    bands = dict(zip(plan.request.names, plan.request.bands, strict=True))
    if done := [one.band for one in plan.readings if one.dereddened and bands[one.band].dust]:
        yield f"Already corrected for Galactic dust: {listing(done, _MOST_NAMED)}."
    if plan.dust is not None:
        yield f"Corrected for Galactic dust with {plan.dust}."
    elif plan.request.deredden and any(bands[name].is_dust_sensitive for name in set(plan.bands) - set(done)):
        is_placed = plan.context.positions or plan.context.galactic
        assumed = "the usual E(B-V) at each row's latitude" if is_placed else f"E(B-V) = {TYPICAL_EBV}"
        yield (
            f"No dust column, so {assumed} is assumed, and the rows are flagged. Add {option('ebv')} (a column, "
            f"a number or sfd), or {option('dereddened', True)} if the photometry is corrected already."
        )


def _on_shape(plan: ColumnMap) -> Iterator[str]:
    if columns := plan.context.shape_columns:
        yield f"Extended sources are told from {listing(columns)}."
    elif plan.request.point_sources:
        yield "The model is for point sources only, and nothing in the file tells which are extended."
    if plan.context.motions:
        yield f"Motions are read from {listing(motion.value for motion in plan.context.motions)}."
