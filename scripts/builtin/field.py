"""P(quasar) in a field that is simulated from XDQSO's published densities and counts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from agnz.models.base import Model
from agnz.models.xdqso.densities import I_MAX, I_MIN
from scripts.builtin.counts import published
from scripts.builtin.sky import from_published
from scripts.builtin.tables import Rows

_STARS, _QUASARS = 300_000, 30_000


def is_in_published_range(rows: Rows) -> np.ndarray:
    return (rows.magnitude("i") >= I_MIN) & (rows.magnitude("i") < I_MAX)


@cache
def simulated_field() -> tuple[Rows, Rows, float]:
    """Stars, quasars, and the sky's ratio of quasars to stars. Training has another seed."""
    rng, i = np.random.default_rng(314), np.linspace(I_MIN, I_MAX, 500)
    counts, samples = {name: published("xdqsoz").counts[name](i) for name in ("star", "qso")}, []
    for (name, density), n in zip(counts.items(), (_STARS, _QUASARS), strict=True):
        rows = from_published(name, ("wise",), rng.choice(i, n, p=density / density.sum()), rng)
        samples.append(rows[is_in_published_range(rows)])
    return *samples, counts["qso"].sum() / counts["star"].sum()


def p_quasar(model: Model, rows: Rows, bands: Sequence[str]) -> np.ndarray:
    photometry = rows.photometry.only(bands)
    if not model.request.sparse:
        photometry = photometry.only(model.request.names)
    return model.infer(photometry).class_probabilities[:, 0]


class Field(NamedTuple):
    """A model's P(quasar) for the simulated stars and quasars."""

    stars: np.ndarray
    quasars: np.ndarray
    ratio: float

    @classmethod
    def of(cls, model: Model, bands: Sequence[str]) -> Field:
        *samples, ratio = simulated_field()
        return cls(*(p_quasar(model, rows, bands) for rows in samples), ratio)

    @property
    def summed_over_true(self) -> float:
        return self.stars.mean() / self.ratio + self.quasars.mean()

    def true_share(self, low: float, high: float) -> float:
        """Of the sources with low < P < high, the share that are quasars."""
        stars, quasars = (np.mean((p > low) & (p < high)) for p in (self.stars, self.quasars))
        return quasars / (quasars + stars / self.ratio)

    def purity(self, threshold: float) -> float:
        return self.true_share(threshold, np.inf)

    def threshold_for(self, purity: float) -> float:
        """The lowest P(quasar) above which the field is that pure."""
        return next(p for p in np.linspace(0.01, 0.999, 300) if self.purity(p) >= purity)
