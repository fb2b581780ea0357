"""From positions to counterparts, in a local catalogue or through a TAP service; and sky masks."""

from agnz.crossmatch.masks import Mask, apply_masks, read_mask
from agnz.crossmatch.matching import match
from agnz.crossmatch.result import MatchFlag, MatchResult, RadiusCurve

__all__ = ["Mask", "MatchFlag", "MatchResult", "RadiusCurve", "apply_masks", "match", "read_mask"]
