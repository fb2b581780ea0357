"""The unrelated sources that lie near a target by chance.

They are counted at displaced positions. A reference that was cut out around the targets has nothing
there, so its edge is found, and they are counted inside it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.crossmatch.cones import Cones, displace
from agnz.crossmatch.radio import Targets
from agnz.crossmatch.reference import Candidates
from agnz.crossmatch.result import RadiusCurve

_ENOUGH, _MOST, _MOST_EACH = 20_000, 100_000, 10
# The number of cones over which a density is pooled, and the pool's weight in sources.
_WINDOW, _POOL_WEIGHT = 100, 10.0
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
# So many targets are probed, to so many arcsec, for the edge of a cut-out.
_PROBES, _PROBE_RADIUS = 1000, 150.0
# Per square arcsec, at high Galactic latitude: the first guess for a survey of unknown density.
_ORDINARY_DENSITY = 1e-3


@dataclass(frozen=True)
class SideCones:
    """Cones that measure the surroundings of targets; `parent` (ascending) is each one's target."""

    cones: Cones
    parent: Ints


@dataclass(frozen=True)
class Nearest:
    """For each position, arcsec to its nearest source (infinite if none), and if that passes the cut."""

    separation: Floats
    passes_cut: Bools

    @classmethod
    def among(cls, candidates: Candidates, pair_of: Ints) -> Self:
        return cls(
            of_pair(candidates.separation, pair_of, np.inf), of_pair(candidates.passes_cut, pair_of, True)
        )

    def __getitem__(self, rows: Bools) -> Self:
        return type(self)(self.separation[rows], self.passes_cut[rows])


@dataclass(frozen=True)
class CutOut:
    """A reference that is whole only within `radius` arcsec of the targets.

    Attributes
    ----------
    outside
        The share of the sky beyond that radius that other targets' discs cover.
    counted
        The radius within which `Background.sample` holds every source.
    expected_density
        The survey's usual one, which steadies the count in a few small discs.
    is_nearest_only
        It holds one source a target, so the survey's mean density is assumed.
    """

    radius: float
    outside: float
    counted: float
    expected_density: float
    is_nearest_only: bool = False


@dataclass(frozen=True)
class Background:
    """Each target's unrelated sources per square arcsec, and whether the reference reaches it.

    `sample` holds the sources in the displaced cones; or for a cut-out those around the targets, whose
    hosts the fit has yet to take out.
    """

    density: Floats
    covered: Bools
    sample: Candidates
    cut_out: CutOut | None = None

    def nearest(self, displaced: SideCones, density_scale: float) -> Nearest:
        """The nearest source to each displaced position, or what it would be if the reference were whole."""
        count, sample, cut_out = len(displaced.parent), self.sample, self.cut_out
        if cut_out is None:
            return Nearest.among(sample, sample.least(sample.separation, count))
        # Evenly spread quantiles of a random field's distances.
        empty_chance = (np.arange(1, count + 1) * np.sqrt(2)) % 1
        squared = -np.log(empty_chance) / (np.pi * self.density[displaced.parent] * density_scale)
        beyond = np.maximum(squared - cut_out.radius**2, 0)
        separation = np.sqrt(squared - beyond + beyond / max(cut_out.outside, 1e-12))
        passes = _behind_nearest(sample, len(self.density))[0].passes_cut
        return Nearest(separation, np.resize(passes if len(passes) else True, count))


def of_pair(column: np.ndarray, pair_of: Ints, otherwise: float) -> np.ndarray:
    """A column of the pairs as one of the cones, which have `otherwise` where `pair_of` is -1."""
    return (
        np.where(pair_of >= 0, column[pair_of], otherwise)
        if len(column)
        else np.full(len(pair_of), otherwise)
    )


def displace_targets(targets: Targets, search_radius: Floats, radius: float) -> SideCones:
    """Positions as near the targets as is safe, so that both see the same sky. Always the same ones."""
    n = len(targets)
    count = min(n * int(np.clip(np.ceil(_ENOUGH / max(n, 1)), 1, _MOST_EACH)), _MOST)
    parent = np.arange(count) * n // max(count, 1)
    steps = np.arange(count)
    distance = _clearance(search_radius[parent], radius) + radius + 2 + 13 * (steps * np.sqrt(2) % 1)
    ra, dec = displace(targets.ra[parent], targets.dec[parent], distance, steps * _GOLDEN_ANGLE)
    return SideCones(Cones(ra, dec, np.full(count, radius)), parent)


def _clearance(search_radius: Floats, radius: float) -> Floats:
    return np.maximum(0.6 * search_radius, radius)


