"""One mixture over redshift and photometry for all classes: EM, then refinement, in several members."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.threads import map_ranges
from agnz.mixture import (
    Mixture,
    Observations,
    Refinement,
    Settings,
    Stratum,
    WeightedRows,
    clustered_start,
    condition,
    expectation,
    refine,
    rough_gaussian,
    run_em,
    spread_of,
    thinned,
)
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage, misfit
from agnz.models.trained import STELLAR_REDSHIFT
from agnz.photometry import Band, Photometry
from agnz.training.data import TrainingRows
from agnz.training.recipe import Recipe

type Step = Callable[[], object]

_EM_BATCH, _EM_STEPS = 2000, 60
# Few rows take few steps, before the fit follows their noise. Many take short ones, to average the batches'.
_ROWS, _STEPS, _RATES = (100, 10_000, 100_000, 1_000_000), (3, 300, 380, 1000), (1.0, 1.0, 0.4, 0.3)
# Each covariance is drawn towards this share of its class's typical one, as if by this many rows.
_PRIOR_SHARE, _PRIOR_ROWS = 0.5, 5.0
# The shares of rows that lose a whole survey or lose bands at random in refinement, and of those bands.
_SURVEY_GAPS, _SPARSE_ROWS, _BAND_GAPS = 0.25, 0.1, 0.35
# A group of rows whose class fractions are all within `_ALIKE` of the whole's stays with the rest.
_MOST_STRATA, _SMALLEST_STRATUM, _ALIKE = 8, 30, 0.15
MOST_DOUBLINGS, _MOST_SIZING_ROWS, _MOST_COMPONENTS, _ROWS_PER_COMPONENT = 4, 100_000, 160, 30
# A doubling of the components must gain this much in ln p(redshift, class | photometry) for each row, and
# this much for each component. Averaging the members makes up a smaller gain, at far less cost.
_WORTHWHILE, _WORTHWHILE_EACH = 0.005, 1e-4
# POOR_FIT marks what fits worse than all but this share of the training rows, and by this many sigma.
_POOR_FIT_SHARE, _LEAST_POOR_FIT = 0.005, 1.5


@dataclass(frozen=True)
class Problem:
    """Rows in the mixture's coordinates."""

    coordinates: Coordinates
    classes: tuple[str, ...]
    has_redshift: Bools
    sample: WeightedRows
    allowed: Bools  # (n, classes)

    @classmethod
    def of(
        cls, rows: TrainingRows, coordinates: Coordinates, classes: tuple[str, ...], has_redshift: Bools
    ) -> Problem:
        allowed = rows.allowed(classes)
        z = np.where(allowed[:, has_redshift].any(axis=1), rows.z, np.nan)
        allowed[np.ix_(np.isfinite(z), ~has_redshift)] = False
        sample = WeightedRows(coordinates.observe(rows.photometry, z), rows.weight)
        return cls(coordinates, classes, has_redshift, sample, allowed)

    def __len__(self) -> int:
        return len(self.allowed)

    def __getitem__(self, rows: Any) -> Problem:
        return replace(self, sample=self.sample.take(rows), allowed=self.allowed[rows])

    @property
    def is_light(self) -> Bools:
        """Which dimensions are magnitudes, from the ultraviolet to the infrared."""
        return np.array(
            [False, *(not band.is_feature and band.survey != "radio" for band in self.coordinates.bands)]
        )

    def hiding(self, dims: Sequence[int]) -> Problem:
        return replace(
            self, sample=WeightedRows(without(self.sample.observations, dims), self.sample.weights)
        )

    def labelled(self, labels: Ints) -> WeightedRows:
        """The rows, each limited to the components of its possible classes."""
        keys = self.allowed @ (1 << np.arange(len(self.classes)))
        _, first, subset = np.unique(keys, return_index=True, return_inverse=True)
        members = np.full((len(first), len(labels)), -1)
        for row, allowed in zip(members, self.allowed[first], strict=True):
            row[: allowed[labels].sum()] = np.flatnonzero(allowed[labels])
        return WeightedRows(
            replace(self.sample.observations, subset=subset, members=members), self.sample.weights
        )

    def class_probabilities(self, mixture: Mixture, labels: Ints) -> Floats:
        """(n, classes), given each row's photometry, redshift and label."""
        log_odds, rows = np.full(self.allowed.shape, -np.inf), self.sample.observations
        for k in np.unique(labels):
            log_odds[:, k] = condition(mixture[labels == k], rows, components=False).log_density
        log_odds[~self.allowed] = -np.inf
        return np.asarray(np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=1, keepdims=True)))

    def with_classes(self, rows: Bools, chances: Floats, seed: int) -> Problem:
        """These rows, each in one class that is drawn with its (rows, classes) `chances`."""
        allowed = self.allowed.copy()
        allowed[rows] = np.random.default_rng(seed).multinomial(
            1, chances / chances.sum(axis=1, keepdims=True)
        )
        return replace(self, allowed=allowed)

    def log_score(self, mixture: Mixture, labels: Ints) -> float:
        """The mean of ln p(redshift, class | photometry)."""
        blind = without(self.sample.observations, [REDSHIFT])
        joint = condition(mixture, self.labelled(labels).observations, components=False).log_density
        score = joint - condition(mixture, blind, components=False).log_density
        # One wild row should not choose the model.
        return float(np.average(np.maximum(score, -15.0), weights=self.sample.weights))


