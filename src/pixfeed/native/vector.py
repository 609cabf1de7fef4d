"""Portable SIMD values. Arithmetic operators work lane by lane, wrap on overflow, and broadcast a scalar on the right.

`zip_low`, `zip_high` and `pack` work within each 16-byte part of their operands, as AVX2, AVX-512 and Neon all do.
Packing undoes zipping, so code that uses them as a pair never sees the parts.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from pixfeed.native.instruction import I32, I64, arriving, call, cast_number, define, instruction, llvm_type
from pixfeed.native.memory import element_of

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(llvm_type(self.element), self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def _has(feature: str) -> bool:
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


HAS_LOOK_UP, WINDOW = _has("avx2"), 64 if _has("avx512vbmi") else 16


def _shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    indices = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(indices))(indices))


def _halves(builder: Any, value: Any) -> list[Any]:
    half = value.type.count // 2
    return [_shuffle(builder, value, value, range(first, first + half)) for first in (0, half)]


def _x86(builder: Any, avx2: str, avx512: str, result: VectorType, first: Any, second: Any) -> Any:
    """An instruction on 32 or 64 bytes that LLVM would not find by itself."""
    if result.lanes * result.element.bitwidth == 256:
        return call(builder, f"llvm.x86.avx2.{avx2}", result.llvm, first, second)
    if _has("avx512bw"):
        return call(builder, f"llvm.x86.avx512.{avx512}.512", result.llvm, first, second)
    half, pairs = (
        VectorType(result.element, result.lanes // 2),
        zip(_halves(builder, first), _halves(builder, second), strict=True),
    )
    low, high = (_x86(builder, avx2, avx512, half, *pair) for pair in pairs)
    return _shuffle(builder, low, high, range(result.lanes))


def _spread(builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    one = builder.insert_element(vector.llvm(None), cast_number(builder, value, arriving(kind), vector.element), I32(0))
    return _shuffle(builder, one, one, [0] * vector.lanes)


def _arithmetic(signed: str, unsigned: str, real: str) -> Callable[..., Any]:
    def rule(left: Any, right: Any) -> Any:
        if isinstance(right, VectorType) and right != left:
            return None
        name = real if isinstance(left.element, types.Float) else signed if left.element.signed else unsigned
        return left, lambda b, u, v: getattr(b, name)(u, _spread(b, v, right, left))

    return rule


for _operators, _names in {
    (operator.add, operator.iadd): ("add", "add", "fadd"),
    (operator.sub,): ("sub", "sub", "fsub"),
    (operator.mul,): ("mul", "mul", "fmul"),
    (operator.truediv,): ("", "", "fdiv"),
    (operator.and_,): ("and_", "and_", ""),
    (operator.or_, operator.ior): ("or_", "or_", ""),
    (operator.xor,): ("xor", "xor", ""),
    (operator.lshift,): ("shl", "shl", ""),
    (operator.rshift,): ("ashr", "lshr", ""),
}.items():
    for _operator in _operators:
        define(_operator, _arithmetic(*_names), (VectorType, VectorType), (VectorType, types.Number))


@instruction
def load(pointer: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(pointer.element, lanes.literal_value)
    return vector, lambda b, at, _: b.load(b.bitcast(at, vector.llvm.as_pointer()), align=1)


@instruction
def store(pointer: Any, vector: Any) -> Any:
    """Write the vector's bytes, whatever the pointer's type."""
    return types.void, lambda b, at, v: b.store(v, b.bitcast(at, v.type.as_pointer()), align=1)


@instruction
def stream(pointer: Any, vector: Any) -> Any:
    """`store` at a multiple of 64 bytes, past the caches."""

    def emit(b: Any, at: Any, v: Any) -> None:
        stored = b.store(v, b.bitcast(at, v.type.as_pointer()), align=64)
        stored.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))

    return types.void, emit


@instruction
def splat(value: Any, like: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(element_of(like), lanes.literal_value)
    return vector, lambda b, v, *_: _spread(b, v, value, vector)


@instruction
def ramp(like: Any, lanes: Any) -> Any:
    """Each lane's own number."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(element_of(like), lanes.literal_value)
    return vector, lambda *_: vector.llvm(list(range(vector.lanes)))


@instruction
def lane(vector: Any, index: Any) -> Any:
    """One lane of an integer vector."""
    return types.int64, lambda b, v, i: cast_number(b, b.extract_element(v, i), vector.element, types.int64)


@instruction
def convert(vector: Any, like: Any) -> Any:
    """Each lane in another type. Values must fit it; fractions are cut off."""
    result = VectorType(element_of(like), vector.lanes)
    return result, lambda b, v, _: cast_number(b, v, vector.element, result.element)


