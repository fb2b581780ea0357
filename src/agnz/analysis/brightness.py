"""Magnitudes and radio fluxes for cuts and groups, read as the models read them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.run import Run
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.photometry import BANDS, WISE, ColumnMap, Photometry, ReadOptions, Request, resolve
from agnz.photometry.declared import OTHER_KEYS
from agnz.photometry.units import FLUX_UNITS

Reader = Callable[[Block], Floats]


def quoted_magnitudes(photometry: Photometry, band: str) -> Floats:
    """Dereddened, in Vega for WISE and otherwise AB. An upper limit counts as its value."""
    return photometry.magnitude(band, "vega" if band in WISE else "ab")[0]


def bands_read(run: Run) -> list[str]:
    return list(run.meta.get("column_map", {}).get("bands", ()))


def reference_band(run: Run) -> str:
    """The band meant by "magnitude": i for point sources, else W1, else the first that was read."""
    preferred = ("i", "w1") if "star" in run.classes else ("w1", "i")
    read = [band for band in bands_read(run) if band != "radio"] or preferred
    return next(band for band in (*preferred, *read) if band in read)


def _column_map(run: Run, band: str, column: str | None = None) -> ColumnMap:
    """How to read just one band."""
    known = BANDS | {each.name: each for each in (run.model.request.bands if run.model else ())}
    if band not in known:
        raise AgnzError(f"there is no band {band!r}; the bands read are {', '.join(bands_read(run))}")
    options = ReadOptions(**run.reading).with_mapping_file()
    columns = {
        key: name for key, name in options.columns.items() if key.startswith(band) or key in OTHER_KEYS
    }
    options = replace(options, mapping_file=None, columns=columns | ({band: column} if column else {}))
    aperture = run.model.request.aperture if run.model else "psf" if "star" in run.classes else "model"
    if run.column_map and not column and band in bands_read(run):
        readings = tuple(reading for reading in run.column_map.readings if reading.band == band)
        column_map = replace(
            run.column_map, request=replace(run.column_map.request, bands=(known[band],)), readings=readings
        )
    else:
        column_map = resolve(run.head, Request((known[band],), aperture), options)
    run.read_columns(column_map)
    return column_map


def magnitude_reader(run: Run, band: str) -> Reader:
    column_map = _column_map(run, band)
    return lambda block: quoted_magnitudes(column_map.extract(block.table), band)


def radio_flux_reader(run: Run, column: str | None, *, required: bool) -> Reader | None:
    """In mJy. `column` may give its unit, as in `S:Jy`. None if there is no flux and none is `required`."""
    try:
        column_map = _column_map(run, "radio", column)
    except AgnzError:
        if column:
            raise
        if required:
            raise AgnzError("a flux cut needs a radio flux; name it with --flux-column COLUMN:mJy") from None
        return None
    # Rounded, so that a flux of exactly the cut still passes after the change of unit and back.
    return lambda block: np.round(column_map.extract(block.table).flux[0] / FLUX_UNITS["mJy"], 8)
