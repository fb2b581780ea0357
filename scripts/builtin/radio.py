"""The `radio` model."""

from dataclasses import replace

import numpy as np

from agnz.mixture import Mixture, condition
from agnz.models.coordinates import REDSHIFT
from agnz.models.trained import TrainedModel
from agnz.photometry import BANDS, SDSS, WISE, Request
from agnz.training import Recipe
from agnz.training.fitting import Problem, fit_model
from agnz.training.rows import TrainingRows, usable
from scripts.builtin.surveys import Exclude, hidden, training_rows

# The weight of a row of each. best_heckman_in_largess repeats rows of LARGESS, so it adds nothing.
SURVEYS = {"largess": 1.0, "stripe82_vla": 1.0, "g4jy": 1.0, "atlas": 1.0}
REQUEST = Request(tuple(BANDS[name] for name in (*WISE, "radio", *SDSS)), aperture="model")
COMPONENTS = {"lerg": 8, "herg": 4, "qso": 5, "sf": 4}
RECIPE = Recipe(
    name="radio",
    description="Radio sources: class and p(z) from WISE, 1.4 GHz flux and SDSS",
    credit="LARGESS (Ching et al. 2017), Stripe 82 VLA and ATLAS (compiled by K. Luken), "
    "G4Jy (White et al.); photometry from WISE and SDSS",
    members=10,
    focus=0.99,
    effort=3.5,
    z_offset=0.04,
    z_max=7.0,
)
# Most radio sources have no SDSS photometry, and CatWISE has no W3 or W4.
GAPS = {SDSS: 0.6, ("radio",): 0.4, ("w3", "w4"): 0.15}

# The tail continues the galaxies of this redshift along their own magnitude-redshift relation.
# That is fitted at low redshift, where the optical limit of LARGESS does not yet flatten it.
TAIL_FROM, RELATION_RANGE = 0.6, (0.05, 0.4)
TAIL_REDSHIFTS, TAIL_WIDTH = np.array([1.3, 1.8, 2.5, 3.5]), 0.17
TAIL_SHARES = 0.02 * np.array([0.4, 0.3, 0.2, 0.1])
# Magnitudes of extra scatter, for colours that nothing in the training rows constrains.
TAIL_SCATTER = {"w1": 0.15, "w2": 0.25, "w3": 0.5, "w4": 0.5, "radio": 2.0} | dict.fromkeys(SDSS, 0.7)


def fit_radio(exclude: Exclude | None = None, recipe: Recipe = RECIPE) -> TrainedModel:
    rows = usable(
        TrainingRows.concatenate(
            [training_rows(name, REQUEST, exclude, weight) for name, weight in SURVEYS.items()]
        )
    )
    problem = Problem.of(with_galaxies_shared_out(rows, recipe), REQUEST, recipe.z_offset, tuple(COMPONENTS))
    model = with_high_redshift_tail(fit_model(problem, list(COMPONENTS.values()), recipe, gaps=GAPS))
    is_anchor = np.isin(["z_spec", *REQUEST.names], ["w1", "w2"])
    provenance = {
        "credit": recipe.credit,
        "seed": recipe.seed,
        "rows_used": len(rows),
        "components": COMPONENTS,
    }
    return replace(model, coverage=replace(model.coverage, is_anchor=is_anchor), provenance=provenance)


def with_galaxies_shared_out(rows: TrainingRows, recipe: Recipe) -> TrainingRows:
    """Each GALAXY row as a row of each class, weighted by a first fit that sees no u, r or z.

    Only those rows have the three bands. Left free, they would let one class take over another's galaxies
    there, with no labelled row to object.
    """
    blinded = replace(
        rows, photometry=hidden(rows.photometry, np.isin(REQUEST.names, ["u", "r", "z"])[:, None])
    )
    problem = Problem.of(blinded, REQUEST, recipe.z_offset, tuple(COMPONENTS))
    first = fit_model(problem, list(COMPONENTS.values()), replace(recipe, members=2, effort=0.5), gaps=GAPS)
    is_galaxy = rows.label == "galaxy"
    galaxies, own = rows[is_galaxy], first.labels != first.classes.index("qso")
    seen = first.coordinates.observe(blinded.photometry[is_galaxy], galaxies.z)
    shares = condition(first.mixture[own], seen).weights @ np.eye(len(COMPONENTS))[first.labels[own]]
    copies = [
        replace(galaxies, label=np.full(len(galaxies), name), weight=galaxies.weight * share)[share > 0.02]
        for name, share in zip(COMPONENTS, shares.T, strict=True)
    ]
    return TrainingRows.concatenate([rows[~is_galaxy], *copies])


def with_high_redshift_tail(model: TrainedModel) -> TrainedModel:
    """Components for the radio galaxies beyond z = 1.2, which exist but have next to no spectra here."""
    rng, coordinates = np.random.default_rng(0), model.coordinates
    start = coordinates.from_z(np.array(TAIL_FROM))
    galaxies = [model.classes.index(name) for name in ("lerg", "herg")]
    points = model.mixture[np.isin(model.labels, galaxies)].sample(100_000, rng)[0]
    z = coordinates.to_z(points[:, REDSHIFT])
    points = points[(z > RELATION_RANGE[0]) & (z < RELATION_RANGE[1])]
    slope = np.polyfit(points[:, REDSHIFT], points, 1)[0]
    slope[[coordinates.dim(band) for band in WISE]] = slope[coordinates.dim("w1")]
    slope[coordinates.dim("radio")] = 0.0

    tails = []
    for k in galaxies:
        own = model.mixture[model.labels == k]
        at_start = own.given([REDSHIFT], [start]).sample(100_000, rng)[0]
        covariance = TAIL_WIDTH**2 * np.outer(slope, slope)
        covariance[1:, 1:] += np.cov(at_start.T) + np.diag(
            [TAIL_SCATTER[name] ** 2 for name in REQUEST.names]
        )
        means = np.r_[start, at_start.mean(0)] + np.outer(coordinates.from_z(TAIL_REDSHIFTS) - start, slope)
        tails.append(Mixture.from_weights(own.weights.sum() * TAIL_SHARES, means, [covariance] * len(means)))
    labels = np.concatenate([model.labels, np.repeat(galaxies, len(TAIL_REDSHIFTS))])
    mixture = Mixture.concatenate([model.mixture, *tails]).normalised()
    return replace(model, mixture=mixture, labels=labels, is_tail=np.arange(len(labels)) >= len(model.labels))
