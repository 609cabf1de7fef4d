"""The kernel that averages bytes along one axis, in Pillow's fixed-point arithmetic."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    LENGTH,
    MARGIN,
    TARGET,
    X,
    Y,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import (
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
    seen_picture,
)
from pixfeed.plan.operations import filters

WEIGHT = parameter(filters.BOX_BLUR_OPERATION, "weight")
END_WEIGHT = parameter(filters.BOX_BLUR_OPERATION, "end_weight")
BOX_BITS = tl.constexpr(filters.BOX_BITS)
HALF = tl.constexpr(1 << (filters.BOX_BITS - 1))


@triton.jit
def box_blur(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Average along the axis that has a margin, with the image's edges repeated."""
    task = own_task(table)
    _, row_pitch, pixel_pitch, plane_pitch = seen_picture(task, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    is_vertical = int32_field(task, Y + MARGIN) != 0
    axis = tl.where(is_vertical, Y, X)
    axis_pitch = tl.where(is_vertical, row_pitch, pixel_pitch)
    reach = int32_field(task, axis + MARGIN)
    last = int32_field(task, axis + LENGTH) - 1
    weight = tl.load(parameters_of(task) + WEIGHT).to(tl.int64)
    end_weight = tl.load(parameters_of(task) + END_WEIGHT).to(tl.int64)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        place = tl.where(is_vertical, y, x)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            total = tl.full([BLOCK], HALF, tl.int64)
            for tap in range(-reach, reach + 1):
                distance = tl.minimum(tl.maximum(place + tap, 0), last) - place
                values = tl.load(pixels + distance * axis_pitch + channel * plane_pitch, live, 0).to(tl.int64)
                total += values * tl.where((reach == tap) | (reach == -tap), end_weight, weight)
            put(out + channel * out_plane_pitch, (total >> BOX_BITS).to(tl.float32), live, OUT)
