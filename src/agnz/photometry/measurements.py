"""Photometry as the models see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS
from agnz.photometry.units import LN_FLUX_PER_MAG, magnitude_of_flux


@dataclass(frozen=True)
class Photometry:
    """Dereddened fluxes in AB nanomaggies; plain features are unconverted.

    Attributes:
        flux, error: (n_bands, n_rows). Both are NaN where a band is missing, and finite elsewhere.
        is_limit: (n_bands, n_rows). There `flux` is the 95% upper limit and `error` is half of it.
        flags: (n_rows,) int32 of `Quality`.
        context: (n_rows,) each, NaN where unknown, and present only where the file tells: `galactic_l` and
            `galactic_b` in degrees; `extended` (1 resolved, 0 point-like); `parallax`, `pmra`, `pmdec` and
            each one's `_error`, in mas and mas/yr; `ebv_error`, the scatter of an assumed E(B-V).
    """

    bands: tuple[str, ...]
    flux: Floats
    error: Floats
    is_limit: Bools
    flags: Ints
    context: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, bands: tuple[str, ...], flux: Floats, error: Floats | None = None) -> Photometry:
        """Measurements with no limits and no flags; exact ones if no errors are given."""
        error = flux * 0.0 if error is None else error
        return cls(tuple(bands), flux, error, np.zeros(flux.shape, bool), np.zeros(flux.shape[1], np.int32))

    def __len__(self) -> int:
        return self.flux.shape[1]

    def __getitem__(self, rows: Any) -> Photometry:
        flux, error, is_limit = self.flux[:, rows], self.error[:, rows], self.is_limit[:, rows]
        context = {name: values[rows] for name, values in self.context.items()}
        return Photometry(self.bands, flux, error, is_limit, self.flags[rows], context)

    def only(self, bands: Sequence[str]) -> Photometry:
        """These bands alone, in this order. One that is not held is missing in every row."""
        if tuple(bands) == self.bands:
            return self
        flux, error = np.full((2, len(bands), len(self)), np.nan)
        is_limit = np.zeros(flux.shape, bool)
        for place, band in enumerate(bands):
            if band in self.bands:
                held = self.bands.index(band)
                flux[place], error[place] = self.flux[held], self.error[held]
                is_limit[place] = self.is_limit[held]
        return Photometry(tuple(bands), flux, error, is_limit, self.flags, self.context)

    def index(self, band: str) -> int:
        if band not in self.bands:
            raise AgnzError(f"there is no band {band} among {', '.join(self.bands)}")
        return self.bands.index(band)

    def counts(self) -> Ints:
        """(n_bands, 3): how many rows are measured, upper limits and missing."""
        missing, limits = np.isnan(self.flux).sum(axis=1), self.is_limit.sum(axis=1)
        return np.column_stack([len(self) - missing - limits, limits, missing])

    def magnitude(self, band: str, system: str = "ab") -> tuple[Floats, Floats]:
        """(n_rows,) magnitudes and errors in "ab", "vega" or "asinh". Only asinh has one for a flux <= 0."""
        if system not in ("ab", "vega", "asinh") or (system != "ab" and band not in BANDS):
            raise AgnzError(f"band {band} has no magnitude system {system!r}")
        place = self.index(band)
        softening = BANDS[band].softening if system == "asinh" else 0.0
        value = magnitude_of_flux(self.flux[place], softening)
        slope = LN_FLUX_PER_MAG * np.hypot(self.flux[place], 2 * softening)
        with np.errstate(over="ignore", divide="ignore"):  # a flux of next to nothing
            error = self.error[place] / np.where(np.isnan(value), np.nan, slope)
        return (value - BANDS[band].ab_offset if system == "vega" else value), error
