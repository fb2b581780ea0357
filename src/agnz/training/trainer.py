"""The whole of training: read, size, test on held-out rows, then fit on all of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields, replace
from itertools import compress
from threading import Lock
from typing import Any, Unpack

import numpy as np

from agnz.analysis import Evaluation, score_inferences
from agnz.core.arrays import Bools
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.mixture import MAX_COMPONENTS, Mixture
from agnz.models.coordinates import REDSHIFT, Coordinates
from agnz.models.priors import Counts, read_counts
from agnz.models.trained import TrainedModel
from agnz.models.xdqso import BinnedModel
from agnz.models.xdqso.densities import N_BINS
from agnz.photometry import Band, ReadKeywords, Request
from agnz.training import fit, xdqsoz
from agnz.training.data import (
    FEWEST_ROWS,
    OnTable,
    TrainingRows,
    find_aperture,
    find_bands,
    map_columns,
    open_tables,
    read_rows,
)
from agnz.training.fit import Problem, Step
from agnz.training.recipe import Recipe, combine_options

type Progress = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]

_TEST_FOLD, _SIZING_FOLD, _FEWEST_TO_TEST = 0, 1, 50
# Fits to fewer rows than this are quick and differ much, so more of them are averaged.
_FEW_ROWS = 2000
# With more rows than this, the final fit carries on from the trial, for a share of its steps.
_MANY_ROWS, _FURTHER_STEPS = 20_000, 0.15


def train(
    tables: Any,
    *,
    recipe: PathLike | None = None,
    bands: Sequence[str | Band | Mapping[str, Any]] | None = None,
    z_column: str | None = None,
    class_column: str | None = None,
    weight_column: str | None = None,
    weights: Sequence[float] | None = None,
    labels: Mapping[str, Sequence[str]] | None = None,
    components: int | Mapping[str, int] | None = None,
    members: int | None = None,
    focus: float | None = None,
    effort: float | None = None,
    z_offset: float | None = None,
    z_max: float | None = None,
    point_sources: bool | None = None,
    class_fractions: Mapping[str, float] | str | None = None,
    redshift_prior: Any = None,
    number_counts: Mapping[str, Any] | None = None,
    name: str | None = None,
    description: str | None = None,
    credit: str | None = None,
    seed: int | None = None,
    method: str | None = None,
    progress: Progress | None = None,
    on_table: OnTable | None = None,
    on_test: Callable[[Evaluation], object] | None = None,
    **reading: Unpack[ReadKeywords],
) -> TrainedModel | BinnedModel:
    """Fit a model to sources with known redshifts, classes or both.

    A NaN or masked cell is missing. Rows with no detection, or with neither a redshift nor a class, are
    left out. An option that is None takes the recipe's value, or else the default given here.

    Parameters
    ----------
    tables : table, file name, or a list of them
    recipe : str or path
        A TOML file of these options, or "xdqsoz" for the method of DiPompeo et al. (2015).
    bands : list
        Names of bands or columns, or dicts of the fields of `agnz.photometry.Band`. By default, all the
        bands that agnz recognises.
    z_column, class_column, weight_column : str
        By default z_spec, spec_class and their usual spellings, and no weights. "none" ignores a column.
    weights : list of float
        A factor on the rows of each table.
    labels : dict
        The classes that a label allows, as in ``{"AGN": ["type1", "type2"]}``.
    components : int or dict
        Gaussians in one fit, in all or by class. By default it is chosen on held-out rows.
    members : int
        Fits to average: 4, or 12 under 2,000 rows. Prediction time grows with components x members.
    focus : float
        How far the refinement favours prediction over the joint density: 0.95. At 0 there is none.
    effort : float
        A factor on the number of refinement steps: 1.
    z_offset, z_max : float
        The mixture is in ln(z + z_offset), with 0.3. p(z) ends at `z_max`, just past the highest redshift.
    point_sources : bool
        Whether the model flags the rows that a catalogue shows to be extended.
    class_fractions, redshift_prior
        Priors in place of the training rows' own, as `agnz.load` takes them.
    number_counts : dict
        "band", and for each class a table of magnitude and density, in place of the class fractions.
    name, description, credit : str
        Saved in the model.
    seed : int
        The same seed gives the same model, on any number of threads: 0.
    method : str
        "mixture", or "xdqsoz" for that recipe.
    progress, on_table, on_test : callable
        ``with progress(stage, total) as advance`` wraps each stage. The others are given each table with
        its `ColumnMap`, and the held-out `Evaluation`.
    **reading
        The fields of `agnz.photometry.ReadOptions`. The model remembers them for files with these columns.

    Returns
    -------
    Model
        Fitted to every row. ``provenance["held_out"]`` has the scores, on a fifth of the sky, of a trial
        fit that did not see it.

    Examples
    --------
    >>> model = agnz.train(agnz.example("radio_sources"), bands=["w1", "w2"], components=8, members=1)
    >>> model.save("wise.agnz")
    """
    arguments = dict(locals())
    plan, options = combine_options(
        recipe, {field.name: arguments.get(field.name) for field in fields(Recipe)}, reading
    )
    sources, given = open_tables(tables)
    found = find_bands(given, plan, options)
    if plan.method == "xdqsoz" and plan.bands is None:
        found = tuple(band for band in found if band.name in xdqsoz.BANDS) or found
    request = Request(found, options.with_mapping_file().aperture or find_aperture(given))
    column_maps = map_columns(sources, request, options)
    rows = read_rows(given, column_maps, plan, on_table)
    rows = replace(rows, photometry=rows.photometry.only(request.names))
    classes = xdqsoz.classes_of(rows) if plan.method == "xdqsoz" else rows.classes()

    is_kept = _bands_of_every_class(rows, classes, plan)
    remembered = tuple(column_map.remembered() for column_map in column_maps)
    request = replace(request, bands=tuple(compress(found, is_kept)), remembered=remembered)
    rows = replace(rows, photometry=rows.photometry.only(request.names)).usable()
    is_test = rows.fold == _TEST_FOLD
    is_test &= len(rows) >= _FEWEST_TO_TEST and rows[~is_test].allowed(classes).any(axis=0).all()

    fit_both = _fit_binned if plan.method == "xdqsoz" else _fit_mixtures
    *trial, model = fit_both(rows, is_test, request, classes, plan, progress)
    held_out, test = None, rows[is_test]
    if trial:
        evaluation = score_inferences(trial[0], [test.beside(trial[0].infer(test.photometry))])
        held_out = evaluation.to_dict()
        if on_test is not None:
            on_test(evaluation)
    provenance = dict(
        model.provenance,
        credit=plan.credit,
        seed=plan.seed,
        rows_given=sum(map(len, given)),
        rows_used=len(rows),
        bands_left_out=[band.name for band in compress(found, ~is_kept)],
        held_out=held_out,
    )
    if isinstance(model, BinnedModel):
        model.provenance = provenance
        return model
    return replace(model, provenance=provenance)


@contextmanager
def stage(progress: Progress | None, title: str, total: int) -> Iterator[Step]:
    """A function that counts one step done, from any thread."""
    lock = Lock()
    with progress(title, total) if progress else nullcontext(lambda _: None) as advance:

        def step() -> None:
            with lock:
                advance(1)

        yield step


def _fits(is_test: Bools) -> Iterator[tuple[str, Bools]]:
    """The title and the rows of the trial fit, if there are test rows, and then of the final one."""
    if is_test.any():
        yield "Fitting without the test rows", ~is_test
    yield "Fitting on all rows", np.ones_like(is_test)


def _fit_binned(
    rows: TrainingRows,
    is_test: Bools,
    request: Request,
    classes: tuple[str, ...],
    plan: Recipe,
    progress: Progress | None,
) -> Iterator[BinnedModel]:
    counts = _counts(plan, ("i",), classes)
    for title, own in _fits(is_test):
        with stage(progress, title, N_BINS * len(classes)) as step:
            yield xdqsoz.fit_xdqsoz(rows[own], classes, plan, counts, step)


def _fit_mixtures(
    rows: TrainingRows,
    is_test: Bools,
    request: Request,
    classes: tuple[str, ...],
    plan: Recipe,
    progress: Progress | None,
) -> Iterator[TrainedModel]:
    counts, rng = _counts(plan, request.names, classes), np.random.default_rng(plan.seed)
    softenings = tuple(fit.softening(band, rows.photometry) for band in request.bands)
    coordinates = Coordinates(request.bands, softenings, plan.z_offset)
    problem = Problem.of(rows, coordinates, classes, fit.classes_with_redshifts(rows, classes))
    problem, redshift_only = _settle_classes(problem, rows, ~is_test, plan)

    if (components := plan.components) is None:
        with stage(progress, "Choosing the number of components", fit.MOST_DOUBLINGS) as step:
            components = fit.choose_components(
                problem[~is_test], rows.fold[~is_test] == _SIZING_FOLD, rng, step
            )
    labels = fit.share_out(problem[~is_test], components)
    count = plan.members or (12 if len(rows) < _FEW_ROWS else 4)
    if count * len(labels) > MAX_COMPONENTS:
        raise AgnzError(f"components x members is {count * len(labels)}; the limit is {MAX_COMPONENTS}")

    members: list[Mixture] = []
    for title, own in _fits(is_test):
        part = problem[own]
        starts: Sequence[Mixture | None] = [None] * count
        refinement = fit.plan_refinement(part, labels, plan)
        if members and len(rows) > _MANY_ROWS and plan.focus:
            steps = round(_FURTHER_STEPS * refinement.steps)
            starts, refinement = members, replace(refinement, steps=steps, rate=refinement.rate / 4)
        with stage(progress, title, count * (1 + refinement.steps)) as step:
            members = fit.fit_members(part, labels, refinement, starts, plan.seed, step)
        mixture = Mixture.concatenate(members).normalised()
        coverage = fit.coverage_of(part, mixture)
        z_max = plan.z_max or np.ceil(11 * coordinates.to_z(coverage.high[REDSHIFT]) + 1) / 10
        answers = "p(z)" if len(classes) == 1 else ", ".join(classes)
        model = TrainedModel(
            name=plan.name,
            description=plan.description or f"{answers} from {', '.join(request.names)}",
            classes=classes,
            z_range=(0.0, float(z_max)) if problem.has_redshift.any() else None,
            coordinates=coordinates,
            mixture=mixture,
            labels=np.tile(labels, count),
            member=np.arange(count).repeat(len(labels)),
            has_redshift=problem.has_redshift,
            coverage=coverage,
            aperture=request.aperture,
            point_sources=plan.point_sources,
            counts=counts,
            redshift_only=redshift_only,
            remembered=request.remembered,
            provenance={"components": components},
        )
        if plan.weights is None and plan.weight_column is None and counts is None:
            model = _with_tables_alike(model, part, rows[own])
        yield model.with_priors(class_fractions=plan.class_fractions, redshift_prior=plan.redshift_prior)


def _settle_classes(
    problem: Problem, rows: TrainingRows, may_teach: Bools, plan: Recipe
) -> tuple[Problem, tuple[str, ...]]:
    """The problem with a class drawn for each row in doubt, and the bands that say nothing of the classes.

    Left to EM, unlabelled rows of another survey or depth all gather in whichever class first fits them.
    So a model of the labelled rows alone, in the bands that those have, decides their classes.
    """
    is_labelled, has_value = rows.label != "", np.isfinite(problem.sample.observations.values)
    teachers = problem.allowed & (is_labelled & may_teach)[:, None]
    if len(problem.classes) == 1 or not teachers.any(axis=0).all():
        return problem, ()
    by_class = has_value.T.astype(np.float32) @ teachers
    is_blind = (by_class < np.minimum(FEWEST_ROWS, teachers.sum(axis=0)) / 2).any(axis=1)
    is_blind[REDSHIFT] = False
    redshift_only = tuple(compress(problem.coordinates.names, is_blind[1:]))
    in_doubt = (problem.allowed.sum(axis=1) > 1) & (~is_labelled | has_value[:, is_blind].any(axis=1))
    if not in_doubt.any():
        return problem, redshift_only

    shared = problem.hiding(np.flatnonzero(is_blind).tolist())
    known = shared[teachers.any(axis=1)]
    labels = fit.share_out(known, fit.fewest_components(len(known)))
    refinement = fit.plan_refinement(known, labels, replace(plan, effort=plan.effort / 3))
    members = fit.fit_members(known, labels, refinement, [None] * 4, plan.seed, lambda: None)
    chances = shared[in_doubt].class_probabilities(
        Mixture.concatenate(members), np.tile(labels, len(members))
    )
    return problem.with_classes(in_doubt, chances, plan.seed), redshift_only


def _with_tables_alike(model: TrainedModel, problem: Problem, rows: TrainingRows) -> TrainedModel:
    """Class fractions that do not follow the sizes of the tables.

    They are the mean over the tables that name every class or, if none does, over all that name any.
    """
    tables = np.unique(rows.table[rows.label != ""])
    if len(tables) < 2 or len(model.classes) == 1:
        return model
    chances = problem.class_probabilities(model.mixture, model.labels)
    named = rows.allowed(model.classes) & (rows.label != "")[:, None]
    counts = np.array([chances[rows.table == table].sum(axis=0) for table in tables])
    is_whole = np.array([named[rows.table == table].any(axis=0).all() for table in tables])
    is_used = is_whole | ~is_whole.any()
    wanted = (counts / counts.sum(axis=1, keepdims=True))[is_used].mean(axis=0)
    # As a ratio, since a table with no labels adds rows but should move no row's class.
    fractions = model.class_fractions * wanted / counts.sum(axis=0)
    model = replace(model, provenance={**model.provenance, "priors_from_tables": tables[is_used].tolist()})
    return model.with_priors(
        class_fractions=dict(zip(model.classes, fractions / fractions.sum(), strict=True))
    )


def _bands_of_every_class(rows: TrainingRows, classes: tuple[str, ...], plan: Recipe) -> Bools:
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
            f"{photometry.bands[band]} is measured in {problem}; leave it out of {option('bands')}, "
            "or add such rows"
        )
    return np.asarray(is_kept)


def _counts(plan: Recipe, choices: tuple[str, ...], classes: tuple[str, ...]) -> Counts | None:
    if plan.number_counts is None:
        return None
    sources = {name.lower(): source for name, source in plan.number_counts.items()}
    if (band := sources.pop("band")) not in choices:
        raise AgnzError(f"the number counts are in {band}, which is not among {', '.join(choices)}")
    return read_counts(band, sources, classes)
