"""Factors from the units that catalogues state to the ones used here."""

import re

import pyarrow as pa

from agnz.core.columns import unit_of
from agnz.core.errors import AgnzError

_SPELLINGS = {
    **dict.fromkeys(["deg", "degree", "degrees"], "deg"),
    **dict.fromkeys(["arcsec", "arcsecs", "arcsecond", "arcseconds"], "arcsec"),
    **dict.fromkeys(["rad", "radian", "radians"], "rad"),
    **dict.fromkeys(["h", "hr", "hour", "hours"], "h"),
    "jy": "Jy",
    "mjy": "mJy",
}
_UNITS_IN_NAMES = {
    "arcsec": "arcsec",
    "arcmin": "arcmin",
    "deg": "deg",
    "mjy": "mJy",
    "jy": "Jy",
    "mhz": "MHz",
}


def stated_unit(schema: pa.Schema, name: str) -> str | None:
    """A column's unit, from the file or from the end of a name such as `size_arcsec`."""
    return unit_of(schema.field(name)) or _UNITS_IN_NAMES.get(name.lower().rpartition("_")[2])


def _tidy(unit: str) -> str:
    # A point source's peak in Jy/beam is its flux in Jy.
    text = re.sub(r"(?i)\s*(/\s*beam|[. ]beam\W*-1\)?)$", "", unit.strip("[] "))
    return _SPELLINGS.get(text.lower(), text)


def convert(unit: str, target: str) -> float | None:
    """The number of `target` in one `unit`, or None if they are of different kinds."""
    if _tidy(unit) == target:
        return 1.0
    from astropy import units

    try:
        return float(units.Unit(_tidy(unit)).to(target))
    except ValueError:
        return None


def factor(unit: str, target: str, *, column: str, remedy: str) -> float:
    """As `convert`, but a unit of the wrong kind is an error."""
    found = convert(unit, target)
    if found is None:
        raise AgnzError(f"{column} has the unit {unit!r}, which cannot be turned into {target}; {remedy}")
    return found
