"""Luminosity functions by redshift: 1/Vmax over each row's p(z), with the scatter between bins undone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from agnz.analysis.inputs import (
    PredictedRows,
    Run,
    Watch,
    chosen_classes,
    listed_names,
)
from agnz.analysis.population import Grid, Population, fit_population
from agnz.analysis.results import Summary, TextTable, number
from agnz.analysis.selection_function import read_completeness
from agnz.analysis.statistics import Reservoir
from agnz.analysis.volumes import LEAST_COMPLETENESS, RADIO_POWER, Bins, Limit
from agnz.analysis.weights import Census, Weighting, Weights, require_rows
from agnz.catalogue import to_astropy
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models import Model
from agnz.models.trained import TrainedModel
from agnz.photometry import Photometry, ReadKeywords
from agnz.photometry.units import flux_of_magnitude
from agnz.redshift import MixturePDF, RedshiftPDF

if TYPE_CHECKING:
    from astropy.table import Table

_FITTED_ROWS, _MAGNITUDE_STEP, _CELL_WIDTH = 20_000, 0.25, 0.05
# The error in ln Phi that real samples show besides: after a fit, and where there can be none or the
# rows lie beyond the training data.
_MODEL_ERROR, _UNFITTED_ERROR = 0.1, 0.3
# The error in ln(the prior odds that a row is of a class that is counted at all).
_ODDS_ERROR = 0.7
_NEGLIGIBLE, _FEWEST_SOURCES = 1e-5, 0.95


@dataclass(frozen=True)
class LuminosityFunction(Summary):
    """What `lf` found. The arrays are (classes, redshift bins, luminosity bins).

    Attributes
    ----------
    classes : tuple of str
        The whole sample, then each class in it if there are several.
    phi, error : ndarray
        Sources per comoving Mpc^3, and per dex of radio power or per magnitude; and the one-sigma error.
    poisson_error : ndarray
        The part of `error` that spectra would not remove. Neither includes cosmic variance.
    sources : ndarray
        The number of sources expected in the bin.
    is_complete : ndarray
        (redshift bins, luminosity bins). Elsewhere the survey misses part of the bin: `phi` is a lower limit.
    correction : float
        The share, from 0 to 1, of the fitted correction for scatter between bins that was applied.
    """

    model: str
    quantity: str
    cosmology: str
    area: float
    census: Census
    too_faint: int
    known: int
    classes: tuple[str, ...]
    z_edges: Floats
    edges: Floats
    phi: Floats
    error: Floats
    poisson_error: Floats
    sources: Floats
    is_complete: Bools
    correction: float
    notes: list[str]

    @property
    def table(self) -> Table:
        """A row for each class and bin, as an Astropy table."""
        return to_astropy(self.to_arrow())

    @property
    def is_measured(self) -> Bools:
        """The bins that are printed and drawn: those expected to hold a source."""
        return self.sources >= _FEWEST_SOURCES

    def to_arrow(self) -> pa.Table:
        kind, row, column = np.indices(self.phi.shape).reshape(3, -1)
        unit, per = (None, "dex") if self.quantity == RADIO_POWER else ("mag", "magnitude")
        return make_table(
            {
                "class": (np.array(self.classes)[kind], None, "The class, or classes, counted"),
                "z_lo": (self.z_edges[row], None, "Lower edge in redshift"),
                "z_hi": (self.z_edges[row + 1], None, "Upper edge in redshift"),
                f"{self.quantity}_lo": (self.edges[column], unit, "Lower edge of the bin"),
                f"{self.quantity}_hi": (self.edges[column + 1], unit, "Upper edge of the bin"),
                "phi": (self.phi.ravel(), "Mpc-3", f"Comoving density of sources per {per}"),
                "phi_error": (self.error.ravel(), "Mpc-3", "Its one-sigma error, without cosmic variance"),
                "poisson_error": (self.poisson_error.ravel(), "Mpc-3", "The error from counting alone"),
                "sources": (self.sources.ravel(), None, "The number of sources expected in the bin"),
                "is_complete": (self.is_complete[row, column], None, "If false, phi is a lower limit"),
            }
        )

    def tables(self) -> list[TextTable]:
        counted = self.census.table(self.known)
        counted.rows.insert(1, ["Left out: too faint or unmeasured", f"{self.too_faint:,}"])
        tables, per = [counted], "dex" if self.quantity == RADIO_POWER else "mag"
        for row, is_measured in enumerate(self.is_measured[0]):
            lines = [
                [
                    f"{self.edges[column]:g} to {self.edges[column + 1]:g}",
                    number(self.sources[0, row, column], 1),
                    *(self._cell(kind, row, column) for kind in range(len(self.classes))),
                ]
                for column in np.flatnonzero(is_measured).tolist()
            ]
            title = f"log10 Phi (Mpc^-3 {per}^-1) at {self.z_edges[row]:g} <= z < {self.z_edges[row + 1]:g}"
            if lines:
                tables.append(TextTable(title, [self.quantity, "Sources", *self.classes], lines))
        return tables

    def _cell(self, kind: int, row: int, column: int) -> str:
        if not self.is_measured[kind, row, column]:
            return "-"
        phi = self.phi[kind, row, column]
        if not self.is_complete[row, column]:
            return f"> {np.log10(phi):.2f}"
        return number(np.log10(phi), 2, self.error[kind, row, column] / phi / np.log(10))


class _Sources(NamedTuple):
    """Rows above the limit.

    Attributes:
        photometric: (rows, classes, cells), summing to 1 for each row; or to 0 without an answer.
        classes_given_z: (rows, classes), for the rows whose redshift is known; likewise.
        magnitude: AB, in the limiting band; at 1.4 GHz for the radio.
        headroom: the magnitudes by which the row could fade and still be in the sample.
        chance: of being one of the classes at all.
        is_extrapolated: 1 where the redshift rests on photometry beyond the training data, and otherwise 0.
    """

    photometric: Floats
    classes_given_z: Floats
    known_z: Floats
    magnitude: Floats
    headroom: Floats
    spectral_index: Floats
    chance: Floats
    weight: Floats
    is_extrapolated: Floats


class _Chosen(NamedTuple):
    """Which of some rows count, and their fields of `_Sources` after the first two."""

    rows: PredictedRows
    indices: Ints
    fields: Floats
    weights: Weights
    is_bright: Bools


class _Estimator:
    """One pass keeps a fair sample of the rows to fit. If that left any out, a second counts them all."""

    def __init__(
        self,
        run: Run,
        limit: Limit,
        bins: Bins,
        weighting: Weighting,
        pure: bool,
        completeness_column: str | None,
    ) -> None:
        self._run, self._limit, self._bins, self._weighting, self._pure = run, limit, bins, weighting, pure
        self._completeness_column = run.column(completeness_column, asked_by="completeness_column")
        is_mixed = not limit.is_radio and len(run.classes) > 1
        self.classes = chosen_classes(run, "qso") if is_mixed else run.redshift_classes
        self._columns = [run.classes.index(name) for name in self.classes]
        lowest, highest = run.require_pdf("a luminosity function")
        # Cells are even in ln(z + 0.04), and none straddles the edge of a bin.
        even = np.exp(np.arange(np.log(lowest + 0.04), np.log(highest + 0.04), _CELL_WIDTH)) - 0.04
        self._edges = np.unique(np.clip([*even, *bins.z_edges, highest], lowest, highest).round(6))
        self._z = (self._edges[1:] + self._edges[:-1]) / 2
        self.model_error = _MODEL_ERROR if isinstance(run.model, TrainedModel) else _UNFITTED_ERROR
        self._reservoir = Reservoir(_FITTED_ROWS)
        #: The mean magnitude, headroom and spectral index in each step of brightness.
        self._steps: Floats = np.zeros((3, 1))
        self.population: Population | None = None
        self.census, self.too_faint, self.known = Census(), 0, 0
        self.placed = self.unplaced = 0.0

    def _joint(self, pdf: RedshiftPDF, class_probabilities: Floats) -> Floats:
        """(rows, classes, cells), given one of the classes. A p(z) that is not split has them as one."""
        if self._is_split(pdf):
            assert isinstance(pdf, MixturePDF)
            joint = np.empty((len(pdf), len(self.classes), len(self._z)), np.float32)
            for kind, name in enumerate(self.classes):
                joint[:, kind] = pdf.for_class(name).bin_probabilities(self._edges, exact=False)
            joint *= class_probabilities[:, self._columns, None]
        else:
            joint = pdf.bin_probabilities(self._edges, exact=False)[:, None].astype(np.float32)
        np.fmax(joint, 0, out=joint)  # A class with no probability has a p(z) of NaN.
        joint /= joint.sum(axis=(1, 2), keepdims=True) + 1e-30
        return joint

    def _is_split(self, pdf: RedshiftPDF) -> bool:
        names = pdf.class_names if isinstance(pdf, MixturePDF) else ()
        return len(self._run.redshift_classes) > 1 and set(self.classes) <= set(names)

    def measure(self, rows: PredictedRows) -> _Chosen:
        brightness, weights = self._limit.read(rows), self._weighting.weigh(rows)
        is_bright, weight = brightness[1] >= 0, weights.row_weight
        chance = rows.p_redshift if self._limit.is_radio else rows.p_class(self.classes)
        chance = np.ones(len(rows)) if self._pure else np.nan_to_num(chance)
        if self._completeness_column:
            shares = np.where(is_bright & weights.used, rows.floats(self._completeness_column), 1.0)
            if not np.all((shares > 0) & (shares <= 1)):
                raise AgnzError(
                    f"the column {self._completeness_column} must hold fractions above 0 and up to 1"
                )
            weight = weight / shares
        indices = np.flatnonzero(is_bright & (weight * chance > 0))
        is_extrapolated = rows.flagged(Quality.EXTRAPOLATED) & ~rows.is_known
        fields = np.array([rows.known_z, *brightness, chance, weight, is_extrapolated])
        return _Chosen(rows, indices, fields[:, indices], weights, is_bright)

    def add(self, chosen: _Chosen) -> None:
        too_faint = int(np.count_nonzero(chosen.weights.used & ~chosen.is_bright))
        self.census.add(replace(chosen.weights.census, used=chosen.weights.census.used - too_faint))
        self.too_faint += too_faint
        self.known += int(chosen.rows.is_known[chosen.indices].sum())
        self.placed += float(chosen.weights.row_weight[chosen.is_bright].sum())
        self.unplaced += float(chosen.weights.unknown[chosen.is_bright].sum())
        self._reservoir.offer(len(chosen.indices), lambda kept: list(self._sources(chosen, kept)))

    def _sources(self, chosen: _Chosen, kept: Ints | slice) -> _Sources:
        rows, indices, fields = chosen.rows, chosen.indices[kept], chosen.fields[:, kept]
        pdf, shares = rows.require_pdf()[indices], rows.probabilities[indices]
        given_z: Floats = np.ones((len(indices), 1))
        if isinstance(pdf, MixturePDF) and self._is_split(pdf):
            given_z = shares[:, self._columns]
            given_z = np.nan_to_num(given_z / (given_z.sum(axis=1, keepdims=True) + 1e-300))
            if len(known := np.flatnonzero(rows.is_known[indices])):
                shares[known[:, None], self._columns] = np.transpose(
                    [pdf[known].class_share(c) for c in self.classes]
                )
        return _Sources(self._joint(pdf, shares), given_z, *fields)

    def _with_known(self, sources: _Sources) -> Floats:
        """The probabilities, with all of a row's in one cell where its redshift is known."""
        if not len(known := np.flatnonzero(np.isfinite(sources.known_z))):
            return sources.photometric
        probabilities = np.where(np.isfinite(sources.known_z)[:, None, None], 0, sources.photometric)
        cells = np.searchsorted(self._edges[1:-1], sources.known_z[known], "right")
        probabilities[known, :, cells] = sources.classes_given_z[known]
        return probabilities

    def sample(self) -> _Sources:
        """Make the first pass."""
        self._run.feed(self)
        self._weighting.check_included(self.census)
        if self.too_faint and not self.census.used:
            raise AgnzError(f"none of the {self.too_faint:,} usable rows is as bright as the sample's limit")
        require_rows(self.census, self._reservoir.seen)
        return _Sources(*self._reservoir.columns())

    def fit(self, model: Model, sample: _Sources, completeness: Callable[[Floats, Floats], Floats]) -> None:
        """Fit the population, in steps of brightness."""
        step = np.rint((sample.magnitude - sample.magnitude.max()) / _MAGNITUDE_STEP).clip(-60)
        step = np.unique(step, return_inverse=True)[1]
        fields = sample.magnitude, sample.headroom, sample.spectral_index
        self._steps = np.array([np.bincount(step, values) for values in fields]) / np.bincount(step)
        magnitude, headroom, _ = self._steps[:, :, None]
        luminosity, guess = self._limit.first_guess(self._z, magnitude)
        shares = np.nan_to_num(completeness(self._z, self._limit.magnitude - headroom), nan=1.0)
        grid = Grid(
            z=self._z,
            log_luminosity=luminosity,
            guess=guess * np.diff(self._bins.volume(self._edges)),
            completeness=np.maximum(shares, LEAST_COMPLETENESS),
            prior=self._joint(*_given_brightness(model, self._limit.band.name, magnitude[:, 0])),
        )
        with threadpool_limits(1, "blas"):
            weights = sample.chance * sample.weight
            self.population = fit_population(
                grid, sample.photometric, self._with_known(sample), step, weights
            )

    def _sums_of(self, sources: _Sources) -> Floats:
        """(5, classes + 1, bins): sources, Phi, its Poisson variance, and its errors from the model's
        redshifts and from its prior odds of a row being counted at all.

        The last class is for rows that have a known redshift and nothing else.
        """
        joint, is_known = self._with_known(sources), np.isfinite(sources.known_z)
        if self.population:
            borders = (self._steps[0, 1:] + self._steps[0, :-1]) / 2
            joint = joint * self.population.gain[np.searchsorted(borders, sources.magnitude)]
        by_cell = joint.sum(axis=1)
        total = by_cell.sum(axis=1)
        is_classless = is_known & (total == 0)
        by_cell[is_classless, 0] = total[is_classless] = 1
        row, cell = np.nonzero(by_cell > _NEGLIGIBLE * total[:, None])
        z = np.where(is_known[row], sources.known_z[row], self._z[cell])
        bins, density = self._bins.place(
            z, sources.magnitude[row], sources.headroom[row], sources.spectral_index[row]
        )
        inside = np.flatnonzero(density)
        row, cell, bins = row[inside], cell[inside], bins[inside]
        density = density[inside] * sources.weight[row]
        shares = np.vstack([joint[row, :, cell].T, is_classless[row]]) * (sources.chance[row] / total[row])
        size = self._bins.shape[0] * self._bins.shape[1]
        error = np.where(sources.is_extrapolated, _UNFITTED_ERROR, self.model_error) * ~is_known
        by_odds = _ODDS_ERROR * (1 - sources.chance)
        moments = (1.0, density, density**2, density * error[row], density * by_odds[row])
        return np.array([[np.bincount(bins, share * moment, size) for share in shares] for moment in moments])

    def sums(self, sample: _Sources) -> Floats:
        """As `_sums_of`, for every row."""
        if len(sample.weight) == self._reservoir.seen:
            return self._sums_of(sample)
        parts = self._run.map(lambda rows: self._sums_of(self._sources(self.measure(rows), slice(None))))
        return np.asarray(sum(parts))

    def fit_error(self, groups: Floats) -> Floats:
        """(groups, bins): the error in ln Phi from the fit, and from doubt of how far to apply it."""
        if self.population is None:
            return np.zeros((len(groups), 1))
        step, cell = np.indices((self._steps.shape[1], len(self._z))).reshape(2, -1)
        bins, density = self._bins.place(self._z[cell], *self._steps[:, step])
        size = self._bins.shape[0] * self._bins.shape[1]
        stacks = np.einsum(
            "gc,dscz->dgsz", groups, np.concatenate([self.population.stacks, self.population.draws])
        )
        phi = np.array(
            [[np.bincount(bins, each.ravel() * density, size) for each in stack] for stack in stacks]
        )
        plain, corrected, *draws = np.log(phi + 1e-30)
        support = self.population.support
        variance = np.var(draws, axis=0) + support * (1 - support) * (corrected - plain) ** 2
        return np.asarray(np.sqrt(np.minimum(variance, 9.0)))


