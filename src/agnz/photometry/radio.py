"""Radio fluxes at any frequency, brought to 1.4 GHz, and the spectral index that takes them there."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS, SPECTRAL_INDEX, Band
from agnz.photometry.calibration import declared_reading, settle
from agnz.photometry.columns import Numbers, Place, Sample, simplify
from agnz.photometry.decoding import Decoded, Rules, best_of, decode, without
from agnz.photometry.options import RADIO_MHZ, STEEPEST_INDEX, ReadOptions
from agnz.photometry.radio_surveys import ANY_RADIO_TABLE, RADIO_SURVEYS, RadioSurvey, recognise_radio_survey
from agnz.photometry.recognition import NOT_A_VALUE, Reading, Recognition
from agnz.photometry.units import UNIT_WORDS, convert, stated_unit

RADIO, REFERENCE_MHZ = "radio", 1400.0
DEFAULT_INDEX, INDEX_SCATTER = -0.7, 0.35
# Two surveys' beams, dates and flux scales differ by this share, so they must be this far apart in frequency.
_SCALE_ERROR, _LEAST_RATIO = 0.1, 1.5
_INDEX_NAMES = (
    "spectral_index",
    "spec_index",
    "spec_indx",
    "sp_index",
    "spindex",
    "radio_alpha",
    "alpha_radio",
)
# Names whose unit and frequency go without saying, in order of preference.
_CUSTOMS = {
    **dict.fromkeys(["firsttotintflux", "nvsstotintflux", "s14", "nvssflux", "firstflux"], ("mJy", 1400.0)),
    **dict.fromkeys(["fint", "intflux20cm", "flux20cm"], ("mJy", 1400.0)),
    **dict.fromkeys(["intfluxwide", "fintwide"], ("Jy", 200.0)),
}
_MHZ_OF_WORD = {
    "radio": REFERENCE_MHZ, "wenss": 325.0, "vlssr": 74.0, "lofar": 144.0, "racs": 887.5, "emu": 944.0,
    "gb6": 4850.0, "pmn": 4850.0, "at20g": 20_000.0, "tgss": 147.5, "gleam": 200.0,
    **{simplify(survey.name): survey.frequency_mhz for survey in RADIO_SURVEYS if survey.frequency_mhz},
}  # fmt: skip
_NOT_TOTAL = NOT_A_VALUE + "|pol|resid|stokes"
# S144 is a radio flux, but S250 is Herschel's, so a bare number must be one of these.
_USUAL_MHZ = {
    74, 144, 147, 150, 151, 178, 325, 408, 610, 843, 887, 888, 943, 944, 1367, 1400, 3000, 4850, 5000,
}  # fmt: skip
_FLUX_WORDS = "flux|density|integrated|total|totint|int|tot|peak|s|f"
_NAME_PART = re.compile(
    rf"(?P<survey>{'|'.join(sorted(_MHZ_OF_WORD, key=len, reverse=True))})|(?P<unit>[mu]?jy)"
    rf"|(?P<number>\d+(?:[.p]\d+|_\d(?!\d))?)_?(?P<per>[mg]hz|cm)?|(?P<flux>{_FLUX_WORDS})|[\W_]+|(?P<other>.)"
)


@dataclass(frozen=True)
class RadioFluxes:
    """A file's radio fluxes, the preferred one first.

    `index` is a reading of the spectral index, or one for all rows. `scaled` is the first flux as
    `agnz match` brought it to 1.4 GHz, which stands unless an index is known.
    """

    readings: tuple[Reading, ...]
    index: Reading | float | None = None
    scaled: Reading | None = None
    citation: str | None = None

    @property
    def columns(self) -> list[str]:
        readings = [*self.readings, self.index, self.scaled]
        return [name for reading in readings if isinstance(reading, Reading) for name in reading.columns]

    def read(self, numbers: Numbers, rules: Rules) -> tuple[Decoded, Decoded, Floats]:
        """The flux at 1.4 GHz, the spectral index where one is known, and the MHz of each row's flux."""
        n = len(numbers.table)
        index = Decoded(np.full(n, np.nan), np.full(n, np.nan), np.zeros(n, bool), np.zeros(n, np.int32))
        if isinstance(self.index, Reading):
            index = decode(BANDS[SPECTRAL_INDEX], self.index, numbers, rules)
            # Source finders write 0 +/- 0 where they fitted none.
            is_unfitted = (index.flux == 0) & (index.error == 0) & (self.index.error is not None)
            index = _only(index, (np.abs(index.flux) <= STEEPEST_INDEX) & ~is_unfitted)
        elif self.index is not None:
            index = index._replace(flux=np.full(n, self.index), error=np.zeros(n))
        if not self.readings:
            return index, index, np.full(n, np.nan)

        measured = [_measure(reading, numbers, rules) for reading in self.readings]
        best, mhz = measured[0]
        for other, other_mhz in measured[1:]:
            best, is_other = best_of(best, other)
            mhz = np.where(is_other, other_mhz, mhz)
        with np.errstate(all="ignore"):
            for other, other_mhz in measured if len({one.frequency for one in self.readings}) > 1 else ():
                span = np.log(other_mhz / mhz)
                scatter = np.hypot(np.hypot(best.error / best.flux, other.error / other.flux), _SCALE_ERROR)
                slope = index._replace(
                    flux=np.log(other.flux / best.flux) / span, error=scatter / np.abs(span)
                )
                is_fair = (np.abs(span) >= math.log(_LEAST_RATIO)) & (np.abs(slope.flux) <= STEEPEST_INDEX)
                index = best_of(index, _only(slope, is_fair & ~other.is_limit & ~best.is_limit))[0]
            if any(reading.frequency != REFERENCE_MHZ for reading in self.readings):
                is_known, span = ~np.isnan(index.flux), np.log(REFERENCE_MHZ / mhz)
                gain = np.exp(span * np.where(is_known, index.flux, DEFAULT_INDEX))
                flux = best.flux * gain
                if self.scaled:
                    given = decode(BANDS[RADIO], self.scaled, numbers, rules).flux
                    flux = np.where((is_known & ~np.isnan(flux)) | np.isnan(given), flux, given)
                spread = span * np.where(is_known, index.error, INDEX_SCATTER) * ~best.is_limit
                share = np.nan_to_num(np.hypot(best.error / best.flux, spread), nan=BANDS[RADIO].floor)
                best = best._replace(flux=flux, error=flux * share)
        return best, index, np.where(np.isnan(best.flux), np.nan, mhz)


