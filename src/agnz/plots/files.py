"""The figures of `agnz plot`: from a catalogue or a saved result to files, in bounded memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from agnz.analysis import (
    ID_COLUMNS,
    PredictedRows,
    Run,
    Truth,
    bands_read,
    magnitude_reader,
    reference_band,
    source_names,
)
from agnz.core.arrays import Ints
from agnz.core.columns import append_columns, make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path
from agnz.core.flags import Quality
from agnz.models import Model
from agnz.models.labels import is_redshift
from agnz.photometry import ColumnMap
from agnz.plots import colours, quantities, sample, source
from agnz.plots.style import FORMATS, check_figure_path, class_label, literal, panels, save

_UNASKED_SOURCES, _MOST_SOURCES, _PLOTTED_ROWS = 100, 2000, 50_000


def _model_of(run: Run, kind: str) -> tuple[Model, ColumnMap]:
    if not run.find_model() or run.model is None or run.column_map is None:
        raise AgnzError(f"--kind {kind} draws on the model and the photometry; give a catalogue with --model")
    run.read_columns(run.column_map)
    return run.model, run.column_map


def _chosen_rows(rows: Sequence[int] | None, total: int) -> Ints:
    if rows is None and total > _UNASKED_SOURCES:
        raise AgnzError(f"the input has {total:,} rows; choose some with --rows, such as --rows 0:20")
    rows = range(total) if rows is None else rows
    if not 0 < len(rows) <= _MOST_SOURCES:
        raise AgnzError(f"from 1 to {_MOST_SOURCES:,} sources can be drawn at once, not {len(rows):,}")
    if min(rows) < 0 or max(rows) >= total:
        raise AgnzError(f"--rows must be from 0 to {total - 1:,}")
    return np.unique(rows)


def _blocks(run: Run, wanted: Ints) -> Iterator[tuple[PredictedRows, Ints, int]]:
    """Each block that holds some of the rising row numbers `wanted`, their places in it, and its start."""
    start = 0
    for block in run.map(lambda block: block):
        if len(here := wanted[(wanted >= start) & (wanted < start + len(block))] - start):
            yield block, here, start
        if (start := start + len(block)) > wanted[-1]:
            return


def _source_figure(run: Run, kind: str, block: PredictedRows, row: int, z_true: float | None) -> Figure:
    model, column_map = run.model, run.column_map
    if model is None or column_map is None:
        figure, axes = panels()
        source.pz(block.require_pdf(), row, z_true=z_true, ax=axes[0])
        return figure
    photometry = column_map.extract(block.table.slice(row, 1))
    if kind == "photometry":
        figure = Figure(figsize=(8, 5.2), layout="constrained")
        above, below = figure.subplots(2, sharex=True, height_ratios=[5, 2])
        source.photometry(model, photometry, ax=above, residual_ax=below)
        return figure
    has_plane = kind == "sources" and quantities.default_plane(model, quantities.measured(photometry))
    figure, axes = panels(2 if has_plane else 1)
    if kind == "bands":
        source.pz_by_bands(model, photometry, z_true=z_true, ax=axes[0])
    else:
        source.pz(block.require_pdf(), row, z_true=z_true, ax=axes[0])
    if has_plane:
        colours.colour_plane(model, photometry, ax=axes[1])
    return figure


def _caption(block: PredictedRows, row: int, name: str) -> str:
    chances = zip(block.classes, block.probabilities[row], strict=True)
    facts = [f"P({class_label(each)}) = {chance:.2f}" for each, chance in chances if chance >= 0.005]
    facts += ["given its known redshift"] * bool(block.is_known[row] and facts)
    facts += [str(flag.name) for flag in Quality if block.flags[row] & flag]
    return literal(name) + "\n" + ", ".join(facts)


def plot_sources(
    run: Run,
    truth: Truth,
    output: PathLike,
    *,
    kind: str,
    rows: Sequence[int] | None,
    format: str,
    id_column: str | None,
    overwrite: bool,
) -> list[Path]:
    """A figure for each of `rows` in the directory `output`; or, for one row, in the file `output`."""
    if kind != "photometry":
        run.require_pdf("a figure of p(z)")
    if kind != "sources" or run.find_model():
        _model_of(run, kind)
    id_name, target = run.column(id_column, *ID_COLUMNS), Path(output)
    wanted = _chosen_rows(rows, run.stream.n_rows)
    is_file = target.suffix.lower().lstrip(".") in FORMATS
    if is_file and len(wanted) > 1:
        raise AgnzError(f"{len(wanted)} figures need a directory, not {target}; or choose one with --rows")
    if format not in FORMATS:
        raise AgnzError(f"--format is one of {', '.join(FORMATS)}, not {format!r}")
    written = []
    # The figures appear together at the end, or not at all.
    with ExitStack() as drafts:
        for block, here, start in _blocks(run, wanted):
            names = source_names(block.table[id_name], here) if id_name else [""] * len(here)
            z = block.floats(truth.z_column) if truth.z_column else np.full(len(block), np.nan)
            z = np.where(block.is_known, block.known_z, z)
            for row, name in zip(here.tolist(), names, strict=True):
                figure = _source_figure(run, kind, block, row, z[row] if is_redshift(z[row]) else None)
                figure.suptitle(_caption(block, row, name or f"Row {start + row}"), size="medium", wrap=True)
                if kind != "photometry" and (others := set(run.classes) - set(run.redshift_classes)):
                    assumed = " or ".join(map(class_label, run.redshift_classes))
                    figure.axes[0].set_ylabel(f"$p(z)$, if {'not a star' if others == {'star'} else assumed}")
                if not is_file:
                    target.mkdir(exist_ok=True)
                # The row's number keeps names apart, and nothing in a name can lead out of the directory.
                stem = f"{start + row}_{re.sub(r'[^A-Za-z0-9+.-]+', '_', name)}".rstrip("_")
                written.append(target if is_file else target / f"{stem}.{format}")
                run.protect_inputs(written[-1])
                save(figure, drafts.enter_context(atomic_path(written[-1], overwrite=overwrite)))
    return written


def _sampled(run: Run) -> PredictedRows:
    """Every row, or a random 50,000, with their median redshifts in place of p(z)."""
    if not (total := run.stream.n_rows):
        raise AgnzError("the input has no rows to draw")
    wanted = np.sort(np.random.default_rng(0).choice(total, min(total, _PLOTTED_ROWS), replace=False))
    tables, known_z = [], []
    for block, here, _ in _blocks(run, wanted):
        tables.append(block.table.take(here))
        known_z.append(block.known_z[here])
        if block.pdf is not None and not block.has("z_median"):
            medians = make_table({"z_median": (block.pdf[here].quantile(0.5), None, None)})
            tables[-1] = append_columns(tables[-1], medians)
    return PredictedRows(
        pa.concat_tables(tables), None, run.classes, run.redshift_classes, np.concatenate(known_z)
    )


def _labels(truth: Truth, rows: PredictedRows) -> np.ndarray | None:
    known = truth.read(rows)
    return np.array(known.labels, dtype=str)[known.label_index] if truth.class_column else None


def plot_sample(
    run: Run, truth: Truth, output: PathLike, *, kind: str, plane: Sequence[str] | None, overwrite: bool
) -> None:
    """One figure of a whole sample, or of a random 50,000 rows of a larger one."""
    run.protect_inputs(output)
    check_figure_path(output, overwrite=overwrite)
    figure, (ax, *beside) = panels(2 if kind == "locus" else 1, size=(5.8, 4.5))
    if kind in ("photoz", "known") and run.z_range is None:
        raise AgnzError(f"{run.name} gives no redshifts to draw")
    if kind in ("photoz", "magnitudes") and not truth.z_column:
        raise AgnzError(f"--kind {kind} needs known redshifts; name their column with --z-column")
    if kind == "known" and not run.has_known_z:
        raise AgnzError("--kind known needs known redshifts; name their column with --known-z")
    if kind == "photoz":
        rows = _sampled(run)
        sample.photoz(truth.read(rows).z, rows.z_median, ax=ax)
    elif kind == "known":
        rows = _sampled(run)
        z = np.where(rows.p_redshift > 0.5, rows.z_best, np.nan)
        sample.best_redshifts(z, np.where(rows.is_known, "known", "photometric"), ax=ax)
    elif kind == "luminosities":
        sample.luminosities(_sampled(run).table, ax=ax)
    elif kind == "magnitudes":
        magnitudes = magnitude_reader(run, band := reference_band(run))
        rows, label = _sampled(run), quantities.label_of(band, bands_read(run))
        sample.magnitude_redshift(
            truth.read(rows).z, magnitudes(rows), classes=_labels(truth, rows), band=label, ax=ax
        )
    else:
        model, column_map = _model_of(run, kind)
        photometry = column_map.extract((rows := _sampled(run)).table)
        if kind == "colours":
            colours.colour_plane(model, photometry, plane=plane, ax=ax)
        elif kind == "draws":
            colours.draws_beside_data(model, photometry, plane=plane, classes=_labels(truth, rows), ax=ax)
        else:
            colours.quasar_locus(model, photometry, plane=plane, ax=ax)
            colours.quasar_colours(model, photometry, ax=beside[0])
    save(figure, output, overwrite=overwrite)
