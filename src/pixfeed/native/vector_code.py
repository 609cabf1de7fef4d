"""The type of a vector, and the pieces of LLVM code that the instructions in `vector.py` are built from."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from pixfeed.native.instruction import I32, call, cast_number, llvm_type, widened

PART_BITS = 128


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"{element}x{lanes}")

    @property
    def llvm(self) -> Any:
        """LLVM's type for it. Calling that with a list makes a constant, and with None a vector of zeros."""
        return ir.VectorType(llvm_type(self.element), self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """In compiled code, a vector is one of LLVM's own."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def has_feature(feature: str) -> bool:
    """Whether the processor that Numba compiles for has a feature. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES change it."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def _lane_bits(vector: Any) -> int:
    element = vector.type.element
    if isinstance(element, ir.IntType):
        return int(element.width)
    return 64 if isinstance(element, ir.DoubleType) else 32


def emit_shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    """The lanes with these numbers, from two vectors laid end to end."""
    indices = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(indices))(indices))


def emit_join(builder: Any, first: Any, second: Any) -> Any:
    return emit_shuffle(builder, first, second, range(2 * first.type.count))


def emit_halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    return [emit_shuffle(builder, vector, vector, range(first, first + half)) for first in (0, half)]


def emit_zip(builder: Any, first: Any, second: Any, half: int) -> Any:
    """Lanes from two vectors in turn, out of half 0 or half 1 of each of their parts."""
    lanes = first.type.count
    part_lanes = PART_BITS // _lane_bits(first)
    order = []
    for part_start in range(0, lanes, part_lanes):
        half_start = part_start + half * part_lanes // 2
        for index in range(half_start, half_start + part_lanes // 2):
            order += [index, lanes + index]
    return emit_shuffle(builder, first, second, order)


def emit_fence(builder: Any, vector: Any) -> Any:
    """The same vector, but with its origin hidden from the optimiser. LLVM has such a fence only for floats."""
    if not has_feature("avx2"):
        return vector
    lanes = vector.type.count * _lane_bits(vector) // 32
    floats = builder.bitcast(vector, ir.VectorType(ir.FloatType(), lanes))
    return builder.bitcast(call(builder, f"llvm.arithmetic.fence.v{lanes}f32", floats.type, floats), vector.type)


def emit_x86(builder: Any, avx2: str, avx512: str, result: VectorType, first: Any, second: Any) -> Any:
    """An x86 instruction on 32 or 64 bytes, by its two names. Without AVX-512, 64 bytes are done as two halves."""
    if result.lanes * result.element.bitwidth == 256:
        return call(builder, f"llvm.x86.avx2.{avx2}", result.llvm, first, second)
    if has_feature("avx512bw"):
        return call(builder, f"llvm.x86.avx512.{avx512}.512", result.llvm, first, second)
    half = VectorType(result.element, result.lanes // 2)
    first_low, first_high = emit_halves(builder, first)
    second_low, second_high = emit_halves(builder, second)
    low = emit_x86(builder, avx2, avx512, half, first_low, second_low)
    high = emit_x86(builder, avx2, avx512, half, first_high, second_high)
    return emit_join(builder, low, high)


def emit_broadcast(builder: Any, value: Any, kind: Any, result: VectorType) -> Any:
    """A number of the type `kind` in every lane of a `result`. A vector stays as it is."""
    if isinstance(kind, VectorType):
        return value
    number = cast_number(builder, value, widened(kind), result.element)
    in_first_lane = builder.insert_element(result.llvm(None), number, I32(0))
    return emit_shuffle(builder, in_first_lane, in_first_lane, [0] * result.lanes)


def emit_clamp(builder: Any, vector: Any, low: Any, high: Any) -> Any:
    compare = builder.icmp_signed if isinstance(vector.type.element, ir.IntType) else builder.fcmp_ordered
    raised = builder.select(compare(">", vector, low), vector, low)
    return builder.select(compare("<", raised, high), raised, high)


def emit_where_less(builder: Any, vector: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.icmp_unsigned if isinstance(vector.type.element, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare("<", vector, bound), then, otherwise)
