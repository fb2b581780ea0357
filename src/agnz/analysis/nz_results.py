"""The figures of a redshift distribution, and their tables."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from agnz.analysis.range_counts import RangeCounts
from agnz.analysis.reference import KsTest
from agnz.analysis.sample import Census
from agnz.analysis.summary import Summary, TextTable, number, percent, range_label
from agnz.core.arrays import Floats
from agnz.core.columns import make_table
from agnz.models.prediction import INTERVALS


@dataclass(frozen=True)
class Posterior:
    """The population's share in each bin. `draws`, (1000, bins), carries the correlations between bins."""

    mean: Floats
    error: Floats
    lo68: Floats
    hi68: Floats
    lo95: Floats
    hi95: Floats
    draws: Floats = field(repr=False)

    @classmethod
    def of(cls, draws: Floats) -> Posterior:
        levels = [0.5 + side * INTERVALS[name] / 2 for name in ("68", "95") for side in (-1, 1)]
        lo68, hi68, lo95, hi95 = np.quantile(draws, levels, axis=0)
        return cls(draws.mean(axis=0), draws.std(axis=0), lo68, hi68, lo95, hi95, draws)


@dataclass(frozen=True)
class RedshiftDistribution(Summary):
    """Each estimate is the share of the sample in each bin of `edges`; times `sources` it is a count."""

    model: str
    census: Census
    sources: float
    edges: Floats
    stacked: Floats
    stacked_error: Floats
    medians: Floats
    prior: Floats | None
    hierarchical: Posterior | None
    hierarchical_ranges: Posterior | None
    expected_by_class: dict[str, float]
    best_by_class: dict[str, float]
    range_edges: Floats
    ranges: list[RangeCounts]
    ks: dict[str, KsTest]
    reference: Floats | None = field(repr=False)
    notes: list[str]

    def to_arrow(self) -> pa.Table:
        """A row for each bin."""
        columns = {
            "z_lo": (self.edges[:-1], "Lower edge of the bin"),
            "z_hi": (self.edges[1:], "Upper edge of the bin"),
            "stacked": (self.stacked, "Share of the sample in the bin, from the mean p(z)"),
            "stacked_error": (self.stacked_error, "Sampling error of stacked"),
            "medians": (self.medians, "Share of the sample whose median redshift is in the bin"),
        }
        if self.hierarchical is not None and self.prior is not None:
            columns["prior"] = (self.prior, "Share of the model's own prior in the bin")
            columns["hierarchical"] = (
                self.hierarchical.mean,
                "Posterior mean share, corrected for the prior",
            )
            for name in ("error", "lo68", "hi68", "lo95", "hi95"):
                columns[f"hierarchical_{name}"] = (getattr(self.hierarchical, name), f"Its posterior {name}")
        return make_table({name: (values, None, text) for name, (values, text) in columns.items()})

    def tables(self) -> list[TextTable]:
        tables = [self.census.table(), self.bin_table(), self.class_table(), self.range_table()]
        if self.ks:
            rows = [[name, number(test.distance), f"{test.p_value:.3g}"] for name, test in self.ks.items()]
            count = next(iter(self.ks.values())).reference_rows
            tables.append(
                TextTable(f"KS test against {count:,} redshifts", ["", "Distance", "p-value"], rows)
            )
        return tables

    def bin_table(self) -> TextTable:
        columns = {
            "z": [f"{lower:.4g} - {upper:.4g}" for lower, upper in pairwise(self.edges)],
            "Stacked": [percent(value) for value in self.stacked],
            "Medians": [percent(value) for value in self.medians],
        }
        if fit := self.hierarchical:
            columns["Hierarchical"] = [percent(value) for value in fit.mean]
            columns["68% interval"] = [_span(*ends) for ends in zip(fit.lo68, fit.hi68, strict=True)]
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return TextTable(f"N(z) of {self.sources:,.0f} sources, from {self.model}", list(columns), rows)

    def class_table(self) -> TextTable:
        total = sum(self.expected_by_class.values())
        rows = [
            [name, number(expected, 1), percent(expected / total), number(self.best_by_class[name], 0)]
            for name, expected in self.expected_by_class.items()
        ]
        return TextTable("Classes", ["", "Expected", "Share", "Most probable"], rows)

    def range_table(self) -> TextTable:
        rows, bounded = [], any(each.left_out for each in self.ranges)
        for each in self.ranges:
            cells = [
                f"{percent(fraction)} = {number(expected, 0)}" + (f" [{_span(*ends)}]" if bounded else "")
                for fraction, expected, *ends in zip(
                    each.fraction, each.expected, each.lowest, each.highest, strict=True
                )
            ]
            cut = "any" if each.flux_cut is None else f">= {each.flux_cut:g} mJy"
            if each.sources:
                rows.append([cut, each.best_class, number(each.sources, 0), *cells])
        if fit := self.hierarchical_ranges:
            cells = [
                f"{mean:.1%} +- {100 * error:.1f}" for mean, error in zip(fit.mean, fit.error, strict=True)
            ]
            rows.append(["any", "all, hierarchical", number(self.sources, 0), *cells])
        title = "Share and expected count by redshift, from stacked p(z)"
        return TextTable(
            title + (" [with the rows left out all outside - all inside]" if bounded else ""),
            [
                "Flux",
                "Most probable class",
                "Sources",
                *(range_label("z", *ends) for ends in pairwise(self.range_edges)),
            ],
            rows,
        )


def _span(lower: float, upper: float) -> str:
    return f"{100 * lower:.1f} - {upper:.1%}"
