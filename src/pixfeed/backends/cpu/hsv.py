"""The kernel that changes hue, saturation and value, with sixteen pixels in registers from RGB to HSV and back."""

import numpy as np

from pixfeed.backends.cpu.lines import FLOAT_BYTES, LANES, clip_and_round, corner_of, row_of, row_shape
from pixfeed.backends.cpu.rgb import RGB_LANES, load_rgb, store_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.tone_formulas import LEAST_CHROMA, channel_from_hue, hexagon
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded, truncated
from pixfeed.native.memory import Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, maximum, splat, where_less
from pixfeed.plan.operations.hsv import HSV_OPERATION, HUE_STEPS
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_HSV = HSV_OPERATION.positions()
SIXTH = HUE_STEPS // 6  # of a turn
FIXED_ONE = 4096  # in OpenCV's tables of reciprocals
NUDGE = 2.0**-10  # keeps a whole number from being rounded down to the one before


@helper
def _ratio(dividend: Vector, divisor: Vector, scale: float, is_bytes: bool) -> Vector:
    """`scale * dividend / divisor`. For bytes it is a whole number, made by a rounded reciprocal as in OpenCV."""
    if is_bytes:
        ones = splat(1, np.float32, LANES)
        reciprocal = rounded(ones * (scale * FIXED_ONE) / maximum(divisor, ones))
        return rounded((dividend * reciprocal + 0.5) * (1 / FIXED_ONE))  # so that ties go up
    return dividend / maximum(divisor, splat(LEAST_CHROMA, np.float32, LANES)) * scale


@routine
def _change_row(
    out: Pointer[Sample],
    out_pitch: int,
    pixels: Pointer[Sample],
    pitch: int,
    pixel_pitch: int,
    width: int,
    parameters: Floats,
) -> int:
    """Change at least a vector of pixels. `out_pitch` and `pitch` lead from one plane to the next."""
    is_bytes = itemsize(pixels) == 1
    turn = parameters[_HSV.hue]
    saturation_gain = parameters[_HSV.saturation_gain]
    saturation_bias = parameters[_HSV.saturation_bias]
    value_gain = parameters[_HSV.value_gain]
    value_bias = parameters[_HSV.value_bias]
    white = parameters[_HSV.white]
    zeros = splat(0, np.float32, LANES)
    for first in range(0, width, LANES):
        at = min(first, width - LANES) * pixel_pitch  # the last vector overlaps its neighbour
        red, green, blue = load_rgb(pixels + at, pixel_pitch == 3, pitch)
        highest, chroma, sixths_times_chroma = hexagon(red, green, blue)

        hue = _ratio(sixths_times_chroma, chroma, SIXTH, is_bytes) + turn
        hue = where_less(hue, 0, hue + HUE_STEPS, where_less(hue, HUE_STEPS, hue, hue - HUE_STEPS))
        saturation = _ratio(chroma, highest, white, is_bytes)
        saturation = where_less(zeros, chroma, clamp(saturation * saturation_gain + saturation_bias, 0, white), zeros)
        value = clamp(highest * value_gain + value_bias, 0, white)
        if is_bytes:
            saturation = truncated(saturation)
            value = truncated(value)

        sixths = hue * (1 / SIXTH)
        chroma = value * saturation * (1 / white)
        if is_bytes:  # which are rounded down as they are stored
            value += NUDGE
        elif itemsize(pixels) == FLOAT_BYTES:  # a pixel with a NaN stays no data
            value += (red + green + blue) * 0
        red = channel_from_hue(sixths, 5, value, chroma)
        green = channel_from_hue(sixths, 3, value, chroma)
        blue = channel_from_hue(sixths, 1, value, chroma)
        if not is_bytes:
            red = clip_and_round(red, out, 0, white)
            green = clip_and_round(green, out, 0, white)
            blue = clip_and_round(blue, out, 0, white)
        store_rgb(out + at, pixel_pitch == 3, out_pitch, red, green, blue)
    return 0


@routine
def change_hsv(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Change an RGB image in either layout. A row that is shorter than a vector goes by way of a copy."""
    if not reserve(scratch.lines, RGB_LANES * FLOAT_BYTES):
        return NO_MEMORY
    block = cast(scratch.lines.data, pixels)
    pixel_pitch = source.pixel_pitch
    parameters = operation.values
    height, width = row_shape(operation, source, target)
    corner = corner_of(operation, source, pixels, cropped=True)
    out = cast(target.data, pixels)
    for row in range(height):
        if width >= LANES:
            source_row = row_of(source, corner, 0, row)
            target_row = row_of(target, out, 0, row)
            _change_row(target_row, target.plane_pitch, source_row, source.plane_pitch, pixel_pitch, width, parameters)
            continue
        for plane in range(3 // pixel_pitch):
            copy(block + plane * LANES, row_of(source, corner, plane, row), width * pixel_pitch)
        _change_row(block, LANES, block, LANES, pixel_pitch, LANES, parameters)
        for plane in range(3 // pixel_pitch):
            copy(row_of(target, out, plane, row), block + plane * LANES, width * pixel_pitch)
    return DONE
