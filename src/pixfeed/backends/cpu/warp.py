"""WARP: a bilinear or bicubic affine or perspective warp, a tile at a time.

`plan/tiles.py` cuts the output into tiles, and finds the window of the input that each reads. For each tile,
`texture.py` copies that window into *texels* of four channels, blurred as far as the warp shrinks it. Then each row of
the tile goes through four stages: `locate.py` finds where its pixels lie in the texture; `interpolate.py` makes a
*line* of float32 texels; those on or past the image's edge are mixed with the fill; and `texels.py` stores the line.

For a traced warp, `trace.py` finds the places and how much of the fill each pixel has. For most pixels of a bilinear
warp of bytes, `interpolate_bytes.py` does the other three stages in one.
"""

import numpy as np

from pixfeed.backends.cpu.displace import open_field
from pixfeed.backends.cpu.interpolate import LINE, bicubic, bilinear
from pixfeed.backends.cpu.interpolate_bytes import (
    MOST_CHANNELS,
    RUN,
    WORK_FLOATS,
    bilinear_bytes,
    traced_bilinear_bytes,
)
from pixfeed.backends.cpu.lines import row_of
from pixfeed.backends.cpu.locate import Places, locate, span_on_image
from pixfeed.backends.cpu.resample import resample, whole_strips
from pixfeed.backends.cpu.scratch import Scratch, lay_out
from pixfeed.backends.cpu.sizes import FLOAT_BYTES, aligned
from pixfeed.backends.cpu.texels import write_texels
from pixfeed.backends.cpu.texture import BORDER, TEXEL, build_texture
from pixfeed.backends.cpu.trace import WHOLE, Tracer, start_tile, trace_row
from pixfeed.backends.cpu.weights import cubic_sharpness
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    load,
    store,
)
from pixfeed.plan.geometry import BICUBIC
from pixfeed.plan.projection import DEPTH, apply, clamped, is_traced
from pixfeed.plan.table import Operation, Projection
from pixfeed.plan.tiles import (
    ALMOST_ONE,
    PILLOW_WARP_ROUNDING,
    PILLOW_WARP_SHARPNESS,
    plan_tile,
    tile_side,
)
from pixfeed.system.buffer import reserve

# Where each array starts in the working memory, in float32. The line of texels is first.
_OFFSETS_AT = max(TEXEL, WORK_FLOATS) * LINE  # `bilinear_bytes` works there before the line is made
_FRACTIONS_X_AT = _OFFSETS_AT + 2 * LINE  # offsets are int64
_FRACTIONS_Y_AT = _FRACTIONS_X_AT + 4 * LINE  # bicubic turns each line of fractions into four of weights
_FILL_AT = _FRACTIONS_Y_AT + 4 * LINE
_WORKING_BYTES = FLOAT_BYTES * (_FILL_AT + TEXEL)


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


