"""Galactic reddening for each row, from whatever the file holds."""

import re
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option, require
from agnz.photometry.bands import BANDS, SDSS
from agnz.photometry.columns import Numbers, Place, Sample, listing, simplify
from agnz.photometry.options import ReadOptions
from agnz.photometry.positions import PositionColumns
from agnz.photometry.surveys import SURVEYS

# A / E(B-V) in ugriz: Schlegel et al. 1998, then Schlafly & Finkbeiner 2011. SDSS files hold either.
SDSS_SCALES = np.array([[BANDS[name].dust for name in SDSS], [4.239, 3.303, 2.285, 1.698, 1.263]])
SCALE_NAMES = ("sfd98", "sf11")
EXTINCTION_VECTORS = ("extinction", "gal_ext")
EXTINCTION_NAMES = ("extinction_{}", "extinct_{}", "ext_{}", "gal_ext_{}")
EBV_NAMES = ("ebv", "E(B-V)", "ebv_sfd", "sfd_ebv", "ebv_sfd98", "mw_ebv", "ebv_mw", "gal_ebv", "ebv_gal")
LARGEST_EBV = 20.0
# The SFD map at these distances from the Galactic plane, in degrees: its median, and the scatter of a normal
# that holds 95% of it about that median. The last pair is for all the sky beyond 30 degrees.
_LATITUDES = (0, 3, 6, 10, 15, 20, 30, 40, 50, 65, 85)
_MEDIANS = (2.32, 1.09, 0.502, 0.267, 0.153, 0.104, 0.062, 0.048, 0.033, 0.021, 0.017)
_SCATTERS = (8.26, 0.75, 0.383, 0.302, 0.262, 0.217, 0.097, 0.058, 0.027, 0.010, 0.006)
TYPICAL_EBV, TYPICAL_SCATTER = 0.032, 0.046


@dataclass(frozen=True)
class Dust:
    """A source of E(B-V) on the scale of Schlegel et al. 1998.

    Attributes
    ----------
    kind
        "ebv", "extinction", "transmission", "constant" or "sfd".
    places, bands
        Its columns, and the band of each extinction or transmission.
    scale
        Of a lone extinction, one of `SCALE_NAMES`. Several extinctions tell it by their ratios.
    """

    kind: str
    places: tuple[Place, ...] = ()
    bands: tuple[str, ...] = ()
    constant: float = 0.0
    scale: str | None = None
    positions: PositionColumns | None = None

    @property
    def columns(self) -> list[str]:
        return [*(place.column for place in self.places), *(self.positions.columns if self.positions else ())]

    def __str__(self) -> str:
        columns = listing(self.columns)
        if self.kind == "extinction" and self.bands[0] in SDSS:
            scale = f"on the {self.scale} scale" if self.scale else "on either SDSS scale"
            return f"extinction in {columns}, {scale}"
        return {
            "ebv": f"E(B-V) in {columns}",
            "extinction": f"extinction in {columns}",
            "transmission": f"the transmission in {columns}",
            "constant": f"E(B-V) = {self.constant:g}",
            "sfd": f"the SFD map at {columns}",
        }[self.kind]

    def ebv(self, numbers: Numbers) -> Floats:
        """(n,), NaN where the row has a filler or an impossible value."""
        columns = [numbers[place] for place in self.places]
        with np.errstate(all="ignore"):
            if self.positions:
                ebv = _from_map(*self.positions.read(numbers.table))
            elif self.kind == "transmission":
                ebv = -2.5 * np.log10(columns[0]) / BANDS[self.bands[0]].dust
            elif self.kind == "extinction" and self.bands[0] not in SDSS:
                ebv = columns[0] / BANDS[self.bands[0]].dust
            elif self.kind == "extinction":
                scales = SDSS_SCALES[:, [SDSS.index(name) for name in self.bands]]
                if self.scale:
                    ebv = columns[0] / scales[SCALE_NAMES.index(self.scale), 0]
                else:
                    ebv = _from_extinction(columns, scales)
            else:
                ebv = columns[0] if columns else np.full(len(numbers.table), self.constant)
        return np.where((ebv >= 0) & (ebv < LARGEST_EBV), ebv, np.nan)


def expected_ebv(latitude: Floats) -> tuple[Floats, Floats]:
    """The usual E(B-V) at Galactic latitudes, and its scatter; that of extragalactic fields for NaN."""
    height, is_known = np.abs(latitude), np.isfinite(latitude)
    ebv, scatter = (np.exp(np.interp(height, _LATITUDES, np.log(table))) for table in (_MEDIANS, _SCATTERS))
    return np.where(is_known, ebv, TYPICAL_EBV), np.where(is_known, scatter, TYPICAL_SCATTER)


