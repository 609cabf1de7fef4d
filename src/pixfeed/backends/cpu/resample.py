"""RESAMPLE: one axis and then the other, rounding in between, as Pillow does. For uint8 the arithmetic is Pillow's.

Summing rows vectorises and summing neighbours does not, so the pass across works on transposed strips, unless
`neighbours.py` can do it.
"""

import numpy as np

from pixfeed.backends.cpu.neighbours import find_windows, sum_neighbours
from pixfeed.backends.cpu.scratch import Scratch, plane_count
from pixfeed.backends.cpu.weights import Weights, build_filter, filter_bytes, whole_sums
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, address, cast, copy, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    HAS_LOOK_UP,
    Vector,
    clamp,
    convert,
    dot_pairs,
    halves,
    joined,
    load,
    pack,
    splat,
    store,
    widen,
    zip_high,
    zip_low,
)
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

STRIP = 32  # elements summed at once; the target's rows must have room for a whole number of them
_ROWS_AHEAD = 16


@helper
def whole_strips(count: int) -> int:
    return (count + STRIP - 1) & -STRIP


@helper
def goes_down_first(operation: Operation) -> bool:
    """Pillow's rule."""
    return operation.y.length - operation.y.scaled > max(2 * (operation.x.length - operation.x.scaled), 0)


@helper
def _pair(row: Bytes, pitch: int, weights: Pointer[np.int32], tap: int, last: int) -> tuple[Vector, ...]:
    """Two rows' products with the low and the high parts of their weights: 16-bit multiplies are twice as quick."""
    a, b = load(row + min(tap, last) * pitch, STRIP), load(row + min(tap + 1, last) * pitch, STRIP)
    (p0, p1), low, high = widen(joined(zip_low(a, b), zip_high(a, b))), weights[tap], weights[tap + 1]
    return dot_pairs(p0, low), dot_pairs(p1, low), dot_pairs(p0, high), dot_pairs(p1, high)


@helper
def weighted_sum(
    out: Pointer[Sample], row: Pointer[Sample], pitch: int, weights: Pointer[np.int32], count: int, most: int
) -> None:
    """One strip of the sum of `count` rows. Up to `most`, which is the same from call to call, weights are zero."""
    if itemsize(out) == 1:
        rows = cast(row, np.uint8)
        l0, l1, h0, h1 = _pair(rows, pitch, weights, 0, count - 1)
        if most > 2:
            a, b, c, d = _pair(rows, pitch, weights, 2, count - 1)
            l0, l1, h0, h1 = l0 + a, l1 + b, h0 + c, h1 + d
            for tap in range(4, most, 2):
                a, b, c, d = _pair(rows, pitch, weights, tap, count - 1)
                l0, l1, h0, h1 = l0 + a, l1 + b, h0 + c, h1 + d
        first, second = halves(pack(whole_sums(l0, h0), whole_sums(l1, h1)))
        store(out, pack(first, second))
    else:
        total = splat(0, np.float32, STRIP)
        for tap in range(count):
            total += convert(load(row + tap * pitch, STRIP), np.float32) * cast(weights, np.float32)[tap]
        if itemsize(out) == 2:
            store(out, convert(clamp(total + 0.5, 0, 65535), out))
        else:
            store(out, total)


