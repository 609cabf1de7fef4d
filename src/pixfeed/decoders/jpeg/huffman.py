"""Look-up tables for Huffman decoding with no branch per symbol.

In the stream, each symbol is a code of 1 to 16 bits followed by the `size` bits of a coefficient's value. The code says
what `size` is, and how many zero coefficients come first. A value whose first bit is 0 is negative. One AC code says
instead that the rest of the block is zero.

The decoder looks up the next `PEEK` bits in a table. The *entry* that it finds says how many bits to consume, how to
make the value from them, and how far to move. Codes too long for that lead to a *subtable*, where `REST` more bits are
looked up. Where the bits hold two short symbols, a table of *pairs* takes both at once.

A lane decodes a *run* of whole MCUs at a time. All that it knows of its progress is its *position*: 128 times the
number of the block in the run (from 1), plus the zigzag *place* that it last wrote. The position says which table is
next and where a coefficient goes, so nothing needs a branch. Place 63 ends a block properly. Places above 63 end it
badly: the scan reports those, and decoding survives them. Every entry raises the position, so every run ends.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import FIRST_AC_TABLE, JpegHeader
from pixfeed.native.bits import bit_field, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct
from pixfeed.native.vector import splat, store

LANES = 4
RUN_BLOCKS = 24  # the most blocks in a run, which therefore uses under 24 * 64 * 27 bits
LANE_COEFFICIENTS = 64 * RUN_BLOCKS
LANE_ENDS = RUN_BLOCKS + 1

PLACE_BITS = 7  # the low bits of a position are its place, and the others its block
BLOCK_POSITIONS = 1 << PLACE_BITS
POSITIONS = BLOCK_POSITIONS * (RUN_BLOCKS + 1)
BLOCK_END = 63  # the last place of a block

_LONGEST_CODE = 16
PEEK = 11  # bits looked up at once
REST = _LONGEST_CODE + 1 - PEEK  # further bits that settle the longest code and its value's sign
REST_MASK = (1 << REST) - 1
_PEEK_MASK = (1 << PEEK) - 1

# `Huffman.entries` holds four DC tables, four AC tables and their four tables of pairs, and then the subtables.
_TO_PAIRS = 4  # from an AC table's number to that of its pairs
SUBTABLES = 12 << PEEK  # where they start
_MOST_SUBTABLES = 255

# Pairs serve only where they cannot pass the end of the block.
_PAIRED_PLACES = 56  # they are used after the places below this
_PAIR_REACH = 7  # and move by at most this many
_WORTH_PAIRING = 20_000  # bytes; a shorter scan does not repay building the pairs

_LARGEST_AC_SIZE = 10  # in bits; a DC difference may have one more
_SIXTEEN_ZEROS = 15  # with a size of 0, this count of zeros is the only one that does not end the block

# The fields of an entry. It stands for one symbol, or for a pair of which the leading one is known in full.
_MASK_SHIFT = 8
_PLACES_SHIFT = 16
_LEADING_ZEROS_SHIFT = 24
_BIAS_SHIFT = 32
_LEADING_SHIFT = 48
bits_of = bit_field(0, 8)  # to consume; 0 if the bias is the number of a subtable to look in
mask_of = bit_field(_MASK_SHIFT, 8)  # the new position is `(position | mask) + places`
places_of = bit_field(_PLACES_SHIFT, 8)
leading_zeros_of = bit_field(_LEADING_ZEROS_SHIFT, 8)  # the zero coefficients before the leading symbol's
bias_of = bit_field(_BIAS_SHIFT, 16)  # added to the consumed bits, it gives the value as an int16
leading_of = bit_field(_LEADING_SHIFT, 16)  # the leading symbol's value; for one symbol, 1 if irregular and else 0

# Moves, as the mask and places of an entry.
_TO_NEXT_BLOCK = ((BLOCK_POSITIONS - 1) << _MASK_SHIFT) | (1 << _PLACES_SHIFT)
_TO_BLOCK_END = BLOCK_END << _MASK_SHIFT
_PAST_BLOCK_END = _TO_BLOCK_END | (1 << _PLACES_SHIFT)

# The entries for bits that are no valid code. They too consume bits and move on.
_IRREGULAR = 1 << _LEADING_SHIFT
_BAD_AC = _LONGEST_CODE | _PAST_BLOCK_END | _IRREGULAR
_BAD_DC = _LONGEST_CODE | _TO_NEXT_BLOCK | _IRREGULAR


class Lane(Struct):
    """How far one of the interleaved decoders is in its run."""

    bit_address: int  # of its next symbol; see `Stream`
    position: int
    stop: int  # the position that ends the run
    task: int  # what the run belongs to; negative while the lane idles


class Huffman(Struct):
    """One file's tables, and the lanes with their output. It is one struct so that one register reaches it all."""

    entries: Annotated[Ints, SUBTABLES + (_MOST_SUBTABLES << REST)]
    table_after: Annotated[Pointer[np.uint16], POSITIONS]  # by position: where the next symbol's table is in `entries`
    destination: Annotated[Pointer[np.uint16], POSITIONS]  # by position: where in its lane a coefficient is stored
    coefficients: Annotated[Pointer[np.int16], LANES * LANE_COEFFICIENTS]
    code_lengths: Annotated[Bytes, 1 << PEEK]  # scratch for building pairs
    block_ends: Annotated[Ints, 2 * LANES * LANE_ENDS]  # see `lanes.block_ends`
    lanes: Annotated[Pointer[Lane], LANES]
    subtable_count: int


