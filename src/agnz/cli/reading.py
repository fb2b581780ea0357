"""The options that say how to read a catalogue's photometry, and the table of what was read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli.console import say, show_table
from agnz.cli.option_groups import option_group
from agnz.cli.options import option
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    import pyarrow as pa

    from agnz.core.arrays import Ints
    from agnz.photometry import ColumnMap


def _read_options(
    column: Annotated[
        list[str] | None,
        option("--column", "BAND=COLUMN", "Where a band is: w1=MY_COL, w1_err=MY_ERR, radio=S:mJy, w4=none."),
    ] = None,
    mapping: Annotated[
        Path | None, option("--mapping", "FILE", "These options and columns, as TOML.")
    ] = None,
    dereddened: Annotated[
        bool, typer.Option("--dereddened", help="The photometry is already corrected for Galactic dust.")
    ] = False,
    ebv: Annotated[
        str | None, option("--ebv", "VALUE", "E(B-V): a number, a column, or sfd for the dustmaps package.")
    ] = None,
    wise_system: Annotated[
        str | None, option("--wise-system", "vega|ab", "The system of the WISE columns.")
    ] = None,
    optical: Annotated[
        str | None, option("--optical", "SURVEY", "Whose g, r, i these are: sdss, ps1, decam, lsst or none.")
    ] = None,
    aperture: Annotated[
        str | None, option("--aperture", "psf|model", "The kind of optical magnitude to use.")
    ] = None,
    assumed_error: Annotated[
        float | None, option("--assumed-error", "MAG", "The error of magnitudes that have none.")
    ] = None,
) -> dict[str, Any]:
    """The fields of `ReadOptions` that were given."""
    fields = {
        "columns": _parse_columns(column or []) or None,
        "mapping_file": mapping and str(mapping),
        "dereddened": dereddened or None,
        "ebv": _number_or_name(ebv),
        "wise_system": wise_system,
        "optical": optical,
        "aperture": aperture,
        "assumed_error": assumed_error,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _parse_columns(pairs: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        # Several pairs may share one option, though a column's name may hold a comma too.
        parts = pair.split(",") if all("=" in part for part in pair.split(",")) else [pair]
        for part in parts:
            key, _, name = (side.strip() for side in part.partition("="))
            if not key or not name:
                raise AgnzError(f"--column takes BAND=COLUMN, such as w1=MY_COL, not {pair!r}")
            if columns.setdefault(key.lower(), name) != name:
                raise AgnzError(f"--column gives two columns for {key}")
    return columns


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


# Turns a command's parameter `reading` into the options above.
with_reading_options = option_group("reading", _read_options)


def show_reading(column_map: ColumnMap, sample: pa.Table, n_rows: int | None = None) -> None:
    """Say what is being read, with counts from the rows in `sample`, out of `n_rows` if that is known."""
    from agnz.photometry import SAMPLE_ROWS

    whole = len(sample) == n_rows or (n_rows is None and len(sample) < SAMPLE_ROWS)
    title = f"Photometry in {'' if whole else 'the first '}{len(sample):,} row{'s' * (len(sample) != 1)}:"
    show_counts(column_map, column_map.extract(sample).counts(), title)
    for note in column_map.notes:
        say(note)


def show_counts(column_map: ColumnMap, counts: Ints, title: str, *, stdout: bool = False) -> None:
    """A line for each band that was found. `counts` is as from `Photometry.counts`."""
    count_of = dict(zip(column_map.request.names, counts.tolist(), strict=True))
    rows = [
        [
            found.band,
            found.value,
            found.error or "-",
            found.meaning,
            *map("{:,}".format, count_of[found.band]),
        ]
        for found in column_map.readings
    ]
    headers = ["band", "column", "error", "system", "measured", "limits", "missing"]
    show_table(headers, rows, title=title, stdout=stdout)
