"""A catalogue with its photometry as the models see it."""

from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from agnz.catalogue import as_arrow, to_astropy
from agnz.core.columns import make_table
from agnz.photometry.bands import BANDS
from agnz.photometry.column_map import ColumnMap
from agnz.photometry.measurements import Photometry, to_table
from agnz.photometry.options import ReadKeywords, ReadOptions, Request
from agnz.photometry.resolution import photometry_columns, resolve

if TYPE_CHECKING:
    from astropy.table import Table


def every_band(options: ReadOptions) -> Request:
    """A request for whatever a table has."""
    return Request((*BANDS.values(), *options.filter_bands()), "auto", sparse=True)


def corrected_table(rows: pa.Table, column_map: ColumnMap, photometry: Photometry) -> pa.Table:
    """These rows, with their corrected photometry in place of the columns that it was read from."""
    bands = [band for band in column_map.request.bands if band.name in column_map.bands]
    added = to_table(photometry, bands, always_mark_limits=True)
    flags = make_table(
        {"photometry_flags": (photometry.flags, None, "Quality flags from reading the photometry")}
    )
    positions = column_map.context.positions.columns if column_map.context.positions else ()
    replaced = {*column_map.columns, *photometry_columns(rows.schema), *added.column_names} - {*positions}
    folded = {name.lower() for name in (*added.column_names, *flags.column_names)}
    kept = rows.select(
        [k for k, name in enumerate(rows.column_names) if name not in replaced and name.lower() not in folded]
    )
    parts = (kept, added, flags)
    fields = [field for part in parts for field in part.schema]
    return pa.Table.from_arrays(
        [column for part in parts for column in part.columns], schema=pa.schema(fields)
    )


def read_photometry(table: Any, **reading: Unpack[ReadKeywords]) -> Table:
    """A catalogue's photometry as the models see it: dereddened AB fluxes, with the radio flux at 1.4 GHz.

    Parameters
    ----------
    table
        An Astropy, pandas, polars or Arrow table, a dict of arrays, or a path.
    **reading
        The fields of `agnz.photometry.ReadOptions`.

    Returns
    -------
    astropy.table.Table
        The input's other columns; then each band in nanomaggies (`w1_ab_nmgy`), its error, and whether it is
        a 95% upper limit. Missing values, fillers and NaN are masked. agnz reads it back with no option.

    Examples
    --------
    >>> round(float(read_photometry({"w1mpro": [14.801], "w1sigmpro": [0.03]})["w1_ab_nmgy"][0]), 3)
    100.0
    """
    rows, options = as_arrow(table), ReadOptions(**reading)
    column_map = resolve(rows, every_band(options), options)
    return to_astropy(corrected_table(rows, column_map, column_map.extract(rows)))
