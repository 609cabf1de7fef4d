"""The arithmetic of `rectangles.py`. In NumPy it would be thirty operations, which take longer than a resize."""

from math import exp, sqrt

import numpy as np

from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Doubles, Ints

ATTEMPTS = 10

# The places of the numbers in `ranges`. Shares are of the image's area, and ratios are of width to height.
_LEAST_SHARE, _MOST_SHARE, _LEAST_LOG_RATIO, _MOST_LOG_RATIO, _LEAST_RATIO, _MOST_RATIO = range(6)


@helper
def _first_fit(
    uniforms: Doubles, ranges: Doubles, area: int, min_side: int, max_height: int, max_width: int
) -> tuple[int, int, bool]:
    """Return the height and width of the first attempt that fits, and whether any does."""
    for attempt in range(ATTEMPTS):
        share = uniforms[attempt] * (ranges[_MOST_SHARE] - ranges[_LEAST_SHARE]) + ranges[_LEAST_SHARE]
        log_range = ranges[_MOST_LOG_RATIO] - ranges[_LEAST_LOG_RATIO]
        ratio = exp(uniforms[ATTEMPTS + attempt] * log_range + ranges[_LEAST_LOG_RATIO])
        height = np.rint(sqrt(share * area / ratio))
        width = np.rint(sqrt(share * area * ratio))
        if min_side <= height <= max_height and min_side <= width <= max_width:
            return int(height), int(width), True
    return 0, 0, False


@brief_routine
def fit_rectangles(
    out: Ints, rows: int, uniforms: Doubles, ranges: Doubles, areas: Ints, min_side: int, heights: Ints, widths: Ints
) -> int:
    """Fill (3, rows) with each row's height, width and whether one fitted, within these `heights` and `widths`.

    A row's `uniforms` are its attempts' areas, and then their ratios.
    """
    for row in range(rows):
        numbers = uniforms + row * 2 * ATTEMPTS
        height, width, fits = _first_fit(numbers, ranges, areas[row], min_side, heights[row], widths[row])
        out[row] = height
        out[rows + row] = width
        out[2 * rows + row] = 1 if fits else 0
    return 0


@brief_routine
def fit_windows(out: Ints, rows: int, uniforms: Doubles, ranges: Doubles, heights: Ints, widths: Ints) -> int:
    """Fill (4, rows) with the top, left, height and width of a window in each image.

    A row's `uniforms` are its attempts' areas, their ratios, and then its top and its left.
    """
    for row in range(rows):
        numbers = uniforms + row * (2 * ATTEMPTS + 2)
        image_height = heights[row]
        image_width = widths[row]
        height, width, fits = _first_fit(numbers, ranges, image_height * image_width, 1, image_height, image_width)
        if fits:
            top = int(numbers[2 * ATTEMPTS] * (image_height - height + 1))
            left = int(numbers[2 * ATTEMPTS + 1] * (image_width - width + 1))
        else:
            height = int(min(max(np.rint(image_width / ranges[_LEAST_RATIO]), 1), image_height))
            width = int(min(max(np.rint(image_height * ranges[_MOST_RATIO]), 1), image_width))
            top = (image_height - height) // 2
            left = (image_width - width) // 2
        out[row] = top
        out[rows + row] = left
        out[2 * rows + row] = height
        out[3 * rows + row] = width
    return 0
