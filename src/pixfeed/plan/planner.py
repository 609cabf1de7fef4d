"""Fuse each row's primitives into few operations, and cut each operation down to the pixels that are used.

Crops and flips only change an operation's axes, so they cost nothing. A resize or a padding needs its input as plain
pixels: it joins the operation before it only if that is just crops and flips. Two resizes therefore never merge, and
the result is exactly that of running the steps one by one.
"""

from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Ints, Pointer, Struct
from pixfeed.native.picture import Region
from pixfeed.plan.geometry import fold, taps
from pixfeed.plan.table import CONVERT, COPY, MEASURE, RESAMPLE, Axis, Operation, Row

NOTHING, WINDOW, FLIP, RESCALE, CONVERSION, MEASUREMENT = range(6)


class Request(Struct):
    """One primitive for one row."""

    kind: int
    mode: int  # these three as in Operation
    antialias: int
    constants: int
    top: int  # for FLIP, whether to flip that axis
    left: int
    height: int
    width: int


@helper
def _restart(axis: Axis, size: int) -> None:
    axis.length, axis.scaled, axis.size, axis.offset, axis.step = size, size, size, 0, 1


@routine
def _open(operation: Operation, height: int, width: int) -> int:
    operation.opcode, operation.mode, operation.antialias, operation.constants = COPY, 0, 0, -1
    operation.y.origin, operation.y.direction, operation.x.origin, operation.x.direction = 0, 1, 0, 1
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


@routine
def _add(operations: Pointer[Operation], last: int, request: Request) -> int:
    """Apply a request to the open operation, number `last`. Returns the number of the one that is then open."""
    y, x = operations[last].y, operations[last].x
    if request.kind == FLIP:
        if request.top:
            _flip(y)
        if request.left:
            _flip(x)
        return last
    if request.kind == RESCALE and request.height == y.size and request.width == x.size:
        return last
    room_below, room_right = y.size - request.top - request.height, x.size - request.left - request.width
    if request.kind != WINDOW or min(request.top, request.left, room_below, room_right) < 0:
        joins = operations[last].opcode == COPY and _stays_inside(y) and _stays_inside(x)
        if not joins or (request.kind >= CONVERSION and min(y.direction * y.step, x.direction * x.step) < 0):
            last += 1
            _open(operations[last], y.size, x.size)
        operation = operations[last]
        y, x = operation.y, operation.x
        _rebase(y)
        _rebase(x)
        operation.mode, operation.antialias, operation.constants = request.mode, request.antialias, request.constants
    if request.kind == WINDOW:
        _crop(y, request.top, request.height)
        _crop(x, request.left, request.width)
    elif request.kind == RESCALE:
        operations[last].opcode = RESAMPLE
        y.scaled, y.size, x.scaled, x.size = request.height, request.height, request.width, request.width
    else:
        operations[last].opcode = CONVERT if request.kind == CONVERSION else MEASURE
        last += 1
        _open(operations[last], y.size, x.size)
    return last


@helper
def _reach(operation: Operation, axis: Axis) -> tuple[int, int]:
    """The range of input pixels that the axis reads. It is never empty."""
    first, last = _span(axis)
    if operation.opcode == RESAMPLE:
        first, last = taps(operation, axis, first)[1], taps(operation, axis, last)[2] - 1
    elif not _stays_inside(axis):
        places, first, last = range(first, last + 1), axis.length - 1, 0
        for place in places:
            pixel = fold(place, axis.length, operation.mode)
            if pixel >= 0:
                first, last = min(first, pixel), max(last, pixel)
        first = min(first, last)
    first = axis.origin + axis.direction * max(first, 0)
    last = axis.origin + axis.direction * min(last, axis.length - 1)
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
) -> int:
    """Fill `operations` and `regions`. `requests` is (primitives, rows), and ends with a conversion for every row."""
    for number in range(row_count):
        row, own = rows[number], operations + number * most_operations
        _open(own[0], heights[row.source], widths[row.source])
        count = 0
        for position in range(request_count):
            request = requests[position * row_count + number]
            if request.kind != NOTHING:
                count = _add(own, count, request)
        row.count = count
        top = left = bottom = right = 0
        for position in range(count - 1, -1, -1):
            operation = own[position]
            top, bottom = _reach(operation, operation.y)
            left, right = _reach(operation, operation.x)
            if position:
                _crop(own[position - 1].y, top, bottom - top)
                _crop(own[position - 1].x, left, right - left)
                operation.y.origin -= top
                operation.x.origin -= left
        region = regions[row.source]
        if number and rows[number - 1].source == row.source:
            top, left = min(top, region.top), min(left, region.left)
            bottom, right = max(bottom, region.bottom), max(right, region.right)
        region.top, region.left, region.bottom, region.right = top, left, bottom, right
    return 0
