"""The kernel that gives an image the pixels that it would have after a round trip through libjpeg.

Huffman coding loses nothing, so no file is made. This repeats the encoder's integer arithmetic as far as the quantised
coefficients: colour conversion, halving the chroma, the forward DCT and the rounding. Our decoder does the rest.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.lines import LANES, corner_of, row_of
from pixfeed.backends.cpu.rgb import interleaved, load_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import aligned
from pixfeed.decoders.jpeg.blocks import Plane
from pixfeed.decoders.jpeg.colour import PIXELS_AT_ONCE, convert_row, lines_size
from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.decoders.jpeg.idct import EVEN, INDEX_OF_PLACE, ODD, ZIGZAG, transform_columns, transform_rows
from pixfeed.native.compiler import helper, routine
from pixfeed.native.instruction import instruction
from pixfeed.native.memory import (
    Bytes,
    Floats,
    Pointer,
    Sample,
    Struct,
    StructType,
    address,
    cast,
    clear,
    copy,
    local_words,
)
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, set_planar
from pixfeed.native.vector import Vector, convert, dot_pairs, joined, load, pack, shuffler, splat, store, where_less
from pixfeed.plan.operations.jpeg import CONTEXT, JPEG_OPERATION, MCU
from pixfeed.plan.table import Axis, Operation
from pixfeed.system.buffer import reserve

_JPEG = JPEG_OPERATION.positions()
CENTRE = 128  # of a sample's range

# The sizes of the quantisation steps at quality 50, for luma and for chroma: annex K of the JPEG standard.
LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
CHROMA_STEPS = np.full((8, 8), 99)
CHROMA_STEPS[:4, :4] = ((17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99))

# The row and the column of each coefficient, in the order in which the inverse DCT wants them.
_ROWS, _COLUMNS = np.array(ZIGZAG)[INDEX_OF_PLACE.argsort()].T
_STEPS = np.array([LUMA_STEPS, CHROMA_STEPS])[:, _ROWS, _COLUMNS].copy()

# The bits that each pass of the forward DCT drops. Its result is then eight times too large.
ROW_SHIFT = 11
COLUMN_SHIFT = 15
DCT_GAIN = 8

# Where `_transform` leaves each frequency of each line, as `pack` arranges them.
_RESULT_AT = np.arange(64).reshape(4, 2, 2, 4).transpose(0, 2, 1, 3).reshape(8, 8)


def _folded(places: NDArray[np.int64]) -> list[int]:
    """The shuffle that `_transform` needs, from where each of eight lines has each of its values."""
    pairs = ((0, 1), (2, 3), (7, 6), (5, 4))
    return [int(place) for pair in pairs for place in places[:, pair].ravel()]


_rows_as_lines = shuffler(_folded(np.arange(64).reshape(8, 8)))
_columns_as_lines = shuffler(_folded(_RESULT_AT))
_as_stored = shuffler(_RESULT_AT[_ROWS, _COLUMNS].tolist())
_first_outer = shuffler(range(16))
_first_inner = shuffler(range(16, 32))
_last_outer = shuffler(range(32, 48))
_last_inner = shuffler(range(48, 64))
_alternate = shuffler([0, 1] * 4)


class _Work(Struct):
    """What the decoder's routines are told about the part of the image that is compressed."""

    header: JpegHeader
    is_bgr: int
    planes: Annotated[Pointer[Plane], 3]
    block: Annotated[Pointer[np.int16], 64]
    steps: Annotated[Pointer[np.int16], 64]
    divisors: Annotated[Floats, 64]


_WORK_BYTES = _Work.dtype.itemsize


@instruction
def _work_at(pointer: Any) -> Any:
    """The memory at a pointer, as a `_Work`."""
    return StructType(_Work), lambda _, address: address


