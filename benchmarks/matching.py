"""A million simulated positions against ten million, beside STILTS and Astropy."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from agnz.catalogue import open_catalogue, write_table
from agnz.core.columns import floats
from agnz.crossmatch import apply_masks, match, simulate
from agnz.crossmatch.simulate import ALLWISE_DENSITY
from benchmarks.harness import AGNZ, measure, parser, print_table, run_command

RADIUS = 2.5

_ASTROPY = """
import sys, time
from astropy.coordinates import SkyCoord, match_coordinates_sky
from astropy.table import Table, hstack
radio, wise = Table.read(sys.argv[1]), Table.read(sys.argv[2])
here, there = (SkyCoord(table["ra"], table["dec"], unit="deg") for table in (radio, wise))
start = time.perf_counter()
nearest, separation, _ = match_coordinates_sky(here, there)
print(time.perf_counter() - start)
joined = hstack([radio, wise[nearest]])
joined["source_id"][separation.arcsec > float(sys.argv[4])] = -1
joined.write(sys.argv[3])
"""


def crowded_field(n_radio: int, n_wise: int) -> tuple[dict, dict]:
    """One field at the density of AllWISE, in no order; 70% of the radio sources have a host."""
    rng = np.random.default_rng(0)
    half = np.sqrt(n_wise / ALLWISE_DENSITY) / 3600 / 2
    ra, dec = rng.uniform(-half, half, (2, n_wise + n_radio))
    hosts = rng.choice(n_wise, n_radio, replace=False)
    hosted = rng.random(n_radio) < 0.7
    w1 = simulate.field_magnitudes(n_wise, rng)
    w1[hosts[hosted]] = rng.normal(15, 1.1, hosted.sum())
    origin = np.where(hosted, hosts, n_wise + np.arange(n_radio))
    radio = dict(zip(("ra", "dec"), simulate.scatter(ra[origin], dec[origin], 1.0, 1.0, rng), strict=True))
    radio |= {name: np.full(n_radio, 1.0, np.float32) for name in ("ra_err_arcsec", "dec_err_arcsec")}
    radio["size_arcsec"] = np.zeros(n_radio, np.float32)
    wise = {"source_id": np.arange(n_wise), "ra": ra[:n_wise] % 360, "dec": dec[:n_wise]}
    return radio, wise | {"w1mpro": w1.astype(np.float32), "w1sigmpro": np.full(n_wise, 0.1, np.float32)}


def chosen(path: Path) -> np.ndarray:
    return np.nan_to_num(floats(open_catalogue(path).read(["source_id"])[0]), nan=-1)


def by_size(sizes: list[int]) -> None:
    """Both commands and both functions, beside the command's own start."""
    rows, start = [], run_command(AGNZ, "--version").cpu
    rng = np.random.default_rng(1)
    stars = {"ra": rng.uniform(0, 360, 10**5), "dec": rng.uniform(-80, 80, 10**5)}
    stars["radius_arcsec"] = rng.exponential(60, 10**5)
    with tempfile.TemporaryDirectory() as folder:
        first, second, mask, output = (
            Path(folder, f"{name}.fits") for name in ("radio", "wise", "stars", "out")
        )
        write_table(stars, mask)
        for size in sizes:
            radio, wise = crowded_field(size, max(10 * size, 1000))
            write_table(radio, first, overwrite=True)
            write_table(wise, second, overwrite=True)
            for words, call in [
                (["match", first, "--against", second], partial(match, radio, wise)),
                (["mask", first, "--mask", mask], partial(apply_masks, radio, {"stars": stars})),
            ]:
                python = measure(call, repeats=1, warm_up=size < 10**5).cpu
                shell = run_command(AGNZ, *words, "-o", output, "--overwrite")
                rows.append([words[0], size, python, shell.cpu, shell.cpu / start, shell.peak_mb])
    header = ["Job", "Rows", "CPU s in Python", "CPU s in a shell", "Over agnz --version", "Peak MB"]
    print_table("By size, on simulated fields", header, rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, help="radio sources; the reference has ten times as many")
    options.add_argument("--no-peers", action="store_true", help="time agnz alone")
    arguments = options.parse_args()
    n_radio = arguments.rows or (5000 if arguments.quick else 1_000_000)
    by_size([1] if arguments.quick else [1, 1000, n_radio])
    radio, wise = crowded_field(n_radio, 10 * n_radio)
    positions = {name: radio[name] for name in ("ra", "dec")}
    calls = {
        "agnz.match, nearest": measure(lambda: match(radio, wise, radius=RADIUS), repeats=1).wall,
        "agnz.match, likelihood ratio": measure(lambda: match(radio, wise), repeats=1, warm_up=False).wall,
        "the same, with no errors or sizes": measure(
            lambda: match(positions, wise), repeats=1, warm_up=False
        ).wall,
    }
    with tempfile.TemporaryDirectory() as folder:
        first, second, ours, theirs = (Path(folder, f"{name}.fits") for name in ("radio", "wise", "a", "b"))
        write_table(radio, first)
        write_table(wise, second)
        command = [AGNZ, "match", first, "--against", second, "-o", ours, "--overwrite"]
        costs = {"agnz match, likelihood ratio": run_command(*command)}
        costs["agnz match, nearest"] = run_command(*command, "--radius", RADIUS)
        peers = {}
        if not arguments.no_peers:
            peers["Astropy"] = [sys.executable, "-c", _ASTROPY, first, second, theirs, RADIUS]
            if shutil.which("stilts"):
                task = f"tskymatch2 ra1=ra dec1=dec ra2=ra dec2=dec error={RADIUS} join=all1 find=best1"
                peers["STILTS"] = [
                    "stilts",
                    "-Xmx12G",
                    *task.split(),
                    f"in1={first}",
                    f"in2={second}",
                    f"out={theirs}",
                ]
        differences = {}
        for name, words in peers.items():
            costs[name] = run_command(*words)
            differences[name] = int(np.sum(chosen(ours) != chosen(theirs)))
            theirs.unlink()

    size = f"{n_radio:,} simulated positions against {10 * n_radio:,}"
    print_table(
        f"{size}, from FITS to FITS",
        [
            "Program",
            "Seconds",
            "CPU seconds",
            "Peak MB",
            *(f"Speed over {p}" for p in peers),
            "Rows that differ",
        ],
        [
            [name, *cost[:3], *(costs[peer].wall / cost.wall for peer in peers), differences.get(name)]
            for name, cost in costs.items()
        ],
    )
    if peers:
        calls["match_coordinates_sky"] = float(costs["Astropy"].stdout)
    baseline = list(calls)[-1]
    print_table(
        f"{size}, in memory",
        ["Call", "Seconds", f"Speed over {baseline}"],
        [[name, seconds, calls[baseline] / seconds] for name, seconds in calls.items()],
    )


if __name__ == "__main__":
    main()
