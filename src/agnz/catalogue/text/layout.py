"""How a text file is laid out: its separator, columns, units and first row."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from agnz.catalogue import limits
from agnz.catalogue.editing import distinct_names, notes_on_repeats
from agnz.catalogue.part import Meta
from agnz.catalogue.text import formulas
from agnz.catalogue.text.cells import BLANKS, COMMA_NUMBER
from agnz.catalogue.text.header import Header, find_header
from agnz.catalogue.text.lines import (
    WHITESPACE,
    Line,
    first_lines,
    is_number,
    is_rule,
    is_units,
    is_word,
    usual_width,
)
from agnz.core.columns import from_numpy, make_field
from agnz.core.errors import AgnzError

_KEY_COLUMN = re.compile(r"(?i).*(?:id|name)|_?ra(?:[_j].*|deg)?")
_VIZIER_COLUMN = re.compile(r"#Column\t([^\t]+)\t[^\t]*\t([^\t]*)(?:\t\[ucd=(.*)\])?\s*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # Each column's name and unit, and its type where the file declares one; otherwise the null type.
    fields: dict[str, pa.Field]
    offset: int
    decimal_comma: bool = False
    # Nameless columns with nothing in them, which a separator at the end of each line leaves.
    unused: tuple[str, ...] = ()
    # Rows have names or positions, so one with every cell empty is a gap and not a source.
    has_key: bool = False
    # The places where a short row may be blank or have a word, going by the complete rows.
    wordy: frozenset[int] = frozenset()
    notes: list[str] = field(default_factory=list)
    meta: Meta = field(default_factory=dict)


def find_layout(path: Path) -> Layout:
    lines = first_lines(path)
    header = find_header(path, lines)
    if header is None:
        raise AgnzError(f"{path} has no header line; put the names of its columns above the first row")
    units, offset = _under(header, [line for line in lines if line.end > header.line.end])
    rows = [line.cells(header.delimiter) for line in lines if line.end > offset and not line.is_comment]
    width = max(usual_width(filter(any, rows)), len(header.names))
    limits.check_width(path, columns=width)
    columns = [[row[place] for row in rows if place < len(row) and row[place]] for place in range(width)]
    if any(columns[len(header.names) :]):
        raise AgnzError(f"{path} has {len(header.names)} names in its header but {width} cells in a row")
    given = formulas.unescape(from_numpy(header.names)).to_pylist() + [""] * (width - len(header.names))
    sample = dict(zip(distinct_names(given), columns, strict=True))
    unit_of = {
        name: unit.strip("[]()")
        for name, unit in zip(sample, units, strict=False)
        if unit not in (*BLANKS, "-")
    }
    described = {
        found[1]: found.groups()[1:] for line in lines if (found := _VIZIER_COLUMN.fullmatch(line.text))
    }
    return Layout(
        header.delimiter,
        {name: make_field(name, pa.null(), unit_of.get(name), *described.get(name, ())) for name in sample},
        offset,
        wordy=_without_numbers([row for row in rows if len(row) >= len(header.names) and any(row)], width),
        notes=notes_on_repeats(given),
        decimal_comma=_has_decimal_commas(path, header.delimiter, sample),
        unused=tuple(name for name, was in zip(sample, given, strict=True) if not (was or sample[name])),
        has_key=width > 1
        and any(_KEY_COLUMN.fullmatch(name) or any(map(is_word, sample[name])) for name in sample),
    )


def _under(header: Header, below: list[Line]) -> tuple[list[str], int]:
    """The units, and the offset of the first row."""
    units: list[str] = []
    offset = header.line.end
    for place, line in enumerate(below):
        cells = line.cells(header.delimiter)
        is_ruled_off = (
            place == 0 and len(below) > 1 and is_rule(below[1].text) and not any(map(is_number, cells))
        )
        if is_units(cells) or (is_ruled_off and not is_rule(line.text)):
            units = cells
            if header.delimiter == WHITESPACE and len(cells) != len(header.names):
                words = line.words_by_end()
                units = [words.get(end, "") for end in header.line.words_by_end()]
        elif not is_rule(line.text) and not (line.is_comment and len(cells) != len(header.names)):
            break
        offset = line.end
    return units, offset


def _without_numbers(rows: list[list[str]], width: int) -> frozenset[int]:
    numeric = {place for row in rows for place, cell in enumerate(row) if is_number(cell)}
    return frozenset(range(width if rows else 0)) - numeric


def _has_decimal_commas(path: Path, delimiter: str, sample: dict[str, list[str]]) -> bool:
    commas = {
        name: found
        for name, cells in sample.items()
        if (found := [cell for cell in cells if "," in cell and re.fullmatch(COMMA_NUMBER, cell)])
    }
    if len(commas) <= sum(
        any("." in cell and is_number(cell) for cell in cells) for cells in sample.values()
    ):
        return False
    could_be_thousands = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
    if delimiter != ";" and all(
        could_be_thousands.fullmatch(cell) for cells in commas.values() for cell in cells
    ):
        name, cells = next(iter(commas.items()))
        raise AgnzError(
            f"{path}: in column {name}, the comma of {cells[0]} could mark decimals or thousands; "
            "save the file with decimal points and no separator of thousands"
        )
    return True
