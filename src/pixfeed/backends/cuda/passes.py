"""The schedules of the operations that take several tasks: resizes, blurs and warps.

Their weights and tiles are worked out by the CPU back end's own code, so that the two give the same pixels.
"""

import numpy as np

from pixfeed.backends.cpu.convert import FLOAT32, UINT8, dtype_size
from pixfeed.backends.cpu.filters import build_taps
from pixfeed.backends.cpu.resample import goes_down_first
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.texture import BORDER, build_blur, half_width
from pixfeed.backends.cpu.weights import FLOATS, TAP_RUN, TWO_PARTS, Weights, build_weights, weights_bytes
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
    type_pair,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import address, assign, cast
from pixfeed.native.picture import Picture, move_corner, set_planar
from pixfeed.plan.displacements import field_bytes, write_field
from pixfeed.plan.geometry import EDGE, NEAREST, REFLECT, keeps_overshoot
from pixfeed.plan.table import Bend, Operation
from pixfeed.plan.tiles import Tile, plan_tile, tile_side

# The wave's pictures that are used here; the first three are a row's. They hold what a resize reads, what lies between
# two passes, a warp's window of its input, that window after blurring, and the part of the output that a tile covers.
_RESIZED_PART, _BETWEEN_PASSES, _WINDOW, _TEXTURE, _TILE_OUTPUT = range(3, 8)
_TILE_BYTES = Tile.dtype.itemsize
_BEND_BYTES = Bend.dtype.itemsize

# Each kind of a warp's tasks keeps to its own rounds, so that tiles share launches. These count from the warp's first.
_RESIZE_ROUND = 0
_BLUR_ROUND = 2
_SAMPLE_ROUND = 4


@helper
def new_picture(wave: Wave, picture: Picture, channels: int, height: int, width: int, dtype: int) -> None:
    """Make `picture` a planar one in the wave's work memory."""
    set_planar(picture, claim_work(wave, channels * height * width * dtype_size(dtype)), channels, height, width)


@helper
def _set_part(part: Picture, picture: Picture, top: int, left: int, dtype: int) -> None:
    """Make `part` a view of a picture, from this corner on."""
    assign(part, picture)
    move_corner(part, top, left, dtype_size(dtype))


@helper
def _upload_address(wave: Wave, host_address: int) -> int:
    """The address that tasks use for something that the host has written into the upload."""
    return UPLOAD + host_address - int(address(wave.upload))


@helper
def _set_weights(wave: Wave, task: Task, axis: int) -> None:
    """Point a WEIGH task at the wave's weights for ACROSS or DOWN."""
    weights: Weights = wave.down if axis == DOWN else wave.across
    task.table = _upload_address(wave, address(weights.firsts))
    task.constants = _upload_address(wave, address(weights.weights))
    task.mode = axis
    task.count = weights.pitch
    task.variant = weights.direction
    task.taps = weights.most


@helper
def _set_taps(task: Task, middle_weight: int, reach: int, axis: int, border: int) -> None:
    """Give a CONVOLVE task its symmetric filter. `middle_weight` is an offset in the upload."""
    task.table = UPLOAD + middle_weight
    task.count = reach
    task.mode = axis
    task.variant = border


@routine
def add_resample(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int) -> int:
    """Add a resize, as one pass along each axis."""
    y = operation.y
    x = operation.x
    across_at = claim_upload(wave, weights_bytes(operation, x))
    down_at = claim_upload(wave, weights_bytes(operation, y))
    if wave.is_full:
        return 0
    between_dtype = FLOAT32 if dtype == UINT8 and keeps_overshoot(operation) else dtype  # which goes down first
    build_weights(wave.across, operation, x, TWO_PARTS if between_dtype == UINT8 else FLOATS, wave.upload + across_at)
    build_weights(wave.down, operation, y, TWO_PARTS if dtype == UINT8 else FLOATS, wave.upload + down_at)
    part = wave.pictures[_RESIZED_PART]
    _set_part(part, source, wave.down.lowest, wave.across.lowest, dtype)

    down_first = goes_down_first(operation)
    between = wave.pictures[_BETWEEN_PASSES]
    height = y.size if down_first else wave.down.length
    width = wave.across.length if down_first else x.size
    new_picture(wave, between, source.channels, height, width, between_dtype)
    first_pass = add_task(wave, WEIGH, type_pair(dtype, between_dtype), part, between, height, width)
    _set_weights(wave, first_pass, DOWN if down_first else ACROSS)
    second_pass = add_task(wave, WEIGH, type_pair(between_dtype, dtype), between, target, y.size, x.size)
    _set_weights(wave, second_pass, ACROSS if down_first else DOWN)
    return 0


