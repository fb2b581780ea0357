"""From cells of text to typed columns, without changing what they say."""

from enum import IntFlag, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue.text import formulas
from agnz.core.columns import from_numpy, matches, null_mask, text_bytes, values

# These are blanks among numbers, and themselves among names.
BLANKS = ("", "null", "NULL", "Null", "NA", "N/A", "n/a", "#N/A", "None", "--", "---", "\\N", "<NA>")
COMMA_NUMBER = "([+\\-\u2212]?" r"\d*),(\d+(?:[eE][+-]?\d+)?)"
_BLANKS = from_numpy(BLANKS)
_BOOLEANS = from_numpy(["True", "False", "true", "false", "TRUE", "FALSE"])
_NO_TEXT = pa.nulls(1, pa.string())[0]


class Seen(IntFlag):
    """The kinds of cell in a column. Those of its pieces combine with `|`."""

    NOTHING = 0
    INTEGER = auto()
    NEGATIVE = auto()
    PLUS_SIGN = auto()
    LEADING_ZERO = auto()
    OVER_53_BITS = auto()
    OVER_63_BITS = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    TEXT = auto()

    @cached_property
    def type(self) -> pa.DataType:
        """The type that holds all such cells exactly."""
        if not self:
            return pa.null()
        if self == Seen.BOOLEAN:
            return pa.bool_()
        if self & (Seen.TEXT | Seen.BOOLEAN | Seen.LEADING_ZERO):
            return pa.string()
        if self & Seen.FLOAT:
            return pa.string() if self & Seen.OVER_53_BITS else pa.float64()
        if self & Seen.PLUS_SIGN or (self & Seen.OVER_63_BITS and self & Seen.NEGATIVE):
            return pa.string()
        return pa.uint64() if self & Seen.OVER_63_BITS else pa.int64()


def tidy(text: pa.Array, *, decimal_comma: bool) -> pa.Array:
    """Cells without their padding, with empty ones null."""
    content, offsets = text_bytes(text)
    used = content[offsets[0] : offsets[-1]]
    if len(used) and (used.min() <= ord(" ") or used.max() > 127):
        text = pc.utf8_trim_whitespace(text)
        offsets = text_bytes(text)[1]
    if (empty := offsets[1:] == offsets[:-1]).any():
        text = pc.if_else(from_numpy(empty), _NO_TEXT, text)
    if decimal_comma:
        text = _ungrouped(text, "[. \u00a0\u202f]", ",")
        text = pc.replace_substring_regex(text, f"^{COMMA_NUMBER}$", r"\1.\2")
    return text


def _ungrouped(text: pa.Array, separator: str, point: str) -> pa.Array:
    """Without separators of thousands, where the decimal point shows that this is what they are."""
    grouped = matches(text, rf"[+-]?\d{{1,3}}({separator}\d{{3}})+{point}\d+")
    return (
        pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)
        if grouped.true_count
        else text
    )


def infer(text: pa.Array, known: Seen) -> tuple[Seen, pa.Array]:
    """The kinds of these tidy cells, and the cells in the type of those kinds and `known` together."""
    if known.type != pa.string():
        seen, numbers = _numbers(text, known)
        known |= seen
        if known.type != pa.string():
            return known, numbers.cast(known.type, safe=False)
    return known, formulas.unescape(text)


def _numbers(text: pa.Array, known: Seen) -> tuple[Seen, pa.Array]:
    if text.null_count < len(text) and _all(pc.ascii_is_decimal(text)):
        return _integers(text) if not known & Seen.FLOAT else (Seen.FLOAT, text.cast(pa.float64()))
    text = pc.if_else(pc.is_in(text, _BLANKS), _NO_TEXT, text)
    if text.null_count == len(text):
        return Seen.NOTHING, pa.nulls(len(text))
    if _all(pc.is_in(text.drop_null(), _BOOLEANS)):
        return Seen.BOOLEAN, text.cast(pa.bool_())
    seen = Seen.NOTHING
    # Among measurements, 012 is only twelve; but a column that starts as names stays names.
    if not known & Seen.FLOAT:
        is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-"))
        if _all(is_integer):
            return _integers(text)
        if len(integers := text.filter(is_integer)):
            seen = _integers(integers)[0]
        if matches(text, r"\d{17,}\.0*").true_count:
            seen |= Seen.OVER_53_BITS
    for spelling in (lambda: text, lambda: _respelled(text)):
        try:
            numbers = spelling()
            numbers[:16].cast(pa.float64())  # a cast that fails is slow, so fail early
            return seen | Seen.FLOAT, numbers.cast(pa.float64())
        except pa.ArrowInvalid:
            continue
    return Seen.TEXT, text


def _all(flags: pa.Array) -> bool:
    return flags.false_count == 0


def _respelled(text: pa.Array) -> pa.Array:
    """With a typographic minus, Fortran's exponent and separators of thousands undone."""
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"(\.\d+)[dD]([+-]\d+)$", r"\1e\2")
    return _ungrouped(text, ",", r"\.")


def _integers(text: pa.Array) -> tuple[Seen, pa.Array]:
    content, offsets = text_bytes(text)
    present = ~null_mask(text)
    starts, lengths = offsets[:-1], np.diff(offsets)
    if text.null_count:
        starts, lengths = starts[present], lengths[present]
    first = content[starts]
    seen = Seen.INTEGER
    if first.min() < ord("0"):
        seen |= Seen.NEGATIVE * bool((first == ord("-")).any()) | Seen.PLUS_SIGN * bool(
            (first == ord("+")).any()
        )
        first = content[starts + (first < ord("0"))]
    if ((first == ord("0")) & (lengths > 1)).any():
        seen |= Seen.LEADING_ZERO
    if seen & Seen.PLUS_SIGN:
        text = pc.replace_substring(text, "+", "", max_replacements=1)
    for kind, size in ((pa.int64(), Seen.NOTHING), (pa.uint64(), Seen.OVER_63_BITS)):
        try:
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        data = values(numbers)[present] if text.null_count else values(numbers)
        return seen | size | Seen.OVER_53_BITS * (max(int(data.max()), -int(data.min())) > 2**53), numbers
    return Seen.TEXT, text
