"""Move points that belong to no object through a row's geometric primitives, by one library's rule or another's."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.point_moves import field_of, set_matrix
from pixfeed.native.compiler import brief_routine
from pixfeed.native.memory import Bytes, Doubles, Ints, Pointer, address, cast, local_words
from pixfeed.plan.displacements import displace_point
from pixfeed.plan.draft import Draft
from pixfeed.plan.projection import X, Y, projected
from pixfeed.plan.requests import RESCALE, Request, is_warp, size_after, touches_no_pixel

# CONTINUOUS is pixfeed's own rule. By torchvision's, a flip takes x to `width - 1 - x`. Albumentations' points are the
# INDICES of pixels in warps too, and its VISIBLE_INDICES are lost for good once they have been outside the picture.
CONTINUOUS, MIRRORS_PIXELS, INDICES, VISIBLE_INDICES = range(4)

_ROUNDING = 1e-9


@brief_routine
def move_points(
    points: Doubles,
    starts: Ints,
    rule: int,
    requests: Pointer[Request],
    request_count: int,
    rows: int,
    heights: Ints,
    widths: Ints,
    field_memory: Bytes,
) -> int:
    """Move the points in place. From `requests` to `widths`, the arguments are a draft's `Moves`."""
    matrix = cast(local_words(), np.float64)
    for row in range(rows):
        height = heights[row]
        width = widths[row]
        for position in range(request_count if starts[row] < starts[row + 1] else 0):
            request = requests[position * rows + row]
            if touches_no_pixel(request.kind):
                continue
            set_matrix(matrix, request, height, width, rule != CONTINUOUS)
            if request.kind == RESCALE and rule >= INDICES and address(request.values):
                matrix[0] = matrix[4] = request.values[0]  # its `unrounded_factor`
            field = field_of(request, field_memory)
            height, width = size_after(request, height, width)
            to_centre = 0.5 if is_warp(request) and rule >= INDICES else 0.0
            for number in range(starts[row], starts[row + 1]):
                point = points + 2 * number
                point[X], point[Y] = projected(matrix, point[X] + to_centre, point[Y] + to_centre)
                if address(field):
                    displace_point(point, field)
                point[X] -= to_centre
                point[Y] -= to_centre
                is_inside = -_ROUNDING <= point[X] < width and -_ROUNDING <= point[Y] < height
                if rule == VISIBLE_INDICES and not is_inside:
                    point[X] = point[Y] = np.nan
    return 0


def moved_points(
    draft: Draft, points: NDArray[np.float64], starts: NDArray[np.int64], rule: int
) -> NDArray[np.float64]:
    """Return (n, 2) points after a draft's geometry. Those of its row i are from `starts[i]` to `starts[i + 1]`."""
    moved = np.array(points, np.float64, order="C")
    move_points(moved, starts, rule, *draft.moves(), draft.field_memory(), is_long=draft.has_fields)
    return moved
