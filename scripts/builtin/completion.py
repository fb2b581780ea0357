"""Each training row's magnitudes in the filters that it lacks, drawn given those that it has.

Simulated sources of the row's kind, redshift and brightness make a Gaussian over all filters. The row's
measurements condition it, and one draw is kept.
"""

from functools import cache

import numpy as np

from agnz.mixture import Observations
from agnz.photometry.units import flux_of_magnitude, magnitude_of_flux
from scripts.builtin import spectra
from scripts.builtin.spectra import FILTERS, SURVEY_OF, WAVELENGTHS, pick

QUASAR, GALAXY, STAR = range(3)
# Filters of like wavelength share a softening (in nanomaggies), so that their magnitudes stay comparable.
# It is above the noise of SDSS and WISE, or a dropout's error would be too wide to rule out a bright source.
SOFTENINGS = np.interp(
    np.log(WAVELENGTHS),
    np.log([1500, 2300, 3600, 4700, 6200, 7500, 8900, 12500, 34000, 46000, 80000, 116000, 221000]),
    [0.25, 0.3, 0.55, 0.2, 0.2, 0.22, 0.55, 0.7, 1.0, 2.0, 4.0, 19.0, 145.0],
).round(2)
# Magnitudes by which a real source differs from the templates: smoothly in wavelength, for all of one
# survey (its epoch and aperture), in that survey's colours, and in each filter alone.
DEPARTURES = {
    QUASAR: (0.15, 0.13, 0.05, 0.02),
    GALAXY: (0.15, 0.09, 0.02, 0.02),
    STAR: (0.12, 0.02, 0.01, 0.015),
}
_SMOOTH_LENGTH, _Z_CELL, _MAGNITUDE_CELL, _STARS_IN_CELL, _SAMPLES = 0.45, 0.025, 1.5, 5, 600
_I, _GAIA = FILTERS.index("i"), SURVEY_OF == "gaia"
_BY_NEARNESS = np.argsort(abs(np.log(WAVELENGTHS / 8000)))


@cache
def _departure_root(kind: int) -> np.ndarray:
    smooth, grey, colour, own = DEPARTURES[kind]
    log, is_same = np.log(WAVELENGTHS), SURVEY_OF[:, None] == SURVEY_OF
    apart = abs(log[:, None] - log) / _SMOOTH_LENGTH * np.sqrt(3)
    # Quasars vary most in the ultraviolet, where every kind's templates are also least sure.
    swing = np.clip((WAVELENGTHS / 6000) ** -0.45, 0.5, 2) if kind == QUASAR else np.ones(len(log))
    doubt = np.clip((WAVELENGTHS / 3600) ** -1.5, 1, 4)
    covariance = smooth**2 * (1 + apart) * np.exp(-apart) * np.outer(doubt, doubt) + own**2 * np.eye(len(log))
    covariance += is_same * (
        grey**2 * np.outer(swing, swing) + colour**2 * np.exp(-abs(log[:, None] - log) / 0.7)
    )
    return np.linalg.cholesky(covariance)


def gaia_share(magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, filters): the share of a galaxy's light in each, which is 1 but in Gaia's small windows."""
    loss = np.clip(0.48 * (21.2 - magnitude), 0.1, 2.4) * np.exp(rng.normal(0, 0.3, len(magnitude)))
    return 10 ** (-0.4 * loss[:, None] * _GAIA * np.where(np.equal(FILTERS, "gaia_g"), 1.0, 0.3))


def simulated_fluxes(kind: int, z: np.ndarray, magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, filters), at any normalisation. For stars, `z` is a place in the sequence from blue to red."""
    n = len(z)
    if kind == STAR:
        places = (z + rng.normal(0, 2, (2, n))).round().astype(int).clip(0, len(spectra.stars()) - 1)
        share = rng.random((n, 1))
        return spectra.stars()[places[0]] ** share * spectra.stars()[places[1]] ** (1 - share)
    if kind == GALAXY:
        torus = np.exp(rng.normal(-0.5, 1.2, (n, 1))) * (rng.random((n, 1)) < 0.2)
        return pick("galaxies", z, rng) * gaia_share(magnitude, rng) + torus * pick("tori", z, rng)
    # The host is a quarter of the light at M_i = -23, and grows more slowly than the nucleus.
    luminosity = 10 ** (-0.4 * (magnitude - spectra.distance_modulus(z) + 23))
    host = (0.32 * luminosity**-0.316 * np.exp(rng.normal(0, 0.8, n)))[:, None]
    return pick("nuclei", z, rng) + host * pick("galaxies", z, rng) * gaia_share(magnitude + 2, rng)


