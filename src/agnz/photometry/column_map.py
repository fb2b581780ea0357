"""A catalogue's columns, once understood: turns each chunk into `Photometry`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import option
from agnz.core.flags import Quality
from agnz.photometry.bands import SPECTRAL_INDEX, Band, can_classify
from agnz.photometry.calibration import insisting
from agnz.photometry.columns import Numbers, Place, listing, simplify
from agnz.photometry.context import ContextColumns
from agnz.photometry.decoding import Decoded, Rules, best_of, decode, raise_flag, without
from agnz.photometry.dust import Dust, expected_ebv
from agnz.photometry.measurements import Photometry
from agnz.photometry.options import Request
from agnz.photometry.radio import RADIO, REFERENCE_MHZ, RadioFluxes
from agnz.photometry.recognition import Reading
from agnz.photometry.surveys import OWNERS, SURVEYS
from agnz.photometry.units import FLUX_UNITS

_JANSKYS = ("nJy", "uJy", "mJy", "Jy")
# No model can tell AB from Vega where they differ by less than this.
_CLEAR_OFFSET = 0.45


@dataclass(frozen=True)
class ColumnMap:
    """Which columns hold the bands of a request, and how. `notes` are for the user to read.

    A band with several `readings` takes, in each row, the first that has a measurement.
    `psf_bands` stand in for total magnitudes, so the model must allow for the light that they miss.
    """

    request: Request
    readings: tuple[Reading, ...]
    radio: RadioFluxes | None = None
    dust: Dust | None = None
    ebv_error: Place | None = None
    context: ContextColumns = field(default_factory=ContextColumns)
    rules: Rules = field(default_factory=Rules)
    psf_bands: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def bands(self) -> tuple[str, ...]:
        """Those of the request that the table has."""
        found = {reading.band for reading in self.readings}
        if self.radio and (
            self.radio.index is not None or len({r.frequency for r in self.radio.readings}) > 1
        ):
            found.add(SPECTRAL_INDEX)
        return tuple(name for name in self.request.names if name in found)

    @cached_property
    def _reddened(self) -> list[Band]:
        """The bands that dust has yet to be taken out of."""
        bands = [self.request.by_name[reading.band] for reading in self.readings if not reading.dereddened]
        return [band for band in bands if band.dust and self.request.deredden]

    @property
    def columns(self) -> list[str]:
        """The input columns that `extract` needs."""
        parts = [*self.readings, self.radio, self.dust, self.context]
        names = [name for part in parts if part for name in part.columns]
        return list(dict.fromkeys(names + ([self.ebv_error.column] if self.ebv_error else [])))

    @property
    def citations(self) -> tuple[str, ...]:
        """The papers of the surveys and the dust map that are read."""
        surveys = [SURVEYS.get(reading.survey or "") for reading in self.readings]
        surveys += [OWNERS.get(name) for name in self.bands if self.request.by_name[name].survey]
        papers = [source.citation for source in (*surveys, self.radio) if source and source.citation]
        return tuple(dict.fromkeys(papers + ["Schlegel et al. 1998, ApJ 500, 525"] * bool(self._reddened)))

    def to_dict(self) -> dict[str, Any]:
        """The record that is saved with the results."""
        bands: dict[str, dict[str, Any]] = {}
        for reading in self.readings:
            error = {reading.error_kind: reading.error and str(reading.error)}
            record = {"column": str(reading.value), **error, "system": describe(reading)}
            if bands.setdefault(reading.band, record) is not record:
                bands[reading.band].setdefault("otherwise", []).append(record)
        dust = str(self.dust) if self.dust else None
        return {"bands": bands, "dust": dust, "columns": self.columns, "notes": list(self.notes)}

    def remembered(self) -> dict[str, Any]:
        """How this table was read, as JSON, for `Request.remembered` to repeat on a table like it."""
        return {"columns": {one.band: one.value.column for one in reversed(self.readings)}, **self.settings}

    def only(self, bands: Sequence[str]) -> ColumnMap:
        """The same reading of fewer bands."""
        request = replace(self.request, bands=tuple(self.request.by_name[name] for name in bands))
        readings = tuple(reading for reading in self.readings if reading.band in bands)
        radio = self.radio if {RADIO, SPECTRAL_INDEX} & set(bands) else None
        return replace(self, request=request, readings=readings, radio=radio)

    def extract(self, chunk: pa.Table) -> Photometry:
        """The photometry of some rows. A row's values depend on that row alone."""
        numbers, n = Numbers(chunk), len(chunk)
        context, is_extended, is_north = self.context.read(numbers, self.rules)
        ebv, lacks_dust = self._ebv(numbers, context)
        found: dict[str, Decoded] = {}
        if self.radio:
            found[RADIO], found[SPECTRAL_INDEX], mhz = self.radio.read(numbers, self.rules)
            if self.radio.readings:
                context |= {SPECTRAL_INDEX: found[SPECTRAL_INDEX].flux, "radio_frequency": mhz}
        from_radio, is_south = set(found), ~is_north
        for reading in self.readings:
            if reading.band in from_radio:
                continue
            applies = {"north": is_north, "south": is_south}.get(reading.rows or "")
            band = self.request.by_name[reading.band]
            decoded = decode(
                band, reading, numbers, self.rules, applies=applies, ebv=ebv, lacks_dust=lacks_dust
            )
            if (earlier := found.get(reading.band)) is None:
                found[reading.band] = decoded
                continue
            if reading.rows == "resolved" and "extended" in context:
                gate = np.where((context["extended"] == 1) & ~np.isnan(decoded.flux), np.nan, 1.0)
                earlier = earlier._replace(flux=earlier.flux * gate)
            found[reading.band] = best_of(earlier, decoded)[0]

        flux, error = np.empty((2, len(self.bands), n))
        is_limit, flags = np.empty(flux.shape, bool), np.zeros(n, np.int32)
        for place, name in enumerate(self.bands):
            flux[place], error[place], is_limit[place], raised = found[name]
            flags |= raised
        if is_limit.any():
            telling = [
                place for place, name in enumerate(self.bands) if can_classify(self.request.by_name[name])
            ]
            is_detected = (~np.isnan(flux) & ~is_limit)[telling].any(axis=0)
            raise_flag(flags, Quality.LIMITS_ONLY, is_limit.any(axis=0) & ~is_detected)
        if self.request.point_sources:
            raise_flag(flags, Quality.EXTENDED, is_extended)
        photometry = Photometry(self.bands, flux, error, is_limit, flags, context)
        return photometry if self.request.sparse else photometry.only(self.request.names)

    def _ebv(self, numbers: Numbers, context: dict[str, Floats]) -> tuple[Floats | None, Bools | None]:
        """Each row's E(B-V), and the rows where that is assumed, whose scatter goes into the context."""
        is_sensitive = any(band.is_dust_sensitive for band in self._reddened)
        if not (self.dust or is_sensitive):
            return None, None
        ebv = self.dust.ebv(numbers) if self.dust else np.full(len(numbers.table), np.nan)
        ebv = without(ebv, tuple(filter(None, self.rules.missing_values)))
        lacks_dust = np.isnan(ebv)
        if self.ebv_error:
            given = numbers[self.ebv_error]
            context["ebv_error"] = np.where((given >= 0) & (given < 20), given, np.nan)
        if is_sensitive:
            context.setdefault("ebv_error", np.full(len(ebv), np.nan))
        if not lacks_dust.any():
            return ebv, None
        if not is_sensitive:
            return np.where(lacks_dust, 0.0, ebv), None
        usual, scatter = expected_ebv(context.get("galactic_b", np.array([np.nan])))
        context["ebv_error"] = np.where(lacks_dust, scatter, context["ebv_error"])
        return np.where(lacks_dust, usual, ebv), lacks_dust

    def rivals(self) -> tuple[Rival, ...]:
        """The other ways to read these columns that the user has not ruled out, for a model to judge."""
        return self._rivals

    @cached_property
    def _rivals(self) -> tuple[Rival, ...]:
        rivals, by_system, by_unit = [], defaultdict(list), defaultdict(list)
        for reading in self.readings:
            band = self.request.by_name[reading.band]
            if reading.is_insisted or reading.fills_gaps or band.is_feature:
                continue
            if not can_classify(band):
                # Radio fluxes span five decades, so only a unit that rests on custom is in doubt.
                if reading.unit == "mJy" and not reading.is_stated:
                    rivals.append(Rival(self, {reading: _in_unit(reading, "Jy")}))
            elif reading.unit in _JANSKYS:
                by_unit[band.survey or band.name, reading.unit].append(reading)
            elif (
                reading.unit in ("mag", "nmgy")
                and abs(band.ab_offset) > _CLEAR_OFFSET
                and not reading.is_stated
            ):
                by_system[band.survey or band.name, reading.system].append(reading)
            if simplify(reading.value.column) == "z" and reading.origin == "letter":
                rivals.append(Rival(self, {reading: None}))
        for (_, system), group in by_system.items():
            other = "ab" if system == "vega" else "vega"
            rivals.append(Rival(self, {one: replace(one, system=other) for one in group}))
            # W1 and W2 often come from a deeper catalogue than W3 and W4.
            deeper = [one for one in group if one.band in SURVEYS["catwise"].depths]
            if 0 < len(deeper) < len(group):
                changes = {one: replace(one, system=other) for one in deeper}
                rivals.append(Rival(self, {**changes}, is_partial=True))
        groups = list(by_unit.values())
        # One wrong unit is often that of the whole table.
        if len(groups) > 1 and len({unit for _, unit in by_unit}) == 1:
            groups.append(list(chain(*groups)))
        for group in groups:
            place = _JANSKYS.index(group[0].unit)
            for unit in _JANSKYS[max(place - 1, 0) : place] + _JANSKYS[place + 1 : place + 2]:
                rivals.append(Rival(self, {one: _in_unit(one, unit) for one in group}))
        return tuple(rivals)


