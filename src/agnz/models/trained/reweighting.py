"""A trained model under another mix of classes or another N(z)."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.mixture import Mixture
from agnz.mixture.tilt import tilt
from agnz.models.trained.coordinates import REDSHIFT
from agnz.models.trained.priors import RedshiftPrior, read_redshift_prior, wanted_fractions

if TYPE_CHECKING:
    from agnz.models.trained.model import TrainedModel

OWN_PRIOR = "training"
_Z_POINTS = 600
# A redshift is never made more than this many times likelier: that would rest on a Gaussian's far wing.
_LARGEST_GAIN = 1e3


def with_priors(model: "TrainedModel", class_fractions: Any, redshift_prior: Any) -> "TrainedModel":
    fractions = None
    if class_fractions is not None:
        fractions = wanted_fractions(class_fractions, model.classes, model.class_fractions)
    if (prior := _find_prior(model, redshift_prior)) is not None:
        model = _with_redshift_prior(model, prior, fractions)
    return model if fractions is None else _with_fractions(model, fractions)


def _find_prior(model: "TrainedModel", given: Any) -> RedshiftPrior | None:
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


def _with_fractions(model: "TrainedModel", fractions: Floats) -> "TrainedModel":
    # A class stays in the mixture, however faintly, so that p(z) given that class is still defined.
    gain = np.maximum(fractions, 1e-100) / model.class_fractions
    if model.counts is not None:
        return replace(model, counts=replace(model.counts, density=model.counts.density * gain[:, None]))
    return replace(model, mixture=model.mixture.reweighted(np.log(gain)[model.labels]))


def _with_redshift_prior(
    model: "TrainedModel", prior: RedshiftPrior, fractions: Floats | None
) -> "TrainedModel":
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
