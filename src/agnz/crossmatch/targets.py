"""The sources to be matched: what kind each is, and how far from it its host may lie."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.threads import map_ranges
from agnz.crossmatch.cones import ConeIndex, Cones, Pairs
from agnz.crossmatch.radio import RadioCatalogue
from agnz.crossmatch.sky import curve_place

EXTENDED_ARCSEC = 10.0
_WIDEST_LINK = 100.0
# The share of unrelated sources that may be linked to a neighbour by chance.
_CHANCE_OF_LINK = 0.05
# Within this many linking lengths of another, a source with no host may yet be the lobe of a wide double.
_DOUBTFUL_LINKS = 2.0
# Rows this close are one source listed twice.
_SAME_SOURCE = 1.0


class Kind(IntEnum):
    """Each kind has its own fitted offsets, and its own line in the report."""

    COMPACT = 0
    EXTENDED = 1
    MULTI_COMPONENT = 2
    UNKNOWN_SIZE = 3

    @property
    def label(self) -> str:
        return ("compact", "extended", "multi-component", "size unknown")[self]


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


def make_targets(radio: RadioCatalogue) -> Targets:
    rows = np.flatnonzero(np.isfinite(radio.ra))
    rows = rows[np.argsort(curve_place(radio.ra[rows], radio.dec[rows]))]
    ra, dec, size = radio.ra[rows], radio.dec[rows], radio.size[rows]
    known_size = np.nan_to_num(size)
    island = None if radio.island is None else radio.island[rows]
    distance, may_be_lobe = _companions(ra, dec, np.fmax(known_size, radio.beam[rows]), island)
    has_companion, extended = np.isfinite(distance), size > EXTENDED_ARCSEC
    kind = np.select(
        [has_companion | radio.multi_component[rows], extended, np.isnan(size)],
        [Kind.MULTI_COMPONENT, Kind.EXTENDED, Kind.UNKNOWN_SIZE],
        Kind.COMPACT,
    )
    return Targets(
        rows,
        ra,
        dec,
        _filled(radio.ra_error[rows]),
        _filled(radio.dec_error[rows]),
        bool(np.isfinite(radio.ra_error).any()),
        np.maximum(known_size, np.where(has_companion, distance, 0)),
        kind.astype(np.uint8),
        extended,
        radio.confused[rows],
        may_be_lobe,
    )
