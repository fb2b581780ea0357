"""How one column is stored in a FITS binary table, and the conversion each way."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agnz.core import columns

DTYPES = {"L": "u1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
# FITS stores these types shifted, as their opposite in sign.
SHIFTED = {("B", -128): "i1", ("I", 2**15): "u2", ("J", 2**31): "u4", ("K", 2**63): "u8"}


@dataclass(frozen=True)
class Storage:
    """`code` is the TFORM letter, `shape` that of one cell, and `width` the bytes of a text cell."""

    code: str
    shape: tuple[int, ...] = ()
    width: int = 0
    null: int | None = None
    zero: float = 0
    scale: float = 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype((f"S{self.width}" if self.code == "A" else DTYPES[self.code], self.shape))

    @property
    def tform(self) -> str:
        repeat = math.prod(self.shape) * (self.width or 1)
        return f"{repeat}{self.code}" if self.shape or self.width else self.code

    def decode(self, raw: NDArray[Any]) -> pa.Array:
        """From stored cells, in either byte order."""
        if self.code == "A":
            text = columns.from_numpy(raw.ravel())
            if raw.size and not columns.text_bytes(text)[0].all():  # what follows a NUL is undefined
                text = pc.replace_substring_regex(text, r"(?s)\x00.*", "")
            text = pc.ascii_rtrim(text, " ")
            for size in reversed(self.shape):
                text = pa.FixedSizeListArray.from_arrays(text, size)
            return text
        if self.code == "L":
            return columns.from_numpy(raw == ord("T"), mask=raw == 0)
        mask = None if self.null is None else raw == self.null
        if self.scale == 1 and (self.code, self.zero) in SHIFTED:
            raw = _flip_sign(raw).view(SHIFTED[self.code, int(self.zero)])
        elif (self.scale, self.zero) != (1, 0):
            with np.errstate(all="ignore"):
                raw = raw.astype(np.float64) * self.scale + self.zero
        return columns.from_numpy(raw, mask=mask)

    def encode(self, column: columns.Column) -> NDArray[Any]:
        """Values, (n, *shape), ready to be assigned to stored cells."""
        if self.code == "A":
            return columns.fixed_width_text(column, self.width)
        array = cells_of(column, self.shape)
        data = columns.values(array)
        null: float | None = self.null
        if self.code == "L":
            data, null = np.where(data, np.uint8(ord("T")), np.uint8(ord("F"))), 0
        elif self.code in "ED":
            null = np.nan
        elif self.zero:
            data = _flip_sign(data).view(self.dtype.base.newbyteorder("="))
        if array.null_count:
            data = data.astype(self.dtype.base.newbyteorder("="))
            data[columns.null_mask(array)] = null
        return data.reshape(len(column), *self.shape)


def cells_of(column: columns.Column, shape: tuple[int, ...]) -> pa.Array:
    """All the cells of a column, flat, with vectors padded by nulls to `shape`."""
    array = columns.whole(column)
    for size in shape:
        array, _ = columns.vector_cells(array, size)
    return array


def _flip_sign(data: NDArray[Any]) -> NDArray[Any]:
    unsigned = data.astype(f"u{data.itemsize}")
    return unsigned ^ unsigned.dtype.type(1 << (8 * data.itemsize - 1))
