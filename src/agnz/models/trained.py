"""Class probabilities and p(z) from one Gaussian mixture over redshift and photometry."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.mixture import Mixture, Observations, condition
from agnz.mixture.tilt import tilt
from agnz.models.base import Draws, Inference, Model, class_name
from agnz.models.conditioning import Conditioner
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage
from agnz.models.priors import Counts, RedshiftPrior, read_redshift_prior, wanted_fractions
from agnz.models.storage import (
    MAX_BANDS,
    MAX_CLASSES,
    Arrays,
    Header,
    check,
    digest_of,
    finite_array,
    pack_mixture,
    rising_array,
    unpack_mixture,
    write_archive,
)
from agnz.photometry import Band, Photometry, Request
from agnz.redshift import MixturePDF

_COUNT_CELLS = 200


def draw_sources(model: TrainedModel, n: int, rng: np.random.Generator) -> Draws:
    classes = rng.choice(len(model.classes), n, p=model.class_fractions)
    points, z = np.empty((n, model.mixture.dims)), np.full(n, np.nan)
    for k, has_redshift in enumerate(model.has_redshift):
        rows = np.flatnonzero(classes == k)
        while len(rows):
            points[rows] = _draw_class(model, k, len(rows), rng)
            if not has_redshift or model.z_range is None:
                break
            z[rows] = model.coordinates.to_z(points[rows, REDSHIFT])
            rows = rows[(z[rows] <= model.z_range[0]) | (z[rows] >= model.z_range[1])]
    return Draws(model.coordinates.photometry_at(points), z, classes)


def _draw_class(model: TrainedModel, k: int, n: int, rng: np.random.Generator) -> Floats:
    mixture = model.mixture[model.labels == k]
    if model.counts is None:
        return mixture.sample(n, rng)[0]
    # A magnitude from the counts, then a component and the other dimensions given that magnitude.
    dim = model.coordinates.dim(model.counts.band)
    edges = np.linspace(model.counts.magnitudes[0], model.counts.magnitudes[-1], _COUNT_CELLS + 1)
    centres = (edges[1:] + edges[:-1])[:, None] / 2
    shares = condition(mixture.marginal([dim]), Observations(centres, 0 * centres)).weights
    joint = shares * np.exp(model.counts.log_at(centres[:, 0])[k])[:, None]
    picks: Ints = rng.choice(joint.size, n, p=joint.ravel() / joint.sum())
    cells, components = np.divmod(picks, len(mixture))
    points = mixture.sample_from(components, rng)
    slopes = mixture.covariances[:, dim] / mixture.covariances[:, dim, dim, None]
    return (
        points + slopes[components] * (rng.uniform(edges[cells], edges[cells + 1]) - points[:, dim])[:, None]
    )


KIND = "mixture"
_RANGES = ("low", "high", "is_sufficient", "is_anchor")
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
        conditioner = self._conditioner
        factors = self._count_correction(rows)[:, conditioner.class_of]
        log_odds, chi2, pdf = conditioner(rows, factors, answered)
        shares = _softmax(log_odds)
        probabilities = shares @ np.eye(len(self.classes))[conditioner.class_of]
        tail = shares[:, len(self.classes) :].sum(axis=1)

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
        mixture = self.mixture[self.has_redshift[self.labels]]
        pdf = self._pdf(
            mixture.weights[None], mixture.means[:, REDSHIFT], mixture.covariances[:, REDSHIFT, REDSHIFT]
        )
        return np.asarray(pdf.bin_probabilities(edges)[0])

    def with_priors(self, *, class_fractions: Any = None, redshift_prior: Any = None) -> TrainedModel:
        """A copy for another sample.

        `class_fractions` is "equal" or {class: share}; classes left out share the rest. `redshift_prior` is
        "training", a name in `redshift_priors`, or a table or file with the columns z and density.
        """
        return with_priors(self, class_fractions, redshift_prior)

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Draws:
        model = self.with_priors(class_fractions=options.pop("class_fractions", None))
        if options:
            raise AgnzError(f"the model {self.name} has no option {', '.join(options)} for simulating")
        return draw_sources(model, n, rng)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the one file that `agnz.load` and `--model` read."""
        write_archive(path, KIND, *_pack_trained(self), overwrite=overwrite)

    @cached_property
    def _digest(self) -> str:
        counts = () if self.counts is None else (self.counts.magnitudes, self.counts.density)
        settings = self.classes, self.z_range, self.coordinates, self.aperture
        return digest_of([self.mixture], [self.labels, *counts], settings)

    @cached_property
    def _conditioner(self) -> Conditioner:
        """The populations are the classes, then their tails."""
        keys, population = np.unique(self.labels + len(self.classes) * self.is_tail, return_inverse=True)
        class_of = keys % len(self.classes)
        return Conditioner(
            mixture=self.mixture,
            population=population,
            class_of=class_of,
            in_pdf=self.has_redshift[class_of],
            classes=self.classes,
            z_range=self.z_range,
            z_offset=self.coordinates.z_offset,
        )

    def _pdf(self, weights: Floats, means: Floats, variances: Floats) -> MixturePDF:
        assert self.z_range is not None
        return MixturePDF.from_dense(
            weights,
            means,
            variances,
            z_min=self.z_range[0],
            z_max=self.z_range[1],
            log_offset=self.coordinates.z_offset,
            labels=self.labels[self.has_redshift[self.labels]],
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


OWN_PRIOR = "training"
_Z_POINTS = 600
# A redshift is never made more than this many times likelier: that would rest on a Gaussian's far wing.
_LARGEST_GAIN = 1e3


def with_priors(model: TrainedModel, class_fractions: Any, redshift_prior: Any) -> TrainedModel:
    fractions = None
    if class_fractions is not None:
        fractions = wanted_fractions(class_fractions, model.classes, model.class_fractions)
    if (prior := _find_prior(model, redshift_prior)) is not None:
        model = _with_redshift_prior(model, prior, fractions)
    return model if fractions is None else _with_fractions(model, fractions)


def _find_prior(model: TrainedModel, given: Any) -> RedshiftPrior | None:
    if given is None or isinstance(given, RedshiftPrior):
        return given
    if model.z_range is None:
        raise AgnzError(f"the model {model.name} has no redshifts, so it takes no redshift prior")
    named = {OWN_PRIOR: None, **model.redshift_priors}
    if isinstance(given, str) and given.lower() in named:
        return named[given.lower()]
    if isinstance(given, str) and not Path(given).exists():
        raise AgnzError(f"the redshift prior {given} is neither a file nor one of {', '.join(named)}")
    return read_redshift_prior(given)


def _with_fractions(model: TrainedModel, fractions: Floats) -> TrainedModel:
    # A class stays in the mixture, however faintly, so that p(z) given that class is still defined.
    gain = np.maximum(fractions, 1e-100) / model.class_fractions
    if model.counts is not None:
        return replace(model, counts=replace(model.counts, density=model.counts.density * gain[:, None]))
    return replace(model, mixture=model.mixture.reweighted(np.log(gain)[model.labels]))


def _with_redshift_prior(model: TrainedModel, prior: RedshiftPrior, fractions: Floats | None) -> TrainedModel:
    assert model.z_range is not None
    support = np.flatnonzero(prior.density.any(axis=0))
    low, high = prior.z[max(support[0] - 1, 0)], prior.z[min(support[-1] + 1, len(prior.z) - 1)]
    z_range = max(float(low), model.z_range[0]), min(float(high), model.z_range[1])
    if z_range[0] >= z_range[1]:
        raise AgnzError(
            f"the redshift prior is zero over the model's range, {model.z_range[0]} to {model.z_range[1]}"
        )

    moving = np.flatnonzero(model.has_redshift[model.labels])
    first, last = model.coordinates.from_z(np.array(z_range))
    grid = np.linspace(first, last, _Z_POINTS)
    z = np.clip(model.coordinates.to_z(grid), *z_range)
    target = np.array([prior.at(z, magnitude) for magnitude in prior.magnitudes]) * np.exp(grid)
    dims = [REDSHIFT] + ([] if prior.band is None else [model.coordinates.dim(prior.band)])
    mixture = model.mixture[moving]
    if fractions is not None and prior.band is None:
        gains = _class_gains(mixture, model.labels[moving], fractions, grid, target[0])
        mixture = mixture.reweighted(np.log(gains)[model.labels[moving]])
    marginal = mixture.marginal(dims).normalised()
    slices = [marginal if prior.band is None else marginal.given([1], [m]) for m in prior.magnitudes]
    gain = np.minimum(target / [_densities(part, grid).sum(0) for part in slices], _LARGEST_GAIN)

    def factor(points: Floats) -> Floats:
        step = np.rint((points[..., 0] - grid[0]) / (grid[1] - grid[0])).astype(int)
        row = np.rint(np.interp(points[..., -1], prior.magnitudes, np.arange(len(gain)))).astype(int)
        return gain[row, np.clip(step, 0, _Z_POINTS - 1)] * ((step >= 0) & (step < _Z_POINTS))

    tilted, origin = tilt(mixture, dims, factor)
    tilted = tilted.normalised().reweighted(np.log(model.mixture.weights[moving].sum()))
    # A class that the prior rules out keeps one faint component, and so its column.
    lost = [
        k
        for k in moving[np.unique(model.labels[moving], return_index=True)[1]]
        if model.labels[k] not in model.labels[moving[origin]]
    ]
    still = np.flatnonzero(~model.has_redshift[model.labels])
    source = np.concatenate([moving[origin], lost, still]).astype(int)
    mixture = Mixture.concatenate([tilted, model.mixture[lost].reweighted(-200.0), model.mixture[still]])
    return replace(
        model, mixture=mixture, labels=model.labels[source], is_tail=model.is_tail[source], z_range=z_range
    )


def _densities(mixture: Mixture, grid: Floats) -> Floats:
    """(K, len(grid)): each component's weighted density in the redshift coordinate."""
    variances = mixture.covariances[:, :1, 0]
    exponent = mixture.log_weights[:, None] - 0.5 * (grid - mixture.means[:, :1]) ** 2 / variances
    return np.exp(exponent) / np.sqrt(2 * np.pi * variances) + 1e-300


def _class_gains(
    mixture: Mixture, labels: np.ndarray, fractions: Floats, grid: Floats, target: Floats
) -> Floats:
    """Factors for the classes under which N(z) and the fractions both hold, by proportional fitting."""
    joint = np.eye(len(fractions))[labels].T @ _densities(mixture, grid) + 1e-100
    gains = np.ones(len(fractions))
    for _ in range(100):
        reached = gains * (joint @ (target / (gains @ joint)))
        gains *= np.maximum(fractions, 1e-100) / reached
        gains[~np.isin(np.arange(len(gains)), labels)] = 1e-100
        gains = np.maximum(gains / gains.max(), 1e-100)
    return gains


def _pack_trained(model: TrainedModel) -> tuple[Header, Arrays]:
    coordinates, coverage = model.coordinates, model.coverage
    header = {
        **{
            name: getattr(model, name)
            for name in ("name", "description", "z_range", "aperture", "point_sources")
        },
        "classes": dict(zip(model.classes, map(bool, model.has_redshift), strict=True)),
        "class_fractions": model.class_fractions.tolist(),
        "bands": [band.to_dict() for band in coordinates.bands],
        "softenings": coordinates.softenings,
        "z_offset": coordinates.z_offset,
        "training_range": {name: getattr(coverage, name).tolist() for name in _RANGES},
        "worst_misfit": coverage.worst_misfit,
        "counts_band": model.counts and model.counts.band,
        "redshift_priors": {name: prior.band for name, prior in model.redshift_priors.items()},
        "provenance": dict(model.provenance),
    }
    arrays = pack_mixture(model.mixture) | {"labels": model.labels, "is_tail": model.is_tail}
    if model.counts is not None:
        arrays |= {"counts_magnitudes": model.counts.magnitudes, "counts_density": model.counts.density}
    for index, prior in enumerate(model.redshift_priors.values()):
        arrays |= {f"prior{index}_{name}": getattr(prior, name) for name in ("z", "magnitudes", "density")}
    return header, arrays


def unpack(header: Header, arrays: Arrays) -> TrainedModel:
    bands, classes = tuple(map(Band.from_dict, header["bands"])), tuple(header["classes"])
    if not (0 < len(bands) <= MAX_BANDS and 0 < len(classes) <= MAX_CLASSES):
        raise AgnzError(f"a model has 1 to {MAX_BANDS} bands and 1 to {MAX_CLASSES} classes")
    check(all(name and name == class_name(name) for name in classes), "its class names are")
    softenings = finite_array(
        np.array([*header["softenings"], header["z_offset"]]), "softenings", len(bands) + 1
    )
    check(softenings.min() > 0, "its softenings are")
    coordinates = Coordinates(bands, tuple(softenings[:-1].tolist()), float(softenings[-1]))
    check(
        len(set(coordinates.names)) == len(bands) and header["aperture"] in ("psf", "model"), "its bands are"
    )
    mixture = unpack_mixture(arrays, len(bands) + 1)
    labels = finite_array(arrays["labels"], "labels", len(mixture)).astype(np.int64)
    check(np.array_equal(np.unique(labels), np.arange(len(classes))), "its labels are")
    has_redshift, z_range = np.array(list(header["classes"].values()), bool), header["z_range"]
    if z_range is not None or has_redshift.any():
        check(has_redshift.any() and 0 <= z_range[0] < z_range[1] < np.inf, "its redshift range is")
    low, high, sufficient, anchor = (
        finite_array(np.array(header["training_range"][name]), "ranges", mixture.dims) for name in _RANGES
    )
    return TrainedModel(
        name=str(header["name"]),
        description=str(header["description"]),
        classes=classes,
        z_range=z_range and (float(z_range[0]), float(z_range[1])),
        coordinates=coordinates,
        mixture=mixture,
        labels=labels,
        has_redshift=has_redshift,
        is_tail=finite_array(arrays["is_tail"], "tails", len(mixture)) > 0,
        coverage=Coverage(low, high, sufficient > 0, anchor > 0, float(header["worst_misfit"])),
        aperture=header["aperture"],
        point_sources=bool(header["point_sources"]),
        counts=_unpack_counts(header["counts_band"], arrays, coordinates, len(classes)),
        redshift_priors={
            name: _unpack_prior(band, arrays, coordinates, f"prior{index}_")
            for index, (name, band) in enumerate(header["redshift_priors"].items())
        },
        provenance=dict(header["provenance"]),
    )


def _unpack_counts(band: str | None, arrays: Arrays, coordinates: Coordinates, classes: int) -> Counts | None:
    if band is None:
        return None
    magnitudes = rising_array(arrays["counts_magnitudes"], "number counts")
    density = finite_array(arrays["counts_density"], "number counts", classes, len(magnitudes))
    check(band in coordinates.names and len(magnitudes) > 1 and density.min() > 0, "its number counts are")
    return Counts(band, magnitudes, density)


def _unpack_prior(band: str | None, arrays: Arrays, coordinates: Coordinates, prefix: str) -> RedshiftPrior:
    z, magnitudes = (rising_array(arrays[prefix + name], "redshift priors") for name in ("z", "magnitudes"))
    density = finite_array(arrays[prefix + "density"], "redshift priors", len(magnitudes), len(z))
    check(
        band in (None, *coordinates.names) and density.min() >= 0 and density.any(1).all(),
        "its redshift priors are",
    )
    return RedshiftPrior(z, density, magnitudes, band)
