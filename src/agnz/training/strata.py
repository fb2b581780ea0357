"""Rows grouped by the surveys that they have, so that having a band does not come to name a class.

A table of quasars with WISE beside one of stars without would otherwise teach the refinement that WISE
means a quasar. Each group gets its own class fractions, which then explain that away.
"""

from collections.abc import Sequence

import numpy as np

from agnz.core.arrays import Ints
from agnz.mixture import Mixture
from agnz.mixture.em import Sample
from agnz.mixture.refine import Stratum
from agnz.mixture.posterior import expectation
from agnz.photometry import BANDS, SDSS, WISE

_MOST_STRATA, _FEWEST_ROWS = 8, 30
# A group whose class fractions are all within this share of the whole's stays with the rest.
_ALIKE = 0.15


def surveys_of(names: Sequence[str]) -> list[tuple[str, ...]]:
    """The bands, grouped by survey. One that agnz does not know is taken to be a survey of its own."""
    surveys: dict[str, list[str]] = {}
    for name in names:
        survey = (
            "sdss"
            if name in SDSS
            else "wise"
            if name in WISE
            else "galex"
            if name in ("nuv", "fuv")
            else name
        )
        surveys.setdefault(survey.partition("_")[0] if name in BANDS else name, []).append(name)
    return [tuple(bands) for bands in surveys.values()]


def stratify(
    sample: Sample, survey_dims: Sequence[Sequence[int]], mixture: Mixture, labels: Ints
) -> list[Stratum]:
    has_value = np.isfinite(sample.observations.values)
    has_survey = np.transpose([has_value[:, list(dims)].any(axis=1) for dims in survey_dims])
    _, pattern, sizes = np.unique(
        has_survey @ (np.uint64(1) << np.arange(len(survey_dims), dtype=np.uint64)),
        return_inverse=True,
        return_counts=True,
    )
    overall = np.bincount(labels, mixture.weights)

    def fractions(rows: Sample) -> np.ndarray:
        counts = np.bincount(labels, expectation(mixture, *rows, negligible=1e-4).counts)
        return np.asarray(np.maximum(counts / counts.sum(), 1e-12))

    groups, is_left = [], np.ones(len(pattern), bool)
    for k in np.argsort(-sizes, kind="stable")[:_MOST_STRATA]:
        if len(overall) > 1 and _FEWEST_ROWS <= sizes[k] < len(pattern):
            rows = sample.take(pattern == k)
            if abs(np.log(fractions(rows) / overall)).max() > _ALIKE:
                groups.append(rows)
                is_left &= pattern != k
    if not groups:
        return [Stratum(sample)]
    groups += [sample.take(is_left)] if is_left.any() else []
    return [Stratum(rows, np.log(fractions(rows) / overall)[labels]) for rows in groups]
