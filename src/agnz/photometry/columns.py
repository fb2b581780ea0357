"""A table's columns: found by loosely spelt names, and read as numbers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agnz.catalogue import sample_rows
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import (
    description_of,
    floats,
    is_text,
    is_vector,
    matches,
    require_column,
    unit_of,
    whole,
)
from agnz.core.errors import AgnzError
from agnz.photometry.units import is_blank_unit, real_magnitudes

# Fewer odd rows than this are odd sources, to be flagged by the model, and no sign of a wrong column.
ENOUGH_ROWS = 5
_HIGHEST_REDSHIFT = 8.0
# A longer name is no band's, and would be slow to search.
_LONGEST_NAME = 200
_MATRIX = -1
_NULL_WORD = r"\s*(?i:|[+-]?nan|null|none|na|n/a|#n/a|<na>|indef|missing|masked|-+|\.+|\*+|\?|\\n)\s*"


@lru_cache(maxsize=1 << 16)
def simplify(name: str) -> str:
    """A name in lower case, without punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


class Place(NamedTuple):
    """A column, or one element of a vector column."""

    column: str
    element: int | None = None

    def __str__(self) -> str:
        return self.column if self.element is None else f"{self.column}[{self.element}]"


class Numbers:
    """A table's columns as floats, each converted once. The arrays are shared, so do not write to them."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self.schema = table, table.schema
        self._converted: dict[str, Floats] = {}
        self._encoded: dict[str, tuple[list[str], Ints]] = {}

    @property
    def table(self) -> pa.Table:
        return self._table

    def __getitem__(self, place: Place) -> Floats:
        """Text that is neither a number nor a word for null is infinite, and so flagged as bad."""
        if place.column not in self._converted:
            cells = self.cells(place.column)
            numbers = floats(cells)
            if is_text(cells.type):
                is_word = floats(matches(cells.cast(pa.string()), _NULL_WORD)) == 0
                numbers[np.isnan(numbers) & is_word] = -np.inf
            self._converted[place.column] = numbers.T.copy() if numbers.ndim > 1 else numbers
        values = self._converted[place.column]
        if place.element is None:
            return values
        # A chunk of empty lists has no width.
        return values[place.element] if place.element < len(values) else np.full(len(self.table), np.nan)

    def cells(self, column: str) -> pa.Array:
        found = self.schema.get_all_field_indices(column)
        if len(found) != 1:
            raise AgnzError(f"the table has {len(found)} columns named {column}, and must have exactly one")
        return whole(self.table.column(found[0]))

    def holds_text(self, column: str) -> bool:
        kind = self.schema.field(self.schema.get_all_field_indices(column)[0]).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return is_text(kind) or kind in (pa.binary(), pa.large_binary())

    def words(self, column: str) -> tuple[list[str], Ints]:
        """The distinct cells of a column of text, trimmed and in capitals, and which of them each row has."""
        if column not in self._encoded:
            coded = self.cells(column).cast(pa.string()).dictionary_encode(null_encoding="encode")
            words = [(word or "").strip().upper() for word in coded.dictionary.to_pylist()]
            self._encoded[column] = words, floats(coded.indices).astype(np.intp)
        return self._encoded[column]

    def translate(self, column: str, meaning: Callable[[str], float]) -> Floats:
        """The `meaning` of each cell of text, worked out once for each of its `words`."""
        words, codes = self.words(column)
        return np.array([meaning(word) for word in words], float)[codes]


class Sample(Numbers):
    """A catalogue's names and units, and, drawn only if they are asked for, some of its rows.

    `answers` records those of `holds_magnitudes`, which in a table of a few rows draws no sample.
    """

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table)
        self.names = [name for name in self.schema.names if len(name) <= _LONGEST_NAME]
        self.has_enough_rows = len(table) >= ENOUGH_ROWS
        self.answers: dict[tuple[str, bool], bool] = {}
        self._fields = {field.name: field for field in self.schema}
        self._by_simple_name = defaultdict(list)
        for name in self.names:
            self._by_simple_name[self.simple_name(name)].append(name)

    @cached_property
    def table(self) -> pa.Table:
        return sample_rows(self._table)

    @property
    def rows_were_read(self) -> bool:
        return "table" in vars(self)

    def holds_magnitudes(self, column: str, if_empty: bool) -> bool:
        """Whether a column with a bare letter for its name is a band, and no redshift, radius or pixel."""
        if not is_blank_unit(unit := self.unit(column)):
            return any(word in str(unit).lower() for word in ("mag", "jy", "mgy"))
        rows = self if self.has_enough_rows else Numbers(self._table)
        answer, magnitudes = if_empty, real_magnitudes(rows[Place(column)])
        if len(magnitudes):
            answer = bool(_HIGHEST_REDSHIFT < np.median(magnitudes) < 35 and np.mean(magnitudes < 35) > 0.7)
        self.answers[column, if_empty] = answer
        return answer

    def stem(self, column: str) -> str:
        """A name without the unit that it may end in, as in `w1mpro [mag]`."""
        name = column.strip()
        return re.sub(r"(?<=\w)\s*[(\[][^(\[]*[)\]]$", "", name) if self.unit(column) else name

    def simple_name(self, column: str) -> str:
        return simplify(self.stem(column))

    def namesakes(self, name: str) -> list[str]:
        """Every column that is spelt like `name`, give or take case and punctuation."""
        return self._by_simple_name.get(simplify(name), [])

    def first(self, names: Iterable[str]) -> str | None:
        return next((found[0] for name in names if (found := self.namesakes(name))), None)

    def scalars(self, names: Iterable[str], affixes: Iterable[str] = ("{}",)) -> list[str]:
        """The columns of single values under any of these names, with any of a join's affixes."""
        affixes = tuple(affixes)
        found = (self.namesakes(affix.replace("{}", name)) for name in names for affix in affixes)
        # VizieR's e_X is the error of X, and no `ex`; e_B-V is the error of a colour.
        return [
            column
            for columns in found
            for column in columns
            if not self.width(column) and not (column.startswith("e_") and column[2:] in self._fields)
        ]

    def unit(self, column: str) -> str | None:
        return unit_of(self._fields[column])

    def description(self, column: str) -> str:
        return description_of(self._fields[column]) or ""

    def vector(self, name: str, width: int) -> list[Place]:
        """The elements of a vector column, or the numbered columns that a text file splits it into."""
        if (column := self.first([name])) and self.width(column) == width:
            return [Place(column, element) for element in range(width)]
        numbered = [self.first([f"{name}_{number}"]) for number in range(width + 1)]
        is_whole = all(numbered[1:-1]) and bool(numbered[0]) != bool(numbered[-1])
        return [Place(column) for column in numbered if column] if is_whole else []

    def width(self, column: str) -> int | None:
        """The length of a vector column; None for one that holds a single value a row."""
        kind = self._fields[column].type
        if not is_vector(kind):
            return None
        if is_vector(kind.value_type):
            return _MATRIX
        return getattr(kind, "list_size", None) or len(self[Place(column)]) or 5

    def locate(self, text: str) -> Place:
        """The place that a user wrote as `NAME` or `NAME[2]`."""
        element = None
        if text not in self._fields and (indexed := re.fullmatch(r"(.+)\[(\d{1,9})\]", text)):
            text, element = indexed[1], int(indexed[2])
        similar = self.namesakes(text)
        column = (
            similar[0] if len(similar) == 1 and text not in self._fields else require_column(self.names, text)
        )
        width = self.width(column)
        if width == _MATRIX:
            raise AgnzError(f"{text} holds a matrix in each row; name a column of numbers")
        if width and element is None:
            raise AgnzError(f"{text} holds {width} values a row; choose one, from {text}[0] up")
        if element is not None and element >= (width or 0):
            raise AgnzError(f"{text} holds {width or 1} value(s) a row, so it has no element {element}")
        return Place(column, element)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Distinct names between commas."""
    words = list(dict.fromkeys(map(str, names)))
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")