def _given_brightness(model: Model, band: str, magnitudes: Floats) -> tuple[RedshiftPDF, Floats]:
    """The p(z) and the class probabilities of sources of which only one band is known."""
    names = model.request.names
    alone = Photometry.of((band,), flux_of_magnitude(magnitudes)[0][None]).only(names)
    if band == "radio" or band not in names:
        # A limit that no source could exceed says nothing, but gets an answer where the radio would not.
        blank = alone.index("w1" if "w1" in names else next(name for name in names if name != band))
        alone.flux[blank], alone.error[blank], alone.is_limit[blank] = 2e12, 1e12, True
    found = model.infer(alone)
    assert found.pdf is not None
    return found.pdf, found.class_probabilities


def _groups(classes: tuple[str, ...], wanted: tuple[str, ...], counted: int) -> dict[str, Bools]:
    """The rows of the result by name, as masks over the `counted` classes and the rows with no class."""
    if not set(wanted) <= set(classes) or (counted < len(classes) and wanted != classes):
        choices = ", ".join(classes) if counted == len(classes) else "none"
        raise AgnzError(f"with this model and limit, the choices of {option('of_class')} are: {choices}")
    if wanted == classes:
        groups = {"all" if len(classes) > 1 else classes[0]: np.ones(counted + 1, bool)}
    else:
        groups = {"+".join(wanted): np.isin([*classes, ""], wanted)}
    return groups | {name: np.isin([*classes, ""], name) for name in wanted if counted > 1}


