"""Fill a wave: stage each source, and turn its rows' operations into tasks. It runs without the GIL."""

from pixfeed.cpu.convert import dtype_size
from pixfeed.cpu.interpreter import Program
from pixfeed.cuda import tasks
from pixfeed.cuda.passes import add_blur, add_resample, add_warp, new_picture
from pixfeed.cuda.staging import stage_jpeg, stage_pixels
from pixfeed.cuda.tasks import (
    EQUALIZING,
    LOOK_UP,
    MOVE,
    STRETCHING,
    SUMMARY,
    TALLY,
    UPLOAD,
    Task,
    Wave,
    add_task,
    claim_upload,
    claim_work,
)
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Ints, Pointer, assign, cast, copy
from pixfeed.native.picture import DONE, UNSUPPORTED, Picture, set_planar
from pixfeed.plan.primitives import CONTRAST, SHARPEN
from pixfeed.plan.table import (
    CHANNELS,
    CONVERT,
    COPY,
    EQUALIZE,
    ERASE,
    FILTER,
    NOISE,
    PICK,
    RESAMPLE,
    STRETCH,
    TONE,
    WARP,
    Operation,
)
from pixfeed.reading.files import JPEG, KEPT, Reader, region_to_read, verify

_INPUT = 2  # of the wave's pictures; operations write to the first two in turn
OPCODES_ON_DEVICE = {COPY, CONVERT, CHANNELS, RESAMPLE, WARP, PICK, TONE, STRETCH, EQUALIZE, FILTER, NOISE, ERASE}
_ROUNDS = 8  # for each operation, so that those at the same place in their rows share launches
_OPERATION_BYTES = Operation.dtype.itemsize
_TONE, _SHARPEN, _NOISE = tasks.TONE, tasks.SHARPEN, tasks.NOISE


@helper
def _add_plain(wave: Wave, kernel: int, types: int, operation: Operation, source: Picture, target: Picture) -> Task:
    task = add_task(wave, kernel, types, source, target, 0, 0)
    assign(task.y, operation.y)
    assign(task.x, operation.x)
    return task


@helper
def _is_shading(opcode: int) -> bool:
    is_levels = opcode == STRETCH or opcode == EQUALIZE
    return is_levels or opcode == TONE or opcode == FILTER or opcode == NOISE or opcode == ERASE


@routine
def _add_shading(
    wave: Wave, operations: Pointer[Operation], source: Picture, target: Picture, dtype: int, fill: int
) -> int:
    operation, opcode, types, aux = operations[0], operations[0].opcode, 17 * dtype, 0
    table = claim_upload(wave, operation.run * _OPERATION_BYTES)
    if wave.is_full:
        return 0
    copy(cast(wave.upload + table, operation), operations, operation.run)
    if opcode == STRETCH or opcode == EQUALIZE or (opcode == TONE and operation.mode == CONTRAST):
        aux = claim_work(wave, 4 * 256 * source.channels)
        task = _add_plain(wave, TALLY, types, operation, source, source)
        task.table, task.aux = UPLOAD + table, aux
        task.mode = STRETCHING if opcode == STRETCH else EQUALIZING if opcode == EQUALIZE else SUMMARY
    else:
        wave.round += 1
    kernel = _TONE if opcode == TONE else _SHARPEN if opcode == FILTER else LOOK_UP if opcode == EQUALIZE else _NOISE
    task = _add_plain(wave, MOVE if opcode == STRETCH else kernel, types, operation, source, target)
    task.table, task.aux, task.constants, task.count = UPLOAD + table, aux, fill, operation.run
    task.variant = opcode == ERASE
    return 0


@routine
def _add_row(wave: Wave, program: Program, number: int, constants: int) -> int:
    row, operations = program.rows[number], program.operations + number * program.most_operations
    source, dtype, position, turn = wave.pictures[_INPUT], program.input_dtype, 0, 0
    end = row.count - (row.count > 1 and operations[row.count - 1].constants < 0)  # kernels write any layout
    while position < end:
        operation, target = operations[position], program.targets[row.slot]
        opcode, own = operation.opcode, constants + 4 * operation.constants if operation.constants >= 0 else 0
        output_type, turn = operation.mode if opcode == CONVERT else dtype, turn + 1
        if position + operation.run < end:
            target, channels = wave.pictures[turn & 1], operation.channels if operation.channels else source.channels
            new_picture(wave, target, channels, operation.y.size, operation.x.size, output_type)
        wave.round = _ROUNDS * turn
        if opcode == RESAMPLE:
            add_resample(wave, operation, source, target, dtype)
        elif opcode == WARP or opcode == PICK:
            add_warp(wave, operation, source, target, dtype, own)
        elif opcode == FILTER and operation.mode != SHARPEN:
            add_blur(wave, operation, source, target, dtype)
        elif opcode == COPY or opcode == CONVERT or opcode == CHANNELS:
            task = _add_plain(wave, MOVE, 16 * dtype + output_type, operation, source, target)
            task.mode, task.variant = operation.mode * (opcode == COPY), opcode == CHANNELS
            task.constants, task.aux = own * (opcode == COPY), own * (opcode == CONVERT)
        elif _is_shading(opcode):
            _add_shading(wave, operations + position, source, target, dtype, own)
        else:
            return UNSUPPORTED
        source, dtype, position = target, output_type, position + operation.run
    return DONE


@helper
def _stage(wave: Wave, reader: Reader, program: Program, source: int) -> int:
    given, picture, dtype = program.inputs[source], wave.pictures[_INPUT], program.input_dtype
    verify(reader, given)
    wanted = region_to_read(reader, given, program.regions[source])
    if given.kind == JPEG:
        return stage_jpeg(wave, reader, given, source, wanted, picture)
    if program.loaders[given.kind]:
        given.status = call_at(program.loaders[given.kind], reader, given, wanted)
    if given.kind == KEPT:
        assign(picture, given.picture)
    elif given.status == DONE:
        stage_pixels(wave, given.picture, dtype_size(dtype), wanted, picture)
        if given.keep:
            wave.round, kept = 0, wave.pictures[0]
            set_planar(kept, given.keep, picture.channels, given.height, given.width)
            add_task(wave, MOVE, 17 * dtype, picture, kept, given.height, given.width)
    return int(given.status)


@routine
def fill_wave(
    wave: Wave, reader: Reader, programs: Pointer[Program], count: int, constants: Ints, sources: Ints, total: int
) -> int:
    """Add these sources until it is full. `constants` are where each program's are in the upload.

    Returns how many it dealt with; those whose status is not DONE were left out.
    """
    for taken in range(total):
        source = sources[taken]
        given = programs[0].inputs[source]
        assign(wave.before, wave.used)
        given.status = _stage(wave, reader, programs[0], source)
        for number in range(count if given.status == DONE and not wave.is_full else 0):
            program = programs[number]
            for row in range(source * program.copies, (source + 1) * program.copies):
                given.status = given.status or _add_row(wave, program, row, UPLOAD + constants[number])
        if wave.is_full:
            assign(wave.used, wave.before)
            return taken
    return total
