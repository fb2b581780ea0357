"""The faint Stripe 82 quasars of Timlin et al. (2018), with their Spitzer bands standing in for W1 and W2."""

import numpy as np
import pyarrow as pa

from agnz.core.columns import floats
from agnz.photometry import BANDS, SDSS, Photometry, typical_error
from agnz.photometry.units import flux_of_magnitude, magnitude_of_flux
from agnz.training.rows import TrainingRows

# Measured on the quasars that are also in the other tables: the colours are dereddened and on AB, the i
# flux is not dereddened, and WISE minus Spitzer is this many magnitudes, with about this scatter.
WISE_MINUS_SPITZER = {"w1": 0.04, "w2": -0.08}
SCATTER = 0.08


def spitzer_rows(table: pa.Table, names: tuple[str, ...]) -> TrainingRows:
    """The table has no errors, so typical ones stand in."""
    ug, gr, ri, iz, zs1, s1s2 = (floats(table[name]) for name in ("ug", "gr", "ri", "iz", "zs1", "s1s2"))
    extinction = floats(table["extinctu"]) * BANDS["i"].dust / BANDS["u"].dust
    i = magnitude_of_flux(floats(table["iflux"]), BANDS["i"].softening) - extinction
    magnitudes = dict(zip(SDSS, [i + ri + gr + ug, i + ri + gr, i + ri, i, i - iz], strict=True))
    magnitudes["w1"] = i - iz - zs1 + WISE_MINUS_SPITZER["w1"]
    magnitudes["w2"] = i - iz - zs1 - s1s2 + WISE_MINUS_SPITZER["w2"]

    flux, error = np.full((2, len(names), len(table)), np.nan)
    for band, values in magnitudes.items():
        place = names.index(band)
        flux[place], slope = flux_of_magnitude(values, BANDS[band].softening)
        error[place] = typical_error(band, flux[place]) if band in SDSS else SCATTER * slope
    n, fold = len(table), floats(table["fold"]).astype(int)
    return TrainingRows(
        Photometry.of(names, flux, error), floats(table["z_spec"]), np.full(n, "qso"), np.ones(n), fold
    )
