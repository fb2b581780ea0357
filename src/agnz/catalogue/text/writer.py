"""Plain CSV and TSV: one header line and no comments, so that any program reads them by default."""

import csv
import io
from collections.abc import Callable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from agnz.catalogue import plain
from agnz.catalogue.editing import empty_table
from agnz.catalogue.part import Sink
from agnz.catalogue.text import formulas
from agnz.core.columns import from_numpy, text_scalar, whole
from agnz.core.threads import ordered_map

_PIECE_ROWS = 4096


class RowSink(Sink):
    """Formats rows on all threads, since turning floats into digits is most of the work."""

    def __init__(self, file: IO[bytes], delimiter: str, prepare: Callable[[pa.Table], pa.Table]) -> None:
        self._file, self._prepare = file, prepare
        self._options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)

    def write(self, table: pa.Table) -> None:
        pieces = [table.slice(start, _PIECE_ROWS) for start in range(0, len(table), _PIECE_ROWS)]
        for text in (ordered_map if len(pieces) > 1 else map)(self._format, pieces):
            self._file.write(text)

    def _format(self, table: pa.Table) -> pa.Buffer:
        table = self._prepare(table)
        arrays = [
            pc.if_else(column, text_scalar("True"), text_scalar("False"))
            if column.type == pa.bool_()
            else column
            for column in table.columns
        ]
        if len(arrays) == 1 and arrays[0].null_count:  # a blank line would be no row
            arrays = [arrays[0].cast(pa.string()).fill_null(text_scalar(""))]
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.Table.from_arrays(arrays, table.schema.names), text, self._options)
        return text.getvalue()


def header_line(names: list[str], delimiter: str) -> bytes:
    line = io.StringIO()
    quoting = csv.QUOTE_ALL if names[0].startswith("#") else csv.QUOTE_MINIMAL
    csv.writer(line, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(names)  # type: ignore[arg-type]
    return line.getvalue().encode()


class TextSink(RowSink):
    def __init__(self, file: IO[bytes], schema: pa.Schema, delimiter: str) -> None:
        super().__init__(file, delimiter, _for_spreadsheets)
        names = from_numpy(plain.flattened(empty_table(schema)).schema.names)
        file.write(header_line(formulas.escape(names).to_pylist(), delimiter))


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    table = plain.flattened(table)
    arrays = [
        formulas.escape(whole(column)) if column.type == pa.string() else column for column in table.columns
    ]
    return pa.Table.from_arrays(arrays, table.schema.names)
