"""The CDF between stored quantiles: a rational quadratic spline (Gregory and Delbourgo 1982).

It rises for any positive slopes and inverts in closed form. Across the gap between two peaks it keeps
the probability close to them, where a polynomial would spread it out.
"""

import math

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.jit import inline, kernel
from agnz.redshift.peaks import OUTLINE_ROWS, answer_survey
from agnz.redshift.table import CDF, DENSITY, TABLE_ROWS, Z


@inline
def _set_knots(stored: Floats, row: int, z_min: float, z_max: float, table: Floats) -> None:
    """Fill the Z and DENSITY rows of a table whose CDF row holds 0, the levels and 1."""
    last = table.shape[1] - 1
    # Rounding can make neighbouring quantiles equal, or push one out of range.
    gap = 1e-12 * max(abs(z_min), abs(z_max))
    table[Z, 0], table[Z, last] = z_min, z_max
    for knot in range(1, last):
        table[Z, knot] = min(
            max(stored[row, knot - 1], table[Z, knot - 1] + gap), z_max - (last - knot) * gap
        )
    for knot in range(1, last):
        left, right = table[Z, knot] - table[Z, knot - 1], table[Z, knot + 1] - table[Z, knot]
        before, after = table[CDF, knot] - table[CDF, knot - 1], table[CDF, knot + 1] - table[CDF, knot]
        table[DENSITY, knot] = (before * right * right + after * left * left) / (
            left * right * (left + right)
        )
    table[DENSITY, 0] = _secant(table, 0) ** 2 / table[DENSITY, 1]
    table[DENSITY, last] = _secant(table, last - 1) ** 2 / table[DENSITY, last - 1]


@inline
def _secant(table: Floats, knot: int) -> float:
    return (table[CDF, knot + 1] - table[CDF, knot]) / (table[Z, knot + 1] - table[Z, knot])


@inline
def _find(table: Floats, row: int, wanted: float, knot: int) -> int:
    """The interval that holds `wanted`, starting from the last one used."""
    if table[row, knot] > wanted:
        knot = 0
    while knot < table.shape[1] - 2 and table[row, knot + 1] < wanted:
        knot += 1
    return knot


@inline
def _at(table: Floats, knot: int, z: float, is_cdf: bool) -> float:
    t = (z - table[Z, knot]) / (table[Z, knot + 1] - table[Z, knot])
    secant, left, right = _secant(table, knot), table[DENSITY, knot], table[DENSITY, knot + 1]
    rising, falling = t * (secant * t + left * (1.0 - t)), (1.0 - t) * (secant * (1.0 - t) + right * t)
    if is_cdf:
        return table[CDF, knot] + (table[CDF, knot + 1] - table[CDF, knot]) * rising / (rising + falling)
    blend = right * t * t + 2.0 * secant * t * (1.0 - t) + left * (1.0 - t) ** 2
    return blend * (secant / (rising + falling)) ** 2


@inline
def _quantile(table: Floats, knot: int, level: float) -> float:
    share = (level - table[CDF, knot]) / (table[CDF, knot + 1] - table[CDF, knot])
    secant = _secant(table, knot)
    # The odds t / (1 - t) solve a quadratic; each branch avoids a cancellation.
    tilt = (1.0 - share) * table[DENSITY, knot] - share * table[DENSITY, knot + 1]
    root = abs(tilt) + math.sqrt(tilt * tilt + 4.0 * share * (1.0 - share) * secant * secant)
    if tilt > 0.0:
        t = 2.0 * share * secant / (2.0 * share * secant + root)
    else:
        t = root / (root + 2.0 * (1.0 - share) * secant)
    return (1.0 - t) * table[Z, knot] + t * table[Z, knot + 1]


@kernel
def _new_table(levels: Floats) -> Floats:
    table = np.zeros((TABLE_ROWS, len(levels) + 2))
    for knot in range(len(levels)):
        table[CDF, knot + 1] = levels[knot]
    table[CDF, -1] = 1.0
    return table


@kernel
def evaluate(
    start: int,
    stop: int,
    stored: Floats,
    levels: Floats,
    z_min: float,
    z_max: float,
    points: Floats,
    is_cdf: bool,
    out: Floats,
) -> None:
    """The CDF or density at `points`: one row of them for all, or one for each."""
    table = _new_table(levels)
    for row in range(start, stop):
        if math.isnan(stored[row, 0]):
            continue
        _set_knots(stored, row, z_min, z_max, table)
        knot, mine = np.int64(0), min(row, len(points) - 1)
        for j in range(points.shape[1]):
            knot = _find(table, Z, points[mine, j], knot)
            out[row, j] = _at(table, knot, points[mine, j], is_cdf)


@kernel
def survey(
    start: int,
    stop: int,
    stored: Floats,
    levels: Floats,
    z_min: float,
    z_max: float,
    wanted: Floats,
    quantiles: Floats,
    truths: Floats,
    scores: Floats,
    peaks: Floats,
) -> None:
    """Quantiles at the `wanted` levels, and the three arrays of a `Survey`."""
    table = _new_table(levels)
    n_knots = table.shape[1]
    outline = np.empty((OUTLINE_ROWS, 2 * n_knots))
    for row in range(start, stop):
        if math.isnan(stored[row, 0]):
            continue
        _set_knots(stored, row, z_min, z_max, table)
        knot, mine = np.int64(0), min(row, len(wanted) - 1)
        for j in range(wanted.shape[1]):
            knot = _find(table, CDF, wanted[mine, j], knot)
            quantiles[row, j] = _quantile(table, knot, wanted[mine, j])
        if truths.shape[1] or peaks.shape[1]:
            # The table's quintics rise only while their slopes stay under twice the secant.
            for k in range(n_knots - 1):
                steepest = 2.0 * _secant(table, k)
                table[DENSITY, k] = min(table[DENSITY, k], steepest)
                table[DENSITY, k + 1] = min(table[DENSITY, k + 1], steepest)
            answer_survey(table, n_knots, outline, row, truths, scores, peaks)


@kernel
def quantiles_of_grid(z: Floats, density: Floats, levels: Floats, quantiles: Floats) -> None:
    """Exact quantiles of densities that are linear between the redshifts `z`. Skips rows of no area."""
    below = np.zeros(len(z))
    for row in range(len(density)):
        for k in range(1, len(z)):
            below[k] = below[k - 1] + 0.5 * (density[row, k - 1] + density[row, k]) * (z[k] - z[k - 1])
        if not 0.0 < below[-1] < math.inf:
            continue
        k = 0
        for j in range(len(levels)):
            area = levels[j] * below[-1]
            while below[k + 1] < area:
                k += 1
            rest, left = area - below[k], density[row, k]
            slope = (density[row, k + 1] - left) / (z[k + 1] - z[k])
            quantiles[row, j] = z[k] + 2.0 * rest / (
                left + math.sqrt(max(left * left + 2.0 * slope * rest, 0.0))
            )
