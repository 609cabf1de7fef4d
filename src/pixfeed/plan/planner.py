"""Fuse each row's requests into few operations, and cut each operation down to the pixels that are used.

Crops and flips only change an operation's axes, so they cost nothing. A resize or a padding needs its input as plain
pixels: it joins the operation before it only if that is just crops and flips. Two resizes therefore never merge. A
warp also takes in one resize, before or after it, and a field of displacements takes in a warp on each side. Those are
the only fusions that change pixels. A transposition is an operation of its own, unless a warp is next to it.

While a row is being fused, its last operation is "open": later requests may still change it.
"""

from math import floor

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Doubles, Ints, Pointer, address, cast, clear, copy
from pixfeed.native.picture import Region
from pixfeed.plan.geometry import (
    BICUBIC,
    CONSTANT,
    EDGE,
    NEAREST,
    corner_pixel,
    filter_of,
    fold,
    scale_and_radius,
    taps,
)
from pixfeed.plan.images import Images
from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.operations.base import MOST_PARAMETERS
from pixfeed.plan.operations.geometry import RESCALE_FILTERS
from pixfeed.plan.projection import (
    X,
    Y,
    footprint,
    invert,
    is_perspective,
    is_traced,
    move_input,
    move_output,
    multiply,
    swap_input,
    swap_output,
)
from pixfeed.plan.requests import (
    DISPLACEMENT,
    FLIP,
    KEEP_OBJECTS,
    NOTHING,
    PROJECTION,
    RESCALE,
    TRANSPOSITION,
    VALUES,
    WINDOW,
    Request,
)
from pixfeed.plan.table import (
    COPY,
    NO_BORDER,
    NO_CONSTANTS,
    PICK,
    RESAMPLE,
    TRANSPOSE,
    WARP,
    Axis,
    Operation,
    Projection,
    Row,
)

_NUDGE = 1e-7  # pixels; a place on the line between two then takes the later, whatever the rounding errors
_PILLOW_STEPS = 65536  # to a pixel, in its nearest warps
_MOST_SKIPPED = 2  # times; a resize that shrinks further without antialiasing reads less by itself than in a warp
_MANY_REQUESTS = 8192  # fusing these takes long enough to let other threads have the GIL
_FILTER_COUNT = len(RESCALE_FILTERS)
_AXIS_WORDS = Axis.dtype.itemsize // 8
_CHAINS = np.array([operation.chains for operation in OPERATIONS])  # by opcode


@helper
def _set_output(axis: Axis, size: int) -> None:
    """Make the axis resize what it sees to `size`, and output all of that in order."""
    axis.scaled = size
    axis.size = size
    axis.offset = 0
    axis.step = 1


@helper
def _open_axis(axis: Axis, size: int) -> None:
    axis.origin = 0
    axis.direction = 1
    axis.length = size
    axis.margin = 0
    _set_output(axis, size)


@routine
def _open(operation: Operation, height: int, width: int) -> int:
    """Make it a COPY of a whole image of this size."""
    operation.opcode = COPY
    operation.mode = 0
    operation.antialias = False
    operation.floors = False
    operation.as_pillow = False
    operation.constants = NO_CONSTANTS
    operation.channels = 0
    operation.run = 1
    operation.fill_number = 0
    operation.bend.field = cast(0, operation.bend.field[0])
    _open_axis(operation.y, height)
    _open_axis(operation.x, width)
    return 0


@helper
def _span(axis: Axis) -> tuple[int, int]:
    """The first and last pixel of the resized input that the output shows."""
    last = axis.offset + axis.step * (axis.size - 1)
    return min(axis.offset, last), max(axis.offset, last)


@helper
def _stays_inside(axis: Axis) -> bool:
    """Whether the output shows no padding."""
    first, last = _span(axis)
    return first >= 0 and last < axis.scaled


@helper
def _rebase(axis: Axis) -> None:
    """Make what the axis outputs into what it sees, so that nothing cropped away can come back."""
    axis.origin += axis.direction * axis.offset
    axis.direction *= axis.step
    axis.length = axis.size
    _set_output(axis, axis.size)


