"""Vector arithmetic for Numba kernels: `WIDTH` floats, single or double, computed on at once.

Lanes mix with scalars in `+ - * /` and comparisons; a comparison gives a mask for `where` and `any_of`.
A `formula` is a Python function that runs while a kernel compiles, and leaves its arithmetic there as
vector instructions. It serves both precisions, its Python loops are unrolled, and it costs far less to
compile than a Numba function.

Within a formula, arrays are indexed flat, and a float read from one fills every lane. Arithmetic takes the
precision of its left side. Loops whose length is known only in the kernel use `span`, and a choice uses
`where`, never `if`. Loads and stores are unchecked.
"""

# Within a formula, arrays and numbers are stand-ins with methods of their own.
# mypy: disable-error-code="attr-defined"

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, get_args

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from agnz.core.arrays import Floats, Ints

# One register of singles. On AVX2, sixteen lanes would spill from the registers and take a fifth longer.
WIDTH = (
    16
    if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
    else 8
)
FORMULAS: set[Callable[..., Any]] = set()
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
        operands = [self.code, self.operand(other)][:: -1 if reflected else 1]
        if self.is_float:
            return self.new(getattr(self.builder, "f" + instruction)(*operands, flags=["contract"]))
        return self.new(getattr(self.builder, instruction)(*operands))

    return emit


def _comparison(relation: str) -> Callable[..., Any]:
    def emit(self: _Value, other: Any) -> _Value:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.new(compare(relation, self.code, self.operand(other)))

    return emit


def _declared(builder: Any, name: str, signature: Any) -> Any:
    return builder.module.globals.get(name) or ir.Function(builder.module, signature, name)


def _spread(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, width)(None))


class _Value:
    """Lanes, a mask, a number or an array's address, as a formula sees it."""

    def __init__(self, builder: Any, code: Any, element: Any = None, shape: Sequence[Any] = ()) -> None:
        self.builder, self.code, self.shape = builder, code, shape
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
            floats = builder.fpext if other.bits < self.bits else builder.fptrunc
            conversions = [[builder.trunc, builder.sitofp], [builder.fptoui, floats]]
            code = conversions[other.is_float][self.is_float](code, vector if is_vector else self.element)
        return self.new(code if is_vector or is_index else _spread(builder, code, WIDTH))

    def operand(self, other: Any) -> Any:
        is_alike = isinstance(other, _Value) and other.code.type == self.code.type
        return (other if is_alike else self.matching(other)).code

    def call(self, name: str) -> _Value:
        """One of LLVM's own functions, of each lane."""
        signature = ir.FunctionType(self.code.type, [self.code.type])
        function = _declared(self.builder, f"llvm.{name}.v{WIDTH}f{self.bits}", signature)
        return self.new(self.builder.call(function, [self.code]))

    def address(self, offset: Any, kind: Any) -> Any:
        index = offset.code if isinstance(offset, _Value) else _INDEX(offset)
        pointer = self.builder.gep(self.code, [index], inbounds=True, source_etype=self.element)
        return self.builder.bitcast(pointer, kind.as_pointer())

    def beyond(self, offset: Any) -> _Value:
        """The flattened array from `offset` on."""
        return _Value(self.builder, self.address(offset, self.element), self.element)

    def __getitem__(self, offset: Any) -> _Value:
        """An element of the flattened array: an index, or a float across the lanes."""
        item = self.builder.load(self.address(offset, self.element), typ=self.element)
        return self.matching(self.new(item)) if self.is_float else self.new(self.builder.zext(item, _INDEX))

    def __setitem__(self, offset: Any, value: Any) -> None:
        """Store a number, or the first of some lanes."""
        item = self.builder.extract_element(self.matching(value).code, _LANE(0))
        self.builder.store(item, self.address(offset, self.element))

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value that is known only in the kernel; use where()")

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
                array = context.make_array(kind)(context, builder, code)
                shape = [_Value(builder, builder.extract_value(array.shape, k)) for k in range(kind.ndim)]
                return _Value(builder, array.data, context.get_data_type(kind.dtype), shape)
            if isinstance(kind, types.BaseNamedTuple):
                fields = (wrapped(builder.extract_value(code, k), part) for k, part in enumerate(kind.types))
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
    """Lanes and floats have the precision of the first argument that holds either, or else double."""
    if parts := get_args(annotation):
        return types.Tuple([_result_type(part, arguments) for part in parts])
    if annotation not in (Lanes, float):
        return {Mask: _VectorType(1), bool: types.boolean, int: types.int64, None: types.void}[annotation]
    kinds = [kind.dtype if isinstance(kind, types.Array) else kind for kind in arguments]
    sizes = [kind.bitwidth for kind in kinds if isinstance(kind, _VectorType | types.Float)]
    bits = next((size for size in sizes if size > 1), 64)
    return _VectorType(bits) if annotation is Lanes else types.Float(f"float{bits}")


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which takes lanes, numbers, C-ordered arrays or named tuples of them."""
    result, count = function.__annotations__["return"], function.__code__.co_argcount

    @wraps(function)
    def typer(*arguments: Any) -> Any:
        return _result_type(result, arguments)

    FORMULAS.add(function)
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


def repeat_while(condition: Callable[[], Any], builder: Any) -> Iterator[None]:
    """`for _ in repeat_while(...)` is a `while` loop in the kernel."""
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, after)
    builder.position_at_end(body)
    yield
    # These loops are short: unrolling them would only slow both the compiler and the kernel.
    rolled = builder.module.add_metadata([ir.MetaDataString(builder.module, "llvm.loop.disable_nonforced")])
    loop = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    loop.operands = (loop, rolled)
    builder.branch(test).set_metadata("llvm.loop", loop)
    builder.position_at_end(after)


def span(start: Any, stop: Any) -> Iterator[Any]:
    """`range`: unrolled if both ends are Python's integers, or else a loop in the kernel."""
    known = next((end for end in (start, stop) if isinstance(end, _Value)), None)
    if known is None:
        yield from range(start, stop)
        return
    index = Variable(known, start)
    for _ in repeat_while(lambda: index.value < stop, known.builder):
        yield index.value
        index.value += 1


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
    """Lanes, or an index, whose `value` may change within a `span`. `like` gives the type."""

    def __init__(self, like: Any, value: Any) -> None:
        self._like, self._kind = like, like.matching(value).code.type
        with like.builder.goto_entry_block():
            self._place = like.builder.alloca(self._kind)
        self.value = value

    @property
    def value(self) -> Lanes:
        return self._like.new(self._like.builder.load(self._place, typ=self._kind))

    @value.setter
    def value(self, value: Any) -> None:
        self._like.builder.store(self._like.matching(value).code, self._place)


