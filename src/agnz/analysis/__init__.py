"""From probabilities to science: evaluation, N(z), candidate lists and absorption lines."""

from agnz.analysis.absorption_survey import Absorption, absorption
from agnz.analysis.evaluation import compare, evaluate
from agnz.analysis.evaluation_results import Comparison, Evaluation
from agnz.analysis.lines import line_position, probability_behind, redshift_path
from agnz.analysis.nz_results import RedshiftDistribution
from agnz.analysis.redshift_counts import nz
from agnz.analysis.selection import Selection, select
from agnz.analysis.statistics import Estimate

__all__ = [
    "Absorption",
    "Comparison",
    "Estimate",
    "Evaluation",
    "RedshiftDistribution",
    "Selection",
    "absorption",
    "compare",
    "evaluate",
    "line_position",
    "nz",
    "probability_behind",
    "redshift_path",
    "select",
]
