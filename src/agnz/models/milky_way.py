"""How much commoner stars are in one direction than in another.

The Galaxy is the thin disc, thick disc and halo of Juric et al. (2008, ApJ 673, 864).
"""

from functools import cache

import numpy as np

from agnz.core.arrays import Floats

_SUN_RADIUS = 8000.0  # parsecs, like every length here
# Each disc's density near the Sun, scale length and scale height.
_DISCS = ((1.0, 2600.0, 300.0), (0.12, 3600.0, 900.0))
_HALO_DENSITY, _HALO_FLATTENING, _HALO_POWER, _HALO_CORE = 0.0051, 0.64, 2.77, 1000.0
# Longitudes and latitudes along Stripe 82, where the models' stars were counted.
_REFERENCE = ((59.0, 73.5, 96.3, 127.0, 157.0), (41.0, 52.0, 60.2, 62.8, 58.3))
_MODULUS_STEP, _LONGITUDE_STEP, _LATITUDE_STEP = 0.5, 5.0, 1.0
_MODULI = np.arange(0.0, 22.0, _MODULUS_STEP)
# The stars of one population differ in absolute magnitude by about this much.
_SPREAD = 1.0


def log_star_excess(longitude: Floats, latitude: Floats, distance_modulus: Floats) -> Floats:
    """ln of the star counts towards Galactic coordinates (degrees) over those in Stripe 82; 0 for NaN.

    The arguments broadcast.
    """
    is_known, table = np.isfinite(longitude + latitude + distance_modulus), _table()
    turns = np.where(np.isfinite(longitude), longitude, 0.0) / 360
    column = np.rint(abs(turns - np.rint(turns)) * (360 / _LONGITUDE_STEP)).astype(np.intp)
    row = np.rint(np.fmin(abs(latitude), 90) / _LATITUDE_STEP).astype(np.intp)
    place = np.fmin(np.fmax(distance_modulus / _MODULUS_STEP, 0), len(_MODULI) - 1.001)
    step = place.astype(np.intp)
    cell = (column * table.shape[1] + row) * table.shape[2] + step
    near, far = table.take(cell), table.take(cell + 1)
    return np.asarray((near + (place - step) * (far - near)) * is_known)


@cache
def _table() -> Floats:
    longitude, latitude = np.arange(0, 181, _LONGITUDE_STEP), np.arange(0, 91, _LATITUDE_STEP)
    reference = _counts(*np.array(_REFERENCE)).mean(axis=0)
    return np.log(_counts(longitude[:, None], latitude[None]) / reference)


def _counts(longitude: Floats, latitude: Floats) -> Floats:
    """Stars for each magnitude, with the distance modulus as a last axis."""
    distance = 10 ** (1 + _MODULI / 5)
    longitude, latitude = np.radians(longitude)[..., None], np.radians(latitude)[..., None]
    along, height = distance * np.cos(latitude), distance * np.sin(latitude)
    radius = np.sqrt(_SUN_RADIUS**2 + along**2 - 2 * _SUN_RADIUS * along * np.cos(longitude))
    halo_radius = np.maximum(np.hypot(radius, height / _HALO_FLATTENING), _HALO_CORE)
    density = _HALO_DENSITY * (_SUN_RADIUS / halo_radius) ** _HALO_POWER
    for local, length, thickness in _DISCS:
        density += local * np.exp((_SUN_RADIUS - radius) / length - height / thickness)
    return np.asarray((density * distance**3) @ np.exp(-0.5 * ((_MODULI[:, None] - _MODULI) / _SPREAD) ** 2))
