"""The kernel that averages squares. For bytes it keeps a running sum of each column, and adds those up across."""

import numpy as np

from pixfeed.backends.cpu.filters import filter_pixels
from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.padding import pad_line, plan_padding
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import aligned
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded_bits
from pixfeed.native.memory import Bytes, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, load, splat, store
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_Sums = Pointer[np.uint16]
_SUM_BYTES = 2
_RUN = 64  # sums made at once
_MOST_BYTES = 257  # whose sum fits a uint16
_MOST_REACH = 127  # within which a square's sum is exact in a float32


@helper
def _load_wide(pixels: Bytes) -> Vector:
    return convert(load(pixels, _RUN), np.uint16)


@helper
def _slide_down(sums: _Sums, before: _Sums, entering: Bytes, leaving: Bytes, count: int) -> None:
    """Make the columns' sums from those a row higher up."""
    for first in range(0, count, _RUN):
        at = min(first, count - _RUN)  # the last run overlaps its neighbour
        store(sums + at, load(before + at, _RUN) + _load_wide(entering + at) - _load_wide(leaving + at))


@helper
def _sum_across(out: Bytes, sums: _Sums, count: int, side: int, pixel_pitch: int) -> None:
    """Add up `side` neighbouring columns' sums, and divide by the square's area."""
    area = side * side
    shift = 0
    while 2 << shift < area:
        shift += 1
    # The high half of a product with this, shifted down, is the exact quotient for every sum that there can be.
    reciprocal = convert(splat(((1 << (16 + shift)) + area - 1) // area, np.uint16, _RUN), np.uint32)
    for first in range(0, count, _RUN):
        at = min(first, count - _RUN)
        total = load(sums + at, _RUN) + (area >> 1)
        for tap in range(1, side, 2):
            pair = sums + (at + tap * pixel_pitch)
            total += load(pair, _RUN) + load(pair + pixel_pitch, _RUN)
        high_half = convert((convert(total, np.uint32) * reciprocal) >> 16, np.uint16)
        store(out + at, convert(high_half >> shift, np.uint8))


@helper
def _sum_far_across(out: Bytes, sums: _Sums, count: int, side: int, pixel_pitch: int) -> None:
    """The same for a square whose sum would overflow. It is added up in groups of columns that do not."""
    group = _MOST_BYTES // side
    for first in range(0, count, _RUN):
        at = min(first, count - _RUN)
        total = splat(0, np.int32, _RUN)
        for first_tap in range(0, side, group):
            part = splat(0, np.uint16, _RUN)
            for tap in range(first_tap, min(first_tap + group, side)):
                part += load(sums + (at + tap * pixel_pitch), _RUN)
            total += convert(part, np.int32)
        store(out + at, convert(rounded_bits(convert(total, np.float32) * (1 / (side * side))), np.uint8))


@routine
def _average_bytes(operation: Operation, source: Picture, corner: Bytes, target: Picture, scratch: Scratch) -> int:
    y = operation.y
    x = operation.x
    reach = x.margin
    side = 2 * reach + 1
    pixel_pitch = source.pixel_pitch
    line_size = (x.size + 2 * reach) * pixel_pitch
    pitch = aligned(line_size, _RUN)
    if not reserve(scratch.lines, 3 * pitch * _SUM_BYTES):
        return NO_MEMORY
    sums = cast(scratch.lines.data, np.uint16)
    before = sums + pitch
    zeros = cast(before + pitch, np.uint8)
    clear(zeros, pitch)
    padding = scratch.padding
    if not plan_padding(padding, x.offset - reach, x.offset + x.size + reach, x.length, pixel_pitch, REFLECT):
        return NO_MEMORY
    corner += padding.first

    for plane in range(source.channels // pixel_pitch):
        clear(sums, line_size)
        for row in range(-2 * reach, y.size):  # the first turns only fill the sums
            entering = row_of(source, corner, plane, fold(y.offset + row + reach, y.length, REFLECT))
            leaving = zeros
            if row > 0:
                leaving = row_of(source, corner, plane, fold(y.offset + row - reach - 1, y.length, REFLECT))
            sums, before = before, sums
            _slide_down(sums + padding.before, before + padding.before, entering, leaving, padding.count)
            if row >= 0:
                pad_line(sums, padding)
                target_row = row_of(target, target.data, plane, row)
                if side * side <= _MOST_BYTES:
                    _sum_across(target_row, sums, x.size * pixel_pitch, side, pixel_pitch)
                else:
                    _sum_far_across(target_row, sums, x.size * pixel_pitch, side, pixel_pitch)
    return DONE


@routine
def average(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Other types, huge squares and narrow images are left to the blur, which works in floats."""
    is_wide = operation.x.size * source.pixel_pitch >= _RUN
    if itemsize(pixels) == 1 and 0 < operation.x.margin <= _MOST_REACH and is_wide:
        corner = corner_of(operation, source, pixels, cropped=False)
        return _average_bytes(operation, source, cast(corner, np.uint8), target, scratch)
    return filter_pixels(operation, source, pixels, target, scratch)
