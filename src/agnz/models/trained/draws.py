"""Simulated sources from a trained model, under its priors."""

from typing import TYPE_CHECKING

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.mixture import Observations, condition
from agnz.models.base import Draws
from agnz.models.trained.coordinates import REDSHIFT

if TYPE_CHECKING:
    from agnz.models.trained.model import TrainedModel

_COUNT_CELLS = 200


def draw_sources(model: "TrainedModel", n: int, rng: np.random.Generator) -> Draws:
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


def _draw_class(model: "TrainedModel", k: int, n: int, rng: np.random.Generator) -> Floats:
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
