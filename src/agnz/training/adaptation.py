"""`agnz.adapt`: read a sample, choose by cross-validation how far to follow it, and report the change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, NamedTuple, Unpack

import numpy as np

from agnz.analysis import (
    Comparison,
    Estimate,
    Evaluation,
    Summary,
    TextTable,
    number,
    percent,
    score_inferences,
)
from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.threads import ordered_map
from agnz.models import Inference, Model, load
from agnz.models.coordinates import REDSHIFT
from agnz.models.labels import NARROWED, classes_meant
from agnz.models.trained import TrainedModel
from agnz.photometry import ReadKeywords
from agnz.training import fit
from agnz.training.adjust import STRENGTHS, WIDTHS, Adjustment, adjust, problem_for, with_width
from agnz.training.data import FOLDS, ONLY_CLASS, OnTable, TrainingRows, map_columns, open_tables, read_rows
from agnz.training.recipe import combine_options
from agnz.training.trainer import Progress, stage

_MOST_TESTED_IN_A_FOLD = 1000
# Beside the CRPS, in units of its mean: the weight of the log scores of redshift and class, and their floor.
_LOG_SCORE_WEIGHT, _LOWEST_CHANCE = 0.25, 1e-3
_RESAMPLES = 200


@dataclass(frozen=True)
class Adaptation(Summary):
    """What adapting changed.

    Attributes
    ----------
    before, after
        The scores of the base model, and of models adapted without each row's fifth of the sky.
    offsets
        By band: how many magnitudes fainter the sample is than the model expects from its other bands.
    error_floors
        By band: the scatter in magnitudes that was added to the model's own.
    class_fractions
        By class: its share before and after.
    """

    before: Evaluation
    after: Evaluation
    offsets: dict[str, Estimate]
    error_floors: dict[str, float]
    class_fractions: dict[str, tuple[float, float]]
    notes: list[str]

    @property
    def comparison(self) -> Comparison:
        return Comparison({"Before": self.before, "After": self.after}, [])

    def tables(self) -> list[TextTable]:
        bands = [
            [name, number(offset.value, 3, offset.error), number(self.error_floors[name])]
            for name, offset in self.offsets.items()
        ]
        classes = [[name, *map(percent, shares)] for name, shares in self.class_fractions.items()]
        return [
            TextTable("Calibration, in magnitudes", ["Band", "Offset", "Error floor"], bands),
            TextTable("Class fractions", ["Class", "Before", "After"], classes),
            self.comparison.tables()[0]._replace(title="Cross-validated scores, with bootstrap errors"),
        ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdaptedModel(TrainedModel):
    """A trained model that also holds its `adaptation`. The saved file has it in its provenance."""

    adaptation: Adaptation

    def _repr_html_(self) -> str:
        return self.adaptation._repr_html_()


class _Trial(NamedTuple):
    """Several models' answers for held-out rows, and their (rows, models) scores."""

    answers: list[Inference]
    crps: Floats
    log_scores: Floats

    @classmethod
    def of(cls, models: Sequence[TrainedModel], test: TrainingRows) -> _Trial:
        answers = [model.infer(test.photometry) for model in models]
        allowed = test.allowed(models[0].classes)
        z = np.where((allowed & models[0].has_redshift).any(axis=1), test.z, np.nan)
        crps, log_scores = np.zeros((2, len(test), len(answers)))
        for at, answer in enumerate(answers):
            chances = [(answer.class_probabilities * allowed).sum(axis=1)]
            if answer.pdf is not None:
                crps[:, at] = np.nan_to_num(answer.pdf.crps(z))
                chances.append(answer.pdf.density_at(z))
            log_scores[:, at] = np.nansum(np.log(np.maximum(chances, _LOWEST_CHANCE)), axis=0)
        return cls(answers, crps * test.weight[:, None], log_scores * test.weight[:, None])


class _Fold(NamedTuple):
    """Held-out rows, the adjustment that was made without them, and its trial at each of `STRENGTHS`."""

    rows: TrainingRows
    adjustment: Adjustment
    trial: _Trial


