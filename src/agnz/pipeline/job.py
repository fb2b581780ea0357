"""The work of turning a range of rows into a result file and its p(z) file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import open_writer
from agnz.core.columns import values
from agnz.core.files import PathLike, atomic_path
from agnz.models.predictor import Predictor
from agnz.pipeline.pdf_files import PdfLayout

#: Like `agnz.core.threads.ordered_map`: a generator of `work(item)` for each item, in order.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Any]
Progress = Callable[[int], None]


def count_flags(table: pa.Table) -> Counter[int]:
    """How many rows have each value of `quality_flags`."""
    masks, counts = np.unique(values(table["quality_flags"]), return_counts=True)
    return Counter(dict(zip(masks.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class Job:
    """All that a thread or a cluster's worker needs, besides the rows."""

    predictor: Predictor
    meta: dict[str, Any]
    format: str
    layout: PdfLayout | None

    def encode(self, chunk: pa.Table) -> tuple[pa.Table, pa.Table | None]:
        prediction = self.predictor(chunk)
        return prediction.arrow, self.layout and self.layout.encode(prediction)

    def write(
        self,
        chunks: Iterator[pa.Table],
        output: PathLike,
        pdf: Path | None,
        *,
        mapper: Mapper,
        overwrite: bool,
        progress: Progress | None = None,
    ) -> Counter[int]:
        """Read and write on this thread while `mapper` computes. Returns the count of flags."""
        flags: Counter[int] = Counter()
        with ExitStack() as stack:
            # These close in reverse, so neither file takes its name until both are complete.
            draft = pdf and stack.enter_context(atomic_path(pdf, overwrite=overwrite))
            writer = open_writer(output, overwrite=overwrite, meta=self.meta, format=self.format)
            write_table = stack.enter_context(writer).write
            if self.layout and draft:
                write_pdf = stack.enter_context(self.layout.writer(draft, self.meta))
            for table, stored in stack.enter_context(closing(mapper(self.encode, chunks))):
                write_table(table)
                if stored is not None:
                    write_pdf(stored)
                flags += count_flags(table)
                if progress:
                    progress(len(table))
        return flags
