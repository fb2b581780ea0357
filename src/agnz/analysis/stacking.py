"""Sums of p(z) over a sample, and their errors: from counting, and from the model.

A model can be wrong in two ways that no number of rows averages out: its p(z) may lean to the wrong redshifts
where the photometry leaves a choice, and its redshifts may be shifted. Each is taken as a random function of
ln(1 + z), whose size `scripts/nz_accuracy.py` measures for each built-in model. The sums' response to them
needs only each row's p(z), so a saved result has the errors that its catalogue has.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Floats
from agnz.models import BUILT_IN

STANDARD_EDGES = np.concatenate([np.arange(0, 10) / 10, np.arange(5, 15) / 5, np.arange(6, 41) / 2])
MEASURED_ERRORS = files("agnz.analysis") / "model_errors.json"
# The ranges of ln(1 + z) over which each kind of error holds.
_BROAD, _NARROW = 0.5, 0.05


class ModelError(NamedTuple):
    """Standard deviations of the ways in which a model errs on a survey that it has not seen."""

    #: In ln p(z), over broad and narrow ranges of redshift.
    broad_lean: float
    narrow_lean: float
    #: In ln(1 + z).
    shift: float
    #: 1 / sqrt(the model's training rows).
    training_noise: float = 0.0

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> tuple[ModelError, list[str]]:
        """For the model of a result's provenance, with a note if its errors were never measured."""
        measured = json.loads(MEASURED_ERRORS.read_text(encoding="utf-8"))
        name, rows = meta.get("model", ""), meta.get("training_rows")
        family = name.partition("-")[0] if name in BUILT_IN else None
        error = cls(**measured.get(family, measured["other"]), training_noise=rows**-0.5 if rows else 0.0)
        note = "This model's error on other surveys was not measured; that of the built-in models stands in."
        return error, [] if family in measured else [note]


def correlation(x: Floats, length: float) -> Floats:
    """The Matern 3/2 correlation between points."""
    distance = np.sqrt(3) * np.abs(x[:, None] - x) / length
    return (1 + distance) * np.exp(-distance)


def bin_centres(edges: Floats) -> Floats:
    """In ln(1 + z)."""
    return (np.log1p(edges[1:]) + np.log1p(edges[:-1])) / 2


def in_bins(z: Floats, edges: Floats) -> Floats:
    """(len(z), bins): 1 where the redshift lies in the bin."""
    return ((z[:, None] >= edges[:-1]) & (z[:, None] < edges[1:])).astype(float)


def edges_within(z_range: tuple[float, float], *others: Floats) -> Floats:
    """The standard edges and any `others`, from one end of a model's range to the other."""
    lower, upper = z_range
    inner = np.unique(np.round(np.concatenate([STANDARD_EDGES, *others]), 9))
    return np.concatenate([[lower], inner[(inner > lower + 1e-6) & (inner < upper - 1e-6)], [upper]])


@dataclass
class Stack:
    """Weighted sums of some quantities, each a function of redshift, such as being in a bin.

    `fine` and `cross` are over the fine bins of the photometric rows, and carry the model's error.
    """

    weight: float
    weight_squared: float
    total: Floats
    total_by_weight_squared: Floats
    fine: Floats
    cross: Floats

    @classmethod
    def of(cls, weight: Floats, expected: Floats, probabilities: Floats) -> Stack:
        """`expected` is (rows, quantities). `probabilities` is (rows, fine bins), 0 for known redshifts."""
        weighted = expected.T * weight
        sums = weighted.sum(axis=1), weighted @ weight, weight @ probabilities, weighted @ probabilities
        return cls(float(weight.sum()), float(weight @ weight), *sums)

    def __add__(self, other: Stack) -> Stack:
        return Stack(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    @property
    def mean(self) -> Floats:
        return self.total / (self.weight or np.nan)

    def counting_covariance(self) -> Floats:
        """Of `mean`, where the quantities are bins: the rows are a sample, and each lies in only one."""
        mixed = np.outer(self.total_by_weight_squared, self.mean)
        squares = np.diag(self.total_by_weight_squared) + np.outer(self.mean, self.mean) * self.weight_squared
        return (squares - mixed - mixed.T) / (self.weight or np.nan) ** 2

    def model_covariance(self, edges: Floats, values: Floats, error: ModelError) -> Floats:
        """Of `mean`. `values` is (fine bins, quantities): each quantity in each bin between `edges`."""
        weight, centres = self.weight or np.nan, bin_centres(edges)
        # Multiplying each p(z) by 1 + g(z), and normalising it again, changes the means by lean @ g.
        lean = (values.T * self.fine - self.cross) / weight
        # Moving each source by d(z) carries density x d across each edge.
        density = (self.fine[1:] + self.fine[:-1]) / (2 * np.diff(centres)) / weight
        shift = np.diff(values, axis=0).T * density
        leaning = error.broad_lean**2 * correlation(centres, _BROAD)
        leaning += error.narrow_lean**2 * correlation(centres, _NARROW)
        shifting = error.shift**2 * correlation(np.log1p(edges[1:-1]), _BROAD)
        # A small training set's own N(z) is noisy.
        offsets = values - self.fine @ values / (self.fine.sum() or 1.0)
        training = error.training_noise**2 * self.fine.sum() / weight**2 * (offsets.T * self.fine) @ offsets
        return lean @ leaning @ lean.T + shift @ shifting @ shift.T + training


def standard_errors(covariance: Floats) -> Floats:
    return np.sqrt(np.maximum(np.diag(covariance), 0))
