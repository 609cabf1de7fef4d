"""The pass across of a uint8 resize, without transposing, on processors that can shuffle bytes by a table.

One shuffle picks any bytes out of a *window* of `WINDOW` neighbouring ones (16 with AVX2, 64 with AVX-512). So if the
taps of several neighbouring outputs lie in one window, a load and a shuffle fetch two taps for each of them. That holds
for images that shrink up to three or four times. `find_windows` works out the windows and picks once, and
`sum_neighbours` applies them to every row. `weights.py` explains taps, and the low and high parts of weights.
"""

import numpy as np

from pixfeed.backends.cpu.weights import Weights, join_sums
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, cast, local_words
from pixfeed.native.vector import (
    REGISTER_BYTES,
    WINDOW,
    Vector,
    dot_pairs,
    fenced,
    load,
    look_up,
    pack,
    reinterpret,
    shuffler,
    splat,
    store,
)
from pixfeed.system.buffer import Buffer, reserve

_OUTPUTS = REGISTER_BYTES // 4  # elements of a row that are made at once
_TAPS = 2 * _OUTPUTS  # that are weighed at once
_OUTPUTS_PER_WINDOW = WINDOW // 4  # each takes two taps, which are widened to two bytes
_MOST_TAPS = 16
_ROWS_AHEAD = 12  # how far it prefetches

# An entry describes two taps of `_OUTPUTS` outputs. It has four sections of as many int32, which start here:
_PICKS = 0  # the taps' places in their windows, as two int16
_LOW_PARTS = _OUTPUTS  # the low parts of their weights, likewise
_HIGH_PARTS = 2 * _OUTPUTS
_STARTS = 3 * _OUTPUTS  # where in the row each window starts
_ENTRY_SIZE = 4 * _OUTPUTS

_ZERO_HIGH_BYTES = 0x80008000  # a pick with its top bit set gives zero, which widens the byte before it

# Once four rows are packed together, each part of the vector has an int32 of each row.
_by_row = shuffler(np.arange(_OUTPUTS).reshape(-1, 4).T.ravel().tolist())
_row0, _row1, _row2, _row3 = (shuffler(row) for row in np.arange(_OUTPUTS).reshape(4, -1).tolist())


