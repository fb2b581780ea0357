"""Gaussian mixtures under per-row noise. No astronomy."""

from agnz.mixture.gaussians import Mixture
from agnz.mixture.observations import Observations
from agnz.mixture.posterior import Posterior, condition

__all__ = ["Mixture", "Observations", "Posterior", "condition"]
