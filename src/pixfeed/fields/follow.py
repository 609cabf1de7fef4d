"""Move boxes and keypoints through a row's geometric primitives, one at a time, as its pixels move."""

from math import ceil, hypot
from typing import Annotated

import numpy as np

from pixfeed.fields.point_moves import append_matrix, field_of, set_matrix
from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address, cast, copy, local_words
from pixfeed.plan.displacements import displace_point
from pixfeed.plan.projection import DEPTH, MATRIX_SIZE, X, Y, apply, clamped, is_perspective, projected, set_identity
from pixfeed.plan.requests import (
    KEEP_OBJECTS,
    LEAST_AREA,
    LEAST_HEIGHT,
    LEAST_OUTLINED,
    LEAST_VISIBILITY,
    LEAST_WIDTH,
    MOST_RATIO,
    RESETS_VISIBILITY,
    Request,
    size_after,
)
from pixfeed.plan.table import Grid

# What has become of an object. It is KEPT, or its box has gone OUTSIDE the picture, or was EMPTY from the start, or was
# FILTERED out as too small. A point is KEPT, or was OUTSIDE at some time, or is EMPTY, with no place left.
FATES = range(4)
KEPT, OUTSIDE, EMPTY, FILTERED = FATES

_LEFT, _TOP, _RIGHT, _BOTTOM = range(4)  # a box's numbers
_BOX_SIZE = 4
_POINT_SIZE = 3  # x, y and visibility
_FAR = 1e300
_LEAST_DEPTH = 1e-30
_SIDE_STEP = 3  # pixels between the points of a box's side that go through a field of displacements
_MOST_SIDE_POINTS = 64
_THINNEST = 1e-6  # of its own coordinates; a thinner box might have no area as float32

# Allowances for rounding errors, so that what lies just on a limit is kept.
_SIZE_ROUNDING = 1e-4
_VISIBILITY_ROUNDING = 1e-6
_POINT_ROUNDING = 1e-9


class TightBox(Struct):
    """The box round an object's outline, after a primitive that has turned or cut it."""

    is_set: int  # or else the object's box goes by its corners
    left: float
    top: float
    right: float
    bottom: float
    share: float  # of the uncut outline's box; 0 if nothing is left


class Moving(Struct):
    """The targets of some rows, in arrays that `follow` changes in place."""

    transforms: Doubles  # (rows, 3, 3): from each row's source to its output, leaving out fields of displacements
    starts: Ints  # of each row's objects, and then the end of the last row's
    fates: Bytes
    boxes: Doubles  # (objects, 4), or null
    tight_boxes: Pointer[TightBox]  # (objects, primitives), or null
    visibilities: Doubles  # the share of each box that is left
    points: Doubles  # (objects, point_count, 3)
    point_count: int
    point_fates: Bytes
    field_memory: Bytes  # from `Draft.field_memory`
    matrix: Annotated[Doubles, MATRIX_SIZE]  # work memory, for the current primitive's
    field: Pointer[Grid]  # and its field of displacements, or null


@helper
def _bound_corners(box: Doubles, matrix: Doubles) -> None:
    """Make it the box round its moved corners."""
    left = top = _FAR
    right = bottom = -_FAR
    for corner in range(4):
        x = box[_RIGHT if corner & 2 else _LEFT]
        y = box[_BOTTOM if corner & 1 else _TOP]
        depth = max(apply(matrix, DEPTH, x, y), _LEAST_DEPTH)  # a corner beyond the horizon goes far away
        moved_x = apply(matrix, X, x, y) / depth
        moved_y = apply(matrix, Y, x, y) / depth
        left = min(left, moved_x)
        top = min(top, moved_y)
        right = max(right, moved_x)
        bottom = max(bottom, moved_y)
    box[_LEFT] = left
    box[_TOP] = top
    box[_RIGHT] = right
    box[_BOTTOM] = bottom


@helper
def _bound_ellipse(box: Doubles, matrix: Doubles) -> None:
    """Make it the box round the ellipse that it holds, once an affine matrix has moved that."""
    radius_x = (box[_RIGHT] - box[_LEFT]) / 2
    radius_y = (box[_BOTTOM] - box[_TOP]) / 2
    x = box[_LEFT] + radius_x
    y = box[_TOP] + radius_y
    for axis in range(2):
        centre = apply(matrix, axis, x, y) / matrix[8]
        radius = hypot(matrix[3 * axis] * radius_x, matrix[3 * axis + 1] * radius_y) / matrix[8]
        box[_LEFT + axis] = centre - radius
        box[_RIGHT + axis] = centre + radius


