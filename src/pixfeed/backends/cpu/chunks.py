"""Run a chunk of samples in one native call: load each image once, and run all its rows."""

import numpy as np

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import UINT8, convert_pixels, dtype_size
from pixfeed.backends.cpu.interpreter import Workspace, run_row, turn_upright
from pixfeed.decoders.reader import Input, region_to_read, verify
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import brief_routine, call_at, helper, routine
from pixfeed.native.memory import Ints, Pointer, assign, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region, set_planar
from pixfeed.support.addresses import ARRAY_DATA
from pixfeed.system.libc import nanoseconds

_SMALL_BYTES = 16 << 10
_ARRAY_DATA = ARRAY_DATA // 8


@routine
def keep_pixels(given: Input, whole: Region, workspace: Workspace) -> int:
    """Copy a decoded file to where it is to be kept."""
    source, kept, operation = given.picture, workspace.stages[0], workspace.scratch.tile.coarse
    if source.transposed and not turn_upright(source, whole, workspace.upright):
        return NO_MEMORY
    set_planar(kept, given.keep, source.channels, given.height, given.width)
    operation.y.origin = operation.y.offset = operation.x.origin = operation.x.offset = 0
    operation.y.size, operation.x.size, operation.mode, operation.constants = given.height, given.width, UINT8, -1
    return convert_pixels(operation, source, source.data, kept, workspace.scratch)


@helper
def _fetch_ahead(program: BoundPlan, source: int) -> None:
    """A small image takes less time than waiting for its pixels and its operations to come from memory."""
    given, operations = program.inputs[source], program.operations + source * program.copies * program.most_operations
    prefetch(program.inputs + (source + 2))
    for at in range(0, min(program.most_operations, 3) * itemsize(operations), 64):
        prefetch(cast(operations, np.uint8) + at)
    size = given.height * given.width * given.picture.channels * dtype_size(program.input_dtype)
    for at in range(0, size if size <= _SMALL_BYTES else 0, 64):
        prefetch(given.picture.data + at)


@routine
def run_sources(programs: Pointer[BoundPlan], count: int, workspace: Workspace, first: int, end: int) -> int:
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
                    given.status = run_row(program, row, workspace)
        unfinished += given.status != DONE
    return unfinished


@routine
def run_alone(program: Pointer[BoundPlan], workspace: Workspace, source: int, image: Ints, out: Ints) -> int:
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
