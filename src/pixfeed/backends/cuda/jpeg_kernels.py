"""Decode windows of JPEGs that the host has checked, with libjpeg's integers. See `jpeg` for the formats."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import UINT8, constants, picture, small, words, words_at
from pixfeed.backends.cuda.tasks import Jpeg, Segment
from pixfeed.decoders.jpeg import colour, huffman, idct
from pixfeed.native.picture import Region

WORDS, TABLES, QUANT, SAMPLES, PICTURE, WORD_COUNT, TABLE_NUMBERS, SUBTABLES_AT, INTERVAL, COMPONENTS, JPEG = words(
    Jpeg,
    "words",
    "tables",
    "quant",
    "samples",
    "picture",
    "word_count",
    "table_numbers",
    "subtables_at",
    "interval",
    "components",
)
ACROSS, DOWN, MCU_BLOCKS, MCUS, COEFFICIENTS, HEIGHT, WIDTH, _ = words(
    Jpeg, "across", "down", "mcu_blocks", "mcus", "coefficients", "height", "width"
)
TRANSPOSED, REVERSE_ROWS, REVERSE_COLUMNS, WANTED, OVERFLOWED, _ = words(
    Jpeg, "transposed", "reverse_rows", "reverse_columns", "wanted", "overflowed"
)
AT, PREDICTORS, LANE_BLOCK, BLOCKS, LANE_JPEG, BEFORE_RESTART, LANE = words(
    Segment, "at", "predictors", "first_block", "blocks", "jpeg", "before_restart", size=4
)
TOP, LEFT, BOTTOM, RIGHT, _ = words(Region, "top", "left", "bottom", "right")
PEEK, REST, REST_MASK, NARROW = constants(huffman.PEEK, huffman.REST, (1 << huffman.REST) - 1, colour.NARROW)
EVEN, ODD = constants(sum(idct.EVEN, ()), sum(idct.ODD, ()))
IN_ZIGZAG = tl.constexpr(tuple(idct.ZIGZAG.index((row, column)) for row in range(8) for column in range(8)))


@triton.jit
def entropy(jpegs: tl.tensor, lanes: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Each lane stores its blocks' coefficients. Every symbol moves it on, and its reads are kept within its bits.

    A lane's time is that of its loads, one after another. So all but the table's entry are in registers beforehand.
    """
    number = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    lane = lanes.to(tl.int64).to(tl.pointer_type(tl.int32)) + tl.minimum(number, count - 1) * LANE
    at, left = tl.load(lane + AT), tl.where(number < count, tl.load(lane + BLOCKS), 0)
    luma, blue, red = tl.load(lane + PREDICTORS), tl.load(lane + PREDICTORS + 1), tl.load(lane + PREDICTORS + 2)
    jpeg, before_restart = words_at(jpegs) + tl.load(lane + LANE_JPEG) * JPEG, tl.load(lane + BEFORE_RESTART)
    out = tl.load(jpeg + COEFFICIENTS).to(tl.pointer_type(tl.int16)) + tl.load(lane + LANE_BLOCK) * 64
    bits = tl.load(jpeg + WORDS).to(tl.pointer_type(tl.uint32))
    tables, table_numbers = tl.load(jpeg + TABLES).to(tl.pointer_type(tl.int32)), small(jpeg, TABLE_NUMBERS)
    last_word, subtables, interval = small(jpeg, WORD_COUNT) - 3, small(jpeg, SUBTABLES_AT), small(jpeg, INTERVAL)
    mcu_blocks, luma_blocks = small(jpeg, MCU_BLOCKS), small(jpeg, ACROSS) * small(jpeg, DOWN)
    place, block = tl.full([BLOCK], -1, tl.int32), tl.zeros([BLOCK], tl.int32)  # in the zigzag, and in the MCU
    held = tl.minimum(at >> 5, last_word)
    first, second, third = tl.load(bits + held), tl.load(bits + held + 1), tl.load(bits + held + 2)
    while tl.max(left) > 0:
        for _ in tl.static_range(4):  # asking every lane whether it is done costs more than a symbol
            live, is_dc, component = left > 0, place < 0, tl.maximum(block - luma_blocks + 1, 0)
            pair = (first.to(tl.uint64) << 32) | second.to(tl.uint64)
            word = ((pair << (at & 31).to(tl.uint64)) >> 32).to(tl.uint32)
            table = (table_numbers >> 8 * component + tl.where(is_dc, 0, 4) & 15) << PEEK
            entry = tl.load(tables + table + (word >> (32 - PEEK)).to(tl.int32))
            further = subtables + ((entry >> 16) << REST) + ((word >> 15).to(tl.int32) & REST_MASK)
            entry = tl.load(tables + further, (entry & 255) == 0, entry)
            taken, moves = entry & 255, (entry >> 8) & 255
            value = ((word >> (32 - taken).to(tl.uint32)).to(tl.int32) + (entry >> 16)).to(tl.int16).to(tl.int32)
            luma += tl.where(is_dc & (component == 0), value, 0)
            blue += tl.where(is_dc & (component == 1), value, 0)
            red += tl.where(is_dc & (component == 2), value, 0)
            value = tl.where(is_dc, tl.where(component == 0, luma, tl.where(component == 1, blue, red)), value)
            place += moves
            tl.store(out + place, value.to(tl.int16), live & (moves > 0) & (place < 64))
            ends = (live & ((moves == 0) | (place >= 63))).to(tl.int32)
            at, left, out, block = at + tl.where(live, taken, 0), left - ends, out + 64 * ends, block + ends
            place = tl.where((ends != 0) | (left == 0), -1, place)
            before_restart -= (block == mcu_blocks).to(tl.int32)
            restarts, block = before_restart == 0, tl.where(block == mcu_blocks, 0, block)
            at, before_restart = tl.where(restarts, (at + 7) & -8, at), tl.where(restarts, interval, before_restart)
            luma, blue, red = tl.where(restarts, 0, luma), tl.where(restarts, 0, blue), tl.where(restarts, 0, red)
            passed = tl.minimum(at >> 5, last_word) - held  # two words at most, with a restart
            held += passed
            first = tl.where(passed == 0, first, tl.where(passed == 1, second, third))
            second = tl.load(bits + held + 1, passed > 1, tl.where(passed == 0, second, third))
            third = tl.load(bits + held + 2, passed > 0, third)


