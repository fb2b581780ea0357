"""The redshift distribution of a sample: stacked, from medians, and hierarchical."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from agnz.analysis.baseline import Baseline
from agnz.analysis.block import Block
from agnz.analysis.distribution import RELATIVE, Distribution
from agnz.analysis.hierarchical import infer_fractions
from agnz.analysis.nz_results import Posterior, RedshiftDistribution
from agnz.analysis.range_counts import RangeCounter
from agnz.analysis.reference import compare_with_reference, read_reference
from agnz.analysis.reservoir import Reservoir
from agnz.analysis.run import Run, increasing
from agnz.analysis.sample import Census, Sample, Weighed, require_rows
from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError

MOST_BINS = 200
_FITTED_ROWS = 10_000
# These models' p(z) is a recipe, not a prior times a likelihood, so dividing by a prior makes it worse.
_EMPIRICAL = "glowacki2017"
_STANDARD_EDGES = np.concatenate([np.arange(0, 10) / 10, np.arange(5, 15) / 5, np.arange(6, 41) / 2])


def _edges_within(points: Floats, lower: float, upper: float) -> Floats:
    inner = np.unique(np.round(points, 9))
    return np.concatenate([[lower], inner[(inner > lower + 1e-6) & (inner < upper - 1e-6)], [upper]])


def _summing_matrix(fine: Floats, coarse: Floats) -> Floats:
    """(fine bins, coarse bins): 1 where the one lies in the other."""
    centres = (fine[1:, None] + fine[:-1, None]) / 2
    return ((centres > coarse[:-1]) & (centres < coarse[1:])).astype(float)


class _Measured(NamedTuple):
    block: Block
    weighed: Weighed
    weight: Floats
    probabilities: Floats
    z_median: Floats
    moments: Floats
    ranges: Floats
    classes: Floats


class RedshiftCounter:
    """Builds a `RedshiftDistribution` from the blocks of a run."""

    def __init__(
        self,
        run: Run,
        sample: Sample,
        *,
        bins: int | Sequence[float] | None = None,
        z_edges: Sequence[float] | None = None,
        flux_cuts: Sequence[float] | None = None,
        flux_column: str | None = None,
    ) -> None:
        self._run, self._sample, z_range = run, sample, run.require_pdf("N(z)")
        if bins is None:
            self._edges = _edges_within(_STANDARD_EDGES, *z_range)
        elif isinstance(bins, int | np.integer):
            if not 1 <= bins <= MOST_BINS:
                raise AgnzError(f"--bins takes a count from 1 to {MOST_BINS}, or edges; not {bins}")
            self._edges = np.linspace(*z_range, bins + 1)
        else:
            self._edges = increasing(bins, "--bins", least=2, most=MOST_BINS + 1)
        self._ranges = RangeCounter(run, z_edges, flux_cuts, flux_column)
        # The fit needs fine bins over the whole range, whichever are shown.
        self._fine = _edges_within(
            np.concatenate([_STANDARD_EDGES, self._edges, self._ranges.edges]), *z_range
        )
        self._to_bins = _summing_matrix(self._fine, self._edges)
        self._to_ranges = _summing_matrix(self._fine, self._ranges.edges)
        self._prior = None if run.name.startswith(_EMPIRICAL) else run.prior(self._fine)
        self._census, self._medians = Census(), Distribution(RELATIVE)
        self._fitted = Reservoir(_FITTED_ROWS)
        self._baseline = None if self._prior is None else Baseline(run, self._fine, self._prior)
        self._stack = np.zeros(len(self._fine) - 1)
        self._moments = np.zeros((3, len(self._edges) - 1))
        self._classes = np.zeros((2, len(run.classes)))
        self._weight = self._weight_squared = 0.0

    def measure(self, block: Block) -> _Measured:
        weighed = self._sample.weigh(block)
        rows = weighed.weight > 0
        weight, every = weighed.weight[rows], block.require_pdf().bin_probabilities(self._fine)
        probabilities = every if rows.all() else every[rows]
        binned = probabilities @ self._to_bins
        moments = np.array([weight @ binned, weight**2 @ binned, weight**2 @ binned**2])
        ranges = self._ranges.measure(block, weighed, rows, probabilities @ self._to_ranges)
        row_weight = weighed.row_weight[weighed.used]
        classes = [
            row_weight @ block.probabilities[weighed.used],
            np.bincount(block.best_class[weighed.used], row_weight, len(self._run.classes) + 1)[:-1],
        ]
        return _Measured(
            block, weighed, weight, probabilities, block.z_median[rows], moments, ranges, np.array(classes)
        )

    def add(self, measured: _Measured) -> None:
        weight = measured.weight
        self._census.add(measured.weighed.census)
        self._weight += float(weight.sum())
        self._weight_squared += float(np.square(weight).sum())
        self._stack += weight @ measured.probabilities
        self._moments += measured.moments
        self._classes += measured.classes
        self._ranges.sums += measured.ranges
        self._medians.add(measured.z_median, weight)
        if baseline := self._baseline:
            used = np.flatnonzero(measured.weighed.weight > 0)

            def columns_of(rows: Ints) -> list[np.ndarray]:
                return [
                    measured.probabilities[rows],
                    weight[rows],
                    *baseline.photometry(measured.block, used[rows]),
                ]

            self._fitted.offer(len(weight), columns_of, weight)

    @property
    def has_rows(self) -> bool:
        return self._weight > 0

    def result(self, reference: Floats | None = None, z_max: float | None = None) -> RedshiftDistribution:
        require_rows(self._census, self._weight)
        stacked = self._moments[0] / self._weight
        variance = self._moments[2] - 2 * stacked * self._moments[1] + stacked**2 * self._weight_squared
        notes, medians = list(self._sample.notes), self._medians.sorted()
        effective = self._weight**2 / self._weight_squared
        curves, draws = {"stacked": self._stack}, self._draws(effective, notes)
        if draws is not None:
            curves["hierarchical"] = draws.mean(axis=0)
        return RedshiftDistribution(
            model=self._run.name,
            census=self._census,
            sources=self._weight,
            edges=self._edges,
            stacked=stacked,
            stacked_error=np.sqrt(np.maximum(variance, 0)) / self._weight,
            medians=medians.histogram(self._edges) / self._weight,
            prior=None if self._prior is None else self._prior @ self._to_bins,
            hierarchical=None if draws is None else Posterior.of(draws @ self._to_bins),
            hierarchical_ranges=None if draws is None else Posterior.of(draws @ self._to_ranges),
            expected_by_class=dict(zip(self._run.classes, self._classes[0].tolist(), strict=True)),
            best_by_class=dict(zip(self._run.classes, self._classes[1].tolist(), strict=True)),
            range_edges=self._ranges.edges,
            ranges=self._ranges.result(),
            ks={}
            if reference is None
            else compare_with_reference(reference, medians, self._fine, curves, effective, z_max),
            reference=reference,
            notes=notes,
        )

    def _draws(self, count: float, notes: list[str]) -> Floats | None:
        if self._baseline is None or self._prior is None:
            notes.append(
                f"There is no hierarchical estimate: the p(z) of {self._run.name} is no known posterior."
            )
            return None
        if not self._baseline.bands:
            notes.append(
                "There is no hierarchical estimate: without the model and the photometry, a flux limit "
                "cannot be told from a shift in redshift. Run on the catalogue with --model."
            )
            return None
        probabilities, weights, *photometry = self._fitted.columns()
        weights = np.maximum(weights, 1 / self._fitted.cutoff)
        baseline = self._baseline.probabilities(photometry, len(weights))
        stacked = self._stack / self._weight
        with threadpool_limits(1, "blas"):
            return infer_fractions(probabilities, baseline, weights, self._fine, stacked, self._prior, count)


def nz(
    data: Any,
    model: Any = None,
    *,
    bins: int | Sequence[float] | None = None,
    z_edges: Sequence[float] | None = None,
    flux_cuts: Sequence[float] | None = None,
    flux_column: str | None = None,
    weight: str | None = None,
    include: str | Sequence[str] = (),
    pure: bool = False,
    reference: Any = None,
    reference_column: str | None = None,
    reference_z_max: float | None = None,
    **options: Any,
) -> RedshiftDistribution:
    """The redshift distribution of a sample, with counts by class, redshift range and flux cut.

    `data` is as for `evaluate`. `bins` is a count or edges; `z_edges` bound the ranges; `flux_cuts` are in
    mJy. `weight` names a column, such as match_probability. Rows with no answer are left out, as are
    unmatched and extrapolated ones unless `include` names them. Where p(z) assumes a class, rows are
    weighted by its probability unless the sample is `pure`. `reference` is redshifts, or a table of them,
    for a KS test.
    """
    if reference is None and (reference_column or reference_z_max is not None):
        raise AgnzError("--reference-column and --reference-z-max need a --reference sample")
    known = None if reference is None else read_reference(reference, reference_column, reference_z_max)
    run = Run(data, model, **options)
    sample = Sample(run, weight=weight, include=include, pure=pure)
    counter = RedshiftCounter(
        run, sample, bins=bins, z_edges=z_edges, flux_cuts=flux_cuts, flux_column=flux_column
    )
    run.feed(counter)
    return counter.result(known, reference_z_max)
