"""Rows that a reference lists twice, as downloads of overlapping cones do. They are one candidate."""

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.jit import inline, kernel
from agnz.crossmatch.cones import Pairs
from agnz.crossmatch.hashing import AHEAD, bucket_of, prefetch


@inline
def _slot(cone: Ints, separation_bits: Ints, pair: int, bits: int) -> np.int64:
    return bucket_of(separation_bits[pair] + cone[pair], bits)


@kernel
def _mark(
    cone: Ints, separation_bits: Ints, east: Floats, north: Floats, bits: int, seen: Ints, repeated: Bools
) -> None:
    """`seen` is a hash table of pairs, with linear probing."""
    for pair in range(len(cone)):
        prefetch(seen, _slot(cone, separation_bits, min(pair + AHEAD, len(cone) - 1), bits))
        slot = _slot(cone, separation_bits, pair, bits)
        while seen[slot] >= 0 and not repeated[pair]:
            other = seen[slot]
            repeated[pair] = (
                cone[other] == cone[pair] and east[other] == east[pair] and north[other] == north[pair]
            )
            slot = (slot + 1) & (len(seen) - 1)
        if not repeated[pair]:
            seen[slot] = pair


def find_repeats(pairs: Pairs) -> Bools:
    """(pairs,): true where an earlier row lies at exactly the same place in the same cone."""
    bits, repeated = len(pairs).bit_length() + 1, np.zeros(len(pairs), bool)
    seen = np.full(2**bits, -1, np.int32)
    _mark(pairs.cone, pairs.separation.view(np.int64), pairs.east, pairs.north, bits, seen, repeated)
    return repeated
