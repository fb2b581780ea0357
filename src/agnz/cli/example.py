"""`agnz example`."""

from typing import Annotated

import typer

from agnz.cli import options
from agnz.cli.console import say, show_table
from agnz.core.errors import AgnzError


def example_command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The example to write; without one, list them.")
    ] = None,
    output: options.Output = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a simulated catalogue to learn with, in the columns that its archive uses."""
    from agnz.catalogue import write_table
    from agnz.examples import EXAMPLES, example

    if name is None:
        if output is not None:
            raise AgnzError(f"name the example to write: one of {', '.join(EXAMPLES)}")
        show_table(
            ["example", "simulated"], [[key, one.summary] for key, one in EXAMPLES.items()], stdout=True
        )
        return
    table, path = example(name), output or f"{name}.fits"
    write_table(table, path, overwrite=overwrite, meta=dict(table.meta))
    say(f"Wrote {len(table):,} simulated rows to {path}.")
