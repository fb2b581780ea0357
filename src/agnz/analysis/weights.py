"""Which rows stand for a population, and with what weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.analysis.inputs import PredictedRows, Run, count_once, included_kinds
from agnz.analysis.results import TextTable
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError, option
from agnz.core.flags import Quality
from agnz.crossmatch import MatchFlag


@dataclass
class Census:
    """Where the rows went. Each is counted once, under the first of these that applies."""

    rows: int = 0
    unmatched: int = 0
    unanswered: int = 0
    extrapolated: int = 0
    no_weight: int = 0
    used: int = 0

    def add(self, other: Census) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def table(self, n_known: int = 0) -> TextTable:
        counts = {
            "Read": self.rows,
            "Left out: unmatched": self.unmatched,
            "Left out: no answer": self.unanswered,
            "Left out: extrapolated": self.extrapolated,
            "Left out: no valid weight": self.no_weight or None,
            "Used": self.used,
            "Used at a known redshift": n_known or None,
        }
        return TextTable("Rows", ["", ""], [[text, f"{n:,}"] for text, n in counts.items() if n is not None])


class Weights(NamedTuple):
    """For each row: the sources that its p(z) stands for, and those it leaves with no known redshift."""

    used: Bools
    weight: Floats
    unknown: Floats
    #: As `weight`, but before any weighting by class.
    row_weight: Floats
    census: Census


class Weighting:
    """The parameters are those of `agnz.nz`. `sought` is the one class that the caller counts, if any."""

    def __init__(
        self,
        run: Run,
        *,
        weight: str | None = None,
        include: str | Sequence[str] = (),
        pure: bool = False,
        sought: str | None = None,
    ) -> None:
        self._include = included_kinds(include, ("unmatched", "extrapolated"))
        self._match_flags = run.column(None, "match_flags")
        self._weight = run.column(weight, asked_by="weight")
        others = [name for name in run.classes if name not in run.redshift_classes]
        if pure and not (others or run.redshift_class):
            raise AgnzError(
                f"{option('pure', True)} has no effect: the p(z) of {run.name} covers all of its classes"
            )
        if "unmatched" in self._include and not self._match_flags:
            raise AgnzError(
                f"{option('include', 'unmatched')} has no effect: there is no column match_flags, which "
                "`agnz match` writes"
            )
        self._is_by_class = bool(others) and not pure
        sought = sought or run.redshift_class
        self._needs_class = self._is_by_class and sought is not None
        self.notes = [*run.notes, *([f"Rows are weighted by {self._weight}."] if self._weight else [])]
        if self._needs_class:
            self.notes.append(f"Rows are weighted by p_{sought}.")
        elif self._is_by_class:
            self.notes.append(f"Rows are weighted by {' - p_'.join(['1', *others])}.")
        self._advice = f"If every row is known to be a {sought}, add {option('pure', True)}."
        self._included_unmatched = False

    def weigh(self, rows: PredictedRows) -> Weights:
        match_flags = np.zeros(len(rows), dtype=np.int64)
        if self._match_flags:
            match_flags[:] = np.nan_to_num(rows.floats(self._match_flags), nan=MatchFlag.UNMATCHED)
        unmatched = match_flags & int(MatchFlag.UNMATCHED) > 0
        # A known redshift needs no photometry, unless the class is in doubt as well.
        is_placed = rows.is_known & (rows.answered | (not self._needs_class))
        if "unmatched" in self._include and (limits_only := unmatched & rows.answered).any():
            # An answer from limits alone is always an extrapolation, so asking for the one allows the other.
            is_placed, self._included_unmatched = is_placed | limits_only, True

        given = rows.floats(self._weight) if self._weight else np.ones(len(rows))
        is_match_weight = (self._weight or "").lower() == "match_probability"
        if is_match_weight:
            given = np.where(unmatched & is_placed, 1.0, given)  # Their redshifts rest on no match.
        is_valid = np.isfinite(given) & (given >= 0)
        is_extrapolated = rows.flagged(Quality.EXTRAPOLATED) & ("extrapolated" not in self._include)
        used, counts = count_once(
            {
                "unmatched": unmatched & ~is_placed,
                "unanswered": ~rows.answered & ~is_placed,
                "extrapolated": is_extrapolated & ~is_placed,
                "no_weight": ~is_valid,
            }
        )
        row_weight = np.where(used, given, 0.0)
        if is_match_weight:
            # A wrong match is still a radio source, of unknown redshift.
            unknown = np.maximum(1 - row_weight, 0)
        else:
            unknown = np.where(used, 0.0, np.where(is_valid, given, 1.0))
        weight = np.where(used, given * rows.p_redshift, 0.0) if self._is_by_class else row_weight
        return Weights(used, weight, unknown, row_weight, Census(len(rows), used=int(used.sum()), **counts))

    def advice(self) -> list[str]:
        """For callers that take `pure`."""
        return [self._advice] if self._needs_class else []

    def check_included(self, census: Census) -> None:
        """Once every row is weighed, refuse a request for unmatched rows that could not be met."""
        if "unmatched" in self._include and census.unmatched and not self._included_unmatched:
            raise AgnzError(
                f"{option('include', 'unmatched')} adds no rows: none of the {census.unmatched:,} unmatched "
                "ones has the upper limits that `agnz match` gives to an infrared-faint source"
            )


def require_rows(census: Census, weight: float) -> None:
    if weight > 0:
        return
    reasons = ", ".join(
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in vars(census).items()
        if count and name not in ("rows", "used")
    )
    remedy = f"; {option('include', 'extrapolated')} takes those in" if census.extrapolated else ""
    detail = "all have a weight of 0" if census.used else reasons or "the input is empty"
    raise AgnzError(f"none of the {census.rows:,} rows can be used: {detail}{remedy}")
