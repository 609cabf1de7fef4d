"""Move runs of pixels to and from lines of float32, for kernels that do the same sums on every pixel type."""

import numpy as np

from pixfeed.backends.cpu.sizes import FLOAT_BYTES, aligned
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded
from pixfeed.native.memory import Floats, Pointer, Sample, itemsize
from pixfeed.native.picture import Picture
from pixfeed.native.vector import Vector, clamp, convert, load, splat, store, where_less
from pixfeed.plan.table import Operation

LANES = 16  # in a vector of float32


@helper
def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of `LANES`."""
    return aligned(count, LANES)


@helper
def corner_of(operation: Operation, source: Picture, pixels: Pointer[Sample], cropped: bool) -> Pointer[Sample]:
    """The first pixel that an operation sees, or if `cropped` the first that it outputs."""
    top = operation.y.origin
    left = operation.x.origin
    if cropped:
        top += operation.y.offset
        left += operation.x.offset
    return pixels + (top * source.row_pitch + left * source.pixel_pitch)


@helper
def row_of(picture: Picture, corner: Pointer[Sample], plane: int, row: int) -> Pointer[Sample]:
    """Where a row of a plane starts, counting from a `corner` in the picture's first plane."""
    return corner + (plane * picture.plane_pitch + row * picture.row_pitch)


@helper
def row_shape(operation: Operation, source: Picture, target: Picture) -> tuple[int, int]:
    """The output's height and width. With no gaps between rows in either picture, it counts as one long row."""
    height = operation.y.size
    width = operation.x.size
    if source.row_pitch == width * source.pixel_pitch and target.row_pitch == width * target.pixel_pitch:
        return 1, width * height
    return height, width


@helper
def load_floats(pixels: Pointer[Sample]) -> Vector:
    return convert(load(pixels, LANES), np.float32)


@helper
def clip_floats(values: Vector, low: float, high: float) -> Vector:
    """Like `clamp`, but NaN stays: it is the one value that is neither above 0 nor below 1."""
    clipped = clamp(values, low, high)
    zeros = splat(0, np.float32, LANES)
    return where_less(zeros, values, clipped, where_less(values, 1, clipped, values))


@helper
def clip_and_round(values: Vector, like: Pointer[Sample], low: float, high: float) -> Vector:
    """Clip the values, and round them if `like` points at integers. Among floats NaN stays, as no data."""
    if itemsize(like) == FLOAT_BYTES:
        return clip_floats(values, low, high)
    return rounded(clamp(values, low, high))


@routine
def read_line(line: Floats, pixels: Pointer[Sample], count: int) -> int:
    """Copy `count` elements into a line, as floats."""
    if count < LANES:
        for at in range(count):
            line[at] = pixels[at]
        return 0
    for first in range(0, count, LANES):
        at = min(first, count - LANES)  # the last vector overlaps its neighbour
        store(line + at, load_floats(pixels + at))
    return 0


@routine
def write_line(out: Pointer[Sample], line: Floats, count: int, low: float, high: float) -> int:
    """Copy `count` elements out of a line, clipped and rounded. The line must be at least a vector long."""
    if count < LANES:
        store(line, clip_and_round(load(line, LANES), out, low, high))
        for at in range(count):
            out[at] = line[at]
        return 0
    for first in range(0, count, LANES):
        at = min(first, count - LANES)
        store(out + at, convert(clip_and_round(load(line + at, LANES), out, low, high), out))
    return 0
