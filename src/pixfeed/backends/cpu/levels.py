"""The kernels that spread each channel's values over the whole range, by its own statistics."""

import numpy as np

from pixfeed.backends.cpu.convert import convert_pixels
from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES, INT_BYTES
from pixfeed.backends.cpu.summary import HIGHEST, LOWEST, statistics_of, summarize
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.operations.levels import AS_OPENCV, AS_PILLOW, EQUALIZE_OPERATION, STRETCH_OPERATION
from pixfeed.plan.projection import clamped
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

BINS = 256
BINS_TO_WHITE = BINS - 0.001  # so that white falls inside the last bin
_HISTOGRAMS = 4  # neighbours are counted in different ones, since equal values would wait for each other
COUNTERS = _HISTOGRAMS * BINS  # that `count_values` needs

_STRETCH = STRETCH_OPERATION.positions()
_EQUALIZE = EQUALIZE_OPERATION.positions()


@routine
def stretch(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Take each channel's lowest value to black and its highest to white. A flat channel stays as it is."""
    channels = source.channels
    white = operation.values[_STRETCH.white]
    if not summarize(operation, source, pixels, scratch):
        return NO_MEMORY
    if not reserve(scratch.texture, 2 * channels * FLOAT_BYTES):
        return NO_MEMORY
    gains = cast(scratch.texture.data, np.float32)
    biases = gains + channels
    for channel in range(channels):
        low = statistics_of(scratch, channel)[LOWEST]
        high = statistics_of(scratch, channel)[HIGHEST]
        rounding = 0.0 if itemsize(pixels) == FLOAT_BYTES else 0.5
        if operation.as_pillow:  # it rounds down, and this is half of the least fraction that a result can have
            rounding /= max(high - low, 1.0)
        gains[channel] = white / (high - low) if high > low else 1.0
        biases[channel] = (-low * gains[channel] if high > low else 0.0) + rounding

    # The conversion's kernel does the rest, with these gains and biases standing in for the plan's constants.
    plan_constants = scratch.constants
    scratch.constants = gains
    operation.constants = 0
    status = convert_pixels(operation, source, pixels, target, scratch)
    scratch.constants = plan_constants
    return status


@helper
def _bin(pixel: Pointer[Sample], scale: float) -> int:
    return int(pixel[0]) if itemsize(pixel) == 1 else int(clamped(pixel[0] * scale, 0.0, BINS - 1.0))


@routine
def count_values(
    counts: Ints, corner: Pointer[Sample], pitch: int, step: int, height: int, width: int, scale: float
) -> int:
    """Leave a histogram of pixels that are `step` apart in the first `BINS` of `COUNTERS` counts.

    A byte is its own bin, and other values are multiplied by `scale`.
    """
    clear(counts, COUNTERS)
    for row in range(height):
        pixels = corner + row * pitch
        for _ in range(width // _HISTOGRAMS):
            for histogram in range(_HISTOGRAMS):
                counts[histogram * BINS + _bin(pixels + histogram * step, scale)] += 1
            pixels += _HISTOGRAMS * step
        for x in range(width % _HISTOGRAMS):
            counts[_bin(pixels + x * step, scale)] += 1
    for value in range(BINS):
        counts[value] += counts[BINS + value] + counts[2 * BINS + value] + counts[3 * BINS + value]
    return 0


@helper
def _build_equalizing_table(table: Pointer[Sample], counts: Ints, pixel_count: int, white: float, rule: int) -> None:
    """Give each bin its new value, dividing the pixels up between the levels by one of the EQUALIZERS.

    The pixels of one end's bin are left out of that: OpenCV's darkest, and the others' lightest.
    """
    end = 0 if rule == AS_OPENCV else BINS - 1
    while counts[end] == 0:
        end += 1 if rule == AS_OPENCV else -1
    shared = pixel_count - counts[end]
    per_level = shared // (BINS - 1)
    below = 0
    for value in range(BINS):
        counted = below if rule == AS_PILLOW else below + counts[value]
        level = value
        if rule == AS_OPENCV and shared:
            level = (2 * (BINS - 1) * max(counted - counts[end], 0) + shared) // (2 * shared)
        elif rule != AS_OPENCV and per_level:
            level = min((counted + per_level // 2) // per_level, BINS - 1)
        table[value] = level * (white / (BINS - 1.0))
        below += counts[value]


@routine
def equalize(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Flatten each channel's histogram of 256 bins."""
    y = operation.y
    x = operation.x
    step = source.pixel_pitch
    count = x.size * step
    white = operation.values[_EQUALIZE.white]
    scale = BINS_TO_WHITE / white
    if not reserve(scratch.tables, COUNTERS * INT_BYTES + BINS * itemsize(pixels)):
        return NO_MEMORY
    counts = cast(scratch.tables.data, np.int64)
    table = cast(counts + COUNTERS, pixels)
    for channel in range(source.channels):
        seen = corner_of(operation, source, pixels, cropped=False) + channel * source.plane_pitch
        count_values(counts, seen, source.row_pitch, step, y.length, x.length, scale)
        _build_equalizing_table(table, counts, y.length * x.length, white, int(operation.values[_EQUALIZE.equalizer]))
        for row in range(y.size):
            source_row = row_of(source, corner_of(operation, source, pixels, cropped=True), channel, row)
            target_row = row_of(target, cast(target.data, pixels), channel, row)
            for at in range(0, count, step):
                target_row[at] = table[_bin(source_row + at, scale)]
    return DONE