def without(rows: Observations, dims: Sequence[int]) -> Observations:
    return replace(rows, values=np.where(np.isin(np.arange(rows.dims), dims), np.nan, rows.values))


def classes_with_redshifts(rows: TrainingRows, classes: tuple[str, ...]) -> Bools:
    """Judged on the rows that are surely of a class, if there are any."""
    allowed, found = rows.allowed(classes), []
    for name, may_be in zip(classes, allowed.T, strict=True):
        is_sure = may_be & (allowed.sum(axis=1) == 1)
        known = rows.z[(is_sure if is_sure.any() else may_be) & np.isfinite(rows.z)]
        found.append(name != "star" and len(known) > 0 and np.median(known) > STELLAR_REDSHIFT)
    return np.array(found)


def softening(band: Band, photometry: Photometry) -> float:
    """About half the noise on a faint source."""
    if band.is_feature:
        return 1.0
    if band.softening or band.noise:
        return band.softening or band.noise / 2
    place = photometry.index(band.name)
    flux, error = photometry.flux[place], photometry.error[place]
    is_faint = flux <= np.nanquantile(flux, 0.05)
    return float(max(np.median(error[is_faint]) / 2, 1e-3 * np.median(abs(flux[is_faint])), 1e-12))


def share_out(problem: Problem, components: int | Mapping[str, int]) -> Ints:
    """The class of each component. A total is shared by the square root of the classes' sizes."""
    if isinstance(components, Mapping):
        given = {name.lower(): size for name, size in components.items()}
        if given.keys() != set(problem.classes):
            raise AgnzError(
                f"components must name each of {', '.join(problem.classes)}, not {', '.join(given)}"
            )
        sizes = np.array([given[name] for name in problem.classes])
    else:
        roots = np.sqrt((problem.allowed / problem.allowed.sum(axis=1, keepdims=True)).sum(axis=0))
        sizes = np.maximum(np.rint(components * roots / roots.sum()), 1).astype(int)
    for name, size, count in zip(problem.classes, sizes, problem.allowed.sum(axis=0), strict=True):
        if size > count:
            raise AgnzError(
                f"the class {name} has more components ({size}) than rows to fit ({count}); "
                f"lower {option('components')}"
            )
    return np.repeat(np.arange(len(sizes)), sizes)


