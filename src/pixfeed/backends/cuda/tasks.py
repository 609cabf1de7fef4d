"""The tables that the host writes and the GPU's kernels read.

A *wave* is as many sources as fit the buffers. Each operation of their rows becomes one or more *tasks*, each of which
is one kernel's work on one picture. A task belongs to a *round*, and rounds run in order. All the tasks of a round
that have the same kernel and types run in one *launch*.

Until a wave gets its place on the device, addresses in its upload and in its work memory count from bases that no real
address has.
"""

from typing import Annotated

import numpy as np

from pixfeed.backends.cpu.sizes import aligned
from pixfeed.backends.cpu.weights import Weights
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, assign, clear
from pixfeed.native.picture import Picture, Region
from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.table import Axis
from pixfeed.plan.tiles import Tile

# The kernels that the back end launches by its own choice. The first three decode JPEGs, and take no tasks.
_OWN_KERNELS = (
    "pixfeed.backends.cuda.jpeg_kernels.entropy",
    "pixfeed.backends.cuda.jpeg_kernels.transform",
    "pixfeed.backends.cuda.jpeg_kernels.to_rgb",
    "pixfeed.backends.cuda.geometry_kernels.move",
    "pixfeed.backends.cuda.geometry_kernels.weigh",
    "pixfeed.backends.cuda.geometry_kernels.convolve",
    "pixfeed.backends.cuda.warp_kernel.sample",
    "pixfeed.backends.cuda.value_kernels.levels.tally",
)
ENTROPY, TRANSFORM, TO_RGB, MOVE, WEIGH, CONVOLVE, SAMPLE, TALLY = range(len(_OWN_KERNELS))


def _list_kernels() -> tuple[str, ...]:
    """The import paths of the back end's own kernels, and then of those that the table of operations names."""
    paths = list(_OWN_KERNELS)
    for operation in OPERATIONS:
        for lowering in (operation.gpu, *operation.gpu_by_mode.values()):
            if lowering and lowering.kernel and lowering.kernel not in paths:
                paths.append(lowering.kernel)
    return tuple(paths)


KERNEL_PATHS = _list_kernels()  # a kernel's number is its position here
KERNELS = tuple(path.rpartition(".")[2] for path in KERNEL_PATHS)  # their names

# A task's key holds, from its highest bits down: its round, its kernel, its input's type and its output's type. All
# but the round make the number of a *variant*, which is a kernel as it is compiled for two types.
_TYPE_BITS = 4
_KERNEL_BITS = 8
_TYPE_MASK = (1 << _TYPE_BITS) - 1
VARIANT_MASK = (1 << (_KERNEL_BITS + 2 * _TYPE_BITS)) - 1

BASE_BITS = 60
UPLOAD = 1 << BASE_BITS  # the base of addresses in the upload
WORK = 2 << BASE_BITS  # and of those in the work memory
UPLOAD_ALIGNMENT = 64
DEVICE_ALIGNMENT = 256
BLOCK_BYTES = 128  # of a JPEG block's coefficients, and also of a quantisation table

MEAN_GREY, GAINS_AND_BIASES, EQUALIZING_TABLES = range(3)  # what TALLY leaves, by its task's mode
ACROSS, DOWN = range(2)  # the axis along which a pass filters


class Task(Struct):
    """One kernel's work on one picture. Each kernel's docstring says which of the last fields it reads."""

    key: int  # tasks are launched in its order, and together if they have the same one
    source: Picture
    target: Picture
    table: int  # these three are addresses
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

    words: int  # the address of its bits, as big-endian words
    tables: int  # of its Huffman tables
    quant: int  # of its quantisation tables
    samples: int  # and of its blocks after the inverse transform
    picture: Picture
    word_count: int
    table_numbers: int  # four bits each: which of `tables` are each component's DC and AC table
    subtables_at: int
    interval: int  # MCUs between restarts
    components: int
    across: int  # luma blocks in an MCU
    down: int
    mcu_blocks: int
    mcus: Region
    coefficients: int  # an address, which counts from the wave's first block until the wave has its place
    height: int  # as stored
    width: int
    transposed: int
    reverse_rows: int
    reverse_columns: int
    wanted: Region  # of the upright image
    source: int
    overflowed: int  # the kernels set this


