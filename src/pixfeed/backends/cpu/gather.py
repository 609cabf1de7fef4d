"""Copy a randomly placed box out of each instance of a strided array, for `random_crop`.

The array's first axes count its *instances*, such as the images of a batch, and are kept whole. Its other axes are
cropped, at a corner that is drawn afresh for each instance. The array may have any number of axes, so they are stepped
through like the wheels of an odometer.
"""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import uniform
from pixfeed.native.memory import Bytes, Ints
from pixfeed.native.moves import copy_rows


@helper
def _count_up(counters: Ints, sizes: Ints, strides: Ints, first_axis: int, end_axis: int) -> tuple[int, bool]:
    """Step the odometer of these axes. Returns the change in address, and false once it has come round to zero."""
    change = 0
    axis = end_axis
    while axis > first_axis:
        axis -= 1
        counters[axis] += 1
        if counters[axis] < sizes[axis]:
            return change + strides[axis], True
        change -= (sizes[axis] - 1) * strides[axis]
        counters[axis] = 0
    return change, False


@helper
def _draw_corner(lengths: Ints, sizes: Ints, strides: Ints, leading: int, rank: int, seed: int, first_draw: int) -> int:
    """The offset in bytes of a random box within an instance. Each axis has its own draw."""
    corner = 0
    for axis in range(leading, rank):
        if lengths[axis] > sizes[axis]:
            start = int(uniform(seed, first_draw + axis) * (lengths[axis] - sizes[axis] + 1))
            corner += start * strides[axis]
    return corner


@routine
def gather_crops(
    out: Bytes, source: Bytes, axes: Ints, rank: int, leading: int, itemsize: int, seed: int, first_instance: int
) -> int:
    """Fill `out`, which is contiguous, with a crop of each instance. The first `leading` axes count instances.

    `axes` has four rows of `rank`: the input's shape, the output's shape, the input's strides, and scratch.
    `first_instance` is the number of the first instance, where the array is part of a larger one.
    """
    lengths = axes
    sizes = axes + rank
    strides = axes + 2 * rank
    counters = axes + 3 * rank

    # The last axes, as far as they are contiguous, make one row of bytes. `copy_rows` also takes the axis before them.
    row_bytes = itemsize
    end_axis = rank  # of those that are left to the odometer
    while end_axis > leading and (strides[end_axis - 1] == row_bytes or sizes[end_axis - 1] == 1):
        end_axis -= 1
        row_bytes *= sizes[end_axis]
    rows = 1
    row_stride = 0
    if end_axis > leading:
        end_axis -= 1
        rows = sizes[end_axis]
        row_stride = strides[end_axis]

    for axis in range(rank):
        counters[axis] = 0
    first_draw = first_instance * rank
    instance_offset = 0
    has_more_instances = True
    while has_more_instances:
        offset = instance_offset + _draw_corner(lengths, sizes, strides, leading, rank, seed, first_draw)
        has_more_rows = True
        while has_more_rows:
            copy_rows(out, row_bytes, source + offset, row_stride, rows, row_bytes)
            change, has_more_rows = _count_up(counters, sizes, strides, leading, end_axis)
            out += rows * row_bytes
            offset += change
        change, has_more_instances = _count_up(counters, sizes, strides, 0, leading)
        first_draw += rank
        instance_offset += change
    return 0
