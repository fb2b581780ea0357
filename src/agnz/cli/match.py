"""`agnz match` and `agnz mask`."""

import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.console import progress, say, show_table, warn
from agnz.core.errors import AgnzError, option

if TYPE_CHECKING:
    from agnz.crossmatch import Mask, MatchResult


_MASK_CHUNK_ROWS = 2**16

RaColumn = Annotated[
    str | None, typer.Option("--ra", metavar="COLUMN", help="Right ascension, if it is not recognised.")
]
DecColumn = Annotated[str | None, typer.Option("--dec", metavar="COLUMN", help="Declination, likewise.")]
MaskInside = Annotated[
    list[str] | None,
    typer.Option(
        "--mask",
        metavar="[NAME=]FILE",
        help="Flag rows inside a MOC, a HEALPix map's non-zero pixels, or a table of circles. Repeatable.",
    ),
]
MaskOutside = Annotated[
    list[str] | None,
    typer.Option("--mask-outside", metavar="[NAME=]FILE", help="Flag rows outside a footprint. Repeatable."),
]
MaskRadius = Annotated[
    float | None, typer.Option("--mask-radius", metavar="ARCSEC", help="For circles with no radius column.")
]
MaskFrame = Annotated[
    str | None,
    typer.Option("--mask-frame", metavar="icrs|galactic", help="For HEALPix maps with no COORDSYS."),
]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _number_or_columns(text: str | None) -> float | str | list[str] | None:
    return options.parse_names(text) if text and "," in text else options.number_or_text(text)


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


