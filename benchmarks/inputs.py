"""Catalogues of any length for the feature matrix, made by repeating the rows of a small one.

The radio, SDSS and Legacy Surveys rows are real; the 13-band rows and the match fields are simulated.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from agnz.catalogue import as_arrow, open_writer, write_table
from agnz.core.columns import floats, from_numpy, make_field
from benchmarks import matching
from benchmarks.harness import SHARED

_PIECE_ROWS = 50_000


def _replace(table: pa.Table, name: str, data: np.ndarray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, from_numpy(data))


def _radio() -> pa.Table:
    return as_arrow(SHARED / "data/radio/largess.parquet")


def _circles() -> pa.Table:
    """A mask's circles, of 30 arcseconds, on the quasars."""
    table = _quasars().select(["ra", "dec"])
    return table.append_column(make_field("radius", pa.float64(), "arcsec"), [np.full(len(table), 30.0)])


def _quasars(*wise: str) -> pa.Table:
    """In SDSS and these bands of WISE."""
    table = as_arrow(SHARED / "data/quasars/dr5q.parquet")
    if wise:
        table = table.filter(np.isfinite(floats(table["w1mpro"])))
    return table.select([name for name in table.schema.names if name[0] != "w" or name.startswith(wise)])


def _thirteen_bands(missing: float) -> pa.Table:
    """Each band but SDSS's is lost at random from that share of the rows."""
    rng = np.random.default_rng(0)
    table = as_arrow(SHARED / "golden/xdqso/input.fits")
    table = table.take(rng.integers(len(table), size=_PIECE_ROWS))
    for name in (
        "NUV",
        "FUV",
        "W1_NANOMAGGIES",
        "W2_NANOMAGGIES",
        *(f"APERCSIFLUX3_{band}" for band in "YJHK"),
    ):
        table = _replace(table, name, np.where(rng.random(len(table)) < missing, np.nan, floats(table[name])))
    return table


SAMPLES: dict[str, Callable[[], pa.Table]] = {
    "radio": _radio,
    "circles": _circles,
    "sdss": _quasars,
    "sdss-wise": lambda: _quasars("w1", "w2"),
    "sdss-allwise": lambda: _quasars("w"),
    "legacy": lambda: as_arrow(SHARED / "data/surveys/desi_legacy.parquet"),
    "all-bands": lambda: _thirteen_bands(0),
    "patchy": lambda: _thirteen_bands(0.3),
}


@cache
def _piece(sample: str) -> pa.Table:
    table = SAMPLES[sample]()
    return table.take(
        np.random.default_rng(0).permutation(max(len(table), _PIECE_ROWS))[:_PIECE_ROWS] % len(table)
    )


def catalogue(folder: Path, name: str, rows: int) -> Path:
    """The file for a name such as `radio.fits`, written on first use."""
    path = folder / f"{rows}-{name}"
    sample = name.split(".")[0]
    if path.exists():
        return path
    if sample in ("positions", "reference"):
        # A match needs some field around even one source.
        positions, reference = matching.crowded_field(rows, max(10 * rows, 10_000))
        write_table(positions, folder / f"{rows}-positions.fits")
        write_table(reference, folder / f"{rows}-reference.fits")
        return path
    with open_writer(path) as writer:
        for start in range(0, rows, _PIECE_ROWS):
            writer.write(_piece(sample).slice(0, rows - start))
    return path
