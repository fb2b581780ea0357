"""From positions to counterparts, in a local catalogue or through a TAP service; and sky masks."""

from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.masks import Mask, apply_masks, read_mask
from agnz.crossmatch.matching import match
from agnz.crossmatch.options import MatchOptions
from agnz.crossmatch.reliability import RadiusCurve
from agnz.crossmatch.result import MatchResult

__all__ = [
    "Mask",
    "MatchFlag",
    "MatchOptions",
    "MatchResult",
    "RadiusCurve",
    "apply_masks",
    "match",
    "read_mask",
]
