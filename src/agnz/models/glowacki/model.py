"""The paper's two steps as a model: a class from the colours, then a redshift from one magnitude."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Unpack

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models.base import DrawKeywords, Draws, Model
from agnz.models.glowacki.classifiers import DiscriminantClassifier, KernelClassifier
from agnz.models.glowacki.estimators import (
    W1,
    W2,
    Z_MAX,
    BinnedEstimator,
    Estimator,
    NeighbourEstimator,
    QuadraticEstimator,
)
from agnz.models.glowacki.largess import (
    BRIGHTEST,
    CENTRES,
    CLASSES,
    FAINTEST,
    N_BINS,
    PER_MAGNITUDE,
    Largess,
    read_largess,
)
from agnz.models.prediction import Inference
from agnz.models.storage import read_archive
from agnz.models.trained import TrainedModel, load_builtin
from agnz.photometry import BANDS, Photometry, Request
from agnz.photometry.units import flux_of_magnitude
from agnz.redshift import MixturePDF

SHIPPED = Path(__file__).with_name("fitted.agnz")


def arrays_of(part: Any, prefix: str | None = None) -> dict[str, Any]:
    """Every array of a part, under a dotted name that starts with its type's."""
    if not is_dataclass(part):
        return {str(prefix): part}
    prefix = prefix or type(part).__name__
    nested = (arrays_of(getattr(part, field.name), f"{prefix}.{field.name}") for field in fields(part))
    return {name: array for arrays in nested for name, array in arrays.items()}


def _rebuild(kind: Any, prefix: str, arrays: Mapping[str, Any]) -> Any:
    if prefix in arrays:
        return arrays[prefix]
    return kind(*(_rebuild(field.type, f"{prefix}.{field.name}", arrays) for field in fields(kind)))


_BANDS = ("w1", "w2", "w3")
_TRAINED_W1 = (11.0, 17.5)  # All but 0.5% of LARGESS.


