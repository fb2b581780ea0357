"""Which line of a text file is its header, and which separator splits it."""

from pathlib import Path
from typing import NamedTuple

from agnz.catalogue import limits
from agnz.catalogue.text.lines import WHITESPACE, Line, is_number, is_rule, is_units, is_word, usual_width

_DELIMITERS = ("\t", ";", ",", "|", WHITESPACE)


class Header(NamedTuple):
    line: Line
    names: list[str]
    delimiter: str


class _Row(NamedTuple):
    line: Line
    cells: list[str]


def find_header(path: Path, lines: list[Line]) -> Header | None:
    """Each separator is tried, and the one that explains the most lines is kept."""
    body = [line for line in lines if not line.is_comment and not is_rule(line.text)]
    scored = []
    for delimiter in _DELIMITERS:
        if delimiter != WHITESPACE and not any(delimiter in line.text for line in body or lines):
            continue
        rows = [_Row(line, cells) for line in body if any(cells := line.cells(delimiter))]
        limits.check_width(path, columns=usual_width(row.cells for row in rows))
        if header := _header(lines, rows, delimiter):
            scored.append((_score(header, rows), header))
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _score(header: Header, rows: list[_Row]) -> tuple[bool, float, int]:
    wanted = len(header.names)
    widths = [len(row.cells) for row in rows if row.line.end > header.line.end]
    explained = sum(1 if width == wanted else 0.6 * (width > 1) for width in widths)
    # Spaces also occur inside cells, so they separate only where nothing else does.
    is_firm = header.delimiter != WHITESPACE and wanted > 1 and 2 * explained >= len(widths)
    return is_firm, explained, wanted


def _header(lines: list[Line], rows: list[_Row], delimiter: str) -> Header | None:
    fullest = max((_filled(row.cells) for row in rows[-5:]), default=0)
    # The data begin, at the latest, at the first row that has a number and is too full to be a title.
    data = next(
        (
            place
            for place, row in enumerate(rows)
            if any(map(is_number, row.cells)) and 2 * _filled(row.cells) > fullest
        ),
        len(rows),
    )
    width = usual_width(row.cells for row in rows[data:] or rows)
    above = [row for row in rows[:data] if _could_be_names(row.cells, fullest)]
    if above:
        # A title has fewer words than the header, or else splits into a different number of cells.
        found: _Row | None = max(above, key=lambda row: (len(row.cells) == width, _count_names(row.cells)))
    else:
        found = _commented(lines, rows, delimiter, width)
    if found is None and data < len(rows) and _could_be_names(rows[data].cells, fullest):
        found = rows[data]  # a header with a number among its names
    if found is None or (len(found.cells) == 1 and any(mark in found.cells[0] for mark in ",;|")):
        return None
    return Header(found.line, found.cells, delimiter)


def _count_names(cells: list[str]) -> int:
    """pandas and R leave the first column, their index, without a name."""
    return sum(map(is_word, cells)) + (not cells[0])


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _could_be_names(cells: list[str], width: int) -> bool:
    words = sum(map(is_word, cells))
    return 2 * words > _filled(cells) and 2 * words >= width


def _commented(lines: list[Line], rows: list[_Row], delimiter: str, width: int) -> _Row | None:
    """The last comment above the rows that has a name for each of their cells."""
    for line in reversed(lines):
        if not line.is_comment or (rows and line.end > rows[0].line.end) or is_rule(line.text):
            continue
        names = line.cells(delimiter)
        if is_units(names) or not _could_be_names(names, width):
            continue
        if len(names) == width or not rows:
            return _Row(line, names)
        # Selavy leaves its last column blank. That is safe to assume only where the cells line up.
        if delimiter == WHITESPACE and list(rows[0].line.words_by_end()) == list(line.words_by_end())[:width]:
            return _Row(line, names[:width])
    return None
