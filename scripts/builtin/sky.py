"""The `quasar` and `general` models: one fit to the quasars, galaxies and stars of the sky."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from agnz.mixture import Mixture
from agnz.models.coordinates import REDSHIFT
from agnz.models.populations import Population
from agnz.models.priors import Counts
from agnz.models.trained import TrainedModel
from agnz.models.xdqso.densities import absolute_fluxes
from agnz.photometry import BANDS, SDSS, Photometry
from scripts.builtin import counts, sources, spectra
from scripts.builtin.completion import GALAXY, QUASAR, STAR, as_seen, simulated_fluxes
from scripts.builtin.contest import Contest
from scripts.builtin.counts import MAGNITUDES, SPAN, published
from scripts.builtin.fit import SEED, Fitted, Plan, coverage_of, fit_members, widened_where_untested
from scripts.builtin.pool import (
    NEAR_INFRARED,
    OTHER_OPTICAL,
    ULTRAVIOLET,
    Pool,
    Views,
    bands_of,
    coordinates_of,
    measured,
)
from scripts.builtin.spectra import FILTERS, WAVELENGTHS, quasar_extinction
from scripts.builtin.tables import NAMES, Rows, dimmed, merged, training_rows

COORDINATES = coordinates_of(FILTERS, z_offset=1.0)
CLASSES = ("qso", "star", "galaxy")
QUASAR_PLAN = Plan(
    components={0: 64, 1: 12},
    focus={0: 0.8, 1: 0.8},
    start_bands=(*SDSS, "w1", "w2"),
    views=Views(
        [
            {SDSS: 56, (): 4, **OTHER_OPTICAL},
            {
                (): 34,
                ("w1", "w2"): 42,
                bands_of("wise"): 18,
                ("irac1", "irac2"): 3,
                bands_of("irac", "wise"): 3,
            },
            NEAR_INFRARED,
            ULTRAVIOLET,
        ],
        realism=6.0,
    ),
    members=3,
    steps=1200,
    batch=2500,
    rows=1e6,
    rate=0.5,
    anchor="i",
    anchoring=0.05,
)
GALAXY_PLAN = replace(
    QUASAR_PLAN,
    components={4: 32, 5: 6},
    focus={4: 0.98, 5: 0.9},
    emphasis=2.0,
    steps=500,
    batch=2000,
    members=3,
)
STAR_PLAN = replace(
    QUASAR_PLAN, components={2: 58, 3: 22}, steps=60, plain_steps=60, rate=1.0, batch=4000, members=1
)
# Each fitted population's class and templates; its weight in the fit; and its share of the rows shown.
FITTED = {
    "quasars": ("qso", QUASAR, 1.0, 0.46),
    "distant quasars": ("qso", QUASAR, 0.012, 0.037),
    "stars": ("star", STAR, 1.0, 0.1),
    "cool dwarfs": ("star", STAR, 0.1, 0.03),
    "galaxies": ("galaxy", GALAXY, 1.0, 0.35),
    "obscured AGN": ("galaxy", GALAXY, 0.1, 0.035),
}
# Distant quasars lie past this redshift, and their numbers fall by so many dex for each unit beyond it.
DISTANT, DISTANT_DECLINE = 4.1, 0.8
LABELS = np.array([CLASSES.index(each[0]) for each in FITTED.values()])
CONTEST_PLAN = replace(
    QUASAR_PLAN,
    focus={2: 0.95, 3: 0.95, 4: 0.98, 5: 0.9},
    kin=LABELS[:, None] == LABELS,
    steps=500,
    batch=1500,
    plain_steps=0,
    ballast=0.1,
)
# The components left after the members are averaged. The kernel takes sixteen at a time.
SHIPPED = {
    "nearby AGN": 16,
    "quasars with hosts": 16,
    "quasars": 80,
    "distant quasars": 16,
    "galaxies": 64,
    "obscured AGN": 16,
}

# The weight of a row of each table. Their N(z) at each magnitude is then set to the prior's.
QUASAR_WEIGHTS = {
    "boss_stripe82": 2.5,
    "stripe82_vla": 2.0,
    "stripe82_spitzer": 1.5,
    "desi_legacy": 3.0,
    "quasars_red": 1.5,
    "quasars_desi_wise": 0.12,
    "published densities": 0.12,
    "reddened": 0.25,
    "dimmed": 0.3,
}
# The share of its population that each table stands for, whatever its size.
GALAXY_SHARES = {
    "desi_legacy": 30,
    "galaxies_sdss": 36,
    "eboss_red_targets": 8,
    "galaxies_sdss_wise": 3,
    "largess": 6,
    "stripe82_vla": 5,
    "rosat": 0.7,
    "templates": 9,
}
STAR_SHARES = {
    "published densities": 98.3,
    "boss_stripe82": 0.25,
    "dr7_stars": 0.02,
    "white_dwarfs": 0.08,
    "desi_legacy": 1.0,
    "eboss_red_targets": 0.3,
    "rosat": 0.05,
    "dwarfs_legacy": 0.2,
}
DWARF_SHARES = {"dwarfs_legacy": 75, "dwarfs_ps1": 20, "templates": 5}
# Spectroscopic surveys seek out faint quasars at 2.2 < z < 3.5, so the default prior favours them by this.
FOREST_FAVOUR = {19.9: 1.4, 20.8: 2.8, 21.8: 2.8, 22.6: 1.4}
# A catalogue meant for `quasar` that gives no shapes is taken to hold these shares of the sky's galaxies.
AMONG_POINTS = {"galaxies": 0.012, "obscured AGN": 0.3}


def shared_out(table: np.ndarray, weight: np.ndarray, shares: dict[str, float]) -> np.ndarray:
    """Weights under which each table has its share."""
    names, place = np.unique(table, return_inverse=True)
    return weight * (np.array([shares[name] for name in names]) / np.bincount(place, weight))[place]


def renamed(rows: Rows, table: str) -> Rows:
    return replace(rows, table=np.full(len(rows), table))


def from_published(name: str, surveys: tuple[str, ...], i: np.ndarray, rng: np.random.Generator) -> Rows:
    """Simulated from XDQSO's density for a class, in SDSS and the other `surveys`."""
    truth, z = published("xdqsoz" if name == "qso" else "xdqso").fit(surveys).draw(name, i, rng)
    return Rows.simulated(measured(truth, rng), z, name, "published densities")