@helper
def _frequency(outer: Vector, inner: Vector, weights: tuple[tuple[int, ...], ...], column: int, shift: int) -> Vector:
    """One frequency of eight lines, from the sums or differences of values 0 and 1, and 2 and 3, and their mirrors."""
    total = dot_pairs(outer, weights[0][column], weights[1][column])
    total += dot_pairs(inner, weights[2][column], weights[3][column])
    return (total + (1 << (shift - 1))) >> shift


@helper
def _transform(lines: Vector, shift: int) -> Vector:
    """One pass of the forward DCT over eight lines. Its weights are those of the inverse, transposed."""
    outer_sums = _first_outer(lines) + _last_outer(lines)
    inner_sums = _first_inner(lines) + _last_inner(lines)
    outer_gaps = _first_outer(lines) - _last_outer(lines)
    inner_gaps = _first_inner(lines) - _last_inner(lines)
    out01 = pack(_frequency(outer_sums, inner_sums, EVEN, 0, shift), _frequency(outer_gaps, inner_gaps, ODD, 0, shift))
    out23 = pack(_frequency(outer_sums, inner_sums, EVEN, 1, shift), _frequency(outer_gaps, inner_gaps, ODD, 1, shift))
    out45 = pack(_frequency(outer_sums, inner_sums, EVEN, 2, shift), _frequency(outer_gaps, inner_gaps, ODD, 2, shift))
    out67 = pack(_frequency(outer_sums, inner_sums, EVEN, 3, shift), _frequency(outer_gaps, inner_gaps, ODD, 3, shift))
    return joined(joined(out01, out23), joined(out45, out67))


@helper
def _four_rows(corner: Bytes, pitch: int) -> Vector:
    upper = joined(load(corner, 8), load(corner + pitch, 8))
    lower = joined(load(corner + 2 * pitch, 8), load(corner + 3 * pitch, 8))
    return joined(upper, lower)