@routine
def _bound_sides(box: Doubles, field: Pointer[Grid]) -> int:
    """Make it the box round its sides, once a field of displacements has bent those."""
    before = cast(local_words(), np.float64)
    point = before + _BOX_SIZE
    copy(before, box, _BOX_SIZE)
    box[_LEFT] = box[_TOP] = _FAR
    box[_RIGHT] = box[_BOTTOM] = -_FAR
    for side in range(_BOX_SIZE):
        along = 1 - side % 2  # the axis that the side runs along
        length = before[_RIGHT + along] - before[along]
        count = ceil(clamped(length / _SIDE_STEP, 1.0, _MOST_SIDE_POINTS))
        for number in range(count + 1):
            point[1 - along] = before[side]
            point[along] = before[along] + length * number / count
            displace_point(point, field)
            for axis in range(2):
                box[_LEFT + axis] = min(box[_LEFT + axis], point[axis])
                box[_RIGHT + axis] = max(box[_RIGHT + axis], point[axis])
    return 0


@helper
def _cut_box(box: Doubles, visibility: Doubles, height: int, width: int, by_centres: int) -> bool:
    """Cut it to the picture. False if nothing is left."""
    left = box[_LEFT]
    top = box[_TOP]
    right = box[_RIGHT]
    bottom = box[_BOTTOM]
    box[_LEFT] = clamped(left, 0.0, float(width))
    box[_TOP] = clamped(top, 0.0, float(height))
    box[_RIGHT] = clamped(right, 0.0, float(width))
    box[_BOTTOM] = clamped(bottom, 0.0, float(height))
    box_width = box[_RIGHT] - box[_LEFT]
    box_height = box[_BOTTOM] - box[_TOP]
    visibility[0] *= box_width * box_height / ((right - left) * (bottom - top))
    is_centre_inside = 0 < left + right < 2 * width and 0 < top + bottom < 2 * height
    has_area = box_width > _THINNEST * (1 + box[_RIGHT]) and box_height > _THINNEST * (1 + box[_BOTTOM])
    return bool(has_area and (is_centre_inside or not by_centres))


@routine
def _move_box(box: Doubles, visibility: Doubles, moving: Moving, request: Request, height: int, width: int) -> int:
    """Move it by the current primitive, and cut it to a picture of this size. False if nothing is left."""
    matrix = request.box_matrix if address(request.box_matrix) else moving.matrix
    if address(moving.field):
        _bound_sides(box, moving.field)
    elif request.round_objects and not is_perspective(matrix):
        _bound_ellipse(box, matrix)
    else:
        _bound_corners(box, matrix)
    return _cut_box(box, visibility, height, width, request.by_centres)


@helper
def _tighten(box: Doubles, visibility: Doubles, tight: TightBox) -> bool:
    """Make it the box round its outline. False if nothing is left."""
    box[_LEFT] = tight.left
    box[_TOP] = tight.top
    box[_RIGHT] = tight.right
    box[_BOTTOM] = tight.bottom
    visibility[0] *= tight.share
    return tight.share > 0


@helper
def _goes_by_outline(moving: Moving, number: int, count: int) -> bool:
    """Whether any of its row's `count` primitives has made an object's box the one round its outline."""
    is_set = False
    for position in range(count if address(moving.tight_boxes) else 0):
        is_set |= moving.tight_boxes[number * count + position].is_set != 0
    return is_set


@helper
def _is_large_enough(box: Doubles, visibility: float, limits: Floats, by_outline: bool) -> bool:
    width = box[_RIGHT] - box[_LEFT] + _SIZE_ROUNDING
    height = box[_BOTTOM] - box[_TOP] + _SIZE_ROUNDING
    return bool(
        width >= limits[LEAST_WIDTH]
        and height >= limits[LEAST_HEIGHT]
        and max(width, height) <= limits[MOST_RATIO] * min(width, height)
        and width * height >= limits[LEAST_AREA]
        and visibility + _VISIBILITY_ROUNDING >= limits[LEAST_OUTLINED if by_outline else LEAST_VISIBILITY]
    )


