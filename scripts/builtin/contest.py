"""The last stage of the sky's fit: stars and galaxies compete with the quasars, at the sky's own odds.

A class that was fitted alone has tails that are nearly free, and stars or galaxies that outnumber quasars
a hundred to one would claim the quasars there. So each pair of classes gains the objective of a logistic
regression. Its gradient at a row is P(rival) times that of ln p(own class) - ln p(rival). The quasars are
the first class, and do not move: that would cost their redshifts more than it gains.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from agnz.mixture import Mixture, Observations, Statistics, ascend
from agnz.models.census import Census
from agnz.models.conditioning import Conditioner
from agnz.models.coordinates import REDSHIFT, Coordinates
from agnz.models.priors import Counts
from agnz.photometry import SDSS
from scripts.builtin.fit import SEED, Objective, Plan
from scripts.builtin.pool import LEGACY, Pool

_STEPS_PER_CENSUS, _ROUNDS = 25, 2
_EDGES, _JUDGED_SPAN = np.linspace(8.0, 28.0, 201), (13.0, 24.5)
_RARE_REDSHIFT = 2.8


@dataclass(frozen=True)
class Contest:
    """
    Attributes
    ----------
    plan
        For the objective within each class, which goes on beside the contest.
    counts, labels, stiffness
        Each population's number counts; its class; and how firmly that objective holds its components.
    stakes
        (classes, classes): the weight of each pair's regression.
    attention
        The stakes are this many times higher where a quasar would be a rare, distant one.
    hopeless
        A star or galaxy with odds worse than this against the quasars probably has bad photometry.
    candidates, pairs
        A step looks at so many rows, and learns from so many pairs of a row and a rival population.
    swelling
        A component that has grown by this factor is held back.
    """

    plan: Plan
    counts: Sequence[Counts]
    labels: np.ndarray
    stiffness: tuple[float, ...]
    stakes: np.ndarray
    attention: float = 8.0
    hopeless: float = 0.05
    candidates: int = 5000
    pairs: int = 2000
    swelling: float = 1.3

    def run(self, start: Mixture, population: np.ndarray, pool: Pool, coordinates: Coordinates) -> Mixture:
        """Component k is of `population[k]`. The quasars' come first."""
        is_moved = self.labels[population] > 0
        objective = _Objective(self, start[~is_moved], population, pool, coordinates)
        moved = start[is_moved].normalised()
        moved = ascend(moved, objective, total=self.plan.rows, steps=self.plan.steps, rate=self.plan.rate)
        return Mixture.concatenate(
            [start[~is_moved], moved.reweighted(np.log(start.weights[is_moved].sum()))]
        )