@routine
def _quantise_plane(work: _Work, plane: Plane, width: int, table: int, quality: int) -> int:
    """Replace each block of a plane by what is left of it after its coefficients are rounded."""
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    for index in range(64):
        step = min(max((_STEPS[table, index] * percent + 50) // 100, 1), 255)
        work.steps[index] = step
        work.divisors[index] = step * DCT_GAIN

    pitch = plane.pitch
    half = splat(0.5, np.float32, 64)
    minus_half = splat(-0.5, np.float32, 64)
    for top in range(0, plane.rows, 8):
        for left in range(0, width, 8):
            corner = plane.data + (top * pitch + left)
            samples = joined(_four_rows(corner, pitch), _four_rows(corner + 4 * pitch, pitch))
            along_rows = _transform(_rows_as_lines(convert(samples, np.int16) - CENTRE), ROW_SHIFT)
            coefficients = _as_stored(_transform(_columns_as_lines(along_rows), COLUMN_SHIFT))
            levels = convert(coefficients, np.float32) / load(work.divisors, 64)
            store(work.block, convert(levels + where_less(levels, 0, minus_half, half), np.int16))
            transform_columns(work.block, work.steps)
            transform_rows(work.block, corner, pitch)
    return 0


@helper
def _copy_padded(out: Bytes, row: Bytes, width: int, padded_width: int, pixel_pitch: int) -> None:
    """Copy a row, and repeat its last pixel as far as `padded_width`."""
    copy(out, row, width * pixel_pitch)
    for element in range(width * pixel_pitch, padded_width * pixel_pitch):
        out[element] = out[element - pixel_pitch]


@helper
def _to_ycbcr(luma: Bytes, chroma: Bytes, rgb: Bytes, is_interleaved: bool, is_bgr: int, width: int) -> None:
    """Convert a row. `chroma` gets Cb and then Cr. Every sum is a whole number below 2**24, so floats are exact."""
    chroma_offset = (CENTRE << 16) + 32767
    for x in range(0, width, LANES):
        red, green, blue = load_rgb(rgb + (3 * x if is_interleaved else x), is_interleaved, width)
        if is_bgr:
            red, blue = blue, red
        y = red * 19595 + green * 38470 + blue * 7471 + 32768
        cb = blue * 32768 + chroma_offset - red * 11059 - green * 21709
        cr = red * 32768 + chroma_offset - green * 27439 - blue * 5329
        store(luma + x, convert(convert(y, np.int32) >> 16, np.uint8))
        store(chroma + x, convert(convert(cb, np.int32) >> 16, np.uint8))
        store(chroma + (width + x), convert(convert(cr, np.int32) >> 16, np.uint8))


@helper
def _halve(out: Bytes, upper: Bytes, lower: Bytes, width: int) -> None:
    """Average squares of four samples. libjpeg rounds neighbours differently, so that there is no bias."""
    rounding = _alternate(splat(1, np.uint16, 1), splat(2, np.uint16, 1))
    for x in range(0, width, MCU):
        above = load(cast(upper + x, np.uint16), 8)  # each lane has two samples
        below = load(cast(lower + x, np.uint16), 8)
        total = (above & 255) + (above >> 8) + (below & 255) + (below >> 8)
        store(out + (x >> 1), convert((total + rounding) >> 2, np.uint8))


@helper
def _repeat_last_row(plane: Plane, height: int) -> None:
    for row in range(height, plane.rows):
        copy(plane.data + row * plane.pitch, plane.data + (height - 1) * plane.pitch, plane.pitch)


@routine
def _fill_planes(work: _Work, source: Picture, corner: Bytes, padded_width: int, lines: Bytes) -> int:
    """Write the planes that an encoder would transform. `lines` is scratch for seven rows of `padded_width`."""
    height = work.header.height
    width = work.header.width
    luma = work.planes[0]
    if source.channels == 1:
        for row in range(height):
            _copy_padded(luma.data + row * luma.pitch, row_of(source, corner, 0, row), width, padded_width, 1)
        _repeat_last_row(luma, height)
        return 0

    upper = lines + 3 * padded_width  # the Cb and Cr of an even row,
    lower = lines + 5 * padded_width  # and of the row below it
    for row in range(height + height % 2):
        for plane in range(3 // source.pixel_pitch):
            pixels = row_of(source, corner, plane, min(row, height - 1))
            _copy_padded(lines + plane * padded_width, pixels, width, padded_width, source.pixel_pitch)
        chroma = lower if row % 2 else upper
        _to_ycbcr(luma.data + row * luma.pitch, chroma, lines, source.pixel_pitch == 3, work.is_bgr, padded_width)
        if row % 2:
            for number in range(2):
                half_size = work.planes[1 + number]
                start = number * padded_width
                _halve(half_size.data + row // 2 * half_size.pitch, upper + start, lower + start, padded_width)
    _repeat_last_row(luma, height)
    _repeat_last_row(work.planes[1], (height + 1) // 2)
    _repeat_last_row(work.planes[2], (height + 1) // 2)
    return 0


@helper
def _part_to_compress(axis: Axis) -> tuple[int, int]:
    """The first pixel and the length of the whole MCUs round the output, as far as the image goes."""
    first = max(axis.offset - CONTEXT, 0) & -MCU
    end = aligned(axis.offset + axis.size + CONTEXT, MCU)
    return first, min(end, axis.length) - first


@helper
def _write_row(target: Picture, row: int, rgb: Bytes, pitch: int, width: int, spare: Bytes) -> None:
    """Copy `width` pixels from planes that are `pitch` apart. `spare` is scratch for three such rows."""
    if target.pixel_pitch == 1:
        for plane in range(target.channels):
            copy(row_of(target, target.data, plane, row), rgb + plane * pitch, width)
        return
    for x in range(0, width, LANES):
        red = load(rgb + x, LANES)
        green = load(rgb + (pitch + x), LANES)
        blue = load(rgb + (2 * pitch + x), LANES)
        store(spare + 3 * x, interleaved(red, green, blue))
    copy(row_of(target, target.data, 0, row), spare, 3 * width)


@routine
def _compress_part(operation: Operation, source: Picture, corner: Bytes, target: Picture, scratch: Scratch) -> int:
    """Compress a grey or RGB part that starts at `corner` as an image of its own, and write what is output."""
    top, height = _part_to_compress(operation.y)
    left, width = _part_to_compress(operation.x)
    padded_height = aligned(height, MCU)
    padded_width = aligned(width, MCU)
    pitch = padded_width + 2 * PIXELS_AT_ONCE  # the decoder reads and writes whole vectors
    plane_size = (padded_height + 1) * pitch  # with a row before it, since it also reads left of a row
    if not (
        reserve(scratch.tables, _WORK_BYTES)
        and reserve(scratch.texture, source.channels * plane_size)
        and reserve(scratch.lines, 7 * pitch + lines_size(pitch))
    ):
        return NO_MEMORY
    work = _work_at(scratch.tables.data)
    work.is_bgr = source.channels == 3 and operation.values[_JPEG.as_opencv] != 0
    lines = scratch.lines.data

    header = work.header
    header.height = height
    header.width = width
    header.component_count = source.channels
    header.mcu_height = MCU
    header.mcu_width = MCU
    for number in range(source.channels):
        plane = work.planes[number]
        plane.data = scratch.texture.data + (number * plane_size + pitch)
        plane.pitch = pitch
        plane.rows = padded_height // 2 if number else padded_height

    _fill_planes(work, source, corner, padded_width, lines)
    quality = int(operation.values[_JPEG.quality])
    for number in range(source.channels):
        plane_width = padded_width // 2 if number else padded_width
        _quantise_plane(work, work.planes[number], plane_width, min(number, 1), quality)

    wanted = lines + (operation.x.offset - left + (2 * pitch if work.is_bgr else 0))
    plane_pitch = -pitch if work.is_bgr else pitch
    for row in range(operation.y.size):
        convert_row(header, work.planes, operation.y.offset - top + row, 0, width, lines + 7 * pitch, lines, pitch)
        _write_row(target, row, wanted, plane_pitch, operation.x.size, lines + 3 * pitch)
    return DONE


@helper
def _copy_channel(
    target: Picture, out: Bytes, out_channel: int, source: Picture, corner: Bytes, channel: int, height: int, width: int
) -> None:
    for row in range(height):
        source_row = row_of(source, corner, channel, row)
        target_row = row_of(target, out, out_channel, row)
        for x in range(width):
            target_row[x * target.pixel_pitch] = source_row[x * source.pixel_pitch]


@routine
def _compress_in_groups(operation: Operation, source: Picture, corner: Bytes, target: Picture, scratch: Scratch) -> int:
    """Compress the first three channels together and each other one alone, by way of planar copies."""
    _, height = _part_to_compress(operation.y)
    _, width = _part_to_compress(operation.x)
    if not reserve(scratch.small_memory, 2 * 3 * height * width):
        return NO_MEMORY
    pictures = cast(local_words(), source)
    group = pictures[0]
    result = pictures[1]
    first = 0
    while first < source.channels:
        size = 1 if first else 3
        set_planar(group, address(scratch.small_memory.data), size, height, width)
        set_planar(result, address(group.data + 3 * height * width), size, height, width)
        clear(group.data, size * height * width)
        channels = min(size, source.channels)
        for channel in range(channels):
            _copy_channel(group, group.data, channel, source, corner, first + channel, height, width)
        if _compress_part(operation, group, group.data, result, scratch) != DONE:
            return NO_MEMORY
        for channel in range(channels):
            _copy_channel(
                target, target.data, first + channel, result, result.data, channel, operation.y.size, operation.x.size
            )
        first += size
    return DONE


@routine
def compress(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Only the MCUs round the output are compressed."""
    top, _ = _part_to_compress(operation.y)
    left, _ = _part_to_compress(operation.x)
    corner = corner_of(operation, source, source.data, cropped=False)
    corner += top * source.row_pitch + left * source.pixel_pitch
    if source.channels == 1 or source.channels == 3:
        return _compress_part(operation, source, corner, target, scratch)
    return _compress_in_groups(operation, source, corner, target, scratch)
