"""The last stage of a fit: the classes compete for the rows, at the odds that the sky gives them.

A class that was fitted alone has tails that are nearly free, and stars or galaxies that outnumber quasars
a hundred to one would claim the quasars there. So each pair of classes gains the objective of a logistic
regression. Its gradient at a row is P(rival) times that of ln p(own class) - ln p(rival).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from agnz.mixture import Mixture, Observations, Statistics, ascend
from agnz.models.census import Census
from agnz.models.conditioning import Conditioner
from agnz.models.coordinates import REDSHIFT, Coordinates
from agnz.models.priors import Counts
from scripts.builtin.fit import SEED, Objective, Plan
from scripts.builtin.pool import Pool

_STEPS_PER_CENSUS, _ROUNDS, _TRIAL_VIEWS = 20, 2, 2
_EDGES = np.linspace(8.0, 28.0, 201)


@dataclass(frozen=True)
class Contest:
    """
    Attributes
    ----------
    plan
        For the objective within each class, which goes on beside the contest.
    stakes
        (classes, classes): the weight of each pair's regression. The first class is the one that is sought.
    attention
        For each population: the stakes are this many times higher where it is the likely one of its class.
    hopeless
        A row of another class, whose odds against the first are worse than this, is probably misidentified.
    """

    plan: Plan
    stakes: np.ndarray
    attention: float = 6.0
    marginal: float = 1.0
    pliancy: tuple[float, ...] = (1, 1, 1, 1, 1, 1)
    candidates: int = 5000
    pairs: int = 1500
    hopeless: float = 0.003
    stiffness: tuple[float, ...] = (1, 1, 0.1, 0.1, 1, 1)

    def run(
        self,
        start: Mixture,
        population: np.ndarray,
        labels: np.ndarray,
        counts: Sequence[Counts],
        pool: Pool,
        coordinates: Coordinates,
    ) -> Mixture:
        """Component k is of `population[k]`, which is of the class `labels[population[k]]`."""
        objective = _Objective(self, start, population, labels, counts, pool, coordinates)
        return ascend(start, objective, total=self.plan.rows, steps=self.plan.steps, rate=self.plan.rate)


class _Objective:
    def __init__(
        self,
        contest: Contest,
        start: Mixture,
        population: np.ndarray,
        labels: np.ndarray,
        counts: Sequence[Counts],
        pool: Pool,
        coordinates: Coordinates,
    ) -> None:
        self.contest, self.population, self.labels, self.counts = contest, population, labels, counts
        self.coordinates, self.rng = coordinates, np.random.default_rng(SEED)
        self.within = Objective(pool, population, coordinates, contest.plan, self.rng)
        self.pool = replace(pool, weight=_at_sky_odds(pool, counts, coordinates) * contest.plan.rows / pool.weight.sum())
        self.pool = self.pool[self.pool.weight > 0]
        self.kind = self.pool.allowed.argmax(axis=1)
        self.near_i = [dim for dim, band in enumerate(coordinates.bands, 1) if 6500 < band.wavelength < 9500]
        is_distant = (coordinates.to_z(start.means[:, REDSHIFT]) > 2.8) & (labels[population] == 0)
        parts, self.part = np.unique(2 * population + is_distant, return_inverse=True)
        self.of_part, self.is_distant = parts // 2, parts % 2 == 1
        self.load = np.zeros(len(population))

    def __call__(self, mixture: Mixture, step: int) -> Statistics:
        if step % _STEPS_PER_CENSUS == 0:
            self.census = Census(mixture, self.coordinates, self.population, self.counts)
        if step % -(-self.contest.plan.steps // _ROUNDS) == 0:
            self.batches = self._hard_batches(mixture)
        rows, is_shown = next(self.batches)
        seen = self._blind(rows, is_shown)
        weights = self._contested(mixture, seen, self.kind[rows]) * (self.scale / self.pool.eagerness[rows, None])
        # Pairs of a row and a rival population, by systematic sampling.
        ends = weights.cumsum() * (self.contest.pairs / weights.sum())
        picks, repeats = np.unique(ends.searchsorted(np.arange(self.contest.pairs) + 0.999 * self.rng.random()), return_counts=True)
        places, rival = np.divmod(picks, len(self.labels))
        seen, rows, weights = seen[places], rows[places], repeats * (weights.sum() / self.contest.pairs)
        anchors = Observations(self.pool.truth[rows, self.within.anchor, None].astype(float), np.zeros((len(rows), 1)))

        sums, load, pliancy = self.within(mixture, step), 0.0, np.take(self.contest.pliancy, self.population)
        for sign, allowed in ((1, self.pool.allowed[rows]), (-1, np.eye(len(self.labels), dtype=bool)[rival])):
            found = self.within.sums(mixture, seen, sign * weights, allowed)
            load += abs(found.counts) * pliancy
            # The census replaces each population's own counts, so they are no part of the contest.
            self.within.add_marginal(found, mixture, anchors, -sign * weights * self.contest.marginal, allowed)
            for part, more in zip(sums[1:], found[1:], strict=True):
                part += (pliancy * more.T).T

        # A component's step is divided by the curvature that it meets, and not by its weight.
        self.load += (load - self.load) / min(step + 1, 20)
        number = mixture.weights * self.contest.plan.rows + 1
        gain = number / (np.take(self.contest.stiffness, self.population) * number + self.load)
        sums.counts[:] = gain * (sums.counts - sums.counts.sum() * mixture.weights)
        sums.pull[:] *= gain[:, None]
        sums.curvature[:] *= gain[:, None, None]
        return sums

    def _blind(self, rows: np.ndarray, is_shown: np.ndarray) -> Observations:
        return self.pool.seen(rows, is_shown & (np.arange(is_shown.shape[1]) != REDSHIFT))

    def _contested(self, mixture: Mixture, seen: Observations, kind: np.ndarray) -> np.ndarray:
        """(n, populations): each row's weight in the gradient against each rival."""
        labels, contest = self.labels, self.contest
        conditioner = Conditioner(
            mixture=mixture,
            population=self.part,
            class_of=labels[self.of_part],
            in_pdf=np.zeros(len(self.of_part), bool),
            classes=(),
            z_range=None,
            z_offset=1.0,
        )
        dims, magnitudes = self.coordinates.brightness(seen)
        by_part = conditioner.log_odds(seen, self.census.log_ratios_of(dims, magnitudes)[:, self.of_part])
        log_odds = np.logaddexp.reduceat(by_part, self.of_part.searchsorted(range(len(labels))), axis=1)
        # The rows have the sky's odds at each i magnitude, so only a row that shows about that can be judged.
        is_judged = np.isin(dims, self.near_i) & (seen.noise[np.arange(len(dims)), dims] < 0.1)
        by_class = np.logaddexp.reduceat(log_odds, labels.searchsorted(np.unique(labels)), axis=1)
        shares, own = np.exp(log_odds - by_class[:, labels]), labels[kind]
        chances = expit(by_class - np.take_along_axis(by_class, own[:, None], 1))
        chances[:, 0] *= (1 - chances[:, 0]) / (1 - chances[:, 0] + contest.hopeless)
        distant = np.exp(np.logaddexp.reduce(by_part[:, self.is_distant], axis=1) - by_class[:, 0])
        attention = 1 + (contest.attention - 1) * distant[:, None]
        is_sought = (own[:, None] == 0) | (labels == 0)
        return shares * (chances * contest.stakes[own])[:, labels] * np.where(is_sought, attention, 1.0) * is_judged[:, None]

    def _hard_batches(self, mixture: Mixture) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Most rows are never in doubt. They are shown seldom, and count for more when they are."""
        pool, plan, names = self.pool, self.contest.plan, self.coordinates.names
        doubt = np.zeros(len(pool))
        for bands in (("u", "g", "r", "i", "z"), ("decam_g", "decam_r", "decam_z", "w1", "w2")):
            dims = [REDSHIFT, *map(self.coordinates.dim, bands)]
            for rows in np.array_split(np.arange(len(pool)), 20):
                is_shown = np.isin(range(1 + len(names)), dims)[None]
                doubt[rows] += self._contested(mixture, self._blind(rows, is_shown), self.kind[rows]).sum(axis=1)
        usual = np.bincount(self.kind, pool.weight * doubt) / np.bincount(self.kind, pool.weight)
        self.pool = pool = replace(pool, eagerness=doubt + usual[self.kind])
        self.scale = pool.weight @ pool.eagerness / self.contest.candidates
        strata = self.kind * 100 + np.digitize(pool.truth[:, self.within.anchor], np.arange(12.0, 26.0))
        return plan.views.batches(pool, names, strata, self.contest.candidates, -(-plan.steps // _ROUNDS), self.rng)


def _at_sky_odds(pool: Pool, counts: Sequence[Counts], coordinates: Coordinates) -> np.ndarray:
    """Weights that leave the first population nearly as it is, and give the others their counts beside it."""

    def sky_over_pool(kind: int, magnitudes: np.ndarray) -> np.ndarray:
        own, centres = pool.truth[:, coordinates.dim(counts[kind].band)], _EDGES[1:] - 0.05
        held = gaussian_filter1d(np.histogram(own, _EDGES, weights=pool.weight * pool.allowed[:, kind])[0], 3)
        return np.exp(counts[kind].log_at(magnitudes)[0]) / np.interp(magnitudes, centres, held + 1e-3 * held.max())

    weight = pool.weight / sky_over_pool(0, pool.truth[:, coordinates.dim(counts[0].band)])
    for kind, own in enumerate(pool.allowed.T):
        weight[own] *= sky_over_pool(kind, pool.truth[own, coordinates.dim(counts[kind].band)])
    i = pool.truth[:, coordinates.dim(counts[0].band)]
    return weight * ((i > 13) & (i < 24.5))
