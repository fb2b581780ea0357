"""`agnz inspect`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli.console import progress, say, show_table
from agnz.cli.options import ModelName
from agnz.cli.reading import show_counts, with_reading_options
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    import pyarrow as pa

    from agnz.photometry import ReadOptions, Request

CHUNK_ROWS = 32768


@with_reading_options
def command(
    catalogue: Annotated[str, typer.Argument(metavar="FILE", help="A catalogue, a folder of them, or -.")],
    model: ModelName = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Show which photometry agnz finds in a catalogue, and which models can run on it."""
    import numpy as np

    from agnz.catalogue import open_catalogue
    from agnz.models.registry import BUILT_IN, load
    from agnz.photometry import SAMPLE_ROWS, ReadOptions, resolve

    source, options = open_catalogue(catalogue), ReadOptions(**reading)
    sample = source.head(SAMPLE_ROWS)
    column_map = resolve(sample, load(model).request if model else _every_band(sample, options), options)
    counts = np.zeros((len(column_map.request.bands), 3), np.int64)
    with progress("Counting", source.n_rows) as advance:
        for chunk in source.chunks(CHUNK_ROWS, column_map.columns):
            counts += column_map.extract(chunk).counts()
            advance(len(chunk))
    show_counts(column_map, counts, f"Photometry in {counts[0].sum():,} rows:", stdout=True)
    for note in (*source.notes, *column_map.notes):
        say(note, stdout=True)
    names = [model] if model else [name for name in BUILT_IN if "-" not in name]
    rows = [[name, _verdict(name, sample, options)] for name in names]
    show_table(["model", "can it run?"], rows, title="Models:", stdout=True)


def _every_band(sample: pa.Table, options: ReadOptions) -> Request:
    """The bands that the table has. With none, ask for the usual ones, so that the error says what to do."""
    from agnz.photometry import BANDS, SDSS, WISE, Request, choose_bands

    try:
        bands = choose_bands(sample, None, options)
    except AgnzError:
        bands = ()
    if {band.name for band in bands} <= {"radio"}:
        bands = tuple(BANDS[name] for name in (*WISE, *SDSS))
    return Request(bands)


def _verdict(name: str, sample: pa.Table, options: ReadOptions) -> str:
    from agnz.models.registry import load
    from agnz.photometry import resolve

    try:
        readings = resolve(sample, load(name).request, options).readings
    except AgnzError as error:
        return f"no: {error}"
    return f"yes, on {' '.join(reading.band for reading in readings)}"
