"""Deflate's Huffman codes, and the tables in which the next bits of a stream are looked up.

A stream's first bit is the lowest of a word, so a table is indexed by codes with their bits reversed. What a table does
not hold has the entry 0, and is found by `find_symbol`.

A *number entry* stands for a symbol with extra bits after it, such as a distance. From its lowest byte up, it has the
bits of both, the bits of the code alone, and in two bytes the number to which the extra bits are added.

A *step entry* stands for all that one look-up decodes: up to four literals, and then perhaps a match's length. From its
lowest byte up, it has their bits, the count of literals, in two bytes the length or 0, and the literals.
"""

from typing import Annotated, Any

import numpy as np
from numba import types

from pixfeed.native.bits import bit_field, shift_down, trailing_zeros
from pixfeed.native.compiler import helper, routine
from pixfeed.native.instruction import instruction
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, clear, copy, local_words
from pixfeed.native.vector import load, matches, splat, where_less

LONGEST_CODE = 15
_CODE_LENGTHS = LONGEST_CODE + 1  # with 0, for a symbol that is not used
MOST_SYMBOLS = 288
END_OF_BLOCK = 256  # the symbols below it are literals, and those above it lengths
STEP_BITS = 11  # the most that index a table of steps
NUMBER_BITS = 8  # and those that index a table of numbers
_MOST_LITERALS = 4  # in a step
NO_STEP = 0
BLOCK_ENDS = 1 << 32  # with the bits of its code, this stands in for a step

bits_of = bit_field(0, 8)
_code_bits_of = bit_field(8, 8)
base_of = bit_field(16, 16)
literal_count_of = bit_field(8, 8)
length_of = bit_field(16, 16)
literals_of = bit_field(32, 32)


def _meanings(first: int, extra_bits: list[int]) -> list[int]:
    """The number entries, less their codes, of symbols that share out the numbers from `first` on."""
    meanings = []
    for bits in extra_bits:
        meanings.append((first << 16) | bits)
        first += 1 << bits
    return meanings


