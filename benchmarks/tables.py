"""Reading and writing catalogues, beside the fastest libraries for each format. The data are random."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Table

from agnz.catalogue import as_arrow, open_catalogue, open_writer, to_astropy, write_table
from benchmarks.harness import is_quick, measure, print_table

Jobs = dict[str, Callable[[], Any]]


def catalogue(rows: int, floats: int, dtype: type) -> pa.Table:
    rng = np.random.default_rng(0)
    columns = {"id": 1237650000000000000 + np.arange(rows), "name": [f"J{row:09d}" for row in range(rows)]}
    return pa.table(
        columns | {f"m{k}": rng.uniform(10, 25, rows).round(4).astype(dtype) for k in range(floats)}
    )


def compare(job: str, ours: Callable[[], Any], peers: Jobs) -> Iterator[list[Any]]:
    timing = measure(ours, repeats=2)
    for name, peer in peers.items():
        other = measure(peer, repeats=2, warm_up=False)
        yield [job, timing.wall, name, other.wall, timing.wall / other.wall, timing.cpu / other.cpu]


def reading_csv(folder: Path, rows: int) -> Iterator[list[Any]]:
    path = folder / "in.csv"
    table = catalogue(rows, 14, np.float64)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    for names in (table.schema.names, table.schema.names[2:10]):
        options = pyarrow.csv.ConvertOptions(include_columns=names)
        yield from compare(
            f"read CSV, {len(names)} of 16 columns",
            lambda names=names: open_catalogue(path).read(names),
            {
                "pyarrow": lambda options=options: pyarrow.csv.read_csv(path, convert_options=options),
                "polars": lambda names=names: polars.read_csv(path, columns=names),
                "pandas": lambda names=names: pandas.read_csv(path, usecols=names),
            },
        )


def reading_fits(folder: Path, rows: int) -> Iterator[list[Any]]:
    path = folder / "wide.fits"
    piece = catalogue(rows // 20, 298, np.float32)
    with open_writer(path) as writer:
        for _ in range(20):
            writer.write(piece)
    names = piece.schema.names[2::25]

    def with_astropy() -> list[np.ndarray]:
        with fits.open(path, memmap=True) as file:
            return [file[1].data[name].astype(np.float32) for name in names]

    yield from compare(
        f"read FITS, {len(names)} of 300 columns",
        lambda: open_catalogue(path).read(names),
        {"astropy, mapped": with_astropy, "fitsio": lambda: fitsio.read(path, columns=names)},
    )
    path.unlink()


def writing(folder: Path, rows: int) -> Iterator[list[Any]]:
    def stream(table: pa.Table, name: str) -> None:
        with open_writer(folder / name, overwrite=True) as writer:
            for start in range(0, len(table), 8192):
                writer.write(table.slice(start, 8192))

    table = catalogue(rows, 48, np.float32)
    records = np.asarray(to_astropy(table).as_array()).astype(
        [("id", "i8"), ("name", "S10")] + [(name, "f4") for name in table.schema.names[2:]]
    )
    peer = folder / "peer"
    yield from compare(
        "write FITS, 50 columns",
        lambda: stream(table, "out.fits"),
        {"fitsio": lambda: fitsio.write(peer, records, clobber=True)},
    )
    yield from compare(
        "copy FITS to FITS, 50 columns",
        lambda: write_table(folder / "out.fits", folder / "copy.fits", overwrite=True),
        {"fitsio": lambda: fitsio.write(peer, fitsio.read(folder / "out.fits"), clobber=True)},
    )
    yield from compare(
        "write Parquet, 50 columns",
        lambda: stream(table, "out.parquet"),
        {"pyarrow": lambda: pyarrow.parquet.write_table(table, peer)},
    )
    yield from compare(
        "read Parquet, 50 columns",
        lambda: open_catalogue(folder / "out.parquet").read(),
        {"pyarrow": lambda: pyarrow.parquet.read_table(folder / "out.parquet")},
    )
    tenth = table.slice(0, rows // 10)
    yield from compare(
        "write CSV, 50 columns, a tenth of the rows",
        lambda: stream(tenth, "out.csv"),
        {
            "pyarrow": lambda: pyarrow.csv.write_csv(tenth, peer),
            "polars": lambda: polars.from_arrow(tenth).write_csv(peer),
        },
    )


def other_formats(folder: Path, rows: int) -> Iterator[list[Any]]:
    table = catalogue(rows // 20, 14, np.float64)
    theirs = to_astropy(table)
    theirs.convert_unicode_to_bytestring()
    for suffix, format in {"ecsv": "ascii.ecsv", "tbl": "ascii.ipac", "vot": "votable", "h5": "hdf5"}.items():
        path, peer = folder / f"out.{suffix}", folder / f"peer.{suffix}"
        options = {"path": "data"} if format == "hdf5" else {}
        yield from compare(
            f"write {format}, a twentieth of the rows",
            partial(write_table, table, path, overwrite=True),
            {"astropy": partial(theirs.write, peer, format=format, overwrite=True, **options)},
        )
        yield from compare(
            f"read {format}, a twentieth of the rows",
            partial(as_arrow, peer),
            {"astropy": partial(Table.read, peer, format=format, **options)},
        )


def main() -> None:
    rows = 40_000 if is_quick(__doc__) else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"Tables of {rows:,} rows",
            ["Job", "agnz (s)", "Peer", "Peer (s)", "agnz / peer", "The same in CPU time"],
            (
                row
                for topic in (reading_csv, reading_fits, writing, other_formats)
                for row in topic(Path(folder), rows)
            ),
        )


if __name__ == "__main__":
    main()
