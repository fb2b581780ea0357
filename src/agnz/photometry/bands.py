"""What agnz knows of each band."""

import dataclasses
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.photometry.filters import effective_wavelength, library_curve
from agnz.photometry.surveys import OWNERS, SURVEYS
from agnz.photometry.units import LN_FLUX_PER_MAG, UNIT_WORDS


@dataclass(frozen=True)
class Band:
    """A filter, or with `is_feature` any other number that a model uses as it stands.

    Attributes
    ----------
    ab_offset
        AB minus Vega, where catalogues quote Vega magnitudes; else 0.
    dust
        A / E(B-V), with E(B-V) on the scale of Schlegel et al. 1998.
    softening
        b of the survey's asinh magnitudes, in nanomaggies; 0 for ordinary ones.
    noise, floor
        A typical error is the quadrature sum of `noise` (AB nanomaggies) and `floor` x flux.
    saturation
        The catalogue magnitude at which point sources begin to saturate.
    column, error_column, unit
        Where a declared band is, and its unit: "ab", "vega", "mJy" and so on.
    assumed_error
        Used where a row has no error; in magnitudes, or a feature's own unit.
    curve
        The wavelengths in Angstrom and the response of a filter that the user gave.
    """

    name: str
    ab_offset: float = 0.0
    dust: float = 0.0
    softening: float = 0.0
    noise: float = 0.0
    floor: float = 0.05
    saturation: float | None = None
    column: str | None = None
    error_column: str | None = None
    unit: str | None = None
    assumed_error: float | None = None
    is_feature: bool = False
    curve: tuple[tuple[float, ...], tuple[float, ...]] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.curve is not None:
            object.__setattr__(self, "curve", tuple(tuple(map(float, part)) for part in self.curve))
        for field in fields(self)[:-1]:
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.name in ("name", "column", "error_column", "unit"):
                valid = isinstance(value, str) and bool(value)
            else:
                may_be_negative = field.name in ("ab_offset", "saturation")
                valid = isinstance(value, int | float) and math.isfinite(value)
                valid = valid and (may_be_negative or value >= 0)
            if not valid:
                raise AgnzError(f"band {self.name}: {value!r} is not a valid {field.name}")
        if self.unit is not None and self.unit.lower() not in UNIT_WORDS:
            raise AgnzError(
                f"band {self.name}: the unit is {self.unit!r}, not one of {', '.join(UNIT_WORDS)}"
            )

    @cached_property
    def is_known(self) -> bool:
        """Whether this is one of `BANDS`, and no declared band that only shares its name."""
        known = BANDS.get(self.name)
        if known is None or self.curve or (self.column and self.dust != known.dust):
            return False
        return (self.softening, self.is_feature) == (known.softening, known.is_feature)

    @property
    def survey(self) -> str | None:
        """The key in `SURVEYS` of the survey whose filter this is; None for a feature or a declared band."""
        return OWNERS[self.name].name if self.is_known and not self.is_feature else None

    @cached_property
    def wavelength(self) -> float | None:
        """The effective wavelength in Angstrom, where the filter is known."""
        if self.curve:
            return effective_wavelength(*filter_curve(self))
        return float(_FILTERS[self.name].wavelength) if self.survey else None

    @property
    def is_dust_sensitive(self) -> bool:
        """Optical and ultraviolet bands, in which dust cannot be left uncorrected in silence."""
        return self.dust > 1.0 and (self.wavelength or 0.0) < 1e4

    def to_dict(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in settings.items() if name != "curve" or value}

    @classmethod
    def from_dict(cls, settings: dict[str, Any]) -> Band:
        known = [field.name for field in fields(cls)]
        if not isinstance(settings, dict) or "name" not in settings or settings.keys() - known:
            raise AgnzError(f"a band has a name and may set {', '.join(known[1:])}; found {settings!r}")
        return cls(**settings)


_FILTERS = {entry.band: entry for survey in SURVEYS.values() for entry in survey.filters}
SPECTRAL_INDEX = "spectral_index"
BANDS = {
    name: Band(name, one.ab_offset, one.dust, one.softening, one.noise, OWNERS[name].floor, one.saturation)
    for name, one in _FILTERS.items()
} | {SPECTRAL_INDEX: Band(SPECTRAL_INDEX, is_feature=True)}
SDSS, WISE = SURVEYS["sdss"].bands, SURVEYS["wise"].bands


def noise_and_floor(band: Band) -> tuple[float, float]:
    """The constant part of a typical error, and the part in proportion to the flux."""
    if band.is_feature:
        return band.assumed_error or 0.0, 0.0
    if band.assumed_error is not None:
        share = LN_FLUX_PER_MAG * band.assumed_error
        return 2 * band.softening * share, share
    return band.noise, band.floor


def typical_error(band: Band | str, flux: ArrayLike) -> Floats:
    """The error that the survey usually gives for fluxes in AB nanomaggies, or the band's stated one."""
    noise, floor = noise_and_floor(BANDS[band] if isinstance(band, str) else band)
    return np.sqrt(noise**2 + (floor * np.asarray(flux, np.float64)) ** 2)


def filter_curve(band: Band | str) -> tuple[Floats, Floats]:
    """A band's wavelengths in Angstrom, and its response to photons at each, with a peak of 1."""
    band = BANDS.get(band, Band(band)) if isinstance(band, str) else band
    if band.curve:
        wavelength, response = map(np.array, band.curve)
    elif band.survey and (source := _FILTERS[band.name].curve):
        wavelength, response = library_curve(source)
    else:
        raise AgnzError(f"the band {band.name} has no filter curve")
    return wavelength, np.maximum(response, 0) / response.max()


def can_classify(band: Band) -> bool:
    """Whether a detection in this band says what a source is, as a radio flux or a feature does not."""
    return not (band.is_feature or (band.survey and OWNERS[band.name].is_auxiliary))
