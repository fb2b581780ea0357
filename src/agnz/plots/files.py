"""Figures from a catalogue or a saved result to files, in bounded memory."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from agnz.analysis import (
    ID_COLUMNS,
    PredictedRows,
    Reservoir,
    Run,
    Truth,
    magnitude_reader,
    reference_band,
    source_names,
)
from agnz.core.arrays import Ints
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path
from agnz.core.flags import Quality
from agnz.models.base import Model, is_redshift
from agnz.photometry import Photometry
from agnz.plots import colours, redshifts, source
from agnz.plots.quantities import label_of
from agnz.plots.style import FORMATS, check_figure_path, literal, panels, save

SOURCE_KINDS = ("sources", "bands")
_MODEL_FIGURES: dict[str, Any] = {
    "colours": colours.wise_plane,
    "draws": colours.draws_beside_data,
    "locus": colours.quasar_locus,
}
_UNASKED_SOURCES, _MOST_SOURCES, _PLOTTED_ROWS = 100, 2000, 50_000


def _model_of(run: Run, kind: str) -> Model:
    if not run.find_model() or run.model is None or run.column_map is None:
        raise AgnzError(f"--kind {kind} draws on the model and the photometry; give a catalogue with --model")
    run.read_columns(run.column_map)
    return run.model


def _photometry(run: Run, table: pa.Table) -> Photometry:
    assert run.column_map is not None
    return run.column_map.extract(table)


def _chosen_rows(rows: Sequence[int] | None, total: int) -> Ints:
    if rows is None and total > _UNASKED_SOURCES:
        raise AgnzError(f"the input has {total:,} rows; choose some with --rows, such as --rows 0:20")
    rows = range(total) if rows is None else rows
    if not 0 < len(rows) <= _MOST_SOURCES:
        raise AgnzError(f"from 1 to {_MOST_SOURCES:,} sources can be drawn at once, not {len(rows):,}")
    if min(rows) < 0 or max(rows) >= total:
        raise AgnzError(f"--rows must be from 0 to {total - 1:,}")
    return np.unique(rows)


def _source_figure(
    run: Run, kind: str, block: PredictedRows, row: int, z_true: float | None, title: str
) -> Figure:
    has_plane = kind == "sources" and run.model is not None and colours.has_wise_plane(run.model)
    figure, axes = panels(1 + has_plane)
    photometry = _photometry(run, block.table.slice(row, 1)) if has_plane or kind == "bands" else None
    if kind == "bands":
        source.pz_by_bands(run.model, photometry, z_true=z_true, ax=axes[0])
    else:
        source.pz(block.pdf, row, z_true=z_true, ax=axes[0])
    if has_plane:
        colours.wise_plane(run.model, photometry, ax=axes[1])
    facts = [title]
    if run.redshift_class and block.answered[row]:
        facts.append(f"P({run.redshift_class}) = {block.floats(f'p_{run.redshift_class}')[row]:.2f}")
    facts += [str(flag.name) for flag in Quality if block.flags[row] & flag]
    figure.suptitle(literal(", ".join(facts)), fontsize="medium")
    return figure


def plot_sources(
    data: Any,
    output: PathLike,
    model: Any = None,
    *,
    kind: str = "sources",
    rows: Sequence[int] | None = None,
    format: str = "png",
    id_column: str | None = None,
    z_column: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> list[Path]:
    """A figure for each of `rows` in the directory `output`; or, for one row, in the file `output`."""
    run, target = Run(data, model, **options), Path(output)
    run.require_pdf("a figure of p(z)")
    if kind == "bands" or run.find_model():
        _model_of(run, kind)
    truth, id_name = Truth(run, z_column, None), run.column(id_column, *ID_COLUMNS)
    wanted = _chosen_rows(rows, run.stream.n_rows)
    is_file = target.suffix.lower().lstrip(".") in FORMATS
    if is_file and len(wanted) > 1:
        raise AgnzError(f"{len(wanted)} figures need a directory, not {target}; or choose one with --rows")
    if format not in FORMATS:
        raise AgnzError(f"--format is one of {', '.join(FORMATS)}, not {format!r}")
    if not is_file:
        target.mkdir(exist_ok=True)
    written, start = [], 0
    # The figures appear together at the end, or not at all.
    with ExitStack() as drafts:
        for block in run.map(lambda block: block):
            here = wanted[(wanted >= start) & (wanted < start + len(block))] - start
            names = source_names(block.table[id_name], here) if id_name else [""] * len(here)
            z = block.floats(truth.z_column) if truth.z_column else np.full(len(block), np.nan)
            for row, name in zip(here.tolist(), names, strict=True):
                # The row's number keeps names apart, and nothing in a name can lead out of the directory.
                stem = f"{start + row}_{re.sub(r'[^A-Za-z0-9+.-]+', '_', name)}".rstrip("_")
                written.append(target if is_file else target / f"{stem}.{format}")
                run.protect_inputs(written[-1])
                draft = drafts.enter_context(atomic_path(written[-1], overwrite=overwrite))
                z_true = float(z[row]) if is_redshift(z[row]) else None
                save(_source_figure(run, kind, block, row, z_true, name or f"Row {start + row}"), draft)
            start += len(block)
            if start > wanted[-1]:
                break
    return written


def _sampled(run: Run, columns_of: Any) -> list[np.ndarray]:
    sample = Reservoir(_PLOTTED_ROWS)
    for columns in run.map(columns_of):
        sample.offer(len(columns[0]), lambda rows, columns=columns: [each[rows] for each in columns])  # type: ignore[misc]
    if not sample.seen:
        raise AgnzError("the input has no rows to draw")
    return sample.columns()


def plot_sample(
    data: Any,
    output: PathLike,
    model: Any = None,
    *,
    kind: str,
    plane: Sequence[str] | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """One figure of a whole sample, or of a random 50,000 rows of a larger one."""
    if kind not in (kinds := [*_MODEL_FIGURES, "magnitudes", "photoz"]):
        raise AgnzError(f"--kind is one of {', '.join([*SOURCE_KINDS, *kinds])}; not {kind!r}")
    if plane is not None and (kind not in ("draws", "locus") or len(plane) != 2):
        raise AgnzError("--plane takes two magnitudes or colours, for --kind draws or locus")
    run = Run(data, model, **options)
    run.protect_inputs(output)
    check_figure_path(output, overwrite=overwrite)
    truth = Truth(run, z_column, class_column)
    figure, (ax,) = panels(size=(5.6, 4.4))
    if kind in _MODEL_FIGURES:
        chosen = _model_of(run, kind)

        def photometry_of(block: PredictedRows) -> list[np.ndarray]:
            found = _photometry(run, block.table)
            return [found.flux.T, found.error.T, found.is_limit.T, found.flags]

        photometry = Photometry(chosen.request.names, *(each.T for each in _sampled(run, photometry_of)))
        _MODEL_FIGURES[kind](chosen, photometry, ax=ax, **({"plane": plane} if plane else {}))
    elif not truth.z_column:
        raise AgnzError(f"--kind {kind} needs known redshifts; name their column with --z-column")
    elif kind == "photoz":
        if run.z_range is None:
            raise AgnzError(f"{run.name} gives no redshifts to draw")
        redshifts.photoz(*_sampled(run, lambda block: [truth.read(block).z, block.z_median]), ax=ax)
    else:
        band = reference_band(run)
        magnitudes = magnitude_reader(run, band)

        def relation_of(block: PredictedRows) -> list[np.ndarray]:
            known = truth.read(block)
            return [known.z, magnitudes(block), np.array(known.labels, dtype=object)[known.label_index]]

        z, magnitude, labels = _sampled(run, relation_of)
        redshifts.magnitude_redshift(
            z, magnitude, classes=labels if truth.class_column else None, band=label_of(band), ax=ax
        )
    save(figure, output, overwrite=overwrite)
