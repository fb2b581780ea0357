"""What a user can say about a match."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.crossmatch.units import factor

# progress(description, total) gives a context whose value is called with each count of rows done.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


@contextmanager
def no_progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    yield lambda count: None


_UNITS = {"radius": "arcsec", "position_error": "arcsec", "size": "arcsec", "frequency": "MHz"}
_RANGES = {
    "radius": (0.001, 600),
    "min_probability": (0, 1),
    "min_snr": (0, 1e6),
    "frequency": (1, 1e6),
    "spectral_index": (-5, 5),
    "chunk_rows": (1, 100_000),
    "timeout": (0.01, 86_400),
    "retries": (0, 20),
}


@dataclass(frozen=True, kw_only=True)
class MatchOptions:
    """The options of `agnz match`, with `_` for `-`. Bare angles are arcsec, and frequencies MHz."""

    method: Literal["likelihood", "nearest"] | None = None  # None: nearest if there is a radius
    radius: float | None = None
    min_probability: float = 0.5
    min_snr: float | None = None
    snr_bands: Sequence[str] | None = None

    hdu: int | str | None = None
    ra: str | None = None
    dec: str | None = None
    position_error: float | str | Sequence[str] | None = None
    error_unit: str | None = None
    size: float | str | None = None
    size_unit: str | None = None
    flux: str | None = None
    flux_unit: str | None = None
    frequency: float | None = None
    spectral_index: float = -0.7

    reference_ra: str | None = None
    reference_dec: str | None = None
    magnitude: str | None = None
    keep: Sequence[str] | None = None
    depth: Mapping[str, float] = field(default_factory=dict)

    table: str | None = None
    cache: PathLike | None = None
    chunk_rows: int = 2000
    timeout: float = 300.0
    retries: int = 4

    def __post_init__(self) -> None:
        if self.method not in (None, "likelihood", "nearest"):
            raise AgnzError(f"--method is likelihood or nearest, not {self.method!r}")
        for name, unit in _UNITS.items():
            if hasattr(value := getattr(self, name), "unit"):
                object.__setattr__(
                    self, name, value.value * factor(str(value.unit), unit, column=name, remedy="change it")
                )
        for name in "keep", "snr_bands":
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
                raise AgnzError(
                    f"--{name.replace('_', '-')} takes a number from {low:,.10g} to {high:,.10g} "
                    f"(angles in arcsec, frequencies in MHz), not {value}"
                )
        if self.snr_bands is not None and self.min_snr is None:
            raise AgnzError("--snr-bands needs --min-snr")
        if not all(map(math.isfinite, self.depth.values())):
            raise AgnzError(f"--depth takes magnitudes, such as w1=16.9, not {dict(self.depth)}")

    @property
    def by_distance(self) -> bool:
        """Whether the nearest source is taken, rather than the likeliest."""
        return self.method == "nearest" or (self.method is None and self.radius is not None)
