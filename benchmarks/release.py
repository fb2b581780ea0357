"""The present code beside the first release, commit ae25039, on the same rows in the same run.

The release is unpacked from git and runs on the same libraries. A job that it cannot do is set beside its
time for `quasar` on SDSS, W1 and W2.
"""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import agnz
from benchmarks.harness import Cost, is_quick, print_table, run_command
from benchmarks.inputs import catalogue

RELEASE = "ae25039"
ROOT = Path(__file__).parents[1]
SHARED_JOBS = [
    ("radio", "7 bands", "radio"),
    ("quasar", "SDSS", "sdss"),
    ("quasar", "13 bands", "all-bands"),
    ("quasar", "SDSS, W1 and W2", "sdss-wise"),
]
NEW_JOBS = [
    ("general", "SDSS, W1 and W2", "sdss-wise"),
    ("quasar", "SDSS and W1 to W4", "sdss-allwise"),
    ("quasar", "Legacy Surveys", "legacy"),
]
TRAINING_BANDS = "u,g,r,i,z,nuv,ukidss_j,ukidss_k,w1,w2"

# Prints the median seconds of a call, after one on a single row.
_CALLER = """
import statistics, sys, timeit
import agnz
from agnz.catalogue import as_arrow
model, table = agnz.load("radio"), as_arrow(sys.argv[1])
model.predict(table[:1])
print(statistics.median(timeit.repeat(lambda: model.predict(table), number=1, repeat=int(sys.argv[2]))))
"""


def unpack_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"this benchmark needs a git clone that holds commit {RELEASE}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "src"], check=True)
    return folder / "src"


def comparisons(folder: Path, rows: int, training_rows: int) -> Iterator[list[Any]]:
    # Each has an empty cache of compiled kernels, which its first run fills.
    versions = [
        {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(folder / name)}
        for name, source in (("released", unpack_release(folder)), ("present", ROOT / "src"))
    ]

    def run(*words: Any, on: list[dict[str, str]] = versions) -> list[Cost]:
        return [run_command(sys.executable, *words, env=version) for version in on]

    def predict(model: str, sample: str, n: int) -> list[Any]:
        path = catalogue(folder, f"{sample}.fits", n)
        return ["-m", "agnz", "predict", path, "-m", model, "-o", folder / "out.fits", "--overwrite"]

    def row(job: str, then: float, now: float) -> list[Any]:
        return [job, then, now, then / now]

    yield row(
        "First run after installing, one row (s)", *(cost.wall for cost in run(*predict("radio", "radio", 1)))
    )
    yield row("A later run, one row (s)", *(cost.wall for cost in run(*predict("radio", "radio", 1))))
    for model, bands, sample in SHARED_JOBS:
        run(*predict(model, sample, 100))
        then, now = run(*predict(model, sample, rows))
        yield row(f"`{model}`, {bands} (s)", then.wall, now.wall)
    for model, bands, sample in NEW_JOBS:
        run(*predict(model, sample, 100), on=versions[1:])
        (now,) = run(*predict(model, sample, rows), on=versions[1:])
        yield row(f"`{model}`, {bands} (s)", then.wall, now.wall)

    costs = run("-c", _CALLER, catalogue(folder, "radio.fits", rows), 1)
    yield row("`model.predict` of `radio` (s)", *(float(cost.stdout) for cost in costs))
    yield row("Its peak memory, with the input (MB)", *(cost.peak_mb for cost in costs))
    costs = run("-c", _CALLER, catalogue(folder, "radio.fits", 1), 200)
    yield row("`model.predict`, one row (ms)", *(1000 * float(cost.stdout) for cost in costs))

    # The release simulates these rows, so that they stay the same when the models are refitted.
    outputs = [folder / "released.agnz", folder / "present.agnz"]
    for n in (300, training_rows):
        simulate = f"simulate -m quasar --rows {n} --bands {TRAINING_BANDS} --class-fractions qso=1,star=0"
        run("-m", "agnz", *simulate.split(), "-o", folder / "training.fits", "--overwrite", on=versions[:1])
        costs = [
            run("-m", "agnz", "train", folder / "training.fits", "-o", output, "--overwrite", on=[version])[0]
            for version, output in zip(versions, outputs, strict=True)
        ]
    yield row(f"`train`, {training_rows:,} simulated rows, 10 bands (CPU s)", *(cost.cpu for cost in costs))
    scores = [agnz.load(output).provenance["held_out"]["redshift"]["crps"]["value"] for output in outputs]
    yield row("Its held-out CRPS", *scores)


def main() -> None:
    sizes = (20_000, 2000) if is_quick(__doc__) else (1_000_000, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        header = ["Job", "First release", "Now", "Gain"]
        print_table(f"{sizes[0]:,} rows, unless stated", header, comparisons(Path(folder), *sizes))


if __name__ == "__main__":
    main()
