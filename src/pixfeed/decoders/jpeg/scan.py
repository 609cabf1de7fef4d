"""Walk a whole scan once, to check it and to make its seek index.

Walking finds where every block ends, without storing coefficients. It needs independent *pieces* of the stream to fill
the four lanes. Restart intervals are such pieces. Without them, each lane starts at a *guess*, a quarter of the stream
after the one before. A Huffman stream that is entered at the wrong place soon falls into step with the right parse, and
once both reach the same bit at the end of an MCU they are identical from there on. Only that part of a guess is used.

With the blocks' ends known, a second pass reads only the DC symbol at the start of each, and writes the index.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.decoders.jpeg.huffman import LANE_ENDS, LANES, PLACE_BITS, RUN_BLOCKS, Huffman
from pixfeed.decoders.jpeg.index import DC_BITS, DC_OFFSET, write_entry
from pixfeed.decoders.jpeg.lanes import IDLE, begin_run, block_ends, dc_difference, skip_runs
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, cast, clear, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, TRUNCATED
from pixfeed.system.buffer import Buffer, reserve

_MOST_PIECES = 64  # restart intervals that are walked in one go


class Piece(Struct):
    """A stretch of the stream, and the blocks found in it so far."""

    bit_address: int  # how far it has been walked
    stop: int  # walking ends with the run that passes this bit address
    ends: Ints  # for each block: twice the bit address of its end, plus 1 if it ended badly
    count: int  # of blocks found
    capacity: int  # walking also ends with this many


class Scanner(Struct):
    """The working memory of `scan`."""

    pieces: Annotated[Pointer[Piece], _MOST_PIECES]
    predictors: Annotated[Ints, 4]
    ends: Buffer  # of all the blocks in the file, as in a `Piece`; and after them, those that the guesses found


@helper
def _begin_piece(piece: Piece, bit_address: int, stop: int, ends: Ints, capacity: int) -> None:
    piece.bit_address = bit_address
    piece.stop = stop
    piece.ends = ends
    piece.count = 0
    piece.capacity = capacity


@routine
def _walk(huffman: Huffman, header: JpegHeader, stream: Stream, pieces: Pointer[Piece], piece_count: int) -> int:
    """Walk each piece to its stop or its capacity, and for at least one run. A lane's task is its piece's number.

    Every piece must start within the stream, and must not be full.
    """
    run_blocks = RUN_BLOCKS - RUN_BLOCKS % header.mcu_blocks  # whole MCUs
    started = 0
    finished = 0
    for number in range(LANES):
        huffman.lanes[number].task = IDLE
        begin_run(huffman.lanes[number], stream.start, 0)
    while True:
        for number in range(LANES):
            lane = huffman.lanes[number]
            if lane.position < lane.stop:
                continue
            noted = block_ends(huffman, number)

            # Add the run that has ended to its piece.
            if lane.task >= 0:
                piece = pieces[lane.task]
                block_count = lane.stop >> PLACE_BITS
                ends = piece.ends + piece.count
                for block in range(block_count):
                    good_end = noted[2 * block + 2]
                    bad_end = noted[2 * block + 3]
                    ends[block] = 2 * bad_end + 1 if bad_end else 2 * good_end
                piece.count += block_count
                piece.bit_address = lane.bit_address
                if piece.bit_address >= piece.stop or piece.count == piece.capacity:
                    lane.task = IDLE
                    finished += 1

            # Begin the lane's next run.
            if lane.task < 0 and started < piece_count:
                lane.task = started
                started += 1
            if lane.task >= 0:
                piece = pieces[lane.task]
                clear(noted, 2 * LANE_ENDS)
                begin_run(lane, piece.bit_address, min(run_blocks, piece.capacity - piece.count))
            else:
                begin_run(lane, stream.start, run_blocks)
        if finished == piece_count:
            return 0
        skip_runs(huffman)


@routine
def _walk_intervals(scanner: Scanner, huffman: Huffman, header: JpegHeader, stream: Stream, total_blocks: int) -> int:
    """Find the blocks' ends in a file with restart markers, each interval as a piece. Returns a status."""
    interval_blocks = header.restart_interval * header.mcu_blocks
    interval_count = (total_blocks + interval_blocks - 1) // interval_blocks
    if stream.restart_count < interval_count - 1:
        return TRUNCATED
    ends = cast(scanner.ends.data, np.int64)
    restarts = cast(stream.restarts.data, np.int64)
    status = DONE
    for first in range(0, interval_count, _MOST_PIECES):
        piece_count = min(_MOST_PIECES, interval_count - first)
        for interval in range(first, first + piece_count):
            start = restarts[interval - 1] if interval else stream.start
            stop = restarts[interval] if interval < stream.restart_count else stream.end
            first_block = interval * interval_blocks
            capacity = min(interval_blocks, total_blocks - first_block)
            _begin_piece(scanner.pieces[interval - first], start, stop, ends + first_block, capacity)
        _walk(huffman, header, stream, scanner.pieces, piece_count)
        for number in range(piece_count):
            piece = scanner.pieces[number]
            if piece.count < piece.capacity or piece.bit_address > piece.stop:
                return TRUNCATED
            if piece.stop - piece.bit_address >= 8 and first + number < interval_count - 1:
                status = FOREIGN  # there are stray bytes before a marker
    return status


