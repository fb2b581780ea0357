"""A simulated survey whose truth is known, in bands that agnz has never heard of."""

import numpy as np


def survey(n, seed=0):
    """Two classes with redshifts and one without. mag_b - mag_a is the redshift, to 0.04."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    z = np.exp(rng.normal(np.array([-0.7, 0.2, 0.0])[kind], 0.25))
    a = rng.normal(19, 0.7, n)
    b = a + z + rng.normal(0, 0.03, n)
    c = a + np.array([0.0, 1.0, -1.0])[kind] + rng.normal(0, 0.15, n)
    columns = {"ra": rng.uniform(0, 360, n), "z_spec": np.where(kind == 2, 0.0, z)}
    columns["spec_class"] = np.array(["Red", "BLUE", "star"], "U12")[kind]
    for name, magnitude in zip("abc", (a, b, c), strict=True):
        columns[f"mag_{name}"] = magnitude + rng.normal(0, 0.02, n)
        columns[f"mag_{name}_err"] = np.full(n, 0.02)
    return columns


QUICK = {"bands": ["mag_a", "mag_b", "mag_c"], "components": 6, "members": 2}
