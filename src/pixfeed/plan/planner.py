"""Fuse each row's primitives into few operations, and cut each operation down to the pixels that are used.

Crops and flips only change an operation's axes, so they cost nothing. A resize or a padding needs its input as plain
pixels: it joins the operation before it only if that is just crops and flips. Two resizes therefore never merge. A
warp also takes in one resize, before or after it, which is the only fusion that changes pixels.
"""

from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Doubles, Floats, Ints, Pointer, Struct, address, copy
from pixfeed.native.picture import Region
from pixfeed.plan.geometry import CONSTANT, EDGE, NEAREST, corner_pixel, fold, scale_and_radius, taps
from pixfeed.plan.projection import footprint, invert, move_input, move_output
from pixfeed.plan.table import COPY, PICK, RESAMPLE, TONE, VALUE_COUNT, WARP, Axis, Operation, Projection, Row

NOTHING, WINDOW, FLIP, RESCALE, PROJECTION, VALUES, SIEVE = range(7)  # the last drops objects, and no pixel
_NUDGE = 1e-7  # pixels; a place on the line between two then takes the later, whatever the rounding errors


class Request(Struct):
    """One primitive for one row."""

    kind: int
    opcode: int  # for VALUES, which works on each pixel in its place
    mode: int  # these three as in Operation
    antialias: int
    constants: int
    top: int  # for FLIP, whether to flip that axis; for VALUES, its margin
    left: int
    height: int
    width: int
    matrix: Doubles
    values: Floats
    channels: int
    by_centres: int
    floors_images: int  # these three as in Conventions
    floors_masks: int
    resamples_alone: int


@helper
def _restart(axis: Axis, size: int) -> None:
    axis.length, axis.scaled, axis.size, axis.offset, axis.step = size, size, size, 0, 1


@routine
def _open(operation: Operation, height: int, width: int) -> int:
    operation.opcode, operation.mode, operation.antialias, operation.constants = COPY, 0, 0, -1
    operation.y.origin, operation.y.direction, operation.x.origin, operation.x.direction = 0, 1, 0, 1
    operation.channels, operation.run, operation.y.margin, operation.x.margin = 0, 1, 0, 0
    operation.floors = False
    _restart(operation.y, height)
    _restart(operation.x, width)
    return 0


@helper
def _span(axis: Axis) -> tuple[int, int]:
    """The first and last pixel of the resized input that the output shows."""
    last = axis.offset + axis.step * (axis.size - 1)
    return min(axis.offset, last), max(axis.offset, last)


@helper
def _stays_inside(axis: Axis) -> bool:
    first, last = _span(axis)
    return first >= 0 and last < axis.scaled


@helper
def _rebase(axis: Axis) -> None:
    """Make what the axis outputs into what it sees, so that nothing cropped away can come back."""
    axis.origin += axis.direction * axis.offset
    axis.direction *= axis.step
    _restart(axis, axis.size)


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
    return float(axis.offset + (axis.step < 0))


@helper
def _fold_output(projection: Projection, number: int, axis: Axis, size: int) -> None:
    """Move a warp's crops and flips, and a resize to `size`, from its axis into its matrix."""
    move_output(projection, number, axis.step * axis.size / size, _first_edge(axis))
    axis.scaled, axis.size, axis.offset, axis.step = size, size, 0, 1


@helper
def _fold_input(projection: Projection, number: int, axis: Axis, size: int) -> None:
    """Move the resize, crops and flips before a warp from the axis into its matrix."""
    projection.low[number], projection.high[number] = 0, axis.size
    move_input(projection, number, axis.step * axis.length / axis.scaled, _first_edge(axis) * axis.length / axis.scaled)
    axis.scaled, axis.size, axis.offset, axis.step = size, size, 0, 1


@helper
def _changes_nothing(request: Request, y: Axis, x: Axis) -> bool:
    if request.height != y.size or request.width != x.size:
        return False
    same = request.kind == RESCALE or request.kind == PROJECTION
    for element in range(9 if request.kind == PROJECTION else 0):
        same &= request.matrix[element] == (element & 3 == 0)
    return same


@helper
def _merges(operation: Operation, request: Request) -> bool:
    if request.kind == RESCALE:
        pair = operation.opcode == WARP and not operation.projection.resizes
    else:
        pair = request.kind == PROJECTION and operation.opcode == RESAMPLE
    return pair and min(operation.mode, request.mode) != NEAREST and not request.resamples_alone


