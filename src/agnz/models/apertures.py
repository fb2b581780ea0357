"""A mixture of total magnitudes, as it looks in PSF magnitudes, which miss a resolved source's light."""

from collections.abc import Collection

import numpy as np

from agnz.core.arrays import Floats
from agnz.mixture import Mixture
from agnz.models.coordinates import Coordinates

# In magnitudes: the usual loss, its scatter in all of a survey's bands together, and that in each alone.
# It depends on seeing and size: SDSS's radio galaxies lose 1.2 +- 0.5, and fainter ones less.
_LOSS, _SHARED_SCATTER, _OWN_SCATTER = 0.8, 0.7, 0.05


def in_psf_magnitudes(
    mixture: Mixture, coordinates: Coordinates, bands: Collection[str], resolved: Floats
) -> Mixture:
    """`resolved` is the (K,) share of each component's sources that are extended."""
    surveys = np.array(["", *(band.survey if band.name in bands else "" for band in coordinates.bands)])
    is_psf = surveys != ""
    scatter = _SHARED_SCATTER**2 * (surveys[:, None] == surveys) + _OWN_SCATTER**2 * np.eye(len(surveys))
    return Mixture(
        mixture.log_weights,
        mixture.means + _LOSS * np.outer(resolved, is_psf),
        mixture.covariances + resolved[:, None, None] ** 2 * scatter * np.outer(is_psf, is_psf),
    )
