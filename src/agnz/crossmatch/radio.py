"""The sources to be matched: their positions, errors, sizes and fluxes, and what kind each is."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import Source, open_catalogue
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import (
    description_of,
    floats,
    from_numpy,
    make_table,
    matches,
    null_mask,
    require_column,
    values,
    whole,
)
from agnz.core.errors import AgnzError, option
from agnz.core.threads import map_ranges
from agnz.crossmatch.cones import ConeIndex, Cones, Pairs, curve_place
from agnz.photometry.positions import numbers, require_positions
from agnz.photometry.radio import DEFAULT_INDEX, REFERENCE_MHZ, stated_frequency
from agnz.photometry.radio_surveys import ANY_RADIO_TABLE, UsualColumn, recognise_radio_survey
from agnz.photometry.units import convert, factor, stated_unit

FLUX = "radio_flux_mjy"
RADIO_MHZ = (1.0, 1e6)
# What a catalogue's median can be, in arcsec and mJy. Beyond these, an assumed unit is the wrong one.
_POSSIBLE = {"position_error": (0.002, 120.0), "size": (0.02, 900.0), "flux": (0.02, math.inf)}
_UNIT_KEYWORDS = {"position_error": "error_unit", "size": "size_unit", "flux": "flux_unit"}

_EXTENDED_ARCSEC = 10.0
_WIDEST_LINK = 100.0
# The share of unrelated sources that may be linked to a neighbour by chance.
_CHANCE_OF_LINK = 0.05
# Within this many linking lengths of another, a source with no host may yet be the lobe of a wide double.
_DOUBTFUL_LINKS = 2.0
# Rows this close are one source listed twice.
_SAME_SOURCE = 1.0


@dataclass(frozen=True)
class RadioSources:
    """Arrays of (n,), in degrees and arcsec. NaN is unknown; a size of 0 is an unresolved source.

    `identified` marks the rows whose position is that of a counterpart from an earlier match.
    """

    ra: Floats
    dec: Floats
    ra_error: Floats
    dec_error: Floats
    size: Floats
    multi_component: Bools
    confused: Bools
    identified: Bools
    beam: Floats | None = None
    island: Ints | None = None


def header_frequency(catalogue: Source | Any) -> float | None:
    """The frequency in MHz that PyBDSF writes in its header, if every file has the same one."""
    if isinstance(catalogue, Source):
        files = [catalogue] if len(catalogue.paths) == 1 else map(open_catalogue, catalogue.paths)
        headers = [{**file.keywords, "comments": file.comments} for file in files]
    else:
        meta = getattr(catalogue, "meta", None)
        headers = [dict(meta)] if isinstance(meta, Mapping) else []
    stated = set()
    for header in headers:
        line = re.search(r"Reference frequency.*?: *(\d+\.?\d*(e\+?\d+)?) *Hz", str(header.get("comments")))
        stated.add(float(line[1]) if line else header.get("FREQ0"))
    hertz = stated.pop() if len(stated) == 1 else None
    return hertz / 1e6 if isinstance(hertz, int | float) else None


def _outnumber_the_sky(flux: Floats, ra: Floats, dec: Floats) -> bool:
    """Whether the brighter half of these sources (mJy) is far more than their area holds at any frequency."""
    if not np.isfinite(ra).any() or (median := np.median(flux)) < 100:
        return False
    width = min(float(np.nanmax(angle) - np.nanmin(angle)) for angle in (ra, (ra + 180) % 360))
    square_degrees = max(float(width * (np.nanmax(dec) - np.nanmin(dec))), 1)
    # Several times the counts at 150 MHz, and a few more for the parts of one bright source.
    return bool(np.sum(flux >= median) > 4 + 5 * (median / 1000) ** -1.2 * square_degrees)


class RadioReader:
    """Reads each quantity, and records where it came from (`reading`) or how to supply it (`notes`)."""

    def __init__(self, table: pa.Table, ra: str | None = None, dec: str | None = None) -> None:
        self._table, self._schema = table, table.schema
        sample = table.take(from_numpy(np.arange(0, len(table), len(table) // 100 + 1)))
        self._survey = recognise_radio_survey(table.schema, sample) or ANY_RADIO_TABLE
        positions = require_positions(table.schema, ra, dec, prefer_radio=True)
        self._ra, self._dec = positions.read(table)
        if np.isnan(self._ra).all():
            positions.check(table)
        self.reading = {"layout": self._survey.name, "position": str(positions)}
        self.notes: list[str] = []

    def _unknown(self) -> Floats:
        return np.full(len(self._table), np.nan)

    def _constant(self, keyword: str, value: Any) -> Floats:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise AgnzError(f"{option(keyword)} takes a column, or a number of arcsec from 0 up, not {value}")
        self.reading[keyword.replace("_", " ")] = f"{value:g} arcsec"
        return np.full(len(self._table), float(value))

    def _column(
        self, role: str, keyword: str, usual: UsualColumn, named: str | None, unit: str | None
    ) -> tuple[str, Floats] | None:
        """A column's name, and its values in arcsec on the sky or in mJy; NaN for fillers.

        A column that the user did not name is passed over if its unit is unknown.
        """
        unit_option, target = option(_UNIT_KEYWORDS[keyword]), "mJy" if keyword == "flux" else "arcsec"
        name = require_column(self._schema, named, asked_by=keyword) if named else usual.find(self._schema)
        if name is None:
            if unit:
                raise AgnzError(f"{unit_option} is given, but no column was found; add {option(keyword)}")
            return None
        stated = unit or stated_unit(self._schema.field(name))
        if keyword == "flux" and stated and not (named or unit) and convert(stated, target) is None:
            return None
        unit = stated or (usual.unit if name == usual.find(self._schema) else None)
        if not unit:
            if named:
                raise AgnzError(f"{name} has no unit; give it with {unit_option}")
            self.notes.append(f"{name} has no unit and was not used; give it with {unit_option}")
            return None
        column = numbers(self._table, name)
        if role == "RA error" and convert(unit, target) is None and (seconds := convert(unit, "s")):
            column *= 15 * seconds * np.cos(np.radians(self._dec))
            unit = f"{unit} of time"
        else:
            column *= factor(unit, target, column=name, remedy=f"give another with {unit_option}")
        column[~((column >= 0) & np.isfinite(column))] = np.nan
        if not stated:
            self._check_possible(keyword, name, unit, column[column > 0], target)
        self.reading[role] = f"{name} ({unit})"
        return name, column

    def _check_possible(self, keyword: str, name: str, unit: str, measured: Floats, target: str) -> None:
        if not len(measured):
            return
        (low, high), median = _POSSIBLE[keyword], np.median(measured)
        too_large = (median > high and unit == "deg") or (
            unit == "Jy" and _outnumber_the_sky(measured, self._ra, self._dec)
        )
        if median < low or too_large:
            others = " and ".join(option(other) for key, other in _UNIT_KEYWORDS.items() if key != keyword)
            raise AgnzError(
                f"{name} has no unit, and {self._survey.name}'s usual {unit} gives these sources an "
                f"impossible median of {median:,.6g} {target}; state the unit with "
                f"{option(_UNIT_KEYWORDS[keyword])}, and check whether {others} are needed too"
            )

    def _marked(self, *rules: tuple[str, str]) -> Bools:
        marked = np.zeros(len(self._table), bool)
        for names, pattern in rules:
            if column := UsualColumn(names).find(self._schema):
                cells = pc.utf8_trim_whitespace(whole(self._table[column]).cast(pa.string()))
                marked |= floats(matches(cells, pattern)) == 1
        return marked

    def _errors(self, given: float | str | Sequence[str] | None, unit: str | None) -> tuple[Floats, Floats]:
        if given is not None and not isinstance(given, str | Sequence):
            error = self._constant("position_error", given)
            return error, error
        names = [None] if given is None else [given] if isinstance(given, str) else list(given)
        if len(names) not in (1, 2) or not all(isinstance(name, str | None) for name in names):
            raise AgnzError(f"{option('position_error')} takes arcsec, one column, or those for RA and Dec")
        along_ra = self._column("RA error", "position_error", self._survey.ra_error, names[0], unit)
        # Seconds of time go with arcsec in declination.
        unit = "arcsec" if unit == "s" else unit
        along_dec = along_ra and self._column(
            "Dec error", "position_error", self._survey.dec_error, names[-1], unit
        )
        if along_ra and along_dec:
            return along_ra[1], along_dec[1]
        self.reading["position error"] = f"none, so fitted to the offsets (see {option('position_error')})"
        return self._unknown(), self._unknown()

    def _size(self, given: float | str | None, unit: str | None, beam: Floats | None) -> Floats:
        if given is not None and not isinstance(given, str):
            return self._constant("size", given)
        found = self._column("size", "size", self._survey.size, given, unit)
        if found is None or (given is None and self._survey.beam.names and beam is None):
            self.notes.append(
                "there are no source sizes, so no source is called extended or infrared-faint; "
                f"name their column with {option('size')}, or give {option('size', 0)} if all are compact"
            )
            return self._unknown()
        name, size = found
        if name == self._survey.size.find(self._schema):
            size = size if beam is None else np.sqrt(np.maximum(size**2 - beam**2, 0))
            size[self._marked((self._survey.size_is_limit.names, "<"))] = 0
        return size

    def sources(
        self,
        position_error: float | str | Sequence[str] | None = None,
        error_unit: str | None = None,
        size: float | str | None = None,
        size_unit: str | None = None,
    ) -> RadioSources:
        found = self._column("beam", "size", self._survey.beam, None, None)
        beam, island = found[1] if found else None, None
        if name := self._survey.island.find(self._schema):
            codes = pc.dictionary_encode(whole(self._table[name])).indices
            island = np.where(null_mask(codes), -1 - np.arange(len(codes)), values(codes))
        return RadioSources(
            self._ra,
            self._dec,
            *self._errors(position_error, error_unit),
            self._size(size, size_unit, beam),
            multi_component=self._marked(*self._survey.multi_component),
            confused=self._marked(*self._survey.confused),
            identified=np.zeros(len(self._table), bool),
            beam=beam,
            island=island,
        )

    def _frequency(self, flux_name: str, in_header: float | None) -> tuple[Floats | float, str]:
        """MHz, and where that came from; NaN if it is unknown."""
        survey, description = self._survey, description_of(self._schema.field(flux_name)) or ""
        usual = stated_frequency(flux_name, description) or survey.frequency_mhz
        if usual := REFERENCE_MHZ if flux_name.lower() == FLUX else usual:
            return usual, f"{usual:g} MHz"
        name = survey.frequency.find(self._schema)
        if name and (unit := stated_unit(self._schema.field(name)) or survey.frequency.unit):
            scale = factor(unit, "MHz", column=name, remedy=f"add {option('frequency')}")
            return numbers(self._table, name) * scale, f"{name} ({unit})"
        return (in_header, f"{in_header:g} MHz (in the header)") if in_header else (math.nan, "")

    def fluxes(
        self,
        flux: str | None = None,
        flux_unit: str | None = None,
        frequency: float | None = None,
        spectral_index: float = DEFAULT_INDEX,
        in_header: float | None = None,
    ) -> pa.Table:
        """The flux at 1.4 GHz, then as catalogued, then its frequency; no columns if none are needed."""
        found = self._column("flux", "flux", self._survey.flux, flux, flux_unit)
        if found is None:
            if frequency is not None:
                remedy = f"{option('flux')} and {option('flux_unit')}"
                raise AgnzError(f"{option('frequency')} is given, but no flux with a unit; add {remedy}")
            self.reading["flux"] = f"none (see {option('flux')})"
            return make_table({})
        if self.reading["flux"] == f"{FLUX} (mJy)" and frequency is None:
            self.reading["flux"] += ", taken to be at 1.4 GHz"
            return make_table({})
        name, observed = found
        observed[observed == 0] = np.nan
        mhz, origin = (frequency, f"{frequency:g} MHz") if frequency else self._frequency(name, in_header)
        mhz = np.where((mhz >= RADIO_MHZ[0]) & (mhz <= RADIO_MHZ[1]), mhz, self._unknown())
        if np.isnan(mhz).all() and len(mhz):
            cause = f"{origin} is no radio frequency" if origin else "the catalogue gives no single frequency"
            self.notes.append(f"{FLUX} is empty, as {cause}; add {option('frequency')} in MHz")
        else:
            self.reading["flux"] += f" at {origin}, to 1.4 GHz with spectral index {spectral_index:g}"
        scaled = observed * (REFERENCE_MHZ / mhz) ** spectral_index
        return make_table(
            {
                FLUX: (scaled, "mJy", f"At 1.4 GHz, for S ~ nu^{spectral_index:g}"),
                "observed_flux_mjy": (observed, "mJy", "Radio flux density as catalogued"),
                "observed_frequency_mhz": (mhz, "MHz", "Frequency of observed_flux_mjy"),
            }
        )


class SourceKind(IntEnum):
    """Each kind has its own fitted offsets, and its own line in the report."""

    COMPACT = 0
    EXTENDED = 1
    MULTI_COMPONENT = 2
    UNKNOWN_SIZE = 3
    IDENTIFIED = 4

    @property
    def label(self) -> str:
        return ("compact", "extended", "multi-component", "size unknown", "already identified")[self]


@dataclass(frozen=True)
class Targets:
    """The rows with a position, sorted along the sky so that neighbours are close. Arrays are (n,).

    Errors are in arcsec and 0 if the catalogue has none. `extent` is the size, or the distance to
    another component if that is larger.
    """

    rows: Ints
    ra: Floats
    dec: Floats
    ra_error: Floats
    dec_error: Floats
    has_errors: bool
    extent: Floats
    kind: Ints
    extended: Bools
    confused: Bools
    may_be_lobe: Bools

    def __len__(self) -> int:
        return len(self.rows)


def _neighbours(cones: Cones, ra: Floats, dec: Floats) -> Pairs:
    index = ConeIndex(cones)

    def find(start: int, stop: int) -> Pairs:
        pairs = index.find(ra[start:stop], dec[start:stop])
        pairs.row[:] += start
        return pairs[pairs.separation > _SAME_SOURCE]

    return Pairs.concatenate(map_ranges(find, len(ra), 2**15))


def _linking_length(ra: Floats, dec: Floats) -> float:
    """The distance within which a neighbour is unlikely to be there by chance."""
    inner, outer = 2 * _WIDEST_LINK, 4 * _WIDEST_LINK
    sample = slice(None, None, max(len(ra) // 1000, 1))
    centres = Cones(ra[sample], dec[sample], np.full(len(ra[sample]), outer))
    # The ring leaves out the real companions, which lie closer.
    count = np.sum(_neighbours(centres, ra, dec).separation > inner)
    if not count:
        return _WIDEST_LINK
    return min(math.sqrt(_CHANCE_OF_LINK * len(centres) * (outer**2 - inner**2) / count), _WIDEST_LINK)


def _companions(ra: Floats, dec: Floats, size: Floats, island: Ints | None) -> tuple[Floats, Bools]:
    """Arcsec to the nearest row that is probably part of the same source (infinite if there is none), and
    whether any row is near enough that it might be."""
    # Repeated positions count once, or a filler such as (0, 0) would pair with itself without end.
    first = np.flatnonzero((np.diff(ra, prepend=-1) != 0) | (np.diff(dec, prepend=0) != 0))
    other_ra, other_dec = ra[first], dec[first]
    link = _linking_length(other_ra, other_dec)
    radius = np.full(len(ra), _DOUBTFUL_LINKS * link)
    if island is not None:
        # Island numbers repeat between images, so siblings must also be near.
        has_siblings = (island >= 0) & (np.bincount(np.maximum(island, 0))[np.maximum(island, 0)] > 1)
        radius[has_siblings] = np.clip(3 * size[has_siblings], _DOUBTFUL_LINKS * _WIDEST_LINK, 3600)
    pairs = _neighbours(Cones(ra, dec, radius), other_ra, other_dec)
    linked = pairs.separation <= link
    if island is not None:
        linked |= island[pairs.cone] == island[first[pairs.row]]
    distance = np.full(len(ra), np.inf)
    np.minimum.at(distance, pairs.cone[linked], pairs.separation[linked])
    return distance, np.bincount(
        pairs.cone[pairs.separation <= _DOUBTFUL_LINKS * link], minlength=len(ra)
    ) > 0


def _filled(error: Floats) -> Floats:
    """A row without an error gets one of the catalogue's larger ones."""
    missing = np.isnan(error)
    if missing.any():
        error[missing] = 0 if missing.all() else np.percentile(error[~missing], 95)
    return error


