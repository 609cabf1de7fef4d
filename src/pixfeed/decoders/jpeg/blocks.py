"""Decode a rectangle of MCUs into a plane of samples for each component, starting from the seek index.

Each row of the rectangle is cut into *tasks*, which start at an entry of the index and so are independent. A lane takes
a task and decodes it in one or more runs. After each run, its coefficients go through the inverse DCT into the planes.
The planes hold only a few rows of MCUs, as a *ring* in which later rows overwrite earlier ones, so they stay in cache.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.decoders.jpeg.huffman import (
    BLOCK_END,
    BLOCK_POSITIONS,
    LANE_COEFFICIENTS,
    LANES,
    POSITIONS,
    RUN_BLOCKS,
    Huffman,
)
from pixfeed.decoders.jpeg.idct import INDEX_OF_PLACE, could_overflow, transform_columns, transform_rows
from pixfeed.decoders.jpeg.index import entry_count, read_entry
from pixfeed.decoders.jpeg.lanes import IDLE, begin_run, decode_runs
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast, clear
from pixfeed.native.vector import splat
from pixfeed.system.buffer import Buffer, reserve

_MARGIN = 64  # unused bytes on each side of a plane's rows, so that whole vectors can be read at their ends
_BUSY = 0  # the `task` of a lane that has one; its cursor says what it is


def coefficient_destinations() -> np.ndarray:
    """The content of `Huffman.destination`: for every position, an index within a lane's coefficients.

    Place 64 is the next block's DC. Later places, which only damaged files reach, stay inside their own block.
    """
    block, place = np.divmod(np.arange(POSITIONS), BLOCK_POSITIONS)
    in_this_block = 64 * np.maximum(block - 1, 0) + INDEX_OF_PLACE[np.minimum(place, BLOCK_END)]
    next_dc = 64 * np.minimum(block, RUN_BLOCKS - 1)
    destinations: np.ndarray = np.where(place == BLOCK_END + 1, next_dc, in_this_block)
    return destinations


class Plane(Struct):
    """One component's samples. Row y of the image is row `y % rows` here."""

    data: Bytes  # where column 0 of the image would be
    pitch: int
    rows: int


class Cursor(Struct):
    """A lane's task: the MCUs from `column` to `end` of one row, of which `count` are in its current run."""

    row: int
    ring_row: int  # where that row of MCUs is in the planes
    column: int
    end: int
    count: int
    predictors: Annotated[Ints, 3]
    corners: Annotated[Ints, 3]  # the address of the run's first sample in each plane


class Blocks(Struct):
    """The state of decoding one window's MCUs."""

    quant: Annotated[Pointer[np.int16], 3 * 64]  # each component's quantisation table, in the order of `idct.py`
    planes: Annotated[Pointer[Plane], 3]
    run_component: Annotated[Ints, RUN_BLOCKS]  # for each block of a run, its component
    run_offset: Annotated[Ints, RUN_BLOCKS]  # and its offset in that plane from the run's corner
    cursors: Annotated[Pointer[Cursor], LANES]
    first_column: int  # the MCU columns wanted
    end_column: int
    ring_rows: int  # MCU rows that the planes hold
    record: Bytes  # the file's seek index
    starts: Buffer  # the bit address of each of its entries
    samples: Buffer  # the planes' memory


@helper
def quant_value(header: JpegHeader, component: int, data: Bytes, place: int) -> int:
    """What a component's coefficient at a zigzag place must be multiplied by. `data` is the file."""
    table = data + header.quant_at[header.components[component].quant_table]
    has_two_bytes = table[0] >> 4
    if has_two_bytes:
        return int((table[1 + 2 * place] << 8) | table[2 + 2 * place])
    return int(table[1 + place])


@routine
def prepare_blocks(blocks: Blocks, huffman: Huffman, header: JpegHeader, stream: Stream, data: Bytes) -> int:
    """Lay out the planes and tables for the columns, ring and record set in `blocks`. False if there is no memory."""
    columns = blocks.end_column - blocks.first_column
    samples_size = blocks.ring_rows * header.mcu_blocks * 8 * (8 * columns + 2 * _MARGIN)
    if not (reserve(blocks.samples, samples_size) and reserve(blocks.starts, 8 * entry_count(header))):
        return False

    unused = blocks.samples.data
    mcu_block = 0
    for number in range(header.component_count):
        component = header.components[number]
        plane = blocks.planes[number]
        pitch = 8 * component.across * columns + 2 * _MARGIN
        rows = 8 * component.down * blocks.ring_rows
        plane.pitch = pitch
        plane.rows = rows
        plane.data = unused + (_MARGIN - 8 * component.across * blocks.first_column)
        unused += plane.pitch * plane.rows
        for within in range(component.across * component.down):
            block_row = within // component.across
            block_column = within % component.across
            offset = 8 * (block_row * plane.pitch + block_column)
            for run_block in range(mcu_block, RUN_BLOCKS, header.mcu_blocks):  # this block of each MCU in a run
                blocks.run_component[run_block] = number
                blocks.run_offset[run_block] = offset
                offset += 8 * component.across
            mcu_block += 1
        for place in range(64):
            factor = quant_value(header, number, data, place)
            blocks.quant[64 * number + huffman.destination[BLOCK_POSITIONS + place]] = factor

    starts = cast(blocks.starts.data, np.int64)
    bit_address = stream.start
    for number in range(entry_count(header)):
        distance, _, _, _ = read_entry(blocks.record, number)
        bit_address += distance
        starts[number] = bit_address
    return True


