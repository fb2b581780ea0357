"""Gaussian mixtures under per-row noise. No astronomy."""

from agnz.mixture.em import (
    EMResult,
    Settings,
    WeightedRows,
    clustered_start,
    floored,
    objective,
    rough_gaussian,
    run_em,
    split_and_merge,
    spread_of,
    thinned,
)
from agnz.mixture.gaussians import MAX_COMPONENTS, Mixture, distil, tilt
from agnz.mixture.observations import Observations
from agnz.mixture.posterior import Posterior, Statistics, condition, expectation, posterior_moments
from agnz.mixture.refine import Refinement, Stratum, ascend, refine

__all__ = [
    "MAX_COMPONENTS",
    "EMResult",
    "Mixture",
    "Observations",
    "Posterior",
    "Refinement",
    "Settings",
    "Statistics",
    "Stratum",
    "WeightedRows",
    "ascend",
    "clustered_start",
    "condition",
    "distil",
    "expectation",
    "floored",
    "objective",
    "posterior_moments",
    "refine",
    "rough_gaussian",
    "run_em",
    "split_and_merge",
    "spread_of",
    "thinned",
    "tilt",
]
