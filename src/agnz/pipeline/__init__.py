"""Catalogues of any size, chunk by chunk: from files to predictions, and from predictions to files."""

from agnz.core.files import check_distinct
from agnz.pipeline.files import Destination, Outcome, predict_file, write_predictions
from agnz.pipeline.pdf_files import read_pdf, write_pdf
from agnz.pipeline.stream import ModelStream, PredictionStream, open_predictions, open_rows

__all__ = [
    "Destination",
    "ModelStream",
    "Outcome",
    "PredictionStream",
    "check_distinct",
    "open_predictions",
    "open_rows",
    "predict_file",
    "read_pdf",
    "write_pdf",
    "write_predictions",
]
