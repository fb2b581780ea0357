"""Tables in and out, in chunks. They travel as `pyarrow.Table`, with units in the fields' metadata."""

from agnz.catalogue.convert import to_astropy
from agnz.catalogue.formats import input_format, open_bytes, output_format
from agnz.catalogue.sample import SAMPLE_ROWS, sample_rows
from agnz.catalogue.source import Source, as_arrow, open_catalogue
from agnz.catalogue.writer import Writer, open_writer, write_table
from agnz.core.columns import append_columns, empty_table, find_column

__all__ = [
    "SAMPLE_ROWS",
    "Source",
    "Writer",
    "append_columns",
    "as_arrow",
    "empty_table",
    "find_column",
    "input_format",
    "open_bytes",
    "open_catalogue",
    "open_writer",
    "output_format",
    "sample_rows",
    "to_astropy",
    "write_table",
]
