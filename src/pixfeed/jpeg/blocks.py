"""Decode a rectangle of MCUs into sample planes, starting from the seek index."""

from typing import Annotated

import numpy as np

from pixfeed.jpeg.header import MOST_BLOCKS, Header
from pixfeed.jpeg.huffman import LANE_COEFFICIENTS, LANES, POSITIONS, RUN_BLOCKS, Huffman
from pixfeed.jpeg.idct import PLACES, could_overflow, inverse_dct
from pixfeed.jpeg.index import entry_count, read_entry
from pixfeed.jpeg.lanes import begin_run, decode_runs
from pixfeed.jpeg.stream import Stream
from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, cast, clear
from pixfeed.native.vector import splat

_MARGIN = 64  # spare bytes on each side of a plane's rows, for whole-vector reads


def coefficient_destinations() -> np.ndarray:
    """The content of `Huffman.destination`. Place 64 is the next block's DC, and later ones stay inside their block."""
    block, place = np.divmod(np.arange(POSITIONS), 128)
    own, following = (
        64 * np.maximum(block - 1, 0) + PLACES[np.minimum(place, 63)],
        64 * np.minimum(block, RUN_BLOCKS - 1),
    )
    destinations: np.ndarray = np.where(place == 64, following, own)
    return destinations


class Plane(Struct):
    """One component's samples, in a ring of rows."""

    data: Bytes  # where column 0 of the image would be
    pitch: int
    rows: int


class Cursor(Struct):
    """What a lane is working on: MCUs `column` to `end` of one row, of which `count` are in its current run."""

    row: int
    column: int
    end: int
    count: int
    predictors: Annotated[Ints, 3]


class Blocks(Struct):
    quant: Annotated[Pointer[np.int16], 3 * 64]
    planes: Annotated[Pointer[Plane], 3]
    block_offset: Annotated[Ints, MOST_BLOCKS]  # from the MCU's corner in the block's plane
    cursors: Annotated[Pointer[Cursor], LANES]
    first_column: int  # the MCU columns wanted
    end_column: int
    ring: int  # MCU rows that the planes hold
    record: Bytes
    starts: Buffer  # the bit address of each index entry
    samples: Buffer


@routine
def prepare_blocks(blocks: Blocks, huffman: Huffman, header: Header, stream: Stream, data: Bytes) -> int:
    """Get ready for the columns, ring and record set in `blocks`. False if there is no memory."""
    columns = blocks.end_column - blocks.first_column
    size = blocks.ring * header.mcu_blocks * 8 * (8 * columns + 2 * _MARGIN)
    if not (reserve(blocks.samples, size) and reserve(blocks.starts, 8 * entry_count(header))):
        return False
    free, block = blocks.samples.data, 0
    for number in range(header.component_count):
        component, plane = header.components[number], blocks.planes[number]
        plane.pitch, plane.rows = 8 * component.across * columns + 2 * _MARGIN, 8 * component.down * blocks.ring
        plane.data = free + (_MARGIN - 8 * component.across * blocks.first_column)
        free += plane.pitch * plane.rows
        for within in range(component.across * component.down):
            blocks.block_offset[block] = 8 * (within // component.across * plane.pitch + within % component.across)
            block += 1
        table = data + header.quant_at[component.quant_table]
        wide = table[0] >> 4
        for place in range(64):
            value = table[1 + 2 * place] << 8 | table[2 + 2 * place] if wide else table[1 + place]
            blocks.quant[64 * number + huffman.destination[128 + place]] = value
    starts, at = cast(blocks.starts.data, np.int64), stream.start
    for number in range(entry_count(header)):
        at += read_entry(blocks.record, number)[0]
        starts[number] = at
    return True


@routine
def _finish_run(blocks: Blocks, header: Header, cursor: Cursor, coefficients: Pointer[np.int16]) -> int:
    """Turn a run's coefficients into samples. False if they could overflow."""
    stride, count = 64 * header.mcu_blocks, cursor.count
    for mcu in range(count):
        for block in range(header.mcu_blocks):
            number, at = header.block_component[block], mcu * stride + 64 * block
            cursor.predictors[number] += coefficients[at]
            coefficients[at] = cursor.predictors[number]
    unwanted = min(max(blocks.first_column - cursor.column, 0), count)
    if unwanted:
        clear(coefficients, unwanted * stride)
    magnitudes, ring_row = splat(0, np.int16, 16), cursor.row % blocks.ring
    for block in range(header.mcu_blocks):
        number = header.block_component[block]
        component, pitch, quant = header.components[number], blocks.planes[number].pitch, blocks.quant + 64 * number
        step = 8 * component.across
        out = blocks.planes[number].data + (8 * component.down * ring_row * pitch + step * cursor.column)
        out += blocks.block_offset[block]
        for mcu in range(unwanted, count):
            magnitudes |= inverse_dct(coefficients + (mcu * stride + 64 * block), quant, out + mcu * step, pitch)
    cursor.column += count
    return not could_overflow(magnitudes)


@helper
def _seek(blocks: Blocks, header: Header, cursor: Cursor) -> int:
    number = cursor.row * header.index_columns + cursor.column // header.index_step
    _, cursor.predictors[0], cursor.predictors[1], cursor.predictors[2] = read_entry(blocks.record, number)
    return int(cast(blocks.starts.data, np.int64)[number])


@routine
def decode_blocks(blocks: Blocks, huffman: Huffman, header: Header, stream: Stream, row: int, end_row: int) -> int:
    """Decode these MCU rows into the planes. False if any coefficients could overflow."""
    task_length = RUN_BLOCKS // (header.index_step * header.mcu_blocks) * header.index_step
    column = first_column = blocks.first_column - blocks.first_column % header.index_step
    busy, interval = 0, header.restart_interval
    clear(huffman.coefficients, LANES * LANE_COEFFICIENTS)
    for number in range(LANES):
        huffman.lanes[number].task = -1
        begin_run(huffman.lanes[number], stream.start, 0)
    while True:
        for number in range(LANES):
            lane, cursor = huffman.lanes[number], blocks.cursors[number]
            if lane.position < lane.stop:
                continue
            at = lane.at
            if lane.task >= 0:
                if not _finish_run(blocks, header, cursor, huffman.coefficients + number * LANE_COEFFICIENTS):
                    return False
                if cursor.column == cursor.end:
                    lane.task, busy = -1, busy - 1
            if lane.task < 0 and row < end_row:
                lane.task, busy = 0, busy + 1
                cursor.row, cursor.column, cursor.end = row, column, min(column + task_length, blocks.end_column)
                at, column = _seek(blocks, header, cursor), cursor.end
                if column == blocks.end_column:
                    row, column = row + 1, first_column
            if lane.task < 0:
                begin_run(lane, stream.start, RUN_BLOCKS)
                continue
            cursor.count = cursor.end - cursor.column
            if interval:
                since_restart = (cursor.row * header.mcu_columns + cursor.column) % interval
                cursor.count = min(cursor.count, interval - since_restart)
                if since_restart == 0:
                    at = (at + 7) & -8
                    clear(cursor.predictors, 3)
            begin_run(lane, min(at, stream.end), cursor.count * header.mcu_blocks)  # safe even with a forged index
        if busy == 0:
            return True
        decode_runs(huffman)
