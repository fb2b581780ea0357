"""Classes and sources in planes of colour and magnitude."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.models.base import Model
from agnz.models.registry import load
from agnz.photometry import Photometry
from agnz.plots.quantities import (
    draw,
    has_limit,
    is_detectable,
    label_of,
    observed_like,
    read_photometry,
    values_of,
)
from agnz.plots.style import BLUE, GREY, INK, class_label, colour, legend, prepare

_WISE_PLANE = ("w2-w3", "w1-w2")
_WISE_LIMITS = ((-0.5, 5.5), (-0.6, 2.0))
Limits = tuple[tuple[float, float], tuple[float, float]]


def _enclose(ax: Axes, x: Floats, y: Floats, limits: Limits, *, shade: str, label: str) -> None:
    """Contours around the densest 68% and 95% of the points."""
    usable = np.isfinite(x) & np.isfinite(y)
    counts, x_edges, y_edges = np.histogram2d(x[usable], y[usable], 90, limits)
    if counts.sum() < 20:
        return
    # Fewer and more scattered points need more smoothing, in the manner of Scott's rule.
    spreads = [
        np.ptp(np.quantile(values[usable], [0.3, 0.7])) / (edges[1] - edges[0])
        for values, edges in ((x, x_edges), (y, y_edges))
    ]
    density = gaussian_filter(counts, np.clip(0.7 * np.array(spreads) * counts.sum() ** (-1 / 6), 1.5, 4))
    descending = np.sort(density, axis=None)[::-1]
    enclosed = np.cumsum(descending) / usable.sum()
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in (x_edges, y_edges)]
    for share, width in ((0.68, 1.6), (0.95, 0.7)):
        if share < enclosed[-1]:
            level = descending[np.searchsorted(enclosed, share)]
            ax.contour(*centres, density.T, [level], colors=shade, linewidths=width)
    ax.plot([], [], color=shade, label=label)


def _limits_around(x: Floats, y: Floats) -> Limits:
    usable = np.isfinite(x) & np.isfinite(y)
    if not usable.any():
        raise AgnzError("no source has both of the quantities to draw")
    (x0, x1), (y0, y1) = (np.quantile(values[usable], [0.003, 0.997]) for values in (x, y))
    x_margin, y_margin = max(0.15 * (x1 - x0), 0.1), max(0.15 * (y1 - y0), 0.1)
    return (x0 - x_margin, x1 + x_margin), (y0 - y_margin, y1 + y_margin)


def _scatter_sources(ax: Axes, photometry: Photometry, plane: tuple[str, str]) -> None:
    x, y = (values_of(quantity, photometry) for quantity in plane)
    limited, crowd = has_limit(plane, photometry), max(len(x), 1)
    look: dict[str, Any] = {
        "s": np.clip(400 / crowd**0.6, 1.5, 60),
        "linewidths": 0,
        "rasterized": crowd > 500,
    }
    look |= {"alpha": np.clip(12 / crowd**0.45, 0.15, 1), "zorder": 3 if crowd < 200 else 0}
    for rows, marker, shade, label in (
        (~limited, "o", INK, "Sources"),
        (limited, "<", GREY, "With an upper limit"),
    ):
        if np.isfinite(x + y)[rows].any():
            ax.scatter(x[rows], y[rows], marker=marker, color=shade, **look)
            ax.plot([], [], marker, color=shade, markersize=4, label=label if crowd > 1 else "This source")


def has_wise_plane(model: Model) -> bool:
    return {"w1", "w2", "w3"} <= set(model.request.names)


@lru_cache(maxsize=1)
def _class_colours(model: Model) -> list[tuple[str, Floats, str]]:
    """Kept, because figures of many sources share them."""
    draws = draw(model)
    plane = np.array([values_of(quantity, draws.photometry) for quantity in _WISE_PLANE])
    return [
        (name, plane[:, draws.class_index == at], colour(at, name)) for at, name in enumerate(model.classes)
    ]


def wise_plane(
    model: Any, table: Any = None, *, row: int | None = None, ax: Axes | None = None, **reading: Any
) -> Axes:
    """W1-W2 against W2-W3: contours around 68% and 95% of each class, and a table's sources or one `row`."""
    model = load(model)
    if not has_wise_plane(model):
        raise AgnzError(f"the WISE plane needs a model with w1, w2 and w3, which {model.name} is not")
    photometry = None if table is None else read_photometry(model, table, row=row, **reading)
    ax = prepare(ax, *map(label_of, _WISE_PLANE))
    for name, (x, y), shade in _class_colours(model):
        _enclose(ax, x, y, _WISE_LIMITS, shade=shade, label=class_label(name))
    if photometry is not None:
        _scatter_sources(ax, photometry, _WISE_PLANE)
    ax.set(xlim=_WISE_LIMITS[0], ylim=_WISE_LIMITS[1])
    legend(ax, loc="upper left")
    return ax


