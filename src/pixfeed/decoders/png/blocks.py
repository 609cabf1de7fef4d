"""Read the header of a deflate block, and make its tables. It takes the headers that zlib takes, and no others."""

from typing import Annotated

import numpy as np

from pixfeed.decoders.png.huffman import (
    CODE_LENGTHS,
    DISTANCES,
    END_OF_BLOCK,
    LONGEST_CODE,
    MOST_SYMBOLS,
    NUMBER_BITS,
    STEP_BITS,
    Code,
    StepTable,
    base_of,
    bits_of,
    extra_of,
    fill_numbers,
    fill_steps,
    make_code,
)
from pixfeed.native.bits import shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, cast, clear
from pixfeed.native.vector import splat, store

STREAM_PADDING = 64  # bytes after a stream's end that may be read

# The types of block.
STORED = 0
_FIXED = 1
_DYNAMIC = 2

_MOST_STEP_SYMBOLS = 286
_MOST_DISTANCE_SYMBOLS = 30
_FIXED_LENGTHS = np.repeat(np.array([8, 9, 7, 8, 5], np.uint8), [144, 112, 24, 8, _MOST_DISTANCE_SYMBOLS])
_FIXED_COUNT = len(_FIXED_LENGTHS)

# A dynamic block's code lengths are themselves coded. Its header starts with that code's lengths, in this order.
_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15], np.uint8)
_ORDER_COUNT = len(_ORDER)
_REPEAT = 16  # the symbol that repeats the last length; those after it stand for zeros
_MANY_ZEROS = 18
_RUN_BYTES = 144  # more than any symbol stands for

# A table of steps must repay its making, so a short stream gets a small one.
_FEWEST_STEP_BITS = 8
_BITS_PER_ENTRY = 16


class Stream(Struct):
    """Deflated bytes, which STREAM_PADDING follows."""

    data: Bytes  # where the first would be, even if only a later part is at hand
    size: int  # up to the end of that part
    position: int  # in bits


class Block(Struct):
    """The block that is being inflated."""

    steps: StepTable
    distances: Annotated[Pointer[np.uint32], 1 << NUMBER_BITS]
    step_code: Code
    distance_code: Code
    lengths: Annotated[Bytes, _FIXED_COUNT + _RUN_BYTES]  # of the first code's symbols, and then of the second's
    start: int  # the position of its header
    is_last: int
    kind: int  # its type
    stored_end: int  # if that is STORED, the offset in the stream at which it ends
    fixed_step_bits: int  # those of the table of steps if the tables are a fixed block's, or else 0


@helper
def bits_at(data: Bytes, position: int) -> int:
    """At least 57 bits of a stream, from this one on."""
    return int(shift_down(cast(data + (position >> 3), np.int64)[0], position & 7))


@helper
def _take(stream: Stream, count: int) -> int:
    value = bits_at(stream.data, stream.position) & ((1 << count) - 1)
    stream.position += count
    return value


@helper
def is_overrun(stream: Stream) -> bool:
    """Whether more bits have been taken than the stream has."""
    return stream.position > 8 * stream.size


@routine
def _read_code_lengths(block: Block, stream: Stream, count: int) -> int:
    """Read the lengths of a dynamic block's `count` symbols. Returns False if they are not sound."""
    lengths = block.lengths
    clear(lengths, _ORDER_COUNT)
    for number in range(4 + _take(stream, 4)):
        lengths[_ORDER[number]] = _take(stream, 3)
    if make_code(block.distance_code, lengths, _ORDER_COUNT) != 0:
        return False
    table = block.distances  # which is not needed yet
    fill_numbers(table, block.distance_code, CODE_LENGTHS)

    data = stream.data
    position = stream.position
    end = 8 * stream.size
    at = 0
    while at < count and position <= end:
        bits = bits_at(data, position)
        entry = table[bits & ((1 << NUMBER_BITS) - 1)]
        position += bits_of(entry)
        symbol = base_of(entry)
        if symbol < _REPEAT:
            lengths[at] = symbol
            at += 1
        elif symbol == _REPEAT and at == 0:
            return False
        else:
            store(lengths + at, splat(lengths[at - 1] if symbol == _REPEAT else 0, np.uint8, _RUN_BYTES))
            at += extra_of(entry, bits) + (11 if symbol == _MANY_ZEROS else 3)
    stream.position = position
    return at == count and lengths[END_OF_BLOCK] != 0


@helper
def _is_sound(code: Code, unused_patterns: int) -> bool:
    """A code must use every pattern, unless it has only one of a single bit, or none."""
    return unused_patterns == 0 or (unused_patterns > 0 and code.ends[LONGEST_CODE] == code.ends[1])


@helper
def _read_dynamic_codes(block: Block, stream: Stream) -> bool:
    step_count = 257 + _take(stream, 5)
    distance_count = 1 + _take(stream, 5)
    if step_count > _MOST_STEP_SYMBOLS or distance_count > _MOST_DISTANCE_SYMBOLS:
        return False
    if not _read_code_lengths(block, stream, step_count + distance_count):
        return False
    if not _is_sound(block.step_code, make_code(block.step_code, block.lengths, step_count)):
        return False
    return _is_sound(block.distance_code, make_code(block.distance_code, block.lengths + step_count, distance_count))


@helper
def _make_fixed_codes(block: Block) -> None:
    for symbol in range(_FIXED_COUNT):
        block.lengths[symbol] = _FIXED_LENGTHS[symbol]
    make_code(block.step_code, block.lengths, MOST_SYMBOLS)
    make_code(block.distance_code, block.lengths + MOST_SYMBOLS, _MOST_DISTANCE_SYMBOLS)


@helper
def _read_stored_size(block: Block, stream: Stream) -> bool:
    stream.position = (stream.position + 7) & -8
    size = _take(stream, 16)
    complement = _take(stream, 16)
    block.stored_end = (stream.position >> 3) + size
    return size ^ complement == 0xFFFF


@routine
def begin_block(block: Block, stream: Stream) -> int:
    """Read the header at the stream's position, which must lie within it. Returns False if it is not sound."""
    block.start = stream.position
    block.is_last = _take(stream, 1)
    block.kind = _take(stream, 2)
    if block.kind == STORED:
        return _read_stored_size(block, stream) and not is_overrun(stream)
    step_bits = _FEWEST_STEP_BITS
    while step_bits < STEP_BITS and (_BITS_PER_ENTRY << step_bits) < 8 * stream.size - stream.position:
        step_bits += 1
    if block.kind == _FIXED and block.fixed_step_bits >= step_bits:
        return not is_overrun(stream)

    block.fixed_step_bits = step_bits if block.kind == _FIXED else 0
    if block.kind == _FIXED:
        _make_fixed_codes(block)
    elif block.kind != _DYNAMIC or not _read_dynamic_codes(block, stream):
        return False
    fill_steps(block.steps, block.step_code, step_bits)
    fill_numbers(block.distances, block.distance_code, DISTANCES)
    return not is_overrun(stream)
