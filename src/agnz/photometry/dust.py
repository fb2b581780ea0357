"""Galactic reddening for each row, from whatever the file holds."""

from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, require
from agnz.photometry.bands import BANDS, OPTICAL_SURVEYS, SDSS
from agnz.photometry.places import Numbers, Place, Sample
from agnz.photometry.request import ReadOptions

# A / E(B-V) in ugriz: Schlegel et al. 1998, then Schlafly & Finkbeiner 2011. SDSS files hold either.
SDSS_SCALES = np.array([[BANDS[name].dust for name in SDSS], [4.239, 3.303, 2.285, 1.698, 1.263]])
SCALE_NAMES = ("sfd98", "sf11")
EXTINCTION_VECTORS = ("extinction", "gal_ext")
EXTINCTION_NAMES = ("extinction_{}", "extinct_{}", "ext_{}", "gal_ext_{}")
EBV_NAMES = ("ebv", "E(B-V)", "ebv_sfd", "sfd_ebv", "ebv_sfd98", "mw_ebv", "ebv_mw", "gal_ebv", "ebv_gal")
LARGEST_EBV = 20.0


@dataclass(frozen=True)
class Dust:
    """A source of E(B-V) on the scale of Schlegel et al. 1998.

    Attributes:
        kind: "ebv", "extinction", "transmission", "constant" or "sfd".
        places: its columns; `bands` names the band of each extinction or transmission.
        scale: of a lone extinction, one of `SCALE_NAMES`. Several extinctions tell it by their ratios.
    """

    kind: str
    places: tuple[Place, ...] = ()
    bands: tuple[str, ...] = ()
    constant: float = 0.0
    scale: str | None = None

    def __str__(self) -> str:
        columns = ", ".join(dict.fromkeys(place.column for place in self.places))
        if self.kind == "extinction":
            scale = f"on the {self.scale} scale" if self.scale else "on either SDSS scale"
            return f"extinction in {columns}, {scale}"
        return {
            "ebv": f"E(B-V) in {columns}",
            "transmission": f"the transmission in {columns}",
            "constant": f"E(B-V) = {self.constant:g}",
            "sfd": f"the SFD map at {columns}",
        }[self.kind]

    def ebv(self, numbers: Numbers) -> Floats:
        """(n,), NaN where the row has a filler or an impossible value."""
        columns = [numbers[place] for place in self.places]
        with np.errstate(all="ignore"):
            if self.kind == "extinction":
                scales = SDSS_SCALES[:, [SDSS.index(name) for name in self.bands]]
                if self.scale:
                    ebv = columns[0] / scales[SCALE_NAMES.index(self.scale), 0]
                else:
                    ebv = _from_extinction(columns, scales)
            elif self.kind == "transmission":
                ebv = -2.5 * np.log10(columns[0]) / BANDS[self.bands[0]].dust
            elif self.kind == "sfd":
                ebv = _from_map(*columns)
            else:
                ebv = columns[0] if columns else np.full(len(numbers.table), self.constant)
        return np.where((ebv >= 0) & (ebv < LARGEST_EBV), ebv, np.nan)


