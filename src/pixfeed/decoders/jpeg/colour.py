"""From YCbCr planes to RGB planes, a row at a time, rounding exactly as libjpeg does.

Chroma (Cb and Cr) is often stored at half the width of luma, half its height, or both; an MCU is then 16 pixels along
that axis. libjpeg enlarges it with a *triangle filter*: along each such axis, a pixel takes three parts of the nearest
sample and one part of the next nearest. We do that down the columns into a line of int16, and then along the line.
"""

import numpy as np

from pixfeed.decoders.jpeg.blocks import Plane
from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, cast, copy
from pixfeed.native.vector import (
    Vector,
    convert,
    dot_pairs,
    load,
    multiply_high,
    pack,
    reinterpret,
    shuffler,
    store,
    widen,
    zip_high,
    zip_low,
)

NARROW = 4  # libjpeg repeats the chroma of images up to this wide, and interpolates that of wider ones
PIXELS_AT_ONCE = 32
_SUBSAMPLED = 16  # the side of an MCU, in pixels, along an axis on which chroma has half the samples
_CHROMA_ZERO = 128

# What signed chroma adds to luma, in libjpeg's fractions of ONE.
ONE = 1 << 16
RED_PER_CR = 91881
GREEN_PER_CB = -22554
GREEN_PER_CR = -46802
BLUE_PER_CB = 116130

_alternate = shuffler(np.arange(32).reshape(2, 2, 8).transpose(0, 2, 1).ravel().tolist())  # even and odd, from `pack`


@helper
def _row(plane: Plane, y: int) -> Bytes:
    return plane.data + (y % plane.rows) * plane.pitch


