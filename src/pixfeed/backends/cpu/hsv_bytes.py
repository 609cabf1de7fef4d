"""Change the hue, saturation and value of bytes, by way of OpenCV's 8-bit HSV.

The way there is OpenCV's to the bit, since one step of hue can be eight levels. The way back is within a level. A row
goes in three stages, through lines that stay in the cache: one long chain of sums would leave the processor waiting.
The lines are in the order in which `widen` leaves pixels.
"""

import numpy as np

from pixfeed.backends.cpu.rgb import BYTE_PIXELS, load_rgb_bytes, store_rgb_bytes
from pixfeed.backends.cpu.sizes import aligned
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded_bits
from pixfeed.native.memory import Bytes, Floats, Pointer, cast
from pixfeed.native.vector import (
    Vector,
    absolute,
    clamp,
    convert,
    load,
    maximum,
    minimum,
    pack,
    reinterpret,
    splat,
    store,
    where_less,
    widen,
    zip_high,
    zip_low,
)
from pixfeed.plan.operations.hsv import HSV_OPERATION, HUE_STEPS

_HSV = HSV_OPERATION.positions()
_Words = Pointer[np.int16]

SIXTH = HUE_STEPS // 6  # of a turn
FIXED_BITS = 12  # in the fractions of OpenCV's reciprocals
_HALF = 1 << (FIXED_BITS - 1)
_GARBAGE_BITS = 10  # above the 22 that `rounded_bits` gives
_LEVEL_BITS = 4  # in the fraction of a level on the way back
_SHORTFALL_UNIT = round((1 << (24 + _LEVEL_BITS)) / (255 * SIXTH))

_PIECE = 8 * BYTE_PIXELS  # that go through the stages together
_RUN = BYTE_PIXELS // 2  # pixels in a vector of words
WORK_BYTES = 3 * _PIECE * 2


@helper
def _find_hexagon(hues: _Words, chromas: _Words, values: _Words, red: Vector, green: Vector, blue: Vector) -> None:
    """Store the value, the chroma, and the hue in sixths of a turn times the chroma, which may be negative."""
    highest = maximum(maximum(red, green), blue)
    chroma = highest - minimum(minimum(red, green), blue)
    zeros = splat(0, np.uint8, BYTE_PIXELS)
    ahead = where_less(red, highest, where_less(green, highest, red, blue), green)
    behind = where_less(red, highest, where_less(green, highest, green, red), blue)
    own_hue = where_less(red, highest, where_less(green, highest, zeros + 4, zeros + 2), zeros)
    own_hues = widen(own_hue)
    aheads = widen(ahead)
    behinds = widen(behind)
    wide_chromas = widen(chroma)
    wide_values = widen(highest)
    for half in range(2):
        store(hues + half * _RUN, own_hues[half] * wide_chromas[half] + aheads[half] - behinds[half])
        store(chromas + half * _RUN, wide_chromas[half])
        store(values + half * _RUN, wide_values[half])


@helper
def _ratio(dividends: Vector, divisors: Vector, scale: int) -> Vector:
    """`scale * dividend / divisor` of int32, to the nearest whole number by way of a rounded reciprocal.

    Where a divisor is 0, its dividend must be too.
    """
    reciprocals = rounded_bits(splat(scale << FIXED_BITS, np.float32, 16) / convert(divisors, np.float32))
    return ((dividends * reciprocals + _HALF) << _GARBAGE_BITS) >> (_GARBAGE_BITS + FIXED_BITS)


@helper
def _scaled(levels: Vector, gain: float, bias: float) -> Vector:
    return convert(clamp(convert(levels, np.float32) * gain + bias, 0, 255), np.int32)


