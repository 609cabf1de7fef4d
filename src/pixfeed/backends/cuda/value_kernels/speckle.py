"""The kernel that changes each value by a random number."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    FLOAT32,
    SOURCE,
    TARGET,
    clip_and_round,
    constants,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.noise import normal, random_bits, uniform
from pixfeed.backends.cuda.value_kernels.support import (
    data_of,
    mode_of,
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
)
from pixfeed.plan.operations import speckle as entry

OFFSET = parameter(entry.SPECKLE_OPERATION, "offset")
SCALE = parameter(entry.SPECKLE_OPERATION, "scale")
PER_CHANNEL = parameter(entry.SPECKLE_OPERATION, "per_channel")
LOW = parameter(entry.SPECKLE_OPERATION, "low")
HIGH = parameter(entry.SPECKLE_OPERATION, "high")
KEYS = parameter(entry.SPECKLE_OPERATION, "upper_key")
ADD_NORMAL, MULTIPLY, DROP = constants(entry.ADD_NORMAL, entry.MULTIPLY, entry.DROP)


@triton.jit
def _whole(values: tl.tensor, TYPE: tl.constexpr) -> Any:
    """The values, without their fractions if the type is an integer."""
    if TYPE < FLOAT32:
        values = values.to(tl.int32).to(tl.float32)
    return values


@triton.jit
def speckle(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Without `per_channel`, all of a pixel's values have the random bits of its first."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    parameters = parameters_of(task)
    kind = mode_of(task)
    channel_step = tl.load(parameters + PER_CHANNEL).to(tl.int32)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            bits = random_bits(task, y, x, channel_step * channel, parameters + KEYS)
            noise = tl.where(kind == ADD_NORMAL, normal(bits), uniform(bits))
            numbers = noise * tl.load(parameters + SCALE) + tl.load(parameters + OFFSET)
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            if kind == DROP:
                values = tl.where(numbers < 0, tl.load(data_of(task) + channel), values)
            elif kind == MULTIPLY:
                values = _whole(values * numbers, IN)
            else:
                values += _whole(numbers, IN)
            values = clip_and_round(values, tl.load(parameters + LOW), tl.load(parameters + HIGH), IN)
            put(out + channel * out_plane_pitch, values, live, OUT)
