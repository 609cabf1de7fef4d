"""Copy a randomly placed box out of each instance of a strided array."""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, copy
from pixfeed.native.vector import load, store
from pixfeed.randomness import uniform

_LONG_RUN = 1024  # from here on, the C library's copy is worth its call


@helper
def _copy_runs(out: Bytes, source: Bytes, runs: int, stride: int, size: int) -> None:
    """Pack `runs` runs of `size` bytes. A run's last piece overlaps the one before."""
    if size >= _LONG_RUN:
        for run in range(runs):
            copy(out + run * size, source + run * stride, size)
    elif size > 64:
        for _ in range(runs):
            for at in range(0, size - 64, 64):
                store(out + at, load(source + at, 64))
            store(out + (size - 64), load(source + (size - 64), 64))
            out, source = out + size, source + stride
    elif size >= 32:
        for _ in range(runs):
            store(out, load(source, 32))
            store(out + (size - 32), load(source + (size - 32), 32))
            out, source = out + size, source + stride
    elif size >= 8:
        second, third, last = min(8, size - 8), min(16, size - 8), size - 8
        for _ in range(runs):
            store(out, load(source, 8))
            store(out + second, load(source + second, 8))
            store(out + third, load(source + third, 8))
            store(out + last, load(source + last, 8))
            out, source = out + size, source + stride
    elif size >= 4:
        for _ in range(runs):
            store(out, load(source, 4))
            store(out + (size - 4), load(source + (size - 4), 4))
            out, source = out + size, source + stride
    else:
        for _ in range(runs):
            out[0], out[size >> 1], out[size - 1] = source[0], source[size >> 1], source[size - 1]
            out, source = out + size, source + stride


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
            _copy_runs(out, source + at, runs, stride, size)
            change, inside = _count_up(counters, sizes, strides, leading, outer)
            out, at = out + runs * size, at + change
        change, more = _count_up(counters, sizes, strides, 0, leading)
        draw, start = draw + rank, start + change
    return 0
