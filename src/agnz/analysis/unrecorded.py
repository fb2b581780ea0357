"""What can be told of a result that was saved as text, which records nothing of its model."""

import json
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.core.columns import floats
from agnz.core.errors import AgnzError
from agnz.models.predictor import Predictor
from agnz.models.registry import BUILT_IN, load


def recover_meta(head: pa.Table) -> dict[str, Any]:
    """The provenance of the built-in model that reproduces the first rows from their photometry, if any."""
    facts = facts_from_columns(head.schema.names)
    compared = [f"p_{name}" for name in facts["classes"]] + ["z_median"]
    if facts["z_range"] is None or np.isnan(floats(head["z_median"])).all():
        return {}
    for name in BUILT_IN:
        try:
            model = load(name)
            if list(model.classes) != facts["classes"] or model.z_range is None:
                continue
            predictor = Predictor.plan(model, head, keep=())
        except AgnzError:
            continue
        again = predictor(head).arrow
        if all(
            np.allclose(floats(again[column]), floats(head[column]), atol=1e-4, equal_nan=True)
            for column in compared
        ):
            return dict(json.loads(json.dumps(predictor.provenance(), default=str)))
    return {}


def facts_from_columns(names: list[str]) -> dict[str, Any]:
    before = reversed(names[: names.index("best_class")])
    classes = [name[2:] for name in takewhile(lambda name: name.startswith("p_"), before)][::-1]
    if not classes:
        raise AgnzError("the result has lost its class probabilities; to work from photometry, add --model")
    assumed = next(
        (name for name in classes if any(column.startswith(f"p_{name}_z_") for column in names)), None
    )
    z_range = (0.0, np.inf) if "z_median" in names else None
    return {
        "model": "result",
        "classes": classes,
        "z_range": z_range,
        "redshift_class": assumed,
        "z_edges": (),
    }