@routine
def _finish_run(blocks: Blocks, header: JpegHeader, cursor: Cursor, coefficients: Pointer[np.int16]) -> int:
    """Turn a run's coefficients into samples, and leave them zero for the next run. False if they could overflow.

    Each stage has a loop of its own: the processor overlaps short iterations, and stalls on values just stored.
    """
    components = blocks.run_component
    offsets = blocks.run_offset
    quant = blocks.quant
    predictors = cursor.predictors
    corners = cursor.corners
    block_count = cursor.count * header.mcu_blocks

    for block in range(block_count):
        dc = predictors[components[block]] + coefficients[64 * block]
        predictors[components[block]] = dc
        coefficients[64 * block] = dc

    # A task starts at an entry of the index, which may be left of the window. Those blocks gave only their DC values.
    first_wanted = min(max(blocks.first_column - cursor.column, 0) * header.mcu_blocks, block_count)
    if first_wanted:
        clear(coefficients, 64 * first_wanted)

    for number in range(header.component_count):
        component = header.components[number]
        plane = blocks.planes[number]
        start = address(plane.data)
        block_row = component.down * cursor.ring_row
        corners[number] = start + 8 * (block_row * plane.pitch + component.across * cursor.column)

    magnitudes = splat(0, np.int16, 16)
    for block in range(first_wanted, block_count):
        magnitudes |= transform_columns(coefficients + 64 * block, quant + 64 * components[block])
    for block in range(first_wanted, block_count):
        number = components[block]
        out = cast(corners[number] + offsets[block], np.uint8)
        transform_rows(coefficients + 64 * block, out, blocks.planes[number].pitch)
    cursor.column += cursor.count
    return not could_overflow(magnitudes)


@helper
def _seek(blocks: Blocks, header: JpegHeader, cursor: Cursor) -> int:
    """Take the predictors from the index entry at which the cursor stands. Returns that entry's bit address."""
    entry = cursor.row * header.index_columns + cursor.column // header.index_step
    _, cursor.predictors[0], cursor.predictors[1], cursor.predictors[2] = read_entry(blocks.record, entry)
    return int(cast(blocks.starts.data, np.int64)[entry])


@routine
def decode_blocks(blocks: Blocks, huffman: Huffman, header: JpegHeader, stream: Stream, row: int, end_row: int) -> int:
    """Decode the MCU rows from `row` to `end_row` into the planes. False if any coefficients could overflow."""
    entries_per_task = max(RUN_BLOCKS // (header.index_step * header.mcu_blocks), 1)
    task_columns = entries_per_task * header.index_step
    first_column = blocks.first_column - blocks.first_column % header.index_step
    column = first_column  # with `row`, where the next task starts
    busy_lanes = 0
    interval = header.restart_interval
    ring_row = row % blocks.ring_rows
    clear(huffman.coefficients, LANES * LANE_COEFFICIENTS)
    for number in range(LANES):
        huffman.lanes[number].task = IDLE
        begin_run(huffman.lanes[number], stream.start, 0)
    while True:
        for number in range(LANES):
            lane = huffman.lanes[number]
            cursor = blocks.cursors[number]
            if lane.position < lane.stop:
                continue
            bit_address = lane.bit_address

            # Make samples of the run that has ended.
            if lane.task >= 0:
                if not _finish_run(blocks, header, cursor, huffman.coefficients + number * LANE_COEFFICIENTS):
                    return False
                if cursor.column == cursor.end:
                    lane.task = IDLE
                    busy_lanes -= 1

            # Give an idle lane the next task, if there is one.
            if lane.task < 0 and row < end_row:
                lane.task = _BUSY
                busy_lanes += 1
                end_column = min(column + task_columns, blocks.end_column)
                cursor.row = row
                cursor.column = column
                cursor.end = end_column
                cursor.ring_row = ring_row
                bit_address = _seek(blocks, header, cursor)
                column = cursor.end
                if column == blocks.end_column:
                    row += 1
                    column = first_column
                    ring_row = row % blocks.ring_rows
            if lane.task < 0:
                begin_run(lane, stream.start, RUN_BLOCKS)
                continue

            # Begin the task's next run, which must not pass a restart.
            cursor.count = min(cursor.end - cursor.column, RUN_BLOCKS // header.mcu_blocks)
            if interval:
                since_restart = (cursor.row * header.mcu_columns + cursor.column) % interval
                cursor.count = min(cursor.count, interval - since_restart)
                if since_restart == 0:
                    bit_address = (bit_address + 7) & -8
                    clear(cursor.predictors, 3)
            start = min(bit_address, stream.end)  # which keeps it inside the stream even with a forged index
            begin_run(lane, start, cursor.count * header.mcu_blocks)
        if busy_lanes == 0:
            return True
        decode_runs(huffman)
