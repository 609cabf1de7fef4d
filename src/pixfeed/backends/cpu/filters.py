"""The kernel that blurs or sharpens. Each row is filtered across, into a ring of lines that are summed downwards."""

from math import exp

import numpy as np

from pixfeed.backends.cpu.lines import (
    LANES,
    corner_of,
    read_line,
    row_of,
    whole_vectors,
    write_line,
)
from pixfeed.backends.cpu.padding import plan_padding, read_padded_line
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES, INT_BYTES
from pixfeed.backends.cpu.tone_formulas import enhance
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import REGISTER_BYTES, load, store
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.operations.filters import FILTER_OPERATION, SHARPEN
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_FILTER = FILTER_OPERATION.positions()
_NEGLIGIBLE = 1e-6  # of the middle weight
RUN = 4 * LANES  # elements summed at once
_PAIRS_RUN = REGISTER_BYTES  # the same for `sum_pairs`: four registers, which waste less of a short row
TAP_BYTES = INT_BYTES + FLOAT_BYTES  # an offset and a weight


@helper
def line_pitch(count: int) -> int:
    """A pitch for lines of `count` floats that are summed in whole runs.

    It is an odd number of vectors, so that the lines do not all fall in one cache set.
    """
    return (whole_vectors(count) + RUN) | LANES


@helper
def build_taps(weights: Floats, operation: Operation, margin: int) -> int:
    """Write one axis's weights, from the middle outwards. Returns how far out they matter."""
    total = 0.0
    reach = 0
    for tap in range(margin + 1):
        distance = tap / operation.values[_FILTER.amount]
        weights[tap] = 1.0 if operation.mode == SHARPEN else exp(-0.5 * distance * distance)
        total += weights[tap] * (2 if tap else 1)
        if weights[tap] > _NEGLIGIBLE:
            reach = tap
    for tap in range(margin + 1):
        weights[tap] /= total
    return reach


@routine
def sum_pairs(out: Floats, lines: Floats, offsets: Ints, weights: Floats, reach: int, count: int) -> int:
    """Apply a symmetric filter, whose taps are at `offsets[-reach]` to `offsets[reach]` in `lines`."""
    for at in range(0, count, _PAIRS_RUN):
        run = lines + at
        total = load(run + offsets[0], _PAIRS_RUN) * weights[0]
        for tap in range(1, reach + 1):
            total += (load(run + offsets[-tap], _PAIRS_RUN) + load(run + offsets[tap], _PAIRS_RUN)) * weights[tap]
        store(out + at, total)
    return 0


@helper
def _sharpen(means: Floats, originals: Floats, operation: Operation, row: int, pixel_pitch: int) -> None:
    """Replace a row's 3 x 3 means by its sharpened values. The image's border stays as it is.

    A value moves away from a mean in which it counts five times in 13. That is 9 / 13 as far off as the plain mean.
    """
    x = operation.x
    count = x.size * pixel_pitch
    is_inner_row = 0 < row < operation.y.length - 1
    factor = operation.values[_FILTER.amount]
    gain = (factor - 1) * 9 / 13 if is_inner_row else 0.0
    as_pillow = operation.as_pillow and is_inner_row
    for at in range(0, count, LANES):
        original = load(originals + at, LANES)
        detail = original - load(means + at, LANES)
        if as_pillow:  # which rounds the smoothed value too
            store(means + at, enhance(original, rounded(original - detail * (9 / 13)), factor))
        else:
            store(means + at, original + detail * gain)
    if x.offset == 0:
        copy(means, originals, pixel_pitch)
    if x.offset + x.size == x.length:
        copy(means + (count - pixel_pitch), originals + (count - pixel_pitch), pixel_pitch)


@routine
def filter_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Blur the image, or sharpen it by way of a blur."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    count = x.size * pixel_pitch
    low = np.float64(operation.values[_FILTER.low])
    high = np.float64(operation.values[_FILTER.high])

    pitch = line_pitch(count)
    ring_lines = min(2 * y.margin + 1, y.length)
    padded_size = pitch + 2 * x.margin * pixel_pitch
    if not reserve(scratch.lines, ((ring_lines + 1) * pitch + padded_size) * FLOAT_BYTES):
        return NO_MEMORY
    ring = cast(scratch.lines.data, np.float32)
    sums = ring + ring_lines * pitch
    padded = sums + pitch

    taps_across = 2 * x.margin + 1
    offset_count = taps_across + y.size + 2 * y.margin
    if not reserve(scratch.tables, offset_count * TAP_BYTES):
        return NO_MEMORY
    offsets = cast(scratch.tables.data, np.int64)
    weights_across = cast(offsets + offset_count, np.float32)
    weights_down = weights_across + (x.margin + 1)
    reach_x = build_taps(weights_across, operation, x.margin)
    reach_y = build_taps(weights_down, operation, y.margin)
    padding = scratch.padding
    if not plan_padding(padding, x.offset - reach_x, x.offset + x.size + reach_x, x.length, pixel_pitch, REFLECT):
        return NO_MEMORY

    column_offsets = offsets + x.margin  # by tap, from the middle one
    for tap in range(-reach_x, reach_x + 1):
        column_offsets[tap] = (reach_x + tap) * pixel_pitch
    row_offsets = offsets + (taps_across + y.margin - y.offset)  # by row, of its line in the ring
    for row in range(y.offset - reach_y, y.offset + y.size + reach_y):
        row_offsets[row] = fold(row, y.length, REFLECT) % ring_lines * pitch

    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        unread = max(y.offset - reach_y, 0)
        for row in range(y.offset, y.offset + y.size):
            while unread <= min(row + reach_y, y.length - 1):
                read_padded_line(padded, row_of(source, corner, plane, unread), padding)
                sum_pairs(ring + row_offsets[unread], padded, column_offsets, weights_across, reach_x, count)
                unread += 1
            sum_pairs(sums, ring, row_offsets + row, weights_down, reach_y, count)
            if operation.mode == SHARPEN:
                read_line(padded, row_of(source, corner, plane, row) + x.offset * pixel_pitch, count)
                _sharpen(sums, padded, operation, row, pixel_pitch)
            write_line(row_of(target, cast(target.data, pixels), plane, row - y.offset), sums, count, low, high)
    return DONE
