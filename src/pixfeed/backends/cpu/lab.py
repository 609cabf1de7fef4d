"""Convert lines of sRGB bytes to CIE Lab and back, with OpenCV's constants.

Lightness is a byte from 0 to 255. The colour is floats: a vector of unscaled a and a vector of unscaled b, in turn.
"""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.lines import LANES, clip_and_round, load_floats
from pixfeed.backends.cpu.rgb import load_rgb, store_rgb
from pixfeed.backends.cpu.sizes import BYTE_VALUES
from pixfeed.backends.cpu.vector_lookups import gather
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import exp2, log2
from pixfeed.native.memory import Bytes, Floats
from pixfeed.native.vector import Vector, clamp, convert, load, store, where_less

# The sRGB curve is a straight line near black, and a power above that.
_SRGB_SLOPE = 12.92
_SRGB_GAMMA = 2.4
_SRGB_OFFSET = 0.055
_SRGB_GAIN = 1.055
_SRGB_KNEE_LINEAR = 0.0031308
_SRGB_KNEE_LEVEL = 10.31

# Lab's curve is likewise a straight line near black, and a cube root above that.
_LAB_SLOPE = 7.787
_LAB_OFFSET = 16 / 116
_LAB_KNEE_LINEAR = 0.008856
_LAB_KNEE_ROOT = 0.206893
_LEVELS_PER_PERCENT = 2.55

# OpenCV's way to Lab for bytes is all in integers, with a table for each of the two curves.
_LINEAR_WHITE = 255 * 8
_MATRIX_BITS = 12
_ROOT_BITS = 15
_ROOT_HALF = 1 << (_ROOT_BITS - 1)
_LIGHTNESS_GAIN = 296
_LIGHTNESS_BIAS = _ROOT_HALF - ((16 * 255 << _ROOT_BITS) + 50) // 100
_A_GAIN = 500
_B_GAIN = 200


@helper
def _linear_from_level(level: Vector) -> Vector:
    straight = level * (1 / 255 / _SRGB_SLOPE)
    curved = exp2(log2(level * (1 / 255 / _SRGB_GAIN) + _SRGB_OFFSET / _SRGB_GAIN) * _SRGB_GAMMA)
    return where_less(level, _SRGB_KNEE_LEVEL, straight, curved)


@helper
def _level_from_linear(linear: Vector, like: Bytes) -> Vector:
    straight = linear * (255 * _SRGB_SLOPE)
    curved = exp2(log2(clamp(linear, 1e-6, 1)) * (1 / _SRGB_GAMMA)) * (255 * _SRGB_GAIN) - 255 * _SRGB_OFFSET
    return clip_and_round(where_less(linear, _SRGB_KNEE_LINEAR, straight, curved), like, 0, 255)


@helper
def _root(values: Vector) -> Vector:
    straight = values * _LAB_SLOPE + _LAB_OFFSET
    return where_less(values, _LAB_KNEE_LINEAR, straight, exp2(log2(values + 1e-9) * (1 / 3)))


@helper
def _cube(values: Vector) -> Vector:
    straight = (values - _LAB_OFFSET) * (1 / _LAB_SLOPE)
    return where_less(values, _LAB_KNEE_ROOT, straight, values * values * values)


@routine
def to_lab(lightness: Bytes, colour: Floats, line: Bytes, is_interleaved: int, plane_pitch: int, count: int) -> int:
    """Convert `count` pixels of `line`, rounded up to whole vectors."""
    for at in range(0, count, LANES):
        red, green, blue = load_rgb(line + (3 * at if is_interleaved else at), is_interleaved != 0, plane_pitch)
        red = _linear_from_level(red)
        green = _linear_from_level(green)
        blue = _linear_from_level(blue)
        # The matrix from linear RGB to XYZ, with each row divided by the white point's value.
        x = _root(red * 0.433953 + green * 0.376219 + blue * 0.189828)
        y = _root(red * 0.212671 + green * 0.715160 + blue * 0.072169)
        z = _root(red * 0.017758 + green * 0.109477 + blue * 0.872766)
        level = y * (116 * _LEVELS_PER_PERCENT) - 16 * _LEVELS_PER_PERCENT
        store(lightness + at, convert(clip_and_round(level, line, 0, 255), line))
        store(colour + 2 * at, x - y)
        store(colour + (2 * at + LANES), z - y)
    return 0


