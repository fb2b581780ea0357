"""The magnitudes and radio fluxes of a run's rows, for cuts and groups."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agnz.analysis.inputs import PredictedRows, Run
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option
from agnz.photometry import (
    BANDS,
    ColumnMap,
    ReadOptions,
    Request,
    by_letter,
    quoted_magnitudes,
    resolve,
    usual_band,
    with_twin,
)
from agnz.photometry.units import FLUX_UNITS

type Reader = Callable[[PredictedRows], Floats]


def bands_read(run: Run) -> list[str]:
    return list(run.meta.get("column_map", {}).get("bands", ()))


def _is_for_optical_sources(run: Run) -> bool:
    return "star" in run.classes and "lerg" not in run.classes


def reference_band(run: Run) -> str:
    """The band meant by "magnitude": W1 for radio sources, else a red optical one, else the first read."""
    read = [band for band in bands_read(run) if band not in ("radio", "spectral_index")]
    return usual_band(read or ["i", "w1"], is_radio_sample=not _is_for_optical_sources(run)) or ""


def band_column_map(run: Run, band: str, column: str | None = None) -> ColumnMap:
    """How to read just one band: as the model reads it, if it does. A radio `column` is not scaled."""
    run.find_model()
    known = BANDS | {each.name: each for each in (run.model.request.bands if run.model else ())}
    if band not in known:
        raise AgnzError(f"there is no band {band!r}; the bands read are {', '.join(bands_read(run))}")
    options = ReadOptions(**run.reading).with_mapping_file()
    if column:
        options = replace(options, columns={**options.columns, band: column}, frequency=1400.0)
    aperture = run.model.request.aperture if run.model else "psf" if _is_for_optical_sources(run) else "model"
    if run.column_map and not column and band in bands_read(run):
        column_map = run.column_map.only(with_twin(band, bands_read(run)))
    else:
        column_map = resolve(run.head, Request((known[band],), aperture), options, strict=False)
    run.read_columns(column_map)
    return column_map


def magnitude_reader(run: Run, name: str) -> Reader:
    band = by_letter(name, bands_read(run))
    column_map = band_column_map(run, band)
    return lambda rows: quoted_magnitudes(column_map.extract(rows.table), band)


def radio_flux_reader(run: Run, column: str | None, *, required: bool) -> Reader | None:
    """In mJy: at 1.4 GHz, or as measured for a `column` such as `S843:Jy`. None if there is no flux."""
    try:
        column_map = band_column_map(run, "radio", column)
    except AgnzError:
        if column:
            raise
        if required:
            remedy = option("flux_column", "COLUMN:mJy")
            raise AgnzError(f"a flux cut needs a radio flux; name it with {remedy}") from None
        return None

    def read(rows: PredictedRows) -> Floats:
        photometry = column_map.extract(rows.table)
        # Rounded, so that a flux of exactly the cut still passes after the change of unit and back.
        return np.round(photometry.flux[photometry.index("radio")] / FLUX_UNITS["mJy"], 8)

    return read
