"""Small pieces of spherical geometry, in degrees."""

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.crossmatch.cones import ARCSEC


def displace(ra: Floats, dec: Floats, distance: Floats, bearing: Floats) -> tuple[Floats, Floats]:
    """The points `distance` arcsec away, `bearing` radians east of north. Valid at the poles."""
    angle, latitude = distance * ARCSEC, np.radians(dec)
    north = np.sin(angle) * np.cos(bearing)
    outward = np.cos(angle) * np.cos(latitude) - north * np.sin(latitude)
    east = np.sin(angle) * np.sin(bearing)
    up = np.cos(angle) * np.sin(latitude) + north * np.cos(latitude)
    new_dec = np.degrees(np.arctan2(up, np.hypot(outward, east)))
    return (ra + np.degrees(np.arctan2(east, outward))) % 360, new_dec


def _spread_bits(fraction: Floats) -> Ints:
    bits = (fraction * (2**31 - 1)).astype(np.int64)
    for shift, mask in [
        (16, 0x0000FFFF0000FFFF),
        (8, 0x00FF00FF00FF00FF),
        (4, 0x0F0F0F0F0F0F0F0F),
        (2, 0x3333333333333333),
        (1, 0x5555555555555555),
    ]:
        bits |= bits << shift
        bits &= mask
    return bits


def curve_place(ra: Floats, dec: Floats) -> Ints:
    """The place of finite points along a Z-order curve: close places are close on the sky."""
    return _spread_bits(ra / 360) | _spread_bits((dec + 90) / 360) << 1
