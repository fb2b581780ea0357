"""`agnz match`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import masking, options
from agnz.cli.console import progress, say, show_table, warn
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from agnz.crossmatch import MatchResult


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def _number_or_columns(text: str | None) -> float | str | list[str] | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return options.parse_names(text) if text and "," in text else text


def _parse_depth(text: str | None) -> dict[str, float] | None:
    try:
        pairs = [pair.split("=") for pair in options.parse_names(text) or []]
        return {band.strip(): float(depth) for band, depth in pairs} or None
    except ValueError:
        raise AgnzError(f"--depth takes pairs such as w1=16.9,w2=15.9, not {text!r}") from None


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"


def _report(result: MatchResult) -> None:
    show_table(["", ""], result.reading.items(), title="Read")
    settings = result.settings
    title = f"Likelihood-ratio match, probability at least {settings['min_probability']}"
    if settings["method"] == "nearest":
        title = f"Nearest source within {settings['radius']:g} arcsec"
    rows = [
        (label, f"{q.n_sources:,}", f"{q.n_matched:,}", _percent(q.reliability), _percent(q.completeness))
        for label, q in result.quality.items()
    ]
    show_table(
        ["sources", "rows", "matched", "reliability", "completeness"], rows, title=f"{title} (estimates)"
    )
    if result.quality["all"].n_matched:
        curve = result.curves["all"]
        at = curve.radius.searchsorted(curve.suggested_radius)
        say(
            f"Suggested radius for a nearest-neighbour match: {curve.suggested_radius:g} arcsec "
            f"(reliability {_percent(curve.reliability[at])}, "
            f"completeness {_percent(curve.completeness[at])})"
        )
    if counts := [
        f"{count:,} {name.replace('_', ' ')}" for name, count in result.flag_counts.items() if count
    ]:
        say(f"Flags: {', '.join(counts)}")
    for note in result.notes:
        warn(note)


def command(
    catalogue: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Radio sources, or any positions.")
    ],
    against: Annotated[
        str,
        _option(
            "REFERENCE",
            "A file or directory; or allwise, catwise, allwise-cds, catwise-cds or a TAP address, "
            "to which the positions are then uploaded.",
        ),
    ],
    output: options.Output = None,
    method: Annotated[
        str | None, _option("likelihood|nearest", "Likelihood, unless --radius is given.")
    ] = None,
    radius: Annotated[float | None, _option("ARCSEC", "Take the nearest source within this radius.")] = None,
    min_probability: Annotated[float | None, _option("P", "The least that counts as a match; 0.5.")] = None,
    min_snr: Annotated[float | None, _option("S/N", "Reject counterparts below this in --snr-bands.")] = None,
    snr_bands: Annotated[str | None, _option("BAND,...", "The bands of --min-snr; w1,w2,w3.")] = None,
    figure: Annotated[Path | None, _option("FILE", "Draw separations, reliability and completeness.")] = None,
    curves: Annotated[Path | None, _option("FILE", "Write those curves as a table.")] = None,
    hdu: Annotated[str | None, _option("N|NAME", "The input's FITS extension.")] = None,
    ra: masking.RaColumn = None,
    dec: masking.DecColumn = None,
    position_error: Annotated[
        str | None, _option("ARCSEC|COLUMN[,COLUMN]", "The 1-sigma error along each axis.")
    ] = None,
    error_unit: Annotated[str | None, _option("UNIT", "Of the error columns: arcsec, deg, s, ...")] = None,
    size: Annotated[
        str | None, _option("ARCSEC|COLUMN", "Deconvolved major axis; 0 if all are compact.")
    ] = None,
    size_unit: Annotated[str | None, _option("UNIT", "Of the size column.")] = None,
    flux: Annotated[str | None, _option("COLUMN", "The radio flux density.")] = None,
    flux_unit: Annotated[str | None, _option("UNIT", "Of the flux column: mJy, Jy, ...")] = None,
    frequency: Annotated[
        float | None, _option("MHZ", "Of the flux, where the file does not give it.")
    ] = None,
    spectral_index: Annotated[
        float | None, _option("ALPHA", "Scales the flux to 1.4 GHz, with S ~ nu^ALPHA; -0.7.")
    ] = None,
    reference_ra: Annotated[str | None, _option("COLUMN", "The reference's right ascension.")] = None,
    reference_dec: Annotated[str | None, _option("COLUMN", "The reference's declination.")] = None,
    magnitude: Annotated[str | None, _option("COLUMN", "The magnitude that weighs candidates; W1.")] = None,
    keep: Annotated[str | None, _option("COLUMN,...", "The reference's columns to keep; all.")] = None,
    depth: Annotated[str | None, _option("BAND=MAG,...", "Limits for infrared-faint sources.")] = None,
    mask: masking.MaskInside = None,
    mask_outside: masking.MaskOutside = None,
    mask_radius: masking.MaskRadius = None,
    mask_frame: masking.MaskFrame = None,
    table: Annotated[str | None, _option("NAME", "The table at a TAP address.")] = None,
    cache: Annotated[Path | None, _option("DIRECTORY", "Where an archive's answers are kept.")] = None,
    chunk_rows: Annotated[int | None, _option("N", "Positions in each upload; 2000.")] = None,
    timeout: Annotated[float | None, _option("SECONDS", "For each query; 300.")] = None,
    retries: Annotated[int | None, _option("N", "For each query; 4.")] = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Find the WISE counterparts of radio sources, with a probability for each."""
    if output is None:
        raise AgnzError("name the output with -o, such as -o matched.fits")
    from agnz.catalogue import output_format, write_table
    from agnz.core.files import check_writable
    from agnz.crossmatch import match
    from agnz.pipeline.files import check_distinct

    options.start_computing(threads)
    check_distinct([*catalogue, against, *masking.mask_paths(mask, mask_outside)], [output, figure, curves])
    given: dict[str, Any] = {
        "method": method, "radius": radius, "min_probability": min_probability, "min_snr": min_snr,
        "snr_bands": options.parse_names(snr_bands), "hdu": hdu,
        "ra": ra, "dec": dec, "position_error": _number_or_columns(position_error), "error_unit": error_unit,
        "size": _number_or_columns(size), "size_unit": size_unit, "flux": flux, "flux_unit": flux_unit,
        "frequency": frequency, "spectral_index": spectral_index, "reference_ra": reference_ra,
        "reference_dec": reference_dec, "magnitude": magnitude, "keep": options.parse_names(keep),
        "depth": _parse_depth(depth), "table": table, "cache": cache, "chunk_rows": chunk_rows,
        "timeout": timeout, "retries": retries,
    }  # fmt: skip
    masks = masking.load_masks(mask, mask_outside, mask_radius, mask_frame)
    if figure:
        from agnz.plots import matching, style

        style.check_figure_path(figure, overwrite=overwrite)
    for path in [output, *([str(curves)] if curves else [])]:
        output_format(path)
        if path != "-":
            check_writable(path, overwrite=overwrite)

    given = {name: value for name, value in given.items() if value is not None}
    result = match(catalogue, against, masks=masks, progress=progress, **given)
    result.write(output, overwrite=overwrite)
    if curves:
        write_table(result.curve_table(), curves, overwrite=overwrite, meta=result.meta)
    if figure:
        style.save(matching.match_figure(result), figure, overwrite=overwrite)
    _report(result)
    say(f"Wrote {len(result):,} rows to {output}")
