"""MEASURE: each channel's pixel count, mean, and sum of squared deviations."""

import numpy as np

from pixfeed.backends.cpu.lines import corner_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import convert, dot_pairs, load, splat, store
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_LANES = 16
_MOST_BYTES = 1 << 18  # whose squares fit eight int32 sums


@helper
def _add_bytes(row: Bytes, count: int, first: float, sums: Pointer[np.float64], squares: Pointer[np.float64]) -> int:
    """The quick way for JPEG planes, in integers. Returns how many of the `count` it took."""
    total = total_squares = splat(0, np.int32, 8)
    count = min(count, _MOST_BYTES)
    for at in range(0, count, _LANES):
        differences = convert(load(row + at, _LANES), np.int16) - first
        total, total_squares = total + dot_pairs(differences, 1, 1), total_squares + dot_pairs(differences, differences)
    store(sums, load(sums, 8) + convert(total, np.float64))
    store(squares, load(squares, 8) + convert(total_squares, np.float64))
    return count


@routine
def measure(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Sums are of differences from the first pixel, in float64: exact for integers, and stable for floats."""
    y, x, group, channels = operation.y, operation.x, source.pixel_pitch, source.channels
    period, width, count = _LANES * group, x.size * group, y.size * x.size  # each lane keeps to one channel
    if not reserve(scratch.tables, 3 * 8 * period):
        return NO_MEMORY
    firsts = cast(scratch.tables.data, np.float64)
    sums, squares, whole = firsts + period, firsts + 2 * period, width - width % period
    out, white = cast(target.data, np.float64), scratch.constants[operation.constants]
    planar_bytes = itemsize(pixels) == 1 and group == 1
    for plane in range(channels // group):
        corner = corner_of(operation, source, pixels, True) + plane * source.plane_pitch
        clear(sums, 2 * period)
        for lane in range(period):
            firsts[lane] = corner[lane % group]
        for number in range(y.size):
            row, lane = corner + number * source.row_pitch, 0
            done = _add_bytes(cast(row, np.uint8), whole, corner[0], sums, squares) if planar_bytes else 0
            for at in range(done, whole, _LANES):
                differences = convert(load(row + at, _LANES), np.float64) - load(firsts + lane, _LANES)
                store(sums + lane, load(sums + lane, _LANES) + differences)
                store(squares + lane, load(squares + lane, _LANES) + differences * differences)
                lane = 0 if lane + _LANES == period else lane + _LANES
            for lane in range(width - whole):
                difference = row[whole + lane] - firsts[lane]
                sums[lane] += difference
                squares[lane] += difference * difference
        for channel in range(group):
            total = total_squares = 0.0
            for lane in range(channel, period, group):
                total, total_squares = total + sums[lane], total_squares + squares[lane]
            own = out + (plane + channel) * target.plane_pitch
            own[0] = count
            own[target.pixel_pitch] = (firsts[channel] + total / count) / white
            own[2 * target.pixel_pitch] = (total_squares - total * total / count) / white / white
    return DONE
