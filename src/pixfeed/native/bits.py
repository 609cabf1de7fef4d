"""Scalar bit operations that Python has no operator for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from pixfeed.native.instruction import I1, I32, I64, call, instruction


@instruction
def load_big_endian(pointer: Any) -> Any:
    """Eight bytes, the first of them in the top bits."""
    return types.int64, lambda b, at: b.bswap(b.load(b.bitcast(at, I64.as_pointer()), align=1))


@instruction
def shift_down(word: Any, count: Any) -> Any:
    """Shift right by `count` modulo 64, filling with zeros."""
    return types.int64, lambda b, w, n: b.lshr(w, b.and_(n, I64(63)))


@instruction
def prefetch(pointer: Any) -> Any:
    """Start fetching the cache line at any address, valid or not."""
    return types.void, lambda b, at: call(b, "llvm.prefetch.p0", ir.VoidType(), at, I32(0), I32(2), I32(1))


def bit_field(low: int, width: int) -> Callable[..., int]:
    """An instruction that reads these bits of a word, as an unsigned number."""
    return instruction(lambda word: (types.int64, lambda b, w: b.and_(b.lshr(w, I64(low)), I64((1 << width) - 1))))


@instruction
def fetch_and_add(counter: Any, amount: Any) -> Any:
    """Add to an int64 that threads share, and give what it was."""
    return types.int64, lambda b, at, n: b.atomic_rmw("add", b.bitcast(at, I64.as_pointer()), n, "monotonic")


@instruction
def trailing_zeros(word: Any) -> Any:
    return types.int64, lambda b, w: b.cttz(w, I1(0))


@instruction
def rarely(condition: Any) -> Any:
    """The condition itself, with its branch laid out off the hot path."""
    return types.boolean, lambda b, c: call(b, "llvm.expect.i1", I1, b.trunc(c, I1), I1(0))


@instruction
def scramble(word: Any) -> Any:
    """SplitMix64's bijection, in which every output bit depends on every input bit."""

    def emit(b: Any, w: Any) -> Any:
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            w = b.mul(b.xor(w, b.lshr(w, I64(shift))), I64(factor))
        return w

    return types.int64, emit


@instruction
def multiply_add(word: Any, factor: Any, term: Any) -> Any:
    """`word * factor + term` modulo 2**64. Numba's own operators let LLVM assume that nothing overflows."""
    return types.int64, lambda b, w, f, t: b.add(b.mul(w, f), t)