@routine
def _add(operations: Pointer[Operation], last: int, request: Request, nearest: int) -> int:
    """Apply a request to the open operation, number `last`. Returns the number of the one that is then open."""
    operation = operations[last]
    y, x = operation.y, operation.x
    if request.kind == FLIP:
        if request.top:
            _flip(y)
        if request.left:
            _flip(x)
        return last
    if _changes_nothing(request, y, x):
        return last
    room_below, room_right = y.size - request.top - request.height, x.size - request.left - request.width
    merges = _merges(operation, request)
    if merges:
        operation.mode, operation.antialias = max(operation.mode, request.mode), operation.antialias | request.antialias
    elif request.kind != WINDOW or min(request.top, request.left, room_below, room_right) < 0:
        joins = operation.opcode == COPY and _stays_inside(y) and _stays_inside(x)
        if not joins or (request.kind == VALUES and min(y.direction * y.step, x.direction * x.step) < 0):
            last += 1
            _open(operations[last], y.size, x.size)
        operation = operations[last]
        y, x = operation.y, operation.x
        _rebase(y)
        _rebase(x)
        operation.mode, operation.antialias, operation.constants = request.mode, request.antialias, request.constants
    projection = operation.projection
    if request.kind == WINDOW:
        _crop(y, request.top, request.height)
        _crop(x, request.left, request.width)
    elif request.kind == PROJECTION:
        operation.opcode, operation.constants, projection.resizes = WARP, request.constants, merges
        invert(projection.matrix, request.matrix)
        for element in range(6 if nearest or request.mode == NEAREST else 0):
            projection.matrix[element] += _NUDGE * projection.matrix[6 + element % 3]
        _fold_input(projection, 0, x, request.width)
        _fold_input(projection, 1, y, request.height)
    elif request.kind == RESCALE and merges:
        projection.resizes = True
        _fold_output(projection, 0, x, request.width)
        _fold_output(projection, 1, y, request.height)
    elif request.kind == RESCALE:
        operation.opcode = RESAMPLE
        operation.floors = request.floors_masks if nearest else request.floors_images
        y.scaled, y.size, x.scaled, x.size = request.height, request.height, request.width, request.width
    else:
        operation.opcode, operation.channels, y.margin, x.margin = (
            request.opcode,
            request.channels,
            request.top,
            request.left,
        )
        if address(request.values):
            copy(operation.values, request.values, VALUE_COUNT)
        last += 1
        _open(operations[last], y.size, x.size)
    return last


@routine
def _seal(operation: Operation) -> int:
    """Make a warp lead straight from its output to the window of its input that it reads."""
    projection, y, x = operation.projection, operation.y, operation.x
    operation.opcode = PICK if operation.mode == NEAREST else WARP
    for number in range(2):
        axis = y if number else x
        _fold_output(projection, number, axis, axis.size)
        if axis.direction < 0:
            move_input(projection, number, -1.0, float(axis.length))
            axis.origin, axis.direction = axis.origin - axis.length + 1, 1
    for number in range(2):
        axis = y if number else x
        first, end = footprint(operation, number, axis.length, 0, 0, x.size, y.size)
        move_input(projection, number, 1.0, float(-first))
        axis.origin, axis.length = axis.origin + first, end - first
    return 0


@helper
def _reach(operation: Operation, axis: Axis) -> tuple[int, int]:
    """The range of input pixels that the axis reads. It is never empty."""
    first, last = _span(axis)
    if operation.opcode == WARP or operation.opcode == PICK:
        first, last = 0, axis.length - 1
    elif operation.opcode == RESAMPLE and operation.floors:
        first, last = corner_pixel(axis, first), corner_pixel(axis, last)
    elif operation.opcode == RESAMPLE:
        scale, radius = scale_and_radius(operation, axis)
        first, last = taps(scale, radius, first)[1], taps(scale, radius, last)[2] - 1
    elif operation.mode == CONSTANT or operation.mode == EDGE or _stays_inside(axis):
        first, last = min(max(first, 0), axis.length - 1), min(max(last, 0), axis.length - 1)
    else:
        places, first, last = range(first, last + 1), axis.length - 1, 0
        for place in places:
            pixel = fold(place, axis.length, operation.mode)
            first, last = min(first, pixel), max(last, pixel)
    first = axis.origin + axis.direction * max(first - axis.margin, 0)
    last = axis.origin + axis.direction * min(last + axis.margin, axis.length - 1)
    return min(first, last), max(first, last) + 1


@brief_routine
def fuse(
    rows: Pointer[Row],
    row_count: int,
    requests: Pointer[Request],
    request_count: int,
    heights: Ints,
    widths: Ints,
    operations: Pointer[Operation],
    most_operations: int,
    regions: Pointer[Region],
    nearest: int,
) -> int:
    """Fill `operations` and `regions`. `requests` is (primitives, rows), and ends with a conversion for every row.

    With `nearest`, the same operations take the nearest pixel, so that a mask is sampled just where its image is.
    """
    for number in range(row_count):
        row, own = rows[number], operations + number * most_operations
        _open(own[0], heights[row.source], widths[row.source])
        count = 0
        for position in range(request_count):
            request = requests[position * row_count + number]
            if request.kind != NOTHING and request.kind != SIEVE:
                count = _add(own, count, request, nearest)
        row.count = count
        top = left = bottom = right = 0
        for position in range(count - 1, -1, -1):
            operation = own[position]
            if nearest and (operation.opcode == RESAMPLE or operation.opcode == WARP):
                operation.mode, operation.antialias = NEAREST, False
            if operation.opcode == WARP:
                _seal(operation)
            top, bottom = _reach(operation, operation.y)
            left, right = _reach(operation, operation.x)
            if position:
                _crop(own[position - 1].y, top, bottom - top)
                _crop(own[position - 1].x, left, right - left)
                operation.y.origin -= top
                operation.x.origin -= left
                before = own[position - 1]
                if operation.opcode == TONE and before.opcode == TONE and not operation.y.margin:
                    before.run, before.channels = operation.run + 1, max(before.channels, operation.channels)
        region = regions[row.source]
        if number and rows[number - 1].source == row.source:
            top, left = min(top, region.top), min(left, region.left)
            bottom, right = max(bottom, region.bottom), max(right, region.right)
        region.top, region.left, region.bottom, region.right = top, left, bottom, right
    return 0
