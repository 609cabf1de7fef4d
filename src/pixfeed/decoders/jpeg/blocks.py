"""Decode a rectangle of MCUs into sample planes, starting from the seek index."""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.huffman import LANE_COEFFICIENTS, LANES, POSITIONS, RUN_BLOCKS, Huffman
from pixfeed.decoders.jpeg.idct import PLACES, could_overflow, transform_columns, transform_rows
from pixfeed.decoders.jpeg.index import entry_count, read_entry
from pixfeed.decoders.jpeg.lanes import begin_run, decode_runs
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast, clear
from pixfeed.native.vector import splat
from pixfeed.system.buffer import Buffer, reserve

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
    ring_row: int
    column: int
    end: int
    count: int
    predictors: Annotated[Ints, 3]
    corners: Annotated[Ints, 3]  # the address of the run in each plane


class Blocks(Struct):
    quant: Annotated[Pointer[np.int16], 3 * 64]
    planes: Annotated[Pointer[Plane], 3]
    run_component: Annotated[Ints, RUN_BLOCKS]  # for each block of a run
    run_place: Annotated[Ints, RUN_BLOCKS]  # in its plane, from the run's corner
    cursors: Annotated[Pointer[Cursor], LANES]
    first_column: int  # the MCU columns wanted
    end_column: int
    ring: int  # MCU rows that the planes hold
    record: Bytes
    starts: Buffer  # the bit address of each index entry
    samples: Buffer


@helper
def quant_value(header: Header, component: int, data: Bytes, place: int) -> int:
    table = data + header.quant_at[header.components[component].quant_table]
    return int(table[1 + 2 * place] << 8 | table[2 + 2 * place] if table[0] >> 4 else table[1 + place])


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
            place = 8 * (within // component.across * plane.pitch + within % component.across)
            for later in range(block, RUN_BLOCKS, header.mcu_blocks):
                blocks.run_component[later], blocks.run_place[later] = number, place
                place += 8 * component.across
            block += 1
        for place in range(64):
            blocks.quant[64 * number + huffman.destination[128 + place]] = quant_value(header, number, data, place)
    starts, at = cast(blocks.starts.data, np.int64), stream.start
    for number in range(entry_count(header)):
        at += read_entry(blocks.record, number)[0]
        starts[number] = at
    return True


@routine
def _finish_run(blocks: Blocks, header: Header, cursor: Cursor, coefficients: Pointer[np.int16]) -> int:
    """Turn a run's coefficients into samples. False if they could overflow.

    Each stage has a loop of its own: the processor overlaps short iterations, and stalls on values just stored.
    """
    components, places, end = blocks.run_component, blocks.run_place, cursor.count * header.mcu_blocks
    predictors, quant, corners = cursor.predictors, blocks.quant, cursor.corners
    for block in range(end):
        level = predictors[components[block]] + coefficients[64 * block]
        predictors[components[block]] = coefficients[64 * block] = level
    first = min(max(blocks.first_column - cursor.column, 0) * header.mcu_blocks, end)
    if first:
        clear(coefficients, 64 * first)
    for number in range(header.component_count):
        component, plane = header.components[number], blocks.planes[number]
        corners[number] = address(plane.data) + 8 * (
            component.down * cursor.ring_row * plane.pitch + component.across * cursor.column
        )
    magnitudes = splat(0, np.int16, 16)
    for block in range(first, end):
        magnitudes |= transform_columns(coefficients + 64 * block, quant + 64 * components[block])
    for block in range(first, end):
        number = components[block]
        transform_rows(
            coefficients + 64 * block, cast(corners[number] + places[block], np.uint8), blocks.planes[number].pitch
        )
    cursor.column += cursor.count
    return not could_overflow(magnitudes)


@helper
def _seek(blocks: Blocks, header: Header, cursor: Cursor) -> int:
    number = cursor.row * header.index_columns + cursor.column // header.index_step
    _, cursor.predictors[0], cursor.predictors[1], cursor.predictors[2] = read_entry(blocks.record, number)
    return int(cast(blocks.starts.data, np.int64)[number])


@routine
def decode_blocks(blocks: Blocks, huffman: Huffman, header: Header, stream: Stream, row: int, end_row: int) -> int:
    """Decode these MCU rows into the planes. False if any coefficients could overflow."""
    task_length = max(RUN_BLOCKS // (header.index_step * header.mcu_blocks), 1) * header.index_step
    column = first_column = blocks.first_column - blocks.first_column % header.index_step
    busy, interval, ring_row = 0, header.restart_interval, row % blocks.ring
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
                cursor.ring_row = ring_row
                at, column = _seek(blocks, header, cursor), cursor.end
                if column == blocks.end_column:
                    row, column, ring_row = row + 1, first_column, (row + 1) % blocks.ring
            if lane.task < 0:
                begin_run(lane, stream.start, RUN_BLOCKS)
                continue
            cursor.count = min(cursor.end - cursor.column, RUN_BLOCKS // header.mcu_blocks)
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
