"""The kinds of source within a class, and the evidence that their shape, motion and place give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agnz.core.arrays import Floats, Ints
from agnz.models.milky_way import log_star_excess
from agnz.models.priors import Counts

# The AB magnitudes at which `Population.resolved` is stated.
_BRIGHT, _FAINT = 19.0, 23.0
# Gaia understates its errors by about a tenth, and they have heavier tails than a Gaussian's.
_ERROR_FACTOR, _ERROR_FREEDOM = 1.1, 10.0
# Stellar motions span decades. A star that moves at 40 km/s has a parallax of 0.12 years of its motion.
_MOTION_FREEDOM, _PARALLAX_PER_MOTION = 2.0, 0.12
_ASTROMETRY = {"parallax": _PARALLAX_PER_MOTION, "pmra": 1.0, "pmdec": 1.0}


@dataclass(frozen=True, eq=False)
class Population:
    """What some of a model's components have in common besides their class. None is no evidence.

    Attributes
    ----------
    counts
        Its own number counts. Without them it shares those of its class.
    is_tail
        Simulated, to stand for distant sources that have few spectra.
    is_interloper
        In the sample by mistake, so equal class fractions leave its share alone.
    has_redshift
        Its redshifts were fitted, even if p(z) leaves its class out.
    resolved
        The share that a survey finds extended, when bright and when faint.
    kept
        Its counts are this share of the sky's, since most catalogues have had a cut on shape. For a row that
        gives its shape, that evidence takes the place of this guess.
    motion
        Its typical proper motion in mas/yr; 0 beyond the Milky Way.
    absolute_magnitude
        For stars: it places them in the Galaxy, whose density then sets their counts in each direction.
    """

    name: str = ""
    counts: Counts | None = None
    is_tail: bool = False
    is_interloper: bool = False
    has_redshift: bool = False
    resolved: tuple[float, float] | None = None
    kept: float = 1.0
    motion: float | None = None
    absolute_magnitude: float | None = None


def add_evidence(
    log_odds: Floats, populations: Sequence[Population], context: Mapping[str, Floats], magnitude: Floats
) -> None:
    """Add to the (n, populations) `log_odds` what each row's `context` says. A NaN there says nothing."""
    if "extended" in context and all(each.resolved for each in populations):
        log_odds += _shape_evidence(populations, context["extended"], magnitude)
        log_odds -= np.isfinite(context["extended"])[:, None] * np.log([each.kept for each in populations])
    if all(each.motion is not None for each in populations):
        names = [name for name in _ASTROMETRY if name in context and f"{name}_error" in context]
        motions = [each.motion or 0.0 for each in populations]
        for motion in set(motions) if names else ():
            log_odds[:, np.equal(motions, motion)] += _motion_evidence(motion, names, context)[:, None]
    stars = [place for place, each in enumerate(populations) if each.absolute_magnitude is not None]
    if stars and "galactic_b" in context:
        moduli = magnitude - np.array([[populations[place].absolute_magnitude] for place in stars])
        log_odds.T[stars] += log_star_excess(context["galactic_l"], context["galactic_b"], moduli)


def drawn_context(
    populations: Sequence[Population],
    place: Ints,
    like: Mapping[str, Floats],
    magnitude: Floats,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Shapes and motions for sources of `populations[place]`, where the real rows `like` have them."""
    context, n = {}, len(place)
    if "extended" in like and all(each.resolved for each in populations):
        chance = np.exp(_shape_evidence(populations, np.ones(n), magnitude)[np.arange(n), place])
        context["extended"] = np.where(np.isnan(like["extended"]), np.nan, rng.random(n) < chance)
    if all(each.motion is not None for each in populations):
        motion = np.array([each.motion for each in populations])[place]
        for name in (name for name in _ASTROMETRY if f"{name}_error" in like):
            context[f"{name}_error"] = error = like[f"{name}_error"]
            moved = motion * _ASTROMETRY[name] * rng.standard_t(_MOTION_FREEDOM, n)
            context[name] = moved + _ERROR_FACTOR * error * rng.standard_t(_ERROR_FREEDOM, n)
    return context


def _shape_evidence(populations: Sequence[Population], extended: Floats, magnitude: Floats) -> Floats:
    shares = list(dict.fromkeys(each.resolved for each in populations))
    bright, faint = np.array(shares).T[..., None]
    faintness = np.fmax(np.fmin((magnitude - _BRIGHT) / (_FAINT - _BRIGHT), 1), 0)
    resolved = bright + (faint - bright) * faintness**2
    evidence = np.log(np.where(extended > 0.5, resolved, np.where(extended <= 0.5, 1 - resolved, 1)))
    return np.asarray(evidence[[shares.index(each.resolved) for each in populations]].T)


def _motion_evidence(motion: float, names: Sequence[str], context: Mapping[str, Floats]) -> Floats:
    """ln of a Student's t density about zero, over the quantities that each row has."""
    from scipy.special import gammaln

    values = np.array([context[name] for name in names])
    errors = np.array([context[f"{name}_error"] for name in names])
    is_measured = np.isfinite(values) & np.isfinite(errors) & (errors > 0)
    scales = np.hypot(_ERROR_FACTOR * errors, [[motion * _ASTROMETRY[name]] for name in names])
    scales, values = np.where(is_measured, scales, 1.0), np.where(is_measured, values, 0.0)
    count, freedom = is_measured.sum(axis=0), _MOTION_FREEDOM if motion else _ERROR_FREEDOM
    sizes = np.arange(len(names) + 1)
    constant = gammaln((freedom + sizes) / 2) - gammaln(freedom / 2) - sizes / 2 * np.log(freedom * np.pi)
    distance = (np.clip(values / scales, -1e50, 1e50) ** 2).sum(axis=0)
    spread = np.log(scales).sum(axis=0)
    return np.asarray(constant[count] - spread - (freedom + count) / 2 * np.log1p(distance / freedom))
