"""The kernel that adds noise, or erases a rectangle. Its hash is that of `backends.cpu.noise`."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import noise as cpu_noise
from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    CONSTANTS,
    LENGTH,
    SOURCE,
    TARGET,
    VARIANT,
    X,
    clip_and_round,
    constants,
    floats_at,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import data_of, parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.plan.operations.noise import ERASE_OPERATION, NOISE_OPERATION

MEAN = parameter(NOISE_OPERATION, "mean")
SIGMA = parameter(NOISE_OPERATION, "sigma")
LOW = parameter(NOISE_OPERATION, "low")
HIGH = parameter(NOISE_OPERATION, "high")
KEYS = parameter(NOISE_OPERATION, "upper_key")
TOP = parameter(ERASE_OPERATION, "top")
LEFT = parameter(ERASE_OPERATION, "left")
BOTTOM = parameter(ERASE_OPERATION, "bottom")
RIGHT = parameter(ERASE_OPERATION, "right")

KEY_SHIFT = tl.constexpr(cpu_noise.KEY_SHIFT)
UNIFORM_BITS, UNIFORM_STEP = constants(cpu_noise.UNIFORM_BITS, 2.0**-cpu_noise.UNIFORM_BITS)
FIRST_FACTOR, SECOND_FACTOR = constants(*cpu_noise.HASH_FACTORS)
C0, C1, C2, D1, D2, D3 = constants(*cpu_noise.INVERSE_NORMAL)


@triton.jit
def _hash(bits: tl.tensor) -> Any:
    bits = (bits ^ (bits >> 16)) * tl.full([], FIRST_FACTOR, tl.uint32)
    bits = (bits ^ (bits >> 15)) * tl.full([], SECOND_FACTOR, tl.uint32)
    return bits ^ (bits >> 16)


@triton.jit
def random_bits(task: tl.tensor, y: tl.tensor, x: tl.tensor, channel: tl.tensor, keys: tl.tensor) -> Any:
    """32 random bits for a channel of each of these pixels. `keys` points at the upper key, which the lower follows."""
    channels = int32_field(task, TARGET + CHANNELS)
    pixel_number = (y * int32_field(task, X + LENGTH) + x).to(tl.uint32)
    # In the interpreter `channel` is a Python int, which has no `to` until a tensor is added to it.
    place = pixel_number * channels.to(tl.uint32) + (channel + 0 * channels).to(tl.uint32)
    return _hash(_hash(place + (tl.load(keys).to(tl.uint32) << KEY_SHIFT)) ^ tl.load(keys + 1).to(tl.uint32))


@triton.jit
def uniform(bits: tl.tensor) -> Any:
    """Uniform numbers in [0, 1) from random bits."""
    return (bits >> (32 - UNIFORM_BITS)).to(tl.float32) * UNIFORM_STEP


@triton.jit
def normal(bits: tl.tensor) -> Any:
    """Standard normal numbers from random bits. The top bit is the sign, and the others are the tail's probability."""
    tail = ((bits & 0x7FFFFFFF).to(tl.float32) + 0.5) * 2.0**-32
    t = tl.sqrt(-2 * tl.log(tail))
    value = t - ((t * C2 + C1) * t + C0) / (((t * D3 + D2) * t + D1) * t + 1)
    return tl.where((bits >> 31) != 0, -value, value)


@triton.jit
def noise(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Add noise; or with `variant`, erase a rectangle to the fill at `constants`, or in its data, plus noise."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, IN)
    parameters = parameters_of(task)
    channels = int32_field(task, TARGET + CHANNELS)
    erases = int32_field(task, VARIANT) != 0
    fill = data_of(task)
    if tl.load(task + CONSTANTS) != 0:
        fill = floats_at(task, CONSTANTS)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        changes = y >= 0  # all of them
        if erases:
            changes = (y >= tl.load(parameters + TOP)) & (y < tl.load(parameters + BOTTOM))
            changes &= (x >= tl.load(parameters + LEFT)) & (x < tl.load(parameters + RIGHT))
        for channel in range(channels):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            changed = tl.where(erases, tl.load(fill + channel, erases, 0.0), values)
            deviations = normal(random_bits(task, y, x, channel, parameters + KEYS))
            changed = changed + deviations * tl.load(parameters + SIGMA) + tl.load(parameters + MEAN)
            changed = clip_and_round(changed, tl.load(parameters + LOW), tl.load(parameters + HIGH), IN)
            put(out + channel * out_plane_pitch, tl.where(changes, changed, values), live, OUT)
