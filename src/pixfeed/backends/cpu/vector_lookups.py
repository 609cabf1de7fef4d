"""Vector instructions that look each lane up in a table."""

from typing import Any

from llvmlite import ir

from pixfeed.native.instruction import I1, I8, I32, call, instruction
from pixfeed.native.vector import WINDOW, VectorType

BYTE_LANES = 64
HAS_BYTE_TABLES = WINDOW == BYTE_LANES  # whether the processor has AVX-512's byte permutations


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