@routine
def add_blur(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int) -> int:
    """Add a Gaussian blur, as a pass across into floats and a pass down."""
    y = operation.y
    x = operation.x
    across_at = claim_upload(wave, (x.margin + 1) * FLOAT_BYTES)
    down_at = claim_upload(wave, (y.margin + 1) * FLOAT_BYTES)
    if wave.is_full:
        return 0
    reach_x = build_taps(cast(wave.upload + across_at, np.float32), operation, x.margin)
    reach_y = build_taps(cast(wave.upload + down_at, np.float32), operation, y.margin)
    top = max(y.offset - reach_y, 0)
    bottom = min(y.offset + y.size + reach_y, y.length)
    between = wave.pictures[_BETWEEN_PASSES]
    new_picture(wave, between, source.channels, bottom - top, x.size, FLOAT32)

    task = add_task(wave, CONVOLVE, type_pair(dtype, FLOAT32), source, between, bottom - top, x.size)
    assign(task.x, x)
    task.y.origin = y.origin + top
    _set_taps(task, across_at, reach_x, ACROSS, REFLECT)

    task = add_task(wave, CONVOLVE, type_pair(FLOAT32, dtype), between, target, y.size, x.size)
    assign(task.y, y)
    task.y.origin = -top
    _set_taps(task, down_at, reach_y, DOWN, REFLECT)
    return 0


@routine
def _add_texture_pass(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int, axis: int) -> int:
    """Blur the current tile's window along one axis, which gains `BORDER` pixels at each end. ACROSS comes first."""
    tile = wave.tile
    stretch = tile.stretch_y if axis == DOWN else tile.stretch_x
    reach = half_width(operation, stretch)
    weights_at = claim_upload(wave, (2 * reach + TAP_RUN) * FLOAT_BYTES)
    if wave.is_full:
        return 0
    build_blur(cast(wave.upload + weights_at, np.int32), operation, stretch, False)
    height = tile.coarse.y.size + 2 * BORDER if axis == DOWN else tile.coarse.y.size
    width = tile.coarse.x.size + 2 * BORDER
    task = add_task(wave, CONVOLVE, type_pair(dtype, dtype), source, target, height, width)
    blurred_axis = task.y if axis == DOWN else task.x
    blurred_axis.length = blurred_axis.size - 2 * BORDER
    blurred_axis.offset = -BORDER
    _set_taps(task, weights_at + reach * FLOAT_BYTES, reach, axis, tile.padding)
    return 0


@helper
def _add_texture(wave: Wave, operation: Operation, window: Picture, texture: Picture, dtype: int) -> None:
    """Make `texture` a blurred copy of the current tile's window, with `BORDER` more pixels on each side."""
    height = wave.tile.coarse.y.size
    width = wave.tile.coarse.x.size
    between = wave.pictures[_BETWEEN_PASSES]
    new_picture(wave, between, window.channels, height, width + 2 * BORDER, dtype)
    new_picture(wave, texture, window.channels, height + 2 * BORDER, width + 2 * BORDER, dtype)
    _add_texture_pass(wave, operation, window, between, dtype, ACROSS)
    _add_texture_pass(wave, operation, between, texture, dtype, DOWN)


