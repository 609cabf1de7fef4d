"""The arithmetic of affine and perspective warps, shared by the planner, the kernels and the fields.

A *matrix* is nine numbers, row by row, that act on a position (x, y, 1) in continuous pixels. Its first two rows give
the new x and y, and both are then divided by what its third row gives, the *depth*. Without perspective, the depth is
the same everywhere. A `Projection` is a matrix that leads from a warp's output back to its input, together with where
the image's edges are in that input.
"""

from math import ceil, floor, sqrt

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.table import Operation, Projection

X, Y, DEPTH = range(3)  # the rows of a matrix; the first two are also what `axis` may be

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
def is_perspective(matrix: Doubles) -> bool:
    """Whether the depth varies with the position."""
    return bool(matrix[3 * DEPTH + X] != 0 or matrix[3 * DEPTH + Y] != 0)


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
    for element in range(9):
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
    return 0


@routine
def move_output(projection: Projection, axis: int, scale: float, shift: float) -> int:
    """Make output position p lead to where `scale * p + shift` led, along one axis."""
    matrix = projection.matrix
    for row_start in range(0, 9, 3):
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


@helper
def footprint(
    operation: Operation, axis: int, length: int, left: int, top: int, right: int, bottom: int
) -> tuple[int, int]:
    """The range of input pixels, out of `length` along an axis, that a rectangle of a warp's output reads.

    It is never empty, even if the rectangle is wholly off the image.
    """
    projection = operation.projection
    matrix = projection.matrix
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
    margin = radius * (1.5 * stretch + 1)  # the filter, a coarser copy's filter, and the interpolation
    first = floor(clamped(max(low, projection.low[axis]) - margin, 0.0, length - 1.0))
    end = ceil(clamped(min(high, projection.high[axis]) + margin, first + 1.0, float(length)))
    return first, end
