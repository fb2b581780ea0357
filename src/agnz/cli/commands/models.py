"""`agnz models`."""

from typing import Annotated

import typer

from agnz.cli.console import say, show_table
from agnz.models.registry import BUILT_IN, load


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME_OR_FILE]", help="A model to describe in full.")
    ] = None,
) -> None:
    """List the built-in models, or describe one model."""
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
