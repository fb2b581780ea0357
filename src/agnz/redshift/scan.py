"""One row's table, on nodes that follow its components: close under narrow ones, far apart elsewhere.

Tens of nodes resolve what a regular grid needs thousands for, and each component is evaluated only at the
nodes within its reach. Beyond that it counts as exactly flat, so a long interval beside a narrow
component is never bent by it.
"""

import math

from agnz.core.arrays import Floats, Ints
from agnz.core.jit import inline
from agnz.core.lanes import WIDTH, absolute, largest, maximum, minimum, negate, splat, sqrt, where
from agnz.core.special import exp, log
from agnz.redshift.normal import PEAK, rough_bell, rough_tail_over_bell
from agnz.redshift.table import CDF, CURVATURE, DENSITY, SLOPE, Z
from agnz.redshift.terms import (
    MEAN,
    PLATEAU,
    PRECISION,
    REACH,
    STRIDE,
    WEIGHT,
    cumulative,
    load_at,
    select_near,
    store_at,
)

_LOG_NEGLIGIBLE = math.log(1e-6)
_LOG_STRONG = math.log(0.03)
_FINEST, _COARSEST = 1.1, 2.5  # Node spacings, in sigmas.
_LONGEST_LOG_STEP = 0.4


@inline
def most_nodes(count: int) -> int:
    return WIDTH * (2 * count + 16)


@inline
def _plan(terms: Floats, count: int, u_min: float, u_max: float, span: float, is_log: bool) -> None:
    """Set each term's reach and stride from its strength: its weight, or more if it is tall."""
    for k in range(0, count, WIDTH):
        mean, precision = load_at(terms, MEAN, k), load_at(terms, PRECISION, k)
        sigma, nearest = 1.0 / precision, minimum(maximum(mean, u_min), u_max)
        tallness = 0.02 * span * precision * (exp(negate(nearest)) if is_log else splat(1.0))
        strength = log(maximum(load_at(terms, WEIGHT, k) * maximum(tallness, 1.0), 1e-300))
        store_at(terms, REACH, k, sigma * sqrt(2.0 * maximum(strength - _LOG_NEGLIGIBLE, 0.0)))
        # A quintic's error grows as the sixth power of the spacing.
        spacing = minimum(maximum(exp((_LOG_STRONG - strength) * (1.0 / 6.0)), _FINEST), _COARSEST)
        # The far tail of a component outside the range changes faster than its core.
        steepness = maximum(absolute(mean - nearest) * precision, 1.0)
        store_at(terms, STRIDE, k, where(strength > _LOG_NEGLIGIBLE, spacing * sigma / steepness, math.inf))


@inline
def _place_nodes(terms: Floats, count: int, u_min: float, u_max: float, longest: float, table: Floats) -> int:
    u, n_nodes = u_min, 0
    while u < u_max and n_nodes < table.shape[1] - WIDTH:
        table[Z, n_nodes] = u
        n_nodes += 1
        following = splat(u + longest)
        for k in range(0, count, WIDTH):
            mean, reach = load_at(terms, MEAN, k), load_at(terms, REACH, k)
            allowed = maximum(u + load_at(terms, STRIDE, k), mean - reach)
            following = minimum(following, where(mean + reach > u, allowed, math.inf))
        u = -largest(negate(following))
    store_at(table, Z, n_nodes, splat(u_max))
    return n_nodes + 1


@inline
def tabulate(terms: Floats, count: int, limits: Floats, near: Ints, table: Floats) -> int:
    """Fill the table and return its length. `limits` is u_min, u_max, z_min, z_max and the log offset."""
    u_min, u_max, z_min, z_max, offset = limits[0], limits[1], limits[2], limits[3], limits[4]
    is_log = not math.isnan(offset)
    _plan(terms, count, u_min, u_max, z_max - z_min, is_log)
    longest = max(_LONGEST_LOG_STEP, (u_max - u_min) / 128) if is_log else 0.5 * (u_max - u_min)
    n_nodes = _place_nodes(terms, count, u_min, u_max, longest, table)
    for node in range(0, n_nodes, WIDTH):
        u = load_at(table, Z, node)
        n_near, passed = select_near(terms, count, table[Z, node], table[Z, node + WIDTH - 1], near)
        below = splat(passed)
        density = slope = curvature = splat(0.0)
        for entry in range(n_near):
            k = near[entry]
            precision, distance = terms[PRECISION, k], u - terms[MEAN, k]
            t = distance * precision
            square = t * t
            is_near = absolute(distance) < 0.999 * terms[REACH, k]
            bell = where(is_near, terms[WEIGHT, k] * rough_bell(square), 0.0)
            below += cumulative(t, bell * rough_tail_over_bell(absolute(t)), terms[PLATEAU, k])
            density += bell * precision
            steep = bell * (precision * precision)
            slope -= steep * t
            curvature += steep * (square * precision - precision)
        density, slope, curvature = PEAK * density, PEAK * slope, PEAK * curvature
        if is_log:
            shifted = exp(u)
            per_z = 1.0 / shifted
            store_at(table, Z, node, shifted - offset)
            curvature = (curvature - 3.0 * slope + 2.0 * density) * per_z * per_z * per_z
            slope = (slope - density) * per_z * per_z
            density = density * per_z
        store_at(table, CDF, node, below)
        store_at(table, DENSITY, node, density)
        store_at(table, SLOPE, node, slope)
        store_at(table, CURVATURE, node, curvature)
    table[Z, 0], table[Z, n_nodes - 1] = z_min, z_max
    floor = table[CDF, 0]
    scale = 1.0 / (table[CDF, n_nodes - 1] - floor)
    for node in range(n_nodes):
        table[CDF, node] = (table[CDF, node] - floor) * scale
    return n_nodes
