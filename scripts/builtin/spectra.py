"""Simulated spectra of quasars, galaxies and stars, seen through every filter that the models know.

They carry what is measured in one filter over to another, so they need to be broad more than right.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
from astropy.cosmology import Planck18

from agnz.photometry import BANDS, filter_curve
from scripts import SHARED

FOLDER = SHARED / "data" / "spectra"
FILTERS = tuple(name for name, band in BANDS.items() if band.survey not in (None, "radio"))
WAVELENGTHS = np.array([BANDS[name].wavelength for name in FILTERS])
SURVEY_OF = np.array([BANDS[name].survey for name in FILTERS])

STEP = 1 / 300
REST = np.exp(np.arange(np.log(160.0), np.log(3.2e5), STEP))
# A redshift moves a spectrum by a whole number of steps.
SHIFTS = np.arange(0, 650, 2)
REDSHIFTS = np.expm1(SHIFTS * STEP)
TEMPLATES = 400


def _read(name: str) -> dict[str, np.ndarray]:
    """F_nu on REST, by template."""
    table = pq.read_table(FOLDER / f"{name}.parquet")
    wavelength = table["wavelength"].to_numpy()
    return {
        column: np.interp(REST, wavelength, np.nan_to_num(table[column].to_numpy()).clip(0), left=0) * REST**2
        for column in table.column_names[1:]
    }


def _normalised(spectra: np.ndarray, low: float = 4000.0, high: float = 5000.0) -> np.ndarray:
    return spectra / spectra[..., (low < REST) & (high > REST)].mean(axis=-1, keepdims=True)


def _black_body(kelvin: np.ndarray | float) -> np.ndarray:
    return REST**-3.0 / np.expm1(np.minimum(1.4388e8 / (REST * kelvin), 600))


@cache
def _extinction_curve() -> tuple[np.ndarray, np.ndarray]:
    wavelength, excess = np.loadtxt(FOLDER / "pl_ext_comp_03.sph").T
    return wavelength, np.maximum(excess + 3.1, 0)


def quasar_extinction(rest_wavelength: np.ndarray) -> np.ndarray:
    """A / E(B-V) of the dust in quasars (Temple, Hewett & Banerji 2021)."""
    return np.interp(rest_wavelength, *_extinction_curve(), right=0)


def _nuclei(rng: np.random.Generator) -> np.ndarray:
    """The model of Temple, Hewett & Banerji (2021), with its parameters scattered, and a cooler torus."""

    def scatter(size: float) -> np.ndarray:
        return rng.normal(0, size, (TEMPLATES, 1))

    log = np.log(REST)
    power = np.where(REST < 3880, 0.349, -0.593) * (log - np.log(3880)) + np.minimum(log - np.log(1200), 0)
    disc = np.exp(power - np.interp(5500, REST, power))
    disc = disc * (REST / 5500) ** scatter(0.2) * np.exp(scatter(0.25) * np.minimum(log - np.log(2500), 0))
    wavelength, median, continuum, *variants = np.loadtxt(FOLDER / "qsosed_emlines_20210625.dat").T
    edges = np.r_[REST * np.exp(-STEP / 2), REST[-1]]
    lines = np.array([_binned(wavelength, each / continuum, edges) for each in (median, *variants)])
    kind = scatter(0.6).clip(-1.5, 1.5)
    strength = lines[0] + np.where(kind > 0, lines[1] - lines[0], lines[2] - lines[0]) * abs(kind)
    disc *= 1 + np.maximum(strength * np.exp(scatter(0.25)) + lines[3] * np.maximum(scatter(1.0), 0), -0.5)

    hot = _black_body(1243.6 * np.exp(scatter(0.1)))
    hot *= 3.5 / hot[:, np.searchsorted(REST, 2e4), None]
    warm = 3.8 * np.exp(scatter(0.3)) * (REST / 4e4) ** (1.6 + scatter(0.2)) / (1 + (4e4 / REST) ** 5)
    reddening = rng.exponential(np.where(rng.random((TEMPLATES, 1)) < 0.12, 0.12, 0.012))
    return (disc + (hot + warm) * np.exp(scatter(0.35))) * 10 ** (-0.4 * reddening * quasar_extinction(REST))


def _binned(wavelength: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    below = np.r_[0, np.cumsum(np.diff(wavelength) * (values[1:] + values[:-1]) / 2)]
    return np.diff(np.interp(edges, wavelength, below)) / np.diff(edges)


def _galaxies(rng: np.random.Generator, old_share: float = 0.35) -> np.ndarray:
    """Blends of two real galaxies. `old_share` of them are mostly old stars."""
    found = {name: flux for name, flux in _read("galaxies").items() if name.startswith("brown2014")}
    spectra = _normalised(np.array(list(found.values())))
    is_old = spectra[:, (REST > 1500) & (REST < 2500)].mean(axis=1) < 0.04
    chances = np.where(is_old, old_share / is_old.sum(), (1 - old_share) / (~is_old).sum())
    first, second = spectra[rng.choice(len(spectra), (2, TEMPLATES), p=chances)]
    return first + second * rng.random((TEMPLATES, 1)) ** 3


def _tori(rng: np.random.Generator) -> np.ndarray:
    """Hidden quasars: each nucleus behind much dust, with a trace of it scattered towards us."""
    nuclei, depth = _nuclei(rng), np.exp(rng.normal(np.log(10), 0.8, (TEMPLATES, 1)))
    through = 10 ** (-0.4 * depth * (np.minimum(REST, 6e4) / 5500) ** -1.35)
    return nuclei * (through + np.exp(rng.normal(np.log(0.015), 0.8, (TEMPLATES, 1))))


@cache
def _forest_terms() -> np.ndarray:
    return np.loadtxt(FOLDER / "LAFcoeff.txt")[:12, 1:]


def _optical_depths(z: float) -> tuple[np.ndarray, np.ndarray]:
    """On REST: the Lyman series (Inoue et al. 2014), and the Lyman continuum (Madau 1995)."""
    series = np.zeros(len(REST))
    for line, *terms in _forest_terms():
        x = REST * (1 + z) / line
        depth = np.select([x < 2.2, x < 5.7], [terms[0] * x**1.2, terms[1] * x**3.7], terms[2] * x**5.5)
        series += depth * (line > REST) * (x > 1)
    source = 1 + z
    x = np.clip(REST * source / 912, 1, source)
    continuum = 0.25 * x**3 * (source**0.46 - x**0.46) + 9.4 * x**1.5 * (source**0.18 - x**0.18)
    continuum -= 0.7 * x**3 * (x**-1.32 - source**-1.32) + 0.023 * (source**1.68 - x**1.68)
    return series, np.maximum(continuum, 0)


@cache
def _windows() -> np.ndarray:
    """(observed steps, filters): the share of each filter's photons."""
    observed = REST[0] * np.exp(STEP * np.arange(len(REST) + SHIFTS[-1]))
    windows = np.transpose([np.interp(observed, *filter_curve(name), left=0, right=0) for name in FILTERS])
    return (windows / windows.sum(axis=0)).astype(np.float32)


