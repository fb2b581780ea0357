"""Figures, each a function that draws on Matplotlib axes and returns them, and the HTML report."""

from agnz.plots.colours import colour_plane, draws_beside_data, quasar_colours, quasar_locus, wise_plane
from agnz.plots.html_report import report
from agnz.plots.matching import match_quality, match_separations
from agnz.plots.performance import completeness, coverage, pit, reliability, roc
from agnz.plots.results import figure_of
from agnz.plots.sample import (
    best_redshifts,
    luminosities,
    luminosity_function,
    magnitude_redshift,
    nz,
    photoz,
    selection_function,
)
from agnz.plots.source import photometry, pz, pz_by_bands

__all__ = [
    "best_redshifts",
    "colour_plane",
    "completeness",
    "coverage",
    "draws_beside_data",
    "figure_of",
    "luminosities",
    "luminosity_function",
    "magnitude_redshift",
    "match_quality",
    "match_separations",
    "nz",
    "photometry",
    "photoz",
    "pit",
    "pz",
    "pz_by_bands",
    "quasar_colours",
    "quasar_locus",
    "reliability",
    "report",
    "roc",
    "selection_function",
    "wise_plane",
]
