"""XDQSO and XDQSOz (Bovy et al. 2011, 2012; DiPompeo et al. 2015)."""

from agnz.models.xdqso.densities import Fit, NumberCounts
from agnz.models.xdqso.model import XDQSO, BinnedModel
from agnz.models.xdqso.published import load, read_redshift_priors

__all__ = ["XDQSO", "BinnedModel", "Fit", "NumberCounts", "load", "read_redshift_priors"]
