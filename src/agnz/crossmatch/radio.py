"""Positions, errors, sizes and fluxes out of a radio catalogue. Units end here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import Source, as_arrow, find_column, open_catalogue
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import make_table, matches, null_mask, values, whole
from agnz.core.errors import AgnzError
from agnz.crossmatch.coordinates import find_positions, numbers, required_column
from agnz.crossmatch.layouts import Quantity, recognise
from agnz.crossmatch.options import MatchOptions
from agnz.crossmatch.reference import is_path
from agnz.crossmatch.units import convert, factor, stated_unit

_RADIO_MHZ = (1, 1e6)


@dataclass(frozen=True)
class RadioCatalogue:
    """Arrays of (n,), in degrees and arcsec. NaN is unknown; a size of 0 is an unresolved source."""

    ra: Floats
    dec: Floats
    ra_error: Floats
    dec_error: Floats
    size: Floats
    beam: Floats
    island: Ints | None
    multi_component: Bools
    confused: Bools
    flux_columns: pa.Table
    reading: dict[str, str]
    notes: list[str]


def _marked(table: pa.Table, rules: tuple[tuple[str, str], ...]) -> Bools:
    marked = np.zeros(len(table), bool)
    for name, pattern in rules:
        if column := find_column(table.schema, name):
            found = matches(pc.utf8_trim_whitespace(whole(table[column]).cast(pa.string())), pattern)
            marked |= values(found) & ~null_mask(found)
    return marked


class _Reader:
    """Reads each quantity, and records where it came from or what to add to get it."""

    def __init__(self, table: pa.Table, options: MatchOptions) -> None:
        self.table, self.options = table, options
        self.layout = recognise(table.schema)
        self.reading = {"layout": self.layout.name}
        self.notes: list[str] = []

    def _unknown(self) -> Floats:
        return np.full(len(self.table), np.nan)

    def _locate(
        self, usual: Quantity, named: str | None, unit: str | None, option: str, unit_option: str
    ) -> tuple[str, str] | None:
        """A column and its unit. One that the user did not name is passed over if its unit is unknown."""
        schema = self.table.schema
        name = required_column(schema, named, option) if named else usual.find(schema)
        if name is None:
            if unit:
                raise AgnzError(f"{unit_option} is given, but no column for it was found; add {option}")
            return None
        unit = unit or stated_unit(schema, name) or (usual.unit if name == usual.find(schema) else None)
        if unit:
            return name, unit
        if named:
            raise AgnzError(f"{name} has no unit; give it with {unit_option}")
        self.notes.append(f"{name} has no unit and was not used; give it with {unit_option}")
        return None

    def _constant(self, value: Any, role: str, option: str) -> Floats:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise AgnzError(f"{option} takes a column, or a number of arcsec from 0 up, not {value}")
        self.reading[role] = f"{value:g} arcsec"
        return np.full(len(self.table), float(value))

    def _angle(self, role: str, name: str, unit: str, option: str, *, dec: Floats | None = None) -> Floats:
        """Arcsec on the sky. With `dec`, the column is along RA and may be in units of time."""
        angle = numbers(self.table, name)
        if dec is not None and convert(unit, "arcsec") is None and (seconds := convert(unit, "s")):
            angle *= 15 * seconds * np.cos(np.radians(dec))
            unit = f"{unit} of time"
        else:
            angle *= factor(unit, "arcsec", column=name, remedy=f"give another with {option}")
        self.reading[role] = f"{name} ({unit})"
        return np.where((angle >= 0) & np.isfinite(angle), angle, np.nan)

    def errors(self, dec: Floats) -> tuple[Floats, Floats]:
        given, unit = self.options.position_error, self.options.error_unit
        if given is not None and not isinstance(given, str | list | tuple):
            error = self._constant(given, "position error", "--position-error")
            return error, error
        names = [None] if given is None else [given] if isinstance(given, str) else list(given)
        if len(names) not in (1, 2):
            raise AgnzError("--position-error takes arcsec, one column, or the columns for RA and Dec")
        along_ra = self._locate(self.layout.ra_error, names[0], unit, "--position-error", "--error-unit")
        # Seconds of time go with arcsec in declination.
        dec_unit = "arcsec" if unit == "s" else unit
        along_dec = along_ra and self._locate(
            self.layout.dec_error, names[-1], dec_unit, "--position-error", "--error-unit"
        )
        if not (along_ra and along_dec):
            self.reading["position error"] = "none, so fitted to the offsets (see --position-error)"
            return self._unknown(), self._unknown()
        return (
            self._angle("RA error", *along_ra, "--error-unit", dec=dec),
            self._angle("Dec error", *along_dec, "--error-unit"),
        )

    def beam(self) -> Floats:
        schema, beam = self.table.schema, self.layout.beam
        if not (name := beam.find(schema)):
            return self._unknown()
        return self._angle("beam", name, str(stated_unit(schema, name) or beam.unit), "--size-unit")

    def size(self, beam: Floats) -> Floats:
        given, layout, schema = self.options.size, self.layout, self.table.schema
        if given is not None and not isinstance(given, str):
            return self._constant(given, "size", "--size")
        found = self._locate(layout.size, given, self.options.size_unit, "--size", "--size-unit")
        if found is None or (given is None and layout.beam.names and not layout.beam.find(schema)):
            self.notes.append(
                "there are no source sizes, so no source is called extended or infrared-faint; "
                "give --size COLUMN, or --size 0 if all are compact"
            )
            return self._unknown()
        size = self._angle("size", *found, "--size-unit")
        if found[0] != layout.size.find(schema):
            return size
        if layout.beam.names:
            size = np.sqrt(np.maximum(size**2 - beam**2, 0))
        if limit := layout.size_is_limit.find(schema):
            size[_marked(self.table, ((limit, "<"),))] = 0
        return size

    def _frequency(self, flux_name: str, hertz: Any) -> tuple[Floats | float, str]:
        """MHz, and where that came from; NaN if it is unknown or no radio frequency."""
        layout, schema = self.layout, self.table.schema
        if self.options.frequency is not None:
            return self.options.frequency, f"{self.options.frequency:g} MHz"
        if flux_name.lower() == "radio_flux_mjy":
            return 1400.0, "1400 MHz"
        if layout.frequency_mhz:
            return layout.frequency_mhz, f"{layout.frequency_mhz:g} MHz"
        name = layout.frequency.find(schema)
        if name and (unit := stated_unit(schema, name) or layout.frequency.unit):
            mhz = numbers(self.table, name) * factor(unit, "MHz", column=name, remedy="add --frequency")
            return np.where((mhz >= _RADIO_MHZ[0]) & (mhz <= _RADIO_MHZ[1]), mhz, np.nan), f"{name} ({unit})"
        if not isinstance(hertz, int | float):
            return math.nan, "the catalogue gives no single frequency"
        if not _RADIO_MHZ[0] <= hertz / 1e6 <= _RADIO_MHZ[1]:
            return math.nan, f"the header's FREQ0 of {hertz:g} Hz is no radio frequency"
        return hertz / 1e6, f"{hertz / 1e6:g} MHz (FREQ0 in the header)"

    def flux_columns(self, hertz: Any) -> pa.Table:
        options = self.options
        found = self._locate(self.layout.flux, options.flux, options.flux_unit, "--flux", "--flux-unit")
        if found and not (options.flux or options.flux_unit) and convert(found[1], "mJy") is None:
            found = None
        if found is None:
            if options.frequency is not None:
                raise AgnzError("--frequency is given, but no flux with a unit; add --flux and --flux-unit")
            self.reading["flux"] = "none (see --flux)"
            return make_table({})
        name, unit = found
        flux = numbers(self.table, name) * factor(unit, "mJy", column=name, remedy="add --flux-unit")
        flux[~(np.isfinite(flux) & (flux > 0))] = np.nan
        if (name, unit) == ("radio_flux_mjy", "mJy") and options.frequency is None:
            self.reading["flux"] = "radio_flux_mjy (mJy), taken to be at 1.4 GHz"
            return make_table({})
        mhz, origin = self._frequency(name, hertz)
        index = options.spectral_index
        if np.isnan(mhz).all() and len(flux):
            self.reading["flux"] = f"{name} ({unit})"
            self.notes.append(f"radio_flux_mjy is empty, as {origin}; add --frequency MHZ")
        else:
            self.reading["flux"] = f"{name} ({unit}) at {origin}, to 1.4 GHz with spectral index {index:g}"
        return make_table(
            {
                "radio_flux_mjy": (flux * (1400 / mhz) ** index, "mJy", f"At 1.4 GHz, for S ~ nu^{index:g}"),
                "observed_flux_mjy": (flux, "mJy", "Radio flux density as catalogued"),
                "observed_frequency_mhz": (np.full(len(flux), mhz), "MHz", "Frequency of observed_flux_mjy"),
            }
        )

    def island(self) -> Ints | None:
        name = self.layout.island.find(self.table.schema)
        if name is None:
            return None
        codes = pc.dictionary_encode(whole(self.table[name])).indices
        return np.where(null_mask(codes), -1 - np.arange(len(codes)), values(codes))


def _header_frequency(source: Source, hdu: int | str | None) -> Any:
    """PyBDSF's FREQ0, if every file has the same one."""
    return source.keywords.get("FREQ0")


def read_radio(catalogue: Any, options: MatchOptions) -> tuple[pa.Table, RadioCatalogue]:
    """A table or path(s) as it stands, and what its columns mean."""
    source = open_catalogue(catalogue, hdu=options.hdu) if is_path(catalogue) else None
    table = as_arrow(source or catalogue)
    reader = _Reader(table, options)
    hertz = None
    if source is None:
        meta = getattr(catalogue, "meta", None)
        hertz = meta.get("FREQ0") if isinstance(meta, Mapping) else None
    else:
        reader.notes += source.notes
        if reader.layout.name == "PyBDSF":
            hertz = _header_frequency(source, options.hdu)
    positions = find_positions(table.schema, options.ra, options.dec, prefer_radio=True)
    ra, dec = positions.read(table)
    if np.isnan(ra).all():
        positions.check(table)
    reader.reading["position"] = f"{positions.ra}, {positions.dec}"
    beam = reader.beam()
    return table, RadioCatalogue(
        ra,
        dec,
        *reader.errors(dec),
        reader.size(beam),
        beam,
        reader.island(),
        _marked(table, reader.layout.multi_component),
        _marked(table, reader.layout.confused),
        reader.flux_columns(hertz),
        reader.reading,
        reader.notes,
    )
