"""`agnz nz`."""

from pathlib import Path
from typing import Annotated, Any

from agnz.cli import analysis, options
from agnz.cli.options import option


@analysis.analysis_command
def command(
    source: analysis.Input,
    bins: Annotated[
        str | None, option("--bins", "N|Z,Z,...", "A number of equal bins, or their edges.")
    ] = None,
    z_edges: options.ZEdges = None,
    flux_cuts: Annotated[
        str | None, option("--flux-cuts", "MJY,...", "Also count above these radio fluxes; 20,50 by default.")
    ] = None,
    flux_column: Annotated[
        str | None,
        option("--flux-column", "COLUMN[:UNIT]", "The flux to cut on; that at 1.4 GHz by default."),
    ] = None,
    weight: analysis.Weight = None,
    include: analysis.Include = None,
    pure: analysis.Pure = False,
    reference: Annotated[
        Path | None, option("--reference", "FILE", "Known redshifts to compare with, by a KS test.")
    ] = None,
    reference_column: Annotated[
        str | None, option("--reference-column", "COLUMN", "Their column; z_spec or z by default.")
    ] = None,
    reference_z_max: Annotated[
        float | None, option("--reference-z-max", "Z", "Compare only below this redshift.")
    ] = None,
    json: analysis.Json = False,
    output: Annotated[
        str | None, analysis.output_option("Save the bins as a table, or everything as .json.")
    ] = None,
    figure: analysis.Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Estimate a sample's redshift distribution, and its counts by class, redshift and flux."""
    from agnz.analysis import nz
    from agnz.catalogue import output_format, write_table

    source.check_outputs(output, figure, overwrite=overwrite, also_read=reference)
    analysis.check_figure(figure, overwrite=overwrite)
    if output and not analysis.is_json(output):
        output_format(output)
    result = nz(
        **source.arguments(reading),
        bins=int(bins) if bins and bins.strip().isdecimal() else options.parse_numbers(bins, "--bins"),
        z_edges=options.parse_numbers(z_edges, "--z-edges"),
        flux_cuts=options.parse_numbers(flux_cuts, "--flux-cuts"),
        flux_column=flux_column,
        weight=weight,
        include=options.parse_names(include) or (),
        pure=pure,
        reference=reference,
        reference_column=reference_column,
        reference_z_max=reference_z_max,
    )
    if figure:
        from agnz import plots
        from agnz.plots.style import panels, save

        canvas, (ax,) = panels()
        plots.nz(result, ax=ax)
        save(canvas, figure, overwrite=overwrite)
    if output and analysis.is_json(output):
        analysis.save_json(result, output, overwrite=overwrite)
    elif output:
        meta = {"model": result.model, "sources": result.sources, "census": vars(result.census)}
        write_table(result.to_arrow(), output, overwrite=overwrite, meta=meta)
    analysis.show(result, json=json, stdout=output != "-")
