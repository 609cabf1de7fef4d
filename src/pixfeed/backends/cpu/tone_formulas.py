"""What each kind of tone does to sixteen pixels, which are given as vectors of floats."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES
from pixfeed.backends.cpu.rgb import RGB_LANES
from pixfeed.native.compiler import helper
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Bytes
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    dot_pairs,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffler,
    splat,
    where_less,
)

# Each channel's share of grey, in parts of 65,536 as in Pillow, so that a byte's grey is exact in a float32.
_PART_BITS = 16
_RED_PARTS = 19595
_GREEN_PARTS = 38470
_BLUE_PARTS = 7471
RED_SHARE = _RED_PARTS / (1 << _PART_BITS)
GREEN_SHARE = _GREEN_PARTS / (1 << _PART_BITS)
BLUE_SHARE = _BLUE_PARTS / (1 << _PART_BITS)
_UNDER_HALF = (1 << (_PART_BITS - 1)) - 1
LEAST_CHROMA = 1e-20  # so that grey divides by something

_red_and_green = shuffler(3 * pixel + channel for pixel in range(LANES) for channel in (0, 1))
_green_and_blue = shuffler(3 * pixel + channel for pixel in range(LANES) for channel in (1, 2))


@helper
def grey_of(red: Vector, green: Vector, blue: Vector) -> Vector:
    return red * RED_SHARE + green * GREEN_SHARE + blue * BLUE_SHARE


@helper
def grey_of_bytes(pixels: Bytes) -> Vector:
    """`rounded(grey_of(...))` of interleaved bytes, in integers, which takes half the instructions."""
    run = load(pixels, RGB_LANES)
    # Green's share is split in two, since it would not fit an int16.
    parts = dot_pairs(convert(_red_and_green(run), np.int16), _RED_PARTS, _GREEN_PARTS // 2)
    parts += dot_pairs(convert(_green_and_blue(run), np.int16), _GREEN_PARTS // 2, _BLUE_PARTS)
    is_odd = (parts >> _PART_BITS) & 1  # ties round to even
    return convert((parts + is_odd + _UNDER_HALF) >> _PART_BITS, np.uint8)


@helper
def _below_six(sixths: Vector) -> Vector:
    """Take a turn off the hues that have one to spare. Otherwise the difference is negative, and has larger bits."""
    return reinterpret(minimum(reinterpret(sixths, np.uint32), reinterpret(sixths - 6, np.uint32)), np.float32)


@helper
def within_a_turn(sixths: Vector) -> Vector:
    """The same hues from 0 to 6, for those that are less than a turn outside that."""
    return where_less(sixths, 0, sixths + 6, _below_six(sixths))


@helper
def _shortfall(sixths: Vector) -> Vector:
    """The share of the chroma by which a channel is below the highest, by the hue. The channel's own hue is at 5."""
    sector = _below_six(sixths)
    return clamp(minimum(sector, sector * -1 + 4), 0, 1)


@helper
def from_hue(sixths: Vector, highest: Vector, chroma: Vector) -> tuple[Vector, Vector, Vector]:
    """The red, green and blue with HSV's hue, in sixths of a turn, its value and its chroma."""
    red = highest - chroma * _shortfall(sixths + 5)
    green = highest - chroma * _shortfall(sixths + 3)
    blue = highest - chroma * _shortfall(sixths + 1)
    return red, green, blue


@helper
def hexagon(red: Vector, green: Vector, blue: Vector) -> tuple[Vector, Vector, Vector]:
    """HSV's value, its chroma, and its hue times that chroma. The hue is in sixths of a turn, from -1 to 5."""
    highest = maximum(maximum(red, green), blue)
    chroma = highest - minimum(minimum(red, green), blue)
    if_not_red = where_less(green, highest, red - green + chroma * 4, blue - red + chroma * 2)
    return highest, chroma, where_less(red, highest, if_not_red, green - blue)


@helper
def turned_hsv(red: Vector, green: Vector, blue: Vector, turns: float) -> tuple[Vector, Vector, Vector]:
    """What `from_hue` takes, for these colours with their hues turned."""
    highest, chroma, hue_times_chroma = hexagon(red, green, blue)
    hue = hue_times_chroma / maximum(chroma, splat(LEAST_CHROMA, chroma, LANES)) + 6 * turns
    return within_a_turn(hue), highest, chroma


@helper
def _as_byte(shares: Vector) -> Vector:
    """Shares from 0 to 1 as whole numbers to 255. They are rounded down, so the product must be exact."""
    return convert(convert(convert(shares, np.float64) * 255, np.int32), np.float32)


@helper
def _pillow_hue(red: Vector, green: Vector, blue: Vector, highest: Vector, chroma: Vector) -> Vector:
    """The hue from 0 to 255. Many colours lie on the line between two, so each rounding is where Pillow has it."""
    zeros = splat(0, np.float32, LANES)
    # In sixths of a turn: the highest channel's own hue, and then towards the higher of the other two.
    own_hue = where_less(red, highest, where_less(green, highest, zeros + 4, zeros + 2), zeros)
    ahead = where_less(red, highest, where_less(green, highest, red, blue), green)
    behind = where_less(red, highest, where_less(green, highest, green, red), blue)
    shortfall = (highest - maximum(ahead, behind)) / maximum(chroma, zeros + LEAST_CHROMA)
    sixths = where_less(ahead, behind, (own_hue - 1) + shortfall, (own_hue + 1) - shortfall)
    turns = convert(sixths, np.float64) * (1 / 6)
    return _as_byte(convert(where_less(turns, 0, turns + 1, turns), np.float32))


@helper
def turned_hsv_as_pillow(red: Vector, green: Vector, blue: Vector, turns: float) -> tuple[Vector, Vector, Vector]:
    """The same for bytes, by way of Pillow's HSV, in which hue and saturation are bytes too."""
    highest = maximum(maximum(red, green), blue)
    chroma = highest - minimum(minimum(red, green), blue)
    saturation = _as_byte(chroma / maximum(highest, splat(1, chroma, LANES)))
    hue = _pillow_hue(red, green, blue, highest, chroma) + (int(turns * 255) & 255)
    hue = where_less(hue, 256, hue, hue - 256) * (6 / 255)
    return hue, highest, highest * saturation * (1 / 255)


@helper
def enhance(values: Vector, plain: Vector, factor: float) -> Vector:
    """Scale the distance of bytes from their `plain` values, as Pillow's enhancers do. Ties round up."""
    return truncated(clamp(plain + (values - plain) * factor + 0.5, 0, 255))


@helper
def solarize(values: Vector, threshold: float, white: float) -> Vector:
    return where_less(values, threshold, values, values * -1 + white)


@helper
def posterize(values: Vector, levels_per_unit: float, top_level: float) -> Vector:
    return truncated(clamp(values * levels_per_unit, 0, top_level)) / levels_per_unit
