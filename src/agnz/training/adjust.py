"""A trained model, moved towards a sample: its calibration, its weights, then its components.

Everything is fitted over the bands that the sample has. Each component's own regression carries a change
to the other bands; a zero point or an error floor stays in its own band.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.mixture import MAX_COMPONENTS, Mixture, Observations, condition, expectation, thinned
from agnz.models.coordinates import REDSHIFT, variances
from agnz.models.trained import TrainedModel
from agnz.photometry import with_twin
from agnz.training import fit
from agnz.training.data import FEWEST_ROWS, TrainingRows
from agnz.training.fit import Problem
from agnz.training.recipe import Recipe

_CALIBRATION_STEPS, _CALIBRATION_ROWS, _WIDTH_ROWS = 8, 1000, 50
# Offsets are expected within this many magnitudes. The rows that fit worst do not set them, or the floors.
_LIKELY_OFFSET, _TRIMMED = 0.3, 0.05
# A band whose offset has this error gets half a vote on what all the bands share.
_VOTING_ERROR = 0.15
# A sample's own colours mimic an offset of this many magnitudes: as a whole, and in each row.
_SAMPLE_COLOUR, _ROW_COLOUR = 0.03, 0.7
# The model counts as this many rows: for its weights within and between classes, and for its error floors.
_COMPONENT_ROWS, _CLASS_ROWS, _FLOOR_ROWS = 400.0, 3.0, 30.0
_STEPS, _RATE, _COVARIANCE_ROWS = 10, 0.5, 5.0
_NEW_MEMBERS, _SMALLEST_SHARE = 4, 0.03


class Strength(NamedTuple):
    """Which of `Adjustment.stages` is taken, and the share of the sample that new components get."""

    stage: int
    new_share: float = 0.0


STRENGTHS = (Strength(0), Strength(1), *(Strength(2, share) for share in (0.0, 0.03, 0.15, 0.5, 0.9)))
WIDTHS = (0.7, 0.85, 1.0, 1.1, 1.2, 1.35, 1.6)


@dataclass(frozen=True)
class Adjustment:
    """`offsets` and `floors` are in magnitudes. The `new` components take after the model's `parents`."""

    model: TrainedModel
    offsets: dict[str, float]
    floors: dict[str, float]
    is_adjusted: Bools
    stages: tuple[Mixture, ...]  # with the sample's class fractions; then its weights; then moved
    new: Mixture
    parents: Ints

    def at(self, strength: Strength) -> TrainedModel:
        """The components that are not adjusted keep their share."""
        own, others = np.flatnonzero(self.is_adjusted), np.flatnonzero(~self.is_adjusted)
        parts, sources = [self.stages[strength.stage]], [own]
        if strength.new_share and 0 < len(self.new) <= MAX_COMPONENTS - len(self.is_adjusted):
            odds = strength.new_share / (1 - strength.new_share)
            parts.append(self.new.normalised().reweighted(np.log(odds)))
            sources.append(self.parents.astype(np.intp))
        share = np.log(self.model.mixture.weights[own].sum())
        mixture = Mixture.concatenate(parts).normalised().reweighted(share)
        mixture = Mixture.concatenate([mixture, self.model.mixture[others]])
        return self.model.with_components(mixture, np.concatenate([*sources, others]))


def problem_for(model: TrainedModel, rows: TrainingRows) -> Problem:
    """A class may have redshifts though the model's p(z) leaves it out."""
    is_distant = model.has_redshift.copy()
    is_distant[
        model.labels[np.array([each.has_redshift for each in model.populations])[model.population]]
    ] = True
    return Problem.of(rows, model.coordinates.only(rows.photometry.bands), model.classes, is_distant)


