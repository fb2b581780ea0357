"""From catalogues with known redshifts and classes to a model."""

from agnz.training.recipe import Recipe
from agnz.training.trainer import train

__all__ = ["Recipe", "train"]
