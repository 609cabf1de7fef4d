"""WARP: a bilinear or bicubic affine or perspective warp, a tile at a time.

`plan/tiles.py` cuts the output into tiles, and finds the window of the input that each reads. For each tile,
`texture.py` copies that window into *texels* of four channels, blurred as far as the warp shrinks it. Then each row of
the tile goes through four stages: `locate.py` finds where its pixels lie in the texture; they are interpolated into a
*line* of float32 texels; those on or past the image's edge are mixed with the fill; and the line is rounded and stored.

For a traced warp, `trace.py` finds the places and how much of the fill each pixel has. If it is bilinear and of bytes,
the other three stages are then one, in 16-bit integers.
"""

import numpy as np

from pixfeed.backends.cpu.locate import LANES, Places, locate, span_on_image
from pixfeed.backends.cpu.resample import resample, whole_strips
from pixfeed.backends.cpu.rgb import store_triples
from pixfeed.backends.cpu.scratch import Scratch, lay_out
from pixfeed.backends.cpu.texture import BORDER, TEXEL, build_texture
from pixfeed.backends.cpu.trace import BARE, PARTIAL, WHOLE, Tracer, load_pairs, open_field, start_tile, trace_row
from pixfeed.backends.cpu.weights import cubic_sharpness
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, itemsize, local_words
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    fenced,
    halves,
    joined,
    load,
    pack,
    reinterpret,
    shuffler,
    splat,
    store,
)
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.projection import DEPTH, apply, clamped, is_traced
from pixfeed.plan.table import Operation, Projection
from pixfeed.plan.tiles import (
    ALMOST_ONE,
    LARGEST_TILE,
    PILLOW_WARP_ROUNDING,
    PILLOW_WARP_SHARPNESS,
    plan_tile,
    tile_side,
)
from pixfeed.system.buffer import reserve

_RUN = 2 * LANES  # pixels that are traced at once
_LINE = LARGEST_TILE + 2 * LANES  # pixels: a row of a tile, and room for whole vectors after it

# Where each array starts in the working memory, in float32. The line of texels is first.
_OFFSETS_AT = TEXEL * _LINE
_FRACTIONS_X_AT = _OFFSETS_AT + 2 * _LINE  # offsets are int64
_FRACTIONS_Y_AT = _FRACTIONS_X_AT + 4 * _LINE  # bicubic turns each line of fractions into four of weights
_FILL_AT = _FRACTIONS_Y_AT + 4 * _LINE
_WORKING_BYTES = 4 * (_FILL_AT + TEXEL)

_HALF_AND_LOSS = 129  # of 256: half a level, and what `_mixed` loses on average

_texel0, _texel1, _texel2, _texel3 = (shuffler(range(TEXEL * number, TEXEL * (number + 1))) for number in range(4))
_for_each_channel = shuffler(np.arange(2).repeat(TEXEL).tolist())  # from a number for each of two texels
_evens_and_odds_in_turn = shuffler([0, 4, 1, 5, 2, 6, 3, 7])
_red, _green, _blue = (shuffler(range(channel, TEXEL * LANES, TEXEL)) for channel in range(3))
_triples = shuffler(np.arange(TEXEL * LANES).reshape(LANES, TEXEL)[:, :3].ravel().tolist())


@helper
def _two_columns(texture: Pointer[Sample], row_pitch: int, down: float) -> Vector:
    """A texel and the one to its right, each mixed with the one below it, as floats."""
    upper = convert(load(texture, 8), np.float32)
    lower = convert(load(texture + row_pitch, 8), np.float32)
    return halves(fenced(upper + (lower - upper) * down))


@routine
def _bilinear(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int) -> int:
    """Interpolate pixels `first` to `end` of the line, each from the 2 x 2 texels round its place, two at a time."""
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y
    row_pitch = places.row_pitch
    for x in range(first, end, 2):
        left0, right0 = _two_columns(texture + offsets[x], row_pitch, fractions_y[x])
        left1, right1 = _two_columns(texture + offsets[x + 1], row_pitch, fractions_y[x + 1])
        left = joined(left0, left1)
        across = _for_each_channel(load(fractions_x + x, 2))
        store(line + TEXEL * x, left + (joined(right0, right1) - left) * across)
    return 0


