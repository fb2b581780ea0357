"""The narrowest FITS storage that holds every value of a column seen so far."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue.fits.storage import DTYPES, SHIFTED, Storage
from agnz.catalogue.plain import element_type
from agnz.core import columns
from agnz.core.errors import AgnzError

_STORAGE_OF = {np.dtype(kind).newbyteorder("="): Storage(code) for code, kind in DTYPES.items()} | {
    np.dtype(kind): Storage(code, zero=zero) for (code, zero), kind in SHIFTED.items()
}
# Astropy reads FITS's signed bytes as floats.
_STORAGE_OF |= {np.dtype(bool): Storage("L"), np.dtype(np.int8): Storage("I")}


class Needs:
    """What one column asks of the file. It only ever grows."""

    def __init__(self, field: pa.Field) -> None:
        self._name, self._element = field.name, element_type(field.type)
        self._shape: list[int] = []
        self._width = 1
        self._settled = (
            _STORAGE_OF[columns.numpy_type(field.type)] if pa.types.is_floating(field.type) else None
        )
        self._has_nulls = False
        self._least, self._most = 0, 0

    def update(self, column: pa.Array) -> Storage:
        """Take in more values, and give the storage for all so far."""
        if self._settled:
            return self._settled
        if columns.is_text(column.type):
            self._width = max(self._width, int(np.diff(columns.text_bytes(column)[1]).max(initial=0)))
            return Storage("A", width=self._width)
        depth = 0
        while columns.is_vector(column.type):
            column, size = columns.vector_cells(column)
            if depth == len(self._shape):
                self._shape.append(size or 1)
            self._has_nulls |= size != self._shape[depth]
            self._shape[depth] = max(self._shape[depth], size)
            depth += 1
        usual = _STORAGE_OF[columns.numpy_type(self._element)]
        if pa.types.is_integer(self._element):
            self._has_nulls |= column.null_count > 0
            extremes = pc.min_max(column).as_py()
            self._least = min(self._least, extremes["min"] or 0)
            self._most = max(self._most, extremes["max"] or 0)
            if self._has_nulls:
                usual = self._with_null()
        return Storage(usual.code, tuple(self._shape), null=usual.null, zero=usual.zero)

    def _with_null(self) -> Storage:
        """A type with a value to spare for TNULL; a signed one if possible, which every program can read."""
        for code in "IJK":
            limit = np.iinfo(DTYPES[code])
            if limit.bits >= self._element.bit_width and limit.min < self._least and self._most <= limit.max:
                return Storage(code, null=limit.min)
        is_unsigned = pa.types.is_unsigned_integer(self._element)
        if self._most < np.iinfo(columns.numpy_type(self._element)).max:
            return Storage("K", null=2**63 - 1, zero=2**63 if is_unsigned else 0)
        raise AgnzError(
            f"column {self._name} leaves FITS no spare value to mark its blank cells; write Parquet"
        )
