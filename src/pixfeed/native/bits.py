"""Operations on single 64-bit integers that Python has no operator for. All are instructions, for kernels only."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from pixfeed.native.instruction import I1, I32, I64, call, instruction

_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # a shift and a factor each


@instruction
def load_big_endian(pointer: Any) -> Any:
    """Eight bytes, the first of them in the top bits."""

    def emit(builder: Any, pointer: Any) -> Any:
        word = builder.load(builder.bitcast(pointer, I64.as_pointer()), align=1)
        return builder.bswap(word)

    return types.int64, emit


@instruction
def shift_down(word: Any, count: Any) -> Any:
    """Shift right by `count` modulo 64, filling with zeros."""
    return types.int64, lambda builder, word, count: builder.lshr(word, builder.and_(count, I64(63)))


@instruction
def prefetch(pointer: Any) -> Any:
    """Start fetching the cache line at any address, valid or not."""

    def emit(builder: Any, pointer: Any) -> None:
        for_reading = I32(0)
        into_second_level = I32(2)
        as_data = I32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_second_level, as_data)

    return types.void, emit


def bit_field(low: int, width: int) -> Callable[..., int]:
    """Make an instruction that reads `width` bits of a word, from bit `low` up, as an unsigned number."""

    def emit(builder: Any, word: Any) -> Any:
        return builder.and_(builder.lshr(word, I64(low)), I64((1 << width) - 1))

    return instruction(lambda word: (types.int64, emit))


@instruction
def fetch_and_add(counter: Any, amount: Any) -> Any:
    """Add to an int64 that threads share, in one step, and give what it was before."""

    def emit(builder: Any, counter: Any, amount: Any) -> Any:
        return builder.atomic_rmw("add", builder.bitcast(counter, I64.as_pointer()), amount, "monotonic")

    return types.int64, emit


@instruction
def trailing_zeros(word: Any) -> Any:
    """The number of the lowest bit that is set, or 64 if none is."""
    return types.int64, lambda builder, word: builder.cttz(word, I1(0))


@instruction
def rarely(condition: Any) -> Any:
    """The condition itself, with a hint that lays its branch out off the hot path."""

    def emit(builder: Any, condition: Any) -> Any:
        return call(builder, "llvm.expect.i1", I1, builder.trunc(condition, I1), I1(0))

    return types.boolean, emit


@instruction
def scramble(word: Any) -> Any:
    """SplitMix64's bijection, in which every output bit depends on every input bit."""

    def emit(builder: Any, word: Any) -> Any:
        for shift, factor in _SPLITMIX_ROUNDS:
            mixed = builder.xor(word, builder.lshr(word, I64(shift)))
            word = builder.mul(mixed, I64(factor))
        return word

    return types.int64, emit


@instruction
def multiply_add(word: Any, factor: Any, term: Any) -> Any:
    """`word * factor + term` modulo 2**64. Numba's own operators let LLVM assume that nothing overflows."""
    return types.int64, lambda builder, word, factor, term: builder.add(builder.mul(word, factor), term)
