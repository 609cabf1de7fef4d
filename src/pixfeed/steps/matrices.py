"""Build the 3 x 3 matrices of warps, one for each row.

A matrix moves a point (x, y, 1) of the image to its place in the result. Coordinates are continuous, so pixel i covers
i to i + 1, and y points down. Every parameter is one value for all rows, or an array with one for each.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrices: TypeAlias = NDArray[np.float64]
Values: TypeAlias = float | NDArray[Any]
Point: TypeAlias = tuple[Values, Values]  # x and y
MatrixRow: TypeAlias = tuple[Values, Values, Values]

ROUNDING_ERROR = 1e-12  # a sine, cosine or tangent that is this near to a whole number is meant to be that number
_UNIT_SQUARE = np.array([[0.0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])


def _stack_matrices(top: MatrixRow, middle: MatrixRow, bottom: MatrixRow = (0, 0, 1)) -> Matrices:
    """Return the matrices that have these elements."""
    elements = (*top, *middle, *bottom)
    shape = np.broadcast(*elements).shape
    matrices = np.empty((*shape, len(elements)))
    for place, element in enumerate(elements):  # which is far quicker than stacking them
        matrices[..., place] = element
    return matrices.reshape(*shape, 3, 3)


def _snap_to_whole(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Remove rounding error from values that should be whole, or the ties of a quarter turn would fall at random."""
    nearest = np.rint(values)
    return np.where(abs(values - nearest) < ROUNDING_ERROR, nearest, values)


def shifts(x: Values, y: Values) -> Matrices:
    """Return the matrices that move points right and down."""
    return _stack_matrices((1, 0, x), (0, 1, y))


def scalings(x: Values, y: Values) -> Matrices:
    """Return the matrices that multiply each coordinate."""
    return _stack_matrices((x, 0, 0), (0, y, 0))


def shears(x: Values, y: Values) -> Matrices:
    """Return the matrices that slant along both axes at once, by so many degrees."""
    return _stack_matrices((1, np.tan(np.radians(x)), 0), (np.tan(np.radians(y)), 1, 0))


def moved_corners(matrices: Matrices, width: NDArray[np.int64], height: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the (rows, 4, 2) x and y to which matrices take the corners of rectangles, clockwise from (0, 0)."""
    corners = _UNIT_SQUARE * np.stack([width, height, np.ones_like(width)], axis=1)[:, None]
    moved = corners @ matrices.swapaxes(-1, -2)
    return np.asarray(moved[..., :2] / moved[..., 2:])


def affine_matrices(
    origin: Point,
    destination: Point,
    clockwise: Values = 0,
    scale: Values = 1,
    shear: tuple[Values, Values] = (0, 0),
) -> Matrices:
    """Return affine matrices that shear, scale and turn about `origin`, and then put that point at `destination`.

    `shear` is along x and then along y. It and `clockwise` are in degrees.
    """
    angle = np.radians(clockwise)
    cos = _snap_to_whole(np.cos(angle)) * scale
    sin = _snap_to_whole(np.sin(angle)) * scale
    slant_x = _snap_to_whole(np.tan(np.radians(shear[0])))
    slant_y = _snap_to_whole(np.tan(np.radians(shear[1])))

    # The product of the turn, the shear along y and the shear along x.
    x_per_x = cos + sin * slant_y
    y_per_x = sin - cos * slant_y
    x_per_y = -x_per_x * slant_x - sin
    y_per_y = -y_per_x * slant_x + cos

    from_x, from_y = origin
    to_x, to_y = destination
    shift_x = to_x - x_per_x * from_x - x_per_y * from_y
    shift_y = to_y - y_per_x * from_x - y_per_y * from_y
    return _stack_matrices((x_per_x, x_per_y, shift_x), (y_per_x, y_per_y, shift_y))


def onto_corners(width: Values, height: Values, x: NDArray[np.float64], y: NDArray[np.float64]) -> Matrices:
    """Return perspective matrices that send the corners of a `width` by `height` rectangle to four points.

    `x` and `y` are (4, rows), for the corners clockwise from (0, 0). The points must make a convex shape.
    """
    # The two sides that meet at the bottom right, and how far the shape is from a parallelogram.
    right_x = x[1] - x[2]
    right_y = y[1] - y[2]
    bottom_x = x[3] - x[2]
    bottom_y = y[3] - y[2]
    skew_x = x[0] - x[1] + x[2] - x[3]
    skew_y = y[0] - y[1] + y[2] - y[3]

    # A point is divided by its depth, which is 1 at (0, 0). By Cramer's rule, it grows this much along each side.
    determinant = right_x * bottom_y - right_y * bottom_x
    depth_across = (skew_x * bottom_y - skew_y * bottom_x) / determinant
    depth_down = (right_x * skew_y - right_y * skew_x) / determinant

    def matrix_row(corners: NDArray[np.float64]) -> MatrixRow:
        per_x = (corners[1] * (1 + depth_across) - corners[0]) / width
        per_y = (corners[3] * (1 + depth_down) - corners[0]) / height
        return per_x, per_y, corners[0]

    return _stack_matrices(matrix_row(x), matrix_row(y), (depth_across / width, depth_down / height, 1))