@routine
def _walk_guessing(scanner: Scanner, huffman: Huffman, header: JpegHeader, stream: Stream, total_blocks: int) -> int:
    """Find the blocks' ends in a file without restart markers. Returns a status."""
    ends = cast(scanner.ends.data, np.int64)
    piece_bits = (stream.end - stream.start) // LANES
    for number in range(LANES):
        start = stream.start + number * piece_bits
        _begin_piece(scanner.pieces[number], start, start + piece_bits, ends + number * total_blocks, total_blocks)
    _walk(huffman, header, stream, scanner.pieces, LANES)

    # The first piece started at the right place. Extend it until it meets each guess, and then by that guess.
    known = scanner.pieces[0]
    number = 1  # of the guess to meet next
    passed = 0  # blocks of that guess that are already ruled out
    while known.count < total_blocks and known.bit_address < stream.end:
        guess = scanner.pieces[min(number, LANES - 1)]
        while passed < guess.count and (guess.ends[passed + header.mcu_blocks - 1] >> 1) < known.bit_address:
            passed += header.mcu_blocks
        if number < LANES and passed == guess.count:  # nothing is left of this guess
            number += 1
            passed = 0
        elif number < LANES and (guess.ends[passed + header.mcu_blocks - 1] >> 1) == known.bit_address:  # they meet
            passed += header.mcu_blocks
            adopted = min(guess.count - passed, total_blocks - known.count)
            copy(ends + known.count, guess.ends + passed, adopted)
            known.count += adopted
            passed = guess.count
            known.bit_address = ends[known.count - 1] >> 1
        else:  # walk one more run
            known.stop = known.bit_address
            _walk(huffman, header, stream, scanner.pieces, 1)
    return DONE if known.count == total_blocks and known.bit_address <= stream.end else TRUNCATED


@routine
def _write_entries(scanner: Scanner, huffman: Huffman, header: JpegHeader, stream: Stream, record: Bytes) -> int:
    """Add up the DC values along the known block ends, and write the index. Returns false if a block is irregular."""
    ends = cast(scanner.ends.data, np.int64)
    predictors = scanner.predictors
    mcu_blocks = header.mcu_blocks
    bit_address = last_entry_address = stream.start
    entry = 0
    until_restart = 0  # in MCUs
    irregular = 0  # any bit that is set means a fault; one test at the end is quicker than one for each block
    clear(predictors, 4)
    for _ in range(header.mcu_rows):
        until_entry = 0
        for _ in range(header.mcu_columns):
            if header.restart_interval and until_restart == 0:
                bit_address = (bit_address + 7) & -8
                until_restart = header.restart_interval
                clear(predictors, 4)
            if until_entry == 0:
                distance = bit_address - last_entry_address
                write_entry(record, entry, distance, predictors[0], predictors[1], predictors[2])
                entry += 1
                last_entry_address = bit_address
                until_entry = header.index_step
            for block in range(mcu_blocks):
                difference, has_bad_code = dc_difference(huffman, bit_address, block)
                component = header.block_component[block]
                dc = predictors[component] + difference
                predictors[component] = dc
                ended_badly = ends[block] & 1
                is_out_of_range = (dc + DC_OFFSET) >> DC_BITS
                irregular |= has_bad_code | ended_badly | is_out_of_range
                bit_address = ends[block] >> 1
            ends += mcu_blocks
            until_restart -= 1
            until_entry -= 1
    return irregular == 0


@routine
def scan(scanner: Scanner, huffman: Huffman, header: JpegHeader, stream: Stream, record: Bytes) -> int:
    """Check every block, and write the entries of the seek index to `record`. Only the status DONE makes them valid."""
    total_blocks = header.mcu_rows * header.mcu_columns * header.mcu_blocks
    if 2 * total_blocks > stream.end - stream.start:  # no block is shorter than two bits
        return TRUNCATED
    if not reserve(scanner.ends, 8 * total_blocks * LANES):
        return NO_MEMORY
    if header.restart_interval:
        status = _walk_intervals(scanner, huffman, header, stream, total_blocks)
    else:
        status = _walk_guessing(scanner, huffman, header, stream, total_blocks)
    if status != DONE:
        return status
    if header.decodable and stream.is_regular and _write_entries(scanner, huffman, header, stream, record):
        return DONE
    return FOREIGN