def match_command(
    catalogue: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Radio sources, or any positions.")
    ],
    against: Annotated[
        list[str],
        _option(
            "REFERENCE",
            "A file or directory; or allwise, catwise, allwise-cds, catwise-cds, legacy, panstarrs, gaia or "
            "a TAP address, to which the positions are then sent. Repeat it to add further surveys.",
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
    ra: RaColumn = None,
    dec: DecColumn = None,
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
    magnitude: Annotated[
        str | None, _option("COLUMN", "The magnitude that weighs candidates; W1, or a red band.")
    ] = None,
    keep: Annotated[str | None, _option("COLUMN,...", "The reference's columns to keep; all.")] = None,
    depth: Annotated[str | None, _option("BAND=MAG,...", "Limits for infrared-faint sources.")] = None,
    mask: MaskInside = None,
    mask_outside: MaskOutside = None,
    mask_radius: MaskRadius = None,
    mask_frame: MaskFrame = None,
    table: Annotated[str | None, _option("NAME", "The table at a TAP address.")] = None,
    cache: Annotated[Path | None, _option("DIRECTORY", "Where an archive's answers are kept.")] = None,
    chunk_rows: Annotated[int | None, _option("N", "Positions in each upload; 2000.")] = None,
    timeout: Annotated[float | None, _option("SECONDS", "For each query; 300.")] = None,
    retries: Annotated[int | None, _option("N", "For each query; 4.")] = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Find the infrared and optical counterparts of radio sources, with a probability for each."""
    if output is None:
        raise AgnzError("name the output with -o, such as -o matched.fits")
    from agnz.catalogue import output_format, write_table
    from agnz.core.files import check_distinct, check_writable
    from agnz.crossmatch import match
    from agnz.crossmatch.archives import names_archive

    options.start_computing(threads)
    check_distinct([*catalogue, *against, *_mask_paths(mask, mask_outside)], [output, figure, curves])
    for_each_reference = _given(
        method=method, radius=radius, min_probability=min_probability, spectral_index=spectral_index,
        progress=progress,
    )  # fmt: skip
    for_archives = _given(cache=cache, chunk_rows=chunk_rows, timeout=timeout, retries=retries)
    # If there is no archive, `match` says that these have no effect.
    for_reference = dict.fromkeys([*filter(names_archive, against)] or against, for_archives)
    for_the_input = _given(
        hdu=hdu, ra=ra, dec=dec, position_error=_number_or_columns(position_error), error_unit=error_unit,
        size=_number_or_columns(size), size_unit=size_unit, flux=flux, flux_unit=flux_unit,
        frequency=frequency,
    )  # fmt: skip
    for_one_reference = _given(
        min_snr=min_snr, snr_bands=options.parse_names(snr_bands), reference_ra=reference_ra,
        reference_dec=reference_dec, magnitude=magnitude, keep=options.parse_names(keep),
        depth=options.parse_named_numbers(depth, "--depth", "pairs such as w1=16.9,w2=15.9"), table=table,
    )  # fmt: skip
    if len(against) > 1 and (singular := [*for_one_reference, *_given(figure=figure, curves=curves)]):
        raise AgnzError(
            f"{option(singular[0])} is for one reference; match one at a time, giving each output to the next"
        )
    masks = _load_masks(mask, mask_outside, mask_radius, mask_frame)
    if figure:
        from agnz.plots import matching, style

        style.check_figure_path(figure, overwrite=overwrite)
    for path in [output, *([str(curves)] if curves else [])]:
        output_format(path)
        if path != "-":
            check_writable(path, overwrite=overwrite)

    for_the_first = for_the_input | for_one_reference | for_reference.get(against[0], {})
    result = match(catalogue, against[0], masks=masks, **for_the_first, **for_each_reference)
    for reference in against[1:]:
        _report(result)
        result = match(result, reference, **for_reference.get(reference, {}), **for_each_reference)
        if not result.settings["chained"]:
            raise AgnzError(
                f"{reference} is of the same survey as an earlier --against; "
                "give one survey's files as a directory, or as a wildcard in quotes"
            )
    result.write(output, overwrite=overwrite)
    if curves:
        write_table(result.curve_table(), curves, overwrite=overwrite, meta=result.meta)
    if figure:
        style.save(matching.match_figure(result), figure, overwrite=overwrite)
    _report(result)
    say(f"Wrote {len(result):,} rows to {output}")


def mask_command(
    catalogue: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Any catalogue with positions.")],
    output: options.Output = None,
    mask: MaskInside = None,
    mask_outside: MaskOutside = None,
    mask_radius: MaskRadius = None,
    mask_frame: MaskFrame = None,
    ra: RaColumn = None,
    dec: DecColumn = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Flag the rows of a catalogue that lie in sky masks."""
    if output is None or not (mask or mask_outside):
        raise AgnzError("give a mask and an output, as in: --mask bright_star=stars.csv -o flagged.fits")
    import pyarrow as pa
    import pyarrow.compute as pc

    from agnz.catalogue import append_columns, open_catalogue, open_writer
    from agnz.core.files import check_distinct
    from agnz.core.threads import ordered_map
    from agnz.crossmatch.masks import mask_columns
    from agnz.photometry.positions import require_positions

    options.start_computing(threads)
    source = open_catalogue(catalogue)
    check_distinct([*source.paths, *_mask_paths(mask, mask_outside)], [output])
    positions = require_positions(source.schema, ra, dec)
    positions.check(source.head(_MASK_CHUNK_ROWS))
    masks = _load_masks(mask, mask_outside, mask_radius, mask_frame)

    def flag(chunk: pa.Table) -> pa.Table:
        return append_columns(chunk, mask_columns(masks, *positions.read(chunk))[0])

    counts, n_rows = Counter[str](), 0
    with (
        open_writer(output, overwrite=overwrite, meta=source.meta) as writer,
        progress("Masking", source.n_rows) as advance,
    ):
        for chunk in ordered_map(flag, source.chunks(_MASK_CHUNK_ROWS)):
            writer.write(chunk)
            counts.update({name: pc.sum(chunk[name]).as_py() or 0 for name in masks})
            n_rows += len(chunk)
            advance(len(chunk))
    show_table(
        ["column", "rows", "meaning"], [(n, f"{counts[n]:,}", m.description) for n, m in masks.items()]
    )
    say(f"Wrote {n_rows:,} rows to {output}, judged by their {positions}")


def _name_and_path(entry: str) -> tuple[str, str]:
    if "=" not in entry or Path(entry).exists():
        return "", entry
    name, _, path = entry.partition("=")
    return name.strip(), path


def _mask_paths(inside: list[str] | None, outside: list[str] | None) -> list[str]:
    return [_name_and_path(entry)[1] for entry in [*(inside or []), *(outside or [])]]


def _load_masks(
    inside: list[str] | None, outside: list[str] | None, radius: float | None, frame: str | None
) -> dict[str, Mask]:
    """The masks by the name of their column, which is the file's own unless one is given."""
    from agnz.crossmatch import read_mask

    if not (inside or outside) and (idle := [*_given(mask_radius=radius, mask_frame=frame)]):
        raise AgnzError(f"{option(idle[0])} has no effect without {option('mask')}")
    masks: dict[str, Mask] = {}
    for entries, is_footprint in (inside, False), (outside, True):
        for entry in entries or []:
            name, path = _name_and_path(entry)
            name = name or ("outside_" if is_footprint else "") + Path(path).name.partition(".")[0]
            if name.lower() in map(str.lower, masks):
                raise AgnzError(f"two masks are called {name}; name each, as in --mask bad_field={path}")
            masks[name] = read_mask(path, outside=is_footprint, radius=radius, frame=frame)
    return masks
