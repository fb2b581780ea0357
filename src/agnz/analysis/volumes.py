"""A flux-limited sample: each source's luminosity, its bin, and the volume in which it would be seen."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agnz.analysis.brightness import band_column_map, bands_read
from agnz.analysis.inputs import PredictedRows, Run, increasing
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.models.luminosity import (
    ABSOLUTE_MAGNITUDES,
    LOG_POWER_AT_ZERO,
    RADIO_MHZ,
    USUAL_INDEX,
    Distances,
    cosmology_of,
    has_k_correction,
    k_correction,
    radio_spectra,
)
from agnz.models.simulate import checked_magnitudes
from agnz.photometry import by_letter
from agnz.photometry.units import magnitude_of_flux

RADIO_POWER = "log_l_radio"
#: Below this completeness a source's weight stops growing, and its bin is a lower limit.
LEAST_COMPLETENESS = 0.05
_WHOLE_SKY, _MOST_Z_BINS = 41_252.96, 30
# For each kind: the redshift edges, and the width and the widest range of the luminosity bins.
_RADIO_BINS = ((0.01, 0.3, 0.6, 1.0, 2.0), 0.4, (18.0, 30.0))
_QUASAR_BINS = ((0.5, 1.0, 1.5, 2.2, 3.0, 4.0, 5.0), 0.5, (-34.0, -14.0))
_REDSHIFTS = np.geomspace(1e-5, 20.0, 1500)


class Limit:
    """The band in which a sample is limited, and how a source's luminosity follows from its flux there."""

    def __init__(
        self,
        run: Run,
        flux_limit: float | None,
        magnitude_limit: Mapping[str, float] | None,
        quantity: str | None,
        cosmology: Any,
    ) -> None:
        limits = list(magnitude_limit.items()) if isinstance(magnitude_limit, Mapping) else []
        self.is_radio = flux_limit is not None
        if self.is_radio == (magnitude_limit is not None) or not (self.is_radio or len(limits) == 1):
            raise AgnzError(
                f"give the sample's one limit: {option('flux_limit')} in mJy for radio sources, or "
                f"{option('magnitude_limit', {'i': 20.2})} for quasars"
            )
        name, limit = limits[0] if limits else ("radio", flux_limit)
        self.column_map = band_column_map(run, by_letter(name, bands_read(run)))
        self.band, self.cosmology = self.column_map.request.bands[0], cosmology_of(cosmology)
        self.distances = Distances(self.cosmology)
        if not (self.is_radio or has_k_correction(self.band)):
            raise AgnzError(
                f"{option('magnitude_limit')} takes a filter from the ultraviolet to K, not {name}"
            )
        keyword = "flux_limit" if self.is_radio else "magnitude_limit"
        self.magnitude = checked_magnitudes(
            increasing(np.array([limit]), option(keyword)).item(), self.band.name, keyword
        ).item()
        choices = [RADIO_POWER] if self.is_radio else list(ABSOLUTE_MAGNITUDES)
        self.quantity = (quantity or choices[0]).lower()
        if self.quantity not in choices:
            raise AgnzError(
                f"with this limit, {option('quantity')} is {' or '.join(choices)}, not {quantity}"
            )

    def read(self, rows: PredictedRows) -> Floats:
        """(3, rows): magnitude, headroom and spectral index. The first two are NaN without a detection."""
        # A Legacy Surveys row is in one of two nearly equal filters.
        photometry = self.column_map.extract(rows.table).only(self.column_map.request.names)
        magnitude = magnitude_of_flux(np.fmax.reduce(np.where(photometry.is_limit, np.nan, photometry.flux)))
        index, _, frequency = radio_spectra(photometry)
        # The limit is on the flux as it was measured. A flux of exactly the limit must survive rounding.
        measured = magnitude - 2.5 * index * np.log10(frequency / RADIO_MHZ) * self.is_radio
        return np.array([magnitude, self.magnitude - measured + 1e-6, index])

    def dimming(self, z: Floats, spectral_index: Floats | float = USUAL_INDEX) -> Floats:
        """Apparent less absolute magnitude."""
        if self.is_radio:
            return np.asarray(self.distances.modulus(z) - 2.5 * spectral_index * np.log10(1 + z))
        return self.distances.modulus(z) + k_correction(self.band, z, self.quantity)

    def luminosity(self, absolute_magnitude: Floats) -> Floats:
        return LOG_POWER_AT_ZERO - 0.4 * absolute_magnitude if self.is_radio else absolute_magnitude

    def absolute_magnitude(self, luminosity: Floats) -> Floats:
        return 2.5 * (LOG_POWER_AT_ZERO - luminosity) if self.is_radio else luminosity

    def first_guess(self, z: Floats, magnitude: Floats) -> tuple[Floats, Floats]:
        """log10 of the luminosity, and a broken power law in it: only where the fit starts from."""
        absolute = magnitude - self.dimming(z)
        if self.is_radio:
            above = self.luminosity(absolute) - 24.5
            return above, 1 / (10 ** (0.5 * above) + 10 ** (1.2 * above)) / (1 + (z / 2) ** 4)
        absolute = absolute - ABSOLUTE_MAGNITUDES[self.quantity][1]
        above = -0.4 * (absolute + 22.3) - 3.3 * np.log10(1 + np.minimum(z, 2.2))
        decline = 10 ** (-0.55 * np.maximum(z - 2.2, 0))
        return -0.4 * absolute, decline / (10 ** (0.5 * above) + 10 ** (2.3 * above))


