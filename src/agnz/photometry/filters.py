"""Filter curves, and what follows from one: its wavelength, and how much Galactic dust dims it."""

import re
import warnings
from pathlib import Path

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

# Fitzpatrick (1999) for R = 3.1: A / E(B-V) at these wavenumbers, in inverse microns.
_WAVENUMBERS = (0.0, 0.377, 0.820, 1.667, 1.828, 2.141, 2.433, 3.704, 3.846)
_EXTINCTIONS = (0.0, 0.265, 0.829, 2.688, 3.055, 3.806, 4.315, 6.265, 6.591)
# Schlafly & Finkbeiner (2011): the extinction at 1 micron for one magnitude of the SFD map.
_AT_ONE_MICRON = 0.78 * 1.32
_STAR_KELVIN = 7000.0
_ANGSTROMS = {r"angstroms?|aa|\u00e5": 1.0, r"nm|nanomet\w+": 10.0, r"um|\u00b5m|microns?|micromet\w+": 1e4}
LARGEST_CURVE_BYTES = 20_000_000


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


def read_curve(path: PathLike) -> tuple[Floats, Floats]:
    """Wavelengths in Angstrom and the response, from the first two columns of a file."""
    from astropy.table import Table

    is_text = Path(path).suffix.lower() not in (".fits", ".fit", ".xml", ".vot")
    try:
        if Path(path).stat().st_size > LARGEST_CURVE_BYTES:
            raise ValueError(f"it is over {LARGEST_CURVE_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):
            table = Table.read(Path(path), format="ascii" if is_text else None)
        if len(table.columns) < 2:
            raise ValueError("it has only one column")
        wavelength, response = (
            np.ma.filled(column.astype(float), np.nan) for column in table.columns[:2].values()
        )
    except (OSError, ValueError, TypeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise AgnzError(
            f"cannot read a wavelength and a response from the filter curve {path}: {reason}"
        ) from None
    wavelength, order = np.unique(np.asarray(wavelength), return_index=True)
    response = np.maximum(np.asarray(response)[order], 0)
    if len(order) < 2 or not (
        np.isfinite(wavelength + response).all() and wavelength[0] > 0 and response.any()
    ):
        raise AgnzError(
            f"the filter curve {path} needs two or more rows of a positive wavelength and a response"
        )
    header = " ".join(
        [str(table.columns[0].unit), table.colnames[0], *table.meta.get("comments", ())]
    ).lower()
    stated = [
        size for words, size in _ANGSTROMS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", header)
    ]
    middle = effective_wavelength(wavelength, response)
    if len(stated) != 1 and 1000 <= middle < 2500:
        raise AgnzError(
            f"the filter curve {path} peaks near {middle:.0f}, which could be Angstrom or nm; "
            "begin the file with a line `# Angstrom` or `# nm`"
        )
    size = stated[0] if len(stated) == 1 else 1e4 if middle < 100 else 10.0 if middle < 1000 else 1.0
    return wavelength * size, response / response.max()


def vega_offset(wavelength: Floats, response: Floats) -> float:
    """AB minus Vega through a filter."""
    from sedpy.reference_spectra import vega

    grid = np.geomspace(wavelength[0], wavelength[-1], 4000)
    weight = np.interp(grid, wavelength, response)
    f_nu = np.interp(grid, *vega.T) * grid**2 / 2.99792458e18
    return float(-2.5 * np.log10(np.average(f_nu, weights=weight)) - 48.6)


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
