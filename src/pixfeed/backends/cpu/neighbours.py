"""Weights bytes along their rows without transposing, where neighbouring outputs' taps lie in a window of one shuffle.

That holds for images that shrink up to three or four times.
"""

import numpy as np

from pixfeed.backends.cpu.weights import Weights, whole_sums
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, cast, local_words
from pixfeed.native.vector import WINDOW, Vector, clamp, convert, dot_pairs, load, look_up, splat, store
from pixfeed.system.buffer import Buffer, reserve

_OUTPUTS, _SHARING = 16, WINDOW // 4  # at once, and in one window
# An entry has two taps of sixteen outputs: their places in windows, their weights' parts, and the windows' starts.
_PICKS, _LOW, _HIGH, _STARTS, _ENTRY = range(0, 5 * _OUTPUTS, _OUTPUTS)
_WIDENING = 0x80008000  # every second byte picks a zero
_ROWS_AHEAD = 12


@routine
def find_windows(memory: Buffer, table: Weights, group: int) -> int:
    """Put the filter in `memory` as entries. False if it does not fit them."""
    count, width, most, step = table.size * group, table.length * group, table.most, group * table.direction
    blocks, firsts, lasts, weights = (count + _OUTPUTS - 1) // _OUTPUTS, local_words(), local_words(), local_words()
    if width < WINDOW or most > 16 or not reserve(memory, blocks * (most // 2) * _ENTRY * 4):
        return False
    output = channel = 0
    for element in range(0, blocks * _OUTPUTS, _SHARING):
        for lane in range(_SHARING):
            firsts[lane], lasts[lane] = table.firsts[output] * group + channel, table.counts[output] - 1
            weights[lane] = output * table.pitch
            if element + lane + 1 < count:  # those past the end repeat the last
                output, channel = (output, channel + 1) if channel + 1 < group else (output + 1, 0)
        for tap in range(0, most, 2):
            entry = cast(memory.data, np.int32) + (element // _OUTPUTS * most + tap) // 2 * _ENTRY
            start, out = width - WINDOW, entry + element % _OUTPUTS
            for lane in range(_SHARING):
                start = min(start, firsts[lane] + min(tap + (step < 0), lasts[lane]) * step)
            entry[_STARTS + element % _OUTPUTS // _SHARING] = start
            for lane in range(_SHARING):
                first, pair = firsts[lane] - start, table.weights + (weights[lane] + tap)
                one, other = first + min(tap, lasts[lane]) * step, first + min(tap + 1, lasts[lane]) * step
                if one | other >= WINDOW:
                    return False
                out[_PICKS + lane] = one | other << 16 | _WIDENING
                out[_LOW + lane], out[_HIGH + lane] = pair[0], pair[1]
    return True


@helper
def _added(low: Vector, high: Vector, row: Bytes, entry: Pointer[np.int32]) -> tuple[Vector, Vector]:
    parts = cast(entry, np.int16)
    taps = look_up(row, entry + _STARTS, load(parts + 2 * _PICKS, 32))
    return low + dot_pairs(taps, load(parts + 2 * _LOW, 32)), high + dot_pairs(taps, load(parts + 2 * _HIGH, 32))


@helper
def _put(out: Bytes, low: Vector, high: Vector) -> None:
    store(out, convert(clamp(whole_sums(low, high), 0, 255), np.uint8))


@routine
def sum_neighbours(
    out: Bytes,
    out_pitch: int,
    rows: Bytes,
    pitch: int,
    height: int,
    count: int,
    most: int,
    entries: Bytes,
    following: Bytes,
) -> int:
    """Write `count` elements of each row, and on to a whole vector. The next call will read from `following`."""
    for top in range(0, height, 4):
        y1, y2, y3 = min(top + 1, height - 1), min(top + 2, height - 1), min(top + 3, height - 1)
        entry, later = cast(entries, np.int32), top + _ROWS_AHEAD
        ahead = rows + later * pitch if later < height else following + ((later - height) & -4) * pitch
        for x in range(0, count, _OUTPUTS):
            low0 = high0 = low1 = high1 = low2 = high2 = low3 = high3 = splat(0, np.int32, 16)
            for row in range(4):
                prefetch(ahead + (row * pitch + entry[_STARTS] + WINDOW * (x > 0)))
            for _ in range(0, most, 2):
                low0, high0 = _added(low0, high0, rows + top * pitch, entry)
                low1, high1 = _added(low1, high1, rows + y1 * pitch, entry)
                low2, high2 = _added(low2, high2, rows + y2 * pitch, entry)
                low3, high3 = _added(low3, high3, rows + y3 * pitch, entry)
                entry += _ENTRY
            _put(out + (top * out_pitch + x), low0, high0)
            _put(out + (y1 * out_pitch + x), low1, high1)
            _put(out + (y2 * out_pitch + x), low2, high2)
            _put(out + (y3 * out_pitch + x), low3, high3)
    return 0
