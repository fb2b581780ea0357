"""One mixture over redshift and every filter: EM in a few bands, then a fit for prediction in all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.core.threads import map_ranges
from agnz.mixture import (
    Mixture,
    Observations,
    Settings,
    Statistics,
    WeightedRows,
    ascend,
    clustered_start,
    condition,
    distil,
    expectation,
    run_em,
)
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage, misfit
from agnz.photometry import BANDS
from scripts.builtin.pool import Pool, Views
from scripts.builtin.spectra import FILTERS

_START_ROWS, _ROWS_PER_COMPONENT, _EM_PASSES = 20_000, 500, 12
# A component's covariance starts as if this many more rows had the typical one of its population.
_TYPICAL_ROWS = 25.0
SEED = 0
# Components are compared in these bands, and only beyond these magnitudes, when near copies are joined.
_BLUR = dict.fromkeys(["u", "g", "r", "i", "z", "w1", "w2"], 0.03) | dict.fromkeys(
    ["w3", "w4", "radio", "spectral_index"], 0.3
)
_NEGLIGIBLE, _ANCHOR_STEPS = 1e-4, 10
# POOR_FIT marks what fits worse than all but this share of the real rows, and by at least this many sigma.
_POOR_FIT_SHARE, _LEAST_POOR_FIT = 0.003, 2.0
# Magnitudes of extra scatter for a filter with fewer real rows than this. Hiding Pan-STARRS sized it.
_UNTESTED_SCATTER, _FEWEST_REAL_ROWS = 0.04, 50


@dataclass(frozen=True)
class Plan:
    """How to fit some of a pool's populations.

    Attributes
    ----------
    components, focus
        By the population's place in the pool. With a focus of 0 the fit follows the density of the rows, and
        with 1 only what tells their redshifts and populations apart.
    rows
        What the pool is worth in independent rows, beside the one row that holds a covariance to its start.
    ballast
        The weights follow the density of the rows by this much more, so none is parked where no row is.
    kin
        (populations, populations): those that the fit tells apart. By default, all.
    anchor
        A band in which each population's counts are held true.
    """

    components: Mapping[int, int]
    focus: Mapping[int, float]
    start_bands: Sequence[str]
    views: Views
    members: int
    steps: int
    batch: int
    rows: float
    rate: float = 1.0
    emphasis: float = 1.0
    plain_steps: int = 25
    ballast: float = 0.0
    kin: np.ndarray | None = None
    anchor: str | None = None
    anchoring: float = 1.0


class Fitted(NamedTuple):
    """A mixture whose weights are those of the pool; and each component's population and member."""

    mixture: Mixture
    population: np.ndarray
    member: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Fitted]) -> Fitted:
        mixtures, *labels = zip(*parts, strict=True)
        return cls(Mixture.concatenate(mixtures), *map(np.concatenate, labels))

    def distilled(self, sizes: Mapping[int, int], coordinates: Coordinates) -> Fitted:
        """With each population's near copies joined, down to its size. The members are lost."""
        blur = np.array([0.0, *(_BLUR.get(name, np.inf) ** 2 for name in coordinates.names)])
        present = np.unique(self.population)
        parts = [
            distil(self.mixture[self.population == k], sizes.get(k, len(self.mixture)), blur) for k in present
        ]
        population = np.repeat(present, list(map(len, parts)))
        return Fitted(Mixture.concatenate(parts), population, 0 * population)


def fit_members(pool: Pool, coordinates: Coordinates, plan: Plan) -> Fitted:
    """The average of fits from different starts."""
    population = np.repeat(list(plan.components), list(plan.components.values()))
    pool = pool[pool.allowed[:, population].any(axis=1)]
    total = pool.weight.sum()

    def fit_member(member: int, _: int) -> Fitted:
        rng = np.random.default_rng([SEED, member])
        dims = [REDSHIFT, *map(coordinates.dim, plan.start_bands)]
        start = Mixture.concatenate(
            [_start(pool, k, size, dims, plan, rng) for k, size in plan.components.items()]
        )
        objective = Objective(pool, population, coordinates, plan, rng)
        mixture = ascend(start.normalised(), objective, total=plan.rows, steps=plan.steps, rate=plan.rate)
        return Fitted(
            mixture.reweighted(np.log(total / plan.members)), population, np.full(len(start), member)
        )

    return Fitted.concatenate(map_ranges(fit_member, plan.members, 1))


