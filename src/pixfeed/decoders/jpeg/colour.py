"""From YCbCr planes to RGB planes, rounding exactly as libjpeg does."""

import numpy as np

from pixfeed.decoders.jpeg.blocks import Plane
from pixfeed.decoders.jpeg.header import Header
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
_alternate = shuffler(np.arange(32).reshape(2, 2, 8).transpose(0, 2, 1).ravel().tolist())


@helper
def _row(plane: Plane, y: int) -> Bytes:
    return plane.data + y % plane.rows * plane.pitch


@helper
def _to_rgb(luma: Vector, blue: Vector, red: Vector) -> tuple[Vector, Vector, Vector]:
    """libjpeg's 16-bit fractions, with whole multiples taken out so that each fits an int16. Chroma is signed."""
    low = dot_pairs(zip_low(blue, red), -22554, 18734) + 32768 >> 16
    high = dot_pairs(zip_high(blue, red), -22554, 18734) + 32768 >> 16
    twice_blue = blue + blue
    return (
        luma + red + (multiply_high(red + red, 26345) + 1 >> 1),
        luma - red + pack(low, high),
        luma + twice_blue + (multiply_high(twice_blue, -14942) + 1 >> 1),
    )


@routine
def _blend_rows(header: Header, plane: Plane, y: int, first: int, end: int, out: Pointer[np.int16]) -> int:
    """Four times the signed chroma at the height of row `y`, by libjpeg's triangle filter. `out` is by column."""
    near = far = _row(plane, y >> 1 if header.mcu_height == 16 else y)
    if header.mcu_height == 16 and (header.mcu_width == 8 or header.width > NARROW):
        far = _row(plane, min(max((y >> 1) + 2 * (y & 1) - 1, 0), (header.height - 1) >> 1))
    for x in range(first, end, 16):
        store(out + x, convert(load(near + x, 16), np.int16) * 3 + (convert(load(far + x, 16), np.int16) - 512))
    last = (header.width - 1) >> 1
    if header.mcu_width == 16 and first < 0:
        out[-1] = out[0]
    if header.mcu_width == 16 and end > last + 1:
        out[last + 1] = out[last]
    return 0


@helper
def _spread(line: Pointer[np.int16], reach: int, even_rounding: int, odd_rounding: int) -> tuple[Vector, Vector]:
    """Chroma for the even and for the odd pixels, from a line of half the width."""
    centre = load(line, 16) * 3
    return centre + load(line + -reach, 16) + even_rounding >> 4, centre + load(line + reach, 16) + odd_rounding >> 4


@routine
def convert_row(
    header: Header, planes: Pointer[Plane], y: int, left: int, right: int, lines: Bytes, out: Bytes, plane_pitch: int
) -> int:
    """Write columns `left` (even) to `right` of row `y`, rounded up to 32. `lines` is `lines_size` of scratch."""
    luma, width = _row(planes[0], y) + left, (right - left + 31) & -32
    if header.component_count == 1:
        copy(out, luma, width)
        return 0
    blue, red = cast(lines, np.int16) + 16, cast(lines, np.int16) + (width + 48)
    if header.mcu_width == 16:
        first, end = (left >> 1) - 1, ((right + 1) >> 1) + 1
        _blend_rows(header, planes[1], y, first, end, blue + -(left >> 1))
        _blend_rows(header, planes[2], y, first, end, red + -(left >> 1))
        reach, (even_rounding, odd_rounding) = (
            int(header.width > NARROW),
            (8, 7) if header.mcu_height == 16 else (4, 8),
        )
        for x in range(0, width, 32):
            pairs = reinterpret(load(luma + x, 32), np.uint16)
            cbs = _spread(blue + (x >> 1), reach, even_rounding, odd_rounding)
            crs = _spread(red + (x >> 1), reach, even_rounding, odd_rounding)
            even = _to_rgb(reinterpret(pairs & 255, np.int16), cbs[0], crs[0])
            odd = _to_rgb(reinterpret(pairs >> 8, np.int16), cbs[1], crs[1])
            store(out + x, _alternate(pack(even[0], odd[0])))
            store(out + (x + plane_pitch), _alternate(pack(even[1], odd[1])))
            store(out + (x + 2 * plane_pitch), _alternate(pack(even[2], odd[2])))
        return 0
    blue_bytes, red_bytes = _row(planes[1], y) + left, _row(planes[2], y) + left
    if header.mcu_height == 16:
        _blend_rows(header, planes[1], y, left, right, blue + -left)
        _blend_rows(header, planes[2], y, left, right, red + -left)
        blue_bytes, red_bytes = cast(blue, np.uint8), cast(red, np.uint8)
        for x in range(0, width, 16):
            store(blue_bytes + x, convert(load(blue + x, 16) + (513 + (y & 1)) >> 2, np.uint8))
            store(red_bytes + x, convert(load(red + x, 16) + (513 + (y & 1)) >> 2, np.uint8))
    for x in range(0, width, 32):
        ys, cbs, crs = widen(load(luma + x, 32)), widen(load(blue_bytes + x, 32)), widen(load(red_bytes + x, 32))
        low, high = _to_rgb(ys[0], cbs[0] - 128, crs[0] - 128), _to_rgb(ys[1], cbs[1] - 128, crs[1] - 128)
        store(out + x, pack(low[0], high[0]))
        store(out + (x + plane_pitch), pack(low[1], high[1]))
        store(out + (x + 2 * plane_pitch), pack(low[2], high[2]))
    return 0


@helper
def lines_size(width: int) -> int:
    return 4 * width + 256
