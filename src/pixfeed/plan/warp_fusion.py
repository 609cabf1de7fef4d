"""Fuse a warp with what is next to it: crops, flips, a transposition, one resize, and a field of displacements.

All of those go into the warp's matrices, so that the image is sampled once. `projection.py` explains the matrices.
"""

from math import floor

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, address, copy
from pixfeed.plan.axes import first_edge, set_output
from pixfeed.plan.geometry import BICUBIC, CONSTANT, NEAREST, filter_in
from pixfeed.plan.projection import (
    MATRIX_SIZE,
    X,
    Y,
    invert,
    is_perspective,
    is_traced,
    move_input,
    move_output,
    set_identity,
    swap_input,
    swap_output,
)
from pixfeed.plan.requests import DISPLACEMENT, PROJECTION, RESCALE, Request, is_warp
from pixfeed.plan.table import NO_BORDER, RESAMPLE, WARP, Axis, Operation, Projection

_NUDGE = 1e-7  # pixels; a place on the line between two then takes the later, whatever the rounding errors
_PILLOW_STEPS = 65536  # to a pixel, in its nearest warps
_MOST_SKIPPED = 2  # times; a resize that shrinks further without antialiasing reads less by itself than in a warp


@helper
def last_projection(operation: Operation) -> Projection:
    """The one of a warp's projections that starts from its output."""
    return operation.bend.outer if address(operation.bend.field) else operation.projection


@routine
def fold_output(operation: Operation, height: int, width: int) -> int:
    """Move a warp's crops and flips, and a resize to this size, from its axes into its matrix."""
    for axis_number in range(2):
        axis = operation.y if axis_number == Y else operation.x
        size = height if axis_number == Y else width
        move_output(last_projection(operation), axis_number, axis.step * axis.size / size, first_edge(axis))
        set_output(axis, size)
    return 0


@helper
def _fold_input(projection: Projection, axis_number: int, axis: Axis, size: int) -> None:
    """Move the resize, crops and flips before a warp from the axis into its matrix."""
    scale = axis.step * axis.length / axis.scaled
    shift = first_edge(axis) * axis.length / axis.scaled
    move_input(projection, axis_number, scale, shift)
    set_output(axis, size)


@helper
def _joins_field(operation: Operation, request: Request) -> bool:
    """Whether the two are a warp and a field of displacements, in either order, that can share one fill."""
    if operation.opcode != WARP or not is_warp(request):
        return False
    if address(operation.bend.field):
        is_pair = request.kind == PROJECTION and operation.bend.outer.border == NO_BORDER
    else:
        is_pair = request.kind == DISPLACEMENT
    has_two_fills = operation.fill_number != request.fill_number and min(operation.fill_number, request.fill_number) > 0
    return is_pair and not has_two_fills


@helper
def _joins_resize(operation: Operation, request: Request, nearest: int) -> bool:
    """Whether the two are a warp and a resize, in either order, with filters that a warp has."""
    if request.kind == RESCALE:
        is_pair = operation.opcode == WARP and not operation.projection.resizes
        has_border = is_pair and is_traced(operation)
        floors = nearest and request.floors_masks
    else:
        is_pair = is_warp(request) and operation.opcode == RESAMPLE
        has_border = request.border != NO_BORDER
        floors = bool(operation.floors)
        shrinking = max(operation.y.length / operation.y.scaled, operation.x.length / operation.x.scaled)
        if has_border and shrinking > _MOST_SKIPPED and not operation.antialias:
            return False
    first_mode = operation.mode
    second_mode = request.mode
    if has_border:  # any library's filter will do, but a mask that another library would shift must be shifted
        is_pair &= not floors
        first_mode = filter_in(first_mode)
        second_mode = filter_in(second_mode)
    return is_pair and min(first_mode, second_mode) != NEAREST and max(first_mode, second_mode) <= BICUBIC


