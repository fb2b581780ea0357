"""The directive `agnz-commands`, which writes the command line's reference from the program itself."""

import re
from collections.abc import Iterable
from typing import Any

import typer
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from agnz.cli.app import build_app
from agnz.cli.reading import with_reading_options


def prose(text: str) -> nodes.paragraph:
    """Help is plain text, in which only backticks and options' names mark code."""
    parts = re.split(r"(`[^`]+`|--[a-z][\w-]*)", text)
    marked = (
        nodes.literal(text=part.strip("`")) if n % 2 else nodes.Text(part) for n, part in enumerate(parts)
    )
    return nodes.paragraph("", "", *marked)


def section(title: str, *body: nodes.Node) -> nodes.section:
    return nodes.section("", nodes.title(text=title), *body, ids=[nodes.make_id(title)])


def option_table(parameters: Iterable[Any]) -> nodes.table:
    rows = []
    for one in parameters:
        flags = ", ".join(flag for flag in one.opts if flag.startswith("-"))
        name = nodes.paragraph("", "", nodes.literal(text=f"{flags} {one.metavar or ''}".strip()))
        default = "" if one.default is None or one.default is False else f" Default: {one.default}."
        rows.append(nodes.row("", nodes.entry("", name), nodes.entry("", prose(one.help + default))))
    group = nodes.tgroup(
        "", nodes.colspec(colwidth=2), nodes.colspec(colwidth=3), nodes.tbody("", *rows), cols=2
    )
    return nodes.table("", group, classes=["options", "colwidths-given"])


def reading_options() -> list[Any]:
    app = typer.Typer(add_completion=False)
    app.command()(with_reading_options(lambda reading: None))
    return typer.main.get_command(app).params


class Commands(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        shared = reading_options()
        shared_names = {one.name for one in shared}
        sections: list[nodes.Node] = []
        for name, command in typer.main.get_command(build_app()).commands.items():
            reads = shared_names <= {one.name for one in command.params}
            own = [one for one in command.params if not (reads and one.name in shared_names)]
            body = [prose(command.help), option_table(one for one in own if not one.hidden)]
            if reads:
                link = nodes.reference(text="reading options", refid="reading-options")
                body.append(nodes.paragraph("", "It also takes the ", link, nodes.Text(".")))
            sections.append(section(f"agnz {name}", *body))
        return [*sections, section("Reading options", option_table(shared))]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("agnz-commands", Commands)
    return {"parallel_read_safe": True}