@dataclass(frozen=True, eq=False)
class Rival:
    """Another way to read some of a table's columns. A reading that changes to None holds redshifts.

    One that `is_partial` changes only some of a survey's bands.
    """

    original: ColumnMap
    changes: dict[Reading, Reading | None]
    is_partial: bool = False

    @property
    def claim(self) -> str:
        """What it would mean if this fitted better."""
        (now, other), columns = next(iter(self.changes.items())), listing(one.value for one in self.changes)
        verb = "look" if len(self.changes) > 1 else "looks"
        return f"{columns} {verb} like {other.meaning if other else 'redshifts'}, not {now.meaning}"

    @property
    def is_common(self) -> bool:
        """Whether this is a conversion that people often make while keeping the archive's names."""
        return not self.is_partial and all(
            other and now.unit == "mag" and now.survey and SURVEYS[now.survey].system_varies
            for now, other in self.changes.items()
        )

    @property
    def doubt(self) -> str:
        """The note for a rival that neither wins nor loses clearly."""
        (now, other), columns = next(iter(self.changes.items())), listing(one.value for one in self.changes)
        return (
            f"Check the system of {columns}: read as {now.meaning}, but the values would pass for "
            f"{other and other.meaning} too. If that is what they are, add {self.adopt}."
        )

    @property
    def adopt(self) -> str:
        """The option that takes this reading."""
        others = [other for other in self.changes.values() if other]
        if self.is_partial:
            return option(*insisting([replace(other, survey=None) for other in others]))
        if others:
            return option(*insisting(others))
        return option("columns", {one.band: "none" for one in self.changes})

    @property
    def insist(self) -> str:
        """The option that keeps the one in use."""
        return option(*insisting(list(self.changes)))

    @property
    def must_settle(self) -> bool:
        """Whether nothing, not even the names, speaks for the reading in use."""
        is_open = all(now.is_assumed and other is not None for now, other in self.changes.items())
        return is_open and not self.is_partial

    @cached_property
    def gains(self) -> dict[str, float]:
        """The factor that it puts on each band's flux and error; NaN for a band that it leaves out.

        Where a band is read from several catalogues, that holds only for the rows from this one.
        """
        gains = {}
        for now, other in self.changes.items():
            steps = 0 if other is None else (now.system == "vega") - (other.system == "vega")
            offset = steps * self.original.request.by_name[now.band].ab_offset
            gains[now.band] = np.nan if other is None else other.scale / now.scale * 10 ** (0.4 * offset)
        return gains

    @cached_property
    def column_map(self) -> ColumnMap:
        """The table read in this way."""
        changes = {now: other and replace(other, is_assumed=False) for now, other in self.changes.items()}

        def changed(readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
            return tuple(filter(None, (changes.get(one, one) for one in readings)))

        original, radio = self.original, self.original.radio
        return replace(
            original,
            readings=changed(original.readings),
            radio=radio and replace(radio, readings=changed(radio.readings)),
            notes=(*original.notes, f"Read so, because {self.claim}; {self.insist} overrules that."),
        )


def _in_unit(reading: Reading, unit: str) -> Reading:
    gain = FLUX_UNITS[unit] / FLUX_UNITS[str(reading.unit)]
    return replace(reading, unit=unit, scale=reading.scale * gain, error_scale=reading.error_scale * gain)


def describe(reading: Reading) -> str:
    """A reading's unit or system, with a radio flux's frequency."""
    if isinstance(reading.frequency, tuple):
        return f"{reading.meaning} at {reading.frequency[0]}"
    if reading.frequency not in (None, REFERENCE_MHZ):
        return f"{reading.meaning} at {reading.frequency:g} MHz"
    return reading.meaning
