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
from itertools import groupby
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES, MILLION, Case
from benchmarks.harness import AGNZ, SHARED, parser, print_table, run_command
from benchmarks.inputs import catalogue

CIRCLES = 5000
SIZES = (1, 1000, MILLION)
ENVIRONMENT = {"XDQSODATA": os.environ.get("XDQSODATA", str(SHARED / "data/published/xdqso"))}

# One process takes all sizes, smallest first, so its peak so far is that of the latest.
_CALLER = """
import resource, sys, time
from pathlib import Path
import agnz
from agnz.catalogue import as_arrow
call, name, circles, folder, *paths = sys.argv[1:]
folder = Path(folder)
__import__(call.partition("(")[0].rpartition(".")[0] if call.startswith("agnz") else "agnz")
model = agnz.load(name) if name else None
for path in [paths[0], *paths]:
    table = as_arrow(path) if "table" in call else None
    reference = as_arrow(path.replace("positions.fits", "reference.fits")) if "reference" in call else None
    start = time.perf_counter()
    eval(call)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(time.perf_counter() - start, peak / 1e6)
"""


def command_line(case: Case, folder: Path, rows: int, outputs: Path) -> list[Any]:
    def meaning(word: str) -> Any:
        if word in (inputs := {"IN": case.input, "REFERENCE": "reference.fits"}):
            return catalogue(folder, inputs[word], rows)
        if word == "CIRCLES":
            return catalogue(folder, "circles.fits", CIRCLES)
        return rows if word == "ROWS" else outputs / word if word.startswith("OUT") else word

    words = [AGNZ, *map(meaning, case.command.split())]
    return words + ["--model", case.model] * bool(case.model) + ["--overwrite"] * ("OUT" in case.command)


def time_case(case: Case, sizes: list[int], folder: Path) -> list[Any]:
    """Seconds at each size and the peak at the last: for the command, then for the call."""
    fitting = [rows for rows in sizes if case.least <= rows and (rows <= case.most or case.most == MILLION)]
    # Beyond a million rows, a table is for streaming and not for holding.
    in_python = [rows for rows in fitting if rows <= MILLION and case.call]
    calls, commands = {}, {}
    with tempfile.TemporaryDirectory(dir=folder) as outputs:
        if in_python:  # first, so that it also fills the cache of compiled kernels
            paths = [catalogue(folder, case.input, rows) for rows in in_python]
            arguments = [
                case.call,
                case.model or "",
                catalogue(folder, "circles.fits", CIRCLES),
                outputs,
                *paths,
            ]
            lines = run_command(
                sys.executable, "-c", _CALLER, *arguments, env=ENVIRONMENT
            ).stdout.splitlines()
            calls = {
                rows: [*map(float, line.split())] for rows, line in zip(in_python, lines[1:], strict=True)
            }
        for rows in fitting:
            cost = run_command(*command_line(case, folder, rows, Path(outputs)), env=ENVIRONMENT)
            commands[rows] = [cost.wall, cost.peak_mb]
    cells = []
    for found in (commands, calls):
        cells += [
            "/".join(
                f"{found[rows][0]:.{2 + (found[rows][0] >= 100)}g}" if rows in found else "-"
                for rows in sizes
            )
        ]
        cells += [found[max(found)][1] if found else None]
    return cells


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", help="rows, in place of 1, 1000 and a million")
    options.add_argument("--only", default="", metavar="PATTERN", help="features whose group or name matches")
    arguments = options.parse_args()
    chosen = [case for case in CASES if re.search(arguments.only, f"{case.group} {case.name}", re.I)]
    if not chosen:
        options.error(f"no feature matches {arguments.only!r}")
    sizes, failures = sorted(arguments.sizes or ([1000] if arguments.quick else SIZES)), []

    def rows_of(cases: Iterator[Case], folder: Path) -> Iterator[list[Any]]:
        for case in cases:
            try:
                yield [case.name, *time_case(case, sizes, folder)]
            except RuntimeError as error:
                failures.append(f"{case.name}: {error}")
                yield [case.name, "failed", None, None, None]

    listed = "/".join(f"{rows:,}" for rows in sizes)
    header = ["", f"Command (s), {listed} rows", "Peak MB", "Python (s)", "Peak MB"]
    for group, cases in groupby(chosen, lambda case: case.group):
        with tempfile.TemporaryDirectory() as folder:
            print_table(group, header, rows_of(cases, Path(folder)))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