@helper
def _to_rgb(luma: Vector, cb: Vector, cr: Vector) -> tuple[Vector, Vector, Vector]:
    """Red, green and blue, not yet clipped, from int16 lanes. The chroma is signed.

    Whole multiples of the chroma are added apart, so that what is left of each factor fits an int16. Multiplying twice
    the chroma keeps one more bit of the product, to round with.
    """
    green_low = (dot_pairs(zip_low(cb, cr), GREEN_PER_CB, GREEN_PER_CR + ONE) + ONE // 2) >> 16
    green_high = (dot_pairs(zip_high(cb, cr), GREEN_PER_CB, GREEN_PER_CR + ONE) + ONE // 2) >> 16
    twice_cb = cb + cb
    red = luma + cr + ((multiply_high(cr + cr, RED_PER_CR - ONE) + 1) >> 1)
    green = luma - cr + pack(green_low, green_high)
    blue = luma + twice_cb + ((multiply_high(twice_cb, BLUE_PER_CB - 2 * ONE) + 1) >> 1)
    return red, green, blue


@routine
def _blend_rows(header: JpegHeader, plane: Plane, y: int, first: int, end: int, out: Pointer[np.int16]) -> int:
    """Write four times the signed chroma at the height of image row `y` to `out[first:end]`, in whole vectors."""
    near = _row(plane, y >> 1 if header.mcu_height == _SUBSAMPLED else y)
    far = near
    if header.mcu_height == _SUBSAMPLED and (header.mcu_width == 8 or header.width > NARROW):
        neighbour = (y >> 1) + 2 * (y & 1) - 1  # above for an even row, and below for an odd one
        far = _row(plane, min(max(neighbour, 0), (header.height - 1) >> 1))
    for x in range(first, end, 16):
        three_parts = convert(load(near + x, 16), np.int16) * 3
        one_part = convert(load(far + x, 16), np.int16)
        store(out + x, three_parts + (one_part - 4 * _CHROMA_ZERO))

    # The pass along the line reads one sample further on each side. At the image's edges, that repeats the last.
    last = (header.width - 1) >> 1
    if header.mcu_width == _SUBSAMPLED and first < 0:
        out[-1] = out[0]
    if header.mcu_width == _SUBSAMPLED and end > last + 1:
        out[last + 1] = out[last]
    return 0


@helper
def _blend_columns(line: Pointer[np.int16], reach: int, even_rounding: int, odd_rounding: int) -> tuple[Vector, Vector]:
    """The chroma of 16 even and of 16 odd pixels, from a line of half the width. A `reach` of 0 repeats samples."""
    three_parts = load(line, 16) * 3
    even = (three_parts + load(line - reach, 16) + even_rounding) >> 4
    odd = (three_parts + load(line + reach, 16) + odd_rounding) >> 4
    return even, odd


@routine
def convert_row(
    header: JpegHeader,
    planes: Pointer[Plane],
    y: int,
    left: int,
    right: int,
    lines: Bytes,
    out: Bytes,
    plane_pitch: int,
) -> int:
    """Write columns `left` to `right` of row `y` to three planes at `out`, or to one if the image is grey.

    `left` must be even, and the width is rounded up to `PIXELS_AT_ONCE`. `lines` is scratch, of `lines_size` bytes.
    """
    luma = _row(planes[0], y) + left
    width = (right - left + (PIXELS_AT_ONCE - 1)) & -PIXELS_AT_ONCE
    if header.component_count == 1:
        copy(out, luma, width)
        return 0
    cb_line = cast(lines, np.int16) + 16  # each has a vector's margin on both sides
    cr_line = cast(lines, np.int16) + (width + 48)

    if header.mcu_width == _SUBSAMPLED:
        first = (left >> 1) - 1
        end = ((right + 1) >> 1) + 1
        _blend_rows(header, planes[1], y, first, end, cb_line - (left >> 1))
        _blend_rows(header, planes[2], y, first, end, cr_line - (left >> 1))
        reach = int(header.width > NARROW)
        if header.mcu_height == _SUBSAMPLED:  # libjpeg rounds neighbours differently, so that there is no bias
            even_rounding = 8
            odd_rounding = 7
        else:
            even_rounding = 4
            odd_rounding = 8
        for x in range(0, width, PIXELS_AT_ONCE):
            luma_pairs = reinterpret(load(luma + x, PIXELS_AT_ONCE), np.uint16)
            even_cb, odd_cb = _blend_columns(cb_line + (x >> 1), reach, even_rounding, odd_rounding)
            even_cr, odd_cr = _blend_columns(cr_line + (x >> 1), reach, even_rounding, odd_rounding)
            even = _to_rgb(reinterpret(luma_pairs & 255, np.int16), even_cb, even_cr)
            odd = _to_rgb(reinterpret(luma_pairs >> 8, np.int16), odd_cb, odd_cr)
            store(out + x, _alternate(pack(even[0], odd[0])))
            store(out + (x + plane_pitch), _alternate(pack(even[1], odd[1])))
            store(out + (x + 2 * plane_pitch), _alternate(pack(even[2], odd[2])))
        return 0

    # The chroma has the full width. If it has half the height, blend it, and turn the lines into bytes in place.
    cb = _row(planes[1], y) + left
    cr = _row(planes[2], y) + left
    if header.mcu_height == _SUBSAMPLED:
        _blend_rows(header, planes[1], y, left, right, cb_line - left)
        _blend_rows(header, planes[2], y, left, right, cr_line - left)
        cb = cast(cb_line, np.uint8)
        cr = cast(cr_line, np.uint8)
        for x in range(0, width, 16):
            offset_and_rounding = 4 * _CHROMA_ZERO + 1 + (y & 1)
            store(cb + x, convert((load(cb_line + x, 16) + offset_and_rounding) >> 2, np.uint8))
            store(cr + x, convert((load(cr_line + x, 16) + offset_and_rounding) >> 2, np.uint8))
    for x in range(0, width, PIXELS_AT_ONCE):
        low_luma, high_luma = widen(load(luma + x, PIXELS_AT_ONCE))
        low_cb, high_cb = widen(load(cb + x, PIXELS_AT_ONCE))
        low_cr, high_cr = widen(load(cr + x, PIXELS_AT_ONCE))
        low = _to_rgb(low_luma, low_cb - _CHROMA_ZERO, low_cr - _CHROMA_ZERO)
        high = _to_rgb(high_luma, high_cb - _CHROMA_ZERO, high_cr - _CHROMA_ZERO)
        store(out + x, pack(low[0], high[0]))
        store(out + (x + plane_pitch), pack(low[1], high[1]))
        store(out + (x + 2 * plane_pitch), pack(low[2], high[2]))
    return 0


@helper
def lines_size(width: int) -> int:
    """The bytes of scratch that `convert_row` needs: two lines of int16, with margins."""
    return 4 * width + 256
