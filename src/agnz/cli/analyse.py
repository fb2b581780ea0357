"""The commands that analyse a sample: `evaluate`, `nz`, `absorption` and `select`."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.console import progress, say, show_table, warn
from agnz.cli.options import Command, option_group, with_value
from agnz.cli.reading import show_reading, with_reading_options
from agnz.core.errors import AgnzError
from agnz.core.files import atomic_path, check_distinct, check_writable

if TYPE_CHECKING:
    from agnz.analysis import Run, Summary
    from agnz.models import Model


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="PATH", help=text)


ZColumn = Annotated[
    str | None, with_value("--z-column", "COLUMN", "The known redshifts; z_spec by default, or none.")
]
ClassColumn = Annotated[
    str | None, with_value("--class-column", "COLUMN", "The known classes; spec_class by default, or none.")
]
IdColumn = Annotated[
    str | None, with_value("--id-column", "COLUMN", "The sources' names; name or id by default.")
]
Weight = Annotated[
    str | None, with_value("--weight", "COLUMN", "Weight the rows, for example by match_probability.")
]
Include = Annotated[
    str | None, with_value("--include", "KIND,...", "Count these rows too: unmatched, extrapolated.")
]
Pure = Annotated[
    bool, typer.Option("--pure", help="No row is a star; for a quasar model, every row is a quasar.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Figure = Annotated[Path | None, with_value("--figure", "FILE", "Draw the result: .png, .pdf or .svg.")]


@contextmanager
def watch(run: Run) -> Iterator[Callable[[int], None]]:
    if run.stream.column_map:
        show_reading(run.stream.column_map, run.head, run.stream.rows.n_rows)
    with progress(run.name, run.stream.n_rows) as advance:
        yield advance
    for note in run.stream.rows.notes:
        warn(note)


@dataclass(frozen=True)
class Input:
    """A catalogue and its models, or a saved result and its p(z) file."""

    files: list[str]
    model_names: list[str]
    model_options: dict[str, Any]
    pdf: Path | None
    known_z: str | None

    def models(self) -> list[Model]:
        if not self.model_names and (
            given := [key for key, value in self.model_options.items() if value is not None]
        ):
            raise AgnzError(f"--{given[0].replace('_', '-')} changes a model, and so needs --model")
        return [options.load_model(name, **self.model_options) for name in self.model_names]

    def arguments(self, reading: dict[str, Any]) -> dict[str, Any]:
        """For the Python call of an analysis that takes one model."""
        if len(self.model_names) > 1:
            raise AgnzError("give one --model; only `agnz evaluate` compares several")
        model = next(iter(self.models()), None)
        return {
            "data": self.files,
            "model": model,
            "pdf": self.pdf,
            "known_z": self.known_z,
            "watch": watch,
            **reading,
        }

    def check_outputs(
        self, output: str | None, figure: Path | None = None, *also_read: Path | None, overwrite: bool
    ) -> None:
        models = [*self.model_names, self.model_options["largess"], self.model_options["redshift_prior"]]
        inputs = [*self.files, *options.model_files(*models), self.pdf, *also_read]
        check_outputs(inputs, output, figure, overwrite=overwrite)


def check_outputs(
    inputs: list[Any], output: str | Path | None, figure: Path | None = None, *, overwrite: bool
) -> None:
    """Refuse a destination now, not after the computation."""
    check_distinct(inputs, [output, figure])
    if output is not None and output != "-":
        check_writable(output, overwrite=overwrite)
    if figure is not None:
        from agnz.plots.style import check_figure_path

        check_figure_path(figure, overwrite=overwrite)


@options.with_model_options
def _input(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Catalogues to run --model on, or a result of `agnz predict`."
        ),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option("--model", "-m", metavar="NAME_OR_FILE", help="The model to run on a catalogue."),
    ] = None,
    pdf: Annotated[
        Path | None, with_value("--pdf", "FILE", "The p(z) file that was saved with a result.")
    ] = None,
    known_z: options.KnownZ = None,
    threads: options.Threads = None,
    *,
    model_options: dict[str, Any],
) -> Input:
    options.start_computing(threads)
    names = [
        name for given in model or [] for name in ([given] if Path(given).exists() else given.split(","))
    ]
    return Input(inputs, names, model_options, pdf, known_z)


def analysis_command(command: Command) -> Command:
    """Give a command with the parameters `source` (an `Input`) and `reading` the options behind them."""
    return with_reading_options(option_group("source", _input)(command))


def as_json(result: Summary) -> str:
    return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"


def show(result: Summary, *, json: bool = False, stdout: bool = True) -> None:
    """Print a result's tables and notes, or its JSON."""
    if json:
        typer.echo(as_json(result), nl=False, err=not stdout)
        return
    for table in result.tables():
        show_table(table.headers, table.rows, title=table.title, stdout=stdout)
        say("", stdout=stdout)
    for note in result.notes:
        say(note, stdout=stdout)


def is_json(output: str | None) -> bool:
    return output is not None and output.lower().endswith(".json")


def save_figure(result: Any, path: Path, *, overwrite: bool) -> None:
    from agnz.plots import figure_of, style

    style.save(figure_of(result), path, overwrite=overwrite)


def check_summary_outputs(
    source: Input, output: str | None, figure: Path | None, *, overwrite: bool, also_read: Path | None = None
) -> None:
    """For a command that ends in `save_and_show`."""
    from agnz.catalogue import output_format

    source.check_outputs(output, figure, also_read, overwrite=overwrite)
    if output and not is_json(output):
        output_format(output)


def save_and_show(
    result: Any, output: str | None, figure: Path | None, *, meta: dict[str, Any], json: bool, overwrite: bool
) -> None:
    """Draw a `Summary`; save it as JSON, or its `to_arrow()` as a table with `meta`; then print it."""
    from agnz.catalogue import write_table

    if figure:
        save_figure(result, figure, overwrite=overwrite)
    if output and is_json(output):
        with atomic_path(output, overwrite=overwrite) as draft:
            draft.write_text(as_json(result), encoding="utf-8")
    elif output:
        write_table(result.to_arrow(), output, overwrite=overwrite, meta=meta)
    show(result, json=json, stdout=output != "-")


def _parse_groupings(texts: list[str]) -> dict[str, list[float] | None]:
    groupings: dict[str, list[float] | None] = {}
    for text in texts:
        names, has_edges, edges = text.partition("=")
        for name in [names.strip()] if has_edges else options.parse_names(names) or []:
            groupings[name] = options.parse_numbers(edges, "--by") if has_edges else None
    return groupings


@analysis_command
def evaluate_command(
    source: Input,
    z_column: ZColumn = None,
    class_column: ClassColumn = None,
    by: Annotated[
        list[str] | None,
        with_value("--by", "WHAT[=EDGES]", "Split by magnitude, redshift, class, flag, a band or a column."),
    ] = None,
    json: Json = False,
    output: Annotated[str | None, output_option("Save the figures as .json.")] = None,
    figure: Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score predictions against known redshifts and classes. Repeat --model to compare models."""
    if output not in (None, "-") and not is_json(output):
        raise AgnzError(f"an evaluation is saved as JSON, so {output} must end in .json")
    source.check_outputs(output, figure, overwrite=overwrite)

    from agnz.analysis import Comparison, Evaluation, compare, evaluate

    wanted: dict[str, Any] = {
        "z_column": z_column,
        "class_column": class_column,
        "by": _parse_groupings(by or []),
    }
    result: Evaluation | Comparison
    if len(source.model_names) > 1:
        if source.pdf:
            raise AgnzError("give either photometry with --model, or a result with its --pdf, not both")
        models = dict(zip(source.model_names, source.models(), strict=True))
        result = compare(source.files, models, known_z=source.known_z, watch=watch, **wanted, **reading)
    else:
        result = evaluate(**source.arguments(reading), **wanted)
    saved = None if output == "-" else output
    save_and_show(result, saved, figure, meta={}, json=json or output == "-", overwrite=overwrite)


@analysis_command
def nz_command(
    source: Input,
    bins: Annotated[
        str | None, with_value("--bins", "N|Z,Z,...", "A number of equal bins, or their edges.")
    ] = None,
    z_edges: options.ZEdges = None,
    flux_cuts: Annotated[
        str | None,
        with_value("--flux-cuts", "MJY,...", "Also count above these 1.4 GHz fluxes; 20,50 by default."),
    ] = None,
    flux_column: Annotated[
        str | None,
        with_value("--flux-column", "COLUMN[:UNIT]", "Cut on this flux, at its own frequency."),
    ] = None,
    weight: Weight = None,
    include: Include = None,
    pure: Pure = False,
    reference: Annotated[
        Path | None, with_value("--reference", "FILE", "Known redshifts to compare with, by a KS test.")
    ] = None,
    reference_column: Annotated[
        str | None, with_value("--reference-column", "COLUMN", "Their column; z_spec or z by default.")
    ] = None,
    reference_z_max: Annotated[
        float | None, with_value("--reference-z-max", "Z", "Compare only below this redshift.")
    ] = None,
    json: Json = False,
    output: Annotated[str | None, output_option("Save the bins as a table, or everything as .json.")] = None,
    figure: Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Estimate a sample's redshift distribution, and its counts by class, redshift and flux."""
    from agnz.analysis import nz

    check_summary_outputs(source, output, figure, overwrite=overwrite, also_read=reference)
    result = nz(
        **source.arguments(reading),
        bins=int(bins) if bins and bins.strip().isdecimal() else options.parse_numbers(bins, "--bins"),
        z_edges=options.parse_numbers(z_edges, "--z-edges"),
        flux_cuts=options.parse_numbers(flux_cuts, "--flux-cuts"),
        flux_column=flux_column,
        weight=weight,
        include=include or (),
        pure=pure,
        reference=reference,
        reference_column=reference_column,
        reference_z_max=reference_z_max,
    )
    meta = {"model": result.model, "sources": result.sources, "census": vars(result.census)}
    save_and_show(result, output, figure, meta=meta, json=json, overwrite=overwrite)


@analysis_command
def absorption_command(
    source: Input,
    output: options.Output = None,
    line_z: Annotated[
        float | None, with_value("--line-z", "Z", "The redshift of an absorption line.")
    ] = None,
    line_column: Annotated[
        str | None, with_value("--line-column", "COLUMN", "Each source's own line redshift.")
    ] = None,
    z_range: Annotated[
        str | None, with_value("--z-range", "Z,Z", "The survey's band; 0.4,1 (FLASH) by default.")
    ] = None,
    band_mhz: Annotated[
        str | None, with_value("--band-mhz", "MHZ,MHZ", "The band, as 21 cm frequencies.")
    ] = None,
    velocity: Annotated[
        float | None,
        with_value("--velocity", "KM/S", "Gas this close to a source is associated; 3000 by default."),
    ] = None,
    weight: Weight = None,
    include: Include = None,
    pure: Pure = False,
    json: Json = False,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Give a sample's redshift path for a 21 cm survey, and the chance that a source is behind a line."""
    from agnz.analysis import absorption
    from agnz.analysis.absorption_survey import ASSOCIATED_KMS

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
        include=include or (),
        pure=pure,
        output=output,
        overwrite=overwrite,
        rows=False,
    )
    show(result, json=json, stdout=output != "-")


@analysis_command
def select_command(
    source: Input,
    output: options.Output = None,
    of_class: Annotated[
        str | None, with_value("--class", "CLASS,...", "The classes wanted: qso, galaxy or lerg,herg.")
    ] = None,
    z_range: Annotated[
        str | None, with_value("--z-range", "Z,Z", "The redshifts wanted: 2.2,3.5 or 2,inf.")
    ] = None,
    min_probability: Annotated[
        float | None, with_value("--min-probability", "P", "Keep the rows above this; 0.5 by default.")
    ] = None,
    count: Annotated[int | None, with_value("--count", "N", "Keep the N most probable rows.")] = None,
    density: Annotated[
        float | None, with_value("--density", "N", "Keep N rows per square degree of --area.")
    ] = None,
    area: Annotated[float | None, with_value("--area", "DEG2", "The area that the catalogue covers.")] = None,
    brighter_than: Annotated[
        list[str] | None,
        with_value("--brighter-than", "BAND=MAG", "A dereddened magnitude cut, such as g=21.5."),
    ] = None,
    keep_extended: Annotated[
        bool, typer.Option("--keep-extended", help="Keep rows flagged EXTENDED.")
    ] = False,
    include: Annotated[
        str | None, with_value("--include", "KIND,...", "Consider these rows too: poor_fit, extrapolated.")
    ] = None,
    quasar_catalogue: Annotated[
        bool,
        typer.Option("--quasar-catalogue", help="P(quasar) > 0.2, with the columns of DiPompeo et al. 2015."),
    ] = False,
    target_z: Annotated[
        str | None,
        with_value("--target-z", "Z,Z", "Measure completeness on the known targets in this range."),
    ] = None,
    z_column: ZColumn = None,
    class_column: ClassColumn = None,
    json: Json = False,
    figure: Figure = None,
    overwrite: options.Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """List candidates by class, redshift range or sky density; give completeness where the truth is known."""
    from agnz.analysis import Truth, select

    def watch_with_truth(run: Run) -> AbstractContextManager[Callable[[int], None]]:
        if figure and not Truth(run, z_column, class_column):
            raise AgnzError("--figure draws completeness, which needs --class-column or --z-column")
        return watch(run)

    source.check_outputs(output, figure, overwrite=overwrite)
    arguments = source.arguments(reading)
    arguments["watch"] = watch_with_truth
    result = select(
        **arguments,
        of_class=of_class,
        z_range=options.parse_numbers(z_range, "--z-range"),
        min_probability=min_probability,
        count=count,
        density=density,
        area=area,
        brighter_than=options.parse_named_numbers(brighter_than, "--brighter-than"),
        keep_extended=keep_extended,
        include=include or (),
        quasar_catalogue=quasar_catalogue,
        target_z=options.parse_numbers(target_z, "--target-z"),
        z_column=z_column,
        class_column=class_column,
        output=output,
        overwrite=overwrite,
        rows=False,
    )
    if figure and result.curves:
        save_figure(result, figure, overwrite=overwrite)
    elif figure:
        warn(f"{figure} was not drawn: no row is a known target")
    show(result, json=json, stdout=output != "-")
    if output is None:
        say("Add -o FILE to save the candidates.")
