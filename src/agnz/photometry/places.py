"""Finding columns by loosely spelt names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Floats
from agnz.core.columns import description_of, floats, is_text, is_vector, matches, unit_of, whole
from agnz.core.errors import AgnzError

_NOT_A_ROW_OF_NUMBERS = -1
_NULL_WORD = r"\s*(?i:|[+-]?nan|null|none|na|n/a|#n/a|<na>|indef|missing|masked|-+|\.+|\*+|\?|\\n)\s*"


@cache
def simplify(name: str) -> str:
    """A name in lower case, without punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


class Place(NamedTuple):
    """A column, or one element of a vector column."""

    column: str
    element: int | None = None

    def __str__(self) -> str:
        return self.column if self.element is None else f"{self.column}[{self.element}]"


def _numbers_of(column: pa.ChunkedArray) -> Floats:
    """A cell of text that is neither a number nor a word for null is infinite, and so flagged as bad."""
    numbers = floats(column)
    if is_text((cells := whole(column)).type):
        numbers[np.isnan(numbers) & (floats(matches(cells.cast(pa.string()), _NULL_WORD)) == 0)] = np.inf
    return numbers


class Numbers:
    """A table's columns as floats, each converted once. The arrays are shared, so do not write to them."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._converted: dict[str, Floats] = {}

    def __getitem__(self, place: Place) -> Floats:
        if place.column not in self._converted:
            self._converted[place.column] = np.ascontiguousarray(_numbers_of(self.column(place.column)).T)
        values = self._converted[place.column]
        if place.element is None:
            return values
        # A chunk of empty lists has no width.
        return values[place.element] if place.element < len(values) else np.full(len(self.table), np.nan)

    def is_text(self, column: str) -> bool:
        return is_text(whole(self.column(column)).type)

    def column(self, name: str) -> pa.ChunkedArray:
        places = self.table.schema.get_all_field_indices(name)
        if len(places) != 1:
            raise AgnzError(f"the table has {len(places)} columns named {name}, and must have exactly one")
        return self.table.column(places[0])


class Sample(Numbers):
    """The first rows of a catalogue, from which its columns are recognised."""

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table)
        self.names: list[str] = table.schema.names
        self._by_simple_name = defaultdict(list)
        for name in self.names:
            self._by_simple_name[simplify(name)].append(name)

    def namesakes(self, name: str) -> list[str]:
        """Every column that is spelt like `name`, give or take case and punctuation."""
        return self._by_simple_name.get(simplify(name), [])

    def first(self, names: Iterable[str]) -> str | None:
        return next((found[0] for name in names if (found := self.namesakes(name))), None)

    def unit(self, column: str) -> str | None:
        return unit_of(self.table.schema.field(self.names.index(column)))

    def description(self, column: str) -> str:
        return description_of(self.table.schema.field(self.names.index(column))) or ""

    def vector(self, name: str, width: int) -> list[Place]:
        """The elements of a vector column, or the numbered columns that a text file splits it into."""
        if (column := self.first([name])) and self.width(column) == width:
            return [Place(column, element) for element in range(width)]
        numbered = [self.first([f"{name}_{number}"]) for number in range(width + 1)]
        is_whole = all(numbered[1:-1]) and bool(numbered[0]) != bool(numbered[-1])
        return [Place(column) for column in numbered if column] if is_whole else []

    def width(self, column: str) -> int | None:
        """The length of a vector column; None for one that holds a single value a row."""
        kind = self.table.schema.types[self.names.index(column)]
        if not is_vector(kind):
            return None
        if is_vector(kind.value_type):
            return _NOT_A_ROW_OF_NUMBERS
        return getattr(kind, "list_size", None) or len(self[Place(column)]) or 5

    def locate(self, text: str) -> Place:
        """The place that a user wrote as `NAME` or `NAME[2]`."""
        element = None
        if text not in self.names and (indexed := re.fullmatch(r"(.+)\[(\d{1,9})\]", text)):
            text, element = indexed[1], int(indexed[2])
        found = [text] if text in self.names else self.namesakes(text)
        if len(found) != 1:
            similar = found or get_close_matches(text, self.names)
            hint = f"; did you mean {' or '.join(similar)}?" if similar else f"; it has {self.listing()}"
            raise AgnzError(f"the table has no column named {text}{hint}")
        width = self.width(found[0])
        if width == _NOT_A_ROW_OF_NUMBERS:
            raise AgnzError(f"{text} holds a matrix in each row; name a column of numbers")
        if width and element is None:
            raise AgnzError(f"{text} holds {width} values a row; choose one, from {text}[0] up")
        if element is not None and element >= (width or 0):
            raise AgnzError(f"{text} holds {width or 1} value(s) a row, so it has no element {element}")
        return Place(found[0], element)

    def listing(self, most: int = 12) -> str:
        rest = f" and {len(self.names) - most} more" if len(self.names) > most else ""
        return ", ".join(self.names[:most]) + rest
