"""RESAMPLE: one axis and then the other, rounding in between, as Pillow does. For uint8 the arithmetic is Pillow's.

Summing rows vectorises and summing neighbours does not, so the pass across works on transposed strips.
"""

import numpy as np

from pixfeed.cpu.scratch import Scratch, plane_count
from pixfeed.cpu.weights import LOW_BITS, WEIGHT_BITS, Filter, build_filter, filter_bytes
from pixfeed.native.bits import prefetch
from pixfeed.native.buffer import reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, Sample, cast, copy, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import clamp, convert, dot_pairs, load, pack, splat, store, widen, zip_high, zip_low
from pixfeed.plan.table import Operation

STRIP = 32  # elements summed at once; the target's rows must have room for a whole number of them
_WIDE = 1024


@helper
def whole_strips(count: int) -> int:
    return (count + STRIP - 1) & -STRIP


@helper
def goes_down_first(operation: Operation) -> bool:
    """Pillow's rule."""
    return operation.y.length - operation.y.scaled > max(2 * (operation.x.length - operation.x.scaled), 0)


@helper
def weighted_sum(
    out: Pointer[Sample], row: Pointer[Sample], pitch: int, weights: Pointer[np.int32], count: int
) -> None:
    """One strip of the sum of `count` rows."""
    if itemsize(out) == 1:
        # Two rows at a time, with each weight in two parts: 16-bit multiplies run at twice the rate of 32-bit ones.
        l0 = l1 = l2 = l3 = splat(1 << (WEIGHT_BITS - 1), np.int32, 8)
        h0 = h1 = h2 = h3 = splat(0, np.int32, 8)
        rows = cast(row, np.uint8)
        for tap in range(0, count, 2):
            a, b = load(rows + tap * pitch, STRIP), load(rows + min(tap + 1, count - 1) * pitch, STRIP)
            (p0, p1), (p2, p3) = widen(zip_low(a, b)), widen(zip_high(a, b))
            low, high = weights[tap], weights[tap + 1]
            l0, l1, l2, l3 = (
                l0 + dot_pairs(p0, low),
                l1 + dot_pairs(p1, low),
                l2 + dot_pairs(p2, low),
                l3 + dot_pairs(p3, low),
            )
            h0, h1, h2, h3 = (
                h0 + dot_pairs(p0, high),
                h1 + dot_pairs(p1, high),
                h2 + dot_pairs(p2, high),
                h3 + dot_pairs(p3, high),
            )
        first = pack(l0 + (h0 << LOW_BITS) >> WEIGHT_BITS, l1 + (h1 << LOW_BITS) >> WEIGHT_BITS)
        store(out, pack(first, pack(l2 + (h2 << LOW_BITS) >> WEIGHT_BITS, l3 + (h3 << LOW_BITS) >> WEIGHT_BITS)))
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
    table: Filter,
    columns: Pointer[Sample],
) -> int:
    """Filter `height` rows that start at the table's lowest pixel. `columns` is scratch for two strips."""
    size, firsts, counts, weights, weights_pitch = table.size, table.firsts, table.counts, table.weights, table.pitch
    width, strip_height, step = table.length * group, min(STRIP, height), STRIP * group * table.direction
    sums = columns + STRIP * width
    # Transposing reads more rows at once than the processor fetches ahead, so wide strips are fetched during the sums.
    lines_ahead = STRIP * pitch * itemsize(rows) // (64 * size * group) + 1 if _WIDE < pitch < 2 * width else 0
    for start in range(0, height, STRIP):
        top = min(start, height - strip_height)  # the last strip overlaps its neighbour
        transpose(columns, STRIP, rows + top * pitch, pitch, strip_height, width)
        ahead = cast(rows + (top + STRIP) * pitch, np.uint8)
        for channel in range(group):
            for output in range(size):
                for _ in range(lines_ahead):
                    prefetch(ahead)
                    ahead += 64
                column = columns + STRIP * (firsts[output] * group + channel)
                total = sums + STRIP * (output * group + channel)
                weighted_sum(total, column, step, weights + output * weights_pitch, counts[output])
        transpose(out + top * out_pitch, out_pitch, sums, STRIP, size * group, strip_height)
    return 0


@routine
def _down(out: Pointer[Sample], out_pitch: int, rows: Pointer[Sample], pitch: int, width: int, table: Filter) -> int:
    """Filter `width` elements, at least a strip, of the rows that start at the table's lowest."""
    step = pitch * table.direction
    for output in range(table.size):
        row, weights, count = (
            rows + table.firsts[output] * pitch,
            table.weights + output * table.pitch,
            table.counts[output],
        )
        for start in range(0, width, STRIP):
            at = min(start, width - STRIP)
            weighted_sum(out + (output * out_pitch + at), row + at, step, weights, count)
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
    middle = cast(scratch.lines.data, pixels)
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
            _across(out, out_pitch, middle, pitch, y.size, group, across, spare)
        else:
            _across(middle, pitch, rows, row_pitch, down.length, group, across, spare)
            _down(out, out_pitch, middle, pitch, pitch, down)
        if source.transposed:
            transpose(final, target.row_pitch, sideways, out_width, y.size, x.size)
    return DONE
