"""The arithmetic of affine and perspective warps, shared by the planner, the kernels and the fields.

A *matrix* is nine numbers, row by row, that act on a position (x, y, 1) in continuous pixels. Its first two rows give
the new x and y, and both are then divided by what its third row gives, the *depth*. Without perspective, the depth is
the same everywhere. A `Projection` is a matrix that leads from a warp's output back to its input, together with where
the image's edges are in that input.

A warp that has a border rule or a field of displacements is *traced*: each pixel is led back by itself, leg by leg.
"""

from math import ceil, floor, sqrt

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, address, cast, clear, local_words
from pixfeed.plan.geometry import BICUBIC, EDGE, REFLECT, fold
from pixfeed.plan.operations.geometry import WARP_BORDERS
from pixfeed.plan.table import NO_BORDER, Operation, Projection

X, Y, DEPTH = range(3)  # the rows of a matrix; the first two are also what `axis` may be
MATRIX_SIZE = 9

WRAP = WARP_BORDERS.index("wrap")

_LEAST_STRETCH = 1e-9
MOST_STRETCH = 1e9
_FAR = 1e300


@helper
def clamped(value: float, low: float, high: float) -> float:
    """Clamp a value to a range. NaN becomes `low`, so that the result is always safe to make an index of."""
    if not low < value < high:
        value = high if value >= high else low
    return value


@helper
def apply(matrix: Doubles, row: int, x: float, y: float) -> float:
    """One row of the matrix times (x, y, 1)."""
    return float(matrix[3 * row] * x + matrix[3 * row + 1] * y + matrix[3 * row + 2])


@helper
def projected(matrix: Doubles, x: float, y: float) -> tuple[float, float]:
    """Where the matrix takes a position."""
    depth = apply(matrix, DEPTH, x, y)
    return apply(matrix, X, x, y) / depth, apply(matrix, Y, x, y) / depth


@helper
def set_identity(matrix: Doubles) -> None:
    clear(matrix, MATRIX_SIZE)
    matrix[0] = matrix[4] = matrix[8] = 1.0


@helper
def is_perspective(matrix: Doubles) -> bool:
    """Whether the depth varies with the position."""
    return bool(matrix[3 * DEPTH + X] != 0 or matrix[3 * DEPTH + Y] != 0)


@helper
def is_traced(operation: Operation) -> bool:
    """Whether a warp has a border rule. One with a field of displacements always has."""
    return operation.projection.border != NO_BORDER


@helper
def whole_matrix(operation: Operation) -> Doubles:
    """The matrix from a warp's output to its input, leaving out any field of displacements."""
    return operation.bend.whole if address(operation.bend.field) else operation.projection.matrix


@helper
def fold_or_wrap(place: int, length: int, border: int) -> int:
    """As `fold`, for any of a warp's borders."""
    return place % length if border == WRAP else fold(place, length, border)


@routine
def multiply(out: Doubles, left: Doubles, right: Doubles) -> int:
    """Write the product of two matrices, neither of which may overlap it."""
    for start in range(0, MATRIX_SIZE, 3):
        for column in range(3):
            total = 0.0
            for term in range(3):
                total += left[start + term] * right[3 * term + column]
            out[start + column] = total
    return 0


@routine
def invert(out: Doubles, matrix: Doubles) -> int:
    """Write the inverse of a matrix, as its cofactors over its determinant. The two must not overlap."""
    for row in range(3):
        for column in range(3):
            row1 = matrix + 3 * ((row + 1) % 3)  # the other rows and columns, in cyclic order
            row2 = matrix + 3 * ((row + 2) % 3)
            column1 = (column + 1) % 3
            column2 = (column + 2) % 3
            out[3 * column + row] = row1[column1] * row2[column2] - row1[column2] * row2[column1]
    determinant = matrix[0] * out[0] + matrix[1] * out[3] + matrix[2] * out[6]
    for element in range(MATRIX_SIZE):
        out[element] /= determinant
    return 0


@routine
def move_input(projection: Projection, axis: int, scale: float, shift: float) -> int:
    """Make a projection lead to `scale * p + shift` where it led to p, along one axis. The image's edges move too."""
    matrix = projection.matrix
    for column in range(3):
        matrix[3 * axis + column] = scale * matrix[3 * axis + column] + shift * matrix[3 * DEPTH + column]
    moved_low = scale * projection.low[axis] + shift
    moved_high = scale * projection.high[axis] + shift
    projection.low[axis] = min(moved_low, moved_high)  # a negative scale swaps them
    projection.high[axis] = max(moved_low, moved_high)
    projection.pixel[axis] *= abs(scale)
    return 0


@helper
def _swap(values: Doubles, first: int, second: int) -> None:
    values[first], values[second] = values[second], values[first]


@routine
def swap_input(projection: Projection) -> int:
    """Make a projection lead to (y, x) where it led to (x, y). The image's edges move too."""
    for column in range(3):
        _swap(projection.matrix, 3 * X + column, 3 * Y + column)
    _swap(projection.low, X, Y)
    _swap(projection.high, X, Y)
    _swap(projection.pixel, X, Y)
    return 0


@helper
def swap_output(projection: Projection) -> None:
    """Make output position (x, y) lead to where (y, x) led."""
    for row_start in range(0, MATRIX_SIZE, 3):
        _swap(projection.matrix, row_start + X, row_start + Y)


