"""Pack bytes by their runs, so that even a mask's small file can afford a seek index.

Packed bytes come in *pieces*: a count of plain bytes, a count of further copies of the last, and the plain ones.
"""

import numpy as np

from pixfeed.native.bits import trailing_zeros
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, copy
from pixfeed.native.vector import load, matches, splat, store

_VECTOR = 32  # bytes
_LONGEST = 255  # of either count
_LONGEST_RUN = _LONGEST + 1
_COUNT_BYTES = 2
RUN_SLACK = _LONGEST + 2 * _VECTOR  # bytes that may be touched after the unpacked ones


@helper
def _repeats(data: Bytes) -> int:
    """A bit for each of a vector of bytes, which is set if the next byte is the same."""
    return int(matches(load(data, _VECTOR) ^ load(data + 1, _VECTOR), 0))


@helper
def _plain_count(data: Bytes) -> int:
    """How many bytes there are up to the first that four copies follow, with it."""
    for at in range(0, _LONGEST, _VECTOR - 3):
        pairs = _repeats(data + at)
        triples = pairs & (pairs >> 1)
        run_starts = triples & (triples >> 2)
        if run_starts:
            return int(at + trailing_zeros(run_starts) + 1)
    return _LONGEST


@helper
def _copy_count(data: Bytes) -> int:
    """How many copies follow a byte."""
    for at in range(0, _LONGEST, _VECTOR):
        count = trailing_zeros(~_repeats(data + at))
        if count < _VECTOR:
            return int(at + count)
    return _LONGEST


@routine
def pack_runs(out: Bytes, room: int, data: Bytes, size: int) -> int:
    """Returns the length of the packed bytes, or -1 if they need more room."""
    length = 0
    at = 0
    while at < size:
        plain_count = min(_plain_count(data + at), _LONGEST, size - at)
        copy_count = min(_copy_count(data + (at + plain_count - 1)), size - at - plain_count)
        if length + _COUNT_BYTES + plain_count > room:
            return -1
        out[length] = plain_count
        out[length + 1] = copy_count
        copy(out + (length + _COUNT_BYTES), data + at, plain_count)
        length += _COUNT_BYTES + plain_count
        at += plain_count + copy_count
    return length


@routine
def unpack_runs(out: Bytes, room: int, packed: Bytes, length: int) -> int:
    """Returns the size of the unpacked bytes; or -1 if they need more room, or these are not packed bytes."""
    size = 0
    at = 0
    while at + _COUNT_BYTES < length:
        plain_count = packed[at]
        copy_count = packed[at + 1]
        at += _COUNT_BYTES
        if plain_count == 0 or at + plain_count > length or size + plain_count + copy_count > room:
            return -1
        copy(out + size, packed + at, plain_count)
        at += plain_count
        size += plain_count
        store(out + size, splat(packed[at - 1], np.uint8, _LONGEST_RUN))
        size += copy_count
    return size
