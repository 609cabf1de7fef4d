"""Inflate a deflate stream, from its start or from a place where it once paused. No library can do the second well.

A stream is a series of blocks, which hold *literals* (plain bytes) and *matches* (copies of earlier output). Matches
are why it cannot simply be entered in the middle: they reach up to 32 KB back. So there is a *floor*, and the bytes
that matches take from below it are *borrowed*. They are noted in order while the whole stream is inflated, and handed
out in that order when inflating starts at the floor.
"""

import numpy as np

from pixfeed.decoders.png.blocks import STORED, Block, Stream, begin_block, bits_at, is_overrun
from pixfeed.decoders.png.huffman import (
    BLOCK_ENDS,
    NO_STEP,
    NUMBER_BITS,
    base_of,
    bits_of,
    extra_of,
    find_distance,
    find_step,
    length_of,
    literal_count_of,
    literals_of,
)
from pixfeed.native.bits import rarely, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, address, cast, copy
from pixfeed.native.vector import load, splat, store

HISTORY_BYTES = 1 << 15  # the farthest that a match reaches
OVERSHOOT_BYTES = 384  # more than is ever written past a limit: four literals, a match of 258, and two pieces
MOST_BORROWED = HISTORY_BYTES + OVERSHOOT_BYTES
_PIECE = 32  # bytes that are copied at once

# How inflating stopped.
PAUSED = 0  # at its limit, inside a block
ENDED = 1
BROKEN = 2


class Inflater(Struct):
    """A stream, and how far it has been inflated."""

    block: Block
    stream: Stream
    out: Bytes  # where the next byte goes
    floor: int  # an address in the output
    borrowed: Bytes  # the next of those bytes
    borrowed_end: int  # the address at which they must end
    notes_borrowed: int  # whether the output below the floor is at hand, so that they are written and not read


@routine
def start_inflating(inflater: Inflater, block_start: int, out: Bytes) -> int:
    """Start on the block whose header is at this position, with nothing to borrow. Returns False if it is not sound."""
    stream = inflater.stream
    stream.position = block_start
    inflater.out = out
    inflater.floor = address(out)
    inflater.borrowed = out
    inflater.borrowed_end = address(out)
    inflater.notes_borrowed = False
    return not is_overrun(stream) and begin_block(inflater.block, stream) != 0


@helper
def skip_to(inflater: Inflater, position: int) -> bool:
    """Move on to a position in the block that was just started. Returns False if it cannot be one."""
    stream = inflater.stream
    block = inflater.block
    last_byte = min(stream.size, block.stored_end) if block.kind == STORED else stream.size
    is_inside = stream.position <= position <= 8 * last_byte
    stream.position = position
    return is_inside


@helper
def _copy_match(out: Bytes, distance: int, length: int) -> None:
    """Copy a match that may be long, or overlap its own output. It writes up to two pieces more."""
    source = out - distance
    if distance >= _PIECE:
        for at in range(0, length, 2 * _PIECE):
            store(out + at, load(source + at, _PIECE))
            store(out + (at + _PIECE), load(source + (at + _PIECE), _PIECE))
    elif distance == 1:
        pattern = splat(source[0], np.uint8, _PIECE)
        for at in range(0, length, 2 * _PIECE):
            store(out + at, pattern)
            store(out + (at + _PIECE), pattern)
    else:
        # The bytes repeat. Their period is doubled until a piece is mostly one period.
        at = 0
        period = distance
        while at < length:
            store(out + at, load(source, _PIECE))
            at += period
            period = 2 * period if 2 * period <= _PIECE else period


@routine
def _borrow(inflater: Inflater, out: Bytes, distance: int, length: int) -> int:
    """Copy a match that starts below the floor. Returns False if there are no such bytes."""
    count = min(length, inflater.floor - (address(out) - distance))
    borrowed = inflater.borrowed
    if address(borrowed) + count > inflater.borrowed_end:
        return False
    if inflater.notes_borrowed:
        copy(borrowed, out - distance, count)
    copy(out, borrowed, count)
    inflater.borrowed = borrowed + count
    for at in range(count, length):
        out[at] = out[at - distance]
    return True


@routine
def _inflate_coded(inflater: Inflater, limit: int) -> int:
    """Inflate a block of Huffman codes, until it has ENDED or the output has reached the address `limit`.

    This is most of a PNG's cost. `bits` is topped up once for each step and its distance, which take at most 48. So
    enough are left to look the next step up without waiting for that.
    """
    block = inflater.block
    stream = inflater.stream
    mask = block.steps.mask
    floor = inflater.floor
    out = inflater.out
    bits = bits_at(stream.data, stream.position)
    bit_count = 56 - (stream.position & 7)  # of those that come before `next_byte`
    next_byte = stream.data + ((stream.position >> 3) + 7)
    last_byte = address(stream.data) + stream.size + 8

    outcome = PAUSED
    while address(out) < limit and address(next_byte) <= last_byte:
        step = block.steps.entries[bits & mask]
        bits |= cast(next_byte, np.int64)[0] << (bit_count & 63)
        next_byte += (bit_count ^ 63) >> 3
        bit_count |= 56
        if rarely(step == NO_STEP):
            step = find_step(block.step_code, bits)
            if step == NO_STEP or step - bits_of(step) == BLOCK_ENDS:
                bit_count -= bits_of(step)
                outcome = BROKEN if step == NO_STEP else ENDED
                break
        bits = shift_down(bits, step)  # a shift counts modulo 64
        bit_count -= bits_of(step)
        cast(out, np.uint32)[0] = literals_of(step)
        out += literal_count_of(step)
        length = length_of(step)
        if length == 0:
            continue

        entry = block.distances[bits & ((1 << NUMBER_BITS) - 1)]
        if rarely(entry == 0):
            entry = find_distance(block.distance_code, bits)
            if entry == 0:
                return BROKEN
        distance = base_of(entry) + extra_of(entry, bits)
        bits = shift_down(bits, entry)
        bit_count -= bits_of(entry)
        if rarely(address(out) - distance < floor):
            if not _borrow(inflater, out, distance, length):
                return BROKEN
        elif length <= min(distance, _PIECE):
            store(out, load(out - distance, _PIECE))
        else:
            _copy_match(out, distance, length)
        out += length

    inflater.out = out
    stream.position = 8 * (address(next_byte) - address(stream.data)) - bit_count
    return BROKEN if is_overrun(stream) else outcome


@helper
def _copy_stored(inflater: Inflater, limit: int) -> int:
    """The same for a block of plain bytes."""
    stream = inflater.stream
    start = stream.position >> 3
    count = min(inflater.block.stored_end - start, limit - address(inflater.out))
    if start + count > stream.size:
        return BROKEN
    copy(inflater.out, stream.data + start, count)
    inflater.out += count
    stream.position += 8 * count
    return ENDED if address(inflater.out) < limit else PAUSED


@routine
def inflate(inflater: Inflater, limit: int) -> int:
    """Inflate until the output reaches the address `limit`, or the last block ends. Returns PAUSED, ENDED or BROKEN."""
    block = inflater.block
    stream = inflater.stream
    while address(inflater.out) < limit:
        outcome = _copy_stored(inflater, limit) if block.kind == STORED else _inflate_coded(inflater, limit)
        if outcome != ENDED or block.is_last:
            return outcome
        if not begin_block(block, stream):
            return BROKEN
    return PAUSED
