"""Which rows stand for a population, and with what weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.run import Run
from agnz.analysis.summary import TextTable
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.crossmatch import MatchFlag

_OPTIONAL = ("unmatched", "extrapolated")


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

    def table(self) -> TextTable:
        labels = {
            "rows": "Read",
            "unmatched": "Left out: unmatched",
            "unanswered": "Left out: no answer",
            "extrapolated": "Left out: extrapolated",
            "no_weight": "Left out: no valid weight",
            "used": "Used",
        }
        if not self.no_weight:
            del labels["no_weight"]
        return TextTable(
            "Rows", ["", ""], [[text, f"{getattr(self, name):,}"] for name, text in labels.items()]
        )


class Weighed(NamedTuple):
    """For each row: the sources that its p(z) stands for, and those it leaves with no known redshift."""

    used: Bools
    weight: Floats
    unknown: Floats
    #: As `weight`, but before any weighting by class.
    row_weight: Floats
    census: Census


class Sample:
    def __init__(self, run: Run, *, weight: str | None, include: str | Sequence[str], pure: bool) -> None:
        self._include = {
            name.strip().lower() for name in ([include] if isinstance(include, str) else include)
        }
        if strangers := self._include - set(_OPTIONAL):
            raise AgnzError(f"--include takes {' and '.join(_OPTIONAL)}, not {', '.join(sorted(strangers))}")
        if pure and not run.redshift_class:
            raise AgnzError(f"--pure is for models whose p(z) assumes a class; that of {run.name} does not")
        self._match_flags = run.column(None, "match_flags")
        self._weight = run.column(weight)
        self._class = None if pure or not run.redshift_class else run.classes.index(run.redshift_class)
        self.notes = [f"Rows are weighted by {self._weight}."] if self._weight else []
        if self._class is not None:
            self.notes.append(
                f"Rows are weighted by p_{run.redshift_class}; add --pure if all are known to be such."
            )

    def weigh(self, block: Block) -> Weighed:
        given = block.floats(self._weight) if self._weight else np.ones(len(block))
        is_match_weight = (self._weight or "").lower() == "match_probability"
        match_flags = np.zeros(len(block), dtype=np.int64)
        if self._match_flags:
            match_flags = np.nan_to_num(block.floats(self._match_flags), nan=MatchFlag.UNMATCHED).astype(
                np.int64
            )
        if is_match_weight:
            # The p(z) of an infrared-faint source rests on limits, not on a match.
            given[match_flags & int(MatchFlag.INFRARED_FAINT) > 0] = 1.0
        valid = np.isfinite(given) & (given >= 0)
        reasons = {
            "unmatched": match_flags & int(MatchFlag.UNMATCHED) > 0,
            "unanswered": ~block.answered,
            "extrapolated": block.flagged(Quality.EXTRAPOLATED),
            "no_weight": ~valid,
        }
        if "unmatched" in self._include:
            reasons["unmatched"] &= ~block.answered
        if "extrapolated" in self._include:
            del reasons["extrapolated"]
        used, counts = np.ones(len(block), dtype=bool), {}
        for name, applies in reasons.items():
            counts[name] = int(np.count_nonzero(used & applies))
            used &= ~applies

        row_weight = np.where(used, given, 0.0)
        if is_match_weight:
            # A wrong match is still a radio source, of unknown redshift.
            unknown = np.maximum(1 - row_weight, 0)
        else:
            unknown = np.where(used, 0.0, np.where(valid, given, 1.0))
        weight = row_weight
        if self._class is not None:
            belongs = np.where(block.answered, block.probabilities[:, self._class], 1.0)
            weight = row_weight * belongs
        return Weighed(used, weight, unknown, row_weight, Census(len(block), used=int(used.sum()), **counts))


def require_rows(census: Census, weight: float) -> None:
    if weight > 0:
        return
    reasons = ", ".join(
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in vars(census).items()
        if count and name not in ("rows", "used")
    )
    remedy = "; --include extrapolated takes those in" if census.extrapolated else ""
    detail = "all have a weight of 0" if census.used else reasons or "the input is empty"
    raise AgnzError(f"none of the {census.rows:,} rows can be used: {detail}{remedy}")
