"""The kernel that changes hue, saturation and value. Bytes go by way of OpenCV's 8-bit HSV, as on the CPU."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import hsv_bytes
from pixfeed.backends.cuda.kernel_support import (
    FLOAT32,
    SOURCE,
    TARGET,
    UINT8,
    clip_and_round,
    clipped,
    constants,
    load_three,
    own_task,
    pixel_count,
    put,
    rounded,
)
from pixfeed.backends.cuda.value_kernels.support import parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.backends.cuda.value_kernels.tone import LEAST_CHROMA, channel_from_hue, hexagon
from pixfeed.plan.operations import hsv

HUE = parameter(hsv.HSV_OPERATION, "hue")
SATURATION_GAIN = parameter(hsv.HSV_OPERATION, "saturation_gain")
SATURATION_BIAS = parameter(hsv.HSV_OPERATION, "saturation_bias")
VALUE_GAIN = parameter(hsv.HSV_OPERATION, "value_gain")
VALUE_BIAS = parameter(hsv.HSV_OPERATION, "value_bias")
WHITE = parameter(hsv.HSV_OPERATION, "white")
HUE_STEPS, SIXTH, FIXED_ONE = constants(hsv.HUE_STEPS, hsv_bytes.SIXTH, 1 << hsv_bytes.FIXED_BITS)
NUDGE = tl.constexpr(2.0**-10)  # keeps a whole number from being rounded down to the one before


@triton.jit
def _ratio(dividend: tl.tensor, divisor: tl.tensor, scale: tl.tensor, TYPE: tl.constexpr) -> Any:
    """`scale * dividend / divisor`. For bytes it is a whole number, made by a rounded reciprocal as in OpenCV."""
    if TYPE == UINT8:
        reciprocal = rounded(tl.div_rn(tl.zeros_like(divisor) + scale * FIXED_ONE, tl.maximum(divisor, 1.0)))
        ratio = rounded((dividend * reciprocal + 0.5) * (1 / FIXED_ONE))
    else:
        ratio = tl.div_rn(dividend, tl.maximum(divisor, LEAST_CHROMA)) * scale
    return ratio


@triton.jit
def change_hsv(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Take each RGB pixel to HSV, change it, and take it back."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    parameters = parameters_of(task)
    white = tl.load(parameters + WHITE)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        red, green, blue = load_three(pixels, plane_pitch, live, 3, tl.float32)
        highest, chroma, sixths_times_chroma = hexagon(red, green, blue)

        hue = _ratio(sixths_times_chroma, chroma, SIXTH, IN) + tl.load(parameters + HUE)
        hue = tl.where(hue < 0, hue + HUE_STEPS, tl.where(hue < HUE_STEPS, hue, hue - HUE_STEPS))
        saturation = _ratio(chroma, highest, white, IN) * tl.load(parameters + SATURATION_GAIN)
        saturation = tl.where(chroma > 0, clipped(saturation + tl.load(parameters + SATURATION_BIAS), 0.0, white), 0.0)
        value = clipped(highest * tl.load(parameters + VALUE_GAIN) + tl.load(parameters + VALUE_BIAS), 0.0, white)
        if IN == UINT8:
            saturation = tl.floor(saturation)
            value = tl.floor(value)

        chroma = value * saturation * (1 / white)
        if IN == UINT8:  # which are rounded down as they are stored
            value += NUDGE
        if IN == FLOAT32:  # a pixel with a NaN stays no data
            value += (red + green + blue) * 0
        for channel in tl.static_range(3):
            values = channel_from_hue(hue * (1 / SIXTH), 5 - 2 * channel, value, chroma)
            if IN != UINT8:
                values = clip_and_round(values, 0.0, white, IN)
            put(out + channel * out_plane_pitch, values, live, OUT)
