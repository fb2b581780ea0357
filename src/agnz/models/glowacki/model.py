"""The paper's two steps as a model: a class from the colours, then a redshift from one magnitude."""

import hashlib
from typing import Any

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.base import Draws, Inference, Model
from agnz.models.glowacki.bins import BRIGHTEST, CENTRES, FAINTEST, N_BINS, PER_MAGNITUDE
from agnz.models.glowacki.colours import KernelClassifier
from agnz.models.glowacki.discriminant import DiscriminantClassifier
from agnz.models.glowacki.estimators import W1, W2, Z_MAX, Estimator
from agnz.models.glowacki.largess import CLASSES
from agnz.models.glowacki.storage import arrays_of
from agnz.photometry import BANDS, Photometry, Request
from agnz.photometry.units import flux_of_magnitude
from agnz.redshift import MixturePDF

_BANDS = ("w1", "w2", "w3")
_TRAINED_W1 = (11.0, 17.5)  # All but 0.5% of LARGESS.


class GlowackiModel(Model):
    """Needs W1, W2 and W3, as detections or upper limits; a row that lacks one has no answer."""

    classes = CLASSES
    # The training magnitudes are as catalogued, with no correction for dust.
    request = Request(tuple(BANDS[band] for band in _BANDS), deredden=False, required=_BANDS)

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

    def redshift_prior(self, edges: Floats) -> Floats:
        """The N(z) of the population for which the W1 result is the exact posterior."""
        shares, cells = self._population()
        return shares @ np.nan_to_num(cells.bin_probabilities(edges))

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Draws:
        """From that population. Its colours keep the scatter that noise gave the training sample."""
        if given := [option for option, value in options.items() if value is not None]:
            raise AgnzError(f"{self.name} draws from one fixed population, so {given[0]} cannot be set")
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