@helper
def can_merge(operation: Operation, request: Request, nearest: int) -> bool:
    """Whether the two may sample the image once between them."""
    stands_alone = request.resamples_alone or request.as_pillow or operation.as_pillow
    return not stands_alone and (_joins_field(operation, request) or _joins_resize(operation, request, nearest))


@routine
def _round_as_pillow(matrix: Doubles) -> int:
    """Round a nearest turn or shear as Pillow does, which steps from the first pixel's centre in fixed point."""
    if is_perspective(matrix) or (matrix[1] == 0 and matrix[3] == 0):
        return 0
    for axis_number in range(2):
        row = matrix + 3 * axis_number
        row[2] += (row[0] + row[1]) / 2
        for column in range(3):
            row[column] = floor(row[column] * _PILLOW_STEPS + 0.5) / _PILLOW_STEPS
        row[2] -= (row[0] + row[1]) / 2
    return 0


@routine
def _open_projection(projection: Projection, operation: Operation, border: int) -> int:
    """Make it the identity, on a picture the size of the operation's output."""
    set_identity(projection.matrix)
    projection.low[X] = projection.low[Y] = 0.0
    projection.high[X] = operation.x.size
    projection.high[Y] = operation.y.size
    projection.pixel[X] = projection.pixel[Y] = 1.0
    projection.border = border
    return 0


@routine
def _lead_back(projection: Projection, operation: Operation, request: Request, swaps: int, nearest: int) -> int:
    """Make a projection lead from the request's output to the operation's, with a transposition between if `swaps`."""
    _open_projection(projection, operation, request.border)
    if swaps:
        swap_input(projection)
    if request.kind == PROJECTION:
        invert(projection.matrix, request.matrix)
    elif swaps:  # the identity again, between the transposed edges
        swap_output(projection)
    if request.as_pillow and request.mode == NEAREST:
        _round_as_pillow(projection.matrix)
    if nearest or request.mode == NEAREST or request.as_pillow:
        for element in range(6):  # the rows for x and y each gain a little of the row for depth
            projection.matrix[element] += _NUDGE * projection.matrix[6 + element % 3]
    if swaps:
        swap_input(projection)
    return 0


@helper
def _start_bend(operation: Operation, request: Request, canvas_border: int) -> None:
    """Lay a field of displacements on a warp's output, whose crops and flips are in its matrix."""
    bend = operation.bend
    bend.field = request.field
    _open_projection(bend.outer, operation, NO_BORDER)
    _open_projection(bend.canvas, operation, canvas_border)


@helper
def start_warp(operation: Operation, request: Request, merges: bool, swaps: bool, nearest: int) -> None:
    """Start a warp, from the resize, crops and flips that the operation has."""
    projection = operation.projection
    operation.opcode = WARP
    _lead_back(projection, operation, request, swaps, nearest)
    projection.resizes = merges
    _fold_input(projection, X, operation.x, request.width)
    _fold_input(projection, Y, operation.y, request.height)
    if request.kind == DISPLACEMENT:
        _start_bend(operation, request, NO_BORDER)


@routine
def join_field(operation: Operation, request: Request, nearest: int) -> int:
    """Add a field of displacements to a warp, or a warp to such a field."""
    fold_output(operation, operation.y.size, operation.x.size)
    if request.kind == DISPLACEMENT:
        operation.projection.border = max(operation.projection.border, CONSTANT)
        _start_bend(operation, request, request.border)
        return 0

    # Only crops, flips, a resize and a transposition lie between the canvas and this warp.
    outer = operation.bend.outer
    between = operation.bend.whole  # which is not in use yet
    copy(between, outer.matrix, MATRIX_SIZE)
    _lead_back(outer, operation, request, False, nearest)
    outer.border = max(request.border, CONSTANT)
    if between[0] == 0:
        swap_input(outer)
    for axis_number in range(2):
        row = between + 3 * axis_number
        move_input(outer, axis_number, row[X] + row[Y], row[2])
    set_output(operation.y, request.height)
    set_output(operation.x, request.width)
    return 0
