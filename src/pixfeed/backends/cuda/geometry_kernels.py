"""Triton kernels that move, resize and filter pixels.

Each takes a `table` of the addresses of its tasks, and a `Task` is its work on one picture (see `tasks.py`). Programs
along the first axis take tasks, and those along the second share a task's output pixels, `BLOCK` at a time. `IN` and
`OUT` are the pixel types. A task's last fields mean something else to each kernel, so each docstring says what.

Most variables are vectors with a value for each output pixel, so `tl.where` and the masks of loads and stores take the
place of `if`. The mask `live` says which of those pixels exist.
"""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import weights as cpu_weights
from pixfeed.backends.cuda import tasks
from pixfeed.backends.cuda.kernel_support import (
    AUX,
    CHANNELS,
    CONSTANTS,
    COUNT,
    DIRECTION,
    LENGTH,
    MODE,
    OFFSET,
    ORIGIN,
    SIZE,
    SOURCE,
    STEP,
    TABLE,
    TAPS,
    TARGET,
    UINT8,
    VARIANT,
    X,
    Y,
    floats_at,
    fold,
    int32_field,
    load_three,
    own_task,
    picture,
    pixel_count,
    places,
    put,
    put_three,
    words_at,
)

# A kernel can read a global only if it is a `constexpr`.
DOWN = tl.constexpr(tasks.DOWN)
LOW_BITS = tl.constexpr(cpu_weights.LOW_BITS)
WEIGHT_BITS = tl.constexpr(cpu_weights.WEIGHT_BITS)
FIXED_HALF = tl.constexpr(cpu_weights.FIXED_HALF)


@triton.jit
def _input_place(task: tl.tensor, axis: tl.tensor, place: tl.tensor, border: tl.tensor) -> Any:
    """The input pixel for an output pixel along the task's axis Y or X, and whether it has one or is the fill."""
    unfolded = int32_field(task, axis + OFFSET) + int32_field(task, axis + STEP) * place
    pixel = fold(unfolded, int32_field(task, axis + LENGTH), border)
    return int32_field(task, axis + ORIGIN) + int32_field(task, axis + DIRECTION) * pixel, pixel >= 0


