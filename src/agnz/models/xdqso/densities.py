"""The two factors of each class: its colours in each bin of i, and its counts on the sky."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.mixture import Mixture
from agnz.models.relative_flux import N_BINS, absolute_fluxes, bin_of
from agnz.photometry import Photometry

Z_MIN, Z_MAX = 0.3, 5.5
SURVEYS = {
    "galex": ("nuv", "fuv"),
    "ukidss": ("ukidss_y", "ukidss_j", "ukidss_h", "ukidss_k"),
    "wise": ("w1", "w2"),
}


@dataclass(frozen=True, eq=False)
class NumberCounts:
    """Sources per square degree and magnitude, on an even grid of i."""

    i: Floats
    density: Floats

    def __call__(self, i: Floats) -> Floats:
        """The natural cubic spline through the four nearest points, as the original interpolates."""
        position = (i - self.i[0]) / (self.i[1] - self.i[0])
        left = np.clip(position.astype(np.intp), 1, len(self.i) - 3)
        t = position - left
        before, low, high, after = (self.density[left + step] for step in (-1, 0, 1, 2))
        bend_low, bend_high = before - 2 * low + high, low - 2 * high + after
        curve = (2 - t) * (4 * bend_low - bend_high) + (1 + t) * (4 * bend_high - bend_low)
        return np.maximum(low + t * (high - low) - t * (1 - t) * curve / 15, 1e-300)


class Fit:
    """Mixtures over the relative fluxes of `bands` (which include i): for each class, one for each bin.

    A class with redshifts has ln z as an extra, first dimension.
    """

    def __init__(self, bands: Sequence[str], mixtures: Mapping[str, Sequence[Mixture]]) -> None:
        self.bands, self.mixtures = tuple(bands), mixtures

    def has_redshift(self, name: str) -> bool:
        return self.mixtures[name][0].dims == len(self.bands)

    @cached_property
    def stacked(self) -> dict[str, tuple[Mixture, Ints]]:
        """Each class's bins as one mixture over (ln z, negated ratios), and each bin's components in it.

        Negated, because the kernel's limits are lower limits. A class without redshifts gets a dummy ln z.
        """
        stacks = {}
        for name, bins in self.mixtures.items():
            if len(bins) != N_BINS or {part.dims for part in bins} - {len(self.bands), len(self.bands) - 1}:
                raise AgnzError(
                    f"class {name} needs {N_BINS} mixtures over the ratios of {', '.join(self.bands)}"
                )
            mirror = np.diag([1.0] + [-1.0] * (len(self.bands) - 1))
            mixture = Mixture.concatenate(bins).transformed(mirror[:, 0 if self.has_redshift(name) else 1 :])
            sizes = np.array([len(part) for part in bins])
            slots = np.arange(sizes.max())
            stacks[name] = (
                mixture,
                np.where(slots < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + slots, -1),
            )
        return stacks

    def draw(self, name: str, i: Floats, rng: np.random.Generator) -> tuple[Photometry, Floats]:
        """Noise-free sources of a class at asinh magnitudes `i`, and their redshifts (NaN if it has none).

        Beyond the bins, the nearest bin's colours are used.
        """
        bins = bin_of(np.clip(i, 17.8, 22.4))
        ratios, z = np.empty((len(i), len(self.bands) - 1)), np.full(len(i), np.nan)
        for place in np.unique(bins):
            rows = np.flatnonzero(bins == place)
            for _ in range(1000):
                values = self.mixtures[name][place].sample(len(rows), rng)[0]
                ratios[rows] = values[:, -ratios.shape[1] :]
                if self.has_redshift(name):
                    z[rows] = np.exp(values[:, 0])
                if not len(rows := rows[(z[rows] < Z_MIN) | (z[rows] > Z_MAX)]):
                    break
            else:
                raise AgnzError(f"class {name} has next to no sources at {Z_MIN} < z < {Z_MAX}")
        return Photometry.of(self.bands, absolute_fluxes(ratios, i, self.bands)), z
