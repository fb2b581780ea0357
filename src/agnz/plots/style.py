"""What the figures share: colours, axes, literal text and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path, check_writable

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#8a8a8a"
PALETTE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY)
_CLASS_COLOURS = {"lerg": RED, "herg": GREEN, "qso": BLUE, "sf": PURPLE, "star": ORANGE, "galaxy": RED}
_LEGEND: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "alignment": "left"}
_LEGEND |= {"edgecolor": "none", "framealpha": 0.7, "columnspacing": 1.2, "handlelength": 1.5}
FORMATS = ("png", "pdf", "svg")


def colour(position: int, class_name: str | None = None) -> str:
    """A class keeps its colour from figure to figure."""
    return _CLASS_COLOURS.get(class_name or "", PALETTE[position % len(PALETTE)])


def literal(text: object) -> str:
    """Users' text as Matplotlib must be given it to draw it as it stands, not as mathematics."""
    return "".join(char if char.isprintable() else " " for char in str(text)).replace("$", r"\$")


def class_label(name: str) -> str:
    return literal(name.upper() if name in ("lerg", "herg", "qso", "sf") else name)


def prepare(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Label `ax`, or the axes of a new pyplot figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(5.0, 3.8), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.minorticks_on()
    ax.tick_params(which="both", direction="in", top=True, right=True)
    return ax


def legend(ax: Axes, **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**_LEGEND | options)


def panels(
    columns: int = 1, rows: int = 1, *, size: tuple[float, float] = (5.0, 3.8)
) -> tuple[Figure, Sequence[Axes]]:
    """A figure that pyplot does not know of, so that it needs no display and no closing."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def check_figure_path(path: PathLike, *, overwrite: bool) -> str:
    """The format that the suffix names. Call it before any long computation."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise AgnzError(f"cannot draw {path}: a figure's name ends in .png, .pdf or .svg")
    check_writable(path, overwrite=overwrite)
    return kind


def save(figure: Figure, path: PathLike, *, overwrite: bool = False, dpi: int = 150) -> None:
    kind = check_figure_path(path, overwrite=overwrite)
    with atomic_path(path, overwrite=overwrite) as draft:
        figure.savefig(draft, format=kind, dpi=dpi)
