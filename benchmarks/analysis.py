"""Evaluation, N(z), selection and the report against the prediction that they rest on. Rows are simulated."""

import tempfile
from pathlib import Path

import agnz
from agnz.analysis import absorption, evaluate, nz, select
from agnz.catalogue import open_writer
from agnz.models.simulate import simulated_chunks
from agnz.plots import report
from benchmarks.harness import AGNZ, measure, parser, print_table, run_command

SAMPLES = {
    "radio": {"bands": ["w1", "w2", "w3", "w4", "radio"]},
    "quasar": {"bands": [*"ugriz", "w1", "w2"], "class_fractions": {"qso": 0.8}},
}


def simulate(model: str, rows: int, path: Path) -> None:
    with open_writer(path, overwrite=True) as writer:
        for chunk in simulated_chunks(agnz.load(model), rows, **SAMPLES[model]):
            writer.write(chunk)


def commands(model: str, folder: Path):
    catalogue, result, pdf = (folder / name for name in ("in.fits", "result.fits", "pdf.parquet"))
    given, saved = [catalogue, "--model", model], [result, "--pdf", pdf]
    runs = {
        "predict": ["predict", *given, "-o", result, "--overwrite"],
        "evaluate": ["evaluate", *given],
        "evaluate by magnitude": ["evaluate", *given, "--by", "magnitude"],
        "nz": ["nz", *given],
        "select": ["select", *given, "--z-range", "2,inf", "-o", folder / "chosen.fits", "--overwrite"],
        "absorption": ["absorption", *given],
        "report": ["report", *given, "-o", folder / "report.html", "--overwrite"],
        "predict --pdf": ["predict", *given, "-o", result, "--pdf", pdf, "--overwrite"],
        "evaluate, saved": ["evaluate", *saved],
        "nz, saved": ["nz", *saved],
    }
    baseline = None
    for name, words in runs.items():
        cost = run_command(AGNZ, *words)
        baseline = baseline or cost
        yield model, name, cost.wall, cost.wall / baseline.wall, cost.cpu / baseline.cpu, cost.peak_mb


def calls(name: str, folder: Path):
    model, table = agnz.load(name), agnz.catalogue.as_arrow(folder / "in.fits")
    runs = {
        "predict": lambda rows: model.predict(rows),
        "evaluate": lambda rows: evaluate(rows, model),
        "nz": lambda rows: nz(rows, model),
        "select": lambda rows: select(rows, model, z_range=(2, None)),
        "absorption": lambda rows: absorption(rows, model, rows=False),
        "report": lambda rows: report(rows, folder / "report.html", model, overwrite=True),
    }
    baseline = None
    for call, work in runs.items():
        work(table[:1000])
        timing = measure(lambda work=work: work(table), repeats=1, warm_up=False)
        baseline = baseline or timing
        yield name, call, timing.wall, timing.wall / baseline.wall, timing.cpu / baseline.cpu


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1_000_000)
    options.add_argument("--model", choices=SAMPLES, default="radio")
    options.add_argument("--only", choices=["commands", "python"], help="Python holds all the rows in memory")
    chosen = options.parse_args()
    rows = 20_000 if chosen.quick else chosen.rows
    header = ["Model", "Task", "Seconds", "Against predict", "CPU against predict"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(chosen.model, rows, folder / "in.fits")
        if chosen.only != "python":
            print_table(
                f"Commands on {rows:,} rows of FITS", [*header, "Peak MB"], commands(chosen.model, folder)
            )
        if chosen.only != "commands":
            print_table(f"Python calls on {rows:,} rows in memory", header, calls(chosen.model, folder))


if __name__ == "__main__":
    main()
