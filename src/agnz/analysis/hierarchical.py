"""The N(z) of a population, inferred from p(z) that were computed under another N(z).

A shift w(z) is fitted to the rows' colours given their brightness, so a flux limit is not mistaken for one.
A selection by colour, or an error of the model, can still mimic it, and then the stack is the better
estimate. So the shift is applied only as far as something else bears it out. N(z) is the mean of the p(z)
that it has reweighted.

The likelihood of a row is (p . w) / (r . w), where p holds its bin probabilities and r those that the model
gives from brightness alone (after Hogg, Myers & Bovy 2010). ln w is a Gaussian process in ln(1 + z), whose
amplitude is averaged over by its evidence.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from agnz.analysis.brightness import bands_read, reference_band
from agnz.analysis.inputs import PredictedRows, Run
from agnz.analysis.stacking import ModelError, Stack, bin_centres, correlation, in_bins
from agnz.analysis.statistics import Reservoir, Sorted, posterior_peak
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError, option
from agnz.models import Model
from agnz.models.prediction import INTERVALS
from agnz.photometry import Photometry, quoted_magnitudes, with_twin

DRAWS = 1000
#: No model is exact, so no sample counts for more than this many rows when w is fitted.
TRUSTED_ROWS = 300
#: The error of the share of the shift that is applied.
SUPPORT_ERROR = 0.3
_AMPLITUDES, _LENGTH = (0.1, 0.3, 1.0, 3.0), 0.9
_FITTED_ROWS = 10_000
# A shift gets no support from its fit if it leaves this much unexplained, as a share of what it explains.
_POOR_FIT = 0.2
# Between these chi2 for each row, left unexplained, the sample is ever more surely cut by colour.
_COLOUR_CUT = (0.05, 0.075)
# Directions that hold less than this information for each row are noise.
_RIDGE = 1e-3
# No row may be impossible everywhere.
_FLOOR = 1e-9
# The model's error is taken as a share of each bin, or of this much if the bin holds less.
_LEAST_SHARE = 1e-3
# These models' p(z) is a recipe, not a prior times a likelihood, so dividing by a prior makes it worse.
_EMPIRICAL = "glowacki2017"
_SIMULATED_ROWS, _MAGNITUDE_STEP = 100_000, 0.2
# A magnitude bin with fewer simulated rows than this leans on the overall prior.
_PRIOR_ROWS = 5


class Likelihood(NamedTuple):
    """p and r are (rows, bins), and positive."""

    posterior: Floats
    baseline: Floats
    weights: Floats

    def value(self, shift: Floats) -> float:
        factor = np.exp(shift - shift.max())
        return float(self.weights @ np.log((self.posterior @ factor) / (self.baseline @ factor)))

    def slope_and_information(self, shift: Floats) -> tuple[Floats, Floats]:
        factor = np.exp(shift - shift.max())
        scores = self.posterior / (self.posterior @ factor)[:, None]
        scores -= self.baseline / (self.baseline @ factor)[:, None]
        weighted = scores * self.weights[:, None]
        return weighted.sum(axis=0) * factor, (weighted.T @ scores) * np.outer(factor, factor)

    def explained(self, shift: Floats) -> float:
        """The chi2 for each row that `shift` removes."""
        return 2 * self.value(shift) / float(self.weights.sum())

    def unexplained(self, shift: Floats) -> float:
        """The chi2 for each row that setting every bin free would remove besides, less that of noise."""
        shares = self.weights / self.weights.sum()
        slope, information = self._replace(weights=shares).slope_and_information(shift)
        inverse = np.linalg.inv(information + _RIDGE * np.eye(len(shift)))
        return float(slope @ inverse @ slope - np.trace(inverse @ information) * np.square(shares).sum())


class _Peak(NamedTuple):
    """The Gaussian approximation to the posterior of ln w: `shift + spread @ N(0, 1)`."""

    shift: Floats
    spread: Floats
    log_evidence: float


def draw_shifts(likelihood: Likelihood, edges: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Posterior draws of ln w, (count, bins)."""
    peaks: list[_Peak] = []
    # Smooth, with a little freedom for each bin alone.
    root = np.linalg.cholesky(correlation(bin_centres(edges), _LENGTH) + 1e-3 * np.eye(len(edges) - 1))
    for amplitude in _AMPLITUDES:
        start = peaks[-1].shift if peaks else np.zeros(len(edges) - 1)
        peaks.append(_find_peak(likelihood, amplitude * root, start))
    evidence = np.array([peak.log_evidence for peak in peaks])
    evidence = np.exp(evidence - evidence.max())
    return np.concatenate(
        [
            peak.shift + rng.standard_normal((share, len(peak.shift))) @ peak.spread.T
            for peak, share in zip(peaks, rng.multinomial(count, evidence / evidence.sum()), strict=True)
        ]
    )


