"""How a nearest-neighbour match fares against its radius."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agnz.core.errors import AgnzError
from agnz.crossmatch import MatchResult, RadiusCurve
from agnz.plots.style import BLUE, GREY, INK, RED, legend, panels, prepare

_STEPS_IN_BIN = 5


def _curve(result: MatchResult, sources: str) -> RadiusCurve:
    if sources not in result.curves:
        raise AgnzError(f"this match has curves for {', '.join(result.curves)}, not for {sources!r}")
    return result.curves[sources]


def _mark_suggestion(ax: Axes, curve: RadiusCurve) -> None:
    radius = curve.suggested_radius
    ax.axvline(radius, color=INK, linestyle=":", linewidth=1, label=f"Suggested radius, {radius:g} arcsec")
    ax.set_xlim(0, curve.radius[-1])


def match_separations(result: MatchResult, *, sources: str = "all", ax: Axes | None = None) -> Axes:
    """Draw the distances to the nearest source from real and displaced positions.

    Parameters
    ----------
    result : MatchResult
    sources : str
        A key of `result.curves`.
    ax : matplotlib.axes.Axes, optional
    """
    curve = _curve(result, sources)
    ax = prepare(ax, "Separation (arcsec)", "Matches per bin")
    edges = np.linspace(0, curve.radius[-1], len(curve.radius) // _STEPS_IN_BIN + 1)
    for total, shade, label in (curve.matched, BLUE, "Real positions"), (curve.displaced, GREY, "Displaced"):
        counts = np.diff(np.interp(edges, np.append(0, curve.radius), np.append(0, total)))
        ax.stairs(counts, edges, color=shade, linewidth=1.5, label=label)
    _mark_suggestion(ax, curve)
    legend(ax, loc="upper right")
    return ax


def match_quality(result: MatchResult, *, sources: str = "all", ax: Axes | None = None) -> Axes:
    """Draw reliability and completeness against radius, beside those of a likelihood-ratio match.

    Parameters
    ----------
    result : MatchResult
    sources : str
        A key of `result.curves`.
    ax : matplotlib.axes.Axes, optional
    """
    curve = _curve(result, sources)
    ax = prepare(ax, "Radius (arcsec)", "Fraction")
    ax.plot(curve.radius, curve.reliability, color=BLUE, label="Reliability")
    ax.plot(curve.radius, curve.completeness, color=RED, label="Completeness")
    if result.settings["method"] == "likelihood":
        quality = result.quality[sources]
        for share, shade in (quality.reliability, BLUE), (quality.completeness, RED):
            ax.axhline(share, color=shade, linestyle="--", linewidth=0.8)
        ax.plot([], [], color=GREY, linestyle="--", linewidth=0.8, label="Likelihood ratio")
    _mark_suggestion(ax, curve)
    ax.set_ylim(0, 1.03)
    legend(ax, loc="lower right")
    return ax


def match_figure(result: MatchResult) -> Figure:
    """Both panels, in a row for all the sources and, where they differ, one for each kind."""
    groups = list(result.curves) if len(result.curves) > 2 else ["all"]
    figure, axes = panels(2, len(groups), size=(5.0, 3.4))
    for sources, left, right in zip(groups, axes[::2], axes[1::2], strict=True):
        match_separations(result, sources=sources, ax=left)
        match_quality(result, sources=sources, ax=right)
        left.set_title(f"{sources.capitalize()}: {result.quality[sources].n_sources:,} sources", loc="left")
    return figure
