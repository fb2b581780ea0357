"""Vector arithmetic for Numba kernels: `WIDTH` floats, single or double, computed on at once.

Lanes mix with scalars in `+ - * /` and comparisons; a comparison gives a mask for `where` and `any_of`.
A `formula` is a Python function that runs while a kernel compiles, and leaves its arithmetic there as
vector instructions. It serves both precisions, its Python loops are unrolled, and it costs far less to
compile than a Numba function. Loads and stores are unchecked.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from agnz.core.arrays import Floats

WIDTH = 16
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}

# For annotations: these values exist only inside compiled code.
type Lanes = Any
type Mask = Any


class _VectorType(types.Type):
    """Lanes of floats with this many bits, or a mask for one bit."""

    def __init__(self, bits: int) -> None:
        super().__init__(f"lanes{bits}")
        self.bitwidth = bits


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOATS.get(kind.bitwidth, ir.IntType(1)), WIDTH))


def _arithmetic(instruction: str, *, reflected: bool = False) -> Callable[..., Any]:
    def emit(self: _Value, other: Any) -> _Value:
        operands = [self.code, self.matching(other).code][:: -1 if reflected else 1]
        if self.is_float:
            return self.new(getattr(self.builder, "f" + instruction)(*operands, flags=["contract"]))
        return self.new(getattr(self.builder, instruction)(*operands))

    return emit


def _comparison(relation: str) -> Callable[..., Any]:
    def emit(self: _Value, other: Any) -> _Value:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.new(compare(relation, self.code, self.matching(other).code))

    return emit


def _declared(builder: Any, name: str, signature: Any) -> Any:
    return builder.module.globals.get(name) or ir.Function(builder.module, signature, name)


class _Value:
    """Lanes, a mask, a number or an array's address, as a formula sees it."""

    def __init__(self, builder: Any, code: Any, element: Any = None) -> None:
        self.builder, self.code = builder, code
        self.element = element or getattr(code.type, "element", code.type)
        self.is_float = not isinstance(self.element, ir.IntType)
        self.bits = 32 if self.element == _FLOATS[32] else 64 if self.is_float else self.element.width

    def new(self, code: Any) -> _Value:
        return _Value(self.builder, code)

    def matching(self, other: Any) -> _Value:
        """`other` with this value's precision: across the lanes, unless this is an index."""
        builder, vector = self.builder, ir.VectorType(self.element, WIDTH)
        is_index = isinstance(self.code.type, ir.IntType)
        if not isinstance(other, _Value):
            number = self.element(float(other) if self.is_float else int(other))
            return self.new(number if is_index else vector([number] * WIDTH))
        code, is_vector = other.code, isinstance(other.code.type, ir.VectorType)
        if other.element != self.element:
            resize = builder.fpext if other.bits < self.bits else builder.fptrunc
            code = (resize if other.is_float else builder.sitofp)(code, vector if is_vector else self.element)
        if not (is_vector or is_index):
            first = builder.insert_element(vector(ir.Undefined), code, _LANE(0))
            code = builder.shuffle_vector(first, first, ir.VectorType(_LANE, WIDTH)(None))
        return self.new(code)

    def call(self, name: str) -> _Value:
        """One of LLVM's own functions, of each lane."""
        signature = ir.FunctionType(self.code.type, [self.code.type])
        function = _declared(self.builder, f"llvm.{name}.v{WIDTH}f{self.bits}", signature)
        return self.new(self.builder.call(function, [self.code]))

    def address(self, offset: Any, kind: Any) -> Any:
        index = offset.code if isinstance(offset, _Value) else _INDEX(offset)
        pointer = self.builder.gep(self.code, [index], inbounds=True, source_etype=self.element)
        return self.builder.bitcast(pointer, kind.as_pointer())

    def __getitem__(self, offset: Any) -> _Value:
        """An element of the flattened array: an index, or a float across the lanes."""
        item = self.builder.load(self.address(offset, self.element), typ=self.element)
        return self.matching(self.new(item)) if self.is_float else self.new(self.builder.sext(item, _INDEX))

    def __neg__(self) -> _Value:
        return self.new(self.builder.fneg(self.code))

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", reflected=True)
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def wrapped(code: Any, kind: Any) -> Any:
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, code).data
                return _Value(builder, data, context.get_data_type(kind.dtype))
            if isinstance(kind, types.BaseNamedTuple):
                fields = (wrapped(builder.extract_value(code, k), part) for k, part in enumerate(kind))
                return kind.instance_class(*fields)
            if isinstance(kind, types.Integer):
                code = context.cast(builder, code, kind, types.int64)
            return _Value(builder, code)

        result, kind = function(*map(wrapped, arguments, signature.args, strict=True)), signature.return_type
        if isinstance(result, tuple):
            return context.make_tuple(builder, kind, [part.code for part in result])
        return context.get_dummy_value() if result is None else result.code

    return lower


