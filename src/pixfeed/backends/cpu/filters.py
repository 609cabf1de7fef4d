"""FILTER: blur or sharpen. Each row is filtered across once, into a ring of lines that are summed downwards."""

from math import exp

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, whole_vectors, write_line
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, store
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.primitives import SHARPEN
from pixfeed.plan.table import Axis, Operation
from pixfeed.system.buffer import reserve

_AMOUNT, _LOW, _HIGH = range(3)  # an operation's values
_NEGLIGIBLE = 1e-6  # of the middle weight
_RUN = 64  # elements summed at once


@helper
def build_taps(weights: Floats, operation: Operation, margin: int) -> int:
    """The weights from the middle outwards. Returns how far they matter."""
    total, reach = 0.0, 0
    for tap in range(margin + 1):
        distance = tap / operation.values[_AMOUNT]
        weights[tap] = 1.0 if operation.mode == SHARPEN else exp(-0.5 * distance * distance)
        total, reach = total + weights[tap] * (2 if tap else 1), tap if weights[tap] > _NEGLIGIBLE else reach
    for tap in range(margin + 1):
        weights[tap] /= total
    return reach


@routine
def _sum_pairs(out: Floats, lines: Floats, offsets: Ints, weights: Floats, reach: int, count: int) -> int:
    """A symmetric filter, whose taps are at `offsets[-reach]` to `offsets[reach]`."""
    for at in range(0, count, _RUN):
        run = lines + at
        total = load(run + offsets[0], _RUN) * weights[0]
        for tap in range(1, reach + 1):
            total += (load(run + offsets[-tap], _RUN) + load(run + offsets[tap], _RUN)) * weights[tap]
        store(out + at, total)
    return 0


@helper
def _read_padded(line: Floats, row: Pointer[Sample], x: Axis, reach: int, group: int) -> None:
    """The output's columns and `reach` more on each side, reflected at the image's edges."""
    start, stop = x.offset - reach, x.offset + x.size + reach
    first, end = max(start, 0), min(stop, x.length)
    read_line(line + (first - start) * group, row + first * group, (end - first) * group)
    for number in range(first - start + stop - end):
        place = start + number if start + number < first else start + number + end - first
        copy(line + (place - start) * group, line + (fold(place, x.length, REFLECT) - start) * group, group)


@helper
def _sharpen(sums: Floats, own: Floats, operation: Operation, y: int, group: int) -> None:
    """Move away from the 3 x 3 mean in which the middle counts five times. The image's border stays as it is."""
    x, count = operation.x, operation.x.size * group
    away = (operation.values[_AMOUNT] - 1) * 9 / 13 if 0 < y < operation.y.length - 1 else 0.0
    for at in range(0, count, LANES):
        store(sums + at, load(own + at, LANES) + (load(own + at, LANES) - load(sums + at, LANES)) * away)
    copy(sums, own, group * (x.offset == 0))
    copy(sums + (count - group), own + (count - group), group * (x.offset + x.size == x.length))


@routine
def filter_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    y, x, group = operation.y, operation.x, source.pixel_pitch
    count, ring = x.size * group, min(2 * y.margin + 1, y.length)
    pitch = whole_vectors(count) + _RUN | LANES
    padded_size, taps = pitch + 2 * x.margin * group, 2 * (x.margin + y.margin + 1)
    if not (reserve(scratch.lines, 4 * (padded_size + (ring + 1) * pitch)) and reserve(scratch.tables, 12 * taps)):
        return NO_MEMORY
    lines, offsets = cast(scratch.lines.data, np.float32), cast(scratch.tables.data, np.int64)
    sums, padded, across = lines + ring * pitch, lines + (ring + 1) * pitch, cast(offsets + taps, np.float32)
    down, columns, rows = across + (x.margin + 1), offsets + x.margin, offsets + (2 * x.margin + 1 + y.margin)
    reach_x, reach_y = build_taps(across, operation, x.margin), build_taps(down, operation, y.margin)
    for tap in range(-reach_x, reach_x + 1):
        columns[tap] = (reach_x + tap) * group
    for plane in range(source.channels // group):
        corner = corner_of(operation, source, pixels, False) + plane * source.plane_pitch
        unread = max(y.offset - reach_y, 0)
        for row in range(y.offset, y.offset + y.size):
            while unread <= min(row + reach_y, y.length - 1):
                _read_padded(padded, corner + unread * source.row_pitch, x, reach_x, group)
                _sum_pairs(lines + unread % ring * pitch, padded, columns, across, reach_x, count)
                unread += 1
            for tap in range(-reach_y, reach_y + 1):
                rows[tap] = fold(row + tap, y.length, REFLECT) % ring * pitch
            _sum_pairs(sums, lines, rows, down, reach_y, count)
            if operation.mode == SHARPEN:
                read_line(padded, corner + (row * source.row_pitch + x.offset * group), count)
                _sharpen(sums, padded, operation, row, group)
            out = cast(target.data, pixels) + (plane * target.plane_pitch + (row - y.offset) * target.row_pitch)
            write_line(out, sums, count, np.float64(operation.values[_LOW]), np.float64(operation.values[_HIGH]))
    return DONE
