"""`agnz plot` and `agnz report`."""

from typing import Annotated, Any

from agnz.cli import analyse, options
from agnz.cli.console import say
from agnz.cli.options import with_value
from agnz.core.errors import AgnzError

_SOURCE_KINDS = ("sources", "photometry", "bands")
_PLANE_KINDS = ("colours", "draws", "locus")
_SAMPLE_KINDS = (*_PLANE_KINDS, "magnitudes", "photoz", "known", "luminosities")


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
            "--kind", "KIND", f"{', '.join(_SOURCE_KINDS)}; or one figure: {', '.join(_SAMPLE_KINDS)}."
        ),
    ] = "sources",
    rows: Annotated[
        str | None,
        with_value("--rows", "N,N|A:B", "The sources to draw, from 0; all by default, if 100 or fewer."),
    ] = None,
    format: Annotated[
        str | None, with_value("--format", "png|pdf|svg", "Of the figures in a directory; png by default.")
    ] = None,
    plane: Annotated[
        str | None, with_value("--plane", "X,Y", "For colours, draws and locus: such as g-r,r-i or w1,w1-w2.")
    ] = None,
    id_column: analyse.IdColumn = None,
    z_column: analyse.ZColumn = None,
    class_column: analyse.ClassColumn = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Draw each source's p(z), colours or photometry, or one figure of the whole sample."""
    if (kind := kind.lower()) not in _SOURCE_KINDS + _SAMPLE_KINDS:
        raise AgnzError(f"--kind is one of {', '.join(_SOURCE_KINDS + _SAMPLE_KINDS)}; not {kind!r}")
    for flag, given, kinds in (
        ("--rows", rows, _SOURCE_KINDS),
        ("--format", format, _SOURCE_KINDS),
        ("--id-column", id_column, _SOURCE_KINDS),
        ("--plane", plane, _PLANE_KINDS),
    ):
        if given is not None and kind not in kinds:
            raise AgnzError(f"{flag} is for --kind {', '.join(kinds)}")

    from agnz.analysis import Run, Truth
    from agnz.plots.files import plot_sample, plot_sources

    arguments = source.arguments(reading)
    if kind == "luminosities" and arguments["model"]:
        arguments["luminosity"] = True
    run = Run(**arguments)
    truth = Truth(run, z_column, class_column)
    if kind in _SAMPLE_KINDS:
        plot_sample(run, truth, output, kind=kind, plane=options.parse_names(plane), overwrite=overwrite)
        for note in run.notes if kind == "luminosities" else ():
            say(note)
        say(f"Wrote {output}.")
        return
    written = plot_sources(
        run,
        truth,
        output,
        kind=kind,
        rows=_parse_rows(rows),
        format=(format or "png").lower(),
        id_column=id_column,
        overwrite=overwrite,
    )
    say(f"Wrote {len(written):,} figure{'s' * (len(written) != 1)} to {output}.")


@analyse.analysis_command
def report_command(
    source: analyse.Input,
    output: Annotated[str, analyse.output_option("The page to write.")] = "report.html",
    title: Annotated[str | None, options.with_value("--title", "TEXT", "The page's heading.")] = None,
    of_class: Annotated[
        str | None, with_value("--class", "CLASS,...", "Select and rank these classes: qso, or lerg,herg.")
    ] = None,
    z_range: Annotated[
        str | None, with_value("--z-range", "Z,Z", "Select and rank these redshifts: 2.2,3.5 or 2,inf.")
    ] = None,
    min_probability: Annotated[
        float | None, with_value("--min-probability", "P", "Select the rows above this; 0.5 by default.")
    ] = None,
    count: Annotated[int, with_value("--count", "N", "List the best N sources.")] = 20_000,
    pure: analyse.Pure = False,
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

    report(
        output=output,
        title=title,
        of_class=of_class,
        z_range=options.parse_numbers(z_range, "--z-range"),
        min_probability=min_probability,
        count=count,
        pure=pure,
        id_column=id_column,
        z_column=z_column,
        class_column=class_column,
        overwrite=overwrite,
        **source.arguments(reading),
    )
    say(f"Wrote {output}.")
