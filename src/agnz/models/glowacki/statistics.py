"""How well each WISE band tracks redshift (section 2.1 and Table 3 of the paper).

Like the paper, these use every row of the sample. Six rows of LARGESS hold the filler 0 in W3 or W4;
`sample[(sample.magnitudes > 0).all(axis=1)]` leaves them out.
"""

from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Floats
from agnz.models.glowacki.largess import Largess

VARIABLES = ("z", "w1", "w2", "w3", "w4")


class PrincipalComponents(NamedTuple):
    """Decreasing `eigenvalues` (5,), which sum to 5, and a row of `loadings` on `VARIABLES` for each."""

    eigenvalues: Floats
    loadings: Floats


def _correlation_matrix(sample: Largess) -> Floats:
    return np.corrcoef(sample.z, sample.magnitudes.T)


def correlations(sample: Largess) -> dict[str, float]:
    """Pearson's coefficient between redshift and each band's magnitude."""
    return dict(zip(VARIABLES[1:], _correlation_matrix(sample)[0, 1:].tolist(), strict=True))


def principal_components(sample: Largess) -> PrincipalComponents:
    """Of the standardised variables. Each component's sign makes its redshift loading negative."""
    eigenvalues, vectors = np.linalg.eigh(_correlation_matrix(sample))
    return PrincipalComponents(eigenvalues[::-1], (vectors * np.where(vectors[0] > 0, -1, 1)).T[::-1])
