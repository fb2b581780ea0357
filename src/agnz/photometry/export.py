"""Photometry back to a catalogue, in columns that `resolve` reads without options."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.core.columns import make_table
from agnz.photometry.bands import BANDS, SDSS, WISE, Band
from agnz.photometry.measurements import Photometry
from agnz.photometry.units import FLUX_UNITS

COLUMN_ENDING = "_ab_nmgy"


def exported_column(band: Band) -> str:
    """Where `to_table` puts a band's values."""
    if band.is_feature:
        return band.name
    if band.name == "radio":
        return "radio_flux_mjy"
    return (
        f"sdss_{band.name}{COLUMN_ENDING}"
        if band.name in SDSS and band.is_known
        else band.name + COLUMN_ENDING
    )


def to_table(photometry: Photometry, bands: Sequence[Band] | None = None) -> pa.Table:
    """Fluxes, their errors and marks of upper limits; missing values are null. `ebv` is 0: no dust."""
    bands = [BANDS.get(name) or Band(name) for name in photometry.bands] if bands is None else bands
    columns: dict[str, tuple[Any, str | None, str | None]] = {}
    for band in bands:
        place, name = photometry.index(band.name), exported_column(band)
        unit = None if band.is_feature else "mJy" if band.name == "radio" else "nmgy"
        scale = FLUX_UNITS[unit or "nmgy"]
        what = band.name if band.is_feature else f"{band.name} flux density"
        is_missing = np.isnan(photometry.flux[place])
        columns[name] = (np.ma.array(photometry.flux[place] / scale, mask=is_missing), unit, what)
        columns[f"{name}_err"] = (
            np.ma.array(photometry.error[place] / scale, mask=is_missing),
            unit,
            "Its error",
        )
        if band.name in WISE or photometry.is_limit[place].any():
            columns[f"{name}_limit"] = (
                photometry.is_limit[place],
                None,
                f"Whether {name} is a 95% upper limit",
            )
    if any(band.is_dust_sensitive for band in bands):
        columns["ebv"] = (np.zeros(len(photometry)), "mag", "Galactic E(B-V) that remains in the fluxes")
    return make_table(columns)
