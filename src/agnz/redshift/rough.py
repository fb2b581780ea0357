"""The normal curve to about six digits, which is all that a table needs, at under half the usual cost."""

import math

from agnz.core.jit import inline
from agnz.core.lanes import Lanes, low_bits_as_exponent

PEAK = 1.0 / math.sqrt(2.0 * math.pi)
_HALF_LOG2_E = 0.5 / math.log(2.0)
_EXPONENT_BIAS = 2.0**52 + 1023


@inline
def bell_curve(square: Lanes) -> Lanes:
    """exp(-square / 2), for a square under 1,400; beyond that, anything. A minimax fit of 2 ** f."""
    biased = _EXPONENT_BIAS - square * _HALF_LOG2_E
    f = (_EXPONENT_BIAS - biased) - square * _HALF_LOG2_E
    high = (0.0013264746103247 * f + 0.0096715203949099) * f + 0.0555073376991395
    return (((high * f + 0.2402224196850064) * f + 0.6931469775385066) * f + 1.0) * low_bits_as_exponent(
        biased
    )


@inline
def tail_over_bell(distance: Lanes) -> Lanes:
    """The normal tail beyond `distance` over `bell_curve`. A minimax fit, exact at 0 so that halves meet."""
    v = distance / (distance + 3.5)
    high = (-0.0983772180967022 * v + 0.2518925131391278) * v + 0.0464289573023301
    return (((high * v - 0.9700003846772149) * v + 1.6660330298828678) * v - 1.396296325233473) * v + 0.5
