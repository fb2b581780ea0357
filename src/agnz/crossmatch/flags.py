"""The bits of the `match_flags` column. Saved matches hold these values, so they never change."""

from enum import IntFlag


class MatchFlag(IntFlag):
    """What to know about a row's counterpart. 0 is a secure match to a source of its own."""

    UNMATCHED = 1 << 0
    AMBIGUOUS = 1 << 1
    SHARED = 1 << 2
    INFRARED_FAINT = 1 << 3
    EXTENDED = 1 << 4
    MULTI_COMPONENT = 1 << 5
    CONFUSED = 1 << 6
    LOW_SNR = 1 << 7
    MASKED = 1 << 8
    NO_COVERAGE = 1 << 9
    BAD_POSITION = 1 << 10
