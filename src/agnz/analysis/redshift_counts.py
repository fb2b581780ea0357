"""The redshift distribution of a sample, and its counts by class, redshift range and flux."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa

from agnz.analysis.brightness import radio_flux_reader
from agnz.analysis.hierarchical import HierarchicalFit, Posterior
from agnz.analysis.inputs import PredictedRows, Run, Watch, increasing
from agnz.analysis.results import Summary, TextTable, number, percent, range_label
from agnz.analysis.stacking import ModelError, Stack, edges_within, in_bins, standard_errors
from agnz.analysis.statistics import (
    EXACT_ROWS,
    RELATIVE,
    Distribution,
    Sorted,
    ks_distance,
    ks_p_value,
    ks_two_samples,
)
from agnz.analysis.weights import Census, Weighting, Weights, require_rows
from agnz.catalogue import as_arrow, to_astropy
from agnz.core.arrays import Floats
from agnz.core.columns import find_column, floats, make_table, require_column
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import Model
from agnz.models.labels import Z_COLUMNS, is_redshift
from agnz.photometry import ReadKeywords

if TYPE_CHECKING:
    from astropy.table import Table

MOST_BINS = 200
# Of Table 11 of Glowacki et al. (2017), in mJy.
_PAPER_CUTS = (20.0, 50.0)


class KsTest(NamedTuple):
    distance: float
    p_value: float
    reference_rows: int


@dataclass(frozen=True)
class RangeCounts:
    """The sources of at least `flux_cut` mJy (None: all) whose most probable class is `best_class`.

    The arrays have an entry for each redshift range. `error` is that of `fraction`, from counting and the
    model. `lowest` and `highest` are the fraction if the `left_out` sources are all outside the range, or
    all inside it.
    """

    flux_cut: float | None
    best_class: str
    sources: float
    left_out: float
    expected: Floats
    fraction: Floats
    error: Floats
    lowest: Floats
    highest: Floats


@dataclass(frozen=True)
class RedshiftDistribution(Summary):
    """Each estimate is the share of the sample in each bin of `edges`; times `sources` it is a count.

    `stacked_error` is one standard deviation, from counting and from the model; `model_error` is the
    second part alone. `stacked_covariance` holds the correlations between bins.
    """

    model: str
    census: Census
    n_known: int
    sources: float
    edges: Floats
    stacked: Floats
    stacked_error: Floats
    model_error: Floats
    stacked_covariance: Floats = field(repr=False)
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

    @property
    def table(self) -> Table:
        """A row for each bin, as an Astropy table."""
        return to_astropy(self.to_arrow())

    def to_arrow(self) -> pa.Table:
        """A row for each bin."""
        columns = {
            "z_lo": (self.edges[:-1], "Lower edge of the bin"),
            "z_hi": (self.edges[1:], "Upper edge of the bin"),
            "stacked": (self.stacked, "Share of the sample in the bin, from the mean p(z)"),
            "stacked_error": (self.stacked_error, "Standard error of stacked, from counting and the model"),
            "model_error": (self.model_error, "The model's part of stacked_error"),
            "medians": (self.medians, "Share of the sample whose median redshift is in the bin"),
        }
        if (fit := self.hierarchical) and self.prior is not None:
            columns["prior"] = (self.prior, "Share of the model's own prior in the bin")
            columns["hierarchical"] = (fit.mean, "Posterior mean share, corrected for the prior")
            for name in ("error", "lo68", "hi68", "lo95", "hi95"):
                columns[f"hierarchical_{name}"] = (getattr(fit, name), f"Its posterior {name}")
        return make_table({name: (values, None, text) for name, (values, text) in columns.items()})

    def tables(self) -> list[TextTable]:
        tables = [self.census.table(self.n_known), self.bin_table(), self.class_table(), self.range_table()]
        if self.ks:
            rows = [[name, number(test.distance), f"{test.p_value:.3g}"] for name, test in self.ks.items()]
            title = f"KS test against {next(iter(self.ks.values())).reference_rows:,} redshifts"
            tables.append(TextTable(title, ["", "Distance", "p-value"], rows))
        return tables

    def bin_table(self) -> TextTable:
        columns = {
            "z": [f"{lower:.4g} - {upper:.4g}" for lower, upper in pairwise(self.edges)],
            "Stacked": list(map(percent, self.stacked, self.stacked_error, strict=True)),
            "Medians": list(map(percent, self.medians)),
        }
        if fit := self.hierarchical:
            columns["Hierarchical"] = list(map(percent, fit.mean))
            columns["68% interval"] = list(map(_span, fit.lo68, fit.hi68, strict=True))
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return TextTable(f"N(z) of {self.sources:,.0f} sources, from {self.model}", list(columns), rows)

    def class_table(self) -> TextTable:
        total = sum(self.expected_by_class.values()) or np.nan
        rows = [
            [name, number(expected, 1), percent(expected / total), number(self.best_by_class[name], 0)]
            for name, expected in self.expected_by_class.items()
        ]
        return TextTable("Classes", ["", "Expected", "Share", "Most probable"], rows)

    def range_table(self) -> TextTable:
        rows, has_left_out = [], any(each.left_out for each in self.ranges)
        for each in self.ranges:
            cells = [
                f"{percent(fraction, error)} = {number(expected, 0)}" + f" [{_span(*ends)}]" * has_left_out
                for fraction, error, expected, *ends in zip(
                    each.fraction, each.error, each.expected, each.lowest, each.highest, strict=True
                )
            ]
            cut = "any" if each.flux_cut is None else f">= {each.flux_cut:g} mJy"
            if each.sources:
                rows.append([cut, each.best_class, number(each.sources, 0), *cells])
        if fit := self.hierarchical_ranges:
            cells = list(map(percent, fit.mean, fit.error, strict=True))
            rows.append(["any", "all, hierarchical", number(self.sources, 0), *cells])
        title = "Share and expected count by redshift, from stacked p(z)"
        title += " [with the rows left out all outside - all inside]" * has_left_out
        ranges = [range_label("z", *ends) for ends in pairwise(self.range_edges)]
        return TextTable(title, ["Flux", "Most probable class", "Sources", *ranges], rows)


def _span(lower: float, upper: float) -> str:
    return f"{100 * lower:.1f} - {upper:.1%}"


class _Measured(NamedTuple):
    rows: PredictedRows
    weights: Weights
    probabilities: Floats
    z_best: Floats
    stacks: list[Stack]
    left_out: list[float]
    classes: Floats


class RedshiftCounter:
    """Builds a `RedshiftDistribution` from the rows of a run. The parameters are those of `nz`."""

    def __init__(
        self,
        run: Run,
        weighting: Weighting,
        *,
        bins: int | Sequence[float] | None = None,
        z_edges: Sequence[float] | None = None,
        flux_cuts: Sequence[float] | None = None,
        flux_column: str | None = None,
    ) -> None:
        self._run, self._weighting, z_range = run, weighting, run.require_pdf("N(z)")
        if bins is None:
            self._edges = edges_within(z_range)
        elif isinstance(bins, int | np.integer):
            if not 1 <= bins <= MOST_BINS:
                raise AgnzError(f"{option('bins')} takes a count from 1 to {MOST_BINS}, or edges; not {bins}")
            self._edges = np.linspace(*z_range, bins + 1)
        else:
            self._edges = increasing(bins, option("bins"), least=2, most=MOST_BINS + 1)
        inner = increasing(run.default_z_edges if z_edges is None else z_edges, option("z_edges"), least=0)
        self._range_edges = np.concatenate([[-np.inf], inner, [np.inf]])
        # The fit and the errors need fine bins over the whole range, whichever are shown.
        self._fine = edges_within(z_range, self._edges, inner)
        centres = (self._fine[1:] + self._fine[:-1]) / 2
        self._to_bins, self._to_ranges = in_bins(centres, self._edges), in_bins(centres, self._range_edges)

        cuts = increasing(_PAPER_CUTS if flux_cuts is None else flux_cuts, option("flux_cuts"), least=0)
        if flux_column and not len(cuts):
            raise AgnzError(f"{option('flux_column')} has no effect without {option('flux_cuts')}")
        required = flux_cuts is not None
        self._flux = radio_flux_reader(run, flux_column, required=required) if len(cuts) else None
        self._cuts = [None, *(cuts.tolist() if self._flux else ())]
        # Where p(z) is of one class, the weights have already picked that class out.
        self._classes = ["all", *(run.redshift_classes if len(run.redshift_classes) > 1 else ())]

        self._census, self._medians, self._known = Census(), Distribution(RELATIVE), Distribution(RELATIVE)
        self._hierarchical = HierarchicalFit(run, self._fine)
        # That of the bins, then that of the ranges for each cut and class.
        self._stacks: list[Stack] = []
        self._known_outside = 0
        self._left_out = np.zeros(len(self._cuts))
        self._by_class = np.zeros((2, len(run.classes)))

    def measure(self, rows: PredictedRows) -> _Measured:
        weights = self._weighting.weigh(rows)
        # The quick way is good to 1e-4 in each row, far below the errors of any N(z).
        is_small = self._run.stream.n_rows <= EXACT_ROWS
        probabilities = rows.require_pdf().bin_probabilities(self._fine, exact=is_small)
        probabilities[rows.is_known | ~weights.used] = 0.0
        binned, ranges = probabilities @ self._to_bins, probabilities @ self._to_ranges
        known_z = rows.known_z[rows.is_known]
        binned[rows.is_known] = in_bins(known_z, self._edges)
        ranges[rows.is_known] = in_bins(known_z, self._range_edges)

        stacks, left_out = [Stack.of(weights.weight, binned, probabilities)], []
        flux = self._flux(rows) if self._flux else np.empty(0)
        for cut in self._cuts:
            is_bright = np.ones(len(rows), dtype=bool) if cut is None else flux >= cut
            left_out.append(float(weights.unknown[is_bright].sum()))
            for name in self._classes:
                is_member = name == "all" or rows.best_class == rows.classes.index(name)
                own = np.flatnonzero(is_bright & is_member)
                stacks.append(Stack.of(weights.weight[own], ranges[own], probabilities[own]))
        classes = [
            weights.row_weight @ np.nan_to_num(rows.probabilities),
            np.bincount(rows.best_class, weights.row_weight, len(rows.classes) + 1)[:-1],
        ]
        return _Measured(rows, weights, probabilities, rows.z_best, stacks, left_out, np.array(classes))

    def add(self, measured: _Measured) -> None:
        rows, weight = measured.rows, measured.weights.weight
        self._census.add(measured.weights.census)
        self._stacks = [
            old + new for old, new in zip(self._stacks, measured.stacks, strict=False)
        ] or measured.stacks
        self._left_out += measured.left_out
        self._by_class += measured.classes
        counted, known = weight > 0, measured.weights.used & rows.is_known
        self._medians.add(measured.z_best[counted], weight[counted])
        self._known.add(rows.known_z[known], weight[known])
        self._known_outside += int(np.sum(~in_bins(rows.known_z[known], self._edges).any(axis=1)))
        self._hierarchical.add(rows, measured.probabilities, weight)

    @property
    def has_rows(self) -> bool:
        return self._stacks[0].weight > 0

    def result(
        self, reference: Floats | None = None, z_max: float | None = None, error: ModelError | None = None
    ) -> RedshiftDistribution:
        """`error` replaces the model's own."""
        stack, medians, known = self._stacks[0], self._medians.sorted(), self._known.sorted()
        self._weighting.check_included(self._census)
        require_rows(self._census, stack.weight)
        error, error_notes = (error, []) if error else ModelError.of(self._run.meta)
        from_model = stack.model_covariance(self._fine, self._to_bins, error)
        covariance = from_model + stack.counting_covariance()
        notes = [*self._weighting.notes, *error_notes, *self._hierarchical.notes]
        if self._known_outside:
            notes.append(
                f"{self._known_outside:,} known redshifts lie outside the bins, and count only in the ranges."
            )

        prior = self._hierarchical.prior
        curves: dict[str, Floats] = {"stacked": stack.fine + known.histogram(self._fine)}
        by_bin = by_range = None
        if (draws := self._hierarchical.draws(stack.fine, known, error)) is not None:
            curves["hierarchical"] = draws.shares(self._fine).mean(axis=0)
            by_bin, by_range = (Posterior.of(draws.shares(at)) for at in (self._edges, self._range_edges))
        effective = stack.weight**2 / stack.weight_squared
        ks = {} if reference is None else _ks_tests(reference, z_max, medians, self._fine, curves, effective)
        return RedshiftDistribution(
            model=self._run.name,
            census=self._census,
            n_known=self._known.count,
            sources=stack.weight,
            edges=self._edges,
            stacked=stack.mean,
            stacked_error=standard_errors(covariance),
            model_error=standard_errors(from_model),
            stacked_covariance=covariance,
            medians=medians.histogram(self._edges) / stack.weight,
            prior=None if prior is None else prior @ self._to_bins,
            hierarchical=by_bin,
            hierarchical_ranges=by_range,
            expected_by_class=dict(zip(self._run.classes, self._by_class[0].tolist(), strict=True)),
            best_by_class=dict(zip(self._run.classes, self._by_class[1].tolist(), strict=True)),
            range_edges=self._range_edges,
            ranges=self._range_counts(error),
            ks=ks,
            reference=reference,
            notes=notes,
        )

    def _range_counts(self, error: ModelError) -> list[RangeCounts]:
        counts, cuts = [], zip(self._cuts, self._left_out.tolist(), strict=True)
        for ((cut, left_out), name), stack in zip(
            product(cuts, self._classes), self._stacks[1:], strict=True
        ):
            covariance = stack.model_covariance(self._fine, self._to_ranges, error)
            errors = standard_errors(covariance + stack.counting_covariance())
            ends = np.array([stack.total, stack.total + left_out]) / ((stack.weight + left_out) or np.nan)
            counts.append(
                RangeCounts(cut, name, stack.weight, left_out, stack.total, stack.mean, errors, *ends)
            )
        return counts