@routine
def _add_sample(
    wave: Wave, operation: Operation, texture: Picture, target: Picture, dtype: int, border: int, fill: int
) -> int:
    """Add the task that makes the current tile's output, from its window with `border` more pixels on each side."""
    tile = wave.tile
    area = tile.area
    tile_at = claim_upload(wave, _TILE_BYTES)
    if wave.is_full:
        return 0
    assign(cast(wave.upload + tile_at, tile)[0], tile)
    out = wave.pictures[_TILE_OUTPUT]
    _set_part(out, target, area.top, area.left, dtype)
    task = add_task(wave, SAMPLE, type_pair(dtype, dtype), texture, out, area.bottom - area.top, area.right - area.left)
    task.y.length = tile.coarse.y.size
    task.x.length = tile.coarse.x.size
    task.table = UPLOAD + tile_at
    task.constants = fill
    task.aux = wave.bend
    task.mode = operation.mode
    task.count = border
    task.variant = operation.antialias
    task.taps = operation.as_pillow
    return 0


@helper
def _add_nearest_warp(
    wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int, fill: int
) -> None:
    """It needs no blur, so one tile covers all of it."""
    tile = wave.tile
    tile.area.top = 0
    tile.area.left = 0
    tile.area.bottom = operation.y.size
    tile.area.right = operation.x.size
    tile.coarse.y.size = operation.y.length
    tile.coarse.x.size = operation.x.length
    tile.padding = EDGE
    assign(tile.inner, operation.projection)
    window = wave.pictures[_WINDOW]
    _set_part(window, source, operation.y.origin, operation.x.origin, dtype)
    _add_sample(wave, operation, window, target, dtype, 0, fill)


@routine
def _upload_bend(wave: Wave, bend: Bend) -> int:
    """Put a warp's field of displacements in the upload, and set `wave.bend`. The copy's pointers count from itself."""
    wave.bend = 0
    if not address(bend.field):
        return 0
    bend_at = claim_upload(wave, _BEND_BYTES)
    field_at = claim_upload(wave, field_bytes(bend.field))
    if wave.is_full:
        return 0
    write_field(wave.upload + field_at, bend.field)
    for axis in range(2):
        grid = cast(wave.upload + field_at, bend.field[0])[axis]
        grid.values = cast(address(grid.values) - address(wave.upload) - bend_at, np.float32)
    uploaded = cast(wave.upload + bend_at, bend)[0]
    assign(uploaded, bend)
    uploaded.field = cast(field_at - bend_at, bend.field[0])
    wave.bend = UPLOAD + bend_at
    return 0


@routine
def add_warp(wave: Wave, operation: Operation, source: Picture, target: Picture, dtype: int, fill: int) -> int:
    """Add a warp, a tile at a time. Where it shrinks the image, a tile's window is first resized or blurred."""
    _upload_bend(wave, operation.bend)
    if operation.mode == NEAREST:
        _add_nearest_warp(wave, operation, source, target, dtype, fill)
        return 0
    tile = wave.tile
    window = wave.pictures[_WINDOW]
    texture = wave.pictures[_TEXTURE]
    first_round = wave.round
    side = tile_side(operation)
    for row in range(0, operation.y.size, side):
        for column in range(0, operation.x.size, side):
            plan_tile(tile, operation, row, column)
            if tile.is_coarse:
                wave.round = first_round + _RESIZE_ROUND
                new_picture(wave, window, source.channels, tile.coarse.y.size, tile.coarse.x.size, dtype)
                add_resample(wave, tile.coarse, source, window, dtype)
            else:
                _set_part(window, source, tile.window.top, tile.window.left, dtype)
            blurs = half_width(operation, max(tile.stretch_x, tile.stretch_y)) > 0
            if blurs:
                wave.round = first_round + _BLUR_ROUND
                _add_texture(wave, operation, window, texture, dtype)
            wave.round = first_round + _SAMPLE_ROUND
            _add_sample(wave, operation, texture if blurs else window, target, dtype, BORDER if blurs else 0, fill)
    return 0