def _only(found: Decoded, rows: np.ndarray) -> Decoded:
    return found._replace(flux=np.where(rows, found.flux, np.nan), error=np.where(rows, found.error, np.nan))


def _measure(reading: Reading, numbers: Numbers, rules: Rules) -> tuple[Decoded, Floats]:
    found = decode(BANDS[RADIO], reading, numbers, rules)
    if not isinstance(reading.frequency, tuple):
        return found, np.full(len(found.flux), reading.frequency)
    mhz = without(numbers[reading.frequency[0]], rules.missing_values) * reading.frequency[1]
    return _only(found, (mhz >= RADIO_MHZ[0]) & (mhz <= RADIO_MHZ[1])), mhz


def frequency_in_name(name: str) -> tuple[float | None, str | None, bool]:
    """The MHz and the unit that a name gives, and whether it says a flux and nothing else."""
    mhz = surveys_mhz = unit = None
    is_flux, is_plain = False, True
    for part in _NAME_PART.finditer(name.lower()):
        surveys_mhz = _MHZ_OF_WORD[part["survey"]] if part["survey"] not in (None, "radio") else surveys_mhz
        unit = UNIT_WORDS[part["unit"]][0] if part["unit"] else unit
        is_flux, is_plain = is_flux or bool(part["flux"] or part["unit"]), is_plain and not part["other"]
        if part["number"]:
            number = float(re.sub("[p_]", ".", part["number"]))
            bare = REFERENCE_MHZ if number == 1.4 else number if number in _USUAL_MHZ else 0.0
            # 20 and 21 cm are names for 1.4 GHz.
            from_cm = REFERENCE_MHZ if number in (20, 21) else 29_979 / (number or math.inf)
            found = {"mhz": number, "ghz": 1000 * number, "cm": from_cm, None: bare}[part["per"]]
            is_plain = is_plain and RADIO_MHZ[0] <= found <= RADIO_MHZ[1] and mhz is None
            mhz = found if RADIO_MHZ[0] <= found <= RADIO_MHZ[1] and (part["per"] or is_plain) else mhz
    return mhz or (surveys_mhz if is_plain else None), unit, is_flux and is_plain


