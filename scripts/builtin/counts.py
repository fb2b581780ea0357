"""The sky's number counts, and the N(z) of the quasar luminosity function."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from agnz.models import xdqso
from agnz.models.priors import Counts, RedshiftPrior
from agnz.models.xdqso.densities import BIN_CENTRES
from scripts import SHARED

PUBLISHED = SHARED / "data" / "published" / "xdqso"
MAGNITUDES = np.linspace(8.0, 28.0, 201)
# Class fractions and simulations are those of a sample in this range of i.
SPAN = (15.0, 22.5)
# Galaxies per square degree and magnitude of i: Yasuda et al. (2001), then the LSST Science Book's relation.
_GALAXIES = {8: 0.0015, 14: 5.5, 16: 65, 18: 600, 20: 3300, 22: 13_900, 25: 118_000, 28: 1e6}


@cache
def published(name: str) -> xdqso.XDQSO:
    return xdqso.load(name, directory=PUBLISHED)


def _smoothed(name: str, span: tuple[float, float], slopes: tuple[float, float]) -> np.ndarray:
    """A polynomial through a published table, without its incompleteness, and straight beyond `span`."""
    i = np.linspace(*span, 151)
    logs = np.log10(published("xdqsoz").counts[name](i) * (1 + np.exp((i - 21.9) / 0.2)))
    inside = np.clip(MAGNITUDES, *span)
    beyond = (MAGNITUDES - inside) * np.where(inside > MAGNITUDES, *slopes)
    return 10 ** (np.polynomial.Chebyshev.fit(i, logs, 6)(inside) + beyond)


def star_counts() -> np.ndarray:
    return _smoothed("star", (15.4, 22.3), (0.33, 0.05))


def galaxy_counts() -> np.ndarray:
    return 10 ** np.interp(MAGNITUDES, list(_GALAXIES), np.log10(list(_GALAXIES.values())))


def quasar_counts() -> np.ndarray:
    """Hopkins et al. (2007) begin at z = 0.3. Nearer Seyferts are added as 0.4% of the bright galaxies."""
    return _smoothed("qso", (15.0, 23.0), (0.7, 0.15)) + 1 / (1 / (0.004 * galaxy_counts()) + 1 / 1.5)


def obscured_counts() -> np.ndarray:
    """Galaxies whose W1 - W2 shows hot dust: as many as there are quasars."""
    return quasar_counts()


def cool_dwarf_counts() -> Counts:
    """M7 and later: ten for each square degree and magnitude at z = 20, thinning out of the disc past 22."""
    logs = 1 + 0.5 * (MAGNITUDES - 20) - 0.35 * np.maximum(MAGNITUDES - 22, 0)
    return Counts("z", MAGNITUDES, 10 ** logs[None], SPAN)


def share_beyond(redshift: float, i: np.ndarray) -> np.ndarray:
    """The share of the luminosity function's quasars that lie past a redshift."""
    prior = luminosity_function()
    shares = prior.density[:, prior.z > redshift].sum(axis=1) / prior.density.sum(axis=1)
    return np.interp(i, prior.magnitudes, shares)


@cache
def luminosity_function() -> RedshiftPrior:
    """ln dN/dz as a polynomial in ln z and i. It goes as z^2 below the published 0.3, and falls past 5.5."""
    z, density = xdqso.read_redshift_priors(PUBLISHED)

    def terms(z: np.ndarray, i: np.ndarray) -> np.ndarray:
        x, y = np.meshgrid(
            np.interp(np.log(z), np.log([0.3, 5.5]), [-1, 1]), np.interp(i, [17.8, 22.4], [-1, 1])
        )
        return chebyshev.chebvander2d(x, y, [8, 3]).reshape(x.size, -1)

    logs = np.log(density / np.trapezoid(density, z)[:, None])
    coefficients = np.linalg.lstsq(terms(z, BIN_CENTRES), logs.ravel())[0]
    grid, i = np.linspace(0.0, 7.0, 141), np.arange(15.0, 23.01, 0.25)
    fitted = np.exp(terms(np.maximum(grid, 0.3), i) @ coefficients).reshape(len(i), -1)
    fitted *= np.minimum(grid / 0.3, 1) ** 2 * 10 ** (-0.7 * np.maximum(grid - 5.5, 0))
    return RedshiftPrior(grid, fitted, i, "i")