@helper
def _move_point(point: Doubles, moving: Moving, height: int, width: int) -> int:
    """Move a point by the current primitive, and return its fate in a picture of this size."""
    matrix = moving.matrix
    if not apply(matrix, DEPTH, point[X], point[Y]) > 0:
        return EMPTY
    point[X], point[Y] = projected(matrix, point[X], point[Y])
    if address(moving.field):
        displace_point(point, moving.field)
    is_inside_x = -_POINT_ROUNDING <= point[X] <= width + _POINT_ROUNDING
    is_inside_y = -_POINT_ROUNDING <= point[Y] <= height + _POINT_ROUNDING
    return KEPT if is_inside_x and is_inside_y else OUTSIDE


@helper
def _move_points(moving: Moving, number: int, height: int, width: int) -> None:
    """Move an object's points by the current primitive. Each keeps the worst fate that it has had."""
    for point in range(number * moving.point_count, (number + 1) * moving.point_count):
        fate = _move_point(moving.points + _POINT_SIZE * point, moving, height, width)
        moving.point_fates[point] = max(moving.point_fates[point], fate)


@helper
def _has_box(moving: Moving, number: int) -> bool:
    return bool(address(moving.boxes) and moving.fates[number] == KEPT)


@helper
def _cut_to_source(moving: Moving, row: int, height: int, width: int) -> None:
    """Cut a row's targets to its source. What is left of a box then counts as all of it."""
    set_identity(moving.matrix)
    moving.field = cast(0, moving.field[0])
    for number in range(moving.starts[row], moving.starts[row + 1]):
        box = moving.boxes + _BOX_SIZE * number
        visibility = moving.visibilities + number
        if _has_box(moving, number):
            _bound_corners(box, moving.matrix)
        if _has_box(moving, number) and not _cut_box(box, visibility, height, width, False):
            moving.fates[number] = EMPTY
        else:
            visibility[0] = 1.0
        _move_points(moving, number, height, width)


@helper
def _move_objects(
    moving: Moving, row: int, request: Request, position: int, count: int, height: int, width: int
) -> None:
    """Move a row's targets by the current primitive, which is the request, into a picture of this size.

    The request has this `position` among the row's `count`.
    """
    for number in range(moving.starts[row], moving.starts[row + 1]):
        box = moving.boxes + _BOX_SIZE * number
        visibility = moving.visibilities + number
        tight = moving.tight_boxes[number * count + position]
        if not _has_box(moving, number):
            visibility[0] = 1.0
        elif address(moving.tight_boxes) and tight.is_set:
            before = visibility[0]
            is_inside = not request.by_centres or _move_box(box, visibility, moving, request, height, width)
            visibility[0] = before
            if not (_tighten(box, visibility, tight) and is_inside):
                moving.fates[number] = OUTSIDE
        elif not _move_box(box, visibility, moving, request, height, width):
            moving.fates[number] = OUTSIDE
        elif request.kind == KEEP_OBJECTS and not _is_large_enough(
            box, visibility[0], request.values, _goes_by_outline(moving, number, count)
        ):
            moving.fates[number] = FILTERED
        elif request.kind == KEEP_OBJECTS and request.values[RESETS_VISIBILITY]:
            visibility[0] = 1.0
        _move_points(moving, number, height, width)


@brief_routine
def follow(
    moving: Moving, requests: Pointer[Request], request_count: int, rows: int, heights: Ints, widths: Ints
) -> int:
    """Move all the rows' targets. The other arguments are a draft's `Moves`."""
    for row in range(rows):
        height = heights[row]
        width = widths[row]
        transform = moving.transforms + MATRIX_SIZE * row
        set_identity(transform)
        _cut_to_source(moving, row, height, width)
        for position in range(request_count):
            request = requests[position * rows + row]
            set_matrix(moving.matrix, request, height, width, False)
            height, width = size_after(request, height, width)
            append_matrix(transform, moving.matrix)
            if moving.starts[row] < moving.starts[row + 1]:
                moving.field = field_of(request, moving.field_memory)
            _move_objects(moving, row, request, position, request_count, height, width)
    return 0
