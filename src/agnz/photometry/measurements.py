"""Photometry as the models see it, and its way back to a catalogue or to an astronomer's magnitudes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS, WISE, Band
from agnz.photometry.surveys import OWNERS, SURVEYS
from agnz.photometry.units import FLUX_UNITS, LN_FLUX_PER_MAG, magnitude_of_flux

COLUMN_ENDING = "_ab_nmgy"
# The keys of `Photometry.context`, with the unit and meaning of each.
CONTEXT = {
    "galactic_l": ("deg", "Galactic longitude"),
    "galactic_b": ("deg", "Galactic latitude"),
    "extended": (None, "1 if the source is resolved, 0 if it is point-like"),
    "parallax": ("mas", "Parallax"),
    "parallax_error": ("mas", "Its error"),
    "pmra": ("mas/yr", "Proper motion in right ascension"),
    "pmra_error": ("mas/yr", "Its error"),
    "pmdec": ("mas/yr", "Proper motion in declination"),
    "pmdec_error": ("mas/yr", "Its error"),
    "ebv_error": ("mag", "Scatter of the E(B-V) that was assumed"),
    "spectral_index": (None, "The radio spectral index, where none was assumed"),
    "radio_frequency": ("MHz", "Where the radio flux was measured, before it was scaled to 1.4 GHz"),
}


@dataclass(frozen=True)
class Photometry:
    """Dereddened fluxes in AB nanomaggies; plain features are unconverted.

    Attributes
    ----------
    bands
        Those of the request, or for a sparse one those that the catalogue has. `only` gives any other set.
    flux, error
        (n_bands, n_rows). Both are NaN where a band is missing, and finite elsewhere.
    is_limit
        (n_bands, n_rows). There `flux` is the 95% upper limit and `error` is half of it.
    flags
        (n_rows,) int32 of `Quality`.
    context
        (n_rows,) each, NaN where unknown, and present only where the file tells. `CONTEXT` lists them.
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

    @classmethod
    def concatenate(cls, parts: Sequence[Photometry]) -> Photometry:
        """The rows of each part in turn, with every band and context that any part has."""
        bands = tuple(dict.fromkeys(band for part in parts for band in part.bands))
        padded = [part.only(bands) for part in parts]
        flux, error, is_limit, flags = (
            np.concatenate([getattr(part, name) for part in padded], axis=-1)
            for name in ("flux", "error", "is_limit", "flags")
        )
        context = {
            key: np.concatenate([part.context.get(key, np.full(len(part), np.nan)) for part in parts])
            for key in dict.fromkeys(key for part in parts for key in part.context)
        }
        return cls(bands, flux, error, is_limit, flags, context)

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
        if band in BANDS and band not in self.bands:
            return self.only([band]).magnitude(band, system)
        place = self.index(band)
        softening = BANDS[band].softening if system == "asinh" else 0.0
        value = magnitude_of_flux(self.flux[place], softening)
        slope = LN_FLUX_PER_MAG * np.hypot(self.flux[place], 2 * softening)
        with np.errstate(over="ignore", divide="ignore"):  # a flux of next to nothing
            error = self.error[place] / np.where(np.isnan(value), np.nan, slope)
        return (value - BANDS[band].ab_offset if system == "vega" else value), error


def exported_column(band: Band) -> tuple[str, str | None]:
    """The name and unit of the column in which `to_table` puts a band."""
    if band.is_feature:
        return band.name, None
    if band.survey and OWNERS[band.name].is_auxiliary:
        return f"{band.name}_flux_mjy", "mJy"
    # A letter alone would not say whose filter it is.
    prefix = f"{band.survey}_" if band.survey and len(band.name) == 1 else ""
    return prefix + band.name + COLUMN_ENDING, "nmgy"


def to_table(
    photometry: Photometry, bands: Sequence[Band] | None = None, *, always_mark_limits: bool = False
) -> pa.Table:
    """Fluxes, errors, marks of upper limits and context, in columns that are read back with no option.

    Missing values are null. `ebv` is 0, since the fluxes are dereddened. With `always_mark_limits`, every
    chunk of a catalogue gets the same columns.
    """
    bands = [BANDS.get(name) or Band(name) for name in photometry.bands] if bands is None else bands
    held = photometry.only([band.name for band in bands])
    columns: dict[str, tuple[Any, str | None, str | None]] = {}
    for band, flux, error, is_limit in zip(bands, held.flux, held.error, held.is_limit, strict=True):
        name, unit = exported_column(band)
        scale = FLUX_UNITS[unit or "nmgy"]
        what = band.name if band.is_feature else f"{band.name} flux density"
        columns[name] = (np.ma.masked_invalid(flux / scale), unit, what)
        columns[f"{name}_err"] = (np.ma.masked_invalid(error / scale), unit, "Its error")
        if always_mark_limits or is_limit.any() or (band.survey and OWNERS[band.name].brightest_limits):
            columns[f"{name}_limit"] = (is_limit, None, f"Whether {name} is a 95% upper limit")
    if any(band.is_dust_sensitive for band in bands):
        columns["ebv"] = (np.zeros(len(photometry)), "mag", "Galactic E(B-V) that remains in the fluxes")
    for key, values in photometry.context.items():
        columns.setdefault(key, (np.ma.masked_invalid(values), *CONTEXT[key]))
    return make_table(columns)


def by_letter(word: str, present: Collection[str]) -> str:
    """The band that a name, or a bare letter such as r, stands for; else the word, in lower case."""
    word = word.strip().lower()
    if named := [band for band in present if band.lower() == word]:
        return named[0]
    alike = [band for band in present if band.split("_")[-1] == word]
    alike = [band for band in alike if band != "gaia_g"] or alike
    return alike[0] if alike and set(alike) <= set(with_twin(alike[0], present)) else word


def usual_band(present: Sequence[str], *, is_radio_sample: bool) -> str | None:
    """The band meant by "magnitude": W1 for radio sources, else a red optical one, else the first."""
    optical = [band for letter in "irg" for band in present if band.split("_")[-1] == letter]
    preferred = ["w1", *optical] if is_radio_sample else [*optical, "w1"]
    return next((band for band in (*preferred, *present) if band in present), None)


def with_twin(band: str, present: Collection[str]) -> list[str]:
    """The band, then its twin if that is present: Legacy Surveys rows are in one or the other."""
    north = SURVEYS["legacy"].north
    twin = north.get(band) or next((south for south in north if north[south] == band), "")
    return [band, twin] if twin in present else [band]


def quoted_magnitudes(photometry: Photometry, band: str) -> Floats:
    """Dereddened, in Vega for WISE and otherwise AB. An upper limit counts as its value."""
    own, *twin = (
        photometry.magnitude(name, "vega" if name in WISE else "ab")[0]
        for name in with_twin(band, photometry.bands)
    )
    return np.where(np.isnan(own), twin[0], own) if twin else own


def ab_magnitude(brightness: ArrayLike, band: str) -> Floats:
    """From a brightness as agnz quotes it: mJy in the radio, Vega magnitudes in WISE, and otherwise AB."""
    if band == "radio":
        return magnitude_of_flux(np.asarray(brightness, np.float64) * FLUX_UNITS["mJy"])
    return np.asarray(brightness, np.float64) + (BANDS[band].ab_offset if band in WISE else 0.0)
