"""The training of DiPompeo et al. (2015), sections 2.2 and 2.3."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.mixture import (
    Mixture,
    Observations,
    Settings,
    WeightedRows,
    clustered_start,
    rough_gaussian,
    run_em,
    spread_of,
    thinned,
)
from agnz.models.priors import Counts, RedshiftPrior, read_redshift_prior
from agnz.models.trained import load_builtin
from agnz.models.xdqso import BinnedModel, Fit, NumberCounts
from agnz.models.xdqso.densities import (
    BIN_CENTRES,
    I_STEP,
    SURVEYS,
    Z_MAX,
    Z_MIN,
    i_magnitude,
    relative_fluxes,
)
from agnz.photometry import SDSS
from agnz.training.data import ONLY_CLASS, TrainingRows
from agnz.training.recipe import Recipe

BANDS = (*SDSS, *(band for bands in SURVEYS.values() for band in bands))
COMPONENTS = {"qso": 60, "star": 20}
_FIRST_PASSES, _LATER_PASSES, _BATCH = 60, 6, 4000
# A bin with fewer stars than this for each component borrows its neighbours'.
_STARS_PER_COMPONENT = 25
_Z_EDGES = np.arange(Z_MIN, Z_MAX + 0.05, 0.1)
# The ratio's noise is first order in that of i, which needs a clear detection.
_LEAST_SIGNAL_TO_NOISE = 3.0


def classes_of(rows: TrainingRows) -> tuple[str, ...]:
    classes = rows.classes()
    if set(classes) - {"qso", "star", ONLY_CLASS} or classes == ("star",):
        raise AgnzError(
            f"the xdqsoz recipe takes the classes QSO and, if there are any, STAR; not {', '.join(classes)}"
        )
    return ("qso", "star") if "star" in classes else ("qso",)


def fit_xdqsoz(
    rows: TrainingRows,
    classes: tuple[str, ...],
    recipe: Recipe,
    counts: Counts | None,
    on_bin: Callable[[], object],
) -> BinnedModel:
    """`classes` is ("qso",) or ("qso", "star"). Priors that the recipe lacks are the `quasar` model's."""
    bands = rows.photometry.bands
    if "i" not in bands or len(bands) < 2 or set(bands) - set(BANDS):
        raise AgnzError(
            f"the xdqsoz recipe takes SDSS i and more of {', '.join(BANDS)}; not {', '.join(bands)}"
        )
    sizes = recipe.components if isinstance(recipe.components, Mapping) else {"qso": recipe.components}
    sizes = COMPONENTS | {name.lower(): size for name, size in sizes.items() if size}
    sky = load_builtin("quasar")
    assert sky.counts is not None
    prior = sky.redshift_priors["luminosity-function"]
    if recipe.redshift_prior is not None:
        prior = read_redshift_prior(recipe.redshift_prior)

    place = rows.photometry.index("i")
    is_clear = rows.photometry.flux[place] > _LEAST_SIGNAL_TO_NOISE * rows.photometry.error[place]
    rows = rows[is_clear & ~rows.photometry.is_limit[place]]
    allowed, rng = rows.allowed(classes), np.random.default_rng(recipe.seed)
    mixtures = {}
    for k, name in enumerate(classes):
        own = rows[
            allowed[:, k] & ((rows.z >= Z_MIN) & (rows.z <= Z_MAX) if name == "qso" else rows.label != "")
        ]
        if len(own) < sizes[name]:
            raise AgnzError(
                f"the class {name} has more components ({sizes[name]}) than rows to fit ({len(own)})"
            )
        samples = _quasar_bins(own, prior) if name == "qso" else _star_bins(own, sizes[name])
        mixtures[name] = list(_fit_bins(samples, sizes[name], recipe.effort, rng, on_bin))

    i = np.arange(17.0, 23.0, 0.05)
    densities = dict(
        zip(classes if counts else sky.classes, np.exp((counts or sky.counts).log_at(i)), strict=True)
    )
    tables = {name: NumberCounts(i, densities[name]) for name in classes}
    description = recipe.description or f"XDQSOz fitted to {', '.join(bands)}"
    return BinnedModel(recipe.name, description, Fit(bands, mixtures), tables, {"components": sizes})


def _ratios(rows: TrainingRows, z: Floats | None) -> Observations:
    """Negated, because the kernel's limits are lower limits."""
    values, covariances, is_limit = relative_fluxes(
        rows.photometry, rows.photometry.bands, leading=z is not None
    )
    if z is not None:
        values[:, 0] = np.log(z)
    return Observations(-values, covariances, is_limit)


def _quasar_bins(rows: TrainingRows, prior: RedshiftPrior) -> Iterator[WeightedRows]:
    """Every quasar in every bin. Rescaling leaves its flux ratios alone, so only its weight changes."""
    rows = rows[np.argsort(rows.z, kind="stable")]
    ratios = _ratios(rows, rows.z)
    cell = np.clip(np.digitize(rows.z, _Z_EDGES) - 1, 0, len(_Z_EDGES) - 2)
    crowding = np.bincount(cell, rows.weight)[cell]
    for centre in BIN_CENTRES:
        weights = rows.weight * prior.at(rows.z, centre) / crowding
        if not weights.any():
            raise AgnzError("the redshift prior is zero at the redshift of every training quasar")
        yield WeightedRows(ratios, weights / weights.mean())


def _star_bins(rows: TrainingRows, components: int) -> Iterator[WeightedRows]:
    ratios, i = _ratios(rows, None), i_magnitude(rows.photometry)
    for centre in BIN_CENTRES:
        distance = abs(i - centre)
        reach = max(I_STEP, np.sort(distance)[min(_STARS_PER_COMPONENT * components, len(i)) - 1])
        yield WeightedRows(ratios, rows.weight).take(distance <= reach)


def _fit_bins(
    samples: Iterator[WeightedRows],
    components: int,
    effort: float,
    rng: np.random.Generator,
    on_bin: Callable[[], object],
) -> Iterator[Mixture]:
    """Each bin starts from the one before."""
    mixture = None
    for sample in samples:
        if mixture is None:
            scale = spread_of(rough_gaussian(thinned(sample, rng)))
            mixture = clustered_start(sample, components, rng)
            typical = np.einsum("k,kij->ij", mixture.weights, mixture.covariances)
            settings = Settings(
                scale,
                max(round(_FIRST_PASSES * effort), 1),
                0.0,
                _BATCH,
                0.05 * typical,
                1.0,
                negligible=1e-5,
            )
        mixture = run_em(mixture, sample, settings, rng).mixture
        passes = _LATER_PASSES * effort * max(1.0, 4 * _BATCH / len(sample.weights)) ** 0.5
        settings = replace(settings, max_iter=max(round(passes), 1))
        on_bin()
        yield mixture.transformed(-np.eye(mixture.dims))