@helper
def _make_cubic_weights(fractions: Floats, first: int, end: int, sharpness: float) -> None:
    """Replace each fraction by the weights of its four taps, which are stored `_LINE` apart."""
    for x in range(first, end, LANES):
        fraction = load(fractions + x, LANES)
        rest = splat(1, np.float32, LANES) - fraction
        store(fractions + x, fraction * rest * rest * sharpness)
        store(fractions + (x + _LINE), (fraction * (sharpness + 2) - (sharpness + 3)) * fraction * fraction + 1)
        store(fractions + (x + 2 * _LINE), (rest * (sharpness + 2) - (sharpness + 3)) * rest * rest + 1)
        store(fractions + (x + 3 * _LINE), rest * fraction * fraction * sharpness)


@routine
def _bicubic(line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int, sharpness: float) -> int:
    """Interpolate pixels `first` to `end` of the line, each from the 4 x 4 texels round its place."""
    offsets = places.offsets
    weights_x = places.fractions_x
    weights_y = places.fractions_y
    pitch = places.row_pitch
    _make_cubic_weights(weights_x, first, end, sharpness)
    _make_cubic_weights(weights_y, first, end, sharpness)
    for x in range(first, end):
        corner = texture + (offsets[x] - pitch - TEXEL)
        columns = splat(0, np.float32, 16)  # four texels, each the weighted sum of a column
        for tap in range(4):
            columns += convert(load(corner + tap * pitch, 16), np.float32) * weights_y[x + tap * _LINE]
        total = _texel0(columns) * weights_x[x]
        total += _texel1(columns) * weights_x[x + _LINE]
        total += _texel2(columns) * weights_x[x + 2 * _LINE]
        total += _texel3(columns) * weights_x[x + 3 * _LINE]
        store(line + TEXEL * x, total)
    return 0


@routine
def _fade(
    line: Floats, fill: Floats, projection: Projection, row: int, first: int, end: int, soft_x: float, soft_y: float
) -> int:
    """Mix the fill into pixels `first` to `end` of the line, as far as each lies off the image.

    An edge fades over `soft_x` or `soft_y` input pixels, which is about one output pixel.
    """
    for x in range(first, end):
        cover = 1.0  # the share of the pixel that is on the image
        depth = apply(projection.matrix, DEPTH, x + 0.5, row + 0.5)
        for axis in range(2):
            place = apply(projection.matrix, axis, x + 0.5, row + 0.5) / depth
            soft = soft_y if axis else soft_x
            to_high_edge = clamped((projection.high[axis] - place) / soft, -0.5, 0.5)
            to_low_edge = clamped((projection.low[axis] - place) / soft, -0.5, 0.5)
            cover *= to_high_edge - to_low_edge
        texel = load(line + TEXEL * x, TEXEL)
        fill_texel = load(fill, TEXEL)
        store(line + TEXEL * x, (texel - fill_texel) * cover + fill_texel)
    return 0


@helper
def _put(
    out: Pointer[Sample], texels: Vector, channels: int, group: int, plane_pitch: int, spare: Pointer[Sample]
) -> None:
    """Write the first `channels` of eight texels in a picture's layout. `spare` has room for them."""
    if group == 3 and itemsize(out) == 1:
        store_triples(cast(out, np.uint8), texels)
    elif group == 3:
        store(out, _triples(texels))
    elif group == TEXEL:
        store(out, texels)
    elif group == 1 and channels < TEXEL:
        store(out, _red(texels))
        if channels > 1:
            store(out + plane_pitch, _green(texels))
        if channels > 2:
            store(out + 2 * plane_pitch, _blue(texels))
    else:
        store(spare, texels)
        for channel in range(channels):
            for lane in range(LANES):
                out[lane * group + channel * plane_pitch] = spare[TEXEL * lane + channel]


@helper
def _as_bytes(texels: Vector) -> Vector:
    """Eight texels of floats, clipped and without their fractions."""
    front, back = halves(convert(texels, np.int32))
    first, second = halves(front)
    third, fourth = halves(back)
    packed = fenced(pack(pack(first, second), pack(third, fourth)))
    return reinterpret(_evens_and_odds_in_turn(reinterpret(packed, np.int32)), np.uint8)


