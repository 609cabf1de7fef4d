"""Crop, flip and resize an operation by its axes, which costs nothing when it runs. `table.py` explains an axis."""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import cast
from pixfeed.plan.table import COPY, NO_CONSTANTS, Axis, Operation

_AXIS_WORDS = Axis.dtype.itemsize // 8


@helper
def set_output(axis: Axis, size: int) -> None:
    """Make the axis resize what it sees to `size`, and output all of that in order."""
    axis.scaled = size
    axis.size = size
    axis.offset = 0
    axis.step = 1


@helper
def open_axis(axis: Axis, size: int) -> None:
    """Make the axis see the first `size` pixels, and output them as they are."""
    axis.origin = 0
    axis.direction = 1
    axis.length = size
    axis.margin = 0
    set_output(axis, size)


@routine
def open_copy(operation: Operation, height: int, width: int) -> int:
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
    open_axis(operation.y, height)
    open_axis(operation.x, width)
    return 0


@helper
def shown_span(axis: Axis) -> tuple[int, int]:
    """The first and last pixel of the resized input that the output shows."""
    last = axis.offset + axis.step * (axis.size - 1)
    return min(axis.offset, last), max(axis.offset, last)


@helper
def stays_inside(axis: Axis) -> bool:
    """Whether the output shows no padding."""
    first, last = shown_span(axis)
    return first >= 0 and last < axis.scaled


@helper
def rebase(axis: Axis) -> None:
    """Make what the axis outputs into what it sees, so that nothing cropped away can come back."""
    axis.origin += axis.direction * axis.offset
    axis.direction *= axis.step
    axis.length = axis.size
    set_output(axis, axis.size)


@helper
def crop_axis(axis: Axis, first: int, size: int) -> None:
    axis.offset += axis.step * first
    axis.size = size


@helper
def flip_axis(axis: Axis) -> None:
    axis.offset += axis.step * (axis.size - 1)
    axis.step = -axis.step


@helper
def first_edge(axis: Axis) -> float:
    """Where the output starts, as a continuous position in the resized input."""
    return float(axis.offset + 1 if axis.step < 0 else axis.offset)


@helper
def swap_axes(operation: Operation) -> None:
    y = cast(operation.y, np.int64)
    x = cast(operation.x, np.int64)
    for word in range(_AXIS_WORDS):
        y[word], x[word] = x[word], y[word]


@helper
def pass_back(before: Axis, axis: Axis) -> None:
    """Give the crops and flips of an axis to the one whose output it reads."""
    rebase(axis)
    crop_axis(before, min(axis.origin, axis.origin + axis.direction * (axis.length - 1)), axis.length)
    if axis.direction < 0:
        flip_axis(before)
