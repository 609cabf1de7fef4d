"""Fuse and run one image's requests in a single native call, from one NumPy array into another.

A `CpuBackend` takes longer to make than a small image takes to run. Here a thread keeps the tables for one image, and
the kernel fills them, so Python only says which requests and which arrays.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.chunks import run_chunk
from pixfeed.backends.cpu.convert import dtype_size
from pixfeed.backends.cpu.interpreter import Workspace
from pixfeed.backends.cpu.kernels import kernel_addresses
from pixfeed.backends.cpu.ranges import first_outside
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Ints, Pointer, Struct, address, assign, cast, copy, itemsize
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.plan.draft import Requested
from pixfeed.plan.planner import fuse_rows
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.requests import Request
from pixfeed.plan.table import NO_CONSTANTS, Row
from pixfeed.support.addresses import ARRAY_DATA, address_of
from pixfeed.system.buffer import Buffer, reserve
from pixfeed.system.thread_local import ThreadStruct

_LARGE = 1 << 22  # values; a thread may have scratch memory to give back after so many


class _ArrayObject(Struct):
    """The start of a NumPy array object. Asking one for all this in Python would take longer than a small image."""

    header: Annotated[Bytes, ARRAY_DATA]
    data: Bytes
    axes: np.int32
    shape: Ints
    strides: Ints


class _Table(Struct):
    """What a `RequestTable` holds."""

    requests: Pointer[Request]  # (primitives, rows)
    primitives: int
    rows: int
    copies: int  # of those rows, for each image
    constants: Floats
    constant_count: int
    most_operations: int
    kernels: Ints
    source_dtype: int
    out_dtype: int
    nearest: int


class _Tables(Struct):
    """A thread's plan for one row, and its memory."""

    workspace: Workspace
    plan: Annotated[Pointer[BoundPlan], 1]
    image: Annotated[Pointer[Input], 1]
    row: Annotated[Pointer[Row], 1]
    region: Annotated[Pointer[Region], 1]
    target: Annotated[Pointer[Picture], 1]
    requests: Buffer
    constants: Buffer
    operations: Buffer


_tables = ThreadStruct(_Tables)
_IMAGE_OFFSET = _Tables.dtype.fields["image"][1]  # type: ignore[index]


@helper
def _lay_out(picture: Picture, array: _ArrayObject, first_axis: int, size: int) -> None:
    """Make it describe an array that is (H, W) or (H, W, C) from this axis on, and has elements of this size."""
    picture.data = array.data
    picture.channels = array.shape[first_axis + 2] if array.axes > 2 else 1
    picture.row_pitch = array.strides[first_axis] // size
    picture.pixel_pitch = array.strides[first_axis + 1] // size
    picture.plane_pitch = array.strides[first_axis + 2] // size if picture.channels > 1 else 1


@helper
def _is_dense(array: _ArrayObject, channels: int, size: int) -> bool:
    """Whether kernels can read an (H, W) or (H, W, C) array in place, as `locations.is_dense` says in Python."""
    pixel_stride = array.strides[1]
    channel_stride = array.strides[2] if channels > 1 else size
    is_aligned = (address(array.data) | array.strides[0] | channel_stride) % size == 0
    is_interleaved = channel_stride == size and pixel_stride == channels * size
    return bool(is_aligned and (is_interleaved or pixel_stride == size))


@helper
def _take_row(requests: Pointer[Request], table: _Table, row: int, first_constant: int) -> None:
    """Copy a row's requests, for a plan in which the table's constants start at `first_constant`."""
    for position in range(table.primitives):
        request = requests[position]
        assign(request, table.requests[position * table.rows + row])
        if request.constants != NO_CONSTANTS:
            request.constants += first_constant


