"""The rows of a text table, in blocks that all have the same types.

A column's type depends on all its cells, so the file is read through when it is opened. A modest one is kept
from that pass; a large one is read again. pyarrow splits a regular block; an irregular one is first put in
order by Python's `csv`.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from agnz.catalogue import formats
from agnz.catalogue.cells import (
    BLANKS,
    FLUX_NOTES,
    TYPES,
    Kinds,
    decides_meaning,
    declared_cells,
    infer,
    type_of,
)
from agnz.catalogue.formats import TableFile
from agnz.catalogue.text_header import WHITESPACE, TextLayout, find_layout, is_rule, is_word
from agnz.core.columns import conform, empty_table, from_numpy, is_text, skip_rows, whole
from agnz.core.errors import AgnzError
from agnz.core.threads import ordered_map

FIRST_BLOCK_BYTES = 1 << 17
BLOCK_BYTES = 4 << 20
_HEADER_BYTES = 8 << 20
_CHUNK_COLUMN_BYTES = 8 * 8192
_SUMMARY_LABELS = ("Total", "TOTAL", "Totals", "Sum", "Mean", "Average", "Median")
_FLOATS = frozenset(["double", "string"])
_in_parallel = partial(ordered_map, at_most=formats.READING_THREADS)

type Opener = Callable[[], IO[bytes]]
# The number of characters before it, and some whole rows.
type Block = tuple[int, bytes]


def open_text(path: Path, format: str, hdu: int | str | None) -> TableFile:
    opener = partial(formats.open_bytes, path)
    file = TextRows(opener, find_layout(text_start(opener))).survey()
    # A column X_unit that says Jy throughout, as agnz writes one, is the unit of X.
    fields = {column.name: column for column in file.schema}
    for name in file.schema.names:
        owner, _, key = name.rpartition("_")
        if owner in fields and key in FLUX_NOTES and file.read:
            tables = [file.held] if file.held is not None else file.read(pa.schema([fields[name]]), 0)
            texts = {str(text) for table in tables for text in table[name].drop_null().unique().to_pylist()}
            is_ours = any(decides_meaning(owner, key, text) for text in texts) or not file.n_rows
            if is_ours and len(texts) > 1 and key == "unit":
                raise AgnzError(
                    f"{name} gives {owner} several units ({', '.join(sorted(texts)[:5])}); use one"
                )
            if is_ours and len(texts) <= 1:
                notes = (fields[owner].metadata or {}) | {key.encode(): text for text in texts}
                fields[owner] = fields[owner].with_metadata(notes)
                del fields[name]
    return replace(file, schema=pa.schema(fields.values()))


def text_start(opener: Opener) -> str:
    """Whole lines, enough for any header."""
    with io.TextIOWrapper(opener(), "utf-8-sig", newline="") as file:
        return file.read(_HEADER_BYTES) + file.readline(formats.MOST_ROW_BYTES)


def _count_quotes(content: bytes) -> int:
    """Several times as fast as `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord('"'))) if b'"' in content else 0


@dataclass
class TextRows:
    opener: Opener
    layout: TextLayout
    _block_rows: list[int] = field(default_factory=list)
    _notes: set[str] = field(default_factory=set)

    def survey(self) -> TableFile:
        """Read every row, to settle the types."""
        layout, size, kept = self.layout, 0, list[pa.Table]()
        kinds = {column.name: self._possible_kinds(column) for column in layout.schema}
        # One chunk of a very wide table outweighs what is usually kept, so letting go would save nothing.
        room, blocks = max(formats.KEPT_BYTES, _CHUNK_COLUMN_BYTES * len(kinds)), self._blocks()
        # The first block shows which columns hold floats, which pyarrow then converts directly.
        first = [self._typed(kinds, block) for block in islice(blocks, 1)]
        later = _in_parallel(partial(self._typed, first[0][0] if first else kinds), blocks)
        for found, table in chain(first, later):
            kinds = {name: kinds[name] & found[name] for name in kinds}
            self._block_rows.append(len(table))
            size += table.get_total_buffer_size()
            kept = [*kept, table] if size <= room else []
        for name in layout.unused:
            if "null" not in kinds[name]:
                raise AgnzError(
                    f"column {layout.schema.names.index(name) + 1} has values but no name; give it one"
                )
        schema = pa.schema(
            column.with_type(type_of(kinds[column.name])) if column.type == pa.null() else column
            for column in layout.schema
            if column.name not in layout.unused
        )
        # Numbers can be widened, but their spelling is gone, so a column that became text is read again.
        texts = [column.name for column in schema if is_text(column.type)]
        is_usable = size <= room and all(
            table[name].type in (pa.string(), pa.null()) for table in kept for name in texts
        )
        held = (
            pa.concat_tables([conform(t, schema) for t in kept or [empty_table(schema)]])
            if is_usable
            else None
        )
        notes = [*layout.notes, *self._notes]
        return TableFile(
            schema, sum(self._block_rows), self.read, held, comments=layout.comments, notes=notes
        )

    def read(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        skipped = sum(end <= start for end in accumulate(self._block_rows))
        kinds = {column.name: self._possible_kinds(column) for column in schema}
        blocks = _in_parallel(partial(self._typed, kinds), islice(self._blocks(), skipped, None))
        return skip_rows((table for _, table in blocks), start - sum(self._block_rows[:skipped]))

    def _possible_kinds(self, column: pa.Field) -> Kinds:
        if pa.types.is_floating(column.type):
            return _FLOATS
        if is_text(column.type):
            return frozenset(["string"])
        return frozenset(TYPES) - ({"double"} if column.name in self.layout.identifiers else set())

    def _blocks(self) -> Iterator[Block]:
        """The same blocks on every pass. A wide table's are larger, or work on each column would dominate."""
        offset, size = self.layout.offset, FIRST_BLOCK_BYTES
        with io.TextIOWrapper(self.opener(), "utf-8-sig", newline="") as file:
            file.read(offset)
            while text := file.read(size):
                rest = file.readline(formats.MOST_ROW_BYTES + 1)
                formats.check_size(row_bytes=len(rest) + len(text) - max(text.rfind("\n"), text.rfind("\r")))
                # End outside quotes. If none closes soon, the odd one is a stray, as for arcseconds.
                content, lines = text.encode(), [rest]
                quotes = _count_quotes(content) + rest.count('"')
                while quotes % 2 and len(lines) < 200:
                    lines.append(file.readline(formats.MOST_ROW_BYTES))
                    quotes += lines[-1].count('"')
                yield offset, content + "".join(lines).encode()
                offset += len(text) + sum(map(len, lines))
                size = max(BLOCK_BYTES, BLOCK_BYTES * len(self.layout.schema) >> 10)

    def _typed(self, known: dict[str, Kinds], block: Block) -> tuple[dict[str, Kinds], pa.Table]:
        layout, kinds, arrays = self.layout, dict(known), []
        if layout.spans:
            return kinds, self._fixed_width(block, list(known))
        cells = self._split(block, known)
        for name in known:
            arrays.append(whole(cells[name]))
            if is_text(arrays[-1].type):
                kinds[name], arrays[-1] = infer(arrays[-1], known[name], decimal_comma=layout.decimal_comma)
        return kinds, pa.Table.from_arrays(arrays, list(known))

    def _fixed_width(self, block: Block, names: list[str]) -> pa.Table:
        content, spans = block[1], self.layout.spans
        lines = [line for line in content.splitlines() if line.strip()]
        width = max(end for _, end, _ in spans)
        formats.check_size(whole_bytes=4 * width * len(lines))
        is_ascii = content.isascii()
        rows = (
            np.array(lines, f"S{width}") if is_ascii else np.array([*map(bytes.decode, lines)], f"U{width}")
        )
        arrays, unended = {}, lines[-1] if lines and not content.endswith((b"\n", b"\r")) else b""
        for column, (start, end, blanks) in zip(self.layout.schema, spans, strict=True):
            ends_in_number = not is_text(column.type) and unended[start:].strip() and len(unended) < end
            if ends_in_number or 0 < len(unended) < self.layout.shortest_line:
                raise AgnzError("its last row is incomplete, and has no line end; it seems to be cut short")
            if column.name in names:
                text = rows.getfield(f"{rows.dtype.char}{end - start}", start * (1 if is_ascii else 4))
                try:
                    arrays[column.name] = declared_cells(from_numpy(text), column.type, blanks)
                except pa.ArrowInvalid as error:
                    raise AgnzError(
                        f"column {column.name} does not hold the declared type: {error}"
                    ) from None
        return pa.Table.from_arrays([arrays[name] for name in names], names)

    def _split(self, block: Block, known: dict[str, Kinds]) -> pa.Table:
        """These columns as text, or as floats where they are known to be so."""
        layout, content, names = self.layout, block[1], self.layout.schema.names
        if layout.delimiter == WHITESPACE:
            words = re.compile(rb'(?:"[^"]*")+(?!\S)|\S+').findall if b'"' in content else bytes.split
            content = b"\n".join([b" ".join(words(line)) for line in (content + b" ").splitlines()])
        texts = dict.fromkeys([names[0], *known], pa.string())
        floats = {name: pa.float64() for name, kinds in known.items() if kinds == _FLOATS}

        def parse(content: bytes, types: dict[str, pa.DataType]) -> pa.Table:
            point = "," if layout.decimal_comma else "."
            return pyarrow.csv.read_csv(
                pa.BufferReader(content or b"\n"),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=types, include_columns=list(types), null_values=BLANKS, decimal_point=point
                ),
            )

        # pyarrow takes a quote after a padded separator for text, and runs on from one that is not closed.
        has_open_quote = _count_quotes(content) % 2 == 1
        if not (
            has_open_quote
            or (b'"' in content and b" " in content and f'{layout.delimiter} "'.encode() in content)
        ):
            for types in (texts | floats, texts)[not floats :]:
                with suppress(pa.ArrowInvalid):
                    table = parse(content, types)
                    if self._is_all_rows(whole(table[0])):
                        return table
                    break
        return parse(self._put_in_order(block[0], content.decode(), strict=has_open_quote), texts)

    def _is_all_rows(self, first: pa.Array) -> bool:
        """A blank row, a comment, a total or a repeated header shows in the first column."""
        if not is_text(first.type):
            return not first.null_count
        first = pc.utf8_trim_whitespace(first)
        if self.layout.delimiter == WHITESPACE and pc.starts_with(first, "#").true_count:
            return False
        return not pc.is_in(first, from_numpy(["", self.layout.schema[0].name, *_SUMMARY_LABELS])).true_count

    def _put_in_order(self, offset: int, content: str, *, strict: bool) -> bytes:
        """Programs add empty cells at the end of a row, or drop remarks. Any other misfit is refused."""
        layout, names, width = self.layout, self.layout.schema.names, len(self.layout.schema)
        lines, result, at = io.StringIO(content, newline="").readlines(), io.StringIO(), 0

        def refusal(problem: str) -> AgnzError:
            with io.TextIOWrapper(self.opener(), "utf-8-sig", newline="") as file:
                earlier = next((n for n, end in enumerate(accumulate(map(len, file))) if end > offset), 0)
            return AgnzError(f"line {earlier + at + 1} ({lines[at].rstrip()[:40]!r}) {problem}")

        for at, line in enumerate(lines):
            if line.startswith(("#Table", "#RESOURCE")):
                raise refusal("starts another table; save each table in a file of its own")
            is_row_like = layout.delimiter != WHITESPACE and line.count(layout.delimiter) == width - 1
            lines[at] = "\n" if line.lstrip().startswith("#") and not is_row_like else line
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=strict)
        writer, at = csv.writer(result, delimiter=layout.delimiter), 0
        try:
            for cells in reader:
                count = f"has {len(cells)} cell{'s' * (len(cells) > 1)} where the header has {width}"
                if cells and cells[0] in _SUMMARY_LABELS and not "".join(lines[at + 1 : at + 2]).strip():
                    raise refusal("is a summary and not a source; remove it")
                if self._is_row(lines[at], cells, names):
                    if "".join(cells[width:]).strip():
                        notes = "start each line of text above the column names with #, or " * (width == 1)
                        raise refusal(f"{count}; {notes}put quotes around any cell that holds the separator")
                    if len(cells) < width:
                        if not lines[reader.line_num - 1].endswith(("\n", "\r")):
                            raise refusal(f"{count}, and no line end; the file seems to be cut short")
                        # A cell lost from the middle would shift measurements into the wrong columns.
                        doubtful = {n for n in range(width) if n >= len(cells) or is_word(cells[n].strip())}
                        if doubtful - layout.wordy or len(cells) == 1 or layout.delimiter == WHITESPACE:
                            raise refusal(f"{count}; add its empty cells, or start it with # if it is a note")
                        self._notes.add(
                            "some rows have fewer cells than the header; their last were left blank"
                        )
                    writer.writerow((cells + [""] * width)[:width])
                at = reader.line_num
        except csv.Error:
            raise refusal("has a quotation mark that is not closed") from None
        return result.getvalue().encode()

    def _is_row(self, line: str, cells: list[str], names: list[str]) -> bool:
        if len(cells) == len(names) and cells[0].strip() not in ("", names[0], "\x1a"):
            return True
        if not "".join(cells).strip(" \t\x1a"):
            return not self.layout.has_key and len(cells) == len(names) and bool(line.strip(" \r\n"))
        is_header = all(cell.strip() in (name, "") for cell, name in zip(cells, names, strict=False))
        return not is_header and not is_rule(line)
