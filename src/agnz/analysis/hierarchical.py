"""The N(z) of a population, inferred from p(z) that were computed under another N(z).

A shift w(z) is fitted to the rows' colours given their brightness, so a flux limit is not mistaken for one.
A selection by colour, or an error of the model, can still mimic it, and then the stack is the better
estimate. So the shift is applied only as far as something else bears it out. N(z) is the mean of the p(z)
that it has reweighted.
"""

import numpy as np

from agnz.analysis.shift import Likelihood, correlation_root, draw_shifts
from agnz.core.arrays import Floats

DRAWS = 1000
#: No model is exact, so no sample counts for more than this many rows when w is fitted.
TRUSTED_ROWS = 300
#: The error of the share of the shift that is applied.
SUPPORT_ERROR = 0.3
#: The relative error of a calibrated model's stack in a bin, and the range of ln(1 + z) that it holds over.
MODEL_ERROR, _MODEL_ERROR_LENGTH = 0.08, 0.1
#: A shift gets no support from its fit if it leaves this much unexplained, as a share of what it explains.
_POOR_FIT = 0.2
#: Between these chi2 for each row, left unexplained, the sample is ever more surely cut by colour.
_COLOUR_CUT = (0.05, 0.1)
# No row may be impossible everywhere.
_FLOOR = 1e-9


def infer_fractions(
    probabilities: Floats,
    baseline: Floats,
    weights: Floats,
    edges: Floats,
    stacked: Floats,
    prior: Floats,
    count: float,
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
    shares *= np.exp(
        MODEL_ERROR * rng.standard_normal(shares.shape) @ correlation_root(edges, _MODEL_ERROR_LENGTH).T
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
