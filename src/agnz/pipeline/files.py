"""From catalogue files to result files, in memory that does not grow with the number of rows."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from agnz.catalogue import Source, open_catalogue, open_writer, output_format
from agnz.catalogue.formats import SUFFIXES, named_format
from agnz.core.columns import values
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike, atomic_path, check_distinct, check_writable
from agnz.core.flags import Quality
from agnz.models import CHUNK_ROWS, Model, PredictKeywords, Predictor, load
from agnz.pipeline.pdf_files import PdfStorage, map_chunks
from agnz.pipeline.resume import Manifest, claimed
from agnz.pipeline.stream import ModelStream, open_rows

DEFAULT_PART_ROWS = 32 * CHUNK_ROWS
MOST_PARTS = 100_000

#: Like `agnz.core.threads.ordered_map`: a generator of `work(item)` for each item, in order.
type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Any]
type RowCounter = Callable[[int], None]


@dataclass(frozen=True)
class Outcome:
    """What was written. `masks` counts the rows by their value of `quality_flags`."""

    masks: Counter[int]
    resumed_rows: int = 0

    @property
    def n_rows(self) -> int:
        return self.masks.total()

    @property
    def flags(self) -> dict[Quality, int]:
        """The number of rows with each flag that was raised."""
        counts = {flag: sum(n for mask, n in self.masks.items() if mask & flag) for flag in Quality}
        return {flag: count for flag, count in counts.items() if count}


def _count_flags(table: pa.Table) -> Counter[int]:
    """How many rows have each value of `quality_flags`."""
    masks, counts = np.unique(values(table["quality_flags"]), return_counts=True)
    return Counter(dict(zip(masks.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class Job:
    """All that a thread or a cluster's worker needs, besides the rows."""

    predictor: Predictor
    meta: dict[str, Any]
    format: str
    storage: PdfStorage | None

    def encode(self, chunk: pa.Table) -> tuple[pa.Table, pa.Table | None]:
        prediction = self.predictor(chunk)
        return prediction.arrow, self.storage and self.storage.encode(prediction)

    def write(
        self,
        chunks: Iterator[pa.Table],
        output: PathLike,
        pdf: Path | None,
        *,
        mapper: Mapper,
        overwrite: bool,
        progress: RowCounter | None = None,
    ) -> Counter[int]:
        """Read and write on this thread while `mapper` computes. Returns the count of flags."""
        flags: Counter[int] = Counter()
        with ExitStack() as stack:
            # These close in reverse, so neither file takes its name until both are complete.
            draft = pdf and stack.enter_context(atomic_path(pdf, overwrite=overwrite))
            writer = open_writer(output, overwrite=overwrite, meta=self.meta, format=self.format)
            write_table = stack.enter_context(writer).write
            if self.storage and draft:
                write_pdf = stack.enter_context(self.storage.writer(draft, self.meta))
            for table, stored in stack.enter_context(closing(mapper(self.encode, chunks))):
                write_table(table)
                if stored is not None:
                    write_pdf(stored)
                flags += _count_flags(table)
                if progress:
                    progress(len(table))
        return flags


@dataclass(frozen=True)
class Destination:
    """Where results go, and in what form. The fields are the options of `predict_file`."""

    output: PathLike
    pdf: PathLike | None
    pdf_step: float | None
    format: str | None
    overwrite: bool
    resume: bool
    part_rows: int | None

    def __post_init__(self) -> None:
        if self.resume and self.overwrite:
            raise AgnzError(
                f"{option('resume', True)} keeps the finished parts and {option('overwrite', True)} "
                "discards them; give one of the two"
            )
        if self.in_parts and self.output == "-":
            raise AgnzError("a run in parts writes a directory, not standard output")
        if self.pdf_step is not None and self.pdf is None:
            raise AgnzError(f"{option('pdf_step')} needs {option('pdf')}")

    @property
    def in_parts(self) -> bool:
        is_directory = os.fspath(self.output).endswith(("/", os.sep)) or Path(self.output).is_dir()
        return self.resume or self.part_rows is not None or is_directory

    @property
    def pdf_path(self) -> Path | None:
        return None if self.pdf is None else Path(self.pdf)

    def job_for(self, stream: ModelStream) -> Job:
        """The job that writes here. Whatever can be refused is refused now, before any long work."""
        check_distinct(stream.rows.paths, [self.output, self.pdf])
        format, storage = self.format, None
        if self.in_parts:
            format = format or named_format(Path(self.output)) or "parquet"
        else:
            for path in (self.output, self.pdf):
                if path is not None and path != "-":
                    check_writable(path, overwrite=self.overwrite)
        if self.pdf_path:
            suffix = self.pdf_path.suffix or (".parquet" if self.in_parts else "")
            storage = PdfStorage.choose(suffix, stream.predictor.model.z_range, self.pdf_step)
        return Job(stream.predictor, stream.meta, output_format(self.output, format), storage)


