"""Huffman-decode four independent runs of blocks at once.

One stream waits on its own table look-ups; four interleaved ones keep the core busy.
"""

import numpy as np

from pixfeed.jpeg.huffman import (
    BLOCK_END,
    IRREGULAR,
    LANE_COEFFICIENTS,
    LANE_ENDS,
    PEEK,
    REST,
    SUBTABLES,
    Huffman,
    Lane,
)
from pixfeed.native.bits import load_big_endian, rarely, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, cast


@helper
def begin_run(lane: Lane, at: int, blocks: int) -> None:
    """Start a lane on the first block of an MCU. `at` must lie within the stream."""
    lane.at, lane.position, lane.stop = at, BLOCK_END, 128 * blocks + BLOCK_END


@helper
def _look_up(huffman: Huffman, at: int, position: int) -> tuple[int, int, int]:
    """The next table entry, the bits that it consumes, and its number."""
    word = load_big_endian(cast(shift_down(at, 3), np.uint8)) << (at & 7)
    number = huffman.table_after[position] + shift_down(word, 64 - PEEK)
    entry = huffman.entries[number]
    if rarely(entry & 63 == 0):
        entry = huffman.entries[SUBTABLES + (entry >> 16 << REST) + (shift_down(word, 47) & ((1 << REST) - 1))]
    return entry, shift_down(word, -entry), number


@helper
def _advance(entry: int, at: int, position: int) -> tuple[int, int]:
    return at + (entry & 63), (position | entry >> 8 & 255) + (entry >> 27)


@helper
def _decode(huffman: Huffman, lane: int, at: int, position: int) -> tuple[int, int]:
    """Take one entry. A lone symbol's leading store puts a zero where a zero belongs, or where the symbol will."""
    entry, bits, number = _look_up(huffman, at, position)
    out, leading = huffman.coefficients + lane * LANE_COEFFICIENTS, huffman.leading[number]
    out[huffman.destination[position + 1 + (leading >> 11)]] = leading
    at, position = _advance(entry, at, position)
    out[huffman.destination[position]] = bits + (entry >> 16)
    return at, position


@helper
def dc_difference(huffman: Huffman, at: int, block: int) -> tuple[int, int]:
    """The signed DC difference that starts an MCU's block (from 0), and whether its code is irregular."""
    entry, bits, _ = _look_up(huffman, at, 128 * block + BLOCK_END)
    value = bits + (entry >> 16 & 2047) + ((entry & 64) << 5)
    return (value & 2047) - (value & 2048), entry & IRREGULAR


@routine
def decode_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, storing coefficients."""
    l0, l1, l2, l3 = huffman.lanes[0], huffman.lanes[1], huffman.lanes[2], huffman.lanes[3]
    a0, a1, a2, a3 = l0.at, l1.at, l2.at, l3.at
    p0, p1, p2, p3 = l0.position, l1.position, l2.position, l3.position
    while p0 < l0.stop and p1 < l1.stop and p2 < l2.stop and p3 < l3.stop:
        a0, p0 = _decode(huffman, 0, a0, p0)
        a1, p1 = _decode(huffman, 1, a1, p1)
        a2, p2 = _decode(huffman, 2, a2, p2)
        a3, p3 = _decode(huffman, 3, a3, p3)
    l0.at, l1.at, l2.at, l3.at = a0, a1, a2, a3
    l0.position, l1.position, l2.position, l3.position = p0, p1, p2, p3
    return 0


@helper
def block_end(huffman: Huffman, lane: int, block: int) -> Ints:
    """The bit address and position that `skip_runs` noted at the end of a block (from 1)."""
    return huffman.block_ends + 2 * (lane * LANE_ENDS + block)


@helper
def _skip(huffman: Huffman, lane: int, at: int, position: int) -> tuple[int, int]:
    at, position = _advance(_look_up(huffman, at, position)[0], at, position)
    end = block_end(huffman, lane, position >> 7)
    end[0], end[1] = at, position
    return at, position


@routine
def skip_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, noting only where blocks end."""
    l0, l1, l2, l3 = huffman.lanes[0], huffman.lanes[1], huffman.lanes[2], huffman.lanes[3]
    a0, a1, a2, a3 = l0.at, l1.at, l2.at, l3.at
    p0, p1, p2, p3 = l0.position, l1.position, l2.position, l3.position
    while p0 < l0.stop and p1 < l1.stop and p2 < l2.stop and p3 < l3.stop:
        a0, p0 = _skip(huffman, 0, a0, p0)
        a1, p1 = _skip(huffman, 1, a1, p1)
        a2, p2 = _skip(huffman, 2, a2, p2)
        a3, p3 = _skip(huffman, 3, a3, p3)
    l0.at, l1.at, l2.at, l3.at = a0, a1, a2, a3
    l0.position, l1.position, l2.position, l3.position = p0, p1, p2, p3
    return 0
