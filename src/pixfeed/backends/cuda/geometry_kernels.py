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
    CONSTANT,
    CONSTANTS,
    COUNT,
    DIRECTION,
    EDGE,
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
    WRAP,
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
from pixfeed.native.picture import Region
from pixfeed.plan import geometry, tiles
from pixfeed.plan.table import NO_BORDER as _NO_BORDER
from pixfeed.plan.table import Bend, Grid, Projection

# A kernel can read a global only if it is a `constexpr`.
DOWN = tl.constexpr(tasks.DOWN)
NEAREST = tl.constexpr(geometry.NEAREST)
BICUBIC = tl.constexpr(geometry.BICUBIC)
REFLECT = tl.constexpr(geometry.REFLECT)
NO_BORDER = tl.constexpr(_NO_BORDER)
LOW_BITS = tl.constexpr(cpu_weights.LOW_BITS)
WEIGHT_BITS = tl.constexpr(cpu_weights.WEIGHT_BITS)
FIXED_HALF = tl.constexpr(cpu_weights.FIXED_HALF)
PILLOW_SHARPNESS = tl.constexpr(cpu_weights.PILLOW_SHARPNESS)
PYTORCH_SHARPNESS = tl.constexpr(cpu_weights.PYTORCH_SHARPNESS)
ALMOST_ONE = tl.constexpr(tiles.ALMOST_ONE)
PILLOW_WARP_SHARPNESS = tl.constexpr(tiles.PILLOW_WARP_SHARPNESS)
PILLOW_WARP_ROUNDING = tl.constexpr(tiles.PILLOW_WARP_ROUNDING)

# Where the fields of these structs are, in words.
AREA, SOFT_X, SOFT_Y, PADDING, INNER, GRID, _ = words(
    tiles.Tile, "area", "soft_x", "soft_y", "padding", "inner", "grid"
)
TOP, LEFT, _ = words(Region, "top", "left")
LOW, HIGH, PIXEL, BORDER, _ = words(Projection, "low", "high", "pixel", "border")
FIELD, OUTER, CANVAS, _ = words(Bend, "field", "outer", "canvas")
VALUES, COUNTS, START, SPACING, PITCH, GRID_WORDS = words(Grid, "values", "counts", "start", "spacing", "pitch")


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
def _project(matrix: tl.tensor, centre_y: tl.tensor, centre_x: tl.tensor) -> Any:
    """The y and x to which a matrix takes some places, and whether those are before the horizon."""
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
def _as_int32(word: tl.tensor) -> Any:
    """The integer at a pointer to float64."""
    return tl.load(word).to(tl.int64, bitcast=True).to(tl.int32)


@triton.jit
def _onto_picture(projection: tl.tensor, place: tl.tensor, border: tl.tensor, blends_ends: tl.tensor) -> Any:
    """The place on the picture that a border shows, along x; or along y, if `projection` is one word further on."""
    low = tl.load(projection + LOW)
    high = tl.load(projection + HIGH)
    half = tl.load(projection + PIXEL) / 2
    inset = tl.where(border == REFLECT, half, 0.0)
    period = tl.where(border == WRAP, high - low, tl.maximum(2 * (high - low - 2 * inset), 1e-20))
    offset = place - (low + inset)
    offset -= tl.floor(offset / period) * period
    offset = tl.where(border == WRAP, offset, tl.minimum(offset, period - offset))
    place = tl.where(border > EDGE, low + inset + offset, place)
    margin = tl.where(blends_ends & (border == WRAP), 0.0, half)
    return clipped(place, low + margin, high - margin)


@triton.jit
def _arrive(
    projection: tl.tensor, y: tl.tensor, x: tl.tensor, soft: tl.tensor, is_nearest: tl.tensor, is_last: tl.tensor
) -> Any:
    """End a leg of a traced warp, as `cpu/trace.py` does. `soft` points at the edge's softness in x and then in y.

    Returns the places on the leg's picture, and their cover.
    """
    border = _as_int32(projection + BORDER)
    cover = _cover(projection, x, tl.where(is_nearest, 1.0, tl.load(soft)), is_nearest)
    cover *= _cover(projection + 1, y, tl.where(is_nearest, 1.0, tl.load(soft + 1)), is_nearest)
    y = tl.where(border == NO_BORDER, y, _onto_picture(projection + 1, y, border, is_last))
    x = tl.where(border == NO_BORDER, x, _onto_picture(projection, x, border, is_last))
    return y, x, tl.where(border == CONSTANT, cover, 1.0)