def write_predictions(
    stream: ModelStream,
    to: Destination,
    *,
    cluster: Mapper | None = None,
    progress: RowCounter | None = None,
    skipped: RowCounter | None = None,
) -> Outcome:
    """Run a stream to its end. `progress` hears of rows done, and `skipped` of those found done."""
    job, rows = to.job_for(stream), stream.rows
    if not to.in_parts:
        chunks, mapper = rows.chunks(CHUNK_ROWS, stream.columns), cluster or map_chunks
        masks = job.write(
            chunks, to.output, to.pdf_path, mapper=mapper, overwrite=to.overwrite, progress=progress
        )
        return Outcome(masks)

    manifests, parts = _plan_parts(job, rows, to)
    with claimed(manifests, overwrite=to.overwrite):
        masks, pending = Counter[int](), []
        for part in parts:
            if part.output.exists() and (part.pdf is None or part.pdf.exists()):
                masks += _count_flags(open_catalogue(part.output).read(["quality_flags"]))
            else:
                pending.append(part)
        resumed_rows = masks.total()
        if skipped and resumed_rows:
            skipped(resumed_rows)
        if cluster is None:
            for part in pending:
                masks += _write_part(job, rows, part, progress)
        else:
            # Each worker reads and writes whole parts; only counts come back.
            with closing(cluster(partial(_write_part, job, rows), pending)) as results:
                for counts in results:
                    masks += counts
                    if progress:
                        progress(counts.total())
    return Outcome(masks, resumed_rows)


@dataclass(frozen=True)
class _Part:
    start: int
    stop: int
    output: Path
    pdf: Path | None


def _plan_parts(job: Job, rows: Source, to: Destination) -> tuple[dict[Path, Manifest], list[_Part]]:
    """Each directory's manifest, and every part of the run."""
    if not rows.paths:
        raise AgnzError("a run in parts needs files as its input, to tell on resuming whether they changed")
    size = DEFAULT_PART_ROWS if to.part_rows is None else to.part_rows
    if size < max(rows.n_rows / MOST_PARTS, 1):
        raise AgnzError(
            f"{option('part_rows')} must be at least {rows.n_rows // MOST_PARTS + 1:,} for this input"
        )
    starts, storage = range(0, max(rows.n_rows, 1), size), job.storage
    files = [[str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns] for path in rows.paths]
    # Keyed by the words, or the keyword, in which a change is reported.
    run = {
        "the input": [rows.n_rows, *files],
        "the model": job.meta["model_identity"],
        "the version of agnz": job.meta["agnz_version"],
        "the options for reading": [job.meta["read_options"], job.meta["column_map"]],
        "z_edges": job.predictor.z_edges,
        "keep": job.predictor.keep,
        "known_z": job.predictor.known_z,
        "luminosity": job.meta["luminosity"],
        "format": job.format,
        "pdf": storage and [storage.suffix, None if storage.grid is None else len(storage.grid)],
        "part_rows": size,
    }
    run, folder, pdf = json.loads(json.dumps(run)), Path(to.output), to.pdf_path
    manifests = {folder: Manifest({**run, "the content": "results"}, len(starts), SUFFIXES[job.format][0])}
    if pdf and storage:
        manifests[pdf] = Manifest({**run, "the content": "p(z)"}, len(starts), storage.suffix)
    parts = []
    for index, start in enumerate(starts):
        paths = {place: manifest.part(place.resolve(), index) for place, manifest in manifests.items()}
        parts.append(_Part(start, min(start + size, rows.n_rows), paths[folder], pdf and paths[pdf]))
    return manifests, parts


def _write_part(job: Job, rows: Source, part: _Part, progress: RowCounter | None = None) -> Counter[int]:
    chunks = rows.chunks(CHUNK_ROWS, job.predictor.columns, part.start, part.stop)
    return job.write(chunks, part.output, part.pdf, mapper=map_chunks, overwrite=True, progress=progress)


def predict_file(
    source: Any,
    output: PathLike,
    model: Model | PathLike,
    *,
    pdf: PathLike | None = None,
    pdf_step: float | None = None,
    format: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    part_rows: int | None = None,
    cluster: Mapper | None = None,
    progress: RowCounter | None = None,
    **options: Unpack[PredictKeywords],
) -> Outcome:
    """`agnz predict` from Python: stream a catalogue of any size through a model into a file.

    A row that cannot be answered keeps its place, with NaN and a flag.

    Parameters
    ----------
    source
        A file, a list of files, a wildcard, a directory, or a table.
    output
        The file to write; its ending sets the format. A directory receives parts.
    model
        A model, its file, or a built-in name.
    pdf, pdf_step
        A p(z) file to write (.parquet, .hdf5 or .fits), and the spacing of the grid in the last two.
    format
        The output's format, in place of its ending.
    overwrite
        Whether existing output may be replaced.
    resume, part_rows
        Write directories of parts, of this many rows each. A repeated call does only the missing parts.
    cluster
        From `agnz.integrations.dask.cluster_map`.
    progress
        Called with each count of rows done.
    **options
        Those of `Model.predict`.

    Examples
    --------
    >>> agnz.predict_file("examples/radio_sources.csv", "radio.fits", "radio").flags  # doctest: +SKIP
    """
    destination = Destination(output, pdf, pdf_step, format, overwrite, resume, part_rows)
    stream = ModelStream(open_rows(source, absolute=cluster is not None), load(model), **options)
    return write_predictions(stream, destination, cluster=cluster, progress=progress)
