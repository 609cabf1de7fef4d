"""Where the pixels of one output row of a warp lie in its input."""

from math import ceil

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, Floats, Ints, Struct, address
from pixfeed.native.vector import clamp, convert, floored, ramp, reinterpret, store
from pixfeed.plan.projection import apply, is_perspective, limited
from pixfeed.plan.table import Projection

LANES = 8
# Adding this leaves a whole number in a double's low bits. Few processors convert or multiply vectors of int64.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2**52, 0x4338 << 48


class Places(Struct):
    """A grid of pixels, and arrays for the places in it of a row's pixels, with room for whole vectors."""

    last_x: float  # places are limited to these
    last_y: float
    row_pitch: int
    pixel_pitch: int
    offsets: Ints
    fractions_x: Floats  # null if they are not wanted
    fractions_y: Floats


@helper
def inside(projection: Projection, row: int, width: int, grow_x: float, grow_y: float) -> tuple[int, int]:
    """The range of the row's pixels whose centres fall on the image, with its edges moved outwards by `grow`."""
    matrix, first, end = projection.matrix, 0.0, float(width)
    for side in range(4):
        axis, sign = side & 1, -1.0 if side & 2 else 1.0
        edge = (projection.high[axis] if side & 2 else projection.low[axis]) - sign * (grow_y if axis else grow_x)
        # Times the depth, the distance to an edge is linear along the row.
        slope = sign * (matrix[3 * axis] - edge * matrix[6])
        start = sign * (apply(matrix, axis, 0.5, row + 0.5) - edge * apply(matrix, 2, 0.5, row + 0.5))
        if slope > 0:
            first = max(first, -start / slope)
        elif slope < 0:
            end = min(end, -start / slope)
        elif start < 0 or (start == 0 and sign < 0):
            end = 0.0
    first = limited(first, 0.0, float(width))
    return ceil(first), ceil(limited(end, first, float(width)))


@routine
def locate(places: Places, matrix: Doubles, row: int, first: int, end: int) -> int:
    """Fill the arrays of `places` from `first` to `end`."""
    y, bends, by_x, by_y, by_depth = row + 0.5, is_perspective(matrix), matrix[0], matrix[3], matrix[6]
    start_x, start_y, start_depth = apply(matrix, 0, 0.5, y), apply(matrix, 1, 0.5, y), apply(matrix, 2, 0.5, y)
    if not bends:
        by_x, by_y = by_x / start_depth, by_y / start_depth
        start_x, start_y = start_x / start_depth, start_y / start_depth
    last_x, last_y, row_pitch, pixel_pitch = places.last_x, places.last_y, places.row_pitch, places.pixel_pitch
    offsets, fractions_x, fractions_y = places.offsets, places.fractions_x, places.fractions_y
    steps = ramp(np.float64, LANES) + (first - LANES)
    for at in range(first, end, LANES):
        steps += LANES
        xs, ys = steps * by_x + start_x, steps * by_y + start_y
        if bends:
            depths = steps * by_depth + start_depth
            xs, ys = xs / depths, ys / depths
        xs, ys = clamp(xs, 0.0, last_x), clamp(ys, 0.0, last_y)
        columns, rows = floored(xs), floored(ys)
        store(
            offsets + at, reinterpret(rows * row_pitch + (columns * pixel_pitch + _SHIFTER), np.int64) - _SHIFTER_BITS
        )
        if address(fractions_x):
            store(fractions_x + at, convert(xs - columns, np.float32))
            store(fractions_y + at, convert(ys - rows, np.float32))
    return 0
