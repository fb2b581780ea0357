"""Training for prediction: raise p(hidden dimensions, subset | the rest) where EM raises the joint density.

EM spends its components on wherever the rows are, whether or not that bears on what is to be
predicted. The objective here is  ln p(hidden, subset, rest) - focus * ln p(rest).  Both gradients come
from the E step, and a natural-gradient step follows them; with focus = 0 that step is EM's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.mixture.em import Sample
from agnz.mixture.gaussians import Mixture
from agnz.mixture.statistics import Statistics, expectation

_MOMENTUM = 0.7
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Refinement:
    """`gaps(rng, n)` marks the values to hide from a batch, so that incomplete rows are served as well.

    Each covariance is drawn back to its start as if by `prior_rows` rows. The objective gains
    ln p(subset, anchored dimension), if one is given, which keeps each subset's marginal there true.
    """

    hidden: Sequence[int]
    gaps: Callable[[np.random.Generator, int], Bools]
    steps: int
    focus: float
    batch_size: int = 1000
    anchored: int | None = None
    rate: float = 1.0
    prior_rows: float = 1.0


def refine(
    start: Mixture, sample: Sample, plan: Refinement, rng: np.random.Generator, on_step: Callable[[], object]
) -> Mixture:
    mixture, n = start, len(sample.weights)
    velocity: list[Floats] = [np.zeros(())] * 3
    for step in range(plan.steps):
        batch = sample.take(np.sort(rng.choice(n, min(plan.batch_size, n), replace=False)))
        roots = np.linalg.cholesky(mixture.covariances)
        gradient = _natural_gradient(mixture, roots, start, batch, float(sample.weights.sum()), plan, rng)
        velocity = [
            _MOMENTUM * old + (1 - _MOMENTUM) * new for old, new in zip(velocity, gradient, strict=True)
        ]
        rate = plan.rate * min(1.0, 2 * (1 - step / plan.steps))
        stretched = roots + 0.5 * rate * roots @ velocity[2]
        mixture = Mixture(
            mixture.log_weights + rate * velocity[0],
            mixture.means + rate * np.einsum("kij,kj->ki", roots, velocity[1]),
            stretched @ stretched.swapaxes(1, 2),
        ).normalised()
        on_step()
    return mixture


def _natural_gradient(
    mixture: Mixture,
    roots: Floats,
    start: Mixture,
    batch: Sample,
    total: float,
    plan: Refinement,
    rng: np.random.Generator,
) -> list[Floats]:
    """For the log weights, and for the means and covariances in each component's own whitened axes."""
    rows = batch.observations
    values = np.where(plan.gaps(rng, len(rows)), np.nan, rows.values)
    weights = batch.weights * (total / batch.weights.sum())
    joint = expectation(mixture, replace(rows, values=values), weights, negligible=_NEGLIGIBLE)
    values = values.copy()
    values[:, plan.hidden] = np.nan
    blind = replace(rows, values=values, subset=None, members=None)
    rest = expectation(mixture, blind, plan.focus * weights, negligible=_NEGLIGIBLE)

    terms = 1
    if plan.anchored is not None:
        alone = np.where(np.arange(rows.dims) == plan.anchored, rows.values, np.nan)
        marginal = expectation(mixture, replace(rows, values=alone), weights, negligible=_NEGLIGIBLE)
        joint, terms = Statistics(*map(np.add, joint, marginal)), 2

    expected = mixture.weights * total
    number = np.maximum(expected, joint.counts / terms) + plan.prior_rows
    inverse = np.linalg.inv(roots)
    pull_back = inverse @ start.covariances @ inverse.swapaxes(1, 2) - np.eye(mixture.dims)
    in_weight = (joint.counts - rest.counts - (terms - plan.focus) * expected) / number
    in_mean = np.einsum("kji,kj->ki", roots, joint.pull - rest.pull) / number[:, None]
    in_shape = roots.swapaxes(1, 2) @ (joint.curvature - rest.curvature) @ roots + plan.prior_rows * pull_back
    in_shape /= number[:, None, None]
    # No step moves a component by more than its own size, which keeps it positive definite.
    length = np.maximum(1.0, np.sqrt((in_mean**2).sum(1) + (in_shape**2).sum((1, 2))))
    return [np.clip(in_weight, -1, 1), in_mean / length[:, None], in_shape / length[:, None, None]]
