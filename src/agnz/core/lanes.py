"""A Numba type that holds `WIDTH` floats and computes on all of them at once.

Kernels written with it read like scalar formulas and always compile to vector instructions, for any
number of dimensions, so one compiled kernel serves every model. Lanes mix with scalars in `+ - * /`
and comparisons; a comparison gives a mask for `where` and `any_of`. Loads and stores are unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from agnz.core.arrays import Floats
from agnz.core.jit import inline, kernel

WIDTH = 16

Lanes = Any  # For annotations: these values exist only inside compiled code.
_intrinsic: Callable[[Any], Any] = intrinsic  # Callers pass no typing context.
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _VectorType(types.Type):
    pass


_lanes = _VectorType("lanes")
_mask = _VectorType("lane_mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES if numba_type == _lanes else _BITS)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, with each scalar repeated across the lanes."""
    vectors = []
    for value, kind in zip(args, signature.args, strict=True):
        if not isinstance(kind, _VectorType):
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_DOUBLES(ir.Undefined), scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        vectors.append(value)
    return vectors


def _codegen(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(
        builder, *_as_vectors(context, builder, signature, args)
    )


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return intrinsic(lambda _, x: (result(x), _codegen(emit)))


def _binary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return intrinsic(lambda _, x, y: (result(x, y), _codegen(emit)))


def _ternary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y, z: (_lanes(x, y, z), _codegen(emit)))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(args))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), args
        )

    return emit


def _define_operator(symbols: list[Any], emit: Callable[..., Any], result: Any = _lanes) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda x, y: result if _lanes in (x, y) else None)
        for operands in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
            lower_builtin(symbol, *operands)(_codegen(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"])


def _comparison(relation: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(relation, x, y)


_define_operator([operator.add, operator.iadd], _arithmetic("fadd"))
_define_operator([operator.sub, operator.isub], _arithmetic("fsub"))
_define_operator([operator.mul, operator.imul], _arithmetic("fmul"))
_define_operator([operator.truediv, operator.itruediv], _arithmetic("fdiv"))
_define_operator([operator.lt], _comparison("<"), _mask)
_define_operator([operator.le], _comparison("<="), _mask)
_define_operator([operator.gt], _comparison(">"), _mask)
_define_operator([operator.ge], _comparison(">="), _mask)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), y, x)


def _smaller(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), y, x)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Reduce by halves, in a fixed order."""

    def emit(builder: Any, x: Any) -> Any:
        size = WIDTH
        while size > 1:
            size //= 2
            picks = ir.VectorType(ir.IntType(32), size)
            halves = [builder.shuffle_vector(x, x, picks(list(range(k, k + size)))) for k in (0, size)]
            x = combine(builder, *halves)
        return builder.extract_element(x, ir.IntType(32)(0))

    return emit


def _on_bits(emit: Callable[..., Any]) -> Any:
    return _unary(lambda builder, x: builder.bitcast(emit(builder, builder.bitcast(x, _INTEGERS)), _DOUBLES))


def _each(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


splat = _unary(lambda builder, x: x)
negate = _unary(lambda builder, x: builder.fneg(x))
absolute = _unary(_llvm("fabs"))
sqrt = _unary(_llvm("sqrt"))
# Both keep a NaN in their first argument.
maximum = _binary(_larger)
minimum = _binary(_smaller)
where = _ternary(lambda builder, mask, x, y: builder.select(mask, x, y))
total = _unary(_fold(lambda builder, x, y: builder.fadd(x, y)), types.float64)
largest = _unary(_fold(_larger), types.float64)
any_of = _unary(
    lambda builder, mask: builder.icmp_unsigned(
        "!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0)
    ),
    types.boolean,
)

# The pieces of a positive float, for exp and log: x = mantissa(x) * 2 ** (exponent_field(x) - 2**52 - 1023).
mantissa = _on_bits(
    lambda builder, bits: builder.or_(builder.and_(bits, _each(2**52 - 1)), _each(1023 << 52))
)
exponent_field = _on_bits(lambda builder, bits: builder.or_(builder.lshr(bits, _each(52)), _each(1075 << 52)))
low_bits_as_exponent = _on_bits(lambda builder, bits: builder.shl(bits, _each(52)))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, int]:
    """Pointer, vector type and alignment of `WIDTH` elements from a flat offset."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
    return (
        builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()),
        vector,
        array.dtype.bitwidth // 8,
    )


def _holds_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and isinstance(array.dtype, types.Float)


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + WIDTH]` of a C-contiguous float32 or float64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector, alignment = _address(context, builder, signature, args)
        value = builder.load(pointer, align=alignment, typ=vector)
        return value if vector == _DOUBLES else builder.fpext(value, _DOUBLES)

    return (_lanes(array, offset), emit) if _holds_floats(array) else None


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """`array.flat[offset : offset + WIDTH] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector, alignment = _address(context, builder, signature, args)
        narrowed = args[2] if vector == _DOUBLES else builder.fptrunc(args[2], vector)
        builder.store(narrowed, pointer, align=alignment)
        return context.get_dummy_value()

    return (types.void(array, offset, value), emit) if _holds_floats(array) and value == _lanes else None


@_intrinsic
def opaque(_: Any, count: Any) -> Any:
    """`count`, hidden from the optimiser. A loop that tests it stays rolled, as suits a short one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, False)

    return types.intp(types.intp), emit


@inline
def get(array: Floats, slot: int) -> Lanes:
    """The value at `slot` of a `scratch` array."""
    return load(array, slot * WIDTH)


@inline
def put(array: Floats, slot: int, value: Lanes) -> None:
    store(array, slot * WIDTH, value)


@kernel
def scratch(slots: int) -> Floats:
    """Zeroed room for `slots` values, aligned so that no load straddles two cache lines."""
    memory = np.zeros(slots * WIDTH + 8)
    start = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[start : start + slots * WIDTH]
