"""Start-up time, and the rate and peak memory of `agnz predict` on files of growing size (simulated rows)."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import agnz
from agnz.catalogue import open_writer
from agnz.core.columns import make_table
from benchmarks.harness import AGNZ, parser, print_table, run_command

BLOCK_ROWS = 100_000
# The input's format, the result's, and the p(z) file's.
JOBS = {
    "fits": ("fits", "fits", None),
    "csv": ("csv", "csv", None),
    "compact": ("parquet", "parquet", "parquet"),
    "qp": ("fits", "fits", "hdf5"),
}


def write_sources(path: Path, n_rows: int) -> Path:
    """SDSS and WISE magnitudes with an AGN's colours, which every built-in model can take."""
    rng = np.random.default_rng(0)
    with open_writer(path) as writer:
        for start in range(0, n_rows, BLOCK_ROWS):
            n = min(BLOCK_ROWS, n_rows - start)
            i = rng.uniform(18, 21.5, n)
            w1 = i - rng.normal(4.4, 0.4, n)
            w2 = w1 - rng.uniform(0, 1.3, n)
            columns = {"ebv": np.full(n, 0.03)}
            for band, colour in zip("ugriz", (0.6, 0.3, 0.1, 0.0, -0.1), strict=True):
                columns[f"psfMag_{band}"] = i + colour * rng.lognormal(0, 0.4, n)
                columns[f"psfMagErr_{band}"] = rng.uniform(0.02, 0.1, n)
            for band, magnitude in enumerate((w1, w2, w2 - rng.uniform(2, 3.5, n)), 1):
                columns[f"w{band}mpro"], columns[f"w{band}sigmpro"] = magnitude, rng.uniform(0.03, 0.15, n)
            table = {name: (data.astype(np.float32), None, None) for name, data in columns.items()}
            writer.write(make_table({"id": (np.arange(start, start + n), None, None), **table}))
    return path


def start_up(folder: Path, models: list[str], repeats: int) -> Iterator[list[Any]]:
    commands = {
        "importing NumPy, Arrow and Numba": [sys.executable, "-c", "import numpy, pyarrow, numba"],
        "agnz --help": [AGNZ, "--help"],
    }
    for suffix in ("csv", "fits"):
        small = write_sources(folder / f"small.{suffix}", 10)
        for model in models:
            output = ["-o", folder / f"out.{suffix}", "--overwrite"]
            commands[f"10 rows, {suffix}, {model}"] = [AGNZ, "predict", small, "-m", model, *output]
    baseline = None
    for name, command in commands.items():
        costs = [run_command(*command) for _ in range(repeats)]
        wall = min(cost.wall for cost in costs)
        baseline = baseline or wall
        yield [name, wall, min(cost.cpu for cost in costs), wall / baseline]


def streaming(folder: Path, sizes: list[int], models: list[str], jobs: list[str]) -> Iterator[list[Any]]:
    least_memory: dict[tuple[str, str], float] = {}
    for n_rows in sizes:
        for job in jobs:
            given, result, pdf = JOBS[job]
            with tempfile.TemporaryDirectory(dir=folder) as name:
                source = write_sources(Path(name, f"in.{given}"), n_rows)
                outputs = [
                    "-o",
                    Path(name, f"out.{result}"),
                    *(["--pdf", Path(name, f"pz.{pdf}")] if pdf else []),
                ]
                for model in models:
                    cost = run_command(AGNZ, "predict", source, "-m", model, *outputs)
                    growth = cost.peak_mb / least_memory.setdefault((job, model), cost.peak_mb)
                    written = sum(path.stat().st_size for path in outputs[1::2]) / n_rows
                    for path in outputs[1::2]:
                        path.unlink()
                    files = f"{given} to {result}" + (f", p(z) in {pdf}" if pdf else "")
                    yield [
                        n_rows,
                        model,
                        files,
                        n_rows / cost.wall,
                        n_rows / cost.cpu,
                        cost.peak_mb,
                        growth,
                        written,
                    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--rows", type=int, nargs="+", default=[1_000_000], help="sizes, such as 1000000 50000000"
    )
    options.add_argument("--models", nargs="+", default=["radio"])
    options.add_argument("--jobs", nargs="+", choices=JOBS, default=["fits", "compact"])
    options.add_argument("--folder", help="where the files go; the compact job needs about 700 bytes a row")
    given = options.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        folder = Path(name)
        # Compile what the p(z) files need, outside the timings.
        for model in given.models:
            warm = write_sources(folder / f"warm-{model}.fits", 10)
            agnz.predict_file(warm, folder / "out.csv", model, pdf=folder / "pz.parquet", overwrite=True)
        header = ["command", "seconds", "CPU seconds", "ratio to the imports"]
        print_table("Start-up", header, start_up(folder, given.models, 1 if given.quick else 3))
        header = [
            "rows",
            "model",
            "files",
            "rows/s",
            "rows/CPU s",
            "peak MB",
            "ratio to first size",
            "bytes/row",
        ]
        print_table(
            "Streaming",
            header,
            streaming(folder, [20_000] if given.quick else given.rows, given.models, given.jobs),
        )


if __name__ == "__main__":
    main()
