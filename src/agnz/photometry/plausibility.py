"""Stopping where a column's values are not what its name says."""

import re

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.photometry.bands import WISE, Band
from agnz.photometry.decoding import real_magnitudes
from agnz.photometry.places import Sample
from agnz.photometry.recognition import Reading
from agnz.photometry.units import LN_FLUX_PER_MAG

# Fewer odd rows than this are odd sources, to be flagged by the model, and no sign of a wrong column.
ENOUGH_ROWS = 5
# No WISE catalogue reaches these Vega magnitudes, and most sources in AB are fainter.
_BEYOND_VEGA = {"w1": 19.7, "w2": 19.2, "w3": 14.3, "w4": 11.5}
# The 5-sigma depth that errors imply: near 16 in AllWISE and 17 in CatWISE, but 3.3 more in AB.
_BEYOND_W2_DEPTH = 18.8
_BRIGHTEST_W1_LIMIT = 16.0


def check_magnitudes(band: Band, reading: Reading, sample: Sample, choose: str) -> None:
    """Stop at fluxes under a name that usually means magnitudes."""
    values = sample[reading.value]
    values = values[(values > 0) & (values < 1e8) & (values != 99) & (values != 999) & (values != 9999)]
    values = values[(values < 99) | (values >= 100)]
    brightest = 2.0 if band.name in ("w3", "w4") else 5.0 if band.name in WISE else 9.0
    if len(values) >= ENOUGH_ROWS and np.mean((values < brightest) | (values > 40)) > 0.6:
        raise AgnzError(
            f"{reading.value} has a median of {np.median(values):.3g}, which is no likely magnitude; add "
            f"{choose}:UNIT, with UNIT such as mJy, uJy, nmgy-ab or nmgy-vega, or ab or vega to insist"
        )


def check_vega(readings: list[Reading], sample: Sample) -> None:
    """Stop where WISE magnitudes, taken as Vega only because of their names, look like AB."""
    wise = {r.band: r for r in readings if r.band in WISE and r.unit == "mag" and r.system == "vega"}
    wise = {name: reading for name, reading in wise.items() if not reading.is_stated}
    values = {name: sample[reading.value] for name, reading in wise.items()}
    real = {name: np.isin(column, real_magnitudes(column)) & (column < 30) for name, column in values.items()}
    signs = [
        f"most of {wise[name].value} is fainter than {_BEYOND_VEGA[name]}"
        for name in wise
        if is_usual(values[name][real[name]] > _BEYOND_VEGA[name], 0.75)
    ]
    if wise.keys() >= {"w1", "w2"}:
        both = real["w1"] & real["w2"]
        colour = values["w1"][both] - values["w2"][both]
        if is_usual((colour > -1) & (colour < -0.25), 0.5):
            signs.append("W1 - W2 is mostly below -0.25, bluer than a star")
    if "w2" in wise and wise["w2"].error is not None and not wise["w2"].is_ivar:
        error = sample[wise["w2"].error]
        measured = real["w2"] & (error > 0) & (error < 9)
        depth = depth_of(values["w2"][measured], error[measured])
        if is_usual(depth > _BEYOND_W2_DEPTH, 0.6):
            signs.append("W2 is fainter than WISE can measure so precisely")
    if signs:
        columns = ", ".join(str(reading.value) for reading in wise.values())
        raise AgnzError(
            f"{columns} are named as Vega magnitudes but look "
            f"like AB: {signs[0]}. Add --wise-system ab, or --wise-system vega if they are Vega"
        )


def check_wise_errors(reading: Reading, sample: Sample, others: set[str], *, has_quality: bool) -> None:
    """Stop where limits would be taken for detections, or the reverse: only the errors tell them apart.

    `others` are the columns known to belong to other measurements.
    """
    band, none = reading.band, f"{reading.band}_err=none to use typical errors"
    if reading.error is None:
        for name in sample.names:
            if name not in others and re.search(rf"(?i)(?=.*(err|sig|unc|(^|_)e_)).*{band}(?!\d)", name):
                raise AgnzError(
                    f"{name} may be the error of {reading.value}; add --column {band}_err={name}, or {none}"
                )
    elif band == "w1" and not (has_quality or reading.limit or (sample[reading.error] > 0).any()):
        magnitudes = real_magnitudes(sample[reading.value])
        if is_usual(magnitudes < _BRIGHTEST_W1_LIMIT, 0.5):
            raise AgnzError(
                f"{reading.error} holds no errors, which would make all of {reading.value} upper limits, "
                f"though most are too bright for that; add --column {none}"
            )


def depth_of(magnitude: Floats, error: Floats) -> Floats:
    """The 5-sigma limit that each measurement implies."""
    return magnitude - 2.5 * np.log10(5 * LN_FLUX_PER_MAG * error)


def is_usual(sign: Bools, share: float) -> bool:
    return len(sign) >= ENOUGH_ROWS and bool(sign.mean() > share)
