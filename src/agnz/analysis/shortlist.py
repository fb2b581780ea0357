"""The best rows of a stream, in bounded memory."""

import numpy as np
import pyarrow as pa

from agnz.analysis.output import RowSink
from agnz.core.columns import floats, from_numpy


class Shortlist:
    """Passes rows on at once or, for a list of fixed length, holds the best until the end."""

    def __init__(self, sink: RowSink, count: int | None) -> None:
        self._sink, self._count = sink, count
        self._held: list[pa.Table] = []
        #: No later row at or below this can make the list.
        self.bar = -1.0
        self.selected, self.expected, self.lowest = 0, 0.0, np.nan

    def add(self, rows: pa.Table) -> None:
        if self._count is None:
            self._write(rows)
            return
        if len(rows) or not self._held:
            self._held.append(rows)
        if sum(map(len, self._held)) > 2 * self._count + 10_000:
            self._thin()

    def finish(self) -> None:
        if self._held:
            self._thin()
            self._write(self._held[0])

    def _thin(self) -> None:
        rows = pa.concat_tables(self._held)
        probability = floats(rows["p_selected"])
        best = np.argsort(-probability, kind="stable")[: self._count]
        if len(best) and len(best) == self._count:
            self.bar = probability[best[-1]]
        self._held = [rows.take(from_numpy(np.sort(best)))]

    def _write(self, rows: pa.Table) -> None:
        probability = floats(rows["p_selected"])
        self.selected += len(rows)
        self.expected += float(probability.sum())
        self.lowest = np.fmin.reduce(probability, initial=self.lowest)
        self._sink.write(rows)
