"""The built-in models refitted without some rows, and their answers for those rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from agnz.core.flags import Quality
from agnz.models.base import Model
from agnz.models.registry import BUILT_IN_FOLDER, read_model
from agnz.models.trained import TrainedModel
from agnz.training.rows import TrainingRows
from scripts.builtin.quasar import fit_quasar
from scripts.builtin.radio import fit_radio
from scripts.builtin.surveys import Exclude, hidden, in_fold

FITS = {"radio": fit_radio, "quasar": fit_quasar}
CACHE = Path(__file__).parents[2] / "build" / "folds"


def refitted(name: str, label: str, exclude: Exclude, **options: object) -> TrainedModel:
    """Kept on disk until the built-in model is next fitted."""
    path = CACHE / f"{name}-{label}.agnz"
    if not path.exists() or path.stat().st_mtime < (BUILT_IN_FOLDER / f"{name}.agnz").stat().st_mtime:
        CACHE.mkdir(parents=True, exist_ok=True)
        FITS[name](exclude, **options).save(path, overwrite=True)
    return read_model(path)


def fold_model(name: str, fold: int) -> TrainedModel:
    return refitted(name, str(fold), in_fold(fold))


def only(rows: TrainingRows, bands: Sequence[str]) -> TrainingRows:
    return without(rows, ~np.isin(rows.photometry.bands, bands)[:, None])


def without(rows: TrainingRows, is_hidden: np.ndarray) -> TrainingRows:
    return TrainingRows(hidden(rows.photometry, is_hidden), rows.z, rows.label, rows.weight, rows.fold)


@dataclass(frozen=True)
class Answers:
    """One entry for each row that was answered. Flagged rows count."""

    z: np.ndarray
    label: np.ndarray
    flags: np.ndarray
    median: np.ndarray
    peak: np.ndarray
    pit: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, model_for: Callable[[int], Model], rows: TrainingRows) -> Answers:
        """`model_for(fold)` answers the rows of that fold."""
        parts = []
        for fold in np.unique(rows.fold):
            own, model = rows[rows.fold == fold], model_for(int(fold))
            found = model.infer(own.photometry.only(model.request.names))
            median, peaks = found.pdf.summary([0.5])
            flags, pit = found.flags | own.photometry.flags, found.pdf.cdf_at(own.z)
            parts.append(
                (own.z, own.label, flags, median[:, 0], peaks.z_peak, pit, found.class_probabilities)
            )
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

    def peak_within(self, distance: float) -> str:
        return percent(abs(self.peak - self.z) < distance)

    def by_flag(self) -> list[tuple[str, Answers]]:
        groups = [("none", self[self.flags == 0])] + [
            (f"`{flag.name}`", self[self.flags & flag > 0]) for flag in Quality
        ]
        return [(name, group) for name, group in groups if len(group)]


def percent(is_true: np.ndarray) -> str:
    return f"{100 * np.mean(is_true):.1f}%"
