"""The inner loop: Huffman-decode four independent runs of blocks at once.

Within one stream, each look-up must wait for the one before, which leaves most of the core idle. Four interleaved
streams keep it busy. This is most of a JPEG's cost, so the loop has no branch that depends on the data, but for very
long codes and the end of a run. `huffman.py` explains entries, positions and runs.
"""

from typing import TypeAlias

import numpy as np

from pixfeed.decoders.jpeg.huffman import (
    BLOCK_END,
    BLOCK_POSITIONS,
    LANE_COEFFICIENTS,
    LANE_ENDS,
    PEEK,
    PLACE_BITS,
    REST,
    REST_MASK,
    SUBTABLES,
    Huffman,
    Lane,
    bias_of,
    bits_of,
    leading_of,
    leading_zeros_of,
    mask_of,
    places_of,
)
from pixfeed.native.bits import load_big_endian, rarely, shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, cast

IDLE = -1  # the `task` of a lane that has none; it decodes the start of the stream, and its output is ignored

# A lane's bit address and position; the stream's next bits, from the top of a word down; and the entry for those.
Progress: TypeAlias = tuple[int, int, int, int]


@helper
def begin_run(lane: Lane, bit_address: int, block_count: int) -> None:
    """Start a lane on the first block of an MCU. `bit_address` must lie within the stream."""
    lane.bit_address = bit_address
    lane.position = BLOCK_END  # as if a block 0 had just ended
    lane.stop = BLOCK_POSITIONS * block_count + BLOCK_END


@helper
def _look_up(huffman: Huffman, bit_address: int, position: int) -> Progress:
    word = load_big_endian(cast(shift_down(bit_address, 3), np.uint8)) << (bit_address & 7)
    table = huffman.entries + huffman.table_after[position]
    entry = table[shift_down(word, 64 - PEEK)]
    if rarely(bits_of(entry) == 0):
        subtable = SUBTABLES + (bias_of(entry) << REST)
        entry = huffman.entries[subtable + (shift_down(word, 64 - PEEK - REST) & REST_MASK)]
    return bit_address, position, word, entry


@helper
def _last_value(word: int, entry: int) -> int:
    """The value of an entry's last symbol, in the low 16 bits."""
    # A shift counts modulo 64, so `-entry` is as good as `64 - bits_of(entry)`, and saves an instruction.
    return int(shift_down(word, -entry) + bias_of(entry))


@helper
def dc_difference(huffman: Huffman, bit_address: int, block: int) -> tuple[int, int]:
    """The DC difference that starts an MCU's block (from 0), and whether its code is irregular."""
    _, _, word, entry = _look_up(huffman, bit_address, BLOCK_POSITIONS * block + BLOCK_END)
    value = _last_value(word, entry)
    signed_value = (value & 0x7FFF) - (value & 0x8000)
    return signed_value, leading_of(entry)


@helper
def block_ends(huffman: Huffman, lane: int) -> Ints:
    """The bit addresses that `skip_runs` notes, two for each block (from 1). They must be cleared before a run.

    The first is where the block ends. If it ends badly, at a place above 63, the second is that instead of 0.
    """
    return huffman.block_ends + 2 * lane * LANE_ENDS


@helper
def _take_entry(huffman: Huffman, lane: int, progress: Progress, is_decoding: bool) -> Progress:
    """Move one lane on by its entry, and look up the next.

    That look-up has the other lanes' turns to finish in. If the work that needs it came straight after it, that would
    fill the processor's queues with waiting instructions. At the end of a run it is wasted, but stays in the buffers.
    """
    bit_address, position, word, entry = progress
    bit_address += bits_of(entry)
    next_position = (position | mask_of(entry)) + places_of(entry)
    if is_decoding:
        # Every entry is stored as a pair, to save a branch. For a lone symbol, the first store puts a zero where a
        # zero belongs, or where the second store will overwrite it.
        coefficients = huffman.coefficients + lane * LANE_COEFFICIENTS
        leading_index = huffman.destination[position + 1 + leading_zeros_of(entry)]
        last_index = huffman.destination[next_position]
        coefficients[leading_index] = leading_of(entry)
        coefficients[last_index] = _last_value(word, entry)
    else:
        # Every entry is noted as its block's end, also to save a branch. The last one stands.
        block_ends(huffman, lane)[next_position >> (PLACE_BITS - 1)] = bit_address
    return _look_up(huffman, bit_address, next_position)


@helper
def _is_running(lane: Lane, progress: Progress) -> bool:
    _, position, _, _ = progress
    return position < lane.stop


@helper
def _pause(lane: Lane, progress: Progress) -> None:
    lane.bit_address, lane.position, _, _ = progress


@helper
def _advance_lanes(huffman: Huffman, is_decoding: bool) -> int:
    """Take entries until a lane ends its run. The lanes are spelled out so that their state stays in registers."""
    lane0 = huffman.lanes[0]
    lane1 = huffman.lanes[1]
    lane2 = huffman.lanes[2]
    lane3 = huffman.lanes[3]
    at0 = _look_up(huffman, lane0.bit_address, lane0.position)
    at1 = _look_up(huffman, lane1.bit_address, lane1.position)
    at2 = _look_up(huffman, lane2.bit_address, lane2.position)
    at3 = _look_up(huffman, lane3.bit_address, lane3.position)

    while _is_running(lane0, at0) and _is_running(lane1, at1) and _is_running(lane2, at2) and _is_running(lane3, at3):
        at0 = _take_entry(huffman, 0, at0, is_decoding)
        at1 = _take_entry(huffman, 1, at1, is_decoding)
        at2 = _take_entry(huffman, 2, at2, is_decoding)
        at3 = _take_entry(huffman, 3, at3, is_decoding)

    _pause(lane0, at0)
    _pause(lane1, at1)
    _pause(lane2, at2)
    _pause(lane3, at3)
    return 0


@routine
def decode_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, storing coefficients in `huffman.coefficients`."""
    return _advance_lanes(huffman, True)


@routine
def skip_runs(huffman: Huffman) -> int:
    """Advance all lanes until one ends its run, noting only where blocks end, in `huffman.block_ends`."""
    return _advance_lanes(huffman, False)
