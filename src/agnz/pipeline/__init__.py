"""Catalogues of any size, chunk by chunk: from files to predictions, and from predictions to files."""

from agnz.pipeline.files import Outcome, predict_file
from agnz.pipeline.pdf_files import read_pdf, write_pdf
from agnz.pipeline.stream import ModelStream, PredictionStream, open_predictions

__all__ = [
    "ModelStream",
    "Outcome",
    "PredictionStream",
    "open_predictions",
    "predict_file",
    "read_pdf",
    "write_pdf",
]