def quasars(left_out: Sequence[str], rng: np.random.Generator) -> Rows:
    placed = ["dr5q", "boss_stripe82", "quasars_ps1_gaia", "stripe82_vla", "stripe82_spitzer", "largess"]
    placed += [
        "quasars_red",
        "high_z",
        "quasars_high_z_legacy",
        "dr7q_galex",
        "quasars_galex",
        "quasars_desi_wise",
    ]
    parts = [merged(placed), *map(training_rows, ("quasars_sdss_wise", "desi_legacy", "rosat"))]
    real = Rows.concatenate(parts).of("qso", "blagn").without_bands(left_out)
    real = real[np.isfinite(real.z) & ~np.isin(real.table, left_out)]
    sizes = {("wise",): 8000, ("galex", "wise"): 8000, ("ukidss", "wise"): 8000, ("galex", "ukidss"): 3000}
    drawn = [from_published("qso", each, rng.triangular(16.5, 21, 23, n), rng) for each, n in sizes.items()]

    # Surveys miss dusty quasars and faint ones, so real rows stand in for them: reddened, or made fainter.
    usual = real[real.has("u") & real.has("w1") & (real.z < 4)]
    usual = usual[rng.choice(len(usual), 8000)]
    reddening = 0.05 + rng.exponential(0.2, len(usual))
    extinction = np.zeros(usual.photometry.flux.shape)
    extinction[: len(FILTERS)] = quasar_extinction(WAVELENGTHS[:, None] / (1 + usual.z)) * reddening
    reddened = dimmed(usual, extinction - 0.4 * extinction[NAMES.index("i")], rng)
    faint = real[(real.magnitude("i") > 19.8) & real.has("irac1")]
    faint = faint[rng.choice(len(faint), 8000)]
    distant = real[(real.z > DISTANT + 0.3) & real.has("w1")]
    distant = distant[rng.choice(len(distant), 600)]
    fainter = [dimmed(rows, rng.uniform(0.5, 2.5, len(rows)), rng, depth=4) for rows in (faint, distant)]
    made = [renamed(reddened, "reddened"), *(renamed(rows, "dimmed") for rows in fainter)]
    return Rows.concatenate([real, *drawn, *made])


