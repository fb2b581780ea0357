"""Which columns hold a table's positions, and their values in degrees."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import find_column
from agnz.core.arrays import Floats
from agnz.core.columns import Column, floats, is_text, is_vector, null_mask, ucd_of, unit_of, values, whole
from agnz.core.errors import AgnzError
from agnz.crossmatch.units import convert, factor

# Where a table has both, the radio position is the one to match, and the other is a counterpart's.
_RADIO_NAMES = [
    ("radio_ra", "radio_dec"),
    ("ra_radio", "dec_radio"),
    ("centroid_RAJ2000", "centroid_DEJ2000"),
]
_NAMES = [
    ("ra", "dec"),
    ("_RAJ2000", "_DEJ2000"),
    ("RAJ2000", "DEJ2000"),
    ("RAJ2000", "DECJ2000"),
    ("RA_J2000", "DEC_J2000"),
    ("RA_ICRS", "DE_ICRS"),
    ("RAdeg", "DEdeg"),
    ("ra_deg", "dec_deg"),
    ("ra_deg_cont", "dec_deg_cont"),
    ("ALPHA_J2000", "DELTA_J2000"),
    ("raMean", "decMean"),
    ("coord_ra", "coord_dec"),
    ("ra", "de"),
    ("ra_hms_cont", "dec_dms_cont"),
    ("ra_hms", "dec_dms"),
    ("ra_str", "dec_str"),
]
_SEXAGESIMAL = (
    r"^\s*(?:\+|(?P<minus>[-\x{2212}\x{2013}]))?\s*(?P<whole>\d{1,3})(?:\s*(?:h|:|(?P<degrees>[d°]))\s*|\s+)"
    r"(?P<minutes>\d{1,2}(?:\.\d*)?)(?:(?:\s*[m:'\x{2032}]\s*|\s+)(?P<seconds>\d{1,2}(?:\.\d*)?))?"
    r"\s*[ms'\x22\x{2032}\x{2033}]*\s*$"
)


def required_column(schema: pa.Schema, name: str, option: str) -> str:
    """The table's own spelling of a column that the user named."""
    found = find_column(schema, name)
    if found is None:
        raise AgnzError(f"{option} names {name!r}, which is none of the columns: {_listing(schema)}")
    return found


def numbers(table: pa.Table, name: str) -> Floats:
    """(n,) float64, NaN where there is no number."""
    if is_vector(table.schema.field(name).type):
        raise AgnzError(f"{name} holds several values in each row; one is needed")
    return floats(table[name])


def _listing(schema: pa.Schema) -> str:
    return ", ".join(schema.names[:40]) + (", ..." if len(schema) > 40 else "")


def _sexagesimal(column: Column, *, in_hours: bool) -> Floats:
    parts = pc.extract_regex(whole(column).cast(pa.string()), _SEXAGESIMAL)
    minus, units, degrees, minutes, seconds = parts.flatten()
    minutes, seconds = floats(minutes), np.nan_to_num(floats(seconds))
    angle = np.where((minutes < 60) & (seconds <= 60), floats(units) + minutes / 60 + seconds / 3600, np.nan)
    if in_hours:
        angle[values(pc.binary_length(degrees)) == 0] *= 15
        if np.sum(angle > 360) > max(0.25 * len(angle), 1):
            raise AgnzError("the right ascensions pass 24 hours; write degrees as 187d30m00s or as 187.5")
    angle[values(pc.binary_length(minus)) > 0] *= -1
    angle[null_mask(parts)] = np.nan
    return angle


def _degrees(table: pa.Table, name: str, *, is_ra: bool) -> Floats:
    field = table.schema.field(name)
    angle, unit = numbers(table, name), unit_of(field)
    # VizieR's "h:m:s" describes text, or degrees once a reader has converted it.
    if unit and ":" not in unit and np.isfinite(angle).any():
        hours = convert(unit, "h") if is_ra and convert(unit, "deg") is None else None
        angle *= 15 * hours if hours else factor(unit, "deg", column=name, remedy="give it an angle's unit")
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if is_text(kind) and np.isnan(angle).any():
        angle = np.where(np.isnan(angle), _sexagesimal(table[name], in_hours=is_ra), angle)
    return angle


@dataclass(frozen=True)
class PositionColumns:
    """The names of right ascension and declination, taken to be ICRS (J2000)."""

    ra: str
    dec: str

    def read(self, table: pa.Table) -> tuple[Floats, Floats]:
        """(n,) degrees, RA in [0, 360]. Both are NaN where either is missing or impossible."""
        ra, dec = _degrees(table, self.ra, is_ra=True), _degrees(table, self.dec, is_ra=False)
        bad = ~((np.abs(ra) <= 360) & (np.abs(dec) <= 90))
        ra[bad] = dec[bad] = np.nan
        ra[ra < 0] += 360
        return ra, dec

    def check(self, sample: pa.Table) -> None:
        """Refuse columns in which no row of the sample is a position."""
        if len(sample) and np.isnan(self.read(sample)[0]).all():
            raise AgnzError(
                f"{self.ra} and {self.dec} hold no position in degrees or sexagesimal; "
                f"the first row has {sample[self.ra][0]} and {sample[self.dec][0]}"
            )


def _marked_as(schema: pa.Schema, axis: str) -> list[str]:
    """The columns that a UCD gives as the main position, or that came from a SkyCoord."""
    main = f"pos.eq.{axis};meta.main"
    return [f.name for f in schema if (ucd_of(f) or "").lower() == main or f.name.endswith(f".{axis}")]


def find_positions(
    schema: pa.Schema,
    ra: str | None = None,
    dec: str | None = None,
    *,
    remedy: str = "--ra and --dec",
    prefer_radio: bool = False,
) -> PositionColumns:
    """The columns that the user named, or else the first pair of usual names that the table has."""
    if ra and dec:
        return PositionColumns(required_column(schema, ra, remedy), required_column(schema, dec, remedy))
    if ra or dec:
        raise AgnzError(f"give both {remedy}, or neither")
    for names in _RADIO_NAMES + _NAMES if prefer_radio else _NAMES + _RADIO_NAMES:
        found_ra, found_dec = (find_column(schema, name) for name in names)
        if found_ra and found_dec:
            return PositionColumns(found_ra, found_dec)
    marked_ra, marked_dec = _marked_as(schema, "ra"), _marked_as(schema, "dec")
    if len(marked_ra) == len(marked_dec) == 1:
        return PositionColumns(marked_ra[0], marked_dec[0])
    raise AgnzError(f"found no positions among the columns {_listing(schema)}; name them with {remedy}")
