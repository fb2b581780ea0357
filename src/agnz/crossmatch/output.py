"""The table that a match returns: the input's rows in order, with what was found beside them."""

import numpy as np
import pyarrow as pa

from agnz.catalogue import append_columns
from agnz.core.columns import make_table
from agnz.crossmatch.choice import Choice
from agnz.crossmatch.coordinates import PositionColumns
from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.targets import Targets
from agnz.crossmatch.wise import wise_columns

FLUX = "radio_flux_mjy"


def in_input_order(targets: Targets, n_rows: int, column: np.ndarray, otherwise: float) -> np.ndarray:
    """A column of the targets as one of the input; rows with no position get `otherwise`."""
    ordered = np.full(n_rows, otherwise, column.dtype)
    ordered[targets.rows] = column
    return ordered


def verdict_columns(targets: Targets, n_rows: int, choice: Choice) -> pa.Table:
    probability = in_input_order(targets, n_rows, choice.probability, np.nan)
    separation = in_input_order(targets, n_rows, choice.separation, np.nan)
    flags = in_input_order(targets, n_rows, choice.flags, MatchFlag.UNMATCHED | MatchFlag.BAD_POSITION)
    return make_table(
        {
            "match_probability": (probability, None, "Probability that the counterpart is the host"),
            "match_separation": (separation, "arcsec", "Distance to the counterpart"),
            "match_flags": (flags, None, "Bits of agnz.crossmatch.MatchFlag; 1 is unmatched"),
        }
    )


def join(
    table: pa.Table,
    counterparts: pa.Table,
    positions: PositionColumns,
    added: list[pa.Table],
    notes: list[str],
) -> pa.Table:
    """On a clash the input's column gains `_input`; but it keeps its own position and radio flux."""
    if wise_columns(counterparts.schema) and (rivals := wise_columns(table.schema)):
        # Under any archive's names, a model might take these for the counterpart's.
        table = append_columns(table, table.select(rivals)).drop_columns(rivals)
        notes.append(f"the input's own WISE columns now end in _input ({rivals[0]}_input, ...)")
    taken = {name.casefold() for part in (table, *added) for name in part.schema.names}
    names = [
        f"match_{name}" if name in (positions.ra, positions.dec, FLUX) and name.casefold() in taken else name
        for name in counterparts.schema.names
    ]
    for part in counterparts.rename_columns(names), *added:
        table = append_columns(table, part)
    return table