@helper
def _crop(axis: Axis, first: int, size: int) -> None:
    axis.offset += axis.step * first
    axis.size = size


@helper
def _flip(axis: Axis) -> None:
    axis.offset += axis.step * (axis.size - 1)
    axis.step = -axis.step


@helper
def _first_edge(axis: Axis) -> float:
    """Where the output starts, as a continuous position in the resized input."""
    return float(axis.offset + 1 if axis.step < 0 else axis.offset)


@helper
def _last_projection(operation: Operation) -> Projection:
    """The one of a warp's projections that starts from its output."""
    return operation.bend.outer if address(operation.bend.field) else operation.projection


@routine
def _fold_output(operation: Operation, height: int, width: int) -> int:
    """Move a warp's crops and flips, and a resize to this size, from its axes into its matrix."""
    for axis_number in range(2):
        axis = operation.y if axis_number == Y else operation.x
        size = height if axis_number == Y else width
        move_output(_last_projection(operation), axis_number, axis.step * axis.size / size, _first_edge(axis))
        _set_output(axis, size)
    return 0


@helper
def _fold_input(projection: Projection, axis_number: int, axis: Axis, size: int) -> None:
    """Move the resize, crops and flips before a warp from the axis into its matrix."""
    scale = axis.step * axis.length / axis.scaled
    shift = _first_edge(axis) * axis.length / axis.scaled
    move_input(projection, axis_number, scale, shift)
    _set_output(axis, size)


@helper
def _changes_nothing(operation: Operation, request: Request) -> bool:
    """Whether the request is a resize to the size that the image has, or a warp by the identity."""
    if request.height != operation.y.size or request.width != operation.x.size:
        return False
    if request.kind != PROJECTION:
        return request.kind == RESCALE
    is_identity = True
    for element in range(9):
        is_on_diagonal = element % 4 == 0
        is_identity &= request.matrix[element] == is_on_diagonal
    return is_identity


@helper
def _is_warp(request: Request) -> bool:
    return request.kind == PROJECTION or request.kind == DISPLACEMENT


@helper
def _joins_field(operation: Operation, request: Request) -> bool:
    """Whether the two are a warp and a field of displacements, in either order, that can share one fill."""
    if operation.opcode != WARP or not _is_warp(request):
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
        is_pair = _is_warp(request) and operation.opcode == RESAMPLE
        has_border = request.border != NO_BORDER
        floors = bool(operation.floors)
        shrinking = max(operation.y.length / operation.y.scaled, operation.x.length / operation.x.scaled)
        if has_border and shrinking > _MOST_SKIPPED and not operation.antialias:
            return False
    first_mode = operation.mode
    second_mode = request.mode
    if has_border:  # any library's filter will do, but a mask that another library would shift must be shifted
        is_pair &= not floors
        first_mode %= _FILTER_COUNT
        second_mode %= _FILTER_COUNT
    return is_pair and min(first_mode, second_mode) != NEAREST and max(first_mode, second_mode) <= BICUBIC


@helper
def _merges(operation: Operation, request: Request, nearest: int) -> bool:
    """Whether the two may sample the image once between them."""
    stands_alone = request.resamples_alone or request.as_pillow or operation.as_pillow
    return not stands_alone and (_joins_field(operation, request) or _joins_resize(operation, request, nearest))


@helper
def _is_crop(operation: Operation, request: Request) -> bool:
    """Whether the request is a window that lies inside the operation's output."""
    below = operation.y.size - request.top - request.height
    right = operation.x.size - request.left - request.width
    return request.kind == WINDOW and min(request.top, request.left, below, right) >= 0


@helper
def _can_take_over(operation: Operation, request: Request) -> bool:
    """Whether the operation only crops and flips, in ways that the request's own kernel can do as it reads."""
    y = operation.y
    x = operation.x
    only_crops_and_flips = operation.opcode == COPY and _stays_inside(y) and _stays_inside(x)
    flips = min(y.direction * y.step, x.direction * x.step) < 0
    return only_crops_and_flips and not (request.kind == VALUES and flips)


