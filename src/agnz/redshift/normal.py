"""The normal curve by minimax fits, to no more digits than p(z) needs: nine for its sums, six for a table.

Coefficients run from the highest power. Each tail is exact at the mean, so that its two halves meet.
"""

import math

from agnz.core.jit import inline
from agnz.core.lanes import Lanes, absolute, low_bits_as_exponent, minimum, splat, where

PEAK = 1.0 / math.sqrt(2.0 * math.pi)
_HALF_LOG2_E = 0.5 / math.log(2.0)
_EXPONENT_BIAS = 2.0**52 + 1023
_FARTHEST = 37.0  # In sigmas: any further, and the curve underflows.

# 2 ** f, for f within 1/2 of zero.
_POWER = (
    1.5196156921192945e-05,
    0.0001546675695313788,
    0.0013333935059695106,
    0.009618038130228103,
    0.055504103659797334,
    0.24022651066572315,
    0.6931471807045373,
    1.0,
)
_ROUGH_POWER = (
    0.0013264746103247,
    0.0096715203949099,
    0.0555073376991395,
    0.2402224196850064,
    0.6931469775385066,
    1.0,
)
# The tail over the bell: a ratio of polynomials in the distance x, or one polynomial in x / (x + 3.5).
_TAIL_ABOVE = (
    0.0011067092197752219,
    0.013663001393062946,
    0.08007075996935417,
    0.27087808605310176,
    0.5298467961541803,
    0.5,
)
_TAIL_BELOW = (
    0.0027741089517215223,
    0.034248029837128185,
    0.20348333440781852,
    0.713199598034267,
    1.5238894664104659,
    1.8575781305374164,
    1.0,
)
_ROUGH_TAIL = (
    -0.0983772180967022,
    0.2518925131391278,
    0.0464289573023301,
    -0.9700003846772149,
    1.6660330298828678,
    -1.396296325233473,
    0.5,
)


@inline
def _horner(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    result = splat(coefficients[0])
    for k in range(1, len(coefficients)):
        result = result * x + coefficients[k]
    return result


@inline
def _bell(square: Lanes, power: tuple[float, ...]) -> Lanes:
    biased = _EXPONENT_BIAS - square * _HALF_LOG2_E
    return _horner((_EXPONENT_BIAS - biased) - square * _HALF_LOG2_E, power) * low_bits_as_exponent(biased)


@inline
def bell_and_tail(t: Lanes, weight: Lanes) -> tuple[Lanes, Lanes]:
    """`weight` times exp(-t^2 / 2), and times the normal tail beyond |t|; relative errors under 1e-9."""
    x = minimum(absolute(t), _FARTHEST)
    bell = where(x >= _FARTHEST, 0.0, weight * _bell(x * x, _POWER))
    return bell, bell * (_horner(x, _TAIL_ABOVE) / _horner(x, _TAIL_BELOW))


@inline
def rough_bell(square: Lanes) -> Lanes:
    """exp(-square / 2), for a square under 1,400; beyond that, anything."""
    return _bell(square, _ROUGH_POWER)


@inline
def rough_tail_over_bell(distance: Lanes) -> Lanes:
    return _horner(distance / (distance + 3.5), _ROUGH_TAIL)
