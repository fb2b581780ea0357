"""Smooth fits to the sky's number counts, and to the quasar luminosity function's N(z)."""

import numpy as np
from numpy.polynomial import chebyshev

from agnz.models import xdqso
from agnz.models.priors import Counts, RedshiftPrior
from agnz.models.relative_flux import BIN_CENTRES
from benchmarks.harness import SHARED

PUBLISHED = SHARED / "data" / "published" / "xdqso"
I_RANGE = (15.0, 22.5)


def fit_counts() -> Counts:
    """Polynomials in ln N(i) for quasars and stars. The tables' noise, a few per cent, is left behind."""
    tables = xdqso.load("xdqsoz", directory=PUBLISHED).counts
    i = np.linspace(*I_RANGE, 151)
    fits = [np.polynomial.Chebyshev.fit(i, np.log(tables[name](i)), 6) for name in ("qso", "star")]
    return Counts("i", i, np.exp([fit(i) for fit in fits]))


def fit_luminosity_function() -> RedshiftPrior:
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