class Segment(Struct):
    """The blocks of a JPEG from one index entry to the next, which one GPU thread decodes."""

    at: np.int32  # in bits
    predictors: Annotated[Pointer[np.int32], 3]
    first_block: np.int32  # in the window
    blocks: np.int32
    jpeg: np.int32
    before_restart: np.int32  # MCUs; negative if the file has no restarts


class Launch(Struct):
    """One launch of a kernel, over all the tasks or JPEGs that have its key."""

    key: int
    count: int  # of pictures
    most: int  # items in one of them
    table: int  # the address of the JPEGs, or of the tasks' addresses
    next: int  # where to list its next task


class Used(Struct):
    """An amount of each thing that a wave can run out of."""

    upload: int  # bytes
    work: int
    blocks: int  # the others are counts
    segments: int
    jpegs: int
    tasks: int


class Wave(Struct):
    """The tables of one wave, on the host, and the state of filling them."""

    upload: Bytes
    segments: Pointer[Segment]
    jpegs: Pointer[Jpeg]
    tasks: Pointer[Task]
    launches: Pointer[Launch]
    launch_count: int
    failure: int  # the driver's first error
    used: Used
    capacity: Used  # `work` includes the blocks' coefficients
    before: Used  # what was used before the current source, to go back to if that does not fit
    is_full: int
    round: int  # of the current row's next task
    pictures: Annotated[Pointer[Picture], 8]  # the rest is work memory for making tasks
    across: Weights
    down: Weights
    tile: Tile
    bend: int  # the address of the current warp's, or 0


@helper
def key_of(round: int, kernel: int, input_type: int, output_type: int) -> int:
    """The key of a task. In round 0 it is also the number of the kernel's variant."""
    return (((round << _KERNEL_BITS) | kernel) << (2 * _TYPE_BITS)) | type_pair(input_type, output_type)


@helper
def type_pair(input_type: int, output_type: int) -> int:
    """Two positions in DTYPES, as one number."""
    return (input_type << _TYPE_BITS) | output_type


@helper
def kernel_of(key: int) -> int:
    return (key & VARIANT_MASK) >> (2 * _TYPE_BITS)


@helper
def types_of(key: int) -> tuple[int, int]:
    """The input's type and the output's, from a key or a `type_pair`."""
    return (key >> _TYPE_BITS) & _TYPE_MASK, key & _TYPE_MASK


@routine
def claim_upload(wave: Wave, size: int) -> int:
    """The offset of `size` bytes of the upload. If they do not fit, the wave is full, and they must not be written."""
    start = wave.used.upload
    wave.used.upload += aligned(size, UPLOAD_ALIGNMENT)
    wave.is_full |= wave.used.upload > wave.capacity.upload
    return start


@routine
def claim_work(wave: Wave, size: int) -> int:
    """The address of `size` bytes on the device. If they do not fit, the wave is full."""
    start = wave.used.work
    wave.used.work += aligned(size, DEVICE_ALIGNMENT)
    wave.is_full |= wave.used.work + BLOCK_BYTES * wave.used.blocks > wave.capacity.work
    return WORK + start


@helper
def _set_whole(axis: Axis, size: int) -> None:
    """Make an axis read `size` pixels in order, from the first."""
    axis.origin = 0
    axis.direction = 1
    axis.length = size
    axis.offset = 0
    axis.step = 1
    axis.size = size


@routine
def _write_task(wave: Wave, kernel: int, types: int, source: Picture, target: Picture, height: int, width: int) -> int:
    wave.is_full |= wave.used.tasks == wave.capacity.tasks
    clear(wave.tasks + wave.used.tasks, 1)
    task = wave.tasks[wave.used.tasks]
    input_type, output_type = types_of(types)
    task.key = key_of(wave.round, kernel, input_type, output_type)
    assign(task.source, source)
    assign(task.target, target)
    _set_whole(task.y, height)
    _set_whole(task.x, width)
    wave.round += 1
    if not wave.is_full:
        wave.used.tasks += 1
    return 0


@helper
def add_task(wave: Wave, kernel: int, types: int, source: Picture, target: Picture, height: int, width: int) -> Task:
    """Add a task with an output of this size, in the next round. `types` is a `type_pair`.

    The caller may fill in the task's other fields even if the wave is full, since the table has an extra place.
    """
    task: Task = wave.tasks[wave.used.tasks]
    _write_task(wave, kernel, types, source, target, height, width)
    return task