def probe_targets(targets: Targets, *, may_be_cut_out: bool) -> SideCones:
    """Wide cones on an even sample of the targets."""
    count = min(len(targets), _PROBES) if may_be_cut_out else 0
    parent = np.arange(count) * len(targets) // max(count, 1)
    return SideCones(Cones(targets.ra[parent], targets.dec[parent], np.full(count, _PROBE_RADIUS)), parent)


def _behind_nearest(candidates: Candidates, n_cones: int) -> tuple[Candidates, Floats]:
    """The sources beyond each cone's nearest, which are seldom hosts; and arcsec to that nearest."""
    nearest = candidates.least(candidates.separation, n_cones)
    return candidates[~candidates.same_object_as(nearest)], of_pair(candidates.separation, nearest, np.inf)


def _find_edge(probed: Candidates, n_probes: int) -> tuple[float, float] | None:
    """The radius at which the density around the targets falls abruptly, and the share of it that remains."""
    others, nearest = _behind_nearest(probed, n_probes)
    separation, starts = np.sort(others.separation), np.sort(nearest[np.isfinite(nearest)]) ** 2
    summed_starts = np.append(0, np.cumsum(starts))

    def area_within(radius: Floats) -> Floats:
        begun = np.searchsorted(starts, radius**2)
        return np.pi * (begun * radius**2 - summed_starts[begun]) + 1e-9

    # A step in a Poisson rate is likeliest just past one of the points.
    trials = separation[separation < 0.85 * _PROBE_RADIUS]
    if not len(trials):
        return None
    total, whole_area = len(separation), area_within(np.array(_PROBE_RADIUS))
    count, area = np.arange(1, len(trials) + 1), area_within(trials)
    inner, outer = count / area, (total - count + 1e-9) / (whole_area - area)
    gain = count * np.log(inner) + (total - count) * np.log(outer) - total * np.log(total / whole_area)
    best = np.argmax(np.where((inner > outer) & (trials > 1), gain, 0))
    edge, remaining = float(trials[best]), float(outer[best] / inner[best])

    # Galaxies cluster around a host, but that excess fades smoothly and stays below a factor of four.
    smooth = 4 * outer[best] * area[best]
    is_steep = count[best] > smooth and count[best] * math.log(count[best] / smooth / math.e) + smooth > 8
    rings = np.array([0.85 * edge, edge, edge / 0.85])
    counts = np.diff(np.searchsorted(separation, rings, side="right"))
    ring_areas = np.diff(area_within(rings)) + 1e-9
    (before, after), noise = counts / ring_areas, math.sqrt(np.sum(counts / ring_areas**2))
    is_sharp = before - after > max(0.2 * before, 4 * noise)
    return (edge, remaining) if edge > 1 and (is_steep or (is_sharp and gain[best] > 8)) else None


class _Pool:
    """Sums over the cones that are nearest to each target along the sky."""

    def __init__(self, parent: Ints, n_targets: int, window: int = _WINDOW) -> None:
        self._parent, self.own_cones = parent, np.bincount(parent, minlength=n_targets)
        self._window = min(window, len(parent))
        middle = np.cumsum(self.own_cones) - (self.own_cones + self._window) // 2
        self._first = np.clip(middle, 0, len(parent) - self._window)

    def own(self, of_cones: np.ndarray) -> Floats:
        return np.bincount(self._parent, of_cones, len(self.own_cones))

    def around(self, of_cones: np.ndarray) -> Floats:
        running = np.append(0.0, np.cumsum(of_cones))
        return (running[self._window :] - running[: -self._window])[self._first]

    def covered(self, counts: Ints, real: Candidates) -> Bools:
        """Whether the reference reaches each target, from the number of sources in each cone."""
        pooled = self.around(counts)
        in_an_empty_pool = self.around((pooled == 0)[self._parent]) > 0
        in_a_void = in_an_empty_pool & (np.sum(pooled**2) > 15 * pooled.sum())
        # The number of other sources that a source finds in its cone is not diluted by cones off the field.
        on_the_field = self.around(counts * (counts - 1)) / np.maximum(pooled, 1)
        past_an_edge = (pooled < 0.75 * self._window * on_the_field) & (
            on_the_field * (self.own_cones + 1) > 3
        )
        sees_any = (self.own(counts) > 0) | (np.bincount(real.cone, minlength=len(pooled)) > 0)
        return sees_any | ~(in_a_void | (past_an_edge & (pooled > 5)))


