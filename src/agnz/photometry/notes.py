"""What a run tells the user of the columns that it used and left out, and of options with no effect."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from agnz.catalogue import SAMPLE_ROWS
from agnz.core.errors import AgnzError, option
from agnz.core.flags import Quality
from agnz.photometry.bands import WISE, can_classify
from agnz.photometry.calibration import lacks_unit
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.columns import Place, Sample, listing
from agnz.photometry.decoding import without
from agnz.photometry.dust import TYPICAL_EBV, is_dust_column
from agnz.photometry.options import ERROR_ENDINGS, ReadOptions
from agnz.photometry.radio import DEFAULT_INDEX, RADIO, REFERENCE_MHZ, frequency_in_name
from agnz.photometry.recognition import NOT_A_VALUE, Reading, Recognition
from agnz.photometry.surveys import OPTICAL_SURVEYS, OWNERS, SURVEYS

_MOST_NAMED = 60
_PHOTOMETRIC = re.compile(
    r"(?<!i)mag(?!ni[fe])|flux|mpro|nmgy|(?<![a-z\d])(?:[mun]?jy|w[1-4]|[nf]uv|ch[1-4])(?![a-z\d])"
    # The filters of Hubble, Webb and Swift, and the instruments beyond WISE.
    r"|(?<![a-z\d])(?:f\d{3,4}(?:[wmn]|w2|lp)|uv[wm][12]|(?:mips|pacs|spire|iras|akari)_?\d+(?:um)?)(?![a-z\d])"
)
_BAND_NAME = re.compile(
    rf"(?<![a-z\d])({'|'.join(name for name in OWNERS if len(name) > 3 and name != RADIO)})(?![a-z\d])"
)
_NOT_A_BAND = re.compile(
    rf"{NOT_A_VALUE}|abs|colou?r|size|(?<!\d)fwhm|type|ratio|factor|match|^m_[a-z]$|lum|dist|moon|^observed_"
    r"|resid|stokes|^isl_mean$|^total_[qv]$"
    r"|(?<![a-z\d])(?:w\d|[ugrizyjhk]|[br]p)[-_](?:w\d|[ugrizyjhk]|[br]p)(?![a-z\d])"
)
_LETTER = re.compile(r"(?<![a-z\d])(?:[ubgvrizyjhk]|ks)(?![a-z\d])")
_RADIO_FLUX = re.compile(
    r"(isl_)?(total|int|peak)_?flux.*|flux(_?(int|peak|m?jy))?|f(tot|peak|int|rad)|s[tp]|radio"
)


def write_notes(plan: ColumnMap, known: Recognition, options: ReadOptions) -> list[str]:
    """Notes on a plan. Stops where photometry might be wanted, and only the user can tell whose it is."""
    absent = [band for band in plan.request.bands if band.name not in plan.bands]
    lacking = [band.name for band in absent if not options.leaves_out(band.name, band.survey)]
    return [
        *_on_letters(plan, known, options, lacking),
        *_on_unused_readings(plan, known, options, lacking),
        *_on_unknown_columns(plan, known, options, lacking),
        *_on_choices(plan, options),
        *(
            f"No {'' if _is_whole(known.sample) else 'sampled '}row holds the missing value {filler:.15g}."
            for filler in _absent_fillers(plan, known.sample)
        ),
        *_on_dust(plan),
        *_on_shape(plan),
    ]


def check_enough(plan: ColumnMap, sample: Sample, notes: list[str]) -> None:
    """Stop if the model cannot run on this table."""
    request, hint = plan.request, ""
    wanted = [band.name for band in request.bands if not band.is_known or can_classify(band)] or request.names
    if set(wanted) & set(plan.bands):
        absent = [name for name in request.required if name not in plan.bands]
        if not absent:
            return
        problem = f"the model needs {listing(absent)}, and the table has only {listing(sorted(plan.bands))}."
    else:
        absent = sorted(wanted, key=lambda name: name not in WISE)
        problem = f"found none of the bands {listing(absent)} among the columns {listing(sample.names)}."
        hint = ". If the table has only positions, get its photometry with `agnz match`"
    unused = [note for note in notes if note.startswith(("Left out", "Found no"))]
    remedy = f"Name the columns with {option('columns', {absent[0]: 'COLUMN'})}{hint}"
    raise AgnzError(" ".join([problem, *unused, remedy]))


def check_options_matter(plan: ColumnMap, known: Recognition, given: ReadOptions) -> None:
    """Stop at an option that has no effect, since the user believes that it has one."""
    readings, bands, radio = plan.readings, plan.request.by_name, plan.radio
    surveys = {key for one in readings for key in (one.survey, bands[one.band].survey)}
    is_idle = {
        ("wise_system", "no WISE magnitudes are read"): not any(
            given.system_of(bands[one.band].survey) and one.unit in ("mag", "nmgy") for one in readings
        ),
        ("optical", "no column that the model can use is named by a letter alone"): not known.has_letters
        or (given.optical != "none" and not any(one.origin in ("letter", "user") for one in readings)),
        ("aperture", "the table has no PSF or model magnitudes that the model can use"): not any(
            one.aperture and one.band in bands for one in known.readings
        ),
        ("ebv", "no band that is read is corrected for dust"): not plan.dust and given.ebv != "none",
        ("frequency", "no radio flux is read"): not (radio and radio.readings),
        ("frequency", "the table gives it in observed_frequency_mhz"): bool(radio and radio.scaled),
        ("spectral_index", "no radio flux is read"): not radio and given.spectral_index != "none",
        ("nondetect_val", "no magnitudes are read"): not any(one.unit == "mag" for one in readings),
        ("assumed_error", "every value has an error"): given.assumed_error
        and _has_all_errors(plan, known.sample),
        ("missing_value", "no column that is read holds it"): given.missing_values
        and _is_whole(known.sample)
        and _absent_fillers(plan, known.sample) == list(given.missing_values),
    }
    for (name, reason), has_no_effect in is_idle.items():
        if (value := getattr(given, name)) is not None and has_no_effect:
            raise AgnzError(f"{option(name, value)} has no effect, since {reason}; leave it out")

    used = {*map(str.lower, plan.bands), *surveys, *(flag.key for one in readings for flag, _ in one.flags)}
    used.update(shape.key for shape, _ in plan.context.shapes)
    users = (
        (plan.dust, "ebv extinction"),
        (plan.context.positions, "ra dec"),
        (radio, "radio spectral_index"),
    )
    used.update(key for user, keys in users if user for key in keys.split())
    for name in given.filters or ():
        if name.lower() not in used:
            raise AgnzError(
                f"found no column for the filter {name}; add {option('columns', {name: 'COLUMN'})}"
            )
    for key, text in given.columns.items():
        if text.lower() != "none" and not any(key.removesuffix(ending) in used for ending in ERROR_ENDINGS):
            idle = option("columns", {key: text})
            raise AgnzError(f"{idle} has no effect, since nothing that the model reads uses it; leave it out")


def _is_whole(sample: Sample) -> bool:
    return 0 < len(sample.table) < SAMPLE_ROWS


def _has_all_errors(plan: ColumnMap, sample: Sample) -> bool:
    return _is_whole(sample) and not (plan.extract(sample.table).flags & Quality.ASSUMED_ERRORS).any()


def _absent_fillers(plan: ColumnMap, sample: Sample) -> list[float]:
    """The user's missing values that no sampled cell holds."""
    absent = list(plan.rules.missing_values)
    for column in plan.columns if absent else ():
        cells = sample[Place(column)].ravel()
        cells = cells[~np.isnan(cells)]
        absent = [filler for filler in absent if not np.isnan(without(cells, (filler,))).any()]
    return absent


