"""The kernel that makes an image into blocks, as two nearest resizes would."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import CHANNELS, LENGTH, TARGET, X, Y, int32_field, own_task, pixel_count, put
from pixfeed.backends.cuda.value_kernels.support import parameters_of, pixel_block, plane_pitch_of, seen_picture
from pixfeed.plan.operations.effects import PIXELATE_OPERATION

SCALE_PARTS = tl.constexpr(len(PIXELATE_OPERATION.parameters))


@triton.jit
def _shown_at(places: tl.tensor, length: tl.tensor, scale: tl.tensor) -> Any:
    """Which pixels of an axis stand at these places."""
    exact = length.to(tl.float64) * scale
    nearest = (exact + 0.5).to(tl.int32)
    is_odd_tie = (nearest.to(tl.float64) - exact == 0.5) & (nearest % 2 == 1)
    small_length = tl.maximum(nearest - is_odd_tie.to(tl.int32), 1)
    one = tl.full([], 1.0, tl.float64)
    step = one / (length.to(tl.float64) / small_length.to(tl.float64))
    small_pixels = tl.minimum((places.to(tl.float64) * step).to(tl.int32), small_length - 1)
    return tl.minimum((small_pixels.to(tl.float64) * (one / scale)).to(tl.int32), length - 1)


@triton.jit
def pixelate(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Give each pixel the values of its block's corner."""
    task = own_task(table)
    corner, row_pitch, pixel_pitch, plane_pitch = seen_picture(task, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, OUT)
    scale = tl.zeros([], tl.float64)
    for part in tl.static_range(SCALE_PARTS):
        scale += tl.load(parameters_of(task) + part).to(tl.float64)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        _, out, y, x, live = pixel_block(task, start, IN, BLOCK)
        rows = _shown_at(y, int32_field(task, Y + LENGTH), scale)
        pixels = corner + rows * row_pitch + _shown_at(x, int32_field(task, X + LENGTH), scale) * pixel_pitch
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            values = tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32)
            put(out + channel * out_plane_pitch, values, live, OUT)