def _frequency_in_description(description: str) -> float | None:
    """The MHz of a description that names exactly one frequency."""
    found = re.findall(r"(?i)(?<![\d.])(\d{1,6}(?:\.\d+)?)[ -]?([MG])Hz", description[:1000])
    said = {float(number) * (1000 if prefix in "Gg" else 1) for number, prefix in found}
    return mhz if len(said) == 1 and RADIO_MHZ[0] <= (mhz := said.pop()) <= RADIO_MHZ[1] else None


def find_radio(bands: Mapping[str, Band], known: Recognition, options: ReadOptions) -> RadioFluxes | None:
    """The fluxes and the spectral index to read, for a request with these bands."""
    band, scaled, found = bands.get(RADIO, BANDS[RADIO]), None, []
    if not options.leaves_out(RADIO):
        found = radio_readings(known)
        if declared := declared_reading(band, known, options, found):
            column = declared.value.column
            said = declared.frequency or stated_frequency(column, known.sample.description(column))
            found = [replace(declared, frequency=options.frequency or said or REFERENCE_MHZ)]
        elif found and (observed := _as_observed(known)):
            scaled, found = settle(band, found[0], known, options), [observed, *found[1:]]
        elif found and (mhz := options.frequency):
            # Of several fluxes, the user means the one nearest to that frequency.
            meant = min(
                found, key=lambda one: abs(one.frequency - mhz) if isinstance(one.frequency, float) else 0
            )
            found = [replace(meant, frequency=float(mhz))]

    readings: list[Reading] = []
    problems = []
    for reading in found:
        try:
            if reading.frequency:
                readings.append(settle(band, replace(reading, fills_gaps=bool(readings)), known, options))
        except AgnzError as problem:
            # One at another frequency that cannot be read is named in a note, and stops nothing.
            if reading.origin == "user" or options.frequency or reading.frequency == REFERENCE_MHZ:
                problems.append(problem)
    if problems and not readings:
        raise problems[0]
    index = index_reading(known, options, bands.get(SPECTRAL_INDEX))
    if isinstance(index, Reading):
        index = settle(BANDS[SPECTRAL_INDEX], index, known, options)
    is_wanted = readings or (index is not None and SPECTRAL_INDEX in bands)
    survey = _survey_of(known.sample) if readings else None
    citation = survey.citation if survey else None
    return RadioFluxes(tuple(readings), index, scaled, citation) if is_wanted else None


def stated_frequency(column: str, description: str) -> float | None:
    """The MHz that a flux's own name or description gives, which outranks its survey's."""
    return frequency_in_name(column)[0] or _frequency_in_description(description)


