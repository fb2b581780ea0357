"""Magnitudes and colours to draw, from a catalogue or from a model's draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from agnz.analysis import quoted_magnitudes
from agnz.catalogue import as_arrow
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.models.base import Draws, Model
from agnz.photometry import WISE, Photometry, ReadOptions, resolve

DRAWS = 60_000


def read_photometry(model: Model, table: Any, *, row: int | None = None, **reading: Any) -> Photometry:
    """A table's photometry as `model` reads it, or that of one row. A `Photometry` stands for itself."""
    if not isinstance(table, Photometry):
        rows = as_arrow(table)
        table = resolve(rows, model.request, ReadOptions(**reading)).extract(rows)
    if row is not None and not 0 <= row < len(table):
        raise AgnzError(f"there is no row {row} among {len(table):,}; rows count from 0")
    return table if row is None else table[row : row + 1]


def _bands(quantity: str) -> list[str]:
    bands = [band.strip() for band in quantity.lower().split("-")]
    if len(bands) > 2:
        raise AgnzError(f"{quantity!r} is neither a band, such as w1, nor a colour, such as w1-w2")
    return bands


def values_of(quantity: str, photometry: Photometry) -> Floats:
    """A magnitude such as "w1" or a colour such as "g-r": Vega for WISE, else AB. Limits count as values."""
    first, *second = (quoted_magnitudes(photometry, band) for band in _bands(quantity))
    return first - second[0] if second else first


def has_limit(quantities: tuple[str, ...], photometry: Photometry) -> np.ndarray:
    places = [photometry.index(band) for quantity in quantities for band in _bands(quantity)]
    return np.logical_or.reduce(photometry.is_limit[places])


def is_detectable(quantities: tuple[str, ...], photometry: Photometry, model: Model) -> np.ndarray:
    """Whether every band in the quantities is over three times its survey's typical noise."""
    noise = {band.name: band.noise for band in model.request.bands}
    bands = [band for quantity in quantities for band in _bands(quantity)]
    return np.logical_and.reduce(
        [photometry.flux[photometry.index(band)] > 3 * noise[band] for band in bands]
    )


def label_of(quantity: str) -> str:
    bands = _bands(quantity)
    system = " (Vega)" if all(band in WISE for band in bands) else ""
    return " \N{MINUS SIGN} ".join(band.upper() if band in WISE else band for band in bands) + system


def draw(model: Model, count: int = DRAWS, **options: Any) -> Draws:
    return model.draw(count, np.random.default_rng(0), **options)


def observed_like(draws: Draws, data: Photometry) -> Photometry:
    """The draws as the survey behind `data` would see them.

    In each band, a draw takes the error of a real source of about the same flux. If that source has only
    a limit and the noisy draw falls under it, so does the draw.
    """
    rng, true = np.random.default_rng(1), draws.photometry.flux
    flux, is_limit = true.copy(), np.zeros(true.shape, dtype=bool)
    for band, name in enumerate(draws.photometry.bands):
        place = data.index(name)
        rows = np.flatnonzero(np.isfinite(data.flux[place]))
        if not len(rows):
            continue
        rows = rows[np.argsort(data.flux[place, rows])]
        rank = np.searchsorted(data.flux[place, rows], true[band])
        twin = rows[np.clip(rank + rng.integers(-2, 3, len(rank)), 0, len(rows) - 1)]
        flux[band] += data.error[place, twin] * rng.standard_normal(len(twin))
        is_limit[band] = data.is_limit[place, twin] & (flux[band] < data.flux[place, twin])
        flux[band] = np.where(is_limit[band], data.flux[place, twin], flux[band])
    return replace(draws.photometry, flux=flux, is_limit=is_limit)
