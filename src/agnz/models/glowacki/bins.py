"""The 150 magnitude bins of the method, centred on 8 + k / 15."""

import numpy as np

from agnz.core.arrays import Floats, Ints

BRIGHTEST, FAINTEST = 8.0, 18.0
PER_MAGNITUDE = 15
N_BINS = 150
CENTRES = BRIGHTEST + np.arange(N_BINS) / PER_MAGNITUDE


def bin_of(magnitudes: Floats) -> Ints:
    """The nearest bin to each finite magnitude."""
    return np.floor(np.clip((magnitudes - BRIGHTEST) * PER_MAGNITUDE + 0.5, 0, N_BINS - 1)).astype(np.int64)
