"""What to train, and how: set by option, or in a TOML file."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.mixture import MAX_COMPONENTS
from agnz.photometry import BANDS, Band, ReadOptions

METHODS = ("mixture", "xdqsoz")
_TEXTS = ("name", "description", "credit", "z_column", "class_column", "weight_column")
_RANGES: dict[str, tuple[type, float, float]] = {
    "members": (Integral, 1, 64),
    "seed": (Integral, 0, 2**63),
    "focus": (Real, 0, 0.99),
    "effort": (Real, 0.01, 100),
    "z_offset": (Real, 1e-4, 100),
    "z_max": (Real, 1e-3, 100),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `agnz.train`, which describes each, with their defaults."""

    method: str = "mixture"
    name: str = "trained"
    description: str = ""
    credit: str = ""
    bands: Sequence[str | Band | Mapping[str, Any]] | None = None
    z_column: str | None = None
    class_column: str | None = None
    weight_column: str | None = None
    weights: Sequence[float] | None = None
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    components: int | Mapping[str, int] | None = None
    members: int | None = None
    focus: float = 0.95
    effort: float = 1.0
    z_offset: float = 0.3
    z_max: float | None = None
    point_sources: bool = False
    class_fractions: Any = None
    redshift_prior: Any = None
    number_counts: Mapping[str, Any] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        def require(name: str, holds: bool, what: str) -> None:
            if not holds and (value := getattr(self, name)) is not None:
                raise AgnzError(f"{option(name).removesuffix('=')} must be {what}, not {value!r}")

        require("method", self.method in METHODS, " or ".join(METHODS))
        require("point_sources", isinstance(self.point_sources, bool), "true or false")
        for name in _TEXTS:
            require(name, isinstance(getattr(self, name), str), "text")
        for name, (kind, low, high) in _RANGES.items():
            what = f"a {'whole ' * (kind is Integral)}number from {low:g} to {high:g}"
            require(name, _is_list_of([getattr(self, name)], kind, (low, high)), what)
        require("bands", _is_list_of(self.bands, str | Band | Mapping), "a list of names or declarations")
        sizes = list(self.components.values()) if isinstance(self.components, Mapping) else [self.components]
        require(
            "components", _is_list_of(sizes, Integral, (1, MAX_COMPONENTS)), f"from 1 to {MAX_COMPONENTS}"
        )
        require("weights", _is_list_of(self.weights, Real, (1e-9, 1e9)), "a positive number for each table")
        require(
            "labels",
            isinstance(self.labels, Mapping) and all(_is_list_of(each, str) for each in self.labels.values()),
            'a list of classes for each label, as in GALAXY = ["LERG", "HERG"]',
        )
        require(
            "number_counts",
            isinstance(self.number_counts, Mapping) and isinstance(self.number_counts.get("band"), str),
            'a band and a table for each class, as in band = "i", qso = "qso.csv"',
        )
        if self.method == "xdqsoz" and self.class_fractions is not None:
            raise AgnzError("the xdqsoz recipe takes number counts, not class fractions")


def _is_list_of(values: Any, kind: Any, limits: tuple[float, float] | None = None) -> bool:
    if not isinstance(values, list | tuple) or not values:
        return False
    return all(
        isinstance(value, kind) and (not limits or limits[0] <= value <= limits[1]) for value in values
    )


def declared_band(entry: Mapping[str, Any]) -> Band:
    """A band that agnz knows keeps the properties that the entry leaves out."""
    known = BANDS.get(str(entry.get("name")))
    return Band.from_dict({**(known.to_dict() if known else {}), **entry})


def combine_options(
    source: PathLike | None, given: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[Recipe, ReadOptions]:
    """The options that are not None, laid over those of a recipe."""
    settings = {} if source is None else _read_recipe(source)
    own, others = ([each.name for each in fields(kind)] for kind in (Recipe, ReadOptions))
    if unknown := sorted(settings.keys() - {*own, *others} | reading.keys() - others):
        raise AgnzError(
            f"there is no option {', '.join(unknown)}; choose from {', '.join([*given, *others])}"
        )
    settings |= {name: value for name, value in {**given, **reading}.items() if value is not None}
    return (
        Recipe(**{name: settings[name] for name in own if name in settings}),
        ReadOptions(**{name: settings[name] for name in others if name in settings}),
    )


def _read_recipe(source: PathLike) -> dict[str, Any]:
    """Paths are relative to the file."""
    if source in METHODS:
        return {"method": source}
    path = Path(source)
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AgnzError(
            f"the recipe {source} is neither xdqsoz nor a TOML file that can be read: {error}"
        ) from None
    if isinstance(settings.get("redshift_prior"), str):
        settings["redshift_prior"] = path.parent / settings["redshift_prior"]
    if isinstance(counts := settings.get("number_counts"), dict):
        counts.update({name: path.parent / str(file) for name, file in counts.items() if name != "band"})
    return settings
