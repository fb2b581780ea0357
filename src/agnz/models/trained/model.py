"""Class probabilities and p(z) from one Gaussian mixture over redshift and photometry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.mixture import Mixture, Observations, condition
from agnz.models.base import Draws, Inference, Model
from agnz.models.trained import reweighting
from agnz.models.trained.coordinates import REDSHIFT, Coordinates
from agnz.models.trained.digest import digest_of
from agnz.models.trained.draws import draw_sources
from agnz.models.trained.priors import Counts, RedshiftPrior
from agnz.models.trained.screening import Coverage
from agnz.photometry import Photometry, Request
from agnz.redshift import MixturePDF

# Rows x components conditioned at once: few enough to stay in the cache.
_CELLS_AT_ONCE = 1 << 18
_TAIL_FLAG, _TAIL_EXTRAPOLATED = 0.1, 0.5
_MAGNITUDES = np.linspace(0.0, 40.0, 801)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedModel(Model):
    """Component k belongs to class `labels[k]`, and its weight includes that class's prior.

    Attributes:
        has_redshift: (classes,). p(z) assumes that the source is of one of the classes that have one.
        is_tail: (K,) components that extend the training rows by a relation, and are not fitted.
        counts: where given, they replace the training set's mix of classes at each magnitude.
        redshift_priors: by name, for `with_priors`.
        provenance: JSON-able facts: data credit, seed, training rows and held-out figures.
    """

    name: str
    description: str
    classes: tuple[str, ...]
    z_range: tuple[float, float] | None
    coordinates: Coordinates
    mixture: Mixture
    labels: Ints
    has_redshift: Bools
    is_tail: Bools
    coverage: Coverage
    aperture: str = "psf"
    point_sources: bool = False
    counts: Counts | None = None
    redshift_priors: Mapping[str, RedshiftPrior] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        request = Request(self.coordinates.bands, self.aperture, point_sources=self.point_sources)
        object.__setattr__(self, "request", request)
        if self.has_redshift.sum() == 1 and (len(self.classes) > 1 or self.classes == ("qso",)):
            object.__setattr__(self, "redshift_class", self.classes[self.has_redshift.argmax()])

    @property
    def class_fractions(self) -> Floats:
        """The prior share of each class."""
        totals = np.bincount(self.labels, self.mixture.weights) if self.counts is None else self.counts.totals
        return np.asarray(totals / totals.sum())

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self._digest}

    def infer(self, photometry: Photometry) -> Inference:
        rows = self.coordinates.observe(photometry)
        answered = self.coverage.has_data(rows)
        step = max(_CELLS_AT_ONCE // len(self.mixture), 64)
        starts = range(0, max(len(rows), 1), step)
        pieces = [
            self._condition(rows[start : start + step], answered[start : start + step]) for start in starts
        ]
        probabilities, chi2, tail = (np.concatenate([piece[k] for piece in pieces]) for k in range(3))
        pdf = MixturePDF.concatenate([piece[3] for piece in pieces]) if self.z_range else None

        flags = self.coverage.flags(rows, chi2)
        flags[tail > _TAIL_FLAG] |= Quality.HIGH_Z_TAIL
        flags[tail > _TAIL_EXTRAPOLATED] |= Quality.EXTRAPOLATED
        flags[~answered] = Quality.NO_DATA
        if pdf is not None and (is_lost := answered & ~pdf.is_valid).any():
            flags[is_lost] |= Quality.OUT_OF_RANGE
            answered &= ~is_lost
        probabilities[~answered] = np.nan
        return Inference(probabilities, pdf, answered * np.isfinite(rows.values).sum(axis=1), flags)

    def redshift_prior(self, edges: Floats) -> Floats:
        if self.z_range is None:
            return super().redshift_prior(edges)
        mixture = self._groups[0][0]
        pdf = self._pdf(
            mixture.weights[None], mixture.means[:, REDSHIFT], mixture.covariances[:, REDSHIFT, REDSHIFT]
        )
        return np.asarray(pdf.bin_probabilities(edges)[0])

    def with_priors(self, *, class_fractions: Any = None, redshift_prior: Any = None) -> "TrainedModel":
        """A copy for another sample.

        `class_fractions` is "equal" or {class: share}; classes left out share the rest. `redshift_prior` is
        "training", a name in `redshift_priors`, or a table or file with the columns z and density.
        """
        return reweighting.with_priors(self, class_fractions, redshift_prior)

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Draws:
        model = self.with_priors(class_fractions=options.pop("class_fractions", None))
        if options:
            raise AgnzError(f"the model {self.name} has no option {', '.join(options)} for simulating")
        return draw_sources(model, n, rng)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the one file that `agnz.load` and `--model` read."""
        from agnz.models.trained.storage import write_model

        write_model(self, path, overwrite=overwrite)

    @cached_property
    def _digest(self) -> str:
        counts = () if self.counts is None else (self.counts.magnitudes, self.counts.density)
        settings = self.classes, self.z_range, self.coordinates, self.aperture
        return digest_of([self.mixture], [self.labels, *counts], settings)

    @cached_property
    def _groups(self) -> list[tuple[Mixture, Ints]]:
        """The classes with redshifts together, then each other class; and their components' indices."""
        groups = [
            self.has_redshift[self.labels],
            *(self.labels == k for k in np.flatnonzero(~self.has_redshift)),
        ]
        by_class = np.argsort(self.labels, kind="stable")
        return [(self.mixture[own], own) for group in groups if len(own := by_class[group[by_class]])]

    def _condition(self, rows: Observations, answered: Bools) -> tuple[Floats, Floats, Floats, Any]:
        """Class probabilities, the chi2 under the best-fitting group, the tail's probability, and p(z)."""
        correction = self._count_correction(rows)
        log_odds, chi2 = correction.copy(), np.full(len(rows), np.inf)
        tail, pdf = np.zeros(len(rows)), None
        for mixture, own in self._groups:
            has_redshift = bool(self.has_redshift[self.labels[own[0]]])
            found = condition(mixture, rows, targets=[REDSHIFT] * has_redshift, components=has_redshift)
            classes, starts = np.unique(self.labels[own], return_index=True)
            log_odds[:, classes] += found.log_density[:, None]
            np.minimum(chi2, found.chi2, out=chi2)
            if not has_redshift:
                continue
            weights = found.weights
            if len(classes) > 1:
                log_odds[:, classes] += np.log(np.add.reduceat(weights, starts, axis=1) + 1e-300)
                if self.counts is not None:
                    weights *= _softmax(correction[:, classes])[:, np.searchsorted(classes, self.labels[own])]
                    weights /= weights.sum(axis=1, keepdims=True) + 1e-300
            for k in np.flatnonzero(self.is_tail[own]):
                tail += weights[:, k]
            weights[~answered] = 0.0
            pdf = self._pdf(weights, found.mean[0], found.variance[0])
        return _softmax(log_odds), chi2, tail, pdf

    def _pdf(self, weights: Floats, means: Floats, variances: Floats) -> MixturePDF:
        assert self.z_range is not None
        return MixturePDF.from_dense(
            weights,
            means,
            variances,
            z_min=self.z_range[0],
            z_max=self.z_range[1],
            log_offset=self.coordinates.z_offset,
            labels=self.labels[self._groups[0][1]],
            class_names=self.classes,
        )

    @cached_property
    def _log_count_ratios(self) -> Floats:
        """(classes, magnitudes): ln of the sky's counts over the mixture's own."""
        assert self.counts is not None
        marginal = self.mixture.marginal([self.coordinates.dim(self.counts.band)])
        grid = Observations(_MAGNITUDES[:, None], np.zeros((len(_MAGNITUDES), 1)))
        own = [
            condition(marginal[self.labels == k], grid, components=False).log_density
            for k in range(len(self.classes))
        ]
        return self.counts.log_at(_MAGNITUDES) - own

    def _count_correction(self, rows: Observations) -> Floats:
        """(n, classes): ln of the factor that turns the training mix into the sky's."""
        if self.counts is None:
            return np.zeros((len(rows), len(self.classes)))
        dim = self.coordinates.dim(self.counts.band)
        magnitudes = np.where(rows.rows.is_limit[:, dim], np.nan, rows.values[:, dim])
        correction = np.transpose(
            [np.interp(magnitudes, _MAGNITUDES, ratios) for ratios in self._log_count_ratios]
        )
        if (lacking := np.isnan(magnitudes)).any():
            # Each component then has its own idea of the magnitude, which is trusted within the table only.
            for k, ratios in enumerate(self._log_count_ratios):
                found = condition(self.mixture[self.labels == k], rows[lacking], targets=[dim])
                guessed = np.clip(found.mean[0], *self.counts.magnitudes[[0, -1]])
                factors = np.exp(np.minimum(ratios, 300.0))[
                    np.rint(guessed / _MAGNITUDES[1]).astype(np.intp).clip(0, 800)
                ]
                correction[lacking, k] = np.log((found.weights * factors).sum(axis=1) + 1e-300)
        return correction


def _softmax(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
