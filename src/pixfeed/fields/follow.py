"""Move boxes and keypoints through a row's geometric primitives, one at a time, as its pixels move."""

from typing import Annotated

from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address, clear, copy
from pixfeed.plan.planner import FLIP, PROJECTION, RESCALE, SIEVE, WINDOW, Request
from pixfeed.plan.projection import apply, limited

# An object's fate. A point is KEPT, or was OUTSIDE at some time, or is EMPTY, with no place left.
FATES = KEPT, OUTSIDE, EMPTY, FILTERED = range(4)
_ROUNDING = 1e-4  # so that a box of just the least size is kept


class Moving(Struct):
    """Arrays that are changed in place."""

    transforms: Doubles  # (rows, 3, 3)
    starts: Ints  # of each row's objects
    fates: Bytes
    boxes: Doubles  # (objects, 4), or null
    visibilities: Doubles  # the share of each box that is left
    points: Doubles  # (objects, point_count, 3)
    point_count: int
    point_fates: Bytes
    mirrors_pixels: int  # whether a flip takes x to width - 1 - x, as torchvision's does for keypoints
    matrix: Annotated[Doubles, 9]


@helper
def _set_identity(matrix: Doubles) -> None:
    clear(matrix, 9)
    matrix[0] = matrix[4] = matrix[8] = 1.0


@helper
def _set_matrix(matrix: Doubles, request: Request, height: int, width: int, mirrors_pixels: int) -> None:
    _set_identity(matrix)
    if request.kind == WINDOW:
        matrix[2], matrix[5] = -request.left, -request.top
    elif request.kind == RESCALE:
        matrix[0], matrix[4] = request.width / width, request.height / height
    elif request.kind == FLIP:
        matrix[0], matrix[2] = 1 - 2 * request.left, (width - mirrors_pixels) * request.left
        matrix[4], matrix[5] = 1 - 2 * request.top, (height - mirrors_pixels) * request.top
    elif request.kind == PROJECTION:
        copy(matrix, request.matrix, 9)


@helper
def _move_box(box: Doubles, visibility: Doubles, matrix: Doubles, height: int, width: int, by_centres: int) -> bool:
    """Make it the box round its moved corners, cut to the picture. False if nothing is left."""
    left = top = 1e300
    right = bottom = -1e300
    for corner in range(4):
        x, y = box[corner & 2], box[1 + 2 * (corner & 1)]
        depth = apply(matrix, 2, x, y)
        x, y = apply(matrix, 0, x, y) / depth, apply(matrix, 1, x, y) / depth
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    box[0], box[2] = limited(left, 0.0, float(width)), limited(right, 0.0, float(width))
    box[1], box[3] = limited(top, 0.0, float(height)), limited(bottom, 0.0, float(height))
    visibility[0] *= (box[2] - box[0]) * (box[3] - box[1]) / ((right - left) * (bottom - top))
    centred = 0 < left + right < 2 * width and 0 < top + bottom < 2 * height
    # Thinner than this, a box might have no area as float32.
    has_area = box[2] - box[0] > 1e-6 * (1 + box[2]) and box[3] - box[1] > 1e-6 * (1 + box[3])
    return bool(has_area and (centred or not by_centres))


@helper
def _passes(box: Doubles, visibility: float, least: Floats) -> bool:
    """`least` has a side, an area and a visibility."""
    width, height = box[2] - box[0] + _ROUNDING, box[3] - box[1] + _ROUNDING
    return bool(min(width, height) >= least[0] and width * height >= least[1] and visibility + 1e-6 >= least[2])


@helper
def _move_point(point: Doubles, matrix: Doubles, height: int, width: int) -> int:
    x, y = point[0], point[1]
    depth = apply(matrix, 2, x, y)
    if not depth > 0:
        return EMPTY
    point[0], point[1] = apply(matrix, 0, x, y) / depth, apply(matrix, 1, x, y) / depth
    return KEPT if -1e-9 <= point[0] <= width + 1e-9 and -1e-9 <= point[1] <= height + 1e-9 else OUTSIDE


@brief_routine
def follow(
    moving: Moving, requests: Pointer[Request], request_count: int, rows: int, heights: Ints, widths: Ints
) -> int:
    """`requests` is (primitives, rows), and the sizes are those of each row's source."""
    matrix, points = moving.matrix, moving.point_count
    for row in range(rows):
        transform, height, width, by_centres = moving.transforms + 9 * row, heights[row], widths[row], 0
        _set_identity(transform)
        _set_identity(matrix)
        for position in range(request_count + 1):  # the first round only cuts to the source
            if position:
                request = requests[(position - 1) * rows + row]
                _set_matrix(matrix, request, height, width, moving.mirrors_pixels)
                by_centres = request.by_centres
                if request.height:
                    height, width = request.height, request.width
            for column in range(3):
                x, y, depth = transform[column], transform[3 + column], transform[6 + column]
                for start in range(0, 9, 3):
                    transform[start + column] = matrix[start] * x + matrix[start + 1] * y + matrix[start + 2] * depth
            for number in range(moving.starts[row], moving.starts[row + 1]):
                has_box = address(moving.boxes) and moving.fates[number] == KEPT
                box, visibility = moving.boxes + 4 * number, moving.visibilities + number
                if has_box and not _move_box(box, visibility, matrix, height, width, by_centres):
                    moving.fates[number] = OUTSIDE if position else EMPTY
                elif has_box and position:
                    request = requests[(position - 1) * rows + row]
                    if request.kind == SIEVE and not _passes(box, visibility[0], request.values):
                        moving.fates[number] = FILTERED
                else:
                    visibility[0] = 1.0
                for point in range(number * points, (number + 1) * points):
                    fate = _move_point(moving.points + 3 * point, matrix, height, width)
                    moving.point_fates[point] = max(moving.point_fates[point], fate)
    return 0
