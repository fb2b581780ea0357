"""Every point that lies in any of a set of cones on the sphere.

The cones are indexed and the points only pass by, so the points can outnumber memory. The sky is cut
into rings of declination and each ring into cells; a cone is filed under every cell that it touches,
with the box that it covers there, so a point looks into one cell alone and seldom measures in vain.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.jit import inline, kernel
from agnz.core.simd import prefetch

ARCSEC = math.pi / 648_000
MAX_PAIRS = 200_000_000
_SMALLEST_CELL = 60 / 3600
# The time goes on reads at scattered addresses, so each is started this many steps early.
_AHEAD = 16
# Rows closer than this many arcsec are one source, measured twice where two fields overlap.
_SAME_OBJECT = 0.3


@dataclass(frozen=True)
class Cones:
    """Centres in degrees and radii in arcsec, each (n,). A cone with a NaN holds nothing."""

    ra: Floats
    dec: Floats
    radius: Floats

    def __len__(self) -> int:
        return len(self.ra)


@dataclass(frozen=True)
class Pairs:
    """A cone, a row of the points in it, their separation, and its two parts, in arcsec."""

    cone: Ints
    row: Ints
    separation: Floats
    east: Floats
    north: Floats

    def __len__(self) -> int:
        return len(self.cone)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def least(self, score: Floats, n_cones: int) -> Ints:
        """Each cone's pair of least score, the earlier row in a tie; -1 if it has none."""
        pair_of = np.full(n_cones, -1, np.int64)
        _fill_least(self.cone, score, np.full(n_cones, np.inf), pair_of)
        return pair_of

    def same_object_as(self, pair_of: Ints) -> Bools:
        """(pairs,): whether each lies on top of the pair that `pair_of` gives for its cone."""
        other = pair_of[self.cone]
        east, north = self.east - self.east[other], self.north - self.north[other]
        return (other >= 0) & (east**2 + north**2 < _SAME_OBJECT**2)

    def without_repeats(self) -> Self:
        """Rows at exactly the same place, as downloads of overlapping cones hold them, count once."""
        bits, repeated = len(self).bit_length() + 1, np.zeros(len(self), bool)
        seen = np.full(2**bits, -1, np.int32)
        _mark_repeats(self.cone, self.separation.view(np.int64), self.east, self.north, bits, seen, repeated)
        return self[~repeated] if repeated.any() else self

    @classmethod
    def concatenate(cls, blocks: Iterable[Self]) -> Self:
        """Join one or more blocks, releasing each column of theirs as it is copied."""
        columns: list[list[Any]] = [[] for _ in fields(cls)]
        total = 0
        for block in blocks:
            total += len(block)
            _check_count(total)
            for column, field in zip(columns, fields(cls), strict=True):
                column.append(getattr(block, field.name))
        return cls(*(np.concatenate(columns.pop(0)) for _ in fields(cls)))


def _check_count(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise AgnzError(
            f"over {MAX_PAIRS:,} pairs lie within the search radii; match the catalogue in parts, "
            f"or with a smaller {option('radius')}"
        )


def _plain(array: Any) -> Floats:
    return np.require(array, np.float64, ["C", "A", "W"])


@inline
def _bucket_of(key: int, bits: int) -> np.int64:
    """Fibonacci hashing, into 2**bits buckets."""
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))


@inline
def _ring_of(dec: float, n_rings: int) -> int:
    return min(max(int((dec + 90.0) * (n_rings / 180.0)), 0), n_rings - 1)


@inline
def _cell_of(ra: float, n_cells: int) -> int:
    """Counted from RA = 0 without wrapping, so it is negative for a negative RA."""
    return math.floor(ra * (n_cells / 360.0))


@inline
def _step_in(place: float) -> int:
    """A place in a cell, from 0 to 1, as one of 256 steps."""
    return int(min(max(place * 256.0, 0.0), 255.0))


@inline
def _key(ring: int, cell: int, n_cells: int) -> int:
    return (ring << 32) + (cell if 0 <= cell < n_cells else cell % n_cells)


@kernel
def _list_cells(ra: Floats, dec: Floats, radius: Floats, rings: Ints, entries: Ints, balls: Floats) -> int:
    """Fill `entries` with (cell, box and cone) as far as they fit, and return how many there are."""
    count = 0
    for cone in range(len(ra)):
        if not (abs(ra[cone]) <= 720.0 and abs(dec[cone]) <= 90.0 and radius[cone] >= 0.0):
            continue
        angle, cos_dec = min(radius[cone] * ARCSEC, math.pi), math.cos(math.radians(dec[cone]))
        balls[cone, 0] = cos_dec * math.cos(math.radians(ra[cone]))
        balls[cone, 1] = cos_dec * math.sin(math.radians(ra[cone]))
        balls[cone, 2] = math.sin(math.radians(dec[cone]))
        balls[cone, 3] = (2.0 * math.sin(angle / 2.0)) ** 2
        height = math.degrees(angle) + 1e-9
        width = 180.0
        if abs(dec[cone]) + height < 90.0:
            width = math.degrees(math.asin(min(math.sin(math.radians(height)) / cos_dec, 1.0)))
        lowest, highest = _ring_of(dec[cone] - height, len(rings)), _ring_of(dec[cone] + height, len(rings))
        for ring in range(lowest, highest + 1):
            first, last = _cell_of(ra[cone] - width, rings[ring]), _cell_of(ra[cone] + width, rings[ring])
            south = _step_in((dec[cone] - height + 90.0) * (len(rings) / 180.0) - ring)
            north = _step_in((dec[cone] + height + 90.0) * (len(rings) / 180.0) - ring)
            for cell in range(first, min(last + 1, first + rings[ring])):
                west, east = 0, 255
                if last < first + rings[ring]:
                    west = _step_in((ra[cone] - width) * (rings[ring] / 360.0) - cell)
                    east = _step_in((ra[cone] + width) * (rings[ring] / 360.0) - cell)
                if count < len(entries):
                    entries[count, 0] = _key(ring, cell, rings[ring])
                    entries[count, 1] = cone << 32 | west << 24 | east << 16 | south << 8 | north
                count += 1
    return count


