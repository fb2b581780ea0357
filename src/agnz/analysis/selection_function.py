"""The selection function: the share of a class that passes a set of cuts, by redshift and brightness."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from agnz.analysis.inputs import PredictedRows, Run, increasing, listed_names
from agnz.analysis.results import Summary, TextTable
from agnz.analysis.selection import Criteria
from agnz.catalogue import as_arrow, to_astropy
from agnz.core.arrays import Bools, Floats
from agnz.core.columns import find_column, floats, is_number, make_table, require_column
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import Model, load
from agnz.models.labels import classes_meant
from agnz.models.simulate import SimulatedSurvey, checked_magnitudes, random_numbers
from agnz.models.trained import TrainedModel
from agnz.photometry import (
    WISE,
    Band,
    Photometry,
    ReadKeywords,
    ab_magnitude,
    by_letter,
    quoted_magnitudes,
    to_table,
    with_twin,
)
from agnz.photometry.units import FLUX_UNITS, magnitude_of_flux

if TYPE_CHECKING:
    from astropy.table import Table

MOST_SOURCES = 10**8
_ROWS_AT_ONCE, _LONGEST_CUT, _SHOWN_COLUMNS = 65_536, 500, 12
_QUASAR_REDSHIFTS, _GALAXY_REDSHIFTS = np.arange(1, 23) / 4, np.append(0.01, np.arange(1, 16) / 10)
_OPTICAL_MAGNITUDES, _WISE_MAGNITUDES = np.arange(34, 47) / 2, np.arange(24, 37) / 2
_NO_CONTEXT = (
    "The sources have no shape, astrometry or position. If your catalogue has any, they change what is "
    "selected: give it with {}."
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.USub: operator.neg,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
}

type Cut = str | Callable[[Table], ArrayLike]


@dataclass(frozen=True)
class SelectionFunction(Summary):
    """What `completeness` found. The arrays are (redshift bins, brightness bins).

    Attributes
    ----------
    z_edges : ndarray
        Two NaN for a class with no redshift.
    edges : ndarray
        True magnitudes in `band`, or mJy where that is the radio.
    completeness, error : ndarray
        The share that passes every cut, and the error of that from the number simulated.
    within_limit : ndarray
        The share among those that pass the `brighter_than` limit in `band`; NaN where none does.
    """

    model: str
    of_class: str
    selection: str
    band: str
    z_edges: Floats
    edges: Floats
    sources: int
    completeness: Floats
    error: Floats
    within_limit: Floats
    notes: list[str]

    @property
    def axis_label(self) -> str:
        if self.band == "radio":
            return "1.4 GHz flux (mJy)"
        return f"{self.band} ({'Vega' if self.band in WISE else 'AB'})"

    @property
    def table(self) -> Table:
        """A row for each cell, as an Astropy table."""
        return to_astropy(self.to_arrow())

    def to_arrow(self) -> pa.Table:
        row, column = np.indices(self.completeness.shape).reshape(2, -1)
        name, unit = ("flux", "mJy") if self.band == "radio" else ("mag", "mag")
        within_limit = (
            "The share among those that pass the limit in this band, which `agnz lf` applies itself"
        )
        return make_table(
            {
                "z_lo": (self.z_edges[row], None, "Lower edge in redshift"),
                "z_hi": (self.z_edges[row + 1], None, "Upper edge in redshift"),
                "band": (np.full(len(row), self.band), None, "The band of the brightness"),
                f"{name}_lo": (self.edges[column], unit, "Lower edge in true brightness"),
                f"{name}_hi": (self.edges[column + 1], unit, "Upper edge in true brightness"),
                "completeness": (self.completeness.ravel(), None, f"Simulated share with {self.selection}"),
                "completeness_error": (self.error.ravel(), None, "Its error from the number simulated"),
                "completeness_within_limit": (self.within_limit.ravel(), None, within_limit),
            }
        )

    def tables(self) -> list[TextTable]:
        title = f"Percent of simulated {self.of_class} with {self.selection}, by {self.axis_label} up to"
        headers = [f"{edge:.4g}" for edge in self.edges[1:]]
        labels = [f"{low:.4g} - {high:.4g}".replace("nan - nan", "-") for low, high in pairwise(self.z_edges)]
        tables = []
        for start in range(0, len(headers), _SHOWN_COLUMNS):
            shown = slice(start, start + _SHOWN_COLUMNS)
            lines = zip(labels, self.completeness[:, shown], strict=True)
            rows = [[label, *(f"{100 * share:.0f}" for share in shares)] for label, shares in lines]
            tables.append(TextTable(title, ["z", *headers[shown]], rows))
        return tables


def read_completeness(given: Any, band: str) -> Callable[..., Floats]:
    """The completeness as a function of (z, AB magnitude in `band`, shift); NaN beyond the table.

    `given` is a number, a `SelectionFunction` or its table, or a curve of completeness against `flux_mjy` or
    `magnitude`. The shift turns a magnitude at the catalogue's frequency into one at a grid's 1.4 GHz.
    """
    if isinstance(given, int | float | np.number):
        if not 0 < given <= 1:
            raise AgnzError(f"{option('completeness')} is a fraction above 0 and up to 1, not {given}")
        return lambda z, magnitude, shift: np.full(np.broadcast(z, magnitude).shape, float(given))
    table = given.to_arrow() if isinstance(given, SelectionFunction) else as_arrow(given)

    def column(*names: str) -> Floats:
        name = find_column(table.schema, *names) or names[0]
        return floats(table[require_column(table.schema, name, asked_by="completeness")])

    shares = column("completeness_within_limit", "completeness")
    if not np.isfinite(shares).any() or np.nanmin(shares) < 0 or np.nanmax(shares) > 1:
        raise AgnzError(f"the table of {option('completeness')} must hold fractions from 0 to 1")
    if find_column(table.schema, "z_lo") is None:
        brightness = column("flux_mjy", "flux") if band == "radio" else column("magnitude", "mag")
        if not np.isfinite([points := ab_magnitude(brightness, band), shares]).all():
            raise AgnzError(f"the curve of {option('completeness')} has an empty cell, or a flux of 0")
        order = np.argsort(points)
        return lambda z, magnitude, shift: np.interp(
            magnitude + 0 * z, points[order], shares[order], right=np.nan
        )

    if (own := find_column(table.schema, "band")) and (other := str(table[own][0].as_py()).strip()) != band:
        raise AgnzError(f"the completeness is given against {other}, but the sample's limit is in {band}")
    bright, faint = ("flux_hi", "flux_lo") if band == "radio" else ("mag_lo", "mag_hi")
    z_lows, row = np.unique(column("z_lo"), return_inverse=True)
    brightest, step = np.unique(ab_magnitude(column(bright), band), return_inverse=True)
    z_edges = np.append(z_lows, column("z_hi").max())
    edges = np.append(brightest, ab_magnitude(column(faint), band).max() + 1e-6)
    # The border stands for whatever lies beyond the table. Brighter sources count as its brightest.
    grid = np.full((len(z_edges) + 1, len(edges)), np.nan)
    grid[row + 1, step] = np.nan_to_num(shares)
    return lambda z, magnitude, shift: grid[
        np.digitize(z, z_edges), np.digitize(magnitude + shift, edges[1:])
    ]


def _value_of(node: ast.expr, value_named: Callable[[str], Floats]) -> Any:
    """Work out a cut's arithmetic. Anything else that Python would allow raises KeyError."""
    value = partial(_value_of, value_named=value_named)
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name):
            return value_named(name)
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](value(operand))
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](value(left), value(right))
        case ast.BoolOp(sign, parts):
            return reduce(_OPERATORS[type(sign)], map(value, parts))
        case ast.Compare(first, signs, others):
            steps = zip(signs, pairwise(map(value, [first, *others])), strict=True)
            return reduce(np.logical_and, (_OPERATORS[type(sign)](*sides) for sign, sides in steps))
    raise KeyError(type(node))


