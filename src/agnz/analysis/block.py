"""Some thousands of predicted rows, as arrays."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import floats
from agnz.core.flags import Quality
from agnz.redshift import RedshiftPDF


class Block:
    """`table` holds the input's columns that were asked for, and the results."""

    def __init__(self, table: pa.Table, pdf: RedshiftPDF | None, classes: tuple[str, ...]) -> None:
        self.table, self.pdf, self._names = table, pdf, set(table.schema.names)
        self.probabilities: Floats = np.array([self.floats(f"p_{name}") for name in classes]).T
        self.flags: Ints = np.nan_to_num(self.floats("quality_flags")).astype(np.int64)
        self.answered: Bools = np.isfinite(self.probabilities.sum(axis=1))
        if pdf is not None:
            self.answered &= pdf.is_valid
        elif self.has("z_median"):
            self.answered &= np.isfinite(self.z_median)

    def __len__(self) -> int:
        return len(self.table)

    def has(self, column: str) -> bool:
        return column in self._names

    def floats(self, column: str) -> Floats:
        return floats(self.table[column])

    def flagged(self, flag: Quality) -> Bools:
        return self.flags & int(flag) > 0

    def require_pdf(self) -> RedshiftPDF:
        assert self.pdf is not None, "Run.require_pdf comes first"
        return self.pdf

    @cached_property
    def z_median(self) -> Floats:
        return self.floats("z_median") if self.has("z_median") else self.require_pdf().quantile(0.5)

    @cached_property
    def best_class(self) -> Ints:
        """The index of the most probable class; one past the last where there is none."""
        undecided = ~self.answered | self.flagged(Quality.UNCLASSIFIED)
        return np.where(undecided, self.probabilities.shape[1], self.probabilities.argmax(axis=1))
