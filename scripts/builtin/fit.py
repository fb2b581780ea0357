"""One mixture over redshift and every filter: EM in a few bands, then a fit for prediction in all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.threads import map_ranges
from agnz.mixture import Mixture, Observations, Settings, Statistics, WeightedRows, ascend, clustered_start, condition, expectation, run_em
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage, misfit
from agnz.photometry import BANDS
from scripts.builtin.pool import Pool, Views

_START_ROWS, _ROWS_PER_COMPONENT, _EM_PASSES = 20_000, 500, 12
# A component's covariance starts as if this many more rows had the typical one of its population.
_TYPICAL_ROWS = 25.0
_NEGLIGIBLE = 1e-4
# POOR_FIT marks what fits worse than all but this share of the real rows, and by at least this many sigma.
_POOR_FIT_SHARE, _LEAST_POOR_FIT = 0.003, 2.0
# Magnitudes of extra scatter for a filter that no real row has. The trials that leave a survey out size it.
UNTESTED_SCATTER = 0.02


@dataclass(frozen=True)
class Plan:
    """`components` is by population. `anchor` is a band whose counts in each population are held true."""

    components: Mapping[str, int]
    start_bands: Sequence[str]
    views: Views
    members: int
    steps: int
    batch: int
    focus: float
    rate: float = 1.0
    rows: float = 10_000.0
    prior_rows: float = 1.0
    emphasis: float = 1.0
    haste: float = 1.0
    jitter: float = 0.1
    anchor: str | None = None
    seed: int = 0


def fit_members(pool: Pool, coordinates: Coordinates, plan: Plan) -> tuple[Mixture, np.ndarray, np.ndarray]:
    """The average of the members; and each component's population and member."""
    population = np.repeat(np.arange(len(plan.components)), list(plan.components.values()))

    def fit_member(member: int, _: int) -> Mixture:
        rng = np.random.default_rng([plan.seed, member])
        dims = [REDSHIFT, *map(coordinates.dim, plan.start_bands)]
        starts = [_start(pool, k, size, dims, plan, rng) for k, size in enumerate(plan.components.values())]
        return _refine(Mixture.concatenate(starts).normalised(), population, pool, coordinates, plan, rng)

    mixture = Mixture.concatenate(map_ranges(fit_member, plan.members, 1)).normalised()
    is_untested = ~pool.is_real[pool.fold >= 0].any(axis=0)
    mixture.covariances[:] += np.diag(is_untested * UNTESTED_SCATTER**2)
    return mixture, np.tile(population, plan.members), np.repeat(np.arange(plan.members), len(population))


def _start(pool: Pool, population: int, size: int, dims: list[int], plan: Plan, rng: np.random.Generator) -> Mixture:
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
    points = Observations(truth[:, dims], np.full((len(rows), len(dims)), 0.02**2) * np.not_equal(dims, REDSHIFT))
    if not emphasis:
        points.values[:, 0] = np.nan
    sample = WeightedRows(points, np.ones(len(rows)))
    start = clustered_start(sample, size, rng, emphasis=emphasis * np.equal(dims, REDSHIFT))
    typical = np.einsum("k,kij->ij", start.weights, start.covariances)
    settings = Settings(truth[:, dims].std(axis=0), _EM_PASSES, 0.0, 2500, 0.5 * typical, 5.0, negligible=_NEGLIGIBLE)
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
    spreads = trust * spreads + (1 - trust) * np.average(spreads, axis=0, weights=number) + 1e-5 * np.eye(truth.shape[1])
    total = (pool.weight * pool.allowed[:, population] / pool.allowed.sum(axis=1)).sum()
    return Mixture.from_weights(total * weighted.sum(axis=0) / weighted.sum(), means, spreads)


