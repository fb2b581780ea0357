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

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.jit import inline, kernel
from agnz.crossmatch.hashing import AHEAD, bucket_of, prefetch

ARCSEC = math.pi / 648_000
MAX_PAIRS = 200_000_000
_SMALLEST_CELL = 60 / 3600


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
            "or with a smaller --radius"
        )


def _plain(array: Any) -> Floats:
    return np.require(array, np.float64, ["C", "A", "W"])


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
        prefetch(starts, bucket_of(entries[min(entry + AHEAD, len(entries) - 1), 0], bits))
        starts[bucket_of(entries[entry, 0], bits)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for entry in range(len(entries) - 1, -1, -1):
        prefetch(starts, bucket_of(entries[max(entry - 2 * AHEAD, 0), 0], bits))
        prefetch(filed, starts[bucket_of(entries[max(entry - AHEAD, 0), 0], bits)] - 1)
        bucket = bucket_of(entries[entry, 0], bits)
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
        bucket = bucket_of(spans[row, 0], bits)
        spans[row, 1], spans[row, 2] = starts[bucket], starts[bucket + 1]
        total += spans[row, 2] - spans[row, 1]
    return total


@kernel
def _gather(spans: Ints, filed: Ints, cones: Ints, rows: Ints) -> int:
    """List the cones whose boxes hold each point, and return how many pairs that makes."""
    count = 0
    for row in range(len(spans)):
        ahead = min(row + AHEAD, len(spans) - 1)
        prefetch(filed, spans[ahead, 1])
        prefetch(filed, spans[ahead, 2] - 1)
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
        prefetch(balls, cones[min(pair + AHEAD, len(cones) - 1)])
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
