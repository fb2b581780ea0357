"""Where the table is in a text file: its separator, header, units and first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from agnz.catalogue import limits
from agnz.catalogue.editing import distinct_names
from agnz.catalogue.formats import BYTE_ORDER_MARK, open_bytes
from agnz.catalogue.text import formulas
from agnz.catalogue.text.cells import BLANKS, COMMA_NUMBER
from agnz.core.columns import NUMBER, from_numpy
from agnz.core.errors import AgnzError

WHITESPACE = " "
RULE = re.compile(r"[\s#|+:;,]*+(?:[-=]++[\s|+:;,]*+)++")
_DELIMITERS = ("\t", ";", ",", "|", WHITESPACE)
_SAMPLE_LINES = 100
_NUMBER = re.compile(f"{NUMBER}|{COMMA_NUMBER}")
_UNIT = re.compile(
    r"\[.*\]|[\[(]?(?:deg(?:rees?)?|rad|arc(?:sec|min)|mas|(?:AB|Vega)? ?mag|"
    r"[munµ]?Jy(?:/beam)?|[MGk]?Hz|nanomagg(?:y|ies))[\])]?"
)
_KEY_COLUMN = re.compile(r"(?i).*(?:id|name)|_?ra(?:[_j].*|deg)?")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    units: list[str | None]
    descriptions: dict[str, tuple[str, str]]
    offset: int
    decimal_comma: bool
    # Nameless columns with nothing in them, which a separator at the end of each line leaves.
    unused: list[str]
    # Rows have names or positions, so one with every cell empty is a gap and not a source.
    has_key: bool


@dataclass(frozen=True)
class _Line:
    text: str
    end: int

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith("#")


@dataclass(frozen=True)
class _Guess:
    delimiter: str
    header: _Line
    names: list[str]
    below: list[tuple[_Line, list[str]]]
    score: tuple[bool, float, int]


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        line = line.replace("\t", " ").strip()
    try:
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


def find_layout(path: Path) -> Layout:
    lines = _first_lines(path)
    guesses = [guess for delimiter in _DELIMITERS if (guess := _guess(lines, delimiter))]
    if not guesses:
        raise AgnzError(f"{path} has no header line; put the names of its columns above the first row")
    guess = max(guesses, key=lambda guess: guess.score)
    limits.check_width(path, columns=len(guess.names))
    units, end, rows = _under_the_header(guess)
    names = guess.names + [""] * (_usual_width(rows) - len(guess.names) if rows else 0)
    columns = [[row[place] for row in rows if place < len(row) and row[place]] for place in range(len(names))]
    if any(columns[len(guess.names) :]):
        raise AgnzError(f"{path} has {len(guess.names)} names in its header but {len(names)} cells in a row")
    full_names = distinct_names(formulas.unescape(from_numpy(names)).to_pylist())
    return Layout(
        delimiter=guess.delimiter,
        names=full_names,
        units=[unit.strip("[]()") if unit not in BLANKS else None for unit in units + [""] * len(names)][
            : len(names)
        ],
        descriptions=_vizier_columns(lines),
        offset=end,
        decimal_comma=_has_decimal_commas(path, guess.delimiter, full_names, columns),
        unused=[
            full for full, name, cells in zip(full_names, names, columns, strict=True) if not (name or cells)
        ],
        has_key=len(names) > 1
        and any(
            _KEY_COLUMN.fullmatch(name) or any(map(_is_word, cells))
            for name, cells in zip(names, columns, strict=True)
        ),
    )


def _first_lines(path: Path) -> list[_Line]:
    """The non-blank lines up to some way into the rows."""
    lines: list[_Line] = []
    with open_bytes(path) as file:
        start = file.read(1 << 20)
        if start.count(b"\n") < _SAMPLE_LINES:
            start += file.read(limits.HEADER_BYTES - len(start))
        is_all = not file.read(1)
    rows = 0
    for found in re.finditer(rb"([^\r\n]*+)(\r\n?|\n|\Z)", start):
        if rows == _SAMPLE_LINES or not (found[2] or is_all):
            break
        if len(found[1]) > limits.ROW_BYTES:
            break
        if (text := found[1].removeprefix(BYTE_ORDER_MARK).decode()).strip():
            lines.append(_Line(text, found.end()))
            rows += not lines[-1].is_comment
        if not found[2]:
            break
    if not lines and start.strip():
        raise AgnzError(f"{path} has a line longer than the limit of {limits.ROW_BYTES >> 20} MB")
    return lines


def _is_word(cell: str) -> bool:
    return cell not in BLANKS and not _NUMBER.fullmatch(cell)


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _guess(lines: list[_Line], delimiter: str) -> _Guess | None:
    """The header that this separator would give, scored by how well the rows below agree with it."""
    if delimiter != WHITESPACE and not any(
        delimiter in line.text for line in lines if not line.is_comment or len(lines) < 3
    ):
        return None
    rows = [
        (line, split(line.text, delimiter))
        for line in lines
        if not line.is_comment and not RULE.fullmatch(line.text)
    ]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    first_numbers = next((place for place, (_, cells) in enumerate(rows) if _is_data(cells, rows)), len(rows))
    width = _usual_width([cells for _, cells in rows[first_numbers:] or rows]) if rows else 0
    filled = max((sum(map(bool, cells)) for _, cells in rows[first_numbers:]), default=width)
    above = [row for row in rows[: first_numbers + 1] if _could_be_header(row[1], filled)]
    if (
        above
        and first_numbers < len(rows)
        and above[-1] is rows[first_numbers]
        and _is_like_the_rest(rows[first_numbers:])
    ):
        above.pop()
    if above:
        header, names = max(above, key=lambda row: sum(map(_is_word, row[1][: max(width, filled) + 50])))
    elif found := _commented_header(lines, rows, delimiter, width):
        header, names = found
    else:
        return None
    below = [(line, split(line.text, delimiter)) for line in lines if line.end > header.end]
    widths = [len(cells) for line, cells in rows if line.end > header.end]
    agreement = (
        sum(1 if n == len(names) else 0.6 * (1 < n <= len(names) + 1) for n in widths) / len(widths)
        if widths
        else 1
    )
    # Spaces also occur inside cells, so they separate only where nothing else does.
    is_firm = delimiter != WHITESPACE and len(names) > 1 and agreement > 0.5
    return _Guess(delimiter, header, names, below, (is_firm, agreement, len(names)))


def _is_data(cells: list[str], rows: list[tuple[_Line, list[str]]]) -> bool:
    """A row with a number in it, and too full to be a title."""
    fullest = max(sum(map(bool, other)) for _, other in rows[-3:])
    return any(_NUMBER.fullmatch(cell) for cell in cells) and 2 * sum(map(bool, cells)) > fullest


def _could_be_header(cells: list[str], filled: int) -> bool:
    words = sum(map(_is_word, cells))
    return 2 * words > sum(map(bool, cells)) and 2 * words >= filled


def _is_like_the_rest(rows: list[tuple[_Line, list[str]]]) -> bool:
    """A header may have a number for a name, but it then has words over other numbers."""
    first = rows[0][1]
    return not any(
        _is_word(name) and _NUMBER.fullmatch(cell)
        for _, cells in rows[1:2]
        for name, cell in zip(first, cells, strict=False)
    )


def _commented_header(
    lines: list[_Line], rows: list[tuple[_Line, list[str]]], delimiter: str, width: int
) -> tuple[_Line, list[str]] | None:
    """The last comment above the rows that has a name for each of their cells."""
    for line in reversed([line for line in lines if not rows or line.end < rows[0][0].end]):
        names = split(line.text.lstrip().lstrip("#"), delimiter)
        if (
            not line.is_comment
            or RULE.fullmatch(line.text)
            or _is_units(names)
            or not _could_be_header(names, width)
        ):
            continue
        if len(names) == width or not rows:
            return line, names
        # Selavy leaves its last column blank. That is safe to assume only where the cells line up.
        if (
            delimiter == WHITESPACE
            and len(names) > width
            and set(_ends(rows[0][0].text)) <= set(list(_ends(line.text))[: width + 1])
        ):
            return line, names[:width]
    return None


def _ends(text: str) -> dict[int, str]:
    return {found.end(): found[0] for found in re.finditer(r"[^\s#]+", text)}


def _is_units(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell not in BLANKS and cell != "-"]
    return 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words) and all(map(_is_word, words))


def _under_the_header(guess: _Guess) -> tuple[list[str], int, list[list[str]]]:
    """The units, the offset of the first row, and a sample of rows."""
    units: list[str] = []
    end, below = guess.header.end, guess.below
    for place, (line, cells) in enumerate(below):
        if line.is_comment:
            cells = split(line.text.lstrip().lstrip("#"), guess.delimiter)
        is_ruled_off = place == 0 and len(below) > 1 and RULE.fullmatch(below[1][0].text)
        if _is_units(cells) or (
            is_ruled_off and not any(map(_NUMBER.fullmatch, cells)) and "--" in below[1][0].text
        ):
            units = cells
            if guess.delimiter == WHITESPACE and len(cells) != len(guess.names):
                at = _ends(line.text)
                units = [at.get(column_end, "") for column_end in _ends(guess.header.text)]
        elif not (RULE.fullmatch(line.text) and "---" in line.text) and not (
            line.is_comment and len(cells) != len(guess.names)
        ):
            break
        end = line.end
    return (
        units,
        end,
        [cells for line, cells in below if line.end > end and not line.is_comment and any(cells)],
    )


def _vizier_columns(lines: list[_Line]) -> dict[str, tuple[str, str]]:
    found = (
        re.fullmatch(r"#Column\t([^\t]+)\t[^\t]*\t([^\t]*)(?:\t\[ucd=(.*)\])?\s*", line.text)
        for line in lines
    )
    return {match[1]: (match[2].strip(), match[3]) for match in found if match}


def _has_decimal_commas(path: Path, delimiter: str, names: list[str], columns: list[list[str]]) -> bool:
    commas = {
        name: found
        for name, cells in zip(names, columns, strict=True)
        if (found := [cell for cell in cells if re.fullmatch(COMMA_NUMBER, cell)])
    }
    points = sum(any("." in cell and _NUMBER.fullmatch(cell) for cell in cells) for cells in columns)
    if len(commas) <= points:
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
