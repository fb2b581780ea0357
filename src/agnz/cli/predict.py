"""`agnz predict`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli import options
from agnz.cli.console import progress, say, show_table, warn
from agnz.cli.options import with_value
from agnz.cli.reading import is_typed_source, parse_source, show_answer, show_reading, with_reading_options
from agnz.core.errors import AgnzError, option
from agnz.core.files import check_distinct
from agnz.core.flags import MEANINGS

if TYPE_CHECKING:
    from agnz.models import Prediction
    from agnz.pipeline import Outcome


@with_reading_options
@options.with_model_options
def predict_command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...",
            help="Catalogue files, a directory, or - for standard input. Or one source: "
            "w1=14.2+-0.03 w2=13.9+-0.04 'w3=>12.4' radio_flux_mjy=120",
        ),
    ],
    model: options.ModelName = None,
    output: options.Output = None,
    z_edges: options.ZEdges = None,
    keep: Annotated[
        str | None, with_value("--keep", "A,B,...", "The input's columns to carry over; all by default.")
    ] = None,
    known_z: options.KnownZ = None,
    luminosity: Annotated[
        bool, typer.Option("--luminosity", help="Add radio powers, or quasars' absolute magnitudes.")
    ] = False,
    cosmology: options.Cosmology = None,
    pdf: Annotated[
        str | None,
        with_value("--pdf", "FILE", "Save each p(z): .parquet is compact; .hdf5 and .fits are for qp."),
    ] = None,
    pdf_step: Annotated[
        float | None, with_value("--pdf-step", "DZ", "The spacing of a qp file's grid; 0.01 by default.")
    ] = None,
    format: Annotated[
        str | None, with_value("--format", "NAME", "The output's format, where its name does not tell.")
    ] = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Write directories of parts, and keep those already finished.")
    ] = False,
    part_rows: Annotated[
        int | None, with_value("--part-rows", "N", "Write in parts of this many rows.")
    ] = None,
    scheduler: Annotated[
        str | None,
        with_value("--scheduler", "ADDRESS", "Compute on a Dask cluster: its address or scheduler file."),
    ] = None,
    threads: options.Threads = None,
    *,
    model_options: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Give class probabilities and p(z) for each row of a catalogue, or for one source."""
    started, typed = time.monotonic(), is_typed_source(inputs)
    if output is None and inputs == ["-"]:
        output = "-"
    if output is None and (pdf or not typed):
        raise AgnzError("say where the results go: -o FILE, or -o - for CSV on standard output")
    for_files: dict[str, object] = {"keep": keep, "pdf_step": pdf_step, "format": format}
    for_files |= {"resume": resume, "part_rows": part_rows, "scheduler": scheduler}
    if output is None and (idle := [keyword for keyword, value in for_files.items() if value]):
        raise AgnzError(f"{option(idle[0])} has no effect on an answer that is printed; add -o FILE")
    edges = options.parse_numbers(z_edges, "--z-edges")
    options.start_computing(threads)

    from agnz.pipeline import Destination, ModelStream, open_rows, write_predictions

    named = [model, model_options["largess"], model_options["redshift_prior"], reading.get("mapping_file")]
    files = options.model_files(*named, *reading.get("filters", {}).values())
    check_distinct([*files, *(name for name in inputs if Path(name).is_dir())], [output, pdf])
    chosen = options.load_model(model, **model_options)
    rows = open_rows(parse_source(inputs) if typed else inputs, absolute=bool(scheduler))
    stream = ModelStream(
        rows,
        chosen,
        z_edges=edges,
        keep=options.parse_names(keep),
        known_z=known_z,
        luminosity=luminosity,
        cosmology=cosmology,
        **reading,
    )
    show_reading(stream.predictor.column_map, stream.head, rows.n_rows)
    for note in stream.predictor.notes:
        say(note)
    unused = set(stream.head.schema.names) - {*stream.predictor.column_map.columns, stream.predictor.known_z}
    if typed and unused:
        warn(f"{chosen.name} makes no use of {', '.join(sorted(unused))}")
    if output is None:
        prediction = next(iter(stream))
        show_answer(prediction)
        _show_derived(prediction)
        return

    destination = Destination(output, pdf, pdf_step, format, overwrite, resume, part_rows)
    destination.job_for(stream)  # refuses a bad output before a text file is read through to count its rows
    with ExitStack() as stack:
        cluster = None
        if scheduler:
            import logging

            from agnz.integrations.dask import cluster_map, connect

            client = stack.enter_context(connect(scheduler))
            # Dask logs a traceback for a lost connection, which the error that follows explains.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            slots = sum(client.nthreads().values())
            say(f"The cluster has {slots:,} threads." if slots else "Waiting for the cluster's first worker.")
            cluster = cluster_map(client)
        advance = stack.enter_context(progress("Predicting", stream.n_rows))
        outcome = write_predictions(
            stream, destination, cluster=cluster, progress=advance, skipped=advance.skip
        )
    for note in rows.notes:
        warn(note)
    _summarise(outcome, [name for name in (output, pdf) if name], time.monotonic() - started)


def _show_derived(prediction: Prediction) -> None:
    """What --known-z and --luminosity add to the answer for one source."""
    row = prediction.arrow.to_pylist()[0]
    if row.get("z_source") == "known":
        say(f"The classes and ranges are given the known redshift, {row['z_best']:g}.", stdout=True)
    names = [name for name in row if name.startswith(("log_l_", "abs_mag_")) and f"{name}_lo68" in row]
    if lines := [[name, *(f"{row[name + end]:.2f}" for end in ("", "_lo68", "_hi68"))] for name in names]:
        show_table(["", "value", "68% from", "to"], lines, title="Luminosity:", stdout=True)


def _summarise(outcome: Outcome, destinations: list[str], seconds: float) -> None:
    places = " and ".join("standard output" if name == "-" else name for name in destinations)
    earlier = f" ({outcome.resumed_rows:,} were there from an earlier run)" if outcome.resumed_rows else ""
    say(f"Wrote {outcome.n_rows:,} row{'s' * (outcome.n_rows != 1)} to {places} in {seconds:.1f} s{earlier}.")
    if outcome.flags:
        lines = [[f"{count:,}", flag.name, MEANINGS[flag]] for flag, count in outcome.flags.items()]
        title = f"Flagged in quality_flags: {outcome.n_rows - outcome.masks[0]:,} of {outcome.n_rows:,}"
        show_table(["rows", "flag", "meaning"], lines, title=title)
