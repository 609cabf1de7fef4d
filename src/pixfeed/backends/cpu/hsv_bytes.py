"""Change the hue, saturation and value of bytes, by way of OpenCV's 8-bit HSV.

The way there is OpenCV's to the bit, since one step of hue can be eight levels. The way back is within a level. A row
goes in three stages, through lines that stay in the cache: one long chain of sums would leave the processor waiting.
"""

import numpy as np

from pixfeed.backends.cpu.rgb import BYTE_PIXELS, load_rgb_bytes, store_rgb_bytes
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded_bits
from pixfeed.native.memory import Bytes, Floats, Pointer, cast
from pixfeed.native.vector import Vector, clamp, convert, load, maximum, minimum, reinterpret, splat, store, where_less
from pixfeed.plan.operations.hsv import HSV_OPERATION, HUE_STEPS

_HSV = HSV_OPERATION.positions()
_Words = Pointer[np.uint16]

SIXTH = HUE_STEPS // 6  # of a turn
FIXED_BITS = 12  # in the fractions of OpenCV's reciprocals
_HALF = 1 << (FIXED_BITS - 1)
_ROUNDED_MASK = (1 << 22) - 1
_LEVEL_BITS = 7  # in the fraction of a level on the way back
_SHORTFALL_UNIT = (1 << (16 + _LEVEL_BITS)) // (255 * SIXTH)  # and about a half more

_PIECE = 8 * BYTE_PIXELS  # that go through the stages together
_RUN = 32  # pixels that the middle stage takes at once
WORK_BYTES = 3 * _PIECE * 2


@helper
def _wide(values: Vector) -> Vector:
    return convert(values, np.uint16)


@helper
def _find_hexagon(hues: _Words, chromas: _Words, values: _Words, red: Vector, green: Vector, blue: Vector) -> None:
    """Store the value, the chroma, and the hue in sixths of a turn times the chroma, which may be negative."""
    highest = maximum(maximum(red, green), blue)
    chroma = highest - minimum(minimum(red, green), blue)
    zeros = splat(0, np.uint8, BYTE_PIXELS)
    ahead = where_less(red, highest, where_less(green, highest, red, blue), green)
    behind = where_less(red, highest, where_less(green, highest, green, red), blue)
    own_hue = where_less(red, highest, where_less(green, highest, zeros + 4, zeros + 2), zeros)
    store(hues, _wide(own_hue) * _wide(chroma) + _wide(ahead) - _wide(behind))
    store(chromas, _wide(chroma))
    store(values, _wide(highest))


@helper
def _load_floats(words: _Words) -> Vector:
    return convert(load(cast(words, np.int16), _RUN), np.float32)


@helper
def _ratio(dividends: _Words, divisors: Vector, scale: int) -> Vector:
    """`scale * dividend / divisor`, to the nearest whole number by way of a rounded reciprocal."""
    ones = splat(1, np.float32, _RUN)
    reciprocal = rounded_bits(ones * (scale << FIXED_BITS) / maximum(divisors, ones)) & _ROUNDED_MASK
    return (convert(load(cast(dividends, np.int16), _RUN), np.int32) * reciprocal + _HALF) >> FIXED_BITS


@helper
def _change_lines(hues: _Words, saturations: _Words, values: _Words, count: int, parameters: Floats) -> None:
    """Replace what `_find_hexagon` has stored by the new hues, saturations and values."""
    turn = int(parameters[_HSV.hue])
    saturation_gain = parameters[_HSV.saturation_gain]
    saturation_bias = parameters[_HSV.saturation_bias]
    value_gain = parameters[_HSV.value_gain]
    value_bias = parameters[_HSV.value_bias]
    for at in range(0, count, _RUN):
        hue = convert(_ratio(hues + at, _load_floats(saturations + at), SIXTH), np.uint16) + (turn + HUE_STEPS)
        store(hues + at, _within_a_turn(_within_a_turn(hue)))
    for at in range(0, count, _RUN):
        value = _load_floats(values + at)
        chroma = load(saturations + at, _RUN)
        saturation = convert(_ratio(saturations + at, value, 255), np.float32) * saturation_gain + saturation_bias
        store(saturations + at, where_less(chroma, 1, chroma, _as_level(saturation)))  # grey stays grey
        store(values + at, _as_level(value * value_gain + value_bias))


@helper
def _as_level(values: Vector) -> Vector:
    return convert(clamp(values, 0, 255), np.uint16)


@helper
def _within_a_turn(hue: Vector) -> Vector:
    """Take a turn off the hues that have one to spare. For the others the difference wraps round, and is larger."""
    return minimum(hue, hue - HUE_STEPS)


@helper
def _channel(hue: Vector, sixths: int, value: Vector, chroma: Vector) -> Vector:
    """One channel, as in `channel_from_hue`, from the value in fixed point and from 255 times the chroma."""
    sector = reinterpret(_within_a_turn(hue + sixths * SIXTH), np.int16)
    falling = sector * -1 + 4 * SIXTH
    steps = reinterpret(clamp(clamp(sector, -HUE_STEPS, falling), 0, SIXTH), np.uint16)
    share = steps * _SHORTFALL_UNIT + (steps >> 1)
    shortfall = convert((convert(chroma, np.uint32) * convert(share, np.uint32)) >> 16, np.uint16)
    return convert((value - shortfall) >> _LEVEL_BITS, np.uint8)


@routine
def change_bytes(
    out: Bytes, out_pitch: int, pixels: Bytes, pitch: int, pixel_pitch: int, width: int, parameters: Floats, work: Bytes
) -> int:
    """Change at least `BYTE_PIXELS` pixels. `out_pitch` and `pitch` lead from one plane to the next."""
    hues = cast(work, np.uint16)
    saturations = hues + _PIECE
    values = saturations + _PIECE
    last = width - BYTE_PIXELS  # the last vector overlaps its neighbour
    for first in range(0, width, _PIECE):
        count = min(_PIECE, (width - first + BYTE_PIXELS - 1) & -BYTE_PIXELS)
        for at in range(0, count, BYTE_PIXELS):
            red, green, blue = load_rgb_bytes(pixels + min(first + at, last) * pixel_pitch, pixel_pitch == 3, pitch)
            _find_hexagon(hues + at, saturations + at, values + at, red, green, blue)
        _change_lines(hues, saturations, values, count, parameters)
        for at in range(0, count, BYTE_PIXELS):
            hue = load(hues + at, BYTE_PIXELS)
            value = load(values + at, BYTE_PIXELS)
            chroma = value * load(saturations + at, BYTE_PIXELS)
            value = value << _LEVEL_BITS
            red = _channel(hue, 5, value, chroma)
            green = _channel(hue, 3, value, chroma)
            blue = _channel(hue, 1, value, chroma)
            store_rgb_bytes(out + min(first + at, last) * pixel_pitch, pixel_pitch == 3, out_pitch, red, green, blue)
    return 0