def default_plane(model: Model) -> tuple[str, str]:
    names = [name for name in model.request.names if name != "radio"]
    if model.request.point_sources and {"u", "g", "r"} <= set(names):
        return "u-g", "g-r"
    if has_wise_plane(model):
        return _WISE_PLANE
    if len(names) < 2:
        raise AgnzError(f"{model.name} has too few bands for a colour")
    return (f"{names[0]}-{names[1]}", f"{names[1]}-{names[2]}" if len(names) > 2 else names[0])


def draws_beside_data(
    model: Any, table: Any, *, plane: Sequence[str] | None = None, ax: Axes | None = None, **reading: Any
) -> Axes:
    """Contours of the model's draws, given the table's own errors, over those of the table.

    `plane` is two magnitudes or colours, such as ("w1", "w1-w2").
    """
    model = load(model)
    across, up = plane or default_plane(model)
    data = read_photometry(model, table, **reading)
    drawn = observed_like(draw(model), data)
    limits = _limits_around(values_of(across, data), values_of(up, data))
    ax = prepare(ax, label_of(across), label_of(up))
    _scatter_sources(ax, data, (across, up))
    for photometry, shade, label in ((data, INK, "Data, 68% and 95%"), (drawn, BLUE, "Model draws")):
        if len(photometry) >= 1000:
            _enclose(
                ax, values_of(across, photometry), values_of(up, photometry), limits, shade=shade, label=label
            )
    ax.set(xlim=limits[0], ylim=limits[1])
    legend(ax)
    return ax


def quasar_locus(
    model: Any,
    table: Any = None,
    *,
    plane: Sequence[str] | None = None,
    ax: Axes | None = None,
    **reading: Any,
) -> Axes:
    """The median colours of the model's quasars as redshift rises, among contours of each class."""
    model = load(model)
    if "qso" not in model.classes:
        raise AgnzError(f"{model.name} has no class qso; its classes are {', '.join(model.classes)}")
    across, up = plane or default_plane(model)
    try:
        # Stars outnumber quasars so far that the locus would otherwise have few draws.
        draws = draw(model, 100_000, class_fractions=dict.fromkeys(model.classes, 1 / len(model.classes)))
    except AgnzError:
        draws = draw(model, 100_000)
    # The colours of sources too faint to detect are not constrained by any data.
    is_seen = is_detectable((across, up), draws.photometry, model)
    x, y = (np.where(is_seen, values_of(quantity, draws.photometry), np.nan) for quantity in (across, up))
    quasars = (draws.class_index == model.classes.index("qso")) & np.isfinite(x + y)
    steps = np.round(draws.z[quasars] * 10).astype(int)
    filled = np.flatnonzero(np.bincount(steps) >= 30)
    track = np.array([[np.median(values[quasars][steps == step]) for step in filled] for values in (x, y)])
    limits = _limits_around(x, y)
    ax = prepare(ax, label_of(across), label_of(up))
    for position, name in enumerate(model.classes):
        rows = draws.class_index == position
        _enclose(ax, x[rows], y[rows], limits, shade=colour(position, name), label=class_label(name))
    if table is not None:
        _scatter_sources(ax, read_photometry(model, table, **reading), (across, up))
    ax.plot(*track, color=INK, linewidth=0.8, zorder=4)
    points = ax.scatter(
        track[0], track[1], c=filled / 10, s=22, cmap="viridis", edgecolors=INK, linewidths=0.4, zorder=5
    )
    ax.figure.colorbar(points, ax=ax, label="Quasar redshift")
    ax.set(xlim=limits[0], ylim=limits[1])
    legend(ax, loc="upper left")
    return ax
