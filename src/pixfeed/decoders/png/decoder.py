"""From a parsed PNG to RGB pixels. Alpha is dropped."""

from typing import Annotated

import numpy as np

from pixfeed.decoders.png.chunks import FIRST_CHUNK, FRAME, GREY, IDAT, PALETTE, RGB, Png, word
from pixfeed.decoders.png.zlib import STREAM_END, VERSION, Inflating, begin_inflating, crc32, end_inflating, inflate
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, clear, local_words
from pixfeed.native.picture import BAD_CRC, DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.native.vector import Vector, absolute, convert, load, splat, store, where_less
from pixfeed.system.buffer import Buffer, reserve

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_SLACK = 32  # a row is unfiltered to a place so much earlier, so that whole vectors overwrite nothing unread
_STREAM_BYTES = Inflating.dtype.itemsize


class PngDecoder(Struct):
    png: Png
    streams: Annotated[Pointer[Inflating], 1]


@helper
def _paeth(left: Vector, above: Vector, corner: Vector) -> Vector:
    """Whichever is nearest to `left + above - corner`, the earlier on a tie."""
    to_left, to_above = absolute(above - corner), absolute(left - corner)
    to_corner = absolute(left + (above - corner - corner))
    other, to_other = (
        where_less(to_corner, to_above, corner, above),
        where_less(to_corner, to_above, to_corner, to_above),
    )
    return where_less(to_other, to_left, other, left)


@routine
def _unfilter(out: Bytes, previous: Bytes, row: Bytes, kind: int, size: int, step: int) -> int:
    """A pixel goes in four lanes. Those past its own `step` make bytes that the next pixel overwrites."""
    left = corner = splat(0, np.int16, 4)
    if kind == _NONE:
        for x in range(0, size, 32):
            store(out + x, load(row + x, 32))
    elif kind == _UP:
        for x in range(0, size, 32):
            store(out + x, load(row + x, 32) + load(previous + x, 32))
    else:
        for x in range(0, size, step):
            above = convert(load(previous + x, 4), np.int16)
            guess = left if kind == _SUB else left + above >> 1 if kind == _AVERAGE else _paeth(left, above, corner)
            left, corner = convert(load(row + x, 4), np.int16) + guess & 255, above
            store(out + x, convert(left, np.uint8))
    return 0


@routine
def _inflate(decoder: PngDecoder, data: Bytes, out: Bytes, size: int) -> int:
    stream, version = decoder.streams[0], local_words()
    clear(decoder.streams, 1)
    stream.target, stream.target_left, version[0] = out, size, VERSION
    if size >> 32 or begin_inflating(stream, version, _STREAM_BYTES):
        return FOREIGN
    at, status, has_ended = FIRST_CHUNK, DONE, False
    while at < decoder.png.end and status == DONE:
        own, name = word(data + at), data + (at + 4)
        if crc32(0, name, own + 4) != word(name + (own + 4)):
            status = FOREIGN if name[0] & 32 else BAD_CRC  # a capital means that the pixels depend on it
        elif word(name) == IDAT:
            stream.source, stream.source_left = name + 4, own
            has_ended |= inflate(stream, 0) == STREAM_END
        at += FRAME + own
    is_whole = has_ended and stream.given == size
    end_inflating(stream)
    return status if status != DONE or is_whole else FOREIGN


@routine
def _to_rgb(png: Png, data: Bytes, out: Bytes, row: Bytes, left: int, right: int) -> int:
    """False if a pixel is beyond the palette."""
    step, spread, has_palette, last = png.pixel_bytes, png.pixel_bytes >> 2, png.colour == PALETTE, png.palette_size - 1
    for x in range(left, right):
        if has_palette and row[x] > last:
            return False
        colour = data + (png.palette + 3 * row[x]) if has_palette else row + step * x
        further = spread | has_palette
        out[3 * x], out[3 * x + 1], out[3 * x + 2] = colour[0], colour[further], colour[2 * further]
    return True


@routine
def decode_png(decoder: PngDecoder, data: Bytes, wanted: Region, memory: Buffer, picture: Picture) -> int:
    """Make `picture` hold the wanted region of the file that `decoder.png` was parsed from."""
    png = decoder.png
    stride, size = png.width * png.pixel_bytes + 1, wanted.right * png.pixel_bytes
    is_direct, end = png.colour == RGB or png.colour == GREY, (png.height + 1) * stride + 2 * _SLACK
    if not reserve(memory, end + (0 if is_direct else 3 * wanted.bottom * wanted.right)):
        return NO_MEMORY
    clear(memory.data, stride)  # the row above the first
    plain, rows, rgb = memory.data + stride, memory.data + (stride + _SLACK), memory.data + end
    status = _inflate(decoder, data, rows, png.height * stride)
    if status != DONE:
        return status
    for y in range(png.height):
        if rows[y * stride] > _PAETH:
            return FOREIGN
    for y in range(wanted.bottom):
        row = plain + y * stride
        _unfilter(row, row + -stride, rows + (y * stride + 1), rows[y * stride], size, png.pixel_bytes)
        if not (
            is_direct
            or y < wanted.top
            or _to_rgb(png, data, rgb + 3 * y * wanted.right, row, wanted.left, wanted.right)
        ):
            return FOREIGN
    picture.data, picture.row_pitch = (plain, stride) if is_direct else (rgb, 3 * wanted.right)
    picture.pixel_pitch, picture.plane_pitch = (1, 0) if png.colour == GREY else (3, 1)
    picture.channels, picture.transposed = 3, False
    return DONE