@triton.jit
def _window(jpeg: tl.tensor) -> Any:
    """The window's MCU rows and columns, and its samples: the luma plane, then those of the chroma."""
    rows, columns = (
        small(jpeg, MCUS + BOTTOM) - small(jpeg, MCUS + TOP),
        small(jpeg, MCUS + RIGHT) - small(jpeg, MCUS + LEFT),
    )
    return rows, columns, tl.load(jpeg + SAMPLES).to(tl.pointer_type(tl.uint8))


@triton.jit
def _sixty_four(given: tl.tensor, live: tl.tensor) -> Any:
    """So many int16, loaded four at a time."""
    values = ()
    for number in tl.static_range(16):
        four = tl.load(given + number, live, 0)
        for part in tl.static_range(4):
            values += ((four >> 16 * part).to(tl.int16),)
    return values


@triton.jit
def _pass(
    values: tl.tensor, FIRST: tl.constexpr, STEP: tl.constexpr, ROUNDING: tl.constexpr, SHIFT: tl.constexpr
) -> Any:
    """The inverse transform of eight of the values."""
    front, back = (), ()
    for out in tl.static_range(4):
        even, odd = values[FIRST] * EVEN[4 * out] + ROUNDING, values[FIRST + STEP] * ODD[4 * out]
        for pair in tl.static_range(1, 4):
            even += values[FIRST + 2 * pair * STEP] * EVEN[4 * out + pair]
            odd += values[FIRST + (2 * pair + 1) * STEP] * ODD[4 * out + pair]
        front, back = front + ((even + odd) >> SHIFT,), ((even - odd) >> SHIFT,) + back  # noqa: RUF005 (Triton has no `*`)
    return front + back


