"""What a reader and a writer of one file must do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from agnz.catalogue.editing import empty_table, row_range

META_KEY = "agnz"
# Pieces that are read at once. Each holds megabytes, so memory would otherwise grow with the cores.
READING_THREADS = 6
Meta = dict[str, Any]


class Part(ABC):
    """One file of a catalogue. It holds no open handle, so it can be pickled."""

    names: list[str]
    n_rows: int | None
    meta: Meta
    notes: Sequence[str] = ()

    @abstractmethod
    def schema(self, columns: Sequence[str]) -> pa.Schema:
        """Types that hold every row of these columns; the null type where there is no value to judge by."""

    @abstractmethod
    def tables(self, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        """These columns from row `start`, in pieces of modest size, in types that cast to the schema's."""

    def head(self, n: int) -> pa.Table:
        schema = self.schema(self.names)
        return pa.concat_tables([*row_range(self.tables(schema, 0), 0, n)] or [empty_table(schema)])

    def hold_everything(self) -> None:  # noqa: B027
        """The caller wants all rows at once, so there is no reason to save memory by reading twice."""

    def release(self) -> None:  # noqa: B027
        """Forget any rows held in memory."""


class TypedPart(Part):
    """A file whose header declares its types."""

    def __init__(self, schema: pa.Schema, n_rows: int, meta: Meta) -> None:
        self._schema, self.names, self.n_rows, self.meta = schema, schema.names, n_rows, meta

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema([self._schema.field(name) for name in columns])


class Sink(ABC):
    """Writes tables of one schema to one open file."""

    @abstractmethod
    def write(self, table: pa.Table) -> None:
        """Called at least once, perhaps with no rows."""

    def finish(self) -> None:  # noqa: B027
        """Complete the file."""

    def abandon(self) -> None:  # noqa: B027
        """Let go of a file that is about to be deleted."""


def parse_meta(stored: object) -> Meta:
    """The record that an agnz writer left in a file, or nothing. Astropy may have made it a dict."""
    meta = json.loads(stored) if stored and isinstance(stored, str | bytes) else stored
    return dict(meta) if isinstance(meta, dict) else {}
