"""Prepare a window of a picture for a warp to sample.

The result is a *texture*, whose pixels are *texels* of exactly four channels, so that one load gets a whole pixel and
its neighbour. The window is padded by the tile's border rule, so that sampling has no special cases.

Where a warp shrinks the image, so that an output pixel spans `stretch` input pixels, the texture is blurred to match.
At a whole stretch, blurring with the resampling filter and then interpolating equals filtering at each output pixel's
own place, but it can be done one axis at a time, and on whole rows.
"""

from math import ceil

import numpy as np

from pixfeed.backends.cpu.resample import STRIP, weighted_sum, whole_strips
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.weights import LOW_BITS, TAP_RUN, WEIGHT_BITS, filter_weight, put_weights
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, Sample, cast, clear, copy, itemsize, local_words
from pixfeed.native.picture import Picture
from pixfeed.native.vector import Vector, joined, load, multiply_high, pack, shuffler, store, widen
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.projection import fold_or_wrap
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

TEXEL = 4  # channels
BORDER = 2  # texels before the window's first pixel, and after its last
_RUN = 16  # pixels interleaved at once
_LEAST_STRETCH = 1.0001  # up to this, a stretch is only a rounding error in a warp that does not shrink
_FRACTION_BITS = 6  # that the 16-bit blur keeps until it rounds
_HALF = 1 << (_FRACTION_BITS - 1)

_from_planes = shuffler(np.arange(4 * _RUN).reshape(4, _RUN).T.ravel().tolist())
_from_triples = shuffler(np.arange(3 * _RUN).reshape(_RUN, 3)[:, [0, 1, 2, 2]].ravel().tolist())


@routine
def _interleave(out: Pointer[Sample], row: Pointer[Sample], source: Picture, channels: int, count: int) -> int:
    """Make texels from the first `channels` of `count` pixels. The last of those stands in for any that are missing."""
    plane_pitch = source.plane_pitch
    group = source.pixel_pitch
    offset1 = min(1, channels - 1) * plane_pitch  # from a pixel's first channel to its others
    offset2 = min(2, channels - 1) * plane_pitch
    offset3 = (channels - 1) * plane_pitch
    if count >= _RUN and (group == 1 or group == 3):
        for start in range(0, count, _RUN):
            x = min(start, count - _RUN)  # the last run overlaps its neighbour
            if group == 3:
                prefetch(row + (source.row_pitch + 3 * x))
                store(out + TEXEL * x, _from_triples(load(row + 3 * x, 48)))
            else:
                front = joined(load(row + x, _RUN), load(row + (x + offset1), _RUN))
                back = joined(load(row + (x + offset2), _RUN), load(row + (x + offset3), _RUN))
                store(out + TEXEL * x, _from_planes(joined(front, back)))
        return 0
    for x in range(count):
        pixel = row + x * group
        values = pixel[0], pixel[offset1], pixel[offset2], pixel[offset3]
        texel = out + TEXEL * x
        texel[0], texel[1], texel[2], texel[3] = values
    return 0


@helper
def half_width(operation: Operation, stretch: float) -> int:
    """How many taps the blur has on each side of its middle one. A warp that does not shrink needs none."""
    if stretch > _LEAST_STRETCH:
        radius = 2 if operation.mode == BICUBIC else 1
        return radius * ceil(stretch) - 1
    return 0


@helper
def build_blur(weights: Pointer[np.int32], operation: Operation, stretch: float, is_fixed_point: bool) -> None:
    """Write the blur's `2 * half_width + 1` weights and up to three zeros, in the form that `Weights` describes.

    It is a mix of the filters of the whole stretches on either side of `stretch`, in such shares that interpolating
    afterwards brings it to the right variance.
    """
    half = half_width(operation, stretch)
    wide = ceil(stretch)
    narrow = max(wide - 1, 1)
    wide_share = (stretch * stretch - narrow * narrow) / (2 * narrow + 1)
    exact = cast(local_words(), np.float64)
    clear(exact, 2 * half + TAP_RUN)
    for tap in range(-half, half + 1):
        narrow_weight = filter_weight(operation, abs(tap) / narrow) / narrow
        wide_weight = filter_weight(operation, abs(tap) / wide) / wide
        exact[tap + half] = narrow_weight + wide_share * (wide_weight - narrow_weight)
    put_weights(weights, exact, 2 * half + 1, 1.0, is_fixed_point)


