"""Displaced positions, and the density of unrelated sources that they measure."""

from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.reference import Candidates
from agnz.crossmatch.sky import displace
from agnz.crossmatch.targets import Targets
from agnz.crossmatch.wise import ALLWISE_DENSITY

_ENOUGH, _MOST, _MOST_EACH = 20_000, 100_000, 10
# The number of displaced positions over which a density is pooled, and the pool's weight in sources.
_WINDOW, _POOL_WEIGHT = 100, 10.0
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Displaced:
    """Cones beside the targets, where no host lies; `parent` (ascending) is each one's target."""

    cones: Cones
    parent: Ints


@dataclass(frozen=True)
class Background:
    """Each target's unrelated sources per square arcsec, and whether the reference reaches it.

    `is_extract` marks a reference that was cut out around the targets, and so has no background.
    """

    density: Floats
    covered: Bools
    is_extract: bool


def displace_targets(targets: Targets, search_radius: Floats, radius: float) -> Displaced:
    """Positions as near the targets as is safe, so that both see the same sky. Always the same ones."""
    n = len(targets)
    count = min(n * int(np.clip(np.ceil(_ENOUGH / max(n, 1)), 1, _MOST_EACH)), _MOST)
    parent = np.arange(count) * n // max(count, 1)
    steps = np.arange(count)
    distance = np.maximum(0.6 * search_radius[parent], radius) + radius + 2 + 13 * (steps * np.sqrt(2) % 1)
    ra, dec = displace(targets.ra[parent], targets.dec[parent], distance, steps * _GOLDEN_ANGLE)
    return Displaced(Cones(ra, dec, np.full(count, radius)), parent)


def _density_of_extract(
    n_targets: int, real: Candidates, radius: float, displaced_density: float, wise_rows: int | None
) -> float | None:
    """The sky's true density, if the reference was cut out too closely for displaced positions to see it."""
    inner = radius * 2 / 3
    count = np.count_nonzero((real.separation > inner) & (real.separation <= radius))
    area = n_targets * np.pi * (radius**2 - inner**2)
    if (count - 4 * np.sqrt(count)) / area > max(2 * displaced_density, 0.3 * ALLWISE_DENSITY):
        return float(count / area)
    is_thin = displaced_density < 0.1 * ALLWISE_DENSITY
    if wise_rows and is_thin and len(real) > wise_rows / 2 and len(np.unique(real.row)) > wise_rows / 2:
        return ALLWISE_DENSITY
    return None


def measure_background(
    n_targets: int, real: Candidates, displaced: Displaced, chance: Candidates, wise_rows: int | None
) -> Background:
    """`real` and `chance` are the candidates of targets and of displaced positions.

    `wise_rows` is the length of the reference, if it is a local one with WISE photometry.
    """
    n_cones = len(displaced.parent)
    if not n_cones:
        return Background(np.empty(0), np.empty(0, bool), False)
    radius = displaced.cones.radius[0]
    area = np.pi * radius**2
    if uniform := _density_of_extract(n_targets, real, radius, len(chance) / n_cones / area, wise_rows):
        return Background(np.full(n_targets, uniform), np.ones(n_targets, bool), True)

    counts = np.bincount(chance.cone, minlength=n_cones)
    own_cones = np.bincount(displaced.parent, minlength=n_targets)
    own_count = np.bincount(displaced.parent, counts, n_targets)
    window = min(_WINDOW, n_cones)
    first = np.clip(np.cumsum(own_cones) - (own_cones + window) // 2, 0, n_cones - window)

    def pool(of_cones: np.ndarray) -> Floats:
        running = np.append(0.0, np.cumsum(of_cones))
        return (running[window:] - running[:-window])[first]

    pooled_count = pool(counts)
    in_a_void = (pooled_count == 0) & (np.sum(pooled_count**2) > 15 * pooled_count.sum())
    # The number of other sources that a source finds in its cone is not diluted by cones off the field.
    on_the_field = pool(counts * (counts - 1)) / np.maximum(pooled_count, 1)
    past_an_edge = (pooled_count < 0.75 * window * on_the_field) & (on_the_field * (own_cones + 1) > 3)
    sees_any = (own_count > 0) | (np.bincount(real.cone, minlength=n_targets) > 0)
    covered = sees_any | ~(in_a_void | (past_an_edge & (pooled_count > 5)))

    # Where the pool holds few sources, the whole catalogue's mean takes over.
    on_field = covered[displaced.parent]
    mean = (len(chance) + 0.5) / max(on_field.sum(), 1)
    pooled = (pooled_count + 2) / (pool(on_field) + 2 / mean)
    return Background((own_count + _POOL_WEIGHT) / (own_cones + _POOL_WEIGHT / pooled) / area, covered, False)