def _find_peak(likelihood: Likelihood, root: Floats, start: Floats) -> _Peak:
    """The fit is made in units where the prior is N(0, 1)."""

    def derivatives(point: Floats) -> tuple[Floats, Floats]:
        slope, information = likelihood.slope_and_information(root @ point)
        return root.T @ slope, root.T @ information @ root

    position, height, precision = posterior_peak(
        lambda point: likelihood.value(root @ point),
        derivatives,
        np.linalg.solve(root, start),
        step_size=lambda step: np.abs(root @ step).max() / 3,
    )
    factor = np.linalg.cholesky(precision)
    return _Peak(root @ position, root @ np.linalg.inv(factor).T, height - np.log(np.diag(factor)).sum())


def infer_fractions(
    probabilities: Floats,
    baseline: Floats,
    weights: Floats,
    edges: Floats,
    stacked: Floats,
    prior: Floats,
    count: float,
    error: ModelError,
) -> Floats:
    """Posterior draws, (DRAWS, bins), of the population's share in each bin.

    `probabilities` is (rows, bins), for a fair sample of the rows whose mean p(z) is `stacked` and whose
    effective number is `count`. `baseline` is the same from brightness alone. Only the ratios of `weights`
    matter.
    """
    rng, weights, prior = np.random.default_rng(0), weights / weights.sum(), np.maximum(prior, 0)
    worth = 1 / (np.square(weights).sum() + 1 / TRUSTED_ROWS)
    colours = Likelihood(probabilities + _FLOOR, baseline + _FLOOR, worth * weights)
    shifts = draw_shifts(colours, edges, DRAWS, rng)
    shift = shifts.mean(axis=0)
    overall = draw_shifts(colours._replace(baseline=prior[None] + _FLOOR), edges, DRAWS, rng).mean(axis=0)
    support = _support(colours, edges, shift, overall)

    shifts += (support - 1 + SUPPORT_ERROR * rng.standard_normal((DRAWS, 1))) * shift
    shares = np.concatenate([_restack(colours, part) for part in np.split(shifts, 20)])
    rows = Stack.of(weights, probabilities, probabilities)
    scale = rows.mean + _LEAST_SHARE
    relative = rows.model_covariance(edges, np.eye(len(scale)), error) / np.outer(scale, scale)
    shares *= np.exp(
        rng.standard_normal(shares.shape) @ np.linalg.cholesky(relative + 1e-6 * np.eye(len(scale))).T
    )
    # Errors in ln w are not symmetric in N(z), and must not move the estimate.
    shares *= _restack(colours, support * shift[None]) / shares.mean(axis=0)
    # The sample gives the correction, and all the rows give what is corrected.
    shares *= (stacked + _FLOOR) / (weights @ colours.posterior)
    # The rows are only a sample of their population, which the prior describes with the weight of one row.
    draws = rng.gamma(count * shares / shares.sum(axis=1, keepdims=True) + prior) + 1e-300
    return draws / draws.sum(axis=1, keepdims=True)


def _restack(rows: Likelihood, shifts: Floats) -> Floats:
    """The mean p(z) under each of the (n, bins) `shifts`."""
    factors = np.exp(shifts - shifts.max(axis=1, keepdims=True))
    return factors * ((rows.weights / (factors @ rows.posterior.T)) @ rows.posterior) / rows.weights.sum()


def _support(colours: Likelihood, edges: Floats, shift: Floats, overall: Floats) -> float:
    """The share of `shift` to apply, from 0 to 1.

    A selection by redshift changes brightness as well as colours, so the `overall` shift, fitted to both,
    should move the stack as far. Where brightness says less of redshift than colours, as for quasars,
    a flux limit easily hides that, and it is enough that the shift explains the colours well.
    A cut in colour leaves a misfit that no smooth shift removes, and overrules both.
    """
    stack, *moved = _restack(colours, np.array([np.zeros_like(shift), shift, overall])).cumsum(axis=1)
    by_colour, by_both = moved - stack
    support = by_colour @ by_both / (by_colour @ by_colour + _FLOOR)
    centres = np.log1p((edges[1:] + edges[:-1]) / 2)
    from_brightness = colours.baseline @ centres
    from_colours = colours.posterior @ centres - from_brightness
    misfit = colours.unexplained(shift)
    if from_colours.std() > from_brightness.std():
        support = max(support, 1 - misfit / (_POOR_FIT * max(colours.explained(shift), _FLOOR)))
    return float(np.clip(support, 0, 1) * np.interp(misfit, _COLOUR_CUT, (1, 0)))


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


class PopulationDraws(NamedTuple):
    """Draws of the `photometric` sources in each bin of `edges`, and the sources of `known` redshift."""

    edges: Floats
    photometric: Floats
    known: Sorted
    known_weight_squared: float

    def shares(self, edges: Floats) -> Floats:
        """(DRAWS, bins), for edges that are among the fit's own or beyond them."""
        counts = self.photometric @ in_bins((self.edges[1:] + self.edges[:-1]) / 2, edges)
        if total := self.known.total:
            # These rows too are only a sample of their population.
            effective = total / self.known_weight_squared
            binned = self.known.histogram(np.array([-np.inf, *edges, np.inf]))
            resampled = np.random.default_rng(0).gamma(effective * binned, size=(DRAWS, len(binned))) + 1e-300
            counts += total * resampled[:, 1:-1] / resampled.sum(axis=1, keepdims=True)
        return counts / (self.photometric[0].sum() + total)


