"""Turn a row's operations into tasks. It runs without the GIL."""

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cuda import tasks
from pixfeed.backends.cuda.passes import add_blur, add_resample, add_warp, new_picture
from pixfeed.backends.cuda.tasks import (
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
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, assign, cast, copy
from pixfeed.native.picture import DONE, UNSUPPORTED, Picture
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
    Plan,
)

INPUT = 2  # of the wave's pictures; operations write to the first two in turn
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
def add_row(wave: Wave, program: BoundPlan, number: int, constants: int) -> int:
    row, operations = program.rows[number], program.operations + number * program.most_operations
    source, dtype, position, turn = wave.pictures[INPUT], program.input_dtype, 0, 0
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


def has_gpu_lowering(plan: Plan) -> bool:
    """Whether a GPU can run every operation that the plan may use."""
    return {opcode for opcode, _ in plan.kernels} <= OPCODES_ON_DEVICE
