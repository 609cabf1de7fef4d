"""Draw masks from paths, with just the pixels that pycocotools gives.

That library rounds a polygon's points to fifths of a pixel, and walks along each edge in such steps. Where the walk
crosses the middle of a column, the mask changes, from outside to inside or back. Here only those places are worked
out. They are marked in the mask, and one pass down the part's box fills what lies between them.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.fields.outlines.points import Points, extent, part_end
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, clear
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Ragged

_FINE = 5  # steps in a pixel
_MIDDLE = 2  # the last step before a pixel's middle
_CHANGE = 2  # the bit that marks a change; the lowest is the mask's


class Stencil(Struct):
    """One mask to draw, on memory that is all zero."""

    path: Points
    count: int
    mask: Bytes
    height: int  # of the part of the mask that covers the picture
    width: int
    pitch: int  # from one row to the next


@helper
def _fine(coordinate: float, stride: int) -> int:
    return int(_FINE * (coordinate / stride) + 0.5)


@helper
def _walked(start: int, slope: float, steps: int) -> int:
    """An edge's other coordinate, after so many steps along its longer axis."""
    return int(start + slope * steps + 0.5)


@helper
def _first_past(fine: int, count: int) -> int:
    """The first of `count` pixels whose middle lies beyond a fine coordinate; or `count`."""
    return min(max((fine + _FINE - 1 - _MIDDLE) // _FINE, 0), count)


@helper
def _steps_before(x: int, slope: float, middle: int, length: int) -> int:
    """How many steps a steep edge takes down from `x`, while it stays on its side of a column's middle."""
    is_left = slope > 0
    steps = min(max(int((middle + 0.5 - x) / slope), 0), length)
    while steps > 0 and (_walked(x, slope, steps) <= middle) != is_left:
        steps -= 1
    while steps < length and (_walked(x, slope, steps + 1) <= middle) == is_left:
        steps += 1
    return steps


@helper
def _mark_edge(stencil: Stencil, x: int, y: int, end_x: int, end_y: int) -> None:
    """Mark the changes along an edge, whose ends are in fine coordinates."""
    is_steep = abs(end_y - y) > abs(end_x - x)
    if (y > end_y) if is_steep else (x > end_x):
        x, y, end_x, end_y = end_x, end_y, x, y
    slope = (end_x - x) / (end_y - y) if is_steep else (end_y - y) / (end_x - x)
    for column in range(_first_past(min(x, end_x), stencil.width), _first_past(max(x, end_x), stencil.width)):
        middle = _FINE * column + _MIDDLE
        if is_steep:
            fine_y = y + _steps_before(x, slope, middle, end_y - y)
        else:
            fine_y = min(_walked(y, slope, middle - x), _walked(y, slope, middle - x + 1))
        row = _first_past(fine_y, stencil.height)
        if row < stencil.height:
            stencil.mask[row * stencil.pitch + column] ^= _CHANGE


@routine
def _draw_part(stencil: Stencil, part: Points, count: int, stride: int, line: Bytes) -> int:
    """Add a polygon to the mask. `line` has room for one of its rows."""
    x = _fine(part[count - 1].x, stride)
    y = _fine(part[count - 1].y, stride)
    for number in range(count):
        next_x = _fine(part[number].x, stride)
        next_y = _fine(part[number].y, stride)
        _mark_edge(stencil, x, y, next_x, next_y)
        x = next_x
        y = next_y

    left, top, right, bottom = extent(part, count)
    first = _first_past(_fine(left, stride), stencil.width)
    length = _first_past(_fine(right, stride), stencil.width) - first
    last_row = _first_past(_fine(bottom, stride), stencil.height - 1)
    clear(line, length)
    for row in range(_first_past(_fine(top, stride), stencil.height), last_row + 1):
        pixels = stencil.mask + (row * stencil.pitch + first)
        for column in range(length):
            pixel = pixels[column]
            is_inside = line[column] ^ (pixel >> 1)
            line[column] = is_inside
            pixels[column] = (pixel & 1) | is_inside
    return 0


@routine
def _draw(stencils: Pointer[Stencil], count: int, stride: int, line: Bytes) -> int:
    for number in range(count):
        stencil = stencils[number]
        first = 0
        while first < stencil.count:
            end = part_end(stencil.path, first, stencil.count)
            _draw_part(stencil, stencil.path + first, end - first, stride, line)
            first = end
    return 0


def stencils_for(paths: Ragged, numbers: NDArray[np.int64], height: ArrayLike, width: ArrayLike) -> NDArray[np.void]:
    """Stencils of these sizes for the paths with these numbers, which must be kept alive until they are drawn."""
    stencils = np.zeros(len(numbers), Stencil.dtype)
    stencils["height"] = height
    stencils["width"] = width
    stencils["path"] = address_of(paths.values) + paths.values.strides[0] * paths.starts[numbers]
    stencils["count"] = paths.starts[numbers + 1] - paths.starts[numbers]
    return stencils


def aim(stencils: NDArray[np.void], masks: NDArray[np.uint8]) -> None:
    """Give each stencil one of these masks. They must be zeros, and be kept alive until they are drawn."""
    stencils["mask"] = address_of(masks) + masks.strides[0] * np.arange(len(masks))
    stencils["pitch"] = masks.shape[2]


def draw(stencils: NDArray[np.void], stride: int = 1) -> None:
    """Draw the masks, with a cell for every `stride` pixels along each axis."""
    if len(stencils):
        _draw(stencils, len(stencils), stride, np.empty(stencils["width"].max(), np.uint8))


def masks_of(paths: Ragged, numbers: NDArray[np.int64], height: int, width: int) -> NDArray[np.uint8]:
    """The (n, H, W) masks of the paths with these numbers."""
    masks = np.zeros((len(numbers), height, width), np.uint8)
    stencils = stencils_for(paths, numbers, height, width)
    aim(stencils, masks)
    draw(stencils)
    return masks
