"""Figures of a population: its luminosity function, and the share of it that a selection keeps."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agnz.core.errors import AgnzError, option
from agnz.plots.style import INK, class_label, colour, legend, literal, panels, prepare

if TYPE_CHECKING:
    from agnz.analysis import LuminosityFunction, SelectionFunction

_AXES = {
    "log_l_radio": (r"$\log_{10} L_{1.4\,\mathrm{GHz}}$ (W Hz$^{-1}$)", "dex"),
    "abs_mag_1450": (r"$M_{1450}$", "mag"),
    "abs_mag_i_z2": (r"$M_i(z=2)$", "mag"),
}


def _draw_bins(result: LuminosityFunction, kind: int, row: int, ax: Axes, label: str, ink: str) -> None:
    centres, phi = (result.edges[1:] + result.edges[:-1]) / 2, result.phi[kind, row]
    whole, partial = result.is_measured[kind, row] & [result.is_complete[row], ~result.is_complete[row]]
    # Errors are drawn evenly in the logarithm, as the table gives them.
    factor = np.exp(np.minimum(result.error[kind, row, whole] / phi[whole], 3))
    if whole.any():
        bars = phi[whole] * [1 - 1 / factor, factor - 1]
        ax.errorbar(centres[whole], phi[whole], bars, fmt="o-", ms=3.5, lw=1, color=ink, label=label)
    ax.plot(centres[partial], phi[partial], "^", ms=4, color=ink, mfc="none")


def _prepare_axes(result: LuminosityFunction, ax: Axes | None) -> Axes:
    xlabel, per = _AXES[result.quantity]
    ax = prepare(ax, xlabel, rf"$\Phi$ (Mpc$^{{-3}}$ {per}$^{{-1}}$)")
    ax.set(yscale="log", xlim=result.edges[[0, -1] if per == "dex" else [-1, 0]])
    return ax


def _z_label(result: LuminosityFunction, row: int) -> str:
    return rf"${result.z_edges[row]:g} \leq z < {result.z_edges[row + 1]:g}$"


def luminosity_function(
    result: LuminosityFunction, *, of_class: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a result of `agnz.lf`, with a curve for each bin of redshift. Open triangles are lower limits.

    Parameters
    ----------
    result : LuminosityFunction
    of_class : str, optional
        One of `result.classes`; the whole sample by default.
    ax : matplotlib.axes.Axes, optional
    """
    name = (of_class or result.classes[0]).lower()
    if name not in result.classes:
        raise AgnzError(f"{option('of_class')} is one of {', '.join(result.classes)}, not {of_class}")
    ax = _prepare_axes(result, ax)
    for row in range(len(result.z_edges) - 1):
        _draw_bins(result, result.classes.index(name), row, ax, _z_label(result, row), colour(row))
    legend(ax, title=None if name == "all" else class_label(name))
    return ax


def luminosity_function_figure(result: LuminosityFunction) -> Figure:
    """Every redshift together; then, if there are several classes, a panel of them for each redshift."""
    rows = np.flatnonzero(result.is_measured[0].any(axis=1)).tolist() if len(result.classes) > 1 else []
    columns = 2 if len(rows) == 3 else min(len(rows) + 1, 3)
    figure, axes = panels(columns, len(rows) // columns + 1, size=(4.2, 3.4) if rows else (5.0, 3.8))
    luminosity_function(result, ax=axes[0])
    for row, ax in zip(rows, axes[1:], strict=False):
        _prepare_axes(result, ax).sharey(axes[0])
        for kind, name in enumerate(result.classes):
            _draw_bins(result, kind, row, ax, class_label(name), colour(kind, name) if kind else INK)
        legend(ax, title=_z_label(result, row))
    for ax in axes[len(rows) + 1 :]:
        ax.remove()
    return figure


def selection_function(result: SelectionFunction, *, ax: Axes | None = None) -> Axes:
    """Draw a result of `agnz.completeness`: a map over redshift and brightness, or a curve for stars.

    Parameters
    ----------
    result : SelectionFunction
    ax : matplotlib.axes.Axes, optional
    """
    brightness, scale = literal(result.axis_label), "log" if result.band == "radio" else "linear"
    if np.isnan(result.z_edges[0]):
        ax = prepare(ax, brightness, "Share selected")
        ax.stairs(result.completeness[0], result.edges, color=INK)
        ax.set(xscale=scale, ylim=(0, 1.02))
    else:
        ax = prepare(ax, "Redshift", brightness)
        mesh = ax.pcolormesh(
            result.z_edges, result.edges, result.completeness.T, vmin=0, vmax=1, rasterized=True
        )
        ax.figure.colorbar(mesh, ax=ax, label="Completeness")
        ax.set(yscale=scale)
    ax.set_title(literal(f"Simulated {result.of_class}: {result.selection}"), fontsize="small", wrap=True)
    return ax
