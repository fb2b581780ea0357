"""Candidate lists: by probability, by number, or by density on the sky."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.analysis.block import Block
from agnz.analysis.completeness import COLOUR_CUT, COLOUR_NAME, CompletenessCounter, Curve
from agnz.analysis.criteria import Criteria, redshift_range
from agnz.analysis.output import TabularResult, row_sink
from agnz.analysis.quasar_catalogue import CATALOGUE_THRESHOLD, catalogue_columns, check_quasar_model
from agnz.analysis.run import Run
from agnz.analysis.shortlist import Shortlist
from agnz.analysis.summary import Summary, TextTable, number, percent
from agnz.analysis.truth import Truth
from agnz.catalogue import append_columns
from agnz.core.arrays import Floats
from agnz.core.columns import from_numpy, make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.models.base import Column

_SHOWN_THRESHOLDS = (0.1, 0.2, 0.5, 0.8, 0.9, 0.99)


@dataclass(frozen=True)
class Selection(Summary, TabularResult):
    """The candidates, in the input's order. `expected` is the sum of their probabilities.

    `threshold` is the cut; for a list of fixed length, the lowest probability on it.
    """

    criterion: str
    threshold: float
    n_rows: int
    left_out: dict[str, int]
    n_selected: int
    expected: float
    area: float | None
    curves: dict[str, Curve]
    notes: list[str]

    def __len__(self) -> int:
        return self.n_selected

    def tables(self) -> list[TextTable]:
        rows = [["Read", f"{self.n_rows:,}"]]
        rows += [
            [f"Left out: {name.replace('_', ' ')}", f"{count:,}"] for name, count in self.left_out.items()
        ]
        rows += [["Selected", f"{self.n_selected:,}"], ["Expected to be right", number(self.expected, 1)]]
        if self.area:
            rows.append(["Per square degree", number(self.n_selected / self.area, 2)])
        tables = [TextTable(f"Candidates with {self.criterion} above {self.threshold:.4g}", ["", ""], rows)]
        if self.curves:
            tables.append(self._curve_table())
        return tables

    def _curve_table(self) -> TextTable:
        rows = []
        for name, curve in self.curves.items():
            for at in map(curve.index, [COLOUR_CUT] if name == COLOUR_NAME else _SHOWN_THRESHOLDS):
                cut = (
                    f"W1-W2 > {COLOUR_CUT}, W2 < 15"
                    if name == COLOUR_NAME
                    else f"{name} > {curve.threshold[at]:g}"
                )
                density = [number(curve.density[at], 2)] if self.area else []
                shares = map(percent, (curve.completeness[at], curve.purity[at]))
                rows.append([cut, f"{curve.selected[at]:,}", *density, *shares])
        headers = ["Cut", "Selected", *(["Per sq. deg."] if self.area else []), "Completeness", "Purity"]
        return TextTable(f"Against the {curve.targets:,} known targets", headers, rows)


def _list_length(count: int | None, density: float | None, area: float | None) -> int | None:
    for option, value in (("--count", count), ("--density", density), ("--area", area)):
        if value is not None and not 0 < value < np.inf:
            raise AgnzError(f"{option} must be above 0, not {value}")
    if density is None:
        return None if count is None else int(count)
    if count is not None:
        raise AgnzError("give --count or --density, not both")
    if area is None:
        raise AgnzError("--density needs --area, the square degrees that the catalogue covers")
    return round(density * area)


def select(
    data: Any,
    model: Any = None,
    *,
    of_class: str | None = None,
    z_range: Sequence[float | None] | None = None,
    min_probability: float | None = None,
    count: int | None = None,
    density: float | None = None,
    area: float | None = None,
    brighter_than: Mapping[str, float] | None = None,
    keep_extended: bool = False,
    quasar_catalogue: bool = False,
    target_z: Sequence[float | None] | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    rows: bool = True,
    **options: Any,
) -> Selection:
    """The rows likely to be `of_class`, in `z_range`, or both, with that probability as `p_selected`.

    The cut is `min_probability` (by default 0.5), the best `count` rows, or `density` per square degree of
    `area`. `quasar_catalogue` cuts at 0.2 and adds the columns of DiPompeo et al. (2015). Where the truth is
    known, `.curves` holds the completeness for targets in `target_z`. The candidates go to `output`, or else
    into `.table` if `rows` is set.
    """
    length = _list_length(count, density, area)
    if min_probability is not None and not 0 <= min_probability < 1:
        raise AgnzError(f"--min-probability is a fraction from 0 to below 1, not {min_probability}")
    default = CATALOGUE_THRESHOLD if quasar_catalogue else 0.5 if length is None else 0.0
    threshold = default if min_probability is None else min_probability
    run = Run(data, model, whole_rows=rows or output is not None, **options)
    if quasar_catalogue:
        check_quasar_model(run)
    criteria = Criteria(
        run, of_class=of_class, z_range=z_range, brighter_than=brighter_than, keep_extended=keep_extended
    )
    truth = Truth(run, z_column, class_column)
    counter = (
        CompletenessCounter(run, truth, criteria, redshift_range(target_z, "--target-z")) if truth else None
    )

    def measure(block: Block) -> tuple[int, dict[str, int], pa.Table, Any]:
        probability: Floats = criteria.probability(block)
        left_out, out = {}, np.zeros(len(block), dtype=bool)
        for reason, applies in criteria.ruled_out(block).items():
            left_out[reason] = int(np.count_nonzero(applies & ~out))
            out |= applies
        probability[out] = np.nan
        chosen = np.flatnonzero(probability > max(threshold, shortlist.bar))
        table = block.table.take(from_numpy(chosen))
        added: dict[str, Column] = {"p_selected": (probability[chosen], None, str(criteria))}
        added |= catalogue_columns(block, chosen) if quasar_catalogue else {}
        counts = counter.measure(block, probability) if counter else None
        return len(block), left_out, append_columns(table, make_table(added)), counts

    n_rows, left_out = 0, dict.fromkeys(["unanswered", "extended", "too_faint"], 0)
    with row_sink(output, overwrite=overwrite, run=run, wanted=rows) as sink:
        shortlist = Shortlist(sink, length)
        for size, removed, table, counts in run.map(measure):
            n_rows += size
            left_out = {reason: total + removed[reason] for reason, total in left_out.items()}
            shortlist.add(table)
            if counter:
                counter.add(counts)
        shortlist.finish()
    notes = []
    if length is not None and shortlist.selected < length:
        notes.append(f"Only {shortlist.selected:,} rows qualify, of the {length:,} asked for.")
    return Selection(
        criterion=str(criteria),
        threshold=threshold if length is None else float(shortlist.lowest),
        n_rows=n_rows,
        left_out=left_out,
        n_selected=shortlist.selected,
        expected=shortlist.expected,
        area=area,
        curves=counter.result(area) if counter else {},
        notes=notes,
        arrow=sink.table(),
    )
