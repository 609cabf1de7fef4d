"""Vectorised ways to rearrange memory. None reads or writes past the elements that it is given."""

import numpy as np

from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Pointer, Sample, copy, itemsize
from pixfeed.native.vector import load, shuffler, store, transpose_tile

_reverse_bytes = shuffler(range(15, -1, -1))
_reverse_triples = shuffler(np.arange(48).reshape(16, 3)[::-1].ravel().tolist())


@routine
def transpose(
    target: Pointer[Sample], target_pitch: int, source: Pointer[Sample], source_pitch: int, rows: int, columns: int
) -> int:
    """`target[x * target_pitch + y] = source[y * source_pitch + x]`"""
    tile_width = 16 // itemsize(source)
    tile_height = 2 * tile_width
    if rows < tile_height or columns < tile_width:
        for y in range(rows):
            for x in range(columns):
                target[x * target_pitch + y] = source[y * source_pitch + x]
        return 0
    for top in range(0, rows, tile_height):
        y = min(top, rows - tile_height)  # the last tile overlaps its neighbour
        for left in range(0, columns, tile_width):
            x = min(left, columns - tile_width)
            transpose_tile(target + (x * target_pitch + y), target_pitch, source + (y * source_pitch + x), source_pitch)
    return 0


@routine
def copy_reversed(target: Bytes, source: Bytes, count: int, size: int) -> int:
    """Copy `count` pixels of `size` bytes, last first."""
    if count >= 16 and (size == 1 or size == 3):
        for first in range(0, count, 16):
            x = min(first, count - 16)
            if size == 1:
                store(target + x, _reverse_bytes(load(source + (count - 16 - x), 16)))
            else:
                store(target + 3 * x, _reverse_triples(load(source + 3 * (count - 16 - x), 48)))
    else:
        for x in range(count):
            copy(target + x * size, source + (count - 1 - x) * size, size)
    return 0
