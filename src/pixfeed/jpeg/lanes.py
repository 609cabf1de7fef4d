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
def _look_up(huffman: Huffman, at: int, position: int) -> tuple[int, int]:
    """The next symbol's table entry, and the bits that it consumes."""
    word = load_big_endian(cast(shift_down(at, 3), np.uint8)) << (at & 7)
    entry = huffman.entries[huffman.table_after[position] + shift_down(word, 64 - PEEK)]
    if rarely(entry & 63 == 0):
        entry = huffman.entries[SUBTABLES + (entry >> 16 << REST) + (shift_down(word, 47) & ((1 << REST) - 1))]
    return entry, shift_down(word, -entry)


@helper
def _next_symbol(huffman: Huffman, at: int, position: int) -> tuple[int, int, int]:
    """The bit address and the position after one symbol, and its value in the low 11 bits."""
    entry, bits = _look_up(huffman, at, position)
    return at + (entry & 63), (position | entry >> 8 & 255) + (entry >> 27), bits + (entry >> 16)


@helper
def dc_difference(huffman: Huffman, at: int, block: int) -> tuple[int, int]:
    """The signed DC difference that starts an MCU's block (from 0), and whether its code is irregular."""
    entry, bits = _look_up(huffman, at, 128 * block + BLOCK_END)
    value = bits + (entry >> 16 & 2047) + ((entry & 64) << 5)
    return (value & 2047) - (value & 2048), entry & IRREGULAR


@routine
def decode_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, storing coefficients."""
    l0, l1, l2, l3 = huffman.lanes[0], huffman.lanes[1], huffman.lanes[2], huffman.lanes[3]
    a0, a1, a2, a3 = l0.at, l1.at, l2.at, l3.at
    p0, p1, p2, p3 = l0.position, l1.position, l2.position, l3.position
    out, destination = huffman.coefficients, huffman.destination
    while p0 < l0.stop and p1 < l1.stop and p2 < l2.stop and p3 < l3.stop:
        a0, p0, v0 = _next_symbol(huffman, a0, p0)
        a1, p1, v1 = _next_symbol(huffman, a1, p1)
        a2, p2, v2 = _next_symbol(huffman, a2, p2)
        a3, p3, v3 = _next_symbol(huffman, a3, p3)
        d0, d1, d2, d3 = destination[p0], destination[p1], destination[p2], destination[p3]
        # Stores come last: where loads may not pass a store of unknown address, one in between serialises the lanes.
        out[d0] = v0
        out[d1 + LANE_COEFFICIENTS] = v1
        out[d2 + 2 * LANE_COEFFICIENTS] = v2
        out[d3 + 3 * LANE_COEFFICIENTS] = v3
    l0.at, l1.at, l2.at, l3.at = a0, a1, a2, a3
    l0.position, l1.position, l2.position, l3.position = p0, p1, p2, p3
    return 0


@helper
def block_end(huffman: Huffman, lane: int, block: int) -> Ints:
    """The bit address and position that `skip_runs` noted at the end of a block (from 1)."""
    return huffman.block_ends + 2 * (lane * LANE_ENDS + block)


@helper
def _note(huffman: Huffman, lane: int, at: int, position: int) -> None:
    end = block_end(huffman, lane, position >> 7)
    end[0], end[1] = at, position


@routine
def skip_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, noting only where blocks end."""
    l0, l1, l2, l3 = huffman.lanes[0], huffman.lanes[1], huffman.lanes[2], huffman.lanes[3]
    a0, a1, a2, a3 = l0.at, l1.at, l2.at, l3.at
    p0, p1, p2, p3 = l0.position, l1.position, l2.position, l3.position
    while p0 < l0.stop and p1 < l1.stop and p2 < l2.stop and p3 < l3.stop:
        a0, p0, _ = _next_symbol(huffman, a0, p0)
        a1, p1, _ = _next_symbol(huffman, a1, p1)
        a2, p2, _ = _next_symbol(huffman, a2, p2)
        a3, p3, _ = _next_symbol(huffman, a3, p3)
        _note(huffman, 0, a0, p0)
        _note(huffman, 1, a1, p1)
        _note(huffman, 2, a2, p2)
        _note(huffman, 3, a3, p3)
    l0.at, l1.at, l2.at, l3.at = a0, a1, a2, a3
    l0.position, l1.position, l2.position, l3.position = p0, p1, p2, p3
    return 0