def _from_displaced(n_targets: int, real: Candidates, displaced: SideCones, chance: Candidates) -> Background:
    pool, counts = (
        _Pool(displaced.parent, n_targets),
        np.bincount(chance.cone, minlength=len(displaced.parent)),
    )
    covered = pool.covered(counts, real)
    # Where the pool holds few sources, the whole catalogue's mean takes over.
    on_field = covered[displaced.parent]
    mean = (len(chance) + 0.5) / max(int(on_field.sum()), 1)
    pooled = (pool.around(counts) + 2) / (pool.around(on_field) + 2 / mean)
    per_cone = (pool.own(counts) + _POOL_WEIGHT) / (pool.own_cones + _POOL_WEIGHT / pooled)
    return Background(per_cone / (np.pi * displaced.cones.radius[0] ** 2), covered, chance)


def _from_cut_out(
    n_targets: int, real: Candidates, near: Candidates, cut_out: CutOut, usual: float | None
) -> Background:
    """`near` holds every source within `cut_out.counted` of each target."""
    others, nearest = _behind_nearest(near, n_targets)
    area = np.pi * np.maximum(cut_out.counted**2 - nearest**2, 0)
    if usual and len(others) <= 0.1 * usual * area.sum():
        cut_out = replace(cut_out, is_nearest_only=True)
        return Background(np.full(n_targets, usual), np.ones(n_targets, bool), near, cut_out)
    each, counts = np.arange(n_targets), np.bincount(others.cone, minlength=n_targets)
    covered = _Pool(each, n_targets).covered(np.bincount(near.cone, minlength=n_targets), real)
    # Small discs are pooled more widely, to hold as many sources.
    pool = _Pool(each, n_targets, max(_WINDOW, _WINDOW * n_targets // (len(others) + 1)))
    mean = (len(others) + 1) / (area.sum() + 1 / cut_out.expected_density)
    density = (pool.around(counts) + _POOL_WEIGHT) / (pool.around(area) + _POOL_WEIGHT / mean)
    return Background(density, covered, near, cut_out)


def measure_background(
    cones: Cones,
    real: Candidates,
    displaced: tuple[SideCones, Candidates],
    probed: tuple[SideCones, Candidates],
    *,
    search: Callable[[Cones], Candidates],
    n_rows: int,
    usual_density: float | None,
) -> Background:
    """From the candidates in the targets' `cones`, at the displaced positions, and in the probes.

    `n_rows` is the reference's length, and `usual_density` its survey's mean per square arcsec.
    """
    n_targets, (beside, chance), (probes, wide) = len(cones), displaced, probed
    if not n_targets:
        return Background(np.empty(0), np.empty(0, bool), chance)
    radius = beside.cones.radius[0]
    edge = _find_edge(wide, len(probes.parent))
    # Too few sources show no edge. Yet a reference that is little else than candidates was cut out.
    expected_density = usual_density or _ORDINARY_DENSITY
    expected = expected_density * len(beside.parent) * np.pi * radius**2
    is_thin = len(probes.parent) and len(chance) < 0.2 * expected
    if not edge and is_thin and len(np.unique(real.row)) > n_rows / 2:
        edge = max(float(real.separation.max()), 5.0), 0.0
    if not edge or edge[0] > _clearance(cones.radius, radius).max() + 2 * radius + 15:
        return _from_displaced(n_targets, real, beside, chance)
    # No more sky is counted than the probes cover.
    counted = min(edge[0], max(radius, _PROBE_RADIUS * math.sqrt(_PROBES / n_targets)))
    if counted <= radius:
        near = real[real.separation <= counted]
    else:
        near = search(replace(cones, radius=np.full(n_targets, counted)))
    return _from_cut_out(n_targets, real, near, CutOut(*edge, counted, expected_density), usual_density)


def _tally(nearest: Nearest, radius: Floats) -> tuple[Floats, Floats]:
    """For each ring, the matches in it and the mean number of positions that have no nearer source."""
    found = matched = np.searchsorted(np.sort(nearest.separation), radius, side="right")
    if not nearest.passes_cut.all():
        matched = np.searchsorted(np.sort(nearest.separation[nearest.passes_cut]), radius, side="right")
    waiting = len(nearest.separation) - found + np.diff(found, prepend=0) / 2
    return np.diff(matched, prepend=0).astype(float), waiting


def radius_curve(real: Nearest, displaced: Nearest, radius: Floats, n_hosts: float) -> RadiusCurve:
    """The displaced positions give the rate of chance matches in each ring. That rate applies to the
    real positions that are still without a neighbour there, and to no others."""
    matched, waiting = _tally(real, radius)
    chance, chance_waiting = _tally(displaced, radius)
    false = np.cumsum(waiting * chance / np.maximum(chance_waiting, 0.5))
    scale = len(real.separation) / max(len(displaced.separation), 1)
    return RadiusCurve(radius, np.cumsum(matched), np.cumsum(chance) * scale, false, n_hosts)