def is_dust_column(name: str) -> bool:
    pattern = r"(extinction|extinct|galext|ext|a)([ugrizyv]|\d)?|extinction.*|mwtransmission.*"
    return "ebv" in simplify(name) or bool(re.fullmatch(pattern, simplify(name)))


def find_dust(
    sample: Sample,
    options: ReadOptions,
    surveys: set[str | None],
    affixes: list[str],
    positions: PositionColumns | None,
    *,
    is_sensitive: bool,
) -> Dust | None:
    """What the user named; else SDSS's extinction, E(B-V), a transmission or another survey's extinction.

    `surveys` are those in the file. Unless a band `is_sensitive` to dust, an extinction's scale is no matter.
    """
    given = options.columns.get("ebv", options.ebv)
    if isinstance(given, str) and given.lower() == "sfd":
        _sfd_map()
        if positions is None:
            remedy = option("columns", {"ra": "COLUMN", "dec": "COLUMN"})
            raise AgnzError(f"{option('ebv', 'sfd')} needs positions; add {remedy}")
        return Dust("sfd", positions=positions)
    if isinstance(given, str):
        return None if given.lower() == "none" else Dust("ebv", (sample.locate(given),))
    if given is not None:
        return Dust("constant", constant=given)
    if named := options.columns.get("extinction"):
        elements = sample.vector(named, len(SDSS))
        return Dust("extinction", tuple(elements), SDSS) if elements else _declared_extinction(sample, named)

    by_band = _sdss_extinction(sample, affixes)
    # DELVE and others have columns of the same names, for their own filters.
    if len(by_band.places) > 1 and "sdss" in surveys:
        return by_band
    for column in sample.scalars(EBV_NAMES, affixes):
        return Dust("ebv", (Place(column),))
    for word, band in SURVEYS["legacy"].words.items():
        for column in sample.scalars([f"mw_transmission_{word}"], affixes):
            return Dust("transmission", (Place(column),), (band,))
    for survey in SURVEYS.values():
        for word, band in survey.words.items() if survey.extinction and survey.name in surveys else ():
            for column in sample.scalars([str(survey.extinction).format(word)], affixes):
                return Dust("extinction", (Place(column),), (band,))
    if len(by_band.places) != 1:
        return by_band if by_band.places else None
    column, band = by_band.places[0].column, by_band.bands[0]
    # The SDSS quasar catalogues' A_u and the XDQSO catalogue's extinction are on the older scale.
    if is_sensitive and column.lower() != "a_u" and not sample.first(["qsolowzlike"]):
        raise AgnzError(
            f"{column} alone does not tell its scale, and the two differ by a fifth; add "
            f"{option('columns', {'extinction': f'{column}:{band}:sfd98'})} (Schlegel et al. 1998) or :sf11 "
            f"(Schlafly & Finkbeiner 2011), or give {option('ebv')}"
        )
    return replace(by_band, scale=SCALE_NAMES[0])


def _sdss_extinction(sample: Sample, affixes: list[str]) -> Dust:
    for name in (affix.replace("{}", usual) for usual in EXTINCTION_VECTORS for affix in affixes):
        if elements := sample.vector(name, len(SDSS)):
            return Dust("extinction", tuple(elements), SDSS)
    found = {band: sample.scalars((name.format(band) for name in EXTINCTION_NAMES), affixes) for band in SDSS}
    for a_u in [] if found["u"] else sample.scalars(["a_u"])[:1]:  # without it, an A_G is Gaia's
        for band in SDSS:
            name = a_u[:-1] + (band if a_u[-1].islower() else band.upper())
            found[band] += [name] * (name in sample.scalars([name]))
    places = {band: Place(columns[0]) for band, columns in found.items() if columns}
    return Dust("extinction", tuple(places.values()), tuple(places))


def _declared_extinction(sample: Sample, text: str) -> Dust:
    column, *words = text.rsplit(":", 2)
    band, scale = (word.lower() for word in words) if len(words) == 2 else ("", "")
    if band not in SDSS or scale not in SCALE_NAMES:
        raise AgnzError(
            f"{option('columns', {'extinction': text})} names no column of five values, for ugriz. Write one "
            f"band's as COLUMN:BAND:SCALE, such as A_r:r:sfd98 or A_r:r:sf11; or give {option('ebv')}"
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
