"""Vector instructions for picking the middle one of several values, lane by lane."""

from collections.abc import Callable, Iterator
from typing import Any

from numba import types

from pixfeed.native.instruction import I64, instruction
from pixfeed.native.vector import REGISTER_BYTES, Vector, VectorType

RUN = REGISTER_BYTES  # lanes
_SIGN_BIT = -(2**31)


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """Pairs of places. Putting each pair's values in order sorts them all. It is Batcher's merge exchange."""
    largest = 1 << ((count - 1).bit_length() - 1)
    stride = largest
    while stride:
        merged = largest
        wanted_bit = 0
        distance = stride
        while distance:
            yield from ((low, low + distance) for low in range(count - distance) if low & stride == wanted_bit)
            distance = merged - stride
            merged //= 2
            wanted_bit = stride
        stride //= 2


def _network_of_nine() -> list[tuple[int, int]]:
    """A shorter one that only finds the median: sort a square's rows, its columns, and then its rising diagonal."""
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (2, 4, 6)]
    return [pair for first, second, third in lines for pair in ((first, second), (second, third), (first, second))]


def median_network(count: int) -> Callable[..., Vector]:
    """Make an instruction of `(pointer, offsets)`, for the median of the runs at `count` offsets from the pointer.

    It sorts them, and LLVM leaves out the comparisons on which the middle one does not depend.
    """

    def rule(pointer: Any, offsets: Any) -> Any:
        result = VectorType(pointer.element, RUN)

        def emit(builder: Any, start: Any, offset_bytes: Any) -> Any:
            compare = builder.fcmp_ordered if pointer.element == types.float32 else builder.icmp_unsigned
            offset_words = builder.bitcast(offset_bytes, I64.as_pointer())
            runs = []
            for number in range(count):
                offset = builder.load(builder.gep(offset_words, [I64(number)]))
                address = builder.gep(start, [builder.mul(offset, I64(pointer.stride))])
                runs.append(builder.load(builder.bitcast(address, result.llvm.as_pointer()), align=1))
            for low, high in _network_of_nine() if count == 9 else _sorting_network(count):
                first = runs[low]
                second = runs[high]
                runs[low] = builder.select(compare("<", first, second), first, second)
                runs[high] = builder.select(compare(">", first, second), first, second)
            return runs[count // 2]

        return result, emit

    return instruction(rule)


def _flip_order(builder: Any, bits: Any, is_negative: Any) -> Any:
    """Invert all the bits that stand for a negative float, and only the sign bit of the others."""
    lanes = bits.type.count
    return builder.xor(bits, builder.select(is_negative, bits.type([-1] * lanes), bits.type([_SIGN_BIT] * lanes)))


@instruction
def to_keys(vector: Any) -> Any:
    """Unsigned integers that are in the same order as the lanes. Those that are unsigned already stay as they are."""
    if vector.element != types.float32:
        return vector, lambda _, value: value
    result = VectorType(types.uint32, vector.lanes)

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(value, result.llvm)
        return _flip_order(builder, bits, builder.icmp_signed("<", bits, bits.type(None)))

    return result, emit


@instruction
def from_keys(keys: Any, like: Any) -> Any:
    """The lanes, of the type that `like` points at, of which `to_keys` gives these."""
    if like.element != types.float32:
        return keys, lambda _, value, __: value
    result = VectorType(types.float32, keys.lanes)

    def emit(builder: Any, bits: Any, _: Any) -> Any:
        is_negative = builder.icmp_signed(">=", bits, bits.type(None))
        return builder.bitcast(_flip_order(builder, bits, is_negative), result.llvm)

    return result, emit
