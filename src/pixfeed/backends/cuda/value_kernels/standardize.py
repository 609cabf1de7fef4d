"""The kernel that centres and scales floats by the statistics that `tally` has found."""

from typing import Any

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
from pixfeed.backends.cuda.value_kernels.levels import HIGHEST, LOWEST, MEAN, VARIANCE, summary_of
from pixfeed.backends.cuda.value_kernels.support import mode_of, parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.plan.operations import standardize as entry

LIMIT = parameter(entry.STANDARDIZE_OPERATION, "limit")
EPSILON = parameter(entry.STANDARDIZE_OPERATION, "epsilon")
PER_CHANNEL = parameter(entry.STANDARDIZE_OPERATION, "per_channel")
MOMENTS = tl.constexpr(entry.MOMENTS)


@triton.jit
def _centre_and_spread(task: tl.tensor, first: tl.tensor, group: tl.tensor) -> Any:
    """Those of a `group` of channels together."""
    lowest = tl.full([], float("inf"), tl.float32)
    highest = -lowest
    mean = tl.zeros([], tl.float32)
    for channel in range(first, first + group):
        lowest = tl.minimum(lowest, tl.load(summary_of(task, channel) + LOWEST))
        highest = tl.maximum(highest, tl.load(summary_of(task, channel) + HIGHEST))
        mean += tl.load(summary_of(task, channel) + MEAN) / group
    mean = tl.minimum(tl.maximum(mean, lowest), highest)  # exact if it is flat
    variance = tl.zeros([], tl.float32)
    for channel in range(first, first + group):
        distance = tl.load(summary_of(task, channel) + MEAN) - mean
        variance += (tl.load(summary_of(task, channel) + VARIANCE) + distance * distance) / group
    by_moments = mode_of(task) == MOMENTS
    return tl.where(by_moments, mean, lowest), tl.where(by_moments, tl.sqrt(variance), highest - lowest)


@triton.jit
def standardize(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Statistics are shared by a *group* of channels, which is each one alone or all of them."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    parameters = parameters_of(task)
    limit = tl.load(parameters + LIMIT)
    channels = int32_field(task, SOURCE + CHANNELS)
    group = tl.where(tl.load(parameters + PER_CHANNEL) != 0, 1, channels)
    for channel in range(channels):
        centre, spread = _centre_and_spread(task, (channel + 0 * group) // group * group, group)
        gain = 1 / (spread + tl.load(parameters + EPSILON))
        for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
            pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
            values = (tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32) - centre) * gain
            put(out + channel * out_plane_pitch, clip_and_round(values, -limit, limit, OUT), live, OUT)
