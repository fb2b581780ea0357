"""Redshifts of a sample: against magnitude, against the truth, and their distribution."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FormatStrFormatter
from numpy.typing import ArrayLike

from agnz.analysis import OUTLIER, RedshiftDistribution
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.models.base import is_redshift
from agnz.plots.style import BLUE, GREY, INK, ORANGE, RED, class_label, colour, legend, prepare
from agnz.redshift.base import for_kernel

_CROWD = 3000


def _pairs(z: ArrayLike, other: ArrayLike) -> tuple[Floats, Floats, np.ndarray]:
    first, second = for_kernel(z), for_kernel(other)
    usable = is_redshift(first) & np.isfinite(second)
    if not usable.any():
        raise AgnzError("no row has both a known redshift and a value to draw against it")
    return first[usable], second[usable], usable


def magnitude_redshift(
    z: ArrayLike,
    magnitude: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    band: str = "W1",
    ax: Axes | None = None,
) -> Axes:
    """Magnitude against redshift, with a quadratic in log10 z fitted to each class of ten rows or more."""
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
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    legend(ax, loc="lower right", title=r"$x = \log_{10} z$", title_fontsize="small")
    return ax


def photoz(z_spec: ArrayLike, z_phot: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Estimated against known redshifts, with the outlier bounds; a density map where they crowd."""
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
    return ax


def nz(result: RedshiftDistribution, *, truth: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """The estimates of `agnz.nz` as densities, with the redshifts in `truth` or else its reference sample."""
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
    ax.stairs(result.stacked / widths, edges, color=RED, linewidth=1.4, label="Stacked $p(z)$")
    ax.stairs(result.medians / widths, edges, color=ORANGE, linewidth=1, linestyle="--", label="Medians")
    last = max(np.searchsorted(np.cumsum(shares), 0.997 * shares.sum()) for shares in shown)
    ax.set_xlim(edges[0], edges[min(last + 1, len(widths))])
    ax.set_ylim(bottom=0)
    legend(ax)
    return ax
