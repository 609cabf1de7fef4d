"""Hashes: of a key and a counter, which gives random bits, and of bytes. Seeded batches and packs depend on both."""

import numpy as np

from pixfeed.native.bits import multiply_add, scramble, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, cast, clear, copy
from pixfeed.native.vector import lane, load, splat

_GOLDEN_RATIO_STEP = -0x61C8864680B583EB  # SplitMix64's increment, as a signed number
_KEY_SALT = 0x2545F4914F6CDD1D  # scrambling leaves 0 as it is, and 0 is the commonest seed
FRACTION_BITS = 53  # of a float64
_LAST_PLACE = 2.0**-FRACTION_BITS
_HASH_BYTES = 64  # taken at once, as eight words
_SALT_STEP = 0x1E3779B97F4A7C15


@helper
def derive(key: int, number: int) -> int:
    """Return 64 random bits, which are the key's `number`th. They can serve as a key in their turn."""
    return int(scramble(multiply_add(number, _GOLDEN_RATIO_STEP, scramble(key ^ _KEY_SALT))))


@helper
def uniform(key: int, draw: int) -> float:
    """Return the key's uniform number in [0, 1) that has the number `draw`."""
    return float(shift_down(derive(key, draw), 64 - FRACTION_BITS) * _LAST_PLACE)


@routine
def checksum(data: Bytes, size: int, scratch: Bytes) -> int:
    """A fast 64-bit hash that tells a changed file from the indexed one. `scratch` must have 64 bytes.

    Packs store these hashes, so the result must never change.
    """
    totals = splat(size, np.uint64, 8)
    salt = splat(0, np.uint64, 8)
    clear(scratch, _HASH_BYTES)  # for the last bytes, padded with zeros
    copy(scratch, data + (size & -_HASH_BYTES), size & (_HASH_BYTES - 1))
    for offset in range(0, size + 1, _HASH_BYTES):
        chunk = data + offset if offset + _HASH_BYTES <= size else scratch
        words = load(cast(chunk, np.uint64), 8)
        salt += _SALT_STEP  # so that moving bytes changes the sum
        salted = words ^ salt
        totals += (salted & 0xFFFFFFFF) * (salted >> 32) + words
    result = 0
    for number in range(8):
        result = scramble(multiply_add(result, 1, lane(totals, number)))  # an addition that may wrap
    return result
