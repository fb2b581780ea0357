"""A text file as blocks of whole rows, and each block as columns of cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from agnz.catalogue import limits
from agnz.catalogue.formats import open_bytes
from agnz.catalogue.text.cells import BLANKS, tidy
from agnz.catalogue.text.layout import Layout
from agnz.catalogue.text.lines import WHITESPACE, is_rule, is_word
from agnz.core.columns import from_numpy, whole
from agnz.core.errors import AgnzError

FIRST_BLOCK_BYTES = 1 << 17
BLOCK_BYTES = 4 << 20
_SUMMARY_LABELS = ("Total", "TOTAL", "Totals", "Sum", "Mean", "Average", "Median")


class Block(NamedTuple):
    offset: int
    content: bytes
    has_open_quote: bool


def read_blocks(path: Path, offset: int) -> Iterator[Block]:
    """The same blocks on every pass. The first is small, since its types are found the slow way."""
    with open_bytes(path) as file:
        file.seek(offset)
        rest, size = b"", FIRST_BLOCK_BYTES
        while piece := file.read(size):
            end, is_open = _end_of_rows(rest, piece)
            if end:
                content = b"".join((rest, memoryview(piece)[:end]))
                yield Block(offset, content, is_open)
                offset, rest = offset + len(content), b""
            rest, size = rest + piece[end:], BLOCK_BYTES
            limits.check_line(path, len(rest))
        if rest:
            yield Block(offset, rest, rest.count(b'"') % 2 == 1)


def _end_of_rows(rest: bytes, piece: bytes) -> tuple[int, bool]:
    """The last line end outside quotes. If none is near, the odd quote is a stray, as for arcseconds."""
    newline = b"\n" if b"\n" in piece else b"\r"
    last = end = piece.rfind(newline) + 1
    quotes = rest.count(b'"')
    if b'"' in piece:
        quotes += int(np.count_nonzero(np.frombuffer(piece, np.uint8, end) == ord('"')))
    while quotes % 2 and end and last - end < 1 << 16:
        previous = piece.rfind(newline, 0, end - 1) + 1
        quotes -= piece.count(b'"', previous, end)
        end = previous
    return (last, True) if quotes % 2 else (end, False)


class Parser:
    """pyarrow reads a regular block; an irregular one is first put in order by Python's `csv`."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout, self._names = path, layout, list(layout.fields)
        self.has_short_rows = False

    def parse(self, block: Block, names: Sequence[str], floats: Sequence[str]) -> dict[str, pa.Array]:
        """Tidy text for each of `names`, or float64 for those among `floats` where that works."""
        layout = self._layout
        content = _single_spaced(block.content) if layout.delimiter == WHITESPACE else block.content
        if not block.has_open_quote and not (
            b'"' in content and layout.delimiter.encode() + b' "' in content
        ):
            for direct in (floats, ()) if floats else ((),):
                try:
                    columns = self._columns(content, names, direct)
                except pa.ArrowInvalid:
                    continue
                if self._is_all_rows(columns[self._names[0]]):
                    return columns
                break
        try:
            return self._columns(self._put_in_order(block, content), names, ())
        except pa.ArrowInvalid as error:
            raise ValueError(str(error)) from None

    def _columns(self, content: bytes, names: Sequence[str], floats: Sequence[str]) -> dict[str, pa.Array]:
        layout = self._layout
        types = dict.fromkeys([self._names[0], *names, *layout.unused], pa.string()) | dict.fromkeys(
            floats, pa.float64()
        )
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content or b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=self._names),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=BLANKS,
                decimal_point="," if layout.decimal_comma else ".",
            ),
        )
        columns = {
            name: whole(column) if name in floats else tidy(whole(column), decimal_comma=layout.decimal_comma)
            for name, column in zip(types, table.columns, strict=True)
        }
        for name in layout.unused:
            if columns[name].null_count < len(table):
                raise AgnzError(f"column {self._names.index(name) + 1} has values but no name; give it one")
        return columns

    def _is_all_rows(self, first: pa.Array) -> bool:
        """A blank row, a comment, a total or a repeated header shows in the first column."""
        if first.null_count:
            return False
        if first.type != pa.string():
            return True
        if self._layout.delimiter == WHITESPACE and pc.starts_with(first, "#").true_count:
            return False
        return not pc.is_in(first, from_numpy([self._names[0], *_SUMMARY_LABELS])).true_count

    def _put_in_order(self, block: Block, content: bytes) -> bytes:
        layout, width = self._layout, len(self._names)
        lines = io.StringIO(content.decode(), newline="").readlines()
        for place, line in enumerate(lines):
            if line.startswith(("#Table", "#RESOURCE")):
                raise self._error(block, place, "starts another table; save each table in a file of its own")
            if line.lstrip().startswith("#") and (
                layout.delimiter == WHITESPACE or line.count(layout.delimiter) != width - 1
            ):
                lines[place] = "\n"
        reader = csv.reader(
            lines, delimiter=layout.delimiter, skipinitialspace=True, strict=block.has_open_quote
        )
        result = io.StringIO()
        writer = csv.writer(result, delimiter=layout.delimiter)
        place = 0
        try:
            for cells in reader:
                if (
                    cells
                    and cells[0] in _SUMMARY_LABELS
                    and not "".join(lines[place + 1 : place + 2]).strip()
                ):
                    raise self._error(block, place, "is a summary and not a source; remove it")
                if self._is_row(lines[place], cells):
                    if len(cells) != width:
                        cells = self._fitted(
                            cells, block, place, is_cut=not lines[reader.line_num - 1].endswith(("\n", "\r"))
                        )
                    writer.writerow(cells)
                place = reader.line_num
        except csv.Error:
            raise self._error(block, place, "has a quotation mark that is not closed") from None
        return result.getvalue().encode()

    def _is_row(self, line: str, cells: list[str]) -> bool:
        names = self._names
        if cells and cells[0].strip() not in ("", names[0], "\x1a") and len(cells) == len(names):
            return True
        if not "".join(cells).strip(" \t\x1a"):
            return not self._layout.has_key and len(cells) == len(names) and bool(line.strip(" \r\n"))
        is_header = all(cell.strip() in (name, "") for cell, name in zip(cells, names, strict=False))
        return not is_header and not is_rule(line)

    def _fitted(self, cells: list[str], block: Block, place: int, *, is_cut: bool) -> list[str]:
        """Programs add empty cells at the end of a row, or drop remarks. Any other misfit is refused."""
        width = len(self._names)
        count = f"has {len(cells)} cell{'s' * (len(cells) > 1)} where the header has {width}"
        if "".join(cells[width:]).strip():
            remedy = "put quotes around any cell that holds the separator"
            if width == 1:
                remedy = f"start each line of text above the column names with #, or {remedy}"
            raise self._error(block, place, f"{count}; {remedy}")
        if len(cells) < width:
            if is_cut:
                raise self._error(block, place, f"{count}, and no line end; the file seems to be cut short")
            # A cell lost from the middle would shift measurements into the wrong columns.
            doubtful = {
                *range(len(cells), width),
                *(n for n, cell in enumerate(cells) if is_word(cell.strip())),
            }
            if doubtful - self._layout.wordy or len(cells) == 1 or self._layout.delimiter == WHITESPACE:
                raise self._error(
                    block, place, f"{count}; add its empty cells, or start it with # if it is a note"
                )
            self.has_short_rows = True
        return (cells + [""] * width)[:width]

    def _error(self, block: Block, place: int, problem: str) -> AgnzError:
        number, left = place + 1, block.offset
        with open_bytes(self._path) as file:
            while left and (piece := file.read(min(left, BLOCK_BYTES))):
                number, left = number + (piece.count(b"\n") or piece.count(b"\r")), left - len(piece)
        line = re.split(rb"\r\n?|\n", block.content, maxsplit=place + 1)[place].decode(errors="replace")
        return AgnzError(f"{self._path}, line {number} ({line[:40]!r}) {problem}")


def _single_spaced(content: bytes) -> bytes:
    """One space between cells and none around a line, leaving quoted text alone."""
    codes = np.frombuffer(content, np.uint8).copy()
    is_space = (codes == ord(" ")) | (codes == ord("\t"))
    if b'"' in content:
        for quoted in re.finditer(rb'(?<!\S)"[^"\r\n]*"(?!\S)', content):
            is_space[quoted.start() : quoted.end()] = False
    codes[is_space] = ord(" ")
    is_gap = is_space | (codes == ord("\n")) | (codes == ord("\r"))
    # A run of spaces shrinks to its last, and only if a cell follows; then those that start a line go.
    keep = ~(is_space & np.append(is_gap[1:], True))
    codes, is_space, is_gap = codes[keep], is_space[keep], is_gap[keep]
    return codes[~(is_space & np.append(True, is_gap[:-1]))].tobytes()