def adapt(
    model: Model | PathLike,
    table: Any,
    *,
    z_column: str | None = None,
    class_column: str | None = None,
    weight_column: str | None = None,
    labels: Mapping[str, Sequence[str]] | None = None,
    name: str | None = None,
    credit: str = "",
    seed: int = 0,
    progress: Progress | None = None,
    on_table: OnTable | None = None,
    **reading: Unpack[ReadKeywords],
) -> AdaptedModel:
    """Adapt a model to a sample with known redshifts, and classes if it has them.

    The zero points, error floors, class fractions, redshift prior and components all follow the sample, as
    far as cross-validation supports. The model keeps the classes and bands that the sample lacks. A NaN or
    masked cell is missing; rows with no detection, or with neither a redshift nor a class, are left out.

    Parameters
    ----------
    model : Model, name or path
        radio, quasar, general, or a model from `train` or `adapt`.
    table : table, file name, or a list of them
        At least 10 rows, and best 50 or more, that are typical of those the model will be used on.
    z_column, class_column, weight_column : str
        By default z_spec, spec_class and their usual spellings, and no weights. "none" ignores a column.
    labels : dict
        The model's classes that a label allows, as in ``{"BLAGN": ["qso"]}``.
    name, credit : str
        Saved in the model. The name is by default the base model's, with "-adapted".
    seed : int
        The same seed gives the same model.
    progress, on_table : callable
        As for `train`.
    **reading
        The fields of `agnz.photometry.ReadOptions`. The model remembers them for files with these columns.

    Returns
    -------
    AdaptedModel
        An ordinary model. Its `adaptation` has the offsets, and cross-validated scores before and after.

    Examples
    --------
    >>> model = agnz.adapt("radio", agnz.example("radio_sources")[:100])
    >>> offset = model.adaptation.offsets["w1"]
    >>> model.save("mine.agnz")
    """
    given = {"z_column": z_column, "class_column": class_column, "weight_column": weight_column}
    plan, options = combine_options(
        None, given | {"labels": labels, "name": name, "credit": credit, "seed": seed}, reading
    )
    base, (sources, tables) = load(model), open_tables(table)
    if not isinstance(base, TrainedModel):
        raise AgnzError(f"{base.name} follows its paper; adapt radio, quasar, general or a trained model")
    for label, meant in plan.labels.items():
        if not classes_meant("|".join(meant).lower(), base.classes).any():
            raise AgnzError(
                f"the label {label} must mean some of {', '.join(base.classes)}, not {', '.join(meant)}"
            )
    base = base.with_filters(options.filter_bands())
    column_maps = map_columns(sources, replace(base.request, allows_for_psf=False), options, base)
    rows = read_rows(tables, column_maps, plan, on_table)
    is_measured = np.isfinite(rows.photometry.flux).any(axis=1)
    names = [band for band in base.coordinates.names if band in compress(rows.photometry.bands, is_measured)]
    rows = replace(rows, photometry=rows.photometry.only(names))
    rows, notes = _in_the_classes_of(base, rows)

    start = _covering(base.without_counts(), rows)
    fold_of = rows.fold
    if np.bincount(fold_of).max() > len(rows) / 2:
        fold_of = np.random.default_rng(seed).permutation(len(rows)) % FOLDS
        notes.append("The rows cover too little sky to be held out by position, so the folds are random.")
    with stage(progress, "Adapting", FOLDS + 1) as step:
        folds = _cross_validate(start, rows, fold_of, seed, step)
        final = adjust(start, rows, seed)
        step()

    # Each fold is scored at the strength and width that the others favour, so as not to flatter the scores.
    strength, strengths = _choices([fold.trial for fold in folds], seed)
    trials = [
        _Trial.of([with_width(fold.adjustment.at(STRENGTHS[at]), fold.rows, by) for by in WIDTHS], fold.rows)
        for fold, at in zip(folds, strengths, strict=True)
    ]
    width, widths = _choices(trials, seed)
    adapted = with_width(final.at(STRENGTHS[strength]), rows, WIDTHS[width])
    after = [
        fold.rows.beside(trial.answers[at]) for fold, trial, at in zip(folds, trials, widths, strict=True)
    ]
    before = [fold.rows.beside(base.infer(fold.rows.photometry)) for fold in folds]
    shares = zip(base.class_fractions.tolist(), adapted.class_fractions.tolist(), strict=True)
    adaptation = Adaptation(
        score_inferences(base, before),
        score_inferences(adapted, after),
        {band: Estimate(value, _jackknife_error(folds, band)) for band, value in final.offsets.items()},
        final.floors,
        dict(zip(base.classes, shares, strict=True)),
        notes + _absent_classes(final),
    )
    provenance = {
        "credit": " ".join(filter(None, [base.provenance.get("credit"), credit])),
        "citations": base.provenance.get("citations", []),
        "seed": seed,
        "adapted_from": base.identity(),
        "rows_given": sum(map(len, tables)),
        "rows_adapted_to": len(rows),
        "rows_used": len(rows) + base.provenance.get("rows_used", 0),
        "held_out": adaptation.after.to_dict(),
        "adaptation": adaptation.to_dict(),
    }
    changes: dict[str, Any] = {
        "name": name or f"{base.name}-adapted",
        "description": f"{base.name}, adapted to {len(rows):,} rows in {', '.join(names)}",
        "remembered": (*(column_map.remembered() for column_map in column_maps), *base.remembered),
        "provenance": provenance,
        "adaptation": adaptation,
    }
    return AdaptedModel(**{each.name: getattr(adapted, each.name) for each in fields(TrainedModel)} | changes)


