"""Regions of sky to flag: MOCs, HEALPix maps, and circles such as those around bright stars."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import append_columns, as_arrow, find_column, to_astropy
from agnz.core.arrays import Bools, Floats
from agnz.core.columns import from_numpy, make_table
from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike
from agnz.crossmatch.cones import ConeIndex, Cones
from agnz.crossmatch.coordinates import find_positions, numbers
from agnz.crossmatch.units import factor, stated_unit

Contains = Callable[[Floats, Floats], Bools]

_FRAMES = {"c": "icrs", "q": "icrs", "icrs": "icrs", "equatorial": "icrs", "celestial": "icrs"}
_FRAMES |= {"g": "galactic", "galactic": "galactic"}
_HEALPIX_UNSEEN = -1e30


@dataclass(frozen=True)
class Mask:
    """`contains(ra, dec)` takes finite ICRS degrees, (n,), and gives true for the rows to flag."""

    contains: Contains
    description: str


def _circles(source: Any, radius: float | None) -> Contains:
    table = as_arrow(source)
    ra, dec = find_positions(table.schema, remedy="the headings ra and dec").read(table)
    name = find_column(table.schema, "radius_arcsec", "radius_arcmin", "radius_deg", "radius")
    if name and (unit := stated_unit(table.schema, name)):
        radii = numbers(table, name) * factor(unit, "arcsec", column=name, remedy="give it an angle's unit")
    elif radius is not None and name is None:
        radii = np.full(len(table), radius, float)
    else:
        raise AgnzError(
            "circles need a column radius with a unit, or one named radius_arcsec, radius_arcmin or "
            "radius_deg; or, with no such column, --mask-radius ARCSEC"
        )
    if len(bad := np.flatnonzero(~(np.isfinite(ra) & np.isfinite(radii) & (radii >= 0)))):
        raise AgnzError(f"circle {bad[0] + 1} of the mask has no valid position or radius")
    index = ConeIndex(Cones(ra, dec, radii))
    return lambda ra, dec: np.bincount(index.find(ra, dec).row, minlength=len(ra)) > 0


def _moc(path: Path, format: str) -> Contains:
    from astropy.units import deg

    try:
        moc = require("mocpy", "masks").MOC.load(path, format)
    except OSError as error:
        raise AgnzError(f"cannot read {path} as a MOC: {error}") from None
    return lambda ra, dec: moc.contains_lonlat(ra * deg, dec * deg)


def _healpix(hdu: Any, path: Path, frame: str | None) -> Contains:
    from astropy.coordinates import SkyCoord

    healpix, header = require("astropy_healpix", "masks"), hdu.header
    system = _FRAMES.get(str(header.get("COORDSYS", "")).strip().lower() or (frame or "").lower())
    if system is None:
        raise AgnzError(
            f"{path} has COORDSYS {header.get('COORDSYS')!r}; a map must be equatorial or Galactic. "
            "If the header does not say which, add --mask-frame icrs or --mask-frame galactic"
        )
    order = {"RING": "ring", "NEST": "nested", "NESTED": "nested"}.get(str(header.get("ORDERING")).upper())
    is_partial = str(header.get("INDXSCHM")).upper() == "EXPLICIT"
    cells = np.ravel(hdu.data.field(int(is_partial)))
    nside = header.get("NSIDE")
    if order is None or not isinstance(nside, int) or not (is_partial or len(cells) == 12 * nside**2):
        raise AgnzError(
            f"{path} is no HEALPix map: its ORDERING or NSIDE is missing or does not fit its length"
        )
    marked = (cells != 0) & (cells > _HEALPIX_UNSEEN)
    # The last entry is past every pixel, so that a search always lands on one.
    listed = np.append(np.sort(np.ravel(hdu.data.field(0))[marked]), 12 * nside**2) if is_partial else None

    def contains(ra: Floats, dec: Floats) -> Bools:
        point = SkyCoord(ra, dec, unit="deg").transform_to(system).spherical
        pixel = healpix.lonlat_to_healpix(point.lon, point.lat, nside, order=order)
        return marked[pixel] if listed is None else listed[np.searchsorted(listed, pixel)] == pixel

    return contains


def _fits_region(path: Path, frame: str | None) -> Contains | None:
    """None for a table that is neither a MOC nor a map."""
    from astropy.io import fits

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file, fits.open(file) as hdus:
        for hdu in hdus[1:2]:
            if hdu.header.get("ORDERING") in ("NUNIQ", "RANGE"):
                # This fails on a file cut short, which might otherwise give a smaller region.
                np.asarray(hdu.data)
                return _moc(path, "fits")
            if "ORDERING" in hdu.header or "PIXTYPE" in hdu.header:
                return _healpix(hdu, path, frame)
    return None


def _region(source: Any, radius: float | None, frame: str | None) -> Contains:
    if not isinstance(source, str | Path):
        return _circles(source, radius)
    path = Path(source)
    if path.suffix.lower() == ".json":
        return _moc(path, "json")
    if {".fits", ".fit", ".moc"} & {suffix.lower() for suffix in path.suffixes}:
        try:
            if contains := _fits_region(path, frame):
                return contains
        except AgnzError:
            raise
        except Exception as error:  # Astropy raises many kinds on a damaged file.
            raise AgnzError(f"cannot read the mask {path}: {error}") from None
    return _circles(path, radius)


def read_mask(
    source: PathLike | Any, *, outside: bool = False, radius: float | None = None, frame: str | None = None
) -> Mask:
    """A mask from a MOC (FITS or JSON), a HEALPix map (its non-zero pixels), or a table of circles.

    `outside` flags the rest of the sky, as for a footprint. `radius` (arcsec) is for circles that have
    none, and `frame` ("icrs" or "galactic") for a map whose header gives none.
    """
    inside = _region(source, radius, frame)
    name = Path(source).name if isinstance(source, str | Path) else "circles"
    return Mask(lambda ra, dec: inside(ra, dec) != outside, f"{'Outside' if outside else 'Inside'} {name}")


def as_masks(masks: Mapping[str, Any]) -> dict[str, Mask]:
    return {name: mask if isinstance(mask, Mask) else read_mask(mask) for name, mask in masks.items()}


def mask_columns(masks: Mapping[str, Mask], ra: Floats, dec: Floats) -> tuple[pa.Table, Bools]:
    """A boolean column for each mask, null where the position is NaN; and the rows that any mask flags."""
    known = np.isfinite(ra)
    columns, flagged = {}, np.zeros(len(ra), bool)
    for name, mask in masks.items():
        inside = np.zeros(len(ra), bool)
        if known.any():
            inside[known] = mask.contains(ra[known], dec[known])
        columns[name] = (from_numpy(inside, mask=~known), None, mask.description)
        flagged |= inside
    return make_table(columns), flagged


def apply_masks(
    table: Any, masks: Mapping[str, Any], *, ra: str | None = None, dec: str | None = None
) -> Any:
    """An Astropy table: the input's columns, and one for each of {name: Mask, path or circles}."""
    arrow = as_arrow(table)
    positions = find_positions(arrow.schema, ra, dec)
    positions.check(arrow)
    return to_astropy(append_columns(arrow, mask_columns(as_masks(masks), *positions.read(arrow))[0]))