@routine
def _mix_fill(line: Floats, fill: Floats, tracer: Tracer) -> int:
    """Mix the fill into a traced line, as far as its pixels lack cover."""
    fill_texel = load(fill, TEXEL)
    for first in range(0, tracer.width, RUN):
        if tracer.states[first // RUN] != WHOLE:
            for x in range(first, first + RUN):
                cover = tracer.covers[x]
                if cover == 0:  # whatever the image holds, which may be NaN
                    store(line + TEXEL * x, fill_texel)
                elif cover < 1:
                    store(line + TEXEL * x, (load(line + TEXEL * x, TEXEL) - fill_texel) * cover + fill_texel)
    return 0


@helper
def _rounding(operation: Operation) -> float:
    """What is added to a value before it loses its fraction."""
    return PILLOW_WARP_ROUNDING if operation.as_pillow else 0.5


@helper
def _interpolate(
    line: Floats, texture: Pointer[Sample], places: Places, first: int, end: int, operation: Operation
) -> None:
    if operation.mode == BICUBIC:
        sharpness = PILLOW_WARP_SHARPNESS if operation.as_pillow else cubic_sharpness(operation)
        bicubic(line, texture, places, first, end, sharpness)
    else:
        bilinear(line, texture, places, first, end)


@helper
def _make_traced_rows(
    out: Pointer[Sample],
    target: Picture,
    channels: int,
    texture: Pointer[Sample],
    operation: Operation,
    scratch: Scratch,
) -> None:
    """As `_make_rows`, for a traced warp."""
    tile = scratch.tile
    tracer = scratch.tracer
    places = scratch.places
    line = cast(scratch.lines.data, np.float32)
    fill = line + _FILL_AT
    width = tile.area.right - tile.area.left
    start_tile(tracer, operation, tile.grid, tile.area.left, width, tile.soft_x, tile.soft_y)
    for row in range(tile.area.top, tile.area.bottom):
        trace_row(tracer, places, row)
        if itemsize(out) == 1 and operation.mode != BICUBIC:
            traced_bilinear_bytes(cast(out, np.uint8), target, channels, cast(texture, np.uint8), places, tracer, fill)
        else:
            _interpolate(line, texture, places, 0, width, operation)
            _mix_fill(line, fill, tracer)
            write_texels(out, target, line, channels, width, _rounding(operation))
        out += target.row_pitch


@helper
def _make_rows(
    out: Pointer[Sample],
    target: Picture,
    channels: int,
    texture: Pointer[Sample],
    operation: Operation,
    scratch: Scratch,
) -> None:
    """Make some channels of the tile from their texture. `out` points at the first of them in its first pixel."""
    tile = scratch.tile
    places = scratch.places
    line = cast(scratch.lines.data, np.float32)
    fill = line + _FILL_AT
    width = tile.area.right - tile.area.left
    fill_texel = load(fill, TEXEL)
    soft_x = tile.soft_x
    soft_y = tile.soft_y
    rounding = _rounding(operation)
    has_short_cut = itemsize(out) == 1 and operation.mode != BICUBIC and channels <= MOST_CHANNELS
    for row in range(tile.area.bottom - tile.area.top):
        # The pixels from `first` to `end` are at least partly on the image, and the `whole` ones need no fill.
        first, end = span_on_image(tile.inner, row, width, soft_x / 2, soft_y / 2)
        whole_first, whole_end = span_on_image(tile.inner, row, width, -soft_x / 2, -soft_y / 2)
        whole_first = min(max(whole_first, first), end)
        whole_end = min(max(whole_end, whole_first), end)
        locate(places, tile.grid.matrix, row, first, end + 1)  # `bilinear` takes pairs, and may pass the end

        # Whole runs of those may go straight to the output, which leaves a gap in the line.
        gap_first = aligned(whole_first, RUN)
        gap_end = whole_end & -RUN
        if has_short_cut and gap_first < gap_end:
            texels = cast(texture, np.uint8)
            bilinear_bytes(cast(out, np.uint8), target, channels, texels, places, gap_first, gap_end, rounding, line)
        else:
            gap_first = gap_end = width

        _interpolate(line, texture, places, first, min(gap_first, end), operation)
        _interpolate(line, texture, places, gap_end, end, operation)
        _fade(line, fill, tile.inner, row, first, whole_first, soft_x, soft_y)
        _fade(line, fill, tile.inner, row, whole_end, end, soft_x, soft_y)
        for x in range(first):
            store(line + TEXEL * x, fill_texel)
        for x in range(end, width):
            store(line + TEXEL * x, fill_texel)
        write_texels(out, target, line, channels, gap_first, rounding)
        out_after_gap = out + gap_end * target.pixel_pitch
        write_texels(out_after_gap, target, line + TEXEL * gap_end, channels, width - gap_end, rounding)
        out += target.row_pitch


@routine
def _warp_tile(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Make the part of the target that `scratch.tile` describes. Returns DONE or NO_MEMORY."""
    tile = scratch.tile
    area = tile.area
    coarse = tile.coarse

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
        out = row_of(target, cast(target.data, pixels), first_channel, area.top) + area.left * target.pixel_pitch

        if is_traced(operation):
            _make_traced_rows(out, target, channels, texture, operation, scratch)
        else:
            _make_rows(out, target, channels, texture, operation, scratch)
    return DONE


@routine
def warp(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Warp `source`, whose data is at `pixels`, into `target`. Returns DONE or NO_MEMORY."""
    if not open_field(scratch.tracer.displacer, operation):
        return NO_MEMORY
    side = tile_side(operation)
    for top in range(0, operation.y.size, side):
        for left in range(0, operation.x.size, side):
            plan_tile(scratch.tile, operation, top, left)
            if _warp_tile(operation, source, pixels, target, scratch) != DONE:
                return NO_MEMORY
    return DONE
