"""Reading delimited text in chunks that all have the same types.

A column's type depends on all its cells, so the file is read through once before the first chunk is given.
A modest file is kept from that pass; a large one is read again.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from agnz.catalogue.editing import empty_table, row_range
from agnz.catalogue.part import READING_THREADS, Part
from agnz.catalogue.text.blocks import Block, Parser, read_blocks
from agnz.catalogue.text.cells import Seen, infer
from agnz.catalogue.text.layout import Layout
from agnz.core.threads import ordered_map

KEPT_BYTES = 192 << 20
Kinds = dict[str, Seen]
_in_parallel = partial(ordered_map, at_most=READING_THREADS)


class TextPart(Part):
    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout = path, layout
        self._parser = Parser(path, self._layout)
        self.names = [name for name in layout.fields if name not in layout.unused]
        self.n_rows, self.meta = None, layout.meta
        self._seen: Kinds = {}
        self._block_rows: list[int] = []
        self._kept: list[pa.Table] = []
        self._room: float = KEPT_BYTES

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": []}

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        short = "some rows have fewer cells than the header; their last columns were left blank"
        return self._layout.notes + [short] * self._parser.has_short_rows

    def hold_everything(self) -> None:
        self._room = float("inf")

    def release(self) -> None:
        self._kept = []

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        if not set(columns) <= set(self._seen):
            self._survey(columns)
        return self._schema({name: self._seen[name] for name in columns})

    def head(self, n: int) -> pa.Table:
        seen, tables, rows = self._declared(self.names), [], 0
        for block in self._blocks():
            seen, table = self._typed(block, seen)
            tables.append(table)
            rows += len(table)
            if rows >= n:
                break
        schema = self._schema(seen)
        if not _can_become(tables, schema):
            tables = [self._typed(block, seen)[1] for block in islice(self._blocks(), len(tables))]
        return pa.concat_tables([empty_table(schema), *(table.cast(schema) for table in tables)]).slice(0, n)

    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        if self._kept and _can_become(self._kept, schema):
            return row_range((table.select(schema.names) for table in self._kept), start)
        self.release()
        skipped = sum(end <= start for end in accumulate(self._block_rows))
        # Another file of the catalogue may have called for text where this one has only numbers.
        seen = {
            field.name: self._seen[field.name] | Seen.TEXT * (field.type == pa.string()) for field in schema
        }
        tables = _in_parallel(
            lambda block: self._typed(block, seen)[1], islice(self._blocks(), skipped, None)
        )
        return row_range(tables, start - sum(self._block_rows[:skipped]))

    def _survey(self, columns: Sequence[str]) -> None:
        seen = self._declared(columns)
        self._kept, self._block_rows, size = [], [], 0
        blocks = self._blocks()
        if (block := next(blocks, None)) is not None:
            first = self._typed(block, seen)
            for kinds, table in chain(
                [first], _in_parallel(lambda block: self._typed(block, first[0]), blocks)
            ):
                seen = {name: seen[name] | kinds[name] for name in columns}
                self._block_rows.append(len(table))
                self._kept.append(table)
                size += table.get_total_buffer_size()
                if size > self._room:
                    self.release()
        self._seen |= seen
        self.n_rows = sum(self._block_rows)

    def _declared(self, columns: Sequence[str]) -> Kinds:
        kinds = {pa.string(): Seen.TEXT, pa.float32(): Seen.FLOAT, pa.float64(): Seen.FLOAT}
        return {name: kinds.get(self._layout.fields[name].type, Seen.NOTHING) for name in columns}

    def _blocks(self) -> Iterator[Block]:
        return read_blocks(self._path, self._layout.offset)

    def _typed(self, block: Block, known: Kinds) -> tuple[Kinds, pa.Table]:
        floats = [name for name, seen in known.items() if seen.type == pa.float64()]
        cells = self._parser.parse(block, list(known), floats)
        kinds = dict(known)
        for name in known:
            if cells[name].type == pa.string() and self._layout.fields[name].type != pa.string():
                kinds[name], cells[name] = infer(cells[name], known[name])
        return kinds, pa.Table.from_arrays([cells[name] for name in known], list(known))

    def _schema(self, kinds: Kinds) -> pa.Schema:
        fields = [self._layout.fields[name] for name in kinds]
        return pa.schema(
            field.with_type(kinds[field.name].type) if field.type == pa.null() else field for field in fields
        )


def _can_become(tables: list[pa.Table], schema: pa.Schema) -> bool:
    """Numbers can be widened, but their spelling is gone, so text must be read again."""
    if tables and not set(schema.names) <= set(tables[0].schema.names):
        return False
    texts = [field.name for field in schema if field.type == pa.string()]
    return all(table.schema.field(name).type == pa.string() for table in tables for name in texts)
