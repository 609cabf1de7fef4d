"""The kernel for a chain of tones. It runs them in one pass, on a few hundred pixels at a time, which stay floats.

It works on blocks of three vectors. Where a tone mixes channels, those are the red, green and blue of sixteen pixels.
"""

from math import ceil

import numpy as np

from pixfeed.backends.cpu.lines import LANES, clip_and_round, clip_floats, corner_of, row_of, row_shape
from pixfeed.backends.cpu.rgb import RGB_LANES, load_rgb, store_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.summary import mean_of, summarize
from pixfeed.backends.cpu.tone_formulas import (
    enhance,
    from_hue,
    grey_of,
    grey_of_bytes,
    posterize,
    solarize,
    turned_hsv,
    turned_hsv_as_pillow,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded, rounded_bits, truncated
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, fenced, load, shuffler, splat, store, where_less
from pixfeed.plan.operations.tone import BLEND, CONTRAST, HUE, POSTERIZE, SOLARIZE, TONE_OPERATION
from pixfeed.plan.projection import clamped
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_TONE = TONE_OPERATION.positions()
_BYTE_LANES = 64
_PIECE = 32  # blocks that go through the chain together
_CACHED_BYTES = 8192  # that stay in the cache from one operation to the next

# The layouts of a block's three vectors. They lie in three planes, or are interleaved, or follow each other where
# channels do not matter. An output may also be ONE_CHANNEL, which keeps only the first vector.
_PLANAR, _INTERLEAVED, _CONSECUTIVE, _ONE_CHANNEL = range(4)

_thrice = shuffler(np.arange(LANES).repeat(3).tolist())


@helper
def _block_size(layout: int) -> int:
    """The elements from one block to the next."""
    return LANES if layout == _PLANAR or layout == _ONE_CHANNEL else RGB_LANES


@helper
def _change_bytes(out: Bytes, pixels: Bytes, count: int, operations: Pointer[Operation]) -> None:
    """Solarize and posterize whole vectors of bytes, which needs no floats."""
    for position in range(operations[0].run):
        first = operations[position].values[_TONE.first]
        solarizes = operations[position].mode == SOLARIZE
        threshold = ceil(clamped(first, 0.0, 256.0))
        kept_bits = 255 if solarizes else -int(1 / first)
        flipped_bits = 255 if solarizes and threshold < 256 else 0
        before = out if position else pixels  # each operation leaves its result for the next
        for at in range(0, count, _BYTE_LANES):
            run = load(before + at, _BYTE_LANES)
            store(out + at, where_less(run, threshold, run, run ^ flipped_bits) & kept_bits)


@helper
def _change_byte_row(out: Bytes, pixels: Bytes, count: int, operations: Pointer[Operation]) -> None:
    """The same for any `count` that is at least a vector."""
    for first in range(0, count, _CACHED_BYTES):
        whole = min(_CACHED_BYTES, count - first) & -_BYTE_LANES
        _change_bytes(out + first, pixels + first, whole, operations)
    last = count - _BYTE_LANES  # it overlaps its neighbour
    _change_bytes(out + last, pixels + last, _BYTE_LANES, operations)


@helper
def _make_grey(
    out: Pointer[Sample],
    out_pitch: int,
    out_layout: int,
    pixels: Pointer[Sample],
    pitch: int,
    is_interleaved: bool,
    blocks: int,
    white: float,
) -> None:
    """A quicker way for a chain that only makes the pixels grey."""
    if is_interleaved and itemsize(pixels) == 1:
        for at in range(0, blocks * LANES, LANES):
            levels = grey_of_bytes(cast(pixels + 3 * at, np.uint8))
            if out_layout == _ONE_CHANNEL:
                store(out + at, levels)
            else:
                store(out + 3 * at, _thrice(fenced(levels)))
        return
    is_integer = itemsize(out) < FLOAT_BYTES  # whose grey cannot leave the range
    for at in range(0, blocks * LANES, LANES):
        start = 3 * at if is_interleaved else at
        red, green, blue = load_rgb(pixels + start, is_interleaved, pitch)
        grey = grey_of(red, green, blue)
        if out_layout == _ONE_CHANNEL and is_integer:
            store(out + at, convert(rounded_bits(grey), out))
        elif out_layout == _ONE_CHANNEL:
            store(out + at, convert(clip_floats(grey, 0, white), out))
        else:
            grey = rounded(grey) if is_integer else clip_floats(grey, 0, white)
            store_rgb(out + start, is_interleaved, out_pitch, grey, grey, grey)


@helper
def _put_block(block: Floats, red: Vector, green: Vector, blue: Vector, like: Pointer[Sample], white: float) -> None:
    """Store a block of floats, clipped and rounded for the type that `like` points at."""
    store(block, clip_and_round(red, like, 0, white))
    store(block + LANES, clip_and_round(green, like, 0, white))
    store(block + 2 * LANES, clip_and_round(blue, like, 0, white))


@helper
def _turn_hues(floats: Floats, count: int, operation: Operation, like: Pointer[Sample]) -> None:
    """Go to HSV and back in separate loops, since one long chain of sums would leave the processor waiting."""
    turns = operation.values[_TONE.first]
    white = operation.values[_TONE.white]
    if operation.as_pillow:
        for at in range(0, count, RGB_LANES):
            red, green, blue = load_rgb(floats + at, False, LANES)
            hue, highest, chroma = turned_hsv_as_pillow(red, green, blue, turns)
            store_rgb(floats + at, False, LANES, hue, highest, chroma)
    else:
        for at in range(0, count, RGB_LANES):
            red, green, blue = load_rgb(floats + at, False, LANES)
            hue, highest, chroma = turned_hsv(red, green, blue, turns)
            store_rgb(floats + at, False, LANES, hue, highest, chroma)
    for at in range(0, count, RGB_LANES):
        hue, highest, chroma = load_rgb(floats + at, False, LANES)
        red, green, blue = from_hue(hue, highest, chroma)
        if itemsize(like) < FLOAT_BYTES:  # whose channels stay between their lowest and their highest
            store_rgb(floats + at, False, LANES, rounded(red), rounded(green), rounded(blue))
        else:
            _put_block(floats + at, red, green, blue, like, white)


@helper
def _blend_with_grey(floats: Floats, count: int, operation: Operation, like: Pointer[Sample]) -> None:
    gain = operation.values[_TONE.first]
    grey_gain = operation.values[_TONE.second]
    offset = operation.values[_TONE.offset]
    white = operation.values[_TONE.white]
    as_pillow = operation.as_pillow
    for at in range(0, count, RGB_LANES):
        red, green, blue = load_rgb(floats + at, False, LANES)
        if as_pillow:
            grey = truncated(grey_of(red, green, blue) + 0.5)
            red, green, blue = enhance(red, grey, gain), enhance(green, grey, gain), enhance(blue, grey, gain)
            store_rgb(floats + at, False, LANES, red, green, blue)
        else:
            bias = grey_of(red, green, blue) * grey_gain + offset
            _put_block(floats + at, red * gain + bias, green * gain + bias, blue * gain + bias, like, white)


@routine
def _change_floats(floats: Floats, blocks: int, operation: Operation, like: Pointer[Sample]) -> int:
    """Run one tone on blocks of three consecutive vectors, and round them for the type that `like` points at.

    Each kind has a loop of its own, whose constants then fit the registers.
    """
    kind = operation.mode
    first = operation.values[_TONE.first]
    second = operation.values[_TONE.second]
    white = operation.values[_TONE.white]
    offsets = splat(operation.values[_TONE.offset], np.float32, LANES)
    count = blocks * RGB_LANES
    if kind == HUE:
        _turn_hues(floats, count, operation, like)
    elif kind == SOLARIZE:
        for at in range(0, count, LANES):
            store(floats + at, clip_and_round(solarize(load(floats + at, LANES), first, white), like, 0, white))
    elif kind == POSTERIZE:
        for at in range(0, count, LANES):
            store(floats + at, clip_and_round(posterize(load(floats + at, LANES), first, second), like, 0, white))
    elif second != 0:
        _blend_with_grey(floats, count, operation, like)
    elif operation.as_pillow:
        for at in range(0, count, LANES):
            store(floats + at, enhance(load(floats + at, LANES), offsets, first))
    else:
        for at in range(0, count, LANES):
            store(floats + at, clip_and_round(load(floats + at, LANES) * first + offsets, like, 0, white))
    return 0


@routine
def _change_blocks(
    out: Pointer[Sample],
    out_pitch: int,
    out_layout: int,
    pixels: Pointer[Sample],
    pitch: int,
    layout: int,
    blocks: int,
    operations: Pointer[Operation],
    floats: Floats,
) -> int:
    """Run the chain on whole blocks. The pitches lead from one of a block's vectors to the next, unless interleaved."""
    block_size = _block_size(layout)
    out_block_size = _block_size(out_layout)
    chain_length = operations[0].run
    parameters = operations[0].values
    makes_grey = operations[0].mode == BLEND and parameters[_TONE.first] == 0 and parameters[_TONE.second] == 1
    if chain_length == 1 and makes_grey:
        _make_grey(out, out_pitch, out_layout, pixels, pitch, layout == _INTERLEAVED, blocks, parameters[_TONE.white])
        return 0

    for first in range(0, blocks, _PIECE):
        count = min(_PIECE, blocks - first)
        for block in range(count):
            red, green, blue = load_rgb(pixels + (first + block) * block_size, layout == _INTERLEAVED, pitch)
            store_rgb(floats + block * RGB_LANES, False, LANES, red, green, blue)
        for position in range(chain_length):
            _change_floats(floats, count, operations[position], out)
        for block in range(count):
            red, green, blue = load_rgb(floats + block * RGB_LANES, False, LANES)
            target = out + (first + block) * out_block_size
            if out_layout == _ONE_CHANNEL:
                store(target, convert(red, out))
            else:
                store_rgb(target, out_layout == _INTERLEAVED, out_pitch, red, green, blue)
    return 0


@helper
def _change_tail(
    out: Pointer[Sample],
    out_pitch: int,
    out_layout: int,
    pixels: Pointer[Sample],
    pitch: int,
    layout: int,
    count: int,
    operations: Pointer[Operation],
    scratch: Scratch,
) -> None:
    """Run the chain on the `count` elements after a row's last whole block, by way of a copy that fills a block."""
    block = cast(scratch.lines.data, pixels)
    out_block = block + RGB_LANES
    planes = 3 if layout == _PLANAR else 1
    for plane in range(planes):
        copy(block + plane * LANES, pixels + plane * pitch, count)
    _change_blocks(
        out_block, LANES, out_layout, block, LANES, layout, 1, operations, cast(scratch.tables.data, np.float32)
    )
    if out_layout == _ONE_CHANNEL:
        copy(out, out_block, count if layout == _PLANAR else count // 3)
    else:
        for plane in range(planes):
            copy(out + plane * out_pitch, out_block + plane * LANES, count)


@helper
def _only_changes_bits(operations: Pointer[Operation]) -> bool:
    """Whether the whole chain is solarizing and posterizing."""
    for position in range(operations[0].run):
        if operations[position].mode != SOLARIZE and operations[position].mode != POSTERIZE:
            return False
    return True


@helper
def _layout_for(operations: Pointer[Operation], source: Picture) -> int:
    """The layout in which to read blocks. Channels are told apart only if a tone of the chain mixes them."""
    mixes_channels = False
    for position in range(operations[0].run):
        kind = operations[position].mode
        mixes_channels |= kind == HUE or (kind != POSTERIZE and operations[position].values[_TONE.second] != 0)
    if not (mixes_channels and source.channels == 3):
        return _CONSECUTIVE
    return _INTERLEAVED if source.pixel_pitch == 3 else _PLANAR


@routine
def tone(
    operations: Pointer[Operation], source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Run the `run` tones from `operations` on. Only the first can be a CONTRAST."""
    operation = operations[0]
    if operation.mode == CONTRAST:
        if not summarize(operation, source, pixels, scratch):
            return NO_MEMORY
        mean = mean_of(source.channels, scratch, True)
        mean_share = 1.0 - operation.values[_TONE.first]
        operation.values[_TONE.offset] = int(mean + 0.5) if operation.as_pillow else mean_share * mean
    if not reserve(scratch.lines, 2 * RGB_LANES * FLOAT_BYTES):
        return NO_MEMORY
    if not reserve(scratch.tables, _PIECE * RGB_LANES * FLOAT_BYTES):
        return NO_MEMORY
    floats = cast(scratch.tables.data, np.float32)

    layout = _layout_for(operations, source)
    out_layout = _ONE_CHANNEL if target.channels < source.channels else layout
    pitch = source.plane_pitch if layout == _PLANAR else LANES
    out_pitch = target.plane_pitch if layout == _PLANAR else LANES
    planes = source.channels // source.pixel_pitch if layout == _CONSECUTIVE else 1

    height, width = row_shape(operation, source, target)
    count = width * source.pixel_pitch
    blocks = count // _block_size(layout)
    tail = count % _block_size(layout)
    works_on_bits = itemsize(pixels) == 1 and count >= _BYTE_LANES and _only_changes_bits(operations)

    corner = corner_of(operation, source, pixels, cropped=True)
    for plane in range(planes):
        for row in range(height):
            source_row = row_of(source, corner, plane, row)
            target_row = row_of(target, cast(target.data, pixels), plane, row)
            if works_on_bits:
                _change_byte_row(cast(target_row, np.uint8), cast(source_row, np.uint8), count, operations)
                continue
            _change_blocks(target_row, out_pitch, out_layout, source_row, pitch, layout, blocks, operations, floats)
            if tail:
                source_tail = source_row + blocks * _block_size(layout)
                target_tail = target_row + blocks * _block_size(out_layout)
                _change_tail(target_tail, out_pitch, out_layout, source_tail, pitch, layout, tail, operations, scratch)
    return DONE