def find_dust(sample: Sample, options: ReadOptions, *, is_sensitive: bool) -> Dust | None:
    """What the user named; else an SDSS extinction, E(B-V) or a transmission, in that order.

    Unless a band `is_sensitive` to dust, the scale of an extinction does not matter.
    """
    given = options.columns.get("ebv", options.ebv)
    if isinstance(given, str) and given.lower() == "sfd":
        _sfd_map()
        return Dust("sfd", _positions(sample, options))
    if isinstance(given, str):
        return None if given.lower() == "none" else Dust("ebv", (sample.locate(given),))
    if given is not None:
        return Dust("constant", constant=given)
    named = options.columns.get("extinction")
    for name in [named] if named else EXTINCTION_VECTORS:
        if elements := sample.vector(name, len(SDSS)):
            return Dust("extinction", tuple(elements), SDSS)
    if named:
        return _declared_extinction(sample, named)

    found = {band: sample.first(name.format(band) for name in EXTINCTION_NAMES) for band in SDSS}
    if not found["u"] and sample.first(["a_u"]):  # without it, an A_G is Gaia's
        found = {band: column or _own_extinction(sample, band) for band, column in found.items()}
    extinctions = {
        band: Place(column) for band, column in found.items() if column and not sample.width(column)
    }
    by_band = Dust("extinction", tuple(extinctions.values()), tuple(extinctions))
    if len(extinctions) > 1:
        return by_band
    for name in (name for usual in EBV_NAMES for name in sample.namesakes(usual)):
        # VizieR's e_B-V is the error of a colour.
        if not sample.width(name) and not (name.startswith("e_") and name[2:] in sample.names):
            return Dust("ebv", (Place(name),))
    for word, band in (OPTICAL_SURVEYS["decam"] | {"w1": "w1", "w2": "w2"}).items():
        if (column := sample.first([f"mw_transmission_{word}"])) and not sample.width(column):
            return Dust("transmission", (Place(column),), (band,))
    if not extinctions:
        return None
    column, band = by_band.places[0].column, by_band.bands[0]
    # The SDSS quasar catalogues' A_u and the XDQSO catalogue's extinction are on the older scale.
    if is_sensitive and column.lower() != "a_u" and not sample.first(["qsolowzlike"]):
        raise AgnzError(
            f"{column} alone does not tell its scale, and the two differ by a fifth; add --column "
            f"extinction={column}:{band}:sfd98 (Schlegel et al. 1998) or :sf11 "
            "(Schlafly & Finkbeiner 2011), or give --ebv"
        )
    return replace(by_band, scale=SCALE_NAMES[0])


def _own_extinction(sample: Sample, band: str) -> str | None:
    """A_g, spelt as the file's A_u is."""
    a_u = sample.namesakes("a_u")[0]
    name = a_u[:-1] + (band if a_u[-1].islower() else band.upper())
    return name if name in sample.names else None


def _declared_extinction(sample: Sample, text: str) -> Dust:
    column, *words = text.rsplit(":", 2)
    band, scale = (word.lower() for word in words) if len(words) == 2 else ("", "")
    if band not in SDSS or scale not in SCALE_NAMES:
        raise AgnzError(
            f"--column extinction={text} names no column of five values, for ugriz. Write one band's as "
            f"COLUMN:BAND:SCALE, such as A_r:r:sfd98 or A_r:r:sf11; or give --ebv"
        )
    return Dust("extinction", (sample.locate(column),), (band,), scale=scale)


def _from_extinction(extinctions: list[Floats], scales: Floats) -> Floats:
    """The least-squares E(B-V) on whichever scale fits the row's extinctions better."""
    lengths = np.linalg.norm(scales, axis=1)
    old, new = (
        sum(column * weight for column, weight in zip(extinctions, direction, strict=True))
        for direction in scales / lengths[:, None]
    )
    return np.where(new > old, new / lengths[1], old / lengths[0])


def _positions(sample: Sample, options: ReadOptions) -> tuple[Place, ...]:
    places = []
    for key, usual in (
        ("ra", ("ra", "raj2000", "ra_deg", "ra_icrs")),
        ("dec", ("dec", "dej2000", "dec_deg", "de_icrs")),
    ):
        name = options.columns.get(key) or sample.first(usual)
        if name is None:
            raise AgnzError(
                "--ebv sfd needs positions in degrees; add --column ra=COLUMN --column dec=COLUMN"
            )
        places.append(sample.locate(name))
    return tuple(places)


@cache
def _sfd_map() -> Any:
    sfd = require("dustmaps.sfd", "dust")
    try:
        with redirect_stdout(None):  # it prints its own advice where our results may go
            return sfd.SFDQuery()
    except OSError:
        raise AgnzError(
            "dustmaps has no copy of the SFD map; run: python -c 'import dustmaps.sfd as m; m.fetch()'"
        ) from None


def _from_map(ra: Floats, dec: Floats) -> Floats:
    from astropy.coordinates import SkyCoord

    ebv = np.full(len(ra), np.nan)
    placed = (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
    if placed.any():
        ebv[placed] = _sfd_map()(SkyCoord(ra[placed], dec[placed], unit="deg"))
    return ebv
