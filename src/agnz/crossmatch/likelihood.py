"""The likelihood-ratio match of Sutherland & Saunders (1992, MNRAS 259, 413).

A candidate at offset r with magnitude m has L = q(m) f(r) / n(m), and is the host with probability
L / (sum of L + 1 - Q). Quoted position errors leave out the offset of a host from the radio centroid, so
f is a mixture of Gaussians of growing extra width. Its weights, q and Q are fitted to the catalogue by
expectation-maximisation, from priors that carry a catalogue of a few rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.jit import kernel
from agnz.core.threads import map_ranges
from agnz.crossmatch.background import Background, Nearest, SideCones, of_pair, radius_curve
from agnz.crossmatch.radio import SourceKind, Targets
from agnz.crossmatch.reference import Candidates
from agnz.crossmatch.result import GroupQuality, MatchFlag, RadiusCurve

# Gaussian k adds a scatter of _FLOORS[k] arcsec and of _FRACTIONS[k] of the source's extent.
_FLOORS = np.array([0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0])
_FRACTIONS = np.array([0.0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16])
_NARROW_PRIOR = [0.25, 0.25, 0.25, 0.16, 0.08, 0.01, 0.0]
_WIDE_PRIOR = [0.08, 0.12, 0.2, 0.2, 0.2, 0.14, 0.06]
_PRIOR_HOST_FRACTION = 0.7
# The weight of each prior, in sources.
_OFFSET_PRIOR, _FRACTION_PRIOR, _MAGNITUDE_PRIOR, _DENSITY_PRIOR = 5.0, 3.0, 10.0, 4.0

OUTSIDE_REGION = 1e-3
_WIDEST_SEARCH = 180.0
_SIGMAS = math.sqrt(-2 * math.log(OUTSIDE_REGION))
_FITTED_OF_EACH_KIND = 5000
# A match is ambiguous if the other candidates together are this likely to hold the host.
_RIVAL_PROBABILITY = 0.1

# Magnitude bins run from -5 to 35; the last one is for candidates with no magnitude.
_BIN_WIDTH, _N_BINS = 0.25, 161
_SMOOTHING = np.exp(-0.5 * (np.arange(-4, 5) * _BIN_WIDTH / 0.3) ** 2)


@dataclass(frozen=True)
class HostModel:
    """Q (kinds,), the weights of f (kinds, Gaussians), and q / n (kinds, magnitude bins).

    `density_scale` corrects a cut-out's background density for the hosts in it.
    """

    host_fraction: Floats
    weights: Floats
    magnitude_ratio: Floats
    density_scale: float

    @property
    def prior_odds(self) -> Floats:
        return self.weights * (self.host_fraction / (1 - self.host_fraction))[:, None]


def _prior_weights(targets: Targets) -> Floats:
    narrow = [SourceKind.IDENTIFIED, SourceKind.COMPACT if targets.has_errors else None]
    return np.array([_NARROW_PRIOR if kind in narrow else _WIDE_PRIOR for kind in SourceKind])


def search_radius(targets: Targets) -> Floats:
    """Arcsec that hold 99.9% of the widest Gaussian that each target can have."""
    widest = (np.count_nonzero(_prior_weights(targets), axis=1) - 1)[targets.kind]
    error = np.maximum(targets.ra_error, targets.dec_error)
    sigma = np.sqrt(error**2 + _FLOORS[widest] ** 2 + (_FRACTIONS[widest] * targets.extent) ** 2)
    return np.minimum(_SIGMAS * sigma, _WIDEST_SEARCH)


def _tails(targets: Targets, which: Ints, distance: Floats | float) -> Floats:
    """(which, Gaussians): the share of each Gaussian, at most, that lies over `distance` arcsec away."""
    error = np.maximum(targets.ra_error[which], targets.dec_error[which])[:, None]
    variance = error**2 + _FLOORS**2 + (_FRACTIONS * targets.extent[which, None]) ** 2
    return np.exp(-0.5 * np.reshape(distance, (-1, 1)) ** 2 / variance)


def chance_beyond(model: HostModel, targets: Targets, which: Ints, distance: Floats) -> Floats:
    """The probability, at most, that the hosts of targets `which` lie over `distance` arcsec away."""
    return np.sum(model.weights[targets.kind[which]] * _tails(targets, which, distance), axis=1)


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


def _field_magnitudes(counts: Floats, occupied: Bools) -> tuple[Floats, Floats]:
    """n(m), and the prior for q(m): hosts are brighter than the field, up to a point."""
    counts = counts + 0.1 * (occupied | (counts > 0)) + 1e-6
    field = counts / counts.sum()
    median = np.searchsorted(np.cumsum(field[:-1]), field[:-1].sum() / 2)
    brighter = np.clip((median - np.arange(_N_BINS)) * _BIN_WIDTH, -3, 3)
    brighter[-1] = 0
    hosts = field * 10 ** (0.25 * brighter)
    return field, hosts / hosts.sum()


def _fitted_targets(targets: Targets, background: Background) -> Ints:
    """An even sample of each kind."""
    members = [np.flatnonzero((targets.kind == kind) & background.covered) for kind in SourceKind]
    return np.concatenate([rows[:: max(math.ceil(len(rows) / _FITTED_OF_EACH_KIND), 1)] for rows in members])


def fit_hosts(targets: Targets, real: Candidates, background: Background) -> HostModel:
    fitted, cut_out = _fitted_targets(targets, background), background.cut_out
    place = np.full(len(targets), -1, np.int32)
    place[fitted] = np.arange(len(fitted))
    edge = cut_out.radius if cut_out else np.inf
    candidates = real[np.flatnonzero((place[real.cone] >= 0) & (real.separation <= edge))]
    owner, kind, bins = place[candidates.cone], targets.kind[candidates.cone], _bins(candidates.magnitude)
    densities = _densities(_shapes(targets, background), candidates)
    kinds, owner_kind = np.arange(len(SourceKind))[:, None], targets.kind[fitted]
    pair_of_kind, owner_of_kind = (kind == kinds).astype(float), (owner_kind == kinds).astype(float)
    # A target with no candidate may have its host beyond the edge of a cut-out.
    unseen = _tails(targets, fitted, edge)
    n_sources = owner_of_kind.sum(axis=1)

    counted = cut_out.counted if cut_out else -1.0
    is_sampled = candidates.separation <= counted
    sample = background.sample[place[background.sample.cone] >= 0] if cut_out else background.sample
    sampled, occupied = _histogram(_bins(sample.magnitude)), _histogram(_bins(real.magnitude)) > 0
    prior_weights = _prior_weights(targets)

    def refine(model: HostModel, update: Callable[[HostModel, Floats], HostModel]) -> HostModel:
        """Fit Q and f; `update` fits the rest, given each candidate's probability of being the host."""
        for _ in range(200):
            prior_odds = model.prior_odds
            pair_ratio = model.magnitude_ratio[kind, bins] / model.density_scale
            odds = np.einsum("pk,pk->p", densities, prior_odds.take(kind, axis=0)) * pair_ratio
            unseen_odds = np.einsum("tk,tk->t", unseen, prior_odds.take(owner_kind, axis=0))
            share = 1 / (1 + unseen_odds + np.bincount(owner, odds, len(fitted)))
            seen_hosts = (pair_of_kind * (share[owner] * pair_ratio)) @ densities
            hosts = prior_odds * (seen_hosts + (owner_of_kind * share) @ unseen)
            n_hosts, before = hosts.sum(axis=1), model.weights * model.host_fraction[:, None]
            fraction = (n_hosts + _FRACTION_PRIOR * _PRIOR_HOST_FRACTION) / (n_sources + _FRACTION_PRIOR)
            weights = (hosts + _OFFSET_PRIOR * prior_weights) / (n_hosts + _OFFSET_PRIOR)[:, None]
            model = update(replace(model, host_fraction=fraction, weights=weights), odds * share[owner])
            if np.abs(weights * fraction[:, None] - before).max() < 1e-4:
                break
        return model

    def with_density(model: HostModel, is_host: Floats) -> HostModel:
        assert cut_out
        expected = np.pi * counted**2 * background.density[fitted].sum()
        unrelated = len(sample) - np.sum(is_host * is_sampled)
        prior_expected = _DENSITY_PRIOR * background.density.mean() / cut_out.expected_density
        return replace(model, density_scale=float((unrelated + _DENSITY_PRIOR) / (expected + prior_expected)))

    def with_magnitudes(model: HostModel, is_host: Floats) -> HostModel:
        unrelated = np.maximum(sampled - _histogram(bins, is_host * is_sampled), 0)
        (field, prior_hosts), ratio = _field_magnitudes(unrelated, occupied), model.magnitude_ratio.copy()
        # Hosts that an earlier survey detected are brighter than those that it missed.
        for group in kinds[:, 0] != SourceKind.IDENTIFIED, kinds[:, 0] == SourceKind.IDENTIFIED:
            hosts = _histogram(bins, is_host * group[kind]) + _MAGNITUDE_PRIOR * prior_hosts
            ratio[group] = hosts / hosts.sum() / field
        return replace(model, magnitude_ratio=ratio)

    model = HostModel(
        np.full(len(kinds), _PRIOR_HOST_FRACTION), prior_weights, np.ones((len(kinds), _N_BINS)), 1.0
    )
    if cut_out and cut_out.is_nearest_only:
        return refine(model, lambda model, _: model)
    # The density is settled first: fitted together, a smoothed q(m) slowly takes over the field's sources.
    model = refine(model, with_density) if cut_out else model
    return refine(with_magnitudes(model, np.zeros(len(candidates))), with_magnitudes)


