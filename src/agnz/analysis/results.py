"""What every analysis hands back: figures as JSON-able data, and as tables for a terminal or a notebook."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, is_dataclass
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from agnz.catalogue import to_astropy
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from astropy.table import Table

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

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = f"<thead>{line(self.headers, 'th')}</thead>" if any(self.headers) else ""
        body = "".join(line(row, "td") for row in self.rows)
        return f"<table><caption>{escape(self.title)}</caption>{head}<tbody>{body}</tbody></table>"


class Summary(ABC):
    """The base of the results, which are dataclasses. `print` and notebooks show their tables."""

    notes: list[str]

    @abstractmethod
    def tables(self) -> list[TextTable]:
        """The figures as the command line prints them."""

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for `json.dump`; NaN becomes None."""
        return {"format_version": FORMAT_VERSION, **_plain(self)}

    def __str__(self) -> str:
        return "\n\n".join([*(f"{table.title}\n{table.markdown()}" for table in self.tables()), *self.notes])

    def _repr_html_(self) -> str:
        notes = (f"<p>{escape(note)}</p>" for note in self.notes)
        return "\n".join([*(table._repr_html_() for table in self.tables()), *notes])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class TabularResult:
    """A result that has rows as well as totals."""

    #: None where the rows went to a file.
    arrow: pa.Table | None = field(repr=False, kw_only=True)

    @property
    def table(self) -> Table:
        """The rows, as an Astropy table."""
        if self.arrow is None:
            raise AgnzError("the rows were not kept in memory; read them from the output file")
        return to_astropy(self.arrow)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        names = [field.name for field in fields(value) if field.repr]
        return {
            name: _plain(getattr(value, name)) for name in (*names, *getattr(value, "properties_in_json", ()))
        }
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float, digits: int = 3, error: float | None = None) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.{digits}f}" + ("" if error is None else f" +- {error:,.{digits}f}")


def percent(fraction: float, error: float | None = None) -> str:
    if not math.isfinite(fraction):
        return "-"
    return f"{fraction:.1%}" + ("" if error is None else f" +- {100 * error:.1f}")


def range_label(name: str, lower: float, upper: float) -> str:
    """Such as `0.4 <= z < 1`; an infinite end is left out."""
    if math.isinf(lower):
        return f"any {name}" if math.isinf(upper) else f"{name} < {upper:g}"
    return f"{name} >= {lower:g}" if math.isinf(upper) else f"{lower:g} <= {name} < {upper:g}"
