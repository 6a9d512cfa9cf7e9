"""A register of float64 lanes as a Numba type.

Kernels that name their vectors keep accumulators in registers and run short loops without set-up, which the
automatic vectoriser cannot promise. Vectors support + - * / < <= > >= == != & | and abs, with each other and with
scalars; `a * b + c` fuses. Loads and stores are unchecked and need LANES contiguous values.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ellipsa.kernels.cpu.jit import CPU_FEATURES

Vector: TypeAlias = Any

LANES = 8 if "+avx512f" in CPU_FEATURES else 4

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


def _register(name: str, representation: ir.Type) -> Any:
    kind: Any = type(name, (types.Type,), {"__module__": __name__})
    register_model(kind)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, representation))
    globals()[name] = kind  # Numba pickles types by name
    return kind(name)


_vector = _register("VectorType", _DOUBLES)
_mask = _register("MaskType", ir.VectorType(ir.IntType(1), LANES))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind in (_vector, _mask):
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ir.Constant(_DOUBLES, ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, LANES), [0] * LANES))


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that hands `emit` the builder and the arguments, scalars among them copied to every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widened(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    return generate


def _lanewise(arity: int, emit: Callable[..., Any], result: Any = _vector) -> Any:
    generate = _generator(emit)
    typers = (
        lambda _, a: (result(a), generate),
        lambda _, a, b: (result(a, b), generate),
        lambda _, a, b, c: (result(a, b, c), generate),
    )
    return intrinsic(typers[arity - 1])


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), values)

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        pairs = [(values[1], index_kind)]
    indices = [context.cast(builder, value, each, types.intp) for value, each in pairs]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, indices, wraparound=False)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The LANES values of a C-ordered array that start at `index`, an integer or a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), _DOUBLES.as_pointer())
        return builder.load(pointer, align=8, typ=_DOUBLES)

    return _vector(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), _DOUBLES.as_pointer())
        builder.store(_widened(context, builder, values[2], signature.args[2]), pointer, align=8)

    return types.void(array, index, vector), generate


def _masked(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{LANES}f64.p0"), values
    )


@intrinsic
def load_some(_: Any, array: Any, index: Any, mask: Any) -> Any:
    """Like `load`, with 0 in the lanes outside the mask, whose memory is not touched."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature, values)
        return _masked(builder, "load", _DOUBLES, pointer, _INDEX(8), values[2], ir.Constant(_DOUBLES, None))

    return _vector(array, index, mask), generate


@intrinsic
def store_some(_: Any, array: Any, index: Any, vector: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature, values)
        _masked(builder, "store", ir.VoidType(), values[2], pointer, _INDEX(8), values[3])

    return types.void(array, index, vector, mask), generate


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` without the test for a negative index, which costs more than the read in an inner loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return array.dtype(array, index), generate


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, likewise."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        converted = context.cast(builder, values[2], signature.args[2], array.dtype)
        builder.store(converted, _address(context, builder, signature, values))

    return types.void(array, index, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing the cache line of `array[index]` in from memory. The index may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        read, second_level, data = _INDEX(0), _INDEX(2), _INDEX(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, read, second_level, data])

    return types.void(array, index), generate


@intrinsic
def copy_transposed(_: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """Copy the square of LANES by LANES values at source[index] to target[place], turning rows into columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def lines(first: int) -> list[Any]:
            corner = _address(context, builder, types.void(*signature.args[first:]), values[first:])
            array = context.make_array(signature.args[first])(context, builder, values[first])
            stride = builder.extract_value(array.strides, 0)
            offsets = (builder.mul(stride, stride.type(line)) for line in range(LANES))
            return [cgutils.pointer_add(builder, corner, offset, _DOUBLES.as_pointer()) for offset in offsets]

        vectors = [builder.load(pointer, align=8, typ=_DOUBLES) for pointer in lines(0)]
        for size in (1, 2, 4)[: LANES.bit_length() - 1]:  # swap the off-diagonal blocks of each size
            upper = [lane if not lane & size else LANES + lane - size for lane in range(LANES)]
            masks = [ir.Constant(ir.VectorType(_INDEX, LANES), [lane + by for lane in upper]) for by in (0, size)]
            vectors = [
                builder.shuffle_vector(vectors[line & ~size], vectors[line | size], masks[bool(line & size)])
                for line in range(LANES)
            ]
        for vector, pointer in zip(vectors, lines(2), strict=True):
            builder.store(vector, pointer, align=8)

    return types.void(source, index, target, place), generate


def _sum_of_lanes(builder: Any, vector: Any) -> Any:
    parts = [builder.extract_element(vector, _INDEX(lane)) for lane in range(LANES)]
    while len(parts) > 1:
        half = len(parts) // 2
        parts = [builder.fadd(a, b) for a, b in zip(parts[:half], parts[half:], strict=True)]
    return parts[0]


def _any_lane(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))


def _on_bits(instruction: str, operand: int) -> Any:
    constant = ir.Constant(_WORDS, [operand] * LANES)
    return _lanewise(1, lambda b, x: b.bitcast(getattr(b, instruction)(b.bitcast(x, _WORDS), constant), _DOUBLES))


splat = _lanewise(1, lambda builder, x: x)
fma = _lanewise(3, _llvm("fma"))  # a * b + c with one rounding, for error-free products
sqrt = _lanewise(1, _llvm("sqrt"))
floor = _lanewise(1, _llvm("floor"))
copysign = _lanewise(2, _llvm("copysign"))
where = _lanewise(3, lambda builder, mask, a, b: builder.select(mask, a, b))
# Where either is NaN these give the second, as the processor's own instructions do.
maximum = _lanewise(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
total = _lanewise(1, _sum_of_lanes, types.float64)
any_lane = _lanewise(1, _any_lane, types.boolean)

# Views of the IEEE 754 fields, from which exp and log are built.
low_bits_to_exponent = _on_bits("shl", 52)
exponent_to_low_bits = _on_bits("lshr", 52)
fraction_bits = _on_bits("and_", (1 << 52) - 1)
merge_bits = _lanewise(2, lambda b, x, y: b.bitcast(b.or_(b.bitcast(x, _WORDS), b.bitcast(y, _WORDS)), _DOUBLES))


def _define(symbol: Any, operands: list[tuple[Any, ...]], emit: Callable[..., Any], result: Any = _vector) -> None:
    """Teach Numba an operator. Lowering it directly compiles much faster than an overload would."""

    @type_callable(symbol)
    def _(context: Any) -> Any:
        if len(operands[0]) == 1:
            return lambda a: result if a == operands[0][0] else None
        return lambda a, b: result if operands[0][0] in (a, b) else None

    for kinds in operands:
        lower_builtin(symbol, *(type(kind) if kind in (_vector, _mask) else kind for kind in kinds))(_generator(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)


_MIXED = [(_vector, _vector), (_vector, types.Number), (types.Number, _vector)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _MIXED, _arithmetic(_instruction))
    _define(getattr(operator, "i" + _name), _MIXED, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _MIXED, _comparison(_sign), _mask)
_define(operator.and_, [(_mask, _mask)], lambda builder, a, b: builder.and_(a, b), _mask)
_define(operator.or_, [(_mask, _mask)], lambda builder, a, b: builder.or_(a, b), _mask)
_define(operator.neg, [(_vector,)], lambda builder, a: builder.fneg(a))
_define(abs, [(_vector,)], _llvm("fabs"))
