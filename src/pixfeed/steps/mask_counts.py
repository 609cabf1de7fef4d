"""Count a mask's pixels, for the crops that decide by it.

The kernels keep the GIL: NumPy would give it up several times for each mask, and win it back slowly from a busy loop.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Bytes, Ints, Pointer, Sample

_DRAW_BITS = 32
_NONE = -1


@helper
def _count_others(pixels: Bytes, count: int, values: Ints, value_count: int) -> int:
    """How many of `count` bytes are none of some `values`, which are all different."""
    others = count
    for number in range(value_count):
        value = np.uint8(values[number])
        same = np.int32(0)  # narrow, so that the compiler counts many at once
        for at in range(count):
            same = np.int32(same + np.int32(pixels[at] == value))
        others -= int(same)
    return others


@brief_routine
def _find_other(pixels: Bytes, height: int, width: int, values: Ints, value_count: int, draw: int) -> int:
    """The place of one of the pixels that are none of `values`, as `_DRAW_BITS` random bits choose it; or -1."""
    total = _count_others(pixels, height * width, values, value_count)
    left = (draw * total) >> _DRAW_BITS
    for row_start in range(0, height * width if total else 0, width):
        in_row = _count_others(pixels + row_start, width, values, value_count)
        if left < in_row:
            for at in range(row_start, row_start + width):
                left -= _count_others(pixels + at, 1, values, value_count)
                if left < 0:
                    return at
        left -= in_row
    return _NONE


def foreground_pixel(mask: NDArray[Any], background: Sequence[float], draw: float) -> tuple[int, int]:
    """Return the y and x of a pixel that has a value other than the `background`'s, or -1 for both if none has.

    `draw` is a uniform number that chooses among them. The mask is (H, W) or (H, W, C).
    """
    if mask.ndim == 3 or mask.dtype != np.uint8:
        is_foreground = ~np.isin(mask, background)
        mask = np.asarray(np.atleast_3d(is_foreground).any(axis=2)).view(np.uint8)
        background = (0,)
    values = np.array([value for value in set(background) if value in range(256)], np.int64)
    height, width = mask.shape
    place = _find_other(np.ascontiguousarray(mask), height, width, values, len(values), int(draw * 2**_DRAW_BITS))
    return (_NONE, _NONE) if place == _NONE else divmod(place, width)


@brief_routine
def _count_classes(counts: Ints, pixels: Pointer[Sample], pitch: int, start: int, height: int, width: int) -> int:
    """Add up the pixels of each value in a window whose first is number `start`. A mask is mostly long runs."""
    for row in range(height):
        line = pixels + (start + row * pitch)
        x = 0
        while x < width:
            run_start = x
            while x < width and line[x] == line[run_start]:
                x += 1
            counts[int(line[run_start])] += x - run_start
    return 0


def first_mixed_window(
    mask: NDArray[Any], corners: NDArray[np.int64], size: tuple[int, int], ignored: float | None, max_share: float
) -> int:
    """Return the number of the first window in which no class has `max_share` of the pixels, or else the last's.

    The mask is (H, W). Each window has its top and left in `corners`, and ends at its `size` or with the mask.
    """
    classes = np.arange(256)
    if mask.dtype != np.uint8:
        classes, numbers = np.unique(mask, return_inverse=True)
        mask = numbers.reshape(mask.shape).astype(np.float32)
    mask = np.ascontiguousarray(mask)
    height, width = np.minimum(size, mask.shape).tolist()
    pitch = mask.shape[1]
    for number, (top, left) in enumerate(corners[:-1].tolist()):
        counts = np.zeros(len(classes), np.int64)
        _count_classes(counts, mask, pitch, top * pitch + left, height, width)
        counts[classes == ignored] = 0
        if counts.max() < max_share * counts.sum():
            return number
    return len(corners) - 1
