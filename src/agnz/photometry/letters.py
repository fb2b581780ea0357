"""Optical columns that are named only by a letter: `g`, `gmag`, `flux_g`.

The letter does not say whose filter it is, and `z` may be a redshift, so these need evidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from agnz.photometry.bands import OPTICAL_SURVEYS
from agnz.photometry.conventions import ERROR_NAMES, LETTER_PATTERNS
from agnz.photometry.decoding import real_magnitudes
from agnz.photometry.places import Place, Sample
from agnz.photometry.recognition import Reading, with_companions
from agnz.photometry.units import is_blank_unit

HIGHEST_REDSHIFT = 8.0


@dataclass(frozen=True)
class Family:
    """Columns that differ only in their letter, each as a reading of the band of that name."""

    readings: dict[str, Reading]
    surveys: tuple[str, ...]  # those whose filters these could be

    @property
    def columns(self) -> str:
        return ", ".join(reading.value.column for reading in self.readings.values())

    @property
    def is_sdss(self) -> bool:
        """Of the surveys that agnz knows, only SDSS has u and no y."""
        return "sdss" in self.surveys and self.readings.keys() >= set("ugri")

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
            families.append(Family(readings, () if is_johnson else tuple(surveys)))
    return families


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