def _columns(readings: Iterable[Reading]) -> str:
    return listing((reading.value.column for reading in readings), _MOST_NAMED)


def _on_letters(
    plan: ColumnMap, known: Recognition, options: ReadOptions, lacking: list[str]
) -> Iterator[str]:
    def optical_bands(survey: str) -> set[str]:
        return {band for word, band in SURVEYS[survey].words.items() if len(word) == 1}

    used = {reading.value.column for reading in plan.readings}
    has_optical = any(optical_bands(name) & set(plan.bands) for name in OPTICAL_SURVEYS)
    for family in known.families if options.optical != "none" else ():
        unused = [one for one in family.readings.values() if one.value.column not in used]
        possible = [name for name in family.surveys if optical_bands(name) & set(lacking)]
        if possible and len(unused) == len(family.readings) > 1 and not has_optical:
            units = ", and they have no unit" if lacks_unit(unused[0], known.sample, options) else ""
            others = f" (or {listing(possible[1:])})" if possible[1:] else ""
            raise AgnzError(
                f"nothing says which survey {_columns(unused)} are from{units}. Filters differ, so add "
                f"{option('optical', possible[0])} if they are that survey's{others}, "
                f"or {option('optical', 'none')} to leave them out"
            )
        if unused:
            yield f"Left out {_columns(unused)}: the survey is unknown (see {option('optical')})."
    for survey, reason in {"sdss": "SDSS: there is a u", "decam": "DES: there is no u"}.items():
        guessed = [one for one in plan.readings if (one.origin, one.survey) == ("letter", survey)]
        if guessed and not options.optical:
            see = option("optical")
            yield f"Took {_columns(guessed)} for {reason}, and no sign of another survey (see {see})."


