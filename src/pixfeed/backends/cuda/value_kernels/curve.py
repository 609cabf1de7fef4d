"""The kernel for a chain of curves."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    COUNT,
    FLOAT32,
    SOURCE,
    TARGET,
    clipped,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.levels import MEAN, grey_share, summary_of
from pixfeed.backends.cuda.value_kernels.support import (
    OPERATION_FLOATS,
    mode_of,
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
)
from pixfeed.plan.operations import curve

WHITE = parameter(curve.CURVE_OPERATION, "white")
POWER = parameter(curve.CURVE_OPERATION, "power")
GAIN = parameter(curve.CURVE_OPERATION, "gain")
BIAS = parameter(curve.CURVE_OPERATION, "bias")
LOW = parameter(curve.CURVE_OPERATION, "low")
HIGH = parameter(curve.CURVE_OPERATION, "high")
OF_WHITE = tl.constexpr(curve.OF_WHITE)
OF_MEAN_GREY = tl.constexpr(curve.OF_MEAN_GREY)


@triton.jit
def _first_bias_unit(task: tl.tensor, channels: tl.tensor) -> Any:
    """What the first curve's bias is multiplied by."""
    unit = tl.full([], 1.0, tl.float32)
    if mode_of(task) != OF_WHITE:
        unit = tl.zeros([], tl.float32)
        for channel in range(channels):
            share = tl.where(mode_of(task) == OF_MEAN_GREY, grey_share(channel, channels), 1.0 / channels)
            unit += tl.load(summary_of(task, channel) + MEAN) * share
    return unit


@triton.jit
def apply_curves(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Run `count` operations on each value."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    channels = int32_field(task, SOURCE + CHANNELS)
    first_unit = _first_bias_unit(task, channels)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(channels):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            for position in range(int32_field(task, COUNT)):
                parameters = parameters_of(task) + position * OPERATION_FLOATS
                white = tl.load(parameters + WHITE)
                power = tl.load(parameters + POWER)
                if power != 1:
                    values = tl.where(values <= 0, 0.0, tl.exp2(tl.log2(tl.div_rn(values, white)) * power) * white)
                bias = tl.load(parameters + BIAS) * tl.where(position == 0, first_unit, 1.0)
                values = values * tl.load(parameters + GAIN) + bias
                inside = clipped(values, tl.load(parameters + LOW), tl.load(parameters + HIGH))
                values = tl.floor(inside) if IN < FLOAT32 else tl.where(values == values, inside, values)
            put(out + channel * out_plane_pitch, values, live, OUT)
