"""What `predict` reports beside the same models in double precision, with every quantile solved exactly.

The rows are real. Outliers are made from them by scattering each band by half a magnitude.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import agnz
from agnz.models import Predictor, trained
from benchmarks.harness import is_quick, print_table
from benchmarks.inputs import SAMPLES

JOBS = [("radio", "radio"), ("quasar", "sdss"), ("quasar", "sdss-allwise"), ("general", "legacy")]
LEVELS = [0.00135, 0.02275, 0.15866, 0.5, 0.84134, 0.97725, 0.99865]
TOLERANCE = 0.001


def differences(name: str, sample: str, rows: int, scatter: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest difference in a class probability, and in a quantile over 1 + z."""
    table = SAMPLES[sample]()[:rows]
    plan = Predictor.plan(agnz.load(name), table)
    real = plan.column_map.extract(table)
    gains = 10 ** (0.4 * scatter * np.random.default_rng(0).normal(size=real.flux.shape))
    photometry = replace(real, flux=real.flux * gains, error=real.error * gains)
    found = plan.model.infer(photometry)
    with patch.object(trained, "Conditioner", partial(trained.Conditioner, exact=True)):
        exact = replace(plan.model).infer(photometry)
    is_answered = exact.pdf.is_valid
    quantiles = exact.pdf.quantile(LEVELS)
    in_class = abs(found.class_probabilities - exact.class_probabilities).max(axis=1)
    in_z = (abs(found.pdf.describe(LEVELS)[0] - quantiles) / (1 + quantiles)).max(axis=1)
    return in_class[is_answered], in_z[is_answered]


def comparisons(rows: int) -> Iterator[list[Any]]:
    for title, scatter in (("Real", 0.0), ("Outliers", 0.5)):
        in_class, in_z = np.hstack([differences(*job, rows, scatter) for job in JOBS])
        beyond = np.count_nonzero(~(np.maximum(in_class, in_z) <= TOLERANCE))
        yield [title, len(in_z), f"{in_class.max():.5f}", f"{in_z.max():.5f}", int(beyond)]


if __name__ == "__main__":
    print_table(
        "Largest differences",
        ["Rows", "Number", "Class probability", "Quantile / (1 + z)", f"Rows beyond {TOLERANCE}"],
        comparisons(500 if is_quick(__doc__) else 100_000),
    )
