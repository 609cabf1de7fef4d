"""The kernel that changes hue, saturation and value. `hsv_bytes.py` has the arithmetic for uint8."""

import numpy as np

from pixfeed.backends.cpu.hsv_bytes import SIXTH, WORK_BYTES, change_bytes
from pixfeed.backends.cpu.lines import LANES, corner_of, row_of, row_shape
from pixfeed.backends.cpu.rgb import BYTE_PIXELS, load_rgb, store_clipped_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.tone_formulas import LEAST_CHROMA, from_hue, hexagon, within_a_turn
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import clamp, maximum, splat, where_less
from pixfeed.plan.operations.hsv import HSV_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_HSV = HSV_OPERATION.positions()


@routine
def _change_floats(
    out: Pointer[Sample],
    out_pitch: int,
    pixels: Pointer[Sample],
    pitch: int,
    pixel_pitch: int,
    width: int,
    parameters: Floats,
) -> int:
    """Change at least a vector of pixels, in floats. `out_pitch` and `pitch` lead from one plane to the next."""
    white = parameters[_HSV.white]
    turn = parameters[_HSV.hue] / SIXTH
    saturation_gain = parameters[_HSV.saturation_gain]
    saturation_bias = parameters[_HSV.saturation_bias] / white
    value_gain = parameters[_HSV.value_gain]
    value_bias = parameters[_HSV.value_bias]
    zeros = splat(0, np.float32, LANES)
    least = splat(LEAST_CHROMA, np.float32, LANES)
    for first in range(0, width, LANES):
        at = min(first, width - LANES) * pixel_pitch  # the last vector overlaps its neighbour
        red, green, blue = load_rgb(pixels + at, pixel_pitch == 3, pitch)
        highest, chroma, sixths_times_chroma = hexagon(red, green, blue)

        sixths = within_a_turn(sixths_times_chroma / maximum(chroma, least) + turn)
        saturation = clamp(chroma / maximum(highest, least) * saturation_gain + saturation_bias, 0, 1)
        value = clamp(highest * value_gain + value_bias, 0, white)
        chroma = where_less(zeros, chroma, value * saturation, zeros)  # grey stays grey
        value += (red + green + blue) * 0  # a pixel with a NaN stays no data

        store_clipped_rgb(out + at, pixel_pitch == 3, out_pitch, from_hue(sixths, value, chroma), white)
    return 0


@helper
def _change_row(
    out: Pointer[Sample],
    out_pitch: int,
    pixels: Pointer[Sample],
    pitch: int,
    pixel_pitch: int,
    width: int,
    parameters: Floats,
    work: Bytes,
) -> None:
    if itemsize(pixels) == 1:
        change_bytes(
            cast(out, np.uint8), out_pitch, cast(pixels, np.uint8), pitch, pixel_pitch, width, parameters, work
        )
    else:
        _change_floats(out, out_pitch, pixels, pitch, pixel_pitch, width, parameters)


@routine
def change_hsv(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Change an RGB image in either layout. A row that is shorter than a vector goes by way of a copy."""
    if not (reserve(scratch.lines, 3 * BYTE_PIXELS * FLOAT_BYTES) and reserve(scratch.tables, WORK_BYTES)):
        return NO_MEMORY
    block = cast(scratch.lines.data, pixels)
    work = scratch.tables.data
    pixel_pitch = source.pixel_pitch
    parameters = operation.values
    height, width = row_shape(operation, source, target)
    corner = corner_of(operation, source, pixels, cropped=True)
    out = cast(target.data, pixels)
    for row in range(height):
        if width >= BYTE_PIXELS:
            line = row_of(source, corner, 0, row)
            out_line = row_of(target, out, 0, row)
            _change_row(out_line, target.plane_pitch, line, source.plane_pitch, pixel_pitch, width, parameters, work)
            continue
        for plane in range(3 // pixel_pitch):
            copy(block + plane * BYTE_PIXELS, row_of(source, corner, plane, row), width * pixel_pitch)
        _change_row(block, BYTE_PIXELS, block, BYTE_PIXELS, pixel_pitch, BYTE_PIXELS, parameters, work)
        for plane in range(3 // pixel_pitch):
            copy(row_of(target, out, plane, row), block + plane * BYTE_PIXELS, width * pixel_pitch)
    return DONE
