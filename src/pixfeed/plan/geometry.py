"""Which input pixels an output pixel of a pad or a resize is made from, along one axis.

The planner and the kernels must agree on this exactly, so both ask here. A *place* is the number of a pixel along the
axis, and pixel i covers the positions from i to i + 1. A resized pixel is a weighted sum of its *taps*: the input
pixels under a filter that is centred on it.
"""

from math import floor

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.plan.operations.geometry import BORDERS, RESCALE_FILTERS, RESIZE_LIBRARIES
from pixfeed.plan.table import Axis, Operation

CONSTANT, EDGE, REFLECT, SYMMETRIC = range(len(BORDERS))
_FILTER_COUNT = len(RESCALE_FILTERS)
NEAREST, BILINEAR, BICUBIC, LANCZOS, BOX, HAMMING, AREA, LANCZOS4 = range(_FILTER_COUNT)
_RADII = np.array([1.0, 1.0, 2.0, 3.0, 0.5, 1.0, 0.5, 4.0])  # from each filter's centre to its end, in its own units
_TIE = 1e-6  # pixels; a filter that reaches so much further has both pixels that rounding might choose
_PILLOW, _TORCH, _OPENCV = range(len(RESIZE_LIBRARIES))


@helper
def fold(place: int, length: int, border: int) -> int:
    """The pixel, of `length`, that stands at any `place` under a border rule; or -1 for the fill.

    Before the pixels a b c d, EDGE puts a a a, REFLECT puts d c b, and SYMMETRIC puts c b a.
    """
    if 0 <= place < length:
        return place
    if border == CONSTANT:
        return -1
    if border == EDGE or length == 1:
        return 0 if place < 0 else length - 1
    edge_repeats = int(border == SYMMETRIC)
    period = 2 * (length - 1 + edge_repeats)
    if abs(place) < period:  # as nearly always, which saves a division
        place += period if place < 0 else 0
    else:
        place %= period
    return place if place < length else period - edge_repeats - place


@helper
def filter_in(mode: int) -> int:
    """The filter that the mode of a resize or a warp has, whichever library's rounding goes with it."""
    return mode % _FILTER_COUNT


@helper
def filter_of(operation: Operation) -> int:
    return filter_in(operation.mode)


@helper
def rounds_as_torch(operation: Operation) -> bool:
    """Whether a resize has PyTorch's order of passes, precision of weights and ties, and not Pillow's."""
    return operation.mode // _FILTER_COUNT == _TORCH


@helper
def rounds_as_opencv(operation: Operation) -> bool:
    """Whether a resize has OpenCV's nearest pixels. Its other filters need only come within a level of OpenCV's."""
    return operation.mode // _FILTER_COUNT == _OPENCV


@helper
def keeps_overshoot(operation: Operation) -> bool:
    """Whether a resize can pass the range of uint8 in its first pass, and must not be clipped before its second."""
    return rounds_as_opencv(operation) and (filter_of(operation) == BICUBIC or filter_of(operation) == LANCZOS4)


@helper
def grows(operation: Operation) -> bool:
    """Whether a resize makes either side longer."""
    return operation.y.length < operation.y.scaled or operation.x.length < operation.x.scaled


@helper
def stretch(operation: Operation, axis: Axis) -> float:
    """How many input pixels one unit of the filter spans. It is more than 1 where an antialiased resize shrinks."""
    return max(axis.length / axis.scaled, 1.0) if operation.antialias else 1.0


@helper
def scale_and_radius(operation: Operation, axis: Axis) -> tuple[float, float]:
    """The input pixels from one resized pixel to the next, and from its centre to its filter's end."""
    scale = axis.length / axis.scaled
    if filter_of(operation) == AREA:  # every pixel that the resized one touches, and at least two
        return scale, (max(scale, 1.0) + 1.0) / 2 + _TIE * grows(operation)
    return scale, _RADII[filter_of(operation)] * stretch(operation, axis)


@helper
def taps(scale: float, radius: float, place: int) -> tuple[float, int, int]:
    """The centre in the input of resized pixel `place`, and the range of its taps, which may pass the input's ends."""
    centre = (place + 0.5) * scale
    start = floor(centre - radius + 0.5)
    stop = floor(centre + radius + 0.5)
    return centre, start, stop


@helper
def centre_pixel(axis: Axis, place: int) -> int:
    """The input pixel under the centre of resized pixel `place`, in PyTorch's float32 arithmetic."""
    scale = np.float32(axis.length) / np.float32(axis.scaled)
    return min(int(np.float32(place + 0.5) * scale), axis.length - 1)


@helper
def corner_pixel(operation: Operation, axis: Axis, place: int) -> int:
    """The input pixel under the first corner of resized pixel `place`, in OpenCV's or else PyTorch's arithmetic."""
    if rounds_as_opencv(operation):
        return min(int(place * (1.0 / (axis.scaled / axis.length))), axis.length - 1)
    scale = np.float32(axis.length) / np.float32(axis.scaled)
    return min(int(np.float32(place) * scale), axis.length - 1)
