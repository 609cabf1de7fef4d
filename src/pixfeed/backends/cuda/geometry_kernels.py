"""Kernels that move and filter pixels. Programs along the first axis take tasks, and along the second share pixels."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu.weights import LOW_BITS, WEIGHT_BITS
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
    clipped,
    constants,
    floats_at,
    fold,
    load_three,
    own_task,
    picture,
    pixel_count,
    places,
    put,
    put_three,
    small,
    words,
    words_at,
)
from pixfeed.plan import geometry
from pixfeed.plan.table import Projection
from pixfeed.plan.tiles import Tile

DOWN, NEAREST, BICUBIC, LOW_PART, WHOLE_WEIGHT = constants(
    tasks.DOWN, geometry.NEAREST, geometry.BICUBIC, LOW_BITS, WEIGHT_BITS
)
HALF = tl.constexpr(1 << WEIGHT_BITS - 1)
SOFT_X, SOFT_Y, INNER, GRID, _ = words(Tile, "soft_x", "soft_y", "inner", "grid")
LOW, HIGH, _ = words(Projection, "low", "high")


@triton.jit
def _along(task: tl.tensor, axis: tl.tensor, place: tl.tensor, border: tl.tensor) -> Any:
    """The input's coordinate for an output's, and whether it has one."""
    pixel = fold(small(task, axis + OFFSET) + small(task, axis + STEP) * place, small(task, axis + LENGTH), border)
    return small(task, axis + ORIGIN) + small(task, axis + DIRECTION) * pixel, pixel >= 0


@triton.jit
def move(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Crop, flip and pad by the border `mode`, with the fill at `constants`. `aux` has gains and then biases, or is 0.

    With `variant`, the channels are reversed.
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    channels, border, fills, gains = (
        small(task, TARGET + CHANNELS),
        small(task, MODE),
        floats_at(task, CONSTANTS),
        floats_at(task, AUX),
    )
    has_fill, scales, last = (
        tl.load(task + CONSTANTS) != 0,
        tl.load(task + AUX) != 0,
        small(task, SOURCE + CHANNELS) - 1,
    )
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        row, has_row = _along(task, Y, y, border)
        column, has_column = _along(task, X, x, border)
        inside, given = live & has_row & has_column, pixels + row * row_pitch + column * pixel_pitch
        for channel in range(channels):
            plane = tl.where(small(task, VARIANT) != 0, tl.maximum(last - channel, 0), channel)
            values = tl.load(given + plane * plane_pitch, inside, 0).to(tl.float32)
            values = tl.where(inside, values, tl.load(fills + channel, has_fill, 0.0))
            if scales:
                values = values * tl.load(gains + channel) + tl.load(gains + channels + channel)
            put(out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch, values, live, OUT)


@triton.jit
def _half_of(pair: tl.tensor, WHICH: tl.constexpr, TYPE: tl.constexpr) -> Any:
    """One of two neighbouring weights. For bytes they are Pillow's integers."""
    if TYPE == UINT8:
        low, high = (pair >> 16 * WHICH).to(tl.int16), (pair >> 32 + 16 * WHICH).to(tl.int16)
        weight = low.to(tl.int32) + (high.to(tl.int32) << LOW_PART)
    else:
        weight = (pair >> 32 * WHICH).to(tl.int32).to(tl.float32, bitcast=True)
    return weight


@triton.jit
def _level(total: tl.tensor, TYPE: tl.constexpr) -> Any:
    return (total >> WHOLE_WEIGHT).to(tl.float32) if TYPE == UINT8 else total


