"""Tables with known redshifts and classes, read into one set of rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import Source, open_catalogue
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import find_column, floats, require_column
from agnz.core.errors import AgnzError, option
from agnz.models import Inference, Model, check_files, judged_reading, load
from agnz.models.labels import (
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
from agnz.photometry import Band, ColumnMap, Photometry, ReadOptions, Request, choose_bands, resolve
from agnz.training.recipe import Recipe, declared_band

FOLDS, FOLD_WIDTH = 5, 0.2
FEWEST_ROWS = 10
ONLY_CLASS = "source"
type OnTable = Callable[[ColumnMap, pa.Table], object]


@dataclass(frozen=True)
class TrainingRows:
    """`z` is NaN where unknown. `label` is lower-case text: a class, several joined by |, or empty."""

    photometry: Photometry
    z: Floats
    label: np.ndarray
    weight: Floats
    fold: Ints
    table: Ints  # which input each row came from

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Any) -> TrainingRows:
        return TrainingRows(*(getattr(self, field.name)[rows] for field in fields(self)))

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

    def beside(self, answers: Inference) -> tuple[Inference, Floats, list[str]]:
        """A model's answers for these rows with the truth, as `score_inferences` takes them."""
        return answers, self.z, self.label.tolist()

    def usable(self) -> TrainingRows:
        """The rows that can teach something, with weights that average 1."""
        is_measured = (np.isfinite(self.photometry.flux) & ~self.photometry.is_limit).any(axis=0)
        rows = self[is_measured & (self.weight > 0) & (np.isfinite(self.z) | (self.label != ""))]
        if len(rows) < FEWEST_ROWS:
            raise AgnzError(
                f"only {len(rows)} rows have photometry and a redshift or class; {FEWEST_ROWS} are needed"
            )
        return replace(rows, weight=rows.weight / rows.weight.mean())


def sky_fold(ra: Floats) -> Ints:
    """Strips of right ascension, so that a source in two tables is in the same fold in both."""
    return (np.floor(ra / FOLD_WIDTH) % FOLDS).astype(np.int64)


def find_bands(tables: Sequence[pa.Table], recipe: Recipe, options: ReadOptions) -> tuple[Band, ...]:
    """The recipe's bands, each as the first table with it defines it; by default, all those recognised."""
    bands: dict[str, Band] = {}
    named: Sequence[Any] = recipe.bands or ()
    for wanted in named or [None]:
        if isinstance(wanted, Band | Mapping):
            band = wanted if isinstance(wanted, Band) else declared_band(wanted)
            bands[band.name] = band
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


def find_aperture(tables: Sequence[pa.Table]) -> str:
    """Model magnitudes if every table with SDSS photometry has them, and one has no other kind."""
    kinds = [
        {kind for kind in ("psf", "model") if any(kind in name.lower() for name in table.column_names)}
        for table in tables
    ]
    return "model" if {"model"} in kinds and {"psf"} not in kinds else "psf"


def open_tables(given: Any) -> tuple[list[Source], list[pa.Table]]:
    """Each catalogue, and its rows."""
    sources = [open_catalogue(table) for table in (given if isinstance(given, list | tuple) else [given])]
    if not sources:
        raise AgnzError("the list of tables is empty")
    return sources, [source.read() for source in sources]


def map_columns(
    sources: Sequence[Source], request: Request, options: ReadOptions, judge: Model | None = None
) -> list[ColumnMap]:
    """How to read each table, once a model, by default a built-in one, has found no likelier way."""
    column_maps = []
    for source in sources:
        sample = source.sample()
        column_map = resolve(sample, request, options, strict=len(sources) == 1)
        if column_map.rivals():
            model = judge or load("radio" if "radio" in column_map.bands else "quasar")
            column_map = judged_reading(model.judge(), column_map, sample)
            check_files(model.judge(), column_map, source)
        column_maps.append(column_map)
    return column_maps


def read_rows(
    tables: Sequence[pa.Table], column_maps: Sequence[ColumnMap], recipe: Recipe, on_table: OnTable | None
) -> TrainingRows:
    """The usable rows of all the tables."""
    factors = recipe.weights or [1.0] * len(tables)
    if len(factors) != len(tables):
        raise AgnzError(
            f"there are {len(tables)} tables and {len(factors)} weights; give one weight for each table"
        )
    rng, photometry, columns = np.random.default_rng(recipe.seed), [], []
    for index, (table, column_map, factor) in enumerate(zip(tables, column_maps, factors, strict=True)):
        if on_table is not None:
            on_table(column_map, table)
        photometry.append(column_map.extract(table))
        weight = factor * _weights(table, recipe)
        columns.append((*_truths(table, recipe), weight, _folds(table, rng), np.full(len(table), index)))
    joined = map(np.concatenate, zip(*columns, strict=True))
    return TrainingRows(Photometry.concatenate(photometry), *joined).usable()


def _truths(table: pa.Table, recipe: Recipe) -> tuple[Floats, np.ndarray]:
    label, z = np.full(len(table), ""), np.full(len(table), np.nan)
    if name := _column(table, "class_column", recipe, CLASS_COLUMNS):
        texts, index = distinct_texts(table[name])
        meant = {key.lower(): "|".join(classes).lower() for key, classes in recipe.labels.items()}
        label = np.array([meant.get(text.lower(), label_of(text)) for text in texts], str)[index]
    if name := _column(table, "z_column", recipe, Z_COLUMNS):
        z = floats(table[name])
        if is_redshift(distinct := np.unique(z[z > 0])).sum() < len(distinct) / 2 - 2:
            raise AgnzError(f"{name} holds values around {np.median(distinct):.4g}, which are not redshifts")
    elif not label.any():
        raise AgnzError(
            f"found no redshifts ({', '.join(Z_COLUMNS)}); name their column with {option('z_column')}"
        )
    return np.where(is_redshift(z), z, np.nan), label


def _weights(table: pa.Table, recipe: Recipe) -> Floats:
    name = _column(table, "weight_column", recipe, ())
    weights = floats(table[name]) if name else np.ones(len(table))
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise AgnzError(f"the weights in {name} must be numbers from 0 up, with no empty cell")
    return weights


def _folds(table: pa.Table, rng: np.random.Generator) -> Ints:
    """By position, and at random for rows that have none."""
    fold = rng.integers(FOLDS, size=len(table))
    if name := find_column(table.schema, "ra", "raj2000", "_raj2000", "ra_deg"):
        is_placed = np.isfinite(ra := floats(table[name]))
        fold[is_placed] = sky_fold(ra[is_placed])
    return fold


def _column(table: pa.Table, keyword: str, recipe: Recipe, usual: Sequence[str]) -> str | None:
    if (given := getattr(recipe, keyword)) is None:
        return find_column(table.schema, *usual)
    return None if given.lower() == "none" else require_column(table.schema, given, asked_by=keyword)
