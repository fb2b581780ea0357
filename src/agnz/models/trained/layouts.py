"""What a model file holds for each kind of model, and the checks on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.mixture import Mixture
from agnz.mixture.gaussians import MAX_COMPONENTS
from agnz.models.base import Model
from agnz.models.labels import class_name
from agnz.models.relative_flux import N_BINS
from agnz.models.trained.binned import BinnedModel
from agnz.models.trained.coordinates import Coordinates
from agnz.models.trained.model import TrainedModel
from agnz.models.trained.priors import Counts, RedshiftPrior
from agnz.models.trained.screening import Coverage
from agnz.models.xdqso import Fit, NumberCounts
from agnz.photometry import BANDS, Band

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
MAX_BANDS, MAX_CLASSES = 64, 32
_RANGES = ("low", "high", "is_sufficient", "is_anchor")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise AgnzError(f"{what} invalid")


def _finite(array: np.ndarray, what: str, *shape: int) -> Floats:
    _require(array.shape == shape and np.isfinite(array).all(), f"its {what} are")
    return array.astype(np.float64)


def _axis(array: np.ndarray, what: str) -> Floats:
    _require(len(array) and (np.diff(array) > 0).all(), f"its {what} are")
    return _finite(array, what, len(array))


def _pack_mixture(mixture: Mixture, prefix: str = "") -> Arrays:
    return {prefix + name: getattr(mixture, name) for name in ("log_weights", "means", "covariances")}


def _unpack_mixture(arrays: Arrays, dims: int, prefix: str = "", *, bins: int = 1) -> Mixture:
    k = len(arrays[prefix + "means"])
    if not 0 < k <= bins * MAX_COMPONENTS:
        raise AgnzError(f"it has {k // bins} components; the limit is {MAX_COMPONENTS}")
    shapes = {"log_weights": (k,), "means": (k, dims), "covariances": (k, dims, dims)}
    mixture = Mixture(*(_finite(arrays[prefix + name], name, *shape) for name, shape in shapes.items()))
    is_symmetric = np.allclose(mixture.covariances, mixture.covariances.swapaxes(1, 2))
    _require(is_symmetric and mixture.is_positive_definite(), "its covariances are")
    return mixture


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
    arrays = _pack_mixture(model.mixture) | {"labels": model.labels, "is_tail": model.is_tail}
    if model.counts is not None:
        arrays |= {"counts_magnitudes": model.counts.magnitudes, "counts_density": model.counts.density}
    for index, prior in enumerate(model.redshift_priors.values()):
        arrays |= {f"prior{index}_{name}": getattr(prior, name) for name in ("z", "magnitudes", "density")}
    return header, arrays


def _unpack_trained(header: Header, arrays: Arrays) -> TrainedModel:
    bands, classes = tuple(map(Band.from_dict, header["bands"])), tuple(header["classes"])
    if not (0 < len(bands) <= MAX_BANDS and 0 < len(classes) <= MAX_CLASSES):
        raise AgnzError(f"a model has 1 to {MAX_BANDS} bands and 1 to {MAX_CLASSES} classes")
    _require(all(name and name == class_name(name) for name in classes), "its class names are")
    softenings = _finite(np.array([*header["softenings"], header["z_offset"]]), "softenings", len(bands) + 1)
    _require(softenings.min() > 0, "its softenings are")
    coordinates = Coordinates(bands, tuple(softenings[:-1].tolist()), float(softenings[-1]))
    _require(
        len(set(coordinates.names)) == len(bands) and header["aperture"] in ("psf", "model"), "its bands are"
    )
    mixture = _unpack_mixture(arrays, len(bands) + 1)
    labels = _finite(arrays["labels"], "labels", len(mixture)).astype(np.int64)
    _require(np.array_equal(np.unique(labels), np.arange(len(classes))), "its labels are")
    has_redshift, z_range = np.array(list(header["classes"].values()), bool), header["z_range"]
    if z_range is not None or has_redshift.any():
        _require(has_redshift.any() and 0 <= z_range[0] < z_range[1] < np.inf, "its redshift range is")
    low, high, sufficient, anchor = (
        _finite(np.array(header["training_range"][name]), "ranges", mixture.dims) for name in _RANGES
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
        is_tail=_finite(arrays["is_tail"], "tails", len(mixture)) > 0,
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
    magnitudes = _axis(arrays["counts_magnitudes"], "number counts")
    density = _finite(arrays["counts_density"], "number counts", classes, len(magnitudes))
    _require(band in coordinates.names and len(magnitudes) > 1 and density.min() > 0, "its number counts are")
    return Counts(band, magnitudes, density)


def _unpack_prior(band: str | None, arrays: Arrays, coordinates: Coordinates, prefix: str) -> RedshiftPrior:
    z, magnitudes = (_axis(arrays[prefix + name], "redshift priors") for name in ("z", "magnitudes"))
    density = _finite(arrays[prefix + "density"], "redshift priors", len(magnitudes), len(z))
    _require(
        band in (None, *coordinates.names) and density.min() >= 0 and density.any(1).all(),
        "its redshift priors are",
    )
    return RedshiftPrior(z, density, magnitudes, band)


def _pack_binned(model: BinnedModel) -> tuple[Header, Arrays]:
    (fit,) = model.fits
    header = {
        "name": model.name,
        "description": model.description,
        "bands": fit.bands,
        "classes": model.classes,
    }
    arrays: Arrays = {}
    for name, counts in model.counts.items():
        arrays |= _pack_mixture(Mixture.concatenate(fit.mixtures[name]), f"{name}_")
        arrays |= {f"{name}_counts_magnitudes": counts.i, f"{name}_counts_density": counts.density}
    return header | {"provenance": dict(model.provenance)}, arrays


def _unpack_binned(header: Header, arrays: Arrays) -> BinnedModel:
    bands = header["bands"]
    _require("i" in bands and len(set(bands) & BANDS.keys()) == len(bands) > 1, "its bands are")
    _require(header["classes"] in (["qso"], ["qso", "star"]), "its classes are")
    mixtures, counts = {}, {}
    for name in header["classes"]:
        stacked = _unpack_mixture(arrays, len(bands) - (name == "star"), f"{name}_", bins=N_BINS)
        mixtures[name] = [stacked[own] for own in np.split(np.arange(len(stacked)), N_BINS)]
        i = _axis(arrays[f"{name}_counts_magnitudes"], "number counts")
        _require(len(i) > 3, "its number counts are")
        counts[name] = NumberCounts(i, _finite(arrays[f"{name}_counts_density"], "number counts", len(i)))
    return BinnedModel(
        str(header["name"]),
        str(header["description"]),
        Fit(bands, mixtures),
        counts,
        dict(header["provenance"]),
    )


class Layout(NamedTuple):
    model_type: type[Model]
    pack: Callable[[Any], tuple[Header, Arrays]]
    unpack: Callable[[Header, Arrays], Model]


LAYOUTS = {
    "mixture": Layout(TrainedModel, _pack_trained, _unpack_trained),
    "relative-flux": Layout(BinnedModel, _pack_binned, _unpack_binned),
}
