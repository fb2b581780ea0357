"""Text that a spreadsheet would run is written behind an apostrophe, which reading takes off again.

Names and angles such as `-0012`, `+27 04` and `-00:30:12.5` cannot call anything, and are left alone.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.core.columns import text_bytes

_FORMULA = r"""'*\s*(?:[=@].|[+-].*[^\pL\pN .:_'"°-])"""
_FIRST_BYTES = np.isin(np.arange(256), list(b"=@+-' \t\r\n"))


def _first_bytes(text: pa.Array) -> np.ndarray:
    content, offsets = text_bytes(text)
    return content[offsets[:-1][offsets[:-1] < offsets[1:]]]


def escape(text: pa.Array) -> pa.Array:
    if not _FIRST_BYTES[_first_bytes(text)].any():
        return text
    return pc.replace_substring_regex(text, f"(?s)^({_FORMULA})", r"'\1")


def unescape(text: pa.Array) -> pa.Array:
    if not (_first_bytes(text) == ord("'")).any():
        return text
    return pc.replace_substring_regex(text, f"(?s)^'({_FORMULA})", r"\1")
