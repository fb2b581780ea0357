"""Bands, zero points, dust and limits, and which columns hold what. Units end here."""

from agnz.photometry.bands import BANDS, SDSS, WISE, Band, filter_curve, typical_error
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.export import to_table
from agnz.photometry.measurements import Photometry
from agnz.photometry.request import ReadKeywords, ReadOptions, Request
from agnz.photometry.resolution import SAMPLE_ROWS, resolve
from agnz.photometry.selection import choose_bands
from agnz.photometry.surveys import SURVEYS, Survey

__all__ = [
    "BANDS",
    "SAMPLE_ROWS",
    "SDSS",
    "SURVEYS",
    "WISE",
    "Band",
    "ColumnMap",
    "Photometry",
    "ReadKeywords",
    "ReadOptions",
    "Request",
    "Survey",
    "choose_bands",
    "filter_curve",
    "resolve",
    "to_table",
    "typical_error",
]