@kernel
def _file_entries(entries: Ints, bits: int, starts: Ints, filed: Ints) -> None:
    """A counting sort by bucket; bucket b ends up in filed[starts[b] : starts[b + 1]]."""
    for entry in range(len(entries)):
        prefetch(starts, _bucket_of(entries[min(entry + _AHEAD, len(entries) - 1), 0], bits))
        starts[_bucket_of(entries[entry, 0], bits)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for entry in range(len(entries) - 1, -1, -1):
        prefetch(starts, _bucket_of(entries[max(entry - 2 * _AHEAD, 0), 0], bits))
        prefetch(filed, 2 * starts[_bucket_of(entries[max(entry - _AHEAD, 0), 0], bits)] - 2)
        bucket = _bucket_of(entries[entry, 0], bits)
        starts[bucket] -= 1
        filed[starts[bucket], 0], filed[starts[bucket], 1] = entries[entry, 0], entries[entry, 1]


@kernel
def _look_up(ra: Floats, dec: Floats, rings: Ints, bits: int, starts: Ints, spans: Ints) -> int:
    """Fill `spans` with each point's (cell, first entry, end, place in the cell); count the entries."""
    for row in range(len(ra)):
        spans[row, 0] = spans[row, 3] = -1
        if abs(ra[row]) <= 720.0 and abs(dec[row]) <= 90.0:
            ring = _ring_of(dec[row], len(rings))
            cell = _cell_of(ra[row], rings[ring])
            across = _step_in(ra[row] * (rings[ring] / 360.0) - cell)
            up = _step_in((dec[row] + 90.0) * (len(rings) / 180.0) - ring)
            spans[row, 0], spans[row, 3] = _key(ring, cell, rings[ring]), across << 8 | up
    # A loop that only fetches lets the processor wait for many cache misses at once.
    total = 0
    for row in range(len(ra)):
        bucket = _bucket_of(spans[row, 0], bits)
        spans[row, 1], spans[row, 2] = starts[bucket], starts[bucket + 1]
        total += spans[row, 2] - spans[row, 1]
    return total


@kernel
def _gather(spans: Ints, filed: Ints, cones: Ints, rows: Ints) -> int:
    """List the cones whose boxes hold each point, and return how many pairs that makes."""
    count = 0
    for row in range(len(spans)):
        ahead = min(row + _AHEAD, len(spans) - 1)
        prefetch(filed, 2 * spans[ahead, 1])
        prefetch(filed, 2 * spans[ahead, 2] - 2)
        cell, across, up = spans[row, 0], spans[row, 3] >> 8, spans[row, 3] & 255
        for entry in range(spans[row, 1], spans[row, 2]):
            box = filed[entry, 1]
            cones[count], rows[count] = box >> 32, row
            in_width = (box >> 24 & 255 <= across) & (across <= box >> 16 & 255)
            in_height = (box >> 8 & 255 <= up) & (up <= box & 255)
            count += (filed[entry, 0] == cell) & in_width & in_height
    return count


@kernel
def _measure(
    ra: Floats, dec: Floats, balls: Floats, cones: Ints, rows: Ints, separation: Floats, parts: Floats
) -> int:
    """Keep, in place, the pairs that are inside the cone, whose ball is a centre and a squared chord."""
    count, current = 0, -1
    x = y = z = 0.0
    for pair in range(len(cones)):
        prefetch(balls, 4 * cones[min(pair + _AHEAD, len(cones) - 1)])
        cone, row = cones[pair], rows[pair]
        if row != current:
            current, cos_dec = row, math.cos(math.radians(dec[row]))
            x, y = cos_dec * math.cos(math.radians(ra[row])), cos_dec * math.sin(math.radians(ra[row]))
            z = math.sin(math.radians(dec[row]))
        x0, y0, z0 = balls[cone, 0], balls[cone, 1], balls[cone, 2]
        chord_squared = (x - x0) ** 2 + (y - y0) ** 2 + (z - z0) ** 2
        if chord_squared <= balls[cone, 3]:
            cones[count], rows[count] = cone, row
            chord = math.sqrt(chord_squared)
            angle = chord * (1.0 + chord_squared * (1 / 24))
            if chord > 1e-3:
                angle = 2.0 * math.asin(min(chord / 2.0, 1.0))
            separation[count] = angle * (1 / ARCSEC)
            axial = x0 * x0 + y0 * y0
            scale = 1.0 / (math.sqrt(axial) * ARCSEC)
            parts[0, count] = (x0 * y - y0 * x) * scale
            parts[1, count] = (z * axial - z0 * (x0 * x + y0 * y)) * scale
            count += 1
    return count


@kernel
def _fill_least(cone: Ints, score: Floats, least: Floats, pair_of: Ints) -> None:
    for pair in range(len(cone)):
        if score[pair] < least[cone[pair]]:
            least[cone[pair]], pair_of[cone[pair]] = score[pair], pair


@kernel
def _mark_repeats(
    cone: Ints, separation_bits: Ints, east: Floats, north: Floats, bits: int, seen: Ints, repeated: Bools
) -> None:
    """`seen` is a hash table of pairs, with linear probing."""
    for pair in range(len(cone)):
        ahead = min(pair + _AHEAD, len(cone) - 1)
        prefetch(seen, _bucket_of(separation_bits[ahead] + cone[ahead], bits))
        slot = _bucket_of(separation_bits[pair] + cone[pair], bits)
        while seen[slot] >= 0 and not repeated[pair]:
            other = seen[slot]
            repeated[pair] = (
                cone[other] == cone[pair] and east[other] == east[pair] and north[other] == north[pair]
            )
            slot = (slot + 1) & (len(seen) - 1)
        if not repeated[pair]:
            seen[slot] = pair


class ConeIndex:
    """Finds the points inside cones of any mix of sizes. Safe to share between threads."""

    def __init__(self, cones: Cones) -> None:
        ra, dec, radius = _plain(cones.ra), _plain(cones.dec), _plain(cones.radius)
        sizes = np.minimum(radius[radius >= 0] / 3600, 180)
        # Scaled by the mean square radius, the cells number three or four for each cone.
        side = max(2.5 * math.sqrt(np.mean(sizes**2)) if len(sizes) else 0, _SMALLEST_CELL)
        n_rings = math.ceil(180 / side)
        middles = (np.arange(n_rings) + 0.5) * np.pi / n_rings
        self._rings = np.ceil(2 * n_rings * np.sin(middles)).astype(np.int64)
        self._balls = np.zeros((len(ra), 4))
        count, entries = 4 * len(ra) + 1, np.empty((0, 2), np.int64)
        while count > len(entries):
            entries = np.empty((count, 2), np.int64)
            count = _list_cells(ra, dec, radius, self._rings, entries, self._balls)
        self._bits = max(count, 2048).bit_length()
        self._starts = np.zeros(2**self._bits + 1, np.int32)
        self._filed = np.empty((count, 2), np.int64)
        _file_entries(entries[:count], self._bits, self._starts, self._filed)

    def find(self, ra: Floats, dec: Floats) -> Pairs:
        """The pairs for points in degrees, (m,), by row and then by cone. NaN is in no cone."""
        ra, dec = _plain(ra), _plain(dec)
        spans = np.empty((len(ra), 4), np.int64)
        total = _look_up(ra, dec, self._rings, self._bits, self._starts, spans)
        _check_count(total)
        cones, rows = np.empty(total, np.int32), np.empty(total, np.int64)
        count = _gather(spans, self._filed, cones, rows)
        separation, parts = np.empty(count), np.empty((2, count), np.float32)
        count = _measure(ra, dec, self._balls, cones[:count], rows, separation, parts)
        return Pairs(*(column[:count].copy() for column in (cones, rows, separation, *parts)))


def displace(ra: Floats, dec: Floats, distance: Floats, bearing: Floats) -> tuple[Floats, Floats]:
    """The points `distance` arcsec away, `bearing` radians east of north. Valid at the poles."""
    angle, latitude = distance * ARCSEC, np.radians(dec)
    north = np.sin(angle) * np.cos(bearing)
    outward = np.cos(angle) * np.cos(latitude) - north * np.sin(latitude)
    east = np.sin(angle) * np.sin(bearing)
    up = np.cos(angle) * np.sin(latitude) + north * np.cos(latitude)
    new_dec = np.degrees(np.arctan2(up, np.hypot(outward, east)))
    return (ra + np.degrees(np.arctan2(east, outward))) % 360, new_dec


def _spread_bits(fraction: Floats) -> Ints:
    bits = (fraction * (2**31 - 1)).astype(np.int64)
    for shift, mask in [
        (16, 0x0000FFFF0000FFFF),
        (8, 0x00FF00FF00FF00FF),
        (4, 0x0F0F0F0F0F0F0F0F),
        (2, 0x3333333333333333),
        (1, 0x5555555555555555),
    ]:
        bits |= bits << shift
        bits &= mask
    return bits


def curve_place(ra: Floats, dec: Floats) -> Ints:
    """The place of finite points along a Z-order curve: close places are close on the sky."""
    return _spread_bits(ra / 360) | _spread_bits((dec + 90) / 360) << 1
