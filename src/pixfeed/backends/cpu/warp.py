"""WARP: a bilinear or bicubic affine or perspective warp, a tile at a time."""

import numpy as np

from pixfeed.backends.cpu.locate import LANES, Places, inside, locate
from pixfeed.backends.cpu.resample import resample, whole_strips
from pixfeed.backends.cpu.scratch import Scratch, lay_out
from pixfeed.backends.cpu.texture import BORDER, TEXEL, build_texture
from pixfeed.backends.cpu.weights import cubic_sharpness
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, convert, load, shuffler, splat, store
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.projection import apply, limited
from pixfeed.plan.table import Operation, Projection
from pixfeed.plan.tiles import LARGEST_TILE, plan_tile, tile_side
from pixfeed.system.buffer import reserve

_LINE = LARGEST_TILE + 2 * LANES

_first, _second, _third, _fourth = (shuffler(range(TEXEL * n, TEXEL * (n + 1))) for n in range(4))
_join, _each_channel = shuffler(range(4 * TEXEL)), shuffler(np.arange(4).repeat(TEXEL).tolist())
_lefts, _rights = (shuffler(np.arange(8 * TEXEL).reshape(4, 2, TEXEL)[:, side].ravel().tolist()) for side in (0, 1))
_red, _green, _blue = (shuffler(range(channel, TEXEL * LANES, TEXEL)) for channel in range(3))
_triples = shuffler(np.arange(TEXEL * LANES).reshape(LANES, TEXEL)[:, :3].ravel().tolist())


@helper
def _neighbours(texture: Pointer[Sample], offsets: Ints) -> tuple[Vector, Vector]:
    """Four texels, and those to their right."""
    front = _join(load(texture + offsets[0], 8), load(texture + offsets[1], 8))
    back = _join(load(texture + offsets[2], 8), load(texture + offsets[3], 8))
    return convert(_lefts(front, back), np.float32), convert(_rights(front, back), np.float32)


@routine
def _bilinear(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int) -> int:
    offsets, across, down, below = places.offsets, places.fractions_x, places.fractions_y, texture + places.row_pitch
    for at in range(first, end, 4):
        (left, right), (lower_left, lower_right) = _neighbours(texture, offsets + at), _neighbours(below, offsets + at)
        x, y = _each_channel(load(across + at, 4)), _each_channel(load(down + at, 4))
        left, right = left + (lower_left - left) * y, right + (lower_right - right) * y
        store(line + TEXEL * at, left + (right - left) * x)
    return 0


@helper
def _spread_cubic(fractions: Floats, first: int, end: int, sharpness: float) -> None:
    """Replace each fraction by the weights of its four taps, a line apart."""
    for at in range(first, end, LANES):
        t = load(fractions + at, LANES)
        rest = splat(1, np.float32, LANES) - t
        store(fractions + at, t * rest * rest * sharpness)
        store(fractions + (at + _LINE), (t * (sharpness + 2) - (sharpness + 3)) * t * t + 1)
        store(fractions + (at + 2 * _LINE), (rest * (sharpness + 2) - (sharpness + 3)) * rest * rest + 1)
        store(fractions + (at + 3 * _LINE), rest * t * t * sharpness)


@routine
def _bicubic(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int, sharpness: float) -> int:
    offsets, across, down, pitch = places.offsets, places.fractions_x, places.fractions_y, places.row_pitch
    _spread_cubic(across, first, end, sharpness)
    _spread_cubic(down, first, end, sharpness)
    for at in range(first, end):
        corner, total = texture + (offsets[at] - pitch - TEXEL), splat(0, np.float32, 16)
        for tap in range(4):
            total += convert(load(corner + tap * pitch, 16), np.float32) * down[at + tap * _LINE]
        left = _first(total) * across[at] + _second(total) * across[at + _LINE]
        store(
            line + TEXEL * at, left + _third(total) * across[at + 2 * _LINE] + _fourth(total) * across[at + 3 * _LINE]
        )
    return 0


@routine
def _fade(
    line: Floats, fill: Floats, tile: Projection, row: int, first: int, end: int, soft_x: float, soft_y: float
) -> int:
    """Mix in the fill, as far as each pixel lies off the image. An edge fades over `soft` input pixels."""
    for at in range(first, end):
        cover, depth = 1.0, apply(tile.matrix, 2, at + 0.5, row + 0.5)
        for axis in range(2):
            place, soft = apply(tile.matrix, axis, at + 0.5, row + 0.5) / depth, soft_y if axis else soft_x
            cover *= limited((tile.high[axis] - place) / soft, -0.5, 0.5) - limited(
                (tile.low[axis] - place) / soft, -0.5, 0.5
            )
        store(line + TEXEL * at, (load(line + TEXEL * at, TEXEL) - load(fill, TEXEL)) * cover + load(fill, TEXEL))
    return 0


