"""Which input pixels an output pixel is made from. The planner and the kernels must agree on this, so both ask here."""

from math import floor

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS
from pixfeed.plan.table import Axis, Operation

CONSTANT, EDGE, REFLECT, SYMMETRIC = range(len(BORDERS))
NEAREST, BILINEAR, BICUBIC = range(len(INTERPOLATIONS))


@helper
def fold(place: int, length: int, border: int) -> int:
    """The pixel that stands at `place` under a border rule, or -1 for the fill."""
    if 0 <= place < length:
        return place
    if border == CONSTANT:
        return -1
    if border == EDGE or length == 1:
        return 0 if place < 0 else length - 1
    repeated = int(border == SYMMETRIC)
    period = 2 * (length - 1 + repeated)
    place %= period
    return place if place < length else period - repeated - place


@helper
def stretch(operation: Operation, axis: Axis) -> float:
    """How many input pixels one unit of the filter spans."""
    return max(axis.length / axis.scaled, 1.0) if operation.antialias else 1.0


@helper
def scale_and_radius(operation: Operation, axis: Axis) -> tuple[float, float]:
    """The input pixels from one resized pixel to the next, and from its centre to its filter's end."""
    return axis.length / axis.scaled, (2.0 if operation.mode == BICUBIC else 1.0) * stretch(operation, axis)


@helper
def taps(scale: float, radius: float, place: int) -> tuple[float, int, int]:
    """The centre of resized pixel `place`, and the range of input pixels under its filter, not yet cut to the input."""
    centre = (place + 0.5) * scale
    return centre, floor(centre - radius + 0.5), floor(centre + radius + 0.5)


@helper
def corner_pixel(axis: Axis, place: int) -> int:
    """The input pixel under the first corner of resized pixel `place`, in PyTorch's float32 arithmetic."""
    scale = np.float32(axis.length) / np.float32(axis.scaled)
    return min(int(np.float32(place) * scale), axis.length - 1)
