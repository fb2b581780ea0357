"""`agnz plot` and `agnz report`."""

from typing import Annotated, Any

from agnz.cli import analyse, options
from agnz.cli.console import say
from agnz.cli.options import with_value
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


@analyse.analysis_command
def plot_command(
    source: analyse.Input,
    output: Annotated[
        str, analyse.output_option("A directory for the sources' figures, or one figure's file.")
    ],
    kind: Annotated[
        str,
        with_value(
            "--kind", "KIND", "sources, bands; or one figure: colours, magnitudes, draws, locus, photoz."
        ),
    ] = "sources",
    rows: Annotated[
        str | None,
        with_value("--rows", "N,N|A:B", "The sources to draw, from 0; all by default, if 100 or fewer."),
    ] = None,
    format: Annotated[str, with_value("--format", "png|pdf|svg", "Of the figures in a directory.")] = "png",
    plane: Annotated[
        str | None, with_value("--plane", "X,Y", "For draws and locus: such as g-r,r-i or w1,w1-w2.")
    ] = None,
    id_column: analyse.IdColumn = None,
    z_column: analyse.ZColumn = None,
    class_column: analyse.ClassColumn = None,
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


@analyse.analysis_command
def report_command(
    source: analyse.Input,
    output: Annotated[str, analyse.output_option("The page to write.")] = "report.html",
    title: Annotated[str | None, options.with_value("--title", "TEXT", "The page's heading.")] = None,
    id_column: analyse.IdColumn = None,
    z_column: analyse.ZColumn = None,
    class_column: analyse.ClassColumn = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Write one self-contained HTML page: what was read, flags, classes, N(z), evaluation and sources."""
    if not output.lower().endswith((".html", ".htm")):
        raise AgnzError(f"a report is a web page, so {output} must end in .html")
    source.check_outputs(output, overwrite=overwrite)

    from agnz.plots import report

    columns = {"id_column": id_column, "z_column": z_column, "class_column": class_column}
    report(output=output, title=title, overwrite=overwrite, **columns, **source.arguments(reading))
    say(f"Wrote {output}.")
