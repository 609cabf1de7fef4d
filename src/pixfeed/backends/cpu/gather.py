"""Copy a randomly placed box out of each instance of a strided array."""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints
from pixfeed.native.moves import copy_rows
from pixfeed.steps.randomness import uniform


@helper
def _count_up(counters: Ints, sizes: Ints, strides: Ints, first: int, end: int) -> tuple[int, bool]:
    """Step an odometer over these axes. Returns the change in address, and whether it has more to come."""
    change, axis = 0, end
    while axis > first:
        axis -= 1
        counters[axis] += 1
        if counters[axis] < sizes[axis]:
            return change + strides[axis], True
        change -= (sizes[axis] - 1) * strides[axis]
        counters[axis] = 0
    return change, False


@helper
def _corner(lengths: Ints, sizes: Ints, strides: Ints, leading: int, rank: int, seed: int, draw: int) -> int:
    corner = 0
    for axis in range(leading, rank):
        if lengths[axis] > sizes[axis]:
            corner += int(uniform(seed, draw + axis) * (lengths[axis] - sizes[axis] + 1)) * strides[axis]
    return corner


@routine
def gather_crops(
    out: Bytes, source: Bytes, axes: Ints, rank: int, leading: int, itemsize: int, seed: int, first: int
) -> int:
    """`axes` has four rows: the input's shape, the output's shape, the input's strides, and scratch.

    `first` is the number of the first instance, where the array is part of a larger one.
    """
    lengths, sizes, strides, counters = axes, axes + rank, axes + 2 * rank, axes + 3 * rank
    size, outer = itemsize, rank
    while outer > leading and (strides[outer - 1] == size or sizes[outer - 1] == 1):
        outer -= 1
        size *= sizes[outer]
    runs, stride = 1, 0
    if outer > leading:
        outer -= 1
        runs, stride = sizes[outer], strides[outer]
    for axis in range(rank):
        counters[axis] = 0
    draw, start, more = first * rank, 0, True
    while more:
        at, inside = start + _corner(lengths, sizes, strides, leading, rank, seed, draw), True
        while inside:
            copy_rows(out, size, source + at, stride, runs, size)
            change, inside = _count_up(counters, sizes, strides, leading, outer)
            out, at = out + runs * size, at + change
        change, more = _count_up(counters, sizes, strides, 0, leading)
        draw, start = draw + rank, start + change
    return 0
