"""Vectorised ways to rearrange memory. None reads or writes past the elements that it is given.

Where a length is not a whole number of vectors, the last vector overlaps the one before it. A *pitch* counts elements
from one row to the next, and a *stride* counts bytes.
"""

import numpy as np

from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, copy, itemsize
from pixfeed.native.vector import load, shuffler, store, transpose_tile

_LONG_ROW = 1024  # bytes; from here on, the C library's copy is worth its call

_reverse_bytes = shuffler(range(15, -1, -1))
_reverse_triples = shuffler(np.arange(48).reshape(16, 3)[::-1].ravel().tolist())


@routine
def transpose(
    target: Pointer[Sample], target_pitch: int, source: Pointer[Sample], source_pitch: int, rows: int, columns: int
) -> int:
    """Set `target[x * target_pitch + y] = source[y * source_pitch + x]`, for the source's `rows` and `columns`."""
    tile_width = 16 // itemsize(source)
    tile_height = 2 * tile_width
    if rows < tile_height or columns < tile_width:
        for y in range(rows):
            for x in range(columns):
                target[x * target_pitch + y] = source[y * source_pitch + x]
        return 0
    for top in range(0, rows, tile_height):
        y = min(top, rows - tile_height)
        for left in range(0, columns, tile_width):
            x = min(left, columns - tile_width)
            transpose_tile(target + (x * target_pitch + y), target_pitch, source + (y * source_pitch + x), source_pitch)
    return 0


@helper
def copy_rows(out: Bytes, out_stride: int, source: Bytes, stride: int, rows: int, size: int) -> None:
    """Copy `rows` rows of `size` bytes, which must be at least 1.

    Each range of sizes has its own loop, which covers a row with a few overlapping pieces of one constant size.
    """
    if size >= _LONG_ROW:
        for row in range(rows):
            copy(out + row * out_stride, source + row * stride, size)
    elif size > 64:
        for _ in range(rows):
            for offset in range(0, size - 64, 64):
                store(out + offset, load(source + offset, 64))
            store(out + (size - 64), load(source + (size - 64), 64))
            out += out_stride
            source += stride
    elif size >= 32:
        for _ in range(rows):
            store(out, load(source, 32))
            store(out + (size - 32), load(source + (size - 32), 32))
            out += out_stride
            source += stride
    elif size >= 8:
        last = size - 8
        second = min(8, last)
        third = min(16, last)
        for _ in range(rows):
            store(out, load(source, 8))
            store(out + second, load(source + second, 8))
            store(out + third, load(source + third, 8))
            store(out + last, load(source + last, 8))
            out += out_stride
            source += stride
    elif size >= 4:
        for _ in range(rows):
            store(out, load(source, 4))
            store(out + (size - 4), load(source + (size - 4), 4))
            out += out_stride
            source += stride
    else:
        for _ in range(rows):
            first_byte = source[0]
            middle_byte = source[size >> 1]
            last_byte = source[size - 1]
            out[0] = first_byte
            out[size >> 1] = middle_byte
            out[size - 1] = last_byte
            out += out_stride
            source += stride


@routine
def copy_reversed(out: Bytes, out_stride: int, source: Bytes, stride: int, rows: int, count: int, size: int) -> int:
    """Copy `rows` rows of `count` pixels of `size` bytes, with each row's pixels in the opposite order."""
    for _ in range(rows):
        if count >= 16 and size == 1:
            for start in range(0, count, 16):
                x = min(start, count - 16)
                store(out + x, _reverse_bytes(load(source + (count - 16 - x), 16)))
        elif count >= 16 and size == 3:
            for start in range(0, count, 16):  # reading forwards, which the processor fetches ahead better
                x = min(start, count - 16)
                prefetch(out + (out_stride + 3 * x))  # which it does not do for the stores
                store(out + 3 * (count - 16 - x), _reverse_triples(load(source + 3 * x, 48)))
        else:  # each pixel as a row, from the last backwards
            copy_rows(out, size, source + (count - 1) * size, -size, count, size)
        out += out_stride
        source += stride
    return 0
