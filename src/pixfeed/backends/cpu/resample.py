"""RESAMPLE: resize one axis and then the other, rounding in between, as Pillow does. For uint8 the sums are Pillow's.

The pass *down* makes each output row as a weighted sum of input rows, a *strip* of 32 elements at a time, which suits
vectors. The pass *across* sums neighbours within a row, which does not. So it transposes 32 rows, sums the columns as
if they were rows, and transposes the result back; unless `neighbours.py` or `whole_pixels.py` can do it
directly, which is quicker. A nearest resize needs no sums, and only copies pixels.

An *element* is one channel of one pixel. A row has `group` elements to a pixel: 1 if the picture is planar, and its
number of channels if it is interleaved. `weights.py` explains taps, and the low and high parts of weights.
"""

import numpy as np

from pixfeed.backends.cpu.convert import fill_outlet_row
from pixfeed.backends.cpu.neighbours import find_windows, sum_neighbours
from pixfeed.backends.cpu.overshoot import resample_with_overshoot
from pixfeed.backends.cpu.scratch import Outlet, Scratch, plane_count
from pixfeed.backends.cpu.sizes import CACHE_LINE, aligned
from pixfeed.backends.cpu.weights import FEWEST_PARTS, FLOATS, Weights, build_weights, join_sums, weights_bytes
from pixfeed.backends.cpu.whole_pixels import PIXEL_LANES, ROWS, store_sums, sum_pixels, take_nearest
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, address, cast, copy, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    HAS_LOOK_UP,
    Vector,
    convert,
    dot_pairs,
    fenced,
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
from pixfeed.plan.geometry import NEAREST, filter_of, keeps_overshoot, rounds_as_opencv, rounds_as_torch
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

STRIP = 32  # elements summed at once; the target's rows must have room for at least so many
_ROWS_AHEAD = 16  # how far the pass down prefetches
_NO_PLANE = -1


@helper
def whole_strips(count: int) -> int:
    """A number of elements, rounded up to whole strips."""
    return aligned(count, STRIP)


@helper
def goes_down_first(operation: Operation) -> bool:
    """Whether the pass down comes before the pass across. The order changes the rounding, so this is Pillow's rule.

    PyTorch always goes across first. OpenCV's resizes take the quicker order, in which fewer rows go across;
    but those that keep their overshoot always go down first.
    """
    rows_lost = operation.y.length - operation.y.scaled
    if rounds_as_opencv(operation):
        return rows_lost > 0 or keeps_overshoot(operation)
    columns_lost = operation.x.length - operation.x.scaled
    return rows_lost > max(2 * columns_lost, 0) and not rounds_as_torch(operation)


@helper
def _sum_two_rows(
    row: Bytes, pitch: int, weights: Pointer[np.int32], tap: int, last_tap: int, short_bits: int
) -> tuple[Vector, ...]:
    """The weighted sum of a strip of rows `tap` and `tap + 1`: two vectors by the low parts, and two by the high.

    Rows past `last_tap` have no weight, and may not exist, so that one is read in their place.
    """
    upper = load(row + min(tap, last_tap) * pitch, STRIP)
    lower = load(row + min(tap + 1, last_tap) * pitch, STRIP)
    pairs0, pairs1 = widen(joined(fenced(zip_low(upper, lower)), fenced(zip_high(upper, lower))))
    low0 = low1 = splat(0, np.int32, 16)
    if not short_bits:
        low0 = dot_pairs(pairs0, weights[tap])
        low1 = dot_pairs(pairs1, weights[tap])
    return low0, low1, dot_pairs(pairs0, weights[tap + 1]), dot_pairs(pairs1, weights[tap + 1])


@helper
def _sum_bytes(rows: Bytes, pitch: int, weights: Pointer[np.int32], count: int, most: int, short_bits: int) -> Vector:
    # The first four taps are spelled out, since most resizes have no more and are quicker without a loop.
    low0, low1, high0, high1 = _sum_two_rows(rows, pitch, weights, 0, count - 1, short_bits)
    if most > 2:
        more = _sum_two_rows(rows, pitch, weights, 2, count - 1, short_bits)
        low0 += more[0]
        low1 += more[1]
        high0 += more[2]
        high1 += more[3]
        for tap in range(4, most, 2):
            more = _sum_two_rows(rows, pitch, weights, tap, count - 1, short_bits)
            low0 += more[0]
            low1 += more[1]
            high0 += more[2]
            high1 += more[3]
    first_half, second_half = halves(pack(join_sums(low0, high0, short_bits), join_sums(low1, high1, short_bits)))
    return pack(first_half, second_half)