def _on_unused_readings(
    plan: ColumnMap, known: Recognition, options: ReadOptions, lacking: list[str]
) -> Iterator[str]:
    used, by_reason = {reading.value.column for reading in plan.readings}, defaultdict(list)
    for one in known.readings:
        if one.value.column in used or options.leaves_out(one.band, one.survey, OWNERS[one.band].name):
            continue
        if one.band not in plan.request.names:
            reason = "not among the model's bands"
        elif one.band in lacking and one.aperture == "psf":
            reason = f"PSF magnitudes miss a galaxy's light ({option('aperture', 'psf')} uses them)"
        else:
            reason = "other columns hold the same bands ({} chooses one)"
        by_reason[reason].append(one)
    for reason, readings in by_reason.items():
        choice = option("columns", {readings[0].band: str(readings[0].value)})
        yield f"Left out {_columns(readings)}: {reason.replace('{}', choice)}."


def _on_unknown_columns(
    plan: ColumnMap, known: Recognition, options: ReadOptions, lacking: list[str]
) -> Iterator[str]:
    """Name each column that looks like photometry but was not recognised."""
    sample, others = known.sample, []
    lettered = [one for family in known.families for one in family.readings.values()]
    accounted = {*plan.columns, *known.ignored}
    accounted.update(name for one in (*known.readings, *lettered) for name in (*one.columns, *one.duplicates))
    wants_radio = RADIO in plan.request.names and not options.leaves_out(RADIO)
    for name in sample.names:
        text, unit = sample.stem(name).lower(), (sample.unit(name) or "").lower()
        if name in accounted or is_dust_column(name) or _NOT_A_BAND.search(text):
            continue
        mhz, named_unit, is_flux = frequency_in_name(text)
        is_radio = is_flux and (mhz or RADIO in text)
        if is_radio and RADIO not in plan.request.names:
            yield f"Left out {name}: the model takes no radio flux."
        elif is_radio or _RADIO_FLUX.fullmatch(text):
            if wants_radio and not sample.holds_text(name) and not (plan.radio and plan.radio.scaled):
                remedy = option("columns", {RADIO: name if unit or named_unit else f"{name}:UNIT"})
                remedy += "" if mhz else f" and {option('frequency', 'MHZ')}"
                yield f"Left out {name}: to use it as the radio flux, add {remedy}."
        elif re.search("mag|jy", unit) or _PHOTOMETRIC.search(text) or _BAND_NAME.search(text):
            # A source's name, or one of VizieR's flags.
            is_name = sample.holds_text(name) and (name.startswith("f_") or not re.search("mag|flux", text))
            others += [] if is_name else [name]
        elif re.fullmatch(r"[sf]_?\d+(um)?", text) and sample.simple_name(name) in known.errors:
            others.append(name)
        elif re.fullmatch("[BVJHK]|K[Ss]", sample.stem(name)) or (
            _LETTER.search(text) and sample.simple_name(name) in known.errors
        ):
            is_band = not sample.width(name) and sample.holds_magnitudes(name, if_empty=False)
            others += [name] * is_band
    for band in (band for band in lacking if len(band) > 1):
        words = OWNERS[band].words.items() if band in OWNERS else ()
        spellings = [re.escape(band), *(word for word, meant in words if meant == band and len(word) > 2)]
        pattern = rf"(?i)(?<![a-z\d])({'|'.join(spellings)})(?!\d)"
        if similar := [name for name in others if re.search(pattern, name)]:
            others = [name for name in others if name not in similar]
            remedy = option("columns", {band: similar[0]})
            yield f"Found no {band}; if it is {' or '.join(similar)}, add {remedy}."
    if others:
        j_band = next((name for name in others if re.match(r"(?i)(.*_)?j(_?mag|ap|$)", name)), None)
        remedy = option("columns", {"twomass_j": j_band} if j_band else {"BAND": "COLUMN"})
        yield (
            f"Left out {listing(others, _MOST_NAMED)}: to use one, add {remedy}"
            f"{' (or vista_j, ukidss_j)' if j_band else ''}; "
            f"a filter that agnz does not know also needs {option('filters', {'BAND': 'CURVE_FILE'})}."
        )