def stars(i: np.ndarray, rng: np.random.Generator) -> Rows:
    """Field stars at the magnitudes `i`, and real stars of the kinds that get spectra."""
    combinations = {(): 0.4, ("wise",): 0.4, ("galex", "wise"): 0.08, ("galex", "ukidss", "wise"): 0.12}
    ends = (np.cumsum(list(combinations.values())) * len(i)).astype(int)
    field = Rows.concatenate(
        [
            from_published("star", each, own, rng)
            for each, own in zip(combinations, np.split(i, ends[:-1]), strict=True)
        ]
    )
    # XDQSO's stars are all point sources that do not vary, which includes some galaxies and quasars. Scaled
    # to bright magnitudes, their WISE colours would pass for stars'. The templates replace those colours.
    w1, w2 = (field.magnitude(band) - BANDS[band].ab_offset for band in ("w1", "w2"))
    is_doubtful = (field.magnitude("i") < 17.75) | ((w1 - w2 > 0.45) & (w2 < 15.3))
    field = field.without(np.isin(NAMES, ["w1", "w2"])[:, None] & is_doubtful)
    # Their densities are Gaussian in flux, so a few draws have far less than none.
    optical = field.photometry.only(SDSS)
    field = field[(optical.flux > -3.5 * optical.error).all(axis=0)]
    names = ("boss_stripe82", "dr7_stars", "white_dwarfs", "desi_legacy", "eboss_red_targets", "rosat")
    return Rows.concatenate(
        [field, *(training_rows(name).of("star") for name in names), dwarfs("dwarfs_legacy", rng)]
    )


def dwarfs(name: str, rng: np.random.Generator, copies: int = 1) -> Rows:
    """Real cool dwarfs, moved to the distances at which they mimic quasars."""
    rows = training_rows(name)
    rows = rows[np.tile(np.arange(len(rows)), copies)]
    z = np.fmin.reduce([rows.magnitude(band) for band in ("decam_z", "mzls_z", "ps1_z")])
    return dimmed(rows, np.fmax(rng.triangular(14, 20.5, 23.5, len(rows)) - z, 0), rng)


def template_dwarfs(rng: np.random.Generator) -> Rows:
    """Simulated, to fill the gaps between the few real L and T dwarfs."""
    n, z = 6000, FILTERS.index("decam_z")
    place, magnitude = len(spectra.stars()) - rng.uniform(0, 38, n), rng.triangular(15, 21, 23.5, n)
    fluxes = as_seen(simulated_fluxes(STAR, place, magnitude, rng), STAR, z, magnitude, rng).T
    deep = Photometry.of(FILTERS, fluxes, 0.02 * fluxes + 0.003).only(
        [*bands_of("lsst", "vista"), "irac1", "irac2"]
    )
    return Rows.simulated(deep, np.full(n, np.nan), "star", "templates")


