"""The p(z) of a long table, which would take gigabytes to hold, worked out afresh for each question."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy
from agnz.core.threads import map_ranges
from agnz.redshift import RedshiftPDF
from agnz.redshift.base import Description, Questions

CHUNK_ROWS = 8192
#: Up to this many rows, p(z) is held.
HELD_ROWS = 8 * CHUNK_ROWS


class DeferredPDF(RedshiftPDF):
    """The same numbers as the `MixturePDF` `compute(rows)`, of which only a chunk exists at a time.

    Indexing up to `HELD_ROWS` rows gives an ordinary batch.
    """

    def __init__(self, compute: Callable[[pa.Table], Any], rows: pa.Table, is_valid: Bools) -> None:
        empty = compute(rows[:0])
        super().__init__(empty.z_min, empty.z_max)
        self.class_names = empty.class_names
        self._compute, self._rows, self._is_valid = compute, rows, is_valid

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def is_valid(self) -> Bools:
        return self._is_valid

    def held(self) -> RedshiftPDF:
        """An ordinary batch of all the rows: quicker for many questions, at a kilobyte or more a row."""
        return RedshiftPDF.concatenate(self._by_chunk(lambda pdf, _: pdf))

    @property
    def mass_in_range(self) -> Floats:
        return np.concatenate(self._by_chunk(lambda pdf, _: pdf.mass_in_range))

    def class_share(self, *names: str) -> Floats:
        return np.concatenate(self._by_chunk(lambda pdf, _: pdf.class_share(*names)))

    def for_class(self, *names: str) -> DeferredPDF:
        is_valid = np.concatenate(self._by_chunk(lambda pdf, _: pdf.for_class(*names).is_valid))
        return DeferredPDF(lambda rows: self._compute(rows).for_class(*names), self._rows, is_valid)

    def _by_chunk[Answer](self, ask: Callable[[Any, slice], Answer]) -> list[Answer]:
        def work(start: int, stop: int) -> Answer:
            return ask(self._compute(self._rows[start:stop]), slice(start, stop))

        return map_ranges(work, len(self), CHUNK_ROWS)

    def _take(self, rows: Ints) -> Any:
        picked = DeferredPDF(self._compute, self._rows.take(from_numpy(rows)), self._is_valid[rows])
        return picked.held() if len(picked) <= HELD_ROWS else picked

    def _join(self, batches: Sequence[Any]) -> Any:
        return RedshiftPDF.concatenate([batch.held() for batch in batches])

    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        return np.concatenate(
            self._by_chunk(lambda pdf, rows: pdf._evaluate(_share_of(z, rows), cumulative=cumulative))
        )

    def _describe(self, questions: Questions) -> Description:
        def ask(pdf: RedshiftPDF, rows: slice) -> Description:
            levels, truths = _share_of(questions.levels, rows), _share_of(questions.truths, rows)
            return pdf._describe(questions._replace(levels=levels, truths=truths))

        return Description(*map(np.concatenate, zip(*self._by_chunk(ask), strict=True)))


def _share_of(arguments: Floats, rows: slice) -> Floats:
    """A chunk's part of arguments that are (n, m), or (1, m) for all rows alike."""
    return arguments if len(arguments) == 1 else arguments[rows]
