"""The spectroscopic redshifts and classes that predictions are tested against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agnz.analysis.inputs import PredictedRows, Run
from agnz.core.arrays import Bools, Floats, Ints
from agnz.models import Model
from agnz.models.labels import (
    CLASS_COLUMNS,
    Z_COLUMNS,
    classes_meant,
    distinct_texts,
    is_redshift,
    label_of,
)


class Known(NamedTuple):
    """For n rows: `z`, NaN where it cannot test p(z); and an index into `labels`, where "" is no label."""

    z: Floats
    labels: list[str]
    label_index: Ints
    allowed: Bools  # (labels, classes)

    @classmethod
    def of(cls, z: Floats, texts: list[str], index: Ints, model: Model | Run) -> Known:
        labels = [label_of(text) for text in texts]
        allowed = np.array([classes_meant(label, model.classes) for label in labels], dtype=bool)
        assumed = model.redshift_class
        tests_redshift = np.array(
            [
                classes_meant(label, (assumed,))[0] if label and assumed else label != "star"
                for label in labels
            ],
            dtype=bool,
        )
        z = np.where(tests_redshift[index] & is_redshift(z), z, np.nan)
        return cls(z, labels, index, allowed.reshape(len(labels), len(model.classes)))

    def has_label(self) -> Bools:
        return np.array([bool(label) for label in self.labels], dtype=bool)[self.label_index]

    def is_star(self) -> Bools:
        return np.array([label == "star" for label in self.labels], dtype=bool)[self.label_index]


class Truth:
    """The columns of true redshifts and classes. None finds the usual ones, and "none" declines them."""

    def __init__(self, run: Run, z_column: str | None, class_column: str | None) -> None:
        def find(given: str | None, usual: Sequence[str], keyword: str) -> str | None:
            is_declined = given is not None and given.strip().lower() == "none"
            return None if is_declined else run.column(given, *usual, asked_by=keyword)

        self._run = run
        self.z_column = find(z_column, Z_COLUMNS, "z_column")
        self.class_column = find(class_column, CLASS_COLUMNS, "class_column")

    def __bool__(self) -> bool:
        return bool(self.z_column or self.class_column)

    def read(self, rows: PredictedRows) -> Known:
        z = rows.floats(self.z_column) if self.z_column else np.full(len(rows), np.nan)
        if not self.class_column:
            return Known.of(z, [""], np.zeros(len(rows), dtype=np.int32), self._run)
        return Known.of(z, *distinct_texts(rows.table[self.class_column]), self._run)
