"""Moved to `agnz.models`."""

from agnz.models.base import CHUNK_ROWS, RESULT_FORMAT, Predictor, kept_columns  # noqa: F401
