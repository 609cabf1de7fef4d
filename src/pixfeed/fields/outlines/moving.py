"""Move outlines through a row's geometric primitives, one at a time, and cut them to the picture after each."""

from math import ceil, hypot
from typing import Annotated

import numpy as np

from pixfeed.fields.follow import TightBox
from pixfeed.fields.outlines.clipping import Clipper, clip, take_new_path
from pixfeed.fields.outlines.points import Points, extent
from pixfeed.fields.point_moves import field_of, set_matrix, written_field
from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Bytes, Doubles, Ints, Pointer, Struct, cast, copy
from pixfeed.plan.displacements import displace_point
from pixfeed.plan.projection import DEPTH, MATRIX_SIZE, X, Y, apply, clamped, is_perspective, projected
from pixfeed.plan.requests import DISPLACEMENT, Request, size_after, touches_no_pixel
from pixfeed.plan.table import Grid

_NO_ROOM, _WHOLE, _CUT = range(3)  # what becomes of a path
_ROUNDING = 1e-9  # pixels; a path that sticks out no further is not cut
_THINNEST = 1e-3  # pixels; an outline with less left has gone
_LONGEST_BENT_EDGE = 2.0  # pixels; a field of displacements bends edges, so they are cut into such pieces
_LEAST_DEPTH = 1e-6  # of the most that the picture has; nearer the horizon, points would go too far to compute with


class Outlining(Struct):
    """The outlines of some rows' objects, before and after the steps."""

    starts: Ints  # of each row's objects, and then the end of the last row's
    numbers: Ints  # of each object's path among the sources
    source_starts: Ints
    sources: Points
    path_starts: Ints
    paths: Points
    room: int  # in `paths`
    always_tightens: int  # even in the steps whose boxes go by their corners
    tight_boxes: Pointer[TightBox]  # (objects, primitives), all unset at first
    source_boxes: Pointer[TightBox]  # round what lies in the source of each outline
    field_memory: Bytes  # from `Draft.field_memory`
    clipper: Clipper
    matrix: Annotated[Doubles, MATRIX_SIZE]  # work memory, for the current primitive's


@routine
def _cut_to_picture(clipper: Clipper, box: TightBox, height: int, width: int) -> int:
    """Cut the path, and write the box of what is left, with its share of the uncut path's box."""
    left, top, right, bottom = extent(clipper.path, clipper.count)
    whole_area = (right - left) * (bottom - top)
    outcome = _WHOLE
    if right <= 0 or bottom <= 0 or left >= width or top >= height:
        clipper.count = 0
    for a, b, c, least in (
        (1.0, 0.0, 0.0, left),
        (0.0, 1.0, 0.0, top),
        (-1.0, 0.0, float(width), width - right),
        (0.0, -1.0, float(height), height - bottom),
    ):
        if least < -_ROUNDING:
            if not clip(clipper, a, b, c):
                return _NO_ROOM
            outcome = _CUT
    if outcome == _CUT:
        left, top, right, bottom = extent(clipper.path, clipper.count)
    if clipper.count == 0 or not min(right - left, bottom - top) > _THINNEST:
        clipper.count = 0
        box.share = 0.0
        return _CUT
    box.left = clamped(left, 0.0, float(width))
    box.top = clamped(top, 0.0, float(height))
    box.right = clamped(right, 0.0, float(width))
    box.bottom = clamped(bottom, 0.0, float(height))
    box.share = (right - left) * (bottom - top) / whole_area
    return outcome


@routine
def _project(clipper: Clipper, matrix: Doubles, height: int, width: int) -> int:
    """Move the path of a picture of this size. Returns False if there is too little room."""
    if is_perspective(matrix):
        row = matrix + 3 * DEPTH
        least_depth = _LEAST_DEPTH * (abs(row[X]) * width + abs(row[Y]) * height + abs(row[DEPTH]))
        for number in range(clipper.count):
            if apply(matrix, DEPTH, clipper.path[number].x, clipper.path[number].y) <= least_depth:
                if not clip(clipper, row[X], row[Y], row[DEPTH] - least_depth):
                    return False
                break
    for number in range(clipper.count):
        point = clipper.path[number]
        point.x, point.y = projected(matrix, point.x, point.y)
    return True


