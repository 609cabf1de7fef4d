"""Weighted sums of bytes in integers, which take a third of the time of floats.

Kernels use them where the weights are short binary fractions. Floats lose nothing on those either, so the result is the
same. `steps.weights.shortened` rounds weights so that they are.
"""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Floats
from pixfeed.native.vector import Vector, pack

_MOST_TOTAL = 32767  # of a sum's whole weights, so that each fits an int16 and the sum is exact in a float32
_MOST_BITS = 15


@helper
def fraction_bits(weights: Floats, count: int) -> int:
    """How many bits to move the weights up, so that they are whole numbers that are small enough; or 0 if none do."""
    total = 0.0
    for number in range(count):
        total += abs(weights[number])
    bits = _MOST_BITS
    while bits and total * (1 << bits) > _MOST_TOTAL:
        bits -= 1
    for number in range(count):
        if not is_whole(weights[number], bits):
            return 0
    return bits


@helper
def is_whole(value: float, bits: int) -> bool:
    """Whether it is a whole number once it is moved up by this many bits."""
    moved = np.float64(value) * (1 << bits)
    return bool(moved == np.floor(moved))


@helper
def _rounded(sums: Vector, bits: int) -> Vector:
    """Drop the sums' fractions, to the nearest whole number and with ties to even."""
    return (sums + ((1 << (bits - 1)) - 1) + ((sums >> bits) & 1)) >> bits


@helper
def rounded_words(low_sums: Vector, high_sums: Vector, bits: int) -> Vector:
    """int16 lanes, from the sums that `zip_low` and `zip_high` have led to."""
    return pack(_rounded(low_sums, bits), _rounded(high_sums, bits))
