"""The kernel for a round trip through libjpeg, with the integer arithmetic of `backends.cpu.jpeg`.

A program compresses a *window* of four by four MCUs in registers. A pixel's colour depends on its neighbours', so it
writes only the window's middle, and windows overlap by one MCU. Each pass of a DCT is a product of matrices.
"""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from pixfeed.backends.cpu import jpeg as cpu_jpeg
from pixfeed.backends.cuda.jpeg_kernels import (
    BLUE_PER_CB,
    COLUMN_ROUNDING,
    COLUMN_SHIFT,
    GREEN_PER_CB,
    GREEN_PER_CR,
    HALF,
    NARROW,
    RED_PER_CR,
    ROW_ROUNDING,
    ROW_SHIFT,
)
from pixfeed.backends.cuda.kernel_support import (
    CHANNELS,
    LENGTH,
    MARGIN,
    OFFSET,
    SIZE,
    SOURCE,
    TARGET,
    UINT8,
    X,
    Y,
    constants,
    int32_field,
    own_task,
    picture,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import parameter, parameters_of, seen_picture
from pixfeed.decoders.jpeg import idct
from pixfeed.plan.operations import jpeg as entry


def _inverse_weights() -> tuple[int, ...]:
    """The weight of each of eight frequencies, for each of eight values in turn."""
    first_half = np.stack([idct.EVEN, idct.ODD], axis=-1).reshape(4, 8)
    return tuple(np.vstack([first_half, first_half[::-1] * ([1, -1] * 4)]).ravel().tolist())


QUALITY = parameter(entry.JPEG_OPERATION, "quality")
AS_OPENCV = parameter(entry.JPEG_OPERATION, "as_opencv")
MCU, CONTEXT, WINDOW, STRIDE = constants(entry.MCU, entry.CONTEXT, 4 * entry.MCU, 3 * entry.MCU)
WEIGHTS = tl.constexpr(_inverse_weights())
LUMA_STEPS = tl.constexpr(tuple(np.ravel(cpu_jpeg.LUMA_STEPS, "F").tolist()))  # column by column
CHROMA_STEPS = tl.constexpr(tuple(np.ravel(cpu_jpeg.CHROMA_STEPS, "F").tolist()))
FIRST_SHIFT, SECOND_SHIFT, DCT_GAIN = constants(cpu_jpeg.ROW_SHIFT, cpu_jpeg.COLUMN_SHIFT, cpu_jpeg.DCT_GAIN)
FIRST_ROUNDING, SECOND_ROUNDING = constants(1 << (cpu_jpeg.ROW_SHIFT - 1), 1 << (cpu_jpeg.COLUMN_SHIFT - 1))
CENTRE = tl.constexpr(cpu_jpeg.CENTRE)


@triton.jit
def _tiled(TABLE: tl.constexpr, SIDE: tl.constexpr) -> Any:
    """A square that repeats a table of 8 x 8 numbers."""
    numbers = tl.arange(0, 64)
    entries = tl.zeros([64], tl.int32)
    for number in tl.static_range(64):
        entries = tl.where(numbers == number, TABLE[number], entries)
    repeated = tl.broadcast_to(tl.reshape(entries, (1, 8, 1, 8)), (SIDE // 8, 8, SIDE // 8, 8))
    return tl.reshape(repeated, (SIDE, SIDE))


@triton.jit
def _transform_rows(values: tl.tensor, weights: tl.tensor, rounding: tl.tensor, shift: tl.tensor) -> Any:
    """One pass of a DCT. The values' high and low bytes go apart, so that every sum is exact in a float32."""
    side: tl.constexpr = values.shape[0]
    lines = tl.reshape(values, (side * side // 16, 16))
    high = tl.dot((lines >> 8).to(tl.float32), weights, input_precision="ieee").to(tl.int32)
    low = tl.dot((lines & 255).to(tl.float32), weights, input_precision="ieee").to(tl.int32)
    return tl.reshape(((high << 8) + low + rounding) >> shift, (side, side))


@triton.jit
def _round_trip(samples: tl.tensor, STEPS: tl.constexpr, quality: tl.tensor) -> Any:
    """What is left of a square of samples once each block's coefficients are rounded."""
    blocks = tl.arange(0, 16) // 8
    forward = tl.where(blocks[:, None] == blocks[None, :], _tiled(WEIGHTS, 16), 0).to(tl.float32)
    inverse = tl.trans(forward)
    percent = tl.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    steps = tl.minimum(tl.maximum((_tiled(STEPS, samples.shape[0]) * percent + 50) // 100, 1), 255)

    along_rows = _transform_rows(samples - CENTRE, forward, FIRST_ROUNDING, FIRST_SHIFT)
    coefficients = _transform_rows(tl.trans(along_rows), forward, SECOND_ROUNDING, SECOND_SHIFT)
    magnitudes = (tl.abs(coefficients) + steps * (DCT_GAIN // 2)) // (steps * DCT_GAIN) * steps
    along_columns = _transform_rows(
        tl.where(coefficients < 0, -magnitudes, magnitudes), inverse, COLUMN_ROUNDING, COLUMN_SHIFT
    )
    return tl.minimum(tl.maximum(_transform_rows(tl.trans(along_columns), inverse, ROW_ROUNDING, ROW_SHIFT), 0), 255)


@triton.jit
def _readable(task: tl.tensor, axis: tl.tensor, places: tl.tensor) -> Any:
    """The nearest places that are both in the image and within the output's margin."""
    first = int32_field(task, axis + OFFSET) - int32_field(task, axis + MARGIN)
    end = int32_field(task, axis + OFFSET) + int32_field(task, axis + SIZE) + int32_field(task, axis + MARGIN)
    return tl.minimum(tl.maximum(places, tl.maximum(first, 0)), tl.minimum(end, int32_field(task, axis + LENGTH)) - 1)


@triton.jit
def _load(task: tl.tensor, rows: tl.tensor, columns: tl.tensor, channel: tl.tensor, IN: tl.constexpr) -> Any:
    """A channel at these rows and columns, with the image's edges repeated. One that the image lacks is black."""
    corner, row_pitch, pixel_pitch, plane_pitch = seen_picture(task, IN)
    offsets = _readable(task, Y, rows)[:, None] * row_pitch + _readable(task, X, columns)[None, :] * pixel_pitch
    return tl.load(corner + channel * plane_pitch + offsets, channel < int32_field(task, SOURCE + CHANNELS), 0).to(
        tl.int32
    )


@triton.jit
def _store(
    task: tl.tensor, top: tl.tensor, left: tl.tensor, channel: tl.tensor, values: tl.tensor, OUT: tl.constexpr
) -> None:
    """Write the part of a window's middle that is in the output."""
    corner, row_pitch, pixel_pitch, plane_pitch = picture(task, TARGET, OUT)
    within = tl.arange(0, WINDOW)
    is_middle = (within >= CONTEXT) & (within < CONTEXT + STRIDE)
    y = top + within - int32_field(task, Y + OFFSET)
    x = left + within - int32_field(task, X + OFFSET)
    live_rows = (
        is_middle & (y >= 0) & (y < int32_field(task, Y + SIZE)) & (channel < int32_field(task, TARGET + CHANNELS))
    )
    live_columns = is_middle & (x >= 0) & (x < int32_field(task, X + SIZE))
    out = corner + channel * plane_pitch + y[:, None] * row_pitch + x[None, :] * pixel_pitch
    put(out, values.to(tl.float32), live_rows[:, None] & live_columns[None, :], OUT)


@triton.jit
def _halved_chroma(task: tl.tensor, top: tl.tensor, left: tl.tensor, red_channel: tl.tensor, IN: tl.constexpr) -> Any:
    """A window's Cb and Cr at half the size. Below the image, the last row of those is repeated."""
    halves = tl.arange(0, WINDOW // 2)
    rows = tl.minimum(top + 2 * halves, (int32_field(task, Y + LENGTH) - 1) & -2)
    cb = tl.zeros([WINDOW // 2, WINDOW // 2], tl.int32) + 1 + (halves & 1)[None, :]  # libjpeg's rounding
    cr = cb
    for corner in range(4):
        y = rows + corner // 2
        x = left + 2 * halves + corner % 2
        red = _load(task, y, x, red_channel, IN)
        green = _load(task, y, x, 1, IN)
        blue = _load(task, y, x, 2 - red_channel, IN)
        cb += (blue * 32768 - red * 11059 - green * 21709 + (CENTRE << 16) + 32767) >> 16
        cr += (red * 32768 - green * 27439 - blue * 5329 + (CENTRE << 16) + 32767) >> 16
    return cb >> 2, cr >> 2


@triton.jit
def _near_and_far(task: tl.tensor, axis: tl.tensor, first: tl.tensor) -> Any:
    """The two chroma samples of each of a window's rows or columns. A narrow image has only the near one."""
    within = tl.arange(0, WINDOW)
    near = within >> 1
    far = tl.maximum((first >> 1) + near + 2 * (within & 1) - 1, 0)
    far = tl.minimum(far, (int32_field(task, axis + LENGTH) - 1) >> 1) - (first >> 1)
    far = tl.minimum(tl.maximum(far, 0), WINDOW // 2 - 1)
    return near, tl.where(int32_field(task, X + LENGTH) > NARROW, far, near)


@triton.jit
def _enlarged(task: tl.tensor, top: tl.tensor, left: tl.tensor, chroma: tl.tensor) -> Any:
    """Signed chroma at full size, by the triangle filter: along each axis, three parts near and one part far."""
    near, far = _near_and_far(task, Y, top)
    zeros = tl.zeros([WINDOW, WINDOW // 2], tl.int32)
    tall = 3 * tl.gather(chroma, zeros + near[:, None], 0) + tl.gather(chroma, zeros + far[:, None], 0)
    near, far = _near_and_far(task, X, left)
    wide_zeros = tl.zeros([WINDOW, WINDOW], tl.int32)
    whole = 3 * tl.gather(tall, wide_zeros + near[None, :], 1) + tl.gather(tall, wide_zeros + far[None, :], 1)
    return ((whole + 8 - (tl.arange(0, WINDOW) & 1)[None, :]) >> 4) - CENTRE


@triton.jit
def _windows_along(task: tl.tensor, axis: tl.tensor) -> Any:
    """Where the first window starts, and how many it takes for their middles to cover the output."""
    offset = int32_field(task, axis + OFFSET)
    first = ((offset + CONTEXT) & -MCU) - MCU
    return first, tl.cdiv(offset + int32_field(task, axis + SIZE) - first - CONTEXT, STRIDE)


@triton.jit
def _compress_bytes(task: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr) -> None:
    """Compress the first three channels together, unless there is only one, and each other one alone."""
    channels = int32_field(task, SOURCE + CHANNELS)
    quality = tl.load(parameters_of(task) + QUALITY).to(tl.int32)
    red_channel = 2 * tl.load(parameters_of(task) + AS_OPENCV).to(tl.int32)
    first_top, down = _windows_along(task, Y)
    first_left, across = _windows_along(task, X)
    for window in range(tl.program_id(1), down * across, tl.num_programs(1)):
        top = first_top + (window + 0 * across) // across * STRIDE
        left = first_left + (window + 0 * across) % across * STRIDE
        rows = top + tl.arange(0, WINDOW)
        columns = left + tl.arange(0, WINDOW)
        if channels > 1:
            luma = _load(task, rows, columns, red_channel, IN) * 19595 + _load(task, rows, columns, 1, IN) * 38470
            luma = (luma + _load(task, rows, columns, 2 - red_channel, IN) * 7471 + HALF) >> 16
            luma = _round_trip(luma, LUMA_STEPS, quality)
            small_cb, small_cr = _halved_chroma(task, top, left, red_channel, IN)
            cb = _enlarged(task, top, left, _round_trip(small_cb, CHROMA_STEPS, quality))
            cr = _enlarged(task, top, left, _round_trip(small_cr, CHROMA_STEPS, quality))
            _store(task, top, left, red_channel, luma + ((RED_PER_CR * cr + HALF) >> 16), OUT)
            _store(task, top, left, 1, luma + ((HALF + GREEN_PER_CB * cb + GREEN_PER_CR * cr) >> 16), OUT)
            _store(task, top, left, 2 - red_channel, luma + ((BLUE_PER_CB * cb + HALF) >> 16), OUT)
        for channel in range(tl.where(channels > 1, 3, 0), channels):
            grey = _round_trip(_load(task, rows, columns, channel, IN), LUMA_STEPS, quality)
            _store(task, top, left, channel, grey, OUT)


@triton.jit
def compress(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Only uint8 ever comes here, so other types need not take the seconds that it takes to compile."""
    if IN == UINT8:
        _compress_bytes(own_task(table), IN, OUT)
