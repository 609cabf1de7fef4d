"""Interpolate a warp's texture of bytes bilinearly, with a texel in each lane, straight into the output."""

import numpy as np

from pixfeed.backends.cpu.locate import LANES, Places
from pixfeed.backends.cpu.texels import put_texels
from pixfeed.backends.cpu.texture import TEXEL
from pixfeed.backends.cpu.trace import BARE, PARTIAL, Tracer
from pixfeed.backends.cpu.vector_lookups import load_pairs
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, cast, local_words
from pixfeed.native.picture import Picture
from pixfeed.native.vector import (
    Vector,
    convert,
    halves,
    load,
    reinterpret,
    splat,
    store,
)

RUN = 2 * LANES  # pixels made at once
MOST_CHANNELS = 3  # that `bilinear_bytes` takes, since a fourth has the sign bit
WORK_FLOATS = 2 * MOST_CHANNELS
_HALF_AND_LOSS = 129  # of 256: half a level, and what `_mixed` loses on average


@helper
def _put_run(out: Bytes, texels: Vector, channels: int, group: int, plane_pitch: int, spare: Bytes) -> None:
    front, back = halves(reinterpret(texels, np.uint8))
    put_texels(out, front, channels, group, plane_pitch, spare)
    put_texels(out + LANES * group, back, channels, group, plane_pitch, spare)


@helper
def _between_rows(upper: Vector, lower: Vector, down: Vector, channel: int) -> Vector:
    """A channel of texels, some of the way `down`. It keeps its place, as a power of two changes no rounding."""
    mask = 255 << (8 * channel)
    top = reinterpret(upper, np.int32) & mask
    bottom = reinterpret(lower, np.int32) & mask
    return convert(top, np.float32) + convert(bottom - top, np.float32) * down


@helper
def _between_columns(columns: Floats, across: Vector, rounding: float, channel: int) -> Vector:
    """A channel's own byte of texels, from a run of left columns and one of right columns that follows it."""
    unit = 1 << (8 * channel)
    left = load(columns, RUN)
    right = load(columns + RUN, RUN)
    return convert(left + (right - left) * across + rounding * unit, np.int32) & (255 * unit)


@routine
def bilinear_bytes(
    out: Bytes,
    target: Picture,
    channels: int,
    texture: Bytes,
    places: Places,
    first: int,
    end: int,
    rounding: float,
    work: Floats,
) -> int:
    """Write pixels `first` to `end` of a row, which are whole runs, just as `bilinear` and `write_texels` would.

    It goes down and across in separate loops, since one long chain of sums would leave the processor waiting. `work`
    has `WORK_FLOATS` for each pixel.
    """
    plane_pitch = target.plane_pitch
    group = target.pixel_pitch
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y
    row_below = texture + places.row_pitch
    spare = cast(local_words(), np.uint8)
    for x in range(first, end, RUN):
        upper_left, upper_right = load_pairs(texture, offsets + x)
        lower_left, lower_right = load_pairs(row_below, offsets + x)
        down = load(fractions_y + x, RUN)
        for channel in range(MOST_CHANNELS):
            if channel < channels:
                columns = work + (WORK_FLOATS * x + 2 * RUN * channel)
                store(columns, _between_rows(upper_left, lower_left, down, channel))
                store(columns + RUN, _between_rows(upper_right, lower_right, down, channel))
    for x in range(first, end, RUN):
        across = load(fractions_x + x, RUN)
        texels = splat(0, np.int32, RUN)
        for channel in range(MOST_CHANNELS):
            if channel < channels:
                texels |= _between_columns(work + (WORK_FLOATS * x + 2 * RUN * channel), across, rounding, channel)
        _put_run(out + x * group, texels, channels, group, plane_pitch, spare)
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
def traced_bilinear_bytes(
    out: Bytes, target: Picture, channels: int, texture: Bytes, places: Places, tracer: Tracer, fill: Floats
) -> int:
    """Interpolate a traced row in 16-bit integers, mix the fill in, and write it in whole vectors."""
    plane_pitch = target.plane_pitch
    group = target.pixel_pitch
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y
    row_below = texture + places.row_pitch
    spare = cast(local_words(), np.uint8)
    store(spare, convert(load(fill, TEXEL), np.uint8))
    fills = reinterpret(splat(cast(spare, np.uint32)[0], np.uint32, RUN), np.uint16)
    for x in range(0, tracer.width, RUN):
        state = tracer.states[x // RUN]
        texels = fills
        if state != BARE:
            upper_left, upper_right = load_pairs(texture, offsets + x)
            lower_left, lower_right = load_pairs(row_below, offsets + x)
            down = _as_weights(load(fractions_y + x, RUN), 256)
            left_evens, left_odds = _mixed_down(upper_left, lower_left, down)
            right_evens, right_odds = _mixed_down(upper_right, lower_right, down)
            across = _as_weights(load(fractions_x + x, RUN), 65535)
            evens = _mixed(left_evens, right_evens, across)
            odds = _mixed(left_odds, right_odds, across)
            if state == PARTIAL:
                covers = _as_weights(load(tracer.covers + x, RUN), 65535)
                evens = _mixed(fills << 8, evens, covers)
                odds = _mixed(fills & 0xFF00, odds, covers)
            texels = ((evens + _HALF_AND_LOSS) >> 8) | ((odds + _HALF_AND_LOSS) & 0xFF00)
        _put_run(out + x * group, texels, channels, group, plane_pitch, spare)
    return 0