@routine
def _run(
    tables: _Tables, head: _Table, head_row: int, tail: _Table, tail_row: int, source: _ArrayObject, out: _ArrayObject
) -> int:
    """Returns DONE, NO_MEMORY, or FOREIGN for a source that must be copied first."""
    plan = tables.plan[0]
    image = tables.image[0]
    image.header.height = source.shape[0]
    image.header.width = source.shape[1]
    image.result.status = DONE
    source_size = dtype_size(tail.source_dtype)
    _lay_out(image.picture, source, 0, source_size)
    if not _is_dense(source, image.picture.channels, source_size):
        return FOREIGN
    request_count = head.primitives + tail.primitives
    most_operations = head.most_operations + tail.most_operations
    if not (
        reserve(tables.requests, request_count * itemsize(tail.requests))
        and reserve(tables.constants, (head.constant_count + tail.constant_count) * itemsize(tail.constants))
        and reserve(tables.operations, most_operations * itemsize(plan.operations))
    ):
        return NO_MEMORY

    plan.rows = tables.row
    plan.operations = cast(tables.operations.data, plan.operations[0])
    plan.regions = tables.region
    plan.constants = cast(tables.constants.data, np.float32)
    plan.inputs = tables.image
    plan.targets = tables.target
    plan.most_operations = most_operations
    plan.copies = 1
    plan.input_dtype = tail.source_dtype
    plan.kernels = tail.kernels
    copy(plan.constants, head.constants, head.constant_count)
    copy(plan.constants + head.constant_count, tail.constants, tail.constant_count)
    requests = cast(tables.requests.data, tail.requests[0])
    _take_row(requests, head, head_row, 0)

    target = tables.target[0]
    _lay_out(target, out, max(int(out.axes) - 3, 0), dtype_size(tail.out_dtype))
    heights = source.shape
    widths = source.shape + 1
    for row in range(tail_row * tail.copies, (tail_row + 1) * tail.copies):
        _take_row(requests + head.primitives, tail, row, head.constant_count)
        fuse_rows(
            plan.rows, 1, 1, requests, request_count, heights, widths, plan.operations, 0, plan.regions, tail.nearest
        )
        if run_chunk(tables.plan, 1, tables.workspace, 0, 1):
            return NO_MEMORY
        target.data += out.strides[0]
    return DONE


_linked_kernels: dict[frozenset[tuple[int, str]], int] = {}


def _kernel_table(requested: Requested) -> int:
    """Return the address of a table that has the requests' kernels."""
    kernels = frozenset(requested.kernels)
    if kernels not in _linked_kernels:
        _linked_kernels[kernels] = address_of(kernel_addresses(requested))
    return _linked_kernels[kernels]


class RequestTable:
    """A draft's requests, where the kernel finds them. Making it compiles or loads the kernels that they need.

    Args:
        requested: the requests. Their draft must live as long as the table does.
        source_dtype: the name of the type of the arrays that they are for.
        copies: how many consecutive rows each array has.
        nearest: whether they take the nearest pixel, as a mask's do.
    """

    def __init__(self, requested: Requested, source_dtype: str, copies: int = 1, nearest: bool = False) -> None:
        self._requests = requested.requests
        self._constants = np.array(requested.constants, np.float32)
        fields = (  # in the order of _Table's
            address_of(self._requests),
            *self._requests.shape,
            copies,
            address_of(self._constants),
            len(self._constants),
            requested.most_operations,
            _kernel_table(requested),
            DTYPES.index(source_dtype),
            DTYPES.index(requested.outputs.dtype),
            nearest,
        )
        self._table = np.array(fields, np.int64)
        self.address = address_of(self._table)


_NO_REQUESTS = np.zeros((), _Table.dtype)
_NO_HEAD = address_of(_NO_REQUESTS)


def run_between_arrays(
    head: RequestTable | None,
    head_row: int,
    tail: RequestTable,
    tail_row: int,
    source: NDArray[Any],
    out: NDArray[Any],
    expects: tuple[float, float] | None = None,
) -> bool:
    """Run a row of the `head`, if there is one, and then a row of the `tail`, as one plan.

    Nothing checks the arrays. The `source` must have the size, channels and type that the requests were drawn for, and
    `out` must be a dense array for their result. Returns False if there is no memory, or if the source's floats
    are not in the range that the plan `expects`.
    """
    tables = _tables.address
    head_table = head.address if head else _NO_HEAD
    status = _run.entry(tables, head_table, head_row, tail.address, tail_row, id(source), id(out))
    if status == FOREIGN:
        dense = np.array(source, order="C")
        source = dense.reshape(-1).reshape(dense.shape)  # an axis of one item may have had any stride
        status = _run.entry(tables, head_table, head_row, tail.address, tail_row, id(source), id(out))
    if source.size + out.size > _LARGE:
        _tables.trim()
    if expects and first_outside(tables + _IMAGE_OFFSET, 0, 1, np.array(expects, np.float32)) >= 0:
        return False
    return bool(status == DONE)
