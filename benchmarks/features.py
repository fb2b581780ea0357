"""Every feature through the command line and through Python, at several sizes: time and peak memory.

A command is timed from start to exit, with its files. A Python call is timed after a first, small call, on
a table that is already in memory (or from file to file, for the formats); its peak includes that table and
the result.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES, MILLION, Case
from benchmarks.harness import AGNZ, SHARED, parser, print_table, run_command
from benchmarks.inputs import catalogue

SIZES = (1, 1000, MILLION, 10 * MILLION)
LARGESS = SHARED / "data/radio/largess.parquet"
ENVIRONMENT = {"XDQSODATA": os.environ.get("XDQSODATA", str(SHARED / "data/published/xdqso"))}

# One process takes all sizes, smallest first, so its peak so far is that of the latest.
_CALLER = """
import resource, sys, time
from pathlib import Path
import agnz
from agnz.catalogue import as_arrow
call, name, largess, folder, *paths = sys.argv[1:]
folder = Path(folder)
__import__(call.partition("(")[0].rpartition(".")[0] if call.startswith("agnz") else "agnz")
model = agnz.load(name, largess=largess or None) if name else None
for path in [paths[0], *paths]:
    table = as_arrow(path) if "table" in call else None
    reference = as_arrow(path.replace("positions.fits", "reference.fits")) if "reference" in call else None
    start = time.perf_counter()
    eval(call)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(time.perf_counter() - start, peak / 1e6)
"""


def largess_for(case: Case) -> str:
    """Only the nearest-neighbour model needs its training table at hand."""
    return str(LARGESS) if case.model == "glowacki2017-knn" else ""


def command_line(case: Case, folder: Path, rows: int, outputs: Path) -> list[Any]:
    words: list[Any] = [AGNZ]
    for word in case.command.split():
        if word in ("IN", "REFERENCE"):
            words.append(catalogue(folder, case.input if word == "IN" else "reference.fits", rows))
        else:
            words.append(outputs / word if word.startswith("OUT") else word)
    words += ["--largess", LARGESS] * bool(largess_for(case))
    return words + ["--model", case.model] * bool(case.model) + ["--overwrite"] * ("OUT" in case.command)


def time_case(case: Case, sizes: list[int], folder: Path) -> Iterator[list[Any]]:
    # Ten million p(z) are for streaming, not for holding in memory.
    in_python = [rows for rows in sizes if rows <= MILLION]
    with tempfile.TemporaryDirectory(dir=folder) as outputs:
        calls = {}
        if in_python:  # first, so that it also fills the cache of compiled kernels
            paths = [catalogue(folder, case.input, rows) for rows in in_python]
            arguments = [case.call, case.model or "", largess_for(case), outputs, *paths]
            lines = run_command(
                sys.executable, "-c", _CALLER, *arguments, env=ENVIRONMENT
            ).stdout.splitlines()
            calls = {
                rows: [*map(float, line.split())] for rows, line in zip(in_python, lines[1:], strict=True)
            }
        for rows in sizes:
            cost = run_command(*command_line(case, folder, rows, Path(outputs)), env=ENVIRONMENT)
            yield [
                case.name,
                rows,
                cost.wall,
                cost.cpu,
                cost.peak_mb,
                rows / cost.wall,
                *calls.get(rows, [None] * 2),
            ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", help="rows, in place of each feature's usual sizes")
    options.add_argument("--only", default="", metavar="PATTERN", help="features whose group or name matches")
    arguments = options.parse_args()
    chosen = [case for case in CASES if re.search(arguments.only, f"{case.group} {case.name}")]
    if not chosen:
        options.error(f"no feature matches {arguments.only!r}")
    failures = []

    def rows_of(group: str, folder: Path) -> Iterator[list[Any]]:
        for case in (case for case in chosen if case.group == group):
            usual = [1000] if arguments.quick else [*(rows for rows in SIZES if rows < case.most), case.most]
            try:
                yield from time_case(
                    case, sorted(n for n in arguments.sizes or usual if n >= case.least), folder
                )
            except RuntimeError as error:
                failures.append(f"{case.name}: {error}")
                yield [case.name, "failed", *[None] * 6]

    header = ["Feature", "Rows", "Command (s)", "CPU (s)", "Peak MB", "Rows/s", "Python (s)", "Peak MB"]
    for group in dict.fromkeys(case.group for case in chosen):
        with tempfile.TemporaryDirectory() as folder:
            print_table(group.capitalize(), header, rows_of(group, Path(folder)))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
