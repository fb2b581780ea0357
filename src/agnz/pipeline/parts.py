"""A run in parts: each appears whole or not at all, so a killed run carries on where it stopped."""

import json
import pickle
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from agnz.catalogue import open_catalogue
from agnz.catalogue.formats import SUFFIXES
from agnz.core.errors import AgnzError
from agnz.models.predictor import CHUNK_ROWS
from agnz.pipeline.job import Job, Mapper, Progress, count_flags
from agnz.pipeline.manifest import Manifest
from agnz.pipeline.rows import Rows, map_chunks

DEFAULT_PART_ROWS = 32 * CHUNK_ROWS
MOST_PARTS = 100_000


@dataclass(frozen=True)
class Part:
    start: int
    stop: int
    output: Path
    pdf: Path | None

    @property
    def is_finished(self) -> bool:
        return self.output.exists() and (self.pdf is None or self.pdf.exists())

    def saved_flags(self) -> Counter[int]:
        return count_flags(open_catalogue(self.output).read(["quality_flags"]))


def _identity(job: Job, rows: Rows, n_rows: int, part_rows: int) -> dict[str, Any]:
    """Keyed by the words in which a change is reported."""
    states = [(path.resolve(), path.stat()) for path in rows.paths]
    layout = job.layout and [job.layout.suffix, None if job.layout.grid is None else len(job.layout.grid)]
    run = {
        "the input": [n_rows, *([str(path), state.st_size, state.st_mtime_ns] for path, state in states)],
        "the model": job.meta["model_identity"],
        "the version of agnz": job.meta["agnz_version"],
        "the options for reading": [job.meta["read_options"], repr(job.predictor.column_map)],
        "--z-edges": job.predictor.z_edges,
        "--keep": job.predictor.keep,
        "--format": job.format,
        "--pdf": layout,
        "--part-rows": part_rows,
    }
    return json.loads(json.dumps(run))


def prepare_parts(
    job: Job,
    rows: Rows,
    n_rows: int,
    folder: Path,
    pdf_folder: Path | None,
    part_rows: int,
    *,
    overwrite: bool,
) -> list[Part]:
    """Start a run in the directories, or check that they hold this same one."""
    if not rows.paths:
        raise AgnzError("a run in parts needs files as its input, to tell on resuming whether they changed")
    if part_rows < max(n_rows / MOST_PARTS, 1):
        raise AgnzError(f"--part-rows must be at least {n_rows // MOST_PARTS + 1:,} for this input")
    starts = range(0, max(n_rows, 1), part_rows)
    run = _identity(job, rows, n_rows, part_rows)
    manifests = {folder: Manifest({**run, "the content": "results"}, len(starts), SUFFIXES[job.format][0])}
    if pdf_folder and job.layout:
        manifests[pdf_folder] = Manifest({**run, "the content": "p(z)"}, len(starts), job.layout.suffix)
    for place, manifest in manifests.items():
        manifest.check(place, overwrite=overwrite)
    for place, manifest in manifests.items():
        manifest.claim(place, overwrite=overwrite)
    parts = []
    for index, start in enumerate(starts):
        paths = {place: manifest.part(place.resolve(), index) for place, manifest in manifests.items()}
        parts.append(
            Part(start, min(start + part_rows, n_rows), paths[folder], pdf_folder and paths[pdf_folder])
        )
    return parts


def write_part(job: Job, rows: Rows, part: Part, progress: Progress | None = None) -> Counter[int]:
    chunks = rows.chunks(CHUNK_ROWS, job.predictor.columns, part.start, part.stop)
    return job.write(chunks, part.output, part.pdf, mapper=map_chunks, overwrite=True, progress=progress)


def _write_part_remotely(job: Job, pickled_rows: bytes, part: Part) -> Counter[int]:
    # Reading changes a catalogue's state, so each of a worker's threads needs its own.
    return write_part(job, pickle.loads(pickled_rows), part)


def write_parts_on(
    cluster: Mapper, job: Job, rows: Rows, parts: list[Part], progress: Progress | None
) -> Counter[int]:
    """Each worker reads and writes whole parts; only counts come back."""
    flags: Counter[int] = Counter()
    with closing(cluster(partial(_write_part_remotely, job, pickle.dumps(rows)), parts)) as results:
        for counts in results:
            flags += counts
            if progress:
                progress(counts.total())
    return flags