def _passes(cut: Cut, rows: pa.Table, photometry: Photometry, observed: Sequence[Band]) -> Bools:
    bands = {band.name.lower(): band for band in observed}

    def value_named(name: str) -> Floats:
        if (band := bands.get(by_letter(name, bands))) is None:
            column = find_column(rows.schema, name)
            if column is None or not is_number(rows.schema.field(column).type):
                raise AgnzError(
                    f"the cut {cut!r} names {name}, which is neither a simulated band ({', '.join(bands)}) "
                    "nor a number that `agnz predict` gives"
                )
            return floats(rows[column])
        own = photometry.only(with_twin(band.name, bands))
        flux, error = np.fmax.reduce(own.flux), np.fmax.reduce(own.error)
        if band.is_feature or band.name == "radio":
            return np.asarray(flux if band.is_feature else flux / FLUX_UNITS["mJy"])
        # A dropout must keep a colour: as in SDSS's asinh magnitudes, or else at the one-sigma limit.
        magnitude = magnitude_of_flux(flux if band.softening else np.maximum(flux, error), band.softening)
        return magnitude - ab_magnitude(0.0, band.name)

    if callable(cut):
        passes = np.ma.filled(cut(to_astropy(rows)), False)
    else:
        try:
            tree = ast.parse(cut.strip().lower() if len(cut) <= _LONGEST_CUT else "", mode="eval")
            with np.errstate(all="ignore"):
                passes = _value_of(tree.body, value_named)
        except SyntaxError, KeyError, TypeError, OverflowError, RecursionError:
            passes = np.empty(0)
    if np.asarray(passes).dtype != bool or np.shape(passes) != (len(rows),):
        raise AgnzError(f"a cut is true or false for each row, as 'w1 - w2 > 0.8' is; {cut!r:.100} is not")
    return np.asarray(passes)


