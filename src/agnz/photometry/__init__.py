"""Bands, zero points, dust and limits, and which columns hold what. Units end here."""

from agnz.catalogue import SAMPLE_ROWS
from agnz.photometry.bands import BANDS, SDSS, WISE, Band, filter_curve, typical_error
from agnz.photometry.column_map import ColumnMap, Rival
from agnz.photometry.export import corrected_table, every_band, read_photometry
from agnz.photometry.measurements import (
    Photometry,
    ab_magnitude,
    by_letter,
    quoted_magnitudes,
    to_table,
    usual_band,
    with_twin,
)
from agnz.photometry.options import ReadKeywords, ReadOptions, Request
from agnz.photometry.recognition import Reading
from agnz.photometry.resolution import photometry_columns, recognise_bands, resolve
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
    "Reading",
    "Request",
    "Rival",
    "Survey",
    "ab_magnitude",
    "by_letter",
    "choose_bands",
    "corrected_table",
    "every_band",
    "filter_curve",
    "photometry_columns",
    "quoted_magnitudes",
    "read_photometry",
    "recognise_bands",
    "resolve",
    "to_table",
    "typical_error",
    "usual_band",
    "with_twin",
]