class GlowackiModel(Model):
    """Needs W1, W2 and W3, as detections or upper limits; a row that lacks one has no answer."""

    classes = CLASSES
    provenance = MappingProxyType(
        {"citations": ("Glowacki et al. 2017, arXiv:1709.08634", "Ching et al. 2017, MNRAS 464, 1306")}
    )
    # The training magnitudes are as catalogued, with no correction for dust.
    request = Request(
        tuple(BANDS[band] for band in _BANDS), deredden=False, with_context=False, required=_BANDS
    )

    def __init__(
        self,
        name: str,
        description: str,
        classifier: KernelClassifier | DiscriminantClassifier,
        estimator: Estimator,
        *,
        flux_cut: float = 0.0,
    ) -> None:
        self.name, self.description, self.flux_cut = name, description, flux_cut
        self.classifier, self.estimator = classifier, estimator
        self.z_range = (estimator.z_min, Z_MAX)

    def identity(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for array in (arrays_of(self.classifier) | arrays_of(self.estimator)).values():
            digest.update(array.tobytes())
        return {"name": self.name, "flux_cut": self.flux_cut, "parameters": digest.hexdigest()}

    def judge(self) -> TrainedModel:
        return load_builtin("radio")

    def infer(self, photometry: Photometry) -> Inference:
        values, errors = np.transpose([photometry.magnitude(band, "vega") for band in _BANDS], (1, 2, 0))
        is_complete = np.isfinite(values).all(axis=1)
        # Rows with no answer pass through the arithmetic on harmless numbers, with NaN probabilities.
        magnitudes = np.where(is_complete[:, None], values, FAINTEST)
        errors = np.where(is_complete[:, None], np.nan_to_num(errors), 0.0)
        probabilities, flags = self.classifier.classify(magnitudes)

        pdfs = []
        for band in (W1, W2):
            in_range = is_complete & (magnitudes[:, band] >= BRIGHTEST) & (magnitudes[:, band] <= FAINTEST)
            usable = np.where(in_range[:, None], probabilities, np.nan)
            pdfs.append(self.estimator.pdf(band, usable, magnitudes[:, band], errors[:, band]))
            probabilities = np.where(pdfs[W1].is_valid[:, None], probabilities, np.nan)

        w1, is_answered = magnitudes[:, W1], pdfs[W1].is_valid
        flags |= self.estimator.flags(probabilities, w1)
        flags |= ((w1 < _TRAINED_W1[0]) | (w1 > _TRAINED_W1[1])) * int(Quality.EXTRAPOLATED)
        refusal = np.where(is_complete, int(Quality.OUT_OF_RANGE), int(Quality.NO_DATA))
        return Inference(
            class_probabilities=probabilities,
            pdf=pdfs[W1],
            n_bands=len(_BANDS) * is_answered.astype(np.int16),
            flags=np.where(is_answered, flags, refusal).astype(np.int32),
            extra_columns=self.estimator.columns(np.where(is_answered[:, None], magnitudes, np.nan)),
            other_pdfs={"_w2": pdfs[W2]},
        )

    def classes_given_redshift(self, photometry: Photometry, z: Floats) -> Floats:
        shares, z = self.infer(photometry).class_probabilities, np.clip(z, self.estimator.z_min, Z_MAX)
        w1, error = np.nan_to_num(photometry.magnitude("w1", "vega"))
        densities = [
            self.estimator.pdf(W1, np.tile(certain, (len(z), 1)), w1, error).density_at(z)
            for certain in np.eye(len(CLASSES))
        ]
        # The floor leaves the classes as they were at a redshift that none of them reaches.
        odds = np.maximum(shares, 1e-11) * np.fmax(np.transpose(densities), 1e-200)
        return odds / odds.sum(axis=1, keepdims=True)

    def redshift_prior(self, edges: Floats) -> Floats:
        """The N(z) of the population for which the W1 result is the exact posterior."""
        shares, cells = self._population()
        return shares @ np.nan_to_num(cells.bin_probabilities(edges))

    def draw(self, n: int, rng: np.random.Generator, **options: Unpack[DrawKeywords]) -> Draws:
        """From that population. Its colours keep the scatter that noise gave the training sample."""
        if given := [keyword for keyword, value in options.items() if value is not None]:
            raise AgnzError(
                f"{self.name} draws from one fixed population, so {option(given[0])} cannot be set"
            )
        shares, cells = self._population()
        picks = rng.choice(len(shares), n, p=shares)
        class_index, bins = np.divmod(picks, N_BINS)
        w1 = np.maximum(CENTRES[bins] + rng.uniform(-0.5, 0.5, n) / PER_MAGNITUDE, BRIGHTEST)
        offsets = [BANDS[band].ab_offset for band in _BANDS]
        flux, _ = flux_of_magnitude(self.classifier.draw(class_index, w1, rng) + offsets)
        z = cells[picks].sample(1, rng)[:, 0]
        return Draws(Photometry.of(_BANDS, np.ascontiguousarray(flux.T)), z, class_index)

    def _population(self) -> tuple[Floats, MixturePDF]:
        """The share of each pair of class and W1 bin, and its p(z)."""
        certain, w1 = np.repeat(np.eye(len(CLASSES)), N_BINS, axis=0), np.tile(CENTRES, len(CLASSES))
        cells = self.estimator.pdf(W1, certain, w1, np.zeros_like(w1))
        shares = self.classifier.population().ravel() * cells.is_valid
        return shares / shares.sum(), cells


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
        raise AgnzError(f"{option('flux_cut')} takes a number of mJy from 0 up, not {flux_cut!r}")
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
    arrays = read_archive(SHIPPED, lambda _, arrays: arrays)
    parts = (_rebuild(kind, kind.__name__, arrays) for kind in (variant.classifier, variant.estimator))
    return GlowackiModel(name, variant.description, *parts)
