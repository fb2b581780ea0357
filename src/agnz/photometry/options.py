"""What a model wants from a catalogue, and what the user said about it."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.photometry.bands import BANDS, Band
from agnz.photometry.filters import dust_coefficient, read_curve, vega_offset
from agnz.photometry.surveys import OPTICAL_SURVEYS, SURVEYS
from agnz.photometry.units import UNIT_CHOICES, UNIT_WORDS

RADIO_MHZ = (10.0, 100_000.0)
STEEPEST_INDEX = 4.0
# What may follow a band's name in `columns`, and the kind of column that it then names.
ERROR_ENDINGS = {"_err": "error", "_error": "error", "err": "error", "_ivar": "ivar"}
_FLAG_KEYS = {flag.key for survey in SURVEYS.values() for flag in survey.flags}
_SHAPE_KEYS = {shape.key for survey in SURVEYS.values() for shape in survey.shapes}
_OTHER_KEYS = ("ebv", "extinction", "ra", "dec", *sorted(_FLAG_KEYS | _SHAPE_KEYS))


@dataclass(frozen=True)
class Request:
    """The bands that a model can use.

    Attributes
    ----------
    aperture
        Which optical magnitudes: "psf" where there is a choice; "model", and never PSF ones; or "auto", which
        takes PSF ones unless the row is resolved and has another.
    allows_for_psf
        Under "model", take a band's PSF magnitudes if it has no others: see `ColumnMap.psf_bands`.
    point_sources
        Flag the rows that the file shows to be extended.
    required
        Bands without whose columns the model cannot run at all.
    with_context
        Fill `Photometry.context`.
    sparse
        Leave the bands that a table lacks out of its `Photometry`, in place of filling them with NaN.
    remembered
        `ColumnMap.remembered` of each table that the model was trained on.
    """

    bands: tuple[Band, ...]
    aperture: str = "psf"
    deredden: bool = True
    point_sources: bool = False
    required: tuple[str, ...] = ()
    with_context: bool = True
    sparse: bool = False
    allows_for_psf: bool = False
    remembered: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)

    def __post_init__(self) -> None:
        for record in self.remembered:
            if not all(isinstance(record.get(part), Mapping) for part in ("columns", "options")):
                raise AgnzError("the record of how the training table was read is damaged")
            if unknown := record["options"].keys() - _REMEMBERED:
                raise AgnzError(f"the training table was read with an unknown option, {min(unknown)}")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    @cached_property
    def by_name(self) -> dict[str, Band]:
        return dict(zip(self.names, self.bands, strict=True))


_CHOICES = {
    "wise_system": ("vega", "ab"),
    "optical": (*OPTICAL_SURVEYS, "none"),
    "aperture": ("psf", "model", "auto"),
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


# A model file can hold these. It holds no path, which would have its user's files opened.
_REMEMBERED = ReadKeywords.__optional_keys__ - {"filters", "mapping_file"}


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not say for itself.

    Attributes
    ----------
    columns
        Such as {"w1": "MY_COL", "w1_err": "MY_ERR", "radio": "S:mJy", "u": "MAGS[0]", "w4": "none"}.
        A survey's name sets the unit of all its bands, or leaves them out: {"vista": "ab", "gaia": "none"}.
    mapping_file
        TOML with any of these options, and a [columns] table. Options given here win.
    dereddened
        The photometry is already corrected for Galactic dust.
    ebv
        One E(B-V) for all rows, the name of a column, or "sfd" for the dustmaps package.
    wise_system
        "vega" or "ab".
    optical
        The survey behind columns that are named only by a letter, or "none" to leave them out.
    aperture
        "psf", "model" or "auto", in place of the model's choice.
    assumed_error
        In magnitudes, for values with no error, in place of the survey's typical one.
    filters
        {name: file of wavelength and response}, for bands that agnz does not know.
    frequency
        That of the radio flux, in MHz.
    spectral_index
        Alpha in S ~ nu^alpha: one number for all rows, or the name of a column.
    missing_value
        One or more numbers that the file writes for no data.
    nondetect_val
        The magnitude that marks a non-detection, such as `inf` or `nan`. 99 always does.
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
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) is not None:
                word = _SURVEY_OF_ALIAS.get(str(given).lower(), str(given).lower())
                if word not in choices:
                    raise AgnzError(f"{option(name)} is {given!r}, not one of {', '.join(choices)}")
                object.__setattr__(self, name, word)
        for name, (is_valid, expected) in _RULES.items():
            if (given := getattr(self, name)) is not None and not is_valid(given):
                raise AgnzError(f"{option(name)} must be {expected}, not {given!r}")
        if self.dereddened and self.ebv is not None:
            raise AgnzError(
                f"{option('dereddened', True)} and {option('ebv')} contradict each other; give one"
            )

    @property
    def missing_values(self) -> tuple[float, ...]:
        return () if self.missing_value is None else tuple(map(float, np.atleast_1d(self.missing_value)))

    def leaves_out(self, *keys: str | None) -> bool:
        """Whether `columns` says none for any of these bands or surveys."""
        return any(self.columns.get((key or "").lower(), "").lower() == "none" for key in keys)

    def system_of(self, survey: str | None) -> str | None:
        keyword = survey and SURVEYS[survey].system_option
        return getattr(self, keyword) if keyword else None

    def check_keys(self, bands: Sequence[str]) -> None:
        """A mistyped key of `columns` must not pass in silence."""
        names = {*BANDS, *map(str.lower, bands)}
        for key, text in sorted(self.columns.items()):
            if key in SURVEYS and key not in names:
                if text.lower() not in (*UNIT_WORDS, "none"):
                    given = option("columns", {key: text})
                    raise AgnzError(f"{given} names a survey, so it takes none or {UNIT_CHOICES}")
            elif key not in _OTHER_KEYS and not any(key.removesuffix(end) in names for end in ERROR_ENDINGS):
                raise AgnzError(
                    f"{option('columns', {key: '...'})} names no band; use one of {', '.join(bands)}, "
                    f"alone or with _err or _ivar, or one of {', '.join(_OTHER_KEYS)}"
                )

    def to_remember(self) -> dict[str, Any]:
        """As JSON, what holds for another table with the same columns: no path, and no one field's E(B-V)."""
        kept = {name: value for name, value in self.given().items() if name in _REMEMBERED}
        if not isinstance(self.ebv, str):
            kept.pop("ebv", None)
        numbers = {
            name: float(value) for name, value in kept.items() if _is_number(value, -math.inf, math.inf)
        }
        return kept | numbers | ({"missing_value": list(self.missing_values)} if self.missing_values else {})

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        settings = {one.name: getattr(self, one.name) for one in fields(self)}
        is_empty = [name for name in ("columns", "filters", "dereddened") if not settings[name]]
        return {name: value for name, value in settings.items() if value is not None and name not in is_empty}

    def laid_over(self, settings: Mapping[str, Any]) -> ReadOptions:
        """These options, and `settings` where these say nothing."""
        below, given = ReadOptions(**settings), self.given()
        if given.keys() & {"ebv", "dereddened"}:
            below = replace(below, ebv=None, dereddened=False)
        for name in ("columns", "filters"):
            given[name] = {**(getattr(below, name) or {}), **given.get(name, {})}
        return replace(below, **given)

    def with_mapping_file(self) -> ReadOptions:
        """These options laid over those of the mapping file."""
        if self.mapping_file is None:
            return self
        path = Path(self.mapping_file)
        try:
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise AgnzError(f"cannot read the mapping file {path}: {error}") from None
        options = [one.name for one in fields(self) if one.name != "mapping_file"]
        if unknown := settings.keys() - options:
            raise AgnzError(
                f"{path} sets {', '.join(sorted(unknown))}; the options are "
                f"{', '.join(options[1:])}, and bands belong under [columns]"
            )
        if isinstance(settings.get("filters"), dict):
            settings["filters"] = {
                name: path.parent / str(file) for name, file in settings["filters"].items()
            }
        return replace(self, mapping_file=None).laid_over(settings)

    def filter_bands(self) -> tuple[Band, ...]:
        """A band for each of `filters`, with its curve and the dust coefficient that follows from that."""
        bands = []
        for name, path in (self.with_mapping_file().filters or {}).items():
            if name.lower() in (*BANDS, *SURVEYS) or not re.fullmatch(r"\w[\w.-]*", name):
                raise AgnzError(
                    f"a new filter cannot be named {name!r}; choose a word that is no known band or survey, "
                    f"and name its column, as in {option('columns', {'my_filter': 'COLUMN'})}"
                )
            wavelength, response = read_curve(path)
            offset, dust = vega_offset(wavelength, response), dust_coefficient(wavelength, response)
            bands.append(Band(name, offset, dust, curve=(tuple(wavelength), tuple(response))))
        return tuple(bands)


