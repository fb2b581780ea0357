"""The known redshifts and classes of a catalogue's rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agnz.analysis.block import Block
from agnz.analysis.run import Run
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy
from agnz.models.base import CLASS_COLUMNS, Z_COLUMNS, classes_meant, distinct_texts, is_redshift, label_of

ID_COLUMNS = ("name", "id", "source_name", "source_id", "objid", "designation", "component_name")
_LONGEST_NAME = 80


def source_names(column: pa.ChunkedArray, rows: Ints) -> list[str]:
    """Identifiers as text, cut to a length that suits a title or a list."""
    texts, index = distinct_texts(column.take(from_numpy(rows)))
    return [texts[position][:_LONGEST_NAME] for position in index]


class Known(NamedTuple):
    """For n rows: `z`, NaN where it cannot test p(z); and an index into `labels`, where "" is no label."""

    z: Floats
    labels: list[str]
    label_index: Ints
    allowed: Bools  # (labels, classes)

    def has_label(self) -> Bools:
        return np.array([bool(label) for label in self.labels], dtype=bool)[self.label_index]

    def is_star(self) -> Bools:
        return np.array([label == "star" for label in self.labels], dtype=bool)[self.label_index]


class Truth:
    """Finds the columns once, then reads them from each block."""

    def __init__(self, run: Run, z_column: str | None, class_column: str | None) -> None:
        self.z_column = run.column(z_column, *Z_COLUMNS)
        self.class_column = run.column(class_column, *CLASS_COLUMNS)
        self._classes, self._redshift_class = run.classes, run.redshift_class

    def __bool__(self) -> bool:
        return bool(self.z_column or self.class_column)

    def read(self, block: Block) -> Known:
        labels = [""]
        index: Ints = np.zeros(len(block), dtype=np.int32)
        if self.class_column:
            texts, index = distinct_texts(block.table[self.class_column])
            labels = [label_of(text) for text in texts]
        allowed = np.array([classes_meant(label, self._classes) for label in labels], dtype=bool)
        allowed = allowed.reshape(len(labels), len(self._classes))
        if not self.z_column:
            return Known(np.full(len(block), np.nan), labels, index, allowed)
        testable = np.array([self._tests_redshift(label) for label in labels], dtype=bool)[index]
        z = block.floats(self.z_column)
        return Known(np.where(testable & is_redshift(z), z, np.nan), labels, index, allowed)

    def _tests_redshift(self, label: str) -> bool:
        if label and self._redshift_class:
            return bool(classes_meant(label, (self._redshift_class,))[0])
        return label != "star"
