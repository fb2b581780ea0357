"""The method of Glowacki et al. 2017 for radio AGN, and the other estimators that the paper tries."""

from agnz.models.glowacki.estimators import TABLE_2, TABLE_4, Relation, fit_relation
from agnz.models.glowacki.largess import Largess, correlations, principal_components, read_largess
from agnz.models.glowacki.model import GlowackiModel, fit, load

__all__ = [
    "TABLE_2",
    "TABLE_4",
    "GlowackiModel",
    "Largess",
    "Relation",
    "correlations",
    "fit",
    "fit_relation",
    "load",
    "principal_components",
    "read_largess",
]
