"""The `radio` model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from agnz.mixture import Mixture
from agnz.models.populations import Population
from agnz.models.trained import TrainedModel
from agnz.photometry import BANDS, SDSS, Photometry
from scripts.builtin import sky, sources
from scripts.builtin.completion import GALAXY, QUASAR, STAR, as_seen
from scripts.builtin.counts import MAGNITUDES, star_counts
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
from scripts.builtin.spectra import FILTERS, distance_modulus, pick
from scripts.builtin.tables import NAMES, Rows, merged, read_rows, training_rows

COORDINATES = coordinates_of(NAMES, z_offset=0.04)
CLASSES = ("lerg", "herg", "qso", "sf", "star")
_RESOLVED, _POINT = (0.98, 0.8), (0.01, 0.06)
# The populations of the model: their classes, components once the members are averaged, and traits.
POPULATIONS = {
    "lerg": ("lerg", 32, Population("LERGs", resolved=_RESOLVED, motion=0.0)),
    "herg": ("herg", 16, Population("HERGs", resolved=(0.95, 0.75), motion=0.0)),
    "qso": ("qso", 48, Population("quasars and blazars", resolved=(0.2, 0.2), motion=0.0)),
    "sf": ("sf", 16, Population("star-forming galaxies", resolved=_RESOLVED, motion=0.0)),
    "distant lerg": ("lerg", 8, Population("distant LERGs", is_tail=True, resolved=(0.9, 0.7), motion=0.0)),
    "distant herg": ("herg", 16, Population("distant HERGs", is_tail=True, resolved=(0.8, 0.7), motion=0.0)),
    "star": (
        "star",
        16,
        Population("stars", is_interloper=True, resolved=_POINT, motion=5.0, absolute_magnitude=6.0),
    ),
}
# The components of each member. Blazars are fitted apart, and then counted among the quasars.
FITTED = {
    "lerg": 9,
    "herg": 5,
    "qso": 9,
    "sf": 5,
    "distant lerg": 2,
    "distant herg": 3,
    "blazar": 3,
    "bllac": 2,
}
PLAN = Plan(
    components=dict(enumerate(FITTED.values())),
    start_bands=("g", "i", "w1", "w2", "w3", "radio"),
    views=Views(
        [
            {(): 130, SDSS: 22, ("g", "i"): 28, **OTHER_OPTICAL, (*bands_of("decam")[:4],): 22},
            {
                bands_of("wise"): 74,
                ("w1", "w2"): 17,
                bands_of("irac", "wise"): 4,
                bands_of("irac"): 1,
                ("irac1", "irac2"): 2,
                (): 2,
            },
            {("radio",): 50, ("radio", "spectral_index"): 14, (): 36},
            {**NEAR_INFRARED, (): 200},
            {**ULTRAVIOLET, (): 300},
        ],
        realism=10.0,
    ),
    members=8,
    steps=500,
    batch=1500,
    focus=dict.fromkeys(range(len(FITTED)), 0.99),
    rows=12_000.0,
)
# The share of the prior that each survey stands for, whatever its size.
SHARES = {"largess": 70, "stripe82_vla": 13, "g4jy": 7, "atlas_des": 10}
# Flat-spectrum sources are these shares of a 1.4 GHz survey, at these fluxes in mJy.
BLAZAR_SHARE = {10: 0.005, 30: 0.03, 100: 0.12, 300: 0.2, 1000: 0.22}
# Of the powerful sources past z = 1, this share are quasars (Willott et al. 2000, MNRAS 316, 449).
QUASAR_FRACTION = 0.4
# Distant galaxies are these shares of the whole: fainter HERGs and LERGs, which no spectra here show.
FAINT_DISTANT_SHARE = 0.008
CHANCE_STARS = 0.01
# Star formation gives less than this, as log10 of W/Hz at 1.4 GHz.
STAR_FORMING_LIMIT = 24.3
_RADIO, _INDEX = NAMES.index("radio"), NAMES.index("spectral_index")
_NANOMAGGIES_PER_MJY = 275.42


def millijansky(rows: Rows) -> np.ndarray:
    return rows.photometry.flux[_RADIO] / _NANOMAGGIES_PER_MJY


def log_power(rows: Rows) -> np.ndarray:
    return np.log10(millijansky(rows) * (1 + rows.z) ** -0.3) + 0.4 * distance_modulus(rows.z) + 7.078


def surveys() -> Rows:
    """The spectroscopic samples. A label lists the populations that a row may be of."""
    g4jy, legacy = merged(["g4jy", "g4jy_legacy"]), read_rows("g4jy_legacy")
    shape = dict(zip(legacy.z, legacy.photometry.context["extended"], strict=True))
    is_resolved = np.array([shape.get(z, np.nan) for z in g4jy.z])
    label = np.select(
        [
            (is_resolved == 1) & (g4jy.z > 0.7),
            (is_resolved == 0) & (g4jy.z > 0.2) & (g4jy.magnitude("decam_r") < 21.5),
        ],
        ["galaxy", "qso"],
        "",
    )
    others = [training_rows(name, "model") for name in SHARES if name != "g4jy"]
    rows = Rows.concatenate([*others, replace(g4jy, label=label, table=np.full(len(g4jy), "g4jy"))])
    return rows[np.isfinite(rows.z)]


def possible_populations(rows: Rows) -> np.ndarray:
    is_open, is_galaxy = rows.label == "", np.isin(rows.label, ["", "galaxy"])
    allowed = {name: rows.label == name for name in FITTED}
    for name in ("lerg", "herg"):
        allowed[name] |= is_galaxy
        allowed[f"distant {name}"] |= is_galaxy & (rows.z > 1)
    allowed["qso"] |= is_open
    allowed["sf"] |= is_galaxy & ~(log_power(rows) > STAR_FORMING_LIMIT)
    return np.transpose(list(allowed.values()))


def blazars(others: Rows, rng: np.random.Generator) -> Rows:
    """Weighted to their share of the sky at each flux."""
    rows = training_rows("blazars")
    rows = rows[rows.has("radio") & ~(rows.z > 6)]
    # A BL Lac with no redshift has outshone its host, so it is farther than those that have one.
    z = np.where(
        np.isnan(rows.z) & (rows.label == "bllac"), np.exp(rng.normal(np.log(0.7), 0.6, len(rows))), rows.z
    )
    rows = replace(rows, z=z, label=np.where(rows.label == "qso", "blazar", "bllac"))[np.isfinite(z)]
    edges, logs = np.arange(-1, 6.01, 0.1), np.log10(millijansky(rows))
    theirs, own = (
        gaussian_filter1d(np.histogram(np.log10(millijansky(each)), edges, weights=each.weight)[0], 2)
        for each in (others, rows)
    )
    share = np.interp(logs, np.log10(list(BLAZAR_SHARE)), list(BLAZAR_SHARE.values()))
    return replace(
        rows, weight=share / (1 - share) * np.interp(logs, edges[1:] - 0.05, theirs / (own + 1e-9))
    )


def distant_galaxies(
    name: str, log_flux: tuple[float, float], nucleus: float, rng: np.random.Generator
) -> Rows:
    """Simulated hosts on the K-z relation (Willott et al. 2003, MNRAS 339, 173), about hidden nuclei."""
    n = 2500
    z = np.minimum(0.9 + rng.gamma(1.5, 0.6 if nucleus > 1 else 0.4, n), 6.0)
    k = 19.25 + 4.53 * np.log10(z) - 0.31 * np.log10(z) ** 2 + rng.normal(0.2, 0.6, n)
    hosts = pick("galaxies" if nucleus > 1 else "old galaxies", z, rng)
    fluxes = hosts + nucleus * np.exp(rng.normal(0, 1.2, (n, 1))) * pick("tori", z, rng)
    band = FILTERS.index("ukidss_k")
    fluxes = as_seen(fluxes, GALAXY, band, k - 2.5 * np.log10(fluxes[:, band] / hosts[:, band]), rng).T
    deep = Photometry.of(FILTERS, fluxes, 0.02 * fluxes + 0.003).only([*bands_of("lsst", "irac", "vista")])
    wise = measured(Photometry.of(FILTERS, fluxes).only(bands_of("wise")), rng)
    radio = 10 ** rng.normal(*log_flux, n) * _NANOMAGGIES_PER_MJY
    parts = [deep, wise, Photometry.of(("radio",), radio[None], 0.05 * radio[None])]
    arrays = (
        np.concatenate([getattr(part, field) for part in parts]) for field in ("flux", "error", "is_limit")
    )
    photometry = Photometry(tuple(band for part in parts for band in part.bands), *arrays, wise.flags)
    return Rows.simulated(photometry, z, name, "templates")


def with_typical_indices(pool: Pool, rng: np.random.Generator) -> Pool:
    """Spectral indices for the rows without one, from what each kind of source usually has."""
    is_of = dict(zip(FITTED, pool.allowed.T & (pool.allowed.sum(axis=1) == 1), strict=True))
    is_bright = pool.truth[:, 1 + _RADIO] < 22.5 - 2.5 * np.log10(100 * _NANOMAGGIES_PER_MJY)
    kinds = [is_of["blazar"] | is_of["bllac"], is_of["distant herg"], is_of["sf"], is_bright, is_of["qso"]]
    mean = np.select(kinds, [-0.05, -0.95, -0.7, -0.78, -0.5], -0.6)
    spread = np.select(kinds, [0.35, 0.2, 0.2, 0.2, 0.4], 0.35)
    dim, is_real = 1 + _INDEX, pool.is_real[:, 1 + _INDEX]
    pool.truth[:, dim] = pool.values[:, dim] = np.where(
        is_real, pool.values[:, dim], rng.normal(mean, spread)
    )
    pool.noise[:, dim] = np.where(is_real, pool.noise[:, dim], 0.0)
    return pool


@cache
def radio_pool(left_out: tuple[str, ...] = ()) -> Pool:
    """All the training rows, but for the tables and real bands that are `left_out`."""
    rng = np.random.default_rng(SEED)
    real, total = surveys(), sum(share for name, share in SHARES.items() if name not in left_out)
    real = real[~np.isin(real.table, left_out)]
    real = replace(real, weight=sky.shared_out(real.table, real.weight, SHARES))
    is_powerful = (real.table == "g4jy") & (real.z > 1)
    missing = real.weight[is_powerful] @ np.where(
        real.label[is_powerful] == "galaxy", -1, 1 / QUASAR_FRACTION - 1
    )
    distant = [
        distant_galaxies("distant herg", (2.85, 0.45), 5.0, rng).totalling(missing),
        distant_galaxies("distant herg", (1.2, 0.8), 1.1, rng).totalling(total * FAINT_DISTANT_SHARE),
        distant_galaxies("distant lerg", (0.4, 0.6), 0.05, rng).totalling(total * FAINT_DISTANT_SHARE),
    ]
    rows = Rows.concatenate([real, blazars(real, rng), *distant]).without_bands(left_out)
    rows = rows[rows.has("radio") & ~np.isin(rows.table, left_out)]
    w1, w2 = rows.magnitude("w1"), rows.magnitude("w2")
    is_bare = np.isin(rows.label, ["qso", "blazar", "bllac"]) | (
        (rows.label == "") & (w1 - w2 > 0.2) & (rows.z > 0.9)
    )
    eagerness = np.where(np.isin(rows.label, ["blazar", "bllac"]) | (rows.fold < 0), 2.0, 1.0)
    pool = Pool.of(
        rows, COORDINATES, np.where(is_bare, QUASAR, GALAXY), possible_populations(rows), rng, eagerness
    )
    return with_typical_indices(pool, rng)


@cache
def chance_stars() -> Mixture:
    """Field stars, with a radio flux that has nothing to do with them."""
    rng, is_bright = np.random.default_rng(SEED), MAGNITUDES < 21
    # Bright stars are matched more often than their numbers say: their images are large, and some do shine.
    chances = star_counts()[is_bright] ** 0.6
    rows = sky.stars(rng.choice(MAGNITUDES[is_bright], 12_000, p=chances / chances.sum()), rng)
    # The templates give their infrared, since XDQSO's far tails there would explain any bad colour.
    rows = rows[rows.table == "published densities"].without_bands(["w1", "w2"])
    rows.photometry.flux[_RADIO] = 10 ** rng.normal(0.6, 0.8, len(rows)) * _NANOMAGGIES_PER_MJY
    rows.photometry.flux[_INDEX] = rng.normal(-0.6, 0.4, len(rows))
    rows.photometry.error[[_RADIO, _INDEX]] = 0.0
    pool = Pool.of(rows, COORDINATES, np.full(len(rows), STAR), np.ones((len(rows), 1), bool), rng)
    # The surveys' own hosts thin out past W1 = 15 (Vega), so stars must too, or they would claim faint hosts.
    w1 = pool.truth[:, COORDINATES.dim("w1")] - BANDS["w1"].ab_offset
    thinning = 10 ** (-0.8 * np.clip(w1 - 14.7, 0, 3))
    pool = replace(pool, weight=thinning, eagerness=thinning**-0.5)
    plan = replace(PLAN, components={0: 16}, start_bands=(*SDSS, "w1", "w2"), members=1, steps=25)
    return fit_members(pool, COORDINATES, plan).mixture.normalised()


def fit_radio(
    without_folds: Sequence[int] = (), left_out: tuple[str, ...] = (), members: int | None = None
) -> dict[str, TrainedModel]:
    pool = radio_pool(left_out)
    pool = pool[~np.isin(pool.fold, without_folds)]
    sizes = {place: size for place, size in PLAN.components.items() if pool.allowed[:, place].any()}
    plan, stars = replace(PLAN, components=sizes, members=members or PLAN.members), chance_stars()
    fitted = fit_members(pool, COORDINATES, plan)
    places = np.array([list(POPULATIONS).index(name if name in POPULATIONS else "qso") for name in FITTED])
    whole = Fitted.concatenate(
        [
            Fitted(fitted.mixture.normalised(), places[fitted.population], fitted.member),
            Fitted(
                stars.reweighted(np.log(CHANCE_STARS)),
                np.full(len(stars), len(POPULATIONS) - 1),
                np.zeros(len(stars), int),
            ),
        ]
    )
    classes, sizes, populations = zip(*POPULATIONS.values(), strict=True)
    if members is None:
        whole = whole.distilled(dict(enumerate(sizes)), COORDINATES)
    mixture = whole.mixture.normalised()
    model = TrainedModel(
        name="radio",
        description="Radio sources: class and p(z), from infrared and optical photometry and the radio flux",
        classes=CLASSES,
        z_range=(0.0, 7.0),
        coordinates=COORDINATES,
        mixture=widened_where_untested(mixture, pool),
        labels=np.array([CLASSES.index(name) for name in classes])[whole.population],
        has_redshift=np.not_equal(CLASSES, "star"),
        coverage=coverage_of(pool, COORDINATES, mixture, anchors=("w1", "w2")),
        member=whole.member,
        population=whole.population,
        populations=populations,
        aperture="model",
        provenance={**sources.RADIO, "seed": SEED, "rows_used": int((pool.fold >= 0).sum())},
    )
    return {"radio": model}
