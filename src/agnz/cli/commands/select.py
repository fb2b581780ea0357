"""`agnz select`."""

from typing import Annotated, Any

import typer

from agnz.cli import analysis, options
from agnz.cli.console import say, warn
from agnz.cli.options import option
from agnz.core.errors import AgnzError


def _parse_limits(pairs: list[str]) -> dict[str, float]:
    try:
        return {
            band: float(limit)
            for band, limit in (pair.split("=") for pair in ",".join(pairs).split(",") if pair)
        }
    except ValueError:
        raise AgnzError(f"--brighter-than takes BAND=MAGNITUDE, such as g=21.5, not {pairs[0]!r}") from None


@analysis.analysis_command
def command(
    source: analysis.Input,
    output: options.Output = None,
    of_class: Annotated[
        str | None, option("--class", "CLASS", "The class wanted; qso for quasar models.")
    ] = None,
    z_range: Annotated[
        str | None, option("--z-range", "Z,Z", "The redshifts wanted: 2.2,3.5 or 2,inf.")
    ] = None,
    min_probability: Annotated[
        float | None, option("--min-probability", "P", "Keep the rows above this; 0.5 by default.")
    ] = None,
    count: Annotated[int | None, option("--count", "N", "Keep the N most probable rows.")] = None,
    density: Annotated[
        float | None, option("--density", "N", "Keep N rows per square degree of --area.")
    ] = None,
    area: Annotated[float | None, option("--area", "DEG2", "The area that the catalogue covers.")] = None,
    brighter_than: Annotated[
        list[str] | None, option("--brighter-than", "BAND=MAG", "A dereddened magnitude cut, such as g=21.5.")
    ] = None,
    keep_extended: Annotated[
        bool, typer.Option("--keep-extended", help="Keep rows flagged EXTENDED.")
    ] = False,
    quasar_catalogue: Annotated[
        bool,
        typer.Option("--quasar-catalogue", help="P(quasar) > 0.2, with the columns of DiPompeo et al. 2015."),
    ] = False,
    target_z: Annotated[
        str | None, option("--target-z", "Z,Z", "Measure completeness on the known targets in this range.")
    ] = None,
    z_column: analysis.ZColumn = None,
    class_column: analysis.ClassColumn = None,
    json: analysis.Json = False,
    figure: analysis.Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """List candidates by class, redshift range or sky density; give completeness where the truth is known."""
    from agnz.analysis import select

    source.check_outputs(output, figure, overwrite=overwrite)
    analysis.check_figure(figure, overwrite=overwrite)
    result = select(
        **source.arguments(reading),
        of_class=of_class,
        z_range=options.parse_numbers(z_range, "--z-range"),
        min_probability=min_probability,
        count=count,
        density=density,
        area=area,
        brighter_than=_parse_limits(brighter_than or []),
        keep_extended=keep_extended,
        quasar_catalogue=quasar_catalogue,
        target_z=options.parse_numbers(target_z, "--target-z"),
        z_column=z_column,
        class_column=class_column,
        output=output,
        overwrite=overwrite,
        rows=False,
    )
    if figure and result.curves:
        from agnz import plots
        from agnz.plots.style import panels, save

        canvas, axes = panels(2)
        for ax, against in zip(axes, ("density", "purity"), strict=True):
            plots.completeness(result, against=against, ax=ax)
        save(canvas, figure, overwrite=overwrite)
    elif figure:
        warn(f"{figure} was not drawn: completeness needs known targets (--class-column, --z-column)")
    analysis.show(result, json=json, stdout=output != "-")
    if output is None:
        say("Add -o FILE to save the candidates.")
