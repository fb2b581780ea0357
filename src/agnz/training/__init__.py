"""From catalogues with known redshifts and classes to a model."""

from agnz.training.adaptation import Adaptation, AdaptedModel, adapt
from agnz.training.data import sky_fold
from agnz.training.recipe import Recipe
from agnz.training.trainer import train

__all__ = ["Adaptation", "AdaptedModel", "Recipe", "adapt", "sky_fold", "train"]