def make_targets(sources: RadioSources) -> Targets:
    rows = np.flatnonzero(np.isfinite(sources.ra))
    rows = rows[np.argsort(curve_place(sources.ra[rows], sources.dec[rows]))]
    ra, dec = sources.ra[rows], sources.dec[rows]
    size, identified = sources.size[rows], sources.identified[rows]
    known_size = np.nan_to_num(size)
    apparent_size = known_size if sources.beam is None else np.fmax(known_size, sources.beam[rows])
    island = None if sources.island is None else sources.island[rows]
    distance, may_be_lobe = _companions(ra, dec, apparent_size, island)
    has_companion, extended = np.isfinite(distance), size > _EXTENDED_ARCSEC
    kind: Ints = np.select(
        [identified, has_companion | sources.multi_component[rows], extended, np.isnan(size)],
        [SourceKind.IDENTIFIED, SourceKind.MULTI_COMPONENT, SourceKind.EXTENDED, SourceKind.UNKNOWN_SIZE],
        SourceKind.COMPACT.value,
    )
    # The radio error and size say nothing of how far a counterpart is from itself in another survey.
    is_radio = ~identified
    return Targets(
        rows,
        ra,
        dec,
        _filled(sources.ra_error[rows]) * is_radio,
        _filled(sources.dec_error[rows]) * is_radio,
        bool(np.isfinite(sources.ra_error).any()),
        np.maximum(known_size, np.where(has_companion, distance, 0)) * is_radio,
        kind.astype(np.uint8),
        extended,
        sources.confused[rows],
        may_be_lobe & is_radio,
    )
