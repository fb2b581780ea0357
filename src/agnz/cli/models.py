"""`agnz models`, `agnz cite` and `agnz fetch`."""

from typing import Annotated, Any

import typer

from agnz.cli.console import progress, say, show_table, warn
from agnz.cli.options import ModelName
from agnz.cli.reading import with_reading_options
from agnz.core.errors import AgnzError


def models_command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME_OR_FILE]", help="A model to describe in full.")
    ] = None,
) -> None:
    """List the built-in models, or describe one model."""
    from agnz.models import BUILT_IN, load

    if name is None:
        show_table(["model", ""], [[key, entry.summary] for key, entry in BUILT_IN.items()], stdout=True)
        return
    model = load(name)
    redshifts = "none"
    if model.z_range is not None:
        assumed = f", if the class is {model.redshift_class}" if model.redshift_class else ""
        redshifts = "normalised on {:g} <= z <= {:g}".format(*model.z_range) + assumed
    facts = {
        "classes": " ".join(model.classes),
        "bands": " ".join(model.request.names),
        "p(z)": redshifts,
        "default --z-edges": ",".join(f"{edge:g}" for edge in model.default_z_edges) or "none",
    }
    facts |= {
        key: str(value) for key, value in model.identity().items() if key != "name" and value is not None
    }
    say(f"{model.name}: {model.description}", stdout=True)
    show_table(["", ""], facts.items(), stdout=True)
    if citations := model.provenance.get("citations"):
        show_table([""], [[paper] for paper in citations], title="Please cite:", stdout=True)


@with_reading_options
def cite_command(
    result: Annotated[
        str, typer.Argument(metavar="FILE", help="A result or its p(z) file; or, with --model, a catalogue.")
    ],
    model: ModelName = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Print the papers to cite for a result: those of its model, and of the surveys that were read."""
    from agnz.catalogue import open_catalogue
    from agnz.pipeline import open_predictions

    if model is None and not reading:
        record = open_catalogue(result).meta
    else:
        record = open_predictions(result, model=model, **reading).meta
    if "citations" not in record:
        raise AgnzError(
            f"{result} holds no record of citations, as CSV and older results do not; "
            "add --model to work them out from its photometry"
        )
    say(f"agnz {record['agnz_version']}, with the model {record['model']}", stdout=True)
    for paper in record["citations"]:
        say(paper, stdout=True)


def fetch_command(
    collections: Annotated[
        list[str] | None, typer.Argument(metavar="[xdqso|largess]...", help="What to fetch; both by default.")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A server with the folders xdqso/ and largess/.")
    ] = None,
) -> None:
    """Download the authors' files that xdqsoz, xdqso and --flux-cut need."""
    from agnz.core.files import cache_directory
    from agnz.models import downloads

    names = [name.lower().replace("xdqsoz", "xdqso") for name in collections or downloads.ORIGINS]
    sizes = {name: sum(size for size, _ in downloads.listing(name).values()) for name in names}
    for name, size in sizes.items():
        with progress(f"Fetching {name}", size, unit="bytes") as advance:
            skipped = downloads.fetch(name, mirror=mirror, advance=advance)
        for problem in skipped:
            warn(f"{problem}. Rows that need it will use fewer bands, and be flagged")
        say(f"The {name} files are in {cache_directory(name)}")
