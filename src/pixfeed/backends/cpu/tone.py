"""TONE: a run of per-pixel colour changes in one pass, with the pixels in registers from the first to the last."""

from math import ceil

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, settled
from pixfeed.backends.cpu.rgb import load_rgb, store_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.summary import FACTS, MEAN, summarize
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded, rounded_bits, truncated
from pixfeed.native.memory import Bytes, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    dot_pairs,
    load,
    maximum,
    minimum,
    shuffler,
    splat,
    store,
    where_less,
)
from pixfeed.plan.primitives import BLEND, CONTRAST, HUE, POSTERIZE, SOLARIZE
from pixfeed.plan.projection import limited
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_RED_PARTS, _GREEN_PARTS, _BLUE_PARTS = 19595, 38470, 7471  # of 65,536, as in Pillow; so a byte's grey is exact
GREY_WEIGHTS = _RED, _GREEN, _BLUE = _RED_PARTS / 65536, _GREEN_PARTS / 65536, _BLUE_PARTS / 65536
_FIRST, _SECOND, _THIRD, _WHITE = range(4)  # an operation's values; the third is CONTRAST's share of the mean
_BYTES, _IN_CACHE = 64, 8192
_PLANES, _MIXED, _FLAT = range(3)  # how three vectors are found; where channels do not matter, they are consecutive
_red_and_green, _green_and_blue = (
    shuffler(3 * pixel + first + own for pixel in range(LANES) for own in (0, 1)) for first in (0, 1)
)


@helper
def _grey(red: Vector, green: Vector, blue: Vector) -> Vector:
    return red * _RED + green * _GREEN + blue * _BLUE


