"""The head of a text table: which line names the columns, what separates them, and where the rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from agnz.catalogue.cells import BLANKS, COMMA_NUMBER, TYPES, infer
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
    r"(?i)(.*[\W_])?((obj|object|source|src|target)?(id|name|designation)|source|object)"
)
_POSITION = re.compile(r"(?i).*(?:id|name)|_?ra(?:[_j].*|deg)?")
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


def find_layout(start: str, delimiters: str = "\t;,| ") -> TextLayout:
    """From the start of a file. Each separator is tried, and the one that explains the most lines is kept."""
    lines = first_lines(start)
    body = [line for line in lines if not line.is_comment and not is_rule(line.text)]
    tried = [
        one for one in delimiters if one == delimiters[-1] or any(one in line.text for line in body or lines)
    ]
    if not (headers := [found for one in tried if (found := _find_header(lines, body, one))]):
        raise AgnzError("it has no header line; put the names of its columns above the first row")
    _, delimiter, header, given = max(headers, key=lambda found: found[0])
    units, offset = _units_under(header, delimiter, [line for line in lines if line.end > header.end])
    rows = [line.cells(delimiter) for line in body if line.end > offset]
    width = _usual_width(filter(any, rows))
    cells = [[row[n] for row in rows if n < len(row) and row[n]] for n in range(max(width, len(given)))]
    if any(cells[len(given) :]) or (header.is_comment and 0 < width < len(given)):
        raise AgnzError(
            f"its header has {len(given)} names but its rows have {width} cells; give each column one name, "
            "in quotes if it holds the separator"
        )
    unquoted = infer(from_numpy(given), frozenset(["string"]))[1].to_pylist()
    given = [name or "" for name in unquoted] + [""] * (width - len(given))
    sample = dict(zip(distinct_names(given), cells, strict=True))
    unit_of = {name: found[1] for name in sample if (found := re.search(rf"\S ?[\[(]({_UNIT})[\])]$", name))}
    unit_of |= {name: unit.strip("[]()") for name, unit in zip(sample, units, strict=False) if is_word(unit)}
    described = {
        found[1]: found.groups()[1:] for line in lines if (found := _VIZIER_COLUMN.fullmatch(line.text))
    }
    complete = [row for row in rows if len(row) >= len(header.cells(delimiter)) and any(row)] if rows else []
    first = {cell for cell in cells[0] if re.fullmatch(r"\d+\.\d+", cell)}
    is_numbering = len({float(cell) for cell in first}) < len(first) == len(cells[0])  # as 1.1 and 1.10
    return TextLayout(
        pa.schema(
            make_field(name, TYPES["null"], unit_of.get(name), *described.get(name, ())) for name in sample
        ),
        offset,
        delimiter,
        decimal_comma=_has_decimal_commas(delimiter, sample),
        identifiers=frozenset([*filter(_IDENTIFIER.fullmatch, sample), *list(sample)[:is_numbering]]),
        unused=tuple(name for name, was in zip(sample, given, strict=True) if not (was or sample[name])),
        has_key=len(sample) > 1
        and any(_POSITION.fullmatch(n) or any(map(is_word, sample[n])) for n in sample),
        wordy=frozenset(
            n
            for n in range(len(sample))
            if complete and not any(_is_number(*row[n : n + 1]) for row in complete)
        ),
        comments=[line.text for line in lines if line.end < header.end],
        notes=notes_on_repeats(given),
    )


def _find_header(
    lines: list[Line], body: list[Line], delimiter: str
) -> tuple[tuple[float, ...], str, Line, list[str]] | None:
    """How well this separator does, itself, the header that it finds, and the names there."""
    rows = {line: cells for line in body if any(cells := line.cells(delimiter))}
    check_size(columns=_usual_width(rows.values()))
    fullest = max((_filled(cells) for cells in list(rows.values())[-5:]), default=0)
    # The data begin, at the latest, at the first row that has a number and is too full to be a title.
    data = next(
        (line for line, row in rows.items() if any(map(_is_number, row)) and 2 * _filled(row) > fullest), None
    )
    width = _usual_width(row for line, row in rows.items() if not data or line.end >= data.end)
    above = [line for line in rows if (not data or line.end < data.end) and _are_names(rows[line], fullest)]
    comments = [
        line
        for line in reversed(lines)
        if line.is_comment
        and not (is_rule(line.text) or (rows and line.end > next(iter(rows)).end))
        and _are_names(line.cells(delimiter), width)
        and not _are_units(line.cells(delimiter))
    ]
    # A title has fewer words than the header, or else splits into a different number of cells.
    above.sort(
        key=lambda line: (len(rows[line]) != width, -sum(map(is_word, rows[line])) - (not rows[line][0]))
    )
    named = [line for line in comments if len(line.cells(delimiter)) == width or not rows]
    numbered = [data] if data and _are_names(rows[data], fullest) else []
    # Selavy leaves its last column blank. That is safe to assume only where the cells line up.
    ends = list(data.words_by_end()) if data and delimiter == WHITESPACE else None
    aligned = [line for line in comments if list(line.words_by_end())[:width] == ends]
    if not (header := next(iter(above + named + aligned + numbered + comments[:1]), None)):
        return None
    names = header.cells(delimiter)[: width if header in aligned else None]
    if len(names) == 1 and re.search("[,;|]", names[0]):
        return None
    below = [row for line, row in rows.items() if line.end > header.end]
    explained = sum(1 if len(row) == len(names) else 0.6 * (len(row) > 1) for row in below)
    # Spaces also occur inside cells, so they separate only where nothing else does, or beside tabs.
    is_mixed = delimiter == "\t" and any(
        re.search(r"\d\.\d+ +-?\d+\.\d", cell) for row in below for cell in row
    )
    is_firm = delimiter != WHITESPACE and len(names) > 1 and 2 * explained >= len(below) and not is_mixed
    return (is_firm, explained, len(names)), delimiter, header, names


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


def _is_number(cell: str = "") -> bool:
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