class _Objective:
    def __init__(
        self, contest: Contest, quasars: Mixture, population: np.ndarray, pool: Pool, coordinates: Coordinates
    ) -> None:
        self.contest, self.quasars, self.population = contest, quasars, population
        self.coordinates, self.rng = coordinates, np.random.default_rng(SEED)
        others = pool[pool.allowed[:, contest.labels > 0].any(axis=1)]
        self.within = Objective(others, population[len(quasars) :], coordinates, contest.plan, self.rng)
        weight, self.emphasis = _at_sky_odds(pool, contest.counts, coordinates)
        self.pool = replace(pool, weight=weight * contest.plan.rows / others.weight.sum())[weight > 0]
        self.kind = self.pool.allowed.argmax(axis=1)
        self.near_i = [dim for dim, band in enumerate(coordinates.bands, 1) if 6500 < band.wavelength < 9500]
        # A part is a population's rare components, or its others.
        is_rare = coordinates.to_z(quasars.means[:, REDSHIFT]) > _RARE_REDSHIFT
        parts = 2 * population + np.pad(is_rare, (0, len(population) - len(quasars)))
        parts, self.part = np.unique(parts, return_inverse=True)
        self.of_part, self.is_rare = parts // 2, parts % 2 == 1
        self.load = np.zeros(len(population) - len(quasars))

    def __call__(self, mixture: Mixture, step: int) -> Statistics:
        contest, whole = self.contest, Mixture.concatenate([self.quasars, mixture])
        if step == 0:
            self.widths = np.maximum(_widths(mixture), np.quantile(_widths(mixture), 0.7))
        if step % _STEPS_PER_CENSUS == 0:
            self.census = Census(whole, self.coordinates, self.population, contest.counts)
        conditioner = Conditioner(
            mixture=whole,
            population=self.part,
            class_of=contest.labels[self.of_part],
            in_pdf=np.zeros(len(self.of_part), bool),
            classes=(),
            z_range=None,
            z_offset=self.coordinates.z_offset,
        )
        if step % -(-contest.plan.steps // _ROUNDS) == 0:
            self.batches = self._doubtful_batches(conditioner)
        rows, is_shown = next(self.batches)
        seen = self._blind(rows, is_shown)
        weights = self._stakes(conditioner, seen, rows) * (self.scale / self.pool.eagerness[rows, None])
        # Systematic sampling.
        marks = (np.arange(contest.pairs) + 0.999 * self.rng.random()) * (weights.sum() / contest.pairs)
        picks, repeats = np.unique(weights.cumsum().searchsorted(marks), return_counts=True)
        places, rival = np.divmod(picks, len(contest.labels))
        weights = repeats * (weights.sum() / contest.pairs)

        sums, load = self.within(mixture, step), 0.0
        for sign, kind in ((1, self.kind[rows[places]]), (-1, rival)):
            own = contest.labels[kind] > 0
            allowed = np.eye(len(contest.labels), dtype=bool)[kind[own]]
            found = self.within.sums(mixture, seen[places[own]], sign * weights[own], allowed)
            load += abs(found.counts)
            # The census replaces each population's own counts, so they are no part of the contest.
            i = self.pool.truth[rows[places[own]], self.within.anchor, None].astype(float)
            self.within.add_marginal(found, mixture, Observations(i, 0 * i), -sign * weights[own], allowed)
            sums = Statistics.total([sums, found])

        # A component's step is divided by the curvature that it meets, and not by its weight.
        self.load += (load - self.load) / min(step + 1, 20)
        number = mixture.weights * contest.plan.rows + 1
        gain = number / (np.take(contest.stiffness, self.within.population) * number + self.load)
        # Left to itself, a component that takes in wild rows grows until it would explain anything.
        is_swollen = _widths(mixture) > contest.swelling * self.widths
        sums.curvature[is_swollen] -= (0.3 * number / gain)[is_swollen, None, None] * np.linalg.inv(
            mixture.covariances[is_swollen]
        )
        sums.counts[:] = gain * (sums.counts - sums.counts.sum() * mixture.weights)
        sums.pull[:] *= gain[:, None]
        sums.curvature[:] *= gain[:, None, None]
        return sums

    def _blind(self, rows: np.ndarray, is_shown: np.ndarray) -> Observations:
        return self.pool.seen(rows, is_shown & (np.arange(is_shown.shape[1]) != REDSHIFT))

    def _stakes(self, conditioner: Conditioner, seen: Observations, rows: np.ndarray) -> np.ndarray:
        """(n, populations): each row's weight in the gradient against each rival."""
        contest, labels = self.contest, self.contest.labels
        dims, magnitudes = self.coordinates.brightness(seen)
        by_part = conditioner.log_odds(seen, self.census.log_ratios_of(dims, magnitudes)[:, self.of_part])
        by_population = np.logaddexp.reduceat(by_part, self.of_part.searchsorted(range(len(labels))), axis=1)
        by_class = np.logaddexp.reduceat(by_population, labels.searchsorted(np.unique(labels)), axis=1)
        own = labels[self.kind[rows], None]
        chances = expit(by_class - np.take_along_axis(by_class, own, 1))
        chances[:, 0] *= (1 - chances[:, 0]) / (1 - chances[:, 0] + contest.hopeless)
        rare = np.exp(by_part[:, self.is_rare] - by_class[:, :1]).sum(axis=1, keepdims=True)
        attention = 1 + (contest.attention - 1) * rare * ((own == 0) | (labels == 0))
        # The odds stay the sky's only if a row's emphasis depends on nothing but what it shows.
        is_infrared = (dims == self.coordinates.dim("w1")) & (magnitudes > 15.5) & (magnitudes < 19)
        is_judged = (np.isin(dims, self.near_i) | is_infrared) & (
            seen.noise[np.arange(len(dims)), dims] < 0.1
        )
        shown, true = np.nan_to_num(magnitudes) + is_infrared, self.pool.truth[rows, self.within.anchor]
        attention *= (is_judged * np.minimum(self.emphasis(shown) / self.emphasis(true), 10))[:, None]
        shares = np.exp(by_population - by_class[:, labels])
        return shares * (chances * contest.stakes[own[:, 0]])[:, labels] * attention

    def _doubtful_batches(self, conditioner: Conditioner) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Most rows are never in doubt. They are shown seldom, and count for more when they are."""
        pool, contest, names = self.pool, self.contest, self.coordinates.names
        doubt = np.zeros(len(pool))
        for bands in (SDSS, (*LEGACY, "w1", "w2")):
            for rows in np.array_split(np.arange(len(pool)), 20):
                seen = self._blind(rows, np.isin(["", *names], bands)[None])
                doubt[rows] += self._stakes(conditioner, seen, rows).sum(axis=1)
        usual = np.bincount(self.kind, pool.weight * doubt) / np.bincount(self.kind, pool.weight)
        self.pool = pool = replace(pool, eagerness=doubt + usual[self.kind])
        self.scale = pool.weight @ pool.eagerness / contest.candidates
        strata = self.kind * 100 + np.digitize(pool.truth[:, self.within.anchor], np.arange(12.0, 26.0))
        steps = -(-contest.plan.steps // _ROUNDS)
        return contest.plan.views.batches(pool, names, strata, contest.candidates, steps, self.rng)


def _widths(mixture: Mixture) -> np.ndarray:
    """The scatter of each component's colours."""
    covariances = mixture.covariances[:, 1:, 1:]
    return np.sqrt(np.diagonal(covariances, axis1=1, axis2=2).mean(axis=1) - covariances.mean(axis=(1, 2)))


def _at_sky_odds(
    pool: Pool, counts: Sequence[Counts], coordinates: Coordinates
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Weights that follow the counts, times an emphasis by magnitude that leaves the quasars' alone."""
    magnitudes, centres = [pool.truth[:, coordinates.dim(each.band)] for each in counts], _EDGES[1:] - 0.05

    def pool_over_sky(kind: int) -> Callable[[np.ndarray], np.ndarray]:
        held = np.histogram(magnitudes[kind], _EDGES, weights=pool.weight * pool.allowed[:, kind])[0]
        ratio = (gaussian_filter1d(held, 3) + 1e-3 * held.max()) / np.exp(counts[kind].log_at(centres)[0])
        return partial(np.interp, xp=centres, fp=ratio)

    ratios = np.transpose([pool_over_sky(kind)(own) for kind, own in enumerate(magnitudes)])
    is_judged = (magnitudes[0] > _JUDGED_SPAN[0]) & (magnitudes[0] < _JUDGED_SPAN[1])
    return pool.weight * ratios[:, 0] / ratios[pool.allowed] * is_judged, pool_over_sky(0)
