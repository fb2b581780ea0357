"""A model's answers for rows that it never saw, and the figures that the cards quote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from agnz.core.flags import Quality
from agnz.models.base import Model
from scripts.builtin.tables import NAMES, Rows, read_rows, read_table

# Gives the model that was fitted without a fold, or None to skip that fold.
HeldOut = Callable[[int], Model | None]
SCORES = ("Rows", "Scatter", "Outliers", "Coverage")


def only(rows: Rows, bands: Sequence[str], *context: str) -> Rows:
    """Those bands alone; and of shape, motion and place, only the named parts."""
    kept = {
        name: values for name, values in rows.photometry.context.items() if name.startswith(("ebv", *context))
    }
    rows = rows.without(~np.isin(NAMES, bands)[:, None])
    return replace(rows, photometry=replace(rows.photometry, context=kept))


@dataclass(frozen=True)
class Answers:
    """One entry for each row that was answered. Flagged rows count. `p` has a field for each class."""

    z: np.ndarray
    label: np.ndarray
    flags: np.ndarray
    median: np.ndarray
    peak: np.ndarray
    pit: np.ndarray
    beyond_one: np.ndarray
    beyond_four: np.ndarray
    p: np.ndarray

    @classmethod
    def of(cls, model_for: HeldOut, rows: Rows) -> Answers:
        parts = []
        for fold in np.unique(rows.fold):
            if (model := model_for(int(fold))) is None:
                continue
            own = rows[rows.fold == fold]
            names = [name for name in model.request.names if name in NAMES and own.has(name).any()]
            found = model.infer(own.photometry.only(names if model.request.sparse else model.request.names))
            median, peaks = found.pdf.summary([0.5])
            flags, pit = found.flags | own.photometry.flags, found.pdf.cdf_at(np.nan_to_num(own.z))
            p = np.rec.fromarrays(found.class_probabilities.T, names=list(model.classes))
            beyond = (found.pdf.probability(z, 20) for z in (1, 4))
            parts.append((own.z, own.label, flags, median[:, 0], peaks.z_peak, pit, *beyond, p))
        answers = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return answers[np.isfinite(answers.median)]

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: np.ndarray) -> Answers:
        return Answers(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def error(self) -> np.ndarray:
        return abs(self.median - self.z) / (1 + self.z)

    @property
    def scatter(self) -> str:
        return f"{1.4826 * np.median(self.error):.4f}"

    @property
    def outliers(self) -> str:
        return percent(self.error > 0.15)

    @property
    def coverage(self) -> str:
        return " / ".join(percent(abs(self.pit - 0.5) < level / 2) for level in (0.6827, 0.9545))

    @property
    def scores(self) -> list[str]:
        return [f"{len(self):,}", self.scatter, self.outliers, self.coverage]

    def peak_within(self, distance: float) -> str:
        return percent(abs(self.peak - self.z) < distance)

    def by_flag(self) -> list[tuple[str, Answers]]:
        flags = (Quality.EXTRAPOLATED, Quality.POOR_FIT, Quality.HIGH_Z_TAIL)
        groups = [("None of these", self[self.flags & sum(flags) == 0])]
        groups += [(f"`{flag.name}`", self[self.flags & flag > 0]) for flag in flags]
        return [(name, group) for name, group in groups if len(group)]


def percent(is_true: np.ndarray) -> str:
    return f"{100 * np.mean(is_true):.1f}%"


def beside_photo_z(ours: HeldOut, name: str, team: str) -> list[list[str]]:
    """Our scores and another team's, on the rows of a table for which that team gives a redshift."""
    rows, table = read_rows(name, "model"), read_table(name)
    (theirs,) = (table[column].to_numpy() for column in table.column_names if column.endswith("_photoz"))
    error = (abs(theirs - rows.z) / (1 + rows.z))[theirs >= 0]
    scores = [f"{len(error):,}", f"{1.4826 * np.median(error):.4f}", percent(error > 0.15), "-"]
    own = Answers.of(ours, rows[theirs >= 0]).scores
    return [[f"Those with a photo-z from {team}", *own], ["The same, by that photo-z", *scores]]
