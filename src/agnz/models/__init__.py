"""Models by name, what they have in common, and what they return."""

from agnz.models.base import RESULT_FORMAT, Draws, Model, PredictKeywords, Predictor, kept_columns
from agnz.models.deferred import CHUNK_ROWS
from agnz.models.judge import check_files, judged_reading
from agnz.models.prediction import Inference, Prediction, result_column_names
from agnz.models.registry import BUILT_IN, load

__all__ = [
    "BUILT_IN",
    "CHUNK_ROWS",
    "RESULT_FORMAT",
    "Draws",
    "Inference",
    "Model",
    "PredictKeywords",
    "Prediction",
    "Predictor",
    "check_files",
    "judged_reading",
    "kept_columns",
    "load",
    "result_column_names",
]
