"""The rows of the feature matrix: each feature as a command and as a Python call."""

from typing import NamedTuple

MILLION = 1_000_000
# Variants of a feature stop here, which keeps the whole matrix to minutes; --sizes takes them further.
MODERATE = 100_000


class Case(NamedTuple):
    """In `command`, IN is the input, and a word that starts with OUT a file to write.

    `call` sees `agnz`, `model`, `table` (the input, in memory), `path`, `reference` and `folder`.
    """

    group: str
    name: str
    input: str
    model: str | None
    command: str
    call: str
    least: int = 1
    most: int = MILLION


def _model(model: str, bands: str, sample: str, most: int = MILLION) -> Case:
    command = "predict IN -o OUT.fits"
    return Case(
        "models",
        f"{model}, {bands}",
        f"{sample}.fits",
        model,
        command,
        "model.predict(table).table",
        most=most,
    )


def _format(suffix: str, most: int = MILLION) -> Case:
    call = f"agnz.predict_file(path, folder / 'out.{suffix}', model, overwrite=True)"
    command = f"predict IN -o OUT.{suffix}"
    return Case("formats", f"{suffix} to {suffix}", f"sdss.{suffix}", "xdqsoz", command, call, most=most)


def _pdf(name: str, suffix: str, most: int) -> Case:
    call = f"agnz.predict_file(path, folder / 'out.fits', model, pdf=folder / 'pdf.{suffix}', overwrite=True)"
    command = f"predict IN -o OUT.fits --pdf OUT-pdf.{suffix}"
    return Case("formats", f"fits with {name} p(z)", "sdss.fits", "xdqsoz", command, call, most=most)


def _analysis(name: str, options: str, call: str, most: int = MILLION) -> Case:
    return Case("analysis", name, "radio.fits", "radio", f"{name} IN {options}", call, most=most)


def _match(name: str, options: str, keywords: str) -> Case:
    command = f"match IN --against REFERENCE -o OUT.fits {options}"
    return Case(
        "matching", name, "positions.fits", None, command, f"agnz.match(table, reference, {keywords})"
    )


def _train(name: str, sample: str) -> Case:
    return Case(
        "training", name, f"{sample}.fits", None, "train IN -o OUT.agnz", "agnz.train(table)", 1000, 5000
    )


CASES = [
    _model("radio", "7 bands with limits", "radio"),
    _model("radio", "7 bands without limits", "radio-no-limits", MODERATE),
    _model("quasar", "5 bands", "sdss"),
    _model("quasar", "7 bands", "sdss-wise", MODERATE),
    _model("quasar", "13 bands", "all-bands"),
    _model("quasar", "13 bands, 30% missing at random", "patchy", MODERATE),
    _model("xdqsoz", "SDSS and WISE", "sdss-wise"),
    _model("xdqsoz", "13 bands, 30% missing at random", "patchy", MODERATE),
    _model("xdqso", "13 bands", "all-bands", MODERATE),
    _model("glowacki2017", "3 bands", "radio"),
    *(_model(f"glowacki2017-{kind}", "WISE", "radio", MODERATE) for kind in ("lda", "knn", "quadratic")),
    _format("fits"),
    _format("parquet"),
    _format("csv"),
    *(_format(suffix, MODERATE) for suffix in ("ecsv", "hdf5")),
    *(_format(suffix, 10_000) for suffix in ("vot", "tbl")),
    _pdf("compact", "parquet", 10 * MILLION),
    _pdf("qp", "hdf5", MODERATE),
    _analysis("nz", "", "agnz.nz(table, model)"),
    _analysis("evaluate", "", "agnz.evaluate(table, model)", MODERATE),
    _analysis("select", "--class qso -o OUT.fits", "agnz.select(table, model, of_class='qso')", MODERATE),
    _analysis(
        "report",
        "-o OUT.html",
        "agnz.plots.report(table, folder / 'out.html', model, overwrite=True)",
        MODERATE,
    ),
    _analysis("absorption", "", "agnz.analysis.absorption(table, model)", MODERATE),
    _match("nearest", "--radius 2.5", "radius=2.5"),
    _match("likelihood ratio", "", ""),
    _train("radio AGN, 7 bands and 4 classes", "radio"),
    _train("quasars, 5 bands", "sdss"),
]