def _is_number(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high


_SURVEY_OF_ALIAS = {
    alias.replace("_", mark): name
    for name, survey in OPTICAL_SURVEYS.items()
    for alias in survey.aliases.split()
    for mark in "_-"
}
_RULES = {
    "dereddened": (lambda value: isinstance(value, bool), "true or false"),
    "assumed_error": (lambda value: _is_number(value, 1e-9, 1e9), "a positive number of magnitudes"),
    "ebv": (
        lambda value: isinstance(value, str) or _is_number(value, 0, 1e9),
        "a number from 0 up, a column's name or sfd",
    ),
    "frequency": (lambda value: _is_number(value, *RADIO_MHZ), "in MHz, from 10 to 100,000"),
    "spectral_index": (
        lambda value: isinstance(value, str) or _is_number(value, -STEEPEST_INDEX, STEEPEST_INDEX),
        "a column's name, or a number from -4 to 4",
    ),
    "missing_value": (
        lambda value: all(_is_number(one, -math.inf, math.inf) for one in np.ravel(np.array(value, object))),
        "one or more numbers",
    ),
    "nondetect_val": (lambda value: isinstance(value, Real), "a number, inf or nan"),
    "filters": (
        lambda value: (
            isinstance(value, Mapping)
            and all(isinstance(name, str) and isinstance(path, str | Path) for name, path in value.items())
        ),
        "a mapping of names to curve files",
    ),
}
