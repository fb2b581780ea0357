"""`agnz absorption`."""

from typing import Annotated, Any

from agnz.cli import analysis, options
from agnz.cli.options import option
from agnz.core.errors import AgnzError


@analysis.analysis_command
def command(
    source: analysis.Input,
    output: options.Output = None,
    line_z: Annotated[float | None, option("--line-z", "Z", "The redshift of an absorption line.")] = None,
    line_column: Annotated[
        str | None, option("--line-column", "COLUMN", "Each source's own line redshift.")
    ] = None,
    z_range: Annotated[
        str | None, option("--z-range", "Z,Z", "The survey's band; 0.4,1 (FLASH) by default.")
    ] = None,
    band_mhz: Annotated[
        str | None, option("--band-mhz", "MHZ,MHZ", "The band, as 21 cm frequencies.")
    ] = None,
    velocity: Annotated[
        float | None,
        option("--velocity", "KM/S", "Gas this close to a source is associated; 3000 by default."),
    ] = None,
    weight: analysis.Weight = None,
    include: analysis.Include = None,
    pure: analysis.Pure = False,
    json: analysis.Json = False,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Give a sample's redshift path for a 21 cm survey, and the chance that a source is behind a line."""
    from agnz.analysis import absorption
    from agnz.analysis.lines import ASSOCIATED_KMS

    if line_z is not None and line_column is not None:
        raise AgnzError("give --line-z or --line-column, not both")
    source.check_outputs(output, overwrite=overwrite)
    result = absorption(
        **source.arguments(reading),
        line=line_column or line_z,
        z_range=options.parse_numbers(z_range, "--z-range"),
        band_mhz=options.parse_numbers(band_mhz, "--band-mhz"),
        velocity=ASSOCIATED_KMS if velocity is None else velocity,
        weight=weight,
        include=options.parse_names(include) or (),
        pure=pure,
        output=output,
        overwrite=overwrite,
        rows=False,
    )
    analysis.show(result, json=json, stdout=output != "-")
