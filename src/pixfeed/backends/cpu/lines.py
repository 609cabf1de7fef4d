"""Move runs of pixels to and from lines of float32, for kernels that do the same sums on every pixel type."""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded
from pixfeed.native.memory import Floats, Pointer, Sample, itemsize
from pixfeed.native.picture import Picture
from pixfeed.native.vector import Vector, clamp, convert, load, store
from pixfeed.plan.table import Operation

LANES = 16


@helper
def whole_vectors(count: int) -> int:
    return (count + LANES - 1) & -LANES


@helper
def corner_of(operation: Operation, source: Picture, pixels: Pointer[Sample], cropped: bool) -> Pointer[Sample]:
    """The first pixel that an operation sees, or if `cropped` the first that it outputs."""
    top, left = operation.y.origin + cropped * operation.y.offset, operation.x.origin + cropped * operation.x.offset
    return pixels + (top * source.row_pitch + left * source.pixel_pitch)


@helper
def floats(pixels: Pointer[Sample]) -> Vector:
    return convert(load(pixels, LANES), np.float32)


@helper
def settled(values: Vector, like: Pointer[Sample], low: float, high: float) -> Vector:
    """As an image of this type would hold them."""
    values = clamp(values, low, high)
    return values if itemsize(like) == 4 else rounded(values)


@routine
def read_line(line: Floats, pixels: Pointer[Sample], count: int) -> int:
    for at in range(count if count < LANES else 0):
        line[at] = pixels[at]
    for first in range(0, count if count >= LANES else 0, LANES):
        at = min(first, count - LANES)  # the last vector overlaps its neighbour
        store(line + at, floats(pixels + at))
    return 0


@routine
def write_line(out: Pointer[Sample], line: Floats, count: int, low: float, high: float) -> int:
    """Clip and round. The line must have room for a whole vector."""
    if count < LANES:
        store(line, settled(load(line, LANES), out, low, high))
        for at in range(count):
            out[at] = line[at]
        return 0
    for first in range(0, count, LANES):
        at = min(first, count - LANES)
        store(out + at, convert(settled(load(line + at, LANES), out, low, high), out))
    return 0
