"""STRETCH and EQUALIZE: spread each channel's values over the whole range, by its own statistics."""

import numpy as np

from pixfeed.backends.cpu.convert import convert_pixels
from pixfeed.backends.cpu.lines import corner_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.summary import FACTS, HIGHEST, LOWEST, summarize
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, clear, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.projection import limited
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

BINS = 256
_TABLES = 4  # neighbours count in different ones, since equal values would wait for each other


@routine
def stretch(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    channels, white, constants = source.channels, operation.values[0], scratch.constants
    if not (summarize(operation, source, pixels, scratch) and reserve(scratch.texture, 8 * channels)):
        return NO_MEMORY
    gains, facts = cast(scratch.texture.data, np.float32), cast(scratch.summary.data, np.float64)
    for channel in range(channels):
        low, high = facts[FACTS * channel + LOWEST], facts[FACTS * channel + HIGHEST]
        gains[channel] = white / (high - low) if high > low else 1.0
        gains[channels + channel] = (-low * gains[channel] if high > low else 0.0) + 0.5 * (itemsize(pixels) < 4)
    scratch.constants, operation.constants = gains, 0
    status = convert_pixels(operation, source, pixels, target, scratch)
    scratch.constants = constants
    return status


@helper
def _bin(pixel: Pointer[Sample], scale: float) -> int:
    return int(pixel[0]) if itemsize(pixel) == 1 else int(limited(pixel[0] * scale, 0.0, BINS - 1.0))


@routine
def count_values(
    counts: Ints, corner: Pointer[Sample], pitch: int, step: int, height: int, width: int, scale: float
) -> int:
    """A histogram of pixels `step` apart. `counts` needs room for `_TABLES` of them."""
    clear(counts, _TABLES * BINS)
    for row in range(height):
        pixels = corner + row * pitch
        for _ in range(width // _TABLES):
            for table in range(_TABLES):
                counts[table * BINS + _bin(pixels + table * step, scale)] += 1
            pixels += _TABLES * step
        for x in range(width % _TABLES):
            counts[_bin(pixels + x * step, scale)] += 1
    for value in range(BINS):
        counts[value] += counts[BINS + value] + counts[2 * BINS + value] + counts[3 * BINS + value]
    return 0


@routine
def equalize(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, step, white = operation.y, operation.x, source.pixel_pitch, operation.values[0]
    if not reserve(scratch.tables, 8 * (_TABLES + 1) * BINS):
        return NO_MEMORY
    counts, scale = cast(scratch.tables.data, np.int64), (BINS - 0.001) / white
    table, width = cast(counts + _TABLES * BINS, pixels), x.size * step
    for channel in range(source.channels):
        plane = pixels + channel * source.plane_pitch
        count_values(
            counts, corner_of(operation, source, plane, False), source.row_pitch, step, y.length, x.length, scale
        )
        last = BINS - 1
        while counts[last] == 0:
            last -= 1
        each, below = (y.length * x.length - counts[last]) // (BINS - 1), 0  # as Pillow and torchvision divide them up
        for value in range(BINS):
            table[value] = (min((below + each // 2) // each, BINS - 1) if each else value) * (white / (BINS - 1.0))
            below += counts[value]
        for row in range(y.size):
            given = corner_of(operation, source, plane, True) + row * source.row_pitch
            out = cast(target.data, pixels) + (channel * target.plane_pitch + row * target.row_pitch)
            for at in range(0, width, step):
                out[at] = table[_bin(given + at, scale)]
    return DONE
