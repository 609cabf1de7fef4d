"""Find each channel's lowest, highest and mean value, over all that an operation sees. NaN is left out."""

from math import isnan

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, load_floats, read_line, whole_vectors
from pixfeed.backends.cpu.no_data import statistics_without_nan
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import DOUBLE_BYTES, FLOAT_BYTES
from pixfeed.backends.cpu.tone_formulas import BLUE_SHARE, GREEN_SHARE, RED_SHARE
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, Floats, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import Picture
from pixfeed.native.vector import load, maximum, minimum, splat, store
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

LOWEST, HIGHEST, MEAN = range(3)  # a channel's statistics
_STATISTICS = 3
_EXACT_ROWS = 256  # of 16-bit values, whose sum a float32 holds
_BAND = 8  # rows summed in registers


@helper
def statistics_of(scratch: Scratch, channel: int) -> Doubles:
    """Where `summarize` leaves a channel's LOWEST, HIGHEST and MEAN."""
    statistics: Doubles = cast(scratch.summary.data, np.float64)
    return statistics + _STATISTICS * channel


@helper
def mean_of(channels: int, scratch: Scratch, as_grey: bool) -> float:
    """The mean of a summarized image. Its channels count alike, unless they are red, green and blue `as_grey`."""
    if as_grey and channels == 3:
        red = statistics_of(scratch, 0)[MEAN]
        green = statistics_of(scratch, 1)[MEAN]
        blue = statistics_of(scratch, 2)[MEAN]
        return float(RED_SHARE * red + GREEN_SHARE * green + BLUE_SHARE * blue)
    total = 0.0
    for channel in range(channels):
        total += statistics_of(scratch, channel)[MEAN] / channels
    return total


@helper
def _add_band(
    lows: Floats, highs: Floats, totals: Floats, tail: Floats, band: Pointer[Sample], pitch: int, rows: int, count: int
) -> None:
    """Take a few rows of `count` elements into each column's lowest, highest and total. `tail` holds one vector."""
    for at in range(0, count, LANES):
        low = load(lows + at, LANES)
        high = load(highs + at, LANES)
        total = splat(0, np.float32, LANES)
        for row in range(rows):
            if at + LANES <= count:
                values = load_floats(band + (row * pitch + at))
            else:
                read_line(tail, band + (row * pitch + at), count - at)
                values = load(tail, LANES)
            low = minimum(low, values)
            high = maximum(high, values)
            total += values
        store(lows + at, low)
        store(highs + at, high)
        store(totals + at, load(totals + at, LANES) + total)


@helper
def _add_columns(statistics: Doubles, lows: Floats, highs: Floats, totals: Floats, count: int, step: int) -> None:
    """Take every `step`th of `count` columns into a channel's statistics, whose MEAN is still a total."""
    lowest = statistics[LOWEST]
    highest = statistics[HIGHEST]
    total = statistics[MEAN]
    for at in range(0, count, step):
        lowest = min(lowest, lows[at])
        highest = max(highest, highs[at])
        total += totals[at]
    statistics[LOWEST] = lowest
    statistics[HIGHEST] = highest
    statistics[MEAN] = total


@routine
def summarize(operation: Operation, source: Picture, pixels: Pointer[Sample], scratch: Scratch) -> int:
    """Work out what `statistics_of` gives. False if there is no memory."""
    height = operation.y.length
    pixel_pitch = source.pixel_pitch
    row_pitch = source.row_pitch
    count = operation.x.length * pixel_pitch
    line_size = whole_vectors(count)
    if not reserve(scratch.summary, DOUBLE_BYTES * _STATISTICS * source.channels):
        return False
    if not reserve(scratch.lines, 4 * line_size * FLOAT_BYTES):
        return False
    lows = cast(scratch.lines.data, np.float32)
    highs = lows + line_size
    totals = highs + line_size
    tail = totals + line_size

    for plane in range(source.channels // pixel_pitch):
        corner = corner_of(operation, source, pixels, cropped=False) + plane * source.plane_pitch
        read_line(lows, corner, count)
        read_line(highs, corner, count)
        for channel in range(pixel_pitch):
            statistics = statistics_of(scratch, plane + channel)
            statistics[LOWEST] = corner[channel]
            statistics[HIGHEST] = corner[channel]
            statistics[MEAN] = 0
        for top in range(0, height, _EXACT_ROWS):
            clear(totals, line_size)
            bottom = min(top + _EXACT_ROWS, height)
            for row in range(top, bottom, _BAND):
                band = corner + row * row_pitch
                _add_band(lows, highs, totals, tail, band, row_pitch, min(_BAND, bottom - row), count)
            for channel in range(pixel_pitch):
                statistics = statistics_of(scratch, plane + channel)
                _add_columns(
                    statistics, lows + channel, highs + channel, totals + channel, count - channel, pixel_pitch
                )
    for channel in range(source.channels):
        statistics = statistics_of(scratch, channel)
        statistics[MEAN] /= height * operation.x.length
        if itemsize(pixels) == FLOAT_BYTES and isnan(statistics[MEAN]):
            corner = corner_of(operation, source, pixels, cropped=False) + channel * source.plane_pitch
            _, lowest, highest, mean, _ = statistics_without_nan(corner, source, height, operation.x.length)
            statistics[LOWEST] = lowest
            statistics[HIGHEST] = highest
            statistics[MEAN] = mean
    return True
