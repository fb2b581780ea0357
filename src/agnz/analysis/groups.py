"""The groups of rows that `evaluate` scores apart."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.analysis.brightness import bands_read, magnitude_reader, reference_band
from agnz.analysis.inputs import PredictedRows, Run, increasing
from agnz.analysis.results import range_label
from agnz.analysis.truth import Known, Truth
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError, option
from agnz.core.flags import Quality
from agnz.models.labels import distinct_texts
from agnz.photometry import by_letter

MOST_GROUPS = 50
_REDSHIFT_EDGES = (0.2, 0.4, 0.7, 1.0, 1.5, 2.2, 3.5)
_MAGNITUDE_EDGES = tuple(range(10, 27))

type By = str | Sequence[str] | Mapping[str, Sequence[float] | None]
# The rows of each group, under a key of its place in the order and its label.
type Groups = dict[tuple[Any, str], Bools]
type _Grouping = Callable[[PredictedRows, Known], Groups]


def choose_grouping(run: Run, truth: Truth, by: str, edges: Sequence[float] | None) -> _Grouping:
    """`by` is magnitude, a band, the true redshift or class, z_median, best_class, flag, or a column."""
    key = by.strip().lower()
    if key in ("class", "flag", "flags", "best_class") and edges is not None:
        raise AgnzError(f"the groups of {by} take no edges")
    if (key == "class" and not truth.class_column) or (key == "redshift" and not truth.z_column):
        remedy = option("class_column" if key == "class" else "z_column")
        raise AgnzError(f"{option('by', by)} needs the true {key}; name its column with {remedy}")
    if key == "class":
        return lambda rows, known: _by_text(known.labels, known.label_index, by)
    if key == "best_class":
        return lambda rows, known: _by_text([*run.classes, ""], rows.best_class, by)
    if key in ("flag", "flags"):
        return _by_flag
    if key == "redshift":
        return _by_range("z", lambda rows, known: known.z, edges or _REDSHIFT_EDGES)
    if key == "z_median" and run.z_range:
        return _by_range(key, lambda rows, known: rows.z_median, edges or _REDSHIFT_EDGES)
    if key == "magnitude" or by_letter(key, bands_read(run)) in bands_read(run):
        band = reference_band(run) if key == "magnitude" else key
        magnitudes = magnitude_reader(run, band)
        return _by_range(band, lambda rows, known: magnitudes(rows), edges or _MAGNITUDE_EDGES)
    name = key if key == "n_bands" else run.required_column(by, "by")
    if edges is not None:
        return _by_range(name, lambda rows, known: rows.floats(name), edges)
    if key != "n_bands" and pa.types.is_floating(run.type_of(name)):
        raise needs_edges(name)
    return lambda rows, known: _by_text(*distinct_texts(rows.table[name]), by)


def needs_edges(by: str) -> AgnzError:
    example = option("by", {by: [1, 10, 100]})
    return AgnzError(
        f"{by} may have over {MOST_GROUPS} values; give the edges of its groups, as in {example}"
    )


def _by_text(texts: list[str], index: np.ndarray, by: str) -> Groups:
    if len(set(texts)) > MOST_GROUPS:
        raise needs_edges(by)
    groups: Groups = {}
    for position, text in enumerate(texts):
        key = ((not text, len(text) if text.isdigit() else 0), text or "none")
        groups[key] = groups.get(key, np.False_) | (index == position)
    return groups


def _by_flag(rows: PredictedRows, known: Known) -> Groups:
    flagged = {(int(flag), str(flag.name)): rows.flagged(flag) for flag in Quality}
    return {(0, "clean"): rows.flags == 0, **flagged}


def _by_range(
    name: str, values_of: Callable[[PredictedRows, Known], Floats], edges: Sequence[float]
) -> _Grouping:
    inner = increasing(edges, f"the edges of {name}", most=MOST_GROUPS - 2)
    labels = [*(range_label(name, *ends) for ends in pairwise([-np.inf, *inner, np.inf])), f"no {name}"]

    def split(rows: PredictedRows, known: Known) -> Groups:
        values = values_of(rows, known)
        index = np.where(np.isfinite(values), np.searchsorted(inner, values, "right"), len(labels) - 1)
        return {(int(at), labels[at]): index == at for at in np.flatnonzero(np.bincount(index))}

    return split
