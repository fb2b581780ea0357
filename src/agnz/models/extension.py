"""A trained mixture extended to filters that it was not fitted in.

A source's log spectrum is taken to be a Gaussian process in log wavelength: a smooth continuum, plus
lines. A new filter's magnitude is then a weighted sum of the known ones, with a scatter that the process
gives. Where that scatter is large, the model knows too little of the filter, and refuses it.
"""

from collections.abc import Sequence

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.mixture import Mixture
from agnz.models.coordinates import Coordinates
from agnz.photometry import Band, filter_curve

_LOG_WAVELENGTHS = np.arange(np.log(500.0), np.log(5e5), 0.005)
# The size in magnitudes and the length in ln(wavelength) of the continuum's bends, and of lines.
_CONTINUUM, _LINES = (1.0, 0.7), (0.15, 0.015)
# What each known filter does not share with its neighbours: its own epoch, aperture and calibration.
_OWN_SCATTER = 0.03
_LARGEST_SCATTER, _NARROWEST = 0.09, 0.065
# New filters are a survey of their own: they share an offset, and each has the scatter of an untested one.
_SHARED_OFFSET, _UNTESTED_SCATTER = 0.1, 0.03


def extended(
    mixture: Mixture, coordinates: Coordinates, new: Sequence[Band]
) -> tuple[Mixture, Coordinates, Floats]:
    """The mixture and coordinates with `new` bands last, and those bands' (new, old dims) weights."""
    if taken := [band.name for band in new if band.name in coordinates.names]:
        raise AgnzError(f"the model already has a band {taken[0]}; give the filter another name")
    known = [band for band in coordinates.bands if (band.wavelength or np.inf) < np.exp(_LOG_WAVELENGTHS[-1])]
    if not known:
        raise AgnzError(f"the filter {new[0].name} cannot be added: no band of the model has a known curve")
    dims, n = [coordinates.dim(band.name) for band in known], len(known)
    windows = np.array([_window(band) for band in (*known, *new)])
    joint = windows @ _spectrum_covariance() @ windows.T
    shares = np.linalg.solve(joint[:n, :n] + _OWN_SCATTER**2 * np.eye(n), joint[:n, n:]).T
    scatter = joint[n:, n:] - shares @ joint[:n, n:]
    for band, window, variance in zip(new, windows[n:], np.diag(scatter), strict=True):
        _check(band, window, np.sqrt(max(variance, 0.0)), known)

    weights = np.zeros((len(new), mixture.dims))
    weights[:, dims] = shares / shares.sum(axis=1, keepdims=True)
    wider = mixture.transformed(np.vstack([np.eye(mixture.dims), weights]))
    wider.covariances[:, mixture.dims :, mixture.dims :] += (
        scatter + _SHARED_OFFSET**2 + _UNTESTED_SCATTER**2 * np.eye(len(new))
    )
    softenings = [coordinates.softenings[dim - 1] for dim in weights.argmax(axis=1)]
    bands = (*coordinates.bands, *new)
    return wider, Coordinates(bands, (*coordinates.softenings, *softenings), coordinates.z_offset), weights


def _window(band: Band) -> Floats:
    """The share of a flat AB spectrum's photons in each step of ln(wavelength)."""
    wavelength, response = filter_curve(band)
    log = np.log(wavelength)
    below = np.r_[0.0, np.cumsum(np.diff(log) * (response[1:] + response[:-1]) / 2)]
    return np.diff(np.interp(_LOG_WAVELENGTHS, log, below / below[-1]), prepend=0.0)


def _spectrum_covariance() -> Floats:
    apart = abs(_LOG_WAVELENGTHS[:, None] - _LOG_WAVELENGTHS)
    bend, brightness = apart / _CONTINUUM[1], 100.0
    continuum = _CONTINUUM[0] ** 2 * (1 + bend) * np.exp(-bend)
    return np.asarray(brightness + continuum + _LINES[0] ** 2 * np.exp(-0.5 * (apart / _LINES[1]) ** 2))


def _check(band: Band, window: Floats, scatter: float, known: Sequence[Band]) -> None:
    covered = [each.wavelength or 0.0 for each in known]
    wavelength, width = band.wavelength or 0.0, np.diff(_LOG_WAVELENGTHS[:2])[0] / max(window @ window, 1e-9)
    if not 0.9 * min(covered) < wavelength < 1.1 * max(covered):
        problem = (
            f"lies at {wavelength:,.0f} A, beyond the model's {min(covered):,.0f} to {max(covered):,.0f} A"
        )
    elif width < _NARROWEST:
        problem = f"is too narrow: its width is {width:.1%} of its wavelength, and {_NARROWEST:.1%} is needed"
    elif scatter > _LARGEST_SCATTER:
        problem = f"lies between the model's bands, which fix its magnitude only to {scatter:.2f}"
    else:
        return
    raise AgnzError(f"the filter {band.name} {problem}. Leave it out, or train a model that has it")
