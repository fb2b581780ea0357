"""`agnz train` and `agnz adapt`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.analyse import ClassColumn, Figure, Json, ZColumn, check_outputs, save_figure, show
from agnz.cli.console import progress, say, show_table
from agnz.cli.reading import show_reading, with_reading_options
from agnz.core.errors import AgnzError

Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Catalogues with known redshifts.")]
ModelFile = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")]
Labels = Annotated[
    list[str] | None,
    options.with_value("--label", "LABEL=CLASS,...", "The classes that a label allows: BLAGN=qso."),
]
WeightColumn = Annotated[
    str | None, options.with_value("--weight-column", "COLUMN", "A weight for each row.")
]
Seed = Annotated[int | None, options.with_value("--seed", "N", "The same seed gives the same model.")]
Credit = Annotated[
    str | None, options.with_value("--credit", "TEXT", "Whose data these are; saved in the model.")
]


@with_reading_options
def train_command(
    inputs: Inputs,
    output: ModelFile,
    bands: Annotated[
        str | None,
        options.with_value("--bands", "A,B,...", "Bands, or columns of new ones; all recognised by default."),
    ] = None,
    z_column: ZColumn = None,
    class_column: ClassColumn = None,
    label: Labels = None,
    weight_column: WeightColumn = None,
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
    seed: Seed = None,
    credit: Credit = None,
    class_fractions: options.ClassFractions = None,
    redshift_prior: options.RedshiftPrior = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a model to catalogues with known redshifts and classes, and report its held-out accuracy."""
    check_outputs([*inputs, *options.model_files(recipe)], output, overwrite=overwrite)
    options.start_computing(threads)

    from agnz.training import train

    tests: list[Any] = []
    model = train(
        inputs,
        recipe=recipe,
        progress=_announced,
        on_table=_show_reading,
        on_test=tests.append,
        name=None if recipe and Path(recipe).exists() else _name_of(output),
        bands=options.parse_names(bands),
        z_column=z_column,
        class_column=class_column,
        labels=_parse_labels(label),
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
    if blind := getattr(model, "redshift_only", ()):
        say(f"Used for p(z) alone, since the labelled rows of some class lack them: {', '.join(blind)}.")
    if tables := facts.get("priors_from_tables"):
        say(
            f"The class fractions are the mean of those in {', '.join(inputs[table] for table in tables)}, "
            "whatever their sizes. Set them with --class-fractions, or weight the rows with --weights."
        )
    if not tests:
        say("There are too few rows, or too little sky, to hold some out: its accuracy is not measured.")
        return
    overview = tests[0].tables()[0]
    title = "Held-out accuracy and coverage, on a fifth of the rows that a trial fit did not see:"
    show_table(["", ""], overview.rows, title=title, stdout=True)


@with_reading_options
def adapt_command(
    inputs: Inputs,
    output: ModelFile,
    model: options.ModelName = None,
    z_column: ZColumn = None,
    class_column: ClassColumn = None,
    label: Labels = None,
    weight_column: WeightColumn = None,
    seed: Seed = None,
    credit: Credit = None,
    json: Json = False,
    figure: Figure = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Adapt a model to your own spectroscopic sample, and report its accuracy before and after."""
    options.start_computing(threads)
    check_outputs([*inputs, *options.model_files(model)], output, figure, overwrite=overwrite)

    from agnz.training import adapt

    adapted = adapt(
        options.load_model(model),
        inputs,
        z_column=z_column,
        class_column=class_column,
        labels=_parse_labels(label),
        weight_column=weight_column,
        name=_name_of(output),
        credit=credit or "",
        seed=seed or 0,
        progress=_announced,
        on_table=_show_reading,
        **reading,
    )
    if figure:
        save_figure(adapted, figure, overwrite=overwrite)
    adapted.save(output, overwrite=overwrite)
    say(f"Wrote {output}: {adapted.description}.")
    show(adapted.adaptation, json=json)


def _name_of(output: Path) -> str:
    """A built-in model's name would lend this one its measured errors."""
    from agnz.models.registry import BUILT_IN

    return output.name if output.stem.lower() in BUILT_IN and output.suffix else output.stem


def _parse_labels(pairs: list[str] | None) -> dict[str, list[str]] | None:
    labels = {}
    for pair in pairs or []:
        label, _, classes = pair.partition("=")
        if not label.strip() or not (names := options.parse_names(classes)):
            raise AgnzError(f"--label takes LABEL=CLASS, such as BLAGN=qso, not {pair!r}")
        labels[label.strip()] = names
    return labels or None


def _show_reading(column_map: Any, table: Any) -> None:
    show_reading(column_map, table, len(table))


def _announced(stage: str, total: int) -> Any:
    say(f"{stage}...")
    return progress(stage, total, unit="steps")
