"""From YCbCr planes to RGB planes, rounding exactly as libjpeg does."""

import numpy as np

from pixfeed.jpeg.blocks import Plane
from pixfeed.jpeg.header import Header
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, copy
from pixfeed.native.vector import (
    Vector,
    convert,
    dot_pairs,
    load,
    multiply_high,
    pack,
    store,
    widen,
    zip_high,
    zip_low,
)


@helper
def _row(plane: Plane, y: int) -> Bytes:
    return plane.data + y % plane.rows * plane.pitch


@helper
def _blend(near: Bytes, far: Bytes, x: int) -> Vector:
    return convert(load(near + x, 16), np.int16) * 3 + convert(load(far + x, 16), np.int16)


@routine
def _upsample(header: Header, plane: Plane, y: int, left: int, right: int, out: Bytes) -> int:
    """One row of chroma at full resolution, by libjpeg's triangle filter. `left` is even."""
    wide, tall = header.mcu_width == 16, header.mcu_height == 16
    smooth = int(header.width > 4 or not wide)  # libjpeg only repeats the samples of narrower images
    near = far = _row(plane, y >> 1 if tall else y)
    if tall and smooth:
        far = _row(plane, min(max((y >> 1) + 2 * (y & 1) - 1, 0), (header.height - 1) >> 1))
    if not wide:
        for x in range(left, right, 16):
            store(out + (x - left), convert(_blend(near, far, x) + (1 + (y & 1)) >> 2, np.uint8))
        return 0
    if left == 0:
        near[-1], far[-1] = near[0], far[0]
    if right == header.width:
        last = (right - 1) >> 1
        near[last + 1], far[last + 1] = near[last], far[last]
    even_rounding, odd_rounding = (8, 7) if tall else (4, 8)
    for x in range(left >> 1, (right + 1) >> 1, 16):
        centre = _blend(near, far, x) * 3
        even = centre + _blend(near, far, x - smooth) + even_rounding >> 4
        odd = centre + _blend(near, far, x + smooth) + odd_rounding >> 4
        store(out + (2 * x - left), even | odd << 8)
    return 0


@helper
def _to_rgb(luma: Vector, blue: Vector, red: Vector) -> tuple[Vector, Vector, Vector]:
    """libjpeg's 16-bit fractions, with whole multiples taken out so that each fits an int16."""
    cb, cr = blue - 128, red - 128
    low = dot_pairs(zip_low(cb, cr), -22554, 18734) + 32768 >> 16
    high = dot_pairs(zip_high(cb, cr), -22554, 18734) + 32768 >> 16
    return (
        luma + cr + (multiply_high(cr + cr, 26345) + 1 >> 1),
        luma - cr + pack(low, high),
        luma + cb + cb + (multiply_high(cb + cb, -14942) + 1 >> 1),
    )


@routine
def convert_row(
    header: Header, planes: Pointer[Plane], y: int, left: int, right: int, lines: Bytes, out: Bytes, plane_pitch: int
) -> int:
    """Write columns `left` (even) to `right` of row `y`, rounded up to 32. `lines` is scratch for two such rows."""
    luma, width = _row(planes[0], y) + left, (right - left + 31) & -32
    if header.component_count == 1:
        copy(out, luma, width)
        return 0
    if header.mcu_blocks == 3:
        blue, red = _row(planes[1], y) + left, _row(planes[2], y) + left
    else:
        blue, red = lines, lines + width
        _upsample(header, planes[1], y, left, right, blue)
        _upsample(header, planes[2], y, left, right, red)
    for x in range(0, width, 32):
        ys, cbs, crs = widen(load(luma + x, 32)), widen(load(blue + x, 32)), widen(load(red + x, 32))
        low, high = _to_rgb(ys[0], cbs[0], crs[0]), _to_rgb(ys[1], cbs[1], crs[1])
        store(out + x, pack(low[0], high[0]))
        store(out + (x + plane_pitch), pack(low[1], high[1]))
        store(out + (x + 2 * plane_pitch), pack(low[2], high[2]))
    return 0
