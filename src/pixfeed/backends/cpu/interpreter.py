"""Run one row of a plan: call each operation's kernel through a table."""

from typing import Annotated

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import dtype_size
from pixfeed.backends.cpu.resample import whole_strips
from pixfeed.backends.cpu.scratch import Scratch, lay_out, plane_count
from pixfeed.decoders.reader import Reader
from pixfeed.native.compiler import call_at, helper
from pixfeed.native.memory import Pointer, Struct
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, ERASE, RESAMPLE, WARP, Operation
from pixfeed.system.buffer import Buffer, reserve

_DTYPE_COUNT = len(DTYPES)


class Workspace(Struct):
    """One thread's memory."""

    reader: Reader
    scratch: Scratch
    stages: Annotated[Pointer[Picture], 2]  # operations write to these in turn
    upright: Buffer
    stage_memory: Annotated[Pointer[Buffer], 2]


@helper
def turn_upright(picture: Picture, region: Region, memory: Buffer) -> bool:
    """Replace a transposed picture of uint8 planes."""
    height, width, planes = region.bottom - region.top, region.right - region.left, plane_count(picture)
    pitch = width | 32  # rows a power of two apart would all fall in one cache set
    if not reserve(memory, planes * height * pitch):
        return False
    for plane in range(planes):
        corner = picture.data + (plane * picture.plane_pitch + region.left * picture.row_pitch + region.top)
        transpose(memory.data + plane * height * pitch, pitch, corner, picture.row_pitch, width, height)
    picture.data, picture.transposed = memory.data + -(region.top * pitch + region.left), False
    picture.row_pitch, picture.plane_pitch = pitch, height * pitch if planes > 1 else 0
    return True


@helper
def _pitch_for(operation: Operation, group: int) -> int:
    """The elements that it writes in a row: some write whole vectors."""
    pitch = (whole_strips(operation.x.size) if operation.opcode == WARP else operation.x.size) * group
    return whole_strips(pitch) if operation.opcode == RESAMPLE else pitch


@helper
def run_row(program: BoundPlan, number: int, workspace: Workspace) -> int:
    row, operations = program.rows[number], program.operations + number * program.most_operations
    source, final, dtype = program.inputs[row.source].picture, program.targets[row.slot], program.input_dtype
    needs_turning = source.transposed and operations[0].opcode != RESAMPLE
    if needs_turning and not turn_upright(source, program.regions[row.source], workspace.upright):
        return NO_MEMORY
    # If the last operation would only move pixels, the one that makes them may be able to put them in their place.
    position, end, stages = 0, row.count, 0
    early = end - 1 if operations[end - 1].constants < 0 else 0
    while early and operations[early - 1].opcode == ERASE:
        early -= 1
    while position < end:
        operation, target = operations[position], final
        kernel, following = program.kernels[operation.opcode * _DTYPE_COUNT + dtype], position + operation.run
        channels = operation.channels if operation.channels else source.channels
        group, converts = min(source.pixel_pitch, channels), operation.opcode == CONVERT
        pitch, dtype = _pitch_for(operation, group), operation.mode if converts else dtype
        if following == early and (converts or (group == final.pixel_pitch and pitch == operation.x.size * group)):
            end -= 1
        elif operation.opcode == ERASE:
            target = source
        elif following < row.count:
            target, memory, stages = workspace.stages[stages & 1], workspace.stage_memory[stages & 1], stages + 1
            if not lay_out(target, memory, channels, group, operation.y.size, pitch, dtype_size(dtype)):
                return NO_MEMORY
            if operation.opcode == RESAMPLE and source.plane_pitch == 0:  # a grey JPEG stays one plane
                target.plane_pitch = 0
        workspace.scratch.streams = program.streams and following == row.count
        status = call_at(kernel, operation, source, source.data, target, workspace.scratch)
        if status != DONE:
            return int(status)
        source, position = target, following
    return DONE