class _Cuts:
    """All that a source must pass. The parameters are those of `completeness`."""

    def __init__(
        self,
        model: Model,
        bands: Sequence[Band],
        classes: Sequence[str],
        min_probability: float | None,
        z_range: Sequence[float | None] | None,
        brighter_than: Mapping[str, float] | None,
        cuts: Cut | Sequence[Cut],
        include: str | Sequence[str],
    ) -> None:
        self._model, self._bands, self._sought = model, bands, ""
        self._criteria_of = partial(Criteria, of_class=classes, z_range=z_range, include=include)
        self._cuts = [cuts] if isinstance(cuts, str) or callable(cuts) else list(cuts)
        is_by_probability = z_range is not None or not self._cuts
        self._threshold = 0.5 if min_probability is None and is_by_probability else min_probability
        if self._threshold is not None and not 0 <= self._threshold < 1:
            raise AgnzError(
                f"{option('min_probability')} is a fraction from 0 to below 1, not {min_probability}"
            )
        names, self.limits = {band.name.lower(): band.name for band in bands}, {}
        for name, limit in (brighter_than or {}).items():
            if (band := names.get(by_letter(name, names))) is None:
                raise AgnzError(f"{name} has a limit but is not simulated; the bands are {', '.join(names)}")
            if band == "radio":
                raise AgnzError(f"a radio limit is a cut in mJy, such as {option('cuts', 'radio>1')}")
            self.limits[band] = increasing([limit], option("brighter_than")).item()

    def __str__(self) -> str:
        words = [self._sought, *(f"{band} < {limit:g}" for band, limit in self.limits.items())]
        words += [cut.strip() if isinstance(cut, str) else "your own cut" for cut in self._cuts]
        return ", ".join(filter(None, words))

    def passed_by(self, photometry: Photometry) -> Bools:
        run = Run(to_table(photometry, self._bands), self._model, whole_rows=bool(self._cuts))
        criteria = None if self._threshold is None else self._criteria_of(run)
        self._sought = f"{criteria} > {self._threshold:g}" if criteria else ""

        def judge(rows: PredictedRows) -> tuple[pa.Table, Bools]:
            if criteria is None or self._threshold is None:
                return rows.table, np.ones(len(rows), bool)
            is_ruled_out = np.any(list(criteria.ruled_out(rows).values()), axis=0)
            return rows.table, (criteria.probability(rows) > self._threshold) & ~is_ruled_out

        results, are_selected = zip(*run.map(judge), strict=True)
        tests = [_passes(cut, pa.concat_tables(results), photometry, self._bands) for cut in self._cuts]
        tests += [quoted_magnitudes(photometry, band) < limit for band, limit in self.limits.items()]
        return np.asarray(np.all([np.concatenate(are_selected), *tests], axis=0))