@routine
def _displace(clipper: Clipper, field: Pointer[Grid]) -> int:
    """Bend the path by a field of displacements. Returns False if there is too little room."""
    count = 0
    for number in range(clipper.count):
        start = clipper.path[number]
        end = clipper.path[(number + 1) % clipper.count]
        pieces = max(ceil(hypot(end.x - start.x, end.y - start.y) / _LONGEST_BENT_EDGE), 1)
        if count + pieces > clipper.room:
            return False
        for piece in range(pieces):
            # In this form, both ways over a bridge give the very same points.
            share_of_start = (pieces - piece) / pieces
            share_of_end = piece / pieces
            point = clipper.new_path[count + piece]
            point.x = start.x * share_of_start + end.x * share_of_end
            point.y = start.y * share_of_start + end.y * share_of_end
            displace_point(cast(point, np.float64), field)
        count += pieces
    clipper.new_count = count
    take_new_path(clipper)
    return True


@helper
def _turns(matrix: Doubles) -> bool:
    """Whether an upright box becomes anything else."""
    return bool(is_perspective(matrix) or abs(matrix[0] * matrix[1]) + abs(matrix[3] * matrix[4]) > _ROUNDING)


@helper
def _load_path(outlining: Outlining, number: int, height: int, width: int) -> bool:
    """Give the clipper an object's path, cut to its source. Returns False if there is too little room."""
    clipper = outlining.clipper
    start = outlining.source_starts + outlining.numbers[number]
    clipper.count = start[1] - start[0]
    copy(clipper.path, outlining.sources + start[0], clipper.count)
    outcome = _cut_to_picture(clipper, outlining.source_boxes[number], height, width)
    # Round as `source[i]` does, so that a Pipeline makes of that sample just what a Loader would.
    for place in range(clipper.count):
        point = clipper.path[place]
        point.x = np.float32(point.x)
        point.y = np.float32(point.y)
    return outcome != _NO_ROOM


@routine
def _move_path(
    outlining: Outlining,
    boxes: Pointer[TightBox],
    requests: Pointer[Request],
    request_count: int,
    rows: int,
    height: int,
    width: int,
) -> int:
    """Take the clipper's path through a row's requests, which are `rows` apart. False if there is too little room."""
    clipper = outlining.clipper
    for position in range(request_count):
        request = requests[position * rows]
        if clipper.count == 0:
            break
        if touches_no_pixel(request.kind):
            continue
        set_matrix(outlining.matrix, request, height, width, False)
        is_bent = request.kind == DISPLACEMENT
        if is_bent:
            has_moved = _displace(clipper, written_field(request, outlining.field_memory))
        else:
            has_moved = _project(clipper, outlining.matrix, height, width)
        if not has_moved:
            return False
        height, width = size_after(request, height, width)
        outcome = _cut_to_picture(clipper, boxes[position], height, width)
        if outcome == _NO_ROOM:
            return False
        tightens = outlining.always_tightens or not request.by_corners
        boxes[position].is_set = tightens and (outcome == _CUT or is_bent or _turns(outlining.matrix))
    return True


@brief_routine
def move_outlines(
    outlining: Outlining, requests: Pointer[Request], request_count: int, rows: int, heights: Ints, widths: Ints
) -> int:
    """Move all the rows' outlines by a draft's `Moves`. Returns False if there is too little room."""
    clipper = outlining.clipper
    end = 0
    for row in range(rows):
        if outlining.starts[row] < outlining.starts[row + 1]:
            for position in range(request_count):  # write the row's fields, once for all its objects
                field_of(requests[position * rows + row], outlining.field_memory)
        for number in range(outlining.starts[row], outlining.starts[row + 1]):
            if not _load_path(outlining, number, heights[row], widths[row]):
                return False
            boxes = outlining.tight_boxes + number * request_count
            has_moved = _move_path(outlining, boxes, requests + row, request_count, rows, heights[row], widths[row])
            if not has_moved or end + clipper.count > outlining.room:
                return False
            copy(outlining.paths + end, clipper.path, clipper.count)
            end += clipper.count
            outlining.path_starts[number + 1] = end
    return True
