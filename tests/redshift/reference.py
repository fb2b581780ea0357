"""Random mixtures, and what scipy and a brute-force grid make of them."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.stats import norm

from agnz.redshift import MixturePDF

SEVEN = [0.00135, 0.02275, 0.15865, 0.5, 0.84135, 0.97725, 0.99865]


@dataclass
class Reference:
    weights: np.ndarray
    means: np.ndarray
    sigmas: np.ndarray
    z_min: float
    z_max: float
    log_offset: float | None

    def __post_init__(self):
        # What a batch stores; the rounding would otherwise show beside the narrowest components.
        self.means = self.means.astype(np.float32).astype(float)

    def pdf(self, **options):
        limits = {"z_min": self.z_min, "z_max": self.z_max, "log_offset": self.log_offset}
        return MixturePDF.from_dense(self.weights, self.means, self.sigmas**2, **limits, **options)

    def to_u(self, z):
        return np.asarray(z, float) if self.log_offset is None else np.log(np.add(z, self.log_offset))

    def mass(self, row, z):
        """Unnormalised, from z_min up to each z."""
        t = (self.to_u(z)[..., None] - self.means[row]) / self.sigmas[row]
        start = (self.to_u(self.z_min) - self.means[row]) / self.sigmas[row]
        side = np.where(start > 0, -1.0, 1.0)
        return (side * (norm.cdf(side * t) - norm.cdf(side * start))) @ self.weights[row]

    def cdf(self, row, z):
        return self.mass(row, z) / self.mass(row, self.z_max)

    def density(self, row, z):
        in_u = norm.pdf(self.to_u(z)[..., None], self.means[row], self.sigmas[row]) @ self.weights[row]
        return in_u / self.mass(row, self.z_max) / (1 if self.log_offset is None else z + self.log_offset)

    def grid(self, row):
        """Fine everywhere, and finer under each narrow component."""
        lo, hi = self.to_u([self.z_min, self.z_max])
        narrow = self.sigmas[row] < 0.02
        local = self.means[row, narrow, None] + self.sigmas[row, narrow, None] * np.linspace(-9, 9, 901)
        u = np.unique(np.clip(np.concatenate([np.linspace(lo, hi, 12001), local.ravel()]), lo, hi))
        return u if self.log_offset is None else np.clip(np.exp(u) - self.log_offset, self.z_min, self.z_max)

    def peaks(self, row):
        """The highest density, and (z, probability, FWHM) of each run, most probable first."""
        z = self.grid(row)
        density = self.density(row, z)
        below = cumulative_trapezoid(density, z, initial=0)
        ends = np.flatnonzero(np.diff(density >= 1 / (self.z_max - self.z_min), prepend=False, append=False))
        runs = []
        for start, stop in ends.reshape(-1, 2):
            inside = density[start:stop]
            high = z[start:stop][inside >= inside.max() / 2]
            runs.append((z[start + inside.argmax()], below[stop - 1] - below[start], high[-1] - high[0]))
        return density.max(), np.array(sorted(runs, key=lambda run: -run[1]))

    def crps(self, row, truth):
        z = self.grid(row)
        inside = np.clip(truth, self.z_min, self.z_max)
        left, right = np.append(z[z < inside], inside), np.insert(z[z > inside], 0, inside)
        score = np.trapezoid(self.cdf(row, left) ** 2, left) + np.trapezoid(
            (1 - self.cdf(row, right)) ** 2, right
        )
        return score + abs(truth - inside)


def random_mixtures(kind, n_rows=12, seed=0):
    rng = np.random.default_rng(seed)
    size, sigmas, log_offset, z_min, spread = {
        "quasar": (30, (0.02, 0.5), 0.0, 0.3, 5),
        "offset": (30, (0.03, 1.0), 0.02, 0.0, 4),
        "linear": (20, (0.01, 1.0), None, 0.0, 2),
        "narrow": (6, (1e-5, 0.3), 0.0, 0.3, 3),
        "wide": (3, (1.0, 1e4), 0.0, 0.3, 1),
        "outside": (4, (0.05, 0.5), 0.0, 0.3, 2),
        "single": (1, (0.01, 1.0), None, 0.0, 1),
    }[kind]
    shape = (n_rows, size)
    sigma = np.exp(rng.uniform(*np.log(sigmas), shape))
    lo, hi = (z_min, 5.5) if log_offset is None else np.log([z_min + log_offset, 5.5 + log_offset])
    means = rng.uniform(lo, hi, shape)
    if kind == "outside":
        beyond = rng.uniform(4, 9, shape) * sigma
        means = np.where(rng.random(shape) < 0.5, lo - beyond, hi + beyond)
    return Reference(np.exp(rng.normal(0, spread, shape)), means, sigma, z_min, 5.5, log_offset)


KINDS = ["quasar", "offset", "linear", "narrow", "wide", "outside", "single"]