def _read_reference(reference: Any, column: str | None, z_max: float | None) -> Floats:
    """The positive redshifts of an array, a table or a file."""
    is_array = isinstance(reference, list | tuple) or getattr(reference, "ndim", None) == 1
    if is_array and not getattr(getattr(reference, "dtype", None), "names", None):
        reference, column = {"z": reference}, None
    table = as_arrow(reference)
    name = column or find_column(table.schema, *Z_COLUMNS, "z") or Z_COLUMNS[0]
    z = floats(table[require_column(table.schema, name, asked_by="reference_column")])
    z = z[is_redshift(z)]
    if not (z < (np.inf if z_max is None else z_max)).any():
        raise AgnzError(f"the reference has no positive redshift{f' below {z_max:g}' if z_max else ''}")
    return z


def _ks_tests(
    reference: Floats,
    z_max: float | None,
    medians: Sorted,
    edges: Floats,
    curves: Mapping[str, Floats],
    count: float,
) -> dict[str, KsTest]:
    """Test the medians and each binned curve, which stand for `count` rows, on redshifts below `z_max`."""
    limit = np.inf if z_max is None else z_max
    known = Sorted.of(reference).below(limit)

    def test(distance: float, share_kept: float) -> KsTest:
        effective = 1 / (1 / (count * share_kept) + 1 / known.total)
        return KsTest(distance, ks_p_value(distance, effective), int(known.total))

    tests = {}
    if (kept := medians.below(limit)).total:
        tests["medians"] = test(ks_two_samples(kept, known), kept.total / medians.total)
    for name, curve in curves.items():
        cumulative = np.append(0, np.cumsum(curve)) / (curve.sum() or np.nan)
        if (share_kept := float(np.interp(limit, edges, cumulative))) > 0:
            expected = np.interp(known.values, edges, cumulative) / share_kept
            tests[name] = test(ks_distance(known, expected), share_kept)
    return tests


