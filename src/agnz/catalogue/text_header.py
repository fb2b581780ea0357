"""The head of a text table: which line names the columns, what separates them, and where the rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

import pyarrow as pa

from agnz.catalogue.cells import BLANKS, COMMA_NUMBER, unescape_formulas
from agnz.catalogue.formats import check_size
from agnz.core.columns import NUMBER, distinct_names, from_numpy, make_field, notes_on_repeats
from agnz.core.errors import AgnzError

WHITESPACE = " "
MOST_HEADER_LINES = 50_000
_NUMBER = re.compile(rf"{NUMBER}|{COMMA_NUMBER}|[+-]?\d+[: ]\d+[: ][\d.]+")
_RULE = re.compile(r"(?=.*(?:---|===))[-=\s#|+:;,]*|```\w*")
_UNIT = (
    r"deg(?:rees?)?|rad|arc(?:sec|min)|mas|(?:AB|Vega)? ?mag|[munµμ]?Jy(?:/beam)?|[MGk]?Hz|nanomagg(?:y|ies)"
)
_IDENTIFIER = re.compile(
    r"(?i)(.*[\W_])?(obj|object|source|src|target)?(id|name|designation)([\W_].*|\d)?|source|object"
)
_KEY_COLUMN = re.compile(r"(?i).*(?:id|name)|_?ra(?:[_j].*|deg)?")
_VIZIER_COLUMN = re.compile(r"#Column\t([^\t]+)\t[^\t]*\t([^\t]*)(?:\t\[ucd=(.*)\])?\s*")
# A quoted cell may run over several lines.
_LINE = re.compile(r'#[^\r\n]*|(?:(?<![^,;\t| \r\n])"(?:[^"]|""){0,2000}+"(?![^,;\t| \r\n])|[^\r\n"]++|")++')


@dataclass(frozen=True)
class TextLayout:
    # Each column's name and unit, and its type where the file declares one; otherwise the null type.
    schema: pa.Schema
    # The characters before the first row.
    offset: int
    delimiter: str = WHITESPACE
    # For fixed widths: each column's characters, and the texts that mark its blanks.
    spans: Sequence[tuple[int, int, Sequence[str]]] = ()
    # A last line that is shorter than this, and has no line end, was cut.
    shortest_line: int = 0
    decimal_comma: bool = False
    identifiers: frozenset[str] = frozenset()
    # Nameless columns with nothing in them, which a separator at the end of each line leaves.
    unused: tuple[str, ...] = ()
    # Rows have names or positions, so one with every cell empty is a gap and not a source.
    has_key: bool = False
    # The columns, by number, that hold no number in any complete row.
    wordy: frozenset[int] = frozenset()
    comments: Sequence[str] = ()
    notes: Sequence[str] = ()


class Line(NamedTuple):
    text: str
    end: int

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith("#")

    def cells(self, delimiter: str) -> list[str]:
        text = self.text.lstrip().lstrip("#") if self.is_comment else self.text
        text = text.replace("\t", " ").strip() if delimiter == WHITESPACE else text
        try:
            return [
                cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            ]
        except csv.Error:
            return [text]

    def words_by_end(self) -> dict[int, str]:
        """For tables whose columns are aligned on the right."""
        return {found.end(): found[0] for found in re.finditer(r"[^\s#]+", self.text)}


def first_lines(start: str) -> list[Line]:
    """The lines that are not blank, up to some way into the rows."""
    lines, rows = list[Line](), 0
    for found in _LINE.finditer(start):
        check_size(row_bytes=found.end() - found.start())
        if found[0].strip():
            lines.append(Line(found[0], found.end()))
            rows += not lines[-1].is_comment
        if len(lines) > MOST_HEADER_LINES:
            raise AgnzError(f"it begins with over {MOST_HEADER_LINES:,} lines that are not rows")
        if rows >= 100 or (rows >= 10 and found.end() > 1 << 19):
            break
    return lines


class _Header(NamedTuple):
    line: Line
    names: list[str]
    delimiter: str
    # The cells of each line below it that is no comment.
    rows: list[list[str]]


def find_layout(start: str, delimiters: str = "\t;,| ") -> TextLayout:
    """From the start of a file. Each separator is tried, and the one that explains the most lines is kept."""
    lines = first_lines(start)
    body = [line for line in lines if not line.is_comment and not is_rule(line.text)]
    seen = "".join(line.text for line in body or lines) + delimiters[-1]
    headers = [found for one in delimiters if one in seen and (found := _find_header(lines, body, one))]
    if not headers:
        raise AgnzError("it has no header line; put the names of its columns above the first row")
    header, given, delimiter, _ = max(headers, key=lambda found: _score(found, has_tabs="\t" in seen))
    units, offset = _units_under(header, delimiter, [line for line in lines if line.end > header.end])
    rows = [row for line in body if line.end > offset and any(row := line.cells(delimiter))]
    width, complete = _usual_width(rows), [row for row in rows if len(row) >= len(given)]
    cells = [[row[n] for row in rows if n < len(row) and row[n]] for n in range(max(width, len(given)))]
    if any(cells[len(given) :]) or (header.is_comment and 0 < width < len(given)):
        raise AgnzError(
            f"its header has {len(given)} names but its rows have {width} cells; give each column one name, "
            "in quotes if it holds the separator"
        )
    given = unescape_formulas(from_numpy(given)).to_pylist() + [""] * (width - len(given))
    sample = dict(zip(distinct_names(given), cells, strict=True))
    numeric = {n for row in complete for n, cell in enumerate(row) if _is_number(cell)}
    is_key = (_KEY_COLUMN.fullmatch(name) or any(map(is_word, sample[name])) for name in sample)
    return TextLayout(
        _untyped_schema(list(sample), units, lines),
        offset,
        delimiter,
        decimal_comma=_has_decimal_commas(delimiter, sample),
        identifiers=_identifiers(sample),
        unused=tuple(name for name, was in zip(sample, given, strict=True) if not (was or sample[name])),
        has_key=len(sample) > 1 and any(is_key),
        wordy=frozenset(range(len(sample) if complete else 0)) - numeric,
        comments=[line.text for line in lines if line.end < header.end],
        notes=notes_on_repeats(given),
    )


def _untyped_schema(names: list[str], units: list[str], lines: list[Line]) -> pa.Schema:
    """Units come from the line under the header, or from a name such as `S [mJy]`."""
    unit_of = {name: found[1] for name in names if (found := re.search(rf"\S ?[\[(]({_UNIT})[\])]$", name))}
    unit_of |= {name: unit.strip("[]()") for name, unit in zip(names, units, strict=False) if is_word(unit)}
    notes = {found[1]: found.groups()[1:] for line in lines if (found := _VIZIER_COLUMN.fullmatch(line.text))}
    return pa.schema(make_field(name, pa.null(), unit_of.get(name), *notes.get(name, ())) for name in names)


def _identifiers(sample: dict[str, list[str]]) -> frozenset[str]:
    """The columns named as such, and the first if only spelling tells its cells apart, as 1.1 from 1.10."""
    first, cells = next(iter(sample.items()))
    decimals = {cell for cell in cells if re.fullmatch(r"\d+\.\d+", cell)}
    is_numbering = len({*map(float, decimals)}) < len(decimals) == len(cells)
    return frozenset(
        name for name in sample if _IDENTIFIER.fullmatch(name) or (is_numbering and name == first)
    )


def _find_header(lines: list[Line], body: list[Line], delimiter: str) -> _Header | None:
    rows = {line: cells for line in body if any(cells := line.cells(delimiter))}
    check_size(columns=_usual_width(rows.values()))
    fullest = max(map(_filled, list(rows.values())[-5:]), default=0)
    # The data begin, at the latest, at the first row that has a number and is too full to be a title.
    data = list(
        dropwhile(
            lambda line: not any(map(_is_number, rows[line])) or 2 * _filled(rows[line]) <= fullest, rows
        )
    )
    width = _usual_width(rows[line] for line in data or rows)

    def misfit(line: Line) -> tuple[bool, int]:
        """A title has another number of cells, or fewer words. pandas leaves its index without a name."""
        return len(rows[line]) != width, -sum(map(is_word, rows[line])) - (not rows[line][0])

    above = [line for line in list(rows)[: len(rows) - len(data)] if _are_names(rows[line], fullest)]
    comments = [
        line
        for line in reversed(list(takewhile(lambda line: line not in rows, lines)))
        if line.is_comment and not is_rule(line.text)
        if _are_names(cells := line.cells(delimiter), width) and not _are_units(cells)
    ]
    fitting = [line for line in comments if len(line.cells(delimiter)) == width or not rows]
    # Selavy leaves its last column blank. That is safe to assume only where the cells line up.
    ends = list(data[0].words_by_end()) if data and delimiter == WHITESPACE else None
    aligned = [line for line in comments if list(line.words_by_end())[:width] == ends]
    with_a_number = [line for line in data[:1] if _are_names(rows[line], fullest)]
    for header in [*sorted(above, key=misfit), *fitting, *aligned, *with_a_number, *comments][:1]:
        names = header.cells(delimiter)[: width if header in aligned else None]
        if len(names) > 1 or not re.search("[,;|]", names[0]):
            return _Header(header, names, delimiter, [rows[line] for line in rows if line.end > header.end])
    return None


def _score(header: _Header, *, has_tabs: bool) -> tuple[bool, float, bool, int]:
    """Spaces also occur inside cells, so they separate only where nothing else does, or among tabs."""
    width, rows = len(header.names), header.rows
    explained = sum(1 if len(row) == width else 0.6 * (len(row) > 1) for row in rows)
    if header.delimiter == WHITESPACE:
        is_firm = has_tabs and explained == len(rows)
    else:
        two_numbers = (re.search(r"\d\.\d+ +-?\d+\.\d", cell) for row in rows for cell in row)
        is_firm = 2 * explained >= len(rows) and not (header.delimiter == "\t" and any(two_numbers))
    is_firm = is_firm and width > 1
    return is_firm, explained, is_firm and header.delimiter != WHITESPACE, width


def _units_under(header: Line, delimiter: str, below: list[Line]) -> tuple[list[str], int]:
    """The units, and the offset of the first row."""
    units, offset, width = list[str](), header.end, len(header.cells(delimiter))
    for line in below:
        cells = line.cells(delimiter)
        is_ruled_off = (
            line == below[0] and any(is_rule(one.text) for one in below[1:2]) and not is_rule(line.text)
        )
        if _are_units(cells) or (is_ruled_off and not any(map(_is_number, cells))):
            units = [cell * (cell != "-") for cell in cells]
            if delimiter == WHITESPACE and len(cells) != width:
                units = [line.words_by_end().get(end, "") for end in header.words_by_end()]
        elif not is_rule(line.text) and not (line.is_comment and len(cells) != width):
            break
        offset = line.end
    return units, offset


def _has_decimal_commas(delimiter: str, sample: dict[str, list[str]]) -> bool:
    commas = {
        name: [c for c in cells if "," in c and re.fullmatch(COMMA_NUMBER, c)]
        for name, cells in sample.items()
    }
    commas = {name: cells for name, cells in commas.items() if cells}
    if len(commas) <= sum(
        any("." in cell and _is_number(cell) for cell in cells) for cells in sample.values()
    ):
        return False
    if delimiter != ";" and all(
        re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", c) for cells in commas.values() for c in cells
    ):
        name, cells = next(iter(commas.items()))
        raise AgnzError(
            f"in column {name}, the comma of {cells[0]} could mark decimals or thousands; "
            "save the file with decimal points and no separator of thousands"
        )
    return True


def _is_number(cell: str) -> bool:
    """Sexagesimal angles count."""
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in BLANKS and not _is_number(cell)


def is_rule(text: str) -> bool:
    """A line of dashes under a header, as against a row of blanks written as dashes."""
    return bool(_RULE.fullmatch(text.rstrip()))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _are_names(cells: list[str], width: int) -> bool:
    words = sum(map(is_word, cells))
    return 2 * words > _filled(cells) and 2 * words >= width


def _are_units(cells: list[str]) -> bool:
    if not (words := [cell for cell in cells if cell not in BLANKS and cell != "-"]):
        return 2 * cells.count("-") > len(cells) > 2
    units = sum(bool(re.fullmatch(rf"\[.*\]|\(?(?:{_UNIT})\)?", word)) for word in words)
    return 2 * units > len(words) and all(map(is_word, words))


def _usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
