"""RESAMPLE: across, then down, rounding in between, as Pillow does. For uint8 the arithmetic is Pillow's too.

Summing rows vectorises and summing neighbours does not, so the first pass works on transposed strips.
"""

import numpy as np

from pixfeed.cpu.scratch import Scratch, plane_count
from pixfeed.cpu.weights import WEIGHT_BITS, build_filter, filter_bytes
from pixfeed.native.buffer import reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, Sample, cast, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import clamp, convert, load, splat, store
from pixfeed.plan.table import Operation

STRIP = 32  # elements summed at once; the target's rows must have room for a whole number of them


@helper
def _weighted_sum(out: Pointer[Sample], row: Pointer[Sample], pitch: int, weights: Pointer[np.int32], count: int) -> None:
    """One strip of the sum of `count` rows."""
    if itemsize(out) == 1:
        fixed = splat(1 << (WEIGHT_BITS - 1), np.int32, STRIP)
        for tap in range(count):
            fixed += convert(load(row + tap * pitch, STRIP), np.int32) * weights[tap]
        store(out, convert(clamp(fixed >> WEIGHT_BITS, 0, 255), out))
    else:
        total = splat(0, np.float32, STRIP)
        for tap in range(count):
            total += convert(load(row + tap * pitch, STRIP), np.float32) * cast(weights, np.float32)[tap]
        if itemsize(out) == 2:
            store(out, convert(convert(clamp(total + 0.5, 0, 65535), np.int32), out))
        else:
            store(out, total)


@routine
def resample(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, across, down, group = operation.y, operation.x, scratch.across, scratch.down, source.pixel_pitch
    if not reserve(scratch.tables, filter_bytes(operation, x) + filter_bytes(operation, y)):
        return NO_MEMORY
    build_filter(across, operation, x, itemsize(pixels) == 1, scratch.tables.data)
    build_filter(down, operation, y, itemsize(pixels) == 1, scratch.tables.data + filter_bytes(operation, x))
    in_width, out_width, height = (across.end - across.lowest) * group, x.size * group, down.end - down.lowest
    pitch = (out_width + STRIP - 1) & -STRIP
    if not reserve(scratch.lines, (STRIP * (in_width + out_width) + pitch * height) * itemsize(pixels)):
        return NO_MEMORY
    columns = cast(scratch.lines.data, pixels)
    sums = columns + STRIP * in_width
    middle = sums + STRIP * out_width
    strip_height, column_step, row_step = min(STRIP, height), STRIP * group * x.direction, pitch * y.direction
    for plane in range(plane_count(target)):
        corner = pixels + (plane * source.plane_pitch + down.lowest * source.row_pitch + across.lowest * group)
        firsts, counts, weights, weights_pitch, lowest = across.firsts, across.counts, across.weights, across.pitch, across.lowest
        for start in range(0, height, STRIP):
            top = min(start, height - strip_height)  # the last strip overlaps its neighbour
            transpose(columns, STRIP, corner + top * source.row_pitch, source.row_pitch, strip_height, in_width)
            for channel in range(group):
                for output in range(x.size):
                    column = columns + STRIP * ((firsts[output] - lowest) * group + channel)
                    out = sums + STRIP * (output * group + channel)
                    _weighted_sum(out, column, column_step, weights + output * weights_pitch, counts[output])
            transpose(middle + top * pitch, pitch, sums, STRIP, out_width, strip_height)
        for output in range(y.size):
            out = cast(target.data, pixels) + (plane * target.plane_pitch + output * target.row_pitch)
            row = middle + (down.firsts[output] - down.lowest) * pitch
            weights, count = down.weights + output * down.pitch, down.counts[output]
            for element in range(0, pitch, STRIP):
                _weighted_sum(out + element, row + element, row_step, weights, count)
    return DONE
