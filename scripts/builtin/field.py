"""P(quasar) on field sources: simulated from the published densities and counts, and real ones from DR8."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

import agnz
from agnz.models.base import Model
from agnz.models.relative_flux import I_MAX, I_MIN, bin_of, i_magnitude
from agnz.photometry import SDSS
from agnz.training.rows import TrainingRows
from benchmarks.harness import SHARED
from scripts.builtin.folds import only
from scripts.builtin.quasar import draw, published

SDSS_WISE = (*SDSS, "w1", "w2")


@cache
def simulated_field(stars: int) -> tuple[TrainingRows, TrainingRows, float]:
    """Stars, a tenth as many quasars, and the sky's ratio of quasars to stars. Training has another seed."""
    rng, i = np.random.default_rng(314), np.linspace(I_MIN, I_MAX, 500)
    counts, samples = {name: published("xdqsoz").counts[name](i) for name in ("star", "qso")}, []
    for (name, density), n in zip(counts.items(), (stars, stars // 10), strict=True):
        rows = draw(name, ("wise",), rng.choice(i, n, p=density / density.sum()), rng)
        samples.append(rows[bin_of(i_magnitude(rows.photometry)) >= 0])
    return *samples, counts["qso"].sum() / counts["star"].sum()


class Field(NamedTuple):
    """A model's P(quasar) for simulated stars and quasars, and how many quasars the sky has for a star."""

    stars: np.ndarray
    quasars: np.ndarray
    ratio: float

    @classmethod
    def of(cls, model: Model, bands: Sequence[str] = SDSS_WISE, stars: int = 300_000) -> Field:
        *samples, ratio = simulated_field(stars)
        found = (model.infer(only(rows, bands).photometry).class_probabilities[:, 0] for rows in samples)
        return cls(*found, ratio)

    @property
    def false_positives(self) -> float:
        return np.mean(self.stars > 0.5)

    @property
    def completeness(self) -> float:
        return np.mean(self.quasars > 0.5)

    @property
    def summed_over_true(self) -> float:
        return self.stars.mean() / self.ratio + self.quasars.mean()

    def true_share(self, low: float, high: float) -> float:
        """Of the sources with low < P < high, the share that are quasars."""
        stars, quasars = (np.mean((p > low) & (p < high)) for p in (self.stars, self.quasars))
        return quasars / (quasars + stars / self.ratio)

    def calibrated(self) -> Field:
        """With the odds scaled by the one factor that makes P sum to the number of quasars."""
        candidates = (
            Field(*(k * p / (1 + (k - 1) * p) for p in (self.stars, self.quasars)), self.ratio)
            for k in np.geomspace(0.25, 4, 141)
        )
        return min(candidates, key=lambda field: abs(field.summed_over_true - 1))


def field_table() -> list[list[str]]:
    models = {"`quasar`": agnz.load("quasar"), "`xdqsoz`": published("xdqsoz")}
    fields = {
        f"{name}, {title}": Field.of(model, bands)
        for title, bands in (("with WISE", SDSS_WISE), ("ugriz", SDSS))
        for name, model in models.items()
    }
    figures = {
        "Summed P over the number of quasars": lambda field: f"{field.summed_over_true:.2f}",
        "Quasars among sources with 0.4 < P < 0.6": lambda field: f"{field.true_share(0.4, 0.6):.0%}",
        "Quasars with P > 0.5": lambda field: f"{field.completeness:.1%}",
        "Stars with P > 0.5": lambda field: f"{field.false_positives:.2%}",
        "The same, with odds scaled so that P sums to the truth": (
            lambda field: f"{field.calibrated().false_positives:.2%}"
        ),
    }
    real = SHARED / "golden" / "xdqso" / "dr8_catalogue_run94.fits"
    sums = [f"{model.predict(real).table['p_qso'].sum():.2f}" for model in models.values()]
    return [
        ["Test", *fields],
        *([title, *map(figure, fields.values())] for title, figure in figures.items()),
        ["191 real DR8 field sources: summed P", *sums, "-", "-"],
    ]
