"""LSDB: predictions for HATS catalogues, partition by partition."""

from typing import Any

from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike
from agnz.integrations.frames import FramePredictor
from agnz.models.base import Model
from agnz.photometry import SAMPLE_ROWS


def predict(catalog: Any, model: Model | PathLike, **options: Any) -> Any:
    """A lazy `lsdb.Catalog` with the kept columns, then the results. Positions are always kept.

    The options are those of `agnz.integrations.dask.predict`. After a cross-match, pass its `suffixes`
    too, so that w1mpro_allwise is read as w1mpro.
    """
    if not isinstance(catalog, require("lsdb", "lsdb").Catalog):
        raise AgnzError(
            f"expected an lsdb.Catalog, not {type(catalog).__name__}; lsdb.open_catalog gives one"
        )
    if (keep := options.get("keep")) is not None:
        info = catalog.hc_structure.catalog_info
        options["keep"] = [info.ra_column, info.dec_column, *([keep] if isinstance(keep, str) else keep)]
    predictor = FramePredictor.plan(catalog.meta, [catalog.head(SAMPLE_ROWS)], model, **options)
    return catalog.map_partitions(predictor, meta=predictor(catalog.meta))