@routine
def _across(
    out: Pointer[Sample],
    out_pitch: int,
    rows: Pointer[Sample],
    pitch: int,
    height: int,
    group: int,
    table: Weights,
    columns: Pointer[Sample],
    following: Pointer[Sample],
    windows: Bytes,
) -> int:
    """Weights `height` rows that start at the table's lowest pixel. `columns` is scratch for two strips.

    `following` is where the next call will start reading. `windows` are from `find_windows`, or null.
    """
    if address(windows):
        target, source, then = cast(out, np.uint8), cast(rows, np.uint8), cast(following, np.uint8)
        return sum_neighbours(target, out_pitch, source, pitch, height, table.size * group, table.most, windows, then)
    size, firsts, counts, weights, weights_pitch = table.size, table.firsts, table.counts, table.weights, table.pitch
    width, strip_height, step = table.length * group, min(STRIP, height), STRIP * group * table.direction
    sums, most = columns + STRIP * width, table.most
    # Transposing reads more rows than the processor fetches ahead, so the next strip is fetched during the sums.
    row_bytes = width * itemsize(rows) + 63
    lines_ahead = (STRIP * row_bytes // 64 + size * group - 1) // (size * group)
    for start in range(0, height, STRIP):
        top = min(start, height - strip_height)  # the last strip overlaps its neighbour
        transpose(columns, STRIP, rows + top * pitch, pitch, strip_height, width)
        ahead, within = cast(rows + (start + STRIP) * pitch if start + STRIP < height else following, np.uint8), 0
        for channel in range(group):
            for output in range(size):
                for _ in range(lines_ahead):
                    prefetch(ahead + within)
                    within += 64
                    if within >= row_bytes:
                        ahead, within = ahead + pitch * itemsize(rows), 0
                column = columns + STRIP * (firsts[output] * group + channel)
                total = sums + STRIP * (output * group + channel)
                weighted_sum(total, column, step, weights + output * weights_pitch, counts[output], most)
        transpose(out + top * out_pitch, out_pitch, sums, STRIP, size * group, strip_height)
    return 0


@routine
def _down(out: Pointer[Sample], out_pitch: int, rows: Pointer[Sample], pitch: int, width: int, table: Weights) -> int:
    """Weights `width` elements, at least a strip, of the rows that start at the table's lowest."""
    step, most = pitch * table.direction, table.most
    firsts, counts, weights, weights_pitch = table.firsts, table.counts, table.weights, table.pitch
    ahead = _ROWS_AHEAD * pitch * (1 if firsts[0] <= firsts[table.size - 1] else -1)
    for output in range(table.size):
        row, count = rows + firsts[output] * pitch, counts[output]
        for start in range(0, width, STRIP):
            at = min(start, width - STRIP)
            prefetch(row + (ahead + at + (start & STRIP) // STRIP * pitch))  # two rows share the turns
            weighted_sum(out + (output * out_pitch + at), row + at, step, weights + output * weights_pitch, count, most)
    return 0


@routine
def resample(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, across, down, group = operation.y, operation.x, scratch.across, scratch.down, source.pixel_pitch
    down_first = goes_down_first(operation)
    if source.transposed:  # the sums are the same sideways, and the result is far less to turn than the source
        y, x, down_first = x, y, not down_first
    across_bytes, size = filter_bytes(operation, x), itemsize(pixels)
    if not reserve(scratch.tables, across_bytes + filter_bytes(operation, y)):
        return NO_MEMORY
    build_filter(across, operation, x, size == 1, scratch.tables.data)
    build_filter(down, operation, y, size == 1, scratch.tables.data + across_bytes)
    in_width, out_width = across.length * group, whole_strips(x.size * group)
    pitch = whole_strips(in_width) if down_first else out_width
    middle_size, sideways_size = pitch * (y.size if down_first else down.length), source.transposed * out_width * y.size
    if not reserve(scratch.lines, (middle_size + sideways_size + STRIP * (in_width + out_width + down.length)) * size):
        return NO_MEMORY
    has_windows = HAS_LOOK_UP and size == 1 and find_windows(scratch.windows, across, group) != 0
    middle, windows = cast(scratch.lines.data, pixels), scratch.windows.data if has_windows else cast(0, np.uint8)
    sideways, spare = middle + middle_size, middle + (middle_size + sideways_size)
    for plane in range(plane_count(target)):
        rows = pixels + (plane * source.plane_pitch + down.lowest * source.row_pitch + across.lowest * group)
        final, row_pitch = cast(target.data, pixels) + plane * target.plane_pitch, source.row_pitch
        out, out_pitch = (sideways, out_width) if source.transposed else (final, target.row_pitch)
        if down_first:
            if in_width < STRIP:  # a strip would read past the source
                for row in range(down.length):
                    copy(spare + row * STRIP, rows + row * row_pitch, in_width)
                rows, row_pitch = spare, STRIP
            _down(middle, pitch, rows, row_pitch, max(in_width, STRIP), down)
            _across(out, out_pitch, middle, pitch, y.size, group, across, spare, middle, windows)
        else:
            following = rows + source.plane_pitch
            _across(middle, pitch, rows, row_pitch, down.length, group, across, spare, following, windows)
            _down(out, out_pitch, middle, pitch, pitch, down)
        if source.transposed:
            transpose(final, target.row_pitch, sideways, out_width, y.size, x.size)
    return DONE
