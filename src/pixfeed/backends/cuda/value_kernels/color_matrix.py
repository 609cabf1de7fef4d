"""The kernel that multiplies each pixel by a matrix and adds an offset."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    SOURCE,
    TARGET,
    clip_and_round,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import data_of, parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.plan.operations.color_matrix import COLOR_MATRIX_OPERATION

LOW = parameter(COLOR_MATRIX_OPERATION, "low")
HIGH = parameter(COLOR_MATRIX_OPERATION, "high")


@triton.jit
def apply_color_matrix(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Make each output channel from all the input channels, which after the first come from the cache."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    channels = int32_field(task, SOURCE + CHANNELS)
    low = tl.load(parameters_of(task) + LOW)
    high = tl.load(parameters_of(task) + HIGH)
    matrix = data_of(task)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        for out_channel in range(channels):
            weights = matrix + out_channel * (channels + 1)
            total = tl.zeros([BLOCK], tl.float32) + tl.load(weights + channels)
            for channel in range(channels):
                total += tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32) * tl.load(weights + channel)
            put(out + out_channel * out_plane_pitch, clip_and_round(total, low, high, OUT), live, OUT)
