"""The kernel that filters with any weights. The rows that they cover are kept, padded, in a ring of float lines."""

import numpy as np

from pixfeed.backends.cpu.convolve_bytes import WORD_RUN, pair_weights, read_words, sum_words
from pixfeed.backends.cpu.filters import RUN, TAP_BYTES, line_pitch
from pixfeed.backends.cpu.fixed_point import fraction_bits
from pixfeed.backends.cpu.lines import corner_of, row_of, write_line
from pixfeed.backends.cpu.padding import plan_padding, read_padded_line
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, cast, clear, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, splat, store
from pixfeed.plan.geometry import fold
from pixfeed.plan.operations.convolve import CONVOLVE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_CONVOLVE = CONVOLVE_OPERATION.positions()


@helper
def _list_taps(offsets: Ints, weights: Floats, operation: Operation, pixel_pitch: int, pitch: int) -> int:
    """List the weights that are not zero, with their offsets from the first line's start. Returns their number."""
    width = 2 * operation.x.margin + 1
    taps = 0
    for number in range(operation.data_size):
        if operation.data[number] != 0:
            offsets[taps] = (number // width) * pitch + (number % width) * pixel_pitch
            weights[taps] = operation.data[number]
            taps += 1
    return taps


@helper
def _turn_ring(offsets: Ints, taps: int, pitch: int, ring_size: int) -> None:
    """Move every tap to the next line of the ring."""
    for tap in range(taps):
        offset = offsets[tap] + pitch
        offsets[tap] = offset if offset < ring_size else offset - ring_size


@routine
def _sum_taps(sums: Floats, ring: Floats, offsets: Ints, weights: Floats, taps: int, count: int) -> int:
    for at in range(0, count, RUN):
        total = splat(0, np.float32, RUN)
        for tap in range(taps):
            total += load(ring + (at + offsets[tap]), RUN) * weights[tap]
        store(sums + at, total)
    return 0


@routine
def apply_weights(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Correlate each channel with the operation's weights, under the border rule that its mode names."""
    y = operation.y
    x = operation.x
    border = operation.mode
    pixel_pitch = source.pixel_pitch
    count = x.size * pixel_pitch
    low = np.float64(operation.values[_CONVOLVE.low])
    high = np.float64(operation.values[_CONVOLVE.high])

    bits = 0
    if itemsize(pixels) == 1 and count >= 2 * WORD_RUN:
        bits = fraction_bits(operation.data, operation.data_size)

    pitch = line_pitch(count + 2 * x.margin * pixel_pitch)
    if bits:
        pitch = (pitch + WORD_RUN) & -WORD_RUN
    ring_lines = 2 * y.margin + 1
    most_taps = operation.data_size + 1
    if not reserve(scratch.lines, (ring_lines + 1) * pitch * FLOAT_BYTES):
        return NO_MEMORY
    if not reserve(scratch.tables, most_taps * TAP_BYTES):
        return NO_MEMORY
    padding = scratch.padding
    if not plan_padding(padding, x.offset - x.margin, x.offset + x.size + x.margin, x.length, pixel_pitch, border):
        return NO_MEMORY
    ring = cast(scratch.lines.data, np.float32)
    word_ring = cast(ring, np.int16)
    sums = ring + ring_lines * pitch
    offsets = cast(scratch.tables.data, np.int64)
    weights = cast(offsets + most_taps, np.float32)
    if not bits:  # whole runs are summed, and stale bytes past a line's end might be slow denormals
        clear(ring, ring_lines * pitch)

    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        taps = _list_taps(offsets, weights, operation, pixel_pitch, pitch)
        if bits:
            taps = pair_weights(weights, offsets, taps, bits)
        for number in range(y.size + 2 * y.margin):
            line_start = (number % ring_lines) * pitch
            source_row = fold(y.offset - y.margin + number, y.length, border)
            row_pixels = row_of(source, corner, plane, source_row)
            if bits and source_row < 0:
                clear(word_ring + line_start, pitch)
            elif bits:
                read_words(word_ring + line_start, cast(row_pixels, np.uint8), padding)
            elif source_row < 0:
                clear(ring + line_start, pitch)
            else:
                read_padded_line(ring + line_start, row_pixels, padding)
            row = number - 2 * y.margin  # the output row whose last line this is
            if row < 0:
                continue
            target_row = row_of(target, cast(target.data, pixels), plane, row)
            if bits:
                sum_words(cast(target_row, np.uint8), word_ring, offsets, weights, taps, bits, count)
            else:
                _sum_taps(sums, ring, offsets, weights, taps, count)
                if itemsize(pixels) == FLOAT_BYTES:  # clipping would lose a NaN
                    copy(cast(target_row, np.float32), sums, count)
                else:
                    write_line(target_row, sums, count, low, high)
            _turn_ring(offsets, taps, pitch, ring_lines * pitch)
    return DONE