@helper
def _open_next(operations: Pointer[Operation], last: int) -> int:
    """Open an operation on the output of number `last`, and return its number."""
    _open(operations[last + 1], operations[last].y.size, operations[last].x.size)
    return last + 1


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


@helper
def _swap_axes(operation: Operation) -> None:
    y = cast(operation.y, np.int64)
    x = cast(operation.x, np.int64)
    for word in range(_AXIS_WORDS):
        y[word], x[word] = x[word], y[word]


@helper
def _pass_back(before: Axis, axis: Axis) -> None:
    """Give the crops and flips of an axis to the one whose output it reads."""
    _rebase(axis)
    _crop(before, min(axis.origin, axis.origin + axis.direction * (axis.length - 1)), axis.length)
    if axis.direction < 0:
        _flip(before)


@routine
def _undo_transposition(operations: Pointer[Operation], last: int) -> int:
    """Leave only the crops and flips of the open TRANSPOSE. Returns the number of the operation that is then open."""
    operation = operations[last]
    _swap_axes(operation)
    operation.opcode = COPY
    if last == 0 or operations[last - 1].opcode != RESAMPLE:
        return last
    _pass_back(operations[last - 1].y, operation.y)
    _pass_back(operations[last - 1].x, operation.x)
    return last - 1


@helper
def _add_transposition(operations: Pointer[Operation], last: int, request: Request) -> int:
    operation = operations[last]
    if operation.opcode == TRANSPOSE:
        return int(_undo_transposition(operations, last))
    if operation.opcode == WARP:
        _fold_output(operation, operation.y.size, operation.x.size)
        swap_output(_last_projection(operation))
        _set_output(operation.y, request.height)
        _set_output(operation.x, request.width)
        return last
    if not _can_take_over(operation, request):
        last = _open_next(operations, last)
        operation = operations[last]
    _swap_axes(operation)
    operation.opcode = TRANSPOSE
    operation.mode = 0
    operation.constants = NO_CONSTANTS
    return last


@routine
def _open_projection(projection: Projection, operation: Operation, border: int) -> int:
    """Make it the identity, on a picture the size of the operation's output."""
    clear(projection.matrix, 9)
    projection.matrix[0] = projection.matrix[4] = projection.matrix[8] = 1.0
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
def _apply_warp(operation: Operation, request: Request, merges: bool, swaps: bool, nearest: int) -> None:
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
def _join_field(operation: Operation, request: Request, nearest: int) -> int:
    """Add a field of displacements to a warp, or a warp to such a field."""
    _fold_output(operation, operation.y.size, operation.x.size)
    if request.kind == DISPLACEMENT:
        operation.projection.border = max(operation.projection.border, CONSTANT)
        _start_bend(operation, request, request.border)
        return 0

    # Only crops, flips, a resize and a transposition lie between the canvas and this warp.
    outer = operation.bend.outer
    between = operation.bend.whole  # which is not in use yet
    copy(between, outer.matrix, 9)
    _lead_back(outer, operation, request, False, nearest)
    outer.border = max(request.border, CONSTANT)
    if between[0] == 0:
        swap_input(outer)
    for axis_number in range(2):
        row = between + 3 * axis_number
        move_input(outer, axis_number, row[X] + row[Y], row[2])
    _set_output(operation.y, request.height)
    _set_output(operation.x, request.width)
    return 0


@helper
def _apply_resize(operation: Operation, request: Request, merges: bool, nearest: int) -> None:
    if merges:
        operation.projection.resizes = True
        _fold_output(operation, request.height, request.width)
    else:
        operation.opcode = RESAMPLE
        operation.floors = request.floors_masks if nearest else request.floors_images
        _set_output(operation.y, request.height)
        _set_output(operation.x, request.width)


@helper
def _apply_values(operation: Operation, request: Request) -> None:
    operation.opcode = request.opcode
    operation.channels = request.channels
    operation.y.margin = request.top
    operation.x.margin = request.left
    operation.data = request.data
    operation.data_size = request.data_size
    if address(request.values):
        copy(operation.values, request.values, MOST_PARAMETERS)