def _notes(estimator: _Estimator, sample: _Sources, run: Run) -> list[str]:
    notes = []
    if (population := estimator.population) is not None:
        notes.append(
            f"{population.support:.0%} of the fitted correction for scatter between bins was applied"
            + (
                "."
                if population.support > 0.8
                else ", since no smooth function explains these rows fully. The errors allow for that."
            )
        )
    elif estimator.known < estimator.census.used:
        notes.append(
            f"The scatter between bins is not undone, since the prior of {run.name} cannot be divided out."
        )
    if estimator.unplaced >= 0.5:
        share = estimator.unplaced / (estimator.unplaced + estimator.placed)
        notes.append(
            f"{estimator.unplaced:,.0f} sources above the limit ({share:.1%}) have no redshift, "
            "and are missing from these densities."
        )
    if (beyond := sample.is_extrapolated.mean()) > 0.1:
        notes.append(
            f"{beyond:.0%} of the rows lie beyond the model's training data, and have larger errors. If some "
            "have spectra, use `agnz adapt` first."
        )
    if (doubt := np.average(1 - sample.chance, weights=sample.chance * sample.weight)) > 0.2:
        notes.append(
            f"The classes are in doubt for {doubt:.0%} of the count, so it leans on the model's class "
            f"fractions. The errors allow for a factor of 2 in those; "
            f"{option('class_fractions')} sets your own."
        )
    if len(sample.headroom) >= 30 and sample.headroom.min() > 0.5:
        notes.append(
            f"The faintest row is {10 ** (0.4 * sample.headroom.min()):.3g} times brighter than the limit. "
            "If the sample does not reach that limit, these densities are too low."
        )
    return [*notes, "A value after > is a lower limit: the survey misses part of that bin."]


