"""Filter bytes with weights that suit `fixed_point.py`. The ring of `convolve.py` then holds lines of int16."""

import numpy as np

from pixfeed.backends.cpu.fixed_point import rounded_words
from pixfeed.backends.cpu.padding import Padding, pad_line
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Ints, Pointer, cast
from pixfeed.native.vector import clamp, convert, dot_pairs, joined, load, splat, store, zip_high, zip_low

Words = Pointer[np.int16]
WORD_RUN = 32  # elements in a vector


@helper
def pair_weights(weights: Floats, offsets: Ints, taps: int, bits: int) -> int:
    """Make the weights into int16 where they are, with one more tap if they are odd. Returns the number of taps."""
    whole_weights = cast(weights, np.int16)
    for tap in range(taps):
        whole_weights[tap] = weights[tap] * (1 << bits)
    whole_weights[taps] = 0
    offsets[taps] = 0
    return taps + taps % 2


@routine
def read_words(line: Words, row: Bytes, padding: Padding) -> int:
    """As `read_padded_line`, for a row that is at least a vector long."""
    inside = line + padding.before
    pixels = row + padding.first
    count = padding.count
    for start in range(0, count, WORD_RUN):
        at = min(start, count - WORD_RUN)  # the last vector overlaps its neighbour
        store(inside + at, convert(load(pixels + at, WORD_RUN), np.int16))
    pad_line(line, padding)
    return 0


@routine
def sum_words(out: Bytes, ring: Words, offsets: Ints, weights: Floats, taps: int, bits: int, count: int) -> int:
    """Write `count` bytes, which must be at least two vectors. The taps are as `pair_weights` has left them."""
    pairs = cast(weights, np.int32)
    for start in range(0, count, 2 * WORD_RUN):
        at = min(start, count - 2 * WORD_RUN)
        first_low = first_high = second_low = second_high = splat(0, np.int32, 16)
        for pair in range(taps >> 1):
            even = ring + (at + offsets[2 * pair])
            odd = ring + (at + offsets[2 * pair + 1])
            first_low += dot_pairs(zip_low(load(even, WORD_RUN), load(odd, WORD_RUN)), pairs[pair])
            first_high += dot_pairs(zip_high(load(even, WORD_RUN), load(odd, WORD_RUN)), pairs[pair])
            even += WORD_RUN
            odd += WORD_RUN
            second_low += dot_pairs(zip_low(load(even, WORD_RUN), load(odd, WORD_RUN)), pairs[pair])
            second_high += dot_pairs(zip_high(load(even, WORD_RUN), load(odd, WORD_RUN)), pairs[pair])
        words = joined(rounded_words(first_low, first_high, bits), rounded_words(second_low, second_high, bits))
        store(out + at, convert(clamp(words, 0, 255), np.uint8))
    return 0
