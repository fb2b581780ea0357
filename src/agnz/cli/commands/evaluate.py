"""`agnz evaluate`."""

from typing import Annotated, Any

from agnz.cli import analysis, options
from agnz.cli.options import option
from agnz.core.errors import AgnzError


def _parse_groupings(texts: list[str]) -> dict[str, list[float] | None]:
    groupings: dict[str, list[float] | None] = {}
    for text in texts:
        names, has_edges, edges = text.partition("=")
        for name in [names.strip()] if has_edges else options.parse_names(names) or []:
            groupings[name] = options.parse_numbers(edges, "--by") if has_edges else None
    return groupings


@analysis.analysis_command
def command(
    source: analysis.Input,
    z_column: analysis.ZColumn = None,
    class_column: analysis.ClassColumn = None,
    by: Annotated[
        list[str] | None,
        option("--by", "WHAT[=EDGES]", "Split by magnitude, redshift, class, flag, a band or a column."),
    ] = None,
    json: analysis.Json = False,
    output: Annotated[str | None, analysis.output_option("Save the figures as .json.")] = None,
    figure: analysis.Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score predictions against known redshifts and classes. Repeat --model to compare models."""
    if output not in (None, "-") and not analysis.is_json(output):
        raise AgnzError(f"an evaluation is saved as JSON, so {output} must end in .json")
    source.check_outputs(output, figure, overwrite=overwrite)
    analysis.check_figure(figure, overwrite=overwrite)

    from agnz.analysis import Comparison, Evaluation, compare, evaluate

    wanted: dict[str, Any] = {
        "z_column": z_column,
        "class_column": class_column,
        "by": _parse_groupings(by or []),
    }
    result: Evaluation | Comparison
    if len(source.model_names) > 1:
        models = dict(zip(source.model_names, source.models(), strict=True))
        result = compare(source.files, models, pdf=source.pdf, watch=analysis.watch, **wanted, **reading)
    else:
        result = evaluate(**source.arguments(reading), **wanted)
    if figure:
        from agnz.plots.performance import evaluation_figure
        from agnz.plots.style import save

        save(evaluation_figure(result), figure, overwrite=overwrite)
    if output and output != "-":
        analysis.save_json(result, output, overwrite=overwrite)
    analysis.show(result, json=json or output == "-")
