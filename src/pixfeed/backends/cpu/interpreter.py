"""Run one row of a plan, by calling each operation's kernel in turn.

Every kernel is a routine of `(operation, source, pixels, target, scratch)` that returns DONE or NO_MEMORY. `pixels` is
`source.data` with its type, for each of which the kernel is compiled once. Unless the operation is a conversion,
`target` has the source's type and layout, and the kernel must write exactly its `y.size` by `x.size` pixels.
"""

from typing import Annotated

import numpy as np

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import dtype_size, open_outlet
from pixfeed.backends.cpu.resample import STRIP, whole_strips
from pixfeed.backends.cpu.scratch import Scratch, lay_out, plane_count
from pixfeed.backends.cpu.sizes import CACHE_LINE
from pixfeed.decoders.reader import Reader
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import call_at, helper
from pixfeed.native.memory import Bytes, Pointer, Struct, cast
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region
from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, NO_CONSTANTS, RESAMPLE, WARP, Operation
from pixfeed.system.buffer import Buffer, reserve

_DTYPE_COUNT = len(DTYPES)
_IN_PLACE = np.array([operation.in_place for operation in OPERATIONS])  # by opcode
_PITCH_BIT = 32  # set in a pitch, since rows that are a power of two apart would all fall in one cache set


class Workspace(Struct):
    """One thread's memory."""

    reader: Reader
    scratch: Scratch
    stages: Annotated[Pointer[Picture], 2]  # the pictures between operations, which write to them in turn
    upright: Buffer  # for a source that is stored sideways
    stage_memory: Annotated[Pointer[Buffer], 2]
    upcoming: Bytes  # what is still to be prefetched of the next input's pixels
    upcoming_bytes: int


@helper
def turn_upright(picture: Picture, region: Region, memory: Buffer) -> bool:
    """Replace a transposed picture of uint8 planes by an upright copy of a region. False if there is no memory."""
    height = region.bottom - region.top
    width = region.right - region.left
    planes = plane_count(picture)
    pitch = width | _PITCH_BIT
    if not reserve(memory, planes * height * pitch):
        return False
    for plane in range(planes):
        corner = picture.data + (plane * picture.plane_pitch + region.left * picture.row_pitch + region.top)
        transpose(memory.data + plane * height * pitch, pitch, corner, picture.row_pitch, width, height)
    picture.data = memory.data - (region.top * pitch + region.left)
    picture.transposed = False
    picture.row_pitch = pitch
    picture.plane_pitch = height * pitch if planes > 1 else 0
    return True


@helper
def _written_pitch(operation: Operation, pixel_pitch: int) -> int:
    """How many elements the operation writes in a row. A warp writes whole vectors, and a resize at least one."""
    width = whole_strips(operation.x.size) if operation.opcode == WARP else operation.x.size
    pitch = width * pixel_pitch
    return max(pitch, STRIP) if operation.opcode == RESAMPLE else pitch


@helper
def _end_of_making(operations: Pointer[Operation], count: int) -> int:
    """The position after the operation that makes the row's final pixels, or 0 if the last operation does that.

    What follows that position is operations that work in place, and then a conversion that only moves pixels.
    """
    if operations[count - 1].constants != NO_CONSTANTS:
        return 0
    end = count - 1
    while end > 0 and _IN_PLACE[operations[end - 1].opcode]:
        end -= 1
    return end


@helper
def _can_fill_outlet(operation: Operation, target: Picture, last: Operation) -> bool:
    """Whether the operation is a resize that makes a plane for each channel, and the last one only converts those."""
    has_planes = target.pixel_pitch == 1 and target.plane_pitch != 0
    return operation.opcode == RESAMPLE and has_planes and last.opcode == CONVERT


@helper
def _prefetch_share(workspace: Workspace, shares: int) -> None:
    """Ask for one of so many shares of the upcoming pixels. Asking for all at once would wait for the first to come."""
    size = workspace.upcoming_bytes // shares
    for at in range(0, size, CACHE_LINE):
        prefetch(workspace.upcoming + at)
    workspace.upcoming += size
    workspace.upcoming_bytes -= size


@helper
def run_row(plan: BoundPlan, number: int, workspace: Workspace) -> int:
    """Make a row's output from its source, which must be loaded. Returns DONE or the reason for failing."""
    row = plan.rows[number]
    operations = plan.operations + number * plan.most_operations
    source = plan.inputs[row.source].picture
    output = plan.targets[row.slot]
    dtype = plan.input_dtype
    needs_turning = source.transposed and operations[0].opcode != RESAMPLE  # a resize reads either way
    if needs_turning and not turn_upright(source, plan.regions[row.source], workspace.upright):
        return NO_MEMORY

    end_of_making = _end_of_making(operations, row.count)
    outlet = workspace.scratch.outlet
    outlet.is_filled = False
    end = row.count
    position = 0
    stage = 0
    while position < end:
        operation = operations[position]
        kernel = plan.kernels[operation.opcode * _DTYPE_COUNT + dtype]
        following = position + operation.run
        channels = operation.channels if operation.channels else source.channels
        pixel_pitch = min(source.pixel_pitch, channels)
        pitch = _written_pitch(operation, pixel_pitch)
        converts = operation.opcode == CONVERT
        if converts:
            dtype = operation.mode

        target = output
        stays_grey = operation.opcode == RESAMPLE and source.plane_pitch == 0  # a grey JPEG is resized as one plane
        writes_exact_rows = pitch == operation.x.size * pixel_pitch
        fits_output = converts or (pixel_pitch == output.pixel_pitch and writes_exact_rows and not stays_grey)
        if following == end_of_making and fits_output:
            end -= 1  # it puts the pixels in their place, so the last conversion is not needed
        elif _IN_PLACE[operation.opcode]:
            target = source
        elif following < row.count:
            target = workspace.stages[stage]
            memory = workspace.stage_memory[stage]
            stage = 1 - stage
            if not lay_out(target, memory, channels, pixel_pitch, operation.y.size, pitch, dtype_size(dtype)):
                return NO_MEMORY
            if stays_grey:
                target.plane_pitch = 0

        workspace.scratch.streams = plan.streams and following == row.count
        if plan.streams and following == row.count - 1 and _can_fill_outlet(operation, target, operations[following]):
            open_outlet(outlet, operations[following], output, plan.constants)
        _prefetch_share(workspace, max(end - following, 0) + 1)
        status = call_at(kernel, operation, source, source.data, target, workspace.scratch)
        outlet.data = cast(0, np.float32)
        if status != DONE or outlet.is_filled:
            return int(status)
        source = target
        position = following
    return DONE
