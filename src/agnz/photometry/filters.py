"""Filter curves, and what follows from one: its wavelength, and how much Galactic dust dims it."""

import numpy as np

from agnz.core.arrays import Floats

# Fitzpatrick (1999) for R = 3.1: A / E(B-V) at these wavenumbers, in inverse microns.
_WAVENUMBERS = (0.0, 0.377, 0.820, 1.667, 1.828, 2.141, 2.433, 3.704, 3.846)
_EXTINCTIONS = (0.0, 0.265, 0.829, 2.688, 3.055, 3.806, 4.315, 6.265, 6.591)
# Schlafly & Finkbeiner (2011): the extinction at 1 micron for one magnitude of the SFD map.
_AT_ONE_MICRON = 0.78 * 1.32
_STAR_KELVIN = 7000.0


def library_curve(source: str) -> tuple[Floats, Floats]:
    """The curve named `speclite:NAME` or `sedpy:NAME`."""
    library, name = source.split(":")
    if library == "speclite":
        from speclite.filters import load_filter

        curve = load_filter(name)
        return np.array(curve.wavelength), np.array(curve.response)
    from sedpy.observate import Filter

    curve = Filter(name)
    return np.array(curve.wavelength), np.array(curve.transmission)


def effective_wavelength(wavelength: Floats, response: Floats) -> float:
    """The mean of ln(wavelength) over the photons of a flat AB spectrum, as in Fukugita et al. (1996)."""
    log = np.log(wavelength)
    return float(np.exp(np.trapezoid(response * log, log) / np.trapezoid(response, log)))


def extinction_law(wavelength: Floats) -> Floats:
    """A / E(B-V) at wavelengths in Angstrom, for E(B-V) on the scale of the SFD map."""
    from scipy.interpolate import CubicSpline

    x = 1e4 / np.asarray(wavelength, np.float64)
    spline = CubicSpline(_WAVENUMBERS, _EXTINCTIONS, bc_type="natural")
    bump = 3.23 * x**2 / ((x**2 - 4.596**2) ** 2 + (0.99 * x) ** 2)
    beyond = np.maximum(x - 5.9, 0)
    ultraviolet = 3.032 + 0.698 * x + bump + 0.41 * (0.5392 * beyond**2 + 0.05644 * beyond**3)
    return np.where(x < _WAVENUMBERS[-2], spline(x), ultraviolet) * (_AT_ONE_MICRON / float(spline(1.0)))


def dust_coefficient(wavelength: Floats, response: Floats) -> float:
    """A / E(B-V) through a filter, for a 7,000 K source: the convention of Schlafly & Finkbeiner (2011)."""
    photons = response / wavelength**4 / np.expm1(1.4388e8 / (wavelength * _STAR_KELVIN))
    dimming = np.trapezoid(photons * extinction_law(wavelength), wavelength)
    return float(dimming / np.trapezoid(photons, wavelength))
