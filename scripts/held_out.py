"""The held-out rows and models that the pages on analyses are measured with."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from agnz.analysis import TextTable
from agnz.core.columns import floats
from agnz.models.base import Model
from scripts.builtin.folds import refitted
from scripts.builtin.surveys import read_table

DOCS = Path(__file__).parents[1] / "docs"
WISE_AND_RADIO = [
    "z_spec",
    "spec_class",
    "radio_flux_mjy",
    *(f"w{n}{kind}" for n in "1234" for kind in ("mpro", "sigmpro")),
]


def markdown(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return TextTable("", list(headers), [list(row) for row in rows]).markdown()


def columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    return table.select([name for name in names if name in table.column_names])


def labelled(table: pa.Table, label: str) -> pa.Table:
    return table.filter(np.array(table["spec_class"].to_pylist()) == label)


def in_folds(name: str, *folds: int) -> pa.Table:
    table = read_table(name)
    return table.filter(np.isin(floats(table["fold"]), folds))


def held_out_radio() -> Model:
    """Fitted without folds 0 and 1, which leaves the smaller surveys enough rows to test on."""
    return refitted("radio", "0-1", lambda _, table: floats(table["fold"]) < 2)