@routine
def _fill(entries: Ints, count: int, entry: int) -> int:
    """Write `count` copies of an entry."""
    if count >= 4:
        for index in range(0, count, 4):
            store(entries + min(index, count - 4), splat(entry, np.int64, 4))
    else:
        for index in range(count):
            entries[index] = entry
    return 0


@helper
def _bias_field(bias: int) -> int:
    return (bias & 0xFFFF) << _BIAS_SHIFT


@routine
def _build_table(entries: Ints, table: int, counts: Bytes, subtable_count: int) -> int:
    """Expand one of the file's tables. Returns the new number of subtables, or -1 if libjpeg would refuse the table.

    The file has the number of codes of each length at `counts`, and then their symbols. The codes themselves count up
    from zero, and gain a bit at each new length.
    """
    is_dc = table < FIRST_AC_TABLE
    bad = _BAD_DC if is_dc else _BAD_AC
    main_table = entries + (table << PEEK)
    symbols = counts + _LONGEST_CODE
    code = 0
    filled = 0  # entries of the main table written so far
    for length in range(1, _LONGEST_CODE + 1):
        for _ in range(counts[length - 1]):
            zeros = symbols[0] >> 4
            size = symbols[0] & 15
            if code + 1 >= (1 << length) or (is_dc and zeros) or subtable_count == _MOST_SUBTABLES:
                return -1

            if is_dc:
                move = _TO_NEXT_BLOCK
            elif size or zeros == _SIXTEEN_ZEROS:
                move = (zeros + 1) << _PLACES_SHIFT
            else:
                move = _TO_BLOCK_END
            # The consumed bits are the code and then the value, so the bias takes the code away again.
            positive = (length + size) | move | _bias_field(-(code << size))
            negative = (length + size) | move | _bias_field(1 - ((code + 1) << size))
            if size > _LARGEST_AC_SIZE + is_dc:
                positive = negative = bad

            # The code has every entry whose index starts with it. The next bit, the sign, cuts those in half.
            if length < PEEK:
                half = 1 << (PEEK - 1 - length)
                target = main_table + filled
                filled += 2 * half
            else:
                if (code >> (length - PEEK)) == filled:  # the first code with these leading bits opens a subtable
                    main_table[filled] = _bias_field(subtable_count)
                    _fill(entries + (SUBTABLES + (subtable_count << REST)), 1 << REST, bad)
                    filled += 1
                    subtable_count += 1
                half = 1 << (_LONGEST_CODE - length)
                subtable = SUBTABLES + ((subtable_count - 1) << REST)
                target = entries + (subtable + ((2 * half * code) & REST_MASK))
            _fill(target, half, negative)
            _fill(target + half, half, positive)
            code += 1
            symbols += 1
        code <<= 1
    _fill(main_table + filled, (1 << PEEK) - filled, bad)
    return subtable_count


