"""The likelihood-ratio match of Sutherland & Saunders (1992, MNRAS 259, 413).

A candidate at offset r with magnitude m has L = q(m) f(r) / n(m), and is the host with probability
L / (sum of L + 1 - Q). Quoted position errors leave out the offset of a host from the radio centroid, so
f is a mixture of Gaussians of growing extra width. Its weights, q and Q are fitted to the catalogue by
expectation-maximisation, from priors that carry a catalogue of a few rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import kernel
from agnz.core.threads import map_ranges
from agnz.crossmatch.background import Background
from agnz.crossmatch.reference import Candidates
from agnz.crossmatch.targets import Kind, Targets

# Gaussian k adds a scatter of _FLOORS[k] arcsec and of _FRACTIONS[k] of the source's extent.
_FLOORS = np.array([0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0])
_FRACTIONS = np.array([0.0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16])
_NARROW_PRIOR = [0.25, 0.25, 0.25, 0.16, 0.08, 0.01, 0.0]
_WIDE_PRIOR = [0.08, 0.12, 0.2, 0.2, 0.2, 0.14, 0.06]
_PRIOR_HOST_FRACTION = 0.7
# The weight of each prior, in sources.
_OFFSET_PRIOR, _FRACTION_PRIOR, _MAGNITUDE_PRIOR = 5.0, 3.0, 10.0

OUTSIDE_REGION = 1e-3
WIDEST_SEARCH = 180.0
_SIGMAS = math.sqrt(-2 * math.log(OUTSIDE_REGION))
_FITTED_OF_EACH_KIND = 5000

# Magnitude bins run from -5 to 35; the last one is for candidates with no magnitude.
_BIN_WIDTH, _N_BINS = 0.25, 161
_SMOOTHING = np.exp(-0.5 * (np.arange(-4, 5) * _BIN_WIDTH / 0.3) ** 2)


@dataclass(frozen=True)
class HostModel:
    """Q (kinds,), the weights of f (kinds, Gaussians), and q / n for each magnitude bin."""

    host_fraction: Floats
    weights: Floats
    magnitude_ratio: Floats


def _prior_weights(targets: Targets) -> Floats:
    narrow = Kind.COMPACT if targets.has_errors else None
    return np.array([_NARROW_PRIOR if kind is narrow else _WIDE_PRIOR for kind in Kind])


def search_radius(targets: Targets) -> Floats:
    """Arcsec that hold 99.9% of the widest Gaussian that each target can have."""
    widest = (np.count_nonzero(_prior_weights(targets), axis=1) - 1)[targets.kind]
    error = np.maximum(targets.ra_error, targets.dec_error)
    sigma = np.sqrt(error**2 + _FLOORS[widest] ** 2 + (_FRACTIONS[widest] * targets.extent) ** 2)
    return np.minimum(_SIGMAS * sigma, WIDEST_SEARCH)


def chance_beyond(model: HostModel, targets: Targets, which: Ints, distance: Floats) -> Floats:
    """The probability, at most, that the hosts of targets `which` lie over `distance` arcsec away."""
    error = np.maximum(targets.ra_error[which], targets.dec_error[which])[:, None]
    variance = error**2 + _FLOORS**2 + (_FRACTIONS * targets.extent[which, None]) ** 2
    return np.sum(
        model.weights[targets.kind[which]] * np.exp(-0.5 * distance[:, None] ** 2 / variance), axis=1
    )


@kernel
def _fill_densities(shapes: Floats, east: Floats, north: Floats, densities: Floats) -> None:
    for pair in range(len(shapes)):
        east_squared, north_squared = np.float64(east[pair]) ** 2, np.float64(north[pair]) ** 2
        for k in range(len(_FLOORS)):
            extra = _FLOORS[k] ** 2 + (_FRACTIONS[k] * shapes[pair, 2]) ** 2
            across, along = shapes[pair, 0] ** 2 + extra, shapes[pair, 1] ** 2 + extra
            scaled_chi2, determinant = east_squared * along + north_squared * across, across * along
            if scaled_chi2 < 60.0 * determinant:
                normalisation = 2.0 * math.pi * math.sqrt(determinant) * shapes[pair, 3]
                densities[pair, k] = math.exp(-0.5 * scaled_chi2 / determinant) / normalisation


def _shapes(targets: Targets, background: Background) -> Floats:
    return np.column_stack([targets.ra_error, targets.dec_error, targets.extent, background.density])


def _densities(shapes: Floats, candidates: Candidates) -> Floats:
    """(pairs, Gaussians): each Gaussian at the candidate's offset, over the background's density."""
    densities = np.zeros((len(candidates), len(_FLOORS)))
    _fill_densities(shapes.take(candidates.cone, axis=0), candidates.east, candidates.north, densities)
    return densities


def _bins(magnitude: Floats) -> Ints:
    return np.fmin((magnitude + 5) / _BIN_WIDTH, _N_BINS - 1).astype(np.intp)


def _histogram(bins: Ints, weights: Floats | None = None) -> Floats:
    counts = np.bincount(bins, weights, _N_BINS).astype(float)
    counts[:-1] = np.convolve(counts[:-1], _SMOOTHING / _SMOOTHING.sum(), "same")
    return counts


def _unrelated_magnitudes(chance: Candidates, candidate_bins: Ints) -> tuple[Floats, Floats]:
    """n(m), and the prior for q(m): hosts are brighter than the field, up to a point."""
    counts = _histogram(_bins(chance.magnitude))
    counts[(_histogram(candidate_bins) > 0) | (counts > 0)] += 0.1
    field = (counts + 1e-6) / np.sum(counts + 1e-6)
    median = np.searchsorted(np.cumsum(field[:-1]), field[:-1].sum() / 2)
    brighter = np.clip((median - np.arange(_N_BINS)) * _BIN_WIDTH, -3, 3)
    brighter[-1] = 0
    hosts = field * 10 ** (0.25 * brighter)
    return field, hosts / hosts.sum()


def _fitted_targets(targets: Targets, background: Background) -> Ints:
    """An even sample of each kind."""
    members = [np.flatnonzero((targets.kind == kind) & background.covered) for kind in Kind]
    return np.concatenate([rows[:: max(math.ceil(len(rows) / _FITTED_OF_EACH_KIND), 1)] for rows in members])


def fit_hosts(targets: Targets, real: Candidates, chance: Candidates, background: Background) -> HostModel:
    fitted = _fitted_targets(targets, background)
    place = np.full(len(targets), -1, np.int32)
    place[fitted] = np.arange(len(fitted))
    candidates = real[np.flatnonzero(place[real.cone] >= 0)]
    owner, kind, bins = place[candidates.cone], targets.kind[candidates.cone], _bins(candidates.magnitude)
    densities = _densities(_shapes(targets, background), candidates)
    of_kind = (kind == np.arange(len(Kind))[:, None]).astype(float)
    n_sources = np.bincount(targets.kind[fitted], minlength=len(Kind))

    field, prior_hosts = _unrelated_magnitudes(chance, _bins(real.magnitude))
    prior_weights = _prior_weights(targets)
    ratio = np.ones(_N_BINS) if background.is_extract else prior_hosts / field
    weights, fraction = prior_weights, np.full(len(Kind), _PRIOR_HOST_FRACTION)
    for _ in range(200):
        prior_odds = weights * (fraction / (1 - fraction))[:, None]
        odds = np.einsum("pk,pk->p", densities, prior_odds.take(kind, axis=0)) * ratio[bins]
        share = 1 / (1 + np.bincount(owner, odds, len(fitted)))[owner]
        hosts = prior_odds * ((of_kind * (share * ratio[bins])) @ densities)
        n_hosts, before = hosts.sum(axis=1), weights * fraction[:, None]
        fraction = (n_hosts + _FRACTION_PRIOR * _PRIOR_HOST_FRACTION) / (n_sources + _FRACTION_PRIOR)
        weights = (hosts + _OFFSET_PRIOR * prior_weights) / (n_hosts + _OFFSET_PRIOR)[:, None]
        if not background.is_extract:
            host_magnitudes = _histogram(bins, odds * share) + _MAGNITUDE_PRIOR * prior_hosts
            ratio = host_magnitudes / host_magnitudes.sum() / field
        if np.abs(weights * fraction[:, None] - before).max() < 1e-4:
            break
    return HostModel(fraction, weights, ratio)


def host_probabilities(
    model: HostModel, targets: Targets, real: Candidates, background: Background
) -> Floats:
    """(pairs,): the probability that each candidate is its target's host."""
    shapes = _shapes(targets, background)
    prior_odds = model.weights * (model.host_fraction / (1 - model.host_fraction))[:, None]
    odds = np.empty(len(real))

    def fill(start: int, stop: int) -> None:
        part = real[start:stop]
        offset = np.einsum(
            "pk,pk->p", _densities(shapes, part), prior_odds.take(targets.kind[part.cone], axis=0)
        )
        odds[start:stop] = offset * model.magnitude_ratio[_bins(part.magnitude)]

    map_ranges(fill, len(real), 2**14)
    odds /= (1 + np.bincount(real.cone, odds, len(targets)))[real.cone]
    return odds
