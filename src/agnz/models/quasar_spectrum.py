"""The typical spectrum of a quasar, and the K-corrections that follow from it in any filter.

The continuum is a power law from Lyman alpha to 5,000 Angstrom, and bends outside that range. Emission lines
stand on it, and intergalactic hydrogen absorbs it. `python -m scripts.fit_quasar_spectrum` fits the numbers
to the colours of real quasars.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from agnz.core.arrays import Floats

FITTED_FILE = Path(__file__).with_suffix(".json")
#: Magnitudes are counted from the continuum's at this rest wavelength, in Angstrom.
PIVOT = 2000.0
_LYMAN_ALPHA, _LYMAN_LIMIT = 1215.67, 911.8


@dataclass(frozen=True)
class QuasarSpectrum:
    """Wavelengths are in the rest frame, in Angstrom.

    Attributes:
        continuum: (wavelength, AB magnitude) of the points between which the continuum is a power law.
        lines: (wavelength, Gaussian width in ln wavelength, equivalent width) of each line or blend.
        lyman_limit: scales the mean optical depth of the clouds that absorb below the Lyman limit.
    """

    continuum: list[tuple[float, float]]
    lines: list[tuple[float, float, float]]
    lyman_limit: float

    def continuum_at(self, wavelength: Floats | float) -> Floats:
        """The continuum's AB magnitude, less that at `PIVOT`."""
        nodes, magnitudes = np.transpose(self.continuum)
        return np.asarray(
            np.interp(np.log(wavelength), np.log(nodes), magnitudes)
            - np.interp(np.log(PIVOT), np.log(nodes), magnitudes)
        )

    def magnitudes(self, curve: tuple[Floats, Floats], z: Floats, *, absorbed: bool = True) -> Floats:
        """The AB magnitude in a filter at each redshift, if the continuum is seen at 0 at `PIVOT`."""
        wavelength, response = curve
        inside = np.log(wavelength[response > 1e-3])
        observed = np.exp(np.linspace(inside[0], inside[-1], 150))
        weights = np.interp(observed, wavelength, response)
        rest = observed / (1 + z[:, None])
        flux = self._emitted(rest) * (np.exp(-self._optical_depth(rest, observed, z)) if absorbed else 1)
        return np.asarray(-2.5 * np.log10(flux @ weights / weights.sum() + 1e-4))

    def _emitted(self, rest: Floats) -> Floats:
        grid = np.linspace(np.log(300.0), np.log(1e5), 3000)
        centre, width, equivalent_width = np.transpose(self.lines)[:, :, None]
        profiles = np.exp(-0.5 * ((grid - np.log(centre)) / width) ** 2) / (np.sqrt(2 * np.pi) * width)
        lines = (equivalent_width / centre * profiles).sum(axis=0)
        return np.interp(np.log(rest), grid, (1 + lines) * 10 ** (-0.4 * self.continuum_at(np.exp(grid))))

    def _optical_depth(self, rest: Floats, observed: Floats, z: Floats) -> Floats:
        # The Lyman-alpha forest of Becker et al. (2013).
        forest = np.maximum(0.751 * (observed / _LYMAN_ALPHA / 4.5) ** 2.9 - 0.132, 0)
        clouds = np.maximum((1 + z[:, None]) ** 2.5 - (observed / _LYMAN_LIMIT) ** 2.5, 0)
        return np.asarray(forest * np.clip((_LYMAN_ALPHA - rest) / 10, 0, 1) + self.lyman_limit * clouds)


@cache
def typical_quasar() -> QuasarSpectrum:
    return QuasarSpectrum(**json.loads(FITTED_FILE.read_text()))
