"""The kernel that averages bytes along one axis, in Pillow's fixed-point arithmetic."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, row_of
from pixfeed.backends.cpu.padding import copy_padded_line, plan_padding
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import INT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Sample, cast
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, load, store
from pixfeed.plan.geometry import EDGE, fold
from pixfeed.plan.operations.filters import BOX_BITS, BOX_BLUR_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_BOX = BOX_BLUR_OPERATION.positions()
_HALF = 1 << (BOX_BITS - 1)
_RUN = 2 * LANES  # bytes averaged at once


@helper
def _load_wide(pixels: Bytes) -> Vector:
    return convert(load(pixels, _RUN), np.uint32)


@routine
def _average(out: Bytes, pixels: Bytes, count: int, offsets: Ints, operation: Operation) -> int:
    """Make each of `count` bytes from its taps, which are at `offsets` from its own place in `pixels`."""
    last = 2 * (operation.y.margin + operation.x.margin)
    weight = int(operation.values[_BOX.weight])
    end_weight = int(operation.values[_BOX.end_weight])
    if count < _RUN:
        for at in range(count):
            total = (pixels[at + offsets[0]] + pixels[at + offsets[last]]) * end_weight + _HALF
            for tap in range(1, last):
                total += pixels[at + offsets[tap]] * weight
            out[at] = total >> BOX_BITS
        return 0
    first_end = pixels + offsets[0]
    second = pixels + offsets[1]
    last_end = pixels + offsets[last]
    for start in range(0, count, _RUN):
        at = min(start, count - _RUN)  # the last run overlaps its neighbour
        ends = _load_wide(first_end + at) + _load_wide(last_end + at)
        between = _load_wide(second + at)
        for tap in range(2, last):
            between += _load_wide(pixels + (at + offsets[tap]))
        store(out + at, convert((between * weight + ends * end_weight + _HALF) >> BOX_BITS, np.uint8))
    return 0


@routine
def box_blur(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Average along the axis that has a margin."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    count = x.size * pixel_pitch
    taps = 2 * (y.margin + x.margin) + 1
    line_size = count + taps * pixel_pitch
    if not (reserve(scratch.tables, taps * INT_BYTES) and reserve(scratch.lines, 2 * line_size)):
        return NO_MEMORY
    padding = scratch.padding
    if not plan_padding(padding, x.offset - x.margin, x.offset + x.size + x.margin, x.length, pixel_pitch, EDGE):
        return NO_MEMORY
    offsets = cast(scratch.tables.data, np.int64)
    corner = cast(corner_of(operation, source, pixels, cropped=False), np.uint8)

    for plane in range(source.channels // pixel_pitch):
        if y.margin:
            first_column = row_of(source, corner, plane, 0) + x.offset * pixel_pitch
            for row in range(y.size):
                for tap in range(taps):
                    offsets[tap] = fold(y.offset + row + tap - y.margin, y.length, EDGE) * source.row_pitch
                _average(row_of(target, target.data, plane, row), first_column, count, offsets, operation)
            continue
        for tap in range(taps):
            offsets[tap] = tap * pixel_pitch
        # Each row is padded a turn ahead, since loads that straddle fresh stores must wait for them.
        for row in range(y.size + 1):
            if row < y.size:
                line = scratch.lines.data + (row & 1) * line_size
                copy_padded_line(line, row_of(source, corner, plane, y.offset + row), padding)
            if row > 0:
                line = scratch.lines.data + (1 - (row & 1)) * line_size
                _average(row_of(target, target.data, plane, row - 1), line, count, offsets, operation)
    return DONE