def rows_of(array: Any, rows: Sequence[int]) -> list[Any]:
    """Some rows of a 2-D array, within a formula."""
    return [array.beyond(array.shape[1] * row) for row in rows]


class Slots:
    """An array from slot `first` onwards, indexed by whole lanes."""

    def __init__(self, array: Any, first: Any = 0) -> None:
        self._array = array.beyond(first * WIDTH)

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
def load_until(array: Floats, offset: int, stop: Any) -> Lanes:
    """`load`, with zeros from `stop` on. The array may end there."""
    vector, builder = ir.VectorType(array.element, WIDTH), array.builder
    numbers = array.new(ir.VectorType(_LANE, WIDTH)(list(range(WIDTH))))
    is_wanted = numbers < array.new(builder.trunc((stop - offset).code, _LANE))
    given = [array.address(offset, vector), _LANE(array.bits // 8), is_wanted.code, vector(None)]
    signature = ir.FunctionType(vector, [argument.type for argument in given])
    function = _declared(builder, f"llvm.masked.load.v{WIDTH}f{array.bits}.p0", signature)
    return array.new(builder.call(function, given))


def _chosen_lanes(mask: Mask, count: Variable) -> Iterator[tuple[int, Any]]:
    """For each eight lanes: the first, and the places of those in `mask`, by which `count` then grows."""
    builder, byte = mask.builder, ir.IntType(8)
    if (lookup := builder.module.globals.get("lanes_in_byte")) is None:
        lanes = [sorted(range(8), key=lambda lane: not bits >> lane & 1) for bits in range(256)]
        lookup = ir.GlobalVariable(builder.module, ir.ArrayType(byte, 256 * 8), "lanes_in_byte")
        lookup.initializer = lookup.value_type(bytearray(lane for row in lanes for lane in row))
        lookup.linkage, lookup.global_constant = "private", True
    rows, eight = _Value(builder, builder.bitcast(lookup, byte.as_pointer()), byte), ir.VectorType(byte, 8)
    bits = mask.new(builder.zext(builder.bitcast(mask.code, ir.IntType(WIDTH)), _INDEX))
    count_bits = _declared(builder, "llvm.ctpop.i64", ir.FunctionType(_INDEX, [_INDEX]))
    for first in range(0, WIDTH, 8):
        own = (bits >> first) & 255
        places = builder.load(rows.address(own * 8, eight), align=1, typ=eight)
        yield first, builder.zext(places, ir.VectorType(_LANE, 8))
        count.value += mask.new(builder.call(count_bits, [own.code]))


def append_places(count: Variable, mask: Mask, places: Ints, offset: Any) -> None:
    """Within a formula, append `offset` + the number of each lane in `mask` to a list of `count` int32.

    This and `append_lanes` take no branch, and write up to `WIDTH` entries beyond the end.
    """
    for first, chosen in _chosen_lanes(mask, count):
        found = mask.builder.add(
            chosen, _spread(mask.builder, mask.builder.trunc((offset + first).code, _LANE), 8)
        )
        mask.builder.store(found, places.address(count.value, found.type), align=4)


def append_lanes(count: Variable, mask: Mask, columns: Sequence[tuple[Any, Lanes]]) -> None:
    """Within a formula, append the lanes in `mask` to each (array, lanes) pair's list of `count`."""
    builder = mask.builder
    for first, chosen in _chosen_lanes(mask, count):
        places = [builder.extract_element(chosen, _LANE(k)) for k in range(8)]
        for array, lanes in columns:
            packed = source = _shuffled(lanes, lanes, list(range(first, first + 8))).code
            for k, place in enumerate(places):  # LLVM makes one permutation of these.
                packed = builder.insert_element(packed, builder.extract_element(source, place), _LANE(k))
            if not array.is_float:
                packed = builder.fptoui(packed, ir.VectorType(array.element, 8))
            builder.store(packed, array.address(count.value, packed.type), align=1)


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


@formula
def count_blocks(count: int) -> int:
    """How many lots of `WIDTH` hold `count` values."""
    return (count + (WIDTH - 1)) >> (WIDTH.bit_length() - 1)


# Arithmetic.


@formula
def full(like: Any, value: Any) -> Lanes:
    """A number or lanes, in the precision of the lanes or array `like`."""
    return like.matching(value)


@formula
def lane_numbers(like: Any) -> Lanes:
    """0, 1, 2 and so on."""
    return like.new(ir.VectorType(like.element, WIDTH)([float(lane) for lane in range(WIDTH)]))


@formula
def where(mask: Mask, x: Any, y: Any) -> Lanes:
    """One of `x` and `y` may be a number. Within a formula, all three may be of indices."""
    is_lanes = isinstance(x, _Value) and isinstance(x.code.type, ir.VectorType)
    like = x if is_lanes or not isinstance(y, _Value) else y
    return mask.new(mask.builder.select(mask.code, like.matching(x).code, like.matching(y).code))


@formula
def maximum(x: Lanes, y: Any) -> Lanes:
    """This and `minimum` keep a NaN in `x`."""
    return where(x < y, x.matching(y), x)


@formula
def minimum(x: Lanes, y: Any) -> Lanes:
    return where(x > y, x.matching(y), x)


@formula
def lesser(i: int, j: int) -> int:
    """`min` of two integers, which Numba is slow to compile."""
    return minimum(i, j)


@formula
def clip(x: float, lo: float, hi: float) -> float:
    """For one number."""
    return first(minimum(maximum(full(x, x), lo), hi))


@formula
def absolute(x: Lanes) -> Lanes:
    return x.call("fabs")


@formula
def sqrt(x: Lanes) -> Lanes:
    return x.call("sqrt")


def _shuffled(x: Lanes, y: Lanes, picks: list[int]) -> Lanes:
    return x.new(x.builder.shuffle_vector(x.code, y.code, ir.VectorType(_LANE, len(picks))(picks)))


def doubled(x: Lanes) -> list[Lanes]:
    """Each lane twice over, within a formula."""
    return [_shuffled(x, x, [(first + k) // 2 for k in range(WIDTH)]) for first in (0, WIDTH)]


def _fold(x: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Any:
    """Reduce by halves, in a fixed order."""
    for half in (WIDTH >> k for k in range(1, WIDTH.bit_length())):
        x = combine(x, _shuffled(x, x, [k ^ half for k in range(WIDTH)]))
    return first(x)


@formula
def first(x: Lanes) -> float:
    return x.new(x.builder.extract_element(x.code, _LANE(0)))


@formula
def total(x: Lanes) -> float:
    return _fold(x, operator.add)


def totals(parts: Sequence[Lanes]) -> Lanes:
    """`total(parts[k])` in lane k, within a formula, at little more than the cost of one."""
    groups, size = [*parts], 1
    while size < WIDTH:
        picks = [[k + WIDTH - size if k & size else k for k in range(WIDTH)]]
        picks.append([k + WIDTH if k & size else k + size for k in range(WIDTH)])
        pairs = zip(groups[::2], [*groups[1::2], groups[-1]], strict=False)
        groups, size = [_shuffled(x, y, picks[0]) + _shuffled(x, y, picks[1]) for x, y in pairs], 2 * size
    return groups[0]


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
_ROOT_2 = 1.4140625  # Near enough, and exact in single precision.
_LOG_2_IN_PARTS = (0.693359375, -2.1219444005469058e-04)  # Whole multiples of the first are exact.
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
    terms = fit.convert(kind=power).coef.tolist()
    # Estrin's scheme, whose steps wait for one another far less than Horner's.
    while len(terms) > 1:
        pairs = [x * odd + even for even, odd in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _format(x: Lanes) -> tuple[int, int]:
    """The bits in the fraction of a float, and the bias of its exponent."""
    return (23, 127) if x.bits == 32 else (52, 1023)


def _recast(x: Lanes) -> Lanes:
    """The same bits as integers, or as floats again."""
    element = ir.IntType(x.bits) if x.is_float else _FLOATS[x.bits]
    return x.new(x.builder.bitcast(x.code, ir.VectorType(element, WIDTH)))


def _exp(x: Lanes, log_2: Sequence[float], degree: int) -> Lanes:
    digits, _ = _format(x)
    # Adding so large a number rounds to a whole one, and leaves it in the low bits.
    rounded = x * (1.0 / LOG_2) + 1.5 * 2.0**digits
    twos = rounded - 1.5 * 2.0**digits
    for part in log_2:
        x -= twos * part
    return _recast(_recast(_polynomial(x, _EXP_SERIES, 0.5 * LOG_2, degree)) + (_recast(rounded) << digits))


@formula
def exp(x: Lanes) -> Lanes:
    """Good to 2e-7 for singles under 85, and 1e-14 for doubles under 700; 0 as far below, and at NaN."""
    limit, degree = (85.0, 5) if x.bits == 32 else (700.0, 11)
    return where(x >= -limit, _exp(x, _LOG_2_IN_PARTS, degree), 0.0)


@formula
def rough_exp(x: Lanes) -> Lanes:
    """Good to 1e-5, in half the time, for |x| < 85. Beyond that it is anything, even NaN."""
    return _exp(x, [LOG_2], 4)


@formula
def split_exponent(x: Lanes) -> tuple[Lanes, Lanes]:
    """A positive x as a fraction from 1 to 2, and a power of two."""
    bits, (digits, bias) = _recast(x), _format(x)
    twos = _recast((bits >> digits) | ((bias + digits) << digits)) - (2.0**digits + bias)
    return _recast((bits & (2**digits - 1)) | (bias << digits)), twos


@formula
def log_of_fraction(x: Lanes) -> Lanes:
    """For x from 1 to 2."""
    ratio = (x - _ROOT_2) / (x + _ROOT_2)
    series = _polynomial(ratio * ratio, [2.0 / k for k in range(1, 25, 2)], 0.03, 3 if x.bits == 32 else 9)
    return ratio * series + math.log(_ROOT_2)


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
    """The normal upper tail over the density, for x >= 0; good to 1e-6 or 1e-12."""
    u = 4.0 / (x + 4.0)
    return u * _polynomial(2.0 * u - 1.0, _MILLS_SERIES, 1.0, 9 if x.bits == 32 else 18)
