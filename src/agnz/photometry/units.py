"""Magnitudes, fluxes, angles and frequencies, and the ways that files spell them."""

import math
import re
import warnings

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Floats
from agnz.core.columns import unit_of
from agnz.core.errors import AgnzError

ZERO_POINT = 22.5
BRIGHTEST, FAINTEST = -9.0, 40.0  # possible magnitudes
LN_FLUX_PER_MAG = 0.4 * math.log(10)
NANOMAGGIES_PER_JY = 1e9 / 3631

# Nanomaggies in one of each unit. A nanomaggy alone does not say AB or Vega; the others are AB.
FLUX_UNITS = {
    "nmgy": 1.0,
    "Jy": NANOMAGGIES_PER_JY,
    "mJy": NANOMAGGIES_PER_JY * 1e-3,
    "uJy": NANOMAGGIES_PER_JY * 1e-6,
    "nJy": NANOMAGGIES_PER_JY * 1e-9,
    "W/m2/Hz": NANOMAGGIES_PER_JY * 1e26,
    "erg/s/cm2/Hz": NANOMAGGIES_PER_JY * 1e23,
}

# What a user may write after a column's name, as (unit, system).
UNIT_WORDS: dict[str, tuple[str, str | None]] = {
    "mag": ("mag", None),
    "ab": ("mag", "ab"),
    "vega": ("mag", "vega"),
    "asinh": ("mag", "asinh"),
    "nmgy": ("nmgy", None),
    "nmgy-ab": ("nmgy", "ab"),
    "nmgy-vega": ("nmgy", "vega"),
    **{unit.lower(): (unit, "ab") for unit in FLUX_UNITS if unit != "nmgy"},
}
UNIT_CHOICES = "one of Jy, mJy, uJy, nJy, W/m2/Hz, nmgy-ab, nmgy-vega, or ab or vega for magnitudes"
_SPELLINGS = {
    "mag": ("mags", "magnitude", "magnitudes"),
    "ab": ("mag(ab)", "abmag", "magab", "mag_ab"),
    "vega": ("mag(vega)", "vegamag", "magvega", "mag_vega"),
    "nmgy": ("nanomaggy", "nanomaggie", "nanomaggies", "nmaggy", "nmaggies"),
    "ujy": ("µjy", "μjy", "microjy", "mujy", "microjansky"),
    "jy": ("jansky",),
}
_WORD_OF = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings}
_NO_UNIT = {"", "-", "--", "---", "none", "null", "unitless", "dimensionless"}
# The other usual units as (what they measure, size), so that Astropy is imported only for the rest.
_SIZES = {
    **dict.fromkeys(["deg", "degree", "degrees"], ("angle", 3600.0)),
    **dict.fromkeys(["arcsec", "arcsecs", "arcsecond", "arcseconds"], ("angle", 1.0)),
    **dict.fromkeys(["rad", "radian", "radians"], ("angle", 648_000 / math.pi)),
    **dict.fromkeys(["h", "hr", "hour", "hours"], ("time", 3600.0)),
    "arcmin": ("angle", 60.0),
    "s": ("time", 1.0),
    "mhz": ("frequency", 1.0),
}
_UNITS_IN_NAMES = {unit.lower(): unit for unit in ("arcsec", "arcmin", "deg", "mJy", "Jy", "MHz")}


def is_blank_unit(text: str | None) -> bool:
    return (text or "").strip().lower() in _NO_UNIT


def parse_unit(text: str) -> tuple[str, str | None, float] | None:
    """(unit, system, nanomaggies in one of it), or None for neither a magnitude nor a flux density."""
    # A point source's peak in Jy/beam is its flux in Jy.
    plain = re.sub(r"(/beam|\.?beam\W*-1\)?)$", "", text.replace(" ", "").strip("[]").lower())
    known = UNIT_WORDS.get(_WORD_OF.get(plain, plain))
    if known and not text.startswith("MJy"):
        return *known, FLUX_UNITS.get(known[0], 1.0)

    from astropy import units

    for style in ("generic", "cds"):
        with warnings.catch_warnings(action="ignore", category=units.UnitsWarning):
            unit = units.Unit(text, format=style, parse_strict="silent")
        for scale in (units.Jy, units.Jy / units.beam):
            if isinstance(unit, units.UnitBase) and unit.is_equivalent(scale) and 0 < unit.to(scale) < 1e99:
                return text, "ab", float(unit.to(scale)) * NANOMAGGIES_PER_JY
    return None


def stated_unit(field: pa.Field) -> str | None:
    """A column's unit, from the file or from the end of a name such as `size_arcsec`."""
    return unit_of(field) or _UNITS_IN_NAMES.get(field.name.lower().rpartition("_")[2])


def convert(unit: str, target: str) -> float | None:
    """The number of `target` in one `unit`, or None if they measure different things."""
    if target in FLUX_UNITS:
        flux = parse_unit(unit)
        return flux[2] / FLUX_UNITS[target] if flux and flux[0] not in ("mag", "nmgy") else None
    if (unit := unit.strip("[] ")).lower() in _SIZES:
        (measures, size), (wanted, target_size) = _SIZES[unit.lower()], _SIZES[target.lower()]
        return size / target_size if measures == wanted else None
    from astropy import units

    try:
        return float(units.Unit(unit).to(target))
    except ValueError:
        return None


def factor(unit: str, target: str, *, column: str, remedy: str) -> float:
    """As `convert`, but a unit of the wrong kind is an error."""
    found = convert(unit, target)
    if found is None:
        raise AgnzError(f"{column} has the unit {unit!r}, which cannot be turned into {target}; {remedy}")
    return found


def flux_of_magnitude(magnitude: Floats, softening: float = 0.0) -> tuple[Floats, Floats]:
    """Nanomaggies, and |d flux / d magnitude|. With a softening in nanomaggies, of asinh magnitudes."""
    pogson = np.exp(LN_FLUX_PER_MAG * (ZERO_POINT - magnitude))
    if not softening:
        return pogson, LN_FLUX_PER_MAG * pogson
    bend = softening**2 / pogson
    return pogson - bend, LN_FLUX_PER_MAG * (pogson + bend)


def magnitude_of_flux(flux: Floats, softening: float = 0.0) -> Floats:
    """The inverse of `flux_of_magnitude`. Without a softening, NaN where the flux is not positive."""
    if softening:
        return ZERO_POINT - (np.arcsinh(flux / (2 * softening)) + math.log(softening)) / LN_FLUX_PER_MAG
    return ZERO_POINT - np.log(np.where(flux > 0, flux, np.nan)) / LN_FLUX_PER_MAG


def real_magnitudes(values: Floats) -> Floats:
    """The finite values that are no filler."""
    is_filler = (values <= BRIGHTEST) | ((values >= 90) & (values < 1e4)) | (values == 0) | (values == -1)
    return values[np.isfinite(values) & ~is_filler]


def unit_in_name(column: str) -> tuple[str, str | None] | None:
    """(unit, system) where a column's name ends in one, as in f_w1_mjy or W1magAB."""
    name = column.lower()
    found = re.search(r"([mun]?jy)\W*$", name)
    if found is None and "flux" not in name:
        found = re.search(r"(?:[\W\d_]|mag)(ab|vega)(?:[\W_]*mag)?\W*$", name)
    return UNIT_WORDS[found[1]] if found else None
