"""Bands, zero points, dust and limits, and which columns hold what. Units end here."""

from agnz.photometry.bands import BANDS, SDSS, WISE, Band, typical_error
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.export import to_table
from agnz.photometry.measurements import Photometry
from agnz.photometry.request import ReadOptions, Request
from agnz.photometry.resolution import SAMPLE_ROWS, resolve
from agnz.photometry.selection import choose_bands

__all__ = [
    "BANDS",
    "SAMPLE_ROWS",
    "SDSS",
    "WISE",
    "Band",
    "ColumnMap",
    "Photometry",
    "ReadOptions",
    "Request",
    "choose_bands",
    "resolve",
    "to_table",
    "typical_error",
]