def _start(
    pool: Pool, population: int, size: int, dims: list[int], plan: Plan, rng: np.random.Generator
) -> Mixture:
    """EM in `dims`, then each component's moments in all dimensions, from the completed rows."""
    weights = pool.weight * pool.allowed[:, population] / pool.allowed.sum(axis=1) ** 2
    chances = weights * pool.eagerness
    rows = rng.choice(len(pool), min(_START_ROWS, _ROWS_PER_COMPONENT * size), p=chances / chances.sum())
    truth = pool.truth[rows].astype(float)
    if np.isnan(truth[:, REDSHIFT]).all():
        truth[:, REDSHIFT] = rng.normal(0, 0.01, len(rows))
        emphasis = 0.0
    else:
        emphasis = plan.emphasis
    # Components are shared out by how often rows are shown, and the later steps give them their weights.
    points = Observations(
        truth[:, dims], np.full((len(rows), len(dims)), 0.02**2) * np.not_equal(dims, REDSHIFT)
    )
    if not emphasis:
        points.values[:, 0] = np.nan
    sample = WeightedRows(points, np.ones(len(rows)))
    start = clustered_start(sample, size, rng, emphasis=emphasis * np.equal(dims, REDSHIFT))
    typical = np.einsum("k,kij->ij", start.weights, start.covariances)
    settings = Settings(
        truth[:, dims].std(axis=0), _EM_PASSES, 0.0, 2500, 0.5 * typical, 5.0, negligible=_NEGLIGIBLE
    )
    shares = condition(run_em(start, sample, settings, rng).mixture, points).weights + 1e-12

    weighted = shares / pool.eagerness[rows, None]
    means = weighted.T @ truth / weighted.sum(axis=0)[:, None]
    spreads = np.empty((size, truth.shape[1], truth.shape[1]))
    for k in range(size):
        own = shares[:, k] > 1e-3 * shares[:, k].max()
        centred = truth[own] - means[k]
        spreads[k] = centred.T * weighted[own, k] @ centred / weighted[own, k].sum()
    number = np.minimum(shares.sum(axis=0), shares[np.unique(rows, return_index=True)[1]].sum(axis=0))
    trust = (number / (number + _TYPICAL_ROWS))[:, None, None]
    spreads = (
        trust * spreads
        + (1 - trust) * np.average(spreads, axis=0, weights=number)
        + 1e-5 * np.eye(truth.shape[1])
    )
    total = (pool.weight * pool.allowed[:, population] / pool.allowed.sum(axis=1)).sum()
    return Mixture.from_weights(total * weighted.sum(axis=0) / weighted.sum(), means, spreads)


