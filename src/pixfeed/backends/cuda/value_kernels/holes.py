"""The kernel that paints over rectangles."""

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    CONSTANTS,
    SOURCE,
    TARGET,
    constants,
    floats_at,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.noise import random_bits, uniform
from pixfeed.backends.cuda.value_kernels.support import data_of, parameter, parameters_of, pixel_block, plane_pitch_of
from pixfeed.plan.operations import holes

HOLES = parameter(holes.HOLES_OPERATION, "holes")
RECORD_SIZE = parameter(holes.HOLES_OPERATION, "record_size")
NOISE_SPAN = parameter(holes.HOLES_OPERATION, "noise_span")
KEYS = parameter(holes.HOLES_OPERATION, "upper_key")
TOP, LEFT, BOTTOM, RIGHT, FILL = constants(holes.TOP, holes.LEFT, holes.BOTTOM, holes.RIGHT, holes.FILL)


@triton.jit
def fill_holes(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Find the last hole that covers each pixel, and take that one's fill. A mask's fill is at `constants`."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    parameters = parameters_of(task)
    records = data_of(task)
    record_size = tl.load(parameters + RECORD_SIZE).to(tl.int32)
    is_mask = tl.load(task + CONSTANTS) != 0
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        covering = tl.full([BLOCK], -1, tl.int32)
        for hole in range(tl.load(parameters + HOLES).to(tl.int32)):
            record = records + hole * record_size
            covers = (y >= tl.load(record + TOP).to(tl.int32)) & (y < tl.load(record + BOTTOM).to(tl.int32))
            covers &= (x >= tl.load(record + LEFT).to(tl.int32)) & (x < tl.load(record + RIGHT).to(tl.int32))
            covering = tl.where(covers, hole, covering)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            fill = tl.load(records + covering * record_size + FILL + channel, covering >= 0, 0.0)
            fill += uniform(random_bits(task, y, x, channel, parameters + KEYS)) * tl.load(parameters + NOISE_SPAN)
            fill = tl.where(is_mask, tl.load(floats_at(task, CONSTANTS) + channel, is_mask, 0.0), fill)
            put(out + channel * out_plane_pitch, tl.where(covering >= 0, fill, values), live, OUT)
