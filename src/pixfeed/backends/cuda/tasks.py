"""The tables that the host writes and the kernels read.

A wave is as many sources as fit the buffers. Until it gets its place on the device, addresses in the upload and in the
work memory count from bases that no real address has.
"""

from typing import Annotated

import numpy as np

from pixfeed.backends.cpu.weights import Weights
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, assign, clear
from pixfeed.native.picture import Picture, Region
from pixfeed.plan.table import Axis
from pixfeed.plan.tiles import Tile

_DECODING = ("entropy", "transform", "to_rgb")
KERNELS = (*_DECODING, "move", "weigh", "convolve", "sample", "tally", "tone", "look_up", "sharpen", "noise")
ENTROPY, TRANSFORM, TO_RGB, MOVE, WEIGH, CONVOLVE, SAMPLE, TALLY, TONE, LOOK_UP, SHARPEN, NOISE = range(len(KERNELS))
BASE_BITS = 60
UPLOAD, WORK = 1 << BASE_BITS, 2 << BASE_BITS
SUMMARY, STRETCHING, EQUALIZING = range(3)  # what TALLY leaves: the mean grey, gains and biases, or tables
ACROSS, DOWN = range(2)


class Task(Struct):
    """One kernel's work on one picture. Each kernel's docstring says which of the last fields it reads."""

    key: int  # tasks with the same one are launched together, in its order: round, kernel, input type, output type
    source: Picture
    target: Picture
    table: int  # three addresses
    constants: int
    aux: int
    y: Axis  # their sizes are the output's
    x: Axis
    mode: int
    count: int
    variant: int
    taps: int


class Jpeg(Struct):
    """A window of MCUs of one file, and the picture that is made of it."""

    words: int  # its bits, as big-endian words; then four more addresses
    tables: int
    quant: int
    samples: int
    picture: Picture
    word_count: int
    table_numbers: int  # four bits each: which of `tables` are each component's DC and AC table
    subtables_at: int
    interval: int
    components: int
    across: int  # luma blocks in an MCU
    down: int
    mcu_blocks: int
    mcus: Region
    coefficients: int  # an address, which counts from the wave's first until it has its place
    height: int  # as stored
    width: int
    transposed: int
    reverse_rows: int
    reverse_columns: int
    wanted: Region  # of the upright image
    source: int
    overflowed: int  # the kernels set this


class Segment(Struct):
    """The blocks from one index entry to the next."""

    at: np.int32  # in bits
    predictors: Annotated[Pointer[np.int32], 3]
    first_block: np.int32  # in the window
    blocks: np.int32
    jpeg: np.int32
    before_restart: np.int32  # MCUs; negative if the file has no restarts


class Launch(Struct):
    key: int
    count: int  # of pictures
    most: int  # items in one of them
    table: int  # the address of the JPEGs, or of the tasks' addresses
    next: int  # where to list its next task


class Used(Struct):
    upload: int  # bytes
    work: int
    blocks: int  # the others are counts
    lanes: int
    jpegs: int
    tasks: int


class Wave(Struct):
    upload: Bytes
    lanes: Pointer[Segment]
    jpegs: Pointer[Jpeg]
    tasks: Pointer[Task]
    launches: Pointer[Launch]
    launch_count: int
    failure: int  # the driver's first error
    used: Used
    capacity: Used  # `work` includes the blocks' coefficients
    before: Used  # the current source
    is_full: int
    round: int  # of the current row's next task
    pictures: Annotated[Pointer[Picture], 8]
    across: Weights
    down: Weights
    tile: Tile


@routine
def claim_upload(wave: Wave, size: int) -> int:
    """The offset of `size` bytes of the upload. If there is no room, the wave is full, and they must not be written."""
    start = wave.used.upload
    wave.used.upload += size + 63 & -64
    wave.is_full |= wave.used.upload > wave.capacity.upload
    return start


@routine
def claim_work(wave: Wave, size: int) -> int:
    """The address of `size` bytes on the device."""
    start = wave.used.work
    wave.used.work += size + 255 & -256
    wave.is_full |= wave.used.work + 128 * wave.used.blocks > wave.capacity.work
    return WORK + start


@helper
def set_whole(axis: Axis, size: int) -> None:
    axis.origin, axis.direction, axis.length, axis.offset, axis.step, axis.size = 0, 1, size, 0, 1, size


@helper
def key_of(round: int, kernel: int, input_type: int, output_type: int) -> int:
    return ((round << 4 | kernel) << 4 | input_type) << 4 | output_type


@routine
def _next_task(wave: Wave, kernel: int, types: int, source: Picture, target: Picture, height: int, width: int) -> int:
    wave.is_full |= wave.used.tasks == wave.capacity.tasks
    tasks = wave.tasks + wave.used.tasks
    clear(tasks, 1)
    task = tasks[0]
    task.key = key_of(wave.round, kernel, types >> 4, types & 15)
    assign(task.source, source)
    assign(task.target, target)
    set_whole(task.y, height)
    set_whole(task.x, width)
    wave.round += 1
    wave.used.tasks += not wave.is_full
    return 0


@helper
def add_task(wave: Wave, kernel: int, types: int, source: Picture, target: Picture, height: int, width: int) -> Task:
    """In the next round. `types` is sixteen times the input's, plus the output's. The table has one place to spare."""
    task: Task = wave.tasks[wave.used.tasks]
    _next_task(wave, kernel, types, source, target, height, width)
    return task
