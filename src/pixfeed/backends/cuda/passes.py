"""The tasks for the operations that filter. Their weights and tiles are the CPU back end's own."""

import numpy as np

from pixfeed.backends.cpu.convert import FLOAT32, UINT8, dtype_size
from pixfeed.backends.cpu.filters import build_taps
from pixfeed.backends.cpu.resample import goes_down_first
from pixfeed.backends.cpu.texture import BORDER, build_blur, half_width
from pixfeed.backends.cpu.weights import Weights, build_filter, filter_bytes
from pixfeed.backends.cuda.tasks import (
    ACROSS,
    CONVOLVE,
    DOWN,
    SAMPLE,
    UPLOAD,
    WEIGH,
    Task,
    Wave,
    add_task,
    claim_upload,
    claim_work,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import address, assign, cast
from pixfeed.native.picture import Picture, move_corner, set_planar
from pixfeed.plan.geometry import EDGE, NEAREST, REFLECT
from pixfeed.plan.table import Operation
from pixfeed.plan.tiles import Tile, plan_tile, tile_side

_FROM, _MIDDLE, _SMALL, _TEXTURE, _PART = range(3, 8)  # of the wave's pictures; the first three are a row's
_TILE_BYTES = Tile.dtype.itemsize


@helper
def new_picture(wave: Wave, picture: Picture, channels: int, height: int, width: int, dtype: int) -> None:
    set_planar(picture, claim_work(wave, channels * height * width * dtype_size(dtype)), channels, height, width)


@helper
def _uploaded(wave: Wave, pointer: int) -> int:
    return UPLOAD + pointer - int(address(wave.upload))


@helper
def _set_weights(wave: Wave, task: Task, table: Weights, way: int) -> None:
    task.table, task.constants = _uploaded(wave, address(table.firsts)), _uploaded(wave, address(table.weights))
    task.mode, task.count, task.variant, task.taps = way, table.pitch, table.direction, table.most


@routine
def add_resample(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int) -> int:
    y, x, across, down, types = operation.y, operation.x, wave.across, wave.down, 17 * dtype
    first, second = claim_upload(wave, filter_bytes(operation, x)), claim_upload(wave, filter_bytes(operation, y))
    if wave.is_full:
        return 0
    build_filter(across, operation, x, dtype == UINT8, wave.upload + first)
    build_filter(down, operation, y, dtype == UINT8, wave.upload + second)
    corner, middle, down_first = wave.pictures[_FROM], wave.pictures[_MIDDLE], goes_down_first(operation)
    assign(corner, source)
    move_corner(corner, down.lowest, across.lowest, dtype_size(dtype))
    height, width = (y.size, across.length) if down_first else (down.length, x.size)
    new_picture(wave, middle, source.channels, height, width, dtype)
    for turn in range(2):
        way = DOWN if down_first != (turn == 1) else ACROSS
        task = add_task(wave, WEIGH, types, middle if turn else corner, target if turn else middle, height, width)
        _set_weights(wave, task, down if way == DOWN else across, way)
        height, width = y.size, x.size
    return 0


@routine
def add_blur(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int) -> int:
    y, x, middle = operation.y, operation.x, wave.pictures[_MIDDLE]
    across, down = claim_upload(wave, 4 * x.margin + 4), claim_upload(wave, 4 * y.margin + 4)
    if wave.is_full:
        return 0
    reach_x = build_taps(cast(wave.upload + across, np.float32), operation, x.margin)
    reach_y = build_taps(cast(wave.upload + down, np.float32), operation, y.margin)
    top, bottom = max(y.offset - reach_y, 0), min(y.offset + y.size + reach_y, y.length)
    new_picture(wave, middle, source.channels, bottom - top, x.size, FLOAT32)
    task = add_task(wave, CONVOLVE, 16 * dtype + FLOAT32, source, middle, bottom - top, x.size)
    assign(task.x, x)
    task.y.origin, task.table, task.count, task.mode, task.variant = (
        y.origin + top,
        UPLOAD + across,
        reach_x,
        ACROSS,
        REFLECT,
    )
    task = add_task(wave, CONVOLVE, 16 * FLOAT32 + dtype, middle, target, y.size, x.size)
    assign(task.y, y)
    task.y.origin, task.table, task.count, task.mode, task.variant = -top, UPLOAD + down, reach_y, DOWN, REFLECT
    return 0


@routine
def _add_texture(wave: Wave, operation: Operation, window: Picture, texture: Picture, dtype: int) -> int:
    """Blur the window's pixels, and `BORDER` more on each side."""
    tile, middle = wave.tile, wave.pictures[_MIDDLE]
    height, width = tile.coarse.y.size, tile.coarse.x.size
    new_picture(wave, middle, window.channels, height, width + 2 * BORDER, dtype)
    new_picture(wave, texture, window.channels, height + 2 * BORDER, width + 2 * BORDER, dtype)
    for way in range(2):
        stretch = tile.stretch_y if way == DOWN else tile.stretch_x
        half = half_width(operation, stretch)
        weights = claim_upload(wave, 8 * half + 8)
        if wave.is_full:
            return 0
        build_blur(cast(wave.upload + weights, np.int32), operation, stretch, False)
        source, target = (middle, texture) if way == DOWN else (window, middle)
        task = add_task(wave, CONVOLVE, 17 * dtype, source, target, height + 2 * BORDER * way, width + 2 * BORDER)
        axis = task.y if way == DOWN else task.x
        axis.length, axis.offset = axis.size - 2 * BORDER, -BORDER
        task.table, task.count, task.mode, task.variant = UPLOAD + weights + 4 * half, half, way, EDGE
    return 0


@routine
def _add_sample(
    wave: Wave, operation: Operation, texture: Picture, target: Picture, dtype: int, border: int, fill: int
) -> int:
    tile, part = wave.tile, wave.pictures[_PART]
    table, area = claim_upload(wave, _TILE_BYTES), tile.area
    if wave.is_full:
        return 0
    assign(cast(wave.upload + table, tile)[0], tile)
    assign(part, target)
    move_corner(part, area.top, area.left, dtype_size(dtype))
    task = add_task(wave, SAMPLE, 17 * dtype, texture, part, area.bottom - area.top, area.right - area.left)
    task.y.length, task.x.length = tile.coarse.y.size, tile.coarse.x.size
    task.table, task.constants, task.mode, task.count, task.variant = (
        UPLOAD + table,
        fill,
        operation.mode,
        border,
        operation.antialias,
    )
    return 0


@routine
def add_warp(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int, fill: int) -> int:
    y, x, tile, window, texture = operation.y, operation.x, wave.tile, wave.pictures[_SMALL], wave.pictures[_TEXTURE]
    if operation.mode == NEAREST:
        tile.area.top, tile.area.left, tile.area.bottom, tile.area.right = 0, 0, y.size, x.size
        tile.coarse.y.size, tile.coarse.x.size = y.length, x.length
        assign(tile.inner, operation.projection)
        assign(window, source)
        move_corner(window, y.origin, x.origin, dtype_size(dtype))
        return _add_sample(wave, operation, window, target, dtype, 0, fill)
    first_round, side = wave.round, tile_side(operation)
    for row in range(0, y.size, side):
        for column in range(0, x.size, side):
            plan_tile(tile, operation, row, column)
            wave.round = first_round  # each kind of task keeps to its own rounds, so that tiles share launches
            if tile.is_coarse:
                new_picture(wave, window, source.channels, tile.coarse.y.size, tile.coarse.x.size, dtype)
                add_resample(wave, tile.coarse, source, window, dtype)
            else:
                assign(window, source)
                move_corner(window, tile.window.top, tile.window.left, dtype_size(dtype))
            wave.round, blurs = first_round + 2, half_width(operation, max(tile.stretch_x, tile.stretch_y)) > 0
            if blurs:
                _add_texture(wave, operation, window, texture, dtype)
            wave.round = first_round + 4
            _add_sample(wave, operation, texture if blurs else window, target, dtype, BORDER * blurs, fill)
    return 0
