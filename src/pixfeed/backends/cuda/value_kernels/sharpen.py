"""The kernel that sharpens."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    LENGTH,
    SOURCE,
    TARGET,
    X,
    Y,
    clip_and_round,
    int32_field,
    own_task,
    picture,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import (
    is_as_pillow,
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
)
from pixfeed.backends.cuda.value_kernels.tone import enhance
from pixfeed.plan.operations.filters import FILTER_OPERATION

AMOUNT = parameter(FILTER_OPERATION, "amount")
LOW = parameter(FILTER_OPERATION, "low")
HIGH = parameter(FILTER_OPERATION, "high")


@triton.jit
def sharpen(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Move each value away from the 3 x 3 mean in which it counts five times in 13. The border stays as it is."""
    task = own_task(table)
    _, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, IN)
    parameters = parameters_of(task)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        is_inner = (
            live & (y > 0) & (x > 0) & (y < int32_field(task, Y + LENGTH) - 1) & (x < int32_field(task, X + LENGTH) - 1)
        )
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            total = tl.zeros([BLOCK], tl.float32)
            for tap in tl.static_range(9):
                neighbours = pixels + channel * plane_pitch + (tap // 3 - 1) * row_pitch + (tap % 3 - 1) * pixel_pitch
                total += tl.load(neighbours, is_inner, 0).to(tl.float32)
            factor = tl.load(parameters + AMOUNT)
            if is_as_pillow(task):
                smoothed = tl.floor((total + values * 4) / 13 + 0.5)
                values = tl.where(is_inner, enhance(values, smoothed, factor), values)
            else:
                values += tl.where(is_inner, (values * 9 - total) * ((factor - 1) / 13), 0.0)
            out_plane = out + channel * out_plane_pitch
            values = clip_and_round(values, tl.load(parameters + LOW), tl.load(parameters + HIGH), IN)
            put(out_plane, values, live, OUT)
