"""`agnz simulate`."""

from typing import Annotated

import typer

from agnz.cli import options
from agnz.cli.console import progress, say
from agnz.core.errors import AgnzError


def simulate_command(
    model: options.ModelName = None,
    output: options.Output = None,
    rows: Annotated[int, typer.Option("--rows", "-n", metavar="N", help="How many sources.")] = 1000,
    bands: Annotated[
        str | None, typer.Option("--bands", metavar="A,B,...", help="The bands to write; all by default.")
    ] = None,
    noise: Annotated[
        float,
        typer.Option("--noise", metavar="FACTOR", help="Errors, in units of each survey's typical ones."),
    ] = 1.0,
    seed: Annotated[int, typer.Option("--seed", metavar="N", help="The same seed gives the same rows.")] = 0,
    class_fractions: options.ClassFractions = None,
    redshift_prior: options.RedshiftPrior = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a noisy catalogue from a model, with each source's true redshift and class."""
    if output is None:
        raise AgnzError("say where the catalogue goes: -o FILE, or -o - for CSV on standard output")
    options.start_computing(None)

    from pathlib import Path

    from agnz.catalogue import open_writer
    from agnz.models.simulate import simulated_chunks
    from agnz.pipeline.files import check_distinct

    check_distinct([file for file in (model, redshift_prior) if file and Path(file).exists()], [output])
    chosen = options.load_model(model, redshift_prior=redshift_prior)
    fractions = options.parse_fractions(class_fractions)
    chunks = simulated_chunks(
        chosen, rows, seed=seed, bands=options.parse_names(bands), noise=noise, class_fractions=fractions
    )
    meta = {
        "simulated": True,
        "model": chosen.identity(),
        "seed": seed,
        "noise": noise,
        "class_fractions": fractions,
    }
    with (
        open_writer(output, overwrite=overwrite, meta=meta) as writer,
        progress("Simulating", rows) as advance,
    ):
        for chunk in chunks:
            writer.write(chunk)
            advance(len(chunk))
    say(f"Wrote {rows:,} simulated rows to {output}.")