class HierarchicalFit:
    """Keeps a fair sample of a run's photometric rows, and fits the population's N(z) to it."""

    def __init__(self, run: Run, edges: Floats) -> None:
        self._run, self._edges, self._sample = run, edges, Reservoir(_FITTED_ROWS)
        self._weight_squared = self._known_weight_squared = 0.0
        self.prior = None if run.name.startswith(_EMPIRICAL) else _prior(run, edges)
        self.notes: list[str] = []
        self._column_map = None
        if self.prior is None:
            self.notes.append(
                f"There is no hierarchical estimate: the p(z) of {run.name} is no known posterior."
            )
        elif run.find_model() and run.column_map:
            read = bands_read(run)
            # The bands that samples are usually limited by.
            self._bands = list(
                dict.fromkeys([*with_twin(reference_band(run), read), *({"radio"} & set(read))])
            )
            self._column_map = run.column_map
            run.read_columns(self._column_map)
        else:
            self.notes.append(
                "There is no hierarchical estimate: without the model and the photometry, a flux limit "
                f"cannot be told from a shift in redshift. Run on the catalogue with {option('model')}."
            )

    def add(self, rows: PredictedRows, probabilities: Floats, weight: Floats) -> None:
        if (column_map := self._column_map) is None:
            return
        offered = np.flatnonzero((weight > 0) & ~rows.is_known)

        def columns_of(picks: Ints) -> list[np.ndarray]:
            kept = offered[picks]
            found = column_map.extract(rows.table.take(from_numpy(kept))).only(self._bands)
            return [
                probabilities[kept],
                weight[kept],
                found.flux.T,
                found.error.T,
                found.is_limit.T,
                found.flags,
            ]

        self._weight_squared += float(np.square(weight[offered]).sum())
        self._known_weight_squared += float(np.square(weight[rows.is_known]).sum())
        self._sample.offer(len(offered), columns_of, weight[offered])

    def draws(self, stack: Floats, known: Sorted, error: ModelError) -> PopulationDraws | None:
        """`stack` is the sum of the photometric rows' p(z). None where `notes` say why not."""
        if self._column_map is None or self.prior is None or self._run.model is None:
            return None
        if not self._weight_squared:
            return PopulationDraws(
                self._edges, np.zeros((DRAWS, len(stack))), known, self._known_weight_squared
            )
        probabilities, weights, flux, flux_error, is_limit, flags = self._sample.columns()
        weights, total = np.maximum(weights, 1 / self._sample.cutoff), float(stack.sum())
        brightness = Photometry(
            tuple(self._bands), flux.T.copy(), flux_error.T.copy(), is_limit.T.copy(), flags
        )
        baseline = _from_brightness(self._run.model, brightness, self._edges, self.prior)
        count = total**2 / self._weight_squared
        with threadpool_limits(1, "blas"):
            shares = infer_fractions(
                probabilities, baseline, weights, self._edges, stack / total, self.prior, count, error
            )
        return PopulationDraws(self._edges, total * shares, known, self._known_weight_squared)


def _prior(run: Run, edges: Floats) -> Floats | None:
    """The share of each bin in the N(z) that p(z) assumes; None if the model does not state it."""
    if not (saved := run.meta.get("redshift_prior")):
        return None
    if run.find_model() and run.model:
        return run.model.redshift_prior(edges)
    return np.diff(np.interp(edges, saved["edges"], np.append(0, np.cumsum(saved["probabilities"]))))


def _from_brightness(model: Model, brightness: Photometry, edges: Floats, prior: Floats) -> Floats:
    """(rows, bins): what the model expects of each redshift from these bands alone."""
    pdf = model.infer(brightness.only(model.request.names)).pdf
    if pdf is not None and pdf.is_valid.any():
        found = pdf.bin_probabilities(edges)
        return np.where(np.isnan(found), prior, found)

    # The model gives no answer without colours, so its simulated sources are binned by magnitude.
    only = {model.redshift_class: 1.0} if model.redshift_class else None
    try:
        simulated = model.draw(_SIMULATED_ROWS, np.random.default_rng(0), class_fractions=only)
    except AgnzError:
        return np.tile(prior, (len(brightness), 1))
    drawn, magnitudes = (
        quoted_magnitudes(each, brightness.bands[0]) for each in (simulated.photometry, brightness)
    )
    usable = np.isfinite(drawn + simulated.z)
    steps = np.arange(drawn[usable].min(), drawn[usable].max() + _MAGNITUDE_STEP, _MAGNITUDE_STEP)
    counts = np.histogram2d(drawn[usable], simulated.z[usable], [steps, edges])[0] + _PRIOR_ROWS * prior
    shares = (counts / counts.sum(axis=1, keepdims=True))[np.searchsorted(steps[1:-1], magnitudes)]
    return np.where(np.isnan(magnitudes)[:, None], prior, shares)