def adjust(model: TrainedModel, rows: TrainingRows, seed: int) -> Adjustment:
    """`model` has no number counts, and `rows` has only bands of the model, in its order."""
    problem, rng = problem_for(model, rows), np.random.default_rng(seed)
    dims = [REDSHIFT, *map(model.coordinates.dim, rows.photometry.bands)]
    # The mix of the classes within p(z) is part of its prior, so those follow the sample even if it has none.
    is_present = problem.allowed.any(axis=0)
    is_adjusted = (is_present | model.has_redshift & is_present[model.has_redshift].any())[model.labels]
    labels = model.labels[is_adjusted]

    offsets, floors = np.zeros((2, model.mixture.dims))
    offsets[dims], floors[dims] = _calibrate(model.mixture.marginal(dims)[is_adjusted], labels, problem, rng)
    # An offset that is not clearly more than the sample's own colours would add noise if applied whole.
    doubt = _SAMPLE_COLOUR**2 + _ROW_COLOUR**2 / len(rows)
    model = model.with_components(_calibrated(model.mixture, offsets**5 / (offsets**4 + doubt**2), floors))
    whole = model.mixture[is_adjusted].normalised()

    prior = reweighted = whole.marginal(dims)
    # Rows of uncertain class would drift to whichever class adapts fastest, so the model decides now.
    in_doubt = problem.allowed.sum(axis=1) > 1
    chances = problem[in_doubt].class_probabilities(prior, labels)
    settled = problem.with_classes(in_doubt, chances, seed)
    for _ in range(2):
        counts = expectation(reweighted, *thinned(settled.labelled(labels), rng), negligible=1e-4).counts
        reweighted = replace(prior, log_weights=_log_weights(prior, labels, counts))
    class_gains = np.log(
        np.bincount(labels, reweighted.weights)[labels] / np.bincount(labels, prior.weights)[labels]
    )
    plan = fit.plan_refinement(problem, labels, Recipe())
    plan = replace(
        plan, steps=max(_STEPS, plan.steps // 4), rate=_RATE, batch_size=1000, prior_rows=_COVARIANCE_ROWS
    )
    (moved,) = fit.fit_members(settled, labels, plan, [reweighted], seed, lambda: None)
    moved = _carried(moved, whole, dims)
    new, parents = _new_components(moved, labels, dims, problem, seed)

    is_light = problem.is_light
    names, light = list(compress(rows.photometry.bands, is_light[1:])), np.array(dims)[is_light]
    return Adjustment(
        model,
        dict(zip(names, offsets[light].tolist(), strict=True)),
        dict(zip(names, np.sqrt(floors[light]).tolist(), strict=True)),
        is_adjusted,
        (whole.reweighted(class_gains), replace(whole, log_weights=reweighted.log_weights), moved),
        new,
        np.flatnonzero(is_adjusted)[parents],
    )


def with_width(model: TrainedModel, rows: TrainingRows, factor: float) -> TrainedModel:
    """With each component's p(z) wider by `factor`, for a source that is measured as the rows are.

    A factor below 1 narrows only the scatter that perfect measurements in the rows' bands would leave.
    """
    if factor < 1:
        own = [REDSHIFT, *map(model.coordinates.dim, rows.photometry.bands)]
        part = model.mixture.marginal(own)
        scatter = 1 / np.linalg.inv(part.covariances)[:, REDSHIFT, REDSHIFT]
        return model.with_components(_carried(_added(part, (factor**2 - 1) * scatter), model.mixture, own))
    dims, seen = model.observe(rows.photometry[:: len(rows) // _WIDTH_ROWS + 1])
    variances = condition(model.mixture.marginal(dims), seen, targets=[REDSHIFT]).variance[0]
    return model.with_components(_added(model.mixture, (factor**2 - 1) * np.median(variances, axis=0)))


def _added(mixture: Mixture, redshift_variances: Floats) -> Mixture:
    covariances = mixture.covariances.copy()
    covariances[:, REDSHIFT, REDSHIFT] += redshift_variances
    return replace(mixture, covariances=covariances)


def _calibrated(mixture: Mixture, offsets: Floats, floors: Floats) -> Mixture:
    return Mixture(mixture.log_weights, mixture.means + offsets, mixture.covariances + np.diag(floors))


def _log_weights(prior: Mixture, labels: Ints, counts: Floats) -> Floats:
    """Normalised weights between the prior's and those of the rows, which the components hold `counts` of."""
    weights = prior.normalised().weights + 1e-200
    class_weights, class_counts = (np.bincount(labels, each)[labels] for each in (weights, counts))
    within = (counts + _COMPONENT_ROWS * weights / class_weights) / (class_counts + _COMPONENT_ROWS)
    between = (class_counts + _CLASS_ROWS * class_weights) / (counts.sum() + _CLASS_ROWS)
    return np.asarray(np.log(within) + np.log(between))


def _calibrate(
    mixture: Mixture, labels: Ints, problem: Problem, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each dimension's offset and added variance, by Fisher scoring.

    A sample is usually just brighter or fainter than the model's, or has another radio limit. So those
    directions are left free, and only the colours at each redshift set the offsets.
    """
    is_light = problem.is_light
    is_other = ~is_light & (np.arange(mixture.dims) != REDSHIFT)
    freedom = np.outer(is_light, is_light) + np.diag(is_other * mixture.covariances.max(axis=0).diagonal())
    prior = current = replace(mixture, covariances=mixture.covariances + 4 * freedom).normalised()
    sample = thinned(problem.labelled(labels), rng, _CALIBRATION_ROWS)
    noise = _noise_matrices(thinned(sample, rng, 200).observations)
    free, names = np.ix_(is_light, is_light), list(compress(problem.coordinates.names, is_light[1:]))
    votes = np.array([1 / len(with_twin(name, names)) for name in names])
    offsets, floors, kept = np.zeros(mixture.dims), np.zeros(mixture.dims), sample
    for step in range(_CALIBRATION_STEPS if is_light.any() else 0):
        if step % 3 == 1:
            chi2 = condition(current, sample.observations, components=False).chi2
            kept = sample.take(chi2 <= np.quantile(chi2, 1 - _TRIMMED))
        sums = expectation(current, *kept, negligible=1e-4)
        n = sums.counts.sum()
        typical = np.linalg.inv(np.tensordot(sums.counts / n, np.linalg.inv(current.covariances), 1))
        precisions = np.linalg.inv(typical + noise)
        information = n * precisions.mean(axis=0)[free] + np.eye(is_light.sum()) / _LIKELY_OFFSET**2
        pull = (sums.pull.sum(axis=0) - offsets / _LIKELY_OFFSET**2)[is_light]
        offsets[is_light] += np.linalg.solve(information, pull)
        offsets[is_light] -= _centre(
            offsets[is_light], votes / (1 + 1 / (_VOTING_ERROR**2 * np.diagonal(information)))
        )
        if step:
            information = (precisions**2).mean(axis=0)[free]
            information = n * information + np.diag(_FLOOR_ROWS * information.diagonal() + 1e2)
            floors[is_light] += np.linalg.solve(information, np.einsum("kii->i", sums.curvature)[is_light])
            floors = np.maximum(floors, 0.0)
        current = replace(
            _calibrated(prior, offsets, floors), log_weights=_log_weights(prior, labels, sums.counts)
        )
    return offsets, floors


def _noise_matrices(rows: Observations) -> Floats:
    """(n, D, D), in which a limit or a gap is a measurement that says little or nothing."""
    noise = np.where(np.isnan(rows.values), 1e6, np.where(np.asarray(rows.is_limit), 1.0, variances(rows)))
    return np.asarray(noise[:, :, None] * np.eye(rows.dims))


def _centre(offsets: Floats, weights: Floats) -> float:
    """The offset that most bands share: a mean that one stray band does not sway (Huber)."""
    centre = float(np.median(offsets))
    reach = 2 * float(np.median(abs(offsets - centre))) + 1e-3
    for _ in range(20):
        centre += float(np.average(np.clip(offsets - centre, -reach, reach), weights=weights))
    return centre


def _carried(changed: Mixture, reference: Mixture, dims: list[int]) -> Mixture:
    """`changed` over `dims`, with the other dimensions following those as they do in `reference`."""
    before = reference.marginal(dims)
    slopes = np.linalg.solve(before.covariances, reference.covariances[:, dims]).swapaxes(1, 2)
    covariances = reference.covariances + slopes @ (changed.covariances - before.covariances) @ slopes.mT
    means = reference.means + np.matvec(slopes, changed.means - before.means)
    return Mixture(changed.log_weights, means, (covariances + covariances.mT) / 2)


def _new_components(
    whole: Mixture, labels: Ints, dims: list[int], problem: Problem, seed: int
) -> tuple[Mixture, Ints]:
    """Components fitted to the sample alone, label by label, and the most alike of `whole` for each.

    Each is shared among the classes of the old components that hold its rows, and takes its other bands
    from those.
    """
    parts, parents = [whole[:0]], []
    for allowed in np.unique(problem.allowed, axis=0):
        rows = problem[(problem.allowed == allowed).all(axis=1)]
        if len(rows) < 2 * FEWEST_ROWS:
            continue
        rows = replace(rows, classes=("alike",), allowed=np.ones((len(rows), 1), bool))
        single = fit.share_out(rows, fit.fewest_components(len(rows)))
        plan = fit.plan_refinement(rows, single, Recipe(effort=0.5))
        own = Mixture.concatenate(
            fit.fit_members(rows, single, plan, [None] * _NEW_MEMBERS, seed, lambda: None)
        )

        observations, weights = thinned(rows.sample, np.random.default_rng(seed), _CALIBRATION_ROWS)
        old = np.flatnonzero(allowed[labels])
        overlap = (condition(own, observations).weights.T * weights) @ condition(
            whole.marginal(dims)[old], observations
        ).weights + 1e-30
        overlap /= overlap.sum(axis=1, keepdims=True)
        is_detected = np.isfinite(observations.values) & ~np.asarray(observations.is_limit)
        seen = np.flatnonzero(is_detected.sum(axis=0) >= FEWEST_ROWS)
        for label in np.flatnonzero(allowed):
            alike, links = old[labels[old] == label], overlap[:, labels[old] == label]
            is_shared = links.sum(axis=1) > _SMALLEST_SHARE
            links = links[is_shared]
            part = own[is_shared].reweighted(np.log(links.sum(axis=1) * rows.sample.weights.sum()))
            parts.append(
                _carried(part.marginal(seen), _merged(whole[alike], links), [dims[dim] for dim in seen])
            )
            parents += alike[links.argmax(axis=1)].tolist()
    return Mixture.concatenate(parts), np.array(parents, np.int64)


def _merged(mixture: Mixture, weights: Floats) -> Mixture:
    """For each row of `weights`, the Gaussian with the mean and covariance of the components so weighted."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    means = weights @ mixture.means
    squares = np.tensordot(
        weights, mixture.covariances + mixture.means[:, :, None] * mixture.means[:, None], 1
    )
    return Mixture(np.zeros(len(means)), means, squares - means[:, :, None] * means[:, None])
