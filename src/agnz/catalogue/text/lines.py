"""The first lines of a text file, and what kind of thing each of their cells is."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agnz.catalogue import limits
from agnz.catalogue.formats import BYTE_ORDER_MARK, open_bytes
from agnz.catalogue.text.cells import BLANKS, COMMA_NUMBER
from agnz.core.columns import NUMBER
from agnz.core.errors import AgnzError

WHITESPACE = " "
SAMPLE_ROWS = 100
_NUMBER = re.compile(rf"{NUMBER}|{COMMA_NUMBER}|[+-]?\d+[: ]\d+[: ][\d.]+")
_RULE = re.compile(r"(?=.*(?:---|===))[-=\s#|+:;,]*")
_UNIT = re.compile(
    r"\[.*\]|\(?(?:deg(?:rees?)?|rad|arc(?:sec|min)|mas|(?:AB|Vega)? ?mag|"
    r"[munµ]?Jy(?:/beam)?|[MGk]?Hz|nanomagg(?:y|ies))\)?"
)
_LINE = re.compile(rb"([^\r\n]*+)(\r\n?|\n|\Z)")
# A quoted cell may run over several lines.
_ROW = re.compile(
    rb'((?:(?<![^,;\t| \r\n])"(?:[^"]|""){0,2000}+"(?=[,;\t| \r\n])|[^\r\n"]++|")*+)(\r\n?|\n|\Z)'
)


@dataclass(frozen=True)
class Line:
    """`end` is the offset of the next line in the file."""

    text: str
    end: int

    @cached_property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith("#")

    def cells(self, delimiter: str) -> list[str]:
        text = self.text.lstrip().lstrip("#") if self.is_comment else self.text
        if delimiter == WHITESPACE:
            text = text.replace("\t", " ").strip()
        try:
            return [
                cell.strip()
                for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            ]
        except csv.Error:
            return [text]

    def words_by_end(self) -> dict[int, str]:
        """For tables whose columns are aligned on the right."""
        return {found.end(): found[0] for found in re.finditer(r"[^\s#]+", self.text)}


def first_lines(path: Path) -> list[Line]:
    """The lines that are not blank, up to some way into the rows."""
    with open_bytes(path) as file:
        start = file.read(1 << 20)
        if len(re.findall(rb"\n[^#]", start[-(1 << 18) :])) < SAMPLE_ROWS:
            start += file.read(limits.HEADER_BYTES - len(start))
        is_all = not file.read(1)
    lines: list[Line] = []
    count = 0
    position, rows = len(BYTE_ORDER_MARK) * start.startswith(BYTE_ORDER_MARK), 0
    while position < len(start) and rows < SAMPLE_ROWS:
        found = (_LINE if start.startswith(b"#", position) else _ROW).match(start, position)
        assert found
        limits.check_line(path, len(found[1]))
        if not (found[2] or is_all):
            break
        position, count = found.end(), count + 1
        if count > limits.HEADER_LINES:
            raise AgnzError(f"{path} begins with over {limits.HEADER_LINES:,} lines that are not rows")
        if (text := found[1].decode()).strip():
            lines.append(Line(text, position))
            rows += not lines[-1].is_comment
    return lines


def is_number(cell: str) -> bool:
    """Sexagesimal angles count."""
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in BLANKS and not is_number(cell)


def is_rule(text: str) -> bool:
    """A line of dashes under a header, as against a row of blanks written as dashes."""
    return bool(_RULE.fullmatch(text.rstrip()))


def is_units(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell not in BLANKS and cell != "-"]
    if not words:
        return 2 * cells.count("-") > len(cells) > 2
    return 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words) and all(map(is_word, words))


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