class Bins:
    """Bins of redshift and luminosity, and the volume in which a source in one would be in the sample.

    A source's reach is the `dimming` at which it would fade to the limit.
    """

    def __init__(
        self,
        limit: Limit,
        area: float,
        z_range: tuple[float, float],
        z_bins: ArrayLike | None,
        luminosity_bins: ArrayLike | None,
    ) -> None:
        if not (isinstance(area, int | float | np.number) and 0 < area <= _WHOLE_SKY + 1):
            raise AgnzError(f"{option('area')} is in square degrees, above 0 and up to 41,253; not {area!r}")
        usual_z, width, widest = _RADIO_BINS if limit.is_radio else _QUASAR_BINS
        z_bins = np.unique(np.clip(usual_z, *z_range)) if z_bins is None else z_bins
        self.z_edges = increasing(z_bins, option("z_bins"), least=2, most=_MOST_Z_BINS + 1)
        if self.z_edges[0] < 0 or self.z_edges[-1] > z_range[1]:
            raise AgnzError(
                f"{option('z_bins')} must lie from 0 to {z_range[1]:g}, where the model's p(z) ends"
            )
        self.edges = _luminosity_edges(luminosity_bins, width, widest)
        self._limit, self.shape = limit, (len(self.z_edges) - 1, len(self.edges) - 1)
        # The volume over z^3 is smooth, and near zero as good as constant.
        self._nodes = np.geomspace(1e-3, 20.0, 400)
        self._volumes = (
            limit.cosmology.comoving_volume(self._nodes).value / self._nodes**3 * area / _WHOLE_SKY
        )
        self._reaches = np.arange(20.0, 70.0, 0.05)
        self._completeness = np.ones((self.shape[0], len(self._reaches)))

    def volume(self, z: Floats) -> Floats:
        """The comoving Mpc^3 of the survey up to each redshift."""
        return np.interp(z, self._nodes, self._volumes) * z * z * z

    def set_completeness(self, completeness: Callable[[Floats, Floats], Floats]) -> None:
        """Tabulate its mean over the part of each redshift bin that lies within each reach."""
        for row in range(self.shape[0]):
            shells = np.linspace(self.z_edges[row], self.z_edges[row + 1], 101)
            z = (shells[1:] + shells[:-1]) / 2
            headroom = self._reaches[:, None] - self._limit.dimming(z)
            shares = completeness(z, self._limit.magnitude - np.maximum(headroom, 1e-5))
            if np.isnan(shares).any():
                raise AgnzError(
                    f"the table of {option('completeness')} does not reach the sample's limit over "
                    f"{shells[0]:g} < z < {shells[-1]:g}; widen it, or narrow {option('z_bins')}"
                )
            volumes = np.diff(self.volume(shells)) * ((headroom > 0) | (z == z[0]))
            self._completeness[row] = (shares * volumes).sum(axis=1) / volumes.sum(axis=1)

    def _completeness_at(self, row: Ints, reach: Floats) -> Floats:
        column = np.rint((reach - self._reaches[0]) / 0.05).astype(np.intp)
        return self._completeness[row, column.clip(0, len(self._reaches) - 1)]

    def place(self, z: Floats, magnitude: Floats, headroom: Floats, index: Floats) -> tuple[Ints, Floats]:
        """Each source's bin as a flat index, and the density that it stands for; 0 outside the bins."""
        dimming = self._limit.dimming(z, index)
        row = np.searchsorted(self.z_edges, z, "right") - 1
        column = np.searchsorted(self.edges, self._limit.luminosity(magnitude - dimming), "right") - 1
        is_inside = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        row, column = row * is_inside, column * is_inside
        reach, within_reach = dimming + np.maximum(headroom, 1e-3), np.empty(len(z))
        groups = np.rint(index * 20).astype(np.intp)
        for group in range(groups.min(initial=0), groups.max(initial=0) + 1):
            if (own := groups == group).any():
                # Sources of nearly one spectral index fade alike, and so share a table.
                typical = index[own].mean()
                fading = np.maximum.accumulate(self._limit.dimming(_REDSHIFTS, typical))
                own_reach = reach[own] + 2.5 * (index[own] - typical) * np.log10(1 + z[own])
                within_reach[own] = np.interp(own_reach, fading, _REDSHIFTS)
        farthest = np.minimum(np.maximum(within_reach, z * 1.0002), self.z_edges[row + 1])
        volume = self.volume(farthest) - self.volume(self.z_edges)[row]
        volume *= (
            np.maximum(self._completeness_at(row, reach), LEAST_COMPLETENESS) * np.diff(self.edges)[column]
        )
        return row * self.shape[1] + column, is_inside / np.where(is_inside, volume, 1.0)

    def are_complete(self, shift: float) -> Bools:
        """Whether the survey sees all of each bin's luminosities; `shift` turns the limit into 1.4 GHz."""
        reaches = self._limit.magnitude + shift - self._limit.absolute_magnitude(self.edges)
        faintest, rows = np.minimum(reaches[1:], reaches[:-1]), np.arange(self.shape[0])[:, None]
        is_seen = faintest > self._limit.dimming(np.maximum(self.z_edges[:-1, None], 1e-5))
        return np.asarray(is_seen & (self._completeness_at(rows, faintest) >= LEAST_COMPLETENESS))


def _luminosity_edges(given: ArrayLike | None, width: float, widest: tuple[float, float]) -> Floats:
    edges = increasing(width if given is None else given, option("luminosity_bins"))
    if len(edges) > 1:
        return edges
    if not 0.05 <= edges[0] <= 5:
        raise AgnzError(
            f"{option('luminosity_bins')} takes edges, or one width from 0.05 to 5; not {edges[0]:g}"
        )
    first, last = np.rint(np.divide(widest, edges[0]))
    return np.asarray((np.arange(first, last + 1) * edges[0]).round(6))