class Objective:
    """The gradient of ln p(redshift, population, photometry) - focus x ln p(photometry), by batches."""

    def __init__(
        self,
        pool: Pool,
        population: np.ndarray,
        coordinates: Coordinates,
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        self.pool, self.population, self.plan = pool, population, plan
        kinds, total = pool.allowed.argmax(axis=1), pool.weight.sum()
        self.focus = np.array([plan.focus.get(k, 1.0) for k in range(pool.allowed.shape[1])])[kinds]
        self.scale = plan.rows / total * (pool.weight @ pool.eagerness) / plan.batch
        strata = np.zeros(len(pool), np.intp)
        if plan.anchor:
            self.anchor, strata = coordinates.dim(plan.anchor), kinds
            steps = np.rint(pool.truth[:, self.anchor] * _ANCHOR_STEPS).astype(np.intp)
            keys, place = np.unique([kinds, steps], axis=1, return_inverse=True)
            self.cells = Observations(keys[1][:, None] / _ANCHOR_STEPS, np.zeros((keys.shape[1], 1)))
            self.numbers = np.bincount(place, pool.weight) * plan.rows / total * plan.anchoring
            self.cell_populations = np.eye(pool.allowed.shape[1], dtype=bool)[keys[0]]
        self.batches = plan.views.batches(pool, coordinates.names, strata, plan.batch, plan.steps, rng)

    def __call__(self, mixture: Mixture, step: int) -> Statistics:
        rows, is_shown = next(self.batches)
        seen, allowed = self.pool.seen(rows, is_shown), self.pool.allowed[rows]
        weights = self.scale / self.pool.eagerness[rows]
        sums = self.sums(mixture, seen, weights, allowed)
        # The first steps are plain EM, which brings the simulated start round to the real rows.
        if step < self.plan.plain_steps:
            return sums
        seen.values[:, REDSHIFT] = np.nan
        blind = Observations(seen.values, seen.noise, seen.is_limit)
        rivals = allowed @ self.plan.kin if self.plan.kin is not None else np.ones_like(allowed)
        unaware = self.sums(mixture, blind, self.focus[rows] * weights, rivals)
        sums.counts[:] -= unaware.counts * (1 - self.plan.ballast)
        sums.pull[:] -= unaware.pull
        sums.curvature[:] -= unaware.curvature
        if self.plan.anchor:
            self.add_marginal(sums, mixture, self.cells, self.numbers, self.cell_populations)
        return sums

    def sums(
        self, mixture: Mixture, rows: Observations, weights: np.ndarray, allowed: np.ndarray
    ) -> Statistics:
        """The E step, with each row among its `allowed` populations."""
        factors = np.where(allowed, 0.0, -np.inf)
        return expectation(
            mixture, rows, weights, negligible=_NEGLIGIBLE, population=self.population, log_factors=factors
        )

    def add_marginal(
        self, sums: Statistics, mixture: Mixture, rows: Observations, weights: np.ndarray, allowed: np.ndarray
    ) -> None:
        """Add the statistics of rows that have the anchor band alone."""
        held = self.sums(mixture.marginal([self.anchor]), rows, weights, allowed)
        sums.counts[:] += held.counts
        sums.pull[:, self.anchor] += held.pull[:, 0]
        sums.curvature[:, self.anchor, self.anchor] += held.curvature[:, 0, 0]


def widened_where_untested(mixture: Mixture, pool: Pool) -> Mixture:
    is_untested = pool.is_real[pool.fold >= 0].sum(axis=0) < _FEWEST_REAL_ROWS
    is_untested[1 + len(FILTERS) :] = False
    covariances = mixture.covariances + np.diag(is_untested * _UNTESTED_SCATTER**2)
    return Mixture(mixture.log_weights, mixture.means, covariances)


def coverage_of(
    pool: Pool, coordinates: Coordinates, mixture: Mixture, anchors: Sequence[str] = ()
) -> Coverage:
    real = pool[np.flatnonzero(pool.fold >= 0)[:: max(len(pool) // 30_000, 1)]]
    low, high = np.nanquantile(real.truth, [2e-4, 1 - 2e-4], axis=0).astype(float)
    is_shown = real.is_real & (np.arange(mixture.dims) != REDSHIFT)
    seen = real.seen(np.arange(len(real)), is_shown)
    misfits = misfit(seen, condition(mixture, seen, components=False).chi2)
    worst = max(float(np.quantile(misfits, 1 - _POOR_FIT_SHARE)), _LEAST_POOR_FIT)
    # A radio flux says next to nothing without photometry beside it.
    is_light = [False, *(BANDS[name].survey not in (None, "radio") for name in coordinates.names)]
    return Coverage(low, high, np.array(is_light), np.isin(["", *coordinates.names], anchors), worst)
