"""Measure the built-in models on held-out rows, and rewrite the tables of their cards in docs/models/."""

import sys
from pathlib import Path

from scripts.builtin.quasar_card import quasar_tables
from scripts.builtin.radio_card import radio_tables
from scripts.pages import rewrite_tables

TABLES = {"radio": radio_tables, "quasar": quasar_tables}

for name in sys.argv[1:] or TABLES:
    rewrite_tables(Path(__file__).parents[2] / "docs" / "models" / f"{name}.md", TABLES[name]())
