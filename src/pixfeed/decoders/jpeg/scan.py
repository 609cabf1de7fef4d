"""Walk a whole scan once, to check it and to make its seek index.

Restart intervals are independent, so they fill the lanes. Without them, the lanes start at a guess, a quarter of the
file apart. A Huffman stream entered at the wrong place soon falls into step with the right parse, and once both reach
the same bit at the end of an MCU they are identical from there on. Only that part of a guess is used.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.huffman import LANES, RUN_BLOCKS, Huffman
from pixfeed.decoders.jpeg.index import write_entry
from pixfeed.decoders.jpeg.lanes import begin_run, block_end, dc_difference, skip_runs
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, cast, clear, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, TRUNCATED
from pixfeed.system.buffer import Buffer, reserve


class Piece(Struct):
    """A stretch of the stream, and the blocks found in it."""

    at: int
    stop: int  # walking ends with the run that passes this bit
    ends: Ints  # per block: twice the bit address of its end, plus 1 if it ended badly
    count: int
    capacity: int


_PIECES = 64


class Scanner(Struct):
    pieces: Annotated[Pointer[Piece], _PIECES]
    predictors: Annotated[Ints, 4]
    ends: Buffer


@helper
def _set_piece(piece: Piece, at: int, stop: int, ends: Ints, capacity: int) -> None:
    piece.at, piece.stop, piece.ends, piece.count, piece.capacity = at, stop, ends, 0, capacity


@routine
def _walk(huffman: Huffman, header: Header, stream: Stream, pieces: Pointer[Piece], count: int) -> int:
    """Walk each piece for at least one run. Pieces must start within the stream and have room left."""
    run_blocks = RUN_BLOCKS - RUN_BLOCKS % header.mcu_blocks
    taken = finished = 0
    for number in range(LANES):
        huffman.lanes[number].task = -1
        begin_run(huffman.lanes[number], stream.start, 0)
    while True:
        for number in range(LANES):
            lane = huffman.lanes[number]
            if lane.position < lane.stop:
                continue
            if lane.task >= 0:
                piece, blocks = pieces[lane.task], lane.stop >> 7
                ends = piece.ends + piece.count
                for block in range(blocks):
                    end = block_end(huffman, number, block + 1)
                    ends[block] = 2 * end[0] + (end[1] >> 6 & 1)
                piece.at, piece.count = lane.at, piece.count + blocks
                if piece.at >= piece.stop or piece.count == piece.capacity:
                    lane.task, finished = -1, finished + 1
            if lane.task < 0 and taken < count:
                lane.task, taken = taken, taken + 1
            if lane.task >= 0:
                piece = pieces[lane.task]
                begin_run(lane, piece.at, min(run_blocks, piece.capacity - piece.count))
            else:
                begin_run(lane, stream.start, run_blocks)
        if finished == count:
            return 0
        skip_runs(huffman)


@routine
def _walk_intervals(scanner: Scanner, huffman: Huffman, header: Header, stream: Stream, total: int) -> int:
    size = header.restart_interval * header.mcu_blocks
    count = (total + size - 1) // size
    if stream.restart_count < count - 1:
        return TRUNCATED
    ends, restarts = cast(scanner.ends.data, np.int64), cast(stream.restarts.data, np.int64)
    status = DONE
    for first in range(0, count, _PIECES):
        taken = min(_PIECES, count - first)
        for number in range(first, first + taken):
            at = restarts[number - 1] if number else stream.start
            stop = restarts[number] if number < stream.restart_count else stream.end
            _set_piece(scanner.pieces[number - first], at, stop, ends + number * size, min(size, total - number * size))
        _walk(huffman, header, stream, scanner.pieces, taken)
        for number in range(taken):
            piece = scanner.pieces[number]
            if piece.count < piece.capacity or piece.at > piece.stop:
                return TRUNCATED
            if piece.stop - piece.at >= 8 and first + number < count - 1:
                status = FOREIGN
    return status


@routine
def _walk_guessing(scanner: Scanner, huffman: Huffman, header: Header, stream: Stream, total: int) -> int:
    ends, share = cast(scanner.ends.data, np.int64), (stream.end - stream.start) // LANES
    for number in range(LANES):
        at = stream.start + number * share
        _set_piece(scanner.pieces[number], at, at + share, ends + number * total, total)
    _walk(huffman, header, stream, scanner.pieces, LANES)
    known, number, seen = scanner.pieces[0], 1, 0  # `seen` blocks of guess `number` are already ruled out
    while known.count < total and known.at < stream.end:
        guess = scanner.pieces[min(number, LANES - 1)]
        while seen < guess.count and guess.ends[seen + header.mcu_blocks - 1] >> 1 < known.at:
            seen += header.mcu_blocks
        if number < LANES and seen == guess.count:
            number, seen = number + 1, 0
        elif number < LANES and guess.ends[seen + header.mcu_blocks - 1] >> 1 == known.at:
            seen += header.mcu_blocks
            taken = min(guess.count - seen, total - known.count)
            copy(ends + known.count, guess.ends + seen, taken)
            known.count += taken
            known.at, seen = ends[known.count - 1] >> 1, guess.count
        else:
            known.stop = known.at
            _walk(huffman, header, stream, scanner.pieces, 1)
    return DONE if known.count == total and known.at <= stream.end else TRUNCATED


@routine
def _write_entries(scanner: Scanner, huffman: Huffman, header: Header, stream: Stream, record: Bytes) -> int:
    """Add up the DC values along the known block ends. False if any block is irregular."""
    ends, dc, blocks = cast(scanner.ends.data, np.int64), scanner.predictors, header.mcu_blocks
    at = previous = stream.start
    entry = until_restart = irregular = 0
    clear(dc, 4)
    for _ in range(header.mcu_rows):
        until_entry = 0
        for _ in range(header.mcu_columns):
            if header.restart_interval and until_restart == 0:
                at, until_restart = (at + 7) & -8, header.restart_interval
                clear(dc, 4)
            if until_entry == 0:
                write_entry(record, entry, at - previous, dc[0], dc[1], dc[2])
                entry, previous, until_entry = entry + 1, at, header.index_step
            for block in range(blocks):
                difference, bad_code = dc_difference(huffman, at, block)
                component = header.block_component[block]
                level = dc[component] + difference
                dc[component] = level
                irregular |= bad_code | ends[block] & 1 | (level + 1024) >> 11
                at = ends[block] >> 1
            ends, until_restart, until_entry = ends + blocks, until_restart - 1, until_entry - 1
    return irregular == 0


@routine
def scan(scanner: Scanner, huffman: Huffman, header: Header, stream: Stream, record: Bytes) -> int:
    """Check every block, and write the entries of the seek index. Only DONE makes them valid."""
    total = header.mcu_rows * header.mcu_columns * header.mcu_blocks
    if 2 * total > stream.end - stream.start:  # no block is shorter than two bits
        return TRUNCATED
    if not reserve(scanner.ends, 8 * total * LANES):
        return NO_MEMORY
    if header.restart_interval:
        status = _walk_intervals(scanner, huffman, header, stream, total)
    else:
        status = _walk_guessing(scanner, huffman, header, stream, total)
    if status != DONE:
        return status
    if header.decodable and stream.regular and _write_entries(scanner, huffman, header, stream, record):
        return DONE
    return FOREIGN
