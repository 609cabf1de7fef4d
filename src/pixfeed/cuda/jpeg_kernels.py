"""Decode windows of JPEGs that the host has checked, with libjpeg's integers. See `jpeg` for the formats."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from pixfeed.cuda.fields import UINT8, constants, picture, small, words
from pixfeed.cuda.tasks import Jpeg, Lane
from pixfeed.jpeg import colour, huffman, idct
from pixfeed.native.picture import Region

WORDS, TABLES, QUANT, SAMPLES, PICTURE, WORD_COUNT, TABLE_AT, SUBTABLES_AT, INTERVAL, COMPONENTS, JPEG = words(
    Jpeg,
    "words",
    "tables",
    "quant",
    "samples",
    "picture",
    "word_count",
    "table_at",
    "subtables_at",
    "interval",
    "components",
)
ACROSS, DOWN, MCU_BLOCKS, MCUS, FIRST_BLOCK, HEIGHT, WIDTH, _ = words(
    Jpeg, "across", "down", "mcu_blocks", "mcus", "first_block", "height", "width"
)
TRANSPOSED, REVERSE_ROWS, REVERSE_COLUMNS, WANTED, OVERFLOWED, _ = words(
    Jpeg, "transposed", "reverse_rows", "reverse_columns", "wanted", "overflowed"
)
AT, PREDICTORS, LANE_BLOCK, BLOCKS, LANE_JPEG, MCU, LANE = words(
    Lane, "at", "predictors", "first_block", "blocks", "jpeg", "mcu", size=4
)
TOP, LEFT, BOTTOM, RIGHT, _ = words(Region, "top", "left", "bottom", "right")
PEEK, REST, REST_MASK, NARROW = constants(huffman.PEEK, huffman.REST, (1 << huffman.REST) - 1, colour.NARROW)


def transform_tables() -> np.ndarray:
    """Each coefficient's place in the zigzag, and then one pass of the inverse transform as a matrix."""
    zigzag, even, odd = (
        np.argsort([8 * row + column for row, column in idct.ZIGZAG]),
        np.array(idct.EVEN),
        np.array(idct.ODD),
    )
    matrix = np.empty((8, 8), np.int32)
    matrix[:, 0::2], matrix[:, 1::2] = np.vstack([even, even[::-1]]), np.vstack([odd, -odd[::-1]])
    return np.append(zigzag, matrix).astype(np.int32)


