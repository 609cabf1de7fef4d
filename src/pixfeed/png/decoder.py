"""From a parsed PNG to RGB pixels. Alpha is dropped."""

import numpy as np

from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, clear, copy, local_words
from pixfeed.native.picture import BAD_CRC, DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.native.vector import Vector, absolute, convert, load, splat, store, where_less
from pixfeed.png.chunks import FIRST_CHUNK, FRAME, GREY, IDAT, PALETTE, RGB, Png, word
from pixfeed.png.zlib import crc32, uncompress

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_SLACK = 32  # after a row, for whole vectors


class PngDecoder(Struct):
    png: Png
    packed: Buffer
    filtered: Buffer
    pixels: Buffer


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
        copy(out, row, size)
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
def _inflate(decoder: PngDecoder, data: Bytes, size: int) -> int:
    png, length = decoder.png, local_words()
    if not (reserve(decoder.packed, png.packed_size) and reserve(decoder.filtered, size + _SLACK)):
        return NO_MEMORY
    at, free = FIRST_CHUNK, decoder.packed.data
    while at < png.end:
        own, name = word(data + at), data + (at + 4)
        if crc32(0, name, own + 4) != word(name + (own + 4)):
            return FOREIGN if name[0] & 32 else BAD_CRC  # a capital means that the pixels depend on it
        if word(name) == IDAT:
            copy(free, name + 4, own)
            free += own
        at += FRAME + own
    length[0] = size
    failed = uncompress(decoder.filtered.data, length, decoder.packed.data, png.packed_size)
    return FOREIGN if failed or length[0] != size else DONE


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
def decode_png(decoder: PngDecoder, data: Bytes, wanted: Region, picture: Picture) -> int:
    """Make `picture` hold the wanted region of the file that `decoder.png` was parsed from."""
    png = decoder.png
    stride, size = png.width * png.pixel_bytes + 1, wanted.right * png.pixel_bytes
    status = _inflate(decoder, data, png.height * stride)
    if status != DONE:
        return status
    rows, pitch, is_direct = decoder.filtered.data, size + _SLACK, png.colour == RGB or png.colour == GREY
    for y in range(png.height):
        if rows[y * stride] > _PAETH:
            return FOREIGN
    if not reserve(
        decoder.pixels, (wanted.bottom + 1) * pitch + (0 if is_direct else 3 * wanted.bottom * wanted.right)
    ):
        return NO_MEMORY
    clear(decoder.pixels.data, pitch)  # the row above the first
    plain = decoder.pixels.data + pitch
    rgb = plain + wanted.bottom * pitch
    for y in range(wanted.bottom):
        row = plain + y * pitch
        _unfilter(row, row + -pitch, rows + (y * stride + 1), rows[y * stride], size, png.pixel_bytes)
        if not (
            is_direct
            or y < wanted.top
            or _to_rgb(png, data, rgb + 3 * y * wanted.right, row, wanted.left, wanted.right)
        ):
            return FOREIGN
    picture.data, picture.row_pitch = (plain, pitch) if is_direct else (rgb, 3 * wanted.right)
    picture.pixel_pitch, picture.plane_pitch = (1, 0) if png.colour == GREY else (3, 1)
    picture.channels, picture.transposed = 3, False
    return DONE