def host_probabilities(
    model: HostModel, targets: Targets, real: Candidates, background: Background
) -> Floats:
    """(pairs,): the probability that each candidate is its target's host."""
    shapes, prior_odds, odds = _shapes(targets, background), model.prior_odds, np.empty(len(real))

    def fill(start: int, stop: int) -> None:
        part = real[start:stop]
        kind = targets.kind[part.cone]
        offset = np.einsum("pk,pk->p", _densities(shapes, part), prior_odds.take(kind, axis=0))
        odds[start:stop] = offset * model.magnitude_ratio[kind, _bins(part.magnitude)] / model.density_scale

    map_ranges(fill, len(real), 2**14)
    total = 1 + np.bincount(real.cone, odds, len(targets)).astype(float)
    if background.cut_out:
        cut = np.flatnonzero(search_radius(targets) > background.cut_out.radius)
        unseen = _tails(targets, cut, background.cut_out.radius)
        total[cut] += np.einsum("tk,tk->t", unseen, prior_odds.take(targets.kind[cut], axis=0))
    odds /= total[real.cone]
    return odds


@dataclass(frozen=True)
class Choice:
    """Arrays of (targets,); without a counterpart, `row` is -1, probability 0 and separation NaN."""

    row: Ints
    probability: Floats
    separation: Floats
    flags: Ints
    nearest_separation: Floats
    radius: float | None
    curves: dict[str, RadiusCurve]
    quality: dict[str, GroupQuality]


