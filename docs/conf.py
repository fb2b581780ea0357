"""Sphinx's settings. `make docs` builds the site into build/docs, with no network."""

import os
import sys
from pathlib import Path

from jupyter_client import KernelManager

import agnz.analysis

sys.path.append(str(Path(__file__).with_name("_extensions")))

project, author, release = "agnz", "The agnz developers", agnz.__version__
project_copyright = author
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.intersphinx",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "astropy_links",
    "commands",
]

myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only: curled quotes could not be pasted into a shell.

# A cell that fails, or prints a warning, fails the build.
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "warn"
nb_merge_streams = True
KernelManager.transport_encryption.default_value = "auto"

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_preprocess_types = True
napoleon_type_aliases = {
    "table": ":py:class:`table <astropy.table.Table>`",
    "Axes": "~matplotlib.axes.Axes",
    "MatchResult": "~agnz.crossmatch.MatchResult",
    **{name: f"~agnz.analysis.{name}" for name in agnz.analysis.__all__},
}
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

# These need the network. Astropy's links do not: see _extensions/astropy_links.py.
if os.environ.get("READTHEDOCS"):
    intersphinx_mapping = {
        "python": ("https://docs.python.org/3", None),
        "numpy": ("https://numpy.org/doc/stable", None),
        "matplotlib": ("https://matplotlib.org/stable", None),
        "pyarrow": ("https://arrow.apache.org/docs", None),
    }

html_theme = "furo"
html_title = f"agnz {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