@routine
def find_windows(memory: Buffer, table: Weights, group: int) -> int:
    """Write `table` to `memory` as entries, for rows with `group` elements to a pixel.

    Returns false if some taps do not fit a window. The caller must then resize in another way.
    """
    out_width = table.size * group
    in_width = table.length * group
    most = table.most
    tap_step = group * table.direction
    vector_count = (out_width + _OUTPUTS - 1) // _OUTPUTS
    firsts = local_words()  # for each output of a window: the element of its first tap,
    last_taps = local_words()  # the number of its last tap,
    weight_starts = local_words()  # and where its weights are
    if in_width < WINDOW or most > _MOST_TAPS or not reserve(memory, vector_count * (most // 2) * _ENTRY_SIZE * 4):
        return False

    pixel = 0
    channel = 0
    for element in range(0, vector_count * _OUTPUTS, _OUTPUTS_PER_WINDOW):
        if element == (vector_count - 1) * _OUTPUTS:  # the last vector overlaps its neighbour
            pixel, channel = divmod(max(out_width - _OUTPUTS, 0), group)
        for lane in range(_OUTPUTS_PER_WINDOW):
            last_tap = table.counts[pixel] - 1
            firsts[lane] = table.firsts[pixel] * group + channel
            last_taps[lane] = last_tap
            weight_starts[lane] = pixel * table.pitch
            if pixel * group + channel + 1 < out_width:  # those past the end of a short row repeat the last
                channel += 1
                if channel >= group:
                    pixel += 1
                    channel = 0

        for tap in range(0, most, 2):
            entry_number = ((element // _OUTPUTS) * most + tap) // 2
            entry = cast(memory.data, np.int32) + entry_number * _ENTRY_SIZE
            out = entry + element % _OUTPUTS

            # The window starts at the leftmost of its taps, or sooner if it would pass the end of the row.
            start = in_width - WINDOW
            left_tap = tap + 1 if tap_step < 0 else tap
            for lane in range(_OUTPUTS_PER_WINDOW):
                start = min(start, firsts[lane] + min(left_tap, last_taps[lane]) * tap_step)
            entry[_STARTS + (element % _OUTPUTS) // _OUTPUTS_PER_WINDOW] = start

            for lane in range(_OUTPUTS_PER_WINDOW):
                first = firsts[lane] - start
                pair = table.weights + (weight_starts[lane] + tap)
                first_pick = first + min(tap, last_taps[lane]) * tap_step
                second_pick = first + min(tap + 1, last_taps[lane]) * tap_step
                if (first_pick | second_pick) >= WINDOW:  # either of them, since WINDOW is a power of two
                    return False
                out[_PICKS + lane] = first_pick | (second_pick << 16) | _ZERO_HIGH_BYTES
                low_parts = pair[0]
                high_parts = pair[1]
                out[_LOW_PARTS + lane] = low_parts
                out[_HIGH_PARTS + lane] = high_parts
    return True


@helper
def _weigh_taps(row: Bytes, entry: Pointer[np.int32], short_bits: int) -> tuple[Vector, Vector]:
    """An entry's taps of one row, summed by their weights' low parts and by their high parts."""
    as_int16 = cast(entry, np.int16)
    taps = look_up(row, entry + _STARTS, load(as_int16 + 2 * _PICKS, _TAPS))
    low = splat(0, np.int32, _OUTPUTS) if short_bits else dot_pairs(taps, load(as_int16 + 2 * _LOW_PARTS, _TAPS))
    return low, dot_pairs(taps, load(as_int16 + 2 * _HIGH_PARTS, _TAPS))


@helper
def _add_taps(
    low: Vector, high: Vector, row: Bytes, entry: Pointer[np.int32], short_bits: int
) -> tuple[Vector, Vector]:
    more_low, more_high = _weigh_taps(row, entry, short_bits)
    return low + more_low, high + more_high


@helper
def _sum_four_rows(rows: tuple[Bytes, ...], entry: Pointer[np.int32], most: int, short_bits: int) -> Vector:
    """A vector's outputs of four rows, one row after another. They are spelled out so that they stay in registers."""
    low0, high0 = _weigh_taps(rows[0], entry, short_bits)
    low1, high1 = _weigh_taps(rows[1], entry, short_bits)
    low2, high2 = _weigh_taps(rows[2], entry, short_bits)
    low3, high3 = _weigh_taps(rows[3], entry, short_bits)
    for _ in range(2, most, 2):
        entry += _ENTRY_SIZE
        low0, high0 = _add_taps(low0, high0, rows[0], entry, short_bits)
        low1, high1 = _add_taps(low1, high1, rows[1], entry, short_bits)
        low2, high2 = _add_taps(low2, high2, rows[2], entry, short_bits)
        low3, high3 = _add_taps(low3, high3, rows[3], entry, short_bits)
    upper = pack(join_sums(low0, high0, short_bits), join_sums(low1, high1, short_bits))
    lower = pack(join_sums(low2, high2, short_bits), join_sums(low3, high3, short_bits))
    return fenced(_by_row(reinterpret(pack(upper, lower), np.int32)))


@helper
def _resize_four_rows(
    outs: tuple[Bytes, ...],
    rows: tuple[Bytes, ...],
    out_width: int,
    entry: Pointer[np.int32],
    most: int,
    short_bits: int,
    fetch_rows: Bytes,
    pitch: int,
) -> None:
    """Meanwhile it prefetches four rows from `fetch_rows` on, of which two pairs take turns."""
    turn = 0
    last = max(out_width - _OUTPUTS, 0)
    for start in range(0, out_width, _OUTPUTS):
        x = min(start, last)
        prefetch(fetch_rows + (turn + entry[_STARTS]))
        prefetch(fetch_rows + (turn + entry[_STARTS] + pitch))
        turn ^= 2 * pitch
        results = _sum_four_rows(rows, entry, most, short_bits)
        store(outs[0] + x, _row0(results))
        store(outs[1] + x, _row1(results))
        store(outs[2] + x, _row2(results))
        store(outs[3] + x, _row3(results))
        entry += (most >> 1) * _ENTRY_SIZE


@helper
def _four_rows(first: Bytes, pitch: int, top: int, height: int) -> tuple[Bytes, ...]:
    """Where the rows from `top` on start. The last row stands in for any that are missing."""
    row = first + top * pitch
    left = height - 1 - top
    return row, row + min(1, left) * pitch, row + min(2, left) * pitch, row + min(3, left) * pitch


@routine
def sum_neighbours(
    out: Bytes,
    out_pitch: int,
    rows: Bytes,
    pitch: int,
    height: int,
    out_width: int,
    most: int,
    short_bits: int,
    entries: Bytes,
    next_rows: Bytes,
) -> int:
    """Resize `height` rows by the entries from `find_windows`, to `out_width` elements or at least a vector.

    `most` and `short_bits` are as in `Weights`. `next_rows` is where the next call will start reading, for prefetching.
    """
    entry = cast(entries, np.int32)
    for top in range(0, height, 4):
        outs = _four_rows(out, out_pitch, top, height)
        sources = _four_rows(rows, pitch, top, height)
        fetch_y = top + _ROWS_AHEAD
        fetch_rows = rows + fetch_y * pitch if fetch_y < height else next_rows + ((fetch_y - height) & -4) * pitch
        # The usual cases are each compiled with their constants.
        if short_bits:
            _resize_four_rows(outs, sources, out_width, entry, most, short_bits, fetch_rows, pitch)
        elif most == 4:
            _resize_four_rows(outs, sources, out_width, entry, 4, 0, fetch_rows, pitch)
        else:
            _resize_four_rows(outs, sources, out_width, entry, most, 0, fetch_rows, pitch)
    return 0
