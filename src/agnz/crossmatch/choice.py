"""One counterpart or none for each target, by likelihood or by distance, and how good that choice is."""

from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.jit import kernel
from agnz.crossmatch.background import Background, Displaced
from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.options import MatchOptions
from agnz.crossmatch.reference import Candidates
from agnz.crossmatch.reliability import Nearest, RadiusCurve, radius_curve
from agnz.crossmatch.targets import Kind, Targets

# A match is ambiguous if the other candidates together are this likely to hold the host.
_RIVAL_PROBABILITY = 0.1


@dataclass(frozen=True)
class GroupQuality:
    """Estimates for one kind of source. Completeness counts the hosts that are in the reference."""

    n_sources: int
    n_matched: int
    reliability: float
    completeness: float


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


@kernel
def _fill_least(cone: Ints, score: Floats, least: Floats, pair_of: Ints) -> None:
    for pair in range(len(cone)):
        if score[pair] < least[cone[pair]]:
            least[cone[pair]], pair_of[cone[pair]] = score[pair], pair


def _least(candidates: Candidates, score: Floats, n_cones: int) -> Ints:
    """Each cone's pair of least score, the earlier row in a tie; -1 if it has none."""
    pair_of = np.full(n_cones, -1, np.int64)
    _fill_least(candidates.cone, score, np.full(n_cones, np.inf), pair_of)
    return pair_of


def _of_pair(column: np.ndarray, pair: Ints, otherwise: float) -> np.ndarray:
    return np.where(pair >= 0, column[pair], otherwise) if len(column) else np.full(len(pair), otherwise)


def _nearest(candidates: Candidates, pair: Ints) -> Nearest:
    return Nearest(_of_pair(candidates.separation, pair, np.inf), _of_pair(candidates.passes_cut, pair, True))


def _nearest_by_chance(displaced: Displaced, chance: Candidates, background: Background) -> Nearest:
    count = len(displaced.parent)
    if not background.is_extract:
        return _nearest(chance, _least(chance, chance.separation, count))
    # With no background in the file, take evenly spread quantiles of a random field's distances.
    empty_chance = (np.arange(1, count + 1) * np.sqrt(2)) % 1
    return Nearest(np.sqrt(-np.log(empty_chance) / (np.pi * background.density[0])), np.ones(count, bool))


def _groups(targets: Targets) -> dict[str, Bools]:
    kinds = {kind.label: targets.kind == kind for kind in Kind}
    return {"all": np.ones(len(targets), bool)} | {label: rows for label, rows in kinds.items() if rows.any()}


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
    probabilities: Floats,
    displaced: Displaced,
    chance: Candidates,
    background: Background,
    options: MatchOptions,
) -> Choice:
    n, groups, radius = len(targets), _groups(targets), options.radius
    has_host = np.bincount(real.cone, probabilities, n)
    nearest_pair = _least(real, real.separation, n)
    nearest, by_chance = _nearest(real, nearest_pair), _nearest_by_chance(displaced, chance, background)
    widest = displaced.cones.radius.max(initial=radius or 1.0)
    radii = np.union1d(np.linspace(0, widest, 151)[1:].round(6), [radius] if radius else [])
    curves = {}
    for label, rows in groups.items():
        seen = rows & background.covered
        curves[label] = radius_curve(
            nearest[seen], by_chance[seen[displaced.parent]], radii, has_host[rows].sum()
        )

    if options.by_distance:
        radius = radius or curves["all"].suggested_radius
        pair = np.where(nearest.separation <= radius, nearest_pair, -1)
    else:
        score = np.where(real.separation <= radius, -probabilities, np.inf) if radius else -probabilities
        pair = _least(real, score, n)
        pair[_of_pair(probabilities, pair, 0.0) < options.min_probability] = -1
    rivals = has_host - _of_pair(probabilities, pair, 0.0)
    # Unmatched, yet likely to have a host, and more than one candidate to share that between.
    undecided = (has_host >= 0.5) & (has_host - _greatest(real, probabilities, n) >= _RIVAL_PROBABILITY)
    ambiguous = np.where(pair >= 0, rivals >= _RIVAL_PROBABILITY, undecided)
    if options.by_distance and radius:
        ambiguous |= np.bincount(real.cone[real.separation <= radius], minlength=n) > 1
    low_snr = ~_of_pair(real.passes_cut, pair, True)
    pair[low_snr] = -1
    row, probability = _of_pair(real.row, pair, -1), _of_pair(probabilities, pair, 0.0)

    quality = {}
    for label, rows in groups.items():
        n_matched, curve = int(np.sum(rows & (row >= 0))), curves[label]
        if options.by_distance:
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
        (MatchFlag.MULTI_COMPONENT, targets.kind == Kind.MULTI_COMPONENT),
        (MatchFlag.CONFUSED, targets.confused),
        (MatchFlag.LOW_SNR, low_snr),
        (MatchFlag.NO_COVERAGE, ~background.covered),
    ]:
        flags |= marked * np.int16(flag)
    separation = _of_pair(real.separation, pair, np.nan)
    return Choice(row, probability, separation, flags, nearest.separation, radius, curves, quality)


def _greatest(candidates: Candidates, score: Floats, n_cones: int) -> Floats:
    greatest = np.zeros(n_cones)
    np.maximum.at(greatest, candidates.cone, score)
    return greatest