def fewest_components(rows: int) -> int:
    """A few held-out rows often favour too few components, which costs far more than a few too many."""
    return round(0.8 * math.cbrt(min(rows, _MOST_SIZING_ROWS)))


def choose_components(problem: Problem, is_held: Bools, rng: np.random.Generator, on_try: Step) -> int:
    """Double the components while that improves the predictions for the rows that are held out."""
    is_used = rng.random(len(problem)) < _MOST_SIZING_ROWS / len(problem)
    fitted, held_out = problem[is_used & ~is_held], problem[is_used & is_held]
    fewest = fewest_components(int(is_used.sum()))
    best, best_score = fewest, -np.inf
    if not len(held_out) or not fitted.allowed.any(axis=0).all():
        return best
    for components in (fewest << doublings for doublings in range(MOST_DOUBLINGS)):
        if _ROWS_PER_COMPONENT * components > len(fitted) or components > _MOST_COMPONENTS:
            break
        labels = share_out(fitted, components)
        score = held_out.log_score(fit_by_em(fitted, labels, rng), labels)
        on_try()
        if score < best_score + max(_WORTHWHILE, _WORTHWHILE_EACH * components):
            break
        best, best_score = components, score
    return best


def fit_by_em(problem: Problem, labels: Ints, rng: np.random.Generator) -> Mixture:
    """A mixture whose component k is of the class `labels[k]`."""
    sample, starts, priors = problem.sample, [], []
    overall = rough_gaussian(thinned(sample, rng))
    for k, size in zip(*np.unique(labels, return_counts=True), strict=True):
        # Rows that surely belong to the class decide where it starts.
        certainty = problem.allowed[:, k] / problem.allowed.sum(axis=1) ** 2
        own = thinned(
            WeightedRows(sample.observations, sample.weights * certainty), rng, max(2000, 60 * size)
        )
        start = clustered_start(own, size, rng, emphasis=np.eye(sample.observations.dims)[REDSHIFT])
        # In a band that none of its rows has, a class looks like the rest.
        unseen = np.flatnonzero(np.isnan(own.observations.values).all(axis=0))
        start.means[:, unseen] = overall.means[:, unseen]
        start.covariances[:, unseen, unseen] += overall.covariances[:, unseen, unseen]
        starts.append(start.reweighted(np.log(sample.weights @ certainty)))
        priors += [_PRIOR_SHARE * np.einsum("k,kij->ij", start.weights, start.covariances)] * size
    batch = max(_EM_BATCH, 50 * len(labels))
    rows = thinned(problem.labelled(labels), rng, _EM_STEPS * batch // 2)
    passes = -(-_EM_STEPS * batch // max(len(rows.weights), batch))
    settings = Settings(
        spread_of(overall), passes, 0.0, batch, np.array(priors), _PRIOR_ROWS, negligible=1e-4
    )
    return run_em(Mixture.concatenate(starts).normalised(), rows, settings, rng).mixture


def plan_refinement(problem: Problem, labels: Ints, recipe: Recipe) -> Refinement:
    surveys, dims = _surveys(problem.coordinates), problem.sample.observations.dims

    def hide(rng: np.random.Generator, n: int) -> Bools:
        hidden = (rng.random((n, 1)) < _SPARSE_ROWS) & (rng.random((n, dims)) < _BAND_GAPS)
        for survey in surveys if len(surveys) > 1 else ():
            hidden[:, survey] |= rng.random((n, 1)) < _SURVEY_GAPS / len(surveys)
        hidden[:, REDSHIFT] = False
        return hidden

    steps = round(recipe.effort * np.interp(len(problem), _ROWS, _STEPS)) if recipe.focus else 0
    rate = float(np.interp(np.log(len(problem)), np.log(_ROWS), _RATES))
    anchored = problem.coordinates.dim(recipe.number_counts["band"]) if recipe.number_counts else None
    batch = max(1000, 500 + 10 * len(labels))
    return Refinement([REDSHIFT], hide, steps, recipe.focus, batch, anchored, rate)


def fit_members(
    problem: Problem,
    labels: Ints,
    plan: Refinement,
    starts: Sequence[Mixture | None],
    seed: int,
    on_step: Step,
) -> list[Mixture]:
    """A refined mixture from each start, or from an EM fit of its own where that is None."""

    def fit_member(member: int, _: int) -> Mixture:
        rng = np.random.default_rng([seed, member])
        mixture = starts[member] or fit_by_em(problem, labels, rng)
        on_step()
        return refine(mixture, _strata(problem, mixture, labels, rng), plan, rng, on_step)

    return map_ranges(fit_member, len(starts), 1)


def _surveys(coordinates: Coordinates) -> list[list[int]]:
    """The dimensions of each survey. A band that agnz does not know is a survey of its own."""
    surveys: dict[str, list[int]] = {}
    for band in coordinates.bands:
        surveys.setdefault(band.survey or band.name, []).append(coordinates.dim(band.name))
    return list(surveys.values())


def _strata(problem: Problem, mixture: Mixture, labels: Ints, rng: np.random.Generator) -> list[Stratum]:
    """Rows grouped by the surveys that they have, each group with its own class fractions.

    A table of quasars with WISE beside one of stars without would otherwise teach the refinement that WISE
    means a quasar.
    """
    sample, surveys = problem.labelled(labels), _surveys(problem.coordinates)
    has_survey = [np.isfinite(sample.observations.values[:, dims]).any(axis=1) for dims in surveys]
    keys = (np.uint64(1) << np.arange(len(surveys), dtype=np.uint64)) @ np.array(has_survey)
    _, pattern, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    overall = np.bincount(labels, mixture.weights)

    def stratum(rows: Bools) -> Stratum:
        group = sample.take(rows)
        counts = np.bincount(labels, expectation(mixture, *thinned(group, rng), negligible=1e-4).counts)
        return Stratum(group, np.log(np.maximum(counts / counts.sum(), 1e-12) / overall)[labels])

    strata, is_left = [], np.ones(len(pattern), bool)
    for k in np.argsort(-sizes, kind="stable")[:_MOST_STRATA]:
        is_group = len(overall) > 1 and _SMALLEST_STRATUM <= sizes[k] < len(pattern)
        if is_group and np.abs((found := stratum(pattern == k)).log_factors).max() > _ALIKE:
            strata.append(found)
            is_left &= pattern != k
    return strata + ([stratum(is_left)] if is_left.any() else []) if strata else [Stratum(sample)]


def detected_range(rows: Observations) -> Floats:
    """(2, dims): the low and high ends but for stray magnitudes, and NaN where nothing is detected."""
    is_detected = np.isfinite(rows.values) & ~np.asarray(rows.is_limit)
    ranges = np.full((2, rows.dims), np.nan)
    for dim in np.flatnonzero(is_detected.any(axis=0)):
        share = 0.0 if dim == REDSHIFT else 5e-4
        ranges[:, dim] = np.quantile(rows.values[is_detected[:, dim], dim], [share, 1 - share])
    return ranges


def coverage_of(problem: Problem, mixture: Mixture) -> Coverage:
    rows, is_light = problem.sample.observations, problem.is_light
    ranges = np.nan_to_num(detected_range(rows))
    # A radio flux or a plain feature says next to nothing without photometry beside it.
    is_sufficient = is_light if is_light.any() else np.arange(rows.dims) != REDSHIFT
    tested = without(thinned(problem.sample, np.random.default_rng(0)).observations, [REDSHIFT])
    misfits = misfit(tested, condition(mixture, tested, components=False).chi2)
    worst = max(float(np.quantile(misfits, 1 - _POOR_FIT_SHARE)), _LEAST_POOR_FIT)
    return Coverage(ranges[0], ranges[1], is_sufficient, np.zeros(rows.dims, bool), worst)
