"""Fuse each row's requests into few operations, and cut each operation down to the pixels that are used.

Crops and flips only change an operation's axes, so they cost nothing. A resize or a padding needs its input as plain
pixels: it joins the operation before it only if that is just crops and flips. Two resizes therefore never merge. A
warp also takes in one resize, before or after it, and a field of displacements takes in a warp on each side. Those are
the only fusions that change pixels. A transposition is an operation of its own, unless a warp is next to it.

While a row is being fused, its last operation is "open": later requests may still change it. `axes.py` and
`warp_fusion.py` make those changes, and `trimming.py` cuts the finished row down.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Ints, Pointer, address, copy
from pixfeed.native.picture import Region
from pixfeed.plan.axes import crop_axis, flip_axis, open_copy, pass_back, rebase, set_output, stays_inside, swap_axes
from pixfeed.plan.geometry import filter_in
from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import MOST_PARAMETERS
from pixfeed.plan.projection import MATRIX_SIZE, swap_output
from pixfeed.plan.requests import (
    FLIP,
    PROJECTION,
    RESCALE,
    TRANSPOSITION,
    VALUES,
    WINDOW,
    Request,
    is_warp,
    touches_no_pixel,
)
from pixfeed.plan.table import COPY, NO_CONSTANTS, RESAMPLE, TRANSPOSE, WARP, Operation, Row
from pixfeed.plan.trimming import trim
from pixfeed.plan.warp_fusion import can_merge, fold_output, join_field, last_projection, start_warp
from pixfeed.system.pool import TABLES

_Table: TypeAlias = NDArray[np.void]  # an inner function's annotations are evaluated at every call, and this is slow

_MANY_OPERATIONS = 4096
_SAMPLED_ROWS = 128
_MANY_REQUESTS = 8192  # fusing these takes long enough to let other threads have the GIL


@helper
def _changes_nothing(operation: Operation, request: Request) -> bool:
    """Whether the request is a resize to the size that the image has, or a warp by the identity."""
    if request.height != operation.y.size or request.width != operation.x.size:
        return False
    if request.kind != PROJECTION:
        return request.kind == RESCALE
    is_identity = True
    for element in range(MATRIX_SIZE):
        is_on_diagonal = element % 4 == 0
        is_identity &= request.matrix[element] == is_on_diagonal
    return is_identity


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
    only_crops_and_flips = operation.opcode == COPY and stays_inside(y) and stays_inside(x)
    flips = min(y.direction * y.step, x.direction * x.step) < 0
    return only_crops_and_flips and not (request.kind == VALUES and flips)


@helper
def _open_next(operations: Pointer[Operation], last: int) -> int:
    """Open an operation on the output of number `last`, and return its number."""
    open_copy(operations[last + 1], operations[last].y.size, operations[last].x.size)
    return last + 1


@routine
def _undo_transposition(operations: Pointer[Operation], last: int) -> int:
    """Leave only the crops and flips of the open TRANSPOSE. Returns the number of the operation that is then open."""
    operation = operations[last]
    swap_axes(operation)
    operation.opcode = COPY
    if last == 0 or operations[last - 1].opcode != RESAMPLE:
        return last
    pass_back(operations[last - 1].y, operation.y)
    pass_back(operations[last - 1].x, operation.x)
    return last - 1


@helper
def _add_transposition(operations: Pointer[Operation], last: int, request: Request) -> int:
    operation = operations[last]
    if operation.opcode == TRANSPOSE:
        return int(_undo_transposition(operations, last))
    if operation.opcode == WARP:
        fold_output(operation, operation.y.size, operation.x.size)
        swap_output(last_projection(operation))
        set_output(operation.y, request.height)
        set_output(operation.x, request.width)
        return last
    if not _can_take_over(operation, request):
        last = _open_next(operations, last)
        operation = operations[last]
    swap_axes(operation)
    operation.opcode = TRANSPOSE
    operation.mode = 0
    operation.constants = NO_CONSTANTS
    return last


@helper
def _apply_resize(operation: Operation, request: Request, merges: bool, nearest: int) -> None:
    if merges:
        operation.projection.resizes = True
        fold_output(operation, request.height, request.width)
    else:
        operation.opcode = RESAMPLE
        operation.floors = request.floors_masks if nearest else request.floors_images
        set_output(operation.y, request.height)
        set_output(operation.x, request.width)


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
            flip_axis(operation.y)
        if request.left:
            flip_axis(operation.x)
        return last
    if request.kind == TRANSPOSITION:
        return _add_transposition(operations, last, request)
    if _changes_nothing(operation, request):
        return last
    swaps = operation.opcode == TRANSPOSE and is_warp(request)
    if swaps:
        last = _undo_transposition(operations, last)
        operation = operations[last]

    merges = can_merge(operation, request, nearest)
    if merges:
        operation.mode = max(filter_in(operation.mode), filter_in(request.mode))
        operation.antialias |= request.antialias
    elif not _is_crop(operation, request):
        if not _can_take_over(operation, request):
            last = _open_next(operations, last)
            operation = operations[last]
        rebase(operation.y)
        rebase(operation.x)
        operation.mode = request.mode
        operation.antialias = request.antialias
        operation.as_pillow = request.as_pillow
        operation.constants = request.constants

    if request.kind == WINDOW:
        crop_axis(operation.y, request.top, request.height)
        crop_axis(operation.x, request.left, request.width)
    elif is_warp(request):
        if request.fill_number or operation.opcode != WARP:
            operation.constants = request.constants
            operation.fill_number = request.fill_number
        if operation.opcode == WARP:
            join_field(operation, request, nearest)
        else:
            start_warp(operation, request, merges, swaps, nearest)
    elif request.kind == RESCALE:
        _apply_resize(operation, request, merges, nearest)
    else:
        _apply_values(operation, request)
        last = _open_next(operations, last)
    return last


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
        open_copy(row_operations[0], heights[row.source], widths[row.source])
        last = 0
        for position in range(request_count):
            request = requests[position * row_count + number]
            if not touches_no_pixel(request.kind):
                last = _add(row_operations, last, request, nearest)
        row.count = last  # the one that is still open comes after the output, and is not run

        top, left, bottom, right = trim(row_operations, row.count, nearest)
        region = regions[row.source]
        is_first_copy = number % copies == 0
        region.top = top if is_first_copy else min(top, region.top)
        region.left = left if is_first_copy else min(left, region.left)
        region.bottom = bottom if is_first_copy else max(bottom, region.bottom)
        region.right = right if is_first_copy else max(right, region.right)
    return 0


def fuse_requests(
    requests: _Table, sources: Images, copies: int, most_operations: int, nearest: bool
) -> tuple[_Table, _Table, _Table]:
    """A plan's rows, operations and regions. `requests` is (primitives, rows), and ends with what writes the output.

    With `nearest`, the same operations take the nearest pixel, so that a mask is sampled just where its image is.
    """
    request_count, row_count = requests.shape
    rows = np.empty(row_count, Row.dtype)
    regions = np.empty(len(sources.height), Region.dtype)
    sizes = np.ascontiguousarray(sources.height), np.ascontiguousarray(sources.width)

    def fused(some: _Table, stride: int) -> _Table:
        """Fuse the first rows, so many operations apart. A row that needs more is spoilt, but its count is right."""
        count = some.shape[1]
        operations = TABLES.empty((count * stride + most_operations,), Operation.dtype)
        is_long = some.size >= _MANY_REQUESTS
        fuse_rows(
            rows, count, copies, some, request_count, *sizes, operations, stride, regions, nearest, is_long=is_long
        )
        return operations[: count * stride].reshape(count, stride)

    if row_count * most_operations < _MANY_OPERATIONS:
        return rows, fused(requests, most_operations), regions

    # Rows have far fewer operations than they might, and fresh memory is slow. So guess how many from the first rows.
    fused(np.ascontiguousarray(requests[:, :_SAMPLED_ROWS]), 0)
    guess = int(rows["count"][:_SAMPLED_ROWS].max())
    operations = fused(requests, guess)
    longest = int(rows["count"].max())
    return rows, operations if longest <= guess else fused(requests, longest), regions
