"""Absorption lines: where a source lies relative to one, and the path in front of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agnz.analysis.run import increasing
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.redshift import RedshiftPDF
from agnz.redshift.base import for_kernel

HI_MHZ = 1420.405751768
LIGHT_KMS = 299_792.458
#: Gas this close to the source, in km/s, counts as associated with it.
ASSOCIATED_KMS = 3000.0
FLASH = (0.4, 1.0)
_PATH_POINTS = 32


class LinePosition(NamedTuple):
    """The probabilities, summing to 1, that the source lies behind a line, at it, or in front of it."""

    behind: Floats
    associated: Floats
    in_front: Floats


def velocity_stretch(velocity: float) -> float:
    if not 0 <= velocity < LIGHT_KMS:
        raise AgnzError(f"--velocity is in km/s, from 0 up to the speed of light; not {velocity:g}")
    return 1 + velocity / LIGHT_KMS


def line_position(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> LinePosition:
    """From p(z) alone, for one redshift or one for each row. A missing or negative one gives NaN."""
    z = for_kernel(z_line)
    z, stretch = np.where(z >= 0, z, np.nan), velocity_stretch(velocity)
    in_front, not_behind = pdf.cdf_at((1 + z) / stretch - 1), pdf.cdf_at((1 + z) * stretch - 1)
    return LinePosition(1 - not_behind, np.maximum(not_behind - in_front, 0), in_front)


def probability_behind(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> Floats:
    """(n,): the probability that the source lies over `velocity` km/s behind the line."""
    return line_position(pdf, z_line, velocity=velocity).behind


def redshift_path(
    pdf: RedshiftPDF, z_range: Sequence[float] = FLASH, *, velocity: float = ASSOCIATED_KMS
) -> Floats:
    """(n,): the expected length of `z_range` that lies over `velocity` km/s in front of each source."""
    lower, upper = increasing(z_range, "the band's redshifts", least=2, most=2)
    # Panels no wider than the default band, so that a wide band is as accurate.
    panels = min(int(np.ceil((upper - lower) / 0.61)), 20)
    nodes, weights = np.polynomial.legendre.leggauss(_PATH_POINTS)
    z = lower + (upper - lower) * (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() / panels
    behind = 1 - pdf.cdf((1 + z) * velocity_stretch(velocity) - 1)
    return (behind * np.tile(weights, panels)).sum(axis=1) * (upper - lower) / (2 * panels)


def band_redshifts(band_mhz: Sequence[float]) -> tuple[float, float]:
    """The redshifts at which the 21 cm line falls in a band."""
    low, high = increasing(sorted(band_mhz), "--band-mhz", least=2, most=2)
    if not 0 < low < HI_MHZ:
        raise AgnzError(f"--band-mhz takes positive frequencies in MHz that reach below {HI_MHZ:.0f}")
    return max(HI_MHZ / high - 1, 0.0), HI_MHZ / low - 1
