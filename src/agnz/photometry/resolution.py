"""Deciding, once for a catalogue, which columns hold the bands that a model wants, and saying so."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from agnz.catalogue import SAMPLE_ROWS
from agnz.core.errors import AgnzError, option
from agnz.core.flags import Quality
from agnz.photometry import context, radio
from agnz.photometry.bands import BANDS, SPECTRAL_INDEX, Band
from agnz.photometry.column_map import ColumnMap, can_classify
from agnz.photometry.columns import ENOUGH_ROWS, Place, Sample, listing, simplify
from agnz.photometry.decoding import Rules
from agnz.photometry.dust import find_dust, is_dust_column
from agnz.photometry.measurements import exported_column
from agnz.photometry.notes import explain_absence, write_notes
from agnz.photometry.options import ReadOptions, Request
from agnz.photometry.recognition import Reading, Recognition, orphaned_errors
from agnz.photometry.surveys import SURVEYS
from agnz.photometry.units import (
    FLUX_UNITS,
    UNIT_WORDS,
    is_blank_unit,
    parse_unit,
    real_magnitudes,
    unit_in_name,
)

MOST_BANDS = 64
_ERROR_ENDINGS = {"_err": "error", "_error": "error", "err": "error", "_ivar": "ivar"}
_FLAG_KEYS = {entry.key for survey in SURVEYS.values() for entry in (*survey.flags, *survey.shapes)}
_OTHER_KEYS = ("ebv", "extinction", "ra", "dec", *sorted(_FLAG_KEYS))
_DEREDDENED = (
    r"de-?reddened|(extinction|dust|reddening)[ -]corrected|corrected for (galactic )?(ext|dust|red)"
)
_NEW_BAND_PATTERNS = (
    "{} {}_mag mag_{} {}_ab {}_vega {}_jy {}_mjy {}_ujy {}_njy {}_flux_jy {}_flux_mjy {}_flux_ujy {}_flux_njy "
    "{}_flux flux_{}"
)
_PLANS: dict[tuple[object, ...], ColumnMap] = {}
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
    if sum(not band.curve for band in request.bands) > MOST_BANDS:
        raise AgnzError(f"{len(request.bands)} bands were asked for; the limit is {MOST_BANDS}")
    given = options or ReadOptions()
    merged = given.with_mapping_file()
    # A plan that looked at no row holds for every table with these columns.
    words = repr((given, merged, request.remembered, strict, len(table) < ENOUGH_ROWS, option("ebv")))
    key = table.schema.serialize().to_pybytes(), request, words
    if (plan := _PLANS.get(key)) is None:
        sample = Sample(table)
        resolver = _Resolver(sample, request, merged)
        plan = resolver.plan()
        for idle in resolver.idle_options(given, plan) if strict else ():
            raise AgnzError(f"{idle}; leave it out")
        if not sample.rows_were_read:
            if len(_PLANS) >= _MOST_PLANS:
                _PLANS.clear()
            _PLANS[key] = plan
    return plan


def recognise_bands(schema: pa.Schema) -> dict[str, Reading]:
    """The reading that is preferred for each band, from names and units alone. It never raises."""
    resolver = _Resolver(Sample(schema.empty_table()), Request((), "model"), ReadOptions())
    found: dict[str, Reading] = {}
    for reading in sorted(resolver.known.readings, key=lambda one: (one.unit is None, one.error is None)):
        with suppress(AgnzError):
            if reading.band not in found:
                found[reading.band] = resolver.settle(BANDS[reading.band], reading)
    return found


def photometry_columns(schema: pa.Schema) -> list[str]:
    """Every column that is recognised as a value, error, flag, shape, motion or dust, but not a radio flux."""
    sample = Sample(schema.empty_table())
    resolver = _Resolver(sample, Request(()), ReadOptions())
    found = {name for reading in resolver.known.readings for name in resolver.with_flags(reading).columns}
    if found:
        found.update(replace(resolver.context_columns([]), positions=None, galactic=()).columns)
        found.update(filter(is_dust_column, sample.names), sample.scalars(["release", "photsys"]))
    return [name for name in sample.names if name in found]


class _Resolver:
    """One table, one request and the user's options."""

    def __init__(self, sample: Sample, request: Request, options: ReadOptions) -> None:
        self.sample, self.own_options, self.notes = sample, options, list[str]()
        self.options = options = self._with_memory(request, options)
        if options.assumed_error is not None:
            bands = (
                b if b.is_feature else replace(b, assumed_error=options.assumed_error) for b in request.bands
            )
            request = replace(request, bands=tuple(bands))
        self.request, self.bands = request, dict(zip(request.names, request.bands, strict=True))
        self.aperture = options.aperture or request.aperture
        self.rules = Rules(options.missing_values, options.nondetect_val, request.point_sources)
        self._check_keys()
        self.known = Recognition(sample, options.optical)

    def _with_memory(self, request: Request, options: ReadOptions) -> ReadOptions:
        """The options of a training table that had these same columns, under those that are given now."""
        names = set(self.sample.names)
        has_dust = any(map(is_dust_column, names))
        for record in sorted(request.remembered, key=lambda one: -len(names & set(one.get("columns", ())))):
            columns, settings = set(record.get("columns", ())), dict(record.get("options", {}))
            if not settings or 2 * len(names & columns) <= len(columns):
                continue
            self._forget_absent(settings)
            # A dust column that the training table lacked shows that this one has yet to be corrected.
            if has_dust and not record.get("had_dust"):
                settings.pop("dereddened", None)
            said = " ".join(option(name, value) for name, value in settings.items() if value != {})
            self.notes += [f"Read as the model's training table was: {said}."] if said else []
            return options.laid_over(settings)
        return options

    def _forget_absent(self, settings: dict) -> None:  # type: ignore[type-arg]
        def is_there(text: str) -> bool:
            column = re.split(r"[:\[]", text)[0]
            return text.lower() in ("none", "sfd", *UNIT_WORDS) or bool(self.sample.first([text, column]))

        settings["columns"] = {
            key: text for key, text in settings.get("columns", {}).items() if is_there(text)
        }
        for name in ("ebv", "spectral_index"):
            if name in settings and not is_there(str(settings[name])):
                del settings[name]

    def _check_keys(self) -> None:
        names = {*BANDS, *(name.lower() for name in self.bands)}
        for key, text in sorted(self.options.columns.items()):
            if key in SURVEYS and key not in names:
                if text.lower() not in (*UNIT_WORDS, "none"):
                    raise AgnzError(
                        f"{option('columns', {key: text})} names a survey, so it takes none or {_UNITS}"
                    )
            elif key not in _OTHER_KEYS and not any(key.removesuffix(end) in names for end in _ERROR_ENDINGS):
                raise AgnzError(
                    f"{option('columns', {key: '...'})} names no band; use one of {listing(self.bands, 70)}, "
                    f"alone or with _err or _ivar, or one of {', '.join(_OTHER_KEYS)}"
                )

    def plan(self) -> ColumnMap:
        request, sample = self.request, self.sample
        is_radio = {name: band.is_known and not can_classify(band) for name, band in self.bands.items()}
        fluxes = self._radio() if any(is_radio.values()) else None
        found = [
            reading
            for band in request.bands
            if not is_radio[band.name] and not self._is_left_out(band.name, band.survey)
            for reading in self._candidates(band)
        ]
        unitless = [reading for reading in found if self._unit_is_unknown(reading)]
        if first := next((one for one in unitless if one.rows != "optional"), None):
            raise AgnzError(_needs_unit([one for one in unitless if one.survey == first.survey]))
        readings = []
        for reading in found:
            with suppress(*[AgnzError] * (reading.rows in ("optional", "resolved"))):
                readings.append(self.with_flags(self.settle(self.bands[reading.band], reading)))
        for first, second in combinations(readings, 2):
            if first.value == second.value:
                raise AgnzError(
                    f"{first.value} would be read as both {first.band} and {second.band}; give each band its "
                    f"own column, or leave one out with {option('columns', {second.band: 'none'})}"
                )
        readings = self._with_north(readings)
        if fluxes:
            readings += fluxes.readings if radio.RADIO in self.bands else ()
            if isinstance(fluxes.index, Reading) and SPECTRAL_INDEX in self.bands:
                readings.append(fluxes.index)
        readings.sort(key=lambda reading: request.names.index(reading.band))

        columns = self.context_columns(readings)
        reddened = [self.bands[one.band] for one in readings if not one.dereddened or one.error_is_reddened]
        dust = None
        if request.deredden and any(band.dust for band in reddened):
            surveys = {reading.survey for reading in (*self.known.readings, *readings)}
            positions = context.position_columns(sample, self.options, self.known.affixes)
            is_sensitive = any(band.is_dust_sensitive for band in reddened)
            dust = find_dust(
                sample, self.options, surveys, self.known.affixes, positions, is_sensitive=is_sensitive
            )
        ebv_error = next(map(Place, sample.scalars(["ebv_error"])), None) if dust else None
        plan = ColumnMap(request, tuple(readings), fluxes, dust, ebv_error, columns, self.rules)
        notes = write_notes(plan, self.known, self.options, self._is_left_out)
        if problem := explain_absence(plan, self.known, notes):
            raise AgnzError(problem)
        return replace(plan, notes=(*self.notes, *notes), settings=self._settings())

    def _settings(self) -> dict[str, object]:
        """What carries over to another table with the same columns: not one field's E(B-V) or index."""
        given = self.options.given()
        kept = {name: value for name, value in given.items() if name not in ("filters", "mapping_file")}
        kept = {name: value for name, value in kept.items() if name != "ebv" or isinstance(value, str)}
        if "missing_value" in kept:
            kept["missing_value"] = list(self.options.missing_values)
        return {"options": kept, "had_dust": any(map(is_dust_column, self.sample.names))}

    def _is_left_out(self, *keys: str | None) -> bool:
        return any(self.options.columns.get((key or "").lower(), "").lower() == "none" for key in keys)

    def _candidates(self, band: Band) -> list[Reading]:
        """The reading to use, then any that fill the rows which it lacks."""
        if declared := self._declared(band, self.known.readings):
            return [declared]
        if not band.survey:
            return []
        is_model = self.aperture == "model" or bool(re.search("model|kron", (band.column or "").lower()))
        usable = [one for one in self.known.readings if one.band == band.name]
        # A point source's model magnitude is its PSF magnitude, but a galaxy's PSF magnitude misses light.
        usable = [
            one
            for one in usable
            if not self._is_left_out(one.survey) and not (is_model and one.aperture == "psf")
        ]
        lacks_dust = self.options.ebv is None and not any(map(is_dust_column, self.sample.names))
        usable.sort(
            key=lambda one: (
                self._unit_is_unknown(one),
                one.aperture == "model" and not is_model,
                one.error is None,
                one.dereddened != lacks_dust,
            )
        )
        chosen = usable[:1]
        for other in usable[1:]:
            if other.survey not in {one.survey for one in chosen} and other.origin == "archive":
                chosen.append(replace(other, rows="optional"))
            elif (
                self.aperture == "auto" and len(chosen) == 1 and chosen[0].aperture == "psf" != other.aperture
            ):
                chosen.append(replace(other, rows="resolved"))
        return chosen

    def _declared(self, band: Band, known: list[Reading]) -> Reading | None:
        """The reading that the user or the band itself asks for, if either does."""
        sample, text, word = self.sample, self.options.columns.get(band.name.lower()), None
        exported, exported_unit = exported_column(band)
        if text is not None:
            if text not in sample.names and ":" in text:
                text, word = text.rsplit(":", 1)
                if word.lower() not in UNIT_WORDS:
                    raise AgnzError(
                        f"the unit of {band.name} is {word!r}, not one of {', '.join(UNIT_WORDS)}"
                    )
        elif band.column and sample.first([band.column, band.column.split("[")[0]]):
            text, word = band.column, band.unit
        elif band.survey:
            return None
        elif sample.namesakes(exported):
            text, word = exported, exported_unit and "nmgy-ab"
        elif band.column is None:
            patterns = _NEW_BAND_PATTERNS.split() if band.curve else ["{}"]
            text, word = sample.first(pattern.format(band.name) for pattern in patterns), band.unit
        if text is None:
            return None

        place = sample.locate(text)
        reading = next((one for one in known if one.value == place), None)
        if reading is None or BANDS[reading.band].survey != band.survey:
            name = simplify(place.column)
            usual = "mag", SURVEYS[band.survey].system if band.survey else "ab"
            if band.unit:
                usual = UNIT_WORDS[band.unit.lower()]  # type: ignore[assignment]
            elif not (band.is_feature or can_classify(band)) or re.search("flux|maggies", name):
                usual = None, None  # type: ignore[assignment]
            unit, system = unit_in_name(place.column) or (reading and (reading.unit, reading.system)) or usual
            reading = Reading(band.name, place, unit, system, band.survey, dereddened="dered" in name)
            # Beside the survey's own magnitudes, its errors belong to those.
            is_renamed = unit == "mag" and not any(one.band == band.name for one in known)
            errors = [f"{name}e", *(orphaned_errors(band.name, self.known) if is_renamed else ())]
            reading = self.known.with_companions(reading, errors[len(name) == 1 :])
        reading = replace(reading, band=band.name, origin="user", duplicates=(), is_assumed=False)
        if word is not None:
            # A file's own unit outranks that of the training file.
            reading = self._with_unit(reading, word, is_given=text != band.column)
        if band.error_column and text == band.column and sample.namesakes(band.error_column):
            kind = "ivar" if "ivar" in band.error_column.lower() else "error"
            reading = replace(reading, error=sample.locate(band.error_column), error_kind=kind)
        return reading

    def _with_unit(self, reading: Reading, word: str, *, is_given: bool) -> Reading:
        unit, system = UNIT_WORDS[word.lower()]
        system = system or (reading.system if unit == reading.unit else None)
        return replace(
            reading, unit=unit, system=system, is_stated=is_given, is_insisted=is_given, is_assumed=False
        )

    def _surveys_unit(self, reading: Reading) -> str | None:
        """The unit that the user gave to all the bands of this reading's survey."""
        # A reading that only fills gaps is another catalogue's, which has its own conventions.
        is_own = reading.band in BANDS and reading.rows != "optional"
        keys = [reading.survey, is_own and BANDS[reading.band].survey]
        words = [self.options.columns.get(key) for key in keys if key and key not in BANDS]
        return next(filter(None, words), None)

    def _unit_is_unknown(self, reading: Reading) -> bool:
        is_feature = reading.band in self.bands and self.bands[reading.band].is_feature
        has_unit = reading.unit or self._surveys_unit(reading) or is_feature
        return not has_unit and is_blank_unit(self.sample.unit(reading.value.column))

    def settle(self, band: Band, reading: Reading) -> Reading:
        """The reading with its error, unit, system and scales decided; or a stop, where nothing decides."""
        sample, options, column = self.sample, self.options, reading.value.column

        def choose(text: str) -> str:
            return option("columns", {band.name: text})

        if reading.duplicates:
            raise AgnzError(
                f"{listing([column, *reading.duplicates])} could each be {band.name}; choose with {choose(column)}"
            )
        if sample.holds_text(column):
            is_word = np.isinf(sample[reading.value])
            if is_word.sum() > np.isfinite(sample[reading.value]).sum():
                example = sample.cells(column)[int(is_word.argmax())]
                raise AgnzError(
                    f"{column} holds text such as '{example}' where numbers are needed; see {choose('COLUMN')}"
                )
        error_is_given = False
        for ending, kind in _ERROR_ENDINGS.items():
            if (text := options.columns.get(band.name.lower() + ending)) is not None and reading.rows is None:
                error = None if text.lower() == "none" else sample.locate(text)
                reading = replace(reading, error=error, error_kind=kind if error else "error")
                error_is_given = True
        if band.is_feature:
            return replace(reading, unit="feature", system=None)

        if not reading.is_insisted and (word := self._surveys_unit(reading)):
            reading = self._with_unit(reading, word, is_given=True)
        reading = _with_description(band, _with_file_units(reading, sample), sample.description(column))
        if reading.unit is None:
            raise AgnzError(_needs_unit([reading]))
        if reading.unit not in ("mag", "nmgy"):
            reading = replace(reading, system="ab", is_assumed=False)
        elif (
            band.survey == "wise"
            and options.wise_system
            and not (reading.rows or (reading.is_insisted and reading.system))
        ):
            reading = replace(reading, system=options.wise_system, is_assumed=False, is_insisted=True)
        elif reading.system is None and band.ab_offset and not band.curve:
            key = "wise_system" if band.survey == "wise" else "columns"
            words = [f"{'nmgy-' * (reading.unit == 'nmgy')}{system}" for system in ("vega", "ab")]
            values = (
                ["vega", "ab"] if key != "columns" else [{band.name: f"{column}:{word}"} for word in words]
            )
            remedy = " or ".join(option(key, value) for value in values)
            raise AgnzError(f"nothing says whether {column} is on the Vega or the AB system; add {remedy}")
        elif reading.system is None:
            reading = replace(reading, system="asinh" if band.softening and reading.unit == "mag" else "ab")
        if reading.system == "vega" and not band.ab_offset and band.survey:
            raise AgnzError(
                f"{column} is on the Vega system, but agnz knows {band.name} only in AB; convert it"
            )
        if sample.has_enough_rows and not reading.is_insisted:
            _check_range(band, reading, sample)
        # What only the model remembers is still open to the evidence.
        is_insisted = reading.is_insisted and (self.options is self.own_options or self._was_given(reading))
        reading = replace(
            reading,
            is_insisted=is_insisted,
            is_stated=reading.is_stated and is_insisted == reading.is_insisted,
        )
        reading = replace(reading, dereddened=reading.dereddened or options.dereddened)
        return self._with_limits(band, reading, error_is_given)

    def _was_given(self, reading: Reading) -> bool:
        own = self.own_options
        return bool(own.wise_system or own.columns.keys() & {reading.band.lower(), reading.survey})

    def _with_limits(self, band: Band, reading: Reading, error_is_given: bool) -> Reading:
        """Where only a null error tells a limit from a detection, make sure that the errors can be trusted."""
        survey, sample = SURVEYS.get(reading.survey or ""), self.sample
        if survey is None or band.name not in survey.brightest_limits or reading.unit != "mag":
            return reading
        if reading.error is None:
            others = {name for one in self.known.readings for name in one.columns}
            for name in [] if error_is_given else sample.names:
                if name not in others and re.search(
                    rf"(?i)(?=.*(err|sig|unc|(^|_)e_)).*{band.name}(?!\d)", name
                ):
                    use, ignore = (option("columns", {f"{band.name}_err": text}) for text in (name, "none"))
                    raise AgnzError(
                        f"{name} may be the error of {reading.value}; add {use}, or {ignore} to use typical errors"
                    )
            return reading
        if sample.has_enough_rows and band.name in survey.depths and not (sample[reading.error] > 0).any():
            magnitudes = real_magnitudes(sample[reading.value]) - band.ab_offset * (reading.system == "ab")
            if np.sum(magnitudes < survey.depths[band.name] - 1) > 0.25 * len(magnitudes):
                self.notes.append(
                    f"{reading.error} is empty, and {reading.value} too bright for upper limits."
                )
                return replace(reading, error=None, error_kind="error")
        return replace(reading, null_error_is_limit=True)

    def with_flags(self, reading: Reading) -> Reading:
        """Add the columns of flags that belong to the reading's own survey."""
        survey, found = SURVEYS.get(reading.survey or ""), []
        for flag in survey.flags if survey else ():
            if (given := self.options.columns.get(flag.key)) is not None:
                columns = [] if given.lower() == "none" else [self.sample.locate(given).column]
            else:
                named = [f"{{}}_{alias}" for alias in (survey.aliases.split() if survey else ())]
                columns = self.sample.scalars(flag.names.split(), [reading.affix, *named, "{}"])
            if flag.meaning != "quality" or reading.unit == "mag":
                found += [(flag, column) for column in columns[:1]]
        return replace(reading, flags=tuple(found))

    def _with_north(self, readings: list[Reading]) -> list[Reading]:
        """Share a survey's columns between its two sets of filters, where the model has both."""
        split = []
        for reading in readings:
            twin = SURVEYS[reading.survey].north.get(reading.band) if reading.survey else None
            if twin in self.bands and not self._is_left_out(twin):
                split += [replace(reading, rows="south"), replace(reading, band=twin, rows="north")]
            else:
                split.append(reading)
        return split

    def _radio(self) -> radio.RadioFluxes | None:
        band, options = self.bands.get(radio.RADIO, BANDS[radio.RADIO]), self.options
        known = [] if self._is_left_out(band.name) else radio.radio_readings(self.known)
        declared = None if self._is_left_out(band.name) else self._declared(band, known)
        scaled = None
        if declared:
            column = declared.value.column
            said = radio.frequency_in_name(column)[0] or radio.frequency_in_description(
                self.sample.description(column)
            )
            frequency = options.frequency or declared.frequency or said
            if frequency is None:
                self.notes.append(f"Took {column} to be at 1.4 GHz (see {option('frequency')}).")
            known = [replace(declared, frequency=frequency or radio.REFERENCE_MHZ)]
        elif known and (observed := radio.as_observed(self.known)):
            scaled, known = self.settle(band, known[0]), [observed, *known[1:]]
        elif known and options.frequency:
            # Of several fluxes, it means the one nearest to it.
            meant = min(known, key=lambda one: abs(np.log(_mhz(one, options) / options.frequency)))
            known = [replace(meant, frequency=float(options.frequency))]
        readings: list[Reading] = []
        for reading in known:
            # A flux at another frequency that cannot be read is named in a note, and stops nothing.
            is_needed = (
                declared or options.frequency or reading.frequency == radio.REFERENCE_MHZ
            ) and not any(not self._unit_is_unknown(other) for other in known if other is not reading)
            with suppress(*[AgnzError] * (not is_needed)):
                if reading.frequency:
                    readings.append(
                        self.settle(band, replace(reading, rows="optional" if readings else None))
                    )
        index = radio.index_reading(self.known, options)
        if isinstance(index, Reading):
            index = self.settle(BANDS[SPECTRAL_INDEX], index)
        is_wanted = readings or (index is not None and SPECTRAL_INDEX in self.bands)
        return radio.RadioFluxes(tuple(readings), index, scaled) if is_wanted else None

    def context_columns(self, readings: list[Reading]) -> context.ContextColumns:
        sample, options, affixes = self.sample, self.options, self.known.affixes
        found = context.ContextColumns()
        if is_split := any(reading.rows == "north" for reading in readings):
            found = replace(found, releases=tuple(sample.scalars(["release", "photsys"], affixes)))
        if is_split or self.request.with_context or self.request.deredden:
            positions = context.position_columns(sample, options, affixes)
            found = replace(
                found, positions=positions, galactic=() if positions else context.galactic_columns(sample)
            )
        if not (self.request.with_context or self.request.point_sources):
            return found
        apertures = {}
        # The i and r bands have the best seeing and depth.
        for psf in sorted(
            self.known.readings, key=lambda one: (one.band[-1] not in "ri", one.band[-1] != "i")
        ):
            if (
                psf.aperture == "psf"
                and psf.survey not in apertures
                and SURVEYS[str(psf.survey)].resolved_excess
            ):
                kind = (psf.band, "model", psf.dereddened)
                for total in (
                    one for one in self.known.readings if (one.band, one.aperture, one.dereddened) == kind
                ):
                    with suppress(AgnzError):
                        pair = self.settle(BANDS[psf.band], psf), self.settle(BANDS[psf.band], total)
                        apertures.setdefault(psf.survey, pair)
        return replace(
            found,
            shapes=context.shape_columns(sample, options, affixes),
            apertures=() if self._is_left_out("type") else tuple(apertures.values()),
            motions=context.motion_columns(sample, self.known.errors, affixes),
        )

    def idle_options(self, given: ReadOptions, plan: ColumnMap) -> Iterator[str]:
        """Why each option that has no effect has none."""
        readings, has_radio = plan.readings, bool(plan.radio and plan.radio.readings)
        read = {reading.band.lower() for reading in readings}
        surveys = {key for one in readings for key in (one.survey, self.bands[one.band].survey)}
        has_letters = self.known.has_letters and (
            given.optical == "none" or any(one.origin in ("letter", "user") for one in readings)
        )
        effects = {
            "wise_system": (
                any(
                    self.bands[one.band].survey == "wise" and one.unit in ("mag", "nmgy") for one in readings
                ),
                "no WISE magnitudes are read",
            ),
            "optical": (has_letters, "no column that the model can use is named by a letter alone"),
            "aperture": (
                any(one.aperture and one.band in self.bands for one in self.known.readings),
                "the table has no PSF or model magnitudes that the model can use",
            ),
            "ebv": (
                plan.dust or str(given.ebv).lower() == "none",
                "no band that is read needs a dust correction",
            ),
            "frequency": (
                has_radio and not (plan.radio and plan.radio.scaled),
                "no radio flux of unknown frequency is read",
            ),
            "spectral_index": (
                plan.radio or str(given.spectral_index).lower() == "none",
                "no radio flux is read",
            ),
            "nondetect_val": (any(one.unit == "mag" for one in readings), "no magnitudes are read"),
        }
        for name, (has_effect, reason) in effects.items():
            if getattr(given, name) is not None and not has_effect:
                yield f"{option(name, getattr(given, name))} has no effect, since {reason}"
        if given.assumed_error is not None and all(
            one.error for one in readings if can_classify(self.bands[one.band])
        ):
            rows = self.sample.table
            if 0 < len(rows) < SAMPLE_ROWS and not (plan.extract(rows).flags & Quality.ASSUMED_ERRORS).any():
                yield f"{option('assumed_error', given.assumed_error)} has no effect, since every value has an error"
        for name in given.filters or ():
            if name.lower() not in read:
                yield f"the filter {name} has no column; name it with {option('columns', {name: 'COLUMN'})}, or"
        used = {*read, *surveys, *(flag.key for one in readings for flag, _ in one.flags)}
        used |= {shape.key for shape, _ in plan.context.shapes} | (
            {"ebv", "extinction"} if plan.dust else set()
        )
        used |= {"ra", "dec"} if plan.context.positions else set()
        used |= {radio.RADIO, SPECTRAL_INDEX} if plan.radio else set()
        for key, text in given.columns.items():
            if text.lower() != "none" and not any(
                key.removesuffix(ending) in used for ending in _ERROR_ENDINGS
            ):
                yield f"{option('columns', {key: text})} has no effect, since nothing that this model reads uses it"


_UNITS = "one of Jy, mJy, uJy, nJy, W/m2/Hz, nmgy-ab, nmgy-vega, or ab or vega for magnitudes"


def _mhz(reading: Reading, options: ReadOptions) -> float:
    return reading.frequency if isinstance(reading.frequency, float) else float(options.frequency or 0)


def _needs_unit(readings: list[Reading]) -> str:
    """The message for one survey's fluxes that have no unit."""
    first, survey = readings[0], readings[0].survey
    each = option("columns", {one.band: f"{one.value}:UNIT" for one in readings})
    if len(readings) == 1 or survey is None:
        leave = option("columns", {first.band: "none"})
        return f"{first.value} has no unit; add {each}, with UNIT {_UNITS}; or {leave} to leave it out"
    return (
        f"{listing(one.value for one in readings)} have no unit; add {option('columns', {survey: 'UNIT'})} "
        f"(short for {each}), with UNIT {_UNITS}; or {option('columns', {survey: 'none'})} to leave them out"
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
    if re.search(_DEREDDENED, text) and not re.search(r"\b(not?|non|un\w+|without|before)\b", text):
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
            f"{option('columns', {band.name: f'{reading.value}:UNIT'})}, with UNIT {_UNITS}"
        )
