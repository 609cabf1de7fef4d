"""Turn a row's operations into tasks, by the lowerings in the table of operations. It runs without the GIL."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.levels import BINS
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cuda.passes import add_blur, add_resample, add_warp, new_picture
from pixfeed.backends.cuda.tasks import (
    EQUALIZING_TABLES,
    GAINS_AND_BIASES,
    KERNEL_PATHS,
    MEAN_GREY,
    MOVE,
    TALLY,
    UPLOAD,
    Task,
    Wave,
    add_task,
    claim_upload,
    claim_work,
    type_pair,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, assign, cast, copy
from pixfeed.native.picture import DONE, UNSUPPORTED, Picture
from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.operations.base import GpuLowering, Schedule
from pixfeed.plan.table import CONVERT, NO_CONSTANTS, TRANSPOSE, Operation, Plan

INPUT = 2  # of the wave's pictures; operations write to the first two in turn
_ROUNDS = 8  # for each operation, so that those at the same place in their rows share launches
_OPERATION_BYTES = Operation.dtype.itemsize

_NONE = -1
_SCHEDULES = get_args(Schedule)
_PIXELS = _SCHEDULES.index("pixels")
_MOVE = _SCHEDULES.index("move")
_RESAMPLE = _SCHEDULES.index("resample")
_WARP = _SCHEDULES.index("warp")
_BLUR = _SCHEDULES.index("blur")
_TALLY_MODES = {"none": _NONE, "mean": MEAN_GREY, "range": GAINS_AND_BIASES, "histogram": EQUALIZING_TABLES}
_MOST_MODES = max(len(operation.modes) for operation in OPERATIONS)


def _as_numbers(lowering: GpuLowering | None) -> tuple[int, int, int, int]:
    """A lowering as compiled code reads it: its schedule, its kernel, the mode of its tally, and its variant."""
    if lowering is None:
        return _NONE, _NONE, _NONE, 0
    if lowering.schedule == "pixels" and lowering.kernel is None:
        raise ValueError(f"{lowering} must name a kernel or a schedule")
    kernel = KERNEL_PATHS.index(lowering.kernel) if lowering.kernel else _NONE
    return _SCHEDULES.index(lowering.schedule), kernel, _TALLY_MODES[lowering.statistics], lowering.variant


def _tabulate_lowerings() -> NDArray[np.int64]:
    """Every lowering, by opcode and mode. There is one more mode, which stands for all that have no name."""
    modes = range(_MOST_MODES + 1)
    table = [[_as_numbers(entry.gpu_by_mode.get(mode, entry.gpu)) for mode in modes] for entry in OPERATIONS]
    return np.array(table, np.int64)


_LOWERINGS = _tabulate_lowerings()


def has_gpu_lowering(plan: Plan) -> bool:
    """Whether a GPU can run every operation that the plan may use."""
    return all(OPERATIONS[opcode].gpu for opcode, _ in plan.kernels)


@helper
def _lowering_of(operation: Operation) -> tuple[int, int, int, int]:
    """The numbers that `_as_numbers` gives for this operation's lowering."""
    opcode = operation.opcode
    mode = min(operation.mode, _MOST_MODES)
    return (
        _LOWERINGS[opcode, mode, 0],
        _LOWERINGS[opcode, mode, 1],
        _LOWERINGS[opcode, mode, 2],
        _LOWERINGS[opcode, mode, 3],
    )


@helper
def _add_along_axes(
    wave: Wave, kernel: int, types: int, operation: Operation, source: Picture, target: Picture
) -> Task:
    """Add a task that has the operation's own axes."""
    task = add_task(wave, kernel, types, source, target, 0, 0)
    assign(task.y, operation.y)
    assign(task.x, operation.x)
    return task


@helper
def _add_move(
    wave: Wave, operation: Operation, source: Picture, target: Picture, types: int, constants: int, variant: int
) -> None:
    """The "move" schedule. A conversion's constants are gains and biases, and any other operation's are a fill."""
    task = _add_along_axes(wave, MOVE, types, operation, source, target)
    task.variant = variant
    if operation.opcode == TRANSPOSE:
        task.source.row_pitch = source.pixel_pitch
        task.source.pixel_pitch = source.row_pitch
    elif operation.opcode == CONVERT:
        task.aux = constants
    else:
        task.mode = operation.mode
        task.constants = constants


@routine
def _add_pixels(
    wave: Wave, operations: Pointer[Operation], source: Picture, target: Picture, dtype: int, fill: int
) -> int:
    """The "pixels" schedule: a tally if the lowering asks for statistics, and then the lowering's kernel.

    Both find at `table` a copy of the pass's operations, followed by the first one's data.
    """
    operation = operations[0]
    _, kernel, tally_mode, variant = _lowering_of(operation)
    types = type_pair(dtype, dtype)
    operations_size = operation.run * _OPERATION_BYTES
    table = claim_upload(wave, operations_size + operation.data_size * FLOAT_BYTES)
    if wave.is_full:
        return 0
    copy(cast(wave.upload + table, operation), operations, operation.run)
    if operation.data_size:
        copy(cast(wave.upload + (table + operations_size), np.float32), operation.data, operation.data_size)

    statistics = 0
    if tally_mode == _NONE:
        wave.round += 1  # so that the kernel shares a launch with the rows that do have a tally
    else:
        statistics = claim_work(wave, source.channels * BINS * FLOAT_BYTES)
        task = _add_along_axes(wave, TALLY, types, operation, source, source)
        task.table = UPLOAD + table
        task.aux = statistics
        task.mode = tally_mode

    task = _add_along_axes(wave, kernel, types, operation, source, target)
    task.table = UPLOAD + table
    task.aux = statistics
    task.constants = fill
    task.count = operation.run
    task.variant = variant
    return 0


@routine
def add_row(wave: Wave, plan: BoundPlan, number: int, constants: int) -> int:
    """Add the tasks that make a row from the wave's INPUT picture. `constants` is the address of the plan's.

    Returns DONE, even if the wave has become full, or UNSUPPORTED for an operation that has no lowering.
    """
    row = plan.rows[number]
    operations = plan.operations + number * plan.most_operations
    end = row.count
    if end > 1 and operations[end - 1].constants == NO_CONSTANTS:
        end -= 1  # that conversion would only move pixels, and every kernel can write any layout
    source = wave.pictures[INPUT]
    dtype = plan.input_dtype
    position = 0
    passes = 0
    while position < end:
        operation = operations[position]
        passes += 1
        wave.round = _ROUNDS * passes
        output_type = operation.mode if operation.opcode == CONVERT else dtype
        target = plan.targets[row.slot]
        if position + operation.run < end:
            target = wave.pictures[passes % 2]
            channels = operation.channels if operation.channels else source.channels
            new_picture(wave, target, channels, operation.y.size, operation.x.size, output_type)
        operation_constants = (
            0 if operation.constants == NO_CONSTANTS else constants + FLOAT_BYTES * operation.constants
        )

        schedule, _, _, variant = _lowering_of(operation)
        if schedule == _PIXELS:
            _add_pixels(wave, operations + position, source, target, dtype, operation_constants)
        elif schedule == _MOVE:
            _add_move(wave, operation, source, target, type_pair(dtype, output_type), operation_constants, variant)
        elif schedule == _RESAMPLE:
            add_resample(wave, operation, source, target, dtype)
        elif schedule == _WARP:
            add_warp(wave, operation, source, target, dtype, operation_constants)
        elif schedule == _BLUR:
            add_blur(wave, operation, source, target, dtype)
        else:
            return UNSUPPORTED
        source = target
        dtype = output_type
        position += operation.run
    return DONE
