"""What a model wants from a catalogue, and what the user said about it."""

import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import TypedDict

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.photometry.bands import OPTICAL_SURVEYS, Band


@dataclass(frozen=True)
class Request:
    """The bands that a model can use.

    Attributes:
        aperture: "psf" or "model", where a file has both kinds of optical magnitude.
        point_sources: flag the rows that the file shows to be extended.
        required: bands without whose columns the model cannot run at all.
    """

    bands: tuple[Band, ...]
    aperture: str = "psf"
    deredden: bool = True
    point_sources: bool = False
    required: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)


_CHOICES = {
    "wise_system": ("vega", "ab"),
    "optical": (*OPTICAL_SURVEYS, "none"),
    "aperture": ("psf", "model"),
}


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as keywords of the functions that read a catalogue."""

    columns: Mapping[str, str]
    mapping_file: PathLike | None
    dereddened: bool
    ebv: float | str | None
    wise_system: str | None
    optical: str | None
    aperture: str | None
    assumed_error: float | None
    filters: Mapping[str, PathLike] | None
    frequency: float | None
    spectral_index: float | str | None
    missing_value: float | Sequence[float] | None
    nondetect_val: float | None


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not say for itself.

    Attributes:
        columns: {"w1": "MY_COL", "w1_err": "MY_ERR", "radio": "S:mJy", "u": "MAGS[0]", "w4": "none"}.
        mapping_file: TOML with any of these options, and a [columns] table. Options given here win.
        dereddened: the photometry is already corrected for Galactic dust.
        ebv: one E(B-V) for all rows, the name of a column, or "sfd" for the dustmaps package.
        wise_system: "vega" or "ab".
        optical: the survey behind columns that are named only by a letter, or "none" to leave them out.
        aperture: "psf" or "model", in place of the model's choice.
        assumed_error: in magnitudes, for values with no error, in place of the survey's typical one.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    mapping_file: PathLike | None = None
    dereddened: bool = False
    ebv: float | str | None = None
    wise_system: str | None = None
    optical: str | None = None
    aperture: str | None = None
    assumed_error: float | None = None
    filters: Mapping[str, PathLike] | None = None
    frequency: float | None = None
    spectral_index: float | str | None = None
    missing_value: float | Sequence[float] | None = None
    nondetect_val: float | None = None

    def __post_init__(self) -> None:
        columns = self.columns or {}
        if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns.values()):
            raise AgnzError(f'columns must map bands to column names, as in w1 = "MY_COL"; found {columns!r}')
        object.__setattr__(self, "columns", {str(key).strip().lower(): name for key, name in columns.items()})
        for option, choices in _CHOICES.items():
            if (given := getattr(self, option)) is not None:
                if str(given).lower() not in choices:
                    raise AgnzError(
                        f"--{option.replace('_', '-')} is {given!r}, not one of {', '.join(choices)}"
                    )
                object.__setattr__(self, option, given.lower())
        if not isinstance(self.dereddened, bool):
            raise AgnzError(f"dereddened must be true or false, not {self.dereddened!r}")
        if self.assumed_error is not None and not (_is_size(self.assumed_error) and self.assumed_error > 0):
            raise AgnzError(
                f"--assumed-error must be a positive number of magnitudes, not {self.assumed_error!r}"
            )
        if self.ebv is not None and not isinstance(self.ebv, str) and not _is_size(self.ebv):
            raise AgnzError(f"--ebv must be a number from 0 up, a column's name or sfd, not {self.ebv!r}")
        if self.dereddened and self.ebv is not None:
            raise AgnzError("--dereddened and --ebv contradict each other; give one of them")

    def with_mapping_file(self) -> ReadOptions:
        """These options laid over those of the mapping file."""
        if self.mapping_file is None:
            return self
        try:
            settings = tomllib.loads(Path(self.mapping_file).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise AgnzError(f"cannot read the mapping file {self.mapping_file}: {error}") from None
        options = [option.name for option in fields(self) if option.name != "mapping_file"]
        if unknown := settings.keys() - options:
            raise AgnzError(
                f"{self.mapping_file} sets {', '.join(sorted(unknown))}; the options are "
                f"{', '.join(options[1:])}, and bands belong under [columns]"
            )
        saved = ReadOptions(**settings)
        given = {name: getattr(self, name) for name in options}
        given = {name: value for name, value in given.items() if value is not None and value is not False}
        given["columns"] = {**saved.columns, **self.columns}
        return replace(saved, **given)


def _is_size(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf
