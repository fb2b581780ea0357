"""What the analysis commands share: their input, and how they show and save results."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.console import progress, say, show_table, warn
from agnz.cli.option_groups import Command, option_group
from agnz.cli.options import option
from agnz.cli.reading import show_reading, with_reading_options
from agnz.core.errors import AgnzError
from agnz.core.files import atomic_path, check_writable

if TYPE_CHECKING:
    from agnz.analysis.run import Run
    from agnz.analysis.summary import Summary
    from agnz.models.base import Model


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="PATH", help=text)


ZColumn = Annotated[str | None, option("--z-column", "COLUMN", "The known redshifts; z_spec by default.")]
ClassColumn = Annotated[
    str | None, option("--class-column", "COLUMN", "The known classes; spec_class by default.")
]
IdColumn = Annotated[
    str | None, option("--id-column", "COLUMN", "The sources' names; name or id by default.")
]
Weight = Annotated[
    str | None, option("--weight", "COLUMN", "Weight the rows, for example by match_probability.")
]
Include = Annotated[
    str | None, option("--include", "KINDS", "Count these rows too: unmatched, extrapolated.")
]
Pure = Annotated[bool, typer.Option("--pure", help="Quasar models: every row is known to be a quasar.")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Figure = Annotated[Path | None, option("--figure", "FILE", "Draw the result: .png, .pdf or .svg.")]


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
        return {"data": self.files, "model": model, "pdf": self.pdf, "watch": watch, **reading}

    def check_outputs(
        self, *outputs: str | Path | None, overwrite: bool, also_read: Path | None = None
    ) -> None:
        """Refuse a destination now, not after the computation."""
        from agnz.pipeline.files import check_distinct

        others = [self.model_options["largess"], self.model_options["redshift_prior"], self.pdf, also_read]
        check_distinct(
            [file for file in (*self.files, *self.model_names, *others) if file and Path(file).exists()],
            outputs,
        )
        for output in outputs:
            if output is not None and output != "-":
                check_writable(output, overwrite=overwrite)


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
        Path | None, option("--pdf", "FILE", "The p(z) file that was saved with a result.")
    ] = None,
    threads: options.Threads = None,
    *,
    model_options: dict[str, Any],
) -> Input:
    options.start_computing(threads)
    names = [
        name for given in model or [] for name in ([given] if Path(given).exists() else given.split(","))
    ]
    return Input(inputs, names, model_options, pdf)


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


def save_json(result: Summary, output: str, *, overwrite: bool) -> None:
    with atomic_path(output, overwrite=overwrite) as draft:
        draft.write_text(as_json(result), encoding="utf-8")


def check_figure(figure: Path | None, *, overwrite: bool) -> None:
    if figure is not None:
        from agnz.plots.style import check_figure_path

        check_figure_path(figure, overwrite=overwrite)
