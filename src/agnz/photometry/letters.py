"""Optical columns that are named only by a letter: `g`, `gmag`, `flux_g`.

The letter does not say whose filter it is, and `z` may be a redshift, so these need evidence.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from agnz.photometry.bands import OPTICAL_SURVEYS
from agnz.photometry.conventions import ERROR_NAMES, LETTER_PATTERNS
from agnz.photometry.decoding import real_magnitudes
from agnz.photometry.places import Place, Sample
from agnz.photometry.plausibility import depth_of, is_usual
from agnz.photometry.recognition import Reading, with_companions
from agnz.photometry.units import is_blank_unit

HIGHEST_REDSHIFT = 8.0
# A magnitude past the 5-sigma depth of SDSS in r.
_BEYOND_SDSS = 24.0
_OTHER_UGRI = r"(?i)(?<![a-z])(cfht|megacam|kids|vst|omegacam|skymapper|smss|hsc|lsst|decam|s-?plus)"


@dataclass(frozen=True)
class Family:
    """Columns that differ only in their letter, each as a reading of the band of that name."""

    readings: dict[str, Reading]
    surveys: tuple[str, ...]  # those whose filters these could be
    is_sdss: bool = False  # without the user saying so

    @property
    def columns(self) -> str:
        return ", ".join(reading.value.column for reading in self.readings.values())

    def as_survey(self, survey: str) -> list[Reading]:
        bands = OPTICAL_SURVEYS[survey]
        return [
            replace(found, band=bands[letter]) for letter, found in self.readings.items() if letter in bands
        ]


def letter_families(sample: Sample, taken: set[str]) -> list[Family]:
    """The families among the columns that no convention has `taken`."""
    families = []
    for pattern, unit in LETTER_PATTERNS:
        has = {letter for letter in "ubvgrizyjx" if sample.namesakes(pattern.format(letter))}
        readings = {}
        # Beside a J, the Y is an infrared survey's; beside an x, it is a position.
        for letter in "ugriz" if has & set("jx") else "ugrizy":
            columns = [name for name in sample.namesakes(pattern.format(letter)) if name not in taken]
            columns = [name for name in columns if not sample.width(name)]
            if pattern == "{}" and (letter in "zy" or not has >= set("ugri")):
                columns = [name for name in columns if _could_be_band(sample, name, has >= set("gri"))]
            if len(columns) > 1:  # Gaia's Gmag beside gmag
                columns = [name for name in columns if name.islower()] or columns
            if columns:
                reading = Reading(letter, Place(columns[0]), unit, None, "letter", rivals=tuple(columns[1:]))
                # Beside a bare z, z_err is the error of that column.
                errors = [] if sample.namesakes(letter) else [name.format(letter) for name in ERROR_NAMES]
                readings[letter] = with_companions(replace(reading, is_loose=True), sample, errors)
        is_johnson = bool(has & set("bv")) and not has >= set("gr")
        surveys = [name for name, bands in OPTICAL_SURVEYS.items() if readings.keys() <= bands.keys()]
        if readings:
            # Of the surveys that agnz knows, only SDSS has u and no y. A v among them is SkyMapper's.
            is_sdss = readings.keys() >= set("ugri") and "sdss" in surveys and has & set("bv") != {"v"}
            is_sdss = is_sdss and "auto" not in pattern and not _points_elsewhere(readings["r"], sample)
            families.append(Family(readings, () if is_johnson else tuple(surveys), is_sdss))
    return families


def _points_elsewhere(r: Reading, sample: Sample) -> bool:
    """Whether the file names another survey with ugri filters, or its r band is too deep for SDSS."""
    texts = [*sample.names, sample.description(r.value.column)]
    if any(re.search(_OTHER_UGRI, text) for text in texts) and "sdss" not in texts[-1].lower():
        return True
    if r.unit != "mag" or sample.is_text(r.value.column):
        return False
    depths = magnitudes = sample[r.value]
    if r.error is not None and not r.is_ivar:
        with np.errstate(all="ignore"):
            depths = np.fmax(magnitudes, depth_of(magnitudes, sample[r.error]))
    depths = depths[np.isin(magnitudes, real_magnitudes(magnitudes)) & np.isfinite(depths)]
    return is_usual(depths > _BEYOND_SDSS, 0.5)


def _could_be_band(sample: Sample, column: str, if_empty: bool) -> bool:
    """Whether a bare letter is a band, and no redshift, radius or pixel position."""
    unit = sample.unit(column)
    if not is_blank_unit(unit):
        return any(word in str(unit).lower() for word in ("mag", "jy", "mgy"))
    values = sample[Place(column)]
    magnitudes = real_magnitudes(values)
    if not len(magnitudes):
        return if_empty and column.lower() != "y"
    return bool(HIGHEST_REDSHIFT < np.median(magnitudes) < 35 and np.mean(magnitudes < 35) > 0.7)
