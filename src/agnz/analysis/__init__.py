"""From probabilities to science: evaluation, N(z), candidate lists and absorption lines."""

from agnz.analysis.absorption_survey import (
    Absorption,
    absorption,
    line_position,
    probability_behind,
    redshift_path,
)
from agnz.analysis.brightness import bands_read, magnitude_reader, reference_band
from agnz.analysis.evaluation import (
    Comparison,
    Evaluation,
    Evaluator,
    compare,
    evaluate,
    score_inferences,
)
from agnz.analysis.inputs import ID_COLUMNS, PredictedRows, Run, Watch, source_names
from agnz.analysis.luminosity_function import LuminosityFunction, lf
from agnz.analysis.redshift_counts import RedshiftCounter, RedshiftDistribution, nz
from agnz.analysis.results import Summary, TextTable, number, percent, range_label
from agnz.analysis.scores import OUTLIER, Pit
from agnz.analysis.selection import COLOUR_CUT, COLOUR_NAME, Criteria, Selection, select
from agnz.analysis.selection_function import SelectionFunction, completeness
from agnz.analysis.statistics import Estimate, Reservoir
from agnz.analysis.truth import Truth
from agnz.analysis.weights import Weighting

__all__ = [
    "COLOUR_CUT",
    "COLOUR_NAME",
    "ID_COLUMNS",
    "OUTLIER",
    "Absorption",
    "Comparison",
    "Criteria",
    "Estimate",
    "Evaluation",
    "Evaluator",
    "LuminosityFunction",
    "Pit",
    "PredictedRows",
    "RedshiftCounter",
    "RedshiftDistribution",
    "Reservoir",
    "Run",
    "Selection",
    "SelectionFunction",
    "Summary",
    "TextTable",
    "Truth",
    "Watch",
    "Weighting",
    "absorption",
    "bands_read",
    "compare",
    "completeness",
    "evaluate",
    "lf",
    "line_position",
    "magnitude_reader",
    "number",
    "nz",
    "percent",
    "probability_behind",
    "range_label",
    "redshift_path",
    "reference_band",
    "score_inferences",
    "select",
    "source_names",
]
