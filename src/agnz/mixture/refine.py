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
from agnz.mixture.em import WeightedRows
from agnz.mixture.gaussians import Mixture
from agnz.mixture.posterior import Statistics, expectation

_MOMENTUM = 0.7
_NEGLIGIBLE = 1e-4


class Stratum(NamedTuple):
    """Rows among which the components are more or less common than overall, by `log_factors` (K,)."""

    sample: WeightedRows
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
    """Raise the objective from `start`, on batches of the strata."""

    def statistics(mixture: Mixture, _: int) -> Statistics:
        on_step()
        return Statistics.total(list(_terms(mixture, strata, plan, rng)))

    total = float(sum(stratum.sample.weights.sum() for stratum in strata))
    return ascend(
        start, statistics, total=total, steps=plan.steps, rate=plan.rate, prior_rows=plan.prior_rows
    )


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


def ascend(
    start: Mixture,
    statistics: Callable[[Mixture, int], Statistics],
    *,
    total: float,
    steps: int,
    rate: float = 1.0,
    prior_rows: float = 1.0,
) -> Mixture:
    """Follow the natural gradient of any objective, with momentum, and shorter steps in the second half.

    `statistics(mixture, step)` gives the objective's gradients, scaled to rows of `total` weight. Each
    covariance is drawn back to its start as if by `prior_rows` rows.
    """
    mixture, identity = start, np.eye(start.dims)
    velocity = [np.zeros_like(part) for part in (start.log_weights, start.means, start.covariances)]
    for step in range(steps):
        sums, covariances = statistics(mixture, step), mixture.covariances
        number = mixture.weights * total + prior_rows
        shift, stretch = np.matvec(covariances, sums.pull), covariances @ sums.curvature
        # No step moves a component by more than its own size, which keeps it positive definite.
        length = np.sqrt(abs(np.vecdot(sums.pull, shift) + np.einsum("kij,kji->k", stretch, stretch)))
        scale = (1 - _MOMENTUM) / np.maximum(number, length)
        growth = np.clip((sums.counts - sums.counts.sum() * mixture.weights) / number, -1, 1)
        stretch *= scale[:, None, None]
        for old, new in zip(
            velocity, [(1 - _MOMENTUM) * growth, shift * scale[:, None], stretch], strict=True
        ):
            old *= _MOMENTUM
            old += new

        pace = rate * min(1.0, 2 * (1 - step / steps))
        pull_back = np.minimum(pace * prior_rows / np.maximum(number, length), 1.0)[:, None, None]
        matrix = 0.5 * pace * velocity[2]
        matrix += identity
        moved = matrix @ covariances @ matrix.mT
        moved *= 0.5 * (1 - pull_back)
        moved = moved + moved.mT
        moved += pull_back * start.covariances
        mixture = Mixture(
            mixture.log_weights + pace * velocity[0], mixture.means + pace * velocity[1], moved
        ).normalised()
    return mixture