def as_seen(
    fluxes: np.ndarray, kind: int, band: int, magnitude: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """In nanomaggies, with a real source's departures, and about `magnitude` in the filter `band`."""
    departures = rng.standard_normal(fluxes.shape, np.float32) @ _departure_root(kind).T.astype(np.float32)
    fluxes = np.maximum(fluxes, 1e-5 * fluxes[:, FILTERS.index("ukidss_j"), None]) * np.exp(
        -0.921 * departures
    )
    return fluxes * (flux_of_magnitude(magnitude)[0] / fluxes[:, band])[:, None]


def complete(
    rows: Observations, kind: np.ndarray, z: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Noise-free (n, filters) asinh magnitudes for rows in the same, and their chi2 with the templates."""
    is_limit = rows.rows.is_limit
    is_detected = np.isfinite(rows.values) & ~is_limit
    is_good = is_detected * (1 + (rows.noise < 0.05))
    band = _BY_NEARNESS[is_good[:, _BY_NEARNESS].argmax(axis=1)]
    magnitude = np.nan_to_num(rows.values[np.arange(len(rows)), band], nan=20.0).clip(5, 28)
    place = np.log1p(z) / _Z_CELL
    place[kind == STAR] = _star_types(rows[kind == STAR], is_detected[kind == STAR]) / _STARS_IN_CELL
    keys = np.transpose([kind, band, np.floor(place), np.floor(magnitude / _MAGNITUDE_CELL)]).astype(int)
    cells, cell_of = np.unique(keys, axis=0, return_inverse=True)
    order = np.argsort(cell_of, kind="stable")
    truth, chi2 = np.empty(rows.values.shape, np.float32), np.empty(len(rows))
    for cell, own in zip(cells, np.split(order, np.cumsum(np.bincount(cell_of))[:-1]), strict=True):
        known = np.c_[rows.values[own], place[own]]
        noise = np.c_[rows.noise[own], np.full(len(own), 1e-4 if cell[0] != STAR else 1.0)]
        samples = _cell_samples(*cell, max(_SAMPLES * (len(own) > 3), _SAMPLES // 2, len(own)), rng)
        truth[own], chi2[own] = _conditioned(
            samples, known, noise, np.pad(is_limit[own], [(0, 0), (0, 1)]), rng
        )
    return truth, chi2


def _cell_samples(
    kind: int, band: int, place: int, brightness: int, n: int, rng: np.random.Generator
) -> np.ndarray:
    places = np.maximum(place + rng.uniform(-0.15, 1.15, n), 0)
    magnitude = (brightness + rng.uniform(-0.3, 1.3, n)) * _MAGNITUDE_CELL
    z = places * _STARS_IN_CELL if kind == STAR else np.expm1(places * _Z_CELL)
    fluxes = as_seen(simulated_fluxes(kind, z, magnitude, rng), kind, band, magnitude, rng)
    return np.c_[magnitude_of_flux(fluxes / SOFTENINGS, 1.0) - 2.5 * np.log10(SOFTENINGS), places]


def _conditioned(
    samples: np.ndarray, values: np.ndarray, noise: np.ndarray, is_limit: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A sample is moved by the regression of all filters on its misfit, which makes it a conditional draw."""
    used = np.flatnonzero(np.isfinite(values).any(axis=0))
    values, noise, is_limit = values[:, used], noise[:, used], is_limit[:, used]
    centred = samples - samples.mean(axis=0)
    cross, start = centred.T @ centred[:, used] / len(samples), samples[: len(values)]
    is_active = np.isfinite(values) & ~is_limit
    for _ in range(1 + is_limit.any()):
        total = cross[used] + np.eye(len(used)) * np.where(is_active, noise, 1e8)[:, None]
        noisy = start[:, used] + np.sqrt(noise) * rng.standard_normal(values.shape)
        misfits = np.where(is_active, [values - noisy, values - samples[:, used].mean(axis=0)], 0).transpose(
            1, 2, 0
        )
        pulls = np.linalg.solve(total, misfits)
        drawn = start + pulls[..., 0] @ cross.T
        # A limit that the draw breaks is tried again as a measurement just beyond it.
        is_broken = is_limit & ~is_active & (drawn[:, used] < values)
        values, is_active = values + 0.4 * is_broken, is_active | is_broken
    return drawn[:, :-1], (pulls[..., 1] * misfits[..., 1]).sum(axis=1)


def _star_types(rows: Observations, is_detected: np.ndarray) -> np.ndarray:
    """The place in the sequence of the template whose colours fit best."""
    is_used = is_detected & (WAVELENGTHS > 4000) & (WAVELENGTHS < 5e4)
    # In flux, so that a band in which a cool dwarf is not seen counts too.
    scaled, _ = flux_of_magnitude(np.where(is_used, rows.values, 20) + 2.5 * np.log10(SOFTENINGS), 1.0)
    flux, templates = scaled * SOFTENINGS, spectra.stars()
    weights = np.where(is_used, 1 / (rows.noise * (flux**2 + 4 * SOFTENINGS**2) + 0.01 * flux**2 + 1e-6), 0)
    return ((weights * flux) @ templates.T / np.sqrt(weights @ templates.T**2 + 1e-300)).argmax(axis=1)