@routine
def _write(out: Pointer[Sample], target: Picture, line: Floats, channels: int, count: int, rounding: float) -> int:
    """Write the first `channels` of `count` texels in the target's layout, in whole vectors.

    Integers lose their fraction once `rounding` is added.
    """
    plane_pitch = target.plane_pitch
    group = target.pixel_pitch
    spare = cast(line, out)  # in the part of the line that has been read
    for x in range(0, count, LANES):
        values = load(line + TEXEL * x, 32)
        if itemsize(out) == 1:
            texels = _as_bytes(values + rounding)
            _put(cast(out + x * group, np.uint8), texels, channels, group, plane_pitch, cast(spare, np.uint8))
        else:
            values = values if itemsize(out) == 4 else clamp(values + rounding, 0, 65535)
            _put(out + x * group, convert(values, out), channels, group, plane_pitch, spare)
    return 0


@helper
def _as_weights(fractions: Vector, one: int) -> Vector:
    """Each fraction in fixed point, twice over, as lanes of uint16."""
    weights = convert(fractions * one + 0.5, np.int32)
    return reinterpret(weights | (weights << 16), np.uint16)


@helper
def _mixed(first: Vector, second: Vector, weights: Vector) -> Vector:
    """Lanes of uint16 that are `weights / 65535` of the way from the first to the second, less up to 3."""
    from_first = convert(first, np.uint32) * convert(weights ^ 0xFFFF, np.uint32)
    from_second = convert(second, np.uint32) * convert(weights, np.uint32)
    return convert(from_first >> 16, np.uint16) + convert(from_second >> 16, np.uint16)


