"""agnz.train beside FlexZBoost, pzflow, nearest neighbours and EAZY, on the same real rows.

The test rows are fold 0 of floor(ra / 0.2) mod 5. Every method gets the same bands and their errors, and no
class labels. Every p(z) is scored on one grid by the same code. Scatter is 1.4826 times the median absolute
deviation of (z_median - z) / (1 + z), and an outlier is beyond 0.15. The rate is from photometry to p(z) at
301 points.
"""

import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from benchmarks import template_fitter
from benchmarks.harness import SHARED, is_quick, measure, print_table
from benchmarks.peer_methods import GRID_POINTS, TRAINERS, cdf_of, crps

Z_MAX = 5.6
TRAINING_ROWS = 12_000
PACKAGES = {"FlexZBoost": "flexcode", "pzflow": "pzflow", "nearest neighbours": "sklearn", "EAZY": "eazy"}
# These are timed on a share of the rows: they are far slower, and work in small batches in any case.
SLOWER_BY = {"pzflow": 20, "EAZY": 50}
Density = Callable[[pa.Table, int], np.ndarray]


class Band(NamedTuple):
    column: str
    error: str
    dust: float


def sdss(kind: str, names: str) -> dict[str, Band]:
    dust = dict(zip("ugriz", (4.239, 3.303, 2.285, 1.698, 1.263), strict=True))
    return {name: Band(f"{kind}Mag_{name}", f"{kind}MagErr_{name}", dust[name]) for name in names}


WISE = {name: Band(f"{name}mpro", f"{name}sigmpro", 0) for name in ("w1", "w2", "w3", "w4")}
SAMPLES = {
    "LARGESS AGN, g, i and WISE": ("radio/largess", sdss("model", "gi") | WISE),
    "SDSS DR5 quasars, ugriz": ("quasars/dr5q", sdss("psf", "ugriz")),
}


def redshift_grid(points: int) -> np.ndarray:
    return np.expm1(np.linspace(0, np.log1p(Z_MAX), points))


def load(name: str, bands: dict[str, Band], cap: int) -> tuple[pa.Table, pa.Table]:
    """Training and test rows. Those without a magnitude in every band are left out, for the peers' sake."""
    table = as_arrow(SHARED / f"data/{name}.parquet")
    z = floats(table["z_spec"])
    usable = (np.array(table["spec_class"].to_pylist()) != "SF") & (z > 0) & (z < Z_MAX)
    for band in bands.values():
        usable &= floats(table[band.column]) > 0
    is_test = np.floor(floats(table["ra"]) / 0.2) % 5 == 0
    table = table.select(["z_spec", "ebv", *(name for band in bands.values() for name in band[:2])])
    training = np.random.default_rng(0).permutation(np.flatnonzero(usable & ~is_test))[:cap]
    return table.take(np.sort(training)), table.take(np.flatnonzero(usable & is_test)[:cap])


def magnitudes_of(table: pa.Table, bands: dict[str, Band]) -> tuple[np.ndarray, np.ndarray]:
    """Dereddened magnitudes, and their errors."""
    ebv = floats(table["ebv"])
    magnitudes = np.column_stack([floats(table[band.column]) - band.dust * ebv for band in bands.values()])
    return magnitudes, np.column_stack([floats(table[band.error]) for band in bands.values()])


def features_of(table: pa.Table, bands: dict[str, Band]) -> np.ndarray:
    """A magnitude, neighbouring colours and log errors. An upper limit shows as an error of one magnitude."""
    magnitudes, errors = magnitudes_of(table, bands)
    log_errors = np.log(np.clip(np.nan_to_num(errors, nan=1), 0.005, 3))
    return np.column_stack([magnitudes[:, 2], -np.diff(magnitudes), log_errors])


def train_agnz(table: pa.Table, bands: dict[str, Band]) -> Density:
    model = agnz.train(table, bands=list(bands))
    return lambda rows, points: model.predict(rows).pdf.density(redshift_grid(points))


def train_peer(name: str, table: pa.Table, bands: dict[str, Band]) -> Density:
    if name == "EAZY":
        fit = template_fitter.train(list(bands), *magnitudes_of(table, bands), floats(table["z_spec"]), Z_MAX)
        return lambda rows, points: fit(*magnitudes_of(rows, bands), redshift_grid(points))
    estimate = TRAINERS[name](features_of(table, bands), np.log1p(floats(table["z_spec"])) / np.log1p(Z_MAX))
    return lambda rows, points: estimate(features_of(rows, bands), points) / (1 + redshift_grid(points))


def scores(density: np.ndarray, z: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Scatter, outliers and the two coverages; and each row's CRPS."""
    grid = redshift_grid(density.shape[1])
    cdf = cdf_of(density, grid)
    offset = (np.array([np.interp(0.5, row, grid) for row in cdf]) - z) / (1 + z)
    pit = np.array([np.interp(value, grid, row) for value, row in zip(z, cdf, strict=True)])
    scatter = 1.4826 * np.median(np.abs(offset - np.median(offset)))
    shares = [np.abs(offset) > 0.15, np.abs(pit - 0.5) < 0.6827 / 2, np.abs(pit - 0.5) < 0.9545 / 2]
    return [scatter, *(100 * share.mean() for share in shares)], crps(cdf, grid, z)


def compare(
    training: pa.Table, test: pa.Table, bands: dict[str, Band], timed_rows: int
) -> Iterator[list[Any]]:
    for name in ("agnz", *PACKAGES):
        if not find_spec(PACKAGES.get(name, name)):
            print(f"{name} is left out: {PACKAGES[name]} is not installed.", file=sys.stderr)
            continue
        start = time.perf_counter()
        density = train_agnz(training, bands) if name == "agnz" else train_peer(name, training, bands)
        seconds = time.perf_counter() - start
        summary, row_crps = scores(density(test, 2 * GRID_POINTS - 1), floats(test["z_spec"]))
        timed = test.take(np.arange(timed_rows // SLOWER_BY.get(name, 1)) % len(test))
        rate = (
            len(timed)
            / measure(lambda density=density, timed=timed: density(timed, GRID_POINTS), repeats=1).wall
        )
        if name == "agnz":
            our_crps, our_rate = row_crps, rate
        excess = row_crps - our_crps
        versus = f"{excess.mean():+.4f}±{excess.std() / np.sqrt(len(excess)):.4f}" if name != "agnz" else None
        yield [name, *summary, f"{row_crps.mean():.4f}", versus, seconds, rate, our_rate / rate]


def main() -> None:
    quick = is_quick(__doc__)
    cap, timed_rows = (300, 2000) if quick else (TRAINING_ROWS, 20_000)
    header = [
        "Method",
        "Scatter",
        "Outliers (%)",
        "In 68%",
        "In 95%",
        "CRPS",
        "Above agnz's",
    ]
    for title, (name, bands) in list(SAMPLES.items())[: 1 if quick else None]:
        training, test = load(name, bands, cap)
        print_table(
            f"{title}: {len(training):,} training and {len(test):,} test rows",
            [*header, "Training (s)", "Rows/s", "agnz's gain"],
            compare(training, test, bands, timed_rows),
        )


if __name__ == "__main__":
    main()
