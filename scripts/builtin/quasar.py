"""The `quasar` model: real spectra, and simulated rows for what no table covers."""

from dataclasses import replace
from functools import cache
from itertools import compress, product

import numpy as np

from agnz.models import xdqso
from agnz.models.relative_flux import absolute_fluxes, i_magnitude
from agnz.models.simulate import observed
from agnz.models.trained import TrainedModel
from agnz.models.xdqso.densities import SURVEYS
from agnz.photometry import BANDS, SDSS, Photometry, Request
from agnz.training import Recipe
from agnz.training.fitting import Problem, fit_model
from agnz.training.rows import TrainingRows, usable
from agnz.training.xdqsoz import BANDS as NAMES
from scripts.builtin.sky import PUBLISHED, fit_counts, fit_luminosity_function
from scripts.builtin.stellar_locus import with_locus_wise
from scripts.builtin.surveys import Exclude, hidden, training_rows

REQUEST = Request(tuple(BANDS[name] for name in NAMES), point_sources=True)
COMPONENTS = {"qso": 60, "star": 44}
RECIPE = Recipe(
    name="quasar",
    description="Point sources: quasar or star, and p(z), from SDSS, GALEX, UKIDSS and WISE",
    credit="SDSS DR5 and DR7 quasars (Schneider et al. 2007, 2010), BOSS, SDSS DR7 stars, "
    "z > 4 AGN (Perger et al.), Timlin et al. 2018, "
    "LARGESS (Ching et al. 2017), Stripe 82 VLA (compiled by K. Luken); simulated rows and priors from the "
    "XDQSO densities (Bovy et al. 2011, 2012; DiPompeo et al. 2015) and Hopkins et al. 2007",
    members=4,
    focus=0.97,
    effort=1.5,
    z_offset=1.0,
    z_max=7.5,
    point_sources=True,
)
GAPS = {SURVEYS["galex"]: 0.3, SURVEYS["ukidss"]: 0.3, SURVEYS["wise"]: 0.15, SDSS: 0.02}

# The weight of a row of each table. The DR7 stars were picked for their odd colours, so count for little.
QUASAR_WEIGHTS = {
    "dr5q": 1.0,
    "boss_stripe82": 2.5,
    "high_z": 1.0,
    "dr7q_galex": 1.0,
    "stripe82_vla": 2.0,
    "largess": 1.0,
    "stripe82_spitzer": 0.25,
}
STAR_WEIGHTS = {"boss_stripe82": 3.0, "dr7_stars": 0.02}
# Real quasars with WISE are few, and what most users bring is like them.
WISE_WEIGHT = 2.5
SIMULATED_QUASARS = {
    ("wise",): 15_000,
    ("galex", "wise"): 8_000,
    ("ukidss", "wise"): 8_000,
    ("galex", "ukidss"): 3_000,
}
SIMULATED_WEIGHT = 0.15
SIMULATED_STARS, STARS_PER_QUASAR = 600_000, 8.0
LOCUS_WEIGHT = 0.5
# Stars that no quasar resembles are thinned to this share, and weighted up to match.
_LEAST_KEPT = 0.03


def fit_quasar(exclude: Exclude | None = None, recipe: Recipe = RECIPE) -> TrainedModel:
    rng = np.random.default_rng(recipe.seed)
    real = real_rows("qso", QUASAR_WEIGHTS, exclude)
    has_wise = np.isfinite(real.photometry.flux[NAMES.index("w1")])
    real = replace(real, weight=real.weight * np.where(has_wise, WISE_WEIGHT, 1.0))
    quasars = TrainingRows.concatenate([real, *simulated_quasars(rng)])
    stars = real_rows("star", STAR_WEIGHTS, exclude)
    with_wise = replace(with_locus_wise(stars, rng), weight=LOCUS_WEIGHT * stars.weight)
    rows = usable(TrainingRows.concatenate([quasars, stars, with_wise, simulated_stars(quasars, rng)]))
    problem = Problem.of(rows, REQUEST, recipe.z_offset, tuple(COMPONENTS))
    used = len(real) + len(stars)
    return replace(
        fit_model(problem, list(COMPONENTS.values()), recipe, counts=fit_counts(), gaps=GAPS),
        redshift_priors={"luminosity-function": fit_luminosity_function()},
        provenance={
            "credit": recipe.credit,
            "seed": recipe.seed,
            "rows_used": used,
            "simulated_rows_used": len(rows) - used,
            "components": COMPONENTS,
        },
    )


