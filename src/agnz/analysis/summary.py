"""What every analysis hands back: figures as JSON-able data, and as tables of text."""

import math
from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from agnz.analysis.statistics import Estimate

FORMAT_VERSION = 1


class TextTable(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.headers, ["---"] * len(self.headers), *self.rows]
        return "\n".join(
            "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
        )


class Summary(ABC):
    """The base of the results, which are dataclasses."""

    notes: list[str]

    @abstractmethod
    def tables(self) -> list[TextTable]:
        """The figures as the command line prints them."""

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for `json.dump`; NaN becomes None."""
        return {"format_version": FORMAT_VERSION, **_plain(self)}

    def __str__(self) -> str:
        return "\n\n".join([*(f"{table.title}\n{table.markdown()}" for table in self.tables()), *self.notes])


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value) if field.repr}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.{digits}f}" if math.isfinite(value) else "-"


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if math.isfinite(fraction) else "-"


def with_error(estimate: Estimate | None, *, as_percent: bool = False) -> str:
    if estimate is None or not math.isfinite(estimate.value):
        return "-"
    if as_percent:
        return f"{estimate.value:.1%} +- {100 * estimate.error:.1f}"
    return f"{estimate.value:.4f} +- {estimate.error:.4f}"


def range_label(name: str, lower: float, upper: float) -> str:
    """Such as `0.4 <= z < 1`; an infinite end is left out."""
    if math.isinf(lower):
        return f"any {name}" if math.isinf(upper) else f"{name} < {upper:g}"
    return f"{name} >= {lower:g}" if math.isinf(upper) else f"{lower:g} <= {name} < {upper:g}"
