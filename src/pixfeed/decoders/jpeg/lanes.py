"""Huffman-decode four independent runs of blocks at once.

One stream waits on its own table look-ups; four interleaved ones keep the core busy.
"""

import numpy as np

from pixfeed.decoders.jpeg.huffman import (
    BLOCK_END,
    LANE_COEFFICIENTS,
    LANE_ENDS,
    PEEK,
    REST,
    SUBTABLES,
    Huffman,
    Lane,
    bias_of,
    bits_of,
    leading_of,
    leading_zeros_of,
    mask_of,
    places_of,
)
from pixfeed.native.bits import load_big_endian, rarely, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, cast


@helper
def begin_run(lane: Lane, at: int, blocks: int) -> None:
    """Start a lane on the first block of an MCU. `at` must lie within the stream."""
    lane.at, lane.position, lane.stop = at, BLOCK_END, 128 * blocks + BLOCK_END


@helper
def _look_up(huffman: Huffman, at: int, position: int) -> tuple[int, int, int, int]:
    """The next table entry; then its last symbol's value, and the bit address and the position after it."""
    word = load_big_endian(cast(shift_down(at, 3), np.uint8)) << (at & 7)
    entry = huffman.entries[huffman.table_after[position] + shift_down(word, 64 - PEEK)]
    if rarely(bits_of(entry) == 0):
        entry = huffman.entries[SUBTABLES + (bias_of(entry) << REST) + (shift_down(word, 47) & ((1 << REST) - 1))]
    value = shift_down(word, -entry) + bias_of(entry)
    return entry, value, at + bits_of(entry), (position | mask_of(entry)) + places_of(entry)


@helper
def dc_difference(huffman: Huffman, at: int, block: int) -> tuple[int, int]:
    """The DC difference that starts an MCU's block (from 0), and whether its code is irregular."""
    entry, value, _, _ = _look_up(huffman, at, 128 * block + BLOCK_END)
    return (value & 0x7FFF) - (value & 0x8000), leading_of(entry)


@helper
def block_end(huffman: Huffman, lane: int, block: int) -> Ints:
    """The bit address and position that `skip_runs` noted at the end of a block (from 1)."""
    return huffman.block_ends + 2 * (lane * LANE_ENDS + block)


@helper
def _take(huffman: Huffman, lane: int, at: int, position: int, decoding: bool) -> tuple[int, int]:
    """Take one entry. A lone symbol's leading store puts a zero where a zero belongs, or where the symbol will."""
    entry, value, at, after = _look_up(huffman, at, position)
    if decoding:
        out = huffman.coefficients + lane * LANE_COEFFICIENTS
        first, second = huffman.destination[position + 1 + leading_zeros_of(entry)], huffman.destination[after]
        out[first], out[second] = leading_of(entry), value
    else:
        end = block_end(huffman, lane, after >> 7)
        end[0], end[1] = at, after
    return at, after


@helper
def _advance_lanes(huffman: Huffman, decoding: bool) -> int:
    """The lanes are spelled out so that their state stays in registers."""
    l0, l1, l2, l3 = huffman.lanes[0], huffman.lanes[1], huffman.lanes[2], huffman.lanes[3]
    a0, a1, a2, a3 = l0.at, l1.at, l2.at, l3.at
    p0, p1, p2, p3 = l0.position, l1.position, l2.position, l3.position
    while p0 < l0.stop and p1 < l1.stop and p2 < l2.stop and p3 < l3.stop:
        a0, p0 = _take(huffman, 0, a0, p0, decoding)
        a1, p1 = _take(huffman, 1, a1, p1, decoding)
        a2, p2 = _take(huffman, 2, a2, p2, decoding)
        a3, p3 = _take(huffman, 3, a3, p3, decoding)
    l0.at, l1.at, l2.at, l3.at = a0, a1, a2, a3
    l0.position, l1.position, l2.position, l3.position = p0, p1, p2, p3
    return 0


@routine
def decode_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, storing coefficients."""
    return _advance_lanes(huffman, True)


@routine
def skip_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, noting only where blocks end."""
    return _advance_lanes(huffman, False)