def radio_readings(known: Recognition) -> list[Reading]:
    """Every column that holds a radio flux, those nearest to 1.4 GHz first. A frequency may be unknown."""
    sample, found = known.sample, dict[str, tuple[int, Reading]]()
    for column, name, affix in known.splits:
        if column in found or column in known.error_columns or sample.width(column):
            continue
        mhz, unit, is_flux = frequency_in_name(name)
        description, in_janskys = sample.description(column), "jy" in (sample.unit(column) or "").lower()
        described = _frequency_in_description(description)
        if simplify(name) in _CUSTOMS:
            order, (usual_unit, usual_mhz) = list(_CUSTOMS).index(simplify(name)), _CUSTOMS[simplify(name)]
        elif RADIO in name.lower() and not mhz and (is_flux or (in_janskys and simplify(name) == RADIO)):
            order, usual_unit, usual_mhz = -1, None, REFERENCE_MHZ
        elif is_flux and mhz:
            is_g4jy = mhz == REFERENCE_MHZ and sample.first(["g4jy_name", "s_nvssorsumss"])
            usual_unit = "Jy" if is_g4jy else "mJy" if re.search("(?i)nvss|first", name) else None
            order, usual_mhz = len(_CUSTOMS), mhz
        elif described and in_janskys and not re.search(_NOT_TOTAL, f"{column} {description}".lower()):
            order, usual_unit, usual_mhz = len(_CUSTOMS), None, described
        else:
            continue
        reading = Reading(
            RADIO, Place(column), unit or usual_unit, "ab", RADIO, is_stated=bool(unit), affix=affix
        )
        found[column] = order, replace(reading, frequency=mhz or described or usual_mhz)

    def rank(column: str) -> tuple[object, ...]:
        order, reading = found[column]
        mhz = reading.frequency if isinstance(reading.frequency, float) else REFERENCE_MHZ
        # NVSS sees the extended emission that FIRST resolves out.
        return (
            abs(math.log(mhz / REFERENCE_MHZ)),
            "peak" in column.lower(),
            order,
            "first" in column.lower(),
            column,
        )

    readings = {column: found[column][1] for column in sorted(found, key=rank)}
    own = _surveys_own_flux(sample)
    if own and (own.frequency or not readings):
        column = own.value.column
        if column not in readings or not stated_frequency(column, sample.description(column)):
            readings[column] = replace(readings.get(column, own), frequency=own.frequency)
    return [known.with_companions(reading) for reading in readings.values()]


def _survey_of(sample: Sample) -> RadioSurvey | None:
    """Rows are read only if they could tell, since a plan that has read none can be used again."""
    may_be_known = any(one.flux.find(sample.schema) for one in RADIO_SURVEYS)
    return recognise_radio_survey(sample.schema, sample.table) if may_be_known else None


def _surveys_own_flux(sample: Sample) -> Reading | None:
    """The flux of a radio survey's or source finder's table, whose name does not give the frequency."""
    survey = _survey_of(sample) or ANY_RADIO_TABLE
    column = survey.flux.find(sample.schema)
    if column is None or sample.width(column):
        return None
    frequency: float | tuple[Place, float] | None = survey.frequency_mhz
    if (name := survey.frequency.find(sample.schema)) and not sample.width(name):
        given = stated_unit(sample.schema.field(sample.schema.names.index(name))) or survey.frequency.unit
        if given and (scale := convert(given, "MHz")):
            frequency = Place(name), scale
    unit = frequency_in_name(column)[1]
    return Reading(
        RADIO, Place(column), unit or survey.flux.unit, "ab", RADIO, is_stated=bool(unit), frequency=frequency
    )


def _as_observed(known: Recognition) -> Reading | None:
    """The flux of a table from `agnz match`, before that was scaled to 1.4 GHz."""
    found = known.sample.scalars(["observed_flux_mjy", "observed_frequency_mhz", "radio_flux_mjy"])
    if len(found) != 3:
        return None
    reading = Reading(
        RADIO, Place(found[0]), "mJy", "ab", RADIO, is_stated=True, frequency=(Place(found[1]), 1)
    )
    return known.with_companions(reading)


def index_reading(
    known: Recognition, options: ReadOptions, band: Band | None = None
) -> Reading | float | None:
    """The spectral index that the user gave, or the table's column of them."""
    sample = known.sample
    given = options.columns.get(SPECTRAL_INDEX, options.spectral_index)
    if given is not None and not isinstance(given, str):
        return float(given)
    usual = sample.scalars(
        [*([band.column] if band and band.column else []), *_INDEX_NAMES], [*known.affixes, "col_{}"]
    )
    if (given or "").lower() == "none" or not (given or usual):
        return None
    place = sample.locate(given or usual[0])
    if not given and sample.has_enough_rows:
        indices = sample[place][np.abs(sample[place]) <= STEEPEST_INDEX]
        if len(indices) >= 20 and np.median(indices) > 0.4:
            raise AgnzError(
                f"{place} has a median of {np.median(indices):+.2f}, but in agnz's S ~ nu^alpha most sources "
                f"have -0.7; change its sign, or add {option('spectral_index', str(place))} if it is right"
            )
    return known.with_companions(
        Reading(SPECTRAL_INDEX, place, "feature", origin="user" if given else "name")
    )
