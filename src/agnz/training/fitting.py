"""One mixture over redshift and photometry for all classes: EM, then refinement, in several members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.threads import map_ranges
from agnz.mixture import Mixture, Observations, condition
from agnz.mixture.em import Sample, Settings, run_em
from agnz.mixture.gaussians import MAX_COMPONENTS
from agnz.mixture.refine import Refinement, refine
from agnz.mixture.start import clustered_start, rough_gaussian, spread_of, thinned
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage, misfit
from agnz.models.priors import Counts
from agnz.models.trained import TrainedModel
from agnz.photometry import Band, Request
from agnz.training.recipe import Recipe
from agnz.training.rows import TrainingRows
from agnz.training.strata import stratify, surveys_of

FEWEST_ROWS = 10
# Some catalogues give a star's velocity as a redshift.
_STELLAR_REDSHIFT = 0.002
_EM_BATCH, _EM_STEPS, _REFINEMENT_STEPS = 2000, 60, 300
# Each covariance is drawn towards this share of its class's typical one, as if by this many rows.
_PRIOR_SHARE, _PRIOR_ROWS = 0.5, 5.0
# POOR_FIT marks what fits worse than all but this share of the training rows, and by this many sigma.
_POOR_FIT_SHARE, _LEAST_POOR_FIT = 0.005, 1.5
_SURVEY_GAPS, _SPARSE_ROWS, _BAND_GAPS = 0.25, 0.1, 0.35


@dataclass(frozen=True)
class Problem:
    """Rows in the mixture's coordinates, in order of redshift so that a block's rows share components."""

    coordinates: Coordinates
    request: Request
    classes: tuple[str, ...]
    has_redshift: Bools
    sample: Sample
    allowed: Bools  # (n, classes)
    fold: Ints

    @classmethod
    def of(cls, rows: TrainingRows, request: Request, z_offset: float, classes: tuple[str, ...]) -> Problem:
        rows = rows[np.argsort(rows.z, kind="stable")]
        allowed = rows.allowed(classes)
        has_redshift = np.array([_has_redshift(name, rows.z, allowed, k) for k, name in enumerate(classes)])
        z = np.where(allowed[:, has_redshift].any(axis=1), rows.z, np.nan)
        allowed[np.ix_(np.isfinite(z), ~has_redshift)] = False
        softenings = tuple(_softening(band, rows) for band in request.bands)
        coordinates = Coordinates(request.bands, softenings, z_offset)
        sample = Sample(coordinates.observe(rows.photometry, z), rows.weight)
        return cls(coordinates, request, classes, has_redshift, sample, allowed, rows.fold)

    def take(self, rows: Bools) -> Problem:
        return replace(self, sample=self.sample.take(rows), allowed=self.allowed[rows], fold=self.fold[rows])

    def labelled(self, labels: Ints) -> Sample:
        """The rows, each limited to the components of its possible classes."""
        keys = self.allowed @ (1 << np.arange(len(self.classes)))
        _, first, subset = np.unique(keys, return_index=True, return_inverse=True)
        members = np.full((len(first), len(labels)), -1)
        for row, allowed in zip(members, self.allowed[first], strict=True):
            row[: allowed[labels].sum()] = np.flatnonzero(allowed[labels])
        return Sample(replace(self.sample.observations, subset=subset, members=members), self.sample.weights)

    def log_score(self, mixture: Mixture, labels: Ints) -> float:
        """The mean of ln p(redshift, class | photometry)."""
        blind = _without_redshifts(self.sample.observations)
        joint = condition(mixture, self.labelled(labels).observations, components=False).log_density
        score = joint - condition(mixture, blind, components=False).log_density
        # One wild row should not choose the model.
        return float(np.average(np.maximum(score, -15.0), weights=self.sample.weights))


def _has_redshift(name: str, z: Floats, allowed: Bools, k: int) -> bool:
    """Judged on the rows that are surely of class k, if there are any."""
    is_sure = allowed[:, k] & (allowed.sum(axis=1) == 1)
    known = z[(is_sure if is_sure.any() else allowed[:, k]) & np.isfinite(z)]
    return name != "star" and len(known) > 0 and bool(np.median(known) > _STELLAR_REDSHIFT)


def _softening(band: Band, rows: TrainingRows) -> float:
    """About half the noise on a faint source."""
    if band.is_feature:
        return 1.0
    if band.softening or band.noise:
        return band.softening or band.noise / 2
    place = rows.photometry.index(band.name)
    flux, error = rows.photometry.flux[place], rows.photometry.error[place]
    if np.isnan(flux).all():
        return 1.0
    is_faint = flux <= np.quantile(flux[np.isfinite(flux)], 0.05)
    return float(max(np.median(error[is_faint]) / 2, 1e-3 * np.median(abs(flux[is_faint])), 1e-12))


def fit_by_em(problem: Problem, sizes: Sequence[int], rng: np.random.Generator) -> tuple[Mixture, Ints]:
    """A mixture with `sizes[k]` components in class k, and each component's class."""
    sample, starts, priors = problem.sample, [], []
    for k, size in enumerate(sizes):
        # Rows that surely belong to the class decide where it starts.
        certainty = problem.allowed[:, k] / problem.allowed.sum(axis=1) ** 2
        own = thinned(Sample(sample.observations, sample.weights * certainty), rng)
        start = clustered_start(own, size, rng, emphasis=np.eye(sample.observations.dims)[REDSHIFT])
        starts.append(start.reweighted(np.log(sample.weights @ certainty)))
        priors += [_PRIOR_SHARE * np.einsum("k,kij->ij", start.weights, start.covariances)] * size
    labels = np.repeat(np.arange(len(sizes)), sizes)
    batch = max(_EM_BATCH, 50 * len(labels))
    passes = max(2, -(-_EM_STEPS * batch // max(len(sample.weights), batch)))
    scale = spread_of(rough_gaussian(thinned(sample, rng)))
    settings = Settings(scale, passes, 0.0, batch, np.array(priors), _PRIOR_ROWS, negligible=1e-4)
    return run_em(
        Mixture.concatenate(starts).normalised(), problem.labelled(labels), settings, rng
    ).mixture, labels


def refinement_steps(problem: Problem, recipe: Recipe) -> int:
    """More rows can take more steps before the fit begins to follow their noise."""
    size = np.clip(len(problem.fold) / 10_000, 0.01, 10.0)
    return round(_REFINEMENT_STEPS * recipe.effort * min(size, np.sqrt(size))) if recipe.focus else 0


def fit_model(
    problem: Problem,
    sizes: Sequence[int],
    recipe: Recipe,
    *,
    counts: Counts | None = None,
    gaps: Mapping[tuple[str, ...], float] | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> TrainedModel:
    """The average of the recipe's `members` fits from different starts, which is still one mixture."""
    members = recipe.members or 1
    if sum(sizes) * members > MAX_COMPONENTS:
        raise AgnzError(f"components x members is {sum(sizes) * members}; the limit is {MAX_COMPONENTS}")
    names = problem.coordinates.names
    surveys = surveys_of(names)
    survey_dims = [[problem.coordinates.dim(band) for band in bands] for bands in surveys]
    # About one row in four loses a whole survey.
    chances = (
        dict.fromkeys(surveys, _SURVEY_GAPS / len(surveys) * (len(surveys) > 1)) if gaps is None else gaps
    )

    def hide(rng: np.random.Generator, n: int) -> Bools:
        hidden = np.zeros((n, 1 + len(names)), bool)
        hidden[:, 1:] = (rng.random((n, 1)) < _SPARSE_ROWS) & (rng.random((n, len(names))) < _BAND_GAPS)
        for bands, chance in chances.items():
            hidden[:, [problem.coordinates.dim(band) for band in bands]] |= rng.random((n, 1)) < chance
        return hidden

    plan = Refinement(
        [REDSHIFT],
        hide,
        refinement_steps(problem, recipe),
        recipe.focus,
        max(1000, 20 * sum(sizes)),
        None if counts is None else problem.coordinates.dim(counts.band),
    )

    def fit_member(member: int, _: int) -> tuple[Mixture, Ints]:
        rng = np.random.default_rng([recipe.seed, member])
        mixture, labels = fit_by_em(problem, sizes, rng)
        on_step()
        strata = stratify(problem.labelled(labels), survey_dims, mixture, labels)
        return refine(mixture, strata, plan, rng, on_step), labels

    mixtures, labels = zip(*map_ranges(fit_member, members, 1), strict=True)
    mixture = Mixture.concatenate(mixtures).normalised()
    coverage = _coverage(problem, mixture)
    answers = "p(z)" if len(problem.classes) == 1 else ", ".join(problem.classes)
    highest = problem.coordinates.to_z(coverage.high[REDSHIFT])
    return TrainedModel(
        name=recipe.name,
        description=recipe.description or f"{answers} from {', '.join(names)}",
        classes=problem.classes,
        z_range=(0.0, float(recipe.z_max or np.ceil(11 * highest + 1) / 10))
        if problem.has_redshift.any()
        else None,
        coordinates=problem.coordinates,
        mixture=mixture,
        labels=np.concatenate(labels),
        has_redshift=problem.has_redshift,
        is_tail=np.zeros(sum(sizes) * members, bool),
        coverage=coverage,
        aperture=problem.request.aperture,
        point_sources=recipe.point_sources,
        counts=counts,
    )


def _coverage(problem: Problem, mixture: Mixture) -> Coverage:
    rows, bands = problem.sample.observations, problem.coordinates.bands
    is_detected = np.isfinite(rows.values) & ~rows.rows.is_limit
    ranges = np.zeros((2, rows.dims))
    for dim in np.flatnonzero(is_detected.any(axis=0)):
        share = 0.0 if dim == REDSHIFT else 5e-4
        ranges[:, dim] = np.quantile(rows.values[is_detected[:, dim], dim], [share, 1 - share])
    # A radio flux or a plain feature says next to nothing without photometry beside it.
    is_light = np.array([False] + [not band.is_feature and band.name != "radio" for band in bands])
    is_sufficient = is_light if is_light.any() else np.arange(rows.dims) != REDSHIFT
    tested = _without_redshifts(thinned(problem.sample, np.random.default_rng(0)).observations)
    misfits = misfit(tested, condition(mixture, tested, components=False).chi2)
    worst = max(float(np.quantile(misfits, 1 - _POOR_FIT_SHARE)), _LEAST_POOR_FIT)
    return Coverage(ranges[0], ranges[1], is_sufficient, np.zeros(rows.dims, bool), worst)


def _without_redshifts(rows: Observations) -> Observations:
    return replace(rows, values=np.where(np.arange(rows.dims) == REDSHIFT, np.nan, rows.values))