def galaxies(rng: np.random.Generator) -> Rows:
    names = [name for name in GALAXY_SHARES if name != "templates"]
    real = Rows.concatenate([training_rows(name, "model") for name in names])
    real = real[np.isfinite(real.z)].of("galaxy", "lerg", "herg", "sf", "nlagn")
    # No table has the ordinary faint galaxies. Their N(z) is z^2 exp(-(z / z0)^1.5), where z0 grows with i.
    i = np.r_[rng.uniform(11, 19, 1500), rng.triangular(18, 22.5, 25.5, 28_500)]
    scale = np.exp(
        np.interp(i, [11, 15, 18, 20, 22, 24, 26], np.log([0.007, 0.035, 0.115, 0.235, 0.42, 0.62, 0.8]))
    )
    z = np.maximum(scale * rng.gamma(2.0, size=len(i)) ** (2 / 3), 0.003)
    fluxes = as_seen(simulated_fluxes(GALAXY, z, i, rng), GALAXY, FILTERS.index("i"), i, rng)
    deep = Photometry.of(FILTERS, fluxes.T, 0.02 * fluxes.T + 0.003).only(
        [*bands_of("lsst"), "irac1", "irac2"]
    )
    return Rows.concatenate([real, Rows.simulated(deep, z, "galaxy", "templates")])


def resemblance_to_quasars(rows: Rows) -> np.ndarray:
    """From 0.03 to 1, by XDQSO's P(quasar) in ugriz. It is 1 for a row without those bands."""
    optical, i = rows.photometry.only(SDSS), rows.magnitude("i")
    scale = (
        absolute_fluxes(np.empty((len(i), 0)), np.clip(i, 17.8, 22.4), ["i"]) / optical.flux[SDSS.index("i")]
    )
    in_range = replace(optical, flux=optical.flux * scale, error=optical.error * abs(scale))
    model = published("xdqso")
    p_quasar = model.infer(in_range.only(model.request.names)).class_probabilities[:, 0]
    return np.clip(10 * np.sqrt(np.nan_to_num(p_quasar, nan=1.0)), 0.03, 1.0)


@cache
def sky_pool(left_out: tuple[str, ...] = ()) -> Pool:
    """All the training rows, but for the tables and real bands that are `left_out`."""
    rng = np.random.default_rng(SEED)
    distant_or_not = quasars(left_out, rng)
    is_distant = rng.random(len(distant_or_not)) < expit((distant_or_not.z - DISTANT) / 0.1)
    i = np.r_[
        rng.uniform(9, 17, 20_000), rng.triangular(15.5, 19.5, 23.2, 420_000), rng.uniform(22, 25, 10_000)
    ]
    field = stars(rng.permutation(i), rng)
    # Most stars are nothing like a quasar. Few of those are kept, and they count for more.
    chance = np.where(field.fold < 0, resemblance_to_quasars(field), 1.0)
    is_kept = rng.random(len(field)) < np.maximum(chance, 0.08)
    field = replace(field, weight=field.weight / np.maximum(chance, 0.08))[is_kept]
    cool = Rows.concatenate(
        [dwarfs("dwarfs_legacy", rng, 2), dwarfs("dwarfs_ps1", rng, 6), template_dwarfs(rng)]
    )
    parts = [distant_or_not[~is_distant], distant_or_not[is_distant], field, cool, galaxies(rng)]
    eagerness = [np.ones(len(part)) for part in parts]
    eagerness[2] = np.where(field.fold < 0, np.maximum(chance[is_kept], 0.08), 0.5)
    eagerness[3] = np.where(cool.fold < 0, 10.0, 1.0)

    rows = Rows.concatenate(parts).without_bands(left_out)
    population = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    kind = np.array([each[1] for each in FITTED.values()])[population]
    pool = Pool.of(
        rows, COORDINATES, kind, np.eye(len(FITTED), dtype=bool)[population], rng, np.concatenate(eagerness)
    )
    # The tables hold far more galaxies with hot dust than the sky does, so those are counted apart.
    w1, w2 = (pool.truth[:, COORDINATES.dim(band)] - BANDS[band].ab_offset for band in ("w1", "w2"))
    z = COORDINATES.to_z(pool.truth[:, REDSHIFT])
    is_hot = (w1 - w2 > np.interp(z, [0.7, 1.5], [0.55, 0.85]) + rng.normal(0, 0.05, len(z))) & (w2 < 17)
    is_hot &= pool.allowed[:, 4]
    # Where only the templates say so of a real galaxy, it does without their infrared.
    is_guessed = is_hot & (pool.fold >= 0) & ~pool.is_real[:, COORDINATES.dim("w2")]
    pool.values[np.ix_(is_guessed, np.r_[False, WAVELENGTHS > 2e4])] = np.nan
    pool.allowed[is_hot & ~is_guessed, 4:] = False, True
    # Scaled to bright magnitudes, the far tails of XDQSO's densities are like no real star.
    is_unreal = (pool.table == "published densities") & (pool.truth[:, COORDINATES.dim("i")] < 17.75)
    is_unreal &= pool.allowed[:, 2] & np.isnan(pool.values[:, COORDINATES.dim("ps1_i")])
    return pool[~np.isin(pool.table, left_out) & ~is_unreal]