def _observe(spectra: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(redshifts, templates, filters) fluxes, each template behind its own intergalactic gas."""
    sightlines = np.exp(rng.normal([0, 0.3], [0.15, 0.7], (len(spectra), 2))).astype(np.float32)
    spectra, blue, fluxes = spectra.astype(np.float32), np.searchsorted(REST, 1216.0), []
    for shift, z in zip(SHIFTS, REDSHIFTS, strict=True):
        windows, depths = _windows()[shift : shift + len(REST)], np.float32(_optical_depths(z))[:, :blue]
        absorbed = spectra[:, :blue] * np.exp(-np.minimum(sightlines @ depths, 30))
        fluxes.append(absorbed @ windows[:blue] + spectra[:, blue:] @ windows[blue:])
    return np.array(fluxes)


@cache
def library(name: str) -> np.ndarray:
    rng = np.random.default_rng(list(name.encode()))
    spectra = {
        "nuclei": _nuclei,
        "tori": _tori,
        "galaxies": _galaxies,
        "old galaxies": lambda rng: _galaxies(rng, 0.85),
    }[name](rng)
    return _observe(spectra, rng)


def pick(name: str, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, filters) fluxes of random templates, each about 1 at a rest wavelength of 4500 A."""
    place = np.minimum(np.rint(np.log1p(z) / (STEP * SHIFTS[1])).astype(int), len(SHIFTS) - 1)
    return library(name)[place, rng.integers(TEMPLATES, size=len(z))]


def _ultracool_dwarfs() -> np.ndarray:
    """Smooth spectra with the observed colours of each type, as the models' are far too bright in i."""
    microns = [0.4, 0.62, 0.77, 0.82, 0.87, 0.96, 1.05, 1.25, 1.65, 2.2, 3.4, 4.6, 12, 32]
    ab_magnitudes = {
        "M7": [6.9, 4.6, 2.0, 1.4, 1.15, 0.6, 0.3, 0, -0.15, 0.0, 0.6, 1.05, 2.6, 4.7],
        "L0": [8.7, 6.0, 3.7, 2.7, 2.1, 1.2, 0.6, 0, -0.3, -0.25, 0.2, 0.55, 2.0, 4.0],
        "L5": [10, 6.8, 4.9, 3.4, 2.65, 1.65, 0.75, 0, -0.65, -0.8, -0.75, -0.4, 0.9, 3.0],
        "T0": [10.5, 7.3, 6.2, 4.0, 2.7, 1.55, 0.65, 0, -0.45, -0.35, -0.3, -0.25, 0.6, 2.7],
        "T4": [11, 8.2, 7.6, 5.5, 3.4, 1.6, 0.5, 0, 0.3, 0.8, 1.15, 0.4, 1.2, 3.3],
        "T8": [11, 8.8, 8.2, 6.2, 3.8, 1.7, 0.5, 0, 0.8, 1.35, 1.45, -0.6, 0.0, 2.0],
    }
    types = [np.interp(np.log(REST / 1e4), np.log(microns), each) for each in ab_magnitudes.values()]
    between = [np.linspace(warm, cool, 8, endpoint=False) for warm, cool in pairwise(types)]
    return 10 ** (-0.4 * np.concatenate([*between, types[-1:]]))


@cache
def stars() -> np.ndarray:
    """(templates, filters) fluxes of stars, white dwarfs and brown dwarfs, from blue to red."""
    found = _read("stars")
    real = [flux for name, flux in found.items() if name.startswith("pickles") and name.endswith("v")]
    # Pickles' spectra are measured to the K band. Beyond it they are given the slope of Vega's.
    real = np.where(
        REST < 22_000, real, np.array(real)[:, np.searchsorted(REST, 22_000), None] * (REST / 22_000) ** -1.8
    )
    red = [
        flux for name, flux in found.items() if "/lte" in name and 28 <= int(name.split("/lte")[1][:2]) <= 34
    ]
    white = _black_body(np.geomspace(5e3, 5e4, 12)[:, None])
    spectra = _normalised(np.array([*real, *red, *_ultracool_dwarfs(), *white]), 9e3, 12e3)
    fluxes = np.maximum(spectra @ _windows()[: len(REST)], 1e-6)
    return fluxes[np.argsort(fluxes[:, FILTERS.index("w2")] / fluxes[:, FILTERS.index("i")])]


@cache
def _distance_moduli() -> np.ndarray:
    return Planck18.distmod(np.maximum(REDSHIFTS, 1e-3)).value


def distance_modulus(z: np.ndarray) -> np.ndarray:
    return np.interp(z, REDSHIFTS, _distance_moduli())
