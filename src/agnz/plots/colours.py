"""Classes and sources in planes of colour and magnitude."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Unpack

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import Model, load
from agnz.models.base import Draws
from agnz.models.labels import classes_meant
from agnz.models.simulate import SimulatedSurvey
from agnz.models.trained import TrainedModel
from agnz.photometry import Photometry, ReadKeywords
from agnz.plots import quantities
from agnz.plots.quantities import WISE_PLANE, Plane, band_label, bands_of, label_of, one_thread, values_of
from agnz.plots.style import BLUE, GREY, INK, class_label, colour, legend, prepare

type Limits = tuple[tuple[float, float], tuple[float, float]]
_WISE_LIMITS = ((-0.5, 5.5), (-0.6, 2.0))
_CLASS_DRAWS, _MATCHED_DRAWS = 5000, 15_000
_FEWEST_FOR_CONTOURS = 300
_LOCUS_STEP, _DRAWS_IN_STEP = 0.1, 300


class _Outline(NamedTuple):
    """A smooth density fitted to points, with the levels around 95% and 68% of them, and their box."""

    density: Any
    levels: Floats
    corners: Floats

    @classmethod
    def of(cls, plane: Plane, photometry: Photometry, size: int = 6) -> _Outline | None:
        from sklearn.mixture import GaussianMixture

        points = _points(plane, photometry)
        points = points[np.isfinite(points).all(axis=1)]
        if len(points) < _FEWEST_FOR_CONTOURS:
            return None
        # A few Gaussians follow a thin, bent locus that a kernel would blur, and leave no ragged tails.
        density = GaussianMixture(
            size, reg_covar=4e-4, tol=2e-4, max_iter=1000, init_params="random_from_data", random_state=0
        )
        heights = density.fit(points[:: len(points) // 8000 + 1]).score_samples(points)
        levels = np.quantile(heights, [0.05, 0.32])
        inside = points[heights >= levels[0]]
        return cls(density, levels, np.quantile(inside, [0.004, 0.996], axis=0))

    def draw(self, ax: Axes, shade: str, label: str) -> None:
        low, high = self.corners + np.ptp(self.corners, axis=0) * [[-0.3], [0.3]]
        x, y = np.meshgrid(*np.linspace(low, high, 220).T)
        heights = self.density.score_samples(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        ax.contourf(x, y, heights, [self.levels[1], np.inf], colors=shade, alpha=0.1)
        ax.contour(x, y, heights, self.levels, colors=shade, linewidths=[0.6, 1.5], linestyles="solid")
        ax.plot([], [], color=shade, label=label)


def _points(plane: Plane, photometry: Photometry) -> Floats:
    return np.column_stack([values_of(quantity, photometry) for quantity in plane])


def _scatter(ax: Axes, plane: Plane, data: Photometry) -> Floats:
    """Draw the sources, and return the corners of the box that holds nearly all."""
    points, is_single = _points(plane, data), len(data) == 1
    is_drawn = np.isfinite(points).all(axis=1)
    is_limit, crowd = data.only(bands_of(*plane)).is_limit.any(axis=0), max(int(is_drawn.sum()), 1)
    for rows, marker, shade, label in (
        (is_drawn & ~is_limit, "o", INK, "This source" if is_single else "Sources"),
        (is_drawn & is_limit, "<", INK if is_single else GREY, "At an upper limit"),
    ):
        if rows.any():
            size, fade = np.clip(400 / crowd**0.6, 1.5, 60), np.clip(6 / crowd**0.42, 0.15, 1)
            look: dict[str, Any] = {"rasterized": crowd > 500, "zorder": 6 if crowd < 200 else 0}
            ax.scatter(
                points[rows, 0],
                points[rows, 1],
                s=size,
                alpha=fade,
                marker=marker,
                color=shade,
                linewidths=0,
                **look,
            )
            ax.plot([], [], marker, color=shade, markersize=4, label=label)
    tail = 0.005 if crowd > 200 else 0
    return np.quantile(points[is_drawn], [tail, 1 - tail], axis=0) if is_drawn.any() else np.empty((0, 2))


def _frame(ax: Axes, plane: Plane, corners: list[Floats]) -> None:
    if not len(points := np.concatenate([np.empty((0, 2)), *corners])):
        raise AgnzError(f"no source has both {plane[0]} and {plane[1]}")
    margin = np.maximum(0.08 * np.ptp(points, axis=0), 0.1)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1] + 2 * margin[1]))


def _opened(
    model: Any, table: Any, row: int | None, plane: Sequence[str] | None, ax: Axes | None, **reading: Any
) -> tuple[Model, Photometry | None, Plane, Axes]:
    model, data = load(model), None
    if table is not None:
        model, data = quantities.read(model, table, row, **reading)
        data = quantities.measured(data)
    chosen = quantities.chosen_plane(model, data, plane)
    present = data.bands if data is not None else ()
    return model, data, chosen, prepare(ax, *(label_of(quantity, present) for quantity in chosen))


@lru_cache(maxsize=64)
@one_thread()
def _class_outlines(
    model: Model, plane: Plane, brightness: tuple[str, float, float] | None
) -> list[_Outline | None]:
    """Kept, because the figures of many sources share them."""
    rng, outlines = np.random.default_rng(0), []
    for name in model.classes:
        if brightness:
            band, brightest, faintest = brightness
            magnitudes = rng.uniform(brightest, faintest, _CLASS_DRAWS)
            drawn = quantities.draw_class(model, name, band, magnitudes, bands_of(*plane), rng)
        else:
            drawn = quantities.draw_freely(model, name, 3 * _CLASS_DRAWS, rng)[0]
        # No data constrain the colours of sources far under a survey's noise.
        floors = [[model.request.by_name[band].noise / 4] for band in bands_of(*plane)]
        outlines.append(_Outline.of(plane, drawn[(drawn.only(bands_of(*plane)).flux > floors).all(axis=0)]))
    return outlines


def _draw_classes(ax: Axes, model: Model, data: Photometry | None, plane: Plane) -> tuple[list[Floats], str]:
    """Contours at the data's magnitudes, and the data. Returns their corners, and the legend's title."""
    brightness, title = None, "Model: 68% and 95%"
    # Against a magnitude, the whole class is shown.
    is_of_colours = len(bands_of(*plane)) == 4
    if data is not None and is_of_colours and quantities.by_wavelength(model, data.bands):
        band = quantities.brightness_band(model, data)
        if (is_seen := np.isfinite(quoted := values_of(band, data))).any():
            low, high = np.floor(np.quantile(quoted[is_seen], [0.16, 0.84])) + np.array([0, 1])
            to_ab = round(float(np.nanmedian(data.magnitude(band)[0] - quoted)), 3)
            brightness = (band, low + to_ab, high + to_ab)
            title = f"Model at {low:g} < {band_label(band, data.bands)} < {high:g}"
    corners = []
    for position, outline in enumerate(_class_outlines(model, plane, brightness)):
        if outline:
            outline.draw(ax, colour(position, model.classes[position]), class_label(model.classes[position]))
            corners.append(outline.corners)
    return corners + ([] if data is None else [_scatter(ax, plane, data)]), title


def colour_plane(
    model: Model | PathLike,
    table: Any = None,
    *,
    plane: Sequence[str] | None = None,
    row: int | None = None,
    ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw sources among contours around 68% and 95% of each class, free of noise, at their magnitudes.

    Parameters
    ----------
    model : Model, name or path
    table : table-like or path, optional
        The sources. One with an upper limit is a triangle at that limit; one that lacks a band is left out.
    plane : pair of str, optional
        Magnitudes or colours, such as ``("g-z", "z-w1")``; by default chosen from the table's bands.
    row : int, optional
        Draw this source alone.
    ax : matplotlib.axes.Axes, optional
    **reading
        How to read the table: see `agnz.photometry.ReadOptions`.
    """
    model, data, plane, ax = _opened(model, table, row, plane, ax, **reading)
    corners, title = _draw_classes(ax, model, data, plane)
    _frame(ax, plane, corners)
    legend(ax, loc="upper left", title=title, ncols=2)
    return ax


