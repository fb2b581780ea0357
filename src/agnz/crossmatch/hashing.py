"""What the hash tables share. Their time goes on reads at scattered addresses, so they fetch ahead."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from agnz.core.jit import inline

AHEAD = 16


@inline
def bucket_of(key: int, bits: int) -> np.int64:
    """Fibonacci hashing, into 2**bits buckets."""
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))


def _prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    """`prefetch(array, row)` starts to load the row's first element. A row out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], row, types.intp)
        offset = builder.mul(index, builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        # For reading, into every level of the data cache.
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, row), generate


prefetch: Any = intrinsic(_prefetch)
