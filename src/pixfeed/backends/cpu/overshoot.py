"""A uint8 resize that clips only at its end, as OpenCV's does.

A cubic or Lanczos filter overshoots at an edge, below 0 or above 255, and the second pass may bring such a value back.
So here the pass down leaves int16, a *band* of 32 rows at a time. The band is transposed and summed across while it is
still in the cache. `resample.py` explains the passes and elements, and `weights.py` the parts of weights.
"""

from typing import Any

import numpy as np

from pixfeed.backends.cpu.scratch import Scratch, plane_count
from pixfeed.backends.cpu.sizes import aligned
from pixfeed.backends.cpu.weights import TWO_PARTS, Weights, build_weights, join_sums, weights_bytes
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, cast, copy
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    dot_pairs,
    load,
    pack,
    splat,
    store,
    transpose_tile,
    zip_high,
    zip_low,
)
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_BAND = 32  # rows; it is also the number of elements that are summed at once
_TILE_HEIGHT = 16  # of `transpose_tile`, for int16
_TILE_WIDTH = 8


@helper
def _weighted_sum(row: Pointer[Any], pitch: int, weights: Pointer[np.int32], count: int, most: int) -> Vector:
    """The rounded sum of 32 elements of `count` rows of uint8 or int16, as int16. Weights go on as 0 up to `most`."""
    low0 = low1 = high0 = high1 = splat(0, np.int32, 16)
    for tap in range(0, most, 2):
        upper = convert(load(row + min(tap, count - 1) * pitch, _BAND), np.int16)
        lower = convert(load(row + min(tap + 1, count - 1) * pitch, _BAND), np.int16)
        pairs0 = zip_low(upper, lower)
        pairs1 = zip_high(upper, lower)
        low0 += dot_pairs(pairs0, weights[tap])
        low1 += dot_pairs(pairs1, weights[tap])
        high0 += dot_pairs(pairs0, weights[tap + 1])
        high1 += dot_pairs(pairs1, weights[tap + 1])
    return pack(join_sums(low0, high0, 0), join_sums(low1, high1, 0))


@helper
def _sum_down(out: Pointer[np.int16], rows: Bytes, pitch: int, width: int, table: Weights, output: int) -> None:
    """Write `width` elements of one output row, which must be at least 32."""
    first_row = rows + table.firsts[output] * pitch
    tap_step = pitch * table.direction
    weights = table.weights + output * table.pitch
    count = table.counts[output]
    most = table.most
    for start in range(0, width, _BAND):
        x = min(start, width - _BAND)  # the last elements overlap their neighbours
        store(out + x, _weighted_sum(first_row + x, tap_step, weights, count, most))


@helper
def _sum_across(out: Bytes, columns: Pointer[np.int16], group: int, table: Weights) -> None:
    """Resize a transposed band, which has `group` elements to a pixel, and clip it."""
    tap_step = _BAND * group * table.direction
    most = table.most
    for output in range(table.size):
        first_column = columns + _BAND * group * table.firsts[output]
        weights = table.weights + output * table.pitch
        count = table.counts[output]
        for channel in range(group):
            total = _weighted_sum(first_column + _BAND * channel, tap_step, weights, count, most)
            store(out + _BAND * (output * group + channel), convert(clamp(total, 0, 255), np.uint8))


@routine
def resample_with_overshoot(operation: Operation, source: Picture, target: Picture, scratch: Scratch) -> int:
    """Crop, resize and flip a uint8 `source` into `target`. Returns DONE or NO_MEMORY."""
    across = scratch.across
    down = scratch.down
    across_bytes = weights_bytes(operation, operation.x)
    if not reserve(scratch.tables, across_bytes + weights_bytes(operation, operation.y)):
        return NO_MEMORY
    build_weights(across, operation, operation.x, TWO_PARTS, scratch.tables.data)
    build_weights(down, operation, operation.y, TWO_PARTS, scratch.tables.data + across_bytes)

    # The working memory holds a band, its transposed copy, the sums of that, and perhaps a copy of the source.
    group = source.pixel_pitch
    in_width = across.length * group
    out_width = across.size * group
    band_pitch = aligned(in_width, _BAND) | _BAND  # rows a power of two apart would share a cache set
    needs_copy = source.transposed or in_width < _BAND
    copy_size = band_pitch * down.length if needs_copy else 0
    if not reserve(scratch.lines, _BAND * (4 * band_pitch + out_width) + copy_size):
        return NO_MEMORY
    band = cast(scratch.lines.data, np.int16)
    columns = band + _BAND * band_pitch
    sums = cast(columns + _BAND * band_pitch, np.uint8)
    upright = sums + _BAND * out_width

    for plane in range(plane_count(target)):
        pixels = source.data + plane * source.plane_pitch
        rows = pixels + (down.lowest * source.row_pitch + across.lowest * group)
        pitch = source.row_pitch
        if source.transposed:
            corner = pixels + (across.lowest * pitch + down.lowest)
            transpose(upright, band_pitch, corner, pitch, across.length, down.length)
        elif needs_copy:
            for row in range(down.length):
                copy(upright + row * band_pitch, rows + row * pitch, in_width)
        if needs_copy:
            rows = upright
            pitch = band_pitch

        for top in range(0, down.size, _BAND):
            height = min(_BAND, down.size - top)
            for row in range(height):
                _sum_down(band + row * band_pitch, rows, pitch, max(in_width, _BAND), down, top + row)
            for x in range(0, in_width, _TILE_WIDTH):
                for y in range(0, height, _TILE_HEIGHT):
                    transpose_tile(columns + (x * _BAND + y), _BAND, band + (y * band_pitch + x), band_pitch)
            _sum_across(sums, columns, group, across)
            out = target.data + (plane * target.plane_pitch + top * target.row_pitch)
            transpose(out, target.row_pitch, sums, _BAND, out_width, height)
    return DONE
