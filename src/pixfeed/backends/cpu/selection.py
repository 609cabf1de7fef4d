"""Vector instructions for picking the middle one of several values, lane by lane."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from pixfeed.native.instruction import I64, instruction
from pixfeed.native.vector import REGISTER_BYTES, Vector, VectorType

RUN = REGISTER_BYTES  # lanes
_SIGN_BIT = -(2**31)


def _in_order(builder: Any, first: Any, second: Any) -> list[Any]:
    """Emit the lesser of each two lanes, and the greater."""
    compare = builder.icmp_unsigned if isinstance(first.type.element, ir.IntType) else builder.fcmp_ordered
    return [builder.select(compare(relation, first, second), first, second) for relation in "<>"]


def _merged(builder: Any, first: list[Any], second: list[Any]) -> list[Any]:
    """Emit Batcher's merge of two lists of runs, each of which is in order lane by lane."""
    if not (first and second):
        return first + second
    if len(first) == len(second) == 1:
        return _in_order(builder, first[0], second[0])
    least, *evens = _merged(builder, first[::2], second[::2])
    odds = _merged(builder, first[1::2], second[1::2])
    pairs = min(len(evens), len(odds))
    ordered = [run for even, odd in zip(evens, odds, strict=False) for run in _in_order(builder, even, odd)]
    return [least, *ordered, *evens[pairs:], *odds[pairs:]]


def _all_merged(builder: Any, lists: list[list[Any]]) -> list[Any]:
    if len(lists) == 1:
        return lists[0]
    half = (len(lists) + 1) // 2
    return _merged(builder, _all_merged(builder, lists[:half]), _all_merged(builder, lists[half:]))


def _run_at(builder: Any, start: Any, offset: Any, pointer: Any) -> Any:
    """Emit the address of the run that is `offset` elements after `start`, whose type is `pointer`."""
    address = builder.gep(start, [builder.mul(offset, I64(pointer.stride))])
    return builder.bitcast(address, VectorType(pointer.element, RUN).llvm.as_pointer())


def column_sorter(side: int) -> Callable[..., None]:
    """Make an instruction of `(out, lines, pitch)`, which sorts a run of each of `side` lines, lane by lane."""

    def rule(pointer: Any, *_: Any) -> Any:
        def emit(builder: Any, out: Any, lines: Any, pitch: Any) -> None:
            offsets = [builder.mul(pitch, I64(line)) for line in range(side)]
            runs = [[builder.load(_run_at(builder, lines, offset, pointer), align=1)] for offset in offsets]
            for offset, run in zip(offsets, _all_merged(builder, runs), strict=True):
                builder.store(run, _run_at(builder, out, offset, pointer), align=1)

        return types.void, emit

    return instruction(rule)


def median_network(side: int) -> Callable[..., Vector]:
    """Make an instruction of `(corner, pitch, pixel_pitch)`, for the medians of a run of squares.

    It sorts their values, and LLVM leaves out the comparisons on which the middle one does not depend. If the side
    is above 3, each column must be sorted already, since its neighbours share it.
    """

    def rule(pointer: Any, *_: Any) -> Any:
        def emit(builder: Any, corner: Any, pitch: Any, pixel_pitch: Any) -> Any:
            columns = []
            for x in range(side):
                left = builder.mul(pixel_pitch, I64(x))
                offsets = [builder.add(builder.mul(pitch, I64(y)), left) for y in range(side)]
                columns.append([builder.load(_run_at(builder, corner, at, pointer), align=1) for at in offsets])
            if side > 3:
                return _all_merged(builder, columns)[side * side // 2]
            # Once a square of nine has sorted columns and rows, its median is that of its rising diagonal.
            columns = [_all_merged(builder, [[run] for run in column]) for column in columns]
            rows = [_all_merged(builder, [[run] for run in row]) for row in zip(*columns, strict=True)]
            return _all_merged(builder, [[rows[0][2]], [rows[1][1]], [rows[2][0]]])[1]

        return VectorType(pointer.element, RUN), emit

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
