"""Measured tables, written into the pages of the manual."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# A name, and rows of which the first is the header.
Table = tuple[str, Sequence[Sequence[object]]]


def rewrite_tables(page: Path, tables: Iterable[Table]) -> None:
    """Replace the Markdown table that follows each `<!-- name -->` line."""
    for name, (header, *rows) in tables:
        lines = ["| " + " | ".join(map(str, row)) + " |\n" for row in (header, ["---"] * len(header), *rows)]
        block = f"<!-- {name} -->\n" + "".join(lines)
        text, found = re.subn(rf"<!-- {name} -->\n(\|.*\n)*", lambda _, block=block: block, page.read_text())
        if found != 1:
            raise ValueError(f"{page} has {found} places for the table {name}")
        page.write_text(text)
        print(block, flush=True)