def _refine(start: Mixture, population: np.ndarray, pool: Pool, coordinates: Coordinates, plan: Plan, rng: np.random.Generator) -> Mixture:
    """Raise ln p(redshift, population, photometry) - focus x ln p(photometry), over the plan's views."""
    strata = np.zeros(len(pool), np.intp)
    if plan.anchor:
        anchor = coordinates.dim(plan.anchor)
        strata = pool.allowed.argmax(axis=1) * 64 + (2 * pool.truth[:, anchor]).clip(0, 63).astype(np.intp)
        shape = len(plan.components), 200
        numbers = np.histogram2d(pool.allowed.argmax(axis=1), pool.truth[:, anchor], shape, [(0, shape[0]), (8, 28)], weights=pool.weight)[0].ravel()
        numbers *= plan.rows / pool.weight.sum()
        values = np.tile(np.linspace(8.05, 27.95, shape[1]), shape[0])[:, None]
        cells, ruled_out = Observations(values, 0 * values), np.where(np.eye(shape[0]), 0.0, -np.inf).repeat(shape[1], axis=0)
    jitter = np.full(len(start), plan.jitter**2)
    batches = plan.views.batches(pool, coordinates.names, strata, plan.batch, plan.steps, rng)
    scale = plan.rows / plan.batch * np.average(pool.eagerness, weights=pool.weight)

    def statistics(mixture: Mixture, step: int) -> Statistics:
        rows, is_shown = next(batches)
        seen, weights = pool.seen(rows, is_shown), scale / pool.eagerness[rows]
        labels = {"population": population, "log_factors": np.where(pool.allowed[rows], 0.0, -np.inf)}
        terms = [expectation(mixture, seen, weights, negligible=_NEGLIGIBLE, **labels)]
        # The first steps are plain EM, which brings the simulated start round to the real rows.
        if focus := plan.focus * np.clip(step / plan.steps * 20 - 1, 0, 1):
            blind = replace(seen, values=np.where(np.arange(seen.dims) == REDSHIFT, np.nan, seen.values))
            terms.append(expectation(mixture, blind, -focus * weights, negligible=_NEGLIGIBLE))
        sums = Statistics.total(terms)
        if focus and plan.anchor:
            own = expectation(mixture.marginal([anchor]), cells, focus * numbers, population=population, log_factors=ruled_out)
            sums.counts[:] += own.counts
            sums.pull[:, anchor] += own.pull[:, 0]
            sums.curvature[:, anchor, anchor] += own.curvature[:, 0, 0]
        if focus and plan.haste > 1:
            # A heavy component's gradient comes from the few rows at its edge, so it can take longer steps.
            number = mixture.weights * plan.rows + plan.prior_rows
            jitter[:] += 0.05 * (np.vecdot(sums.pull, np.matvec(mixture.covariances, sums.pull)) / number**2 - jitter)
            gain = np.clip(plan.jitter / np.sqrt(jitter), 1, plan.haste)
            expected = sums.counts.sum() * mixture.weights
            sums.counts[:] = expected + gain * (sums.counts - expected)
            sums.pull[:] *= gain[:, None]
            sums.curvature[:] *= gain[:, None, None]
        return sums

    return ascend(start, statistics, total=plan.rows, steps=plan.steps, rate=plan.rate, prior_rows=plan.prior_rows)


def coverage_of(pool: Pool, coordinates: Coordinates, mixture: Mixture, anchors: Sequence[str] = ()) -> Coverage:
    real = pool[np.flatnonzero(pool.fold >= 0)[:: max(len(pool) // 30_000, 1)]]
    low, high = np.nanquantile(real.truth, [2e-4, 1 - 2e-4], axis=0).astype(float)
    is_shown = real.is_real & (np.arange(mixture.dims) != REDSHIFT)
    seen = real.seen(np.arange(len(real)), is_shown)
    misfits = misfit(seen, condition(mixture, seen, components=False).chi2)
    worst = max(float(np.quantile(misfits, 1 - _POOR_FIT_SHARE)), _LEAST_POOR_FIT)
    # A radio flux says next to nothing without photometry beside it.
    is_light = [False, *(BANDS[name].survey not in (None, "radio") for name in coordinates.names)]
    return Coverage(low, high, np.array(is_light), np.isin(["", *coordinates.names], anchors), worst)
