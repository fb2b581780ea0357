from .masks import Mask as Mask
from .masks import apply_masks as apply_masks
from .masks import read_mask as read_mask
from .matching import match as match
from .result import MatchFlag as MatchFlag
from .result import MatchResult as MatchResult
from .result import RadiusCurve as RadiusCurve
