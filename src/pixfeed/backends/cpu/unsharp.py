"""The kernel for an unsharp mask with a threshold. It holds a whole plane in floats, since it blurs twice."""

import numpy as np

from pixfeed.backends.cpu.filters import line_pitch, sum_pairs
from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, row_of, write_line
from pixfeed.backends.cpu.padding import Padding, pad_line, plan_padding
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES, INT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, cast, clear
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import clamp, load, maximum, splat, store, where_less
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.operations.effects import UNSHARP_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_UNSHARP = UNSHARP_OPERATION.positions()


@helper
def _reach_of(operation: Operation) -> int:
    """How far out the weights are not zero."""
    reach = operation.data_size - 1
    while reach and operation.data[reach] == 0:
        reach -= 1
    return reach


@routine
def _blur_across(
    out: Floats, line: Floats, operation: Operation, pixel_pitch: int, offsets: Ints, padding: Padding
) -> int:
    """Blur a whole row, which has room for its reflections on both sides."""
    reach = _reach_of(operation)
    pad_line(line - padding.before, padding)
    for tap in range(-reach, reach + 1):
        offsets[tap] = tap * pixel_pitch
    return sum_pairs(out, line, offsets, operation.data, reach, padding.count)


@routine
def _blur_down(out: Floats, rows: Floats, pitch: int, row: int, count: int, operation: Operation, offsets: Ints) -> int:
    reach = _reach_of(operation)
    for tap in range(-reach, reach + 1):
        offsets[tap] = fold(row + tap, operation.y.length, REFLECT) * pitch
    return sum_pairs(out, rows, offsets, operation.data, reach, count)


@helper
def _split_detail(marks: Floats, changes: Floats, values: Floats, count: int, operation: Operation) -> None:
    """Replace a blurred row in `marks` by 1 where its detail is large, and write what sharpening would add to it."""
    parameters = operation.values
    zeros = splat(0, np.float32, LANES)
    for at in range(0, count, LANES):
        value = load(values + at, LANES)
        detail = value - load(marks + at, LANES)
        sharp = clamp(value + detail * parameters[_UNSHARP.amount], 0, parameters[_UNSHARP.high])
        store(changes + at, sharp - value)
        threshold = zeros + parameters[_UNSHARP.threshold]
        store(marks + at, where_less(threshold, maximum(detail, zeros - detail), zeros + 1, zeros))


@routine
def unsharp(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Three sweeps: blur across; blur down, mark the large detail and blur that across; and blur the marks down."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    count = x.length * pixel_pitch
    reach = _reach_of(operation)
    pitch = line_pitch(count + 2 * reach * pixel_pitch)
    padding = scratch.padding
    if not (
        plan_padding(padding, -reach, x.length + reach, x.length, pixel_pitch, REFLECT)
        and reserve(scratch.texture, 3 * y.length * pitch * FLOAT_BYTES)
        and reserve(scratch.lines, 2 * pitch * FLOAT_BYTES)
        and reserve(scratch.tables, 2 * operation.data_size * INT_BYTES)
    ):
        return NO_MEMORY
    blurred = cast(scratch.texture.data, np.float32)
    marks = blurred + y.length * pitch
    changes = marks + y.length * pitch
    clear(scratch.lines.data, 2 * pitch * FLOAT_BYTES)  # stale bytes past a line's end might be slow denormals
    values = cast(scratch.lines.data, np.float32) + padding.before
    line = values + pitch
    offsets = cast(scratch.tables.data, np.int64) + operation.data_size
    high = np.float64(operation.values[_UNSHARP.high])

    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        for row in range(y.length):
            read_line(values, row_of(source, corner, plane, row), count)
            _blur_across(blurred + row * pitch, values, operation, pixel_pitch, offsets, padding)
        for row in range(y.length):
            read_line(values, row_of(source, corner, plane, row), count)
            _blur_down(line, blurred, pitch, row, count, operation, offsets)
            _split_detail(line, changes + row * pitch, values, count, operation)
            _blur_across(marks + row * pitch, line, operation, pixel_pitch, offsets, padding)
        for row in range(y.offset, y.offset + y.size):
            read_line(values, row_of(source, corner, plane, row), count)
            _blur_down(line, marks, pitch, row, count, operation, offsets)
            for at in range(0, count, LANES):
                change = load(changes + (row * pitch + at), LANES) * load(line + at, LANES)
                store(line + at, load(values + at, LANES) + change)
            out = row_of(target, cast(target.data, pixels), plane, row - y.offset)
            write_line(out, line + x.offset * pixel_pitch, x.size * pixel_pitch, 0.0, high)
    return DONE
