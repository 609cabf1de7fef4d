"""The kernel that takes medians of squares. The rows that a square covers are kept, padded, in a ring of lines."""

import numpy as np

from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.padding import copy_padded_line, plan_padding
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.selection import RUN, column_sorter, from_keys, median_network, to_keys
from pixfeed.backends.cpu.sizes import INT_BYTES, aligned
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, load, splat, store, where_less
from pixfeed.plan.geometry import EDGE, fold
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_MOST_COUNTED = 255  # in a lane of one byte

_median_of_9 = median_network(3)
_median_of_25 = median_network(5)
_median_of_49 = median_network(7)
_sort_five = column_sorter(5)
_sort_seven = column_sorter(7)


@helper
def _median_by_bits(run: Pointer[Sample], offsets: Ints, taps: int) -> Vector:
    """Find the medians a bit at a time, from the highest. A bit is set if at most half the values lie below that."""
    zeros = splat(0, to_keys(load(run, RUN)), RUN)
    found = zeros
    for bit in range(8 * itemsize(run) - 1, -1, -1):
        trial = found | (1 << bit)
        total = splat(0, np.uint32, RUN)
        below = zeros
        for first in range(0, taps, _MOST_COUNTED):
            if first:
                total += convert(below, np.uint32)
                below = zeros
            for tap in range(first, min(first + _MOST_COUNTED, taps)):
                below = where_less(to_keys(load(run + offsets[tap], RUN)), trial, below + 1, below)
        if taps <= _MOST_COUNTED:
            found = where_less(below, taps // 2 + 1, trial, found)
        else:
            found = where_less(total + convert(below, np.uint32), taps // 2 + 1, trial, found)
    return from_keys(found, run)


@routine
def _take_medians(
    out: Pointer[Sample],
    ring: Pointer[Sample],
    pitch: int,
    pixel_pitch: int,
    offsets: Ints,
    side: int,
    count: int,
    next_row: Pointer[Sample],
) -> int:
    """Make `count` medians, at least a run, each of the values at `offsets` from its own place in the ring.

    As many lines again after the ring's are scratch. Meanwhile it fetches the `next_row` that the ring will take in.
    """
    columns = ring + side * pitch
    if side == 5:
        for at in range(0, pitch, RUN):
            _sort_five(columns + at, ring + at, pitch)
    elif side == 7:
        for at in range(0, pitch, RUN):
            _sort_seven(columns + at, ring + at, pitch)
    for first in range(0, count, RUN):
        at = min(first, count - RUN)  # the last run overlaps its neighbour
        prefetch(next_row + at)
        if side == 3:
            store(out + at, _median_of_9(ring + at, pitch, pixel_pitch))
        elif side == 5:
            store(out + at, _median_of_25(columns + at, pitch, pixel_pitch))
        elif side == 7:
            store(out + at, _median_of_49(columns + at, pitch, pixel_pitch))
        else:
            store(out + at, _median_by_bits(ring + at, offsets, side * side))
    return 0


@routine
def median(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """A median does not depend on the order of its values, so the taps stay as they are while the ring turns."""
    y = operation.y
    x = operation.x
    reach = x.margin
    side = 2 * reach + 1
    pixel_pitch = source.pixel_pitch
    count = x.size * pixel_pitch
    pitch = aligned(count + 2 * reach * pixel_pitch, RUN) + RUN
    if not reserve(scratch.lines, (2 * side + 1) * pitch * itemsize(pixels)):
        return NO_MEMORY
    if not reserve(scratch.tables, side * side * INT_BYTES):
        return NO_MEMORY
    ring = cast(scratch.lines.data, pixels)
    short_row = ring + 2 * side * pitch
    offsets = cast(scratch.tables.data, np.int64)
    for tap in range(side * side):
        offsets[tap] = (tap // side) * pitch + (tap % side) * pixel_pitch

    padding = scratch.padding
    if not plan_padding(padding, x.offset - reach, x.offset + x.size + reach, x.length, pixel_pitch, EDGE):
        return NO_MEMORY
    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        for row in range(-2 * reach, y.size):  # the first turns only fill the ring
            line = ring + ((row + side) % side) * pitch
            source_row = row_of(source, corner, plane, fold(y.offset + row + reach, y.length, EDGE))
            copy_padded_line(line, source_row, padding)
            if row < 0:
                continue
            target_row = row_of(target, cast(target.data, pixels), plane, row)
            out = target_row if count >= RUN else short_row
            next_row = source_row + (source.row_pitch + padding.first)
            _take_medians(out, ring, pitch, pixel_pitch, offsets, side, max(count, RUN), next_row)
            if count < RUN:
                copy(target_row, short_row, count)
    return DONE
