"""`agnz mask`."""

from collections import Counter
from typing import Annotated

import typer

from agnz.cli import masking, options
from agnz.cli.console import progress, say, show_table
from agnz.core.errors import AgnzError


def command(
    catalogue: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Any catalogue with positions.")],
    output: options.Output = None,
    mask: masking.MaskInside = None,
    mask_outside: masking.MaskOutside = None,
    mask_radius: masking.MaskRadius = None,
    mask_frame: masking.MaskFrame = None,
    ra: masking.RaColumn = None,
    dec: masking.DecColumn = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Flag the rows of a catalogue that lie in sky masks."""
    if output is None or not (mask or mask_outside):
        raise AgnzError("give a mask and an output, as in: --mask bright_star=stars.csv -o flagged.fits")
    import pyarrow as pa
    import pyarrow.compute as pc

    from agnz.catalogue import append_columns, open_catalogue, open_writer
    from agnz.core.threads import ordered_map
    from agnz.crossmatch.coordinates import find_positions
    from agnz.crossmatch.masks import mask_columns
    from agnz.crossmatch.reference import CHUNK_ROWS, SAMPLE_ROWS
    from agnz.pipeline.files import check_distinct

    options.start_computing(threads)
    source = open_catalogue(catalogue)
    check_distinct([*source.paths, *masking.mask_paths(mask, mask_outside)], [output])
    positions = find_positions(source.schema, ra, dec)
    positions.check(source.head(SAMPLE_ROWS))
    masks = masking.load_masks(mask, mask_outside, mask_radius, mask_frame)

    def flag(chunk: pa.Table) -> pa.Table:
        return append_columns(chunk, mask_columns(masks, *positions.read(chunk))[0])

    counts, n_rows = Counter[str](), 0
    with (
        open_writer(output, overwrite=overwrite, meta=source.meta) as writer,
        progress("Masking", source.n_rows) as advance,
    ):
        for chunk in ordered_map(flag, source.chunks(CHUNK_ROWS)):
            writer.write(chunk)
            counts.update({name: pc.sum(chunk[name]).as_py() or 0 for name in masks})
            n_rows += len(chunk)
            advance(len(chunk))
    show_table(
        ["column", "rows", "meaning"], [(n, f"{counts[n]:,}", m.description) for n, m in masks.items()]
    )
    say(f"Wrote {n_rows:,} rows to {output}, judged by their {positions.ra} and {positions.dec}")
