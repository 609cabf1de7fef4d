"""Portable SIMD values for kernels.

A *vector* is a fixed number of *lanes* of one number type, of any total size; LLVM splits it over the registers that
the processor has. `load` and `splat` make one, and their lane count must be a constant. Arithmetic operators work lane
by lane, and wrap on overflow. The right operand may be a single number, but the left one must be a vector.

`zip_low`, `zip_high`, `widen` and `pack` work within each 16-byte *part* of their operands, as AVX2, AVX-512 and Neon
all do. Packing undoes zipping, so code that uses them as a pair never sees the parts.

Everything here is an instruction, which `instruction.py` explains: an outer function gets its arguments' types, and its
`emit` gets their values. A few name x86 instructions that LLVM would not find by itself, and have a portable form too.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pixfeed.native.instruction import I8, I32, I64, call, cast_number, define, instruction
from pixfeed.native.memory import element_of
from pixfeed.native.vector_code import (
    PART_BITS,
    emit_broadcast,
    emit_clamp,
    emit_fence,
    emit_halves,
    emit_join,
    emit_shuffle,
    emit_where_less,
    emit_x86,
    emit_zip,
    has_feature,
)
from pixfeed.native.vector_code import VectorType as VectorType

Vector: TypeAlias = Any  # for annotations

REGISTER_BYTES = 64 if has_feature("avx512bw") else 32  # for kernels in which wider vectors would spill
HAS_LOOK_UP = has_feature("avx2")  # whether `look_up` and `pick_bytes` work
WINDOW = 64 if has_feature("avx512vbmi") else 16  # the bytes that `look_up` can pick from at once


# Operators.


def _define_operator(python_operator: Any, signed: str, unsigned: str, floating: str) -> None:
    """Give vectors an operator, by the names of the builder's methods for each kind of lane."""

    def rule(left: Any, right: Any) -> Any:
        if isinstance(right, VectorType) and right != left:
            return None
        if isinstance(left.element, types.Float):
            method = floating
        elif left.element.signed:
            method = signed
        else:
            method = unsigned

        def emit(builder: Any, left_value: Any, right_value: Any) -> Any:
            return getattr(builder, method)(left_value, emit_broadcast(builder, right_value, right, left))

        return left, emit

    define(python_operator, rule, (VectorType, VectorType), (VectorType, types.Number))


_define_operator(operator.add, "add", "add", "fadd")
_define_operator(operator.iadd, "add", "add", "fadd")
_define_operator(operator.sub, "sub", "sub", "fsub")
_define_operator(operator.mul, "mul", "mul", "fmul")
_define_operator(operator.truediv, "", "", "fdiv")
_define_operator(operator.and_, "and_", "and_", "")
_define_operator(operator.or_, "or_", "or_", "")
_define_operator(operator.ior, "or_", "or_", "")
_define_operator(operator.xor, "xor", "xor", "")
_define_operator(operator.lshift, "shl", "shl", "")
_define_operator(operator.rshift, "ashr", "lshr", "")


# Making vectors, and storing them.


@instruction
def load(pointer: Any, lanes: Any) -> Any:
    """A vector of the `lanes` elements at a pointer, which need not be aligned."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = VectorType(pointer.element, lanes.literal_value)

    def emit(builder: Any, pointer: Any, _: Any) -> Any:
        return builder.load(builder.bitcast(pointer, result.llvm.as_pointer()), align=1)

    return result, emit


@instruction
def store(pointer: Any, vector: Any) -> Any:
    """Write the vector's bytes, whatever the pointer's type."""

    def emit(builder: Any, pointer: Any, vector: Any) -> None:
        builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)

    return types.void, emit


@instruction
def stream(pointer: Any, vector: Any) -> Any:
    """As `store`, but past the caches. The address must be a multiple of 64."""

    def emit(builder: Any, pointer: Any, vector: Any) -> None:
        stored = builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=64)
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void, emit


@instruction
def splat(value: Any, like: Any, lanes: Any) -> Any:
    """A vector with a number in every lane. `like` is a NumPy number type, or a pointer or vector that has one."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = VectorType(element_of(like), lanes.literal_value)
    return result, lambda builder, number, *_: emit_broadcast(builder, number, value, result)