def _on_choices(plan: ColumnMap, options: ReadOptions) -> Iterator[str]:
    readings, bands, radio = plan.readings, plan.request.by_name, plan.radio
    by_band = defaultdict(list)
    for reading in readings:
        by_band[reading.band].append(reading)
    for band, several in by_band.items():
        if len(several) > 1 and several[1].rows != "resolved":
            yield f"For {band}, each row uses the first that it has of {_columns(several)}."
    if resolved := [reading for reading in readings if reading.rows == "resolved"]:
        yield f"Resolved sources use {_columns(resolved)} (see {option('aperture')})."
    if psf := [reading for reading in readings if reading.band in plan.psf_bands]:
        yield (
            f"{_columns(psf)} miss some of a galaxy's light, which the model allows for. "
            "Total magnitudes would give sharper redshifts."
        )
    if north := [reading for reading in readings if reading.rows == "north"]:
        if source := listing(plan.context.releases) or plan.context.positions:
            yield f"{_columns(north)} are DECam's or, in the north, BASS's and MzLS's, by {source}."
        else:
            yield f"Took {_columns(north)} for DECam's: no release or position shows a row to be northern."
    if radio and radio.readings and not radio.scaled:
        flux, index = radio.readings[0], getattr(radio.index, "value", radio.index)
        if flux.frequency != REFERENCE_MHZ:
            assumed = f"{DEFAULT_INDEX}{' where two fluxes give none' if radio.readings[1:] else ''}"
            index = f"{assumed} (see {option('spectral_index')})" if index is None else index
            yield f"Scaled {flux.value} to 1.4 GHz with a spectral index of {index}."
        elif flux.origin == "user" and not options.frequency:
            yield f"Took {flux.value} to be at 1.4 GHz (see {option('frequency')})."
    if bare := [one.band for one in readings if one.error is None and can_classify(bands[one.band])]:
        errors = (
            "typical errors" if options.assumed_error is None else f"errors of {options.assumed_error:g} mag"
        )
        yield f"No errors for {listing(bare, _MOST_NAMED)}: using {errors}, and flagging the rows."


def _on_dust(plan: ColumnMap) -> Iterator[str]:
    bands = plan.request.by_name
    if done := [one.band for one in plan.readings if one.dereddened and bands[one.band].dust]:
        yield f"Already corrected for Galactic dust: {listing(done, _MOST_NAMED)}."
    if plan.dust and any(bands[one.band].dust and not one.dereddened for one in plan.readings):
        yield f"Corrected for Galactic dust with {plan.dust}."
    elif plan.request.deredden and any(bands[name].is_dust_sensitive for name in set(plan.bands) - set(done)):
        is_placed = plan.context.positions or plan.context.galactic
        assumed = "the usual E(B-V) at each row's latitude" if is_placed else f"E(B-V) = {TYPICAL_EBV}"
        yield (
            f"No dust column, so {assumed} is assumed, and the rows are flagged. Add {option('ebv')} "
            f"(a column, a number or sfd), or {option('dereddened', True)} if they are corrected already."
        )


def _on_shape(plan: ColumnMap) -> Iterator[str]:
    if columns := plan.context.shape_columns:
        yield f"Extended sources are told from {listing(columns)}."
    elif plan.request.point_sources:
        yield "The model is for point sources only, and nothing in the file tells which are extended."
    if plan.context.motions:
        yield f"Motions are read from {listing(motion.value for motion in plan.context.motions)}."
