"""The kernel that finds each channel's pixel count, mean, and sum of squared deviations.

Its sums are of differences from the first pixel, in float64. That is exact for integers, and stable for floats.
NaN stands for no data, and is not counted.
"""

from math import isnan

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of
from pixfeed.backends.cpu.no_data import statistics_without_nan
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import DOUBLE_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import convert, dot_pairs, load, splat, store
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_PAIRS = LANES // 2
_MOST_BYTES = 1 << 18  # whose squares fit eight int32 sums


@helper
def _add_bytes(row: Bytes, count: int, first: float, sums: Doubles, squares: Doubles) -> int:
    """Add whole vectors of one channel's bytes in integers, which is quicker. Returns how many bytes it took."""
    total = splat(0, np.int32, _PAIRS)
    total_squares = splat(0, np.int32, _PAIRS)
    count = min(count, _MOST_BYTES)
    for at in range(0, count, LANES):
        differences = convert(load(row + at, LANES), np.int16) - first
        total += dot_pairs(differences, 1, 1)
        total_squares += dot_pairs(differences, differences)
    store(sums, load(sums, _PAIRS) + convert(total, np.float64))
    store(squares, load(squares, _PAIRS) + convert(total_squares, np.float64))
    return count


@helper
def _add_vectors(
    row: Pointer[Sample], count: int, firsts: Doubles, sums: Doubles, squares: Doubles, period: int
) -> None:
    """Add whole vectors of any type. Element i goes to lane `i % period` of the sums."""
    lane = 0
    for at in range(0, count, LANES):
        differences = convert(load(row + at, LANES), np.float64) - load(firsts + lane, LANES)
        store(sums + lane, load(sums + lane, LANES) + differences)
        store(squares + lane, load(squares + lane, LANES) + differences * differences)
        lane = 0 if lane + LANES == period else lane + LANES


@routine
def measure(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Write the three numbers as the three pixels of a float64 target, on a scale where white is 1."""
    pixel_pitch = source.pixel_pitch
    period = LANES * pixel_pitch  # so that each lane of the sums keeps to one channel
    count = operation.x.size * pixel_pitch
    whole_periods = count - count % period
    pixel_count = operation.y.size * operation.x.size
    if not reserve(scratch.tables, 3 * period * DOUBLE_BYTES):
        return NO_MEMORY
    firsts = cast(scratch.tables.data, np.float64)
    sums = firsts + period
    squares = sums + period
    white = scratch.constants[operation.constants]
    is_planar_bytes = itemsize(pixels) == 1 and pixel_pitch == 1

    for plane in range(source.channels // pixel_pitch):
        corner = corner_of(operation, source, pixels, cropped=True) + plane * source.plane_pitch
        clear(sums, period)
        clear(squares, period)
        for lane in range(period):
            firsts[lane] = corner[lane % pixel_pitch]
        for number in range(operation.y.size):
            row = corner + number * source.row_pitch
            done = _add_bytes(cast(row, np.uint8), whole_periods, corner[0], sums, squares) if is_planar_bytes else 0
            _add_vectors(row + done, whole_periods - done, firsts, sums, squares, period)
            for lane in range(count - whole_periods):
                difference = row[whole_periods + lane] - firsts[lane]
                sums[lane] += difference
                squares[lane] += difference * difference
        for channel in range(pixel_pitch):
            total = 0.0
            total_squares = 0.0
            for lane in range(channel, period, pixel_pitch):
                total += sums[lane]
                total_squares += squares[lane]
            counted = pixel_count
            mean = firsts[channel] + total / counted
            deviations = total_squares - total * total / counted
            if isnan(total):
                statistics = statistics_without_nan(corner + channel, source, operation.y.size, operation.x.size)
                counted, _, _, mean, deviations = statistics
            out = cast(target.data, np.float64) + (plane + channel) * target.plane_pitch
            out[0] = counted
            out[target.pixel_pitch] = mean / white
            out[2 * target.pixel_pitch] = deviations / white / white
    return DONE
