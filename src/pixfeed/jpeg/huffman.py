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
_PAIRS = 4  # tables 0 to 3 are DC and 4 to 7 AC; this far after each AC table is its table of pairs
SUBTABLES = 12 << PEEK
_MOST_SUBTABLES = 255
_PAIRED_PLACES, _LONGEST_PAIR = 56, 8  # pairs serve only where their first symbol cannot end the block
_WORTH_PAIRING = 24_000  # bytes; a shorter scan does not repay building the pairs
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
    leading: Annotated[Pointer[np.uint16], SUBTABLES]  # a pair's first value (11 bits) and the zeros before it; or 0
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
def _build_pairs(huffman: Huffman, table: int, counts: Bytes) -> int:
    """From an AC table, one whose entries take two symbols wherever the bits looked up settle both."""
    single, lengths, filled = huffman.entries + (table << PEEK), huffman.code_lengths, 0
    pairs, leading = single + (_PAIRS << PEEK), huffman.leading + (table + _PAIRS << PEEK)
    for length in range(1, PEEK + 1):
        end = filled + (counts[length - 1] << (PEEK - length)) if length < PEEK else 1 << PEEK
        for index in range(filled, end):
            lengths[index] = length
        filled = end
    for index in range(1 << PEEK):
        first = single[index]
        used = min(first & 63, PEEK)
        rest, bits = index << used & ((1 << PEEK) - 1), index >> (PEEK - used)
        second, places = single[rest], (first >> 27) + (single[rest] >> 27)
        settled = used + min(lengths[rest] + 1, second & 63) <= PEEK  # the code, and the sign if there is one
        regular = (first & (_END_BLOCK | IRREGULAR)) | (second & IRREGULAR) == 0
        if settled & regular & (used > 0) & (second & 63 > 0) & (places < _LONGEST_PAIR):
            move = _END_BLOCK if second & _END_BLOCK else places << 27
            pairs[index] = used + (second & 63) | move | ((second >> 16) - (bits << (second & 63)) & 2047) << 16
            leading[index] = (bits + (first >> 16) & 2047) | (first >> 27) - 1 << 11
        else:
            pairs[index], leading[index] = first, 0
    return 0


@routine
def build_tables(huffman: Huffman, header: Header, data: Bytes, size: int) -> int:
    """Get ready for a file. False if its tables are irregular."""
    built = subtables = 0
    paired = size - header.scan_start > _WORTH_PAIRING
    for number in range(2 * header.component_count):
        component = header.components[number >> 1]
        table = component.ac_table if number & 1 else component.dc_table
        if not built >> table & 1:
            built |= 1 << table
            subtables = _build_table(huffman.entries, table, data + header.huffman_at[table], subtables)
            if subtables < 0:
                return False
            if number & paired:
                _build_pairs(huffman, table, data + header.huffman_at[table])
    for block in range(RUN_BLOCKS):
        component = header.components[header.block_component[block % header.mcu_blocks]]
        after = huffman.table_after + 128 * (block + 1)
        store(after + (BLOCK_END - 128), splat(component.dc_table << PEEK, np.uint16, 32))
        store(after, splat(component.ac_table << PEEK, np.uint16, 64))
        store(after, splat(component.ac_table + _PAIRS * paired << PEEK, np.uint16, _PAIRED_PLACES))
    return True