def wise_plane(
    model: Model | PathLike,
    table: Any = None,
    *,
    row: int | None = None,
    ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw `colour_plane` for W1-W2 against W2-W3, within the customary limits."""
    ax = colour_plane(model, table, plane=WISE_PLANE, row=row, ax=ax, **reading)
    ax.set(xlim=_WISE_LIMITS[0], ylim=_WISE_LIMITS[1])
    return ax


def matched_draws(model: Model, data: Photometry, chances: Floats) -> Photometry:
    """Noisy draws, each with the brightness of a real row and a class from its (rows, classes) `chances`."""
    rng, band = np.random.default_rng(0), quantities.brightness_band(model, data)
    magnitudes, totals = data.magnitude(band)[0], chances.sum(axis=1)
    if not len(usable := np.flatnonzero(np.isfinite(magnitudes) & (totals > 0))):
        raise AgnzError(f"no source has both a class and a magnitude in {band}")
    rows = rng.choice(usable, _MATCHED_DRAWS)
    kinds = (chances[rows].cumsum(axis=1) < rng.random((len(rows), 1)) * totals[rows, None]).sum(axis=1)
    detected = [name for name, counts in zip(data.bands, data.counts(), strict=True) if counts[0]]
    parts = [
        quantities.draw_class(
            model, model.classes[kind], band, magnitudes[rows[kinds == kind]], detected, rng
        )
        for kind in np.unique(kinds)
    ]
    survey = SimulatedSurvey(
        tuple(model.request.by_name[name] for name in detected), like=data.only(detected)
    )
    return survey.observe(
        model, Draws(Photometry.concatenate(parts), np.full(len(rows), np.nan), np.sort(kinds)), rng
    )


@one_thread()
def draws_beside_data(
    model: Model | PathLike,
    table: Any,
    *,
    plane: Sequence[str] | None = None,
    classes: ArrayLike | None = None,
    ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw a sample under contours of the model's sources with the same magnitudes, classes and errors.

    Parameters
    ----------
    model, table, plane, ax, **reading
        As for `colour_plane`.
    classes : array of str, optional
        Each row's known class. A row with none, or with one that the model lacks, counts by its class
        probabilities.
    """
    model, photometry = quantities.read(model, table, **reading)
    chances = model.infer(photometry).class_probabilities
    if classes is not None:
        labels, index = np.unique(np.strings.lower(np.asarray(classes, dtype=str)), return_inverse=True)
        if index.shape != (len(photometry),):
            raise AgnzError(f"{option('classes')} has {index.size:,} labels for {len(photometry):,} rows")
        allowed = np.array([classes_meant(label, model.classes) for label in labels])[index]
        chances = np.where(allowed.any(axis=1, keepdims=True), allowed * (chances + 1e-30), chances)
    model, data, plane, ax = _opened(model, photometry, None, plane, ax)
    assert data is not None
    corners, drawn = [_scatter(ax, plane, data)], matched_draws(model, data, chances)
    # Both are smoothed alike, as far as the data allow, so that any difference is real.
    size = int(np.clip(np.sqrt(len(data)) / 6, 3, 8))
    for sample, shade, label in ((data, INK, "Data"), (drawn, BLUE, "Model draws")):
        if outline := _Outline.of(plane, sample, size):
            outline.draw(ax, shade, f"{label}, 68% and 95%")
            corners.append(outline.corners)
    _frame(ax, plane, corners)
    legend(ax, loc="upper left")
    return ax


@lru_cache(maxsize=2)
@one_thread()
def _quasars(model: Model, band: str, magnitude: float) -> tuple[Photometry, Floats]:
    """Noise-free quasars over the model's whole range, and the step of redshift that each is in."""
    if "qso" not in model.redshift_classes or model.z_range is None:
        raise AgnzError(f"{model.name} has no redshifts of quasars; use quasar, general, radio or xdqsoz")
    (lowest, highest), rng = model.z_range, np.random.default_rng(0)
    if isinstance(model, TrainedModel):
        steps = np.linspace(max(lowest, _LOCUS_STEP), highest, round((highest - lowest) / _LOCUS_STEP) or 1)
        z = np.repeat(steps, _DRAWS_IN_STEP)
        return model.draw(len(z), rng, of_class="qso", z=z, magnitude=magnitude, band=band).photometry, z
    photometry, anywhere = quantities.draw_freely(model, "qso", 300_000, rng)
    rounded = np.round(anywhere / _LOCUS_STEP) * _LOCUS_STEP
    # Most are at the survey's limit, so each step keeps the tenth that are nearest in magnitude.
    order = np.argsort(np.abs(photometry.magnitude(band)[0] - magnitude))
    in_steps = [order[rounded[order] == step] for step in np.unique(rounded)]
    kept = np.concatenate([rows[: max(len(rows) // 10, 20)] for rows in in_steps])
    return photometry[kept], rounded[kept]


def _tracks(model: Model, data: Photometry | None, wanted: Sequence[str]) -> tuple[Floats, Floats, Ints]:
    """Redshifts; (quantities, 3, redshifts) 16th, 50th and 84th percentiles; and counts of dropped bands."""
    bands = quantities.well_measured(model, data)
    # Distant quasars vanish from the blue, so their brightness is fixed in the red.
    red = next((band.name for band in bands if band.name == "w1"), bands[-1].name)
    seen = np.array([]) if data is None else data.magnitude(red)[0]
    photometry, z = _quasars(model, red, float(np.nanmedian(seen)) if np.isfinite(seen).any() else 19.0)
    limits = np.array(
        [[max(2 * band.noise, 1e-4)] for band in map(model.request.by_name.get, photometry.bands) if band]
    )
    floored = replace(
        photometry, flux=np.maximum(photometry.flux, limits), is_limit=photometry.flux <= limits
    )
    steps, counts = np.unique(z, return_counts=True)
    groups = [z == step for step in steps[counts >= 5]]
    percentiles, dropped = [], []
    for quantity in wanted:
        values, is_limit = values_of(quantity, floored), floored.only(bands_of(quantity)).is_limit
        percentiles.append(np.transpose([np.percentile(values[rows], [16, 50, 84]) for rows in groups]))
        dropped.append([np.sum(is_limit[:, rows].mean(axis=1) > 0.5) for rows in groups])
    return steps[counts >= 5], gaussian_filter1d(percentiles, 0.7, mode="nearest"), np.array(dropped)


def quasar_locus(
    model: Model | PathLike,
    table: Any = None,
    *,
    plane: Sequence[str] | None = None,
    ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw the median quasar over the model's whole range of redshift, on a `colour_plane`.

    Where a band falls under twice its survey's usual noise, it is held there and the marker is a triangle.

    Parameters
    ----------
    model, table, plane, ax, **reading
        As for `colour_plane`.
    """
    model, data, plane, ax = _opened(model, table, None, plane, ax, **reading)
    z, percentiles, dropped = _tracks(model, data, plane)
    track, is_lost = percentiles[:, 1].T, dropped.any(axis=0)
    corners, title = _draw_classes(ax, model, data, plane)
    ax.plot(*track.T, color=INK, linewidth=0.5, zorder=4)
    for rows, marker in ((~is_lost, "o"), (is_lost, "^")):
        look: dict[str, Any] = {"vmin": 0, "vmax": z[-1], "edgecolors": INK, "linewidths": 0.3, "zorder": 5}
        points = ax.scatter(
            track[rows, 0], track[rows, 1], c=z[rows], s=20, marker=marker, cmap="viridis", **look
        )
    if is_lost.any():
        ax.plot([], [], "^", color=INK, markerfacecolor="none", markersize=4, label="A band drops out")
    ax.figure.colorbar(points, ax=ax, label="Quasar redshift")
    _frame(ax, plane, [*corners, track[np.isfinite(track).all(axis=1)]])
    legend(ax, loc="upper left", title=title, ncols=2)
    return ax


def quasar_colours(
    model: Model | PathLike, table: Any = None, *, ax: Axes | None = None, **reading: Unpack[ReadKeywords]
) -> Axes:
    """Draw the median colours of the model's quasars against redshift, with the central 68%.

    A curve is dotted where one of its bands has dropped out, as in `quasar_locus`, and ends where both have.

    Parameters
    ----------
    model, ax, **reading
        As for `colour_plane`.
    table : table-like or path, optional
        It sets the bands and the brightness.
    """
    model, data, _, ax = _opened(model, table, None, None, ax, **reading)
    bands = quantities.well_measured(model, data)
    names = [
        band.name for band in bands if band in quantities.main_survey(bands) or band.name in ("w1", "w2")
    ]
    wanted = list(map("-".join, pairwise(names if len(names) > 2 else [band.name for band in bands])))
    z, percentiles, dropped = _tracks(model, data, wanted)
    for position, (quantity, (low, median, high)) in enumerate(zip(wanted, percentiles, strict=True)):
        shade, is_seen = colour(position), dropped[position] == 0
        ax.fill_between(z, low, high, where=is_seen, color=shade, alpha=0.15, linewidth=0)
        ax.plot(z, np.where(dropped[position] < 2, median, np.nan), color=shade, linestyle=":", linewidth=1)
        ax.plot(z, np.where(is_seen, median, np.nan), color=shade, label=label_of(quantity, names))
    ax.set(xlabel="Redshift", ylabel="Quasar colour", xlim=(0, z[-1]))
    ax.set_ylim(top=ax.get_ylim()[1] + 0.2 * np.ptp(ax.get_ylim()))
    legend(ax, loc="upper left", ncols=2)
    return ax
