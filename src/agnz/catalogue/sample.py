"""A sample of a catalogue that is the same in any order of rows and files.

Rows are ranked by a hash of their content, so a sample of samples is the sample of the whole.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agnz.core import columns
from agnz.core.arrays import Bools

SAMPLE_ROWS = 2000
FILLED_CELLS = 50
_PIECE_ROWS = 1 << 17
_FILLERS = (0, -1, 99, -99, 999, -999, 9999, -9999)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def sample_rows(table: pa.Table) -> pa.Table:
    """A fair draw of `SAMPLE_ROWS` distinct rows, then more, until every sparse column shows some values."""
    if len(table) > _PIECE_ROWS:
        starts = range(0, len(table), _PIECE_ROWS)
        return merge_samples(_draw(table.slice(start, _PIECE_ROWS)) for start in starts)
    return _draw(table)


def _draw(table: pa.Table) -> pa.Table:
    if len(table) < 2:
        return table
    hashes = _row_hashes(table)
    order = np.argsort(hashes)
    order = order[np.append(True, np.diff(hashes[order]) > 0)]
    chosen = np.arange(len(order)) < SAMPLE_ROWS
    draw = table.take(columns.from_numpy(order[chosen]))
    if chosen.all():
        return draw
    for drawn, column in zip(draw.columns, table.columns, strict=True):
        if all(_is_filled(some).sum() < FILLED_CELLS for some in (drawn[:100], drawn)):
            chosen[np.flatnonzero(_is_filled(column)[order])[:FILLED_CELLS]] = True
    return table.take(columns.from_numpy(order[chosen])) if chosen.sum() > len(draw) else draw


def merge_samples(samples: Iterable[pa.Table]) -> pa.Table:
    """The sample of all the rows that these samples, of which there must be one, were drawn from."""
    held: list[pa.Table] = []
    for sample in samples:
        if sum(map(len, held)) > 16 * SAMPLE_ROWS:
            held = [_draw(pa.concat_tables(held))]
        held.append(sample)
    return held[0] if len(held) == 1 else _draw(pa.concat_tables(held))


def _row_hashes(table: pa.Table) -> NDArray[np.uint64]:
    hashes = np.zeros(len(table), np.uint64)
    for _, column in sorted(zip(table.schema.names, table.columns, strict=True), key=lambda pair: pair[0]):
        for bits in _cell_bits(columns.whole(column)):
            hashes += bits
            hashes *= _MULTIPLIER
            hashes ^= hashes >> 29
    return hashes * _MULTIPLIER


def _cell_bits(array: pa.Array) -> Iterable[NDArray[np.uint64]]:
    """Words of 64 bits that tell cells apart. Text goes by its first and last eight bytes."""
    if columns.is_text(array.type):
        content, offsets = columns.text_bytes(array.fill_null(columns.text_scalar("")))
        padded = np.append(content[offsets[0] : offsets[-1]], np.zeros(8, np.uint8))
        words = np.ndarray(len(padded) - 7, np.uint64, padded, strides=1)
        offsets = offsets - offsets[0]
        lengths = np.minimum(np.diff(offsets), 8)
        beyond = (64 - 8 * lengths).astype(np.uint64)
        return words[offsets[:-1]] << beyond, words[offsets[1:] - lengths] << beyond
    if not columns.is_number(getattr(array.type, "value_type", array.type)):
        return ()
    if columns.is_vector(array.type) and not pa.types.is_fixed_size_list(array.type):
        return ()
    return np.atleast_2d(columns.floats(array).T).view(np.uint64)


def _is_filled(column: columns.Column) -> Bools:
    array = columns.whole(column)
    if columns.is_text(array.type):
        array = pc.utf8_length(pc.utf8_trim_whitespace(array.cast(pa.string())))
        return columns.floats(array) > 0
    if not columns.is_number(getattr(array.type, "value_type", array.type)):
        return ~columns.null_mask(array)
    numbers = columns.floats(array)
    is_filled = np.isfinite(numbers) & ~np.isin(numbers, _FILLERS)
    return is_filled.any(axis=1) if is_filled.ndim > 1 else is_filled
