"""Tables in and out, in chunks. They travel as `pyarrow.Table`, with units in the fields' metadata."""

from agnz.catalogue.astropy_tables import to_astropy
from agnz.catalogue.convert import as_arrow
from agnz.catalogue.editing import append_columns, empty_table
from agnz.catalogue.formats import output_format
from agnz.catalogue.sample import SAMPLE_ROWS, sample_rows
from agnz.catalogue.source import Source, open_catalogue
from agnz.catalogue.writer import Writer, open_writer, write_table
from agnz.core.columns import find_column

__all__ = [
    "SAMPLE_ROWS",
    "Source",
    "Writer",
    "append_columns",
    "as_arrow",
    "empty_table",
    "find_column",
    "open_catalogue",
    "open_writer",
    "output_format",
    "sample_rows",
    "to_astropy",
    "write_table",
]