@routine
def move_output(projection: Projection, axis: int, scale: float, shift: float) -> int:
    """Make output position p lead to where `scale * p + shift` led, along one axis."""
    matrix = projection.matrix
    for row_start in range(0, MATRIX_SIZE, 3):
        matrix[row_start + 2] += shift * matrix[row_start + axis]
        matrix[row_start + axis] *= scale
    return 0


@helper
def stretch_at(matrix: Doubles, axis: int, x: float, y: float) -> float:
    """How many input pixels along an axis the output pixel at (x, y) spans."""
    depth = apply(matrix, DEPTH, x, y)
    place = apply(matrix, axis, x, y) / depth
    slope_x = matrix[3 * axis + X] - place * matrix[3 * DEPTH + X]  # the derivatives of `place`, times the depth
    slope_y = matrix[3 * axis + Y] - place * matrix[3 * DEPTH + Y]
    return clamped(sqrt(slope_x * slope_x + slope_y * slope_y) / abs(depth), _LEAST_STRETCH, MOST_STRETCH)


@routine
def _project_bounds(bounds: Doubles, matrix: Doubles) -> int:
    """Replace a rectangle's left, top, right and bottom by those of the rectangle round where a matrix takes it."""
    before = cast(local_words(), np.float64)
    for side in range(4):
        before[side] = bounds[side]
        bounds[side] = _FAR if side < 2 else -_FAR
    for corner in range(4):
        x = before[2 if corner & 1 else 0]
        y = before[3 if corner & 2 else 1]
        depth = apply(matrix, DEPTH, x, y)
        for axis in range(2):
            place = apply(matrix, axis, x, y) / depth
            bounds[axis] = min(bounds[axis], place) if depth > 0 else -_FAR  # or else the horizon is in view
            bounds[2 + axis] = max(bounds[2 + axis], place) if depth > 0 else _FAR
    return 0


@routine
def _fold_bounds(bounds: Doubles, projection: Projection) -> int:
    """Replace a rectangle by the part of the image that it shows under the projection's border rule."""
    if projection.border == NO_BORDER:
        return 0
    for axis in range(2):
        half = projection.pixel[axis] / 2
        inset = half if projection.border == REFLECT else 0.0
        low = projection.low[axis] + inset
        high = projection.high[axis] - inset
        first = bounds[axis]
        last = bounds[2 + axis]
        if projection.border == WRAP and not (low + half <= first and last <= high - half):
            first = low
            last = high
        elif projection.border > EDGE:  # a mirror
            shown_first = max(min(first, 2 * high - first), 2 * low - first)
            shown_last = max(min(last, 2 * high - last), 2 * low - last)
            passes_both = first < 2 * low - high or last > 2 * high - low
            reaches_low = passes_both or first < low <= last
            reaches_high = passes_both or first <= high < last
            first = low if reaches_low else min(shown_first, shown_last)
            last = high if reaches_high else max(shown_first, shown_last)
        # Beyond the centres of its outer pixels, the image shows those pixels.
        low = projection.low[axis] + half
        high = projection.high[axis] - half
        bounds[axis] = clamped(first, low, high) - (half if projection.border == WRAP else 0.0)
        bounds[2 + axis] = clamped(last, low, high) + (half if projection.border == WRAP else 0.0)
    return 0


@routine
def _trace_bounds(bounds: Doubles, operation: Operation) -> int:
    """Replace a rectangle of a traced warp's output by one round all the places in the input that it may show."""
    bend = operation.bend
    if address(bend.field):
        _project_bounds(bounds, bend.outer.matrix)
        _fold_bounds(bounds, bend.outer)
        for axis in range(2):
            bounds[axis] -= bend.field[axis].reach
            bounds[2 + axis] += bend.field[axis].reach
        _fold_bounds(bounds, bend.canvas)
    _project_bounds(bounds, operation.projection.matrix)
    _fold_bounds(bounds, operation.projection)
    return 0


@helper
def footprint(
    operation: Operation, axis: int, length: int, left: int, top: int, right: int, bottom: int
) -> tuple[int, int]:
    """The range of input pixels, out of `length` along an axis, that a rectangle of a warp's output reads.

    It is never empty, even if the rectangle is wholly off the image.
    """
    projection = operation.projection
    matrix = whole_matrix(operation)
    radius = 2.0 if operation.mode == BICUBIC else 1.0
    low = _FAR
    high = -_FAR
    stretch = 1.0
    for corner in range(4):
        x = float(right if corner & 1 else left)
        y = float(bottom if corner & 2 else top)
        depth = apply(matrix, DEPTH, x, y)
        if not depth > 0:  # the horizon is in view
            return 0, length
        place = apply(matrix, axis, x, y) / depth
        low = min(low, place)
        high = max(high, place)
        stretch = max(stretch, stretch_at(matrix, axis, x, y)) if operation.antialias else 1.0
    if is_traced(operation):
        bounds = cast(local_words(), np.float64)
        bounds[0] = left
        bounds[1] = top
        bounds[2] = right
        bounds[3] = bottom
        _trace_bounds(bounds, operation)
        low = bounds[axis]
        high = bounds[2 + axis]
    margin = radius * (1.5 * stretch + 1)  # the filter, a coarser copy's filter, and the interpolation
    first = floor(clamped(max(low, projection.low[axis]) - margin, 0.0, length - 1.0))
    end = ceil(clamped(min(high, projection.high[axis]) + margin, first + 1.0, float(length)))
    return first, end