def _drawn_classes(model: Model, of_class: str | Sequence[str] | None) -> list[str]:
    if (
        of_class is None
        and len(model.classes) > 1
        and ("lerg" in model.classes or "qso" not in model.classes)
    ):
        raise AgnzError(f"say which class to simulate, with {option('of_class')}: {', '.join(model.classes)}")
    if of_class is None:
        return ["qso" if "qso" in model.classes else model.classes[0]]
    meant = [classes_meant(name, model.classes) for name in listed_names(of_class)]
    if not meant or not all(each.any() for each in meant):
        raise AgnzError(f"{model.name} has no class {of_class!r}; its classes are {', '.join(model.classes)}")
    return [name for name, is_meant in zip(model.classes, np.any(meant, axis=0), strict=True) if is_meant]


def _redshift_edges(model: Model, classes: list[str], z_bins: ArrayLike | None) -> Floats:
    if model.z_range is None or "star" in classes or model.redshift_class not in (None, *classes):
        if z_bins is not None:
            raise AgnzError(
                f"{model.name} gives {classes[-1]} no redshift, so there can be no {option('z_bins')}"
            )
        return np.full(2, np.nan)
    if z_bins is None:
        return np.unique(
            np.clip(_QUASAR_REDSHIFTS if "qso" in classes else _GALAXY_REDSHIFTS, *model.z_range)
        )
    edges, (lowest, highest) = increasing(z_bins, option("z_bins"), least=2), model.z_range
    if edges[1] <= lowest or edges[-1] > highest:
        raise AgnzError(
            f"{option('z_bins')} must lie within the range of {model.name}, {lowest:g} to {highest:g}"
        )
    return np.maximum(edges, lowest)