@helper
def _mixed_down(upper: Vector, lower: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The even and the odd bytes of texels, `weights / 256` of the way down, with 8 bits of fraction."""
    upper = reinterpret(upper, np.uint16)
    lower = reinterpret(lower, np.uint16)
    rest = splat(256, np.uint16, 32) - weights
    return (upper & 0xFF) * rest + (lower & 0xFF) * weights, (upper >> 8) * rest + (lower >> 8) * weights


@routine
def _bilinear_bytes(
    out: Bytes, target: Picture, channels: int, texture: Bytes, places: Places, tracer: Tracer, fill: Floats
) -> int:
    """Interpolate a traced row of bytes, mix the fill in, and write it in whole vectors."""
    plane_pitch = target.plane_pitch
    group = target.pixel_pitch
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y
    row_below = texture + places.row_pitch
    spare = cast(local_words(), np.uint8)
    store(spare, convert(load(fill, TEXEL), np.uint8))
    fills = reinterpret(splat(cast(spare, np.uint32)[0], np.uint32, _RUN), np.uint16)
    for x in range(0, tracer.width, _RUN):
        state = tracer.states[x // _RUN]
        texels = fills
        if state != BARE:
            upper_left, upper_right = load_pairs(texture, offsets + x)
            lower_left, lower_right = load_pairs(row_below, offsets + x)
            down = _as_weights(load(fractions_y + x, _RUN), 256)
            left_evens, left_odds = _mixed_down(upper_left, lower_left, down)
            right_evens, right_odds = _mixed_down(upper_right, lower_right, down)
            across = _as_weights(load(fractions_x + x, _RUN), 65535)
            evens = _mixed(left_evens, right_evens, across)
            odds = _mixed(left_odds, right_odds, across)
            if state == PARTIAL:
                covers = _as_weights(load(tracer.covers + x, _RUN), 65535)
                evens = _mixed(fills << 8, evens, covers)
                odds = _mixed(fills & 0xFF00, odds, covers)
            texels = ((evens + _HALF_AND_LOSS) >> 8) | ((odds + _HALF_AND_LOSS) & 0xFF00)
        front, back = halves(reinterpret(texels, np.uint8))
        _put(out + x * group, front, channels, group, plane_pitch, spare)
        _put(out + (x + LANES) * group, back, channels, group, plane_pitch, spare)
    return 0


@routine
def _mix_fill(line: Floats, fill: Floats, tracer: Tracer) -> int:
    """Mix the fill into a traced line, as far as its pixels lack cover."""
    fill_texel = load(fill, TEXEL)
    for first in range(0, tracer.width, _RUN):
        if tracer.states[first // _RUN] != WHOLE:
            for x in range(first, first + _RUN):
                cover = tracer.covers[x]
                if cover == 0:  # whatever the image holds, which may be NaN
                    store(line + TEXEL * x, fill_texel)
                elif cover < 1:
                    store(line + TEXEL * x, (load(line + TEXEL * x, TEXEL) - fill_texel) * cover + fill_texel)
    return 0


@routine
def _warp_tile(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Make the part of the target that `scratch.tile` describes. Returns DONE or NO_MEMORY."""
    tile = scratch.tile
    area = tile.area
    coarse = tile.coarse
    width = area.right - area.left
    height = area.bottom - area.top
    soft_x = tile.soft_x
    soft_y = tile.soft_y
    sharpness = PILLOW_WARP_SHARPNESS if operation.as_pillow else cubic_sharpness(operation)
    rounding = PILLOW_WARP_ROUNDING if operation.as_pillow else 0.5

    if tile.is_coarse:  # it shrinks too far for a blur, so sample a smaller copy of the window
        small = scratch.small
        group = source.pixel_pitch
        pitch = whole_strips(coarse.x.size * group)
        if not lay_out(small, scratch.small_memory, source.channels, group, coarse.y.size, pitch, itemsize(pixels)):
            return NO_MEMORY
        if resample(coarse, source, pixels, small, scratch) != DONE:
            return NO_MEMORY
        source = small
        pixels = cast(small.data, pixels)

    if not reserve(scratch.lines, _WORKING_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    fill = line + _FILL_AT
    places = scratch.places
    places.offsets = cast(line + _OFFSETS_AT, np.int64)
    places.fractions_x = line + _FRACTIONS_X_AT
    places.fractions_y = line + _FRACTIONS_Y_AT
    places.last_x = coarse.x.size + ALMOST_ONE
    places.last_y = coarse.y.size + ALMOST_ONE
    places.pixel_pitch = TEXEL

    for first_channel in range(0, source.channels, TEXEL):  # as many channels at a time as a texel holds
        channels = min(TEXEL, source.channels - first_channel)
        first_plane = pixels + first_channel * source.plane_pitch
        places.row_pitch = build_texture(operation, source, first_plane, channels, scratch)
        if places.row_pitch == 0:
            return NO_MEMORY
        # The tile's grid counts from one texel before the window's first, along each axis.
        texture = cast(scratch.texture.data, pixels) + (BORDER - 1) * (places.row_pitch + TEXEL)
        for lane in range(TEXEL):
            fill[lane] = scratch.constants[operation.constants + first_channel + min(lane, channels - 1)]
        out = cast(target.data, pixels) + (first_channel * target.plane_pitch + area.left * target.pixel_pitch)

        if is_traced(operation):
            tracer = scratch.tracer
            start_tile(tracer, operation, tile.grid, area.left, width, soft_x, soft_y)
            for row in range(area.top, area.bottom):
                out_row = out + row * target.row_pitch
                trace_row(tracer, places, row)
                if operation.mode == BICUBIC:
                    _bicubic(line, texture, places, 0, width, sharpness)
                elif itemsize(pixels) == 1:
                    _bilinear_bytes(
                        cast(out_row, np.uint8), target, channels, cast(texture, np.uint8), places, tracer, fill
                    )
                    continue
                else:
                    _bilinear(line, texture, places, 0, width)
                _mix_fill(line, fill, tracer)
                _write(out_row, target, line, channels, width, rounding)
            continue

        for row in range(height):
            # The pixels from `first` to `end` are at least partly on the image.
            first, end = span_on_image(tile.inner, row, width, soft_x / 2, soft_y / 2)
            locate(places, tile.grid.matrix, row, first, end)
            if operation.mode == BICUBIC:
                _bicubic(line, texture, places, first, end, sharpness)
            else:
                _bilinear(line, texture, places, first, end)

            # Those from `whole_first` to `whole_end` are wholly on it, and need no fill.
            whole_first, whole_end = span_on_image(tile.inner, row, width, -soft_x / 2, -soft_y / 2)
            whole_first = min(max(whole_first, first), end)
            _fade(line, fill, tile.inner, row, first, whole_first, soft_x, soft_y)
            _fade(line, fill, tile.inner, row, max(whole_end, whole_first), end, soft_x, soft_y)
            for x in range(first):
                store(line + TEXEL * x, load(fill, TEXEL))
            for x in range(end, width):
                store(line + TEXEL * x, load(fill, TEXEL))
            _write(out + (area.top + row) * target.row_pitch, target, line, channels, width, rounding)
    return DONE


@routine
def warp(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Warp `source`, whose data is at `pixels`, into `target`. Returns DONE or NO_MEMORY."""
    if not open_field(scratch.tracer, operation):
        return NO_MEMORY
    side = tile_side(operation)
    for top in range(0, operation.y.size, side):
        for left in range(0, operation.x.size, side):
            plan_tile(scratch.tile, operation, top, left)
            if _warp_tile(operation, source, pixels, target, scratch) != DONE:
                return NO_MEMORY
    return DONE