@helper
def _change_lines(hues: _Words, saturations: _Words, values: _Words, count: int, parameters: Floats) -> None:
    """Replace what `_find_hexagon` has stored by the new hues, 255 times the new chromas, and the new values."""
    turn = int(parameters[_HSV.hue])
    saturation_gain = parameters[_HSV.saturation_gain]
    saturation_bias = parameters[_HSV.saturation_bias]
    value_gain = parameters[_HSV.value_gain]
    value_bias = parameters[_HSV.value_bias]
    for at in range(0, count, _RUN):
        low_chroma, high_chroma = widen(load(saturations + at, _RUN))
        hue = load(hues + at, _RUN)
        low_hue = _ratio(reinterpret(zip_low(hue, hue >> 15), np.int32), low_chroma, SIXTH)
        high_hue = _ratio(reinterpret(zip_high(hue, hue >> 15), np.int32), high_chroma, SIXTH)
        hue = reinterpret(pack(low_hue, high_hue), np.uint16) + (turn + HUE_STEPS)
        store(hues + at, _within_a_turn(_within_a_turn(hue)))
    for at in range(0, count, _RUN):
        chroma = load(saturations + at, _RUN)
        low_chroma, high_chroma = widen(chroma)
        low_value, high_value = widen(load(values + at, _RUN))
        low = _scaled(_ratio(low_chroma, low_value, 255), saturation_gain, saturation_bias)
        high = _scaled(_ratio(high_chroma, high_value, 255), saturation_gain, saturation_bias)
        value = pack(_scaled(low_value, value_gain, value_bias), _scaled(high_value, value_gain, value_bias))
        store(saturations + at, where_less(chroma, 1, chroma, pack(low, high) * value))  # grey stays grey
        store(values + at, value)


@helper
def _within_a_turn(hue: Vector) -> Vector:
    """Take a turn off the hues that have one to spare. For the others the difference wraps round, and is larger."""
    return minimum(hue, hue - HUE_STEPS)


@helper
def _top_half(first: Vector, second: Vector) -> Vector:
    """The top 16 bits of the products of lanes that are taken as uint16."""
    products = convert(reinterpret(first, np.uint16), np.uint32) * convert(reinterpret(second, np.uint16), np.uint32)
    return convert(products >> 16, np.int16)


@helper
def _channel(steps: Vector, values: tuple[Vector, Vector], units: tuple[Vector, Vector]) -> Vector:
    """A channel that falls short of the value by so many `steps` of int8, up to a sixth of a turn, of a unit each."""
    steps = clamp(steps, 0, SIXTH)
    zeros = splat(0, np.int8, BYTE_PIXELS)
    low = values[0] - _top_half(units[0], zip_low(zeros, steps))
    high = values[1] - _top_half(units[1], zip_high(zeros, steps))
    return pack(low >> _LEVEL_BITS, high >> _LEVEL_BITS)


@helper
def _to_rgb(hues: _Words, chromas: _Words, values: _Words) -> tuple[Vector, Vector, Vector]:
    """The way back from what `_change_lines` has stored. A channel falls short by the hue's distance from its own."""
    hue = reinterpret(pack(load(hues, _RUN), load(hues + _RUN, _RUN)), np.int8)
    unit = splat(_SHORTFALL_UNIT, np.uint16, _RUN)
    units = _top_half(load(chromas, _RUN), unit), _top_half(load(chromas + _RUN, _RUN), unit)
    levels = load(values, _RUN) << _LEVEL_BITS, load(values + _RUN, _RUN) << _LEVEL_BITS
    red = _channel(splat(2 * SIXTH, np.int8, BYTE_PIXELS) - absolute(hue - 3 * SIXTH), levels, units)
    green = _channel(absolute(hue - 2 * SIXTH) - SIXTH, levels, units)
    blue = _channel(absolute(hue - 4 * SIXTH) - SIXTH, levels, units)
    return red, green, blue


@routine
def change_bytes(
    out: Bytes, out_pitch: int, pixels: Bytes, pitch: int, pixel_pitch: int, width: int, parameters: Floats, work: Bytes
) -> int:
    """Change at least `BYTE_PIXELS` pixels. `out_pitch` and `pitch` lead from one plane to the next."""
    hues = cast(work, np.int16)
    saturations = hues + _PIECE
    values = saturations + _PIECE
    last = width - BYTE_PIXELS  # the last vector overlaps its neighbour
    for first in range(0, width, _PIECE):
        count = min(_PIECE, aligned(width - first, BYTE_PIXELS))
        for at in range(0, count, BYTE_PIXELS):
            red, green, blue = load_rgb_bytes(pixels + min(first + at, last) * pixel_pitch, pixel_pitch == 3, pitch)
            _find_hexagon(hues + at, saturations + at, values + at, red, green, blue)
        _change_lines(hues, saturations, values, count, parameters)
        for at in range(0, count, BYTE_PIXELS):
            red, green, blue = _to_rgb(hues + at, saturations + at, values + at)
            store_rgb_bytes(out + min(first + at, last) * pixel_pitch, pixel_pitch == 3, out_pitch, red, green, blue)
    return 0
