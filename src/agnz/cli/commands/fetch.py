"""`agnz fetch`."""

from typing import Annotated

import typer

from agnz.cli.console import progress, say, warn


def command(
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