@triton.jit(do_not_specialize=["count"])
def entropy(lanes: tl.tensor, count: tl.tensor, jpegs: tl.tensor, coefficients: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Each lane stores its blocks' coefficients. Every symbol moves it on, and its reads are kept within its bits."""
    number = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    lane = lanes + tl.minimum(number, count - 1) * LANE
    at, mcu, left = tl.load(lane + AT), tl.load(lane + MCU), tl.where(number < count, tl.load(lane + BLOCKS), 0)
    luma, blue, red = tl.load(lane + PREDICTORS), tl.load(lane + PREDICTORS + 1), tl.load(lane + PREDICTORS + 2)
    out, jpeg = coefficients + tl.load(lane + LANE_BLOCK).to(tl.int64) * 64, jpegs + tl.load(lane + LANE_JPEG) * JPEG
    bits, tables = (
        tl.load(jpeg + WORDS).to(tl.pointer_type(tl.uint32)),
        tl.load(jpeg + TABLES).to(tl.pointer_type(tl.int32)),
    )
    last_word, subtables, interval = small(jpeg, WORD_COUNT) - 2, small(jpeg, SUBTABLES_AT), small(jpeg, INTERVAL)
    mcu_blocks, luma_blocks = small(jpeg, MCU_BLOCKS), small(jpeg, ACROSS) * small(jpeg, DOWN)
    place, block = tl.full([BLOCK], -1, tl.int32), tl.zeros([BLOCK], tl.int32)  # in the zigzag, and in the MCU
    while tl.max(left) > 0:
        for _ in tl.static_range(4):  # asking every lane whether it is done costs more than a symbol
            live, component, word_at = (
                left > 0,
                tl.maximum(block - luma_blocks + 1, 0),
                bits + tl.minimum(at >> 5, last_word),
            )
            pair = (tl.load(word_at).to(tl.uint64) << 32) | tl.load(word_at + 1).to(tl.uint64)
            word = ((pair << (at & 31).to(tl.uint64)) >> 32).to(tl.uint32)
            table = small(jpeg, TABLE_AT + 2 * component + (place >= 0).to(tl.int32))
            entry = tl.load(tables + table + (word >> (32 - PEEK)).to(tl.int32))
            further = subtables + ((entry >> 16) << REST) + ((word >> 15).to(tl.int32) & REST_MASK)
            entry = tl.where((entry & 255) == 0, tl.load(tables + further, (entry & 255) == 0, 1), entry)
            value = (
                ((word >> (32 - (entry & 255)).to(tl.uint32)).to(tl.int32) + (entry >> 16)).to(tl.int16).to(tl.int32)
            )
            is_dc, moves = place < 0, (entry >> 8) & 255
            luma += tl.where(is_dc & (component == 0), value, 0)
            blue += tl.where(is_dc & (component == 1), value, 0)
            red += tl.where(is_dc & (component == 2), value, 0)
            value = tl.where(is_dc, tl.where(component == 0, luma, tl.where(component == 1, blue, red)), value)
            place += moves
            tl.store(out + place, value.to(tl.int16), live & (moves > 0) & (place < 64))
            ends = (live & ((moves == 0) | (place >= 63))).to(tl.int32)
            at, left, out, block = at + tl.where(live, entry & 255, 0), left - ends, out + 64 * ends, block + ends
            place = tl.where((ends != 0) | (left == 0), -1, place)
            mcu += (block == mcu_blocks).to(tl.int32)
            restarts = (block == mcu_blocks) & (interval > 0) & (mcu % tl.maximum(interval, 1) == 0)
            at, block = tl.where(restarts, (at + 7) & -8, at), tl.where(block == mcu_blocks, 0, block)
            luma, blue, red = tl.where(restarts, 0, luma), tl.where(restarts, 0, blue), tl.where(restarts, 0, red)


@triton.jit
def _window(jpeg: tl.tensor) -> Any:
    """The window's MCU rows and columns, and its samples: the luma plane, then those of the chroma."""
    rows, columns = (
        small(jpeg, MCUS + BOTTOM) - small(jpeg, MCUS + TOP),
        small(jpeg, MCUS + RIGHT) - small(jpeg, MCUS + LEFT),
    )
    return rows, columns, tl.load(jpeg + SAMPLES).to(tl.pointer_type(tl.uint8))


@triton.jit
def transform(jpegs: tl.tensor, coefficients: tl.tensor, tables: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Dequantise and transform BLOCK blocks at a time. A file whose sums could overflow is marked for Pillow."""
    jpeg, eight = jpegs + tl.program_id(0) * JPEG, tl.arange(0, 8)
    rows, columns, samples = _window(jpeg)
    across, down, mcu_blocks = small(jpeg, ACROSS), small(jpeg, DOWN), small(jpeg, MCU_BLOCKS)
    given, quant = coefficients + tl.load(jpeg + FIRST_BLOCK) * 64, tl.load(jpeg + QUANT).to(tl.pointer_type(tl.int16))
    y, x, count, overflows = (
        eight[None, :, None],
        eight[None, None, :],
        rows * columns * mcu_blocks,
        tl.zeros([], tl.int32),
    )
    for start in range(tl.program_id(1) * BLOCK, count, tl.num_programs(1) * BLOCK):
        block = (start + tl.arange(0, BLOCK))[:, None, None]
        mcu, within, live = block // mcu_blocks, block % mcu_blocks, block < count
        component = tl.maximum(within - across * down + 1, 0)
        middle = tl.full([BLOCK, 8, 8], 1 << 10, tl.int32)
        for frequency in tl.static_range(8):
            place = tl.load(tables + 8 * frequency + x)
            product = tl.load(given + block * 64 + place, live, 0) * tl.load(quant + component * 64 + place, live, 0)
            middle += tl.load(tables + 64 + 8 * y + frequency) * product.to(tl.int16).to(tl.int32)
        middle = middle >> 11
        overflows |= tl.max(tl.abs(middle)) >> 14
        matrix = tl.load(tables + 64 + 8 * eight[:, None] + eight[None, :])
        sums = tl.sum(middle[:, :, None, :] * matrix[None, None, :, :], axis=3) + ((1 << 17) + (128 << 18))
        wide, high = tl.where(component == 0, across, 1), tl.where(component == 0, down, 1)
        own = tl.where(component == 0, within, 0)
        plane = samples + tl.where(component == 0, 0, within) * (rows * columns * 64)
        row, column = (mcu // columns * high + own // wide) * 8 + y, (mcu % columns * wide + own % wide) * 8 + x
        tl.store(
            plane + row * (columns * wide * 8) + column, tl.minimum(tl.maximum(sums >> 18, 0), 255).to(tl.uint8), live
        )
    if overflows != 0:
        tl.store(jpeg + OVERFLOWED, 1)


@triton.jit
def _chroma(
    plane: tl.tensor,
    near: tl.tensor,
    far: tl.tensor,
    own: tl.tensor,
    beside: tl.tensor,
    rounding: tl.tensor,
    live: tl.tensor,
) -> Any:
    """The triangle filter: three parts of the nearest sample and one of the next, along each axis."""
    centre = 3 * tl.load(plane + near + own, live, 0).to(tl.int32) + tl.load(plane + far + own, live, 0).to(tl.int32)
    side = 3 * tl.load(plane + near + beside, live, 0).to(tl.int32) + tl.load(plane + far + beside, live, 0).to(
        tl.int32
    )
    return ((3 * centre + side + rounding) >> 4) - 128


@triton.jit
def _byte(values: tl.tensor) -> Any:
    return tl.minimum(tl.maximum(values, 0), 255).to(tl.uint8)


@triton.jit
def to_rgb(jpegs: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Write the wanted region of the upright picture."""
    jpeg = jpegs + tl.program_id(0) * JPEG
    rows, columns, samples = _window(jpeg)
    out, row_pitch, _, plane_pitch = picture(jpeg, PICTURE, UINT8)
    top, left = small(jpeg, WANTED + TOP), small(jpeg, WANTED + LEFT)
    wanted_width = small(jpeg, WANTED + RIGHT) - left
    count, height, width = wanted_width * (small(jpeg, WANTED + BOTTOM) - top), small(jpeg, HEIGHT), small(jpeg, WIDTH)
    across, down, transposed = small(jpeg, ACROSS), small(jpeg, DOWN), small(jpeg, TRANSPOSED) != 0
    first_row, first_column, smooth = (
        8 * small(jpeg, MCUS + TOP),
        8 * small(jpeg, MCUS + LEFT),
        (across == 1) | (width > NARROW),
    )
    for start in range(tl.program_id(1) * BLOCK, count, tl.num_programs(1) * BLOCK):
        number = start + tl.arange(0, BLOCK)
        row, column, live = top + number // wanted_width, left + number % wanted_width, number < count
        y, x = tl.where(transposed, column, row), tl.where(transposed, row, column)
        y = tl.where(small(jpeg, REVERSE_ROWS) != 0, height - 1 - y, y)
        x = tl.where(small(jpeg, REVERSE_COLUMNS) != 0, width - 1 - x, x)
        luma = tl.load(
            samples + (y - first_row * down) * (columns * 8 * across) + x - first_column * across, live, 0
        ).to(tl.int32)
        red, green, blue = luma, luma, luma
        if small(jpeg, COMPONENTS) == 3:
            near, own = y >> (down - 1), x >> (across - 1)
            far = tl.where(
                (down == 2) & smooth, tl.minimum(tl.maximum(near + 2 * (y & 1) - 1, 0), (height - 1) >> 1), near
            )
            beside = tl.where(
                (across == 2) & smooth, tl.minimum(tl.maximum(own + 2 * (x & 1) - 1, 0), (width - 1) >> 1), own
            )
            rounding = tl.where(across == 1, 4 + 4 * (y & 1), tl.where(down == 2, 8 - (x & 1), 4 + 4 * (x & 1)))
            plane, size = samples + across * down * rows * columns * 64 - first_column, rows * columns * 64
            near, far = (near - first_row) * (columns * 8), (far - first_row) * (columns * 8)
            cb, cr = (
                _chroma(plane, near, far, own, beside, rounding, live),
                _chroma(plane + size, near, far, own, beside, rounding, live),
            )
            red, blue = luma + ((91881 * cr + 32768) >> 16), luma + ((116130 * cb + 32768) >> 16)
            green = luma + ((32768 - 22554 * cb - 46802 * cr) >> 16)
        pixel = out + row * row_pitch + column
        tl.store(pixel, _byte(red), live)
        tl.store(pixel + plane_pitch, _byte(green), live)
        tl.store(pixel + 2 * plane_pitch, _byte(blue), live)
