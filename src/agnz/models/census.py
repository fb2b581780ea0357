"""The sky's number counts, laid over a mixture that was fitted to other numbers.

The mixture is trusted for a source's colours and redshift at a given magnitude. How many sources have that
magnitude comes from the counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.mixture import Mixture
from agnz.models.coordinates import Coordinates
from agnz.models.priors import Counts

STEP = 0.025
MAGNITUDES = np.arange(1601) * STEP
_FINE_CELLS, _COARSE_CELLS = 150, 60
_NEGLIGIBLE = 4.0  # in ln weight, beside the commonest component at a magnitude


class Cells(NamedTuple):
    """The `numbers` (cells, components) on the sky, between `edges` of the magnitude `dim`."""

    dim: int
    edges: Floats
    components: Ints
    numbers: Floats

    @property
    def centres(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2


@dataclass(frozen=True, eq=False)
class Census:
    """Component k is counted in `counts[group[k]]`, each of which has one row."""

    mixture: Mixture
    coordinates: Coordinates
    group: Ints
    counts: Sequence[Counts]
    _tables: dict[int, Floats] = field(default_factory=dict)

    def log_ratios(self, dim: int, magnitudes: Floats) -> Floats:
        """(n, groups): ln of the sky's counts over the mixture's own, at these magnitudes of one band."""
        if dim not in self._tables:
            groups = range(len(self.counts))
            ratios = [self._log_counts(g, dim) - self.log_fitted(g, dim, MAGNITUDES) for g in groups]
            self._tables[dim] = np.ascontiguousarray(np.transpose(ratios))
        place = np.clip(magnitudes / STEP, 0, len(MAGNITUDES) - 1.001)
        step, table = place.astype(np.intp), self._tables[dim]
        below = table.take(step, axis=0)
        return np.asarray(below + (place - step)[:, None] * (table.take(step + 1, axis=0) - below))

    def log_ratios_of(self, dims: Ints, magnitudes: Floats) -> Floats:
        """`log_ratios` for rows that each have their own band. They are 0 where that is dimension 0."""
        ratios = np.zeros((len(dims), len(self.counts)))
        for dim in np.flatnonzero(np.bincount(dims)[1:]) + 1:
            own = np.flatnonzero(dims == dim)
            ratios[own] = self.log_ratios(int(dim), magnitudes[own])
        return ratios

    def log_fitted(self, group: int, dim: int, magnitudes: Floats) -> Floats:
        """ln of the mixture's own counts."""
        return _log_sum(self._log_terms(np.flatnonzero(self.group == group), dim, magnitudes))

    def cells(self, group: int) -> Cells:
        """The group's sources in a typical sample."""
        counts, own = self.counts[group], np.flatnonzero(self.group == group)
        dim, edges = self.coordinates.dim(counts.band), np.linspace(*counts.sample_span, _FINE_CELLS + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        terms = self._log_terms(own, dim, centres)
        numbers = np.exp(terms + (counts.log_at(centres)[0] - _log_sum(terms))[:, None])
        return Cells(dim, edges, own, numbers * (edges[1] - edges[0]))

    def growth_from(self, before: Census) -> list[Floats]:
        """For each group, the mixture's own counts over those `before` it was reweighted."""
        growths = []
        for group, counts in enumerate(self.counts):
            dim, magnitudes = (
                self.coordinates.dim(counts.band),
                np.clip(counts.magnitudes, *counts.sample_span),
            )
            growths.append(
                np.exp(self.log_fitted(group, dim, magnitudes) - before.log_fitted(group, dim, magnitudes))
            )
        return growths

    @cached_property
    def sky_mixture(self) -> Mixture:
        """Each component with the number, mean magnitude and spread that it has in a typical sample."""
        weights, means = np.empty(len(self.mixture)), self.mixture.means.copy()
        covariances = self.mixture.covariances.copy()
        for group in range(len(self.counts)):
            cells = self.cells(group)
            dim, own, numbers = cells.dim, cells.components, cells.numbers + 1e-200
            weights[own] = numbers.sum(axis=0)
            mean = cells.centres @ numbers / weights[own]
            variance = (
                cells.centres**2 @ numbers / weights[own] - mean**2 + np.diff(cells.edges[:2]) ** 2 / 12
            )
            slopes = covariances[own, dim] / covariances[own, dim, dim, None]
            means[own] += slopes * (mean - means[own, dim])[:, None]
            change = variance - covariances[own, dim, dim]
            covariances[own] += change[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
        return Mixture.from_weights(weights, means, covariances)

    def _log_terms(self, components: Ints, dim: int, magnitudes: Floats) -> Floats:
        means, variances = self.mixture.means[components, dim], self.mixture.covariances[components, dim, dim]
        return _log_normal(magnitudes[:, None] - means, variances) + self.mixture.log_weights[components]

    def _log_counts(self, group: int, dim: int) -> Floats:
        """The sky's counts at MAGNITUDES. In another band than their own, they follow from the colours."""
        counts = self.counts[group]
        if dim == self.coordinates.dim(counts.band):
            return np.asarray(counts.log_at(MAGNITUDES)[0])
        # Each magnitude has the colours of the nearest one in a typical sample, where they are well fitted.
        own, source = np.flatnonzero(self.group == group), self.coordinates.dim(counts.band)
        low, high = counts.magnitudes[[0, -1]]
        magnitudes, step = np.linspace(low, high, _COARSE_CELLS, retstep=True)
        nearest = np.clip(magnitudes, *counts.sample_span)
        terms = self._log_terms(own, source, nearest)
        cell, place = np.nonzero(terms > terms.max(axis=1, keepdims=True) - _NEGLIGIBLE)
        own, means, covariances = own[place], self.mixture.means, self.mixture.covariances
        slopes = covariances[own, dim, source] / covariances[own, source, source]
        centres = (
            means[own, dim] + slopes * (nearest[cell] - means[own, source]) + (magnitudes - nearest)[cell]
        )
        variances = covariances[own, dim, dim] - slopes * covariances[own, dim, source] + step**2 / 4
        numbers = terms[cell, place] + (counts.log_at(magnitudes)[0] + np.log(step) - _log_sum(terms))[cell]
        # As in the counts' own band, they stay level beyond the table.
        grid = np.linspace(centres[cell == 0].mean(), centres[cell == cell[-1]].mean(), _COARSE_CELLS)
        return np.interp(
            MAGNITUDES, grid, _log_sum(numbers + _log_normal(grid[:, None] - centres, variances))
        )


def _log_normal(residuals: Floats, variances: Floats) -> Floats:
    return np.asarray(-0.5 * (residuals**2 / variances + np.log(2 * np.pi * variances)))


def _log_sum(terms: Floats) -> Floats:
    peak = terms.max(axis=1)
    return np.asarray(peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1)))
