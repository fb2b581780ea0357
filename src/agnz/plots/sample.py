"""A whole sample: its redshifts, luminosities, luminosity function and selection function."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator
from numpy.typing import ArrayLike

from agnz.analysis import OUTLIER, LuminosityFunction, RedshiftDistribution, SelectionFunction
from agnz.catalogue import as_arrow
from agnz.core.arrays import Floats
from agnz.core.columns import floats
from agnz.core.errors import AgnzError, option
from agnz.models.labels import is_redshift
from agnz.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    class_label,
    colour,
    legend,
    literal,
    panels,
    prepare,
)
from agnz.redshift.base import for_kernel

_CROWD = 3000
LUMINOSITY_AXES = {
    "log_l_radio": (r"$\log_{10} L_{1.4\,\mathrm{GHz}}$ (W Hz$^{-1}$)", "dex"),
    "abs_mag_1450": (r"$M_{1450}$", "mag"),
    "abs_mag_i_z2": (r"$M_i(z=2)$", "mag"),
}


def _pairs(z: ArrayLike, other: ArrayLike) -> tuple[Floats, Floats, np.ndarray]:
    first, second = for_kernel(z), for_kernel(other)
    if first.shape != second.shape:
        raise AgnzError(f"there are {first.size:,} redshifts for {second.size:,} values to draw against them")
    usable = is_redshift(first) & np.isfinite(second)
    if not usable.any():
        raise AgnzError("no row has both a known redshift and a value to draw against it")
    return first[usable], second[usable], usable


def _log_redshift(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if np.divide(*ax.get_xlim()) > 2e-3 else (1,)))
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def magnitude_redshift(
    z: ArrayLike,
    magnitude: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    band: str = "W1",
    ax: Axes | None = None,
) -> Axes:
    """Draw magnitude against redshift, with a quadratic in log10 z for each class of ten rows or more.

    Parameters
    ----------
    z, magnitude : array
        A row with a NaN or masked value, or a redshift that is not positive, is left out.
    classes : array of str, optional
        The six commonest are drawn.
    band : str
        The label of the magnitudes' axis.
    ax : matplotlib.axes.Axes, optional
    """
    z, magnitude, usable = _pairs(z, magnitude)
    names = (
        np.full(len(z), "all")
        if classes is None
        else np.strings.lower(np.asarray(classes, dtype=str))[usable]
    )
    ax = prepare(ax, "Redshift", band)
    distinct, counts = np.unique(names, return_counts=True)
    for position, name in enumerate(distinct[np.argsort(-counts)][:6]):
        rows, shade = names == name, colour(position, name)
        fade = np.clip(10 / len(z) ** 0.4, 0.1, 0.9)
        ax.scatter(z[rows], magnitude[rows], s=4, color=shade, alpha=fade, linewidths=0, rasterized=True)
        if len(np.unique(z[rows])) >= 10:
            a, b, c = np.polyfit(np.log10(z[rows]), magnitude[rows], 2)
            lowest, highest = np.log10(np.quantile(z[rows], [0.002, 0.998]))
            x = np.linspace(lowest, highest, 100)
            ax.plot(10**x, a * x**2 + b * x + c, color="white", linewidth=3.2)
            label = f"{class_label(name) or 'no class'}: ${a:.2f}x^2{b:+.2f}x{c:+.2f}$"
            ax.plot(10**x, a * x**2 + b * x + c, color=shade, linewidth=1.8, label=label)
    _log_redshift(ax)
    legend(ax, loc="lower right", title=r"$x = \log_{10} z$")
    return ax


def photoz(z_spec: ArrayLike, z_phot: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw estimated against known redshifts, with the outlier bounds, scatter, bias and outlier rate.

    Parameters
    ----------
    z_spec, z_phot : array
        A row with a NaN or masked value, or a `z_spec` that is not positive, is left out. The statistics
        are of the rest, as `agnz.evaluate` defines them.
    ax : matplotlib.axes.Axes, optional
    """
    true, estimate, _ = _pairs(z_spec, z_phot)
    ax = prepare(ax, "Spectroscopic redshift", "Photometric redshift")
    ends = np.array([0, 1.08 * max(np.quantile(true, 0.999), np.quantile(estimate, 0.999))])
    if len(true) > _CROWD:
        counts, across, up = np.histogram2d(true, estimate, 110, [ends, ends])
        scale = LogNorm(0.3, counts.max())
        ax.pcolormesh(across, up, np.ma.masked_equal(counts.T, 0), norm=scale, cmap="Blues", rasterized=True)
    else:
        ax.scatter(
            true, estimate, s=7, color=BLUE, alpha=np.clip(12 / len(true) ** 0.45, 0.3, 1), linewidths=0
        )
    ax.plot(ends, ends, color=INK, linewidth=0.8)
    for side in (-1, 1):
        ax.plot(ends, ends + side * OUTLIER * (1 + ends), color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlim=ends, ylim=ends)
    offsets = (estimate - true) / (1 + true)
    lines = [
        f"{len(true):,} source{'s' * (len(true) > 1)}",
        f"Scatter {1.4826 * np.median(np.abs(offsets)):.3f}",
        f"Bias {np.median(offsets):+.3f}",
        f"Outliers {np.mean(np.abs(offsets) > OUTLIER):.1%}",
    ]
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8}
    ax.text(0.04, 0.96, "\n".join(lines), transform=ax.transAxes, va="top", fontsize="small", bbox=box)
    return ax