@routine
def _add(operations: Pointer[Operation], last: int, request: Request, nearest: int) -> int:
    """Apply a request to the open operation, number `last`. Returns the number of the one that is then open."""
    operation = operations[last]
    if request.kind == FLIP:
        if request.top:
            _flip(operation.y)
        if request.left:
            _flip(operation.x)
        return last
    if request.kind == TRANSPOSITION:
        return _add_transposition(operations, last, request)
    if _changes_nothing(operation, request):
        return last
    swaps = operation.opcode == TRANSPOSE and _is_warp(request)
    if swaps:
        last = _undo_transposition(operations, last)
        operation = operations[last]

    merges = _merges(operation, request, nearest)
    if merges:
        operation.mode = max(filter_of(operation), request.mode % _FILTER_COUNT)
        operation.antialias |= request.antialias
    elif not _is_crop(operation, request):
        if not _can_take_over(operation, request):
            last = _open_next(operations, last)
            operation = operations[last]
        _rebase(operation.y)
        _rebase(operation.x)
        operation.mode = request.mode
        operation.antialias = request.antialias
        operation.as_pillow = request.as_pillow
        operation.constants = request.constants

    if request.kind == WINDOW:
        _crop(operation.y, request.top, request.height)
        _crop(operation.x, request.left, request.width)
    elif _is_warp(request):
        if request.fill_number or operation.opcode != WARP:
            operation.constants = request.constants
            operation.fill_number = request.fill_number
        if operation.opcode == WARP:
            _join_field(operation, request, nearest)
        else:
            _apply_warp(operation, request, merges, swaps, nearest)
    elif request.kind == RESCALE:
        _apply_resize(operation, request, merges, nearest)
    else:
        _apply_values(operation, request)
        last = _open_next(operations, last)
    return last


@routine
def _seal(operation: Operation) -> int:
    """Make a warp lead straight from its output to the window of its input that it reads."""
    projection = operation.projection
    operation.opcode = PICK if operation.mode == NEAREST else WARP
    _fold_output(operation, operation.y.size, operation.x.size)
    for axis_number in range(2):
        axis = operation.y if axis_number == Y else operation.x
        if axis.direction < 0:
            move_input(projection, axis_number, -1.0, float(axis.length))
            axis.origin -= axis.length - 1
            axis.direction = 1
    if address(operation.bend.field):  # its shifts go stale below, but only its stretch is ever used
        multiply(operation.bend.whole, projection.matrix, operation.bend.outer.matrix)
    for axis_number in range(2):
        axis = operation.y if axis_number == Y else operation.x
        first, end = footprint(operation, axis_number, axis.length, 0, 0, operation.x.size, operation.y.size)
        move_input(projection, axis_number, 1.0, float(-first))
        axis.origin += first
        axis.length = end - first
    return 0


@helper
def _pixels_read(operation: Operation, axis: Axis) -> tuple[int, int]:
    """The first and last of the pixels that the axis sees that its output is made from, leaving out its margin."""
    first, last = _span(axis)
    if operation.opcode == WARP or operation.opcode == PICK:
        return 0, axis.length - 1
    if operation.opcode == RESAMPLE and operation.floors:
        return corner_pixel(operation, axis, first), corner_pixel(operation, axis, last)
    if operation.opcode == RESAMPLE:
        scale, radius = scale_and_radius(operation, axis)
        return taps(scale, radius, first)[1], taps(scale, radius, last)[2] - 1
    if operation.mode == CONSTANT or operation.mode == EDGE or _stays_inside(axis):
        return min(max(first, 0), axis.length - 1), min(max(last, 0), axis.length - 1)
    lowest = axis.length - 1
    highest = 0
    for place in range(first, last + 1):
        pixel = fold(place, axis.length, operation.mode)
        lowest = min(lowest, pixel)
        highest = max(highest, pixel)
    return lowest, highest