def nz(
    data: Any,
    model: Model | PathLike | None = None,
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
    known_z: str | None = None,
    pdf: PathLike | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> RedshiftDistribution:
    """Estimate the redshift distribution of a sample, with counts by class, redshift range and flux.

    Rows with no answer are counted and left out, as are unmatched and extrapolated ones.

    Parameters
    ----------
    data, model
        As for `agnz.evaluate`.
    bins
        A number of equal bins, or their edges.
    z_edges
        The redshifts that bound the ranges of the counts; by default the model's.
    flux_cuts
        Also count the sources above each of these fluxes, in mJy at 1.4 GHz; by default 20 and 50.
    flux_column
        Cut on this column as it was measured instead, such as ``"S843:mJy"``.
    weight
        A column of weights, such as ``match_probability``. A row whose weight is NaN, masked or negative
        is left out.
    include
        ``"unmatched"``, ``"extrapolated"`` or both, to count those rows too.
    pure
        Every row is known to be of a class that p(z) describes. Otherwise rows are weighted by that chance.
    reference, reference_column, reference_z_max
        Redshifts or a table of them, its column, and the highest redshift, for a KS test.
    known_z
        A column of known redshifts, which replace p(z). NaN, masked, zero or negative means unknown.
    pdf, watch, **reading
        As for `agnz.evaluate`.

    Returns
    -------
    RedshiftDistribution

    Examples
    --------
    >>> result = agnz.nz(agnz.simulate("radio", 500), "radio", bins=[0, 0.4, 1, 6])
    >>> result.stacked.shape, result.stacked_error.shape
    ((3,), (3,))
    """
    if reference is None and (reference_column or reference_z_max is not None):
        given = option("reference_column" if reference_column else "reference_z_max")
        raise AgnzError(f"{given} needs a sample to compare with; add {option('reference')}")
    known = None if reference is None else _read_reference(reference, reference_column, reference_z_max)
    run = Run(data, model, pdf=pdf, known_z=known_z, watch=watch, **reading)
    weighting = Weighting(run, weight=weight, include=include, pure=pure)
    counter = RedshiftCounter(
        run, weighting, bins=bins, z_edges=z_edges, flux_cuts=flux_cuts, flux_column=flux_column
    )
    run.feed(counter)
    result = counter.result(known, reference_z_max)
    result.notes.extend(weighting.advice())
    return result
