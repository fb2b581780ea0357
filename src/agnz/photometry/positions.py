"""Which columns hold a table's positions, and their values in degrees."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.core.arrays import Floats
from agnz.core.columns import (
    description_of,
    find_column,
    floats,
    is_text,
    is_vector,
    matches,
    null_mask,
    require_column,
    ucd_of,
    unit_of,
    values,
    whole,
)
from agnz.core.errors import AgnzError, option
from agnz.photometry.units import convert, factor

# Where a table has both, the radio position is the one to match, and the other is a counterpart's.
_RADIO_NAMES = ["radio_ra radio_dec", "ra_radio dec_radio", "centroid_RAJ2000 centroid_DEJ2000"]
_NAMES = [
    "ra dec", "_RAJ2000 _DEJ2000", "RAJ2000 DEJ2000", "RAJ2000 DECJ2000", "RA_J2000 DEC_J2000",
    "RA_ICRS DE_ICRS", "RAdeg DEdeg", "ra_deg dec_deg", "ra_deg_cont dec_deg_cont",
    "col_ra_deg_cont col_dec_deg_cont", "ALPHA_J2000 DELTA_J2000", "raMean decMean", "raStack decStack",
    "coord_ra coord_dec", "right_ascension declination", "target_ra target_dec", "RA_Source DEC_Source",
    "ra de", "ra_hms_cont dec_dms_cont", "col_ra_hms_cont col_dec_dms_cont", "ra_hms dec_dms",
    "ra_str dec_str",
]  # fmt: skip
# The CDS writes hours, minutes and seconds in columns of their own, and likewise the declination's sign.
_SPLIT_NAMES = ["RAh RAm RAs DEd DEm DEs", "RAh RAm RAs DECd DECm DECs"]
_SIGN_NAMES = ["DE-", "DE_", "DEsign", "DE_sign", "DEC-", "DEC_", "DECsign", "DEC_sign"]
_MINUS = r"[-\x{2212}\x{2013}]"
_SEXAGESIMAL = (
    rf"^\s*(?:\+|(?P<minus>{_MINUS}))?\s*(?P<whole>\d{{1,3}})(?:\s*(?:h|:|(?P<degrees>[d°]))\s*|\s+)"
    r"(?P<minutes>\d{1,2}(?:\.\d*)?)(?:(?:\s*[m:'\x{2032}]\s*|\s+)(?P<seconds>\d{1,2}(?:\.\d*)?))?"
    r"\s*[ms'\x22\x{2032}\x{2033}]*\s*$"
)


def numbers(table: pa.Table, name: str) -> Floats:
    """(n,) float64, NaN where there is no number."""
    if is_vector(table.schema.field(name).type):
        raise AgnzError(f"{name} holds several values in each row; one is needed")
    return floats(table[name])


def _from_parts(units: Floats, minutes: Floats, seconds: Floats) -> Floats:
    seconds = np.nan_to_num(seconds)
    return np.where((minutes < 60) & (seconds <= 60), units + minutes / 60 + seconds / 3600, np.nan)


def _sexagesimal(text: pa.Array, *, in_hours: bool) -> Floats:
    parts = pc.extract_regex(text.cast(pa.string()), _SEXAGESIMAL)
    minus, units, degrees, minutes, seconds = parts.flatten()
    angle = _from_parts(floats(units), floats(minutes), floats(seconds))
    if in_hours:
        angle[values(pc.binary_length(degrees)) == 0] *= 15
        if np.sum(angle > 360) > max(0.25 * len(angle), 1):
            raise AgnzError("the right ascensions pass 24 hours; write degrees as 187d30m00s or as 187.5")
    angle[values(pc.binary_length(minus)) > 0] *= -1
    angle[null_mask(parts)] = np.nan
    return angle


def _degrees(table: pa.Table, name: str, *, is_ra: bool) -> Floats:
    angle, unit = numbers(table, name), unit_of(table.schema.field(name))
    # VizieR's "h:m:s" describes text, or degrees once a reader has converted it.
    if unit and unit != "deg" and ":" not in unit and np.isfinite(angle).any():
        hours = convert(unit, "h") if is_ra else None
        angle *= 15 * hours if hours else factor(unit, "deg", column=name, remedy="give it an angle's unit")
    if np.isnan(angle).any() and is_text((cells := whole(table[name])).type):
        angle = np.where(np.isnan(angle), _sexagesimal(cells, in_hours=is_ra), angle)
    return angle


def _split_degrees(table: pa.Table, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """From RAh, RAm, RAs, DEd, DEm, DEs, and the column of signs if there is one."""
    parts = np.array([numbers(table, name) for name in names[:6]])
    ra, dec = 15 * _from_parts(*parts[:3]), _from_parts(*np.abs(parts[3:]))
    is_south = np.signbit(parts[3:]).any(axis=0)
    if len(names) > 6:
        signs = whole(table[names[6]]).cast(pa.string())
        is_south |= floats(matches(signs, rf"\s*{_MINUS}1?\s*")) == 1
    elif pa.types.is_integer(table.schema.field(names[3]).type):
        # An integer cannot hold the sign of -00.
        dec[(parts[3] == 0) & ~is_south] = np.nan
    return ra, np.where(is_south, -dec, dec)


@dataclass(frozen=True)
class PositionColumns:
    """The columns of right ascension and declination, taken to be ICRS (J2000): two, or their parts."""

    columns: tuple[str, ...]

    def __str__(self) -> str:
        return ", ".join(self.columns)

    def read(self, table: pa.Table) -> tuple[Floats, Floats]:
        """(n,) degrees, RA in [0, 360]. Both are NaN where either is missing or impossible."""
        if len(self.columns) > 2:
            ra, dec = _split_degrees(table, self.columns)
        else:
            ra = _degrees(table, self.columns[0], is_ra=True)
            dec = _degrees(table, self.columns[1], is_ra=False)
        bad = ~((np.abs(ra) <= 360) & (np.abs(dec) <= 90))
        ra[bad] = dec[bad] = np.nan
        ra[ra < 0] += 360
        return ra, dec

    def check(self, sample: pa.Table) -> None:
        """Refuse columns in which no row of the sample is a position."""
        if len(sample) and np.isnan(self.read(sample)[0]).all():
            cells = ", ".join(str(sample[name][0]) for name in self.columns)
            raise AgnzError(f"{self} hold no position in degrees or sexagesimal; one row has {cells}")


def _usual_positions(schema: pa.Schema, prefer_radio: bool) -> list[tuple[str, ...]]:
    """Every set of columns that holds a position, the likeliest first."""
    present, found = schema.names, []
    folded = {name.casefold() for name in present}
    for names in [*(_RADIO_NAMES + _NAMES if prefer_radio else _NAMES + _RADIO_NAMES), *_SPLIT_NAMES]:
        if folded.issuperset(names.casefold().split()):
            sign = find_column(present, *_SIGN_NAMES) if names in _SPLIT_NAMES else None
            found.append(tuple(require_column(present, name) for name in [*names.split(), sign] if name))
    # A UCD may mark the main position, and a SkyCoord leaves columns such as coord.ra.
    ra, dec = (
        [f.name for f in schema if (ucd_of(f) or "").lower() == main or f.name.endswith(ending)]
        for main, ending in (("pos.eq.ra;meta.main", ".ra"), ("pos.eq.dec;meta.main", ".dec"))
    )
    if len(ra) == len(dec) == 1:
        found.append((ra[0], dec[0]))
    return [names for names in found if "B1950" not in (description_of(schema.field(names[0])) or "")]


def find_positions(schema: pa.Schema, *, prefer_radio: bool = False) -> PositionColumns | None:
    """The first usual position columns that the table has, or None.

    `prefer_radio` is for the sources to be matched, whose own position outranks a counterpart's.
    """
    found = _usual_positions(schema, prefer_radio)
    if found and "angDist" in schema.names and not prefer_radio:
        # CDS XMatch repeats the uploaded positions ahead of the catalogue's.
        return PositionColumns(max(found, key=lambda names: schema.names.index(names[0])))
    return PositionColumns(found[0]) if found else None


def require_positions(
    schema: pa.Schema,
    ra: str | None = None,
    dec: str | None = None,
    *,
    keywords: tuple[str, str] = ("ra", "dec"),
    prefer_radio: bool = False,
) -> PositionColumns:
    """The columns that the user named with `keywords`, or else the usual ones, or an error."""
    remedy = " and ".join(map(option, keywords))
    if ra and dec:
        named = zip((ra, dec), keywords, strict=True)
        return PositionColumns(tuple(require_column(schema, name, asked_by=by) for name, by in named))
    if ra or dec:
        raise AgnzError(f"give both {remedy}, or neither")
    if found := find_positions(schema, prefer_radio=prefer_radio):
        return found
    listing = ", ".join(schema.names[:40]) + (", ..." if len(schema) > 40 else "")
    raise AgnzError(f"found no J2000 positions among the columns {listing}; name them with {remedy}")
