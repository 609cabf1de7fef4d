"""Run rows of a plan: fetch each source once, then call each operation's kernel through a table."""

from typing import Annotated

from pixfeed.cpu.convert import dtype_size
from pixfeed.cpu.resample import whole_strips
from pixfeed.cpu.scratch import Scratch, lay_out, plane_count
from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Struct
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, COPY, OPCODES, PICK, RESAMPLE, WARP, Operation, Row
from pixfeed.reading.files import JPEG, Input, Reader

_DTYPE_COUNT = len(DTYPES)


class Program(Struct):
    rows: Pointer[Row]
    operations: Pointer[Operation]
    most_operations: int
    regions: Pointer[Region]
    constants: Floats
    inputs: Pointer[Input]
    targets: Pointer[Picture]  # by slot
    input_dtype: int
    load: int  # routines by address, so that only those in use are compiled
    kernels: Annotated[Ints, len(OPCODES) * len(DTYPES)]


class Workspace(Struct):
    """One thread's memory."""

    reader: Reader
    scratch: Scratch
    stages: Annotated[Pointer[Picture], 2]  # operations write to these in turn
    upright: Buffer
    stage_memory: Annotated[Pointer[Buffer], 2]


@helper
def _make_stage(stage: Picture, memory: Buffer, operation: Operation, like: Picture, dtype: int) -> bool:
    width, opcode = operation.x.size, operation.opcode
    pitch = (whole_strips(width) if opcode == WARP else width) * like.pixel_pitch  # those two write whole vectors
    pitch = whole_strips(pitch) if opcode == RESAMPLE else pitch
    return lay_out(stage, memory, like, operation.y.size, pitch, dtype_size(dtype), opcode == RESAMPLE)


@helper
def _turn_upright(picture: Picture, region: Region, memory: Buffer) -> bool:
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
def _run_row(program: Program, number: int, workspace: Workspace) -> int:
    row, operations = program.rows[number], program.operations + number * program.most_operations
    source, final, dtype, count = (
        program.inputs[row.source].picture,
        program.targets[row.slot],
        program.input_dtype,
        row.count,
    )
    needs_turning = source.transposed and operations[0].opcode != RESAMPLE
    if needs_turning and not _turn_upright(source, program.regions[row.source], workspace.upright):
        return NO_MEMORY
    if count > 1 and operations[count - 1].constants < 0:  # the last would only move pixels; can the one before?
        before = operations[count - 2].opcode
        moves = before == COPY or before == PICK
        count -= before == CONVERT or (moves and source.pixel_pitch == final.pixel_pitch)
    for position in range(count):
        operation, target = operations[position], final
        kernel = program.kernels[operation.opcode * _DTYPE_COUNT + dtype]
        if operation.opcode == CONVERT:
            dtype = operation.mode
        if position < count - 1:
            target = workspace.stages[position & 1]
            if not _make_stage(target, workspace.stage_memory[position & 1], operation, source, dtype):
                return NO_MEMORY
        status = call_at(kernel, operation, source, source.data, target, workspace.scratch)
        if status != DONE:
            return int(status)
        source = target
    return DONE


@routine
def run_rows(program: Program, workspace: Workspace, first: int, end: int) -> int:
    """Run these rows. Returns how many inputs are left with a status other than DONE; their rows are not written."""
    workspace.scratch.constants = program.constants
    unfinished, current = 0, -1
    for number in range(first, end):
        source = program.rows[number].source
        given = program.inputs[source]
        if source != current:
            current = source
            if given.kind == JPEG:
                given.status = call_at(program.load, workspace.reader, given, program.regions[source])
            unfinished += given.status != DONE
        if given.status == DONE:
            given.status = _run_row(program, number, workspace)
            unfinished += given.status != DONE
    return unfinished