def _shared(row: Ints) -> Bools:
    taken = np.flatnonzero(row >= 0)
    order = taken[np.argsort(row[taken])]
    repeated = np.flatnonzero(np.diff(row[order]) == 0)
    shared = np.zeros(len(row), bool)
    shared[order[repeated]] = shared[order[repeated + 1]] = True
    return shared


def choose(
    targets: Targets,
    real: Candidates,
    model: HostModel,
    background: Background,
    displaced: SideCones,
    *,
    radius: float | None,
    min_probability: float | None,
) -> Choice:
    """The likeliest candidate of each target; or with no `min_probability`, the nearest."""
    n, probabilities = len(targets), host_probabilities(model, targets, real, background)
    has_host = np.bincount(real.cone, probabilities, n)
    nearest_pair = real.least(real.separation, n)
    nearest, by_chance = Nearest.among(real, nearest_pair), background.nearest(displaced, model.density_scale)
    widest = displaced.cones.radius.max(initial=radius or 1.0)
    radii = np.union1d(np.linspace(0, widest, 151)[1:].round(6), [radius] if radius else [])
    kinds = {kind.label: targets.kind == kind for kind in SourceKind}
    groups = {"all": np.ones(n, bool)} | {label: rows for label, rows in kinds.items() if rows.any()}
    curves = {}
    for label, rows in groups.items():
        seen = rows & background.covered
        curves[label] = radius_curve(
            nearest[seen], by_chance[seen[displaced.parent]], radii, has_host[rows].sum()
        )

    if min_probability is None:
        radius = radius or curves["all"].suggested_radius
        pair = nearest_pair
    else:
        pair = real.least(np.where(real.separation <= (radius or np.inf), -probabilities, np.inf), n)
    reach = radius or np.inf
    is_chosen = real.same_object_as(pair)
    probability = np.bincount(real.cone, probabilities * is_chosen, n)
    is_accepted = nearest.separation <= reach if min_probability is None else probability >= min_probability
    pair = np.where(is_accepted, pair, -1)
    # An unmatched source is ambiguous if it probably has a host, but no candidate stands out.
    ambiguous = (has_host - probability >= _RIVAL_PROBABILITY) & ((pair >= 0) | (has_host >= 0.5))
    if min_probability is None:
        ambiguous |= np.bincount(real.cone[(real.separation <= reach) & ~is_chosen], minlength=n) > 0
    low_snr = ~of_pair(real.passes_cut, pair, True)
    pair[low_snr] = -1
    row, probability = of_pair(real.row, pair, -1), np.where(pair >= 0, probability, 0.0)

    quality = {}
    for label, rows in groups.items():
        n_matched, curve = int(np.sum(rows & (row >= 0))), curves[label]
        if min_probability is None:
            at = np.searchsorted(radii, radius or 0)
            shares = curve.reliability[at], curve.completeness[at]
        else:
            with np.errstate(invalid="ignore"):
                shares = tuple(probability[rows].sum() / np.array([n_matched, curve.n_hosts]))
        quality[label] = GroupQuality(int(rows.sum()), n_matched, float(shares[0]), float(shares[1]))

    flags = np.zeros(n, np.int16)
    for flag, marked in [
        (MatchFlag.UNMATCHED, row < 0),
        (MatchFlag.AMBIGUOUS, ambiguous),
        (MatchFlag.SHARED, _shared(row)),
        (MatchFlag.EXTENDED, targets.extended),
        (MatchFlag.MULTI_COMPONENT, targets.kind == SourceKind.MULTI_COMPONENT),
        (MatchFlag.CONFUSED, targets.confused),
        (MatchFlag.LOW_SNR, low_snr),
        (MatchFlag.NO_COVERAGE, ~background.covered),
    ]:
        flags |= marked * np.int16(flag)
    separation = of_pair(real.separation, pair, np.nan)
    return Choice(row, probability, separation, flags, nearest.separation, radius, curves, quality)