@triton.jit
def transform(jpegs: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Each thread transforms a block in its registers. A file whose sums could overflow is marked for Pillow."""
    jpeg = words_at(jpegs) + tl.program_id(0) * JPEG
    rows, columns, samples = _window(jpeg)
    across, down, mcu_blocks = small(jpeg, ACROSS), small(jpeg, DOWN), small(jpeg, MCU_BLOCKS)
    given, quant = words_at(tl.load(jpeg + COEFFICIENTS)), words_at(tl.load(jpeg + QUANT))
    for start in range(tl.program_id(1) * BLOCK, rows * columns * mcu_blocks, tl.num_programs(1) * BLOCK):
        block = start + tl.arange(0, BLOCK)
        mcu, within, live = block // mcu_blocks, block % mcu_blocks, block < rows * columns * mcu_blocks
        component = tl.maximum(within - across * down + 1, 0)
        coefficients, steps = _sixty_four(given + 16 * block, live), _sixty_four(quant + 16 * component, live)
        products, by_column, largest = (), (), tl.zeros([BLOCK], tl.int32)
        for place in tl.static_range(64):
            products += ((coefficients[IN_ZIGZAG[place]] * steps[IN_ZIGZAG[place]]).to(tl.int32),)
        for column in tl.static_range(8):
            by_column += _pass(products, column, 8, 1 << 10, 11)
        for place in tl.static_range(64):
            largest |= tl.abs(by_column[place])
        tl.store(jpeg + OVERFLOWED + 0 * block, 1, largest >> 14 != 0)
        wide, high = tl.where(component == 0, across, 1), tl.where(component == 0, down, 1)
        own, pitch = tl.where(component == 0, within, 0), columns * wide  # in words of eight samples
        out = words_at(samples) + tl.where(component == 0, 0, within) * (rows * columns * 8)
        out += (mcu // columns * high + own // wide) * 8 * pitch + mcu % columns * wide + own % wide
        for row in tl.static_range(8):
            line, eight = _pass(by_column, row, 8, (1 << 17) + (128 << 18), 18), tl.zeros([BLOCK], tl.int64)
            for column in tl.static_range(8):
                eight |= _byte(line[column]).to(tl.int64) << 8 * column
            tl.store(out + row * pitch, eight, live)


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
    jpeg = words_at(jpegs) + tl.program_id(0) * JPEG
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
            plane, size = samples + across * down * rows * columns * 64 - first_column, rows * columns * 64
            near, own = y >> (down - 1), x >> (across - 1)
            if across * down == 1:
                given = plane + (near - first_row) * (columns * 8) + own
                cb, cr = tl.load(given, live, 0).to(tl.int32) - 128, tl.load(given + size, live, 0).to(tl.int32) - 128
            else:
                far = tl.minimum(tl.maximum(near + 2 * (y & 1) - 1, 0), (height - 1) >> 1)
                beside = tl.minimum(tl.maximum(own + 2 * (x & 1) - 1, 0), (width - 1) >> 1)
                far, beside = tl.where((down == 2) & smooth, far, near), tl.where((across == 2) & smooth, beside, own)
                rounding = tl.where(across == 1, 4 + 4 * (y & 1), tl.where(down == 2, 8 - (x & 1), 4 + 4 * (x & 1)))
                near, far = (near - first_row) * (columns * 8), (far - first_row) * (columns * 8)
                cb = _chroma(plane, near, far, own, beside, rounding, live)
                cr = _chroma(plane + size, near, far, own, beside, rounding, live)
            red, blue = luma + ((91881 * cr + 32768) >> 16), luma + ((116130 * cb + 32768) >> 16)
            green = luma + ((32768 - 22554 * cb - 46802 * cr) >> 16)
        pixel = out + row * row_pitch + column
        tl.store(pixel, _byte(red), live)
        tl.store(pixel + plane_pitch, _byte(green), live)
        tl.store(pixel + 2 * plane_pitch, _byte(blue), live)
