"""The Triton kernel that makes a tile of a warp. `geometry_kernels.py` explains how such kernels take their tasks."""

# mypy: allow-untyped-decorators

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import weights as cpu_weights
from pixfeed.backends.cuda.kernel_support import (
    AUX,
    CHANNELS,
    CONSTANT,
    CONSTANTS,
    COUNT,
    EDGE,
    FLOAT32,
    LENGTH,
    MODE,
    SOURCE,
    TABLE,
    TAPS,
    TARGET,
    VARIANT,
    WRAP,
    X,
    Y,
    clipped,
    floats_at,
    fold,
    int32_field,
    own_task,
    picture,
    pixel_count,
    places,
    put,
    words,
)
from pixfeed.native.picture import Region
from pixfeed.plan import geometry, tiles
from pixfeed.plan.table import NO_BORDER as _NO_BORDER
from pixfeed.plan.table import Bend, Grid, Projection

# A kernel can read a global only if it is a `constexpr`.
NEAREST = tl.constexpr(geometry.NEAREST)
BICUBIC = tl.constexpr(geometry.BICUBIC)
REFLECT = tl.constexpr(geometry.REFLECT)
NO_BORDER = tl.constexpr(_NO_BORDER)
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
    """End a leg of a traced warp, as `cpu/legs.py` does. `soft` points at the edge's softness in x and then in y.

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
