"""Stacks of 3 x 3 matrices, from a value or an array for each parameter. They act on continuous (x, y, 1)."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrices: TypeAlias = NDArray[np.float64]
Values: TypeAlias = float | NDArray[Any]


def matrices(*elements: Values) -> Matrices:
    """From the first six or eight elements, row by row."""
    columns = np.broadcast_arrays(*elements, *(0, 0, 1)[len(elements) - 6 :])
    return np.stack(columns, axis=-1, dtype=np.float64).reshape(*columns[0].shape, 3, 3)


def _exact(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Quarter turns must be exact, or their ties would fall at random."""
    return np.where(abs(values - np.rint(values)) < 1e-12, np.rint(values), values)


def about(
    origin: tuple[Values, Values],
    destination: tuple[Values, Values],
    clockwise: Values = 0,
    scale: Values = 1,
    shear: tuple[Values, Values] = (0, 0),
) -> Matrices:
    """Shear along x and then y, scale and turn about `origin`, and put that point at `destination`. In degrees."""
    cos, sin = _exact(np.cos(np.radians(clockwise))) * scale, _exact(np.sin(np.radians(clockwise))) * scale
    slant_x, slant_y = _exact(np.tan(np.radians(shear[0]))), _exact(np.tan(np.radians(shear[1])))
    a, c = cos + sin * slant_y, sin - cos * slant_y
    b, d = -a * slant_x - sin, -c * slant_x + cos
    (x, y), (to_x, to_y) = origin, destination
    return matrices(a, b, to_x - a * x - b * y, c, d, to_y - c * x - d * y)


def onto_corners(width: Values, height: Values, x: NDArray[np.float64], y: NDArray[np.float64]) -> Matrices:
    """Send a rectangle's corners, clockwise from (0, 0), to the (4, rows) points. Those must make a convex shape."""
    across, down, skew = (
        (x[1] - x[2], y[1] - y[2]),
        (x[3] - x[2], y[3] - y[2]),
        (x[0] - x[1] + x[2] - x[3], y[0] - y[1] + y[2] - y[3]),
    )
    area = across[0] * down[1] - across[1] * down[0]
    g, h = (skew[0] * down[1] - skew[1] * down[0]) / area, (across[0] * skew[1] - across[1] * skew[0]) / area
    rows = [((p[1] * (1 + g) - p[0]) / width, (p[3] * (1 + h) - p[0]) / height, p[0]) for p in (x, y)]
    return matrices(*rows[0], *rows[1], g / width, h / height)
