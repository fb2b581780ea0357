"""What every benchmark shares: timing, the cost of a command, Markdown tables and `--quick`."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SHARED = Path(os.environ.get("AGNZ_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()
AGNZ = str(Path(sys.executable).with_name("agnz"))

# A child starts with its parent's peak memory, so commands are launched from a small process.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
wall = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(json.dumps([wall, usage.ru_utime + usage.ru_stime, megabytes, done.stdout]))
sys.exit(done.returncode)
"""


class Timing(NamedTuple):
    """Seconds on the clock, and seconds of CPU summed over threads."""

    wall: float
    cpu: float


class Cost(NamedTuple):
    """What a command took, and what it printed."""

    wall: float
    cpu: float
    peak_mb: float
    stdout: str


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--quick`, for a benchmark that has options of its own."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    return result


def is_quick(description: str | None = None) -> bool:
    """Parse a command line whose only option is `--quick`."""
    return parser(description).parse_args().quick


def measure(work: Callable[[], Any], *, repeats: int = 3, warm_up: bool = True) -> Timing:
    """The least time of `repeats` calls, after one that fills caches and compiles."""
    if warm_up:
        work()
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        timings.append(Timing(time.perf_counter() - wall, time.process_time() - cpu))
    return Timing(min(timing.wall for timing in timings), min(timing.cpu for timing in timings))


def run_command(*command: Any, env: dict[str, str] | None = None) -> Cost:
    """Time and peak resident memory of a command, such as `run_command(AGNZ, "predict", path, ...)`."""
    words = [str(word) for word in command]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *words],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    if done.returncode:
        raise RuntimeError(
            f"{' '.join(word for word in words if len(word) < 200)} failed:\n{done.stderr[-2000:]}"
        )
    return Cost(*json.loads(done.stdout))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is ready. Floats get three significant figures."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