def weighted(pool: Pool) -> Pool:
    """With the quasars' N(z) at each magnitude set to the prior's, and each population given its share."""
    population, weight = pool.allowed.argmax(axis=1), pool.weight.copy()
    for name, factor in QUASAR_WEIGHTS.items():
        weight[(population < 2) & (pool.table == name)] *= factor
    for own, shares in (
        (population == 2, STAR_SHARES),
        (population == 3, DWARF_SHARES),
        (population > 3, GALAXY_SHARES),
    ):
        weight[own] = shared_out(pool.table[own], weight[own], shares)
    own = population == 0
    z, i = COORDINATES.to_z(pool.truth[own, REDSHIFT]), pool.truth[own, COORDINATES.dim("i")]
    z_edges, i_edges = np.arange(0, 5.01, 0.05), np.arange(15, 25.01, 0.25)
    cell = np.digitize(i, i_edges[1:-1]), np.digitize(z, z_edges[1:-1])
    held = np.zeros((len(i_edges) - 1, len(z_edges) - 1))
    np.add.at(held, cell, weight[own])
    held, centres = gaussian_filter(held, (1.5, 1.5)) + 1e-12, z_edges[1:] - 0.025
    wanted = np.array(
        [counts.luminosity_function().at(centres, magnitude) for magnitude in i_edges[1:] - 0.125]
    )
    is_forest = expit((centres - 2.15) / 0.05) * expit((3.5 - centres) / 0.15)
    wanted *= 1 + is_forest * (
        np.interp(i_edges[1:, None], list(FOREST_FAVOUR), list(FOREST_FAVOUR.values())) - 1
    )
    # The luminosity function leaves out the nearby AGN whose hosts shine, so those keep their numbers.
    is_set = (centres > 0.6) & (centres < DISTANT - 0.2)
    wanted *= held[:, is_set].sum(axis=1, keepdims=True) / wanted[:, is_set].sum(axis=1, keepdims=True)
    weight[own] *= np.where(is_set, np.clip(wanted / held, 0.3, 4.0), 1.0)[cell]

    # The tables favour the most distant quasars, which then pass for cool dwarfs less often than they should.
    own, eagerness = population == 1, pool.eagerness.copy()
    z = COORDINATES.to_z(pool.truth[own, REDSHIFT])
    held = gaussian_filter(np.histogram(z, 80, (0, 8), weights=weight[own])[0], 2)
    gain = 10 ** (-DISTANT_DECLINE * z) / np.interp(z, np.arange(80) / 10 + 0.05, held)
    gain = np.where(z > DISTANT + 0.3, gain / np.median(gain[abs(z - DISTANT - 0.3) < 0.1]), 1.0).clip(
        0.02, 1.5
    )
    weight[own] *= gain
    eagerness[own] /= gain**0.7

    _, _, totals, shown = zip(*FITTED.values(), strict=True)
    weight *= (totals / np.bincount(population, weight))[population]
    eagerness *= (shown / np.bincount(population, weight * eagerness))[population]
    return replace(pool, weight=weight, eagerness=eagerness)