def _in_the_classes_of(model: TrainedModel, rows: TrainingRows) -> tuple[TrainingRows, list[str]]:
    """Rows known to be of a kind that the model lacks are left out. A strange label counts as none."""
    if "galaxy" in model.classes:
        is_galaxy = np.isin(rows.label, list(set(NARROWED["galaxy"]) - set(model.classes)))
        rows = replace(rows, label=np.where(is_galaxy, "galaxy", rows.label))
    is_foreign = ~rows.allowed(model.classes).any(axis=1)
    kinds = ["star"] if model.classes == (ONLY_CLASS,) else ["star", "qso", "galaxy", *NARROWED["galaxy"]]
    is_lost, notes = is_foreign & np.isin(rows.label, kinds), []
    if lost := " or ".join(np.unique(rows.label[is_lost])):
        notes.append(f"{is_lost.sum():,} rows are left out, since the model has no class {lost}.")
    if foreign := np.unique(rows.label[is_foreign & ~is_lost]).tolist():
        notes.append(
            f"The labels {', '.join(foreign[:8])} are none of {', '.join(model.classes)}, so those rows "
            f"count as unlabelled. Say what they mean with {option('labels').removesuffix('=')}."
        )
    return replace(rows, label=np.where(is_foreign, "", rows.label))[~is_lost].usable(), notes


def _absent_classes(adjustment: Adjustment) -> list[str]:
    model = adjustment.model
    absent = [model.classes[label] for label in np.unique(model.labels[~adjustment.is_adjusted])]
    if not absent:
        return []
    return [
        f"No row is of the class {' or '.join(absent)}, whose share stays as it was. If your sources "
        f"include none, set that share to 0 with {option('class_fractions')}."
    ]


def _covering(model: TrainedModel, rows: TrainingRows) -> TrainedModel:
    """The model, with its ranges of redshift and magnitude widened to take in the rows."""
    dims = [REDSHIFT, *map(model.coordinates.dim, rows.photometry.bands)]
    own = fit.detected_range(problem_for(model, rows).sample.observations)
    low, high = model.coverage.low.copy(), model.coverage.high.copy()
    low[dims], high[dims] = np.fmin(low[dims], own[0]), np.fmax(high[dims], own[1])
    z_range = model.z_range and (
        model.z_range[0],
        float(np.fmax(model.z_range[1], 1.1 * model.coordinates.to_z(own[1, REDSHIFT]))),
    )
    return replace(model, coverage=replace(model.coverage, low=low, high=high), z_range=z_range)


def _cross_validate(
    model: TrainedModel, rows: TrainingRows, fold_of: Ints, seed: int, step: fit.Step
) -> list[_Fold]:
    dims = [REDSHIFT, *map(model.coordinates.dim, rows.photometry.bands)]
    model = replace(
        model,
        mixture=model.mixture.marginal(dims),
        coordinates=model.coordinates.only(rows.photometry.bands),
        coverage=model.coverage.only(dims),
    )

    def hold_out(fold: int) -> _Fold:
        adjustment = adjust(model, rows[fold_of != fold], seed)
        tested = np.random.default_rng(seed).permutation(np.flatnonzero(fold_of == fold))
        test = rows[tested[:_MOST_TESTED_IN_A_FOLD]]
        trial = _Trial.of([adjustment.at(strength) for strength in STRENGTHS], test)
        step()
        return _Fold(test, adjustment, trial)

    return list(ordered_map(hold_out, np.unique(fold_of).tolist()))


def _choices(trials: list[_Trial], seed: int) -> tuple[int, list[int]]:
    """The model that all the trials favour, and for each trial the one that the others do."""
    return _best(trials, seed), [_best(trials[:at] + trials[at + 1 :], seed) for at in range(len(trials))]


def _best(trials: Sequence[_Trial], seed: int) -> int:
    """The mean of the best model's place over resamples of the rows, which few rows sway less."""
    crps = np.concatenate([trial.crps for trial in trials])
    log_scores = np.concatenate([trial.log_scores for trial in trials])
    losses = crps / (crps[crps > 0].mean() if crps.any() else 1.0) - _LOG_SCORE_WEIGHT * log_scores
    resamples = np.random.default_rng(seed).exponential(size=(_RESAMPLES, len(losses)))
    return round((resamples @ losses).argmin(axis=1).mean())


def _jackknife_error(folds: Sequence[_Fold], band: str) -> float:
    return float(np.sqrt((len(folds) - 1) * np.var([fold.adjustment.offsets[band] for fold in folds])))