# Three alphabets, end to end. The lengths' starts at END_OF_BLOCK, and has two unused symbols after that of 258.
_OF_LENGTHS = [0, *_meanings(3, [max(symbol // 4 - 1, 0) for symbol in range(28)]), 258 << 16, 0, 0]
_OF_DISTANCES = _meanings(1, [max(symbol // 2 - 1, 0) for symbol in range(30)])
_OF_CODE_LENGTHS = [(symbol << 16) | bits for symbol, bits in enumerate([0] * 16 + [2, 3, 7])]
_MEANINGS = np.array(_OF_LENGTHS + _OF_DISTANCES + _OF_CODE_LENGTHS, np.int64)
_LENGTHS = -END_OF_BLOCK
DISTANCES = len(_OF_LENGTHS)
CODE_LENGTHS = DISTANCES + len(_OF_DISTANCES)


class Code(Struct):
    """A Huffman code. Its symbols are sorted by their codes, and so by the lengths of those."""

    limits: Annotated[Pointer[np.uint16], _CODE_LENGTHS]  # by length: the first longer code, filled up to 15 bits
    ends: Annotated[Pointer[np.uint16], _CODE_LENGTHS]  # by length: the place of that code's symbol
    symbols: Annotated[Pointer[np.uint16], MOST_SYMBOLS]


class StepTable(Struct):
    """The table for literals and lengths, and a list of its different steps, from which it is made."""

    entries: Annotated[Ints, 1 << STEP_BITS]
    mask: int  # of the bits that index it
    # At most 2**n steps have n bits, since none of those starts with another. They are listed from 2**n on.
    steps: Annotated[Ints, 2 << STEP_BITS]
    patterns: Annotated[Pointer[np.uint16], 2 << STEP_BITS]  # each step's bits
    list_ends: Annotated[Ints, STEP_BITS + 1]
    literal_ends: Annotated[Ints, STEP_BITS + 1]  # each list starts with the lone literals


@instruction
def _reversed(word: Any) -> Any:
    return types.int64, lambda builder, word: builder.bitreverse(word)


@routine
def make_code(code: Code, lengths: Bytes, count: int) -> int:
    """Fill `code` from its symbols' lengths, which must be at most 15.

    Returns how many patterns of 15 bits start with no code. If that is negative, there is no such code.
    """
    places = local_words()
    clear(places, _CODE_LENGTHS)
    for symbol in range(count):
        if lengths[symbol]:
            places[lengths[symbol]] += 1
    end = 0
    limit = 0
    for length in range(_CODE_LENGTHS):
        symbol_count = places[length]
        places[length] = end
        end += symbol_count
        limit += symbol_count << (LONGEST_CODE - length)
        code.ends[length] = end
        code.limits[length] = limit
    for symbol in range(count):
        length = lengths[symbol]
        if length:
            code.symbols[places[length]] = symbol
            places[length] += 1
    return (1 << LONGEST_CODE) - limit


@helper
def _pattern_at(code: Code, place: int, length: int) -> int:
    """The code of the symbol in this place, as it stands in a stream."""
    number = (code.limits[length] >> (LONGEST_CODE - length)) - (code.ends[length] - place)
    return int(shift_down(_reversed(number), 64 - length))


@helper
def find_symbol(code: Code, bits: int) -> tuple[int, int]:
    """The symbol that these bits start with, and the length of its code. That is 0 if there is none."""
    number = shift_down(_reversed(bits), 64 - LONGEST_CODE)
    numbers = splat(number, np.uint16, _CODE_LENGTHS)
    ones = splat(1, np.uint16, _CODE_LENGTHS)
    length = trailing_zeros(matches(where_less(numbers, load(code.limits, _CODE_LENGTHS), ones, ones ^ 1), 1))
    if length > LONGEST_CODE:
        return 0, 0
    codes_after = (code.limits[length] - 1 - number) >> (LONGEST_CODE - length)
    return code.symbols[code.ends[length] - 1 - codes_after], length


@helper
def _number_entry(alphabet: int, symbol: int, length: int) -> int:
    return int(_MEANINGS[alphabet + symbol] + length + (length << 8))


@helper
def extra_of(entry: int, bits: int) -> int:
    """The value of a number entry's extra bits. `bits` start with its code."""
    return int(shift_down(bits & ((1 << (entry & 63)) - 1), _code_bits_of(entry)))


@routine
def find_distance(code: Code, bits: int) -> int:
    """The number entry of the distance that these bits start with, or 0 for none."""
    symbol, length = find_symbol(code, bits)
    return _number_entry(DISTANCES, symbol, length) if length else 0


@helper
def _literal_step(literal: int, bit_count: int) -> int:
    return bit_count | (1 << 8) | (literal << 32)


@helper
def find_step(code: Code, bits: int) -> int:
    """The step entry of the one symbol that these bits start with; or BLOCK_ENDS, or NO_STEP."""
    symbol, length = find_symbol(code, bits)
    if length == 0:
        return NO_STEP
    if symbol < END_OF_BLOCK:
        return _literal_step(symbol, length)
    if symbol == END_OF_BLOCK:
        return BLOCK_ENDS | length
    entry = _number_entry(_LENGTHS, symbol, length)
    return bits_of(entry) | ((base_of(entry) + extra_of(entry, bits)) << 16) if base_of(entry) else NO_STEP


# A table grows a bit at a time: it is doubled, and then gets the entries that have just so many bits.


@routine
def fill_numbers(table: Pointer[np.uint32], code: Code, alphabet: int) -> int:
    """Fill a table with the number entries of an alphabet: DISTANCES or CODE_LENGTHS."""
    table[0] = 0
    for length in range(1, NUMBER_BITS + 1):
        half = 1 << (length - 1)
        copy(table + half, table, half)
        for place in range(code.ends[length - 1], code.ends[length]):
            table[_pattern_at(code, place, length)] = _number_entry(alphabet, code.symbols[place], length)
    return 0


@helper
def _add_step(table: StepTable, at: int, pattern: int, step: int) -> None:
    table.entries[pattern] = step
    table.steps[at] = step
    table.patterns[at] = pattern


@helper
def _add_literals(table: StepTable, code: Code, bit_count: int, at: int) -> int:
    """List the literals that have so many bits, from `at` on. Returns the list's new end, as the next two do."""
    for place in range(code.ends[bit_count - 1], code.ends[bit_count]):
        symbol = code.symbols[place]
        if symbol >= END_OF_BLOCK:
            break
        _add_step(table, at, _pattern_at(code, place, bit_count), _literal_step(symbol, bit_count))
        at += 1
    return at


@helper
def _add_lengths(table: StepTable, code: Code, bit_count: int, at: int) -> int:
    """List the lengths that have so many bits, with their extra ones."""
    for length in range(1, bit_count + 1):
        literal_count = table.literal_ends[length] - (1 << length)
        for place in range(code.ends[length - 1] + literal_count, code.ends[length]):
            entry = _number_entry(_LENGTHS, code.symbols[place], length)
            if bits_of(entry) == bit_count and base_of(entry):
                pattern = _pattern_at(code, place, length)
                for extra in range(1 << (bit_count - length)):
                    _add_step(table, at, pattern | (extra << length), bit_count | ((base_of(entry) + extra) << 16))
                    at += 1
    return at


@helper
def _add_longer_steps(table: StepTable, bit_count: int, at: int) -> int:
    """List the steps with so many bits that are a literal and then a shorter step."""
    for first_bits in range(1, bit_count):
        rest_bits = bit_count - first_bits
        rest_end = table.list_ends[rest_bits]
        for first in range(1 << first_bits, table.literal_ends[first_bits]):
            literal = table.steps[first]
            pattern = table.patterns[first]
            for rest in range(1 << rest_bits, rest_end):
                step = table.steps[rest]
                if literal_count_of(step) < _MOST_LITERALS:
                    longer = literal + (step & 0xFFFFFFFF) + (literals_of(step) << 40)
                    _add_step(table, at, pattern | (table.patterns[rest] << first_bits), longer)
                    at += 1
    return at


@routine
def fill_steps(table: StepTable, code: Code, index_bits: int) -> int:
    """Fill the table for a code of literals and lengths. `index_bits` must be at most STEP_BITS."""
    table.mask = (1 << index_bits) - 1
    table.entries[0] = NO_STEP
    for bit_count in range(1, index_bits + 1):
        half = 1 << (bit_count - 1)
        copy(table.entries + half, table.entries, half)
        end = _add_literals(table, code, bit_count, 1 << bit_count)
        table.literal_ends[bit_count] = end
        end = _add_lengths(table, code, bit_count, end)
        table.list_ends[bit_count] = _add_longer_steps(table, bit_count, end)
    return 0
