"""The arithmetic of general warps, shared by the planner, the kernels and the targets.

A matrix is nine numbers, row by row, that act on continuous (x, y, 1). Axis 0 is x and axis 1 is y.
"""

from math import ceil, floor, sqrt

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.table import Operation, Projection


@helper
def limited(value: float, low: float, high: float) -> float:
    """NaN becomes `low`, so that the result is always safe to make an index of."""
    return value if low < value < high else high if value >= high else low


@helper
def apply(matrix: Doubles, row: int, x: float, y: float) -> float:
    return float(matrix[3 * row] * x + matrix[3 * row + 1] * y + matrix[3 * row + 2])


@helper
def is_perspective(matrix: Doubles) -> bool:
    return bool(matrix[6] != 0 or matrix[7] != 0)


@routine
def invert(out: Doubles, matrix: Doubles) -> int:
    for row in range(3):
        for column in range(3):
            below, further = matrix + 3 * ((row + 1) % 3), matrix + 3 * ((row + 2) % 3)
            right, beyond = (column + 1) % 3, (column + 2) % 3
            out[3 * column + row] = below[right] * further[beyond] - below[beyond] * further[right]
    determinant = matrix[0] * out[0] + matrix[1] * out[3] + matrix[2] * out[6]
    for element in range(9):
        out[element] /= determinant
    return 0


@routine
def move_input(projection: Projection, axis: int, scale: float, shift: float) -> int:
    """Make it lead to `scale * p + shift` where it led to p."""
    matrix = projection.matrix
    for column in range(3):
        matrix[3 * axis + column] = scale * matrix[3 * axis + column] + shift * matrix[6 + column]
    one, other = scale * projection.low[axis] + shift, scale * projection.high[axis] + shift
    projection.low[axis], projection.high[axis] = min(one, other), max(one, other)
    return 0


@routine
def move_output(projection: Projection, axis: int, scale: float, shift: float) -> int:
    """Make output position p lead to where `scale * p + shift` led."""
    matrix = projection.matrix
    for start in range(0, 9, 3):
        matrix[start + 2] += shift * matrix[start + axis]
        matrix[start + axis] *= scale
    return 0


@helper
def pace(matrix: Doubles, axis: int, x: float, y: float) -> float:
    """How many input pixels along an axis the output pixel at (x, y) spans."""
    depth = apply(matrix, 2, x, y)
    place = apply(matrix, axis, x, y) / depth
    by_x, by_y = matrix[3 * axis] - place * matrix[6], matrix[3 * axis + 1] - place * matrix[7]
    return limited(sqrt(by_x * by_x + by_y * by_y) / abs(depth), 1e-9, 1e9)


@helper
def footprint(
    operation: Operation, axis: int, length: int, left: int, top: int, right: int, bottom: int
) -> tuple[int, int]:
    """The range of input pixels, out of `length`, that this rectangle of a warp's output reads. It is never empty."""
    projection, radius = operation.projection, 2.0 if operation.mode == BICUBIC else 1.0
    matrix, low, high, stretch = projection.matrix, 1e300, -1e300, 1.0
    for corner in range(4):
        x, y = float(right if corner & 1 else left), float(bottom if corner & 2 else top)
        depth = apply(matrix, 2, x, y)
        if not depth > 0:  # the horizon is in view
            return 0, length
        place = apply(matrix, axis, x, y) / depth
        low, high = min(low, place), max(high, place)
        stretch = max(stretch, pace(matrix, axis, x, y)) if operation.antialias else 1.0
    margin = radius * (1.5 * stretch + 1)  # the filter, a coarser copy's filter, and the interpolation
    first = floor(limited(max(low, projection.low[axis]) - margin, 0.0, length - 1.0))
    return first, ceil(limited(min(high, projection.high[axis]) + margin, first + 1.0, float(length)))