@triton.jit
def _node_before(grid: tl.tensor, place: tl.tensor) -> Any:
    """As `node_before` in `plan/displacements.py`, along x; or along y, if `grid` is one word further on."""
    last = (_as_int32(grid + COUNTS) - 1).to(tl.float64)
    position = clipped((place - tl.load(grid + START)) / tl.load(grid + SPACING), 0.0, last)
    node = position.to(tl.int32)
    return node, (position - node).to(tl.float32)


@triton.jit
def _displacement(bend_address: tl.tensor, grid: tl.tensor, y: tl.tensor, x: tl.tensor) -> Any:
    """One of a field's grids, interpolated at these places."""
    column, across = _node_before(grid, x)
    row, down = _node_before(grid + 1, y)
    pitch = _as_int32(grid + PITCH)
    values = (bend_address + _as_int32(grid + VALUES)).to(tl.pointer_type(tl.float32))
    above = values + row * pitch + column
    upper = tl.load(above) + (tl.load(above + 1) - tl.load(above)) * across
    lower = tl.load(above + pitch) + (tl.load(above + pitch + 1) - tl.load(above + pitch)) * across
    return upper + (lower - upper) * down


@triton.jit
def _trace(tile: tl.tensor, bend_address: tl.tensor, y: tl.tensor, x: tl.tensor, is_nearest: tl.tensor) -> Any:
    """Lead the centres of a tile's pixels to its window, leg by leg. Returns their places and their cover."""
    y += _as_int32(tile + AREA + TOP)
    x += _as_int32(tile + AREA + LEFT)
    cover = tl.full(y.shape, 1.0, tl.float32)
    if bend_address != 0:
        bend = bend_address.to(tl.pointer_type(tl.float64))
        field = bend + _as_int32(bend + FIELD) // 8
        y, x, is_before_canvas = _project(bend + OUTER, y, x)
        y, x, outer_cover = _arrive(bend + OUTER, y, x, bend + OUTER + PIXEL, is_nearest, bend_address == 0)
        shifted_x = x + _displacement(bend_address, field, y, x)
        shifted_y = y + _displacement(bend_address, field + GRID_WORDS, y, x)
        y, x, cover = _arrive(bend + CANVAS, shifted_y, shifted_x, bend + CANVAS + PIXEL, is_nearest, bend_address == 0)
        cover = tl.where(is_before_canvas, cover * outer_cover, 0.0)
    last = tile + tl.where(is_nearest, INNER, GRID)
    y, x, is_in_front = _project(last, y, x)
    y, x, last_cover = _arrive(last, y, x, tile + SOFT_X, is_nearest, is_nearest == 0)
    return y, x, tl.where(is_in_front, cover * last_cover, 0.0)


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
        aux: the address of the Bend, or 0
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
    is_traced = _as_int32(tile + INNER + BORDER) != NO_BORDER
    padding = tl.where(border == 0, _as_int32(tile + PADDING), EDGE)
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
        centre_y = y.to(tl.float64) + 0.5
        centre_x = x.to(tl.float64) + 0.5

        # How much of each pixel is on the image, and where it is in the window.
        if is_traced:
            place_y, place_x, cover = _trace(tile, tl.load(task + AUX), centre_y, centre_x, is_nearest)
        else:
            place_y, place_x, is_in_front = _project(tile + INNER, centre_y, centre_x)
            cover = _cover(tile + INNER, place_x, tl.where(is_nearest, 1.0, tl.load(tile + SOFT_X)), is_nearest)
            cover *= _cover(tile + INNER + 1, place_y, tl.where(is_nearest, 1.0, tl.load(tile + SOFT_Y)), is_nearest)
            cover = tl.where(is_in_front, cover, 0.0)
            if mode != NEAREST:
                place_y, place_x, is_in_front = _project(tile + GRID, centre_y, centre_x)
        cover = tl.where(live, cover, 0.0)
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
                tap_row = fold(row + grid_start + tap_y, height + 2 * border, padding)
                line = plane + tap_row * row_pitch
                for tap_x in range(first_tap, end_tap):
                    tap_column = fold(column + grid_start + tap_x, width + 2 * border, padding)
                    # Adding `0 * row` makes a tap a vector. In Triton's interpreter it is a Python int otherwise.
                    weight_y = _tap_weight(fraction_y, tap_y + 0 * row, mode, sharpness)
                    weight_x = _tap_weight(fraction_x, tap_x + 0 * row, mode, sharpness)
                    weight = weight_y * weight_x
                    total += weight * tl.load(line + tap_column * pixel_pitch, cover > 0, 0).to(tl.float32)
            fill = tl.load(floats_at(task, CONSTANTS) + channel)
            total = tl.where(cover == 1, total, (total - fill) * cover + fill)
            put(out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch, total + rounding, live, OUT)
