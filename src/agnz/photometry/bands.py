"""What agnz knows of each band."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.photometry.units import LN_FLUX_PER_MAG, UNIT_WORDS


@dataclass(frozen=True)
class Band:
    """A filter, or with `is_feature` any other number that a model uses as it stands.

    Attributes:
        ab_offset: AB minus Vega, where catalogues quote Vega magnitudes; else 0.
        dust: A / E(B-V), with E(B-V) on the scale of Schlegel et al. 1998.
        softening: b of the survey's asinh magnitudes, in nanomaggies; 0 for ordinary ones.
        noise, floor: a typical error is the quadrature sum of `noise` (AB nanomaggies) and `floor` x flux.
        saturation: the catalogue magnitude at which point sources begin to saturate.
        column, error_column, unit: where a declared band is, and one of `UNIT_WORDS`.
        assumed_error: used where a row has no error; in magnitudes, or a feature's own unit.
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

    def __post_init__(self) -> None:
        for field in fields(self):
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

    @property
    def is_known(self) -> bool:
        """Whether this is one of `BANDS`, and no declared band that only shares its name."""
        return self.name in BANDS and self.softening == BANDS[self.name].softening and not self.is_feature

    @property
    def is_dust_sensitive(self) -> bool:
        """Optical and ultraviolet bands, in which dust cannot be left uncorrected in silence."""
        return self.dust > 1.0 and not self.name.startswith("ukidss")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, settings: dict[str, Any]) -> Band:
        known = [field.name for field in fields(cls)]
        if not isinstance(settings, dict) or "name" not in settings or settings.keys() - known:
            raise AgnzError(f"a band has a name and may set {', '.join(known[1:])}; found {settings!r}")
        return cls(**settings)


def _survey(prefix: str, letters: str, floor: float, **columns: tuple[float, ...]) -> list[Band]:
    rows = [{key: values[place] for key, values in columns.items()} for place in range(len(letters))]
    return [
        Band.from_dict({"name": prefix + letter, "floor": floor, **row})
        for letter, row in zip(letters, rows, strict=True)
    ]


_KNOWN = [
    *_survey(
        "",
        "ugriz",
        0.02,
        dust=(5.155, 3.793, 2.751, 2.086, 1.479),
        softening=(0.14, 0.09, 0.12, 0.18, 0.74),
        noise=(0.28, 0.13, 0.18, 0.26, 0.95),
        saturation=(12.0, 14.0, 14.0, 13.8, 12.3),
    ),
    Band("nuv", dust=8.18, noise=0.25),
    Band("fuv", dust=8.29, noise=0.2),
    *_survey(
        "ukidss_",
        "yjhk",
        0.02,
        ab_offset=(0.634, 0.938, 1.379, 1.900),
        dust=(1.259, 0.920, 0.597, 0.369),
        noise=(1.4, 1.9, 3.0, 3.5),
    ),
    *_survey(
        "w",
        "1234",
        0.02,
        ab_offset=(2.699, 3.339, 5.174, 6.620),
        dust=(0.184, 0.113, 0.0241, 0.0091),
        noise=(1.5, 3.2, 38.0, 290.0),
        saturation=(8.1, 6.7, 3.8, -0.4),
    ),
    Band("radio"),
    *_survey(
        "ps1_", "grizy", 0.02, dust=(3.172, 2.271, 1.682, 1.322, 1.087), noise=(0.1, 0.1, 0.12, 0.24, 0.6)
    ),
    *_survey(
        "decam_", "grizy", 0.02, dust=(3.214, 2.165, 1.592, 1.211, 1.064), noise=(0.04, 0.06, 0.1, 0.15, 0.5)
    ),
    *_survey(
        "lsst_",
        "ugrizy",
        0.01,
        dust=(4.145, 3.237, 2.273, 1.684, 1.323, 1.088),
        noise=(0.007, 0.002, 0.002, 0.004, 0.007, 0.02),
    ),
]
BANDS = {band.name: band for band in _KNOWN}
SDSS = ("u", "g", "r", "i", "z")
WISE = ("w1", "w2", "w3", "w4")

# Each optical survey's bands by letter: the same letters name different filters.
OPTICAL_SURVEYS = {"sdss": {letter: letter for letter in SDSS}} | {
    survey: {name[-1]: name for name in BANDS if name.startswith(survey)}
    for survey in ("ps1", "decam", "lsst")
}


def typical_error(band: Band | str, flux: ArrayLike) -> Floats:
    """The error that the survey usually gives for fluxes in AB nanomaggies, or the band's stated one."""
    band = BANDS[band] if isinstance(band, str) else band
    size = np.abs(np.asarray(flux, np.float64))
    if band.is_feature:
        return np.full(size.shape, band.assumed_error or 0.0)
    if band.assumed_error is not None:
        return LN_FLUX_PER_MAG * band.assumed_error * np.hypot(size, 2 * band.softening)
    return np.sqrt(band.noise**2 + (band.floor * size) ** 2)
