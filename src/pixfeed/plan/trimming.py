"""Walk a row's operations backwards, cutting each down to what the next one reads. That leaves the window to decode."""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, address
from pixfeed.plan.axes import crop_axis, shown_span, stays_inside
from pixfeed.plan.geometry import CONSTANT, EDGE, NEAREST, corner_pixel, filter_of, fold, scale_and_radius, taps
from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.projection import Y, footprint, move_input, multiply
from pixfeed.plan.table import PICK, RESAMPLE, TRANSPOSE, WARP, Axis, Operation
from pixfeed.plan.warp_fusion import fold_output

_CHAINS = np.array([operation.chains for operation in OPERATIONS])  # by opcode


@routine
def _seal(operation: Operation) -> int:
    """Make a warp lead straight from its output to the window of its input that it reads."""
    projection = operation.projection
    operation.opcode = PICK if operation.mode == NEAREST else WARP
    fold_output(operation, operation.y.size, operation.x.size)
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
    first, last = shown_span(axis)
    if operation.opcode == WARP or operation.opcode == PICK:
        return 0, axis.length - 1
    if operation.opcode == RESAMPLE and operation.floors:
        return corner_pixel(operation, axis, first), corner_pixel(operation, axis, last)
    if operation.opcode == RESAMPLE:
        scale, radius = scale_and_radius(operation, axis)
        return taps(scale, radius, first)[1], taps(scale, radius, last)[2] - 1
    if operation.mode == CONSTANT or operation.mode == EDGE or stays_inside(axis):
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
def trim(operations: Pointer[Operation], count: int, nearest: int) -> tuple[int, int, int, int]:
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
            crop_axis(before.y, top, bottom - top)
            crop_axis(before.x, left, right - left)
            down.origin -= top
            across.origin -= left
            _chain(before, operation)
    return top, left, bottom, right
