"""How photometry is read: its options, a source typed on the command line, and `agnz inspect`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli.console import progress, say, show_table
from agnz.cli.options import ModelName, Overwrite, number_or_text, option_group, with_value
from agnz.core.errors import AgnzError
from agnz.core.flags import MEANINGS, Quality

if TYPE_CHECKING:
    import pyarrow as pa

    from agnz.core.arrays import Ints
    from agnz.models.prediction import Prediction
    from agnz.photometry import ColumnMap, ReadOptions


def _read_options(
    column: Annotated[
        list[str] | None,
        with_value(
            "--column", "BAND=COLUMN", "Where a band is: w1=MY_COL, w1_err=MY_ERR, radio=S:mJy, w4=none."
        ),
    ] = None,
    mapping: Annotated[
        Path | None, with_value("--mapping", "FILE", "These options and columns, as TOML.")
    ] = None,
    dereddened: Annotated[
        bool, typer.Option("--dereddened", help="The photometry is already corrected for Galactic dust.")
    ] = False,
    ebv: Annotated[
        str | None,
        with_value("--ebv", "VALUE", "E(B-V): a number, a column, or sfd for the dustmaps package."),
    ] = None,
    wise_system: Annotated[
        str | None, with_value("--wise-system", "vega|ab", "The system of the WISE columns.")
    ] = None,
    optical: Annotated[
        str | None,
        with_value(
            "--optical", "SURVEY", "Whose g, r, i these are: sdss, ps1, legacy, decam, hsc, lsst or none."
        ),
    ] = None,
    aperture: Annotated[
        str | None, with_value("--aperture", "psf|model|auto", "The kind of optical magnitude to use.")
    ] = None,
    assumed_error: Annotated[
        float | None, with_value("--assumed-error", "MAG", "The error of magnitudes that have none.")
    ] = None,
    filters: Annotated[
        list[str] | None,
        with_value("--filter", "NAME=CURVE_FILE", "A band that agnz does not know, with its response curve."),
    ] = None,
    frequency: Annotated[
        float | None, with_value("--frequency", "MHZ", "The frequency of the radio flux, if not 1400.")
    ] = None,
    spectral_index: Annotated[
        str | None,
        with_value(
            "--spectral-index", "VALUE", "Alpha in S ~ nu^alpha: a number or a column. Default: -0.7."
        ),
    ] = None,
    missing_value: Annotated[
        list[float] | None, with_value("--missing-value", "V", "A number that the file writes for no data.")
    ] = None,
    nondetect_val: Annotated[
        float | None,
        with_value("--nondetect-val", "V", "The magnitude that marks a non-detection, such as inf or nan."),
    ] = None,
) -> dict[str, Any]:
    """The fields of `ReadOptions` that were given."""
    fields = {
        "columns": _parse_pairs(column or [], "--column", "BAND=COLUMN", "w1=MY_COL") or None,
        "mapping_file": mapping and str(mapping),
        "dereddened": dereddened or None,
        "ebv": number_or_text(ebv),
        "wise_system": wise_system,
        "optical": optical,
        "aperture": aperture,
        "assumed_error": assumed_error,
        "filters": _parse_pairs(filters or [], "--filter", "NAME=CURVE_FILE", "kids_r=r.dat") or None,
        "frequency": frequency,
        "spectral_index": number_or_text(spectral_index),
        "missing_value": missing_value or None,
        "nondetect_val": nondetect_val,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _parse_pairs(pairs: list[str], flag: str, form: str, example: str) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        # Several pairs may share one option, though a column's name may hold a comma too.
        parts = pair.split(",") if all("=" in part for part in pair.split(",")) else [pair]
        for part in parts:
            key, _, name = (side.strip() for side in part.partition("="))
            if not key or not name:
                raise AgnzError(f"{flag} takes {form}, such as {example}, not {pair!r}")
            if columns.setdefault(key.lower(), name) != name:
                raise AgnzError(f"{flag} gives two {'columns' if flag == '--column' else 'files'} for {key}")
    return columns


# Turns a command's parameter `reading` into the options above.
with_reading_options = option_group("reading", _read_options)


def show_reading(column_map: ColumnMap, sample: pa.Table, n_rows: int | None = None) -> None:
    """Say what is being read, with counts from the rows in `sample`, out of `n_rows` if that is known."""
    from agnz.photometry import SAMPLE_ROWS

    if len(sample) == n_rows or (n_rows is None and len(sample) < SAMPLE_ROWS):
        title = f"Photometry in {len(sample):,} row{'s' * (len(sample) != 1)}:"
    else:
        title = f"Photometry in a sample of {len(sample):,} {f'of the {n_rows:,} ' if n_rows else ''}rows:"
    show_counts(column_map, column_map.extract(sample).only(column_map.bands).counts(), title)
    for note in column_map.notes:
        say(note)


def show_counts(column_map: ColumnMap, counts: Ints, title: str, *, stdout: bool = False) -> None:
    """A line for each band that was found. `counts` is as from `Photometry.counts`."""
    records = column_map.to_dict()["bands"]
    is_given = column_map.radio and column_map.radio.index is not None
    index_origin = "as given" if is_given else "from the radio fluxes"
    everywhere = {one.band for one in column_map.readings if one.rows not in ("north", "south")}
    rows = []
    for band, numbers in zip(column_map.bands, counts.tolist(), strict=True):
        # The other hemisphere's filters, or an index that no row's fluxes give.
        if band not in everywhere and not any(numbers[:2]):
            continue
        column, error, system, *_ = records[band].values() if band in records else ("-", "-", index_origin)
        rows.append([band, column, error or "-", system, *map("{:,}".format, numbers)])
    headers = ["band", "column", "error", "system", "measured", "limits", "missing"]
    show_table(headers, rows, title=title, stdout=stdout)


_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*([^*?]*?)\s*")


def is_typed_source(arguments: Sequence[str]) -> bool:
    """Whether the arguments are NAME=VALUE pairs rather than files, whose names can hold `=` too."""
    return all(_ASSIGNMENT.fullmatch(text) and not Path(text).exists() for text in arguments)


def parse_source(arguments: Sequence[str]) -> dict[str, list[Any]]:
    """One row. `w1=14.2+-0.03` stands for the columns w1 and w1_err, and `w3=>12.4` for a limit."""
    row: dict[str, list[Any]] = {}
    for pair in filter(str.strip, ",".join(arguments).split(",")):
        found = _ASSIGNMENT.fullmatch(pair)
        if not found:
            raise AgnzError(f"expected NAME=VALUE, such as w1=14.2+-0.03, not {pair!r}")
        column, value = found[1], found[2].lstrip("<>")
        cells = dict(zip((column, f"{column}_err"), re.split(r"\+/?-|±", value, maxsplit=1), strict=False))
        if value != found[2]:
            cells = {f"{column}_err": "nan", **cells, f"l_{column}": found[2][0]}
        for name, text in cells.items():
            if name in row:
                raise AgnzError(f"{name} is given twice")
            # Flags such as cc_flags=0000, and long identifiers, are not quantities.
            row[name] = [text if re.fullmatch(r"0\d+|\d{16,}", text) else number_or_text(text)]
    return row


def show_answer(prediction: Prediction) -> None:
    """Print the first row of a prediction."""
    from agnz.models.prediction import INTERVALS, redshift_ranges

    row, meta = prediction.arrow.to_pylist()[0], prediction.meta
    flags = Quality(row["quality_flags"])
    if flags & (Quality.NO_DATA | Quality.OUT_OF_RANGE):
        say(f"{meta['model']} has no answer for this source.", stdout=True)
    else:
        ranked = sorted(meta["classes"], key=lambda name: -row[f"p_{name}"])
        title = f"Class, from {meta['model']} on {row['n_bands']} band{'s' * (row['n_bands'] != 1)}:"
        show_table(["", ""], [[name, f"{row[f'p_{name}']:.1%}"] for name in ranked], title=title, stdout=True)
        for suffix in ["", *prediction.other_pdfs] if prediction.pdf is not None else []:
            value = {name.removesuffix(suffix): cell for name, cell in row.items() if name.endswith(suffix)}
            lines = [["median", f"{value['z_median']:.3f}"], ["peak", f"{value['z_peak']:.3f}"]]
            for name, share in INTERVALS.items():
                lines.append(
                    [f"{share:.1%} interval", f"{value[f'z_lo{name}']:.3f} to {value[f'z_hi{name}']:.3f}"]
                )
            if value["n_peaks"] > 1:
                shares = [value["peak_prob"], *(value[f"peak{rank}_prob"] for rank in (2, 3, 4))]
                peaks = enumerate(shares[: value["n_peaks"]], 1)
                lines.append(["peaks", ", ".join(f"{value[f'peak{n}_z']:.2f} ({p:.0%})" for n, p in peaks)])
            for name, words in redshift_ranges(meta["z_edges"]):
                lines.append([f"P({words})", f"{value[f'p_{name}']:.1%}"])
            origin = f", from {suffix.strip('_').upper()}" if suffix else ""
            assumed = f", if the class is {meta['redshift_class']}" if meta["redshift_class"] else ""
            show_table(["", ""], lines, title=f"Redshift{origin}{assumed}:", stdout=True)
    if flags:
        show_table(["", ""], [[flag.name, MEANINGS[flag]] for flag in flags], title="Flags:", stdout=True)


CHUNK_ROWS = 32768


@with_reading_options
def inspect_command(
    catalogue: Annotated[str, typer.Argument(metavar="FILE", help="A catalogue, a folder of them, or -.")],
    model: ModelName = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the photometry as corrected AB fluxes."),
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Show which photometry agnz finds in a catalogue, and which bands each model will use."""
    from contextlib import nullcontext

    import numpy as np

    from agnz.catalogue import open_catalogue, open_writer
    from agnz.core.files import check_distinct
    from agnz.models import check_files, judged_reading, load
    from agnz.models.registry import BUILT_IN
    from agnz.photometry import ReadOptions, corrected_table, every_band, resolve

    source, options = open_catalogue(catalogue), ReadOptions(**reading)
    check_distinct(source.paths, [output])
    sample, doubts = source.sample(), []
    try:
        column_map = _plan(model, sample, options) if model else resolve(sample, every_band(options), options)
    except AgnzError as error:
        # Columns of an unknown survey need not hide the rest.
        if model or output or options.optical:
            raise
        try:
            column_map = resolve(sample, every_band(options), replace(options, optical="none"))
        except AgnzError:
            raise error from None
        doubts.append(f"Left out, since {error}.")
    judge = load(model or ("radio" if "radio" in column_map.bands else "quasar")).judge()
    try:
        column_map = column_map if model else judged_reading(judge, column_map, sample)
        check_files(judge, column_map, source)
    except AgnzError as error:
        if output:
            raise
        doubts.append(f"This reading is in doubt: {error}.")
    counts = np.zeros((len(column_map.bands), 3), np.int64)
    writing = open_writer(output, overwrite=overwrite) if output else nullcontext()
    with writing as writer, progress("Counting", source.n_rows) as advance:
        for chunk in source.chunks(CHUNK_ROWS, None if output else column_map.columns):
            photometry = column_map.extract(chunk).only(column_map.bands)
            counts += photometry.counts()
            if writer:
                writer.write(corrected_table(chunk, column_map, photometry))
            advance(len(chunk))
    show_counts(column_map, counts, f"Photometry in {counts[0].sum():,} rows:", stdout=True)
    for note in (*source.notes, *doubts, *column_map.notes):
        say(note, stdout=True)
    rows, empty = [], {band for band, row in zip(column_map.bands, counts, strict=True) if not row[:2].any()}
    for name in [model] if model else [name for name in BUILT_IN if "-" not in name]:
        try:
            bands = _plan(name, sample, options, strict=False).bands
            rows.append([name, f"yes, on {' '.join([band for band in bands if band not in empty] or bands)}"])
        except AgnzError as error:
            rows.append([name, f"no: {error}"])
    show_table(["model", "can it run?"], rows, title="Models:", stdout=True)


def _plan(name: str, sample: pa.Table, options: ReadOptions, *, strict: bool = True) -> ColumnMap:
    """How one model would read the table."""
    from agnz.models import judged_reading, load
    from agnz.photometry import resolve

    model, filters = load(name), options.filter_bands()
    model = model.with_filters(filters) if filters else model
    column_map = resolve(sample, model.request, options, strict=strict)
    return judged_reading(model.with_psf_bands(column_map.psf_bands).judge(), column_map, sample)
