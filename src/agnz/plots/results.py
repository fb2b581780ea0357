"""The figure of each kind of result, as the commands' `--figure` draws it."""

from typing import Any

from matplotlib.figure import Figure

from agnz.analysis import (
    Comparison,
    Evaluation,
    LuminosityFunction,
    RedshiftDistribution,
    Selection,
    SelectionFunction,
)
from agnz.core.errors import AgnzError
from agnz.crossmatch import MatchResult
from agnz.plots import matching, performance, sample
from agnz.plots.style import panels


def figure_of(result: Any) -> Figure:
    """Draw a whole result, on a figure that pyplot does not know of.

    Parameters
    ----------
    result
        From `evaluate`, `compare`, `nz`, `select`, `completeness`, `lf`, `match` or `adapt`.

    Examples
    --------
    >>> len(figure_of(agnz.nz(agnz.simulate("radio", 100), "radio")).axes)
    1
    """
    # An adapted model is drawn as the comparison of its scores before and after.
    match getattr(getattr(result, "adaptation", result), "comparison", result):
        case Evaluation() | Comparison() as scores:
            return performance.evaluation_figure(scores)
        case LuminosityFunction():
            return sample.luminosity_function_figure(result)
        case MatchResult():
            return matching.match_figure(result)
        case Selection():
            figure, axes = panels(2)
            for ax, against in zip(axes, ("density", "purity"), strict=True):
                performance.completeness(result, against=against, ax=ax)
        case RedshiftDistribution():
            figure, (ax,) = panels()
            sample.nz(result, ax=ax)
        case SelectionFunction():
            figure, (ax,) = panels()
            sample.selection_function(result, ax=ax)
        case _:
            raise AgnzError(f"there is no figure of a {type(result).__name__}; give an analysis's result")
    return figure