def sky_counts() -> list[Counts]:
    """Of each fitted population."""
    distant = counts.share_beyond(DISTANT, MAGNITUDES)
    in_i = [counts.quasar_counts() * (1 - distant), counts.star_counts(), counts.galaxy_counts()]
    quasars, stars, galaxies, obscured = (
        Counts("i", MAGNITUDES, density[None], SPAN) for density in (*in_i, counts.obscured_counts())
    )
    # These quasars are about 0.3 magnitudes brighter in z than in i.
    in_z = np.interp(MAGNITUDES + 0.3, MAGNITUDES, counts.quasar_counts() * distant)
    return [
        quasars,
        Counts("z", MAGNITUDES, in_z[None], SPAN),
        stars,
        counts.cool_dwarf_counts(),
        galaxies,
        obscured,
    ]


def fit_sky(
    without_folds: Sequence[int] = (), left_out: tuple[str, ...] = (), members: int | None = None
) -> dict[str, TrainedModel]:
    """Each class is fitted alone, and then all are fitted against one another."""
    pool = sky_pool(left_out)
    pool = weighted(pool[~np.isin(pool.fold, without_folds)])
    plans = (
        replace(plan, members=min(members or plan.members, plan.members))
        for plan in (QUASAR_PLAN, STAR_PLAN, GALAXY_PLAN)
    )
    return finished(
        pool, Fitted.concatenate([fit_members(pool, COORDINATES, plan) for plan in plans]), contest()
    )


def contest() -> Contest:
    stakes = np.array([[0, 1, 1], [1, 0, 0.01], [1, 0.01, 0]])
    return Contest(CONTEST_PLAN, sky_counts(), LABELS, (0, 0, 0.15, 0.15, 10, 1), stakes)


def finished(pool: Pool, apart: Fitted, contest: Contest) -> dict[str, TrainedModel]:
    populations, population = described(apart.mixture, apart.population)
    fitted = np.zeros(len(populations), int)
    fitted[population] = apart.population
    sizes = {place: SHIPPED[each.name] for place, each in enumerate(populations) if each.name in SHIPPED}
    whole = apart._replace(population=population).distilled(sizes, COORDINATES)
    fitted = fitted[whole.population]
    mixture, labels = contest.run(whole.mixture.normalised(), fitted, pool, COORDINATES), LABELS[fitted]
    population = np.where(labels == CLASSES.index("star"), described(mixture, fitted)[1], whole.population)
    density = [sky_counts()[place].density[0] for place in (0, 2, 4)]
    general = TrainedModel(
        name="general",
        description="Any source: quasar, galaxy or star, and p(z), from the ultraviolet to the mid-infrared",
        classes=CLASSES,
        z_range=(0.0, 7.0),
        coordinates=COORDINATES,
        mixture=widened_where_untested(mixture, pool),
        labels=labels,
        has_redshift=np.array([True, False, True]),
        coverage=coverage_of(pool, COORDINATES, mixture),
        population=population,
        populations=populations,
        aperture="model",
        counts=Counts("i", MAGNITUDES, np.array(density), SPAN),
        provenance={**sources.SKY, "seed": SEED, "rows_used": int((pool.fold >= 0).sum())},
    )
    return {"general": general, "quasar": for_point_sources(general)}


