"""From probabilities to science: evaluation, N(z), candidate lists and absorption lines."""

from agnz.analysis.absorption_survey import Absorption, absorption
from agnz.analysis.block import Block as PredictedRows
from agnz.analysis.brightness import (
    bands_read,
    magnitude_reader,
    quoted_magnitudes,
    radio_flux_reader,
    reference_band,
)
from agnz.analysis.completeness import COLOUR_CUT, COLOUR_NAME
from agnz.analysis.criteria import redshift_range
from agnz.analysis.evaluation import Evaluator, compare, evaluate
from agnz.analysis.evaluation_results import Comparison, Evaluation
from agnz.analysis.lines import line_position, probability_behind, redshift_path
from agnz.analysis.nz_results import RedshiftDistribution
from agnz.analysis.redshift_counts import RedshiftCounter, nz
from agnz.analysis.redshift_scores import OUTLIER, Pit
from agnz.analysis.reservoir import Reservoir
from agnz.analysis.run import Run, Watch, increasing
from agnz.analysis.sample import Census, require_rows
from agnz.analysis.sample import Sample as Weighting
from agnz.analysis.selection import Selection, select
from agnz.analysis.statistics import Estimate
from agnz.analysis.summary import Summary, TextTable, number, percent, range_label
from agnz.analysis.truth import ID_COLUMNS, Truth, source_names

__all__ = [
    "COLOUR_CUT",
    "COLOUR_NAME",
    "ID_COLUMNS",
    "OUTLIER",
    "Absorption",
    "Census",
    "Comparison",
    "Estimate",
    "Evaluation",
    "Evaluator",
    "Pit",
    "PredictedRows",
    "RedshiftCounter",
    "RedshiftDistribution",
    "Reservoir",
    "Run",
    "Selection",
    "Summary",
    "TextTable",
    "Truth",
    "Watch",
    "Weighting",
    "absorption",
    "bands_read",
    "compare",
    "evaluate",
    "increasing",
    "line_position",
    "magnitude_reader",
    "number",
    "nz",
    "percent",
    "probability_behind",
    "quoted_magnitudes",
    "radio_flux_reader",
    "range_label",
    "redshift_path",
    "redshift_range",
    "reference_band",
    "require_rows",
    "select",
    "source_names",
]
