"""Figures, each a function that takes and returns Matplotlib axes, and the HTML report."""

from agnz.plots.colours import draws_beside_data, quasar_locus, wise_plane
from agnz.plots.html_report import report
from agnz.plots.matching import match_quality, match_separations
from agnz.plots.performance import completeness, coverage, pit, reliability, roc
from agnz.plots.populations import luminosity_function, selection_function
from agnz.plots.redshifts import magnitude_redshift, nz, photoz
from agnz.plots.source import pz, pz_by_bands

__all__ = [
    "completeness",
    "coverage",
    "draws_beside_data",
    "luminosity_function",
    "magnitude_redshift",
    "match_quality",
    "match_separations",
    "nz",
    "photoz",
    "pit",
    "pz",
    "pz_by_bands",
    "quasar_locus",
    "reliability",
    "report",
    "roc",
    "selection_function",
    "wise_plane",
]