@helper
def weighted_sum(
    out: Pointer[Sample],
    row: Pointer[Sample],
    pitch: int,
    weights: Pointer[np.int32],
    count: int,
    most: int,
    short_bits: int,
) -> None:
    """Write one strip of the weighted sum of `count` rows that are `pitch` apart. The rest is as in `Weights`.

    `most` is the same from call to call, so the processor can predict a loop of that length.
    """
    if itemsize(out) == 1:
        if short_bits:  # so that each case is compiled by itself
            store(out, _sum_bytes(cast(row, np.uint8), pitch, weights, count, most, short_bits))
        else:
            store(out, _sum_bytes(cast(row, np.uint8), pitch, weights, count, most, 0))
    else:
        total = splat(0, np.float32, STRIP)
        for tap in range(count):
            total += convert(load(row + tap * pitch, STRIP), np.float32) * cast(weights, np.float32)[tap]
        store_sums(out, total)


@helper
def _fits_vectors(element_bytes: int, group: int) -> bool:
    """Whether the pass across can sum each pixel as a vector."""
    return element_bytes > 1 and 1 < group <= PIXEL_LANES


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
    next_rows: Pointer[Sample],
    windows: Bytes,
) -> int:
    """Resize `height` rows along their length. `rows` points at the table's lowest pixel.

    `columns` is scratch for a transposed strip of the input and one of the output. `next_rows` is where the next call
    will start reading, for prefetching; if that is `rows` again, they are in the cache. `windows` is the table in the
    form of `find_windows`, or null.
    """
    if address(windows):
        return sum_neighbours(
            cast(out, np.uint8),
            out_pitch,
            cast(rows, np.uint8),
            pitch,
            height,
            table.size * group,
            table.most,
            table.short_bits,
            windows,
            cast(next_rows, np.uint8),
        )
    if _fits_vectors(itemsize(rows), group) and height >= ROWS:
        return sum_pixels(out, out_pitch, rows, pitch, height, group, table)

    # As locals, these stay in registers. As fields, they would be loaded again after every store.
    size = table.size
    firsts = table.firsts
    counts = table.counts
    weights = table.weights
    weights_pitch = table.pitch
    width = table.length * group
    tap_step = STRIP * group * table.direction
    most = table.most
    short_bits = table.short_bits
    strip_height = min(STRIP, height)
    sums = columns + STRIP * width

    # Transposing reads more rows than the processor fetches ahead, so the next strip is fetched during the sums.
    row_bytes = width * itemsize(rows) + (CACHE_LINE - 1)
    lines_per_sum = (STRIP * row_bytes // CACHE_LINE + size * group - 1) // (size * group)
    if address(next_rows) == address(rows):
        lines_per_sum = 0
    for start in range(0, height, STRIP):
        top = min(start, height - strip_height)  # the last strip overlaps its neighbour
        transpose(columns, STRIP, rows + top * pitch, pitch, strip_height, width)
        next_strip = rows + (start + STRIP) * pitch if start + STRIP < height else next_rows
        fetch_row = cast(next_strip, np.uint8)
        fetch_offset = 0
        for channel in range(group):
            for output in range(size):
                for _ in range(lines_per_sum):
                    prefetch(fetch_row + fetch_offset)
                    fetch_offset += CACHE_LINE
                    if fetch_offset >= row_bytes:
                        fetch_row += pitch * itemsize(rows)
                        fetch_offset = 0
                column = columns + STRIP * (firsts[output] * group + channel)
                total = sums + STRIP * (output * group + channel)
                weighted_sum(
                    total, column, tap_step, weights + output * weights_pitch, counts[output], most, short_bits
                )
        transpose(out + top * out_pitch, out_pitch, sums, STRIP, size * group, strip_height)
    return 0


@routine
def _down(
    out: Pointer[Sample],
    out_pitch: int,
    rows: Pointer[Sample],
    pitch: int,
    width: int,
    table: Weights,
    top: int,
    height: int,
    outlet: Outlet,
    plane: int,
) -> int:
    """Resize `width` columns of elements, which must be at least a strip. `rows` points at the table's lowest row.

    It makes `height` of the table's outputs, from `top` on. Each also goes to that `plane` of the outlet, unless
    that is `_NO_PLANE`.
    """
    tap_step = pitch * table.direction
    most = table.most
    short_bits = table.short_bits
    firsts = table.firsts
    counts = table.counts
    weights = table.weights
    weights_pitch = table.pitch
    outputs_ahead = _ROWS_AHEAD * table.size // table.length + 1  # since rows between their taps may never be read
    for output in range(top, top + height):
        row = rows + firsts[output] * pitch
        fetch_row = rows + firsts[min(output + outputs_ahead, table.size - 1)] * pitch
        count = counts[output]
        for start in range(0, width, STRIP):
            x = min(start, width - STRIP)  # the last strip overlaps its neighbour
            if itemsize(rows) == 1:  # wider strips come sooner if the processor is left to fetch them
                is_odd_strip = (start & STRIP) // STRIP  # a cache line holds two strips, so two rows take turns
                prefetch(fetch_row + (x + is_odd_strip * tap_step))
            weighted_sum(out + x, row + x, tap_step, weights + output * weights_pitch, count, most, short_bits)
        if plane != _NO_PLANE:
            fill_outlet_row(outlet, plane, output, out)
        out += out_pitch
    return 0


@routine
def resample(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Crop, resize and flip `source`, whose data is at `pixels`, into `target`. Returns DONE or NO_MEMORY."""
    if itemsize(pixels) == 1 and keeps_overshoot(operation):
        return resample_with_overshoot(operation, source, target, scratch)
    y = operation.y
    x = operation.x
    group = source.pixel_pitch
    element_bytes = itemsize(pixels)
    down_first = goes_down_first(operation)
    if source.transposed:  # the sums are the same sideways, and the result is far less to turn than the source
        y, x = x, y
        down_first = not down_first

    across = scratch.across
    down = scratch.down
    across_bytes = weights_bytes(operation, x)
    if not reserve(scratch.tables, across_bytes + weights_bytes(operation, y)):
        return NO_MEMORY
    form = FEWEST_PARTS if element_bytes == 1 else FLOATS
    build_weights(across, operation, x, form, scratch.tables.data)
    build_weights(down, operation, y, form, scratch.tables.data + across_bytes)

    # The working memory holds the rows between the passes, a result that is still to be turned, and some strips.
    in_width = across.length * group
    out_width = whole_strips(x.size * group)
    band_pitch = whole_strips(in_width) | STRIP  # an odd number of strips puts rows in different cache sets
    middle_pitch = band_pitch if down_first else out_width
    middle_size = middle_pitch * (2 * STRIP if down_first else down.length)
    sideways_size = out_width * y.size if source.transposed else 0
    strips_size = STRIP * (in_width + out_width + down.length)
    if not reserve(scratch.lines, (middle_size + sideways_size + strips_size) * element_bytes):
        return NO_MEMORY
    is_nearest = filter_of(operation) == NEAREST
    # Shuffles take single bytes more quickly than copies do, but not whole pixels.
    may_shuffle = HAS_LOOK_UP and element_bytes == 1 and (group == 1 or not is_nearest)
    has_windows = may_shuffle and find_windows(scratch.windows, across, group) != 0
    only_copies = is_nearest and not has_windows
    middle = cast(scratch.lines.data, pixels)
    windows = scratch.windows.data if has_windows else cast(0, np.uint8)
    sideways = middle + middle_size
    strips = sideways + sideways_size
    widened = strips + STRIP * (in_width + out_width)
    # Going down first, it makes as few rows at a time as the pass across takes, so that they stay in the cache.
    band_height = ROWS if has_windows or _fits_vectors(element_bytes, group) else STRIP
    last_top = max(y.size // band_height - 1, 0) * band_height  # that band also has the rows that are left over
    outlet = scratch.outlet
    outlet.is_filled = address(outlet.data) != 0 and not (only_copies or down_first or source.transposed)

    for plane in range(plane_count(target)):
        rows = pixels + (plane * source.plane_pitch + down.lowest * source.row_pitch + across.lowest * group)
        row_pitch = source.row_pitch
        target_plane = cast(target.data, pixels) + plane * target.plane_pitch
        if source.transposed:
            out = sideways
            out_pitch = out_width
        else:
            out = target_plane
            out_pitch = target.row_pitch
        if only_copies:
            take_nearest(out, out_pitch, rows, row_pitch, group, across, down)
        elif down_first:
            if in_width < STRIP:  # a strip would read past the source, so work on a wider copy
                for row in range(down.length):
                    copy(widened + row * STRIP, rows + row * row_pitch, in_width)
                rows = widened
                row_pitch = STRIP
            for top in range(0, last_top + 1, band_height):
                height = band_height if top < last_top else y.size - top
                _down(middle, middle_pitch, rows, row_pitch, max(in_width, STRIP), down, top, height, outlet, _NO_PLANE)
                band = out + top * out_pitch
                _across(band, out_pitch, middle, middle_pitch, height, group, across, strips, middle, windows)
        else:
            next_plane = rows + source.plane_pitch
            _across(middle, middle_pitch, rows, row_pitch, down.length, group, across, strips, next_plane, windows)
            outlet_plane = plane if outlet.is_filled else _NO_PLANE
            width = max(x.size * group, STRIP)
            _down(out, out_pitch, middle, middle_pitch, width, down, 0, y.size, outlet, outlet_plane)
        if source.transposed:
            transpose(target_plane, target.row_pitch, sideways, out_width, y.size, x.size)
    return DONE