@routine
def from_lab(line: Bytes, is_interleaved: int, plane_pitch: int, lightness: Bytes, colour: Floats, count: int) -> int:
    """Write `count` pixels of `line`, rounded up to whole vectors."""
    for at in range(0, count, LANES):
        root = load_floats(lightness + at) * (1 / (116 * _LEVELS_PER_PERCENT)) + _LAB_OFFSET
        x = _cube(root + load(colour + 2 * at, LANES))
        y = _cube(root)
        z = _cube(root + load(colour + (2 * at + LANES), LANES))
        # The inverse of the matrix in `to_lab`.
        red = _level_from_linear(x * 3.079933 - y * 1.537150 - z * 0.542782, line)
        green = _level_from_linear(x * -0.921235 + y * 1.875991 + z * 0.045244, line)
        blue = _level_from_linear(x * 0.052891 - y * 0.204043 + z * 1.151152, line)
        store_rgb(line + (3 * at if is_interleaved else at), is_interleaved != 0, plane_pitch, red, green, blue)
    return 0


def _tabulate_curves() -> NDArray[np.float32]:
    """Each level's linear value, followed by each linear value's root."""
    levels = np.arange(BYTE_VALUES)
    curved = ((levels / 255 + _SRGB_OFFSET) / _SRGB_GAIN) ** _SRGB_GAMMA
    linear = np.where(levels < _SRGB_KNEE_LEVEL, levels / 255 / _SRGB_SLOPE, curved)
    values = np.arange(_LINEAR_WHITE + 1) / _LINEAR_WHITE
    roots = np.where(values < _LAB_KNEE_LINEAR, values * (841 / 108) + _LAB_OFFSET, np.cbrt(values))
    tables: NDArray[np.float32] = np.rint([*linear * _LINEAR_WHITE, *roots * (1 << _ROOT_BITS)]).astype(np.float32)
    return tables


_CURVES = _tabulate_curves()
CURVES_SIZE = len(_CURVES)


@helper
def write_curves(curves: Floats) -> None:
    """Write the `CURVES_SIZE` numbers that `to_rounded_lab` looks up."""
    for number in range(CURVES_SIZE):
        curves[number] = _CURVES[number]


@helper
def _looked_up_root(curves: Floats, mixed: Vector) -> Vector:
    places = (convert(mixed, np.int32) + (1 << (_MATRIX_BITS - 1))) >> _MATRIX_BITS
    return convert(gather(curves + BYTE_VALUES, places), np.int32)


@routine
def to_rounded_lab(
    lightness: Bytes, colour: Floats, line: Bytes, is_interleaved: int, plane_pitch: int, count: int, curves: Floats
) -> int:
    """As `to_lab`, but with just the bytes that OpenCV gives, whose a and b are whole numbers too."""
    for at in range(0, count, LANES):
        red, green, blue = load_rgb(line + (3 * at if is_interleaved else at), is_interleaved != 0, plane_pitch)
        red = gather(curves, convert(red, np.int32))
        green = gather(curves, convert(green, np.int32))
        blue = gather(curves, convert(blue, np.int32))
        x = _looked_up_root(curves, red * 1777 + green * 1541 + blue * 778)
        y = _looked_up_root(curves, red * 871 + green * 2929 + blue * 296)
        z = _looked_up_root(curves, red * 73 + green * 448 + blue * 3575)
        store(lightness + at, convert((y * _LIGHTNESS_GAIN + _LIGHTNESS_BIAS) >> _ROOT_BITS, np.uint8))
        a = ((x - y) * _A_GAIN + _ROOT_HALF) >> _ROOT_BITS
        b = ((y - z) * _B_GAIN + _ROOT_HALF) >> _ROOT_BITS
        store(colour + 2 * at, convert(a, np.float32) * (1 / _A_GAIN))
        store(colour + (2 * at + LANES), convert(b, np.float32) * (-1 / _B_GAIN))
    return 0
