"""Training for prediction: raise p(hidden dimensions, subset | the rest) where EM raises the joint density.

EM spends its components on wherever the rows are, whether or not that bears on what is to be
predicted. The objective here is  ln p(hidden, subset, rest) - focus * ln p(rest).  Both gradients come
from the E step, and a natural-gradient step follows them; with focus = 0 that step is EM's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.mixture.em import Sample
from agnz.mixture.gaussians import Mixture
from agnz.mixture.statistics import Statistics, expectation

_MOMENTUM = 0.7
_NEGLIGIBLE = 1e-4


class Stratum(NamedTuple):
    """Rows among which the components are more or less common than overall, by `log_factors` (K,)."""

    sample: Sample
    log_factors: Floats | float = 0.0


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
    start: Mixture,
    strata: Sequence[Stratum],
    plan: Refinement,
    rng: np.random.Generator,
    on_step: Callable[[], object],
) -> Mixture:
    mixture, total = start, float(sum(stratum.sample.weights.sum() for stratum in strata))
    velocity: list[Floats] = [np.zeros(())] * 3
    for step in range(plan.steps):
        roots = np.linalg.cholesky(mixture.covariances)
        sums = Statistics.total(list(_terms(mixture, strata, plan, rng)))
        gradient = _natural_gradient(mixture, roots, start, sums, total, plan)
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


def _terms(
    mixture: Mixture, strata: Sequence[Stratum], plan: Refinement, rng: np.random.Generator
) -> Iterator[Statistics]:
    """The statistics of each term of the objective, from a batch of each stratum scaled up to all of it."""
    share = min(plan.batch_size / sum(len(stratum.sample.weights) for stratum in strata), 1.0)
    for sample, log_factors in strata:
        n = len(sample.weights)
        rows, weights = sample.take(np.sort(rng.choice(n, int(np.ceil(share * n)), replace=False)))
        weights = weights * (n / len(weights))
        dims = np.arange(rows.dims)
        values = np.where(plan.gaps(rng, len(rows)), np.nan, rows.values)
        blind = replace(
            rows, values=np.where(np.isin(dims, plan.hidden), np.nan, values), subset=None, members=None
        )
        terms = [(replace(rows, values=values), weights), (blind, -plan.focus * weights)]
        if plan.anchored is not None:
            terms.append(
                (replace(rows, values=np.where(dims == plan.anchored, rows.values, np.nan)), weights)
            )
        for term in terms:
            yield expectation(mixture.reweighted(log_factors), *term, negligible=_NEGLIGIBLE)


def _natural_gradient(
    mixture: Mixture, roots: Floats, start: Mixture, sums: Statistics, total: float, plan: Refinement
) -> list[Floats]:
    """For the log weights, and for the means and covariances in each component's own whitened axes."""
    expected = mixture.weights * total
    number = expected + plan.prior_rows
    inverse = np.linalg.inv(roots)
    pull_back = inverse @ start.covariances @ inverse.swapaxes(1, 2) - np.eye(mixture.dims)
    in_weight = (sums.counts - sums.counts.sum() * mixture.weights) / number
    in_mean = np.einsum("kji,kj->ki", roots, sums.pull) / number[:, None]
    in_shape = (roots.swapaxes(1, 2) @ sums.curvature @ roots + plan.prior_rows * pull_back) / number[
        :, None, None
    ]
    # No step moves a component by more than its own size, which keeps it positive definite.
    length = np.maximum(1.0, np.sqrt((in_mean**2).sum(1) + (in_shape**2).sum((1, 2))))
    return [np.clip(in_weight, -1, 1), in_mean / length[:, None], in_shape / length[:, None, None]]