def lf(
    data: Any,
    model: Model | PathLike | None = None,
    *,
    area: float,
    flux_limit: float | None = None,
    magnitude_limit: Mapping[str, float] | None = None,
    z_bins: ArrayLike | None = None,
    luminosity_bins: ArrayLike | None = None,
    quantity: str | None = None,
    of_class: str | Sequence[str] | None = None,
    completeness: Any = 1.0,
    completeness_column: str | None = None,
    weight: str | None = None,
    include: str | Sequence[str] = (),
    pure: bool = False,
    cosmology: Any = None,
    known_z: str | None = None,
    pdf: PathLike | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> LuminosityFunction:
    """Estimate the radio or quasar luminosity function of a flux-limited sample, in bins of redshift.

    Each row adds 1/Vmax over its whole p(z). The sample's own population is fitted first and replaces the
    model's prior, which undoes the scatter between bins. With every redshift known, this is plain 1/Vmax.

    Parameters
    ----------
    data, model, known_z, pdf, watch, **reading
        As for `nz`.
    area : float
        The survey's square degrees.
    flux_limit : float, optional
        For a radio luminosity function: the limit in mJy, at the catalogue's own frequency.
    magnitude_limit : dict, optional
        For a quasar luminosity function: one dereddened AB limit, such as `{"i": 20.2}`. Luminosities then
        follow from that band. Rows that are fainter than either limit, or lack the band, are left out.
    z_bins : array, optional
        The edges in redshift.
    luminosity_bins : float or array, optional
        A width, by default 0.4 dex or 0.5 mag; or the edges.
    quantity : {"abs_mag_1450", "abs_mag_i_z2"}, optional
        The absolute magnitude of quasars; the first by default.
    of_class : str or list of str, optional
        Count only these classes of radio source, such as "lerg,herg".
    completeness : float, SelectionFunction, table or path
        One fraction; a result of `completeness`; or a curve of `completeness` against `flux_mjy` or
        `magnitude`.
    completeness_column : str, optional
        The column of each row's own completeness.
    weight : str, optional
        A column of weights, such as match_probability. Rows whose weight is NaN or negative are left out.
    include : {"unmatched"}, optional
        Count the unmatched rows that have an answer. Extrapolated rows always count.
    pure : bool
        Every row is a quasar, or in a radio sample no row is a star. Otherwise its probability is a weight.
    cosmology : astropy.cosmology.FLRW or str, optional
        Planck18 by default.

    Returns
    -------
    LuminosityFunction
        Print it, take its ``table``, or draw it with `agnz.plots.luminosity_function`.

    Examples
    --------
    >>> found = agnz.lf(agnz.example("radio_sources"), "radio", area=20, flux_limit=1, z_bins=[0.1, 0.5, 1])
    """
    run = Run(data, model, pdf=pdf, known_z=known_z, watch=watch, **reading)
    if run.model is None and run.z_range and not run.recompute_pdf():
        raise AgnzError(
            f"a luminosity function needs the model's prior: run on the photometry with {option('model')}"
        )
    limit = Limit(run, flux_limit, magnitude_limit, quantity, cosmology)
    bins = Bins(limit, area, run.require_pdf("a luminosity function"), z_bins, luminosity_bins)
    table = read_completeness(completeness, limit.band.name)
    included, sought = [*listed_names(include), "extrapolated"], None if limit.is_radio else "qso"
    weighting = Weighting(run, weight=weight, include=included, pure=pure, sought=sought)
    estimator = _Estimator(run, limit, bins, weighting, pure, completeness_column)
    wanted = estimator.classes if of_class is None else chosen_classes(run, of_class)

    sample = estimator.sample()
    groups = _groups(estimator.classes, wanted, sample.photometric.shape[1])
    to_1400_mhz = float(np.median(sample.magnitude + sample.headroom)) - limit.magnitude
    shares = partial(table, shift=to_1400_mhz)
    bins.set_completeness(shares)
    # The p(z) of the two published methods is no posterior whose prior is known at each brightness.
    if isinstance(run.model, TrainedModel) and not np.isfinite(sample.known_z).all():
        estimator.fit(run.model, sample, shares)
    masks = np.array(list(groups.values()), float)
    sources, phi, variance, by_redshift, by_odds = masks @ estimator.sums(sample)
    # A known redshift leaves the class in doubt.
    by_redshift = np.maximum(by_redshift, estimator.model_error * phi * ~masks.all(axis=1)[:, None])
    from_model = [estimator.fit_error(masks[:, :-1]) * phi, by_redshift, by_odds]
    error = np.sqrt(variance + np.square(from_model).sum(axis=0))

    found = np.reshape([sources, phi, error, np.sqrt(variance)], (4, len(groups), *bins.shape))
    first, last = 0, bins.shape[1]
    if luminosity_bins is None or np.size(luminosity_bins) == 1:
        filled = np.flatnonzero(found[0, 0].max(axis=0) >= min(_FEWEST_SOURCES, found[0, 0].max()))
        first, last = filled[0], filled[-1] + 1
    sources, phi, error, poisson_error = found[..., first:last]
    if not sources.any():
        raise AgnzError(
            f"no source falls in these bins; widen {option('z_bins')} or {option('luminosity_bins')}"
        )
    return LuminosityFunction(
        model=run.name,
        quantity=limit.quantity,
        cosmology=limit.distances.name,
        area=float(area),
        census=estimator.census,
        too_faint=estimator.too_faint,
        known=estimator.known,
        classes=tuple(groups),
        z_edges=bins.z_edges,
        edges=bins.edges[first : last + 1],
        phi=phi,
        error=error,
        poisson_error=poisson_error,
        sources=sources,
        is_complete=bins.are_complete(to_1400_mhz)[:, first:last],
        correction=estimator.population.support if estimator.population else 0.0,
        notes=[*weighting.notes, *weighting.advice(), *_notes(estimator, sample, run)],
    )
