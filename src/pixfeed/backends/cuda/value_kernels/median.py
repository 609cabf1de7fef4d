"""The kernel that takes medians of squares."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    LENGTH,
    MARGIN,
    SOURCE,
    TARGET,
    X,
    Y,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import pixel_block, plane_pitch_of, seen_picture


@triton.jit
def _smallest_above(
    task: tl.tensor, plane: tl.tensor, y: tl.tensor, x: tl.tensor, live: tl.tensor, bound: tl.tensor, IN: tl.constexpr
) -> Any:
    """Round each pixel, the smallest value above `bound`, and how many times it occurs."""
    _, row_pitch, pixel_pitch, _ = seen_picture(task, IN)
    reach = int32_field(task, X + MARGIN)
    smallest = tl.full(bound.shape, float("inf"), tl.float32)
    count = tl.zeros(bound.shape, tl.int32)
    for down in range(-reach, reach + 1):
        row = plane + tl.minimum(tl.maximum(y + down, 0), int32_field(task, Y + LENGTH) - 1) * row_pitch
        for across in range(-reach, reach + 1):
            column = tl.minimum(tl.maximum(x + across, 0), int32_field(task, X + LENGTH) - 1)
            values = tl.load(row + column * pixel_pitch, live, 0).to(tl.float32)
            is_smaller = (values > bound) & (values < smallest)
            count = tl.where(is_smaller, 1, count + (values == smallest).to(tl.int32))
            smallest = tl.where(is_smaller, values, smallest)
    return smallest, count


@triton.jit
def median(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Climb through each square's values from the smallest, until more than half of them have been passed."""
    task = own_task(table)
    corner = seen_picture(task, IN)[0]
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    side = 2 * int32_field(task, X + MARGIN) + 1
    half = side * side // 2
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        _, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            found = tl.full([BLOCK], -float("inf"), tl.float32)
            passed = tl.zeros([BLOCK], tl.int32)
            while tl.min(passed) <= half:
                smallest, count = _smallest_above(task, corner + channel * plane_pitch, y, x, live, found, IN)
                found = tl.where(passed <= half, smallest, found)
                passed += tl.maximum(count, 1)  # so that it ends among NaN too
            put(out + channel * out_plane_pitch, found, live, OUT)
