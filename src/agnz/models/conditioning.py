"""A mixture conditioned on noisy rows: the odds of its populations, and p(z)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.mixture import Mixture, Observations, condition
from agnz.models.coordinates import REDSHIFT
from agnz.redshift import MixturePDF

# Rows x components conditioned at once: few enough to stay in the cache.
_CELLS_AT_ONCE = 1 << 18


class Conditioned(NamedTuple):
    log_odds: Floats  # (n, populations): ln of prior x likelihood
    chi2: Floats  # (n,): of the components that fit best
    pdf: MixturePDF | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Conditioner:
    """Component k belongs to `population[k]`. Population j is part of the class `class_of[j]`.

    p(z) assumes that the source is of a population that is `in_pdf`, however unlikely that is.
    """

    mixture: Mixture
    population: Ints
    class_of: Ints
    in_pdf: Bools
    classes: tuple[str, ...]
    z_range: tuple[float, float] | None
    z_offset: float

    def __call__(self, rows: Observations, log_factors: Floats, answered: Bools) -> Conditioned:
        """`log_factors` (n, populations) multiply the weights. A row that is not `answered` gets no p(z)."""
        step = max(_CELLS_AT_ONCE // len(self.mixture), 64)
        parts = [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]
        pieces = [self._condition(rows[part], log_factors[part], answered[part]) for part in parts]
        pdfs = [piece.pdf for piece in pieces if piece.pdf is not None]
        return Conditioned(
            np.concatenate([piece.log_odds for piece in pieces]),
            np.concatenate([piece.chi2 for piece in pieces]),
            MixturePDF.concatenate(pdfs) if pdfs else None,
        )

    @cached_property
    def _groups(self) -> list[tuple[Mixture, Ints]]:
        """The populations of p(z) together, then each other one; and their components' indices."""
        groups = [self.in_pdf[self.population], *(self.population == j for j in np.flatnonzero(~self.in_pdf))]
        order = np.argsort(self.population, kind="stable")
        return [(self.mixture[own], own) for group in groups if len(own := order[group[order]])]

    def _condition(self, rows: Observations, log_factors: Floats, answered: Bools) -> Conditioned:
        log_odds, chi2, pdf = log_factors.copy(), np.full(len(rows), np.inf), None
        for mixture, own in self._groups:
            in_pdf = bool(self.in_pdf[self.population[own[0]]])
            found = condition(mixture, rows, targets=[REDSHIFT] * in_pdf, components=in_pdf)
            present, starts, place = np.unique(self.population[own], return_index=True, return_inverse=True)
            log_odds[:, present] += found.log_density[:, None]
            np.minimum(chi2, found.chi2, out=chi2)
            if not in_pdf or self.z_range is None:
                continue
            weights = found.weights
            if len(present) > 1:
                log_odds[:, present] += np.log(np.add.reduceat(weights, starts, axis=1) + 1e-300)
                factors = log_factors[:, present]
                weights *= np.exp(factors - factors.max(axis=1, keepdims=True))[:, place]
                weights /= weights.sum(axis=1, keepdims=True) + 1e-300
            weights[~answered] = 0.0
            pdf = MixturePDF.from_dense(
                weights,
                found.mean[0],
                found.variance[0],
                z_min=self.z_range[0],
                z_max=self.z_range[1],
                log_offset=self.z_offset,
                labels=self.class_of[self.population[own]],
                class_names=self.classes,
            )
        return Conditioned(log_odds, chi2, pdf)
