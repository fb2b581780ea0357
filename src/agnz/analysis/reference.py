"""Kolmogorov-Smirnov comparison of an estimated N(z) with a sample of known redshifts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agnz.analysis.distribution import Sorted
from agnz.analysis.statistics import ks_distance, ks_p_value, ks_two_samples
from agnz.catalogue import as_arrow, find_column
from agnz.core.arrays import Floats
from agnz.core.columns import floats
from agnz.core.errors import AgnzError
from agnz.models.base import Z_COLUMNS, is_redshift
from agnz.redshift.base import for_kernel


class KsTest(NamedTuple):
    distance: float
    p_value: float
    reference_rows: int


def read_reference(reference: Any, column: str | None, z_max: float | None) -> Floats:
    """The positive redshifts of an array, a table or a file."""
    is_array = isinstance(reference, list | tuple) or getattr(reference, "ndim", None) == 1
    if is_array and not getattr(getattr(reference, "dtype", None), "names", None):
        z = for_kernel(reference)
    else:
        table = as_arrow(reference)
        name = find_column(table.schema, *([column] if column else [*Z_COLUMNS, "z"]))
        if name is None:
            raise AgnzError(
                f"the reference has no column {column or 'z_spec'}; name one with --reference-column"
            )
        z = floats(table[name])
    z = z[is_redshift(z)]
    if not (z < (np.inf if z_max is None else z_max)).any():
        raise AgnzError(
            f"the reference has no positive redshift{'' if z_max is None else f' below {z_max:g}'}"
        )
    return z


def compare_with_reference(
    reference: Floats,
    medians: Sorted,
    edges: Floats,
    curves: Mapping[str, Floats],
    count: float,
    z_max: float | None,
) -> dict[str, KsTest]:
    """Test the medians and each binned curve, which stand for `count` rows, on redshifts below `z_max`."""
    limit = np.inf if z_max is None else z_max
    known = Sorted.of(reference).below(limit)

    def test(distance: float, share_kept: float) -> KsTest:
        ours = count * share_kept
        return KsTest(
            distance, ks_p_value(distance, ours * known.total / (ours + known.total)), int(known.total)
        )

    tests = {}
    if (kept := medians.below(limit)).total:
        tests["medians"] = test(ks_two_samples(kept, known), kept.total / medians.total)
    for name, curve in curves.items():
        cumulative = np.append(0, np.cumsum(curve)) / curve.sum()
        if (share_kept := float(np.interp(limit, edges, cumulative))) > 0:
            tests[name] = test(
                ks_distance(known, np.interp(known.values, edges, cumulative) / share_kept), share_kept
            )
    return tests
