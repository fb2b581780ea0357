"""`agnz plot`."""

from typing import Annotated, Any

from agnz.cli import analysis, options
from agnz.cli.console import say
from agnz.cli.options import option
from agnz.core.errors import AgnzError


def _parse_rows(text: str | None) -> list[int] | range | None:
    try:
        if text is not None and ":" in text:
            return range(*map(int, text.split(":", 1)))
        return None if text is None else [int(row) for row in text.split(",")]
    except ValueError:
        raise AgnzError(
            f"--rows takes row numbers such as 0,5,7 or a range such as 0:20, not {text!r}"
        ) from None


@analysis.analysis_command
def command(
    source: analysis.Input,
    output: Annotated[
        str, analysis.output_option("A directory for the sources' figures, or one figure's file.")
    ],
    kind: Annotated[
        str,
        option("--kind", "KIND", "sources, bands; or one figure: colours, magnitudes, draws, locus, photoz."),
    ] = "sources",
    rows: Annotated[
        str | None,
        option("--rows", "N,N|A:B", "The sources to draw, from 0; all by default, if 100 or fewer."),
    ] = None,
    format: Annotated[str, option("--format", "png|pdf|svg", "Of the figures in a directory.")] = "png",
    plane: Annotated[
        str | None, option("--plane", "X,Y", "For draws and locus: such as g-r,r-i or w1,w1-w2.")
    ] = None,
    id_column: analysis.IdColumn = None,
    z_column: analysis.ZColumn = None,
    class_column: analysis.ClassColumn = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Draw each source's p(z) and colours, or one figure of the whole sample."""
    from agnz.plots.files import SOURCE_KINDS, plot_sample, plot_sources

    common: dict[str, Any] = {
        "output": output,
        "kind": kind.lower(),
        "z_column": z_column,
        "overwrite": overwrite,
    }
    if kind.lower() in SOURCE_KINDS:
        wanted: dict[str, Any] = {"rows": _parse_rows(rows), "format": format.lower(), "id_column": id_column}
        written = plot_sources(**source.arguments(reading), **common, **wanted)
        say(f"Wrote {len(written):,} figure{'s' * (len(written) != 1)} to {output}.")
        return
    if rows is not None:
        raise AgnzError(f"--rows is for --kind {' and '.join(SOURCE_KINDS)}")
    plot_sample(
        **source.arguments(reading), **common, plane=options.parse_names(plane), class_column=class_column
    )
    say(f"Wrote {output}.")
