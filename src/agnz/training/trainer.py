"""The whole of training: read, size, test on held-out rows, then fit on all of them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from itertools import compress
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.analysis import Evaluation, evaluate
from agnz.catalogue import as_arrow
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.models.base import Model
from agnz.models.priors import Counts, read_counts
from agnz.models.relative_flux import N_BINS
from agnz.models.trained import TrainedModel
from agnz.models.xdqso.binned import BinnedModel
from agnz.photometry import ReadOptions, Request, to_table
from agnz.training import xdqsoz
from agnz.training.fitting import FEWEST_ROWS, Problem, fit_model, refinement_steps
from agnz.training.recipe import OPTIONS, Recipe, read_recipe
from agnz.training.rows import ONLY_CLASS, OnTable, TrainingRows, find_bands, read_rows, usable
from agnz.training.sizing import MOST_TRIES, choose_components, share_out

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]
_TEST_FOLD, _SIZING_FOLD = 0, 1
_FEWEST_TO_TEST = 50
# Fits to fewer rows than this are quick and differ much, so more of them are averaged.
_FEW_ROWS = 2000


def train(
    tables: Any,
    *,
    recipe: PathLike | None = None,
    progress: Progress = lambda stage, total: nullcontext(lambda done: None),
    on_table: OnTable | None = None,
    on_test: Callable[[Evaluation], object] | None = None,
    **options: Any,
) -> TrainedModel | BinnedModel:
    """Fit a model to a table or file, or a list of them. `model.save(path)` writes it.

    `recipe` is "xdqsoz" or a TOML file. Options, which overrule it, are the fields of `Recipe` and of
    `agnz.photometry.ReadOptions`. A model is first fitted without a fifth of the sky and scored there;
    those figures are `model.provenance["held_out"]`. The model returned is then fitted to every row.
    """
    plan, reading = _settings(recipe, options)
    given = [as_arrow(table) for table in (tables if isinstance(tables, list | tuple) else [tables])]
    request, rows = _read(given, plan, reading, on_table)
    classes = _classes(rows, plan)
    request, rows, left_out = _bands_of_every_class(request, rows, classes, plan)
    if plan.members is None:
        plan = replace(plan, members=12 if len(rows) < _FEW_ROWS else 4)
    counts = _counts(plan, request, classes)
    is_test = rows.fold == _TEST_FOLD
    can_test = (
        len(rows) >= _FEWEST_TO_TEST and is_test.any() and rows[~is_test].allowed(classes).any(axis=0).all()
    )

    def stepper(advance: Callable[[int], object]) -> Callable[[], None]:
        lock = Lock()

        def step() -> None:
            with lock:
                advance(1)

        return step

    def fit(own: TrainingRows, stage: str) -> TrainedModel | BinnedModel:
        nonlocal plan
        if plan.method == "xdqsoz":
            with progress(stage, N_BINS * len(classes)) as advance:
                return xdqsoz.fit_xdqsoz(own, classes, plan, counts, stepper(advance))
        problem = Problem.of(own, request, plan.z_offset, classes)
        if plan.components is None:
            with progress("Choosing the number of components", MOST_TRIES) as advance:
                plan = replace(
                    plan, components=choose_components(problem, _SIZING_FOLD, plan.seed, stepper(advance))
                )
        assert plan.components is not None and plan.members is not None
        with progress(stage, plan.members * (1 + refinement_steps(problem, plan))) as advance:
            model = fit_model(
                problem, share_out(problem, plan.components), plan, counts=counts, on_step=stepper(advance)
            )
        return model.with_priors(class_fractions=plan.class_fractions, redshift_prior=plan.redshift_prior)

    held_out = None
    if can_test:
        held_out = score(fit(rows[~is_test], "Fitting without the test rows"), rows[is_test])
    model = fit(rows, "Fitting on all rows")
    provenance = {
        "credit": plan.credit,
        "seed": plan.seed,
        "rows_given": sum(map(len, given)),
        "rows_used": len(rows),
        "bands_left_out": left_out,
        "components": plan.components or (xdqsoz.COMPONENTS if plan.method == "xdqsoz" else None),
        "held_out": held_out and held_out.to_dict(),
    }
    if held_out is not None and on_test is not None:
        on_test(held_out)
    if isinstance(model, BinnedModel):
        model.provenance = provenance
        return model
    return replace(model, provenance=provenance)


def as_table(rows: TrainingRows, request: Request) -> pa.Table:
    """The rows as a catalogue that any model reads, with z_spec and spec_class."""
    table = to_table(rows.photometry, request.bands)
    return table.append_column("z_spec", from_numpy(rows.z)).append_column(
        "spec_class", from_numpy(rows.label)
    )


def score(model: Model, rows: TrainingRows) -> Evaluation:
    return evaluate(as_table(rows, model.request), model, z_column="z_spec", class_column="spec_class")


def _settings(recipe: PathLike | None, options: dict[str, Any]) -> tuple[Recipe, ReadOptions]:
    settings = {} if recipe is None else read_recipe(recipe)
    settings |= {name: value for name, value in options.items() if value is not None}
    reading = [option.name for option in fields(ReadOptions)]
    if unknown := settings.keys() - {*OPTIONS, *reading}:
        raise AgnzError(
            f"training has no option {', '.join(sorted(unknown))}; it has {', '.join([*OPTIONS, *reading])}"
        )
    plan = Recipe(**{name: settings[name] for name in OPTIONS if name in settings})
    if plan.method == "xdqsoz" and plan.class_fractions is not None:
        raise AgnzError("the xdqsoz recipe takes number counts, not class fractions")
    return plan, ReadOptions(**{name: settings[name] for name in reading if name in settings})


def _read(
    tables: Sequence[pa.Table], plan: Recipe, reading: ReadOptions, on_table: OnTable | None
) -> tuple[Request, TrainingRows]:
    weights = plan.weights or [1.0] * len(tables)
    if not tables or len(weights) != len(tables):
        raise AgnzError(
            f"there are {len(tables)} tables and {len(weights)} weights; give one weight for each table"
        )
    bands = find_bands(tables, plan, reading)
    if plan.method == "xdqsoz" and plan.bands is None:
        bands = tuple(band for band in bands if band.name in xdqsoz.BANDS) or bands
    aperture = reading.with_mapping_file().aperture or _aperture(tables)
    request, rng = Request(bands, aperture), np.random.default_rng(plan.seed)
    parts = [read_rows(table, request, plan, reading, rng, on_table) for table in tables]
    weighted = [
        replace(part, weight=part.weight * weight) for part, weight in zip(parts, weights, strict=True)
    ]
    rows = usable(TrainingRows.concatenate(weighted))
    if len(rows) < FEWEST_ROWS:
        raise AgnzError(
            f"only {len(rows)} rows have photometry and a redshift or class; training needs {FEWEST_ROWS}"
        )
    return request, rows


def _aperture(tables: Sequence[pa.Table]) -> str:
    """Model magnitudes if every table with SDSS photometry has them, and one has no other kind."""
    kinds = [
        {kind for kind in ("psf", "model") if any(kind in name.lower() for name in table.column_names)}
        for table in tables
    ]
    return "model" if {"model"} in kinds and {"psf"} not in kinds else "psf"


def _bands_of_every_class(
    request: Request, rows: TrainingRows, classes: tuple[str, ...], plan: Recipe
) -> tuple[Request, TrainingRows, list[str]]:
    """A class's density would be made up in a band that none of its rows has, and so would the class odds."""
    photometry = rows.photometry
    has_value = np.isfinite(photometry.flux)
    by_class = has_value.astype(np.float32) @ rows.allowed(classes)
    is_kept = (by_class > 0).all(axis=1) & ((has_value & ~photometry.is_limit).sum(axis=1) >= FEWEST_ROWS)
    if not is_kept.any() or (plan.bands is not None and not is_kept.all()):
        band = int(is_kept.argmin())
        lacking = [name for name, count in zip(classes, by_class[band], strict=True) if not count]
        problem = f"no row of the class {lacking[0]}" if lacking else f"fewer than {FEWEST_ROWS} rows"
        raise AgnzError(
            f"{photometry.bands[band]} is measured in {problem}; leave it out of --bands, or add such rows"
        )
    request = replace(request, bands=tuple(compress(request.bands, is_kept)))
    kept = replace(rows, photometry=photometry.only(request.names))
    return request, usable(kept), list(compress(photometry.bands, ~is_kept))


def _classes(rows: TrainingRows, plan: Recipe) -> tuple[str, ...]:
    classes = rows.classes()
    if plan.method != "xdqsoz":
        return classes
    if set(classes) - {"qso", "star", ONLY_CLASS} or classes == ("star",):
        raise AgnzError(
            f"the xdqsoz recipe takes the classes QSO and, if there are any, STAR; not {', '.join(classes)}"
        )
    return ("qso", "star") if "star" in classes else ("qso",)


def _counts(plan: Recipe, request: Request, classes: tuple[str, ...]) -> Counts | None:
    if plan.number_counts is None:
        return None
    sources = {name.lower(): source for name, source in plan.number_counts.items()}
    band, choices = sources.pop("band"), ("i",) if plan.method == "xdqsoz" else request.names
    if band not in choices:
        raise AgnzError(f"the number counts are in {band}, which is not among {', '.join(choices)}")
    return read_counts(band, sources, classes)