@helper
def _blur_of_three(before: Vector, middle: Vector, after: Vector, side_weight: int) -> Vector:
    change = multiply_high((before + after - middle - middle) << _FRACTION_BITS, side_weight)
    return middle + ((change + _HALF) >> _FRACTION_BITS)


@routine
def _blur(
    out: Pointer[Sample], row: Pointer[Sample], width: int, step: int, weights: Pointer[np.int32], taps: int
) -> int:
    """Make each of `width` elements the weighted sum of `taps` that are `step` apart, from its own place in `row` on.

    `out` may be `row`: each strip is written after it is read, and nothing later reads it.
    """
    if taps == 3 and itemsize(out) == 1:
        # The usual case, which 16 bits can do, as `middle + side_weight * (before + after - 2 * middle)`.
        parts = cast(weights, np.int16)
        elements = cast(row, np.uint8)
        side_weight = (parts[0] + (parts[2] << LOW_BITS)) >> (WEIGHT_BITS - 16)
        for x in range(0, width, STRIP):
            befores = widen(load(elements + x, STRIP))
            middles = widen(load(elements + (x + step), STRIP))
            afters = widen(load(elements + (x + 2 * step), STRIP))
            low = _blur_of_three(befores[0], middles[0], afters[0], side_weight)
            high = _blur_of_three(befores[1], middles[1], afters[1], side_weight)
            store(out + x, pack(low, high))
        return 0
    for x in range(0, width, STRIP):
        weighted_sum(out + x, row + x, step, weights, taps, taps, 0)
    return 0


@routine
def build_texture(
    operation: Operation, source: Picture, pixels: Pointer[Sample], channels: int, scratch: Scratch
) -> int:
    """Fill `scratch.texture` with the window of `scratch.tile`, from the first `channels` at `pixels`.

    Returns the texture's row pitch, or 0 if there is no memory.
    """
    window = scratch.tile.window
    stretch_x = scratch.tile.stretch_x
    stretch_y = scratch.tile.stretch_y
    padding = scratch.tile.padding
    half_x = half_width(operation, stretch_x)
    half_y = half_width(operation, stretch_y)
    width = window.right - window.left
    height = window.bottom - window.top

    # Each blur moves its result `half` texels towards the start, so that just `BORDER` of the padding is left.
    pad_x = BORDER + half_x
    pad_y = BORDER + half_y
    padded_width = TEXEL * (width + 2 * pad_x)  # in elements
    blurred_width = padded_width - 2 * TEXEL * half_x
    element_bytes = itemsize(pixels)
    pitch = (whole_strips(padded_width) + STRIP) | STRIP  # an odd number of strips puts rows in different cache sets
    texture_bytes = pitch * (height + 2 * pad_y) * element_bytes
    if not (reserve(scratch.texture, texture_bytes) and reserve(scratch.tables, 8 * (2 * pad_x + pad_y))):
        return 0
    texture = cast(scratch.texture.data, pixels)
    first_column = pixels + window.left * source.pixel_pitch
    weights_x = cast(scratch.tables.data, np.int32)
    weights_y = weights_x + 2 * pad_x
    build_blur(weights_x, operation, stretch_x, element_bytes == 1)
    build_blur(weights_y, operation, stretch_y, element_bytes == 1)
    repeated = weights_y + 2 * pad_y  # the column that each texel of padding shows, on the left and then on the right
    for texel in range(pad_x):
        repeated[2 * texel] = fold_or_wrap(texel - pad_x, width, padding)
        repeated[2 * texel + 1] = fold_or_wrap(width + texel, width, padding)

    for number in range(height + 2 * pad_y):
        out = texture + number * pitch
        y = fold_or_wrap(number - pad_y, height, padding)
        _interleave(out + TEXEL * pad_x, first_column + (window.top + y) * source.row_pitch, source, channels, width)
        for texel in range(pad_x):
            copy(out + TEXEL * texel, out + TEXEL * (pad_x + repeated[2 * texel]), TEXEL)
            copy(out + TEXEL * (pad_x + width + texel), out + TEXEL * (pad_x + repeated[2 * texel + 1]), TEXEL)
        if half_x:
            _blur(out, out, blurred_width, TEXEL, weights_x, 2 * half_x + 1)
        if half_y and number >= 2 * half_y:  # as soon as its rows are there, while they are in cache
            oldest = out - 2 * half_y * pitch
            _blur(oldest, oldest, blurred_width, pitch, weights_y, 2 * half_y + 1)
    return int(pitch)
