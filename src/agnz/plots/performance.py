"""Calibration, classification and selection, from the results of `evaluate` and `select`."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agnz.analysis import COLOUR_CUT, COLOUR_NAME, Comparison, Evaluation, Pit, Selection
from agnz.core.errors import AgnzError
from agnz.plots.style import GREY, class_label, colour, legend, literal, panels, prepare

Evaluated = Evaluation | Comparison


def _models(result: Evaluated) -> Mapping[str, Evaluation]:
    return result.models if isinstance(result, Comparison) else {result.model: result}


def _pits(result: Evaluated) -> dict[str, Pit]:
    pits = {literal(name): each.pit for name, each in _models(result).items() if each.pit}
    if not pits:
        raise AgnzError("this figure needs known redshifts and p(z); add --pdf or --model")
    return pits


def _unit_square(ax: Axes, place: str) -> Axes:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    legend(ax, loc=place)
    return ax


def pit(result: Evaluated, *, ax: Axes | None = None) -> Axes:
    """Draw the histogram of the PIT: flat if calibrated, U-shaped if p(z) is too narrow, sloped if biased.

    Parameters
    ----------
    result : Evaluation or Comparison
        From `agnz.evaluate` or `agnz.compare`.
    ax : matplotlib.axes.Axes, optional
    """
    pits = _pits(result)
    ax = prepare(ax, "PIT: $P(z < z_\\mathrm{spec})$", "Density")
    for position, (name, each) in enumerate(pits.items()):
        counts = each.counts.reshape(20, -1).sum(axis=1)
        ax.stairs(
            counts / counts.mean(), np.linspace(0, 1, 21), color=colour(position), linewidth=1.6, label=name
        )
    spread = 2 * np.sqrt(0.95 / counts.mean())
    ax.axhspan(1 - spread, 1 + spread, color=GREY, alpha=0.2, linewidth=0, label="Calibrated, 95%")
    ax.set(xlim=(0, 1), ylim=(0, max(2, 1.15 * ax.get_ylim()[1])))
    legend(ax, loc="upper center")
    return ax


def coverage(result: Evaluated, *, ax: Axes | None = None) -> Axes:
    """Draw the share of true redshifts inside each central interval, against the share that it claims.

    Parameters
    ----------
    result : Evaluation or Comparison
        From `agnz.evaluate` or `agnz.compare`.
    ax : matplotlib.axes.Axes, optional
    """
    pits = _pits(result)
    ax = prepare(ax, "Probability in the central interval", "Share of true redshifts inside")
    for position, (name, each) in enumerate(pits.items()):
        lower, upper = np.split(each.counts, 2)
        inside = np.append(0, np.cumsum(lower[::-1] + upper)) / each.counts.sum()
        ax.plot(np.linspace(0, 1, len(inside)), inside, color=colour(position), label=name)
    return _unit_square(ax, "upper left")


def roc(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of each class against the rest.

    Parameters
    ----------
    result : Evaluation
    ax : matplotlib.axes.Axes, optional
    """
    ax = prepare(ax, "Share of others selected", "Share of members selected")
    for position, (name, scores) in enumerate(result.classes.items()):
        if curve := scores.roc:
            label = f"{class_label(name)}, area {scores.auc.value:.3f}"
            ax.plot(
                curve.false_positive_rate, curve.true_positive_rate, color=colour(position, name), label=label
            )
    return _unit_square(ax, "lower right")


def reliability(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the share of members against the predicted probability, in tenths that hold ten rows or more.

    Parameters
    ----------
    result : Evaluation
    ax : matplotlib.axes.Axes, optional
    """
    ax = prepare(ax, "Predicted probability", "Share that are members")
    for position, (name, scores) in enumerate(result.classes.items()):
        if (bins := scores.reliability) and (full := bins.count >= 10).any():
            predicted, observed = bins.predicted[full], bins.observed[full]
            error = np.sqrt(observed * (1 - observed) / bins.count[full])
            shade = colour(position, name)
            ax.errorbar(
                predicted, observed, error, fmt="o-", ms=3, lw=1, color=shade, label=class_label(name)
            )
    return _unit_square(ax, "upper left")


def can_draw(result: Evaluation) -> bool:
    return result.pit is not None or any(scores.roc for scores in result.classes.values())


def evaluation_figure(result: Evaluated) -> Figure:
    """The PIT and coverage, then each model's ROC and reliability: whichever the result can give."""
    classified = {
        name: each for name, each in _models(result).items() if any(s.roc for s in each.classes.values())
    }
    calibrated = any(each.pit for each in _models(result).values())
    if not any(map(can_draw, _models(result).values())):
        raise AgnzError("nothing to draw: that needs p(z) with known redshifts, or two known classes")
    figure, axes = panels(2, calibrated + len(classified), size=(4.6, 3.6))
    if calibrated:
        pit(result, ax=axes[0])
        coverage(result, ax=axes[1])
    for row, (name, each) in enumerate(classified.items(), start=calibrated):
        roc(each, ax=axes[2 * row]).set_title(literal(name), fontsize="medium")
        reliability(each, ax=axes[2 * row + 1]).set_title(literal(name), fontsize="medium")
    return figure


def completeness(selection: Selection, *, against: str = "density", ax: Axes | None = None) -> Axes:
    """Draw a selection's completeness as its threshold varies.

    Parameters
    ----------
    selection : Selection
        From `agnz.select`, on rows whose truth is known.
    against : {"density", "purity"}
        Without an area, the density is the number selected.
    ax : matplotlib.axes.Axes, optional
    """
    if against not in ("density", "purity"):
        raise AgnzError(f"completeness is drawn against density or purity, not {against!r}")
    if not selection.curves:
        raise AgnzError("completeness needs known targets: name the truth with --class-column and --z-column")
    amount = "Candidates per square degree" if selection.area else "Candidates"
    ax = prepare(ax, "Purity" if against == "purity" else amount, "Completeness")
    for position, (name, curve) in enumerate(selection.curves.items()):
        x = curve.purity if against == "purity" else curve.selected / (selection.area or 1)
        is_colour, shade = name == COLOUR_NAME, colour(position)
        ax.plot(x, curve.completeness, color=shade, label=literal(name))
        at = curve.index(COLOUR_CUT if is_colour else selection.threshold)
        label = f"Cut at {curve.threshold[at]:g}"
        ax.plot(x[at], curve.completeness[at], "^" if is_colour else "s", color=shade, label=label)
    ax.set_ylim(0, 1.02)
    legend(ax)
    return ax