@helper
def _reach(operation: Operation, axis: Axis) -> tuple[int, int]:
    """The range of input pixels that the axis reads. It is never empty."""
    first, last = _pixels_read(operation, axis)
    first = axis.origin + axis.direction * max(first - axis.margin, 0)
    last = axis.origin + axis.direction * min(last + axis.margin, axis.length - 1)
    return min(first, last), max(first, last) + 1


@helper
def _chain(before: Operation, operation: Operation) -> None:
    """Let one pass run both operations, if their type allows it and the second needs no finished input."""
    if _CHAINS[operation.opcode] and before.opcode == operation.opcode and not operation.y.margin:
        before.run = operation.run + 1
        before.channels = max(before.channels, operation.channels)


@helper
def _trim(operations: Pointer[Operation], count: int, nearest: int) -> tuple[int, int, int, int]:
    """Go backwards, cutting each operation's output to what the next reads. Returns what is read of the source."""
    top = left = bottom = right = 0
    for position in range(count - 1, -1, -1):
        operation = operations[position]
        if nearest and (operation.opcode == RESAMPLE or operation.opcode == WARP):
            operation.mode += NEAREST - filter_of(operation)  # which keeps its library's way with ties
            operation.antialias = False
        if operation.opcode == WARP:
            _seal(operation)
        top, bottom = _reach(operation, operation.y)
        left, right = _reach(operation, operation.x)
        down = operation.y  # the axis that runs down its input
        across = operation.x
        if operation.opcode == TRANSPOSE:
            top, left, bottom, right = left, top, right, bottom
            down, across = across, down
        if position > 0:
            before = operations[position - 1]
            _crop(before.y, top, bottom - top)
            _crop(before.x, left, right - left)
            down.origin -= top
            across.origin -= left
            _chain(before, operation)
    return top, left, bottom, right


@brief_routine
def fuse_rows(
    rows: Pointer[Row],
    row_count: int,
    copies: int,
    requests: Pointer[Request],
    request_count: int,
    heights: Ints,
    widths: Ints,
    operations: Pointer[Operation],
    most_operations: int,
    regions: Pointer[Region],
    nearest: int,
) -> int:
    """Fill `rows`, `operations` and `regions`, as `fuse_requests` describes. The sizes are those of the sources."""
    for number in range(row_count):
        row = rows[number]
        row.source = number // copies
        row.slot = number
        row_operations = operations + number * most_operations
        _open(row_operations[0], heights[row.source], widths[row.source])
        last = 0
        for position in range(request_count):
            request = requests[position * row_count + number]
            if request.kind != NOTHING and request.kind != KEEP_OBJECTS:
                last = _add(row_operations, last, request, nearest)
        row.count = last  # the one that is still open comes after the output, and is not run

        top, left, bottom, right = _trim(row_operations, row.count, nearest)
        region = regions[row.source]
        is_first_copy = number % copies == 0
        region.top = top if is_first_copy else min(top, region.top)
        region.left = left if is_first_copy else min(left, region.left)
        region.bottom = bottom if is_first_copy else max(bottom, region.bottom)
        region.right = right if is_first_copy else max(right, region.right)
    return 0


def fuse_requests(
    requests: NDArray[np.void], sources: Images, copies: int, most_operations: int, nearest: bool
) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.void]]:
    """A plan's rows, operations and regions. `requests` is (primitives, rows), and ends with what writes the output.

    With `nearest`, the same operations take the nearest pixel, so that a mask is sampled just where its image is.
    """
    request_count, row_count = requests.shape
    rows = np.empty(row_count, Row.dtype)
    operations = np.empty((row_count, most_operations), Operation.dtype)
    regions = np.empty(len(sources.height), Region.dtype)
    fuse_rows(
        rows,
        row_count,
        copies,
        requests,
        request_count,
        np.ascontiguousarray(sources.height),
        np.ascontiguousarray(sources.width),
        operations,
        most_operations,
        regions,
        nearest,
        is_long=requests.size >= _MANY_REQUESTS,
    )
    return rows, operations, regions