def completeness(
    model: Model | PathLike,
    *,
    of_class: str | Sequence[str] | None = None,
    min_probability: float | None = None,
    z_range: Sequence[float | None] | None = None,
    brighter_than: Mapping[str, float] | None = None,
    cuts: Cut | Sequence[Cut] = (),
    include: str | Sequence[str] = (),
    z_bins: ArrayLike | None = None,
    magnitude_bins: ArrayLike | None = None,
    band: str | None = None,
    flux_bins: ArrayLike | None = None,
    bands: str | Sequence[str] | None = None,
    surveys: str | Sequence[str] | None = None,
    depth: Mapping[str, float] | None = None,
    like: Any = None,
    noise: float = 1.0,
    drawn_from: Model | PathLike | None = None,
    sources: int = 400,
    seed: int = 0,
    watch: Callable[[int], AbstractContextManager[Callable[[int], None]]] | None = None,
    **reading: Unpack[ReadKeywords],
) -> SelectionFunction:
    """Find the share of a class that passes your cuts, on a grid of true redshift and brightness.

    Sources are drawn from the model evenly over each cell, observed at your survey's depth, and selected as
    `select` would select them. Kinds of source that the model's training rows lack are not represented.

    Parameters
    ----------
    model : Model, str or path
        The model that does the selecting.
    of_class : str or list of str, optional
        The class or classes that are simulated and sought. The default for `quasar` and `general` is qso.
    min_probability, z_range, brighter_than, include
        As for `select`. The probability must exceed 0.5 by default, unless you give `cuts` and no `z_range`.
    cuts : str, function, or a list of them
        Conditions on the bands and on the columns of `predict`, such as `"w1 - w2 > 0.8 and w2 < 15"`.
        Magnitudes are Vega in WISE and otherwise AB, and `radio` is in mJy. A comparison with a missing band
        is false. A function is given the rows as an Astropy table, and returns a mask.
    z_bins, magnitude_bins : array, optional
        The edges of the cells.
    band : str, optional
        The band of `magnitude_bins`. The default is that of a lone `brighter_than`, or as for `simulate`.
    flux_bins : array, optional
        Edges in mJy at 1.4 GHz, in place of `magnitude_bins`.
    bands, surveys, depth, like, noise, seed, **reading
        Your survey, as for `simulate`.
    drawn_from : Model, str or path, optional
        Another model to draw the sources from. The published models use `radio` or `quasar`.
    sources : int
        How many to simulate in each cell.
    watch : function, optional
        For a progress meter: given the total, it opens a function that is told of each count done.

    Returns
    -------
    SelectionFunction
        Print it, take its ``table``, draw it with `agnz.plots.selection_function`, or pass it to `lf`.

    Examples
    --------
    >>> found = agnz.completeness("quasar", z_range=(2.2, 3.5), surveys="sdss", depth={"u": 22}, sources=50)
    """
    selector = load(model)
    if drawn_from is None and not isinstance(selector, TrainedModel):
        drawn_from = "radio" if "lerg" in selector.classes else "quasar"
    population = selector if drawn_from is None else load(drawn_from)
    classes, rng = _drawn_classes(population, of_class), random_numbers(seed)
    survey = SimulatedSurvey.plan(
        population, bands=bands, surveys=surveys, depth=depth, like=like, noise=noise, **reading
    )
    wishes = _Cuts(selector, survey.bands, classes, min_probability, z_range, brighter_than, cuts, include)
    limits = wishes.limits

    z_edges = _redshift_edges(population, classes, z_bins)
    if flux_bins is not None and (magnitude_bins is not None or band is not None):
        raise AgnzError(f"give {option('flux_bins')}, or {option('magnitude_bins')} and its band; not both")
    usual = next(iter(limits)) if len(limits) == 1 else None
    band = survey.band_meant("radio" if flux_bins is not None else band or usual, population)
    keyword, given = ("flux_bins", flux_bins) if band == "radio" else ("magnitude_bins", magnitude_bins)
    if given is None and band == "radio":
        raise AgnzError(f"radio brightness is binned in mJy, with {option('flux_bins')}")
    if given is None:
        given = _WISE_MAGNITUDES if band in WISE else _OPTICAL_MAGNITUDES
    edges = increasing(given, option(keyword), least=2)
    magnitudes, shape = checked_magnitudes(edges, band, keyword), (len(z_edges) - 1, len(edges) - 1)
    cells = shape[0] * shape[1]
    if not (isinstance(sources, int | np.integer) and 0 < sources <= MOST_SOURCES // cells):
        raise AgnzError(
            f"{option('sources')} takes 1 to {MOST_SOURCES // cells:,} for {cells:,} cells, not {sources}"
        )

    others = {name: 0.0 for name in population.classes if name not in classes}
    wanted: dict[str, Any] = (
        {"of_class": classes[0]} if len(classes) == 1 else {"class_fractions": others or None}
    )
    counts = np.zeros((2, cells))
    watching = watch(cells * sources) if watch else nullcontext(lambda count: None)
    with watching as advance, threadpool_limits(1, "blas"):
        for start in range(0, cells * sources, _ROWS_AT_ONCE):
            cell = np.arange(start, min(start + _ROWS_AT_ONCE, cells * sources)) % cells
            row, column = np.divmod(cell, shape[1])
            z = z_edges[row] + np.diff(z_edges)[row] * rng.uniform(1e-6, 1, len(cell))
            magnitude = magnitudes[column] + np.diff(magnitudes)[column] * rng.random(len(cell))
            draws = population.draw(
                len(cell),
                rng,
                z=None if np.isnan(z_edges[0]) else z,
                magnitude=magnitude,
                band=band,
                **wanted,
            )
            photometry = survey.observe(population, draws, rng)
            is_bright = quoted_magnitudes(photometry, band) < limits[band] if band in limits else None
            counts += (
                np.bincount(cell, wishes.passed_by(photometry), cells),
                np.bincount(cell, is_bright, cells),
            )
            advance(len(cell))

    selected, bright = counts.reshape(2, *shape)
    # One more source on each side, so that a cell in which all pass, or none, still has an error.
    padded = (selected + 1) / (sources + 2)
    return SelectionFunction(
        model=selector.name,
        of_class=" or ".join(classes),
        selection=str(wishes),
        band=band,
        z_edges=z_edges,
        edges=edges,
        sources=int(sources),
        completeness=selected / sources,
        error=np.sqrt(padded * (1 - padded) / sources),
        within_limit=selected / np.where(bright > 0, bright, np.nan),
        notes=[
            f"Each cell holds {sources:,} sources simulated from {population.name}, in "
            f"{', '.join(each.name for each in survey.bands)}. The first column starts at {edges[0]:.4g}.",
            *([_NO_CONTEXT.format(option("like"))] if like is None else []),
        ],
    )
