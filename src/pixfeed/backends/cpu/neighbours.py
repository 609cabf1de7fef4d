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
from pixfeed.native.vector import WINDOW, Vector, clamp, convert, dot_pairs, load, look_up, splat, store
from pixfeed.system.buffer import Buffer, reserve

_OUTPUTS = 16  # elements that are made at once
_OUTPUTS_PER_WINDOW = WINDOW // 4  # each takes two taps, which are widened to two bytes
_MOST_TAPS = 16
_ROWS_AHEAD = 12  # how far it prefetches

# An entry describes two taps of sixteen outputs. It has four sections of sixteen int32, which start here:
_PICKS = 0  # the taps' places in their windows, as two int16
_LOW_PARTS = _OUTPUTS  # the low parts of their weights, likewise
_HIGH_PARTS = 2 * _OUTPUTS
_STARTS = 3 * _OUTPUTS  # where in the row each window starts
_ENTRY_SIZE = 4 * _OUTPUTS

_ZERO_HIGH_BYTES = 0x80008000  # a pick with its top bit set gives zero, which widens the byte before it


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
        for lane in range(_OUTPUTS_PER_WINDOW):
            last_tap = table.counts[pixel] - 1
            firsts[lane] = table.firsts[pixel] * group + channel
            last_taps[lane] = last_tap
            weight_starts[lane] = pixel * table.pitch
            if element + lane + 1 < out_width:  # those past the end repeat the last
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
def _add_taps(low: Vector, high: Vector, row: Bytes, entry: Pointer[np.int32]) -> tuple[Vector, Vector]:
    """The sums by the weights' low and high parts, with an entry's taps of one row added."""
    as_int16 = cast(entry, np.int16)
    taps = look_up(row, entry + _STARTS, load(as_int16 + 2 * _PICKS, 32))
    new_low = low + dot_pairs(taps, load(as_int16 + 2 * _LOW_PARTS, 32))
    new_high = high + dot_pairs(taps, load(as_int16 + 2 * _HIGH_PARTS, 32))
    return new_low, new_high


@helper
def _store_sums(out: Bytes, low: Vector, high: Vector) -> None:
    store(out, convert(clamp(join_sums(low, high), 0, 255), np.uint8))


@routine
def sum_neighbours(
    out: Bytes,
    out_pitch: int,
    rows: Bytes,
    pitch: int,
    height: int,
    out_width: int,
    most: int,
    entries: Bytes,
    next_rows: Bytes,
) -> int:
    """Resize `height` rows by the entries from `find_windows`, to `out_width` elements rounded up to a whole vector.

    `most` is that of the `Weights`. `next_rows` is where the next call will start reading, for prefetching.
    """
    # Four rows share each entry. They are spelled out so that their sums stay in registers.
    for y0 in range(0, height, 4):
        y1 = min(y0 + 1, height - 1)
        y2 = min(y0 + 2, height - 1)
        y3 = min(y0 + 3, height - 1)
        entry = cast(entries, np.int32)
        fetch_y = y0 + _ROWS_AHEAD
        fetch_rows = rows + fetch_y * pitch if fetch_y < height else next_rows + ((fetch_y - height) & -4) * pitch
        for x in range(0, out_width, _OUTPUTS):
            low0 = low1 = low2 = low3 = splat(0, np.int32, _OUTPUTS)
            high0 = high1 = high2 = high3 = low0
            for row in range(4):
                prefetch(fetch_rows + (row * pitch + entry[_STARTS] + (WINDOW if x > 0 else 0)))
            for _ in range(0, most, 2):
                low0, high0 = _add_taps(low0, high0, rows + y0 * pitch, entry)
                low1, high1 = _add_taps(low1, high1, rows + y1 * pitch, entry)
                low2, high2 = _add_taps(low2, high2, rows + y2 * pitch, entry)
                low3, high3 = _add_taps(low3, high3, rows + y3 * pitch, entry)
                entry += _ENTRY_SIZE
            _store_sums(out + (y0 * out_pitch + x), low0, high0)
            _store_sums(out + (y1 * out_pitch + x), low1, high1)
            _store_sums(out + (y2 * out_pitch + x), low2, high2)
            _store_sums(out + (y3 * out_pitch + x), low3, high3)
    return 0
