"""The rows of the feature matrix: each feature as a command and as a Python call."""

from typing import NamedTuple

MILLION = 1_000_000


class Case(NamedTuple):
    """In `command`, IN is the input, ROWS its length, and a word that starts with OUT a file to write.

    `call` sees `agnz`, `model`, `table` (the input, in memory), `path`, `reference`, `circles` and `folder`.
    It is timed at the sizes from `least` to `most` rows.
    """

    group: str
    name: str
    input: str
    model: str | None
    command: str
    call: str
    least: int = 1
    most: int = MILLION


def _model(model: str, bands: str, sample: str, options: str = "", keywords: str = "") -> Case:
    command, call = f"predict IN -o OUT.fits {options}", f"model.predict(table, {keywords})"
    return Case("Predicting", f"`{model}`, {bands}", f"{sample}.fits", model, command, call)


def _format(name: str, suffix: str, pdf: str | None = None) -> Case:
    command = f"predict IN -o OUT.{suffix}" + (f" --pdf OUT-pdf.{pdf}" if pdf else "")
    keywords = f"pdf=folder / 'pdf.{pdf}'" if pdf else ""
    call = f"agnz.predict_file(path, folder / 'out.{suffix}', model, overwrite=True, {keywords})"
    return Case("Formats, with `quasar` on SDSS", name, f"sdss.{suffix}", "quasar", command, call)


def _analysis(name: str, options: str, keywords: str = "", least: int = 1) -> Case:
    call = f"agnz.{name}(table, model=model, {keywords})"
    return Case(
        "Analyses, with `radio`", f"`{name}`", "radio.fits", "radio", f"{name} IN {options}", call, least
    )


def _other(name: str, sample: str, model: str | None, command: str, call: str, *sizes: int) -> Case:
    return Case("Other commands", name, f"{sample}.fits", model, command, call, *sizes)


CASES = [
    _model("radio", "7 bands", "radio"),
    _model("radio", "`--known-z`", "radio", "--known-z z_spec", "known_z='z_spec'"),
    _model("radio", "`--luminosity`", "radio", "--luminosity", "luminosity=True"),
    _model("quasar", "SDSS", "sdss"),
    _model("quasar", "13 patchy bands", "patchy"),
    _model("general", "Legacy Surveys", "legacy"),
    _model("xdqsoz", "7 bands", "sdss-wise"),
    _model("xdqso", "13 bands", "all-bands"),
    _model("glowacki2017", "WISE", "radio"),
    _format("Parquet", "parquet"),
    _format("CSV", "csv"),
    _format("HDF5", "hdf5"),
    _format("VOTable", "vot"),
    _format("IPAC", "tbl"),
    _format("FITS, compact p(z)", "fits", "parquet"),
    _format("FITS, qp p(z)", "fits", "hdf5"),
    _analysis("nz", ""),
    _analysis("evaluate", ""),
    _analysis("select", "--class qso -o OUT.fits", "of_class='qso'"),
    _analysis("absorption", ""),
    _analysis("lf", "--area 800 --flux-limit 1", "area=800, flux_limit=1", least=1000),
    _analysis("report", "-o OUT.html", "output=folder / 'out.html', overwrite=True"),
    _other("`inspect`", "radio", None, "inspect IN", "agnz.read_photometry(table)"),
    _other("`plot`", "radio", "radio", "plot IN --kind photoz -o OUT.png", ""),
    _other(
        "`simulate`", "radio", "radio", "simulate --rows ROWS -o OUT.fits", "agnz.simulate(model, len(table))"
    ),
    _other(
        "`completeness`", "sdss", "quasar", "completeness --like IN", "agnz.completeness(model, like=table)"
    ),
    _other(
        "`match`",
        "positions",
        None,
        "match IN --against REFERENCE -o OUT.fits",
        "agnz.match(table, reference)",
    ),
    _other(
        "`mask`",
        "radio",
        None,
        "mask IN --mask CIRCLES -o OUT.fits",
        "agnz.crossmatch.apply_masks(table, {'stars': circles})",
    ),
    _other("`train`", "radio", None, "train IN -o OUT.agnz", "agnz.train(table)", 1000, 1000),
    _other("`adapt`", "radio", "radio", "adapt IN -o OUT.agnz", "agnz.adapt(model, table)", 1000, 1000),
    _other("`models`", "radio", None, "models", "", 1, 1),
    _other("`cite`", "radio", "radio", "cite IN", ""),
    _other("`example`", "radio", None, "example radio_sources -o OUT.fits", "", 1, 1),
]
