"""agnz.train beside FlexZBoost, pzflow, nearest neighbours and EAZY, on the same real rows.

The test rows are fold 0 of floor(ra / 0.2) mod 5, or each fold in turn. Every method gets the same bands and
their errors, and no class labels. Every p(z) is scored on one grid by the same code. Scatter is 1.4826 times
the median absolute deviation of (z_median - z) / (1 + z), and an outlier is beyond 0.15. The rate is from
photometry to p(z) at 301 points.
"""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.stats import median_abs_deviation, sem

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from agnz.pipeline import open_predictions
from agnz.training import sky_fold
from benchmarks import template_fitter
from benchmarks.harness import SHARED, measure, parser, print_table
from benchmarks.peer_methods import GRID_POINTS, TRAINERS, cdf_of, crps

Z_MAX = 5.6
TRAINING_ROWS, TEST_ROWS, FOLDS = 12_000, 3000, 5
PACKAGES = {"FlexZBoost": "flexcode", "pzflow": "pzflow", "nearest neighbours": "sklearn", "EAZY": "eazy"}
# These are timed on a share of the rows: they are far slower, and work in small batches in any case.
SLOWER_BY = {"FlexZBoost": 2, "pzflow": 50, "EAZY": 100}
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


def load(name: str, bands: dict[str, Band], cap: int, fold: int = 0) -> tuple[pa.Table, pa.Table]:
    """Training and test rows. Those without a magnitude in every band are left out, for the peers' sake."""
    table = as_arrow(SHARED / f"data/{name}.parquet")
    z = floats(table["z_spec"])
    usable = (np.array(table["spec_class"].to_pylist()) != "SF") & (z > 0) & (z < Z_MAX)
    for band in bands.values():
        usable &= floats(table[band.column]) > 0
    is_test = sky_fold(floats(table["ra"])) == fold
    table = table.select(["z_spec", "ebv", *(name for band in bands.values() for name in band[:2])])
    training, test = (
        np.sort(np.random.default_rng(0).permutation(np.flatnonzero(usable & is_own))[:most])
        for is_own, most in ((~is_test, cap), (is_test, min(cap, TEST_ROWS)))
    )
    return table.take(training), table.take(test)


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


def in_cells(model: agnz.Model, rows: pa.Table, points: int) -> np.ndarray:
    """The mean density in a cell about each point, as nearest neighbours give it, and no other column."""
    grid = redshift_grid(points)
    edges = np.r_[0, (grid[1:] + grid[:-1]) / 2, Z_MAX]
    stream = open_predictions(rows, model=model, summaries=False)
    return np.vstack(
        list(stream.map(lambda chunk: chunk.pdf.bin_probabilities(edges, exact=False) / np.diff(edges)))
    )


def train(name: str, table: pa.Table, bands: dict[str, Band]) -> dict[str, Density]:
    """Each way in which a method gives p(z)."""
    if name != "agnz":
        return {name: train_peer(name, table, bands)}
    model = agnz.train(table, bands=list(bands))
    return {
        name: lambda rows, points: model.predict(rows).pdf.density(redshift_grid(points)),
        "agnz, binned": partial(in_cells, model),
    }


def train_peer(name: str, table: pa.Table, bands: dict[str, Band]) -> Density:
    if name == "EAZY":
        fit = template_fitter.train(list(bands), *magnitudes_of(table, bands), floats(table["z_spec"]), Z_MAX)
        return lambda rows, points: fit(*magnitudes_of(rows, bands), redshift_grid(points))
    estimate = TRAINERS[name](features_of(table, bands), np.log1p(floats(table["z_spec"])) / np.log1p(Z_MAX))
    return lambda rows, points: estimate(features_of(rows, bands), points) / (1 + redshift_grid(points))


def scores(density: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(3, n): each row's offset, probability integral transform and CRPS."""
    grid = redshift_grid(density.shape[1])
    cdf = cdf_of(density, grid)
    offset = (np.array([np.interp(0.5, row, grid) for row in cdf]) - z) / (1 + z)
    pit = [np.interp(value, grid, row) for value, row in zip(z, cdf, strict=True)]
    return np.array([offset, pit, crps(cdf, grid, z)])


def figures(found: np.ndarray, ours: np.ndarray) -> list[Any]:
    """The errors are those of the differences from agnz, on the same rows."""
    offset, pit, row_crps = found
    draws = np.random.default_rng(0).integers(len(offset), size=(200, len(offset)))
    spreads = [median_abs_deviation(each[draws], axis=1, scale="normal") for each in (offset, ours[0])]
    values = median_abs_deviation(offset, scale="normal"), row_crps.mean()
    errors = np.subtract(*spreads).std(), sem(row_crps - ours[2])
    scatter, score = (
        f"{value:.4f}" + f"±{error:.4f}" * bool(error > 5e-5)
        for value, error in zip(values, errors, strict=True)
    )
    shares = [np.abs(offset) > 0.15, np.abs(pit - 0.5) < 0.6827 / 2, np.abs(pit - 0.5) < 0.9545 / 2]
    return [scatter, *(100 * share.mean() for share in shares), score]


def compare(
    splits: list[tuple[pa.Table, pa.Table]], bands: dict[str, Band], timed_rows: int
) -> Iterator[list[Any]]:
    for method in ("agnz", *PACKAGES):
        if not find_spec(PACKAGES.get(method, method)):
            print(f"{method} is left out: {PACKAGES[method]} is not installed.", file=sys.stderr)
            continue
        by_fold = defaultdict(list)
        for training, test in splits:
            start = time.perf_counter()
            densities = train(method, training, bands)
            seconds = time.perf_counter() - start
            for name, density in densities.items():
                by_fold[name].append(scores(density(test, 2 * GRID_POINTS - 1), floats(test["z_spec"])))
        timed = test.take(np.arange(timed_rows // SLOWER_BY.get(method, 1)) % len(test))
        for name, density in densities.items():
            found = np.hstack(by_fold[name])
            if name == "agnz":
                ours = found
            rate = len(timed) / measure(partial(density, timed, GRID_POINTS), repeats=1).wall
            yield [name, *figures(found, ours), seconds, rate]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--all-folds", action="store_true", help="test on each fold in turn")
    options.add_argument("--only", default="", metavar="PATTERN", help="the samples whose title matches")
    arguments = options.parse_args()
    cap, timed_rows = (300, 2000) if arguments.quick else (TRAINING_ROWS, 50_000)
    header = ["Method", "Scatter", "Outliers (%)", "In 68%", "In 95%", "CRPS", "Training (s)", "Rows/s"]
    chosen = [title for title in SAMPLES if re.search(arguments.only, title, re.I)]
    for title in chosen[: 1 if arguments.quick else None]:
        name, bands = SAMPLES[title]
        splits = [load(name, bands, cap, fold) for fold in range(FOLDS if arguments.all_folds else 1)]
        print_table(
            f"{title}: {len(splits[0][0]):,} training and {sum(len(test) for _, test in splits):,} test rows",
            header,
            compare(splits, bands, timed_rows),
        )


if __name__ == "__main__":
    main()
