"""The kernel that sends values through lookup tables."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    SOURCE,
    TARGET,
    clip_and_round,
    clipped,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import data_of, parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.plan.operations.lut import LUT_OPERATION

TABLES = parameter(LUT_OPERATION, "tables")
ENTRIES = parameter(LUT_OPERATION, "entries")
SCALE = parameter(LUT_OPERATION, "scale")
LOW = parameter(LUT_OPERATION, "low")
HIGH = parameter(LUT_OPERATION, "high")


@triton.jit
def apply_lut(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Interpolate between the two entries nearest to each value, in its channel's table or in the only one."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    parameters = parameters_of(task)
    table_count = tl.load(parameters + TABLES).to(tl.int32)
    entries = tl.load(parameters + ENTRIES)
    scale = tl.load(parameters + SCALE)
    low = tl.load(parameters + LOW)
    high = tl.load(parameters + HIGH)
    tables = data_of(task)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            place = clipped(values * scale, 0.0, entries - 1)
            below = tl.minimum(place, entries - 2).to(tl.int32)
            fraction = place - below.to(tl.float32)
            entry = tables + (channel % table_count) * entries.to(tl.int32) + below
            values = tl.load(entry) * (1 - fraction) + tl.load(entry + 1) * fraction
            put(out + channel * out_plane_pitch, clip_and_round(values, low, high, OUT), live, OUT)
