"""The four models by name: loaded as shipped, or fitted afresh."""

import math
from numbers import Real
from typing import Any, NamedTuple

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.models.glowacki.binned import BinnedEstimator
from agnz.models.glowacki.colours import KernelClassifier
from agnz.models.glowacki.discriminant import DiscriminantClassifier
from agnz.models.glowacki.largess import Largess, read_largess
from agnz.models.glowacki.model import GlowackiModel
from agnz.models.glowacki.neighbours import NeighbourEstimator
from agnz.models.glowacki.relations import QuadraticEstimator
from agnz.models.glowacki.storage import read_part


class Variant(NamedTuple):
    classifier: Any
    estimator: Any
    description: str


VARIANTS = {
    "glowacki2017": Variant(KernelClassifier, BinnedEstimator, "KDE classes and binned redshifts"),
    "glowacki2017-lda": Variant(DiscriminantClassifier, BinnedEstimator, "LDA classes and binned redshifts"),
    "glowacki2017-knn": Variant(KernelClassifier, NeighbourEstimator, "KDE classes and ten neighbours"),
    "glowacki2017-quadratic": Variant(KernelClassifier, QuadraticEstimator, "KDE classes and quadratic fits"),
}


def _variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise AgnzError(f"{name} is not one of {', '.join(VARIANTS)}")
    classifier, estimator, steps = VARIANTS[name]
    return Variant(classifier, estimator, f"Radio AGN from W1, W2 and W3, by {steps} (Glowacki et al. 2017)")


def _checked(flux_cut: float | None) -> float:
    if flux_cut is not None and not (isinstance(flux_cut, Real) and 0 <= flux_cut < math.inf):
        raise AgnzError(f"the flux cut is a number of mJy from 0 up, not {flux_cut!r}")
    return float(flux_cut or 0.0)


def fit(name: str, sample: Largess, *, flux_cut: float | None = None) -> GlowackiModel:
    """Fit to any subset of LARGESS. As in the paper, `flux_cut` (mJy) narrows only the class step."""
    variant, cut = _variant(name), _checked(flux_cut)
    with_colours = sample[sample.has_w3 & (sample.flux_mjy > cut if cut else True)]
    parts = variant.classifier.fit(with_colours), variant.estimator.fit(sample)
    return GlowackiModel(name, variant.description, *parts, flux_cut=cut)


def load(name: str, *, flux_cut: float | None = None, largess: PathLike | None = None) -> GlowackiModel:
    """The shipped fit. A flux cut, a path to LARGESS and the neighbours model each refit from that file."""
    variant = _variant(name)
    if _checked(flux_cut) or largess is not None or variant.estimator is NeighbourEstimator:
        return fit(name, read_largess(largess), flux_cut=flux_cut)
    return GlowackiModel(
        name, variant.description, read_part(variant.classifier), read_part(variant.estimator)
    )
