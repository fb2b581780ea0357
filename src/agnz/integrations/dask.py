"""Dask: predictions for its DataFrames, and its clusters as the engine of `predict_file`."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

import agnz
from agnz.core.errors import AgnzError, option, require
from agnz.core.files import PathLike
from agnz.models import Model, PredictKeywords
from agnz.pipeline.files import Mapper

# Rows that wait to be sent, or results to be written, are held by the client: this bounds its memory.
_MOST_CHUNKS_IN_FLIGHT = 64


def predict(
    frame: Any,
    model: Model | PathLike,
    *,
    pdf: bool = False,
    suffixes: Sequence[str] = (),
    **options: Unpack[PredictKeywords],
) -> Any:
    """A lazy Dask DataFrame with the same partitions and index: the kept columns, then the results.

    Up to 64 partitions are sampled at once, to settle for all of them which columns hold what. A row
    that cannot be answered gets NaN and a flag.

    Parameters
    ----------
    frame
        A Dask DataFrame of photometry.
    model
        A model, its file, or a built-in name.
    pdf
        Whether to add the compact p(z), as a column of lists named `z_quantiles`.
    suffixes
        What a join added to the columns' names.
    **options
        Those of `Model.predict`.
    """
    if not isinstance(frame, require("dask.dataframe", "dask").DataFrame):
        raise AgnzError(f"expected a Dask DataFrame, not {type(frame).__name__}; use Model.predict for that")
    from agnz.integrations.frames import FramePredictor

    predictor = FramePredictor.plan(
        frame._meta, frame.to_delayed(), model, pdf=pdf, suffixes=suffixes, **options
    )
    # As a task of its own, the model travels to each worker once and not with every partition.
    shared = require("dask", "dask").delayed(predictor, traverse=False)
    return frame.map_partitions(_apply, shared, meta=predictor(frame._meta))


def _apply(partition: Any, predictor: Callable[[Any], Any]) -> Any:
    return predictor(partition)


def connect(scheduler: str) -> Any:
    """A `distributed.Client`, from an address such as tcp://node:8786, or a scheduler file."""
    distributed = require("distributed", "dask")
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise AgnzError(
            f"{option('scheduler')} takes an address, as tcp://node:8786, or a file; {scheduler} is neither"
        )
    try:
        return distributed.Client(
            **{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise AgnzError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None


def cluster_map(client: Any) -> Mapper:
    """The `cluster` argument of `agnz.predict_file`, for a `distributed.Client`."""
    return partial(_map_in_order, client)


def _unpack(work: bytes, version: str) -> Any:
    if version != agnz.__version__:
        raise AgnzError(f"a worker has agnz {agnz.__version__} and the client {version}; install one version")
    return pickle.loads(work)


def _map_in_order(client: Any, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    import dask
    import distributed

    from agnz.integrations.frames import on_one_thread

    # A task, unlike scattered data, is computed again if the workers that held it die.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        shared = client.submit(_unpack, pickle.dumps(work), agnz.__version__, pure=False)
    pending: deque[Any] = deque()
    try:
        for item in items:
            is_rows = isinstance(item, pa.Table)
            # A slice would be pickled with all the rows that it was cut from.
            task = item.take(np.arange(len(item))) if is_rows else item
            pending.append(client.submit(on_one_thread, shared, task, pure=False))
            if is_rows and len(pending) >= _MOST_CHUNKS_IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except distributed.KilledWorker as error:
        raise AgnzError(f"workers keep dying, perhaps for lack of memory: {error}") from None
    except CancelledError as error:
        raise AgnzError(f"the Dask scheduler dropped the work, or was lost: {error}") from None
    finally:
        if client.status == "running":
            client.cancel([*pending, shared])
