"""Triton kernels that move, resize, filter and warp pixels.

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
    FLOAT32,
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
    clipped,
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
    words,
    words_at,
)
from pixfeed.plan import geometry, tiles
from pixfeed.plan.table import Projection

# A kernel can read a global only if it is a `constexpr`.
DOWN = tl.constexpr(tasks.DOWN)
NEAREST = tl.constexpr(geometry.NEAREST)
BICUBIC = tl.constexpr(geometry.BICUBIC)
LOW_BITS = tl.constexpr(cpu_weights.LOW_BITS)
WEIGHT_BITS = tl.constexpr(cpu_weights.WEIGHT_BITS)
FIXED_HALF = tl.constexpr(cpu_weights.FIXED_HALF)
PILLOW_SHARPNESS = tl.constexpr(cpu_weights.PILLOW_SHARPNESS)
PYTORCH_SHARPNESS = tl.constexpr(cpu_weights.PYTORCH_SHARPNESS)
ALMOST_ONE = tl.constexpr(tiles.ALMOST_ONE)
PILLOW_WARP_SHARPNESS = tl.constexpr(tiles.PILLOW_WARP_SHARPNESS)
PILLOW_WARP_ROUNDING = tl.constexpr(tiles.PILLOW_WARP_ROUNDING)

# Where the fields of these structs are, in words.
SOFT_X, SOFT_Y, INNER, GRID, _ = words(tiles.Tile, "soft_x", "soft_y", "inner", "grid")
LOW, HIGH, _ = words(Projection, "low", "high")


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


@triton.jit
def _project(matrix: tl.tensor, y: tl.tensor, x: tl.tensor) -> Any:
    """The y and x to which a matrix takes the centres of output pixels, and whether those are before the horizon."""
    centre_x = x.to(tl.float64) + 0.5
    centre_y = y.to(tl.float64) + 0.5
    depth = tl.load(matrix + 6) * centre_x + tl.load(matrix + 7) * centre_y + tl.load(matrix + 8)
    divisor = tl.where(depth > 0, depth, 1.0)
    place_x = (tl.load(matrix) * centre_x + tl.load(matrix + 1) * centre_y + tl.load(matrix + 2)) / divisor
    place_y = (tl.load(matrix + 3) * centre_x + tl.load(matrix + 4) * centre_y + tl.load(matrix + 5)) / divisor
    return place_y, place_x, depth > 0


@triton.jit
def _cover(projection: tl.tensor, place: tl.tensor, soft: tl.tensor, is_nearest: tl.tensor) -> Any:
    """The share of each pixel that lies on the image, along x; or along y, if `projection` is one word further on.

    An edge fades over `soft` input pixels, unless `is_nearest`.
    """
    low = tl.load(projection + LOW)
    high = tl.load(projection + HIGH)
    faded = clipped((high - place) / soft, -0.5, 0.5) - clipped((low - place) / soft, -0.5, 0.5)
    is_inside = (place >= low) & (place < high)
    return tl.where(is_nearest, is_inside.to(tl.float32), faded.to(tl.float32))


@triton.jit
def _tap_weight(fraction: tl.tensor, tap: tl.tensor, mode: tl.tensor, sharpness: tl.tensor) -> Any:
    """The weight of the pixel that is `tap` after the one at or before a place, by the interpolation `mode`."""
    distance = tl.abs(fraction - tap.to(tl.float32))
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * sharpness
    cubic = tl.where(distance < 1, near, far)
    nearest_or_linear = tl.where(mode == NEAREST, 1.0, 1 - distance)
    return tl.where(mode == BICUBIC, cubic, nearest_or_linear)


@triton.jit
def sample(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Make one tile of a warp, from its window, which is already blurred. `plan/tiles.py` explains those.

    The task's fields:
        table: the address of the Tile
        mode: the interpolation
        constants: the address of the fill
        y, x: their lengths are the window's
        count: the pixels that the source has round the window
        variant: whether the warp antialiases, which decides the cubic filter
        taps: whether it is made as Pillow's is
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    tile = tl.load(task + TABLE).to(tl.pointer_type(tl.float64))
    mode = int32_field(task, MODE)
    border = int32_field(task, COUNT)
    height = int32_field(task, Y + LENGTH)
    width = int32_field(task, X + LENGTH)
    is_nearest = mode == NEAREST
    first_tap = tl.where(mode == BICUBIC, -1, 0)
    end_tap = mode + 1  # nearest, bilinear and bicubic are 0, 1 and 2
    grid_start = tl.where(is_nearest, 0, border - 1)  # the tile's grid counts from the pixel before the window's first
    overshoot = tl.where(is_nearest, -0.5, ALMOST_ONE)  # how far a place may pass the window's length
    sharpness = tl.where(int32_field(task, VARIANT) != 0, PILLOW_SHARPNESS, PYTORCH_SHARPNESS)
    as_pillow = int32_field(task, TAPS) != 0
    sharpness = tl.where(as_pillow, PILLOW_WARP_SHARPNESS, sharpness)
    rounding = 0.0 if OUT == FLOAT32 else tl.where(as_pillow, PILLOW_WARP_ROUNDING, 0.5)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)

        # How much of each pixel is on the image.
        place_y, place_x, is_in_front = _project(tile + INNER, y, x)
        cover = _cover(tile + INNER, place_x, tl.where(is_nearest, 1.0, tl.load(tile + SOFT_X)), is_nearest)
        cover *= _cover(tile + INNER + 1, place_y, tl.where(is_nearest, 1.0, tl.load(tile + SOFT_Y)), is_nearest)
        cover = tl.where(is_in_front & live, cover, 0.0)

        # Where it is in the window.
        if mode != NEAREST:
            place_y, place_x, is_in_front = _project(tile + GRID, y, x)
        place_y = clipped(place_y, 0.0, height.to(tl.float64) + overshoot)
        place_x = clipped(place_x, 0.0, width.to(tl.float64) + overshoot)
        row = place_y.to(tl.int32)
        column = place_x.to(tl.int32)
        fraction_y = (place_y - row).to(tl.float32)
        fraction_x = (place_x - column).to(tl.float32)

        for channel in range(int32_field(task, TARGET + CHANNELS)):
            total = tl.zeros([BLOCK], tl.float32)
            for tap_y in range(first_tap, end_tap):
                plane = pixels + channel * plane_pitch
                tap_row = tl.minimum(tl.maximum(row + grid_start + tap_y, 0), height + 2 * border - 1)
                line = plane + tap_row * row_pitch
                for tap_x in range(first_tap, end_tap):
                    tap_column = tl.minimum(tl.maximum(column + grid_start + tap_x, 0), width + 2 * border - 1)
                    # Adding `0 * row` makes a tap a vector. In Triton's interpreter it is a Python int otherwise.
                    weight_y = _tap_weight(fraction_y, tap_y + 0 * row, mode, sharpness)
                    weight_x = _tap_weight(fraction_x, tap_x + 0 * row, mode, sharpness)
                    weight = weight_y * weight_x
                    total += weight * tl.load(line + tap_column * pixel_pitch, cover > 0, 0).to(tl.float32)
            fill = tl.load(floats_at(task, CONSTANTS) + channel)
            total = tl.where(cover == 1, total, (total - fill) * cover + fill)
            put(out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch, total + rounding, live, OUT)
