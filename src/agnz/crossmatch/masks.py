"""Regions of sky to flag: MOCs, HEALPix maps, and circles such as those around bright stars."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import append_columns, as_arrow, open_bytes, to_astropy
from agnz.core.arrays import Bools, Floats
from agnz.core.columns import find_column, from_numpy, make_table
from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike
from agnz.photometry.positions import find_positions, numbers, require_positions
from agnz.photometry.units import factor, stated_unit

type Contains = Callable[[Floats, Floats], Bools]

_FRAMES = {"c": "icrs", "q": "icrs", "icrs": "icrs", "equatorial": "icrs", "celestial": "icrs"}
_FRAMES |= {"g": "galactic", "galactic": "galactic"}
_HEALPIX_UNSEEN = -1e30


@dataclass(frozen=True)
class Mask:
    """`contains(ra, dec)` takes finite ICRS degrees, (n,), and gives true for the rows to flag."""

    contains: Contains
    description: str


def _circles(source: Any, radius: float | None) -> Contains:
    from agnz.crossmatch.cones import ConeIndex, Cones

    table = as_arrow(source)
    if not (positions := find_positions(table.schema)):
        raise AgnzError("a mask is a MOC, a HEALPix map, or a table of circles with the columns ra and dec")
    ra, dec = positions.read(table)
    name = find_column(table.schema, "radius_arcsec", "radius_arcmin", "radius_deg", "radius")
    if name and (unit := stated_unit(table.schema.field(name))):
        radii = numbers(table, name) * factor(unit, "arcsec", column=name, remedy="give it an angle's unit")
    elif radius is not None and name is None:
        radii = np.full(len(table), radius, float)
    else:
        raise AgnzError(
            "circles need a column radius with a unit, or one named radius_arcsec, radius_arcmin or "
            "radius_deg; or, with no such column, --mask-radius ARCSEC (radius= in read_mask)"
        )
    if len(bad := np.flatnonzero(~(np.isfinite(ra) & np.isfinite(radii) & (radii >= 0)))):
        raise AgnzError(f"circle {bad[0] + 1} of the mask has no valid position or radius")
    index = ConeIndex(Cones(ra, dec, radii))
    return lambda ra, dec: np.bincount(index.find(ra, dec).row, minlength=len(ra)) > 0


def _moc(path: Path, format: str) -> Contains:
    from astropy.units import deg

    # mocpy reads only uncompressed files.
    with open_bytes(path) as file, TemporaryDirectory() as folder:
        Path(folder, "moc").write_bytes(file.read())
        moc = require("mocpy", "masks").MOC.load(Path(folder, "moc"), format)
    return lambda ra, dec: moc.contains_lonlat(ra * deg, dec * deg)


def _healpix(hdu: Any, path: Path, frame: str | None) -> Contains:
    from astropy.coordinates import SkyCoord

    healpix, header = require("astropy_healpix", "masks"), hdu.header
    system = _FRAMES.get(str(header.get("COORDSYS", "")).strip().lower() or (frame or "").lower())
    if system is None:
        raise AgnzError(
            f"{path} has COORDSYS {header.get('COORDSYS')!r}; a map must be equatorial or Galactic. "
            "If the header does not say which, add --mask-frame icrs or galactic (frame= in read_mask)"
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


def _pixel_region(path: Path, frame: str | None) -> Contains | None:
    """None for a table that is neither a MOC nor a map."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if ".json" in suffixes:
        return _moc(path, "json")
    if not {".fits", ".fit", ".moc"} & suffixes:
        return None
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


def read_mask(
    source: PathLike | Any, *, outside: bool = False, radius: float | None = None, frame: str | None = None
) -> Mask:
    """Read a region of sky, for `apply_masks` or `agnz.match`.

    Parameters
    ----------
    source : path or table
        A MOC (FITS or JSON), a HEALPix map (its pixels that are not 0, NaN or UNSEEN), or a table of
        circles. A circle whose position or radius is NaN or masked is an error.
    outside
        Flag the rest of the sky, as for a footprint.
    radius
        Arcsec, for circles that have none.
    frame
        "icrs" or "galactic", for a map whose header gives none.

    Examples
    --------
    >>> read_mask({"ra": [330.2], "dec": [0.0]}, radius=300).description
    'Inside circles'
    """
    region, name = None, "circles"
    if isinstance(source, str | os.PathLike):
        name = Path(source).name
        try:
            region = _pixel_region(Path(source), frame)
        except AgnzError:
            raise
        except Exception as error:  # Astropy raises many kinds on a damaged file.
            raise AgnzError(f"cannot read the mask {source}: {error}") from None
    inside = region or _circles(source, radius)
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
    """Flag the rows that lie in regions of sky.

    Parameters
    ----------
    table : table or path
        Any catalogue with positions.
    masks
        {column to add: a `Mask`, or anything that `read_mask` reads}.
    ra, dec
        The position columns, where they are not recognised.

    Returns
    -------
    astropy.table.Table
        The input's columns and a boolean one for each mask, masked where the position is NaN or masked.

    Examples
    --------
    >>> stars = {"ra": [10.0], "dec": [0.0], "radius_arcmin": [5.0]}
    >>> apply_masks({"ra": [10.01, 11.0], "dec": [0.0, 0.0]}, {"near_star": stars})["near_star"].tolist()
    [True, False]
    """
    arrow = as_arrow(table)
    positions = require_positions(arrow.schema, ra, dec)
    degrees = positions.read(arrow)
    if np.isnan(degrees[0]).all():
        positions.check(arrow)
    return to_astropy(append_columns(arrow, mask_columns(as_masks(masks), *degrees)[0]))
