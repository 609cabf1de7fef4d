"""Triton kernels that decode windows of JPEGs, with libjpeg's integer arithmetic.

The host has already checked each file, and uploaded a `Jpeg` for its window and a `Segment` for each entry of the seek
index in that window (see `tasks.py` and `staging.py`). Three kernels then run in turn, each over all the files:

    entropy     Huffman-decodes each segment into coefficients
    transform   turns each block of coefficients into samples, by the inverse DCT
    to_rgb      enlarges the chroma, converts to RGB and applies the orientation

`pixfeed.decoders.jpeg` explains the terms, and does the same on the CPU. In a kernel, most variables are vectors with a
value for each of `BLOCK` threads, so `tl.where` and the masks of loads and stores take the place of `if`.
"""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.kernel_support import UINT8, int32_field, picture, words, words_at
from pixfeed.backends.cuda.tasks import Jpeg, Segment
from pixfeed.decoders.jpeg import colour, huffman, idct
from pixfeed.native.picture import Region

# Where the fields of a Jpeg are, in int64, and its size.
WORDS, WORD_COUNT, TABLES, TABLE_NUMBERS, SUBTABLES_AT, INTERVAL, JPEG_SIZE = words(
    Jpeg, "words", "word_count", "tables", "table_numbers", "subtables_at", "interval"
)
QUANT, COEFFICIENTS, SAMPLES, PICTURE, OVERFLOWED, _ = words(
    Jpeg, "quant", "coefficients", "samples", "picture", "overflowed"
)
COMPONENTS, ACROSS, DOWN, MCU_BLOCKS, MCUS, _ = words(Jpeg, "components", "across", "down", "mcu_blocks", "mcus")
HEIGHT, WIDTH, TRANSPOSED, REVERSE_ROWS, REVERSE_COLUMNS, WANTED, _ = words(
    Jpeg, "height", "width", "transposed", "reverse_rows", "reverse_columns", "wanted"
)
TOP, LEFT, BOTTOM, RIGHT, _ = words(Region, "top", "left", "bottom", "right")

# Likewise for a Segment, in int32.
FIRST_BIT, PREDICTORS, FIRST_BLOCK, BLOCK_COUNT, JPEG_NUMBER, BEFORE_RESTART, SEGMENT_SIZE = words(
    Segment, "at", "predictors", "first_block", "blocks", "jpeg", "before_restart", size=4
)

