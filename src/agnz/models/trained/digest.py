"""A fingerprint of a model's parameters."""

import hashlib
from collections.abc import Sequence
from typing import Any

from agnz.core.arrays import Floats, Ints
from agnz.mixture import Mixture


def digest_of(mixtures: Sequence[Mixture], arrays: Sequence[Floats | Ints], settings: Any = None) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for mixture in mixtures:
        arrays = [*arrays, mixture.log_weights, mixture.means, mixture.covariances]
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
