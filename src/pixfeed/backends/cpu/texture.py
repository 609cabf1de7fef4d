"""Prepare a window of a picture for a warp to sample: four channels to a texel, blurred as far as it will shrink.

At a whole stretch, blurring with the resampling filter and then interpolating equals filtering at each output pixel's
own place, but is separable and needs no gathers. The window's edges are repeated, so sampling has no special cases.
"""

from math import ceil

import numpy as np

from pixfeed.backends.cpu.resample import STRIP, weighted_sum, whole_strips
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.weights import LOW_BITS, WEIGHT_BITS, filter_weight, put_weights
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import Picture
from pixfeed.native.vector import convert, load, multiply_high, shuffler, store
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

TEXEL = 4  # channels
BORDER = 2  # texels before the window's first pixel, and after its last
_RUN = 16  # pixels interleaved at once

_join, _join_pairs = shuffler(range(2 * _RUN)), shuffler(range(4 * _RUN))
_from_planes = shuffler(np.arange(4 * _RUN).reshape(4, _RUN).T.ravel().tolist())
_from_triples = shuffler(np.arange(3 * _RUN).reshape(_RUN, 3)[:, [0, 1, 2, 2]].ravel().tolist())


@routine
def _interleave(out: Pointer[Sample], row: Pointer[Sample], source: Picture, channels: int, count: int) -> int:
    """Texels from the first `channels` of `count` pixels. The last of those stands in for any that are missing."""
    pitch, group = source.plane_pitch, source.pixel_pitch
    second, third, fourth = min(1, channels - 1) * pitch, min(2, channels - 1) * pitch, (channels - 1) * pitch
    if count >= _RUN and (group == 1 or group == 3):
        for first in range(0, count, _RUN):
            x = min(first, count - _RUN)
            if group == 3:
                store(out + TEXEL * x, _from_triples(load(row + 3 * x, 48)))
            else:
                front = _join(load(row + x, _RUN), load(row + (x + second), _RUN))
                back = _join(load(row + (x + third), _RUN), load(row + (x + fourth), _RUN))
                store(out + TEXEL * x, _from_planes(_join_pairs(front, back)))
        return 0
    for x in range(count):
        pixel, texel = row + x * group, out + TEXEL * x
        texel[0], texel[1], texel[2], texel[3] = pixel[0], pixel[second], pixel[third], pixel[fourth]
    return 0


@helper
def half_width(operation: Operation, stretch: float) -> int:
    """The taps on each side of the middle one. A warp that does not shrink has none, whatever its rounding errors."""
    return (2 if operation.mode == BICUBIC else 1) * ceil(stretch) - 1 if stretch > 1.0001 else 0


@helper
def build_blur(weights: Pointer[np.int32], operation: Operation, stretch: float, fixed_point: bool) -> None:
    """Mix the filters of the whole stretches on either side, so that interpolating brings it to the right variance."""
    half, wide = half_width(operation, stretch), ceil(stretch)
    narrow = max(wide - 1, 1)
    share = (stretch * stretch - narrow * narrow) / (2 * narrow + 1)
    before = 0.0
    for tap in range(-half, half + 2):
        weight = filter_weight(operation, abs(tap) / narrow) / narrow
        weight += share * (filter_weight(operation, abs(tap) / wide) / wide - weight)
        if (tap + half) & 1:
            put_weights(weights + (tap + half - 1), before, weight * (tap <= half), fixed_point)
        before = weight


@routine
def _blur(
    out: Pointer[Sample], row: Pointer[Sample], width: int, step: int, weights: Pointer[np.int32], taps: int
) -> int:
    """`out` may be `row`: each strip is written after it is read, and nothing later reads it."""
    if taps == 3 and itemsize(out) == 1:  # the usual case, which 16 bits can do
        parts, given = cast(weights, np.int16), cast(row, np.uint8)
        side = parts[0] + (parts[2] << LOW_BITS) >> WEIGHT_BITS - 16
        for at in range(0, width, STRIP):
            middle = convert(load(given + (at + step), STRIP), np.int16)
            sides = convert(load(given + at, STRIP), np.int16) + convert(load(given + (at + 2 * step), STRIP), np.int16)
            store(out + at, convert(middle + (multiply_high(sides - middle - middle << 6, side) + 32 >> 6), np.uint8))
        return 0
    for at in range(0, width, STRIP):
        weighted_sum(out + at, row + at, step, weights, taps, taps)
    return 0


@routine
def build_texture(
    operation: Operation, source: Picture, pixels: Pointer[Sample], channels: int, scratch: Scratch
) -> int:
    """Fill `scratch.texture` from the first `channels` at `pixels`. Returns its pitch, or 0 if there is no memory."""
    window, stretch_x, stretch_y = scratch.tile.window, scratch.tile.stretch_x, scratch.tile.stretch_y
    half_x, half_y = half_width(operation, stretch_x), half_width(operation, stretch_y)
    width, height, pad_x, pad_y = (
        window.right - window.left,
        window.bottom - window.top,
        BORDER + half_x,
        BORDER + half_y,
    )
    line, size = TEXEL * (width + 2 * pad_x), itemsize(pixels)
    pitch = whole_strips(line) + STRIP | STRIP  # an odd number of strips, so that rows fall in different cache sets
    if not (
        reserve(scratch.texture, pitch * (height + 2 * pad_y) * size) and reserve(scratch.tables, 8 * (pad_x + pad_y))
    ):
        return 0
    texture, corner = cast(scratch.texture.data, pixels), pixels + window.left * source.pixel_pitch
    across = cast(scratch.tables.data, np.int32)
    down = across + 2 * pad_x
    build_blur(across, operation, stretch_x, size == 1)
    build_blur(down, operation, stretch_y, size == 1)
    for number in range(height + 2 * pad_y):
        out, y = texture + number * pitch, min(max(number - pad_y, 0), height - 1)
        _interleave(out + TEXEL * pad_x, corner + (window.top + y) * source.row_pitch, source, channels, width)
        for texel in range(pad_x):
            copy(out + TEXEL * texel, out + TEXEL * pad_x, TEXEL)
            copy(out + TEXEL * (pad_x + width + texel), out + TEXEL * (pad_x + width - 1), TEXEL)
        if half_x:
            _blur(out, out, line - 2 * TEXEL * half_x, TEXEL, across, 2 * half_x + 1)
        if half_y and number >= 2 * half_y:
            oldest = out + -2 * half_y * pitch
            _blur(oldest, oldest, line - 2 * TEXEL * half_x, pitch, down, 2 * half_y + 1)
    return int(pitch)
