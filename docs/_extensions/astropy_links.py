"""Link to Astropy's manual without its inventory, so that a build needs no network."""

import pkgutil

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment


def link(app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.Node) -> nodes.Node | None:
    name = node["reftarget"]
    if not name.startswith("astropy."):
        return None
    pkgutil.resolve_name(name)  # Raises if Astropy has no such name.
    return nodes.reference("", "", text, refuri=f"https://docs.astropy.org/en/stable/api/{name}.html")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("missing-reference", link)
    return {"parallel_read_safe": True}