# The CPU decoder's constants. A kernel can read a global only if it is a `constexpr`.
PEEK = tl.constexpr(huffman.PEEK)
REST = tl.constexpr(huffman.REST)
REST_MASK = tl.constexpr(huffman.REST_MASK)
EVEN = tl.constexpr(sum(idct.EVEN, ()))  # row after row
ODD = tl.constexpr(sum(idct.ODD, ()))
COLUMN_ROUNDING = tl.constexpr(idct.COLUMN_ROUNDING)
COLUMN_SHIFT = tl.constexpr(idct.COLUMN_SHIFT)
ROW_ROUNDING = tl.constexpr(idct.ROW_ROUNDING)
ROW_SHIFT = tl.constexpr(idct.ROW_SHIFT)
SAFE_BITS = tl.constexpr(idct.SAFE_BITS)
ZIGZAG_PLACE = tl.constexpr(tuple(idct.ZIGZAG.index((row, column)) for row in range(8) for column in range(8)))
NARROW = tl.constexpr(colour.NARROW)
HALF = tl.constexpr(colour.ONE // 2)
RED_PER_CR = tl.constexpr(colour.RED_PER_CR)
GREEN_PER_CB = tl.constexpr(colour.GREEN_PER_CB)
GREEN_PER_CR = tl.constexpr(colour.GREEN_PER_CR)
BLUE_PER_CB = tl.constexpr(colour.BLUE_PER_CB)


@triton.jit
def entropy(jpegs: tl.tensor, segments: tl.tensor, segment_count: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Decode a segment on each thread, and store its blocks' coefficients in zigzag order, over zeros.

    Whatever the bits are, every symbol moves a thread on, it writes only its own blocks, and its reads are kept within
    its file's bits. A thread's time is that of its loads, one after another. So it holds three words of the stream in
    registers, and has to wait only for the table's entry.

    An entry has 8 bits for the bits to consume (0 if it leads to a subtable), 8 for the places to move (0 at the end of
    a block), and 16 for the bias that makes the consumed bits into the value.
    """
    number = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    segment = segments.to(tl.int64).to(tl.pointer_type(tl.int32)) + tl.minimum(number, segment_count - 1) * SEGMENT_SIZE
    bit = tl.load(segment + FIRST_BIT)
    blocks_left = tl.where(number < segment_count, tl.load(segment + BLOCK_COUNT), 0)
    luma_dc = tl.load(segment + PREDICTORS)
    cb_dc = tl.load(segment + PREDICTORS + 1)
    cr_dc = tl.load(segment + PREDICTORS + 2)
    jpeg = words_at(jpegs) + tl.load(segment + JPEG_NUMBER) * JPEG_SIZE
    before_restart = tl.load(segment + BEFORE_RESTART)

    out = tl.load(jpeg + COEFFICIENTS).to(tl.pointer_type(tl.int16)) + tl.load(segment + FIRST_BLOCK) * 64
    stream = tl.load(jpeg + WORDS).to(tl.pointer_type(tl.uint32))
    tables = tl.load(jpeg + TABLES).to(tl.pointer_type(tl.int32))
    table_numbers = int32_field(jpeg, TABLE_NUMBERS)
    last_word = int32_field(jpeg, WORD_COUNT) - 3  # from which three can be held
    subtables = int32_field(jpeg, SUBTABLES_AT)
    interval = int32_field(jpeg, INTERVAL)
    mcu_blocks = int32_field(jpeg, MCU_BLOCKS)
    luma_blocks = int32_field(jpeg, ACROSS) * int32_field(jpeg, DOWN)

    place = tl.full([BLOCK], -1, tl.int32)  # the zigzag place last written, or -1 at the start of a block
    block = tl.zeros([BLOCK], tl.int32)  # within its MCU
    held = tl.minimum(bit >> 5, last_word)  # the number of `word0`
    word0 = tl.load(stream + held)
    word1 = tl.load(stream + held + 1)
    word2 = tl.load(stream + held + 2)
    while tl.max(blocks_left) > 0:
        for _ in tl.static_range(4):  # asking every thread whether it is done costs more than a symbol
            live = blocks_left > 0
            is_dc = place < 0
            component = tl.maximum(block - luma_blocks + 1, 0)

            # Look up the next bits.
            two_words = (word0.to(tl.uint64) << 32) | word1.to(tl.uint64)
            next_bits = ((two_words << (bit & 31).to(tl.uint64)) >> 32).to(tl.uint32)
            table = ((table_numbers >> (8 * component + tl.where(is_dc, 0, 4))) & 15) << PEEK
            entry = tl.load(tables + table + (next_bits >> (32 - PEEK)).to(tl.int32))
            subtable = subtables + ((entry >> 16) << REST)
            in_subtable = subtable + ((next_bits >> (32 - PEEK - REST)).to(tl.int32) & REST_MASK)
            entry = tl.load(tables + in_subtable, (entry & 255) == 0, entry)
            bit_count = entry & 255
            places_moved = (entry >> 8) & 255
            consumed = (next_bits >> (32 - bit_count).to(tl.uint32)).to(tl.int32)
            value = (consumed + (entry >> 16)).to(tl.int16).to(tl.int32)

            # Store the coefficient. A DC value is a difference from its component's last.
            luma_dc += tl.where(is_dc & (component == 0), value, 0)
            cb_dc += tl.where(is_dc & (component == 1), value, 0)
            cr_dc += tl.where(is_dc & (component == 2), value, 0)
            dc = tl.where(component == 0, luma_dc, tl.where(component == 1, cb_dc, cr_dc))
            value = tl.where(is_dc, dc, value)
            place += places_moved
            tl.store(out + place, value.to(tl.int16), live & (places_moved > 0) & (place < 64))

            # Move on: perhaps to the next block, the next MCU, and the next restart interval.
            blocks_ended = (live & ((places_moved == 0) | (place >= 63))).to(tl.int32)
            bit += tl.where(live, bit_count, 0)
            blocks_left -= blocks_ended
            out += 64 * blocks_ended
            block += blocks_ended
            place = tl.where((blocks_ended != 0) | (blocks_left == 0), -1, place)
            before_restart -= (block == mcu_blocks).to(tl.int32)
            restarts = before_restart == 0
            block = tl.where(block == mcu_blocks, 0, block)
            bit = tl.where(restarts, (bit + 7) & -8, bit)
            before_restart = tl.where(restarts, interval, before_restart)
            luma_dc = tl.where(restarts, 0, luma_dc)
            cb_dc = tl.where(restarts, 0, cb_dc)
            cr_dc = tl.where(restarts, 0, cr_dc)

            # Shift the held words along, and load only those that are new.
            words_passed = tl.minimum(bit >> 5, last_word) - held  # two at most, with a restart
            held += words_passed
            word0 = tl.where(words_passed == 0, word0, tl.where(words_passed == 1, word1, word2))
            word1 = tl.load(stream + held + 1, words_passed > 1, tl.where(words_passed == 0, word1, word2))
            word2 = tl.load(stream + held + 2, words_passed > 0, word2)


@triton.jit
def _window(jpeg: tl.tensor) -> Any:
    """The window's numbers of MCU rows and columns, and its samples: the luma plane, and then those of the chroma."""
    rows = int32_field(jpeg, MCUS + BOTTOM) - int32_field(jpeg, MCUS + TOP)
    columns = int32_field(jpeg, MCUS + RIGHT) - int32_field(jpeg, MCUS + LEFT)
    return rows, columns, tl.load(jpeg + SAMPLES).to(tl.pointer_type(tl.uint8))


@triton.jit
def _load_block(block: tl.tensor, live: tl.tensor) -> Any:
    """A tuple of 64 int16, loaded four at a time from the int64 at `block`."""
    values = ()
    for number in tl.static_range(16):
        four = tl.load(block + number, live, 0)
        for part in tl.static_range(4):
            values += ((four >> (16 * part)).to(tl.int16),)
    return values


@triton.jit
def _transform_line(
    values: tl.tensor, FIRST: tl.constexpr, STEP: tl.constexpr, ROUNDING: tl.constexpr, SHIFT: tl.constexpr
) -> Any:
    """The inverse DCT of the eight of `values` that are `STEP` apart from `FIRST` on, as a tuple."""
    front = ()  # outputs 0 to 3
    back = ()  # outputs 4 to 7
    for output in tl.static_range(4):
        even = values[FIRST] * EVEN[4 * output] + ROUNDING
        odd = values[FIRST + STEP] * ODD[4 * output]
        for pair in tl.static_range(1, 4):
            even += values[FIRST + 2 * pair * STEP] * EVEN[4 * output + pair]
            odd += values[FIRST + (2 * pair + 1) * STEP] * ODD[4 * output + pair]
        front += ((even + odd) >> SHIFT,)
        back = ((even - odd) >> SHIFT,) + back  # noqa: RUF005 (Triton has no `*`)
    return front + back


@triton.jit
def _to_byte(values: tl.tensor) -> Any:
    return tl.minimum(tl.maximum(values, 0), 255).to(tl.uint8)


@triton.jit
def transform(jpegs: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Turn a block into samples on each thread, in its registers. A file whose sums could overflow is marked so.

    Programs along the first axis take files, and those along the second share a file's blocks.
    """
    jpeg = words_at(jpegs) + tl.program_id(0) * JPEG_SIZE
    rows, columns, samples = _window(jpeg)
    across = int32_field(jpeg, ACROSS)
    down = int32_field(jpeg, DOWN)
    mcu_blocks = int32_field(jpeg, MCU_BLOCKS)
    all_coefficients = words_at(tl.load(jpeg + COEFFICIENTS))
    quant_tables = words_at(tl.load(jpeg + QUANT))
    for start in range(tl.program_id(1) * BLOCK, rows * columns * mcu_blocks, tl.num_programs(1) * BLOCK):
        block = start + tl.arange(0, BLOCK)
        mcu = block // mcu_blocks
        within = block % mcu_blocks
        live = block < rows * columns * mcu_blocks
        component = tl.maximum(within - across * down + 1, 0)

        # Dequantise, and transform the columns.
        coefficients = _load_block(all_coefficients + 16 * block, live)
        factors = _load_block(quant_tables + 16 * component, live)
        by_row = ()
        for index in tl.static_range(64):
            by_row += ((coefficients[ZIGZAG_PLACE[index]] * factors[ZIGZAG_PLACE[index]]).to(tl.int32),)
        by_column = ()
        for column in tl.static_range(8):
            by_column += _transform_line(by_row, column, 8, COLUMN_ROUNDING, COLUMN_SHIFT)

        magnitudes = tl.zeros([BLOCK], tl.int32)
        for index in tl.static_range(64):
            magnitudes |= tl.abs(by_column[index])
        overflowed = jpeg + OVERFLOWED + 0 * block  # the same address, on every thread
        tl.store(overflowed, 1, (magnitudes >> SAFE_BITS) != 0)

        # Find the block in its plane, counting in int64, which each hold a row of a block.
        blocks_across = tl.where(component == 0, across, 1)  # of this component, in an MCU
        blocks_down = tl.where(component == 0, down, 1)
        in_component = tl.where(component == 0, within, 0)
        pitch = columns * blocks_across
        plane = words_at(samples) + tl.where(component == 0, 0, within) * (rows * columns * 8)
        block_row = (mcu // columns) * blocks_down + in_component // blocks_across
        out = plane + (block_row * 8 * pitch + (mcu % columns) * blocks_across + in_component % blocks_across)

        # Transform the rows, and store them.
        for row in tl.static_range(8):
            line = _transform_line(by_column, row, 8, ROW_ROUNDING, ROW_SHIFT)
            packed = tl.zeros([BLOCK], tl.int64)
            for column in tl.static_range(8):
                packed |= _to_byte(line[column]).to(tl.int64) << (8 * column)
            tl.store(out + row * pitch, packed, live)


@triton.jit
def _load_sample(address: tl.tensor, live: tl.tensor) -> Any:
    return tl.load(address, live, 0).to(tl.int32)


@triton.jit
def _blend_chroma(
    plane: tl.tensor,
    near_row: tl.tensor,
    far_row: tl.tensor,
    near_x: tl.tensor,
    far_x: tl.tensor,
    rounding: tl.tensor,
    live: tl.tensor,
) -> Any:
    """Signed chroma by the triangle filter: along each axis, three parts of the near sample and one of the far."""
    near = 3 * _load_sample(plane + near_row + near_x, live) + _load_sample(plane + far_row + near_x, live)
    far = 3 * _load_sample(plane + near_row + far_x, live) + _load_sample(plane + far_row + far_x, live)
    return ((3 * near + far + rounding) >> 4) - 128


@triton.jit
def to_rgb(jpegs: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Write the wanted region of the upright picture, a pixel on each thread.

    Programs along the first axis take files, and those along the second share a file's pixels.
    """
    jpeg = words_at(jpegs) + tl.program_id(0) * JPEG_SIZE
    rows, columns, samples = _window(jpeg)
    out, row_pitch, _, plane_pitch = picture(jpeg, PICTURE, UINT8)
    top = int32_field(jpeg, WANTED + TOP)
    left = int32_field(jpeg, WANTED + LEFT)
    wanted_width = int32_field(jpeg, WANTED + RIGHT) - left
    pixel_count = wanted_width * (int32_field(jpeg, WANTED + BOTTOM) - top)
    height = int32_field(jpeg, HEIGHT)
    width = int32_field(jpeg, WIDTH)
    across = int32_field(jpeg, ACROSS)
    down = int32_field(jpeg, DOWN)
    is_transposed = int32_field(jpeg, TRANSPOSED) != 0
    first_row = 8 * int32_field(jpeg, MCUS + TOP)  # of the window, in a chroma plane
    first_column = 8 * int32_field(jpeg, MCUS + LEFT)
    interpolates = (across == 1) | (width > NARROW)
    for start in range(tl.program_id(1) * BLOCK, pixel_count, tl.num_programs(1) * BLOCK):
        number = start + tl.arange(0, BLOCK)
        row = top + number // wanted_width
        column = left + number % wanted_width
        live = number < pixel_count

        # Find the pixel in the stored image.
        y = tl.where(is_transposed, column, row)
        x = tl.where(is_transposed, row, column)
        y = tl.where(int32_field(jpeg, REVERSE_ROWS) != 0, height - 1 - y, y)
        x = tl.where(int32_field(jpeg, REVERSE_COLUMNS) != 0, width - 1 - x, x)
        luma_row = samples + (y - first_row * down) * (columns * 8 * across)
        luma = _load_sample(luma_row + x - first_column * across, live)

        red = luma
        green = luma
        blue = luma
        if int32_field(jpeg, COMPONENTS) == 3:
            cb_plane = samples + across * down * rows * columns * 64 - first_column
            plane_size = rows * columns * 64
            near_y = y >> (down - 1)
            near_x = x >> (across - 1)
            if across * down == 1:
                cb_sample = cb_plane + (near_y - first_row) * (columns * 8) + near_x
                cb = _load_sample(cb_sample, live) - 128
                cr = _load_sample(cb_sample + plane_size, live) - 128
            else:
                # The far sample is before the near one for an even pixel, and after it for an odd one.
                far_y = tl.minimum(tl.maximum(near_y + 2 * (y & 1) - 1, 0), (height - 1) >> 1)
                far_x = tl.minimum(tl.maximum(near_x + 2 * (x & 1) - 1, 0), (width - 1) >> 1)
                far_y = tl.where((down == 2) & interpolates, far_y, near_y)
                far_x = tl.where((across == 2) & interpolates, far_x, near_x)
                # libjpeg rounds neighbours differently, and in another way for each kind of subsampling.
                half_height_rounding = 4 + 4 * (y & 1)
                half_width_rounding = tl.where(down == 2, 8 - (x & 1), 4 + 4 * (x & 1))
                rounding = tl.where(across == 1, half_height_rounding, half_width_rounding)
                near_row = (near_y - first_row) * (columns * 8)
                far_row = (far_y - first_row) * (columns * 8)
                cb = _blend_chroma(cb_plane, near_row, far_row, near_x, far_x, rounding, live)
                cr = _blend_chroma(cb_plane + plane_size, near_row, far_row, near_x, far_x, rounding, live)
            red = luma + ((RED_PER_CR * cr + HALF) >> 16)
            blue = luma + ((BLUE_PER_CB * cb + HALF) >> 16)
            green = luma + ((HALF + GREEN_PER_CB * cb + GREEN_PER_CR * cr) >> 16)

        pixel = out + row * row_pitch + column
        tl.store(pixel, _to_byte(red), live)
        tl.store(pixel + plane_pitch, _to_byte(green), live)
        tl.store(pixel + 2 * plane_pitch, _to_byte(blue), live)
