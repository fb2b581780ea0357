"""`agnz train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.console import progress, say, show_table
from agnz.cli.reading import show_reading, with_reading_options
from agnz.core.files import check_writable


@with_reading_options
def train_command(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Catalogues with known redshifts.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    bands: Annotated[
        str | None,
        options.with_value("--bands", "A,B,...", "Bands, or columns of new ones; all recognised by default."),
    ] = None,
    z_column: Annotated[
        str | None, options.with_value("--z-column", "NAME", "The redshifts; z_spec by default.")
    ] = None,
    class_column: Annotated[
        str | None,
        options.with_value("--class-column", "NAME", "The classes, or none; spec_class by default."),
    ] = None,
    weight_column: Annotated[
        str | None, options.with_value("--weight-column", "NAME", "A weight for each row.")
    ] = None,
    weights: Annotated[
        str | None, options.with_value("--weights", "W,W,...", "A weight for each input.")
    ] = None,
    recipe: Annotated[
        str | None,
        options.with_value("--recipe", "FILE", "These options and more as TOML, or xdqsoz for the paper's."),
    ] = None,
    components: Annotated[
        int | None,
        options.with_value("--components", "N", "Gaussians in a fit; by default chosen on held-out rows."),
    ] = None,
    members: Annotated[
        int | None, options.with_value("--members", "N", "Fits to average: 4, or 12 for few rows.")
    ] = None,
    seed: Annotated[
        int | None, options.with_value("--seed", "N", "The same seed gives the same model.")
    ] = None,
    credit: Annotated[
        str | None, options.with_value("--credit", "TEXT", "Whose data these are; saved in the model.")
    ] = None,
    class_fractions: options.ClassFractions = None,
    redshift_prior: options.RedshiftPrior = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a model to catalogues with known redshifts and classes, and report its held-out accuracy."""
    check_writable(output, overwrite=overwrite)
    options.start_computing(threads)

    from agnz.pipeline.files import check_distinct
    from agnz.training import train

    check_distinct([file for file in (*inputs, recipe) if file and Path(file).exists()], [output])
    tests: list[Any] = []
    model = train(
        inputs,
        recipe=recipe,
        progress=_announced,
        on_table=lambda column_map, table: show_reading(column_map, table, len(table)),
        on_test=tests.append,
        name=None if recipe and Path(recipe).exists() else output.stem,
        bands=options.parse_names(bands),
        z_column=z_column,
        class_column=class_column,
        weight_column=weight_column,
        weights=options.parse_numbers(weights, "--weights"),
        components=components,
        members=members,
        seed=seed,
        credit=credit,
        class_fractions=options.parse_fractions(class_fractions),
        redshift_prior=redshift_prior,
        **reading,
    )
    model.save(output, overwrite=overwrite)
    facts = model.provenance
    say(f"Wrote {output}: {model.description}.")
    say(f"Rows: {facts['rows_used']:,} of {facts['rows_given']:,}. Components: {facts['components']}.")
    if left_out := facts["bands_left_out"]:
        say(f"Left out, since some class has no measurement there: {', '.join(left_out)}.")
    if not tests:
        say("There are too few rows, or too little sky, to hold some out: its accuracy is not measured.")
        return
    overview = tests[0].tables()[0]
    title = "Held-out accuracy and coverage, on a fifth of the rows that a trial fit did not see:"
    show_table(["", ""], overview.rows, title=title, stdout=True)


def _announced(stage: str, total: int) -> Any:
    say(f"{stage}...")
    return progress(stage, total, unit="steps")
