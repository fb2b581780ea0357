"""`agnz report`."""

from typing import Annotated, Any

from agnz.cli import analysis, options
from agnz.cli.console import say
from agnz.core.errors import AgnzError


@analysis.analysis_command
def command(
    source: analysis.Input,
    output: Annotated[str, analysis.output_option("The page to write.")] = "report.html",
    title: Annotated[str | None, options.option("--title", "TEXT", "The page's heading.")] = None,
    id_column: analysis.IdColumn = None,
    z_column: analysis.ZColumn = None,
    class_column: analysis.ClassColumn = None,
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
