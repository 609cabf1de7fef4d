"""Run rows of a plan: fetch each source once, then call each operation's kernel through a table."""

from typing import Annotated

import numpy as np

from pixfeed.addresses import ARRAY_DATA
from pixfeed.cpu.convert import UINT8, convert_pixels, dtype_size
from pixfeed.cpu.resample import whole_strips
from pixfeed.cpu.scratch import Scratch, lay_out, plane_count
from pixfeed.native.bits import prefetch
from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import brief_routine, call_at, helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Struct, assign, cast, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region, set_planar
from pixfeed.native.system import nanoseconds
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, ERASE, OPCODES, RESAMPLE, WARP, Operation, Row
from pixfeed.reading.files import KINDS, Input, Reader, region_to_read, verify

_DTYPE_COUNT = len(DTYPES)
_SMALL_BYTES = 16 << 10
_ARRAY_DATA = ARRAY_DATA // 8


class Program(Struct):
    rows: Pointer[Row]
    operations: Pointer[Operation]
    regions: Pointer[Region]
    constants: Floats
    inputs: Pointer[Input]
    targets: Pointer[Picture]  # by slot
    most_operations: int
    copies: int
    input_dtype: int
    streams: int  # see Scratch
    keep: int  # routines by address, so that only those in use are compiled
    loaders: Annotated[Ints, len(KINDS)]
    kernels: Annotated[Ints, len(OPCODES) * len(DTYPES)]


class Workspace(Struct):
    """One thread's memory."""

    reader: Reader
    scratch: Scratch
    stages: Annotated[Pointer[Picture], 2]  # operations write to these in turn
    upright: Buffer
    stage_memory: Annotated[Pointer[Buffer], 2]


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
def _pitch_for(operation: Operation, group: int) -> int:
    """The elements that it writes in a row: some write whole vectors."""
    pitch = (whole_strips(operation.x.size) if operation.opcode == WARP else operation.x.size) * group
    return whole_strips(pitch) if operation.opcode == RESAMPLE else pitch


@helper
def _run_row(program: Program, number: int, workspace: Workspace) -> int:
    row, operations = program.rows[number], program.operations + number * program.most_operations
    source, final, dtype = program.inputs[row.source].picture, program.targets[row.slot], program.input_dtype
    needs_turning = source.transposed and operations[0].opcode != RESAMPLE
    if needs_turning and not _turn_upright(source, program.regions[row.source], workspace.upright):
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


@routine
def keep_pixels(given: Input, whole: Region, workspace: Workspace) -> int:
    """Copy a decoded file to where it is to be kept."""
    source, kept, operation = given.picture, workspace.stages[0], workspace.scratch.tile.coarse
    if source.transposed and not _turn_upright(source, whole, workspace.upright):
        return NO_MEMORY
    set_planar(kept, given.keep, source.channels, given.height, given.width)
    operation.y.origin = operation.y.offset = operation.x.origin = operation.x.offset = 0
    operation.y.size, operation.x.size, operation.mode, operation.constants = given.height, given.width, UINT8, -1
    return convert_pixels(operation, source, source.data, kept, workspace.scratch)


@helper
def _fetch_ahead(program: Program, source: int) -> None:
    """A small image takes less time than waiting for its pixels and its operations to come from memory."""
    given, operations = program.inputs[source], program.operations + source * program.copies * program.most_operations
    prefetch(program.inputs + (source + 2))
    for at in range(0, min(program.most_operations, 3) * itemsize(operations), 64):
        prefetch(cast(operations, np.uint8) + at)
    size = given.height * given.width * given.picture.channels * dtype_size(program.input_dtype)
    for at in range(0, size if size <= _SMALL_BYTES else 0, 64):
        prefetch(given.picture.data + at)


@routine
def run_sources(programs: Pointer[Program], count: int, workspace: Workspace, first: int, end: int) -> int:
    """Run every program's rows for these shared inputs. Returns how many are left with a status other than DONE."""
    unfinished = 0
    for source in range(first, end):
        given = programs[0].inputs[source]
        _fetch_ahead(programs[0], min(source + 1, end - 1))
        verify(workspace.reader, given)
        wanted = region_to_read(workspace.reader, given, programs[0].regions[source])
        load = programs[0].loaders[given.kind]
        if load:
            start = nanoseconds()
            given.status = call_at(load, workspace.reader, given, wanted)
            given.decoding = nanoseconds() - start - given.reading
        if given.keep and given.status == DONE:
            given.status = call_at(programs[0].keep, given, wanted, workspace)
        for number in range(count):
            program = programs[number]
            workspace.scratch.constants = program.constants
            for row in range(source * program.copies, (source + 1) * program.copies):
                if given.status == DONE:
                    given.status = _run_row(program, row, workspace)
        unfinished += given.status != DONE
    return unfinished


@routine
def run_alone(program: Pointer[Program], workspace: Workspace, source: int, image: Ints, out: Ints) -> int:
    """Run an input's rows between two NumPy arrays, given by `id`, that are laid out as their pictures say already.

    Asking an array for its address would take longer than a small image does.
    """
    own, start = program[0], cast(out[_ARRAY_DATA], np.uint8)
    own.inputs[source].picture.data = cast(image[_ARRAY_DATA], np.uint8)
    for row in range(source * own.copies, (source + 1) * own.copies):
        last = own.operations[row * own.most_operations + own.rows[row].count - 1]
        own.targets[row].data = start
        start += last.y.size * own.targets[row].row_pitch * dtype_size(last.mode)
    return run_sources(program, 1, workspace, source, source + 1)


@brief_routine
def repeat_picture(pictures: Pointer[Picture], count: int, stride: int) -> int:
    """Make the others like the first, each `stride` bytes further on."""
    for number in range(1, count):
        assign(pictures[number], pictures[0])
        pictures[number].data = pictures[0].data + number * stride
    return 0