@helper
def _grey_bytes(pixels: Bytes) -> Vector:
    """`rounded(_grey(...))` of interleaved bytes, in integers, which takes half the instructions."""
    run = load(pixels, 48)
    parts = dot_pairs(convert(_red_and_green(run), np.int16), _RED_PARTS, _GREEN_PARTS // 2)
    parts += dot_pairs(convert(_green_and_blue(run), np.int16), _GREEN_PARTS // 2, _BLUE_PARTS)
    return convert(parts + (parts >> 16 & 1) + 32767 >> 16, np.uint8)


@helper
def _channel(hue: Vector, offset: int, highest: Vector, chroma: Vector) -> Vector:
    sector = hue + offset
    sector = where_less(sector, 6, sector, sector - 6)
    return highest - chroma * clamp(minimum(sector, sector * -1 + 4), 0, 1)


@helper
def _turn_hue(red: Vector, green: Vector, blue: Vector, turns: float) -> tuple[Vector, Vector, Vector]:
    """HSV's hue, in sixths of a turn. Saturation and value stay."""
    highest = maximum(maximum(red, green), blue)
    chroma = highest - minimum(minimum(red, green), blue)
    along = where_less(green, highest, red - green + chroma * 4, blue - red + chroma * 2)
    hue = where_less(red, highest, along, green - blue) / maximum(chroma, splat(1e-20, chroma, LANES)) + 6 * turns
    hue = where_less(hue, 0, hue + 6, where_less(hue, 6, hue, hue - 6))
    return _channel(hue, 5, highest, chroma), _channel(hue, 3, highest, chroma), _channel(hue, 1, highest, chroma)


@helper
def _alone(values: Vector, kind: int, first: float, second: float, white: float) -> Vector:
    if kind == SOLARIZE:
        return where_less(values, first, values, values * -1 + white)
    return truncated(clamp(values * first, 0, second)) / first


@helper
def _bitwise(out: Bytes, pixels: Bytes, count: int, operations: Pointer[Operation]) -> None:
    """Solarizing and posterizing bytes needs no floats. The first operation leaves its result for the next."""
    for position in range(operations[0].run):
        values, given = operations[position].values, out if position else pixels
        solarizes, threshold = operations[position].mode == SOLARIZE, ceil(limited(values[_FIRST], 0.0, 256.0))
        kept, flipped = 255 if solarizes else -int(1 / values[_FIRST]), 255 * (solarizes and threshold < 256)
        for at in range(0, count, _BYTES):
            run = load(given + at, _BYTES)
            store(out + at, where_less(run, threshold, run, run ^ flipped) & kept)


@helper
def _grey_run(
    out: Pointer[Sample],
    out_pitch: int,
    out_form: int,
    pixels: Pointer[Sample],
    pitch: int,
    mixed: bool,
    count: int,
    white: float,
) -> None:
    if mixed and out_form < 0 and itemsize(pixels) == 1:
        for at in range(0, count * LANES, LANES):
            store(cast(out + at, np.uint8), _grey_bytes(cast(pixels + 3 * at, np.uint8)))
        return
    for at in range(0, count * LANES, LANES):
        red, green, blue = load_rgb(pixels + (3 * at if mixed else at), mixed, pitch)
        grey = _grey(red, green, blue)
        if out_form < 0 and itemsize(out) < 4:  # it cannot leave the range
            store(out + at, convert(rounded_bits(grey), out))
        elif out_form < 0:
            store(out + at, convert(clamp(grey, 0, white), out))
        else:
            grey = rounded(grey) if itemsize(out) < 4 else clamp(grey, 0, white)
            store_rgb(out + (3 * at if mixed else at), mixed, out_pitch, grey, grey, grey)


@routine
def _tone_run(
    out: Pointer[Sample],
    out_pitch: int,
    out_form: int,
    pixels: Pointer[Sample],
    pitch: int,
    form: int,
    count: int,
    operations: Pointer[Operation],
) -> int:
    """`count` triples of vectors. An `out_form` below 0 keeps only the first channel."""
    advance, out_advance = LANES if form == _PLANES else 3 * LANES, LANES if out_form <= _PLANES else 3 * LANES
    length, values = operations[0].run, operations[0].values
    if length == 1 and operations[0].mode == BLEND and values[_FIRST] == 0 and values[_SECOND] == 1:
        _grey_run(out, out_pitch, out_form, pixels, pitch, form == _MIXED, count, values[_WHITE])
        return 0
    for number in range(count):
        red, green, blue = load_rgb(pixels + number * advance, form == _MIXED, pitch)
        for position in range(length):
            kind, values = operations[position].mode, operations[position].values
            first, second, white = values[_FIRST], values[_SECOND], values[_WHITE]
            if kind == HUE:
                red, green, blue = _turn_hue(red, green, blue, first)
            elif kind == SOLARIZE or kind == POSTERIZE:
                red, green = _alone(red, kind, first, second, white), _alone(green, kind, first, second, white)
                blue = _alone(blue, kind, first, second, white)
            else:
                rest = splat(values[_THIRD], np.float32, LANES)
                if second != 0:
                    rest += _grey(red, green, blue) * second
                red, green, blue = red * first + rest, green * first + rest, blue * first + rest
            red, green, blue = settled(red, out, 0, white), settled(green, out, 0, white), settled(blue, out, 0, white)
        if out_form < 0:
            store(out + number * LANES, convert(red, out))
        else:
            store_rgb(out + number * out_advance, out_form == _MIXED, out_pitch, red, green, blue)
    return 0


@helper
def _mean_grey(source: Picture, scratch: Scratch) -> float:
    means, total = cast(scratch.summary.data, np.float64) + MEAN, 0.0
    for channel in range(source.channels):
        total += means[FACTS * channel] / source.channels
    return float(_RED * means[0] + _GREEN * means[FACTS] + _BLUE * means[2 * FACTS] if source.channels == 3 else total)


@routine
def tone(
    operations: Pointer[Operation], source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    operation, group, mixes = operations[0], source.pixel_pitch, False
    bitwise = itemsize(pixels) == 1
    if operation.mode == CONTRAST:
        if not summarize(operation, source, pixels, scratch):
            return NO_MEMORY
        operation.values[_THIRD] = (1.0 - operation.values[_FIRST]) * _mean_grey(source, scratch)
    for position in range(operation.run):
        kind = operations[position].mode
        bitwise &= kind == SOLARIZE or kind == POSTERIZE
        mixes |= kind == HUE or (kind != POSTERIZE and operations[position].values[_SECOND] != 0)
    if not reserve(scratch.lines, 6 * LANES * 4):
        return NO_MEMORY
    form = _FLAT if not (mixes and source.channels == 3) else _MIXED if group == 3 else _PLANES
    out_form = -1 if target.channels < source.channels else form
    height, width, corner = operation.y.size, operation.x.size, corner_of(operation, source, pixels, True)
    if source.row_pitch == width * group and target.row_pitch == width * target.pixel_pitch:
        height, width = 1, height * width
    each, planes_at_once = LANES if form == _PLANES else 3 * LANES, 3 if form == _PLANES else 1
    bitwise &= width * group >= _BYTES
    whole, rest = width * group // each, width * group % each
    pitch, out_pitch = (source.plane_pitch, target.plane_pitch) if form == _PLANES else (LANES, LANES)
    short, short_out = cast(scratch.lines.data, pixels), cast(scratch.lines.data, pixels) + 3 * LANES
    for plane in range(source.channels // group if form == _FLAT else 1):
        for row in range(height):
            given = corner + (plane * source.plane_pitch + row * source.row_pitch)
            out = cast(target.data, pixels) + (plane * target.plane_pitch + row * target.row_pitch)
            if bitwise:
                for first in range(0, width * group, _IN_CACHE):
                    count = min(_IN_CACHE, width * group - first) & -_BYTES
                    _bitwise(cast(out + first, np.uint8), cast(given + first, np.uint8), count, operations)
                last = width * group - _BYTES  # it overlaps its neighbour
                _bitwise(cast(out + last, np.uint8), cast(given + last, np.uint8), _BYTES, operations)
                continue
            _tone_run(out, out_pitch, out_form, given, pitch, form, whole, operations)
            if rest:
                for part in range(planes_at_once):
                    copy(short + part * LANES, given + (part * pitch + whole * each), rest)
                _tone_run(short_out, LANES, out_form, short, LANES, form, 1, operations)
                if out_form < 0:
                    copy(out + whole * LANES, short_out, rest // group)
                for part in range(planes_at_once if out_form >= 0 else 0):
                    copy(out + (part * out_pitch + whole * each), short_out + part * LANES, rest)
    return DONE
