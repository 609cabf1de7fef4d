"""Look-up tables for Huffman decoding with no branch per symbol.

A `position` is 128 times a block's number in its run (from 1), plus the zigzag place last written. Place 63 ends a
block properly. Places above 63 end it badly: the scan reports those, and decoding survives them. Every symbol raises
the position, so every run ends.
"""

from typing import Annotated

import numpy as np

from pixfeed.jpeg.header import Header
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct
from pixfeed.native.vector import splat, store

LANES = 4
RUN_BLOCKS = 24  # the most blocks in a run; a run uses under 24 * 64 * 27 bits
LANE_COEFFICIENTS = 64 * RUN_BLOCKS
POSITIONS = 128 * (RUN_BLOCKS + 1)
BLOCK_END = 63

PEEK = 11  # bits looked up at once
REST = 17 - PEEK  # bits that settle the longest code and its sign
_SKIPPING = 4  # tables 0 to 3 are DC and 4 to 7 AC; this far after each AC table is one that skips several symbols
SUBTABLES = 12 << PEEK
_MOST_SUBTABLES = 255
_LONGEST_SKIP = 15  # such tables serve the first 48 places, so only an entry's last symbol can end the block
LANE_ENDS = RUN_BLOCKS + 1

# A table entry, from its low bits up:
#    6  bits to consume; 0 if the entry only names a subtable
#    1  bit 11 of the bias, which only a DC difference needs
#    1  set if the code is irregular
#    8  a mask to OR into the position
#   11  the bias: added to the consumed bits, it gives the value
#    5  what to add to the position
IRREGULAR = 1 << 7
_NEXT_BLOCK, _END_BLOCK = 127 << 8 | 1 << 27, BLOCK_END << 8
_BAD_AC = 16 | IRREGULAR | _END_BLOCK | 1 << 27
_BAD_DC = 16 | IRREGULAR | _NEXT_BLOCK


class Lane(Struct):
    at: int  # bit address
    position: int
    stop: int  # the position that ends the run
    task: int  # what the run belongs to; negative while the lane idles


class Huffman(Struct):
    entries: Annotated[Pointer[np.uint32], SUBTABLES + (_MOST_SUBTABLES << REST)]
    table_after: Annotated[Pointer[np.uint16], POSITIONS]  # where the next symbol's table starts in `entries`
    destination: Annotated[Pointer[np.uint16], POSITIONS]  # where a position's coefficient is stored
    coefficients: Annotated[Pointer[np.int16], LANES * LANE_COEFFICIENTS]  # only the low 11 bits count
    code_lengths: Annotated[Bytes, 1 << PEEK]
    block_ends: Annotated[Ints, 2 * LANES * LANE_ENDS]  # (bit address, position) by lane and block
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
    first, symbols, code = entries + (table << PEEK), counts + 16, 0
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
            if length < PEEK:
                half = 1 << (PEEK - 1 - length)
                target = first + filled
                filled += 2 * half
            else:
                if code >> (length - PEEK) == filled:
                    first[filled] = subtables << 16
                    _fill(entries + (SUBTABLES + (subtables << REST)), 1 << REST, bad)
                    filled, subtables = filled + 1, subtables + 1
                half = 1 << (16 - length)
                target = entries + (SUBTABLES + ((subtables - 1) << REST) + (2 * half * code & ((1 << REST) - 1)))
            _fill(target, half, negative)
            _fill(target + half, half, positive)
            code, symbols = code + 1, symbols + 1
        code <<= 1
    _fill(first + filled, (1 << PEEK) - filled, bad)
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
    return True


@routine
def build_skipping_tables(huffman: Huffman, header: Header, data: Bytes) -> int:
    """For `skip_runs`: entries that pass over all the symbols whose codes lie within the bits looked up."""
    built, lengths = 0, huffman.code_lengths
    for number in range(header.component_count):
        table = header.components[number].ac_table
        if built >> table & 1:
            continue
        built |= 1 << table
        single, counts, filled = huffman.entries + (table << PEEK), data + header.huffman_at[table], 0
        for length in range(1, PEEK + 1):
            end = filled + (counts[length - 1] << (PEEK - length)) if length < PEEK else 1 << PEEK
            for index in range(filled, end):
                lengths[index] = length
            filled = end
        for index in range(1 << PEEK):
            entry = single[index]
            while 0 < entry & 63 < PEEK and not entry & (_END_BLOCK | IRREGULAR):
                rest = index << (entry & 63) & ((1 << PEEK) - 1)
                following, places = single[rest], (entry >> 27) + (single[rest] >> 27)
                if (entry & 63) + lengths[rest] > PEEK or places > _LONGEST_SKIP or following & IRREGULAR:
                    break
                entry = (entry & 63) + (following & 63) | (_END_BLOCK if following & _END_BLOCK else places << 27)
            single[(_SKIPPING << PEEK) + index] = entry
    return 0


@routine
def choose_tables(huffman: Huffman, header: Header, skipping: int) -> int:
    """Say which table decodes the symbol after each position."""
    for block in range(RUN_BLOCKS):
        component, after = (
            header.components[header.block_component[block % header.mcu_blocks]],
            huffman.table_after + 128 * (block + 1),
        )
        store(after + (BLOCK_END - 128), splat(component.dc_table << PEEK, np.uint16, 32))
        store(after, splat(component.ac_table << PEEK, np.uint16, 64))
        if skipping:
            store(after, splat(component.ac_table + _SKIPPING << PEEK, np.uint16, 48))
    return 0
