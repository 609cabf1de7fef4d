"""Each channel's lowest, highest and mean value, over all that an operation sees."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, floats, read_line, whole_vectors
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, clear
from pixfeed.native.picture import Picture
from pixfeed.native.vector import load, maximum, minimum, splat, store
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

LOWEST, HIGHEST, MEAN, FACTS = range(4)
_EXACT_ROWS = 256  # of 16-bit values, whose sum a float32 holds
_BAND = 8  # rows summed in registers


@routine
def summarize(operation: Operation, source: Picture, pixels: Pointer[Sample], scratch: Scratch) -> int:
    """Leave FACTS doubles for each channel in `scratch.summary`. False if there is no memory."""
    height, group, pitch = operation.y.length, source.pixel_pitch, source.row_pitch
    width, room = operation.x.length * group, whole_vectors(operation.x.length * group)
    if not (reserve(scratch.summary, 8 * FACTS * source.channels) and reserve(scratch.lines, 4 * 4 * room)):
        return False
    lows, facts = cast(scratch.lines.data, np.float32), cast(scratch.summary.data, np.float64)
    highs, totals, short = lows + room, lows + 2 * room, lows + 3 * room
    for plane in range(source.channels // group):
        corner, own = corner_of(operation, source, pixels, False) + plane * source.plane_pitch, facts + FACTS * plane
        read_line(lows, corner, width)
        read_line(highs, corner, width)
        for channel in range(group):
            own[FACTS * channel + LOWEST] = own[FACTS * channel + HIGHEST] = corner[channel]
            own[FACTS * channel + MEAN] = 0
        for top in range(0, height, _EXACT_ROWS):
            clear(totals, room)
            bottom = min(top + _EXACT_ROWS, height)
            for band in range(top, bottom, _BAND):
                for at in range(0, width, LANES):
                    low, high, total = load(lows + at, LANES), load(highs + at, LANES), splat(0, np.float32, LANES)
                    for row in range(band, min(band + _BAND, bottom)):
                        if at + LANES <= width:
                            values = floats(corner + (row * pitch + at))
                        else:
                            read_line(short, corner + (row * pitch + at), width - at)
                            values = load(short, LANES)
                        low, high, total = minimum(low, values), maximum(high, values), total + values
                    store(lows + at, low)
                    store(highs + at, high)
                    store(totals + at, load(totals + at, LANES) + total)
            for channel in range(group):
                fact = own + FACTS * channel
                lowest, highest, mean = fact[LOWEST], fact[HIGHEST], fact[MEAN]
                for at in range(channel, width, group):
                    lowest, highest, mean = min(lowest, lows[at]), max(highest, highs[at]), mean + totals[at]
                fact[LOWEST], fact[HIGHEST], fact[MEAN] = lowest, highest, mean
    for channel in range(source.channels):
        facts[FACTS * channel + MEAN] /= height * operation.x.length
    return True
