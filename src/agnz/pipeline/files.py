"""From catalogue files to result files, in memory that does not grow with the number of rows."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agnz.catalogue import output_format
from agnz.catalogue.formats import named_format
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, check_writable
from agnz.core.flags import Quality
from agnz.models.base import Model
from agnz.models.predictor import CHUNK_ROWS
from agnz.models.registry import load
from agnz.pipeline import parts as partitioned
from agnz.pipeline.job import Job, Mapper, Progress
from agnz.pipeline.manifest import remove_drafts
from agnz.pipeline.pdf_files import PdfLayout
from agnz.pipeline.rows import map_chunks, open_rows
from agnz.pipeline.stream import ModelStream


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


def check_distinct(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse outputs that are, or hold, an input or one another, under any name and even with --overwrite."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path is not None}
    for output in outputs:
        if output is None or output == "-":
            continue
        target = Path(output).resolve()
        for other, role in taken.items():
            same_file = target.is_file() and other.is_file() and target.samefile(other)
            if same_file or other.is_relative_to(target) or target.is_relative_to(other):
                relation = "is" if same_file or other == target else "overlaps"
                raise AgnzError(f"{output} {relation} {role} of this run ({other}); write somewhere else")
        taken[target] = "another output"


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
                "--resume keeps the finished parts and --overwrite discards them; give one of the two"
            )
        if self.in_parts and self.output == "-":
            raise AgnzError("a run in parts writes a directory, not standard output")
        if self.pdf_step is not None and self.pdf is None:
            raise AgnzError("--pdf-step needs --pdf")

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
        format, layout = self.format, None
        if self.in_parts:
            format = format or named_format(Path(self.output)) or "parquet"
        else:
            for path in (self.output, self.pdf):
                if path is not None and path != "-":
                    check_writable(path, overwrite=self.overwrite)
        if self.pdf_path:
            suffix = self.pdf_path.suffix or (".parquet" if self.in_parts else "")
            layout = PdfLayout.choose(suffix, stream.predictor.model.z_range, self.pdf_step)
        return Job(stream.predictor, stream.meta, output_format(self.output, format), layout)


def write_predictions(
    stream: ModelStream,
    to: Destination,
    *,
    cluster: Mapper | None = None,
    progress: Progress | None = None,
    skipped: Progress | None = None,
) -> Outcome:
    """Run a stream to its end. `progress` hears of rows done, and `skipped` of those found done."""
    job, rows = to.job_for(stream), stream.rows
    if not to.in_parts:
        chunks, mapper = rows.chunks(CHUNK_ROWS, stream.columns), cluster or map_chunks
        return Outcome(
            job.write(
                chunks, to.output, to.pdf_path, mapper=mapper, overwrite=to.overwrite, progress=progress
            )
        )

    size = partitioned.DEFAULT_PART_ROWS if to.part_rows is None else to.part_rows
    folders = Path(to.output), to.pdf_path
    parts = partitioned.prepare_parts(job, rows, stream.n_rows, *folders, size, overwrite=to.overwrite)
    masks: Counter[int] = Counter()
    pending = []
    for part in parts:
        if part.is_finished:
            masks += part.saved_flags()
        else:
            pending.append(part)
    resumed_rows = masks.total()
    if skipped and resumed_rows:
        skipped(resumed_rows)
    if cluster:
        masks += partitioned.write_parts_on(cluster, job, rows, pending, progress)
    else:
        for part in pending:
            masks += partitioned.write_part(job, rows, part, progress)
    # A worker that died leaves a draft of the part that another then wrote.
    for folder in filter(None, folders):
        remove_drafts(folder)
    return Outcome(masks, resumed_rows)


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
    progress: Progress | None = None,
    **options: Any,
) -> Outcome:
    """`agnz predict` from Python: stream a file, several, or a directory through a model into `output`.

    `pdf` names a p(z) file. With `resume`, `part_rows` or a directory as `output`, the outputs are
    directories of parts, and a repeated call does only those that are missing. `cluster` comes from
    `agnz.integrations.dask.cluster_map`. `progress` is called with each count of rows done. Other options
    are those of `Model.predict`.
    """
    destination = Destination(output, pdf, pdf_step, format, overwrite, resume, part_rows)
    stream = ModelStream(open_rows(source, absolute=cluster is not None), load(model), **options)
    return write_predictions(stream, destination, cluster=cluster, progress=progress)
