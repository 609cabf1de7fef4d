"""Huffman-decode four independent runs of blocks at once, with no branch per symbol.

One stream waits on its own table look-ups; four interleaved ones keep the core busy.

A lane's `position` is 128 times its block's number in the run (from 1), plus the zigzag place last written. Place 63
ends a block properly. Places above 63 end it badly: the scan reports those, and decoding survives them. Every symbol
raises the position, so every run ends.
"""

from typing import Annotated

import numpy as np

from pixfeed.jpeg.header import Header
from pixfeed.native.bits import load_big_endian, rarely, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, cast
from pixfeed.native.vector import splat, store

LANES = 4
RUN_BLOCKS = 24  # the most blocks in a run; a run uses under 24 * 64 * 27 bits
LANE_COEFFICIENTS = 64 * RUN_BLOCKS
POSITIONS = 128 * (RUN_BLOCKS + 1)
BLOCK_END = 63

_PEEK = 11  # bits looked up at once
_REST = 17 - _PEEK  # bits that settle the longest code and its sign
_MOST_SUBTABLES = 255
_LANE_ENDS = RUN_BLOCKS + 1

# A table entry, from its low bits up:
#    6  bits to consume; 0 if the entry only names a subtable
#    1  bit 11 of the bias, which only a DC difference needs
#    1  set if the code is irregular
#    8  a mask to OR into the position
#   11  the bias: added to the consumed bits, it gives the value
#    5  what to add to the position
_IRREGULAR = 1 << 7
_NEXT_BLOCK, _END_BLOCK = 127 << 8 | 1 << 27, BLOCK_END << 8
_BAD_AC = 16 | _IRREGULAR | _END_BLOCK | 1 << 27
_BAD_DC = 16 | _IRREGULAR | _NEXT_BLOCK


class Lane(Struct):
    at: int  # bit address
    position: int
    stop: int  # the position that ends the run
    task: int  # what the run belongs to; negative while the lane idles


class Huffman(Struct):
    entries: Annotated[Pointer[np.uint32], (8 << _PEEK) + (_MOST_SUBTABLES << _REST)]
    table_after: Annotated[Pointer[np.uint16], POSITIONS]  # where the next symbol's table starts in `entries`
    destination: Annotated[Pointer[np.uint16], POSITIONS]  # where a position's coefficient is stored
    coefficients: Annotated[Pointer[np.int16], LANES * LANE_COEFFICIENTS]  # only the low 11 bits count
    block_ends: Annotated[Ints, 2 * LANES * _LANE_ENDS]  # (bit address, position) by lane and block
    lanes: Annotated[Pointer[Lane], LANES]


@routine
def _fill(entries: Pointer[np.uint32], count: int, entry: int) -> int:
    if count >= 8:
        for i in range(0, count, 8):
            store(entries + min(i, count - 8), splat(entry, np.uint32, 8))
    else:
        for i in range(count):
            entries[i] = entry
    return 0


@helper
def _bias_bits(bias: int) -> int:
    return (bias & 2047) << 16 | bias >> 5 & 64


@routine
def _build_table(entries: Pointer[np.uint32], table: int, counts: Bytes, subtables: int) -> int:
    """Expand one table. Returns the new number of subtables, or -1 if libjpeg would refuse the table."""
    is_dc = table < 4
    bad = _BAD_DC if is_dc else _BAD_AC
    first, symbols, code = entries + (table << _PEEK), counts + 16, 0
    filled = 0  # entries of `first` written so far; codes come in ascending order
    for length in range(1, 17):
        for _ in range(counts[length - 1]):
            run, size = symbols[0] >> 4, symbols[0] & 15
            if code + 1 >= 1 << length or (is_dc and run) or subtables == _MOST_SUBTABLES:
                return -1
            move = _NEXT_BLOCK if is_dc else (run + 1) << 27 if size or run == 15 else _END_BLOCK
            positive = length + size | move | _bias_bits(-(code << size))
            negative = length + size | move | _bias_bits(1 - ((code + 1) << size))
            if size > 10 + is_dc:
                positive = negative = bad
            if length < _PEEK:
                half = 1 << (_PEEK - 1 - length)
                target = first + filled
                filled += 2 * half
            else:
                if code >> (length - _PEEK) == filled:
                    first[filled] = subtables << 16
                    _fill(entries + ((8 << _PEEK) + (subtables << _REST)), 1 << _REST, bad)
                    filled, subtables = filled + 1, subtables + 1
                half = 1 << (16 - length)
                target = entries + ((8 << _PEEK) + ((subtables - 1) << _REST) + (2 * half * code & ((1 << _REST) - 1)))
            _fill(target, half, negative)
            _fill(target + half, half, positive)
            code, symbols = code + 1, symbols + 1
        code <<= 1
    _fill(first + filled, (1 << _PEEK) - filled, bad)
    return subtables


@routine
def build_tables(huffman: Huffman, header: Header, data: Bytes) -> int:
    """Get ready for a file. False if its tables are irregular."""
    built = subtables = 0
    for number in range(2 * header.component_count):
        component = header.components[number >> 1]
        table = component.ac_table if number & 1 else component.dc_table
        if not built >> table & 1:
            built |= 1 << table
            subtables = _build_table(huffman.entries, table, data + header.huffman_at[table], subtables)
            if subtables < 0:
                return False
    for block in range(RUN_BLOCKS):
        component = header.components[header.block_component[block % header.mcu_blocks]]
        store(huffman.table_after + (128 * block + BLOCK_END), splat(component.dc_table << _PEEK, np.uint16, 32))
        store(huffman.table_after + 128 * (block + 1), splat(component.ac_table << _PEEK, np.uint16, 64))
    return True


@helper
def begin_run(lane: Lane, at: int, blocks: int) -> None:
    """Start a lane on the first block of an MCU. `at` must lie within the stream."""
    lane.at, lane.position, lane.stop = at, BLOCK_END, 128 * blocks + BLOCK_END


@helper
def _look_up(huffman: Huffman, at: int, position: int) -> tuple[int, int]:
    """The next symbol's table entry, and the bits that it consumes."""
    word = load_big_endian(cast(shift_down(at, 3), np.uint8)) << (at & 7)
    entry = huffman.entries[huffman.table_after[position] + shift_down(word, 64 - _PEEK)]
    if rarely(entry & 63 == 0):
        entry = huffman.entries[(8 << _PEEK) + (entry >> 16 << _REST) + (shift_down(word, 47) & ((1 << _REST) - 1))]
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
    return (value & 2047) - (value & 2048), entry & _IRREGULAR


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
    return huffman.block_ends + 2 * (lane * _LANE_ENDS + block)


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
