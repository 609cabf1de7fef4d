"""The kernel that filters with any weights."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    FLOAT32,
    LENGTH,
    MARGIN,
    TARGET,
    X,
    Y,
    clip_and_round,
    fold,
    int32_field,
    load_three,
    own_task,
    pixel_count,
    put_three,
)
from pixfeed.backends.cuda.value_kernels.support import (
    data_of,
    mode_of,
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
    seen_picture,
)
from pixfeed.plan.operations.convolve import CONVOLVE_OPERATION

LOW = parameter(CONVOLVE_OPERATION, "low")
HIGH = parameter(CONVOLVE_OPERATION, "high")


@triton.jit
def apply_weights(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Correlate three channels at a time with the operation's weights, adding them up in the CPU's order."""
    task = own_task(table)
    corner, row_pitch, pixel_pitch, plane_pitch = seen_picture(task, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    channels = int32_field(task, TARGET + CHANNELS)
    height = int32_field(task, Y + LENGTH)
    width = int32_field(task, X + LENGTH)
    margin_y = int32_field(task, Y + MARGIN)
    margin_x = int32_field(task, X + MARGIN)
    border = mode_of(task)
    weights = data_of(task)
    low = tl.load(parameters_of(task) + LOW)
    high = tl.load(parameters_of(task) + HIGH)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        _, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(0, channels, 3):
            red = tl.zeros([BLOCK], tl.float32)
            green = tl.zeros([BLOCK], tl.float32)
            blue = tl.zeros([BLOCK], tl.float32)
            for down in range(2 * margin_y + 1):
                row = fold(y - margin_y + down, height, border)
                for across in range(2 * margin_x + 1):
                    weight = tl.load(weights + down * (2 * margin_x + 1) + across)
                    if weight != 0:
                        column = fold(x - margin_x + across, width, border)
                        pixels = corner + row * row_pitch + column * pixel_pitch + channel * plane_pitch
                        is_inside = live & (row >= 0) & (column >= 0)
                        values = load_three(pixels, plane_pitch, is_inside, channels - channel, tl.float32)
                        red += values[0] * weight
                        green += values[1] * weight
                        blue += values[2] * weight
            if OUT < FLOAT32:  # clipping floats would lose a NaN
                red = clip_and_round(red, low, high, OUT)
                green = clip_and_round(green, low, high, OUT)
                blue = clip_and_round(blue, low, high, OUT)
            put_three(
                out + channel * out_plane_pitch, out_plane_pitch, (red, green, blue), live, channels - channel, OUT
            )
