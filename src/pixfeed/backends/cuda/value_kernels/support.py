"""What the kernels here share: finding an operation's parameters, data and pixels, as its task gives them."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    COUNT,
    OFFSET,
    ORIGIN,
    SOURCE,
    TABLE,
    TARGET,
    X,
    Y,
    floats_at,
    int32_field,
    picture,
    places,
    words,
    words_at,
)
from pixfeed.plan.operations.base import OperationType
from pixfeed.plan.table import Operation

OPERATION_MODE, OPERATION_AS_PILLOW, OPERATION_WORDS = words(Operation, "mode", "as_pillow")
OPERATION_VALUES, OPERATION_FLOATS = words(Operation, "values", size=4)


def parameter(operation: OperationType, name: str) -> Any:
    """A constant that says where a parameter is among those that `parameters_of` points at."""
    return tl.constexpr(getattr(operation.positions(), name))


@triton.jit
def parameters_of(task: tl.tensor) -> Any:
    """A pointer to the operation's parameters."""
    return floats_at(task, TABLE) + OPERATION_VALUES


@triton.jit
def mode_of(task: tl.tensor) -> Any:
    return int32_field(words_at(tl.load(task + TABLE)), OPERATION_MODE)


@triton.jit
def is_as_pillow(task: tl.tensor) -> Any:
    """Whether the operation has Pillow's arithmetic."""
    return int32_field(words_at(tl.load(task + TABLE)), OPERATION_AS_PILLOW) != 0


@triton.jit
def data_of(task: tl.tensor) -> Any:
    """A pointer to the operation's data, such as its table or its weights."""
    return floats_at(task, TABLE) + int32_field(task, COUNT) * OPERATION_FLOATS


@triton.jit
def plane_pitch_of(task: tl.tensor, field: tl.tensor, TYPE: tl.constexpr) -> Any:
    """The elements from one channel to the next, in the task's SOURCE or TARGET."""
    return picture(task, field, TYPE)[3]


@triton.jit
def seen_picture(task: tl.tensor, TYPE: tl.constexpr) -> Any:
    """The source as `picture` gives it, but from the first pixel that the operation sees."""
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, TYPE)
    corner = pixels + int32_field(task, Y + ORIGIN) * row_pitch + int32_field(task, X + ORIGIN) * pixel_pitch
    return corner, row_pitch, pixel_pitch, plane_pitch


@triton.jit
def pixel_block(task: tl.tensor, start: tl.tensor, TYPE: tl.constexpr, BLOCK: tl.constexpr) -> Any:
    """Five things about the `BLOCK` output pixels from number `start` on.

    They are where their first channels are read and written, their rows and columns in what the operation sees, and
    which of them are live, since the last block may reach past the output's end.
    """
    y, x, live = places(task, start, BLOCK)
    corner, row_pitch, pixel_pitch, _ = seen_picture(task, TYPE)
    out_corner, out_row_pitch, out_pixel_pitch, _ = picture(task, TARGET, TYPE)
    row = y + int32_field(task, Y + OFFSET)
    column = x + int32_field(task, X + OFFSET)
    pixels = corner + row * row_pitch + column * pixel_pitch
    out = out_corner + y * out_row_pitch + x * out_pixel_pitch
    return pixels, out, row, column, live
