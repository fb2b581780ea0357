"""Batches of redshift distributions: density, CDF, quantiles, range probabilities, peaks and draws."""

from agnz.redshift.base import Peaks, RedshiftPDF
from agnz.redshift.mixture import MixturePDF
from agnz.redshift.quantiles import QuantilePDF

__all__ = ["MixturePDF", "Peaks", "QuantilePDF", "RedshiftPDF"]
