"""Find where the pixels of one output row of a warp lie in its input. `plan/projection.py` explains the matrices."""

from math import ceil

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, Floats, Ints, Struct, address
from pixfeed.native.vector import clamp, convert, floored, ramp, reinterpret, store
from pixfeed.plan.projection import DEPTH, X, Y, apply, clamped, is_perspective
from pixfeed.plan.table import Projection

LANES = 8  # pixels located at once

# Few processors convert or multiply vectors of int64, so offsets are worked out as float64. Adding this number leaves a
# whole one in the float's low bits, and subtracting this number's own bits then gives it as an integer.
_SHIFTER = 1.5 * 2**52
_SHIFTER_BITS = 0x4338 << 48


class Places(Struct):
    """A grid of input pixels, and arrays for the places in it of one row's output pixels.

    A place is the offset of the grid's pixel at or before it, and the fractions of a pixel from there. The arrays must
    have room for a whole vector after the row's end.
    """

    last_x: float  # places are limited to the range from 0 to these
    last_y: float
    row_pitch: int
    pixel_pitch: int
    offsets: Ints
    fractions_x: Floats  # null if fractions are not wanted
    fractions_y: Floats


@helper
def span_on_image(projection: Projection, row: int, width: int, grow_x: float, grow_y: float) -> tuple[int, int]:
    """The range of an output row's pixels whose centres fall on the image.

    The image's edges are first moved outwards by `grow_x` and `grow_y` input pixels.
    """
    matrix = projection.matrix
    first = 0.0
    end = float(width)
    for side in range(4):  # left, top, right and bottom
        axis = side & 1
        is_high = side & 2
        inwards = -1.0 if is_high else 1.0
        edge = projection.high[axis] if is_high else projection.low[axis]
        edge -= inwards * (grow_y if axis else grow_x)
        # Times the depth, pixel x lies `start + slope * x` inside this edge.
        slope = inwards * (matrix[3 * axis] - edge * matrix[3 * DEPTH])
        start = inwards * (apply(matrix, axis, 0.5, row + 0.5) - edge * apply(matrix, DEPTH, 0.5, row + 0.5))
        if slope > 0:
            first = max(first, -start / slope)
        elif slope < 0:
            end = min(end, -start / slope)
        elif start < 0 or (start == 0 and inwards < 0):  # the row runs along the edge, and outside it
            end = 0.0
    first = clamped(first, 0.0, float(width))
    return ceil(first), ceil(clamped(end, first, float(width)))


@helper
def _are_within(one: float, other: float, last: float) -> bool:
    return 0 <= one <= last and 0 <= other <= last


@routine
def locate(places: Places, matrix: Doubles, row: int, first: int, end: int) -> int:
    """Fill the arrays of `places` for the pixels from `first` to `end` of an output row."""
    # Before they are divided by the depth, a pixel's coordinates are `start + step * column`.
    has_perspective = is_perspective(matrix)
    step_x = matrix[3 * X]
    step_y = matrix[3 * Y]
    step_depth = matrix[3 * DEPTH]
    start_x = apply(matrix, X, 0.5, row + 0.5)
    start_y = apply(matrix, Y, 0.5, row + 0.5)
    start_depth = apply(matrix, DEPTH, 0.5, row + 0.5)
    if not has_perspective:  # the depth is constant, so divide once
        step_x /= start_depth
        step_y /= start_depth
        start_x /= start_depth
        start_y /= start_depth

    # As locals, these stay in registers. As fields, they would be loaded again after every store.
    last_x = places.last_x
    last_y = places.last_y
    row_pitch = places.row_pitch
    pixel_pitch = places.pixel_pitch
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y

    # Clamping takes a third of the time. Along a line, places that lie between two on the grid have no need of it.
    inner_first = first + LANES
    inner_end = end - LANES
    stays_inside = (
        not has_perspective
        and _are_within(inner_first * step_x + start_x, inner_end * step_x + start_x, last_x)
        and _are_within(inner_first * step_y + start_y, inner_end * step_y + start_y, last_y)
    )
    last_inner_vector = inner_end - LANES if stays_inside else first

    out_columns = ramp(np.float64, LANES) + (first - LANES)
    for column in range(first, end, LANES):
        out_columns += LANES
        xs = out_columns * step_x + start_x
        ys = out_columns * step_y + start_y
        if not inner_first <= column <= last_inner_vector:
            if has_perspective:
                depths = out_columns * step_depth + start_depth
                xs = xs / depths
                ys = ys / depths
            xs = clamp(xs, 0, last_x)
            ys = clamp(ys, 0, last_y)
        whole_xs = floored(xs)
        whole_ys = floored(ys)
        shifted = whole_ys * row_pitch + (whole_xs * pixel_pitch + _SHIFTER)
        store(offsets + column, reinterpret(shifted, np.int64) - _SHIFTER_BITS)
        if address(fractions_x):
            store(fractions_x + column, convert(xs - whole_xs, np.float32))
            store(fractions_y + column, convert(ys - whole_ys, np.float32))
    return 0