def nz(result: RedshiftDistribution, *, truth: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw the estimates of `agnz.nz` as densities, with the stack's one-sigma errors.

    Parameters
    ----------
    result : RedshiftDistribution
    truth : array, optional
        Known redshifts to draw behind, in place of the result's reference sample. NaN is left out.
    ax : matplotlib.axes.Axes, optional
    """
    edges, widths = result.edges, np.diff(result.edges)
    ax = prepare(ax, "Redshift", "Share of sources per unit redshift")
    shown = [result.stacked]
    if (known := result.reference if truth is None else for_kernel(truth)) is not None:
        known = known[is_redshift(known)]
        shown.append(np.histogram(known, edges)[0] / max(len(known), 1))
        ax.stairs(
            shown[-1] / widths,
            edges,
            fill=True,
            color="#dcdcdc",
            label="Reference" if truth is None else "True",
        )
    if fit := result.hierarchical:
        ax.stairs(
            fit.hi68 / widths, edges, baseline=fit.lo68 / widths, fill=True, color=BLUE, alpha=0.25, lw=0
        )
        ax.stairs(fit.mean / widths, edges, color=BLUE, linewidth=1.8, label="Hierarchical, 68%")
        shown.append(fit.mean)
    stacked, error = result.stacked / widths, result.stacked_error / widths
    ax.stairs(stacked, edges, color=RED, linewidth=1.4, label="Stacked $p(z)$")
    ax.errorbar(edges[:-1] + widths / 2, stacked, error, fmt="none", ecolor=RED, elinewidth=0.9)
    ax.stairs(result.medians / widths, edges, color=ORANGE, linewidth=1, linestyle="--", label="Medians")
    last = max(int(np.searchsorted(np.cumsum(shares), 0.997 * shares.sum())) for shares in shown)
    ax.set_xlim(edges[0], edges[min(last + 1, len(widths))])
    ax.set_ylim(bottom=0)
    facts = [f"{result.sources:,.0f} sources" + f", {result.n_known:,} at known z" * bool(result.n_known)]
    if test := result.ks.get("stacked"):
        facts.append(f"Stacked: KS distance {test.distance:.3f}")
    legend(ax, title="\n".join(facts))
    return ax


def _is_known(z_source: ArrayLike | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if z_source is None else np.asarray(z_source).astype(str) == "known"


def best_redshifts(z_best: ArrayLike, z_source: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the redshifts of a run with ``known_z``, the photometric on top of the known.

    Parameters
    ----------
    z_best, z_source : array
        The result's columns of those names. NaN is left out.
    ax : matplotlib.axes.Axes, optional
    """
    z, _, usable = _pairs(z_best, z_best)
    is_known, ax = _is_known(z_source, len(usable))[usable], prepare(ax, "Redshift", "Sources")
    labels = [f"Known: {is_known.sum():,}", f"Photometric medians: {np.sum(~is_known):,}"]
    edges = np.linspace(0, z.max(), int(np.clip(2 * np.sqrt(len(z)), 10, 60)))
    ax.hist([z[is_known], z[~is_known]], edges.tolist(), stacked=True, color=[BLUE, ORANGE], label=labels)
    ax.set_xlim(0, edges[-1])
    legend(ax)
    return ax


def luminosities(table: Any, *, quantity: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw luminosity against redshift, with the 68% intervals of up to 60 rows.

    Parameters
    ----------
    table : table-like
        The rows of a prediction with ``luminosity=True``. Left out are those with no luminosity, and
        those whose most probable class does not have it: stars, and for a magnitude all but quasars.
    quantity : {"log_l_radio", "abs_mag_1450", "abs_mag_i_z2"}, optional
        By default the first of these that the table has.
    ax : matplotlib.axes.Axes, optional
    """
    rows = as_arrow(table)
    held = [name for name in LUMINOSITY_AXES if name in rows.schema.names]
    if (name := quantity or next(iter(held), "luminosity")) not in held:
        raise AgnzError(f"the result has no {name}; predict it with {option('luminosity', True)}")
    has_known = "z_source" in rows.schema.names
    is_known = _is_known(rows["z_source"] if has_known else None, len(rows))
    z = floats(rows["z_best" if has_known else "z_median"])
    value, low, high = (floats(rows[name + end]) for end in ("", "_lo68", "_hi68"))
    classes = np.asarray(rows["best_class"]).astype(str)
    is_radio = name == "log_l_radio"
    usable = is_redshift(z) & np.isfinite(value) & (classes != "star" if is_radio else classes == "qso")
    if not usable.any():
        raise AgnzError(f"no row has a value of {name} to draw")
    ax, fade = prepare(ax, "Redshift", LUMINOSITY_AXES[name][0]), np.clip(12 / usable.sum() ** 0.4, 0.15, 1)
    for own, shade, label in (usable & ~is_known, ORANGE, "Photometric"), (usable & is_known, BLUE, "Known"):
        if own.any():
            ax.scatter(z[own], value[own], s=6, color=shade, alpha=fade, linewidths=0, rasterized=True)
            some = np.flatnonzero(own)[:: -(-own.sum() // 30)]
            bars, label = [(value - low)[some], (high - value)[some]], f"{label} redshift: {own.sum():,}"
            ax.errorbar(
                z[some],
                value[some],
                bars,
                fmt="o",
                ms=3.5,
                lw=0.5,
                mew=0.5,
                color=INK,
                mfc=shade,
                label=label,
            )
    ax.yaxis.set_inverted(not is_radio)
    _log_redshift(ax)
    legend(ax, loc="upper left")
    return ax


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
    xlabel, per = LUMINOSITY_AXES[result.quantity]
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
