"""Splitting rows by magnitude, redshift, class, flag or any column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.analysis.block import Block
from agnz.analysis.brightness import bands_read, magnitude_reader, reference_band
from agnz.analysis.run import Run, increasing
from agnz.analysis.summary import range_label
from agnz.analysis.truth import Known
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.base import distinct_texts

MOST_GROUPS = 50
_REDSHIFT_EDGES = (0.2, 0.4, 0.7, 1.0, 1.5, 2.2, 3.5)
_MAGNITUDE_EDGES = tuple(range(10, 27))

# The rows of each group, under a key of its place in the order and its label.
Groups = dict[tuple[Any, str], Bools]
Grouping = Callable[[Block, Known], Groups]


def choose_grouping(run: Run, by: str, edges: Sequence[float] | None) -> Grouping:
    """`by` is magnitude, a band, the true redshift or class, z_median, best_class, flag, or a column."""
    key = by.strip().lower()
    if key == "class" and edges is None:
        return lambda block, known: _by_text(known.labels, known.label_index, by)
    if key in ("flag", "flags") and edges is None:
        return _by_flag
    if key == "redshift":
        return _by_range("z", lambda block, known: known.z, edges or _REDSHIFT_EDGES)
    if key == "z_median" and run.z_range:
        return _by_range(key, lambda block, known: block.z_median, edges or _REDSHIFT_EDGES)
    if key == "magnitude" or key in bands_read(run):
        band = reference_band(run) if key == "magnitude" else key
        magnitudes = magnitude_reader(run, band)
        return _by_range(band, lambda block, known: magnitudes(block), edges or _MAGNITUDE_EDGES)
    if key == "best_class":
        return lambda block, known: _by_text([*run.classes, ""], block.best_class, by)
    if key == "n_bands" and edges is None:
        return lambda block, known: _by_text(*distinct_texts(block.table[key]), by)
    name = run.required_column(by)
    if edges is None and not pa.types.is_floating(run.type_of(name)):
        return lambda block, known: _by_text(*distinct_texts(block.table[name]), by)
    if edges is None:
        raise AgnzError(f"give the edges of the groups of {name}, such as --by {name}=1,10,100")
    return _by_range(name, lambda block, known: block.floats(name), edges)


def too_many_groups(by: str) -> AgnzError:
    return AgnzError(f"{by} has over {MOST_GROUPS} values; give edges, such as --by {by}=1,10,100")


def _by_text(texts: list[str], index: np.ndarray, by: str) -> Groups:
    if len(set(texts)) > MOST_GROUPS:
        raise too_many_groups(by)
    groups: Groups = {}
    for position, text in enumerate(texts):
        key = ((not text, len(text) if text.isdigit() else 0), text or "none")
        groups[key] = groups.get(key, np.False_) | (index == position)
    return groups


def _by_flag(block: Block, known: Known) -> Groups:
    flagged = {(int(flag), str(flag.name)): block.flagged(flag) for flag in Quality}
    return {(0, "clean"): block.flags == 0, **flagged}


def _by_range(name: str, values_of: Callable[[Block, Known], Floats], edges: Sequence[float]) -> Grouping:
    inner = increasing(edges, f"the edges of {name}", most=MOST_GROUPS - 2)
    bounds = [-np.inf, *inner, np.inf]
    labels = [*map(range_label, [name] * len(bounds), bounds, bounds[1:], strict=False), f"no {name}"]

    def split(block: Block, known: Known) -> Groups:
        values = values_of(block, known)
        index = np.where(np.isfinite(values), np.searchsorted(inner, values, "right"), len(labels) - 1)
        return {(int(at), labels[at]): index == at for at in np.flatnonzero(np.bincount(index))}

    return split