@instruction
def reinterpret(vector: Any, like: Any) -> Any:
    """The same bytes as lanes of another type."""
    element = element_of(like)
    result = VectorType(element, vector.lanes * vector.element.bitwidth // element.bitwidth)
    return result, lambda b, v, _: b.bitcast(v, result.llvm)


def _clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    compare = builder.icmp_signed if isinstance(value.type.element, ir.IntType) else builder.fcmp_ordered
    value = builder.select(compare(">", value, low), value, low)
    return builder.select(compare("<", value, high), value, high)


@instruction
def clamp(vector: Any, low: Any, high: Any) -> Any:
    """Limit signed or float lanes to a range. NaN becomes `low`."""
    return vector, lambda b, v, lo, hi: _clamp(b, v, _spread(b, lo, low, vector), _spread(b, hi, high, vector))


def _where_less(builder: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.icmp_unsigned if isinstance(value.type.element, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare("<", value, bound), then, otherwise)


@instruction
def where_less(vector: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """For float or unsigned lanes: `then` where `vector < bound`, and `otherwise` elsewhere."""
    return then, lambda b, v, limit, yes, no: _where_less(b, v, _spread(b, limit, bound, vector), yes, no)


@instruction
def minimum(first: Any, second: Any) -> Any:
    """Of float lanes."""
    return first, lambda b, u, v: _where_less(b, u, v, u, v)


@instruction
def maximum(first: Any, second: Any) -> Any:
    """Of float lanes."""
    return first, lambda b, u, v: _where_less(b, v, u, u, v)


@instruction
def floored(vector: Any) -> Any:
    """Of float64 lanes from 0 to 2**31."""

    def emit(b: Any, v: Any) -> Any:
        if _has("avx2"):
            return call(b, f"llvm.floor.v{vector.lanes}f64", v.type, v)
        return b.sitofp(b.fptosi(v, ir.VectorType(I32, vector.lanes)), v.type)

    return vector, emit


@instruction
def square_root(vector: Any) -> Any:
    """Of float32 lanes."""
    return vector, lambda b, v: call(b, f"llvm.sqrt.v{vector.lanes}f32", v.type, v)


@instruction
def absolute(vector: Any) -> Any:
    """The magnitude of signed integer lanes."""
    return vector, lambda b, v: b.select(b.icmp_signed("<", v, v.type(None)), b.sub(v.type(None), v), v)


@instruction
def matches(vector: Any, value: Any) -> Any:
    """An integer whose bit i says whether lane i equals `value`."""

    def emit(b: Any, v: Any, x: Any) -> Any:
        equal = b.icmp_signed("==", v, _spread(b, x, value, vector))
        return b.zext(b.bitcast(equal, ir.IntType(vector.lanes)), I64)

    return types.int64, emit


@instruction
def multiply_high(vector: Any, factor: Any) -> Any:
    """`vector * factor >> 16` for int16 lanes, without overflow."""
    wide = VectorType(types.int32, vector.lanes).llvm

    def emit(b: Any, v: Any, f: Any) -> Any:
        product = b.mul(b.sext(v, wide), b.sext(_spread(b, f, factor, vector), wide))
        return b.trunc(b.ashr(product, wide([16] * vector.lanes)), v.type)

    return vector, emit


@instruction
def dot_pairs(vector: Any, *weights: Any) -> Any:
    """From 16 or 32 int16 lanes, the int32 sums `vector[2 * i] * even + vector[2 * i + 1] * odd`.

    The weights are two numbers, the low and high halves of one int32, or a vector with a pair for each pair.
    """
    result = VectorType(types.int32, vector.lanes // 2)

    def emit(b: Any, v: Any, even: Any, odd: Any = None) -> Any:
        both = even if odd is None else b.or_(b.and_(even, I64(0xFFFF)), b.shl(odd, I64(16)))
        factors = both if both.type == v.type else b.bitcast(_spread(b, both, types.int64, result), v.type)
        if _has("avx2"):
            return _x86(b, "pmadd.wd", "pmaddw.d", result, v, factors)
        wide = ir.VectorType(I32, vector.lanes)
        products = b.mul(b.sext(v, wide), b.sext(factors, wide))
        return b.add(*(_shuffle(b, products, products, range(first, vector.lanes, 2)) for first in (0, 1)))

    return result, emit


@instruction
def pack(first: Any, second: Any) -> Any:
    """Narrow two vectors into one, saturating: int32 to int16, or int16 to uint8."""
    words = first.element == types.int32
    result = VectorType(types.int16 if words else types.uint8, 2 * first.lanes)

    def emit(b: Any, u: Any, v: Any) -> Any:
        if _has("avx2"):
            name = "packssdw" if words else "packuswb"
            return _x86(b, name, name, result, u, v)
        part = 128 // first.element.bitwidth
        starts = [start + side for start in range(0, first.lanes, part) for side in (0, first.lanes)]
        both = _shuffle(b, u, v, [start + i for start in starts for i in range(part)])
        low, high = (both.type([limit] * result.lanes) for limit in ((-32768, 32767) if words else (0, 255)))
        return b.trunc(_clamp(b, both, low, high), result.llvm)

    return result, emit


@instruction
def look_up(data: Any, starts: Any, picks: Any) -> Any:
    """A byte for each of 32 int16 lanes, from 64 bytes that are read as windows of `WINDOW` at `data + starts[i]`.

    A lane picks from its own window. Its high byte must be 128. Without `HAS_LOOK_UP`, it stops the process.
    """

    def emit(b: Any, at: Any, offsets: Any, places: Any) -> Any:
        kind, whole = ir.VectorType(ir.IntType(8), WINDOW), VectorType(types.uint8, 64)
        offsets = b.bitcast(offsets, I32.as_pointer())
        parts = [b.gep(at, [b.load(b.gep(offsets, [I64(number)]))]) for number in range(64 // WINDOW)]
        parts = [b.load(b.bitcast(part, kind.as_pointer()), align=1) for part in parts]
        while parts[1:]:
            parts = [_shuffle(b, u, v, range(2 * u.type.count)) for u, v in zip(parts[::2], parts[1::2], strict=True)]
        arguments = parts[0], b.bitcast(places, whole.llvm)
        if WINDOW == 64:
            found = call(b, "llvm.x86.avx512.permvar.qi.512", whole.llvm, *arguments)
            return b.and_(b.bitcast(found, picks.llvm), picks.llvm([255] * 32))
        if HAS_LOOK_UP:
            return b.bitcast(_x86(b, "pshuf.b", "pshuf.b", whole, *arguments), picks.llvm)
        call(b, "llvm.trap", ir.VoidType())
        return places

    return picks, emit


def _zip(builder: Any, first: Any, second: Any, side: int) -> Any:
    lanes, element = first.type.count, first.type.element
    part = 128 // (element.width if isinstance(element, ir.IntType) else 32)
    taken = [start + side * part // 2 + i for start in range(0, lanes, part) for i in range(part // 2)]
    return _shuffle(builder, first, second, [i + other for i in taken for other in (0, lanes)])


@instruction
def zip_low(first: Any, second: Any) -> Any:
    return first, lambda b, u, v: _zip(b, u, v, 0)


@instruction
def zip_high(first: Any, second: Any) -> Any:
    return first, lambda b, u, v: _zip(b, u, v, 1)


@instruction
def widen(vector: Any) -> Any:
    """The two vectors that `pack` would make this one from. Lanes must not be negative."""
    wide = VectorType(types.int16 if vector.element == types.uint8 else types.int32, vector.lanes // 2)

    def emit(b: Any, v: Any) -> Any:
        return cgutils.pack_array(b, [b.bitcast(_zip(b, v, v.type(None), side), wide.llvm) for side in (0, 1)])

    return types.UniTuple(wide, 2), emit


@instruction
def joined(first: Any, second: Any) -> Any:
    result = VectorType(first.element, 2 * first.lanes)
    return result, lambda b, u, v: _shuffle(b, u, v, range(result.lanes))


@instruction
def halves(vector: Any) -> Any:
    half = VectorType(vector.element, vector.lanes // 2)
    return types.UniTuple(half, 2), lambda b, v: cgutils.pack_array(b, _halves(b, v))


def shuffler(order: Iterable[int]) -> Callable[..., Vector]:
    """An instruction that picks these lanes from one vector, or from two laid end to end."""
    indices = list(order)

    def rule(*vectors: Any) -> Any:
        return VectorType(vectors[0].element, len(indices)), lambda b, *v: _shuffle(b, v[0], v[-1], indices)

    return instruction(rule)


@instruction
def transpose_tile(target: Any, target_pitch: Any, source: Any, source_pitch: Any) -> Any:
    """Write a tile that is 16 bytes wide and twice as many elements high, with rows and columns swapped."""
    count = 16 // source.stride
    half = VectorType(source.element, count).llvm

    def emit(b: Any, to: Any, to_pitch: Any, origin: Any, pitch: Any) -> None:
        def row(base: Any, step: Any, number: int, kind: Any) -> Any:
            return b.bitcast(b.gep(base, [b.mul(step, I64(number * source.stride))]), kind.as_pointer())

        halves = [b.load(row(origin, pitch, i, half), align=1) for i in range(2 * count)]
        rows = [_shuffle(b, halves[i], halves[i + count], range(2 * count)) for i in range(count)]
        for _ in range(count.bit_length() - 1):
            rows = [_zip(b, rows[i], rows[i + count // 2], side) for i in range(count // 2) for side in (0, 1)]
        for i, values in enumerate(rows):
            b.store(values, row(to, to_pitch, i, values.type), align=1)

    return types.void, emit
