"""A catalogue's columns, once understood: turns each chunk into `Photometry`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Ints
from agnz.core.flags import Quality
from agnz.photometry import marks
from agnz.photometry.bands import BANDS, WISE, Band
from agnz.photometry.decoding import Decoded, Marks, decode
from agnz.photometry.dust import Dust
from agnz.photometry.measurements import Photometry
from agnz.photometry.places import Numbers, Place
from agnz.photometry.recognition import Reading
from agnz.photometry.request import Request
from agnz.photometry.units import LN_FLUX_PER_MAG, ZERO_POINT


@dataclass(frozen=True)
class ColumnMap:
    """Which columns hold the bands of a request, and how. `notes` are for the user to read."""

    request: Request
    readings: tuple[Reading, ...]
    dust: Dust | None
    flag_columns: marks.FlagColumns
    notes: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        """The input columns that `extract` needs."""
        readings = (*self.readings, *(self.flag_columns.apertures or ()))
        places = [place for reading in readings for place in (reading.value, reading.error) if place]
        names = [place.column for place in (*places, *(self.dust.places if self.dust else ()))]
        others = [reading.limit for reading in readings] + [
            self.flag_columns.ph_qual,
            self.flag_columns.cc_flags,
        ]
        return list(dict.fromkeys([*names, *filter(None, others), *self.flag_columns.shape_columns]))

    def to_dict(self) -> dict[str, Any]:
        """The record that is saved with the results."""
        bands = {
            reading.band: {
                "column": str(reading.value),
                "ivar" if reading.is_ivar else "error": reading.error and str(reading.error),
                "system": reading.meaning,
            }
            for reading in self.readings
        }
        dust = str(self.dust) if self.dust else None
        return {"bands": bands, "dust": dust, "columns": self.columns, "notes": list(self.notes)}

    def extract(self, chunk: pa.Table) -> Photometry:
        """A row's values depend on that row alone."""
        numbers, names = Numbers(chunk), self.request.names
        flux = np.full((len(names), len(chunk)), np.nan)
        error, is_limit = flux.copy(), np.zeros(flux.shape, bool)
        flags = np.zeros(len(chunk), np.int32)
        ph_qual, cc_flags = (
            marks.wise_letters(numbers.column(name)) if name else None
            for name in (self.flag_columns.ph_qual, self.flag_columns.cc_flags)
        )
        ebv = self.dust.ebv(numbers) if self.dust else np.full(len(chunk), np.nan)
        lacks_dust = np.isnan(ebv)
        ebv[lacks_dust] = 0.0
        any_detected = np.zeros(len(chunk), bool)

        for reading in self.readings:
            place = names.index(reading.band)
            band = self.request.bands[place]
            is_allwise = band.name in WISE and reading.unit == "mag" and reading.origin != "CatWISE"
            quality = None
            if is_allwise and ph_qual is not None:
                quality = marks.quality_marks(ph_qual[WISE.index(band.name)])
            found = _decode(band, reading, numbers, quality)
            flux[place], error[place], is_limit[place] = found[:3]
            present = ~np.isnan(found.flux)
            if band.name != "radio" and not band.is_feature:
                any_detected |= present & ~found.is_limit
            _raise(flags, Quality.BAD_VALUE, found.is_bad)
            _raise(flags, Quality.ASSUMED_ERRORS, found.is_assumed)
            if band.saturation is not None and (band.name in WISE or self.request.point_sources):
                brightest = np.exp(LN_FLUX_PER_MAG * (ZERO_POINT - band.saturation - band.ab_offset))
                _raise(flags, Quality.SATURATED, (found.flux > brightest) & ~found.is_limit)
            if band.name in WISE and cc_flags is not None:
                _raise(
                    flags, Quality.CONTAMINATED, present & marks.is_artefact(cc_flags[WISE.index(band.name)])
                )
            if self.request.deredden and band.dust and not reading.dereddened:
                if band.is_dust_sensitive:
                    _raise(flags, Quality.NO_DUST, present & lacks_dust)
                if self.dust:
                    brightening = np.exp(LN_FLUX_PER_MAG * band.dust * ebv)
                    flux[place] *= brightening
                    error[place] *= brightening

        _raise(flags, Quality.LIMITS_ONLY, is_limit.any(axis=0) & ~any_detected)
        _raise(flags, Quality.EXTENDED, self._is_extended(numbers))
        return Photometry(names, flux, error, is_limit, flags)

    def _is_extended(self, numbers: Numbers) -> Bools:
        columns = self.flag_columns
        extended = np.zeros(len(numbers.table), bool)
        if columns.type:
            extended |= marks.is_extended_type(numbers, columns.type)
        if columns.ext_flg:
            code = numbers[Place(columns.ext_flg)]
            extended |= (code > 0) & (code < 10)
        if columns.apertures:
            psf, model = (
                _decode(BANDS[reading.band], reading, numbers).flux for reading in columns.apertures
            )
            extended |= (psf > 0) & (model > psf * np.exp(LN_FLUX_PER_MAG * marks.RESOLVED_EXCESS))
        return extended


def _decode(band: Band, reading: Reading, numbers: Numbers, quality: Marks | None = None) -> Decoded:
    if reading.limit and quality is None:
        quality = marks.limit_marks(numbers, reading.limit)
    error = numbers[reading.error] if reading.error else None
    return decode(band, reading, numbers[reading.value], error, quality)


def _raise(flags: Ints, flag: Quality, rows: Bools) -> None:
    if rows.any():
        flags |= rows * np.int32(flag)
