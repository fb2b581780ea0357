"""Reliability and completeness of a nearest-neighbour match against radius, from displaced positions."""

from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Nearest:
    """For each position, arcsec to its nearest source (infinite if none), and if that passes the cut."""

    separation: Floats
    passes_cut: Bools

    def __getitem__(self, rows: Bools) -> Nearest:
        return Nearest(self.separation[rows], self.passes_cut[rows])


@dataclass(frozen=True)
class RadiusCurve:
    """Counts within each `radius` (arcsec), all (m,).

    `matched` counts the real positions with a match, `displaced` the displaced ones (scaled to as many
    positions), and `false` the real positions whose match is there by chance. `n_hosts` is the estimated
    number of sources whose host is in the reference. A ratio of nothing is NaN.
    """

    radius: Floats
    matched: Floats
    displaced: Floats
    false: Floats
    n_hosts: float

    def _share(self, wrong: Floats, total: Floats | float) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.clip((self.matched - wrong) / total, 0, 1)

    @property
    def reliability(self) -> Floats:
        """The share of matches that are the host."""
        return self._share(self.false, self.matched)

    @property
    def excess_reliability(self) -> Floats:
        """1 - displaced / real. It runs low, since a near host shields its source from chance matches."""
        return self._share(self.displaced, self.matched)

    @property
    def completeness(self) -> Floats:
        """The share of the hosts in the reference that are found."""
        return self._share(self.false, max(self.n_hosts, np.max(self.matched - self.false)))

    @property
    def suggested_radius(self) -> float:
        """Where going farther starts to add more false matches than true ones."""
        return float(self.radius[np.argmax(self.matched - 2 * self.false)])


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
