"""The resizes that go a pixel at a time, since they would gain less from strips than it costs to make those.

`resample.py` explains elements and groups, and `weights.py` taps.
"""

import numpy as np

from pixfeed.backends.cpu.pick import gather_pixels
from pixfeed.backends.cpu.weights import Weights
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.vector import Vector, clamp, convert, load, splat, store

PIXEL_LANES = 4  # the most channels that a pixel may have, to be summed as one vector
ROWS = 4  # that are summed at once, and share the loads of weights


@helper
def take_nearest(
    out: Pointer[Sample], out_pitch: int, rows: Pointer[Sample], pitch: int, group: int, across: Weights, down: Weights
) -> None:
    """Resize along both axes by copying each output's only tap. `rows` points at the tables' lowest pixel.

    The counts of `across`, which are all 1, are overwritten.
    """
    pixel_bytes = group * itemsize(rows)
    offsets = across.counts
    for x in range(across.size):
        offsets[x] = across.firsts[x] * pixel_bytes
    for y in range(down.size):
        row = down.firsts[y]
        if y and row == down.firsts[y - 1]:
            copy(out, out - out_pitch, across.size * group)
        else:
            line = cast(rows + row * pitch, np.uint8)
            to_last_row = (down.length - 1 - row) * pitch * itemsize(rows)
            gather_pixels(cast(out, np.uint8), line, offsets, across.size, pixel_bytes, to_last_row)
        out += out_pitch


@helper
def store_sums(out: Pointer[Sample], sums: Vector) -> None:
    """Write float32 sums as they are, or rounded to uint16."""
    if itemsize(out) == 2:
        store(out, convert(clamp(sums + 0.5, 0, 65535), out))
    else:
        store(out, sums)


@helper
def _pixel_at(place: Pointer[Sample]) -> Vector:
    return convert(load(place, PIXEL_LANES), np.float32)


@helper
def _sum_rows(
    out: Pointer[Sample], out_pitch: int, pixel: Pointer[Sample], pitch: int, tap_step: int, weights: Floats, count: int
) -> None:
    """Make one output pixel in each of `ROWS` rows. They are spelled out so that they stay in registers."""
    sum0 = sum1 = sum2 = sum3 = splat(0, np.float32, PIXEL_LANES)
    for tap in range(count):
        sum0 += _pixel_at(pixel) * weights[tap]
        sum1 += _pixel_at(pixel + pitch) * weights[tap]
        sum2 += _pixel_at(pixel + 2 * pitch) * weights[tap]
        sum3 += _pixel_at(pixel + 3 * pitch) * weights[tap]
        pixel += tap_step
    store_sums(out, sum0)
    store_sums(out + out_pitch, sum1)
    store_sums(out + 2 * out_pitch, sum2)
    store_sums(out + 3 * out_pitch, sum3)


@routine
def _sum_elements(
    out: Pointer[Sample], out_pitch: int, rows: Pointer[Sample], pitch: int, group: int, table: Weights, output: int
) -> int:
    """Make one output pixel of `ROWS` rows a channel at a time, which touches nothing beyond its taps and itself."""
    tap_step = group * table.direction
    weights = cast(table.weights, np.float32) + output * table.pitch
    for row in range(ROWS):
        pixel = rows + (row * pitch + table.firsts[output] * group)
        for channel in range(group):
            total = splat(0, np.float32, 1)
            for tap in range(table.counts[output]):
                total += convert(load(pixel + (tap * tap_step + channel), 1), np.float32) * weights[tap]
            store_sums(out + (row * out_pitch + output * group + channel), total)
    return 0


@routine
def _sum_vectors(
    out: Pointer[Sample],
    out_pitch: int,
    rows: Pointer[Sample],
    pitch: int,
    group: int,
    table: Weights,
    first: int,
    end: int,
) -> int:
    """Make these output pixels of `ROWS` rows, each as a vector."""
    firsts = table.firsts
    counts = table.counts
    weights_pitch = table.pitch
    weights = cast(table.weights, np.float32) + first * weights_pitch
    tap_step = group * table.direction
    out += first * group
    for output in range(first, end):
        pixel = rows + firsts[output] * group
        count = counts[output]
        if count == 2:  # the usual cases are compiled with their constants
            _sum_rows(out, out_pitch, pixel, pitch, tap_step, weights, 2)
        elif count == 3:
            _sum_rows(out, out_pitch, pixel, pitch, tap_step, weights, 3)
        else:
            _sum_rows(out, out_pitch, pixel, pitch, tap_step, weights, count)
        out += group
        weights += weights_pitch
    return 0


@routine
def sum_pixels(
    out: Pointer[Sample], out_pitch: int, rows: Pointer[Sample], pitch: int, height: int, group: int, table: Weights
) -> int:
    """The pass across, for at least `ROWS` interleaved rows of uint16 or float32, which start at the lowest pixel."""
    # A vector may reach into the next pixel, so the last pixels of the input and of the output are never in one.
    last_safe_first = table.length - 2 - (table.most - 1 if table.direction > 0 else 0)
    first = 0
    end = table.size - 1
    while first < end and table.firsts[first] > last_safe_first:
        first += 1
    while first < end and table.firsts[end - 1] > last_safe_first:
        end -= 1
    for start in range(0, height, ROWS):
        top = min(start, height - ROWS)  # the last rows overlap their neighbours
        out_rows = out + top * out_pitch
        in_rows = rows + top * pitch
        for output in range(first):
            _sum_elements(out_rows, out_pitch, in_rows, pitch, group, table, output)
        _sum_vectors(out_rows, out_pitch, in_rows, pitch, group, table, first, end)
        for output in range(end, table.size):
            _sum_elements(out_rows, out_pitch, in_rows, pitch, group, table, output)
    return 0