def described(mixture: Mixture, fitted: np.ndarray) -> tuple[tuple[Population, ...], np.ndarray]:
    """The populations that shape, motion and place tell apart, and each component's."""
    z = COORDINATES.to_z(mixture.means[:, REDSHIFT])
    g_i, u_g = (
        mixture.means[:, COORDINATES.dim(blue)] - mixture.means[:, COORDINATES.dim(red)]
        for blue, red in ("gi", "ug")
    )
    name, point = np.array(list(FITTED))[fitted], (0.01, 0.06)
    _, distant, _, cool, _, obscured = sky_counts()
    rules = {
        Population("nearby AGN", resolved=(0.75, 0.8), motion=0.0): (name == "quasars") & (z < 0.45),
        Population("quasars with hosts", resolved=(0.25, 0.45), motion=0.0): (name == "quasars") & (z < 0.95),
        Population("quasars", resolved=(0.02, 0.05), motion=0.0): name == "quasars",
        Population("distant quasars", distant, resolved=point, motion=0.0): name == "distant quasars",
        Population("galaxies", has_redshift=True, resolved=(0.997, 0.7), motion=0.0): name == "galaxies",
        Population("obscured AGN", obscured, has_redshift=True, resolved=(0.95, 0.65), motion=0.0): name
        == "obscured AGN",
        Population("cool dwarfs", cool, resolved=point, motion=30.0, absolute_magnitude=14.0): name
        == "cool dwarfs",
        Population("white dwarfs", resolved=point, motion=20.0, absolute_magnitude=11.5): (g_i < 0.1)
        & (u_g < 0.7),
        Population("red stars", resolved=point, motion=6.0, absolute_magnitude=9.0): g_i > 1.4,
        Population("blue stars", resolved=point, motion=3.0, absolute_magnitude=5.0): g_i <= 1.4,
    }
    return tuple(rules), np.argmax(list(rules.values()), axis=0)


def for_point_sources(general: TrainedModel) -> TrainedModel:
    """`quasar`: p(z) is that of a quasar, and galaxies are fewer and may come in PSF magnitudes."""
    assert general.counts is not None
    # Fewer components are enough to tell galaxies from quasars.
    place = [each.name for each in general.populations].index("galaxies")
    sizes, is_galaxy = {place: 32}, general.population == place
    few = Fitted(
        general.mixture[is_galaxy], general.population[is_galaxy], general.member[is_galaxy]
    ).distilled(sizes, COORDINATES)
    kept = np.r_[np.flatnonzero(~is_galaxy), np.full(len(few.mixture), is_galaxy.argmax())]
    mixture = Mixture.concatenate([general.mixture[~is_galaxy], few.mixture])
    is_galaxy = general.labels[kept] == CLASSES.index("galaxy")
    populations = [
        replace(each, kept=share, counts=each.counts and each.counts.scaled(share))
        if (share := AMONG_POINTS.get(each.name))
        else each
        for each in general.populations
    ]
    in_psf = np.isin(["", *FILTERS], bands_of("sdss", "ps1", "hsc", "lsst"))
    # A PSF magnitude misses this much of a galaxy's light; other magnitudes miss none, and either may come.
    loss = np.interp(
        mixture.means[is_galaxy, COORDINATES.dim("i")], [14, 17, 19, 21, 23], [2.5, 1.5, 0.9, 0.5, 0.2]
    )
    mixture.means[is_galaxy] += 0.6 * loss[:, None] * in_psf
    mixture.covariances[is_galaxy] += (0.5 * loss[:, None, None]) ** 2 * np.outer(in_psf, in_psf)
    return replace(
        general.with_components(mixture, kept),
        name="quasar",
        description="Point sources: quasar, star or galaxy, and a quasar's p(z)",
        has_redshift=np.array([True, False, False]),
        aperture="auto",
        point_sources=True,
        populations=tuple(populations),
        counts=general.counts.scaled(np.array([[1], [1], [AMONG_POINTS["galaxies"]]])),
        redshift_priors={"luminosity-function": counts.luminosity_function()},
    )
