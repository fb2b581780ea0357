"""Bands and magnitudes as an astronomer quotes them."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Floats
from agnz.photometry.bands import BANDS, WISE
from agnz.photometry.measurements import Photometry
from agnz.photometry.surveys import SURVEYS
from agnz.photometry.units import FLUX_UNITS, magnitude_of_flux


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
