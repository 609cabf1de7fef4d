"""Read rows into *lines* that go on beyond the image's sides, by a border rule, as far as a filter reaches.

Every row is padded alike, so `plan_padding` lists once which element repeats which.
"""

import numpy as np

from pixfeed.backends.cpu.lines import read_line
from pixfeed.backends.cpu.sizes import INT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, Struct, cast, copy
from pixfeed.plan.geometry import fold
from pixfeed.system.buffer import Buffer, reserve

_ZERO = -1  # what an element of a constant border repeats


class Padding(Struct):
    """How a row becomes a line. Everything is counted in elements."""

    first: int  # of the row's that the line takes
    count: int
    before: int  # the line's that come before those
    outside: int  # the line's that are beyond either side of the image
    repeats: Buffer  # two int64 for each of those: its place in the line, and the place that it repeats


@routine
def plan_padding(padding: Padding, start: int, stop: int, width: int, pixel_pitch: int, border: int) -> int:
    """Plan lines that show the columns from `start` to `stop` of rows of this width. False if there is no memory."""
    first = max(start, 0)
    columns = min(stop, width) - first
    columns_before = first - start
    columns_outside = stop - start - columns
    padding.first = first * pixel_pitch
    padding.count = columns * pixel_pitch
    padding.before = columns_before * pixel_pitch
    padding.outside = columns_outside * pixel_pitch
    if not reserve(padding.repeats, 2 * INT_BYTES * padding.outside):
        return False
    pair = cast(padding.repeats.data, np.int64)
    for number in range(columns_outside):
        place = number if number < columns_before else number + columns
        repeated = fold(start + place, width, border)
        for channel in range(pixel_pitch):
            pair[0] = place * pixel_pitch + channel
            pair[1] = (repeated - start) * pixel_pitch + channel if repeated >= 0 else _ZERO
            pair += 2
    return True


@helper
def pad_line(line: Pointer[Sample], padding: Padding) -> None:
    """Fill in the ends of a line that has its part of the row already."""
    pair = cast(padding.repeats.data, np.int64)
    for _ in range(padding.outside):
        if pair[1] == _ZERO:
            line[pair[0]] = 0
        else:
            line[pair[0]] = line[pair[1]]
        pair += 2


@helper
def copy_padded_line(line: Pointer[Sample], row: Pointer[Sample], padding: Padding) -> None:
    """Make a line of the row's own type. `row` points at column 0."""
    copy(line + padding.before, row + padding.first, padding.count)
    pad_line(line, padding)


@helper
def read_padded_line(line: Floats, row: Pointer[Sample], padding: Padding) -> None:
    """Make a line of floats. `row` points at column 0."""
    read_line(line + padding.before, row + padding.first, padding.count)
    pad_line(line, padding)
