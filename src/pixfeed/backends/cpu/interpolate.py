"""Interpolate a warp's texture at the places of one row, into a *line* of float32 texels."""

import numpy as np

from pixfeed.backends.cpu.locate import LANES, Places
from pixfeed.backends.cpu.texture import TEXEL
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample
from pixfeed.native.vector import (
    Vector,
    convert,
    fenced,
    halves,
    joined,
    load,
    shuffler,
    splat,
    store,
)
from pixfeed.plan.tiles import (
    LARGEST_TILE,
)

LINE = LARGEST_TILE + 2 * LANES  # pixels: a row of a tile, and room for whole vectors after it

_texel0, _texel1, _texel2, _texel3 = (shuffler(range(TEXEL * number, TEXEL * (number + 1))) for number in range(4))
_for_each_channel = shuffler(np.arange(2).repeat(TEXEL).tolist())  # from a number for each of two texels


@helper
def _two_columns(texture: Pointer[Sample], row_pitch: int, down: float) -> Vector:
    """A texel and the one to its right, each mixed with the one below it, as floats."""
    upper = convert(load(texture, 8), np.float32)
    lower = convert(load(texture + row_pitch, 8), np.float32)
    return halves(fenced(upper + (lower - upper) * down))


@routine
def bilinear(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int) -> int:
    """Interpolate pixels `first` to `end` of the line, each from the 2 x 2 texels round its place, two at a time."""
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y
    row_pitch = places.row_pitch
    for x in range(first, end, 2):
        left0, right0 = _two_columns(texture + offsets[x], row_pitch, fractions_y[x])
        left1, right1 = _two_columns(texture + offsets[x + 1], row_pitch, fractions_y[x + 1])
        left = joined(left0, left1)
        across = _for_each_channel(load(fractions_x + x, 2))
        store(line + TEXEL * x, left + (joined(right0, right1) - left) * across)
    return 0


@helper
def _make_cubic_weights(fractions: Floats, first: int, end: int, sharpness: float) -> None:
    """Replace each fraction by the weights of its four taps, which are stored `LINE` apart."""
    for x in range(first, end, LANES):
        fraction = load(fractions + x, LANES)
        rest = splat(1, np.float32, LANES) - fraction
        store(fractions + x, fraction * rest * rest * sharpness)
        store(fractions + (x + LINE), (fraction * (sharpness + 2) - (sharpness + 3)) * fraction * fraction + 1)
        store(fractions + (x + 2 * LINE), (rest * (sharpness + 2) - (sharpness + 3)) * rest * rest + 1)
        store(fractions + (x + 3 * LINE), rest * fraction * fraction * sharpness)


@routine
def bicubic(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int, sharpness: float) -> int:
    """Interpolate pixels `first` to `end` of the line, each from the 4 x 4 texels round its place."""
    offsets = places.offsets
    weights_x = places.fractions_x
    weights_y = places.fractions_y
    pitch = places.row_pitch
    _make_cubic_weights(weights_x, first, end, sharpness)
    _make_cubic_weights(weights_y, first, end, sharpness)
    for x in range(first, end):
        corner = texture + (offsets[x] - pitch - TEXEL)
        columns = splat(0, np.float32, 16)  # four texels, each the weighted sum of a column
        for tap in range(4):
            columns += convert(load(corner + tap * pitch, 16), np.float32) * weights_y[x + tap * LINE]
        total = _texel0(columns) * weights_x[x]
        total += _texel1(columns) * weights_x[x + LINE]
        total += _texel2(columns) * weights_x[x + 2 * LINE]
        total += _texel3(columns) * weights_x[x + 3 * LINE]
        store(line + TEXEL * x, total)
    return 0
