"""Look-up tables for Huffman decoding with no branch per symbol.

A `position` is 128 times a block's number in its run (from 1), plus the zigzag place last written. Place 63 ends a
block properly. Places above 63 end it badly: the scan reports those, and decoding survives them. Every entry raises
the position, so every run ends.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import Header
from pixfeed.native.bits import bit_field
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct
from pixfeed.native.vector import splat, store

LANES = 4
RUN_BLOCKS = 24  # the most blocks in a run, which therefore uses under 24 * 64 * 27 bits
LANE_COEFFICIENTS = 64 * RUN_BLOCKS
LANE_ENDS = RUN_BLOCKS + 1
POSITIONS = 128 * (RUN_BLOCKS + 1)
BLOCK_END = 63

PEEK = 11  # bits looked up at once
REST = 17 - PEEK  # further bits that settle the longest code and its sign
SUBTABLES = 12 << PEEK  # where they start
_MOST_SUBTABLES = 255
_PAIRS = 4  # tables 0 to 3 are DC and 4 to 7 AC; this far after each AC table is its table of pairs
_PAIRED_PLACES, _PAIR_REACH = 56, 7  # pairs serve only where they cannot pass the end of the block
_WORTH_PAIRING = 20_000  # bytes; a shorter scan does not repay building the pairs


# A table entry says what the next bits mean: one symbol, or a pair of which the leading one is known in full.
bits_of = bit_field(0, 8)  # to consume; 0 if the bias is the number of a subtable to look in
mask_of = bit_field(8, 8)  # the new position is `(position | mask) + places`
places_of = bit_field(16, 8)
leading_zeros_of = bit_field(24, 8)
bias_of = bit_field(32, 16)  # added to the consumed bits, it gives the value as an int16
leading_of = bit_field(48, 16)  # the leading symbol's value; 1 in an irregular entry, and otherwise 0

_NEXT_BLOCK, _END_BLOCK = 127 << 8 | 1 << 16, BLOCK_END << 8
_BAD_AC = 16 | _END_BLOCK | 1 << 16 | 1 << 48
_BAD_DC = 16 | _NEXT_BLOCK | 1 << 48


class Lane(Struct):
    at: int  # bit address
    position: int
    stop: int  # the position that ends the run
    task: int  # what the run belongs to; negative while the lane idles


class Huffman(Struct):
    entries: Annotated[Ints, SUBTABLES + (_MOST_SUBTABLES << REST)]
    table_after: Annotated[Pointer[np.uint16], POSITIONS]  # where the next symbol's table starts in `entries`
    destination: Annotated[Pointer[np.uint16], POSITIONS]  # where a position's coefficient is stored
    coefficients: Annotated[Pointer[np.int16], LANES * LANE_COEFFICIENTS]
    code_lengths: Annotated[Bytes, 1 << PEEK]
    block_ends: Annotated[Ints, 2 * LANES * LANE_ENDS]  # (bit address, position) by lane and block
    lanes: Annotated[Pointer[Lane], LANES]
    subtable_count: int


@routine
def _fill(entries: Ints, count: int, entry: int) -> int:
    if count >= 4:
        for i in range(0, count, 4):
            store(entries + min(i, count - 4), splat(entry, np.int64, 4))
    else:
        for i in range(count):
            entries[i] = entry
    return 0


@helper
def _bias(value: int) -> int:
    return (value & 0xFFFF) << 32


@routine
def _build_table(entries: Ints, table: int, counts: Bytes, subtables: int) -> int:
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
            move = _NEXT_BLOCK if is_dc else (run + 1) << 16 if size or run == 15 else _END_BLOCK
            positive = length + size | move | _bias(-(code << size))
            negative = length + size | move | _bias(1 - ((code + 1) << size))
            if size > 10 + is_dc:
                positive = negative = bad
            if length < PEEK:
                half = 1 << (PEEK - 1 - length)
                target = first + filled
                filled += 2 * half
            else:
                if code >> (length - PEEK) == filled:
                    first[filled] = _bias(subtables)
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
    singles, lengths, filled = huffman.entries + (table << PEEK), huffman.code_lengths, 0
    pairs = singles + (_PAIRS << PEEK)
    for length in range(1, PEEK + 1):
        end = filled + (counts[length - 1] << (PEEK - length)) if length < PEEK else 1 << PEEK
        for index in range(filled, end):
            lengths[index] = length
        filled = end
    for index in range(1 << PEEK):
        first = singles[index]
        used = min(bits_of(first), PEEK)
        rest, bits = index << used & ((1 << PEEK) - 1), index >> (PEEK - used)
        second = singles[rest]
        settled = used + min(lengths[rest] + 1, bits_of(second)) <= PEEK  # the code, and the sign if there is one
        plain = (min(used, bits_of(second)) > 0) & (mask_of(first) | leading_of(second) == 0)
        if settled & plain & (places_of(first) + places_of(second) <= _PAIR_REACH):
            move = _END_BLOCK if mask_of(second) else places_of(first) + places_of(second) << 16
            leading = places_of(first) - 1 << 24 | bits + bias_of(first) << 48
            pairs[index] = used + bits_of(second) | move | _bias(bias_of(second) - (bits << bits_of(second))) | leading
        else:
            pairs[index] = first
    return 0


@routine
def build_tables(huffman: Huffman, header: Header, data: Bytes, size: int) -> int:
    """Get ready to walk a file of `size` bytes. False if its tables are irregular."""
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
    huffman.subtable_count = subtables
    for block in range(RUN_BLOCKS):
        component = header.components[header.block_component[block % header.mcu_blocks]]
        after = huffman.table_after + 128 * (block + 1)
        store(after + (BLOCK_END - 128), splat(component.dc_table << PEEK, np.uint16, 32))
        store(after, splat(component.ac_table << PEEK, np.uint16, 64))
        store(after, splat(component.ac_table + _PAIRS * paired << PEEK, np.uint16, _PAIRED_PLACES))
    return True
