"""Look each lane of a vector up in a table."""

from typing import Any

import numpy as np
from llvmlite import ir

from pixfeed.native.compiler import helper
from pixfeed.native.instruction import I1, I8, I32, call, instruction
from pixfeed.native.memory import Bytes, Ints, cast
from pixfeed.native.vector import WINDOW, Vector, VectorType, fenced, joined, load, shuffler

BYTE_LANES = 64
HAS_BYTE_TABLES = WINDOW == BYTE_LANES  # whether the processor has AVX-512's byte permutations

_PAIRS = 16  # that `load_pairs` loads
_EVENS = [part + lane for part in range(0, _PAIRS, 4) for lane in (0, 2, _PAIRS, _PAIRS + 2)]  # within each part
_evens = shuffler(_EVENS)
_odds = shuffler(lane + 1 for lane in _EVENS)


@helper
def _load_four_pairs(data: Bytes, offsets: Ints) -> Vector:
    """Those at the first two offsets, and at the fifth and sixth."""
    front = joined(load(cast(data + offsets[0], np.uint32), 2), load(cast(data + offsets[1], np.uint32), 2))
    back = joined(load(cast(data + offsets[4], np.uint32), 2), load(cast(data + offsets[5], np.uint32), 2))
    return fenced(joined(front, back))


@helper
def load_pairs(data: Bytes, offsets: Ints) -> tuple[Vector, Vector]:
    """The uint32 at each of sixteen offsets in bytes, and the ones after those. No lane has to leave its part."""
    first = joined(_load_four_pairs(data, offsets), _load_four_pairs(data, offsets + 8))
    second = joined(_load_four_pairs(data, offsets + 2), _load_four_pairs(data, offsets + 10))
    return fenced(_evens(first, second)), fenced(_odds(first, second))


@instruction
def gather(table: Any, positions: Any) -> Any:
    """`table[position]` for each lane of an int32 vector, from a table of float32."""
    result = VectorType(table.element, positions.lanes)

    def emit(builder: Any, start: Any, lanes: Any) -> Any:
        floats = builder.bitcast(start, ir.FloatType().as_pointer())
        addresses = ir.VectorType(floats.type, positions.lanes)(None)
        for number in range(positions.lanes):  # LLVM joins these into one vector addition
            address = builder.gep(floats, [builder.extract_element(lanes, I32(number))])
            addresses = builder.insert_element(addresses, address, I32(number))
        every_lane = ir.VectorType(I1, positions.lanes)([1] * positions.lanes)
        name = f"llvm.masked.gather.v{positions.lanes}f32.v{positions.lanes}p0"
        return call(builder, name, result.llvm, addresses, I32(4), every_lane, result.llvm(None))

    return result, emit


@instruction
def look_up_bytes(table: Any, positions: Any) -> Any:
    """`table[position]` for each of 64 bytes, from a table of 256. Without `HAS_BYTE_TABLES`, it stops the process."""

    def emit(builder: Any, start: Any, lanes: Any) -> Any:
        if not HAS_BYTE_TABLES:
            call(builder, "llvm.trap", ir.VoidType())
            return lanes
        quarters = builder.bitcast(start, ir.VectorType(I8, BYTE_LANES).as_pointer())
        first, second, third, fourth = (builder.load(builder.gep(quarters, [I32(n)]), align=1) for n in range(4))
        permute = "llvm.x86.avx512.vpermi2var.qi.512"  # it picks from two vectors by a position's low seven bits
        lower = call(builder, permute, lanes.type, first, lanes, second)
        upper = call(builder, permute, lanes.type, third, lanes, fourth)
        has_top_bit = builder.icmp_signed("<", lanes, lanes.type(None))
        return builder.select(has_top_bit, upper, lower)

    return positions, emit
