"""What to train, and how: set by option, or in a TOML file."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.mixture.gaussians import MAX_COMPONENTS
from agnz.photometry import BANDS, Band

METHODS = ("mixture", "xdqsoz")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `agnz.train`; the training page of the manual describes each."""

    method: str = "mixture"
    name: str = "trained"
    description: str = ""
    credit: str = ""
    bands: Sequence[str | Band] | None = None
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
            if not holds:
                raise AgnzError(f"{name} must be {what}, not {getattr(self, name)!r}")

        def is_between(value: Any, low: float, high: float, kind: Any = int | float) -> bool:
            return isinstance(value, kind) and low <= value <= high

        def are_texts(values: Any, kind: Any = str) -> bool:
            return (
                isinstance(values, list | tuple)
                and len(values) > 0
                and all(isinstance(v, kind) for v in values)
            )

        require("method", self.method in METHODS, " or ".join(METHODS))
        for name in ("name", "description", "credit", "z_column", "class_column", "weight_column"):
            require(
                name, isinstance(getattr(self, name), str if "column" not in name else str | None), "text"
            )
        require("bands", self.bands is None or are_texts(self.bands, str | Band), "a list of names")
        sizes = self.components.values() if isinstance(self.components, Mapping) else [self.components]
        is_sized = self.components is None or all(is_between(size, 1, MAX_COMPONENTS, int) for size in sizes)
        require("components", is_sized, f"from 1 to {MAX_COMPONENTS}")
        require("members", self.members is None or is_between(self.members, 1, 64, int), "from 1 to 64")
        require("seed", is_between(self.seed, 0, 2**63, int), "a whole number from 0 up")
        require("focus", is_between(self.focus, 0, 0.99), "from 0 to 0.99")
        require("effort", is_between(self.effort, 0.01, 100), "from 0.01 to 100")
        require("z_offset", is_between(self.z_offset, 1e-4, 100), "from 0.0001 to 100")
        require("z_max", self.z_max is None or is_between(self.z_max, 1e-3, 100), "from 0.001 to 100")
        are_weights = are_texts(self.weights, int | float) and all(
            is_between(w, 1e-9, 1e9) for w in self.weights or ()
        )
        require("weights", self.weights is None or are_weights, "a positive number for each table")
        are_labels = isinstance(self.labels, Mapping) and all(map(are_texts, self.labels.values()))
        require("labels", are_labels, 'a list of classes for each label, as in GALAXY = ["LERG", "HERG"]')
        counts = self.number_counts
        are_counts = counts is None or (isinstance(counts, Mapping) and isinstance(counts.get("band"), str))
        require(
            "number_counts",
            are_counts,
            'a band and a table for each class, as in band = "i", qso = "qso.csv"',
        )


OPTIONS = tuple(option.name for option in fields(Recipe))


def read_recipe(source: PathLike) -> dict[str, Any]:
    """The options of a TOML file, or of the built-in recipe `xdqsoz`. Paths are relative to the file."""
    if source in METHODS:
        return {"method": source}
    path = Path(source)
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AgnzError(
            f"the recipe {source} is neither xdqsoz nor a TOML file that can be read: {error}"
        ) from None
    if isinstance(settings.get("bands"), list):
        settings["bands"] = [
            _band(entry) if isinstance(entry, dict) else entry for entry in settings["bands"]
        ]
    if isinstance(settings.get("redshift_prior"), str):
        settings["redshift_prior"] = path.parent / settings["redshift_prior"]
    if isinstance(counts := settings.get("number_counts"), dict):
        counts.update({name: path.parent / str(file) for name, file in counts.items() if name != "band"})
    return settings


def _band(entry: dict[str, Any]) -> Band:
    """A declared band; one that agnz knows keeps the properties that the entry leaves out."""
    known = BANDS.get(str(entry.get("name")))
    return Band.from_dict((known.to_dict() if known else {}) | entry)