def _result_type(annotation: Any, arguments: Sequence[Any]) -> Any:
    """Lanes and floats have the precision of the first argument that holds either."""
    if parts := get_args(annotation):
        return types.Tuple([_result_type(part, arguments) for part in parts])
    if annotation not in (Lanes, float):
        return {Mask: _VectorType(1), bool: types.boolean, int: types.int64, None: types.void}[annotation]
    kinds = [kind.dtype if isinstance(kind, types.Array) else kind for kind in arguments]
    sizes = [kind.bitwidth for kind in kinds if isinstance(kind, _VectorType | types.Float)]
    bits = next(size for size in sizes if size > 1)
    return _VectorType(bits) if annotation is Lanes else types.Float(f"float{bits}")


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which takes lanes, numbers, C-ordered arrays or named tuples of them."""
    result, count = function.__annotations__["return"], function.__code__.co_argcount

    @wraps(function)
    def typer(*arguments: Any) -> Any:
        return _result_type(result, arguments)

    type_callable(function)(lambda _: typer)
    lower_builtin(function, *[types.Any] * count)(_lowering(function))
    return function


def _define_operator(symbol: Callable[..., Any], result: Any) -> None:
    def typer(x: Any, y: Any) -> Any:
        lanes = [kind for kind in (x, y) if isinstance(kind, _VectorType)]
        return _result_type(result, lanes) if lanes else None

    def apply(x: _Value, y: _Value) -> Any:
        return symbol(x if isinstance(x.code.type, ir.VectorType) else y.matching(x), y)

    type_callable(symbol)(lambda _: typer)
    for operands in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(symbol, *operands)(_lowering(apply))


for _name in ("add", "iadd", "sub", "isub", "mul", "imul", "truediv"):
    _define_operator(getattr(operator, _name), Lanes)
for _name in ("lt", "le", "gt", "ge"):
    _define_operator(getattr(operator, _name), Mask)


# Loops within a formula. What one turn hands to the next must be in memory, or in a `Variable`.


def span(start: Any, stop: Any) -> Iterator[Any]:
    """`range`: unrolled if both ends are Python's integers, or else a loop in the kernel."""
    known = next((end for end in (start, stop) if isinstance(end, _Value)), None)
    if known is None:
        yield from range(start, stop)
        return
    builder, before = known.builder, known.builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = known.new(builder.phi(_INDEX))
    index.code.add_incoming(known.matching(start).code, before)
    builder.cbranch((index < stop).code, body, after)
    builder.position_at_end(body)
    yield index
    index.code.add_incoming((index + 1).code, builder.block)
    # These loops are short: unrolling them would only slow both the compiler and the kernel.
    rolled = builder.module.add_metadata([ir.MetaDataString(builder.module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    loop.operands = (loop, rolled)
    builder.branch(test).set_metadata("llvm.loop", loop)
    builder.position_at_end(after)


def each_size(size: Any, below: int) -> Iterator[Any]:
    """Compile the loop's body for each `size` under `below`, as a Python integer, and once for the rest."""
    builder = size.builder
    general, after = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(size.code, general)
    for case in [*range(below), size]:
        builder.position_at_end(general if case is size else builder.append_basic_block())
        if case is not size:
            switch.add_case(_INDEX(case), builder.block)
        yield case
        builder.branch(after)
    builder.position_at_end(after)


class Variable:
    """Lanes whose `value` may change within a `span`."""

    def __init__(self, like: Lanes, value: Any) -> None:
        self._like, self._kind = like, ir.VectorType(like.element, WIDTH)
        with like.builder.goto_entry_block():
            self._place = like.builder.alloca(self._kind)
        self.value = value

    @property
    def value(self) -> Lanes:
        return self._like.new(self._like.builder.load(self._place, typ=self._kind))

    @value.setter
    def value(self, value: Any) -> None:
        self._like.builder.store(self._like.matching(value).code, self._place)


class Slots:
    """An array from slot `first` onwards, indexed by whole lanes."""

    def __init__(self, array: Floats, first: Any = 0) -> None:
        self._array = _Value(array.builder, array.address(first * WIDTH, array.element), array.element)

    def __getitem__(self, slot: Any) -> Lanes:
        return get(self._array, slot)

    def __setitem__(self, slot: Any, value: Lanes) -> None:
        put(self._array, slot, value)


# Memory.


def aligned(shape: tuple[int, ...], dtype: Any = np.float64, *, zeroed: bool = True) -> Floats:
    """An array placed so that no load of whole lanes straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = (np.zeros if zeroed else np.empty)(size + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@formula
def load(array: Any, offset: int) -> Lanes:
    """`array.flat[offset : offset + WIDTH]`."""
    vector = ir.VectorType(array.element, WIDTH)
    return array.new(array.builder.load(array.address(offset, vector), align=array.bits // 8, typ=vector))


@formula
def store(array: Any, offset: int, value: Lanes) -> None:
    code = array.matching(value).code
    array.builder.store(code, array.address(offset, code.type), align=array.bits // 8)


@formula
def get(array: Floats, slot: int) -> Lanes:
    return load(array, slot * WIDTH)


@formula
def put(array: Floats, slot: int, value: Lanes) -> None:
    store(array, slot * WIDTH, value)


@formula
def prefetch(array: Any, offset: int) -> None:
    """Start to load `array.flat[offset]`, of any type. An offset out of range is harmless."""
    address = array.builder.gep(array.code, [offset.code], source_etype=array.element)
    flags = map(_LANE, (0, 3, 1))  # For reading, into every level, as data.
    pointer = array.builder.bitcast(address, ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _LANE, _LANE, _LANE])
    array.builder.call(_declared(array.builder, "llvm.prefetch.p0", signature), [pointer, *flags])


# Arithmetic.


@formula
def full(like: Any, value: Any) -> Lanes:
    """A number or lanes, in the precision of the lanes or array `like`."""
    return like.matching(value)


@formula
def where(mask: Mask, x: Any, y: Any) -> Lanes:
    """One of `x` and `y` may be a number."""
    like = x if isinstance(x, _Value) and isinstance(x.code.type, ir.VectorType) else y
    return mask.new(mask.builder.select(mask.code, like.matching(x).code, like.matching(y).code))


@formula
def maximum(x: Lanes, y: Any) -> Lanes:
    """This and `minimum` keep a NaN in `x`."""
    return where(x < y, x.matching(y), x)


@formula
def minimum(x: Lanes, y: Any) -> Lanes:
    return where(x > y, x.matching(y), x)


@formula
def absolute(x: Lanes) -> Lanes:
    return x.call("fabs")


@formula
def sqrt(x: Lanes) -> Lanes:
    return x.call("sqrt")


def _fold(x: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Any:
    """Reduce by halves, in a fixed order."""
    for half in (WIDTH >> k for k in range(1, WIDTH.bit_length())):
        picks = ir.VectorType(_LANE, WIDTH)([k ^ half for k in range(WIDTH)])
        x = combine(x, x.new(x.builder.shuffle_vector(x.code, x.code, picks)))
    return x.new(x.builder.extract_element(x.code, _LANE(0)))


@formula
def total(x: Lanes) -> float:
    return _fold(x, operator.add)


@formula
def largest(x: Lanes) -> float:
    return _fold(x, maximum)


@formula
def smallest(x: Lanes) -> float:
    return _fold(x, minimum)


@formula
def any_of(mask: Mask) -> bool:
    bits = mask.builder.bitcast(mask.code, ir.IntType(WIDTH))
    return mask.new(mask.builder.icmp_unsigned("!=", bits, bits.type(0)))


# The exponential, the logarithm and the normal curve, as polynomials: libm has only scalar ones.

LOG_2 = math.log(2.0)
NORMAL_PEAK = 1.0 / math.sqrt(2.0 * math.pi)
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.1219444005469058e-04  # Whole multiples of the first are exact.
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(16))
# The Chebyshev interpolant of mills_ratio(x) / u, in rising powers of 2u - 1, where u = 4 / (x + 4).
_MILLS_SERIES = (
    0.47330476582712133, 0.3809427277043857, 0.24260238871728537, 0.11688524078625642, 0.03784794055528358,
    0.004725112067648421, -0.002180573415628828, -0.0010219587065292718, 8.355788563108034e-05,
    0.00014479452434257883, -1.1813028448303061e-06, -2.196509994614883e-05, 4.1069178654365e-07,
    3.6184492512946137e-06, -3.3180487279375816e-07, -5.549579662711994e-07, 1.0682867325254172e-07,
    5.3890337432293515e-08, -1.532469851602065e-08,
)  # fmt: skip


def _polynomial(x: Lanes, series: Sequence[float], reach: float, degree: int) -> Lanes:
    """A power series, economised to `degree` for |x| <= `reach`."""
    power = np.polynomial.Polynomial
    fit = power(series).convert(domain=[-reach, reach], kind=np.polynomial.Chebyshev).cutdeg(degree)
    *lower, result = fit.convert(kind=power).coef.tolist()
    for coefficient in reversed(lower):
        result = x * result + coefficient
    return result


def _format(x: Lanes) -> tuple[int, int]:
    """The bits in the fraction of a float, and the bias of its exponent."""
    return (23, 127) if x.bits == 32 else (52, 1023)


def _recast(x: Lanes) -> Lanes:
    """The same bits as integers, or as floats again."""
    element = ir.IntType(x.bits) if x.is_float else _FLOATS[x.bits]
    return x.new(x.builder.bitcast(x.code, ir.VectorType(element, WIDTH)))


@formula
def exp(x: Lanes) -> Lanes:
    """Good to 2e-7 for singles and 1e-14 for doubles; 0 below -80 or -700, and capped as far above."""
    (digits, bias), (limit, degree) = _format(x), (80.0, 5) if x.bits == 32 else (700.0, 11)
    clamped = minimum(maximum(x, -limit), limit)
    # Adding so large a number rounds to a whole one, and leaves it in the low bits.
    biased = clamped * (1.0 / LOG_2) + (2.0**digits + bias)
    twos = biased - (2.0**digits + bias)
    remainder = clamped - twos * _LOG_2_HIGH - twos * _LOG_2_LOW
    result = _polynomial(remainder, _EXP_SERIES, 0.5 * LOG_2, degree) * _recast(_recast(biased) << digits)
    return where(x < -limit, 0.0, result)


@formula
def split_exponent(x: Lanes) -> tuple[Lanes, Lanes]:
    """A positive x as a fraction from 1 to 2, and a power of two."""
    bits, (digits, bias) = _recast(x), _format(x)
    twos = _recast((bits >> digits) | ((bias + digits) << digits)) - (2.0**digits + bias)
    return _recast((bits & (2**digits - 1)) | (bias << digits)), twos


@formula
def log(x: Lanes) -> Lanes:
    """For a positive, finite x that has not underflowed."""
    fraction, twos = split_exponent(x)
    is_high = fraction > math.sqrt(2.0)
    fraction = where(is_high, 0.5 * fraction, fraction)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = _polynomial(ratio * ratio, [2.0 / k for k in range(1, 25, 2)], 0.03, 3 if x.bits == 32 else 9)
    return where(is_high, twos + 1.0, twos) * LOG_2 + ratio * series


@formula
def mills_ratio(x: Lanes) -> Lanes:
    """The normal upper tail over the density, for x >= 0; good to 4e-7 or 1e-12."""
    u = 4.0 / (x + 4.0)
    return u * _polynomial(2.0 * u - 1.0, _MILLS_SERIES, 1.0, 9 if x.bits == 32 else 18)