@routine
def _build_pairs(huffman: Huffman, table: int, counts: Bytes) -> int:
    """From an AC table, build one whose entries take two symbols wherever the bits looked up settle both."""
    singles = huffman.entries + (table << PEEK)
    pairs = singles + (_TO_PAIRS << PEEK)

    code_lengths = huffman.code_lengths  # of the code that each index starts with, or PEEK if it is longer
    filled = 0
    for length in range(1, PEEK + 1):
        end = filled + (counts[length - 1] << (PEEK - length)) if length < PEEK else 1 << PEEK
        for index in range(filled, end):
            code_lengths[index] = length
        filled = end

    # The look-ups have a loop of their own, so that the other can become vector code.
    for index in range(1 << PEEK):
        second_index = (index << min(bits_of(singles[index]), PEEK)) & _PEEK_MASK
        pairs[index] = singles[second_index] | (code_lengths[second_index] << _LEADING_ZEROS_SHIFT)

    for index in range(1 << PEEK):
        first = singles[index]
        first_length = min(bits_of(first), PEEK)
        first_bits = shift_down(index, PEEK - first_length)
        second = pairs[index]
        second_code_length = leading_zeros_of(second)  # a lone symbol has no other use for that field
        # The index must hold all of the first symbol, and the second's code, and its sign if it has one.
        is_settled = first_length + min(second_code_length + 1, bits_of(second)) <= PEEK
        has_no_subtable = min(first_length, bits_of(second)) > 0
        is_plain = (mask_of(first) | leading_of(second)) == 0  # the block goes on, and the second symbol is regular
        places = places_of(first) + places_of(second)

        move = _TO_BLOCK_END if mask_of(second) else places << _PLACES_SHIFT
        leading_zeros = (places_of(first) - 1) << _LEADING_ZEROS_SHIFT
        leading = leading_zeros | ((first_bits + bias_of(first)) << _LEADING_SHIFT)
        bias = _bias_field(bias_of(second) - (first_bits << bits_of(second)))
        pair = (first_length + bits_of(second)) | move | bias | leading
        pairs[index] = pair if is_settled & (has_no_subtable & is_plain) & (places <= _PAIR_REACH) else first
    return 0


@routine
def build_tables(huffman: Huffman, header: JpegHeader, data: Bytes, size: int) -> int:
    """Build all the tables for a file. Returns false if they are irregular.

    `size` is the file's, and only decides whether pairs are worth building.
    """
    built = 0  # a bit for each table, since components may share them
    subtable_count = 0
    uses_pairs = size - header.scan_start > _WORTH_PAIRING
    for number in range(2 * header.component_count):
        component = header.components[number >> 1]
        is_ac = number & 1
        table = component.ac_table if is_ac else component.dc_table
        if not (built >> table) & 1:
            built |= 1 << table
            subtable_count = _build_table(huffman.entries, table, data + header.huffman_at[table], subtable_count)
            if subtable_count < 0:
                return False
            if is_ac and uses_pairs:
                _build_pairs(huffman, table, data + header.huffman_at[table])
    huffman.subtable_count = subtable_count

    to_early_table = _TO_PAIRS if uses_pairs else 0
    for block in range(RUN_BLOCKS):
        component = header.components[header.block_component[block % header.mcu_blocks]]
        table_after = huffman.table_after + BLOCK_POSITIONS * (block + 1)
        # The DC table follows the end of the block before, and also every bad end that a symbol can reach.
        store(table_after + (BLOCK_END - BLOCK_POSITIONS), splat(component.dc_table << PEEK, np.uint16, 32))
        store(table_after, splat(component.ac_table << PEEK, np.uint16, 64))
        store(table_after, splat((component.ac_table + to_early_table) << PEEK, np.uint16, _PAIRED_PLACES))
    return True