@triton.jit
def move(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Crop, flip and pad, and change the pixels' values, type and layout.

    The task's fields:
        mode: the border rule
        constants: the address of the fill, or 0
        aux: the address of each channel's gain and then each one's bias, or 0 to keep the values
        variant: whether to reverse the channels, unless the target has fewer
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    channels = int32_field(task, TARGET + CHANNELS)
    border = int32_field(task, MODE)
    fills = floats_at(task, CONSTANTS)
    gains = floats_at(task, AUX)
    has_fill = tl.load(task + CONSTANTS) != 0
    has_gains = tl.load(task + AUX) != 0
    last_channel = int32_field(task, SOURCE + CHANNELS) - 1
    reverses = (int32_field(task, VARIANT) != 0) & (channels > last_channel)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        row, has_row = _input_place(task, Y, y, border)
        column, has_column = _input_place(task, X, x, border)
        is_on_image = live & has_row & has_column
        pixel = pixels + row * row_pitch + column * pixel_pitch
        for channel in range(channels):
            plane = tl.where(reverses, tl.maximum(last_channel - channel, 0), channel)
            values = tl.load(pixel + plane * plane_pitch, is_on_image, 0).to(tl.float32)
            values = tl.where(is_on_image, values, tl.load(fills + channel, has_fill, 0.0))
            if has_gains:
                values = values * tl.load(gains + channel) + tl.load(gains + channels + channel)
            put(out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch, values, live, OUT)


@triton.jit
def _weight_in_pair(pair: tl.tensor, WHICH: tl.constexpr, TYPE: tl.constexpr) -> Any:
    """Weight 0 or 1 of an int64 that holds two, as `Weights` describes. For uint8 pixels it is fixed-point."""
    if TYPE == UINT8:
        low = (pair >> (16 * WHICH)).to(tl.int16)
        high = (pair >> (32 + 16 * WHICH)).to(tl.int16)
        weight = low.to(tl.int32) + (high.to(tl.int32) << LOW_BITS)
    else:
        weight = (pair >> (32 * WHICH)).to(tl.int32).to(tl.float32, bitcast=True)
    return weight


@triton.jit
def _value_of_sum(total: tl.tensor, TYPE: tl.constexpr) -> Any:
    """A weighted sum of pixels of this type, as a float."""
    return (total >> WEIGHT_BITS).to(tl.float32) if TYPE == UINT8 else total


@triton.jit
def weigh(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Resize along one axis, with the same `Weights` as the CPU uses.

    The task's fields:
        mode: the axis, ACROSS or DOWN
        table: the address of the `firsts` of the Weights, which its `counts` follow
        constants: the address of its `weights`
        count: its `pitch`
        variant: its `direction`
        taps: its `most`
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    is_down = int32_field(task, MODE) == DOWN
    firsts = words_at(tl.load(task + TABLE))
    counts = firsts + int32_field(task, tl.where(is_down, Y, X) + SIZE)
    all_pairs = words_at(tl.load(task + CONSTANTS))
    axis_pitch = tl.where(is_down, row_pitch, pixel_pitch)
    other_pitch = tl.where(is_down, pixel_pitch, row_pitch)
    tap_step = axis_pitch * int32_field(task, VARIANT)
    pairs_pitch = int32_field(task, COUNT) // 2
    most_taps = int32_field(task, TAPS)
    channels = int32_field(task, TARGET + CHANNELS)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        place = tl.where(is_down, y, x)
        tap_count = tl.load(counts + place, live, 0).to(tl.int32)
        pairs = all_pairs + place * pairs_pitch
        first_pixel = pixels + tl.load(firsts + place, live, 0) * axis_pitch + tl.where(is_down, x, y) * other_pitch
        for channel in range(0, channels, 3):  # three channels share each load of the weights
            total0 = tl.full([BLOCK], FIXED_HALF, tl.int32) if IN == UINT8 else tl.zeros([BLOCK], tl.float32)
            total1 = total0
            total2 = total0
            pixel = first_pixel + channel * plane_pitch
            for tap in range(0, most_taps, 2):
                pair = tl.load(pairs + tap // 2, live, 0)
                for which in tl.static_range(2):
                    weight = _weight_in_pair(pair, which, IN)
                    values = load_three(pixel, plane_pitch, tap + which < tap_count, channels - channel, weight.dtype)
                    total0 += weight * values[0]
                    total1 += weight * values[1]
                    total2 += weight * values[2]
                    pixel += tap_step
            target = out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch
            results = _value_of_sum(total0, IN), _value_of_sum(total1, IN), _value_of_sum(total2, IN)
            put_three(target, out_plane_pitch, results, live, channels - channel, OUT, 0.5)


@triton.jit
def convolve(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Apply a symmetric filter along one axis.

    The task's fields:
        mode: the axis, ACROSS or DOWN
        variant: the border rule, which must not be CONSTANT
        table: the address of the middle weight, which those of one side follow
        count: the number of weights on one side
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    is_down = int32_field(task, MODE) == DOWN
    border = int32_field(task, VARIANT)
    weights = floats_at(task, TABLE)
    reach = int32_field(task, COUNT)
    axis = tl.where(is_down, Y, X)
    axis_pitch = tl.where(is_down, row_pitch, pixel_pitch)
    length = int32_field(task, axis + LENGTH)
    channels = int32_field(task, TARGET + CHANNELS)
    corner = pixels + int32_field(task, Y + ORIGIN) * row_pitch + int32_field(task, X + ORIGIN) * pixel_pitch
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        place = tl.where(is_down, y, x) + int32_field(task, axis + OFFSET)
        line = corner + tl.where(is_down, x * pixel_pitch, y * row_pitch)  # the pixel's column or row
        for channel in range(0, channels, 3):  # three channels share each load of the weights
            total0 = tl.zeros([BLOCK], tl.float32)
            total1 = tl.zeros([BLOCK], tl.float32)
            total2 = tl.zeros([BLOCK], tl.float32)
            for tap in range(-reach, reach + 1):
                pixel = line + fold(place + tap, length, border) * axis_pitch
                weight = tl.load(weights + tl.maximum(tap, -tap))
                values = load_three(pixel + channel * plane_pitch, plane_pitch, live, channels - channel, tl.float32)
                total0 += weight * values[0]
                total1 += weight * values[1]
                total2 += weight * values[2]
            target = out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch
            put_three(target, out_plane_pitch, (total0, total1, total2), live, channels - channel, OUT, 0.5)
