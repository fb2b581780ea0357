"""Exponential, logarithm and normal tail on `lanes`, as polynomials: libm has only scalar ones."""

import math

from agnz.core.jit import inline
from agnz.core.lanes import (
    Lanes,
    absolute,
    exponent_field,
    low_bits_as_exponent,
    mantissa,
    maximum,
    minimum,
    splat,
    where,
)

LOG_2 = math.log(2.0)
LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)
_LOG_2_HIGH = math.floor(LOG_2 * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_EXPONENT_BIAS = 2.0**52 + 1023
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(11, -1, -1))
_ATANH_SERIES = tuple(2.0 / k for k in range(19, 0, -2))
# The Chebyshev interpolant of mills_ratio(x) / u, in powers of 2u - 1, where u = 4 / (x + 4).
_MILLS_SERIES = (
    -1.532469851602065e-08,
    5.3890337432293515e-08,
    1.0682867325254172e-07,
    -5.549579662711994e-07,
    -3.3180487279375816e-07,
    3.6184492512946137e-06,
    4.1069178654365e-07,
    -2.196509994614883e-05,
    -1.1813028448303061e-06,
    0.00014479452434257883,
    8.355788563108034e-05,
    -0.0010219587065292718,
    -0.002180573415628828,
    0.004725112067648421,
    0.03784794055528358,
    0.11688524078625642,
    0.24260238871728537,
    0.3809427277043857,
    0.47330476582712133,
)


@inline
def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Highest power first. Horner's rule on the odd and even powers apart halves the chain of waits."""
    square, first, second = x * x, splat(coefficients[0]), splat(coefficients[1])
    for k in range(2, len(coefficients) - 1, 2):
        first = first * square + coefficients[k]
        second = second * square + coefficients[k + 1]
    if len(coefficients) % 2:
        return first * square + coefficients[-1] + second * x
    return first * x + second


@inline
def exp(x: Lanes) -> Lanes:
    """Relative error under 1e-14; exactly 0 below -700, and capped at exp(700)."""
    clamped = minimum(maximum(x, -700.0), 700.0)
    # Adding 2**52 rounds to a whole number and leaves it in the low bits.
    biased = clamped * (1.0 / LOG_2) + _EXPONENT_BIAS
    twos = biased - _EXPONENT_BIAS
    remainder = clamped - twos * _LOG_2_HIGH - twos * _LOG_2_LOW
    return where(x < -700.0, 0.0, polynomial(remainder, _EXP_SERIES) * low_bits_as_exponent(biased))


@inline
def binary_exponent(x: Lanes) -> Lanes:
    """floor(log2(x)), for positive x."""
    return exponent_field(x) - _EXPONENT_BIAS


@inline
def log(x: Lanes) -> Lanes:
    """For finite x above 1e-307."""
    fraction = mantissa(x)
    is_high = fraction > math.sqrt(2.0)
    fraction = where(is_high, 0.5 * fraction, fraction)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    twos = binary_exponent(x) + where(is_high, 1.0, 0.0)
    return twos * LOG_2 + ratio * polynomial(ratio * ratio, _ATANH_SERIES)


@inline
def mills_ratio(x: Lanes) -> Lanes:
    """The normal upper tail over the density, for x >= 0; relative error under 1e-12."""
    u = 4.0 / (x + 4.0)
    return u * polynomial(2.0 * u - 1.0, _MILLS_SERIES)


@inline
def normal_density(x: Lanes) -> Lanes:
    return exp(-0.5 * x * x - LOG_SQRT_2PI)


@inline
def normal_cdf_and_density(x: Lanes) -> tuple[Lanes, Lanes]:
    """Both for one exponential. The lower tail keeps its relative accuracy."""
    density = normal_density(x)
    tail = density * mills_ratio(absolute(x))
    return where(x < 0.0, tail, 1.0 - tail), density
