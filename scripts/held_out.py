"""The real rows that the analyses are measured on."""

import numpy as np
import pyarrow as pa

from agnz.core.columns import floats
from agnz.models.trained import STELLAR_REDSHIFT
from agnz.photometry import to_table
from scripts.builtin.tables import read_rows, read_table

_QUASAR_LABELS = ("QSO", "BLAGN")


def with_redshifts(survey: str, *, quasars_only: bool = False) -> pa.Table:
    """A table's sources beyond the Milky Way that have a spectroscopic redshift."""
    table = read_table(survey)
    if survey == "stripe82_spitzer":  # It gives colours, which no reader takes.
        rows = read_rows(survey)
        measured = np.array(rows.photometry.bands)[np.isfinite(rows.photometry.flux).any(axis=1)]
        table = to_table(rows.photometry.only(measured.tolist())).append_column("z_spec", table["z_spec"])
    is_kept = floats(table["z_spec"]) > STELLAR_REDSHIFT
    if "spec_class" in table.column_names:
        labels = np.array(table["spec_class"].to_pylist())
        is_kept &= np.isin(labels, _QUASAR_LABELS) if quasars_only else labels != "STAR"
    return table.filter(is_kept)


def in_fold(table: pa.Table, fold: int) -> pa.Table:
    return table.filter(floats(table["fold"]) == fold)


def some_rows(table: pa.Table, count: int | None, seed: int = 0) -> pa.Table:
    return table.take(np.sort(np.random.default_rng(seed).permutation(len(table))[:count]))


def wise_and_radio(table: pa.Table) -> pa.Table:
    """All that most radio samples have."""
    kept = ("z_spec", "radio_flux_mjy", "ph_qual", "w1", "w2", "w3", "w4")
    return table.select([name for name in table.column_names if name.startswith(kept)])


def without_wise(table: pa.Table) -> pa.Table:
    return table.select(
        [name for name in table.column_names if not name.startswith(("w", "flux_w", "flux_ivar_w"))]
    )