@instruction
def ramp(like: Any, lanes: Any) -> Any:
    """The vector 0, 1, 2 and so on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = VectorType(element_of(like), lanes.literal_value)
    return result, lambda *_: result.llvm(list(range(result.lanes)))


@instruction
def lane(vector: Any, index: Any) -> Any:
    """One lane of an integer vector."""
    element = vector.element

    def emit(builder: Any, vector: Any, index: Any) -> Any:
        return cast_number(builder, builder.extract_element(vector, index), element, types.int64)

    return types.int64, emit


# Changing the lanes' type.


@instruction
def convert(vector: Any, like: Any) -> Any:
    """Each lane in another type. Values must fit it; fractions are cut off."""
    result = VectorType(element_of(like), vector.lanes)

    def emit(builder: Any, value: Any, _: Any) -> Any:
        if (vector.element, result.element) != (types.float32, types.uint8):
            return cast_number(builder, value, vector.element, result.element)
        # Processors narrow by clamping, so a clamp that changes nothing saves LLVM from masking the lanes first.
        whole = builder.fptosi(value, ir.VectorType(I32, vector.lanes))
        low, high = (whole.type([limit] * vector.lanes) for limit in (0, 255))
        return builder.trunc(emit_clamp(builder, whole, low, high), result.llvm)

    return result, emit


@instruction
def reinterpret(vector: Any, like: Any) -> Any:
    """The same bytes, as lanes of another type."""
    element = element_of(like)
    result = VectorType(element, vector.lanes * vector.element.bitwidth // element.bitwidth)
    return result, lambda builder, value, _: builder.bitcast(value, result.llvm)


@instruction
def pack(first: Any, second: Any) -> Any:
    """Narrow two vectors into one, clamping their values: int32 to int16, or int16 to uint8."""
    lanes = first.lanes
    part_lanes = PART_BITS // first.element.bitwidth
    if first.element == types.int32:
        result = VectorType(types.int16, 2 * lanes)
        x86_name = "packssdw"
        limits = -32768, 32767
    else:
        result = VectorType(types.uint8, 2 * lanes)
        x86_name = "packuswb"
        limits = 0, 255

    def emit(builder: Any, first: Any, second: Any) -> Any:
        if has_feature("avx2"):
            return emit_x86(builder, x86_name, x86_name, result, first, second)
        order: list[int] = []
        for start in range(0, lanes, part_lanes):  # a part of the first, and then that part of the second
            order += range(start, start + part_lanes)
            order += range(lanes + start, lanes + start + part_lanes)
        both = emit_shuffle(builder, first, second, order)
        low, high = (both.type([limit] * result.lanes) for limit in limits)
        return builder.trunc(emit_clamp(builder, both, low, high), result.llvm)

    return result, emit


@instruction
def widen(vector: Any) -> Any:
    """The two vectors that `pack` would make this one from. Lanes must not be negative."""
    wide = VectorType(types.int16 if vector.element == types.uint8 else types.int32, vector.lanes // 2)

    def emit(builder: Any, vector: Any) -> Any:
        zeros = vector.type(None)
        both = [builder.bitcast(emit_zip(builder, vector, zeros, half), wide.llvm) for half in (0, 1)]
        return cgutils.pack_array(builder, both)

    return types.UniTuple(wide, 2), emit


# Arithmetic that has no operator.


@instruction
def clamp(vector: Any, low: Any, high: Any) -> Any:
    """Limit signed or float lanes to a range, whose ends are numbers or vectors. NaN becomes `low`."""

    def emit(builder: Any, value: Any, low_value: Any, high_value: Any) -> Any:
        lows = emit_broadcast(builder, low_value, low, vector)
        if isinstance(vector.element, types.Float) and isinstance(low, types.Integer):
            lows = emit_fence(builder, lows)  # or LLVM would make a bound of 0 into a comparison and a mask
        highs = emit_broadcast(builder, high_value, high, vector)
        return emit_clamp(builder, value, lows, highs)

    return vector, emit


@instruction
def where_less(vector: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """For float or unsigned lanes: `then` where `vector < bound`, and `otherwise` elsewhere."""

    def emit(builder: Any, value: Any, bound_value: Any, then_value: Any, otherwise_value: Any) -> Any:
        bounds = emit_broadcast(builder, bound_value, bound, vector)
        return emit_where_less(builder, value, bounds, then_value, otherwise_value)

    return then, emit


@instruction
def minimum(first: Any, second: Any) -> Any:
    """The lesser of each two float lanes."""
    return first, lambda builder, first, second: emit_where_less(builder, first, second, first, second)


@instruction
def maximum(first: Any, second: Any) -> Any:
    """The greater of each two float lanes."""
    return first, lambda builder, first, second: emit_where_less(builder, second, first, first, second)


@instruction
def floored(vector: Any) -> Any:
    """Round down float64 lanes, which must be from 0 to 2**31."""

    def emit(builder: Any, value: Any) -> Any:
        if has_feature("avx2"):
            return call(builder, f"llvm.floor.v{vector.lanes}f64", value.type, value)
        return builder.sitofp(builder.fptosi(value, ir.VectorType(I32, vector.lanes)), value.type)

    return vector, emit


@instruction
def square_root(vector: Any) -> Any:
    """The square roots of float32 lanes."""
    return vector, lambda builder, value: call(builder, f"llvm.sqrt.v{vector.lanes}f32", value.type, value)


@instruction
def absolute(vector: Any) -> Any:
    """The magnitudes of signed integer lanes."""

    def emit(builder: Any, value: Any) -> Any:
        zeros = value.type(None)
        return builder.select(builder.icmp_signed("<", value, zeros), builder.sub(zeros, value), value)

    return vector, emit


@instruction
def matches(vector: Any, wanted: Any) -> Any:
    """An integer whose bit i says whether lane i equals `wanted`."""

    def emit(builder: Any, value: Any, wanted_value: Any) -> Any:
        is_equal = builder.icmp_signed("==", value, emit_broadcast(builder, wanted_value, wanted, vector))
        return builder.zext(builder.bitcast(is_equal, ir.IntType(vector.lanes)), I64)

    return types.int64, emit


@instruction
def multiply_high(vector: Any, factor: Any) -> Any:
    """`(vector * factor) >> 16` for int16 lanes, without overflow."""
    wide = VectorType(types.int32, vector.lanes).llvm

    def emit(builder: Any, value: Any, factor_value: Any) -> Any:
        wide_values = builder.sext(value, wide)
        wide_factors = builder.sext(emit_broadcast(builder, factor_value, factor, vector), wide)
        products = builder.mul(wide_values, wide_factors)
        return builder.trunc(builder.ashr(products, wide([16] * vector.lanes)), value.type)

    return vector, emit


@instruction
def dot_pairs(vector: Any, *weights: Any) -> Any:
    """From 16 or 32 int16 lanes, the int32 sums `vector[2 * i] * even + vector[2 * i + 1] * odd`.

    The weights `even` and `odd` are two numbers, or the low and high halves of one int32, or a vector with a pair of
    its own for each pair.
    """
    result = VectorType(types.int32, vector.lanes // 2)

    def emit(builder: Any, value: Any, factors: Any, odd: Any = None) -> Any:
        if odd is not None:  # two numbers become one int32
            factors = builder.or_(builder.and_(factors, I64(0xFFFF)), builder.shl(odd, I64(16)))
        if factors.type != value.type:  # one int32 becomes a vector
            factors = builder.bitcast(emit_broadcast(builder, factors, types.int64, result), value.type)
        if has_feature("avx2"):
            return emit_x86(builder, "pmadd.wd", "pmaddw.d", result, value, factors)
        wide = ir.VectorType(I32, vector.lanes)
        products = builder.mul(builder.sext(value, wide), builder.sext(factors, wide))
        even_products = emit_shuffle(builder, products, products, range(0, vector.lanes, 2))
        odd_products = emit_shuffle(builder, products, products, range(1, vector.lanes, 2))
        return builder.add(even_products, odd_products)

    return result, emit


# Moving lanes about.


@instruction
def fenced(vector: Any) -> Any:
    """The same vector. LLVM cannot merge the moves before it with those after it, which often makes two into three."""
    return vector, emit_fence


@instruction
def zip_low(first: Any, second: Any) -> Any:
    """Lanes from the two vectors in turn, out of the first half of each part."""
    return first, lambda builder, first, second: emit_zip(builder, first, second, 0)


@instruction
def zip_high(first: Any, second: Any) -> Any:
    """Lanes from the two vectors in turn, out of the second half of each part."""
    return first, lambda builder, first, second: emit_zip(builder, first, second, 1)


@instruction
def joined(first: Any, second: Any) -> Any:
    """Two vectors of one type, laid end to end."""
    return VectorType(first.element, 2 * first.lanes), emit_join


@instruction
def halves(vector: Any) -> Any:
    """The two vectors that `joined` would make this one from."""
    half = VectorType(vector.element, vector.lanes // 2)
    return types.UniTuple(half, 2), lambda builder, vector: cgutils.pack_array(builder, emit_halves(builder, vector))


def shuffler(order: Iterable[int]) -> Callable[..., Vector]:
    """Make an instruction that picks the lanes with these numbers from one vector, or from two laid end to end."""
    indices = list(order)

    def emit(builder: Any, *vectors: Any) -> Any:
        return emit_shuffle(builder, vectors[0], vectors[-1], indices)

    def rule(*vectors: Any) -> Any:
        return VectorType(vectors[0].element, len(indices)), emit

    return instruction(rule)


@instruction
def look_up(data: Any, starts: Any, picks: Any) -> Any:
    """A byte of `data` for each of a register's int16 lanes, chosen while the kernel runs.

    The lanes are divided among `REGISTER_BYTES // WINDOW` windows. Window i is the `WINDOW` bytes at
    `data + starts[i]`, where `starts` points at int32. A lane of `picks` has a place in its own window as its low byte,
    and must have 128 as its high byte. Without `HAS_LOOK_UP`, this stops the process.
    """
    result = picks
    window_type = ir.VectorType(I8, WINDOW)
    all_bytes = VectorType(types.uint8, REGISTER_BYTES)

    def emit(builder: Any, data: Any, starts: Any, picks: Any) -> Any:
        starts = builder.bitcast(starts, I32.as_pointer())
        addresses = []
        for number in range(REGISTER_BYTES // WINDOW):
            start = builder.load(builder.gep(starts, [I64(number)]))
            addresses.append(builder.gep(data, [start]))
        windows = [builder.load(builder.bitcast(address, window_type.as_pointer()), align=1) for address in addresses]
        while len(windows) > 1:
            windows = [emit_join(builder, *pair) for pair in zip(windows[::2], windows[1::2], strict=True)]
        places = builder.bitcast(picks, all_bytes.llvm)

        if WINDOW == 64:
            found = call(builder, "llvm.x86.avx512.permvar.qi.512", all_bytes.llvm, windows[0], places)
            return builder.and_(builder.bitcast(found, result.llvm), result.llvm([255] * 32))
        if HAS_LOOK_UP:  # this one gives zero for a pick of 128
            found = emit_x86(builder, "pshuf.b", "pshuf.b", all_bytes, windows[0], places)
            return builder.bitcast(found, result.llvm)
        call(builder, "llvm.trap", ir.VoidType())
        return picks

    return result, emit


@instruction
def pick_bytes(vector: Any, picks: Any) -> Any:
    """For each of 32 or 64 `picks`: the byte of its own part that its low four bits name, or 0 if its top bit is set.

    Without `HAS_LOOK_UP`, this stops the process.
    """

    def emit(builder: Any, value: Any, pick_values: Any) -> Any:
        if HAS_LOOK_UP:
            return emit_x86(builder, "pshuf.b", "pshuf.b", vector, value, pick_values)
        call(builder, "llvm.trap", ir.VoidType())
        return value

    return vector, emit


@instruction
def transpose_tile(target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> Any:
    """Copy a tile of the source that is 16 bytes wide, and twice as many elements high, with its axes swapped."""
    element_bytes = source.stride
    width = 16 // element_bytes
    row_type = VectorType(source.element, width).llvm

    def row_address(builder: Any, start: Any, pitch: Any, number: int, vector_type: Any) -> Any:
        offset = builder.mul(pitch, I64(number * element_bytes))
        return builder.bitcast(builder.gep(start, [offset]), vector_type.as_pointer())

    def emit(builder: Any, target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> None:
        rows = []
        for number in range(2 * width):
            rows.append(builder.load(row_address(builder, source, source_pitch, number, row_type), align=1))

        # The tile is two squares, which go side by side in the two parts of each vector. Zipping the first half of a
        # square's rows with the second half, once for each bit of its width, transposes it.
        vectors = [
            emit_fence(builder, emit_join(builder, rows[number], rows[number + width])) for number in range(width)
        ]
        for _ in range(width.bit_length() - 1):
            pairs = zip(vectors[: width // 2], vectors[width // 2 :], strict=True)
            vectors = [
                emit_fence(builder, emit_zip(builder, upper, lower, half)) for upper, lower in pairs for half in (0, 1)
            ]
        for number, vector in enumerate(vectors):
            builder.store(vector, row_address(builder, target, target_pitch, number, vector.type), align=1)

    return types.void, emit