@triton.jit
def weigh(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """One pass of a resize, along the axis `mode`. It reads a Weights: its firsts and counts at `table`, its weights at
    `constants`, its pitch in `count`, its direction in `variant` and its largest count in `taps`.
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    down, firsts = small(task, MODE) == DOWN, words_at(tl.load(task + TABLE))
    counts, pairs = firsts + small(task, tl.where(down, Y, X) + SIZE), words_at(tl.load(task + CONSTANTS))
    along, other = tl.where(down, row_pitch, pixel_pitch), tl.where(down, pixel_pitch, row_pitch)
    step, pitch, taps = along * small(task, VARIANT), small(task, COUNT) // 2, small(task, TAPS)
    channels = small(task, TARGET + CHANNELS)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        place = tl.where(down, y, x)
        count, own = tl.load(counts + place, live, 0).to(tl.int32), pairs + place * pitch
        given = pixels + tl.load(firsts + place, live, 0) * along + tl.where(down, x, y) * other
        for channel in range(0, channels, 3):
            red = tl.full([BLOCK], HALF, tl.int32) if IN == UINT8 else tl.zeros([BLOCK], tl.float32)
            green, blue, at = red, red, given + channel * plane_pitch
            for first in range(0, taps, 2):
                pair = tl.load(own + first // 2, live, 0)
                for tap in tl.static_range(2):
                    weight = _half_of(pair, tap, IN)
                    values = load_three(at, plane_pitch, first + tap < count, channels - channel, weight.dtype)
                    red, green, blue = red + weight * values[0], green + weight * values[1], blue + weight * values[2]
                    at += step
            target = out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch
            totals = _level(red, IN), _level(green, IN), _level(blue, IN)
            put_three(target, out_plane_pitch, totals, live, channels - channel, OUT, 0.5)


@triton.jit
def convolve(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """A symmetric filter along the axis `mode`, with the border `variant`. `table` has the middle weight and `count`
    more.
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    down, border, weights, reach = (
        small(task, MODE) == DOWN,
        small(task, VARIANT),
        floats_at(task, TABLE),
        small(task, COUNT),
    )
    axis, along = tl.where(down, Y, X), tl.where(down, row_pitch, pixel_pitch)
    length, channels = small(task, axis + LENGTH), small(task, TARGET + CHANNELS)
    corner = pixels + small(task, Y + ORIGIN) * row_pitch + small(task, X + ORIGIN) * pixel_pitch
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        place, line = (
            tl.where(down, y, x) + small(task, axis + OFFSET),
            corner + tl.where(down, x * pixel_pitch, y * row_pitch),
        )
        for channel in range(0, channels, 3):
            red, green, blue = (
                tl.zeros([BLOCK], tl.float32),
                tl.zeros([BLOCK], tl.float32),
                tl.zeros([BLOCK], tl.float32),
            )
            for tap in range(-reach, reach + 1):
                given, weight = (
                    line + fold(place + tap, length, border) * along,
                    tl.load(weights + tl.maximum(tap, -tap)),
                )
                values = load_three(given + channel * plane_pitch, plane_pitch, live, channels - channel, tl.float32)
                red, green, blue = red + weight * values[0], green + weight * values[1], blue + weight * values[2]
            target = out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch
            put_three(target, out_plane_pitch, (red, green, blue), live, channels - channel, OUT, 0.5)


@triton.jit
def _project(matrix: tl.tensor, y: tl.tensor, x: tl.tensor) -> Any:
    across, down = x.to(tl.float64) + 0.5, y.to(tl.float64) + 0.5
    depth = tl.load(matrix + 6) * across + tl.load(matrix + 7) * down + tl.load(matrix + 8)
    safe = tl.where(depth > 0, depth, 1.0)
    place_x = (tl.load(matrix) * across + tl.load(matrix + 1) * down + tl.load(matrix + 2)) / safe
    return (tl.load(matrix + 3) * across + tl.load(matrix + 4) * down + tl.load(matrix + 5)) / safe, place_x, depth > 0


@triton.jit
def _cover(edges: tl.tensor, place: tl.tensor, soft: tl.tensor, nearest: tl.tensor) -> Any:
    """How much of a pixel lies on the image, along one axis."""
    low, high = tl.load(edges + LOW), tl.load(edges + HIGH)
    faded = clipped((high - place) / soft, -0.5, 0.5) - clipped((low - place) / soft, -0.5, 0.5)
    return tl.where(nearest, ((place >= low) & (place < high)).to(tl.float32), faded.to(tl.float32))


@triton.jit
def _weight(fraction: tl.tensor, tap: tl.tensor, mode: tl.tensor, a: tl.tensor) -> Any:
    distance = tl.abs(fraction - tap.to(tl.float32))
    near, far = (
        ((a + 2) * distance - (a + 3)) * distance * distance + 1,
        (((distance - 5) * distance + 8) * distance - 4) * a,
    )
    return tl.where(mode == BICUBIC, tl.where(distance < 1, near, far), tl.where(mode == NEAREST, 1.0, 1 - distance))


@triton.jit
def sample(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """The Tile at `table`, by the interpolation `mode`, with the fill at `constants`. The axes' lengths are its
    window's, which has a border of `count` pixels in the source. `variant` says whether it antialiases.
    """
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out, out_row_pitch, out_pixel_pitch, out_plane_pitch = picture(task, TARGET, OUT)
    tile, mode, border = tl.load(task + TABLE).to(tl.pointer_type(tl.float64)), small(task, MODE), small(task, COUNT)
    height, width, nearest = small(task, Y + LENGTH), small(task, X + LENGTH), mode == NEAREST
    lowest, end, shift = tl.where(mode == BICUBIC, -1, 0), mode + 1, tl.where(nearest, 0, border - 1)  # the taps
    beyond, sharpness = tl.where(nearest, -0.5, 0.999), tl.where(small(task, VARIANT) != 0, -0.5, -0.75)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        y, x, live = places(task, start, BLOCK)
        place_y, place_x, in_front = _project(tile + INNER, y, x)
        cover = _cover(tile + INNER, place_x, tl.where(nearest, 1.0, tl.load(tile + SOFT_X)), nearest)
        cover *= _cover(tile + INNER + 1, place_y, tl.where(nearest, 1.0, tl.load(tile + SOFT_Y)), nearest)
        cover = tl.where(in_front & live, cover, 0.0)
        if mode != NEAREST:
            place_y, place_x, in_front = _project(tile + GRID, y, x)
        place_y, place_x = (
            clipped(place_y, 0.0, height.to(tl.float64) + beyond),
            clipped(place_x, 0.0, width.to(tl.float64) + beyond),
        )
        row, column = place_y.to(tl.int32), place_x.to(tl.int32)
        fraction_y, fraction_x = (place_y - row).to(tl.float32), (place_x - column).to(tl.float32)
        for channel in range(small(task, TARGET + CHANNELS)):
            total = tl.zeros([BLOCK], tl.float32)
            for down in range(lowest, end):
                line = (
                    pixels
                    + channel * plane_pitch
                    + tl.minimum(tl.maximum(row + shift + down, 0), height + 2 * border - 1) * row_pitch
                )
                for across in range(lowest, end):
                    at = tl.minimum(tl.maximum(column + shift + across, 0), width + 2 * border - 1)
                    weight = _weight(fraction_y, down + 0 * row, mode, sharpness) * _weight(
                        fraction_x, across + 0 * row, mode, sharpness
                    )
                    total += weight * tl.load(line + at * pixel_pitch, cover > 0, 0).to(tl.float32)
            fill = tl.load(floats_at(task, CONSTANTS) + channel)
            total = tl.where(cover == 1, total, (total - fill) * cover + fill)
            put(out + y * out_row_pitch + x * out_pixel_pitch + channel * out_plane_pitch, total, live, OUT, 0.5)
