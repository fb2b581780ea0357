"""Radio fluxes at any frequency, brought to 1.4 GHz, and the spectral index that takes them there."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS, SPECTRAL_INDEX
from agnz.photometry.columns import Numbers, Place, Sample, simplify
from agnz.photometry.decoding import Decoded, Rules, best_of, decode, without
from agnz.photometry.options import RADIO_MHZ, STEEPEST_INDEX, ReadOptions
from agnz.photometry.positions import convert, stated_unit
from agnz.photometry.radio_surveys import ANY_RADIO_TABLE, RADIO_SURVEYS, recognise_radio_survey
from agnz.photometry.recognition import NOT_A_VALUE, Reading, Recognition
from agnz.photometry.units import UNIT_WORDS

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
    "radio": REFERENCE_MHZ, "tgss": 147.5, "gleam": 200.0, "wenss": 325.0, "vlssr": 74.0, "lofar": 144.0,
    "racs": 887.5, "emu": 944.0, "gb6": 4850.0, "pmn": 4850.0, "at20g": 20_000.0,
} | {simplify(survey.name): survey.frequency_mhz for survey in RADIO_SURVEYS if survey.frequency_mhz}  # fmt: skip
# S144 is a radio flux, but S250 is Herschel's, so a bare number must be one of these.
_USUAL_MHZ = {
    74,
    144,
    147,
    150,
    151,
    178,
    325,
    408,
    610,
    843,
    887,
    888,
    943,
    944,
    1367,
    1400,
    3000,
    4850,
    5000,
}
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
            index = _only(index, np.abs(index.flux) <= STEEPEST_INDEX)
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
            for other, other_mhz in measured if len(measured) > 1 else ():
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


def frequency_in_description(description: str) -> float | None:
    """The MHz of a description that names exactly one frequency."""
    found = re.findall(r"(?i)(?<![\d.])(\d{1,6}(?:\.\d+)?)[ -]?([MG])Hz", description)
    said = {float(number) * (1000 if prefix in "Gg" else 1) for number, prefix in found}
    return mhz if len(said) == 1 and RADIO_MHZ[0] <= (mhz := said.pop()) <= RADIO_MHZ[1] else None


def radio_readings(recognition: Recognition) -> list[Reading]:
    """Every column that holds a radio flux, those nearest to 1.4 GHz first. A frequency may be unknown."""
    sample, ranked = recognition.sample, {}
    for column, name, affix in recognition.splits:
        if column in ranked or column in recognition.error_columns or sample.width(column):
            continue
        mhz, unit, is_flux = frequency_in_name(name)
        is_stated, has_unit = bool(unit), "jy" in (sample.unit(column) or "").lower()
        described = frequency_in_description(sample.description(column))
        custom_unit, custom_mhz = _CUSTOMS.get(simplify(name), (None, None))
        if simplify(name) == "s1400" and sample.first(["g4jy_name", "s_nvssorsumss"]):
            custom_unit = "Jy"
        is_ours = RADIO in name.lower() and not mhz and (is_flux or (has_unit and simplify(name) == RADIO))
        if not (custom_mhz or is_ours or (is_flux and mhz)):
            text = f"{name} {sample.description(column)}".lower()
            if not (described and has_unit and affix == "{}") or re.search(NOT_A_VALUE + "|pol|resid", text):
                continue
        mhz = mhz or described or custom_mhz or REFERENCE_MHZ
        reading = Reading(RADIO, Place(column), unit or custom_unit, "ab", RADIO, affix=affix, frequency=mhz)
        order = list(_CUSTOMS).index(simplify(name)) if custom_mhz else -1 if is_ours else len(_CUSTOMS)
        rank = (
            abs(math.log(mhz / REFERENCE_MHZ)),
            "peak" in name.lower(),
            order,
            "first" in name.lower(),
            column,
        )
        ranked[column] = rank, replace(reading, is_stated=is_stated)
    readings = [reading for _, reading in sorted(ranked.values(), key=lambda entry: entry[0])]
    own = _surveys_own_flux(sample)
    if own and own.frequency and own.value.column not in ranked:
        readings.append(own)
    elif own and not readings:
        readings = [own]
    return [recognition.with_companions(reading) for reading in readings]


def _surveys_own_flux(sample: Sample) -> Reading | None:
    """The flux of a radio survey's or source finder's table, whose name does not give the frequency."""
    if not any(survey.flux.find(sample.schema) for survey in (ANY_RADIO_TABLE, *RADIO_SURVEYS)):
        return None
    has_names = any(sample.holds_text(name) for name in sample.names if not sample.width(name))
    survey = recognise_radio_survey(sample.schema, sample.table if has_names else None) or ANY_RADIO_TABLE
    column = survey.flux.find(sample.schema)
    if column is None or sample.width(column):
        return None
    unit = frequency_in_name(column)[1] or survey.flux.unit
    frequency: float | tuple[Place, float] | None = survey.frequency_mhz
    if (name := survey.frequency.find(sample.schema)) and not sample.width(name):
        given = stated_unit(sample.schema.field(sample.names.index(name))) or survey.frequency.unit
        if given and (scale := convert(given, "MHz")):
            frequency = Place(name), scale
    return Reading(RADIO, Place(column), unit, "ab", RADIO, frequency=frequency)


def as_observed(recognition: Recognition) -> Reading | None:
    """The flux of a table from `agnz match`, before that was scaled to 1.4 GHz."""
    found = recognition.sample.scalars(["observed_flux_mjy", "observed_frequency_mhz", "radio_flux_mjy"])
    if len(found) != 3:
        return None
    reading = Reading(
        RADIO, Place(found[0]), "mJy", "ab", RADIO, is_stated=True, frequency=(Place(found[1]), 1)
    )
    return recognition.with_companions(reading)


def index_reading(recognition: Recognition, options: ReadOptions) -> Reading | float | None:
    sample = recognition.sample
    given = options.columns.get(SPECTRAL_INDEX, options.spectral_index)
    if given is not None and not isinstance(given, str):
        return float(given)
    usual = sample.scalars(_INDEX_NAMES, [*recognition.affixes, "col_{}"])
    if (given or "").lower() == "none" or not (given or usual):
        return None
    place = sample.locate(given or usual[0])
    if not given and sample.has_enough_rows:
        indices = sample[place][np.abs(sample[place]) <= STEEPEST_INDEX]
        if len(indices) >= 20 and np.median(indices) > 0.4:
            raise AgnzError(
                f"{place} has a median of {np.median(indices):+.2f}, but agnz takes S ~ nu^alpha, in which most "
                f"sources have -0.7; change its sign, or add {option('spectral_index', str(place))} if it is right"
            )
    return recognition.with_companions(
        Reading(SPECTRAL_INDEX, place, "feature", origin="user" if given else "name")
    )
