"""Training tables, read into one set of rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import find_column
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import floats
from agnz.core.errors import AgnzError
from agnz.models.base import (
    CLASS_COLUMNS,
    NARROWED,
    Z_COLUMNS,
    class_name,
    classes_meant,
    distinct_texts,
    is_redshift,
    label_of,
)
from agnz.models.storage import MAX_BANDS, MAX_CLASSES
from agnz.photometry import (
    SAMPLE_ROWS,
    Band,
    ColumnMap,
    Photometry,
    ReadOptions,
    Request,
    choose_bands,
    resolve,
)
from agnz.training.recipe import Recipe

FOLDS, FOLD_WIDTH = 5, 0.2
ONLY_CLASS = "source"
OnTable = Callable[[ColumnMap, pa.Table], object]


@dataclass(frozen=True)
class TrainingRows:
    """`z` is NaN where unknown. `label` is lower-case text: a class, several joined by |, or empty."""

    photometry: Photometry
    z: Floats
    label: np.ndarray
    weight: Floats
    fold: Ints

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Any) -> TrainingRows:
        return TrainingRows(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[TrainingRows]) -> TrainingRows:
        def joined(owners: Sequence[Any]) -> list[Any]:
            names = [field.name for field in fields(owners[0])[1:]]
            return [np.concatenate([getattr(owner, name) for owner in owners], axis=-1) for name in names]

        photometry = [part.photometry for part in parts]
        return cls(Photometry(photometry[0].bands, *joined(photometry)), *joined(parts))

    def classes(self) -> tuple[str, ...]:
        """The classes that the labels name, the commonest first."""
        counts: Counter[str] = Counter()
        for label, count in zip(*np.unique(self.label, return_counts=True), strict=True):
            counts.update(dict.fromkeys(filter(None, map(class_name, str(label).split("|"))), int(count)))
        names = [name for name, _ in counts.most_common() if not counts.keys() & set(NARROWED.get(name, ()))]
        if len(names) > MAX_CLASSES:
            raise AgnzError(f"the class column holds {len(names)} classes; the limit is {MAX_CLASSES}")
        return tuple(names) or (ONLY_CLASS,)

    def allowed(self, classes: tuple[str, ...]) -> Bools:
        """(n, classes): which classes each row may be of."""
        labels, index = np.unique(self.label, return_inverse=True)
        table = [classes_meant(str(label), classes) | (not label) for label in labels]
        return np.array(table, bool).reshape(-1, len(classes))[index]


def sky_fold(ra: Floats) -> Ints:
    """Strips of right ascension, so that a source in two tables is in the same fold in both."""
    return (np.floor(ra / FOLD_WIDTH) % FOLDS).astype(np.int64)


def find_bands(tables: Sequence[pa.Table], recipe: Recipe, options: ReadOptions) -> tuple[Band, ...]:
    """The recipe's bands, each as the first table with it defines it; by default, all those recognised."""
    bands: dict[str, Band] = {}
    named: Sequence[str | Band | None] = recipe.bands or []
    for wanted in named or [None]:
        if isinstance(wanted, Band):
            bands[wanted.name] = wanted
            continue
        found: list[Band] = []
        problems = []
        for table in tables:
            try:
                found += choose_bands(table, None if wanted is None else [wanted], options)
            except AgnzError as problem:
                problems.append(problem)
        if not found:
            raise problems[0]
        for band in found[:1] if wanted else found:
            bands.setdefault(band.name, band)
    if len(bands) > MAX_BANDS:
        raise AgnzError(f"there are {len(bands)} bands; the limit is {MAX_BANDS}")
    return tuple(bands.values())


def read_rows(
    table: pa.Table,
    request: Request,
    recipe: Recipe,
    options: ReadOptions,
    rng: np.random.Generator,
    on_table: OnTable | None = None,
) -> TrainingRows:
    """Every row of one table. Rows with no position get a random fold."""
    sample = table.slice(0, SAMPLE_ROWS)
    column_map = resolve(sample, request, options)
    if on_table is not None:
        on_table(column_map, table)
    n = len(table)

    label = np.full(n, "")
    if name := _column(table, "--class-column", recipe.class_column, CLASS_COLUMNS):
        texts, index = distinct_texts(table[name])
        meant = {key.lower(): "|".join(classes).lower() for key, classes in recipe.labels.items()}
        label = np.array([meant.get(text.lower(), label_of(text)) for text in texts], str)[index]
    z = np.full(n, np.nan)
    if name := _column(table, "--z-column", recipe.z_column, Z_COLUMNS):
        z = floats(table[name])
    elif not label.any():
        raise AgnzError(f"found no redshifts ({', '.join(Z_COLUMNS)}); name their column with --z-column")
    weight = np.ones(n)
    if name := _column(table, "--weight-column", recipe.weight_column, ()):
        weight = floats(table[name])
        if not (np.isfinite(weight).all() and (weight >= 0).all()):
            raise AgnzError(f"the weights in {name} must be numbers from 0 up, with no empty cell")

    fold = rng.integers(FOLDS, size=n)
    if name := find_column(table.schema, "ra", "raj2000", "_raj2000", "ra_deg"):
        is_placed = np.isfinite(ra := floats(table[name]))
        fold[is_placed] = sky_fold(ra[is_placed])
    return TrainingRows(column_map.extract(table), np.where(is_redshift(z), z, np.nan), label, weight, fold)


def usable(rows: TrainingRows) -> TrainingRows:
    """The rows that can teach something, with weights that average 1."""
    is_measured = (np.isfinite(rows.photometry.flux) & ~rows.photometry.is_limit).any(axis=0)
    rows = rows[is_measured & (rows.weight > 0) & (np.isfinite(rows.z) | (rows.label != ""))]
    return replace(rows, weight=rows.weight / rows.weight.mean()) if len(rows) else rows


def _column(table: pa.Table, option: str, given: str | None, usual: Sequence[str]) -> str | None:
    if given is None:
        return find_column(table.schema, *usual)
    if given.lower() == "none":
        return None
    if (name := find_column(table.schema, given)) is None:
        raise AgnzError(
            f"{option} names {given}, but the table's columns are {', '.join(table.column_names[:60])}"
        )
    return name