def real_rows(label: str, weights: dict[str, float], exclude: Exclude | None) -> TrainingRows:
    parts = []
    for name, weight in weights.items():
        rows = training_rows(name, REQUEST, exclude, weight)
        parts.append(rows[(rows.label == label) & np.isfinite(i_magnitude(rows.photometry))])
    return TrainingRows.concatenate(parts)


@cache
def published(name: str) -> xdqso.XDQSO:
    return xdqso.load(name, directory=PUBLISHED)


def draw(name: str, surveys: tuple[str, ...], i: np.ndarray, rng: np.random.Generator) -> TrainingRows:
    """Noisy rows of a class from the published density, missing in the bands that it lacks."""
    truth, z = published("xdqsoz" if name == "qso" else "xdqso").fit(surveys).draw(name, i, rng)
    flux = np.full((len(NAMES), len(i)), np.nan)
    flux[[NAMES.index(band) for band in truth.bands]] = truth.flux
    photometry = observed(Photometry.of(NAMES, flux), REQUEST.bands, rng)
    return TrainingRows(photometry, z, np.full(len(i), name), np.ones(len(i)), np.full(len(i), -1))


def simulated_quasars(rng: np.random.Generator) -> list[TrainingRows]:
    parts = [
        draw("qso", surveys, rng.triangular(16.5, 21.0, 23.0, n), rng)
        for surveys, n in SIMULATED_QUASARS.items()
    ]
    return [replace(part, weight=SIMULATED_WEIGHT * part.weight) for part in parts]


def simulated_stars(quasars: TrainingRows, rng: np.random.Generator) -> TrainingRows:
    """Field stars, each with the i and the bands of a random quasar, so that having a band tells nothing."""
    twins = quasars.photometry[
        rng.choice(len(quasars), SIMULATED_STARS, p=quasars.weight / quasars.weight.sum())
    ]
    has_survey = np.array([np.isfinite(twins.only(bands).flux).any(axis=0) for bands in SURVEYS.values()])
    parts = []
    # Each combination of surveys has its own published fit, and fewer bands make a finer one.
    for combination in product([False, True], repeat=len(SURVEYS)):
        own = twins[(combination == has_survey.T).all(axis=1)]
        part = draw("star", tuple(compress(SURVEYS, combination)), np.minimum(i_magnitude(own), 23.0), rng)
        parts.append(replace(part, photometry=hidden(part.photometry, np.isnan(own.flux))))
    stars = TrainingRows.concatenate(parts)

    optical = hidden(stars.photometry, ~np.isin(NAMES, SDSS)[:, None])
    i = i_magnitude(optical)
    scale = (
        absolute_fluxes(np.empty((len(i), 0)), np.clip(i, 17.8, 22.4), ["i"]) / optical.flux[NAMES.index("i")]
    )
    in_range = replace(optical, flux=optical.flux * scale, error=optical.error * abs(scale))
    p_quasar = published("xdqso").infer(in_range).class_probabilities[:, 0]
    chance = np.clip(10 * np.sqrt(np.nan_to_num(p_quasar, nan=1.0)), _LEAST_KEPT, 1.0)
    weight = STARS_PER_QUASAR * quasars.weight.sum() / SIMULATED_STARS / chance
    return replace(stars, weight=weight)[rng.random(len(chance)) < chance]
