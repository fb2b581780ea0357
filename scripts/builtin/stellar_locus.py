"""Simulated W1 and W2 for real stars, from the stellar locus of Davenport et al. (2014).

No real star here has WISE. Left like that, the components that fit them could take any WISE colours,
a quasar's among them.
"""

from dataclasses import replace

import numpy as np

from agnz.models.simulate import observed
from agnz.photometry import BANDS, Photometry
from agnz.photometry.units import flux_of_magnitude
from agnz.training.rows import TrainingRows
from benchmarks.harness import SHARED

WISE = ("w1", "w2")
# Magnitudes of scatter about the locus, in z - W1 and in W1 - W2.
SCATTER = (0.2, 0.05)


def with_locus_wise(stars: TrainingRows, rng: np.random.Generator) -> TrainingRows:
    lines = (SHARED / "data" / "quasars" / "stellar_locus_davenport2014.txt").read_text().splitlines()
    locus = np.array(
        [cells for line in lines if len(cells := line.split()) == 24 and line.strip()[0].isdigit()], float
    )
    locus = locus[(locus[:, [10, 12, 14, 17, 19]] > -90).all(axis=1)]
    g, i, z = (stars.photometry.magnitude(band, "asinh")[0] for band in "giz")
    # Bluer than the table, z - W1 keeps its slope of about 1.
    z_minus_w1 = np.interp(g - i, locus[:, 0], locus[:, [10, 12, 14, 17]].sum(axis=1)) + np.clip(
        g - i - locus[0, 0], -0.7, 0
    )
    w1 = z - z_minus_w1 + rng.normal(0, SCATTER[0], len(z))
    w2 = w1 - np.interp(g - i, locus[:, 0], locus[:, 19]) + rng.normal(0, SCATTER[1], len(z))
    truth = [
        flux_of_magnitude(vega + BANDS[band].ab_offset)[0] for band, vega in zip(WISE, (w1, w2), strict=True)
    ]
    noisy = observed(Photometry.of(WISE, np.array(truth)), [BANDS[band] for band in WISE], rng)

    flux, error = stars.photometry.flux.copy(), stars.photometry.error.copy()
    places = [stars.photometry.index(band) for band in WISE]
    flux[places], error[places] = noisy.flux, noisy.error
    return replace(stars, photometry=replace(stars.photometry, flux=flux, error=error))