@routine
def _write(out: Pointer[Sample], target: Picture, line: Floats, channels: int, count: int) -> int:
    """Round a line of texels into the target's layout, in whole vectors."""
    pitch, group, rounded = target.plane_pitch, target.pixel_pitch, cast(line, out)
    for at in range(0, count, LANES):
        values = load(line + TEXEL * at, 32)
        if itemsize(out) == 4:
            texels = convert(values, out)
        else:
            texels = convert(clamp(values + 0.5, 0, 255 if itemsize(out) == 1 else 65535), out)
        if group == 3:
            store(out + 3 * at, _triples(texels))
        elif group == 1 and channels < TEXEL:
            store(out + at, _red(texels))
            if channels > 1:
                store(out + (at + pitch), _green(texels))
            if channels > 2:
                store(out + (at + 2 * pitch), _blue(texels))
        else:
            store(rounded, texels)
            for channel in range(channels):
                for lane in range(LANES):
                    out[(at + lane) * group + channel * pitch] = rounded[TEXEL * lane + channel]
    return 0


@routine
def _warp_tile(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    area, coarse, tile, grid = scratch.tile.area, scratch.tile.coarse, scratch.tile.inner, scratch.tile.grid
    width, height, soft_x, soft_y = (
        area.right - area.left,
        area.bottom - area.top,
        scratch.tile.soft_x,
        scratch.tile.soft_y,
    )
    if scratch.tile.is_coarse:
        small, group, pitch = scratch.small, source.pixel_pitch, whole_strips(coarse.x.size * source.pixel_pitch)
        if not lay_out(small, scratch.small_memory, source.channels, group, coarse.y.size, pitch, itemsize(pixels)):
            return NO_MEMORY
        if resample(coarse, source, pixels, small, scratch) != DONE:
            return NO_MEMORY
        source, pixels = small, cast(small.data, pixels)
    if not reserve(scratch.lines, 4 * (_LINE * (TEXEL + 10) + TEXEL)):
        return NO_MEMORY
    line, places = cast(scratch.lines.data, np.float32), scratch.places
    places.offsets, fill = cast(line + TEXEL * _LINE, np.int64), line + (TEXEL + 10) * _LINE
    places.fractions_x, places.fractions_y = line + (TEXEL + 2) * _LINE, line + (TEXEL + 6) * _LINE
    places.last_x, places.last_y, places.pixel_pitch = coarse.x.size + 0.999, coarse.y.size + 0.999, TEXEL
    for channel in range(0, source.channels, TEXEL):
        channels, given = min(TEXEL, source.channels - channel), pixels + channel * source.plane_pitch
        places.row_pitch = build_texture(operation, source, given, channels, scratch)
        if places.row_pitch == 0:
            return NO_MEMORY
        texture = cast(scratch.texture.data, pixels) + (BORDER - 1) * (places.row_pitch + TEXEL)
        for lane in range(TEXEL):
            fill[lane] = scratch.constants[operation.constants + channel + min(lane, channels - 1)]
        out = cast(target.data, pixels) + (channel * target.plane_pitch + area.left * target.pixel_pitch)
        for row in range(height):
            first, end = inside(tile, row, width, soft_x / 2, soft_y / 2)
            locate(places, grid.matrix, row, first, end)
            if operation.mode == BICUBIC:
                _bicubic(line, texture, places, first, end, cubic_sharpness(operation))
            else:
                _bilinear(line, texture, places, first, end)
            whole_first, whole_end = inside(tile, row, width, -soft_x / 2, -soft_y / 2)
            whole_first = min(max(whole_first, first), end)
            _fade(line, fill, tile, row, first, whole_first, soft_x, soft_y)
            _fade(line, fill, tile, row, max(whole_end, whole_first), end, soft_x, soft_y)
            for at in range(first):
                store(line + TEXEL * at, load(fill, TEXEL))
            for at in range(end, width):
                store(line + TEXEL * at, load(fill, TEXEL))
            _write(out + (area.top + row) * target.row_pitch, target, line, channels, width)
    return DONE


@routine
def warp(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    side = tile_side(operation)
    for top in range(0, operation.y.size, side):
        for left in range(0, operation.x.size, side):
            plan_tile(scratch.tile, operation, top, left)
            if _warp_tile(operation, source, pixels, target, scratch) != DONE:
                return NO_MEMORY
    return DONE
