"""LSDB: predictions for HATS catalogues, partition by partition."""

from collections.abc import Sequence
from typing import Any, Unpack

from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike
from agnz.models import Model, PredictKeywords


def predict(
    catalog: Any,
    model: Model | PathLike,
    *,
    pdf: bool = False,
    suffixes: Sequence[str] = (),
    **options: Unpack[PredictKeywords],
) -> Any:
    """A lazy `lsdb.Catalog` with the kept columns, then the results. Positions are always kept.

    The parameters are those of `agnz.integrations.dask.predict`. After a cross-match, pass its `suffixes`,
    so that w1mpro_allwise is read as w1mpro.
    """
    if not isinstance(catalog, require("lsdb", "lsdb").Catalog):
        raise AgnzError(
            f"expected an lsdb.Catalog, not {type(catalog).__name__}; lsdb.open_catalog gives one"
        )
    from pandas import ArrowDtype

    from agnz.integrations.frames import FramePredictor

    if (keep := options.get("keep")) is not None:
        info = catalog.hc_structure.catalog_info
        options["keep"] = [info.ra_column, info.dec_column, *([keep] if isinstance(keep, str) else keep)]
    predictor = FramePredictor.plan(
        catalog.meta,
        catalog.to_delayed(),
        model,
        pdf=pdf,
        suffixes=suffixes,
        list_dtype=ArrowDtype,
        **options,
    )
    return catalog.map_partitions(predictor, meta=predictor(catalog.meta))
