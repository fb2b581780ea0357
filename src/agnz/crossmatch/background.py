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


def measure_background(
    n_targets: int, real: Candidates, displaced: Displaced, chance: Candidates, wise_rows: int | None
) -> Background:
    """`real` and `chance` are the candidates of targets and of displaced positions.

    `wise_rows` is the length of the reference, if it has WISE photometry.
    """
    n_cones = len(displaced.parent)
    if not n_cones:
        return Background(np.empty(0), np.empty(0, bool), False)
    area = np.pi * displaced.cones.radius[0] ** 2
    thin = len(chance) < 0.1 * ALLWISE_DENSITY * area * n_cones
    if wise_rows and thin and len(real) > wise_rows / 2 and len(np.unique(real.row)) > wise_rows / 2:
        return Background(np.full(n_targets, ALLWISE_DENSITY), np.ones(n_targets, bool), True)

    counts = np.bincount(chance.cone, minlength=n_cones)
    running = np.concatenate([[0], np.cumsum(counts)])
    edges = np.concatenate([[0], np.cumsum(np.bincount(displaced.parent, minlength=n_targets))])
    window = min(_WINDOW, n_cones)
    first = np.clip((edges[:-1] + edges[1:] - window) // 2, 0, n_cones - window)
    pooled_count = running[first + window] - running[first]
    # Where the pool holds few sources, the whole catalogue's mean takes over.
    mean = (len(chance) + 0.5) / n_cones
    pooled = (pooled_count + 2) / (window + 2 / mean)
    own_count = np.diff(running[edges])
    density = (own_count + _POOL_WEIGHT) / (np.diff(edges) + _POOL_WEIGHT / pooled) / area

    typical_count = np.sum(pooled_count**2.0) / max(pooled_count.sum(), 1)
    covered = (pooled_count > 0) | (typical_count < 15) | (np.bincount(real.cone, minlength=n_targets) > 0)
    return Background(density, covered, False)
