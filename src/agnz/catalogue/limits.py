"""What a file may claim or hold before it is refused. docs/formats.md lists these."""

from pathlib import Path

from agnz.core.errors import AgnzError

COLUMNS = 10_000
ROW_BYTES = 4 << 20
HEADER_BYTES = 8 << 20
HEADER_LINES = 50_000
WHOLE_FILE_BYTES = 2 << 30


def check_width(path: Path, *, columns: int, row_bytes: int = 0) -> None:
    if columns > COLUMNS:
        raise AgnzError(f"{path} has {columns:,} columns; the limit is {COLUMNS:,}")
    if row_bytes > ROW_BYTES:
        raise AgnzError(f"{path} claims {row_bytes:,} bytes a row; the limit is {ROW_BYTES:,}")


def check_line(path: Path, n_bytes: int) -> None:
    if n_bytes > ROW_BYTES:
        raise AgnzError(f"{path} has a line longer than the limit of {ROW_BYTES >> 20} MB")


def check_fits_in_memory(path: Path, n_bytes: int) -> None:
    """For the formats that can only be read whole."""
    if n_bytes > WHOLE_FILE_BYTES:
        raise AgnzError(
            f"{path} holds or claims over {WHOLE_FILE_BYTES >> 30} GB, the limit for a format "
            "read whole; convert it to Parquet, CSV or a FITS binary table, which are read in chunks"
        )
